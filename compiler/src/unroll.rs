//! Settles how each loop of the device code is unrolled, from its directive or else from `-Munroll`.
//!
//! It runs once OpenACC's loops are scheduled, so that the flags never change how many threads a loop gets.

use crate::Options;
use crate::ir::{Expr, ExprKind, INDEX, Module, Stmt, StmtKind, Unroll};
use crate::options::Unrolling;
use crate::problem::{Problem, Problems};

pub fn settle(module: &mut Module, options: &Options, problems: &mut Problems) {
    let constant = |expr: &Expr| match expr.kind {
        ExprKind::Constant(index) => module.constants[index].value.integer(),
        _ => expr.integer(),
    };
    for procedure in &mut module.procedures {
        let mut visit = |stmt: &mut Stmt| {
            // Loops over the elements of array syntax count in `INDEX`, and are left to NVRTC.
            let StmtKind::Do { variable, first, last, step, body, hints } = &mut stmt.kind else { return };
            let variable = Some(&procedure.variables[*variable]).filter(|it| it.ty != INDEX);
            let Some(variable) = variable else { return };
            let trips = trips([first, last, step].map(|bound| value(bound, &constant)));
            let asked = hints.as_ref().and_then(|hints| hints.unroll);
            let Some(unroll) = asked.or_else(|| by_flags(options.unrolling, trips, body)) else { return };
            hints.get_or_insert_default().unroll = Some(unroll);
            if options.tells_of_unrolling {
                let text = format!("the loop over `{}` {}", variable.name, describe(unroll, trips));
                problems.push(Problem::info(stmt.span, text));
            }
        };
        procedure.body.iter_mut().for_each(|stmt| stmt.each_mut(&mut visit));
    }
}

fn value(expr: &Expr, constant: &impl Fn(&Expr) -> Option<i64>) -> Option<i64> {
    use crate::ir::{BinaryOp::*, UnaryOp};
    match &expr.kind {
        ExprKind::Paren(inner) | ExprKind::Convert(inner) if expr.ty.is_integer() => value(inner, constant),
        ExprKind::Unary(op, inner) if *op != UnaryOp::Not => value(inner, constant)?.checked_neg(),
        ExprKind::Binary(op, left, right) => {
            let (left, right) = (value(left, constant)?, value(right, constant)?);
            match op {
                Add => left.checked_add(right),
                Subtract => left.checked_sub(right),
                Multiply => left.checked_mul(right),
                Divide => left.checked_div(right),
                _ => None,
            }
        }
        _ => constant(expr),
    }
}

fn trips([first, last, step]: [Option<i64>; 3]) -> Option<i64> {
    Some(last?.checked_sub(first?)?.checked_add(step?)?.checked_div(step?)?.max(0))
}

/// As with PGI, the factors are for innermost loops only, so that a nest does not grow by a power of them.
fn by_flags(flags: Unrolling, trips: Option<i64>, body: &[Stmt]) -> Option<Unroll> {
    let (mut has_loop, mut has_branch) = (false, false);
    for stmt in body {
        stmt.each(&mut |stmt| match &stmt.kind {
            StmtKind::Do { first, .. } => has_loop |= first.ty != INDEX,
            StmtKind::While(..) | StmtKind::Share { .. } => has_loop = true,
            StmtKind::If(..) | StmtKind::Goto(_) => has_branch = true,
            _ => {}
        });
    }
    match (trips, flags.complete) {
        _ if flags.never => Some(Unroll::By(1)),
        (Some(trips), Some(most)) if trips <= most => Some(Unroll::Fully),
        _ if has_loop => None,
        _ if has_branch => flags.branching.map(Unroll::By),
        (None, _) => flags.straight.or(flags.uncounted).map(Unroll::By),
        _ => flags.straight.map(Unroll::By),
    }
}

fn describe(unroll: Unroll, trips: Option<i64>) -> String {
    match (unroll, trips) {
        (Unroll::By(1), _) => "is not unrolled".into(),
        (Unroll::By(factor), Some(trips)) if factor < trips => format!("is unrolled {factor} times"),
        (_, Some(trips)) => format!("is unrolled completely: it has {trips} trips"),
        (Unroll::By(factor), None) => format!("is unrolled {factor} times; its count is known only at run time"),
        (Unroll::Fully, None) => {
            "is unrolled completely only if NVRTC finds its count constant; a factor, as in `unroll(8)`, always holds"
                .into()
        }
    }
}
