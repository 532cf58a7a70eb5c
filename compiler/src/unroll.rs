//! Settles how each loop of the device code is unrolled, from its directive, from `-Munroll`, or from its tables.
//!
//! It runs once OpenACC's loops are scheduled, so that the flags never change how many threads a loop gets.

use crate::Options;
use crate::ir::{Expr, ExprKind, INDEX, Module, Procedure, Stmt, StmtKind, Storage, Unroll, VarId};
use crate::options::Unrolling;
use crate::problem::{Problem, Problems};

/// The most trips of a loop that is unrolled for the sake of a table, and the most expressions that this may give.
const MOST_TABLE_TRIPS: i64 = 32;
const MOST_TABLE_GROWTH: i64 = 4000;

pub fn settle(module: &mut Module, options: &Options, problems: &mut Problems) {
    let constant = |expr: &Expr| match expr.kind {
        ExprKind::Constant(index) => module.constants[index].value.integer(),
        _ => expr.integer(),
    };
    let has_table =
        |procedure: &Procedure| procedure.variables.iter().any(|it| matches!(it.storage, Storage::Table(_)));
    let with_tables: Vec<_> = module.procedures.iter().map(has_table).collect();
    for procedure in &mut module.procedures {
        let mut visit = |stmt: &mut Stmt| {
            // Loops over the elements of array syntax count in `INDEX`, and are left to NVRTC.
            let StmtKind::Do { variable, first, last, step, body, hints } = &mut stmt.kind else { return };
            let (counter, variable) = (*variable, &procedure.variables[*variable]);
            if variable.ty == INDEX {
                return;
            }
            let trips = trips([first, last, step].map(|bound| value(bound, &constant)));
            let asked = hints.as_ref().and_then(|hints| hints.unroll);
            let looks_up = |expr: &Expr| match &expr.kind {
                ExprKind::Element(array, subscripts) => {
                    let is_table = |id: VarId| matches!(procedure.variables[id].storage, Storage::Table(_));
                    array.root().is_some_and(is_table) && subscripts.iter().any(|it| it.variable() == Some(counter))
                }
                ExprKind::Call(callee, args) => {
                    with_tables[*callee] && args.iter().any(|it| it.variable() == Some(counter))
                }
                _ => false,
            };
            let unroll = asked.or_else(|| by_flags(options.unrolling, trips, body));
            let Some(unroll) = unroll.or_else(|| for_tables(trips?, body, looks_up)) else { return };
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
    match (trips, flags.complete) {
        _ if flags.never => Some(Unroll::By(1)),
        (Some(trips), Some(most)) if trips <= most => Some(Unroll::Fully),
        _ if has_loop(body) => None,
        _ if has(body, |kind| matches!(kind, StmtKind::If(..) | StmtKind::Goto(_))) => flags.branching.map(Unroll::By),
        (None, _) => flags.straight.or(flags.uncounted).map(Unroll::By),
        _ => flags.straight.map(Unroll::By),
    }
}

/// A short innermost loop that looks its counter up in a `parameter` array. Unrolled, it has constants instead of loads.
fn for_tables(trips: i64, body: &[Stmt], looks_up: impl Fn(&Expr) -> bool) -> Option<Unroll> {
    let (mut gains, mut size) = (false, 0);
    for stmt in body {
        stmt.each_expr(&mut |expr| (gains, size) = (gains || looks_up(expr), size + 1));
    }
    (gains && trips <= MOST_TABLE_TRIPS && trips * size <= MOST_TABLE_GROWTH && !has_loop(body))
        .then_some(Unroll::Fully)
}

fn has_loop(body: &[Stmt]) -> bool {
    has(body, |kind| match kind {
        StmtKind::Do { first, .. } => first.ty != INDEX,
        _ => matches!(kind, StmtKind::While(..) | StmtKind::Share { .. }),
    })
}

fn has(body: &[Stmt], test: fn(&StmtKind) -> bool) -> bool {
    let mut found = false;
    body.iter().for_each(|stmt| stmt.each(&mut |stmt| found |= test(&stmt.kind)));
    found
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
