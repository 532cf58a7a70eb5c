//! The `declare` directive: device copies that live as long as a procedure's call, or as their variable.

use rustc_hash::FxHashSet;

use super::clauses::Named;
use super::{COMMIT, END};
use crate::host::{Rewriter, accessor_name};
use crate::manifest::Action;
use crate::problem::{Problem, Result};
use crate::sema::{Expr, ExprKind, Flags, Symbol, SymbolId, Type};
use crate::source::Span;
use crate::syntax::acc::{Directive, Key, Kind};
use crate::syntax::ast::{self, Space, Spec, Stmt, StmtKind, UnitKind};
use crate::syntax::walk::flatten;

impl<'a> Rewriter<'_, 'a> {
    /// Takes up the directives of the current scope, whose executable statements run from `start` to `end`.
    /// Gives what `leave_declarations` needs.
    pub(in crate::host) fn enter_declarations(&mut self, body: &'a [Stmt], start: Span, end: Span) -> (usize, bool) {
        let outer = (self.acc.data.len(), self.acc.holds);
        self.acc.holds &= self.program[self.scope].unit.is_none();
        let fresh = self.fresh_locals(body, start);
        self.host.edits.insert_before(start, fresh);
        let mut held = Vec::new();
        for (position, stmt) in body.iter().enumerate() {
            if let StmtKind::Spec(Spec::Acc(directive)) = &stmt.kind
                && directive.kind == Kind::Declare
            {
                self.begin(stmt.site.span);
                let statements = match position < self.program[self.scope].specifications {
                    true => self.declare(directive),
                    false => Err(Problem::syntax(directive.span, "`declare` comes before executable statements")),
                };
                held.extend(self.program.problems.note(statements).unwrap_or_default());
                self.acc.data.push(directive);
            }
        }
        if !held.is_empty() {
            let opening = self.plain_opening("cufo_sync");
            self.host.edits.insert_before(start, [opening].into_iter().chain(held));
            self.acc.holds = true;
            self.host.endings.push((self.scope, end));
        }
        outer
    }

    /// A procedure may leave the copy of a local variable behind, and one of ours may now have its place on the stack.
    fn fresh_locals(&mut self, body: &[Stmt], start: Span) -> Vec<String> {
        let scope = &self.program[self.scope];
        let may_call = scope
            .procedure
            .is_some_and(|id| self.program.routine(id).is_none() && !self.program[id].unit.header.elemental);
        if !self.program.options.openacc || !may_call || self.must_be_pure || scope.save_all {
            return Vec::new();
        }
        let mut names = FxHashSet::default();
        for stmt in flatten(body) {
            let exprs = match &stmt.kind {
                StmtKind::Acc(it) if it.directive.kind.is_compute() => {
                    flatten(std::slice::from_ref(stmt)).into_iter().flat_map(Stmt::exprs).collect()
                }
                StmtKind::Call { callee, .. } if callee.name().is_some_and(|it| it.name.starts_with("acc_")) => {
                    stmt.exprs()
                }
                StmtKind::Acc(_) => stmt.exprs(),
                StmtKind::Spec(Spec::Acc(directive)) => directive.data().collect(),
                _ => continue,
            };
            exprs.into_iter().for_each(|expr| expr.each(&mut |part| names.extend(part.name().map(|it| &it.name))));
        }
        // Loops set their variables before any use, and are faster if nothing has their addresses.
        flatten(body)
            .into_iter()
            .flat_map(Stmt::heads)
            .flat_map(ast::Head::counters)
            .for_each(|it| _ = names.remove(&it.variable.name));
        let is_on_stack = |it: &Symbol| {
            let elsewhere = Flags::DUMMY | Flags::SAVE | Flags::DATA | Flags::PLACED | Flags::RESULT;
            it.is_variable()
                && it.space == Space::Host
                && !it.has(elsewhere)
                && it.init.is_none()
                && !it.is_dynamic()
                && it.constant_bounds().is_some()
        };
        let locals = scope
            .symbols
            .iter()
            .copied()
            .filter(|&id| is_on_stack(&self.program[id]) && names.contains(&self.program[id].name));
        let locals: Vec<_> = locals
            .filter(|&id| {
                self.program[id].ty != Type::Unknown && !self.program.defines_external(&self.program[id].name)
            })
            .collect();
        self.begin(start);
        let request = |id: SymbolId| {
            let data = Named {
                text: self.program.spelling(id),
                ty: self.program[id].ty,
                rank: 0,
                is_open: false,
                part: Vec::new(),
            };
            self.request(&data, Action::Begin)
        };
        let requests = locals.into_iter().map(request).collect();
        self.on_its_own(requests)
    }

    pub(in crate::host) fn leave_declarations(&mut self, (data, holds): (usize, bool)) {
        if let Some((_, end)) = self.host.endings.pop_if(|(scope, _)| *scope == self.scope) {
            self.host.edits.insert_before(end, [END.to_owned()]);
        }
        self.acc.data.truncate(data);
        self.acc.holds = holds;
    }

    /// What must come before a `return`.
    pub(in crate::host) fn before_return(&self) -> Option<String> {
        self.acc.holds.then(|| END.into())
    }

    fn declare(&mut self, directive: &Directive) -> Result<Vec<String>> {
        let scope = &self.program[self.scope];
        let Some(unit) = scope.unit else { return Err(Problem::unsupported(directive.span, "`declare` in a `block`")) };
        if matches!(unit.header.kind, UnitKind::Module | UnitKind::Submodule) {
            let misfit = directive.clauses.iter().find(|it| !matches!(it.key, Key::Create | Key::Copyin | Key::Link));
            return misfit.map_or(Ok(Vec::new()), |it| {
                Err(Problem::device(
                    it.span,
                    "a module's `declare` takes only `create`, `copyin`, `device_resident` and `link`",
                ))
            });
        } else if unit.header.pure
            || unit.header.elemental
            || scope.procedure.is_some_and(|id| self.program[id].interface || self.program.routine(id).is_some())
        {
            return Ok(Vec::new());
        } else if let Some(entry) = unit.body.iter().find(|stmt| matches!(stmt.kind, StmtKind::Spec(Spec::Entry(..)))) {
            return Err(Problem::unsupported(entry.site.span, "`entry` in a procedure with a `declare`"));
        } else if unit.end.label.is_some() {
            return Err(Problem::unsupported(unit.end.line, "a label on the `end` of a procedure with a `declare`"));
        }
        let (mut statements, mut lasting) = (Vec::new(), Vec::new());
        for clause in directive.clauses.iter().filter(|it| matches!(it.key, Key::Create | Key::Copyin)) {
            for item in &clause.args {
                let Some(symbol) =
                    item.root().and_then(|name| self.program.local(self.scope, &name.name)).map(|id| &self.program[id])
                else {
                    continue;
                };
                let is_saved = symbol.has(Flags::SAVE | Flags::DATA) || symbol.init.is_some();
                if symbol.is_dynamic() && !symbol.has(Flags::DUMMY) {
                    lasting.push(item.span);
                } else if is_saved && clause.key == Key::Create {
                    lasting.push(item.span);
                    statements.extend(self.item(clause, item, Action::Declare { copy_in: true, everywhere: false })?);
                }
            }
        }
        statements.extend((!statements.is_empty()).then(|| COMMIT.into()));
        statements.extend(self.clauses(directive, |item| !lasting.contains(&item.span))?);
        Ok(statements)
    }

    fn is_declared(&self, id: SymbolId) -> bool {
        let symbol = &self.program[id];
        symbol.has(Flags::DECLARED) && !symbol.has(Flags::LINKED) && !symbol.space.is_reachable()
    }

    /// The request for the device copy of a declared allocatable, which it may lack if it was allocated out of sight.
    pub(super) fn declared_variable(&mut self, id: SymbolId, text: &str) -> Vec<String> {
        let symbol = &self.program[id];
        if !self.is_declared(id) || !symbol.has(Flags::ALLOCATABLE) || symbol.has(Flags::DUMMY) {
            return Vec::new();
        }
        let data = Named { text, ty: symbol.ty, rank: symbol.rank().unwrap_or(0), is_open: false, part: Vec::new() };
        vec![self.request(&data, Action::Declare { copy_in: false, everywhere: false })]
    }

    pub(super) fn declared_allocation(&mut self, data: &Expr) -> Vec<String> {
        match data.kind {
            ExprKind::Variable(id) => self.declared_variable(id, self.text(data.span)),
            _ => Vec::new(),
        }
    }

    /// What must follow a statement that may have allocated these objects.
    pub(in crate::host) fn after_allocation<'e>(
        &mut self,
        objects: impl IntoIterator<Item = &'e ast::Expr>,
        is_explicit: bool,
    ) -> Vec<String> {
        let mut requests = Vec::new();
        let applies = self.program.options.openacc && !self.must_be_pure;
        for object in objects.into_iter().filter(|_| applies) {
            let whole =
                if let (ast::ExprKind::Apply(whole, _), true) = (&object.kind, is_explicit) { whole } else { object };
            let Some(id) = whole
                .name()
                .and_then(|name| self.program.lookup(self.scope, &name.name))
                .filter(|&id| self.is_declared(id))
            else {
                continue;
            };
            let symbol = &self.program[id];
            if symbol.has(Flags::ALLOCATABLE) || (is_explicit && symbol.is_dynamic()) {
                let data = Named {
                    text: self.text(whole.span),
                    ty: symbol.ty,
                    rank: symbol.rank().unwrap_or(0),
                    is_open: false,
                    part: Vec::new(),
                };
                requests.push(self.request(&data, Action::Declare { copy_in: false, everywhere: false }));
            }
        }
        self.on_its_own(requests)
    }

    fn on_its_own(&mut self, requests: Vec<String>) -> Vec<String> {
        if requests.is_empty() {
            return requests;
        }
        [vec![self.plain_opening("cufo_sync")], requests, vec![COMMIT.into(), END.into()]].concat()
    }

    /// The procedures through which the runtime makes the device copies of a module's variable, and passes it to kernels.
    pub(in crate::host) fn declared_accessors(&mut self, id: SymbolId) -> Vec<String> {
        let (symbol, text) = (self.program[id].clone(), self.program.spelling(id));
        if !symbol.has(Flags::DECLARED) || symbol.space.is_reachable() || !self.program.is_in_module(id) {
            return Vec::new();
        }
        let procedure = |global, body| {
            [vec![format!("subroutine {}() bind(C)", accessor_name(global))], body, vec!["end subroutine".into()]]
                .concat()
        };
        let (rank, request) = (symbol.rank().unwrap_or(0), self.declared_variable(id, text));
        let passing =
            [self.on_its_own(request), self.pass(text, symbol.ty, symbol.is_dynamic() && rank > 0, false)].concat();
        let mut statements = procedure(self.device.global(self.program, id), passing);
        if self.is_declared(id) && !symbol.is_dynamic() {
            let copy_in = symbol.init.is_some()
                || symbol.has(Flags::DATA | Flags::PLACED)
                || self.program.has_defaults(symbol.ty);
            let request = self.request(
                &Named { text, ty: symbol.ty, rank, is_open: false, part: Vec::new() },
                Action::Declare { copy_in, everywhere: true },
            );
            statements.extend(procedure(self.device.at_start(text), self.on_its_own(vec![request])));
        }
        statements
    }
}
