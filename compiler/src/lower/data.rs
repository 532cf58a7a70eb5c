//! What names and types stand for in device code.

use super::{Capture, Lowerer};
use crate::ir::{self, Shape, Storage, Type, VarId, Variable};
use crate::problem::{Problem, Result};
use crate::sema::{self, Flags, SymbolId};
use crate::source::Span;
use crate::syntax::ast::Space;

impl Lowerer<'_, '_> {
    /// Checks that device code can hold values of a type.
    pub(super) fn device_type(&mut self, ty: Type, span: Span) -> Result<Type> {
        match ty {
            Type::Integer(..=8) | Type::Logical(..=8) | Type::Real(..=8) | Type::Complex(..=8) => Ok(ty),
            Type::Boz => Ok(Type::INTEGER),
            Type::Record(record) => self.record(record, span).map(|()| ty),
            Type::Character | Type::Text(_) => Ok(ty),
            Type::Unknown => {
                Err(Problem::unsupported(span, format!("the type of `{}` in device code", self.text(span))))
            }
            _ => Err(Problem::device(span, format!("the device has no {}", self.program.type_name(ty)))),
        }
    }

    /// The type in which a variable or a component is stored.
    pub(super) fn stored_type(&mut self, id: SymbolId, span: Span) -> Result<Type> {
        match (self.program[id].ty, self.program[id].length) {
            (Type::Character, Some(length @ 1..)) => Ok(Type::Text(length)),
            (Type::Character, _) => Err(Problem::unsupported(span, "character data of this length in device code")),
            (ty, _) => self.device_type(ty, span),
        }
    }

    /// The type in which the value of an expression can be stored.
    pub(super) fn value_type(&mut self, expr: &sema::Expr) -> Result<Type> {
        match self.program.constant_length(expr).filter(|_| expr.ty == Type::Character) {
            Some(length @ 1..) => Ok(Type::Text(length)),
            _ => self.device_type(expr.ty, expr.span),
        }
    }

    /// Whether a designator starts with module data or with an argument of a kernel.
    pub(super) fn is_hosts(&self, designator: &ir::Expr) -> bool {
        designator.root().is_some_and(|root| match self.procedure.variables[root].storage {
            Storage::Global(_) => true,
            Storage::Reference | Storage::Value => self.procedure.is_kernel,
            _ => false,
        })
    }

    /// Whether a name is `threadIdx` or one of its kin.
    pub(super) fn is_grid(&self, id: SymbolId) -> bool {
        self.program[id].is_variable() && Some(self.program[id].scope) == self.program.module("cudadevice")
    }

    /// What a name stands for, as a scalar or as a whole array.
    pub(super) fn named(&mut self, id: SymbolId, expr: &sema::Expr) -> Result<ir::Expr> {
        if let Some(meaning) = self.meanings.get(&id).cloned() {
            // A block may say so of data that is declared outside it.
            if let Some(variable) = meaning.variable().filter(|_| self.program[id].has(Flags::VOLATILE)) {
                self.make_volatile(variable, id, expr.span)?;
            }
            return Ok(meaning);
        }
        let symbol = &self.program[id];
        let (name, space) = (self.text(expr.span), symbol.space);
        let scope = symbol.scope;
        let variable = if symbol.has(Flags::PARAMETER) {
            return self.constant(id, expr.span);
        } else if symbol.cray_pointer.is_some() && self.program[scope].on_device {
            return self.pointee(id, expr.span);
        } else if self.is_grid(id) {
            let axes = (0..3).map(|axis| self.grid(id, axis)).collect();
            return Ok(ir::Expr::new(ir::ExprKind::Construct(axes), self.device_type(expr.ty, expr.span)?));
        } else if self.program.enclosing(scope).any(|outer| outer == self.home) {
            self.declare(id)?
        } else if let Some(region) = self.region().filter(|_| space != Space::Constant) {
            self.host_data(region, expr)?
        } else if self.program.is_in_module(id)
            && (space.is_reachable() || (self.captures.is_none() && symbol.has(Flags::DECLARED)))
        {
            let variable = self.global(id, expr.span)?;
            self.module_uses.push((variable, expr.span));
            variable
        } else if self.captures.is_some() {
            self.capture(expr)?
        } else if self.acc.is_some() {
            let problem =
                Problem::device(expr.span, format!("`{name}` has no copy on the device, so a routine cannot use it"));
            return Err(problem.hint(match self.program.is_in_module(id) {
                true => {
                    format!("add `!$acc declare create({name})` to its module, and update it after the host sets it")
                }
                false => "pass it as an argument".into(),
            }));
        } else {
            return Err(Problem::device(
                expr.span,
                format!("`{name}` lives in host memory, which device code cannot reach"),
            )
            .hint("give it the `device` or `constant` attribute, or pass it as an argument"));
        };
        self.meanings.insert(id, self.variable(variable));
        Ok(self.variable(variable))
    }

    /// A member of `threadIdx` or one of its kin.
    pub(super) fn grid(&self, id: SymbolId, axis: usize) -> ir::Expr {
        let names = ["threadIdx", "blockIdx", "blockDim", "gridDim"];
        let name = names.into_iter().find(|name| name.eq_ignore_ascii_case(&self.program[id].name)).unwrap_or_default();
        let base = ir::Expr::int(i64::from(name.ends_with("Idx")), Type::INTEGER);
        ir::Expr::binary(ir::BinaryOp::Add, ir::Expr::new(ir::ExprKind::Grid(name, axis), Type::INTEGER), base)
    }

