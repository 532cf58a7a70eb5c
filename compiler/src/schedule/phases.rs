//! Cuts the IR of a statement into kernels at its parallel loops. The host holds what must last from one to the next.

use itertools::Itertools;

use super::access::{accesses, disturbs, reads};
use super::nest::Nest;
use super::{Context, Loop, Phase, Scheduled, Scheduler, is_exposed, mentions, significant};
use crate::ir::{Expr, ExprKind, Order, Shape, Source, Stmt, StmtKind, Storage, Supply, Type, VarId};
use crate::sema::Need;

/// A loop with no more trips than this is not worth a kernel, unless the user says so.
pub(super) const MOST_IDLE_TRIPS: i64 = 8;

/// Statements that run in order, and the nest after them if they are its prologue.
struct Piece {
    body: Vec<Stmt>,
    nest: Option<(Nest, Stmt)>,
}

impl Piece {
    fn mentions(&self, id: VarId) -> bool {
        self.body.iter().chain(self.nest.iter().map(|(_, stmt)| stmt)).any(|stmt| mentions(stmt, id))
    }
}

/// The array that a statement gives storage, and its bounds.
fn reserved(stmt: &Stmt) -> Option<(VarId, &[Expr])> {
    let StmtKind::Evaluate(Expr { kind: ExprKind::Builtin("reserve", args), .. }) = &stmt.kind else { return None };
    Some((args[0].root()?, &args[1..]))
}

