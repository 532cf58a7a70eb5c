//! The specification part: from declarations to symbols.

use super::*;
use crate::problem::{Problem, Result};
use crate::syntax::ast::{Attribute, AttributeKind, BaseType, Entity, Ident, Spec, Stmt, StmtKind, TypeSpec};

/// A longer character variable counts as having a length that is not constant.
const MOST_CHARACTERS: u32 = 1 << 16;

impl<'a> Program<'a> {
    /// Opens the scope of a `block` construct.
    pub fn block_scope(&mut self, parent: ScopeId, body: &'a [Stmt]) -> ScopeId {
        let scope = self.new_scope(Some(parent));
        self.declare_all(scope, body);
        self.resolve_shapes(scope);
        scope
    }

    pub(super) fn declare_all(&mut self, scope: ScopeId, body: &'a [Stmt]) {
        let mut specifying = true;
        for stmt in body {
            match &stmt.kind {
                StmtKind::Spec(spec) => {
                    if !specifying
                        && !matches!(
                            spec,
                            Spec::Inert | Spec::Acc(_) | Spec::Data(_) | Spec::Entry(..) | Spec::Namelist { .. }
                        )
                    {
                        let late = Problem::syntax(stmt.site.span, "declarations come before executable statements");
                        self.problems.push(if matches!(spec, Spec::Declaration { .. }) {
                            late.into_warning()
                        } else {
                            late
                        });
                    }
                    let declared = self.specify(scope, spec);
                    self.problems.note(declared);
                }
                StmtKind::Assign(target, value) if specifying => {
                    specifying = self.statement_function(scope, target, value)
                }
                _ => specifying = false,
            }
            self[scope].specifications += usize::from(specifying);
        }
        for stmt in body {
            match &stmt.kind {
                StmtKind::Spec(Spec::Acc(directive)) => self.directive(scope, directive),
                StmtKind::Spec(spec) => self.link(scope, spec),
                _ => {}
            }
        }
        let result =
            self[scope].procedure.and_then(|id| self[id].result.zip(self[id].unit.header.result_type.as_ref()));
        if let Some((result, spec)) = result {
            let ty = self.type_of(scope, spec);
            let ty = self.problems.note(ty).unwrap_or(Type::Unknown);
            if self[result].flags == Flags::RESULT | Flags::TYPED
                && self[result].rank() == Some(0)
                && self[result].ty == ty
            {
                self.declared_again(self[result].span);
            }
            self[result].ty = ty;
            self[result].flags |= Flags::TYPED;
            self.give_length(result, spec.length.as_deref());
        }
        self.apply_implicit_types(scope);
        self.manage_allocatables(scope);
    }

    /// `-gpu=managed` puts the host's allocatable and pointer data where kernels can reach it.
    pub(super) fn manage_allocatables(&mut self, scope: ScopeId) {
        // A component of fixed size lives where its object does, whatever it says.
        for id in self[scope].symbols.clone() {
            if self[id].space == Space::Managed && self[id].has(Flags::COMPONENT) && !self[id].is_dynamic() {
                self[id].space = Space::Host;
            }
        }
        if !self.options.managed || self[scope].builtin || self[scope].on_device {
            return;
        }
        for id in self[scope].symbols.clone() {
            let symbol = &mut self[id];
            let plain = !symbol.has(Flags::POLYMORPHIC | Flags::RESULT)
                && !matches!(symbol.ty, Type::Character | Type::Unknown);
            if symbol.is_variable() && symbol.is_dynamic() && symbol.space == Space::Host && plain {
                symbol.space = Space::Managed;
            }
        }
    }

    fn apply_implicit_types(&mut self, scope: ScopeId) {
        for id in self[scope].symbols.clone() {
            let symbol = &self[id];
            if !matches!(symbol.class, Class::Variable | Class::External)
                || symbol.has(Flags::TYPED | Flags::CRAY_POINTER)
                || symbol.name == "*"
            {
                continue;
            }
            match self.implicit_type(scope, &symbol.name) {
                // Host code may yet call it as a subroutine; gfortran knows.
                None if self[scope].on_device && symbol.is_variable() => {
                    self.problems.push(Problem::name(symbol.span, format!("`{}` is not declared", self.spelling(id))));
                }
                ty => self[id].ty = ty.unwrap_or(Type::Unknown),
            }
        }
    }

