//! Decides whether a loop's trips can run side by side, and what that makes of the variables that it sets.

use itertools::Itertools;

use super::access::{Access, accesses, is_scalar};
use super::dependence::Prover;
use super::{Live, Loop, Scheduler, jumps, prints};
use crate::ir::{Flow, Order, Reduction, Stmt, StmtKind, Storage, VarId, reduction_of};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Reduced(Reduction),
    Private,
    /// Private, and the last trip's value is kept.
    Last,
    /// Some trips store into the one variable, and none reads it.
    Shared,
}

/// Why a loop runs in order.
pub type Obstacle = String;

impl Scheduler<'_> {
    /// `reductions` are those that the constructs around the loop declare.
    pub(super) fn verdict(
        &self,
        subject: Loop,
        reductions: &[(VarId, Reduction)],
        live: Live,
    ) -> Result<Vec<(VarId, Role)>, Obstacle> {
        if subject.hints.order == Order::Kept {
            return Err("a directive says so".into());
        } else if jumps(subject.body, false) {
            return Err("it may be left early".into());
        }
        let is_trusted = subject.hints.order == Order::Free;
        if !is_trusted && prints(self.module, subject.body) {
            return Err("it prints".into());
        } else if !is_trusted && live(subject.variable) {
            return Err(format!("`{}` is needed after it", self.name(subject.variable)));
        }
        let all = accesses(self.module, &self.procedure, subject.body);
        let (mut private, mut counters) = (subject.hints.private.clone(), Vec::new());
        let mut declared = [&subject.hints.reductions, reductions].concat();
        for stmt in subject.body {
            stmt.each(&mut |stmt| {
                if let StmtKind::Do { variable, hints, .. } = &stmt.kind {
                    counters.push(*variable);
                    private.extend(hints.iter().flat_map(|hints| &hints.private));
                }
            });
        }
        // An inner loop's reduction of an array covers this loop too, if nothing else here uses the array.
        let arrays = all.iter().filter(|it| it.written && !it.is_scalar()).filter_map(|it| it.id).unique();
        declared.extend(
            arrays
                .filter(|&id| declares(subject.body, id))
                .filter_map(|id| Some((id, reduction_of(subject.body, id)?))),
        );
        let is_own = |it: &Access| {
            let is_local = matches!(it.variable.storage, Storage::Local | Storage::Heap)
                && !it.variable.pointer
                && it.variable.source.is_none();
            !it.indirect
                && it.id.is_some_and(|id| {
                    private.contains(&id) || (is_local && !it.is_scalar() && subject.hints.own.contains(&id))
                })
        };
        let shared: Vec<_> = all.iter().filter(|it| !is_own(it)).collect();
        let stated = |id: VarId| declared.iter().find(|(it, _)| *it == id).map(|&(_, operation)| operation);
        let mut roles = Vec::new();
        let written = shared.iter().filter(|it| it.written && (it.is_scalar() || it.id.and_then(stated).is_some()));
        for id in written.filter_map(|it| it.id).chain(counters).filter(|id| !private.contains(id)).unique() {
            let role = match stated(id) {
                Some(operation) => Role::Reduced(operation),
                None => self.role(subject, id, live)?,
            };
            roles.push((id, role));
        }
        if !is_trusted {
            let data: Vec<_> = shared
                .into_iter()
                .filter(|it| (!it.is_scalar() || it.pointed) && it.id.and_then(stated).is_none())
                .collect();
            self.prove(subject, &data)?;
        }
        Ok(roles)
    }

    fn role(&self, subject: Loop, id: VarId, live: Live) -> Result<Role, Obstacle> {
        let (name, body, is_trusted) = (self.name(id), subject.body, subject.hints.order == Order::Free);
        if is_atomic(body, id) {
            return if is_trusted { Ok(Role::Shared) } else { Err(format!("its trips all update `{name}`")) };
        } else if let Some(operation) =
            reduction_of(body, id).filter(|_| self.procedure.variables[id].ty.kind().is_some())
        {
            return Ok(Role::Reduced(operation));
        }
        let flows = Flow::of_parts(self.module, body, id, self.procedure.variables[id].ty);
        let is_set = flows.iter().all(|flow| flow.set_at_end) && !jumps(body, true);
        match (flows.iter().any(|it| it.carried.is_some()), flows.iter().any(|it| it.unsure.is_some())) {
            (true, _) => Err(format!("`{name}` carries a value from one trip to the next")),
            (_, true) if !is_trusted => Err(format!("`{name}` may carry a value from one trip to the next")),
            _ if !live(id) => Ok(Role::Private),
            (_, false) if is_set && is_scalar(&self.procedure.variables[id]) && flows.len() == 1 => Ok(Role::Last),
            _ if flows.iter().all(|it| !it.read) && (is_trusted || has_one_value(body, id)) => Ok(Role::Shared),
            _ if is_trusted && counts(body, id) => Ok(Role::Private),
            _ => Err(format!("the last value of `{name}` is needed after it")),
        }
    }

    fn prove(&self, subject: Loop, data: &[&Access]) -> Result<(), Obstacle> {
        let mut prover = Prover::new(self.module, subject);
        for (store, other) in itertools::iproduct!(data.iter().filter(|it| it.written), data) {
            let [first, second] = [store, other].map(|it| &it.variable.name);
            if store.id.is_some() && store.id == other.id {
                if !store.is_scalar() && !prover.are_apart(store, other) {
                    return Err(format!("different trips may use the same part of `{first}`"));
                }
            } else if store.may_alias(other) {
                return Err(match first == second {
                    true => format!("different trips may use the same part of `{first}`"),
                    false => format!("`{first}` and `{second}` may be the same data"),
                });
            }
        }
        Ok(())
    }
}

fn any(body: &[Stmt], test: impl Fn(&Stmt) -> bool) -> bool {
    let mut found = false;
    body.iter().for_each(|stmt| stmt.each(&mut |stmt| found |= test(stmt)));
    found
}

fn declares(body: &[Stmt], id: VarId) -> bool {
    any(body, |stmt| Loop::of(stmt).is_some_and(|it| it.hints.reductions.iter().any(|(it, _)| *it == id)))
}

fn counts(body: &[Stmt], id: VarId) -> bool {
    any(body, |stmt| matches!(stmt.kind, StmtKind::Do { variable, .. } if variable == id))
}

pub(super) fn is_atomic(body: &[Stmt], id: VarId) -> bool {
    let mut found = false;
    for stmt in body {
        stmt.each_expr(&mut |expr| {
            found |=
                expr.builtin_name().is_some_and(|it| it.starts_with("atomic")) && expr.parts().0[0].root() == Some(id)
        });
    }
    found
}

/// Whether the statements only ever set a variable to one constant.
fn has_one_value(body: &[Stmt], id: VarId) -> bool {
    let mut values = Vec::new();
    for stmt in body {
        stmt.each(&mut |stmt| match &stmt.kind {
            StmtKind::Assign(target, value) if target.root() == Some(id) => values.push(value),
            _ => {}
        });
    }
    values.iter().all_equal()
        && values.first().is_some_and(|value| matches!(value.kind, crate::ir::ExprKind::Literal(_)))
}
