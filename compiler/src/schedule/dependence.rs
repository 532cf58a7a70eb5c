//! Proves that no trip of a loop touches an element that another one writes.

use rustc_hash::FxHashMap;

use super::Loop;
use super::access::{Access, Step};
use super::algebra::{Algebra, Polynomial};
use crate::ir::{Expr, ExprKind, Module, StmtKind, VarId};

pub struct Prover<'a> {
    algebra: Algebra<'a>,
    variable: VarId,
    step: Option<i64>,
    /// What may differ from one moment of the loop to another.
    changing: Vec<VarId>,
    /// The first and last values of the inner loops' variables that have only one loop, with a step of one.
    ranges: FxHashMap<VarId, [&'a Expr; 2]>,
}

impl<'a> Prover<'a> {
    /// The loop sets each of its scalars before it reads it.
    pub fn new(module: &'a Module, subject: Loop<'a>) -> Self {
        let changing = module.written_by(subject.body);
        let is_set_once = |id: VarId| changing.iter().filter(|&&it| it == id).count() == 1;
        let (mut algebra, mut ranges) = (Algebra::new(module), FxHashMap::default());
        let step = algebra.polynomial(subject.step).constant();
        let mut loops: FxHashMap<VarId, Vec<_>> = FxHashMap::default();
        for stmt in subject.body {
            stmt.each(&mut |stmt| match &stmt.kind {
                StmtKind::Assign(target, value) => {
                    let id =
                        target.variable().filter(|&id| is_set_once(id) && !value.any(|it| it.variable() == Some(id)));
                    algebra.definitions.extend(id.map(|id| (id, value)));
                }
                StmtKind::Do { variable, first, last, step, .. } => {
                    loops.entry(*variable).or_default().push([first, last, step])
                }
                _ => {}
            });
        }
        for (id, all) in loops {
            let [first, last, step] = all[0];
            let is_only_counted = changing.iter().filter(|&&it| it == id).count() == all.len();
            if is_only_counted && step.integer() == Some(1) && all.iter().all(|bounds| *bounds == all[0]) {
                ranges.insert(id, [first, last]);
            }
        }
        Self { algebra, variable: subject.variable, step, changing, ranges }
    }

    /// Whether two accesses to one variable, made in different trips, never meet.
    pub fn are_apart(&mut self, a: &Access, b: &Access) -> bool {
        for steps in a.path.iter().zip(&b.path) {
            match steps {
                (Step::Member(first), Step::Member(second)) if first == second => {}
                (Step::Member(_), Step::Member(_)) => return !(a.pointed && b.pointed),
                (Step::Subscripts(first), Step::Subscripts(second)) => {
                    if first.iter().zip(second).any(|pair| matches!(pair, (Some(a), Some(b)) if self.differ(a, b))) {
                        return true;
                    }
                }
                _ => return false,
            }
        }
        false
    }

    fn is_steady(&self, polynomial: &Polynomial) -> bool {
        let changes = |part: &Expr| match part.kind {
            ExprKind::Variable(id) => id == self.variable || self.changing.contains(&id),
            ExprKind::Call(..) | ExprKind::Block(..) => true,
            _ => false,
        };
        let is_bound = |atom: &Expr| matches!(&atom.kind, ExprKind::Bound(_, array, _) if array.variable().is_some());
        polynomial.atoms().map(|atom| self.algebra.atom(atom)).all(|atom| is_bound(atom) || !atom.any(changes))
    }

    /// Whether one subscript in one trip always differs from another in any other trip.
    fn differ(&mut self, a: &Expr, b: &Expr) -> bool {
        let (a, b) = (self.algebra.polynomial(a), self.algebra.polynomial(b));
        let (factor, rest) = a.split(self.algebra.find(self.variable));
        let Some(offset) = a.plus(&b, -1).constant().filter(|_| self.is_steady(&factor)) else { return false };
        if !self.is_steady(&rest) {
            return offset == 0 && self.fits_between(&factor, &rest);
        }
        match (factor.constant(), self.step) {
            (Some(0), _) => offset != 0,
            (Some(_), _) if offset == 0 => true,
            (Some(factor), step) => {
                offset.checked_rem(factor.saturating_mul(step.unwrap_or(1))).is_some_and(|it| it != 0)
            }
            (None, _) => false,
        }
    }

    /// For a subscript such as `i + (j - 1) * n`: whether all that inner loops add stays below the loop's own `factor`.
    fn fits_between(&mut self, factor: &Polynomial, rest: &Polynomial) -> bool {
        let (mut rest, mut terms) = (rest.clone(), Vec::new());
        for (id, [first, last]) in self.ranges.clone() {
            let (weight, others) = rest.split(self.algebra.find(id));
            let length = self.algebra.polynomial(last).plus(&self.algebra.polynomial(first), -1);
            let first = self.algebra.polynomial(first);
            if weight.constant() != Some(0) {
                if !self.is_steady(&weight) || !self.is_steady(&length) || !self.is_steady(&first) {
                    return false;
                }
                terms.push((weight, length));
                rest = others;
            }
        }
        // Each weight must exceed what the smaller ones reach, which also proves it positive.
        let mut reach = Polynomial::default();
        let exceeds =
            |weight: &Polynomial, reach: &Polynomial| weight.plus(reach, -1).constant().is_some_and(|it| it > 0);
        terms.sort_by_key(|(weight, _)| weight.constant().unwrap_or(i64::MAX));
        while let Some(next) = terms.iter().position(|(weight, _)| exceeds(weight, &reach)) {
            let (weight, length) = terms.remove(next);
            reach = reach.plus(&weight.times(&length), 1);
        }
        terms.is_empty() && self.is_steady(&rest) && exceeds(factor, &reach)
    }
}
