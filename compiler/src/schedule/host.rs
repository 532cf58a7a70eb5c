//! What the host can work out before a launch: the bounds of loops, and how far into an array they reach.

use itertools::Itertools;

use super::Scheduler;
use super::access::{Step, accesses};
use super::algebra::Algebra;
use crate::ir::{BinaryOp, Bound, Counted, Expr, ExprKind, Stmt, StmtKind, Storage, Supply, UnaryOp, VarId};

/// The last subscripts that statements use in an array.
#[derive(Clone, Default)]
pub struct Reach {
    /// Each range's first and last, as host expressions.
    pub ranges: Vec<[String; 2]>,
    /// Whether every one of them is really used.
    pub exact: bool,
    /// The ends of each range for the user to read: a sum without its constant, and that constant.
    ends: Vec<[(String, i64); 2]>,
}

impl Reach {
    pub fn with(self, other: Self) -> Self {
        let ranges = self.ranges.into_iter().chain(other.ranges).unique().collect();
        Self { ranges, exact: self.exact && other.exact, ends: [self.ends, other.ends].concat() }
    }

    /// As a range of subscripts.
    pub fn shown(&self) -> String {
        let end = |side: usize, extreme: &str| {
            let sums = self
                .ends
                .iter()
                .map(|ends| &ends[side])
                .sorted_by_key(|(sum, offset)| (sum, if side == 0 { *offset } else { -offset }));
            let sums = sums.dedup_by(|a, b| a.0 == b.0).map(|(sum, offset)| match (sum.is_empty(), offset) {
                (true, _) => offset.to_string(),
                (_, 0) => sum.clone(),
                _ => format!("{sum}{offset:+}"),
            });
            sums.exactly_one().unwrap_or_else(|mut all| format!("{extreme}({})", all.join(",")))
        };
        format!("{}:{}", end(0, "min"), end(1, "max"))
    }
}

