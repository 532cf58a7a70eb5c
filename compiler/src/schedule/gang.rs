//! Rewrites the work of one gang for all the threads of a block.
//!
//! The threads share the trips of the loops that are worth it. Between those, each runs the same statements on
//! scalars of its own, which so stay alike. Only the first thread changes memory there, between two barriers.

use itertools::Itertools;

use super::access::{accesses, is_scalar};
use super::nest::Nest;
use super::verdict::Role;
use super::{Live, Loop, Scheduler, has_effects, is_exposed, jumps, perform, rename};
use crate::ir::{self, Branch, Expr, ExprKind, Stmt, StmtKind, Storage, Team, Type, VarId};

/// A loop with fewer trips than a warp has threads is not shared unasked.
const LEAST_TRIPS: i64 = 32;

/// What the loops around a gang's work are like.
#[derive(Clone, Copy, Default)]
pub struct Around<'a> {
    /// Their variables. With none, any loop is worth sharing.
    pub counters: &'a [VarId],
    /// Whether the user has kept them off the threads of a block.
    pub is_gang_only: bool,
    /// Shares of the kernel's reductions, of which each thread keeps its own throughout.
    pub partials: &'a [VarId],
}

/// Statements for a whole block.
#[derive(Default)]
pub struct Work {
    pub body: Vec<Stmt>,
    /// For each loop that the threads share, the variables of which each trip has its own.
    pub shared_loops: Vec<Vec<VarId>>,
}

pub fn barrier(span: crate::source::Span) -> Stmt {
    perform("syncthreads", Vec::new(), span)
}

impl Work {
    fn push(&mut self, stmt: Stmt) {
        let is_barrier =
            |stmt: &Stmt| matches!(&stmt.kind, StmtKind::Evaluate(call) if call.builtin_name() == Some("syncthreads"));
        let last = self.body.iter().rfind(|stmt| !matches!(stmt.kind, StmtKind::Comment(_)));
        if !is_barrier(&stmt) || !last.is_some_and(is_barrier) {
            self.body.push(stmt);
        }
    }

    fn append(&mut self, other: Self) {
        other.body.into_iter().for_each(|stmt| self.push(stmt));
        self.shared_loops.extend(other.shared_loops);
    }
}

