//! The elemental, inquiry and CUDA intrinsics.

use super::Lowerer;
use super::data::literal_bound;
use crate::ir::{self, BinaryOp, Bound, ExprKind as Ir, Storage, Type};
use crate::problem::{Problem, Result};
use crate::sema::intrinsics::{Intrinsic, Shape};
use crate::sema::{Expr, ExprKind, Flags};

impl Lowerer<'_, '_> {
    pub(super) fn intrinsic(
        &mut self,
        intrinsic: &'static Intrinsic,
        args: &[Option<Expr>],
        call: &Expr,
    ) -> Result<ir::Expr> {
        let name = intrinsic.name;
        let optional = args
            .iter()
            .enumerate()
            .filter(|&(position, _)| intrinsic.parameters.get(position).is_none_or(|it| it.optional));
        if let Some(arg) = optional.filter_map(|(_, arg)| arg.as_ref()).find(|arg| self.may_be_absent(arg)) {
            return Err(Problem::unsupported(
                arg.span,
                format!("an optional argument passed on to `{name}`, in device code,"),
            ));
        }
        match intrinsic.shape {
            Shape::Elemental => self.elemental(intrinsic, args, call),
            Shape::Inquiry | Shape::Bounds => self.inquiry(intrinsic, args, call),
            _ if name.starts_with("atomic") => self.atomic(name, args, call),
            _ if name == "mvbits" => self.move_bits(args, call),
            _ if intrinsic.device_only => self.collective(name, args, call),
            _ if name == "transfer" && call.is_scalar() && args[0].as_ref().is_some_and(Expr::is_scalar) => {
                let (source, ty) =
                    (self.value(args[0].as_ref().unwrap_or(call))?, self.device_type(call.ty, call.span)?);
                Ok(ir::Expr::builtin(name, vec![source], ty))
            }
            _ if matches!(name, "transfer" | "trim" | "move_alloc" | "c_f_pointer") || name.starts_with("selected") => {
                Err(unsupported(name, call))
            }
            _ => self.transform(intrinsic, args, call),
        }
    }

    fn elemental(&mut self, intrinsic: &'static Intrinsic, args: &[Option<Expr>], call: &Expr) -> Result<ir::Expr> {
        let name = intrinsic.name;
        let data = args.iter().enumerate().filter(|&(position, _)| Some(position) != intrinsic.position("kind"));
        let args: Vec<&Expr> = data.filter_map(|(_, arg)| arg.as_ref()).collect();
        for arg in &args {
            self.device_type(arg.ty, arg.span).or_else(|problem| self.value(arg).and(Err(problem)))?;
        }
        let ty = self.device_type(call.ty, call.span)?;
        let first = if args[0].ty == Type::Boz { ty } else { args[0].ty };
        let part = ty.kind().map_or(ty, Type::Real);
        // The types to convert the arguments to; the last goes for all that remain.
        let types = match name {
            "cmplx" | "dcmplx" if args.len() == 2 => vec![part],
            "merge" => vec![ty, ty, Type::LOGICAL],
            "ishft" | "shiftl" | "shiftr" | "shifta" | "ishftc" | "ibset" | "ibclr" | "ibits" | "btest" | "scale"
            | "set_exponent" => {
                vec![first, Type::INTEGER]
            }
            "abs" | "aimag" | "aint" | "anint" | "ceiling" | "floor" | "nint" | "isnan" | "exponent" | "popcnt"
            | "poppar" | "leadz" | "trailz" | "__ffs" => vec![first],
            _ => vec![ty],
        };
        let converted =
            args.iter().enumerate().map(|(position, arg)| self.value_as(arg, types[position.min(types.len() - 1)]));
        let mut values: Vec<_> = converted.map(|value| value.map(ir::Expr::unwrapped)).collect::<Result<_>>()?;
        let builtin = |name, values, ty| ir::Expr::builtin(name, values, ty);
        Ok(match name {
            "cmplx" | "dcmplx" if values.len() == 2 => ir::Expr::new(Ir::Construct(values), ty),
            "int" | "int8" | "real" | "float" | "dble" | "logical" | "cmplx" | "dcmplx" => {
                let value = values.remove(0);
                // The result is a value even where nothing had to be converted.
                if value.root().is_some() { ir::Expr::new(Ir::Paren(Box::new(value)), ty) } else { value }
            }
            "aimag" => {
                ir::Expr::new(Ir::Paren(Box::new(ir::Expr::new(Ir::Member(Box::new(values.remove(0)), 1), ty))), ty)
            }
            "merge" => ir::Expr::select(values.remove(2), values.remove(0), values.remove(0)),
            "dprod" => ir::Expr::binary(BinaryOp::Multiply, values.remove(0), values.remove(0)),
            "max" | "min" => values
                .into_iter()
                .reduce(|a, b| builtin(name, vec![a, b], ty))
                .ok_or_else(|| unsupported(name, call))?,
            "aint" | "anint" | "ceiling" | "floor" => builtin(name, values, first).convert(ty),
            "nint" => builtin("anint", values, first).convert(ty),
            "sqrt" | "exp" | "log" | "sin" | "cos" | "sinh" | "cosh" => builtin(name, values, ty),
            "tan" | "tanh" | "asin" | "acos" | "atan" | "asinh" | "acosh" | "atanh"
                if matches!(ty, Type::Complex(_)) =>
            {
                return Err(Problem::unsupported(call.span, format!("`{name}` of a complex number in device code")));
            }
            "erfc_scaled" | "rrspacing" => return Err(unsupported(name, call)),
            _ => builtin(name, values, ty),
        })
    }