impl Scheduler<'_> {
    /// An integer expression in the host's Fortran, of kind 8, if the host has its operands and `accepts` them.
    pub(super) fn fortran(&self, expr: &Expr, accepts: &impl Fn(&str) -> bool) -> Option<String> {
        let source = |expr: &Expr| {
            let variable = &self.procedure.variables[expr.variable()?];
            Some((variable, &variable.source.as_ref().filter(|it| !variable.optional && accepts(&it.text))?.text))
        };
        let list = |args: &[Expr]| {
            Some(args.iter().map(|arg| self.fortran(arg, accepts)).collect::<Option<Vec<_>>>()?.join(", "))
        };
        if let Some(value) = Algebra::new(self.module).polynomial(expr).constant() {
            return Some(if value < 0 { format!("({value}_8)") } else { format!("{value}_8") });
        }
        Some(match &expr.kind {
            _ if !expr.ty.is_integer() => return None,
            ExprKind::Variable(_) => {
                format!("cufo_int({}, 8)", source(expr).filter(|(it, _)| it.storage == Storage::Value)?.1)
            }
            ExprKind::Paren(inner) | ExprKind::Convert(inner) => self.fortran(inner, accepts)?,
            ExprKind::Unary(UnaryOp::Minus, inner) => format!("(-{})", self.fortran(inner, accepts)?),
            // The host may come to a division that the device never would.
            ExprKind::Binary(op, left, right)
                if *op != BinaryOp::Power && (*op != BinaryOp::Divide || right.integer().is_some_and(|it| it != 0)) =>
            {
                format!("({} {} {})", self.fortran(left, accepts)?, op.spelling(), self.fortran(right, accepts)?)
            }
            ExprKind::Builtin(name @ ("max" | "min" | "trips"), args) => format!("cufo_{name}({})", list(args)?),
            ExprKind::Bound(Bound::Extent, array, dim) => format!("cufo_size({}, {}, 8)", source(array)?.1, dim + 1),
            ExprKind::Bound(Bound::Lower, array, dim) => format!("cufo_lbound({}, {}, 8)", source(array)?.1, dim + 1),
            ExprKind::Bound(Bound::Upper, array, dim) => format!("cufo_ubound({}, {}, 8)", source(array)?.1, dim + 1),
            // `lbound` and `ubound`, which differ for an empty array.
            ExprKind::Select(parts) => {
                let ExprKind::Binary(BinaryOp::Gt, extent, least) = &parts[0].kind else { return None };
                format!(
                    "cufo_merge({}, {} > {})",
                    list(&parts[1..])?,
                    self.fortran(extent, accepts)?,
                    self.fortran(least, accepts)?
                )
            }
            _ => return None,
        })
    }

    /// The range between two subscripts, if the host can evaluate them.
    fn range(&self, ends: [Expr; 2], exact: bool, is_steady: &impl Fn(&str) -> bool) -> Option<Reach> {
        let shown = |end: &Expr| {
            let mut algebra = Algebra::new(self.module);
            let (polynomial, mut sum, mut offset) = (algebra.polynomial(end), String::new(), 0);
            for (atoms, factor) in polynomial.terms() {
                let plain = |&atom: &usize| match algebra.atom(atom).variable() {
                    Some(id) => self.name(id).into(),
                    None => self
                        .fortran(algebra.atom(atom), is_steady)
                        .unwrap_or_default()
                        .replace("cufo_", "")
                        .replace(", 8)", ")")
                        .replace("_8", ""),
                };
                let product = (factor.abs() != 1)
                    .then(|| factor.abs().to_string())
                    .into_iter()
                    .chain(atoms.iter().map(plain))
                    .join("*");
                match atoms.is_empty() {
                    true => offset = factor,
                    false => {
                        sum += &format!(
                            "{}{product}",
                            if factor < 0 {
                                "-"
                            } else if sum.is_empty() {
                                ""
                            } else {
                                "+"
                            }
                        )
                    }
                }
            }
            (sum, offset)
        };
        let ranges = vec![[self.fortran(&ends[0], is_steady)?, self.fortran(&ends[1], is_steady)?]];
        Some(Reach { ranges, exact, ends: vec![ends.each_ref().map(shown)] })
    }

    pub(super) fn host_bounds(&self, counted: &Counted) -> Option<[String; 3]> {
        let [first, last, step] =
            [&counted.first, &counted.last, &counted.step].map(|bound| self.fortran(bound, &|_| true));
        Some([first?, last?, step?])
    }

    /// For each array in the present table that the statements use, how far they reach if that can be told
    /// from host data that `is_steady`.
    pub(super) fn reaches(&self, body: &[Stmt], is_steady: &impl Fn(&str) -> bool) -> Vec<(VarId, Option<Reach>)> {
        let all = accesses(self.module, &self.procedure, body);
        let present =
            all.iter().filter(|it| it.variable.supply() == Some(Supply::Present) && it.variable.shape.rank() > 0);
        let (mut loops, written) = (Vec::new(), self.module.written_by(body));
        for stmt in body {
            stmt.each(&mut |stmt| {
                if let StmtKind::Do { variable, first, last, step, body, .. } = &stmt.kind {
                    let mut end = stmt.span.hi;
                    body.iter().for_each(|inner| inner.each(&mut |inner| end = end.max(inner.span.hi)));
                    loops.push((*variable, [first, last, step], stmt.span.lo..end, super::jumps(body, false)));
                }
            });
        }
        let range = |access: &&super::access::Access| {
            let Some(Step::Subscripts(subscripts)) = access.path.first() else { return None };
            let subscript = (*subscripts.last()?)?;
            let mut counters = Vec::new();
            subscript.each(&mut |part| {
                counters.extend(
                    part.variable()
                        .filter(|&id| written.contains(&id) && self.procedure.variables[id].shape.rank() == 0),
                )
            });
            let Some(counter) = counters.into_iter().unique().at_most_one().ok()? else {
                return self.range([subscript.clone(), subscript.clone()], access.certain, is_steady);
            };
            let (_, [first, last, step], _, leaves) =
                loops.iter().filter(|it| it.0 == counter && it.2.contains(&access.span.lo)).exactly_one().ok()?;
            let mut algebra = Algebra::new(self.module);
            let (factor, rest) = algebra.polynomial(subscript).split(algebra.find(counter));
            let is_linear = rest.atoms().all(|atom| !algebra.atom(atom).any(|part| part.variable() == Some(counter)));
            let step = step.integer().filter(|_| is_linear)?;
            let at = |bound: &Expr| {
                let mut value = subscript.clone();
                value.each_mut(&mut |part| {
                    if part.variable() == Some(counter) {
                        *part = bound.clone()
                    }
                });
                value
            };
            let ends = if factor.constant()?.signum() == step.signum() { [first, last] } else { [last, first] };
            self.range(ends.map(|end| at(end)), access.certain && step.abs() == 1 && !leaves, is_steady)
        };
        let by_array = present.filter_map(|it| Some((it.id?, range(&it)))).into_group_map();
        let reach = |ranges: Vec<Option<Reach>>| ranges.into_iter().reduce(|a, b| Some(a?.with(b?)))?;
        by_array.into_iter().sorted_by_key(|(id, _)| *id).map(|(id, ranges)| (id, reach(ranges))).collect()
    }
}
