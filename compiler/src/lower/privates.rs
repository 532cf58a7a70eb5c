//! Sorts the scalars that a kernel loop assigns into reductions and private variables.
//!
//! A scalar that is neither carries a value from one trip to the next. Running its loop in
//! parallel would give a wrong answer, so it is an error.

use super::{Capture, Lowerer};
use crate::ir::{Expr, ExprKind, Flow, Reduction, Shape, Stmt, StmtKind, Storage, Type, VarId, Variable, reduction_of};
use crate::problem::{Problem, Result};
use crate::sema::SymbolId;
use crate::source::Span;
use crate::syntax::ast::Ident;

impl Lowerer<'_, '_> {
    /// Finishes the kernel's parameters, and returns what the host must pass for them.
    pub(super) fn classify(&mut self, reductions: &[(&Ident, &Ident)]) -> Result<Vec<Capture>> {
        let mut declared = Vec::new();
        for (operator, name) in reductions {
            let expr = self.program.name(self.scope, name)?;
            let reduction = Reduction::named(&operator.name).filter(|reduction| reduction.accepts(expr.ty));
            let misfit = || {
                Problem::typing(
                    operator.span,
                    format!("`{}` cannot reduce {}", operator.name, self.program.type_name(expr.ty)),
                )
            };
            let reduction = reduction.ok_or_else(misfit)?;
            if !expr.is_scalar() {
                return Err(Problem::unsupported(name.span, "a reduction of a whole array"));
            }
            declared.extend(self.value(&expr)?.variable().map(|variable| (variable, reduction)));
        }

        let written = self.device.module.written_by(&self.procedure.body);
        let changed =
            |id: &SymbolId| self.meanings.get(id).and_then(Expr::variable).is_some_and(|id| written.contains(&id));
        if let Some((_, span)) = self.host_subscripts.iter().find(|(id, _)| changed(id)) {
            return Err(Problem::device(*span, "the loop changes this subscript, but the array lives in host memory")
                .hint("give the array the `device` attribute"));
        }
        let mut captures = self.captures.take().unwrap_or_default();
        self.adopt_module_scalars(&written, &mut captures);
        let mut passed = Vec::new();
        for (mut capture, id) in captures {
            let variable = &self.procedure.variables[id];
            let mut parameter = id;
            if written.contains(&id) && variable.shape.rank() == 0 {
                let stated = declared.iter().find(|(variable, _)| *variable == id).map(|&(_, reduction)| reduction);
                if let Some(operation) = stated.or_else(|| reduction_of(&self.procedure.body, id)) {
                    (parameter, capture.is_reduction) = (self.reduce(id, operation), true);
                } else if variable.storage == Storage::Value {
                    self.check_private(id, capture.span)?;
                }
            }
            self.procedure.parameters.push(parameter);
            passed.push(capture);
        }
        self.warn_of_shared_updates(&written);
        Ok(passed)
    }

    /// A reduction into a module's device scalar goes the same way as one into a local device scalar.
    fn adopt_module_scalars(&self, written: &[VarId], captures: &mut Vec<(Capture, VarId)>) {
        for &(id, span) in &self.module_uses {
            if written.contains(&id) && reduction_of(&self.procedure.body, id).is_some() {
                captures.push((
                    Capture {
                        span,
                        ty: self.procedure.variables[id].ty,
                        by_value: false,
                        with_bounds: false,
                        is_open: false,
                        is_reduction: true,
                    },
                    id,
                ));
            }
        }
    }

    /// Makes `partial` each thread's own share, and returns the parameter for the total.
    fn reduce(&mut self, partial: VarId, operation: Reduction) -> VarId {
        let Variable { name, ty, .. } = self.procedure.variables[partial].clone();
        let total = self.add_variable(Variable::new(format!("{name}_total"), ty, Storage::Reduction, Shape::Scalar));
        self.procedure.variables[partial] = Variable::new(name, ty, Storage::Local, Shape::Scalar);
        let (start, span) = (
            StmtKind::Assign(self.variable(partial), Expr::new(ExprKind::Identity(operation), ty)),
            self.procedure.span,
        );
        self.procedure.body.insert(0, Stmt { kind: start, span });
        self.procedure.body.push(Stmt { kind: StmtKind::Reduce { operation, partial, total }, span });
        total
    }

    /// Checks a scalar of which each thread changes its own copy.
    fn check_private(&mut self, id: VarId, first_use: Span) -> Result<()> {
        let (module, ty, name) = (&self.device.module, self.procedure.variables[id].ty, self.text(first_use));
        let flows = Flow::of_parts(module, &self.procedure.body, id, ty);
        let problem = match (flows.iter().find_map(|flow| flow.carried), flows.iter().find_map(|flow| flow.unsure)) {
            (Some(span), _) if matches!(ty, Type::Record(_) | Type::Complex(_)) => {
                return Err(Problem::unsupported(
                    span,
                    format!("updating a part of the host's `{name}` in a kernel loop"),
                )
                .hint("reduce into a scalar, and assign it to the part afterwards"));
            }
            (Some(span), _) => {
                return Err(Problem::device(span, format!("`{name}` carries a value from one trip of the kernel loop to the next"))
                    .hint("the trips run side by side: set it before it is read, or update it only as a sum, product, max or min"));
            }
            (_, Some(span)) => Problem::device(
                span,
                format!("`{name}` may be read here before this trip sets it; it does not keep what other trips set"),
            ),
            _ if flows.iter().any(|flow| flow.read) => return Ok(()),
            _ => Problem::device(
                first_use,
                format!("each thread has its own `{name}`, so the host will not see this value"),
            )
            .hint("use a reduction or a device variable"),
        };
        self.program.problems.push(problem.into_warning());
        Ok(())
    }

    /// Warns where every trip updates one and the same place in device memory.
    fn warn_of_shared_updates(&mut self, written: &[VarId]) {
        let variables = &self.procedure.variables;
        let mut spans = Vec::new();
        let mut visit = |stmt: &Stmt| {
            let StmtKind::Assign(target, value) = &stmt.kind else { return };
            let Some(root) = target
                .root()
                .filter(|&root| matches!(variables[root].storage, Storage::Reference | Storage::Global(_)))
            else {
                return;
            };
            let varies = target.any(|part| {
                part.variable().is_some_and(|id| id != root && written.contains(&id))
                    || matches!(part.kind, ExprKind::Grid(..))
            });
            if !varies && value.any(|part| part == target) {
                spans.push(stmt.span);
            }
        };
        self.procedure.body.iter().for_each(|stmt| stmt.each(&mut visit));
        for span in spans {
            let warning = Problem::device(
                span,
                "trips that run side by side update the same device data here, so updates may be lost",
            );
            self.program.problems.push(warning.into_warning().hint("reduce into a scalar, or use an atomic function"));
        }
    }
}
