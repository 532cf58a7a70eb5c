//! Tells the user what became of each loop.

use super::access::{Step, accesses};
use super::nest::{Member, Nest};
use super::{Loop, Scheduler, each_stmt_mut};
use crate::ir::{Comment, Order, Reduction, StmtKind, Storage, VarId};
use crate::source::Span;

pub struct Remark {
    pub span: Span,
    pub text: String,
    /// Whether the user should hear of it without asking.
    pub is_warning: bool,
}

impl Scheduler<'_> {
    pub(super) fn say(&mut self, span: Span, text: String) {
        self.remarks.push(Remark { span, text, is_warning: false });
    }

    pub(super) fn remark(&mut self, member: &Member, schedule: &str) {
        let subject = match member.hints.written {
            true => format!("the loop over `{}`", self.name(member.counted.variable)),
            false if member.hints.gang => "what every gang repeats".into(),
            false => "a loop over elements".into(),
        };
        self.say(member.span, format!("{subject} is parallel: {schedule}"));
    }

    pub(super) fn remark_reduction(&mut self, span: Span, id: VarId, operation: Reduction) {
        let variable = &self.procedure.variables[id];
        if variable.span != Span::default() {
            self.say(span, format!("reduction({}:{})", operation.spelling(), variable.name));
        }
    }

    /// Says why a loop runs in order. `is_passed_over` is for one that nothing around it runs in parallel for.
    pub(super) fn remark_order(&mut self, subject: Loop, obstacle: &str, is_passed_over: bool) {
        if subject.hints.written {
            let text = format!("the loop over `{}` runs in order: {obstacle}", self.name(subject.variable));
            let is_warning = is_passed_over && subject.hints.order == Order::Free;
            self.remarks.push(Remark { span: subject.span, text, is_warning });
        }
    }

    /// Accounts for the loops that are left in the finished procedure, but those at `explained`,
    /// and drops the `cache` directives that are.
    pub(super) fn explain(&mut self, explained: &mut Vec<Span>) {
        let mut body = std::mem::take(&mut self.procedure.body);
        let mut loops = Vec::new();
        body.iter().for_each(|stmt| stmt.each(&mut |stmt| loops.extend(Loop::of(stmt).filter(|it| it.hints.written))));
        for subject in loops.into_iter().filter(|it| !explained.contains(&it.span)).collect::<Vec<_>>() {
            match self.nest(subject, &[], &|_| false).map(|nest| self.trips(&nest)) {
                Ok(Some(..=super::phases::MOST_IDLE_TRIPS)) => {
                    self.remark_order(subject, "its trips are too few to share out", false)
                }
                Ok(_) => self.remark_order(subject, "each thread makes all its trips", false),
                Err(obstacle) => self.remark_order(subject, &obstacle, false),
            }
            explained.push(subject.span);
        }
        each_stmt_mut(&mut body, &mut |stmt| {
            let Some(array) =
                super::cache::cached(stmt).map(|args| args[0].root().map(|id| &self.procedure.variables[id]))
            else {
                return;
            };
            // A private array is as near to its threads as it can be.
            if let Some(array) = array.filter(|it| matches!(it.storage, Storage::Reference | Storage::Global(_))) {
                let text = format!(
                    "`{}` is not staged in shared memory: that takes a small section of constant shape, which a vector loop only reads",
                    array.name
                );
                self.remarks.push(Remark { span: stmt.span, text, is_warning: true });
            }
            stmt.kind = StmtKind::Comment(Comment { text: "cache".into(), is_beside: false });
        });
        self.procedure.body = body;
    }

    /// Warns where the user calls a loop independent although all its trips change and read one place.
    pub(super) fn warn_of_races(&mut self, nest: &Nest) {
        let (all, mut changing) =
            (accesses(self.module, &self.procedure, &nest.body), self.module.written_by(&nest.body));
        changing.extend(nest.counters().iter().map(|it| it.variable));
        let is_steady = |step: &Step| match step {
            Step::Subscripts(all) => all.iter().all(|it| {
                it.is_some_and(|it| !it.any(|part| part.variable().is_some_and(|id| changing.contains(&id))))
            }),
            Step::Member(_) => true,
            Step::Unknown => false,
        };
        let is_shared =
            |id: VarId| nest.roles.iter().all(|(it, _)| *it != id) && !super::verdict::is_atomic(&nest.body, id);
        let stores = all
            .iter()
            .filter(|it| it.written && it.certain && !it.is_scalar() && it.variable.storage == Storage::Reference);
        let stores =
            stores.filter(|it| !it.path.is_empty() && it.path.iter().all(is_steady) && it.id.is_some_and(is_shared));
        let found: Vec<_> = stores
            .filter(|it| all.iter().any(|other| !other.written && other.id == it.id))
            .map(|it| (it.span, it.variable.name.clone()))
            .collect();
        for (span, name) in itertools::Itertools::unique_by(found.into_iter(), |(_, name)| name.clone()) {
            let text = format!(
                "trips that run side by side all change this element of `{name}`; it may need `private`, `reduction` or `atomic`"
            );
            self.remarks.push(Remark { span, text, is_warning: true });
        }
    }
}