    fn inquiry(&mut self, intrinsic: &Intrinsic, args: &[Option<Expr>], call: &Expr) -> Result<ir::Expr> {
        let (name, subject) = (intrinsic.name, args[0].as_ref().unwrap_or(call));
        match (name, &subject.kind) {
            // The host can answer these before it launches the loop.
            ("present" | "allocated" | "associated", _)
                if self.captures.is_some() && subject.subscripts().next().is_none() =>
            {
                return self.capture(call).map(|id| self.variable(id));
            }
            ("present", &ExprKind::Variable(id)) if self.program[id].has(Flags::OPTIONAL) => {
                return Ok(ir::Expr::new(Ir::Present(self.declare(id)?), Type::LOGICAL));
            }
            ("allocated" | "associated", ExprKind::Variable(_)) if args.iter().flatten().count() == 1 => {
                let variable =
                    self.whole(subject)?.variable().filter(|&id| self.procedure.variables[id].shape.has_strides());
                return variable
                    .map(|id| ir::Expr::new(Ir::Present(id), Type::LOGICAL))
                    .ok_or_else(|| unsupported(name, call));
            }
            ("allocated" | "associated", ExprKind::Component(..))
                if args.iter().flatten().count() == 1 && !subject.is_scalar() =>
            {
                return Ok(ir::Expr::builtin("exists", vec![self.whole(subject)?], Type::LOGICAL));
            }
            ("size" | "lbound" | "ubound" | "shape", _) => {}
            _ => return Err(unsupported(name, call)),
        }
        let (array, rank) = self.array_argument(args, 0, call)?;
        let dim = intrinsic.argument(args, "dim");
        if dim.is_some_and(|dim| dim.value.is_some()) {
            let dim = self.dimension(intrinsic, args, rank)?.unwrap_or(0);
            return Ok(self.bound(name, array, dim)?.convert(call.ty));
        }
        let all =
            (0..rank).map(|dim| Ok(self.bound(name, array, dim)?.convert(call.ty))).collect::<Result<Vec<_>>>()?;
        let (which, first) = match dim {
            None if name == "size" => {
                return Ok(all
                    .into_iter()
                    .fold(ir::Expr::int(1, call.ty), |a, b| ir::Expr::binary(BinaryOp::Multiply, a, b)));
            }
            None => (super::array::position(0), 0),
            Some(dim) => (self.integer(dim)?, 1),
        };
        let is =
            |dim: usize| ir::Expr::binary(BinaryOp::Eq, which.clone(), ir::Expr::int(first + dim as i64, which.ty));
        let chosen = all
            .into_iter()
            .enumerate()
            .rev()
            .reduce(|(_, rest), (dim, this)| (dim, ir::Expr::select(is(dim), this, rest)));
        chosen.map(|(_, chosen)| chosen).ok_or_else(|| unsupported(name, call))
    }

