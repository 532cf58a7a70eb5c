//! Declarations: CUDA's attributes go, and device data of fixed size moves into the runtime's storage.
//!
//! Such data is *relocated*: it becomes allocatable, and is allocated where its life begins.

use itertools::Itertools;

use super::launch::pass;
use super::{Rewriter, deferred_shape};
use crate::problem::{Problem, Result};
use crate::sema::{Class, Expr, ExprKind, Flags, SymbolId, Type};
use crate::source::Span;
use crate::syntax::ast::{
    self, Attribute, AttributeKind, Entity, Interface, Space, Spec, Stmt, StmtKind, Unit, UnitKind,
};

/// The C name of the procedure through which the runtime reaches a module's variable.
pub fn accessor_name(global: usize) -> String {
    format!("cufo_global_{global}")
}

impl<'a> Rewriter<'_, 'a> {
    pub(super) fn is_relocated(&self, id: SymbolId) -> bool {
        let symbol = &self.program[id];
        symbol.is_variable()
            && symbol.space.is_device()
            && !symbol.is_dynamic()
            && !symbol.has(Flags::DUMMY | Flags::COMPONENT)
    }

    /// A device procedure keeps only its name, which `use` and `public` statements may mention.
    pub(super) fn stub(&mut self, unit: &Unit) {
        self.host.edits.replace(unit.span, format!("subroutine {}\nend subroutine", unit.header.name.name));
    }

    /// Rewrites the current scope's specification part; `start` is the line after it.
    pub(super) fn declarations(&mut self, specifications: &'a [Stmt], start: Span) {
        let (mut prologue, mut accessors) = (Vec::new(), Vec::new());
        for id in self.program[self.scope].symbols.clone() {
            self.begin(self.program[id].span);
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
        self.host.edits.insert_before(start, prologue);
        if let Some(unit) = self.program[self.scope].unit.filter(|_| !accessors.is_empty()) {
            self.uses_runtime = true;
            self.host.edits.insert_before(
                unit.end.line,
                unit.contains.is_none().then(|| "contains".into()).into_iter().chain(accessors),
            );
        }
    }

    fn check_variable(&self, id: SymbolId) -> Result<()> {
        let symbol = &self.program[id];
        let (span, keyword) = (symbol.span, symbol.space.keyword());
        let refuse =
            |why: &str| Err(Problem::device(span, format!("`{}` is {keyword} data, which {why}", symbol.name)));
        match symbol.space {
            Space::Managed | Space::Texture | Space::Unified => {
                Err(Problem::unsupported(span, format!("{keyword} data")))
            }
            Space::Shared if !symbol.has(Flags::DUMMY) => refuse("belongs in device code"),
            Space::Pinned if !symbol.is_dynamic() && !symbol.has(Flags::DUMMY) => refuse("must be allocatable"),
            Space::Host | Space::Pinned => Ok(()),
            Space::Constant if symbol.is_dynamic() => refuse("cannot be allocatable or a pointer"),
            Space::Constant if !symbol.has(Flags::DUMMY) && !self.program.is_in_module(id) => {
                refuse("belongs in a module")
            }
            _ if symbol.has(Flags::COMPONENT) => Err(Problem::unsupported(span, "a device component")),
            _ if symbol.has(Flags::RESULT) => Err(Problem::unsupported(span, "a function result on the device")),
            _ if symbol.has(Flags::PLACED) => {
                Err(Problem::unsupported(span, "device data in `common`, `equivalence`, `namelist` or `bind(C)`"))
            }
            _ if symbol.has(Flags::DATA) => Err(Problem::unsupported(span, "a `data` statement for device data")),
            _ if symbol.has(Flags::VALUE) => refuse("host code cannot pass by value"),
            _ if symbol.has(Flags::POLYMORPHIC) || !self.is_plain(symbol.ty) => {
                Err(Problem::unsupported(span, "device data of this type"))
            }
            _ => Ok(()),
        }
    }

    /// Whether gfortran leaves data of a type untouched as it allocates, frees and passes it.
    fn is_plain(&self, ty: Type) -> bool {
        let Type::Record(record) = ty else { return ty != Type::Character };
        let record = &self.program[record];
        let mut components = record.components.iter().map(|&id| &self.program[id]);
        record.definition.bindings.is_empty()
            && components.all(|it| !it.is_dynamic() && it.init.is_none() && self.is_plain(it.ty))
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
        if in_module && symbol.space.is_device() && symbol.is_dynamic() {
            return Ok(pass(name, symbol.rank() > Some(0), false));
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
        let saved =
            in_module || symbol.has(Flags::SAVE) || symbol.init.is_some() || (fixed && (in_main || scope.save_all));
        if in_module && !fixed {
            return Err(Problem::typing(
                symbol.span,
                format!("the bounds of the module variable `{name}` must be constant"),
            ));
        }
        let global = saved.then(|| if in_module { self.device.global(self.program, id) as i64 } else { -1 });
        let variable = Expr::new(ExprKind::Variable(id), symbol.ty, symbol.rank(), symbol.span);
        let mut statements = self.allocation(&variable, name, bounds, global, "");
        match (&init, symbol.init) {
            (Some(init), _) if !self.text(init.span).starts_with('/') => {
                statements.push(format!(
                    "call cufo_initialise({}, {name}, {})",
                    self.site(),
                    self.converted(init, symbol.ty)
                ));
            }
            (_, Some(init)) => return Err(Problem::unsupported(init.span, "this initial value for device data")),
            _ => {}
        }
        if saved && !in_module && !in_main {
            let saves = format!("if (.not. cufo_allocated({name})) then");
            statements = [vec![saves], statements, vec!["end if".into()]].concat();
        }
        Ok(statements)
    }

    fn specification(&mut self, stmt: &'a Stmt) -> Result<()> {
        let StmtKind::Spec(spec) = &stmt.kind else { return Ok(()) };
        match spec {
            Spec::Use(statement) if statement.module.name == "cudadevice" => {
                self.host.edits.replace(stmt.site.line, "")
            }
            Spec::Declaration { ty, attributes, entities } => {
                self.declaration(stmt.site, ty.is_some(), attributes, entities)
            }
            Spec::Interface(interface, _) => return self.interface(interface),
            Spec::Type(definition, _) => return self.type_definition(definition),
            _ => {}
        }
        Ok(())
    }

    fn declaration(&mut self, site: ast::Site, typed: bool, attributes: &[Attribute], entities: &[Entity]) {
        let spaces: Vec<_> =
            attributes.iter().filter(|attribute| matches!(attribute.kind, AttributeKind::Space(_))).collect();
        let dimension = attributes.iter().any(|attribute| matches!(attribute.kind, AttributeKind::Dimension(Some(_))));
        let mut added = Vec::new();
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

    fn runs_on_host(&self, name: &ast::Ident) -> bool {
        match self.program.lookup(self.scope, &name.name).map(|id| &self.program[id].class) {
            Some(&Class::Procedure(id)) => self.program[id].target().runs_on_host(),
            _ => true,
        }
    }

    /// gfortran never sees a call to device code, so such procedures leave their generics.
    fn interface(&mut self, interface: &'a Interface) -> Result<()> {
        for body in &interface.bodies {
            match interface.generic.is_some() && !body.header.target.runs_on_host() {
                true => self.host.edits.replace(body.span, ""),
                false => self.unit(body),
            }
        }
        for (span, names) in &interface.lists {
            if !names.iter().all(|name| self.runs_on_host(name)) {
                let kept = names
                    .iter()
                    .filter(|name| self.runs_on_host(name))
                    .map(|name| format!("procedure {}", name.name))
                    .join("\n");
                self.host.edits.replace(*span, kept);
            }
        }
        let Some(generic) = &interface.generic else { return Ok(()) };
        match self.program.is_told_apart_by_space(self.scope, &generic.name) {
            true => Err(Problem::unsupported(
                generic.span,
                "a generic whose procedures differ only in the `device` attribute",
            )),
            false => Ok(()),
        }
    }

    fn type_definition(&mut self, definition: &ast::TypeDefinition) -> Result<()> {
        if let Some(&Class::Record(record)) =
            self.program.local(self.scope, &definition.name.name).map(|id| &self.program[id].class)
        {
            for id in self.program[self.program[record].scope].symbols.clone() {
                self.variable(id)?;
            }
        }
        for stmt in definition.components.iter().chain(&definition.bindings) {
            match &stmt.kind {
                StmtKind::Spec(Spec::Declaration { attributes, .. }) => {
                    self.declaration(stmt.site, true, attributes, &[])
                }
                StmtKind::Spec(Spec::Procedure { interface: None, entities, .. }) => {
                    if let Some(entity) = entities.iter().find(|entity| !self.runs_on_host(entity.bound_name())) {
                        return Err(Problem::unsupported(entity.name.span, "binding a device procedure to a type"));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}
