//! Lowers and schedules some statements of a construct, without yet making them part of the plan.

use super::*;

impl<'a> Planner<'_, 'a> {
    pub(super) fn trial(&mut self, body: &'a [Stmt]) -> Option<Box<Trial>> {
        let (region, first) = (self.region, self.device.module.procedures.len());
        let span = body.first().zip(body.last()).map_or(region.span, |(first, last)| first.site.line.to(last.extent()));
        let line = body.first().filter(|_| body.len() == 1).map_or(region.span, |only| only.site.line);
        let unit = self.program[self.program.unit_scope(region.scope)].unit.map_or("", |unit| &unit.header.name.name);
        let name = format!("{unit}_{}", self.program.cooked.origin(line).line);
        let mut lowerer = Lowerer::new(self.program, self.device, Subject::Region(region.scope));
        (lowerer.acc, lowerer.span) = (Some(Directed::Construct(region)), line);
        let start = region.directive.filter(|_| line == region.span).map_or(line, |it| it.span);
        lowerer.procedure = ir::Procedure { name, span: start, is_kernel: true, ..ir::Procedure::default() };
        lowerer.procedure.body = lowerer.block(body, None);
        let clauses = region
            .directive
            .iter()
            .chain(&self.around)
            .flat_map(|it| &it.clauses)
            .filter(|it| it.key == Key::Reduction);
        let stated = clauses.flat_map(|clause| itertools::iproduct!(&clause.modifier, &clause.args));
        let reductions = stated
            .map(|(operator, arg)| lowerer.analyse(arg).and_then(|it| lowerer.reduced(operator, &it)))
            .collect::<Result<Vec<_>>>();
        let reductions = lowerer.program.problems.note(reductions).unwrap_or_default();
        lowerer.device.settle(lowerer.program, first);
        if lowerer.program.problems.has_errors() {
            return None;
        }
        let is_plain = |&&(id, operation, is_whole): &&_| {
            is_whole || ir::reduction_of(&lowerer.procedure.body, id) == Some(operation)
        };
        let reductions: Vec<_> =
            reductions.iter().filter(is_plain).map(|&(id, operation, _)| (id, operation)).collect();
        if region.kind == Kind::Parallel && !self.is_one_gang && !has_gang_loop(body) {
            let repeated = lowerer.repeat_for_gangs(region, &reductions, body.len() == region.body.len());
            lowerer.program.problems.note(repeated)?;
        }
        let (procedure, module) = (lowerer.procedure, &self.device.module);
        let mut written = Vec::new();
        for stmt in &procedure.body {
            stmt.each(&mut |stmt| {
                let own = ir::Stmt {
                    kind: if stmt.parts().1.is_empty() { stmt.kind.clone() } else { ir::StmtKind::Break },
                    span: stmt.span,
                };
                written.extend(
                    module.written_by(&[own]).into_iter().chain(stmt.own_variables()).map(|id| (id, stmt.span)),
                );
            });
        }
        let mut needs_device = procedure
            .variables
            .iter()
            .any(|it| it.supply() == Some(Supply::Device) || matches!(it.storage, Storage::Global(_)));
        for expr in flatten(body).into_iter().flat_map(Stmt::exprs) {
            expr.each(&mut |part| needs_device |= part.name().is_some_and(|it| self.is_for_device(&it.name)));
        }
        let needs: Vec<_> = procedure.variables.iter().map(|it| self.need(it, span)).collect();
        let private =
            procedure.variables.iter().enumerate().filter(|(_, it)| it.supply() == Some(Supply::Present)).filter_map(
                |(id, it)| {
                    let &(symbol, has_value) = region
                        .private
                        .iter()
                        .find(|(symbol, _)| it.source.as_ref().is_some_and(|it| it.symbol == Some(*symbol)))?;
                    let earlier = flatten(region.body).into_iter().filter(|stmt| stmt.site.line.lo < span.lo);
                    Some((
                        id,
                        has_value
                            || earlier.flat_map(Stmt::exprs).any(|expr| expr.mentions(&self.program[symbol].name)),
                    ))
                },
            );
        let size =
            |key| match &region.directive?.args(key).map(|arg| self.program.cooked.text(arg.span)).collect_vec()[..] {
                [] => None,
                [only] => Some(only.to_string()),
                all => Some(format!("({})", all.join(") * ("))),
            };
        let context = Context {
            cooked: self.program.cooked,
            needs,
            private_arrays: private.collect(),
            reductions,
            is_steady: &|text| !region.assigned.contains(&*text.to_ascii_lowercase()) && !text.starts_with("cufo_"),
            is_serial: region.kind == Kind::Serial,
            is_one_gang: self.is_one_gang,
            gangs: size(Key::NumGangs),
            workers: size(Key::NumWorkers),
            lanes: size(Key::VectorLength),
        };
        let scheduled = schedule::schedule(&mut self.device.module, &mut self.device.forms, procedure, &context);
        let totals = scheduled.kernels().flat_map(|it| &it.variables).filter(|it| it.storage == Storage::Reduction);
        self.reduced.extend(totals.filter_map(|it| it.source.as_ref()?.symbol));
        Some(Box::new(Trial { scheduled, written, needs_device }))
    }

    /// Whether a name means something that only device code has.
    pub(super) fn is_for_device(&self, name: &str) -> bool {
        let symbol = self.program.lookup(self.region.scope, name).map(|id| &self.program[id]);
        let procedures =
            self.program.generic(self.region.scope, name).unwrap_or_default().into_iter().map(|id| &self.program[id]);
        let is_device = |it: &crate::sema::Symbol| {
            it.space.is_device()
                || matches!(it.class, crate::sema::Class::Procedure(id) if !self.program[id].target().runs_on_host())
        };
        (symbol.is_none() && self.program.is_device_name(name)) || symbol.into_iter().chain(procedures).any(is_device)
    }

    /// Whether the value that the statements at `span` leave in a variable is needed.
    pub(super) fn need(&self, variable: &Variable, span: Span) -> Need {
        let (region, Some(source)) = (self.region, &variable.source) else { return Need::No };
        let Some(symbol) = source.symbol.filter(|_| source.supply == Supply::Travelling) else { return Need::Yes };
        let name = source.text.to_ascii_lowercase();
        let is_private = region.is_private(symbol)
            || self.around.iter().flat_map(|it| it.args(Key::Private)).any(|arg| arg.mentions(&name));
        let beyond = match region.kind == Kind::Kernels {
            _ if is_private => Need::No,
            _ if region.reduced.contains(&*name) || self.reduced.contains(&symbol) => Need::Yes,
            true if region.assigned.contains(&*name) => self.program.need_after(region.scope, region.span, &name),
            _ => Need::No,
        };
        match Program::need_within(region.body, span, &name, beyond) {
            Need::Perhaps if region.counters.contains(&*name) => Need::No,
            need => need,
        }
    }
}