    /// Declares `f(x) = ...` if it defines a function, and says whether it did.
    fn statement_function(&mut self, scope: ScopeId, target: &'a ast::Expr, value: &'a ast::Expr) -> bool {
        let ast::ExprKind::Apply(base, args) = &target.kind else { return false };
        let ast::ExprKind::Name(name) = &base.kind else { return false };
        let plain = args.iter().all(|arg| matches!(arg.value.kind, ast::ExprKind::Name(_)));
        let scalar = match self.lookup(scope, &name.name).map(|symbol| &self[symbol]) {
            Some(symbol) => symbol.is_variable() && symbol.rank() == Some(0) && !symbol.has(Flags::DUMMY),
            None => !self[scope].open && self.implicit_type(scope, &name.name).is_some(),
        };
        if plain && scalar {
            let symbol = self.declared(scope, name);
            if !self[symbol].has(Flags::TYPED) {
                self[symbol].ty = self.implicit_type(scope, &name.name).unwrap_or(Type::Unknown);
            }
            self[symbol].class = Class::StatementFunction(args, value);
        }
        plain && scalar
    }

    /// The scope's own symbol of this name, made now if this is its first mention.
    pub(super) fn declared(&mut self, scope: ScopeId, name: &Ident) -> SymbolId {
        self.local(scope, &name.name).unwrap_or_else(|| self.add_symbol(scope, name, Class::Variable))
    }

    /// Flags a name that a statement mentions without hiding what is visible from outside.
    fn mention(&mut self, scope: ScopeId, name: &Ident, flags: Flags) {
        let symbol = self.lookup(scope, &name.name).unwrap_or_else(|| self.declared(scope, name));
        self[symbol].flags |= flags;
    }

    fn mention_objects(&mut self, scope: ScopeId, object: &ast::Expr, flags: Flags) {
        match &object.kind {
            ast::ExprKind::Name(name) => {
                let symbol = self.declared(scope, name);
                self[symbol].flags |= flags;
            }
            ast::ExprKind::Apply(base, _) | ast::ExprKind::Component(base, _) => {
                self.mention_objects(scope, base, flags)
            }
            ast::ExprKind::ImpliedDo(items, _) => {
                items.iter().for_each(|item| self.mention_objects(scope, item, flags))
            }
            _ => {}
        }
    }

    pub(super) fn specify(&mut self, scope: ScopeId, spec: &'a Spec) -> Result<()> {
        match spec {
            Spec::Use(statement) => self.use_module(scope, statement)?,
            Spec::ImplicitNone => self[scope].implicit = [None; 26],
            Spec::Implicit(rules) => {
                for (spec, ranges) in rules {
                    let ty = self.type_of(scope, spec)?;
                    for letter in ranges.iter().flat_map(|&(first, last)| first..=last) {
                        self[scope].implicit[usize::from(letter - b'a')] = Some(ty);
                    }
                }
            }
            Spec::Declaration { ty, attributes, entities } => {
                self.declaration(scope, ty.as_ref(), attributes, entities)
            }
            Spec::Procedure { attributes, entities, .. } => {
                for entity in entities {
                    let symbol = self.declared(scope, &entity.name);
                    attributes.iter().for_each(|attribute| self.apply(symbol, attribute));
                    self[symbol].class = Class::External;
                    self[symbol].flags |= Flags::TYPED;
                }
            }
            Spec::Enum => self.next_enumerator = Some(0),
            Spec::Enumerators(entities) => {
                for entity in entities {
                    let value = entity
                        .init
                        .as_ref()
                        .map_or(self.next_enumerator, |(init, _)| self.try_constant(scope, init)?.integer());
                    let symbol = self.add_symbol(scope, &entity.name, Class::Variable);
                    self[symbol].flags = Flags::PARAMETER | Flags::TYPED;
                    self[symbol].ty = Type::INTEGER;
                    self[symbol].value = value.map(Value::Integer);
                    self.next_enumerator = value.and_then(|value| value.checked_add(1));
                }
            }
            Spec::Storage { entities, pointers } => {
                for entity in entities {
                    let symbol = self.declared(scope, &entity.name);
                    self[symbol].flags |= Flags::PLACED;
                    self.give_shape(symbol, entity.shape.as_ref());
                }
                for (pointer, pointee) in pointers.iter().zip(entities) {
                    let (symbol, pointee) = (self.declared(scope, pointer), self.declared(scope, &pointee.name));
                    self[symbol].flags |= Flags::CRAY_POINTER;
                    self[symbol].ty = Type::Integer(8);
                    self[pointee].cray_pointer = Some(symbol);
                }
            }
            Spec::Equivalence(objects) => objects
                .iter()
                .for_each(|object| self.mention_objects(scope, object, Flags::PLACED | Flags::EQUIVALENCED)),
            Spec::Data(sets) => {
                for (objects, values) in sets {
                    objects.iter().for_each(|object| self.mention_objects(scope, object, Flags::DATA));
                    if let [ast::Expr { kind: ast::ExprKind::Name(name), .. }] = &objects[..] {
                        let symbol = self.declared(scope, name);
                        self[symbol].data = values;
                    }
                }
            }
            Spec::Namelist { groups, members } => {
                for group in groups {
                    self.add_symbol(scope, group, Class::Opaque);
                }
                members.iter().for_each(|member| self.mention(scope, member, Flags::PLACED));
            }
            Spec::Entry(name, dummies) => {
                if let Some(parent) = self[scope].parent {
                    self.add_symbol(parent, name, Class::Opaque);
                }
                for dummy in dummies {
                    let symbol = self.declared(scope, dummy);
                    self[symbol].flags |= Flags::DUMMY;
                }
            }
            Spec::IgnoreTkr(entries) => {
                for (letters, name) in entries {
                    let all = || self[scope].procedure.map(|id| self[id].dummies.clone()).unwrap_or_default();
                    let named = name.as_ref().map(|name| self.local(scope, &name.name).into_iter().collect());
                    named.unwrap_or_else(all).into_iter().for_each(|dummy| self[dummy].ignored = letters.clone());
                }
            }
            Spec::Interface(interface, _) => self.interface(scope, interface),
            Spec::Type(definition, _) => self.record(scope, definition),
            Spec::Import | Spec::Generic(..) | Spec::Acc(_) | Spec::Inert => {}
        }
        Ok(())
    }

