//! The intrinsics by which threads work together, and the rest that only device code has.

use super::{Lowerer, nothing};
use crate::ir::{self, BinaryOp, ExprKind as Ir, StmtKind, Storage, Type};
use crate::problem::{Problem, Result};
use crate::sema::Expr;

impl Lowerer<'_, '_> {
    /// `args` are those that are given, in order.
    pub(super) fn device_intrinsic(&mut self, name: &'static str, args: &[&Expr], call: &Expr) -> Result<ir::Expr> {
        let builtin = |name, values| ir::Expr::builtin(name, values, call.ty);
        match (name, args) {
            _ if name.starts_with("atomic") => self.atomic(name, args),
            ("on_device", _) => Ok(ir::Expr::logical(true)),
            ("null", _) => Err(Problem::unsupported(call.span, "`null()` in this place in device code")),
            ("c_associated", [first, others @ ..]) => {
                let address = self.c_address(first)?;
                let set = ir::Expr::binary(BinaryOp::Ne, address.clone(), ir::Expr::int(0, address.ty));
                others.iter().try_fold(set, |set, other| {
                    Ok(ir::Reduction::And
                        .apply(set, ir::Expr::binary(BinaryOp::Eq, address.clone(), self.c_address(other)?)))
                })
            }
            ("clock" | "clock64" | "cufo_cluster_rank" | "cufo_cluster_size" | "pipelinecommit", _) => {
                Ok(builtin(name, Vec::new()))
            }
            ("gpu_time", [clock]) => self.store(clock, ir::Expr::builtin("clock64", Vec::new(), Type::Integer(8))),
            ("__ldcg", [memory]) => Ok(builtin(name, vec![self.scalar(memory)?])),
            ("__stwb", [memory, value]) => self.assign(memory, value, None).map(|()| nothing()),
            ("sincos" | "sincospi", [angle, sine, cosine]) => {
                let angle = self.scalar(angle).map(|angle| self.temporary("angle", angle))?;
                let of = |function, ty| ir::Expr::builtin(function, vec![angle.clone()], ty);
                let [cos, sin] = match (name, angle.ty) {
                    ("sincos", Type::Real(kind)) => {
                        let both = Box::new(self.temporary("turn", of("turn", Type::Complex(kind))));
                        [0, 1].map(|part| ir::Expr::new(Ir::Member(both.clone(), part), angle.ty))
                    }
                    _ => [of("cospi", angle.ty), of("sinpi", angle.ty)],
                };
                self.store(sine, sin)?;
                self.store(cosine, cos)
            }
            ("pipelinememcpyasync", [to, from]) => {
                self.check_writable(to)?;
                let (target, source) = (self.scalar(to)?, self.scalar(from)?);
                let storage = |data: &ir::Expr| data.root().map(|root| self.procedure.variables[root].storage);
                // The instruction needs to know which memory each side is in.
                let fits = matches!(storage(&target), Some(Storage::Shared | Storage::DynamicShared))
                    && self.is_hosts(&source);
                let is_global = storage(&source) != Some(Storage::Value)
                    && self.program.space(from) != crate::syntax::ast::Space::Constant;
                if fits && is_global && to.ty == from.ty {
                    Ok(builtin(name, vec![target, source]))
                } else {
                    self.store(to, source)
                }
            }
            ("pipelinewaitprior", [pending]) => Ok(builtin(name, vec![self.integer(pending)?])),
            ("cluster_map_shared_rank", [shared, rank]) => {
                Ok(builtin(name, vec![self.address(shared)?, self.integer(rank)?]))
            }
            ("match_all_sync", [mask, value, alike]) => {
                let lanes = self.collective(name, &[mask, value], call).map(|lanes| self.temporary("lanes", lanes))?;
                let matched = ir::Expr::binary(BinaryOp::Ne, lanes.clone(), ir::Expr::int(0, lanes.ty));
                let flag = if alike.ty.is_logical() {
                    matched
                } else {
                    ir::Expr::new(Ir::Convert(Box::new(matched)), alike.ty)
                };
                self.store(alike, flag).map(|_| lanes)
            }
            _ => self.collective(name, args, call),
        }
    }

    fn store(&mut self, target: &Expr, value: ir::Expr) -> Result<ir::Expr> {
        self.check_writable(target)?;
        let target = self.scalar(target)?;
        let value = value.convert(target.ty);
        self.emit(StmtKind::Assign(target, value));
        Ok(nothing())
    }

    fn atomic(&mut self, name: &'static str, args: &[&Expr]) -> Result<ir::Expr> {
        let memory = args[0];
        self.check_writable(memory)?;
        if memory.ty.kind() != Some(4) && (memory.ty.kind() != Some(8) || matches!(name, "atomicinc" | "atomicdec")) {
            return Err(Problem::typing(
                memory.span,
                format!("`{name}` does not work on {}", self.program.type_name(memory.ty)),
            ));
        }
        let mut values = vec![self.scalar(memory)?];
        let is_private = |it: &ir::Variable| matches!(it.storage, Storage::Local | Storage::Value) && !it.dynamic;
        if !values[0].follows_address()
            && values[0].root().is_some_and(|root| is_private(&self.procedure.variables[root]))
        {
            let message = format!(
                "`{name}` needs device or shared data, but each thread has its own `{}`",
                self.text(memory.span)
            );
            return Err(Problem::device(memory.span, message));
        }
        for arg in &args[1..] {
            values.push(self.scalar(arg)?.convert(memory.ty));
        }
        Ok(ir::Expr::builtin(name, values, memory.ty))
    }

    /// Barriers, fences, votes and shuffles.
    fn collective(&mut self, name: &'static str, args: &[&Expr], call: &Expr) -> Result<ir::Expr> {
        if self.captures.is_some() && !name.starts_with("threadfence") {
            return Err(Problem::device(
                call.span,
                format!("`{name}` cannot be used in a kernel loop, whose threads make different trips"),
            ));
        }
        let exchanged = if name.starts_with("match_") {
            self.needs_target(70, &format!("`{name}`"), call.span)?;
            Some(1)
        } else {
            name.starts_with("__shfl").then_some(0)
        };
        let mut values = Vec::new();
        for (position, arg) in args.iter().enumerate() {
            let value = self.scalar(arg)?;
            values.push(if Some(position) == exchanged || value.ty.is_logical() {
                value
            } else {
                value.convert(Type::INTEGER)
            });
        }
        Ok(ir::Expr::builtin(name, values, call.ty))
    }
}
