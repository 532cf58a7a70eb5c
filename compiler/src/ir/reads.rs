//! The places where a kernel wants only the value of its data, and the arrays that it uses in no other way.

use super::*;
use crate::manifest::tuned_alignment;

/// A larger element is seldom used whole.
const MOST_WHOLE_BYTES: usize = 32;

impl Module {
    /// Marks the parameters whose elements are better read in one piece.
    pub fn find_whole_reads(&mut self) {
        for index in 0..self.procedures.len() {
            let kernel = &self.procedures[index];
            let may_gain = |&id: &VarId| {
                let it = &kernel.variables[id];
                let is_plain = !(it.written || it.volatile || it.pointer) && self.layout(it.ty).0 <= MOST_WHOLE_BYTES;
                kernel.is_kernel && kernel.has_body() && is_plain && self.alignment(it).is_some()
            };
            for id in self.all_parameters(kernel).filter(may_gain).collect::<Vec<_>>() {
                let (kernel, mut other_uses) = (&mut self.procedures[index], 0);
                kernel.each_expr(&mut |expr| match &expr.kind {
                    ExprKind::Bound(_, array, _) if array.variable() == Some(id) => other_uses -= 1,
                    _ => other_uses += i32::from(expr.variable() == Some(id)),
                });
                each_read(&mut kernel.body, &mut |read| other_uses -= i32::from(array_of(read) == Some(id)));
                kernel.variables[id].read_whole = other_uses == 0;
            }
        }
    }

    /// The alignment that the tuned form may count on for an array parameter, if its type promises less.
    pub fn alignment(&self, parameter: &Variable) -> Option<usize> {
        let (bytes, natural) = self.layout(parameter.ty);
        let is_array = parameter.shape.rank() > 0 && parameter.storage != Storage::Value && !parameter.ty.is_text();
        Some(tuned_alignment(bytes)).filter(|&alignment| is_array && alignment > natural)
    }
}

/// The variable that an element, or a scalar part of one, is in.
fn array_of(designator: &Expr) -> Option<VarId> {
    match &designator.kind {
        ExprKind::Member(object, _) if !designator.ty.is_text() => array_of(object),
        ExprKind::Element(array, _) => array.variable(),
        _ => None,
    }
}

/// Calls `visit` on each element, part or target whose place is not wanted, after those in its subscripts.
pub(super) fn each_read(body: &mut [Stmt], visit: &mut impl FnMut(&mut Expr)) {
    for stmt in body {
        let target = matches!(stmt.kind, StmtKind::Assign(..)).then_some(1);
        let (exprs, bodies) = stmt.parts_mut();
        exprs.into_iter().enumerate().for_each(|(position, expr)| within(expr, Some(position) != target, visit));
        bodies.into_iter().for_each(|body| each_read(body, visit));
    }
}

fn within(expr: &mut Expr, is_value: bool, visit: &mut impl FnMut(&mut Expr)) {
    let places = match &expr.kind {
        ExprKind::Call(..) => usize::MAX,
        ExprKind::Builtin(name, _) if !crate::cuda::takes_values(name) => usize::MAX,
        ExprKind::Bound(..) => 1,
        _ => usize::from(expr.base().is_some()),
    };
    let (operands, body) = expr.parts_mut();
    operands.into_iter().enumerate().for_each(|(position, operand)| within(operand, position >= places, visit));
    each_read(body, visit);
    if is_value && matches!(expr.kind, ExprKind::Element(..) | ExprKind::Member(..) | ExprKind::Target(_)) {
        visit(expr);
    }
}
