//! Turns the IR of a statement in a compute construct, whose loops all run in order, into parallel kernels.
//!
//! A nest of independent loops is spread over all threads of the grid, unless loops inside it suit neighbouring
//! threads better: then each of its trips gets a block. Running a loop in order is always right, so that is what
//! remains wherever something stands in the way.

mod access;
mod algebra;
mod cache;
mod dependence;
mod gang;
mod host;
mod kernel;
mod nest;
mod phases;
mod remarks;
mod storage;
mod verdict;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::host::Reach;
pub use self::remarks::Remark;
use crate::ir::{
    BinaryOp, Expr, ExprKind, Flow, Hints, Module, Procedure, Reduction, Shape, Stmt, StmtKind, Storage, Type, VarId,
    Variable,
};
use crate::sema::Need;
use crate::source::{Cooked, Span};

/// By routine: its form for the threads of a block, if it has one.
pub type Forms = FxHashMap<usize, Option<usize>>;

/// Says whether a scalar's value is needed after some statements.
type Live<'l> = &'l dyn Fn(VarId) -> bool;

/// What the construct around a statement says.
pub struct Context<'c> {
    pub cooked: &'c Cooked,
    /// By variable: whether its value is needed after the statement.
    pub needs: Vec<Need>,
    pub reductions: Vec<(VarId, Reduction)>,
    /// The construct's private arrays, each with whether it has a value before the statement.
    pub private_arrays: Vec<(VarId, bool)>,
    /// Whether a host designator keeps its value throughout the construct.
    pub is_steady: &'c dyn Fn(&str) -> bool,
    pub is_serial: bool,
    pub is_one_gang: bool,
    /// Host expressions for the sizes that are asked for.
    pub gangs: Option<String>,
    pub workers: Option<String>,
    pub lanes: Option<String>,
}

/// The host's expressions for the size of a launch. What is absent is left to the runtime.
#[derive(Default)]
pub struct Launch {
    /// For each loop parameter: its first, last and step, and the trips for each thread.
    pub loops: Vec<[String; 4]>,
    pub block: [Option<String>; 3],
    /// The most blocks.
    pub gangs: Option<String>,
}

pub enum Phase {
    Kernel(Box<Procedure>, Launch),
    /// Gives one of the held arrays these bounds.
    Allocate(String, Vec<[String; 2]>),
}

#[derive(Default)]
pub struct Scheduled {
    pub phases: Vec<Phase>,
    /// The name, type and rank of each variable that the host must have for them.
    pub held: Vec<(String, Type, usize)>,
    /// The statement's variables as they were before, which `reaches` refers to.
    pub variables: Vec<Variable>,
    pub reaches: Vec<(VarId, Option<Reach>)>,
    pub remarks: Vec<Remark>,
    /// Whether any loop is spread over the grid, and whether any is only shared within one block.
    pub has_nest: bool,
    pub has_lanes: bool,
}

impl Scheduled {
    pub fn kernels(&self) -> impl Iterator<Item = &Procedure> {
        self.phases.iter().filter_map(|phase| if let Phase::Kernel(kernel, _) = phase { Some(&**kernel) } else { None })
    }
}

/// The effects of all that `procedure` calls must be settled.
pub fn schedule(module: &mut Module, forms: &mut Forms, procedure: Procedure, context: &Context) -> Scheduled {
    Scheduler { module, forms, procedure, remarks: Vec::new() }.schedule(context)
}

struct Scheduler<'s> {
    module: &'s mut Module,
    forms: &'s mut Forms,
    procedure: Procedure,
    remarks: Vec<Remark>,
}

/// A counted loop that may be considered.
#[derive(Clone, Copy)]
struct Loop<'a> {
    variable: VarId,
    first: &'a Expr,
    last: &'a Expr,
    step: &'a Expr,
    body: &'a [Stmt],
    hints: &'a Hints,
    span: Span,
}

impl<'a> Loop<'a> {
    fn of(stmt: &'a Stmt) -> Option<Self> {
        let StmtKind::Do { variable, first, last, step, body, hints } = &stmt.kind else { return None };
        Some(Self { variable: *variable, first, last, step, body, hints: hints.as_deref()?, span: stmt.span })
    }

