//! Habits in declarations and names.

use crate::host::allocate::{bounds_of, listed};
use crate::host::{Rewriter, deferred_shape};
use crate::problem::{Problem, Result};
use crate::sema::{Flags, RecordId, Type};
use crate::source::Span;
use crate::syntax::ast::{self, Attribute, AttributeKind, Concurrent, Entity, Stmt, Unit, UnitKind};
use crate::syntax::walk::flatten;

/// The procedures of nvfortran's portability library that gfortran has too.
const LIBRARY: &str = "abort access chdir ctime derf derfc dtime erf erfc etime exit fdate flush getarg getcwd getenv getlog \
    getpid getuid hostnm iargc idate irand isatty isnan itime lnblnk rand rename secnds second sleep srand system time unlink";

impl Rewriter<'_, '_> {
    /// nvfortran hands C the address of a string's characters, where gfortran would hand it a descriptor.
    pub(in crate::host) fn c_strings(&mut self, entities: &[Entity]) {
        let Some(id) = self.program[self.scope].procedure else { return };
        if self.program[id].unit.header.binding.is_none() || self.program.definition(id).is_some() {
            return;
        }
        for entity in entities.iter().filter(|entity| entity.length.is_none()) {
            let Some(dummy) = self.program.local(self.scope, &entity.name.name).map(|id| &self.program[id]) else {
                continue;
            };
            let is_string = dummy.ty == Type::Character && dummy.length != Some(1) && dummy.has(Flags::DUMMY);
            if is_string && !dummy.is_dynamic() && !dummy.has_descriptor() {
                let span = entity.shape.as_ref().map_or(entity.name.span, |shape| entity.name.span.to(shape.span));
                self.host.edits.replace(span, format!("{}*1", self.render(span)));
            }
        }
    }

    /// nvfortran lets a type go to C although it lacks `bind(C)`. `whole` is the span of its definition.
    pub(in crate::host) fn c_type(&mut self, record: RecordId, whole: Span) {
        let definition = self.program[record].definition;
        if self.host.c_types.contains(&record) {
            let heading = Span { lo: whole.lo, hi: definition.name.span.lo };
            let text = self.text(heading).trim_end().trim_end_matches(':');
            self.host.edits.replace(heading, format!("{text}, bind(C) :: "));
            // All that is inert among components is `sequence`, which gives the same layout.
            let sequence =
                definition.components.iter().filter(|it| matches!(it.kind, ast::StmtKind::Spec(ast::Spec::Inert)));
            sequence.for_each(|stmt| self.host.edits.replace(stmt.site.line, ""));
        }
    }

    /// nvfortran lets a procedure free an allocatable that it has declared `intent(in)`.
    pub(in crate::host) fn freed_inputs(
        &mut self,
        line: Span,
        typed: bool,
        attributes: &[Attribute],
        entities: &[Entity],
    ) {
        let intent = attributes.iter().find(|it| matches!(it.kind, AttributeKind::Intent(ast::Intent::In)));
        let Some((intent, procedure)) = intent.zip(self.program[self.scope].procedure) else { return };
        let is_freed = |entity: &Entity| {
            let name = &entity.name.name;
            let frees = |stmt: &&Stmt| {
                matches!(&stmt.kind, ast::StmtKind::Deallocate { objects, .. }
                    if objects.iter().any(|it| it.name().is_some_and(|it| it.name == *name)))
            };
            self.program.local(self.scope, name).is_some_and(|id| self.program[id].has(Flags::ALLOCATABLE))
                && flatten(&self.program[procedure].unit.body).iter().any(frees)
        };
        if entities.iter().any(is_freed) {
            self.host.edits.replace(if typed { intent.span } else { line }, "");
        }
    }

    pub(in crate::host) fn enumerators(&mut self, entities: &[Entity]) {
        for (value, _) in entities.iter().filter_map(|entity| entity.init.as_ref()) {
            if let ast::ExprKind::Boz(bits) = value.kind {
                self.host.edits.replace(value.span, (bits as i32).to_string());
            }
        }
    }

    /// nvfortran has these in a library, and gfortran as intrinsics, which `external` would hide.
    pub(in crate::host) fn library_externals(
        &mut self,
        line: Span,
        typed: bool,
        attributes: &[Attribute],
        entities: &[Entity],
    ) {
        let Some(attribute) = attributes.iter().find(|attribute| matches!(attribute.kind, AttributeKind::External))
        else {
            return;
        };
        let is_library = |entity: &&Entity| {
            let (name, local) = (&entity.name.name, self.program.local(self.scope, &entity.name.name));
            let is_dummy = local.is_some_and(|id| self.program[id].has(Flags::DUMMY));
            LIBRARY.split(' ').any(|known| known == name) && !is_dummy && !self.program.defines_external(name)
        };
        let (library, others): (Vec<_>, Vec<_>) = entities.iter().partition(is_library);
        if !library.is_empty() {
            self.host.edits.replace(if typed { attribute.span } else { line }, "");
            self.host.edits.insert_after(line, others.iter().map(|entity| format!("external :: {}", entity.name.name)));
        }
    }

