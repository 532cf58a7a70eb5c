//! Recognises the statements that make a reduction.

use super::*;

/// The one operation by which `variable` is updated, if nothing else in `body` uses it.
pub fn reduction_of(body: &[Stmt], variable: VarId) -> Option<Reduction> {
    let (mut uses, mut operations) = (0, Vec::new());
    for stmt in body {
        stmt.each_expr(&mut |expr| {
            let is_inquiry = matches!(&expr.kind, ExprKind::Bound(_, array, _) if array.variable() == Some(variable));
            uses += isize::from(expr.variable() == Some(variable)) - isize::from(is_inquiry);
        });
        stmt.each(&mut |stmt| match &stmt.kind {
            StmtKind::Assign(target, value) if is_in(target, variable) => operations.extend(update_of(value, target)),
            StmtKind::If(branches, otherwise) if branches.len() == 1 && otherwise.is_empty() => {
                operations.extend(extremum(&branches[0], variable))
            }
            _ => {}
        });
    }
    // Each update names the variable twice.
    let first = *operations.first()?;
    (uses == 2 * operations.len() as isize && operations.iter().all(|&operation| operation == first)).then_some(first)
}

/// Whether a designator is a variable or one of its elements.
fn is_in(designator: &Expr, variable: VarId) -> bool {
    let whole = if let ExprKind::Element(array, _) = &designator.kind { array } else { designator };
    whole.variable() == Some(variable)
}

/// Looks through parentheses, and through conversions that keep the class of a type.
fn bare(expr: &Expr) -> &Expr {
    match &expr.kind {
        ExprKind::Paren(inner) => bare(inner),
        ExprKind::Convert(inner) if inner.ty.with_kind(4) == expr.ty.with_kind(4) => bare(inner),
        _ => expr,
    }
}

/// The operation by which `value` folds something into `target`.
pub fn update_of(value: &Expr, target: &Expr) -> Option<Reduction> {
    let (name, operands) = match &bare(value).kind {
        ExprKind::Binary(BinaryOp::Subtract, left, _) => ("+", vec![&**left]),
        ExprKind::Binary(op, left, right) => (op.spelling(), vec![&**left, right]),
        ExprKind::Builtin(name, args) => (*name, args.iter().collect()),
        _ => return None,
    };
    let operation = Reduction::named(name)?;
    let holds = |operand: &Expr| bare(operand) == target || update_of(operand, target) == Some(operation);
    operands.into_iter().any(holds).then_some(operation)
}

/// Recognises `if (x > variable) variable = x` and its mirror images.
fn extremum(branch: &Branch, variable: VarId) -> Option<Reduction> {
    let mut body = branch.body.iter().filter(|stmt| !matches!(stmt.kind, StmtKind::Comment(_)));
    let (Some(StmtKind::Assign(target, value)), None) = (body.next().map(|stmt| &stmt.kind), body.next()) else {
        return None;
    };
    let ExprKind::Binary(op, left, right) = &bare(&branch.condition).kind else { return None };
    let greater = match op {
        BinaryOp::Gt | BinaryOp::Ge => true,
        BinaryOp::Lt | BinaryOp::Le => false,
        _ => return None,
    };
    let is = |side: &Expr, other: &Expr| bare(side) == target && bare(other) == bare(value);
    let takes_larger = if is(right, left) { greater } else { is(left, right).then_some(!greater)? };
    let fits = is_in(target, variable) && matches!(target.ty, Type::Integer(_) | Type::Real(_));
    fits.then_some(if takes_larger { Reduction::Max } else { Reduction::Min })
}