    fn bounds(self) -> [&'a Expr; 3] {
        [self.first, self.last, self.step]
    }
}

impl Scheduler<'_> {
    fn name(&self, id: VarId) -> &str {
        &self.procedure.variables[id].name
    }

    fn add(&mut self, variable: Variable) -> VarId {
        self.procedure.variables.push(variable);
        self.procedure.variables.len() - 1
    }

    fn scalar(&mut self, name: String, ty: Type) -> VarId {
        self.add(Variable::new(name, ty, Storage::Local, Shape::Scalar))
    }

    fn variable(&self, id: VarId) -> Expr {
        Expr::new(ExprKind::Variable(id), self.procedure.variables[id].ty)
    }

    fn assign(&self, id: VarId, value: Expr, span: Span) -> Stmt {
        Stmt { kind: StmtKind::Assign(self.variable(id), value), span }
    }

    fn used(&self) -> Vec<VarId> {
        let mut used = FxHashSet::default();
        self.procedure.each_expr(&mut |expr| used.extend(expr.variable()));
        self.procedure.body.iter().for_each(|stmt| stmt.each(&mut |stmt| used.extend(stmt.own_variables())));
        used.into_iter().sorted().collect()
    }

    /// Drops what a kernel does not use, and lists its parameters.
    fn finish(&mut self) {
        let used = self.used();
        for (id, variable) in
            self.procedure.variables.iter_mut().enumerate().filter(|(id, _)| used.binary_search(id).is_err())
        {
            *variable = Variable::new(format!("unused_{id}"), variable.ty, Storage::Unused, Shape::Scalar);
        }
        let (loops, others): (Vec<_>, Vec<_>) =
            used.into_iter().partition(|&id| self.procedure.variables[id].storage == Storage::Loop);
        let passed = others.into_iter().filter(|&id| {
            let variable = &self.procedure.variables[id];
            variable.source.is_some() && !matches!(variable.storage, Storage::Global(_))
        });
        self.procedure.parameters = loops.into_iter().chain(passed).collect();
    }
}

fn perform(builtin: &'static str, args: Vec<Expr>, span: Span) -> Stmt {
    Stmt { kind: StmtKind::Evaluate(Expr::builtin(builtin, args, Type::Unknown)), span }
}

/// The statements that do something.
fn significant(body: &[Stmt]) -> Vec<&Stmt> {
    body.iter().filter(|stmt| !matches!(stmt.kind, StmtKind::Comment(_) | StmtKind::Label(_))).collect()
}

fn mentions(stmt: &Stmt, id: VarId) -> bool {
    let mut found = false;
    stmt.each_expr(&mut |expr| found |= expr.variable() == Some(id));
    stmt.each(&mut |stmt| found |= stmt.own_variables().contains(&id));
    found
}

/// Whether the value that a scalar has before `body` may be read there, or after it if `live` says so.
fn is_exposed(module: &Module, procedure: &Procedure, body: &[Stmt], id: VarId, live: Live) -> bool {
    let flow = Flow::through(module, body, id, None);
    let is_replaced = flow.set_at_end
        && !jumps(body, true)
        && matches!(procedure.variables[id].ty, Type::Integer(_) | Type::Real(_) | Type::Logical(_));
    let has_parts = !matches!(procedure.variables[id].ty, Type::Integer(_) | Type::Real(_) | Type::Logical(_));
    let is_read = flow.carried.or(flow.unsure).is_some()
        || (has_parts
            && Flow::of_all_parts(module, body, id, procedure.variables[id].ty)
                .iter()
                .any(|it| it.carried.or(it.unsure).is_some()));
    is_read || (!is_replaced && live(id))
}

/// Whether control may leave the statements other than at their end. Unless `cycles` count, it may go to that end.
fn jumps(body: &[Stmt], cycles: bool) -> bool {
    fn leaves(body: &[Stmt], labels: &[usize], [breaks, cycles]: [bool; 2]) -> bool {
        body.iter().any(|stmt| match &stmt.kind {
            StmtKind::Break => breaks,
            StmtKind::Continue => cycles,
            StmtKind::Return => true,
            StmtKind::Goto(label) => !labels.contains(label),
            StmtKind::If(..) => stmt.parts().1.into_iter().any(|body| leaves(body, labels, [breaks, cycles])),
            _ => stmt.parts().1.into_iter().any(|body| leaves(body, labels, [false; 2])),
        })
    }
    let mut labels = Vec::new();
    body.iter().for_each(|stmt| {
        stmt.each(&mut |stmt| {
            if let StmtKind::Label(label) = stmt.kind {
                labels.push(label)
            }
        })
    });
    leaves(body, &labels, [true, cycles])
}