impl Lowerer<'_, '_> {
    /// Outside its gang loops every gang runs a `parallel` construct. Once is the same, unless the statements count.
    fn repeat_for_gangs(
        &mut self,
        region: &Region,
        reductions: &[(ir::VarId, ir::Reduction)],
        is_whole: bool,
    ) -> Result<()> {
        let counts = self.program.exprs(self.scope, region.directive.iter().flat_map(|it| it.args(Key::NumGangs)))?;
        let (mut body, mut start) = (std::mem::take(&mut self.procedure.body), Vec::new());
        let (written, mut tells) = (self.device.module.written_by(&body), schedule::prints(&self.device.module, &body));
        body.iter().for_each(|stmt| {
            stmt.each_expr(&mut |expr| tells |= expr.builtin_name().is_some_and(|name| name.starts_with("atomic")))
        });
        if counts.is_empty() || !(tells || reductions.iter().any(|(id, _)| written.contains(id))) {
            self.procedure.body = body;
            return Ok(());
        }
        for id in written.into_iter().unique().filter(|id| is_whole && reductions.iter().all(|(it, _)| it != id)) {
            let Variable { name, ty, storage: Storage::Value, .. } = self.procedure.variables[id].clone() else {
                continue;
            };
            if !region.counters.contains(&*name.to_ascii_lowercase()) {
                let own = self.new_scalar(&name, ty);
                body.iter_mut().for_each(|stmt| {
                    stmt.each_expr_mut(&mut |it| {
                        if it.variable() == Some(id) {
                            it.kind = ir::ExprKind::Variable(own)
                        }
                    })
                });
                start.push(ir::Stmt {
                    kind: ir::StmtKind::Assign(self.variable(own), self.variable(id)),
                    span: self.span,
                });
            }
        }
        let one = ir::Expr::int(1, Type::INTEGER);
        let last = counts.iter().try_fold(one.clone(), |all, count| {
            Ok(ir::Expr::binary(ir::BinaryOp::Multiply, all, self.integer(count)?.convert(Type::INTEGER)))
        })?;
        let variable = self.new_scalar("gang", Type::INTEGER);
        let hints = Some(Box::new(Hints {
            order: Order::Free,
            directed: true,
            gang: true,
            own: 0..variable,
            ..Hints::default()
        }));
        let kind =
            ir::StmtKind::Do { variable, first: one.clone(), last, step: one, body: [start, body].concat(), hints };
        self.procedure.body = vec![ir::Stmt { kind, span: self.span }];
        Ok(())
    }
}
