//! What each procedure does to its data and to other threads, through all that it calls.
//!
//! The tuned form rests on this, so it goes by what the code does and not by `intent`.

use rustc_hash::FxHashSet;

use super::*;

/// Whether a builtin makes a thread wait for others.
fn waits(builtin: &str) -> bool {
    let starts = ["sync", "cufo_sync", "__shfl", "ballot", "all_", "allthreads", "any", "activemask", "match_"];
    starts.iter().any(|start| builtin.starts_with(start))
}

/// How many of a builtin's first arguments it stores into.
pub fn stored_arguments(builtin: &str) -> usize {
    match builtin {
        "move_alloc" | "atomic_replace" => 2,
        "atomic_read" => 0,
        "fill_with" | "fill_from" | "sync_broadcast" | "sync_fold_copies" => 1,
        "allocate" | "deallocate" | "reserve" | "point" | "nullify" | "assign_deeply" | "assign_result" => 1,
        "transfer_bytes" | "pipelinememcpyasync" => 1,
        _ => usize::from(builtin.starts_with("atomic")),
    }
}

impl Module {
    /// The arguments of a call, each with the callee's parameter.
    fn arguments<'e>(&'e self, callee: usize, args: &'e [Expr]) -> impl Iterator<Item = (&'e Expr, &'e Variable)> {
        let callee = &self.procedures[callee];
        args.iter().zip(callee.parameters.iter().map(|&id| &callee.variables[id]))
    }

    /// The variables that an expression itself, not counting its operands, may store into.
    pub fn stores(&self, expr: &Expr) -> Vec<VarId> {
        match &expr.kind {
            ExprKind::Builtin(name, args) => args.iter().take(stored_arguments(name)).filter_map(Expr::root).collect(),
            ExprKind::Call(callee, args) => {
                let written =
                    self.arguments(*callee, args).filter(|(_, it)| it.written && it.storage == Storage::Reference);
                written.filter_map(|(arg, _)| arg.root()).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The variables that these statements may store into.
    pub fn written_by(&self, body: &[Stmt]) -> Vec<VarId> {
        let mut written = Vec::new();
        for stmt in body {
            stmt.each(&mut |stmt| match &stmt.kind {
                StmtKind::Assign(target, _) => written.extend(target.root()),
                StmtKind::Do { variable, .. } | StmtKind::Parallel { variable, .. } => written.push(*variable),
                StmtKind::Share { .. } => written.extend(stmt.own_variables()),
                StmtKind::Reduce { total, .. } => written.push(*total),
                _ => {}
            });
            stmt.each_expr(&mut |expr| written.extend(self.stores(expr)));
        }
        written
    }

    /// Whether a procedure, or one that it calls, is such a one.
    fn reaches(&self, first: &Procedure, is_such: impl Fn(&Procedure) -> bool) -> bool {
        let (mut waiting, mut seen) = (vec![first], FxHashSet::default());
        while let Some(procedure) = waiting.pop() {
            if is_such(procedure) {
                return true;
            }
            procedure.each_expr(&mut |expr| match expr.kind {
                ExprKind::Call(callee, _) if seen.insert(callee) => waiting.push(&self.procedures[callee]),
                _ => {}
            });
        }
        false
    }

    /// Whether a kernel hands on a whole array that no launch sees, whose bounds may then need 64 bits.
    pub fn hands_on_unseen_array(&self, kernel: &Procedure) -> bool {
        let is_unseen = |expr: &Expr| matches!(expr.kind, ExprKind::Described(_) | ExprKind::Reshaped(..));
        self.reaches(kernel, |procedure| {
            let mut whole_uses = 0;
            procedure.each_expr(&mut |expr| match &expr.kind {
                ExprKind::Element(array, _) | ExprKind::Bound(_, array, _) if is_unseen(array) => whole_uses -= 1,
                _ => whole_uses += i32::from(is_unseen(expr)),
            });
            whole_uses > 0
        })
    }

    pub fn find_listeners(&mut self) {
        for index in 0..self.procedures.len() {
            self.procedures[index].listens =
                self.procedures[index].is_kernel && self.may_listen(&self.procedures[index]);
        }
    }

    /// Whether a kernel has the means to take data from another kernel or from the host while it runs.
    fn may_listen(&self, kernel: &Procedure) -> bool {
        self.reaches(kernel, |procedure| {
            let is_watched =
                |it: &Variable| it.volatile && matches!(it.storage, Storage::Reference | Storage::Global(_));
            let mut listens = procedure.variables.iter().any(is_watched);
            procedure.each_expr(&mut |expr| {
                listens |= matches!(expr.kind, ExprKind::Builtin("threadfence" | "threadfence_system" | "__ldcg", _));
            });
            listens
        })
    }

    /// Works out the effects of the procedures from index `first` on; those before it are settled.
    pub fn settle(&mut self, first: usize) {
        while (first..self.procedures.len()).fold(false, |changed, index| self.update(index) | changed) {}
    }

    /// Returns whether anything new was learnt.
    fn update(&mut self, index: usize) -> bool {
        let procedure = &self.procedures[index];
        let mut known = Effects::of(procedure);
        let before = known.facts();
        self.written_by(&procedure.body).into_iter().for_each(|id| known.variables[id].written = true);
        procedure.each_expr(&mut |expr| match &expr.kind {
            ExprKind::Described(_) | ExprKind::Target(_) | ExprKind::Pointee(_) => known.follows_addresses = true,
            ExprKind::Builtin(name, args) => known.add_builtin(name, args),
            ExprKind::Call(callee, args) => known.add_call(self, *callee, args),
            _ => {}
        });
        known.synchronizes |= procedure.body.iter().any(|stmt| matches!(stmt.kind, StmtKind::Reduce { .. }));
        known.watches_memory |= procedure.variables.iter().any(|variable| variable.volatile);
        let changed = known.facts() != before;
        let procedure = &mut self.procedures[index];
        Effects {
            variables: procedure.variables,
            synchronizes: procedure.synchronizes,
            watches_memory: procedure.watches_memory,
            communicates: procedure.communicates,
            follows_addresses: procedure.follows_addresses,
            cooperative: procedure.cooperative,
        } = known;
        changed
    }
}

/// The fields of a procedure that its effects are kept in.
struct Effects {
    variables: Vec<Variable>,
    synchronizes: bool,
    watches_memory: bool,
    communicates: bool,
    follows_addresses: bool,
    cooperative: bool,
}

impl Effects {
    fn of(procedure: &Procedure) -> Self {
        let &Procedure { synchronizes, watches_memory, communicates, follows_addresses, cooperative, .. } = procedure;
        Self {
            variables: procedure.variables.clone(),
            synchronizes,
            watches_memory,
            communicates,
            follows_addresses,
            cooperative,
        }
    }

    fn facts(&self) -> (Vec<[bool; 4]>, [bool; 5]) {
        let variables = self.variables.iter().map(|it| [it.written, it.contiguous, it.pointer, it.rebound]);
        let &Self { synchronizes, watches_memory, communicates, follows_addresses, cooperative, .. } = self;
        (variables.collect(), [synchronizes, watches_memory, communicates, follows_addresses, cooperative])
    }

    fn add_builtin(&mut self, name: &str, args: &[Expr]) {
        self.synchronizes |= waits(name);
        self.communicates |= waits(name) || ["atomic", "threadfence", "__ldcg"].iter().any(|it| name.starts_with(it));
        self.watches_memory |= name.starts_with("atomic");
        self.cooperative |= name == "cufo_sync_grid";
        for arg in args.iter().take(stored_arguments(name)) {
            if let ExprKind::Handle(data) = &arg.kind {
                data.variable().into_iter().for_each(|id| self.variables[id].rebound = true);
            }
        }
    }

    fn add_call(&mut self, module: &Module, index: usize, args: &[Expr]) {
        let callee = &module.procedures[index];
        self.synchronizes |= callee.synchronizes;
        self.watches_memory |= callee.watches_memory;
        self.communicates |= callee.communicates;
        // A child runs beside its parent.
        self.follows_addresses |= callee.follows_addresses || callee.is_kernel;
        self.cooperative |= callee.cooperative;
        for (arg, parameter) in module.arguments(index, args) {
            let Some(root) = arg.root().map(|root| &mut self.variables[root]) else { continue };
            let is_whole = !arg.follows_address();
            root.contiguous |= is_whole && (parameter.contiguous || matches!(parameter.shape, Shape::Explicit(_)));
            root.pointer |= parameter.storage == Storage::Reference && (parameter.volatile || parameter.pointer);
            root.rebound |= is_whole && parameter.rebound;
        }
        for theirs in module.all_parameters(callee).skip(callee.parameters.len()).map(|id| &callee.variables[id]) {
            match self.variables.iter_mut().find(|ours| ours.storage == theirs.storage) {
                Some(ours) => {
                    ours.written |= theirs.written;
                    ours.contiguous |= theirs.contiguous;
                    ours.pointer |= theirs.volatile || theirs.pointer;
                }
                None => self.variables.push(theirs.clone()),
            }
        }
    }
}

impl Shape {
    pub fn bounds(&self) -> impl Iterator<Item = &Expr> {
        let (explicit, lowers): (&[_], &[_]) = match self {
            Self::Explicit(bounds) => (bounds, &[]),
            Self::Assumed(lowers) => (&[], lowers),
            _ => (&[], &[]),
        };
        explicit.iter().flat_map(|(lower, upper)| std::iter::once(lower).chain(upper)).chain(lowers)
    }
}

impl Procedure {
    /// Whether the tuned form may promise that only this parameter reaches its data.
    pub fn may_restrict(&self, variable: &Variable) -> bool {
        let exchanged = variable.written && self.communicates;
        !(variable.volatile || variable.pointer || self.listens)
            && (variable.steady || !(exchanged || self.follows_addresses))
    }
}
