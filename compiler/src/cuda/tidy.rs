//! Rewrites the IR into what a person would have written, where that means the same.

use itertools::Itertools;

use crate::ir::{BinaryOp, Expr, ExprKind, INDEX, Module, Stmt, StmtKind, Type, VarId};
use crate::source::Span;

pub fn tidy(module: &mut Module) {
    for procedure in module.procedures.iter_mut().filter(|procedure| procedure.has_body()) {
        procedure.body.iter_mut().for_each(statement);
        if procedure.result.is_some() && procedure.body.last().is_none_or(|last| last.kind != StmtKind::Return) {
            procedure.body.push(Stmt { kind: StmtKind::Return, span: Span::default() });
        }
    }
}

fn statement(stmt: &mut Stmt) {
    match &mut stmt.kind {
        StmtKind::Do { variable, first, last, body, .. } if first.ty == INDEX && first.integer() == Some(0) => {
            count_by_subscripts(*variable, first, last, body)
        }
        StmtKind::Assign(_, value) if value.ty == Type::Integer(4) => drop_grid_casts(value),
        _ => {}
    }
    let (exprs, bodies) = stmt.parts_mut();
    bodies.into_iter().flatten().for_each(statement);
    exprs.into_iter().for_each(expression);
}

fn expression(expr: &mut Expr) {
    let (operands, body) = expr.parts_mut();
    operands.into_iter().for_each(expression);
    body.iter_mut().for_each(statement);
    let ExprKind::Binary(BinaryOp::Add, left, right) = &expr.kind else { return };
    *expr = match (&left.kind, &right.kind) {
        (ExprKind::Literal(_), ExprKind::Literal(_)) if expr.ty == INDEX => sum(*left.clone(), *right.clone()),
        (ExprKind::Binary(BinaryOp::Multiply, place, step), _) if expr.ty == INDEX && step.integer() == Some(-1) => {
            Expr::binary(BinaryOp::Subtract, *right.clone(), *place.clone())
        }
        _ => return,
    };
}

fn sum(left: Expr, right: Expr) -> Expr {
    Expr::binary(BinaryOp::Add, left, right)
}

/// Sums and products that end in 32 bits have the same bits whether CUDA's unsigned numbers are cast or not.
fn drop_grid_casts(expr: &mut Expr) {
    match &mut expr.kind {
        ExprKind::Grid(..) => expr.ty = Type::Boz,
        ExprKind::Paren(inner) => drop_grid_casts(inner),
        ExprKind::Binary(BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply, left, right) => {
            [left, right].into_iter().for_each(|operand| drop_grid_casts(operand))
        }
        _ => {}
    }
}

/// A loop over elements counts from 0. This makes it count from where most of its subscripts begin.
fn count_by_subscripts(variable: VarId, first: &mut Expr, last: &mut Expr, body: &mut [Stmt]) {
    let offset = |expr: &Expr| match &expr.kind {
        ExprKind::Binary(BinaryOp::Add, left, right) if left.variable() == Some(variable) => right.integer(),
        ExprKind::Binary(BinaryOp::Subtract, left, right) if left.variable() == Some(variable) => {
            right.integer()?.checked_neg()
        }
        _ => None,
    };
    let (mut offsets, mut uses) = (Vec::new(), 0);
    for stmt in &*body {
        stmt.each_expr(&mut |expr| {
            offsets.extend(offset(expr));
            uses += usize::from(expr.variable() == Some(variable));
        });
    }
    let bare = std::iter::repeat_n(0, uses - offsets.len());
    let votes = offsets.into_iter().filter(|offset| offset.abs() < 100).chain(bare).counts();
    let Some((start, _)) = votes.into_iter().max_by_key(|&(offset, count)| (count, -offset.abs(), offset)) else {
        return;
    };
    let shift = Expr::int(start, INDEX);
    let mut rewrite = |expr: &mut Expr| match &expr.kind {
        ExprKind::Variable(id) if *id == variable => {
            *expr = Expr::binary(BinaryOp::Subtract, expr.clone(), shift.clone())
        }
        ExprKind::Binary(op @ (BinaryOp::Add | BinaryOp::Subtract), left, right)
            if expr.ty == INDEX && right.integer().is_some() =>
        {
            *expr = Expr::binary(*op, *left.clone(), *right.clone())
        }
        _ => {}
    };
    body.iter_mut().for_each(|stmt| stmt.each_expr_mut(&mut rewrite));
    *last = upper_bound(last, start).unwrap_or_else(|| sum(last.clone(), shift.clone()));
    *first = shift;
}

/// The `n` of a section `start:n`, given its last position from 0.
fn upper_bound(last: &Expr, start: i64) -> Option<Expr> {
    let ExprKind::Binary(BinaryOp::Subtract, extent, one) = &last.kind else { return None };
    let ExprKind::Convert(trips) = &extent.kind else { return None };
    let ExprKind::Builtin("trips", range) = &trips.kind else { return None };
    let ExprKind::Convert(upper) = &range[1].kind else { return None };
    let is_plain = [one.integer(), range[0].integer(), range[2].integer()] == [Some(1), Some(start), Some(1)];
    is_plain.then(|| *upper.clone())
}
