//! Makes one kernel of a loop nest, or of statements that run in order.

use itertools::Itertools;

use super::gang::{Around, barrier};
use super::nest::Nest;
use super::verdict::Role;
use super::{Context, Launch, Live, Scheduler, each_expr_mut, perform};
use crate::ir::{
    BinaryOp, Branch, Counted, Expr, ExprKind, INDEX, Shape, Source, Stmt, StmtKind, Storage, Supply, Team, Type,
    Unroll, VarId, Variable, reduction_of,
};
use crate::manifest::Copies;

/// The threads of a block whose gang has loops for them, and of one that is all the grid.
const GANG_THREADS: &str = "128";
const LONE_GANG_THREADS: &str = "512";

/// The statements before and after a kernel's nest.
#[derive(Default)]
struct Frame {
    before: Vec<Stmt>,
    after: Vec<Stmt>,
    /// Each variable of which the threads now have copies, with the one that has its value on entry.
    outer: Vec<(VarId, VarId)>,
    /// The arrays that each gang begins with a copy of, with their originals.
    filled: Vec<(VarId, VarId)>,
}

impl Scheduler<'_> {
    /// Makes a parameter that stands for the same host data as a variable.
    fn twin(&mut self, of: &Variable, suffix: &str, storage: Storage) -> VarId {
        let is_reduction = storage == Storage::Reduction;
        self.add(Variable {
            name: format!("{}_{suffix}", of.name),
            storage,
            written: false,
            optional: of.optional && !is_reduction,
            dynamic: of.dynamic && !is_reduction,
            ..of.clone()
        })
    }

    /// Turns a scalar into a local, and gives what it was.
    fn localise(&mut self, id: VarId, frame: &mut Frame) -> Variable {
        let was = self.procedure.variables[id].clone();
        if was.source.is_some() {
            frame.outer.push((id, self.twin(&was, "first", was.storage)));
            self.procedure.variables[id] = Variable::new(&was.name, was.ty, Storage::Local, Shape::Scalar);
        }
        was
    }

    /// `prologue` only sets temporaries, and every thread runs it.
    pub(super) fn parallel(&mut self, mut prologue: Vec<Stmt>, mut nest: Nest, context: &Context) -> Launch {
        let mut launch = Launch { gangs: context.gangs.clone(), ..Launch::default() };
        let bounds = nest.loops.iter().map(|it| self.host_bounds(&it.counted)).collect::<Option<Vec<_>>>();
        let (span, mut frame) =
            (nest.loops.iter().map(|it| it.span).min_by_key(|span| span.lo).unwrap_or_default(), Frame::default());
        for counter in nest.counters() {
            self.localise(counter.variable, &mut frame);
        }
        let last = self.give_roles(&nest, &mut frame, span);
        self.privatise_arrays(&nest, context, &mut frame);
        self.warn_of_races(&nest);
        let to_outer = &mut |expr: &mut Expr| {
            if let Some(&(_, outer)) = frame.outer.iter().find(|(id, _)| expr.variable() == Some(*id)) {
                expr.kind = ExprKind::Variable(outer);
            }
        };
        each_expr_mut(&mut prologue, to_outer);
        for Counted { first, last, step, .. } in nest.loops.iter_mut().map(|it| &mut it.counted) {
            [first, last, step].into_iter().for_each(|bound| bound.each_mut(to_outer));
        }
        nest.body.extend(self.keep_last(&nest, last, span));
        let is_unrolled = nest.any(|it| Unroll::trips_each(it.unroll) > 1);
        let (work, shared) = match self.by_gangs(&nest, &mut frame, span) {
            Some((body, shared)) => {
                nest.loops.iter().for_each(|member| self.remark(member, "gang (blockIdx%x)"));
                let width = self.lanes_asked(&nest.body, context);
                launch.block[0] = Some(width.unwrap_or(GANG_THREADS.into()));
                launch.gangs = launch
                    .gangs
                    .or(bounds.map(|all| all.iter().map(|it| format!("cufo_trips({})", it.join(", "))).join(" * ")));
                (StmtKind::Share { team: Team::Gangs, counters: nest.counters(), body }, shared)
            }
            None => {
                for &(copy, original) in &frame.filled {
                    frame.before.push(perform(
                        "fill_from",
                        vec![self.variable(copy), self.variable(original), Expr::logical(false)],
                        span,
                    ));
                }
                (self.by_threads(nest, bounds, context, &mut launch, span), Vec::new())
            }
        };
        self.procedure.body = [prologue, frame.before, vec![Stmt { kind: work, span }], frame.after].concat();
        self.procedure.span = span;
        self.place_arrays(&shared);
        // Shares and private arrays take memory by the block, so those kernels get no more blocks than fit at once.
        let limits_grid =
            |it: &Variable| it.storage == Storage::Reduction || matches!(it.supply(), Some(Supply::Copies(_)));
        self.procedure.one_trip_each = launch.gangs.is_none()
            && !launch.loops.is_empty()
            && !is_unrolled
            && !self.procedure.variables.iter().any(limits_grid);
        launch
    }

    /// Gives the scalars whose last values are kept, each with the parameter for that.
    fn give_roles(&mut self, nest: &Nest, frame: &mut Frame, span: crate::source::Span) -> Vec<(VarId, VarId)> {
        let mut last = Vec::new();
        for &(id, role) in &nest.roles {
            let was = self.procedure.variables[id].clone();
            let identity = |operation| Expr::new(ExprKind::Identity(operation), was.ty);
            match role {
                _ if was.source.is_none() => {}
                Role::Reduced(operation) if was.shape.rank() > 0 => {
                    self.remark_reduction(span, id, operation);
                    let total = self.twin(&was, "total", was.storage);
                    let (store, start) = self.own_copy(id, Copies::Folded);
                    frame
                        .before
                        .extend([start, perform("fill_with", vec![self.variable(id), identity(operation)], span)]);
                    let operation = Expr::new(ExprKind::Operation(operation), Type::Unknown);
                    frame.after.push(perform(
                        "sync_fold_copies",
                        vec![self.variable(total), self.variable(store), operation],
                        span,
                    ));
                }
                Role::Reduced(operation) => {
                    self.remark_reduction(span, id, operation);
                    self.localise(id, frame);
                    let total = self.twin(&was, "total", Storage::Reduction);
                    frame.before.push(self.assign(id, identity(operation), span));
                    frame.after.push(Stmt { kind: StmtKind::Reduce { operation, partial: id, total }, span });
                }
                Role::Shared => self.procedure.variables[id].storage = Storage::Reference,
                Role::Private | Role::Last => {
                    let is_read_first = super::is_exposed(self.module, &self.procedure, &nest.body, id, &|_| false);
                    self.localise(id, frame);
                    let first = frame.outer.last().filter(|_| is_read_first).map(|&(_, first)| self.variable(first));
                    frame.before.extend(first.map(|first| self.assign(id, first, span)));
                    last.extend((role == Role::Last).then(|| (id, self.twin(&was, "last", Storage::Reference))));
                }
            }
        }
        last
    }

    fn keep_last(&self, nest: &Nest, last: Vec<(VarId, VarId)>, span: crate::source::Span) -> Option<Stmt> {
        let body: Vec<_> = last.into_iter().map(|(id, kept)| self.assign(kept, self.variable(id), span)).collect();
        let tests = nest.counters().into_iter().map(|Counted { variable, last, step, .. }| {
            let left = Expr::builtin(
                "trips",
                [self.variable(variable), last, step].map(|it| it.convert(Type::Integer(8))).into(),
                Type::Integer(8),
            );
            Expr::binary(BinaryOp::Eq, left, Expr::int(1, Type::Integer(8)))
        });
        let condition = tests.reduce(|a, b| Expr::binary(BinaryOp::And, a, b)).filter(|_| !body.is_empty())?;
        Some(Stmt { kind: StmtKind::If(vec![Branch { condition, body, span }], Vec::new()), span })
    }

    /// The construct's private arrays are one for all, until gangs write them.
    fn privatise_arrays(&mut self, nest: &Nest, context: &Context, frame: &mut Frame) {
        if !nest.any(|it| it.gang) && nest.any(|it| it.vector || it.worker || !it.directed) {
            return;
        }
        let written = self.module.written_by(&nest.body);
        for &(id, has_value) in context
            .private_arrays
            .iter()
            .filter(|(id, _)| written.contains(id) && nest.roles.iter().all(|(it, _)| it != id))
        {
            let was = self.procedure.variables[id].clone();
            frame.filled.extend(has_value.then(|| (id, self.twin(&was, "first", Storage::Reference))));
            let source = was.source.map(|source| Source { supply: Supply::Private, ..source });
            let dynamic = was.shape.has_strides();
            self.procedure.variables[id] =
                Variable { source, dynamic, ..Variable::new(was.name, was.ty, Storage::Local, was.shape) };
        }
    }

    /// The nest's body for a block, if it has loops that suit the threads better than the nest's own do.
    fn by_gangs(
        &mut self,
        nest: &Nest,
        frame: &mut Frame,
        span: crate::source::Span,
    ) -> Option<(Vec<Stmt>, Vec<VarId>)> {
        let reduced = nest
            .roles
            .iter()
            .filter_map(|&(id, role)| if let Role::Reduced(operation) = role { Some((id, operation)) } else { None });
        let (partials, others): (Vec<_>, Vec<_>) =
            reduced.partition(|&(id, operation)| reduction_of(&nest.body, id) == Some(operation));
        if nest.any(|it| it.vector)
            || partials.iter().chain(&others).any(|&(id, _)| self.procedure.variables[id].shape.rank() > 0)
        {
            return None;
        }
        let (counters, partials) =
            (nest.counters().iter().map(|it| it.variable).collect_vec(), partials.iter().map(|it| it.0).collect_vec());
        let around = Around { counters: &counters, is_gang_only: nest.any(|it| it.gang), partials: &partials };
        let (body, mut shared) = self.for_block(&nest.body, around, &|id| others.iter().any(|it| it.0 == id))?;
        // All threads of a block hold the same share of these, which must count once.
        for (id, operation) in others {
            let identity = Expr::new(ExprKind::Identity(operation), self.procedure.variables[id].ty);
            let share =
                Expr::select(Expr::builtin("is_leader", Vec::new(), Type::LOGICAL), self.variable(id), identity);
            frame.after.insert(0, self.assign(id, share, span));
        }
        for &(copy, original) in &frame.filled {
            frame.before.extend([
                perform("fill_from", vec![self.variable(copy), self.variable(original), Expr::logical(true)], span),
                barrier(span),
            ]);
            shared.push(copy);
        }
        Some((body, shared))
    }

    /// The threads that the user wants for the loops within a gang.
    fn lanes_asked(&self, body: &[Stmt], context: &Context) -> Option<String> {
        let mut widths = Vec::new();
        for stmt in body {
            stmt.each(&mut |stmt| {
                widths.extend(super::Loop::of(stmt).filter(|it| it.hints.vector).and_then(|it| it.hints.width))
            });
        }
        widths.first().map(|&span| context.cooked.text(span).into()).or(context.lanes.clone())
    }

    fn by_threads(
        &mut self,
        nest: Nest,
        bounds: Option<Vec<[String; 3]>>,
        context: &Context,
        launch: &mut Launch,
        span: crate::source::Span,
    ) -> StmtKind {
        let counters = nest.counters();
        if let Some(staged) = self.stage(&counters, &nest.body) {
            nest.loops.iter().for_each(|member| self.remark(member, "gang, vector, in tiles"));
            return staged.over_tiles(Some(Team::Gangs), span);
        }
        let text = |span| context.cooked.text(span).to_owned();
        launch.gangs = launch.gangs.take().or_else(|| {
            nest.loops
                .iter()
                .filter_map(|it| it.hints.gangs)
                .exactly_one()
                .ok()
                .filter(|_| counters.len() == 1)
                .map(text)
        });
        // A share that is not just folded into shows how many there are, and the user has asked for one to a gang.
        let counts_shares = |&(id, role): &(VarId, Role)| {
            matches!(role, Role::Reduced(_)) && crate::ir::reduction_of(&nest.body, id).is_none()
        };
        let is_one_to_a_gang = launch.gangs.is_some()
            && nest.any(|it| it.gang)
            && !nest.any(|it| it.vector || it.worker)
            && nest.roles.iter().any(counts_shares);
        let width = |axis: usize| {
            if is_one_to_a_gang {
                return Some("1".into());
            }
            nest.loops[axis].hints.width.map(text).or([&context.lanes, &context.workers, &None][axis].clone())
        };
        let Some(bounds) = bounds.filter(|all| all.len() <= 3) else {
            nest.loops.iter().for_each(|member| self.remark(member, "gang, vector (blockIdx%x, threadIdx%x)"));
            launch.block[0] = width(0);
            return StmtKind::Share { team: Team::Threads, counters, body: nest.body };
        };
        (0..bounds.len()).for_each(|axis| launch.block[axis] = width(axis));
        let mut body = nest.body;
        for (axis, (member, [first, last, step])) in nest.loops.iter().zip(bounds).enumerate() {
            let (variable, unroll, letter) =
                (member.counted.variable, Unroll::trips_each(member.hints.unroll), ["x", "y", "z"][axis]);
            let size = launch.block[axis].as_ref().map(|size| format!("({size})")).unwrap_or_default();
            let unrolled = if unroll > 1 { format!(", {unroll} trips to a thread") } else { String::new() };
            self.remark(member, &format!("gang, vector{size} (blockIdx%{letter}, threadIdx%{letter}){unrolled}"));
            let bounds = self.add(Variable::new(
                format!(
                    "{}_loop",
                    if self.procedure.variables[variable].ty == INDEX { letter } else { self.name(variable) }
                ),
                Type::Integer(8),
                Storage::Loop,
                Shape::Scalar,
            ));
            launch.loops.push([first, last, step, unroll.to_string()]);
            let step = member.counted.step.integer().filter(|&step| i32::try_from(step).is_ok());
            body = vec![Stmt {
                kind: StmtKind::Parallel { variable, bounds, axis, step, unroll, body },
                span: member.span,
            }];
        }
        body.remove(0).kind
    }

    /// One gang runs the statements. Gives whether its threads share any loop.
    pub(super) fn serial(&mut self, mut body: Vec<Stmt>, context: &Context, live: Live) -> (Launch, bool) {
        let (span, mut frame) = (self.procedure.span, Frame::default());
        let written = self.module.written_by(&body).into_iter().unique();
        for id in written.filter(|&id| self.procedure.variables[id].supply() == Some(Supply::Travelling)).collect_vec()
        {
            if super::verdict::is_atomic(&body, id) {
                self.procedure.variables[id].storage = Storage::Reference;
                continue;
            }
            let is_read_first = super::is_exposed(self.module, &self.procedure, &body, id, live);
            let was = self.localise(id, &mut frame);
            let first = frame.outer.last().filter(|_| is_read_first).map(|&(_, first)| self.variable(first));
            frame.before.extend(first.map(|first| self.assign(id, first, span)));
            if live(id) {
                let kept = self.twin(&was, "last", Storage::Reference);
                frame.after.push(self.assign(kept, self.variable(id), span));
            }
        }
        body = [frame.before, body, frame.after].concat();
        let in_memory: Vec<_> = self.procedure.variables.iter().map(|it| it.storage == Storage::Reference).collect();
        let shared = (!context.is_serial)
            .then(|| self.for_block(&body, Around::default(), &|id| in_memory.get(id) == Some(&true)))
            .flatten();
        let threads = shared.as_ref().map(|_| self.lanes_asked(&body, context).unwrap_or(LONE_GANG_THREADS.into()));
        let launch =
            Launch { gangs: Some("1".into()), block: [threads.or(Some("1".into())), None, None], ..Launch::default() };
        let has_lanes = shared.is_some();
        let (body, arrays) = shared.unwrap_or((body, Vec::new()));
        self.procedure.body = body;
        self.place_arrays(&arrays);
        (launch, has_lanes)
    }
}