    fn declaration(
        &mut self,
        scope: ScopeId,
        spec: Option<&TypeSpec>,
        attributes: &'a [Attribute],
        entities: &'a [Entity],
    ) {
        if spec.is_none() {
            match attributes.first().map(|attribute| &attribute.kind) {
                Some(access @ (AttributeKind::Public | AttributeKind::Private)) => {
                    let public = matches!(access, AttributeKind::Public);
                    self[scope].private_by_default |= entities.is_empty() && !public;
                    return self[scope].access.extend(entities.iter().map(|entity| (entity.name.name.clone(), public)));
                }
                Some(AttributeKind::Volatile) => {
                    return entities.iter().for_each(|entity| self.mention(scope, &entity.name, Flags::VOLATILE));
                }
                Some(AttributeKind::Other) => return,
                Some(AttributeKind::Save) => self[scope].save_all |= entities.is_empty(),
                _ => {}
            }
        }
        let ty = spec.map(|spec| self.type_of(scope, spec)).map(|ty| self.problems.note(ty).unwrap_or(Type::Unknown));
        for entity in entities {
            let symbol = self.declared(scope, &entity.name);
            if entity.name.name.starts_with("cufo_") && !self[scope].builtin {
                self.problems.push(Problem::name(entity.name.span, "names that begin with `cufo_` are reserved"));
            }
            if let Some(ty) = ty {
                let is_bare = attributes.is_empty() && entity.shape.is_none() && entity.init.is_none();
                if self[symbol].has(Flags::TYPED)
                    && self[symbol].ty == ty
                    && ty.kind().is_some()
                    && is_bare
                    && self[scope].unit.is_some()
                {
                    self.declared_again(entity.name.span);
                    continue;
                } else if self[symbol].has(Flags::TYPED) {
                    self.problems
                        .push(Problem::name(entity.name.span, format!("`{}` is declared twice", entity.name.name)));
                }
                // Messages about a dummy argument belong here, not in the heading.
                (self[symbol].ty, self[symbol].span) = (ty, entity.name.span);
                self[symbol].flags |= Flags::TYPED;
                self.give_length(symbol, entity.length.as_deref().or(spec.and_then(|spec| spec.length.as_deref())));
            }
            if let Some(TypeSpec { base: BaseType::Derived { polymorphic: true, .. }, .. }) = spec {
                self[symbol].flags |= Flags::POLYMORPHIC;
            }
            attributes.iter().for_each(|attribute| self.apply(symbol, attribute));
            self.give_shape(symbol, entity.shape.as_ref());
            if let Some((init, _)) = &entity.init {
                self.initialise(symbol, init);
            }
        }
    }

    /// nvfortran only warns of a declaration that repeats a name's type.
    fn declared_again(&mut self, name: Span) {
        self.problems
            .push(Problem::name(name, format!("`{}` is declared twice", self.cooked.text(name))).into_warning());
        self.redundant.push(name);
    }