/// Whether `test` holds for an expression, or for any in the procedures that it calls.
fn reaches(module: &Module, expr: &Expr, test: &impl Fn(&Expr) -> bool) -> bool {
    let ExprKind::Call(callee, _) = expr.kind else { return test(expr) };
    let (mut found, mut pending, mut seen) = (test(expr), vec![callee], FxHashSet::default());
    while let Some(callee) = pending.pop() {
        if seen.insert(callee) {
            module.procedures[callee].each_expr(&mut |expr| {
                found |= test(expr);
                pending.extend(if let ExprKind::Call(next, _) = expr.kind { Some(next) } else { None });
            });
        }
    }
    found
}

pub fn prints(module: &Module, body: &[Stmt]) -> bool {
    let (mut prints, mut stops) = (0, 0);
    for stmt in body {
        stmt.each_expr(&mut |expr| {
            prints += usize::from(reaches(module, expr, &|it| {
                it.builtin_name().is_some_and(|name| name.starts_with("print"))
            }));
            stops += usize::from(expr.builtin_name() == Some("stop"));
        });
    }
    // What is printed on the way to a `stop` does not count.
    prints > stops
}

/// Whether an expression does something that must happen once, although it stores into none of its operands.
fn has_effects(module: &Module, expr: &Expr) -> bool {
    let changes_globals = |callee: usize| {
        module.procedures[callee].variables.iter().any(|it| it.written && matches!(it.storage, Storage::Global(_)))
    };
    reaches(module, expr, &|it| match it.kind {
        ExprKind::Builtin(name, _) => name.starts_with("print") || name.starts_with("atomic"),
        ExprKind::Call(callee, _) => changes_globals(callee),
        _ => false,
    })
}

fn each_stmt_mut(body: &mut [Stmt], visit: &mut impl FnMut(&mut Stmt)) {
    body.iter_mut().for_each(|stmt| stmt.each_mut(visit));
}

fn each_expr_mut(body: &mut [Stmt], visit: &mut impl FnMut(&mut Expr)) {
    body.iter_mut().for_each(|stmt| stmt.each_expr_mut(visit));
}

fn rename(body: &mut [Stmt], from: VarId, to: VarId) {
    each_expr_mut(body, &mut |expr| {
        if expr.variable() == Some(from) {
            expr.kind = ExprKind::Variable(to)
        }
    });
}

/// The statements with those inside their expressions, such as the loop of a `sum`, moved before them.
fn hoisted(body: Vec<Stmt>) -> Vec<Stmt> {
    fn take(expr: &mut Expr, taken: &mut Vec<Stmt>) {
        match &mut expr.kind {
            ExprKind::Block(body, value) => {
                taken.append(body);
                *expr = (**value).clone();
                take(expr, taken);
            }
            ExprKind::Select(_) | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..) => {}
            _ => expr.parts_mut().0.into_iter().for_each(|operand| take(operand, taken)),
        }
    }
    let mut all = Vec::new();
    for mut stmt in body {
        // Copies of one block share their temporaries.
        let mut results = Vec::new();
        stmt.parts().0.into_iter().for_each(|expr| {
            expr.each(&mut |part| {
                if let ExprKind::Block(_, value) = &part.kind {
                    results.extend(value.variable())
                }
            })
        });
        if matches!(stmt.kind, StmtKind::Assign(..)) && results.iter().all_unique() {
            let mut taken = Vec::new();
            stmt.parts_mut().0.into_iter().for_each(|expr| take(expr, &mut taken));
            all.extend(hoisted(taken));
        }
        stmt.parts_mut().1.into_iter().for_each(|body| *body = hoisted(std::mem::take(body)));
        all.push(stmt);
    }
    all
}
