//! Divides a compute construct into kernels, and into the statements that the host runs between them.
//!
//! Each statement of the construct is scheduled on its own, so each nest gets the grid that suits it, and sees
//! what the one before it wrote. A loop or an `if` around parallel loops is the host's, if it can evaluate the heading.

mod adopt;
mod trial;

use itertools::Itertools;

use super::{Directed, Region};
use crate::ir::{self, Hints, Order, Storage, Supply, Type, Variable};
use crate::lower::{Device, Lowerer, Subject};
use crate::problem::{Problem, Result};
use crate::schedule::{self, Context, Launch, Phase, Reach, Remark, Scheduled};
use crate::sema::intrinsics::Shape;
use crate::sema::{Expr, ExprKind, Need, Program, SymbolId};
use crate::source::Span;
use crate::syntax::acc::{Directive, Key, Kind};
use crate::syntax::ast::{self, Head, LoopControl, Stmt, StmtKind};
use crate::syntax::walk::{escape, flatten};

pub enum Step<'a> {
    /// The kernel's index in the module.
    Launch(usize, Launch),
    /// Gives a held array its bounds, on the device.
    Allocate(String, Vec<[String; 2]>),
    /// Steps that need variables of these names, types and ranks.
    Holding(Vec<(String, Type, usize)>, Vec<Step<'a>>),
    /// An assignment to a scalar, an `exit` or a `cycle`.
    Host(&'a Stmt),
    Control(Option<&'a ast::Ident>, Vec<Arm<'a>>),
}

pub struct Arm<'a> {
    pub head: &'a Head,
    /// The scalars in the heading that may be on the device.
    pub fetched: Vec<Expr>,
    pub steps: Vec<Step<'a>>,
}

/// A scalar that the construct takes from the host.
#[derive(Clone)]
pub struct Scalar {
    pub symbol: SymbolId,
    pub text: String,
    pub span: Span,
    /// Where it is first set.
    pub written: Option<Span>,
    /// Whether a launch or a step of the host uses it, and whether a launch reduces into it.
    pub travels: bool,
    pub reduced: bool,
}

/// Data that the construct needs in the present table.
pub struct Used {
    pub variable: Variable,
    pub reach: Option<Reach>,
}

#[derive(Default)]
pub struct Plan<'a> {
    pub steps: Vec<Step<'a>>,
    pub scalars: Vec<Scalar>,
    pub data: Vec<Used>,
    pub remarks: Vec<Remark>,
    /// Whether it uses CUDA Fortran's device data or procedures, so that the host cannot run it instead.
    pub needs_device: bool,
}

/// A statement that has been scheduled, but is not yet part of the plan.
struct Trial {
    scheduled: Scheduled,
    written: Vec<(ir::VarId, Span)>,
    needs_device: bool,
}