    /// gfortran knows no locality clauses. Trips that run in order need only `local`'s variables.
    pub(in crate::host) fn locality(&mut self, header: &Concurrent, body: &[Stmt]) -> Result<()> {
        let (mut declarations, mut statements, mut names) = (Vec::new(), Vec::new(), Vec::new());
        let clauses = header.locality.iter().filter(|it| it.keyword.name.starts_with("local"));
        for (clause, name) in clauses.flat_map(|it| it.names.iter().map(move |name| (it, name))) {
            let (variable, keyword) = (self.program.name(self.scope, name)?, &clause.keyword.name);
            let is_plain = matches!(variable.ty, Type::Record(_)) || variable.ty.kind().is_some();
            let Some(rank) = variable.rank.filter(|_| is_plain && !self.is_device(&variable)) else {
                return Err(Problem::unsupported(name.span, format!("`{keyword}` of this variable in host code")));
            };
            let (own, ty) = (format!("cufo_local_{}", names.len()), self.program.type_name(variable.ty));
            match variable.whole().and_then(|id| self.program[id].constant_bounds()) {
                Some(bounds) => {
                    let bounds = bounds.into_iter().map(|(lower, upper)| [lower, upper].map(|it| it.to_string()));
                    declarations.push(format!("{ty} :: {own}{}", listed(&bounds.collect())));
                }
                None => {
                    self.uses_runtime = true;
                    declarations.push(format!("{ty}, allocatable :: {own}{}", deferred_shape(rank)));
                    statements.push(format!("allocate({own}{})", listed(&bounds_of(&name.name, rank))));
                }
            }
            statements.extend((keyword == "local_init").then(|| format!("{own} = {}", name.name)));
            names.push(format!("{} => {own}", name.name));
        }
        if !header.locality.is_empty() {
            self.host.edits.replace(header.locality_span, "");
        }
        if let (Some(first), Some(last), false) = (body.first(), body.last(), names.is_empty()) {
            let opening =
                [vec!["block".into()], declarations, statements, vec![format!("associate ({})", names.join(", "))]];
            self.host.edits.insert_before(first.site.line, opening.concat());
            self.host.edits.insert_after(last.extent(), ["end associate".into(), "end block".into()]);
        }
        Ok(())
    }

    /// gfortran takes no type in the header of a `do concurrent` or a `forall`, so a `block` declares the indices.
    pub(in crate::host) fn typed_indices(&mut self, arm: &ast::Arm, extent: Span) {
        let (ast::Head::Do(_, ast::LoopControl::Concurrent(header)) | ast::Head::Forall(header)) = &arm.head else {
            return;
        };
        let Some((ty, first)) = header.index_type.as_ref().zip(header.counters.first()) else { return };
        let names = itertools::join(header.counters.iter().map(|counter| &counter.variable.name), ", ");
        self.host.edits.insert_before(arm.site.line, ["block".into(), format!("{} :: {names}", self.text(ty.span))]);
        self.host.edits.replace(Span { lo: ty.span.lo, hi: first.variable.span.lo }, "");
        self.host.edits.insert_after(extent, ["end block".into()]);
    }

    /// The name under which gfortran knows a module.
    pub(in crate::host) fn module_name(&self, name: &str) -> String {
        if self.host.renamed.contains(name) { format!("cufo_module_{name}") } else { name.into() }
    }

    /// A program or a module may share its name with something in it.
    pub(in crate::host) fn rename(&mut self, unit: &Unit) {
        let (header, scope) = (&unit.header, self.program.scope_of(unit));
        if let Some(ancestor) = header.ancestor.as_ref().filter(|ancestor| self.host.renamed.contains(&ancestor.name)) {
            self.host.edits.replace(ancestor.span, self.module_name(&ancestor.name));
        }
        let (name, end) = match header.kind {
            UnitKind::Program if unit.header_site.is_some() && self.program.is_taken(scope, &header.name.name) => {
                ("cufo_main".into(), "end program")
            }
            UnitKind::Module if self.host.renamed.contains(&header.name.name) => {
                (self.module_name(&header.name.name), "end module")
            }
            _ => return,
        };
        self.host.edits.replace(header.name.span, name);
        self.host.edits.replace(unit.end.span, end);
    }
}