    fn constant(&mut self, id: SymbolId, span: Span) -> Result<ir::Expr> {
        let ty = self.stored_type(id, span)?;
        let (name, symbol) = (self.program.spelling(id), &self.program[id]);
        let unknown = || {
            Problem::unsupported(span, format!("the way in which the constant `{name}` is defined, in device code,"))
        };
        let value = symbol
            .value
            .as_ref()
            .and_then(|value| value.convert(ty))
            .filter(|_| self.has_literals(ty))
            .ok_or_else(unknown)?;
        let constants = &mut self.device.module.constants;
        let index = *self.device.constants.entry(id).or_insert_with(|| {
            constants.push(ir::Constant { name: name.into(), ty, value });
            constants.len() - 1
        });
        if symbol.shape.is_none() {
            return Ok(ir::Expr::new(ir::ExprKind::Constant(index), ty));
        }
        let shape = constant_shape(symbol.constant_bounds().ok_or_else(unknown)?);
        let variable = self.add_variable(Variable::new(name, ty, Storage::Table(index), shape));
        self.meanings.insert(id, self.variable(variable));
        Ok(self.variable(variable))
    }

    fn global(&mut self, id: SymbolId, span: Span) -> Result<VarId> {
        let ty = self.stored_type(id, span)?;
        let storage = Storage::Global(self.device.global(self.program, id));
        let symbol = &self.program[id];
        let shape = symbol.constant_bounds().map_or(Shape::Deferred(symbol.rank().unwrap_or(0)), constant_shape);
        let (volatile, pointer) = (symbol.has(Flags::VOLATILE), symbol.has(Flags::POINTER));
        if volatile && self.device.module.record(ty).is_some_and(|record| record.owns_data) {
            return Err(Problem::unsupported(span, "volatile data with allocatable components in device code"));
        }
        Ok(self.add_variable(Variable {
            volatile,
            pointer,
            span,
            dynamic: symbol.is_dynamic(),
            target: symbol.has(Flags::TARGET),
            alike: self.alike(Some(id), &shape),
            source: Some(ir::Source {
                text: symbol.name.to_string(),
                symbol: Some(id),
                supply: if symbol.space.is_device() { ir::Supply::Device } else { ir::Supply::Present },
            })
            .filter(|_| self.acc.is_some() || symbol.has(Flags::DECLARED)),
            ..Variable::new(self.program.spelling(id), ty, storage, shape)
        }))
    }

    /// What stands for the shape of a whole array of the host's, where its strides matter.
    pub(super) fn alike(&self, array: Option<SymbolId>, shape: &Shape) -> Option<SymbolId> {
        let is_whole = |&id: &SymbolId| self.program[id].is_variable() && !self.program[id].has(Flags::COMPONENT);
        array.filter(|id| matches!(shape, Shape::Deferred(2..)) && is_whole(id)).map(|id| self.program.first_alike(id))
    }

    /// Makes a designator in host code a parameter of the loop nest.
    pub(super) fn capture(&mut self, expr: &sema::Expr) -> Result<VarId> {
        if let Some(region) = self.region() {
            return self.host_data(region, expr);
        }
        let text = self.text(expr.span);
        let spelling = self.spelling(expr.span);
        if let Some((_, known)) =
            self.captures.iter().flatten().find(|(known, _)| self.spelling(known.span) == spelling)
        {
            return Ok(*known);
        }
        let (ty, space) = (self.value_type(expr)?, self.program.space(expr));
        if ty == Type::Character {
            return Err(Problem::unsupported(expr.span, "character data of this length in a kernel loop"));
        }
        let rank =
            expr.rank.ok_or_else(|| Problem::unsupported(expr.span, "an assumed-rank array in a kernel loop"))?;
        let reachable = space.is_reachable() || (rank > 0 && self.program.may_be_managed(expr));
        if rank > 0 && !reachable {
            return Err(Problem::device(
                expr.span,
                format!("the array `{text}` lives in host memory, which a kernel loop cannot reach"),
            )
            .hint("give it the `device` attribute"));
        }
        let symbol = expr.whole().map(|id| &self.program[id]);
        let bounds = symbol.filter(|symbol| symbol.rank() == Some(rank)).and_then(sema::Symbol::constant_bounds);
        let shape = if rank == 0 { Shape::Scalar } else { bounds.map_or(Shape::Deferred(rank), constant_shape) };
        let has = |flags| symbol.is_some_and(|symbol| symbol.has(flags));
        let (volatile, pointer) = (reachable && has(Flags::VOLATILE), has(Flags::POINTER));
        let capture = Capture {
            span: expr.span,
            ty,
            by_value: !reachable,
            with_bounds: shape.has_strides(),
            is_open: symbol.is_some_and(sema::Symbol::is_assumed_size),
            is_reduction: false,
        };
        let storage = if reachable { Storage::Reference } else { Storage::Value };
        let variable = self.add_variable(Variable {
            volatile,
            pointer,
            open: capture.is_open,
            alike: self.alike(expr.whole(), &shape),
            span: expr.span,
            ..Variable::new(text, ty, storage, shape)
        });
        self.captures.get_or_insert_default().push((capture, variable));
        Ok(variable)
    }
}

pub(super) fn literal_bound(value: i64) -> ir::Expr {
    ir::Expr::int(value, if i32::try_from(value).is_ok() { Type::INTEGER } else { Type::Integer(8) })
}

pub(super) fn constant_shape(bounds: Vec<(i64, i64)>) -> Shape {
    match bounds.is_empty() {
        true => Shape::Scalar,
        false => Shape::Explicit(
            bounds.into_iter().map(|(lower, upper)| (literal_bound(lower), Some(literal_bound(upper)))).collect(),
        ),
    }
}
