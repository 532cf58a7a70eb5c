//! What each procedure does to its data and to other threads, through all that it calls.
//!
//! The tuned form rests on this, so it goes by what the code does and not by `intent`.

use super::*;

/// Whether a builtin makes a thread wait for others.
fn waits(builtin: &str) -> bool {
    ["sync", "__shfl", "ballot", "all", "any", "activemask"].iter().any(|start| builtin.starts_with(start))
}

impl Module {
    /// The variables that an expression itself, not counting its operands, may store into.
    pub fn stores<'e>(&'e self, expr: &'e Expr) -> Vec<VarId> {
        match &expr.kind {
            ExprKind::Builtin(name, args) if name.starts_with("atomic") || name.ends_with("allocate") => {
                args[0].root().into_iter().collect()
            }
            ExprKind::Call(callee, args) => {
                let parameters =
                    self.procedures[*callee].parameters.iter().map(|&id| &self.procedures[*callee].variables[id]);
                let written =
                    args.iter().zip(parameters).filter(|(_, it)| it.written && it.storage == Storage::Reference);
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
                StmtKind::Reduce { total, .. } => written.push(*total),
                _ => {}
            });
            stmt.each_expr(&mut |expr| written.extend(self.stores(expr)));
        }
        written
    }

    /// Works out the effects of the procedures from index `first` on; those before it are settled.
    pub fn settle(&mut self, first: usize) {
        while (first..self.procedures.len()).fold(false, |changed, index| self.update(index) | changed) {}
    }

    /// Returns whether anything new was learnt.
    fn update(&mut self, index: usize) -> bool {
        let procedure = &self.procedures[index];
        let mut variables = procedure.variables.clone();
        let (mut synchronizes, mut communicates, mut follows_addresses) = (false, false, false);
        self.written_by(&procedure.body).into_iter().for_each(|id| variables[id].written = true);
        let mut visit = |expr: &Expr| match &expr.kind {
            ExprKind::Described(_) => follows_addresses = true,
            ExprKind::Builtin(name, _) => {
                synchronizes |= waits(name);
                communicates |= waits(name) || name.starts_with("atomic") || name.starts_with("threadfence");
            }
            ExprKind::Call(callee, args) => {
                let callee = &self.procedures[*callee];
                synchronizes |= callee.synchronizes;
                communicates |= callee.communicates;
                follows_addresses |= callee.follows_addresses;
                for (arg, parameter) in args.iter().zip(callee.parameters.iter().map(|&id| &callee.variables[id])) {
                    if let Some(root) = arg.root() {
                        variables[root].contiguous |=
                            parameter.contiguous || matches!(parameter.shape, Shape::Explicit(_));
                        variables[root].pointer |=
                            parameter.storage == Storage::Reference && (parameter.volatile || parameter.pointer);
                    }
                }
                for id in self.all_parameters(callee).skip(callee.parameters.len()) {
                    let theirs = &callee.variables[id];
                    match variables.iter_mut().find(|ours| ours.storage == theirs.storage) {
                        Some(ours) => {
                            ours.written |= theirs.written;
                            ours.contiguous |= theirs.contiguous;
                            ours.pointer |= theirs.volatile || theirs.pointer;
                        }
                        None => variables.push(theirs.clone()),
                    }
                }
            }
            _ => {}
        };
        procedure.each_expr(&mut visit);
        synchronizes |= procedure.body.iter().any(|stmt| matches!(stmt.kind, StmtKind::Reduce { .. }));
        let facts = |variables: &[Variable]| {
            variables.iter().map(|it| (it.written, it.contiguous, it.pointer)).collect::<Vec<_>>()
        };
        let changed = facts(&variables) != facts(&procedure.variables)
            || (synchronizes, communicates) != (procedure.synchronizes, procedure.communicates)
            || follows_addresses != procedure.follows_addresses;
        let procedure = &mut self.procedures[index];
        (procedure.variables, procedure.synchronizes, procedure.communicates) = (variables, synchronizes, communicates);
        procedure.follows_addresses = follows_addresses;
        changed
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
        !(variable.volatile || variable.pointer || exchanged || self.follows_addresses)
    }
}