impl Scheduler<'_> {
    pub(super) fn schedule(mut self, context: &Context) -> Scheduled {
        let body = super::hoisted(std::mem::take(&mut self.procedure.body));
        let mut done = Scheduled {
            reaches: self.reaches(&body, &context.is_steady),
            variables: self.procedure.variables.clone(),
            ..Scheduled::default()
        };
        let mut explained = Vec::new();
        let mut pieces = self.cut(&body, context, &mut explained);
        let locals = (0..self.procedure.variables.len()).filter(|&id| {
            let variable = &self.procedure.variables[id];
            matches!(variable.storage, Storage::Local | Storage::Heap)
                && variable.source.is_none()
                && variable.initial.is_none()
        });
        let is_reserved_above = |id| body.iter().filter_map(reserved).any(|(array, _)| array == id);
        let lasting: Vec<_> =
            locals.filter(|&id| pieces.iter().filter(|piece| piece.mentions(id)).count() > 1).collect();
        let can_last = |&id: &VarId| {
            let variable = &self.procedure.variables[id];
            variable.ty.kind().is_some_and(|kind| kind > 0)
                && !variable.dynamic
                && (variable.storage == Storage::Local || is_reserved_above(id))
        };
        match lasting.iter().all(can_last) {
            true => lasting.iter().for_each(|&id| self.lift(id, &mut done)),
            false => pieces = vec![Piece { body: body.clone(), nest: None }],
        }
        let mut pieces = std::collections::VecDeque::from(pieces);
        while let Some(mut piece) = pieces.pop_front() {
            let allocation = self.split_at_allocation(&mut piece, &mut pieces, &mut done);
            let later: Vec<_> = pieces
                .iter()
                .flat_map(|it| it.body.iter().chain(it.nest.iter().map(|(_, stmt)| stmt)))
                .cloned()
                .collect();
            let is_extent = |id: VarId| allocation.is_some() && id >= context.needs.len();
            let outlives = |id: VarId| context.needs.get(id) > Some(&Need::No) || is_extent(id);
            let live: Vec<_> = (0..self.procedure.variables.len())
                .filter(|&id| {
                    self.procedure.variables[id].shape.rank() == 0
                        && is_exposed(self.module, &self.procedure, &later, id, &outlives)
                })
                .collect();
            if piece.nest.is_some() || !significant(&piece.body).is_empty() {
                let (procedure, remarks) = (self.procedure.clone(), std::mem::take(&mut self.remarks));
                let mut kernel = Scheduler { module: self.module, forms: self.forms, procedure, remarks };
                let launch = match piece.nest {
                    Some((nest, _)) => {
                        done.has_nest = true;
                        kernel.parallel(piece.body, nest, context)
                    }
                    None => {
                        let (launch, has_lanes) = kernel.serial(piece.body, context, &|id| live.contains(&id));
                        done.has_lanes |= has_lanes;
                        launch
                    }
                };
                kernel.explain(&mut explained);
                kernel.finish();
                self.remarks = kernel.remarks;
                done.phases.push(Phase::Kernel(Box::new(kernel.procedure), launch));
            }
            done.phases.extend(allocation);
        }
        Scheduled { remarks: self.remarks, ..done }
    }

    fn cut(&mut self, body: &[Stmt], context: &Context, explained: &mut Vec<crate::source::Span>) -> Vec<Piece> {
        let is_target = |label| {
            let mut found = false;
            body.iter().for_each(|stmt| stmt.each(&mut |stmt| found |= stmt.kind == StmtKind::Goto(label)));
            found
        };
        let has_jump = body.iter().any(|stmt| matches!(stmt.kind, StmtKind::Label(label) if is_target(label)));
        let (mut pieces, mut run) = (Vec::new(), Vec::new());
        for (position, stmt) in body.iter().enumerate() {
            let later = &body[position + 1..];
            let subject = Loop::of(stmt).filter(|_| !context.is_serial);
            let nest = |subject: Loop, least: Need| {
                let live =
                    |id: VarId| is_exposed(self.module, &self.procedure, later, id, &|id| context.needs[id] >= least);
                self.nest(subject, &context.reductions, &live)
            };
            // Where the user calls a loop independent, only a value that is surely needed keeps it in order.
            let anyway = |subject: Loop, obstacle| {
                if subject.hints.order == Order::Free { nest(subject, Need::Yes) } else { Err(obstacle) }
            };
            let nest = match subject.map(|it| (it, nest(it, Need::Perhaps).or_else(|obstacle| anyway(it, obstacle)))) {
                Some((subject, Err(obstacle))) => {
                    self.remark_order(subject, &obstacle, true);
                    explained.push(subject.span);
                    None
                }
                Some((_, Ok(nest))) if !has_jump && !context.is_one_gang => Some(nest),
                _ => None,
            };
            let is_worthwhile = |nest: &Nest| {
                nest.any(|it| it.directed && it.order == Order::Free)
                    || self.trips(nest).is_none_or(|trips| trips > MOST_IDLE_TRIPS)
            };
            // Every thread evaluates the bounds, perhaps after another has begun.
            let has_safe_bounds = |_: &Nest| {
                let bounds = stmt.parts().0;
                let is_plain = !bounds.iter().any(|it| it.any(|part| !self.module.stores(part).is_empty()));
                is_plain
                    && !disturbs(
                        &accesses(self.module, &self.procedure, std::slice::from_ref(stmt)),
                        &reads(self.module, &self.procedure, bounds),
                    )
            };
            let Some(nest) = nest.filter(is_worthwhile).filter(has_safe_bounds) else {
                run.push(stmt.clone());
                continue;
            };
            if !self.is_prologue(&run, stmt, later) {
                pieces.push(Piece { body: std::mem::take(&mut run), nest: None });
            }
            pieces.push(Piece { body: std::mem::take(&mut run), nest: Some((nest, stmt.clone())) });
        }
        pieces.push(Piece { body: run, nest: None });
        pieces
    }

    /// Whether every thread of a nest can run these statements for itself.
    fn is_prologue(&self, run: &[Stmt], nest: &Stmt, later: &[Stmt]) -> bool {
        let changed = self.module.written_by(std::slice::from_ref(nest));
        let is_temporary = |id: VarId| {
            let variable = &self.procedure.variables[id];
            variable.source.is_none() && !changed.contains(&id) && !later.iter().any(|stmt| mentions(stmt, id))
        };
        let is_cheap = |expr: &Expr| !expr.any(|part| matches!(part.kind, ExprKind::Call(..) | ExprKind::Block(..)));
        let stops = |body: &[Stmt]| matches!(body.last().map(|it| &it.kind), Some(StmtKind::Evaluate(call)) if call.builtin_name() == Some("stop"));
        let fits = |stmt: &Stmt| match &stmt.kind {
            StmtKind::Assign(target, value) => target.variable().is_some_and(is_temporary) && is_cheap(value),
            StmtKind::If(branches, otherwise) => {
                otherwise.is_empty() && branches.iter().all(|it| stops(&it.body) && is_cheap(&it.condition))
            }
            _ => false,
        };
        significant(run).into_iter().all(fits)
            && !disturbs(
                &accesses(self.module, &self.procedure, std::slice::from_ref(nest)),
                &accesses(self.module, &self.procedure, run),
            )
    }

    /// Makes a local of the statement a variable of the host.
    fn lift(&mut self, id: VarId, done: &mut Scheduled) {
        let variable = &mut self.procedure.variables[id];
        let (text, is_array) = (format!("cufo_held_{id}"), variable.shape.rank() > 0);
        done.held.push((text.clone(), variable.ty, variable.shape.rank()));
        if let Shape::Explicit(bounds) = &variable.shape {
            let bounds = bounds.iter().map(|(lower, upper)| {
                [Some(lower), upper.as_ref()].map(|it| it.and_then(Expr::integer).unwrap_or(0).to_string())
            });
            done.phases.push(Phase::Allocate(text.clone(), bounds.collect()));
        }
        let (storage, supply) =
            if is_array { (Storage::Reference, Supply::Present) } else { (Storage::Value, Supply::Travelling) };
        (variable.storage, variable.automatic, variable.source) =
            (storage, false, Some(Source { text, symbol: None, supply }));
    }

    /// Ends a piece where it gives storage to one of the host's arrays, and gives the phase that does so instead.
    fn split_at_allocation(
        &mut self,
        piece: &mut Piece,
        rest: &mut std::collections::VecDeque<Piece>,
        done: &mut Scheduled,
    ) -> Option<Phase> {
        let is_held = |id: VarId| self.procedure.variables[id].source.is_some();
        let at = piece.body.iter().position(|stmt| reserved(stmt).is_some_and(|(id, _)| is_held(id)))?;
        rest.push_front(Piece { body: piece.body.split_off(at + 1), nest: piece.nest.take() });
        let stmt = piece.body.pop()?;
        let (array, bounds) = reserved(&stmt)?;
        // What the first half sets and the second reads must now last too.
        let locals =
            (0..self.procedure.variables.len()).filter(|&id| self.procedure.variables[id].storage == Storage::Local);
        let crossing = locals
            .filter(|&id| self.procedure.variables[id].source.is_none() && piece.mentions(id) && rest[0].mentions(id));
        crossing.collect_vec().into_iter().for_each(|id| self.lift(id, done));
        let texts = bounds.iter().map(|bound| {
            self.fortran(bound, &|_| true).unwrap_or_else(|| {
                let held = self.scalar("bound".into(), Type::Integer(8));
                self.lift(held, done);
                piece.body.push(self.assign(held, bound.clone().convert(Type::Integer(8)), stmt.span));
                format!("cufo_held_{held}")
            })
        });
        let bounds = texts.collect_vec().into_iter().tuples().map(|(lower, upper)| [lower, upper]).collect();
        Some(Phase::Allocate(format!("cufo_held_{array}"), bounds))
    }
}