    /// What `size`, `shape`, `lbound` or `ubound` gives along one dimension.
    pub(super) fn bound(&mut self, name: &str, array: &Expr, dim: usize) -> Result<ir::Expr> {
        let declared = array.whole().is_some() && array.base().is_none_or(Expr::is_scalar);
        if name == "lbound" && (!declared || self.is_size_unknown(array, dim)) {
            return if declared {
                self.whole(array).map(|whole| self.declared_bound(&whole, Bound::Lower, dim))
            } else {
                Ok(literal_bound(1))
            };
        }
        let extent = self.extent(array, dim)?;
        let (bound, when_empty) = match name {
            "lbound" => (Bound::Lower, 1),
            "ubound" if declared => (Bound::Upper, 0),
            _ => return Ok(extent),
        };
        let whole = self.whole(array)?;
        let (value, lower) = (self.declared_bound(&whole, bound, dim), self.declared_bound(&whole, Bound::Lower, dim));
        Ok(match (lower.integer(), bound) {
            (Some(1), Bound::Lower) => lower,
            (Some(1), _) => extent,
            _ => {
                let ty = value.ty;
                ir::Expr::select(
                    ir::Expr::arithmetic(BinaryOp::Gt, extent, literal_bound(0)),
                    value,
                    ir::Expr::int(when_empty, ty),
                )
            }
        })
    }

    fn move_bits(&mut self, args: &[Option<Expr>], call: &Expr) -> Result<ir::Expr> {
        let to = args[3].as_ref().unwrap_or(call);
        self.check_writable(to)?;
        let types = [to.ty, Type::INTEGER, Type::INTEGER, to.ty, Type::INTEGER];
        let values = args.iter().flatten().zip(types).map(|(arg, ty)| Ok(self.scalar(arg)?.convert(ty)));
        let values = values.collect::<Result<Vec<_>>>()?;
        self.emit(ir::StmtKind::Assign(values[3].clone(), ir::Expr::builtin("mvbits", values, to.ty)));
        Ok(ir::Expr::new(Ir::Absent, Type::Unknown))
    }

    fn atomic(&mut self, name: &'static str, args: &[Option<Expr>], call: &Expr) -> Result<ir::Expr> {
        let memory = args[0].as_ref().unwrap_or(call);
        self.check_writable(memory)?;
        if !matches!(
            (name, memory.ty.kind()),
            (_, Some(4))
                | (
                    "atomicadd"
                        | "atomicsub"
                        | "atomicmax"
                        | "atomicmin"
                        | "atomicexch"
                        | "atomiccas"
                        | "atomicand"
                        | "atomicor"
                        | "atomicxor",
                    Some(8)
                )
        ) {
            return Err(Problem::typing(
                memory.span,
                format!("`{name}` does not work on {}", self.program.type_name(memory.ty)),
            ));
        }
        let mut values = vec![self.scalar(memory)?];
        if values[0]
            .root()
            .is_some_and(|root| matches!(self.procedure.variables[root].storage, Storage::Local | Storage::Value))
        {
            return Err(Problem::device(
                memory.span,
                format!(
                    "`{name}` needs device or shared data, but each thread has its own `{}`",
                    self.text(memory.span)
                ),
            ));
        }
        for arg in args[1..].iter().flatten() {
            values.push(self.scalar(arg)?.convert(memory.ty));
        }
        Ok(ir::Expr::builtin(name, values, memory.ty))
    }

    /// Barriers, fences, votes and shuffles.
    fn collective(&mut self, name: &'static str, args: &[Option<Expr>], call: &Expr) -> Result<ir::Expr> {
        if self.captures.is_some() && !name.starts_with("threadfence") {
            return Err(Problem::device(
                call.span,
                format!("`{name}` cannot be used in a kernel loop, whose threads make different trips"),
            ));
        }
        let mut values = Vec::new();
        for (position, arg) in args.iter().flatten().enumerate() {
            let value = self.scalar(arg)?;
            values.push(match (position, name.starts_with("__shfl")) {
                (0, true) => value,
                _ if value.ty.is_logical() => value,
                _ => value.convert(Type::INTEGER),
            });
        }
        Ok(ir::Expr::builtin(name, values, call.ty))
    }
}

fn unsupported(name: &str, call: &Expr) -> Problem {
    Problem::unsupported(call.span, format!("this use of `{name}` in device code"))
}