    pub(super) fn apply(&mut self, id: SymbolId, attribute: &'a Attribute) {
        let (scope, name) = (self[id].scope, self[id].name.clone());
        match &attribute.kind {
            AttributeKind::Allocatable => self[id].flags |= Flags::ALLOCATABLE,
            AttributeKind::Bind => self[id].flags |= Flags::PLACED,
            AttributeKind::Contiguous => self[id].flags |= Flags::CONTIGUOUS,
            AttributeKind::Optional => self[id].flags |= Flags::OPTIONAL,
            AttributeKind::Parameter => self[id].flags |= Flags::PARAMETER,
            AttributeKind::Pointer => self[id].flags |= Flags::POINTER,
            AttributeKind::Save => self[id].flags |= Flags::SAVE,
            AttributeKind::Target => self[id].flags |= Flags::TARGET,
            AttributeKind::Value => self[id].flags |= Flags::VALUE,
            AttributeKind::Volatile => self[id].flags |= Flags::VOLATILE,
            AttributeKind::Dimension(shape) => self.give_shape(id, shape.as_ref()),
            AttributeKind::External => self[id].class = Class::External,
            AttributeKind::Intrinsic => self[id].class = Class::Intrinsic,
            AttributeKind::Intent(intent) => self[id].intent = Some(*intent),
            AttributeKind::Private => drop(self[scope].access.insert(name, false)),
            AttributeKind::Public => drop(self[scope].access.insert(name, true)),
            AttributeKind::Space(space) => {
                // Managed memory does all that unified memory promises, and on every GPU.
                let space = if *space == Space::Unified { &Space::Managed } else { space };
                if ![Space::Host, *space].contains(&self[id].space) {
                    let message =
                        format!("`{name}` cannot be both {} and {}", self[id].space.keyword(), space.keyword());
                    self.problems.push(Problem::device(attribute.span, message));
                }
                self[id].space = *space;
            }
            AttributeKind::Pass(_) | AttributeKind::Stray | AttributeKind::Other => {}
        }
    }

    fn give_length(&mut self, id: SymbolId, length: Option<&ast::Expr>) {
        if self[id].ty == Type::Character {
            let value = length.map_or(Some(1), |length| self.try_constant(self[id].scope, length)?.integer());
            self[id].length =
                value.and_then(|value| u32::try_from(value).ok()).filter(|&value| value <= MOST_CHARACTERS);
            self[id].flags.set(Flags::ASSUMED_LENGTH, length.is_some_and(|it| matches!(it.kind, ast::ExprKind::Star)));
        }
    }

    /// Records the bounds at once if they are constant, since later constants may ask for them.
    fn give_shape(&mut self, id: SymbolId, shape: Option<&'a ast::ArraySpec>) {
        let Some(shape) = shape else { return };
        self[id].shape = Some(shape);
        self[id].flags.set(Flags::ASSUMED_RANK, shape.dims.is_empty());
        let dims = self.speculate(|program| program.dims(program[id].scope, shape));
        let settled = |dim: &Dim| dim.lower.iter().chain(&dim.upper).all(|bound| bound.value.is_some());
        self[id].dims = dims.filter(|dims| dims.iter().all(settled)).unwrap_or_default();
    }

    fn dims(&mut self, scope: ScopeId, shape: &ast::ArraySpec) -> Result<Rc<[Dim]>> {
        let mut bound = |bound: Option<&ast::Expr>| {
            bound
                .filter(|bound| !matches!(bound.kind, ast::ExprKind::Star))
                .map(|bound| self.whole_number(scope, bound))
                .transpose()
        };
        let dims = shape.dims.iter().map(|dim| match &dim.kind {
            ast::ExprKind::Range([lower, upper, _]) => {
                Ok(Dim { lower: bound(lower.as_deref())?, upper: bound(upper.as_deref())? })
            }
            _ => Ok(Dim { lower: None, upper: bound(Some(dim))? }),
        });
        dims.collect()
    }

    pub(super) fn resolve_shapes(&mut self, scope: ScopeId) {
        for id in self[scope].symbols.clone() {
            if let Some(shape) = self[id].shape.filter(|_| self[id].dims.is_empty()) {
                let dims = self.dims(scope, shape);
                self[id].dims = self.problems.note(dims).unwrap_or_default();
            }
        }
    }

    fn initialise(&mut self, id: SymbolId, init: &'a ast::Expr) {
        self[id].init = Some(init);
        if !self[id].has(Flags::PARAMETER) {
            return;
        }
        if !self[id].has(Flags::TYPED) {
            self[id].ty = self.implicit_type(self[id].scope, &self[id].name).unwrap_or(Type::Unknown);
        }
        // A constant's last extent may be left to its value.
        if let ([Dim { lower, upper: None }], Some(value)) =
            (&*self[id].dims.clone(), self.try_constant(self[id].scope, init))
        {
            let first = lower.as_ref().and_then(Expr::integer).unwrap_or(1);
            let last = Value::Integer(first.saturating_add(value.items().len() as i64 - 1));
            self[id].dims =
                Rc::new([Dim { lower: lower.clone(), upper: Some(Expr::literal(last, Type::INTEGER, init.span)) }]);
        }
        self[id].value = self.initial_value(id);
        if let (None, Some([Value::String(text), ..])) = (self[id].length, self[id].value.as_ref().map(Value::items)) {
            self[id].length = u32::try_from(text.len()).ok();
        }
    }