/// A part of the plan, with the statements that it was made of.
enum Draft<'a> {
    Kernels(Box<Trial>),
    Host(&'a Stmt, Vec<Expr>),
    Control(Option<&'a ast::Ident>, Vec<(&'a Head, Vec<Expr>, Vec<Draft<'a>>)>, Vec<Remark>),
}

struct Planner<'p, 'a> {
    program: &'p mut Program<'a>,
    device: &'p mut Device,
    region: &'p Region<'a>,
    /// The `loop` directives of the host's loops around the statement.
    around: Vec<&'a Directive>,
    /// The scalars that launches so far reduce into.
    reduced: Vec<SymbolId>,
    is_one_gang: bool,
    plan: Plan<'a>,
}

impl Device {
    /// After an error, which is then among the program's problems, the plan is empty.
    pub fn plan<'a>(&mut self, program: &mut Program<'a>, region: &Region<'a>) -> Result<Plan<'a>> {
        if let Some(stmt) = escape(region.body) {
            return Err(Problem::device(
                stmt.site.span,
                "control cannot leave a compute construct other than at its end",
            ));
        }
        let gangs = program.exprs(region.scope, region.directive.iter().flat_map(|it| it.args(Key::NumGangs)))?;
        let is_one_gang = !gangs.is_empty() && gangs.iter().all(|it| it.integer() == Some(1));
        let (mark, has_gang_loop) = (program.problems.mark(), has_gang_loop(region.body));
        let mut planner = Planner {
            program,
            device: self,
            region,
            around: Vec::new(),
            reduced: Vec::new(),
            is_one_gang,
            plan: Plan::default(),
        };
        let has_jump = flatten(region.body).iter().any(|stmt| !stmt.destinations().is_empty());
        let is_whole = region.kind == Kind::Serial
            || is_one_gang
            || has_jump
            || (region.kind == Kind::Parallel && !gangs.is_empty() && !has_gang_loop);
        let drafts = if is_whole { None } else { planner.divide(region.body) };
        let drafts = drafts.or_else(|| Some(vec![Draft::Kernels(planner.trial(region.body)?)])).unwrap_or_default();
        let steps = if planner.program.problems.errors_since(mark) { Vec::new() } else { planner.adopt(drafts) };
        Ok(Plan { steps, ..planner.plan })
    }
}

/// Whether some loop among the statements divides its trips among the gangs.
fn has_gang_loop(body: &[Stmt]) -> bool {
    flatten(body).into_iter().any(|stmt| match &stmt.kind {
        StmtKind::Acc(it) if it.directive.kind == Kind::Loop => {
            it.directive.has(Key::Gang)
                || ![Key::Seq, Key::Worker, Key::Vector].iter().any(|&key| it.directive.has(key))
        }
        _ => matches!(stmt.as_loop(), Some((_, LoopControl::Concurrent(_)))),
    })
}

impl<'a> Planner<'_, 'a> {
    /// `None` if the statements cannot be taken one by one, or after an error.
    fn divide(&mut self, body: &'a [Stmt]) -> Option<Vec<Draft<'a>>> {
        let mut drafts = Vec::new();
        for stmt in body {
            let alone = std::slice::from_ref(stmt);
            match &stmt.kind {
                StmtKind::Continue | StmtKind::Spec(ast::Spec::Inert) => {}
                StmtKind::Exit(_) | StmtKind::Cycle(_) => drafts.push(Draft::Host(stmt, Vec::new())),
                StmtKind::Construct(block)
                    if matches!(block.arms[0].head, Head::Block)
                        && block.name.is_none()
                        && !block.arms[0].body.iter().any(|it| matches!(it.kind, StmtKind::Spec(_))) =>
                {
                    drafts.extend(self.divide(&block.arms[0].body)?)
                }
                _ if escape(alone).is_some() => drafts.push(self.control(stmt, Vec::new())?),
                _ => match self.scalar_assignment(stmt) {
                    Some(used) => drafts.push(Draft::Host(stmt, used)),
                    None => {
                        let trial = self.trial(alone)?;
                        let nest = if let StmtKind::Acc(it) = &stmt.kind { it.body.first() } else { Some(stmt) };
                        let own = trial
                            .scheduled
                            .remarks
                            .iter()
                            .filter(|it| nest.is_some_and(|nest| nest.site.line == it.span));
                        let own = own
                            .map(|it| Remark { text: it.text.replace("in order", "in order, on the host"), ..*it })
                            .collect();
                        let control = (trial.scheduled.has_lanes && !trial.scheduled.has_nest)
                            .then(|| self.control(stmt, own))
                            .flatten();
                        drafts.push(control.unwrap_or(Draft::Kernels(trial)));
                    }
                },
            }
        }
        Some(drafts)
    }

    /// The target and the other scalars of an assignment that the host can make.
    fn scalar_assignment(&mut self, stmt: &Stmt) -> Option<Vec<Expr>> {
        let StmtKind::Assign(target, value) = &stmt.kind else { return None };
        let (sides, mut used) = (self.program.exprs(self.region.scope, [target, value]).ok()?, Vec::new());
        let is_plain = sides[0].ty.kind().is_some() && sides.iter().all(|side| self.is_evaluable(side, &mut used));
        let is_redundant = self.region.directive.is_some_and(|it| it.has(Key::NumGangs))
            && target.name().is_some_and(|it| self.region.reduced.contains(&it.name));
        (is_plain
            && !is_redundant
            && sides[0].value.is_none()
            && used.iter().all(|it| self.region.travels(self.program, it)))
        .then_some(used)
    }

    /// Whether the host can evaluate an expression, given the scalars that this adds to `used`.
    fn is_evaluable(&self, expr: &Expr, used: &mut Vec<Expr>) -> bool {
        match &expr.kind {
            _ if !expr.is_scalar() => false,
            _ if expr.value.is_some() => true,
            _ if expr.root().is_some() => {
                let before = used.len();
                let has_plain_subscripts = expr.subscripts().all(|it| self.is_evaluable(it, used))
                    && used[before..].iter().all(|it| self.region.travels(self.program, it));
                used.push(expr.clone());
                has_plain_subscripts
                    && expr.ty.kind().is_some()
                    && expr
                        .root()
                        .is_some_and(|id| !self.region.is_private(id) || self.region.travels(self.program, expr))
            }
            ExprKind::Intrinsic(intrinsic, args) if matches!(intrinsic.shape, Shape::Inquiry | Shape::Bounds) => {
                let mut args = args.iter().flatten();
                args.next().is_some_and(|it| it.root().is_some() && it.subscripts().next().is_none())
                    && args.all(|it| self.is_evaluable(it, used))
            }
            ExprKind::Intrinsic(intrinsic, _) if intrinsic.shape != Shape::Elemental || intrinsic.device_only => false,
            ExprKind::Intrinsic(..) | ExprKind::Paren(_) | ExprKind::Unary(..) | ExprKind::Binary { .. } => {
                expr.operands().into_iter().all(|it| self.is_evaluable(it, used))
            }
            _ => false,
        }
    }

    /// A loop or an `if` for the host to run.
    fn control(&mut self, stmt: &'a Stmt, remarks: Vec<Remark>) -> Option<Draft<'a>> {
        let name = match &stmt.kind {
            StmtKind::Acc(construct) if construct.directive.kind == Kind::Loop => {
                // The kernels inside would each need the same private arrays.
                let is_array = |arg: &ast::Expr| {
                    arg.root()
                        .and_then(|it| self.program.lookup(self.region.scope, &it.name))
                        .is_none_or(|id| self.program[id].shape.is_some() || self.region.named.contains(&id))
                };
                if construct.directive.args(Key::Private).any(is_array) {
                    return None;
                }
                self.around.push(&construct.directive);
                let control = self.control(&construct.body[0], remarks);
                self.around.pop();
                return control;
            }
            StmtKind::Construct(construct) => construct.name.as_ref(),
            StmtKind::Guarded(..) => None,
            _ => return None,
        };
        let mut arms = Vec::new();
        for (head, body) in stmt.heads().into_iter().zip(stmt.bodies()) {
            if !matches!(
                head,
                Head::If(_)
                    | Head::ElseIf(_)
                    | Head::Else
                    | Head::Do(_, LoopControl::Counted(_) | LoopControl::While(_) | LoopControl::Forever)
            ) {
                return None;
            }
            let mut used = head
                .counters()
                .iter()
                .map(|it| self.program.name(self.region.scope, &it.variable).ok())
                .collect::<Option<Vec<_>>>()?;
            let operands = self.program.exprs(self.region.scope, head.exprs()).ok()?;
            if !used.iter().all(|it| self.region.travels(self.program, it))
                || !operands.iter().all(|it| self.is_evaluable(it, &mut used))
            {
                return None;
            }
            arms.push((head, used, self.divide(body)?));
        }
        Some(Draft::Control(name, arms, remarks))
    }
}
