//! Makes drafts part of the plan, and gathers the scalars and the data that they use.

use super::*;

impl<'a> Planner<'_, 'a> {
    pub(super) fn adopt(&mut self, drafts: Vec<Draft<'a>>) -> Vec<Step<'a>> {
        let step = |draft| match draft {
            Draft::Kernels(trial) => self.adopt_kernels(*trial),
            Draft::Host(stmt, used) => {
                self.adopt_scalars(used, 1);
                Step::Host(stmt)
            }
            Draft::Control(name, arms, remarks) => {
                self.plan.remarks.extend(remarks);
                let arm = |(head, used, drafts): (&'a Head, _, _)| Arm {
                    head,
                    fetched: self.adopt_scalars(used, head.counters().len()),
                    steps: self.adopt(drafts),
                };
                Step::Control(name, arms.into_iter().map(arm).collect())
            }
        };
        drafts.into_iter().map(step).collect()
    }

    /// Notes what a step of the host uses, of which it sets the first `written`, and gives what it must fetch.
    fn adopt_scalars(&mut self, used: Vec<Expr>, written: usize) -> Vec<Expr> {
        let (held, fetched): (Vec<_>, Vec<_>) = used.into_iter().partition(|it| self.region.travels(self.program, it));
        for (position, expr) in held.iter().enumerate() {
            if let Some(symbol) = expr.whole() {
                let scalar = self.scalar(symbol, expr.span);
                (scalar.travels, scalar.written) = (true, scalar.written.or((position < written).then_some(expr.span)));
            }
        }
        fetched
    }

    fn scalar(&mut self, symbol: SymbolId, span: Span) -> &mut Scalar {
        let scalars = &mut self.plan.scalars;
        let at = scalars.iter().position(|it| it.symbol == symbol).unwrap_or_else(|| {
            scalars.push(Scalar {
                symbol,
                text: self.program.cooked.text(span).into(),
                span,
                written: None,
                travels: false,
                reduced: false,
            });
            scalars.len() - 1
        });
        &mut scalars[at]
    }

    fn adopt_kernels(&mut self, Trial { scheduled, written, needs_device }: Trial) -> Step<'a> {
        let travelling = |it: &Variable| it.source.as_ref().filter(|it| it.supply == Supply::Travelling)?.symbol;
        for (id, variable) in scheduled.variables.iter().enumerate() {
            if let Some(symbol) = travelling(variable) {
                let (scalar, set) = (self.scalar(symbol, variable.span), written.iter().find(|(it, _)| *it == id));
                // The host reads the bounds of loops, which no kernel need take.
                (scalar.travels, scalar.written) =
                    (scalar.travels || set.is_none(), scalar.written.or(set.map(|&(_, span)| span)));
            }
        }
        let (first, mut steps) = (self.device.module.procedures.len(), Vec::new());
        for phase in scheduled.phases {
            steps.push(match phase {
                Phase::Allocate(name, bounds) => Step::Allocate(name, bounds),
                Phase::Kernel(procedure, launch) => {
                    self.device.module.procedures.push(*procedure);
                    Step::Launch(self.device.module.procedures.len() - 1, launch)
                }
            });
        }
        self.device.settle(self.program, first);
        let kernels = self.device.module.procedures[first..].iter();
        let parameters =
            kernels.flat_map(|kernel| kernel.parameters.iter().map(|&id| kernel.variables[id].clone())).collect_vec();
        for variable in parameters {
            if let Some(symbol) = travelling(&variable) {
                let scalar = self.scalar(symbol, variable.span);
                (scalar.travels, scalar.reduced) = (true, scalar.reduced || variable.storage == Storage::Reduction);
            } else if variable.source.as_ref().is_some_and(|it| it.supply == Supply::Present && it.symbol.is_some()) {
                let spelling = self.program.cooked.spelling(variable.span);
                let is_same = |it: &Variable| self.program.cooked.spelling(it.span) == spelling;
                let found = scheduled.reaches.iter().find(|(id, _)| is_same(&scheduled.variables[*id]));
                let reach = found.and_then(|(_, reach)| reach.clone());
                match self.plan.data.iter_mut().find(|it| is_same(&it.variable)) {
                    Some(known) => {
                        known.variable.written |= variable.written;
                        known.reach = known.reach.take().zip(reach).map(|(a, b)| a.with(b));
                    }
                    None => self.plan.data.push(Used { variable, reach }),
                }
            }
        }
        self.plan.remarks.extend(scheduled.remarks);
        self.plan.needs_device |= needs_device;
        Step::Holding(scheduled.held, steps)
    }
}