    /// The value that a declaration or a `data` statement gives a name, in the name's type and shape.
    pub fn initial_value(&mut self, id: SymbolId) -> Option<Value> {
        let (scope, ty) = (self[id].scope, self[id].length.map_or(self[id].ty, Type::Text));
        let (init, data) = (self[id].init, self[id].data);
        let mut constant = |syntax| fold::converted(&self.speculate(|program| program.expr(scope, syntax))?, ty);
        let value = match init {
            Some(init) => constant(init)?,
            None => self.listed_values(id, data, ty)?,
        };
        let bounds = self[id].constant_bounds()?;
        fold::broadcast(value, bounds.into_iter().map(fold::extent).collect())
    }

    /// The values of a `data` statement, in which a product is a repetition.
    fn listed_values(&mut self, id: SymbolId, list: &[ast::Expr], ty: Type) -> Option<Value> {
        let (scope, mut values) = (self[id].scope, Vec::new());
        for item in list {
            let (count, item) = match &item.kind {
                ast::ExprKind::Binary { left, right, .. } => (self.try_constant(scope, left)?.integer()?, &**right),
                _ => (1, item),
            };
            let value = fold::converted(&self.speculate(|program| program.expr(scope, item))?, ty)?;
            values.extend_from_slice(fold::broadcast(value, vec![usize::try_from(count).ok()?])?.items());
        }
        if self[id].shape.is_some() { Some(Value::vector(values)) } else { values.pop() }
    }

    fn speculate<T>(&mut self, attempt: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        let was = std::mem::replace(&mut self.speculating, true);
        let result = attempt(self);
        self.speculating = was;
        result.ok()
    }

    fn try_constant(&mut self, scope: ScopeId, expr: &ast::Expr) -> Option<Value> {
        self.speculate(|program| program.expr(scope, expr))?.value
    }

    pub fn type_of(&mut self, scope: ScopeId, spec: &TypeSpec) -> Result<Type> {
        let default = match &spec.base {
            BaseType::Integer => self.default_integer(),
            BaseType::Real => Type::Real(self.options.default_real),
            BaseType::DoublePrecision => Type::Real(8),
            BaseType::Complex => Type::Complex(self.options.default_real),
            BaseType::DoubleComplex => Type::Complex(8),
            BaseType::Logical => self.default_logical(),
            BaseType::Character => Type::Character,
            BaseType::Any => Type::Unknown,
            BaseType::Derived { name, .. } => match self.lookup(scope, &name.name).map(|symbol| &self[symbol].class) {
                Some(&Class::Record(record)) => Type::Record(record),
                None if (self[scope].on_device && !self[scope].open) || self.is_missing_api(scope, &name.name) => {
                    return Err(self.undeclared(scope, name));
                }
                // It may be defined further down, as the target of a pointer.
                _ => Type::Unknown,
            },
        };
        self.with_kind(scope, default, spec.kind.as_deref())
    }

    pub(super) fn with_kind(&mut self, scope: ScopeId, ty: Type, kind: Option<&ast::Expr>) -> Result<Type> {
        let Some(kind) = kind else { return Ok(ty) };
        let kind = self.expr(scope, kind)?;
        self.checked_kind(scope, ty, &kind)
    }

    pub(super) fn checked_kind(&self, scope: ScopeId, ty: Type, kind: &Expr) -> Result<Type> {
        match (ty, kind.integer()) {
            (Type::Integer(_) | Type::Logical(_), Some(value @ (1 | 2 | 4 | 8 | 16)))
            | (Type::Real(_) | Type::Complex(_), Some(value @ (4 | 8 | 10 | 16))) => Ok(ty.with_kind(value as u8)),
            (Type::Real(_) | Type::Complex(_), Some(2)) => Err(Problem::unsupported(kind.span, "half precision")),
            (_, Some(value)) => Err(Problem::typing(kind.span, format!("this type has no kind {value}"))),
            (_, None) if self[scope].on_device => Err(Problem::typing(kind.span, "a kind must be an integer constant")),
            (_, None) => Ok(Type::Unknown),
        }
    }
}
