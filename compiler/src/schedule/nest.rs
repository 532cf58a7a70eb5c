//! Finds the loops that can share one set of threads, and the order in which they should.

use super::access::{Step, accesses, disturbs, reads};
use super::algebra::Algebra;
use super::verdict::{Obstacle, Role};
use super::{Live, Loop, Scheduler, significant};
use crate::ir::{BinaryOp, Counted, Expr, ExprKind, Hints, Reduction, Stmt, Storage, VarId};
use crate::source::Span;

/// Loops with nothing between them, whose trips are all independent and whose bounds do not depend on each other.
pub struct Nest {
    /// The one that neighbouring threads should take comes first.
    pub loops: Vec<Member>,
    pub body: Vec<Stmt>,
    pub roles: Vec<(VarId, Role)>,
    /// The variables that were made for it.
    pub own: std::ops::Range<VarId>,
}

pub struct Member {
    pub counted: Counted,
    pub hints: Hints,
    pub span: Span,
}

impl Nest {
    pub fn any(&self, test: impl Fn(&Hints) -> bool) -> bool {
        self.loops.iter().any(|it| test(&it.hints))
    }

    pub fn counters(&self) -> Vec<Counted> {
        self.loops.iter().map(|it| it.counted.clone()).collect()
    }
}

impl Scheduler<'_> {
    pub(super) fn nest(&self, outer: Loop, reductions: &[(VarId, Reduction)], live: Live) -> Result<Nest, Obstacle> {
        let (mut members, mut declared) = (vec![outer], [reductions, &outer.hints.reductions].concat());
        let mut roles = self.verdict(outer, reductions, live)?;
        while let Some(&last) = members.last()
            && let [only] = significant(last.body)[..]
            && let Some(inner) = Loop::of(only).filter(|it| it.hints.directed || !last.hints.vector)
            && self.is_steady(inner, &members)
            && let Ok(found) = self.verdict(inner, &declared, live)
        {
            let private: Vec<_> = members.iter().flat_map(|it| &it.hints.private).collect();
            roles = found.into_iter().filter(|(id, _)| !private.contains(&id)).collect();
            declared.extend(&inner.hints.reductions);
            members.push(inner);
        }
        let body = members[members.len() - 1].body.to_vec();
        members.reverse();
        for axis in 0..members.len() {
            // Of equals, the innermost is taken.
            let best = (axis..members.len()).rev().max_by_key(|&at| self.strides(&body, members[at].variable, axis));
            members[axis..=best.unwrap_or(axis)].rotate_right(1);
        }
        let member = |it: Loop| {
            let counted = Counted {
                variable: it.variable,
                first: it.first.clone(),
                last: it.last.clone(),
                step: it.step.clone(),
            };
            Member { counted, hints: it.hints.clone(), span: it.span }
        };
        Ok(Nest { loops: members.into_iter().map(member).collect(), body, roles, own: outer.hints.own.clone() })
    }

    /// Whether a loop has the same bounds in all trips of those around it.
    fn is_steady(&self, inner: Loop, around: &[Loop]) -> bool {
        let mut changing = self.module.written_by(inner.body);
        changing.extend(around.iter().chain([&inner]).map(|it| it.variable));
        let read = reads(self.module, &self.procedure, inner.bounds());
        let calls = inner
            .bounds()
            .iter()
            .any(|bound| bound.any(|part| matches!(part.kind, ExprKind::Call(..) | ExprKind::Block(..))));
        // The bounds of a component may differ from one element to the next.
        let describes = |part: &Expr| matches!(&part.kind, ExprKind::Bound(_, array, _) if array.variable().is_none_or(|id| self.procedure.variables[id].storage == Storage::Heap));
        !calls
            && !inner.bounds().iter().any(|bound| bound.any(describes))
            && !read.iter().any(|it| it.id.is_some_and(|id| changing.contains(&id)))
            && !disturbs(&accesses(self.module, &self.procedure, inner.body), &read)
    }

    /// How much of the statements' traffic steps through a dimension of its arrays along with a variable.
    pub(super) fn strides(&self, body: &[Stmt], variable: VarId, dim: usize) -> usize {
        let all = accesses(self.module, &self.procedure, body);
        let in_memory = all.iter().filter(|it| matches!(it.variable.storage, Storage::Reference | Storage::Global(_)));
        let follows = in_memory.filter(|it| {
            let subscripts =
                it.path.iter().rev().find_map(|step| if let Step::Subscripts(all) = step { Some(all) } else { None });
            subscripts.and_then(|all| *all.get(dim)?).is_some_and(|subscript| is_term(subscript, variable))
        });
        follows.map(|it| 1 + usize::from(it.written)).sum()
    }

    /// The number of a nest's trips, if that is constant.
    pub(super) fn trips(&self, nest: &Nest) -> Option<i64> {
        let mut algebra = Algebra::new(self.module);
        let trips = nest.loops.iter().map(|Member { counted: it, .. }| algebra.trips([&it.first, &it.last, &it.step]));
        trips.into_iter().try_fold(1_i64, |all, trips| all.checked_mul(trips?))
    }
}

fn is_term(expr: &Expr, variable: VarId) -> bool {
    match &expr.kind {
        ExprKind::Paren(inner) | ExprKind::Convert(inner) => is_term(inner, variable),
        ExprKind::Binary(BinaryOp::Add | BinaryOp::Subtract, left, right) => {
            is_term(left, variable) || is_term(right, variable)
        }
        _ => expr.variable() == Some(variable),
    }
}
