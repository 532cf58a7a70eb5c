//! Follows one scalar through a list of statements, to see whether it is set before it is read.

use super::{Expr, ExprKind, LabelId, Module, Stmt, StmtKind, Type, VarId};
use crate::source::Span;

/// How many calls deep an argument is followed; beyond that it counts as read.
const MOST_CALLS: usize = 4;

pub struct Flow<'f> {
    module: &'f Module,
    variable: VarId,
    /// The one member that is followed, if not the whole.
    member: Option<usize>,
    calls: usize,
    /// The labels that some jump reaches while it is unset.
    skipped_to: Vec<LabelId>,
    /// Whether anything so far, on any path, has set it.
    pub assigned: bool,
    pub read: bool,
    /// Whether every path that reaches the end has set it.
    pub set_at_end: bool,
    /// A read that nothing in the statements can have come before.
    pub carried: Option<Span>,
    /// A read that some path reaches without setting it.
    pub unsure: Option<Span>,
}

impl<'f> Flow<'f> {
    pub fn through(module: &'f Module, body: &[Stmt], variable: VarId, member: Option<usize>) -> Self {
        Self::within(module, body, variable, member, 0)
    }

    /// The parts of a structure or a complex number may be set one by one, so each is followed on its own.
    pub fn of_all_parts(module: &'f Module, body: &[Stmt], variable: VarId, ty: Type) -> Vec<Self> {
        let parts =
            module.record(ty).map(|record| record.members.len()).or(matches!(ty, Type::Complex(_)).then_some(2));
        let members = parts.map_or(vec![None], |count| (0..count).map(Some).collect());
        members.into_iter().map(|member| Self::through(module, body, variable, member)).collect()
    }

    /// As `of_all_parts`, for those that the statements set.
    pub fn of_parts(module: &'f Module, body: &[Stmt], variable: VarId, ty: Type) -> Vec<Self> {
        Self::of_all_parts(module, body, variable, ty).into_iter().filter(|flow| flow.assigned).collect()
    }

    fn within(module: &'f Module, body: &[Stmt], variable: VarId, member: Option<usize>, calls: usize) -> Self {
        let skipped_to = Vec::new();
        let mut flow = Self {
            module,
            variable,
            member,
            calls,
            skipped_to,
            assigned: false,
            read: false,
            set_at_end: false,
            carried: None,
            unsure: None,
        };
        flow.set_at_end = flow.block(body, false);
        flow
    }

    /// Whether a designator names what is followed, or a part of it, or all that holds it.
    fn names(&self, designator: &Expr) -> bool {
        match &designator.kind {
            ExprKind::Member(object, member) if object.variable().is_some() => {
                object.variable() == Some(self.variable) && self.member.is_none_or(|own| own == *member)
            }
            ExprKind::Variable(id) => *id == self.variable,
            _ => designator.root().is_some() && self.names(designator.parts().0[0]),
        }
    }

    /// `set` says whether it is certainly set before the statements; the result, after them.
    fn block(&mut self, body: &[Stmt], set: bool) -> bool {
        body.iter().fold(set, |set, stmt| self.statement(stmt, set))
    }

    fn statement(&mut self, stmt: &Stmt, mut set: bool) -> bool {
        let (exprs, bodies) = stmt.parts();
        let (reads, assigns) = match &stmt.kind {
            StmtKind::Assign(target, _) if self.names(target) => (&exprs[..1], true),
            StmtKind::Do { variable, .. } => (&exprs[..], *variable == self.variable),
            StmtKind::Label(label) => return set && !self.skipped_to.contains(label),
            StmtKind::Goto(label) => {
                self.skipped_to.extend((!set).then_some(label));
                return true;
            }
            StmtKind::Break | StmtKind::Continue | StmtKind::Return => return true,
            _ => (&exprs[..], false),
        };
        set = reads.iter().fold(set, |set, expr| self.evaluate(expr, set, stmt.span)) | assigns;
        self.assigned |= assigns;
        // A loop reads its own variable.
        self.read |= assigns && !bodies.is_empty();
        let after: Vec<_> = bodies.into_iter().map(|body| self.block(body, set)).collect();
        set || (matches!(stmt.kind, StmtKind::If(..)) && after.into_iter().all(|set| set))
    }

    fn evaluate(&mut self, expr: &Expr, set: bool, span: Span) -> bool {
        if expr.root() == Some(self.variable) {
            self.read |= self.names(expr);
            if self.names(expr) && !set {
                if self.assigned { &mut self.unsure } else { &mut self.carried }.get_or_insert(span);
            }
            return set;
        }
        let (operands, body) = expr.parts();
        let (mut set, mut stored) = (self.block(body, set), false);
        for (position, operand) in operands.into_iter().enumerate() {
            let (reads, writes) = match expr.kind {
                ExprKind::Call(callee, _) if self.names(operand) => self.argument(callee, position, operand),
                ExprKind::Builtin(..) if self.names(operand) => {
                    (true, self.module.stores(expr).contains(&self.variable))
                }
                _ => (true, false),
            };
            set = if reads { self.evaluate(operand, set, span) } else { set };
            stored |= writes;
        }
        (self.assigned, self.read) = (self.assigned | stored, self.read | stored);
        set | stored
    }

    /// Whether a procedure reads the value that an argument comes with, and whether it stores into it.
    fn argument(&self, callee: usize, position: usize, actual: &Expr) -> (bool, bool) {
        let callee = &self.module.procedures[callee];
        let Some(&parameter) = callee.parameters.get(position) else { return (true, false) };
        if callee.variables[parameter].storage == crate::ir::Storage::Value || self.calls == MOST_CALLS {
            return (true, self.calls == MOST_CALLS && callee.variables[parameter].written);
        }
        let member = self.member.filter(|_| actual.variable().is_some());
        let inner = Self::within(self.module, &callee.body, parameter, member, self.calls + 1);
        (inner.carried.is_some(), inner.assigned)
    }
}
