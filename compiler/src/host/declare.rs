//! Declarations: CUDA's attributes go, and device data of fixed size moves into the runtime's storage.
//!
//! Such data is *relocated*: it becomes allocatable, and is allocated where its life begins.

use itertools::Itertools;

use super::allocate::{Clauses, Object};
use super::{Rewriter, deferred_shape, guarded};
use crate::problem::{Problem, Result};
use crate::sema::{Class, Flags, Symbol, SymbolId, Type};
use crate::source::Span;
use crate::syntax::ast::{self, Attribute, AttributeKind, Entity, Space, Spec, Stmt, StmtKind, Unit, UnitKind};

/// The C name of the procedure through which the runtime reaches a module's variable.
pub fn accessor_name(global: usize) -> String {
    format!("cufo_global_{global}")
}

impl<'a> Rewriter<'_, 'a> {
    pub(super) fn is_relocated(&self, id: SymbolId) -> bool {
        let symbol = &self.program[id];
        symbol.is_variable()
            && symbol.space.is_reachable()
            && !symbol.is_dynamic()
            && !symbol.has(Flags::DUMMY | Flags::COMPONENT)
    }

    /// A device procedure keeps only its name, which `use` and `public` statements may mention.
    pub(super) fn stub(&mut self, unit: &Unit) {
        let parent = self.program[self.program.scope_of(unit)].parent.and_then(|parent| self.program[parent].unit);
        let in_submodule = parent.is_some_and(|parent| parent.header.kind == UnitKind::Submodule);
        let prefix = if unit.header.separate { "module " } else { "" };
        let stub = if in_submodule {
            String::new()
        } else {
            format!("{prefix}subroutine {}\nend subroutine", unit.header.name.name)
        };
        self.host.edits.replace(unit.span, stub);
    }

    /// Rewrites the current scope's specification part; `start` is the line after it.
    pub(super) fn declarations(&mut self, specifications: &'a [Stmt], start: Span) {
        let (mut prologue, mut accessors) = (Vec::new(), Vec::new());
        for id in self.program[self.scope].symbols.clone() {
            self.begin(self.program[id].span);
            accessors.extend(self.declared_accessors(id));
            let statements = self.variable(id);
            match self.program.problems.note(statements).unwrap_or_default() {
                statements if statements.is_empty() || !self.program.is_in_module(id) => prologue.extend(statements),
                statements => {
                    let name = accessor_name(self.device.global(self.program, id));
                    accessors.extend(
                        [vec![format!("subroutine {name}() bind(C)")], statements, vec!["end subroutine".into()]]
                            .concat(),
                    );
                }
            }
        }
        for stmt in specifications {
            self.begin(stmt.site.span);
            let rewritten = self.specification(stmt);
            self.program.problems.note(rewritten);
        }
        let body = self.program[self.scope].unit.map_or(&[][..], |unit| &unit.body);
        if let Some(entry) = body
            .iter()
            .find(|stmt| matches!(stmt.kind, StmtKind::Spec(Spec::Entry(..))))
            .filter(|_| !prologue.is_empty())
        {
            self.program
                .problems
                .push(Problem::unsupported(entry.site.span, "`entry` in a procedure with local device data"));
        }
        let is_bare_save = |stmt: &Stmt| matches!(&stmt.kind, StmtKind::Spec(Spec::Declaration { entities, attributes, .. }) if entities.is_empty() && matches!(attributes[0].kind, AttributeKind::Save));
        let save =
            (self.program[self.scope].save_all && !specifications.iter().any(is_bare_save)).then(|| "save".into());
        self.host
            .edits
            .insert_before(start, self.implied_targets(specifications).into_iter().chain(save).chain(prologue));
        if let Some(unit) = self.program[self.scope].unit.filter(|_| !accessors.is_empty()) {
            self.uses_runtime = true;
            self.host.edits.insert_before(
                unit.end.line,
                unit.contains.is_none().then(|| "contains".into()).into_iter().chain(accessors),
            );
        }
    }

    /// nvfortran takes declarations among executable statements. They move to before `start`.
    pub(super) fn late_declarations(&mut self, actions: &'a [Stmt], start: Span) {
        for stmt in actions.iter().filter(|stmt| matches!(stmt.kind, StmtKind::Spec(Spec::Declaration { .. }))) {
            self.begin(stmt.site.span);
            let rewritten = self.specification(stmt);
            self.program.problems.note(rewritten);
            self.host.edits.hoist(self.program.cooked, stmt.site.line, start);
        }
    }

    /// Tells gfortran that a host variable may be reached through its address. A dummy's callers may rely on its lack.
    pub(super) fn make_target(&mut self, id: SymbolId) {
        let symbol = &self.program[id];
        let barred = Flags::DUMMY | Flags::PLACED | Flags::RESULT | Flags::TARGET | Flags::POINTER;
        let may = symbol.is_variable() && symbol.space == Space::Host && !symbol.has(barred);
        if let Some(&start) = self.host.declaring.get(&symbol.scope).filter(|_| may && self.host.targets.insert(id)) {
            self.host.edits.insert_declaration(start, format!("target :: {}", symbol.name));
        }
    }

    /// Under `-gpu=managed`, any call may let the device change an array that has no attribute to say so.
    fn implied_targets(&self, specifications: &[Stmt]) -> Vec<String> {
        let has_space = |name: &ast::Name| {
            specifications.iter().any(|stmt| matches!(&stmt.kind, StmtKind::Spec(Spec::Declaration { attributes, entities, .. })
            if entities.iter().any(|it| it.name.name == *name) && attributes.iter().any(|it| matches!(it.kind, AttributeKind::Space(_)))))
        };
        let symbols = self.program[self.scope]
            .symbols
            .iter()
            .map(|&id| &self.program[id])
            .filter(|_| self.program.options.managed);
        let implied = symbols
            .filter(|it| it.space == Space::Managed && !it.has(Flags::TARGET | Flags::POINTER) && !has_space(&it.name));
        implied.map(|symbol| format!("target :: {}", symbol.name)).collect()
    }

    fn check_variable(&self, id: SymbolId) -> Result<()> {
        let symbol = &self.program[id];
        let (span, keyword) = (symbol.span, symbol.space.keyword());
        let refuse =
            |why: &str| Err(Problem::device(span, format!("`{}` is {keyword} data, which {why}", symbol.name)));
        match symbol.space {
            Space::Shared if !symbol.has(Flags::DUMMY) => refuse("belongs in device code"),
            Space::Pinned if !symbol.is_dynamic() && !symbol.has(Flags::DUMMY) => refuse("must be allocatable"),
            Space::Host | Space::Pinned => Ok(()),
            Space::Texture if !symbol.has(Flags::POINTER) => refuse("must be a pointer"),
            Space::Constant if symbol.is_dynamic() => refuse("cannot be allocatable or a pointer"),
            Space::Constant if !symbol.has(Flags::DUMMY) && !self.program.is_in_module(id) => {
                refuse("belongs in a module")
            }
            _ if symbol.has(Flags::COMPONENT) && !symbol.is_dynamic() => {
                refuse("as a component must be allocatable or a pointer")
            }
            _ if symbol.has(Flags::RESULT)
                && !(symbol.has(Flags::POINTER) || (symbol.is_dynamic() && symbol.space == Space::Managed)) =>
            {
                Err(Problem::unsupported(span, "a function result on the device"))
            }
            _ if symbol.has(Flags::PLACED) => {
                Err(Problem::unsupported(span, "device data in `common`, `equivalence`, `namelist` or `bind(C)`"))
            }
            _ if symbol.has(Flags::DATA) && symbol.data.is_empty() => Err(Problem::unsupported(
                span,
                "a `data` statement for part of a device variable, or for several at once,",
            )),
            _ if symbol.has(Flags::VALUE) => refuse("host code cannot pass by value"),
            Space::Managed
                if !symbol.has(Flags::POLYMORPHIC) && (symbol.ty != Type::Character || symbol.length.is_some()) =>
            {
                Ok(())
            }
            _ if symbol.intent == Some(ast::Intent::Out)
                && !symbol.is_dynamic()
                && self.program.is_staged(symbol.ty, symbol.space) =>
            {
                Err(Problem::unsupported(
                    span,
                    "`intent(out)` on device data with default values or allocatables, in host code,",
                ))
            }
            _ if symbol.has(Flags::POLYMORPHIC)
                || (symbol.ty == Type::Character && symbol.length.is_none())
                || self.is_finalised(symbol.ty) =>
            {
                Err(Problem::unsupported(span, "device data of this type"))
            }
            _ => Ok(()),
        }
    }

    /// Whether gfortran would hand data of a type to a procedure as it frees it.
    fn is_finalised(&self, ty: Type) -> bool {
        let has_final = |ty| {
            let Type::Record(record) = ty else { return false };
            let mut bindings = self.program.ancestry(record).flat_map(|it| &self.program[it].definition.bindings);
            bindings.any(|stmt| matches!(stmt.kind, StmtKind::Spec(Spec::Inert)))
        };
        has_final(ty)
            || (!self.program.has_allocatables(ty)
                && self.program.has_component(ty, &|it| !it.is_dynamic() && has_final(it.ty)))
    }

    /// What must run to bring a variable to life or, for a module's allocatable, to pass it to a kernel.
    fn variable(&mut self, id: SymbolId) -> Result<Vec<String>> {
        let symbol = self.program[id].clone();
        if !matches!(symbol.class, Class::Variable) {
            return Ok(Vec::new());
        }
        let place = "a declaration";
        symbol
            .dims
            .iter()
            .flat_map(|dim| dim.lower.iter().chain(&dim.upper))
            .try_for_each(|bound| self.host_only(bound, place))?;
        // gfortran takes more in an initial value than we understand, and reports what is wrong there.
        let init = symbol.init.and_then(|init| self.program.expr(symbol.scope, init).ok());
        init.iter().try_for_each(|init| self.host_only(init, place))?;
        if !symbol.is_variable() {
            return Ok(Vec::new());
        }
        self.check_variable(id)?;
        let (name, in_module) = (self.program.spelling(id), self.program.is_in_module(id));
        if in_module && symbol.space.is_reachable() && symbol.is_dynamic() {
            return Ok(self.pass(name, symbol.ty, symbol.rank() > Some(0), false));
        } else if !self.is_relocated(id) {
            return Ok(Vec::new());
        }
        let bounds = symbol.dims.iter().map(|dim| {
            Some([
                dim.lower.as_ref().map_or("1".into(), |lower| self.render(lower.span)),
                self.render(dim.upper.as_ref()?.span),
            ])
        });
        let bounds = bounds
            .collect::<Option<_>>()
            .ok_or_else(|| Problem::typing(symbol.span, format!("`{name}` needs explicit bounds")))?;
        let scope = &self.program[symbol.scope];
        let in_main = scope.unit.is_some_and(|unit| unit.header.kind == UnitKind::Program);
        let fixed = symbol.constant_bounds().is_some();
        let saved = in_module
            || symbol.has(Flags::SAVE | Flags::DATA)
            || symbol.init.is_some()
            || (fixed && (in_main || scope.save_all));
        if in_module && !fixed {
            return Err(Problem::typing(
                symbol.span,
                format!("the bounds of the module variable `{name}` must be constant"),
            ));
        }
        let global = saved.then(|| if in_module { self.device.global(self.program, id) as i64 } else { -1 });
        // A bare `save` takes in an automatic array too, now that it is allocatable.
        let is_kept = !saved && self.program[symbol.scope].save_all;
        let mut statements = Vec::from_iter(is_kept.then(|| format!("if (cufo_allocated({name})) deallocate({name})")));
        let object = Object { text: name, ty: symbol.ty, space: symbol.space };
        statements.extend(self.allocation(&object, bounds, &Clauses { global, ..Clauses::default() }));
        match (self.initial_value(&symbol, init.as_ref())?, symbol.space) {
            (Some((value, true)), Space::Managed) => {
                statements.push(format!("{name} = cufo_reshape({value}, cufo_shape({name}))"))
            }
            (Some((value, _)), Space::Managed) => statements.push(format!("{name} = {value}")),
            (Some((value, _)), _) => statements.push(format!(
                "call {}({}, {name}, {value})",
                self.routine("cufo_initialise", symbol.ty),
                self.site()
            )),
            // Programs count on static data starting at zero.
            (None, Space::Managed) if saved && symbol.ty.is_numeric() => statements.push(format!("{name} = 0")),
            (None, _) => {}
        }
        if saved && !in_module && !in_main {
            statements = guarded(&format!(".not. cufo_allocated({name})"), statements);
        }
        Ok(statements)
    }

    fn specification(&mut self, stmt: &'a Stmt) -> Result<()> {
        let StmtKind::Spec(spec) = &stmt.kind else { return Ok(()) };
        match spec {
            Spec::Use(statement)
                if self.program.module(&statement.module.name) == self.program.module("cudadevice") =>
            {
                self.host.edits.replace(stmt.site.line, "")
            }
            Spec::Use(statement) => self.use_statement(stmt.site.line, statement),
            Spec::Declaration { ty: None, attributes, entities }
                if matches!(
                    attributes[..],
                    [Attribute { kind: AttributeKind::Public | AttributeKind::Private, .. }]
                ) =>
            {
                self.access_statement(stmt.site.line, attributes[0].span, entities);
            }
            Spec::Declaration { ty, attributes, entities } => {
                if let Some(kind) = ty.as_ref().and_then(|ty| ty.kind.as_ref()) {
                    self.operand(kind)?;
                }
                self.declaration(stmt.site, ty.is_some(), attributes, entities);
                self.library_externals(stmt.site.line, ty.is_some(), attributes, entities);
                self.freed_inputs(stmt.site.line, ty.is_some(), attributes, entities);
                self.c_strings(if ty.is_some() { entities } else { &[] });
            }
            Spec::Enumerators(entities) => self.enumerators(entities),
            Spec::IgnoreTkr(entries) => self.ignore_tkr(stmt.site.line, entries),
            Spec::Interface(interface, whole) => self.interface(interface, *whole),
            Spec::Data(sets) => self.data_statement(stmt.site.line, sets),
            Spec::Type(definition, whole) => return self.type_definition(definition, *whole),
            _ => {}
        }
        Ok(())
    }

    /// In an interface, gfortran can be told to pass a bare address whatever the argument is.
    fn ignore_tkr(&mut self, line: Span, entries: &[(ast::Name, Option<ast::Ident>)]) {
        let Some(procedure) = self.program[self.scope].procedure.map(|id| &self.program[id]) else { return };
        let listed = |dummy: &Symbol| entries.iter().any(|(_, it)| it.as_ref().is_none_or(|it| it.name == dummy.name));
        let dummies = procedure.dummies.iter().map(|&dummy| &self.program[dummy]);
        let waived = dummies.filter(|dummy| {
            let is_number = dummy.ty.kind().is_some() || dummy.ty == Type::Unknown;
            let by_address = dummy.is_variable() && !dummy.has_descriptor() && !dummy.has(Flags::VALUE);
            procedure.interface
                && is_number
                && by_address
                && listed(dummy)
                && "tkr".chars().any(|letter| dummy.ignores(letter))
        });
        let directives: Vec<_> =
            waived.map(|dummy| format!("!GCC$ attributes no_arg_check :: {}", dummy.name)).collect();
        self.host.edits.insert_after(line, directives);
    }

    /// The attribute statements that must follow a declaration, whatever becomes of its shapes.
    fn attributes_to_add(&mut self, typed: bool, attributes: &[Attribute], entities: &[Entity]) -> Vec<String> {
        let symbols = entities.iter().filter_map(|entity| self.program.local(self.scope, &entity.name.name));
        let symbols: Vec<_> = symbols.map(|id| &self.program[id]).collect();
        let mut added = Vec::new();
        for attribute in attributes {
            match attribute.kind {
                AttributeKind::Stray => self.host.edits.replace(attribute.span, " "),
                // nvfortran lets a local have `value`.
                AttributeKind::Value if typed && symbols.iter().any(|symbol| !symbol.has(Flags::DUMMY)) => {
                    self.host.edits.replace(attribute.span, "");
                    added.extend(
                        symbols.iter().filter(|it| it.has(Flags::DUMMY)).map(|it| format!("value :: {}", it.name)),
                    );
                }
                // Any call may let the device change such data. On a dummy, `target` would demand an interface.
                AttributeKind::Space(_) => {
                    let lacking =
                        symbols.iter().filter(|it| it.is_variable() && !it.has(Flags::TARGET | Flags::POINTER));
                    let lacking = lacking.filter(|it| !(it.has(Flags::DUMMY) && it.space.is_device()));
                    added.extend(lacking.map(|symbol| format!("target :: {}", symbol.name)));
                }
                _ => {}
            }
        }
        added
    }

    fn declaration(&mut self, site: ast::Site, typed: bool, attributes: &[Attribute], entities: &[Entity]) {
        let spaces: Vec<_> =
            attributes.iter().filter(|attribute| matches!(attribute.kind, AttributeKind::Space(_))).collect();
        let dimension = attributes.iter().any(|attribute| matches!(attribute.kind, AttributeKind::Dimension(Some(_))));
        let mut added = self.attributes_to_add(typed, attributes, entities);
        for entity in entities {
            let Some(id) = self.program.local(self.scope, &entity.name.name).filter(|&id| self.is_relocated(id)) else {
                continue;
            };
            let (symbol, name) = (&self.program[id], self.text(entity.name.span));
            if entity.shape.is_some() || dimension {
                let span = entity.shape.as_ref().map_or(entity.name.span, |shape| entity.name.span.to(shape.span));
                self.host.edits.replace(span, format!("{name}{}", deferred_shape(symbol.rank().unwrap_or(0))));
            }
            if let Some((_, span)) = entity.init {
                self.host.edits.replace(span, "");
                let scope = &self.program[self.scope];
                added.extend((!symbol.has(Flags::SAVE) && !scope.save_all).then(|| format!("save :: {name}")));
            }
            added.extend((!spaces.is_empty()).then(|| format!("allocatable :: {name}")));
        }
        if typed {
            spaces.iter().for_each(|attribute| self.host.edits.replace(attribute.span, ""));
        } else if !spaces.is_empty() {
            let shaped = entities
                .iter()
                .filter_map(|entity| Some(self.render(entity.name.span.to(entity.shape.as_ref()?.span))));
            let shaped = shaped.map(|entity| format!("dimension {entity}")).join("\n");
            self.host.edits.replace(site.line, shaped);
        }
        self.host.edits.insert_after(site.line, added);
    }

    fn type_definition(&mut self, definition: &ast::TypeDefinition, whole: Span) -> Result<()> {
        let class = self.program.local(self.scope, &definition.name.name).map(|id| &self.program[id].class);
        let Some(&Class::Record(record)) = class else { return Ok(()) };
        for id in self.program[self.program[record].scope].symbols.clone() {
            self.variable(id)?;
        }
        self.c_type(record, whole);
        // Device procedures leave a type's bindings.
        let mut erased = Vec::new();
        for stmt in definition.components.iter().chain(&definition.bindings) {
            match &stmt.kind {
                StmtKind::Spec(Spec::Declaration { attributes, .. }) => {
                    self.declaration(stmt.site, true, attributes, &[])
                }
                StmtKind::Spec(Spec::Procedure { interface: None, entities, .. }) => {
                    let (kept, gone): (Vec<_>, Vec<_>) =
                        entities.iter().partition(|entity| self.runs_on_host(entity.bound_name()));
                    erased.extend(gone.iter().map(|entity| &entity.name.name));
                    let spans = |entity: &Entity| {
                        entity.init.as_ref().map_or(entity.name.span, |(_, init)| entity.name.span.to(*init))
                    };
                    self.keep_only(
                        stmt.site.line,
                        entities[0].name.span,
                        kept.into_iter().map(spans).collect(),
                        gone.len(),
                    );
                }
                _ => {}
            }
        }
        for stmt in &definition.bindings {
            if let StmtKind::Spec(Spec::Generic(generic, specifics)) = &stmt.kind {
                let moved = self.move_twins(record, generic, specifics, whole)?;
                let (gone, kept): (Vec<_>, Vec<_>) =
                    specifics.iter().partition(|it| erased.contains(&&it.name) || moved.contains(&it.name));
                self.keep_only(stmt.site.line, specifics[0].span, kept.iter().map(|it| it.span).collect(), gone.len());
            }
        }
        Ok(())
    }

    /// Shortens the list that runs from `first` to the end of a line, or drops the line if nothing is left.
    fn keep_only(&mut self, line: Span, first: Span, kept: Vec<Span>, gone: usize) {
        match kept.is_empty() {
            _ if gone == 0 => {}
            true => self.host.edits.replace(line, ""),
            false => self.host.edits.replace(first.to(line), kept.into_iter().map(|span| self.text(span)).join(", ")),
        }
    }
}