impl Scheduler<'_> {
    /// The work for a block and the local arrays that its threads must share, if any loop in it can use them.
    pub(super) fn for_block(&mut self, body: &[Stmt], around: Around, live: Live) -> Option<(Vec<Stmt>, Vec<VarId>)> {
        let remarks = self.remarks.len();
        let done = self.gang_block(body, around, live).filter(|work| !work.shared_loops.is_empty()).and_then(|work| {
            let all = accesses(self.module, &self.procedure, &work.body);
            let own = all.iter().filter(|it| matches!(it.variable.storage, Storage::Local | Storage::Heap));
            let own = own
                .filter(|it| it.variable.shape.rank() > 0 || it.variable.dynamic)
                .filter(|it| it.variable.initial.is_none());
            let shared =
                own.filter_map(|it| it.id).unique().filter(|id| !work.shared_loops.iter().any(|own| own.contains(id)));
            let shared: Vec<_> = shared.collect();
            self.can_share(&shared).then_some((work.body, shared))
        });
        self.remarks.truncate(if done.is_some() { usize::MAX } else { remarks });
        done
    }

    fn gang_block(&mut self, body: &[Stmt], around: Around, live: Live) -> Option<Work> {
        let mut work = Work::default();
        for (position, stmt) in body.iter().enumerate() {
            if super::cache::cached(stmt).is_some()
                && let Some(staged) = self.stage(&[], &body[position..])
            {
                staged.loads.into_iter().for_each(|load| work.push(load));
                work.append(self.gang_block(&staged.body, around, live)?);
                break;
            }
            let variables = self.procedure.variables.len();
            let later: Vec<_> = (0..variables)
                .filter(|&id| is_scalar(&self.procedure.variables[id]) && super::mentions(stmt, id))
                .collect();
            let later: Vec<_> = later
                .into_iter()
                .filter(|&id| is_exposed(self.module, &self.procedure, &body[position + 1..], id, live))
                .collect();
            work.append(self.gang_statement(stmt, around, &|id| later.contains(&id))?);
        }
        Some(work)
    }

    fn gang_statement(&mut self, stmt: &Stmt, around: Around, live: Live) -> Option<Work> {
        if let Some(work) = self.gang_call(stmt, around, live) {
            return Some(work);
        }
        let nest = Loop::of(stmt)
            .and_then(|it| self.nest(it, &[], live).ok())
            .filter(|nest| self.suits_lanes(nest, stmt, around));
        let remarks = self.remarks.len();
        // An inner loop may suit the threads better, unless the user has chosen this one.
        if !nest.as_ref().is_some_and(|nest| nest.any(|hints| hints.vector)) && !stmt.parts().1.is_empty() {
            let counters = nest.as_ref().map_or(around.counters.into(), |nest| {
                nest.loops.iter().map(|it| it.counted.variable).collect::<Vec<_>>()
            });
            let inner = Around { counters: &counters, is_gang_only: around.is_gang_only && nest.is_none(), ..around };
            let must_divide = nest.is_none() && jumps(std::slice::from_ref(stmt), true);
            match self.gang_parts(stmt, inner, live) {
                Some(work) if !work.shared_loops.is_empty() || must_divide => return Some(work),
                None if must_divide => return None,
                _ => self.remarks.truncate(remarks),
            }
        }
        match nest {
            Some(nest) => Some(self.on_lanes(nest, stmt, around)),
            None if matches!(stmt.kind, StmtKind::Goto(_)) => None,
            None => self.alone(stmt, around, live),
        }
    }

    /// A construct that all threads go through together.
    fn gang_parts(&mut self, stmt: &Stmt, around: Around, live: Live) -> Option<Work> {
        let (exprs, bodies) = stmt.parts();
        let is_plain = |part: &Expr| {
            self.module.stores(part).is_empty()
                && !matches!(part.kind, ExprKind::Block(..))
                && !has_effects(self.module, part)
        };
        let counts_alone = !matches!(stmt.kind, StmtKind::Do { variable, .. } if !self.is_replicated(variable, around));
        if !counts_alone || exprs.iter().any(|expr| expr.any(|part| !is_plain(part))) {
            return None;
        }
        let repeats = !matches!(stmt.kind, StmtKind::If(..));
        let again = |id: VarId| {
            let is_tested =
                matches!(&stmt.kind, StmtKind::While(test, _) if test.any(|part| part.variable() == Some(id)));
            is_tested || is_exposed(self.module, &self.procedure, bodies[0], id, &|_| false)
        };
        let scalars = (0..self.procedure.variables.len())
            .filter(|&id| is_scalar(&self.procedure.variables[id]) && super::mentions(stmt, id));
        let needed: Vec<_> = scalars.filter(|&id| live(id) || (repeats && again(id))).collect();
        let (mut copy, mut work) = (stmt.clone(), Work::default());
        for body in copy.parts_mut().1 {
            let inner = self.gang_block(body, around, &|id| needed.contains(&id))?;
            *body = inner.body;
            work.shared_loops.extend(inner.shared_loops);
        }
        work.body.push(copy);
        Some(work)
    }

    fn is_replicated(&self, id: VarId, around: Around) -> bool {
        let variable = &self.procedure.variables[id];
        variable.shape.rank() == 0
            && matches!(variable.storage, Storage::Local | Storage::Value)
            && !variable.dynamic
            && !around.partials.contains(&id)
    }

    fn suits_lanes(&self, nest: &Nest, stmt: &Stmt, around: Around) -> bool {
        let fits = |&(id, role): &(VarId, Role)| {
            let variable = &self.procedure.variables[id];
            match role {
                Role::Reduced(_) => variable.shape.rank() == 0,
                Role::Private => matches!(variable.storage, Storage::Local | Storage::Value),
                Role::Shared => self.procedure.is_kernel && variable.storage == Storage::Reference,
                Role::Last => false,
            }
        };
        let body = std::slice::from_ref(stmt);
        let best = |counters: &mut dyn Iterator<Item = VarId>| counters.map(|id| self.strides(body, id, 0)).max();
        let is_better =
            best(&mut nest.loops.iter().map(|it| it.counted.variable)) > best(&mut around.counters.iter().copied());
        let is_asked = nest.any(|it| it.vector || it.worker || (it.directed && around.is_gang_only));
        nest.roles.iter().all(fits)
            && (is_asked || (is_better && self.trips(nest).is_none_or(|trips| trips >= LEAST_TRIPS)))
    }

    fn on_lanes(&mut self, mut nest: Nest, stmt: &Stmt, around: Around) -> Work {
        let (span, mut work, mut folds) = (stmt.span, Work::default(), Vec::new());
        let stores = accesses(self.module, &self.procedure, &nest.body)
            .iter()
            .any(|it| it.written && !(it.is_scalar() && it.variable.storage != Storage::Reference));
        for member in &nest.loops {
            self.remark(member, "vector (threadIdx%x)");
        }
        for &(id, role) in &nest.roles {
            let Role::Reduced(operation) = role else { continue };
            self.remark_reduction(span, id, operation);
            if around.partials.contains(&id) {
                continue;
            }
            let ty = self.procedure.variables[id].ty;
            let share = self.scalar(format!("{}_lane", self.name(id)), ty);
            rename(&mut nest.body, id, share);
            work.push(self.assign(share, Expr::new(ExprKind::Identity(operation), ty), span));
            let fold = Expr::builtin(
                "sync_fold",
                vec![Expr::new(ExprKind::Operation(operation), Type::Unknown), self.variable(share)],
                ty,
            );
            folds.push((
                self.assign(share, fold, span),
                self.assign(id, operation.apply(self.variable(id), self.variable(share)), span),
            ));
        }
        // The construct's own data is first met inside some loop, and so may be among those made for it.
        let mut own = nest.own.clone().filter(|&id| self.procedure.variables[id].source.is_none()).collect_vec();
        stmt.each(&mut |stmt| {
            if let StmtKind::Do { hints: Some(hints), .. } = &stmt.kind {
                own.extend(&hints.private);
            }
        });
        work.body.extend(stores.then(|| barrier(span)));
        let counters = nest.counters();
        let kind = match self.stage(&counters, &nest.body) {
            Some(staged) => staged.over_tiles(None, span),
            None => StmtKind::Share { team: Team::Lanes, counters, body: nest.body },
        };
        work.push(Stmt { kind, span });
        work.body.extend(stores.then(|| barrier(span)));
        for (fold, update) in folds {
            work.push(fold);
            work.append(self.alone(&update, around, &|_| true).unwrap_or_default());
        }
        work.shared_loops.push(own);
        work
    }

    /// A statement with no loop for the threads to share.
    fn alone(&mut self, stmt: &Stmt, around: Around, live: Live) -> Option<Work> {
        let (body, span) = (std::slice::from_ref(stmt), stmt.span);
        let mut is_private = accesses(self.module, &self.procedure, body)
            .iter()
            .all(|it| !it.written || (!it.indirect && it.id.is_some_and(|id| self.is_replicated(id, around))));
        stmt.each_expr(&mut |expr| is_private &= !has_effects(self.module, expr));
        if is_private {
            return Some(Work { body: body.into(), ..Work::default() });
        }
        // A routine's scalar argument may be its caller's replicated one.
        let is_kept_alike = |&id: &VarId| {
            let variable = &self.procedure.variables[id];
            let is_argument =
                !self.procedure.is_kernel && variable.storage == Storage::Reference && is_scalar(variable);
            is_argument || (self.is_replicated(id, around) && live(id))
        };
        let changed = self.module.written_by(body).into_iter().unique().filter(is_kept_alike);
        let handed =
            changed.map(|id| perform("sync_broadcast", vec![self.variable(id).inside(ExprKind::Address)], span));
        let condition = Expr::builtin("is_leader", Vec::new(), Type::LOGICAL);
        let guarded =
            Stmt { kind: StmtKind::If(vec![Branch { condition, body: body.into(), span }], Vec::new()), span };
        let body = [barrier(span), guarded].into_iter().chain(handed).chain([barrier(span)]).collect();
        Some(Work { body, ..Work::default() })
    }

    /// A call of a routine whose own loops the threads can share.
    fn gang_call(&mut self, stmt: &Stmt, around: Around, live: Live) -> Option<Work> {
        let (target, call) = match &stmt.kind {
            StmtKind::Evaluate(call) => (None, call),
            StmtKind::Assign(target, call) => (Some(target), call),
            _ => return None,
        };
        let ExprKind::Call(callee, args) = &call.kind else { return None };
        let is_plain = |arg: &Expr| {
            let is_own_object = arg.root().is_some_and(|id| {
                self.is_replicated(id, around) && matches!(self.procedure.variables[id].ty, Type::Record(_))
            });
            !is_own_object
                && !arg.any(|part| matches!(part.kind, ExprKind::Strided(_) | ExprKind::Call(..) | ExprKind::Block(..)))
        };
        let callee = args.iter().all(is_plain).then(|| self.for_blocks(*callee))??;
        let (call, span) = (Expr::new(ExprKind::Call(callee, args.clone()), call.ty), stmt.span);
        let mut work = Work { shared_loops: vec![Vec::new()], ..Work::default() };
        match target {
            None => work.push(Stmt { kind: StmtKind::Evaluate(call), span }),
            Some(target) => {
                let result = self.scalar("result".into(), call.ty);
                work.push(self.assign(result, call, span));
                work.append(self.alone(
                    &Stmt { kind: StmtKind::Assign(target.clone(), self.variable(result)), span },
                    around,
                    live,
                )?);
            }
        }
        Some(work)
    }

    /// The form of a routine that all threads of a block call together.
    fn for_blocks(&mut self, index: usize) -> Option<usize> {
        if !self.module.procedures[index].has_lanes {
            return None;
        } else if let Some(&known) = self.forms.get(&index) {
            return known;
        }
        self.forms.insert(index, None);
        let mut procedure = self.module.procedures[index].clone();
        let body = super::hoisted(std::mem::take(&mut procedure.body));
        let outlives: Vec<_> =
            procedure.variables.iter().map(|it| !matches!(it.storage, Storage::Local | Storage::Value)).collect();
        let result = procedure.result;
        let mut inner = Scheduler { module: self.module, forms: self.forms, procedure, remarks: Vec::new() };
        let (body, shared) =
            inner.for_block(&body, Around::default(), &|id| outlives.get(id) == Some(&true) || Some(id) == result)?;
        inner.procedure.body = body;
        inner.place_arrays(&shared);
        inner.explain(&mut Vec::new());
        let Scheduler { procedure, remarks, .. } = inner;
        self.remarks.extend(remarks);
        self.module.procedures.push(ir::Procedure {
            name: format!("{}_vector", procedure.name),
            has_lanes: false,
            linkage: ir::Linkage::Internal,
            ..procedure
        });
        let index_of_form = self.module.procedures.len() - 1;
        self.module.settle(index_of_form);
        self.forms.insert(index, Some(index_of_form));
        Some(index_of_form)
    }
}
