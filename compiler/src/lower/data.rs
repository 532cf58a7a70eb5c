//! Variables, constants and types in device code.

use super::{Capture, Lowerer};
use crate::ir::{self, Shape, Storage, Type, VarId, Variable};
use crate::problem::{Problem, Result};
use crate::sema::{self, Class, Flags, RecordId, SymbolId, extent};
use crate::source::Span;
use crate::syntax::ast::{Intent, Space};

/// What the device can give one thread, and one block of static shared memory.
const MOST_LOCAL_BYTES: usize = 512 << 10;
const MOST_SHARED_BYTES: usize = 48 << 10;

impl Lowerer<'_, '_> {
    /// Checks that device code can hold values of a type.
    pub(super) fn device_type(&mut self, ty: Type, span: Span) -> Result<Type> {
        match ty {
            Type::Integer(..=8) | Type::Logical(..=8) | Type::Real(..=8) | Type::Complex(..=8) => Ok(ty),
            Type::Boz => Ok(Type::INTEGER),
            Type::Record(record) => self.record(record, span).map(|()| ty),
            Type::Character => Err(Problem::unsupported(span, "character data in device code")),
            Type::Unknown => {
                Err(Problem::unsupported(span, format!("the type of `{}` in device code", self.text(span))))
            }
            _ => Err(Problem::device(span, format!("the device has no {}", self.program.type_name(ty)))),
        }
    }

    fn record(&mut self, record: RecordId, span: Span) -> Result<()> {
        if self.device.module.record(Type::Record(record)).is_some() {
            return Ok(());
        }
        let name = self.text(self.program[record].definition.name.span).into();
        if self.program[record].parent.is_some() {
            return Err(Problem::unsupported(span, "an extended type in device code"));
        }
        let mut members = Vec::new();
        for id in self.program[record].components.clone() {
            let (symbol, name) = (&self.program[id], self.program.spelling(id).to_owned());
            let described = symbol.rank().filter(|_| symbol.is_dynamic());
            let bounds = if described.is_some() { Some(Vec::new()) } else { symbol.constant_bounds() };
            let plain = symbol.is_variable() && !symbol.has(Flags::POLYMORPHIC) && symbol.ty != Type::Record(record);
            let refusal =
                || Problem::unsupported(span, format!("the component `{name}` of this type, in device code,"));
            let bounds = bounds.filter(|_| plain && described != Some(0)).ok_or_else(refusal)?;
            let length = (!bounds.is_empty()).then(|| bounds.into_iter().map(extent).fold(1, usize::saturating_mul));
            if length.is_some_and(|length| length == 0 || length > i32::MAX as usize) {
                return Err(refusal());
            }
            members.push(ir::Member { name, ty: self.device_type(symbol.ty, span)?, length, described });
        }
        if members.is_empty() {
            return Err(Problem::unsupported(span, "a type with no components in device code"));
        }
        self.device.module.records.push(ir::Record { ty: Type::Record(record), name, members });
        Ok(())
    }

    /// What a name stands for, as a scalar or as a whole array.
    pub(super) fn named(&mut self, id: SymbolId, expr: &sema::Expr) -> Result<ir::Expr> {
        if let Some(meaning) = self.meanings.get(&id) {
            return Ok(meaning.clone());
        }
        let symbol = &self.program[id];
        let (name, space) = (self.text(expr.span), symbol.space);
        let scope = symbol.scope;
        let variable = if symbol.has(Flags::PARAMETER) {
            return self.constant(id, expr.span);
        } else if self.program[scope].builtin {
            let axes = (0..3).map(|axis| self.grid(id, axis)).collect();
            return Ok(ir::Expr::new(ir::ExprKind::Construct(axes), self.device_type(expr.ty, expr.span)?));
        } else if self.program.enclosing(scope).any(|outer| outer == self.home) {
            self.declare(id)?
        } else if self.program.is_in_module(id) && space.is_reachable() {
            let variable = self.global(id, expr.span)?;
            self.module_uses.push((variable, expr.span));
            variable
        } else if self.captures.is_some() {
            self.capture(expr)?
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
        let ty = self.device_type(self.program[id].ty, span)?;
        let (name, symbol) = (self.program.spelling(id), &self.program[id]);
        let unknown = || {
            Problem::unsupported(span, format!("the way in which the constant `{name}` is defined, in device code,"))
        };
        let value = symbol.value.clone().ok_or_else(unknown)?;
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
        let ty = self.device_type(self.program[id].ty, span)?;
        let storage = Storage::Global(self.device.global(self.program, id));
        let symbol = &self.program[id];
        let shape = symbol.constant_bounds().map_or(Shape::Deferred(symbol.rank().unwrap_or(0)), constant_shape);
        let (volatile, pointer) = (symbol.has(Flags::VOLATILE), symbol.has(Flags::POINTER));
        Ok(self.add_variable(Variable {
            volatile,
            pointer,
            ..Variable::new(self.program.spelling(id), ty, storage, shape)
        }))
    }

    /// Makes a designator in host code a parameter of the loop nest.
    pub(super) fn capture(&mut self, expr: &sema::Expr) -> Result<VarId> {
        let text = self.text(expr.span);
        let spelling = self.spelling(expr.span);
        if let Some((_, known)) =
            self.captures.iter().flatten().find(|(known, _)| self.spelling(known.span) == spelling)
        {
            return Ok(*known);
        }
        let (ty, space) = (self.device_type(expr.ty, expr.span)?, self.program.space(expr));
        let rank =
            expr.rank.ok_or_else(|| Problem::unsupported(expr.span, "an assumed-rank array in a kernel loop"))?;
        let reachable = space.is_reachable();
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
            value: (!reachable).then_some(ty),
            with_bounds: shape.has_strides(),
            is_open: symbol.is_some_and(sema::Symbol::is_assumed_size),
            is_reduction: false,
        };
        let storage = if reachable { Storage::Reference } else { Storage::Value };
        let variable = self.add_variable(Variable { volatile, pointer, ..Variable::new(text, ty, storage, shape) });
        self.captures.get_or_insert_default().push((capture, variable));
        Ok(variable)
    }

    /// The variable for a dummy, a result or a local.
    pub(super) fn declare(&mut self, id: SymbolId) -> Result<VarId> {
        if let Some(known) = self.meanings.get(&id).and_then(ir::Expr::variable) {
            return Ok(known);
        }
        let symbol = self.program[id].clone();
        let (name, span) = (self.program.spelling(id), symbol.span);
        let unsupported = |what: &str| Err(Problem::unsupported(span, format!("{what} in device code")));
        let is_dummy = symbol.has(Flags::DUMMY);
        if !matches!(symbol.class, Class::Variable) {
            return unsupported("a procedure as an argument");
        } else if self.pending.contains(&id) {
            return Err(Problem::typing(span, format!("the bounds of `{name}` depend on `{name}` itself")));
        } else if symbol.has(Flags::POLYMORPHIC | Flags::ASSUMED_RANK) {
            return unsupported("a polymorphic or assumed-rank variable");
        } else if symbol.is_dynamic()
            && !is_dummy
            && (symbol.has(Flags::POINTER | Flags::RESULT) || symbol.shape.is_none())
        {
            return unsupported("a local pointer, or an allocatable scalar or result,");
        } else if !is_dummy && self.has_addresses(symbol.ty) {
            return unsupported("a local of a type with allocatable or pointer components");
        } else if symbol.has(Flags::SAVE | Flags::DATA | Flags::PLACED) || symbol.init.is_some() {
            return Err(Problem::device(
                span,
                format!("`{name}` would outlive the call, which a variable in device code cannot"),
            )
            .hint("drop its initial value, `save` or `common`, or make it a parameter or a module's device variable"));
        } else if symbol.has(Flags::ALLOCATABLE) && symbol.intent == Some(Intent::Out) {
            return unsupported("an `intent(out)` allocatable");
        } else if symbol.has(Flags::OPTIONAL) && symbol.has(Flags::VALUE) {
            return unsupported("an optional `value` argument");
        } else if !is_dummy && !matches!(symbol.space, Space::Host | Space::Device | Space::Shared) {
            return Err(Problem::device(
                span,
                format!("a variable in device code cannot be {}", symbol.space.keyword()),
            ));
        }
        let ty = self.device_type(symbol.ty, span)?;
        self.pending.push(id);
        let shape = self.shape(&symbol);
        self.pending.pop();
        let shape = shape?;
        let bytes = shape.length().map(|length| length.saturating_mul(self.device.module.layout(ty).0));
        let storage = match (symbol.space, bytes) {
            _ if is_dummy && symbol.has(Flags::VALUE) && shape.rank() > 0 => {
                return unsupported("an array passed by value");
            }
            _ if is_dummy && symbol.has(Flags::VALUE) => Storage::Value,
            _ if is_dummy || (symbol.has(Flags::RESULT) && shape.rank() > 0) => Storage::Reference,
            _ if symbol.is_dynamic() => Storage::Heap,
            _ if shape.has_strides() => return Err(Problem::typing(span, format!("`{name}` needs explicit bounds"))),
            (Space::Shared, Some(bytes)) if bytes.saturating_add(self.static_shared_bytes()) > MOST_SHARED_BYTES => {
                let message = format!(
                    "with `{name}`, the static shared data is larger than the {} KiB that a block can have",
                    MOST_SHARED_BYTES >> 10
                );
                return Err(Problem::device(span, message));
            }
            (Space::Shared, Some(_)) => Storage::Shared,
            (Space::Shared, None) if self.procedure.is_kernel || symbol.is_assumed_size() => Storage::DynamicShared,
            (_, Some(bytes)) if bytes > MOST_LOCAL_BYTES => {
                let message =
                    format!("`{name}` is larger than the {} KiB that one thread can have", MOST_LOCAL_BYTES >> 10);
                return Err(Problem::device(span, message));
            }
            (_, Some(_)) => Storage::Local,
            (Space::Shared, None) => return unsupported("an automatic shared array outside a kernel"),
            (_, None) if symbol.is_assumed_size() => {
                return Err(Problem::typing(span, format!("`{name}` needs explicit bounds")));
            }
            (_, None) => Storage::Heap,
        };
        if self.scope != self.home && matches!(storage, Storage::DynamicShared | Storage::Heap) {
            return unsupported("an array whose size is not constant, in a `block`,");
        }
        let (shape, automatic) = match (storage, shape) {
            (Storage::Heap, Shape::Explicit(bounds)) => (Shape::Deferred(bounds.len()), Some(bounds)),
            (_, shape) => (shape, None),
        };
        let variable = self.add_variable(Variable {
            volatile: symbol.has(Flags::VOLATILE)
                && !matches!(storage, Storage::Local | Storage::Value | Storage::Heap),
            pointer: symbol.has(Flags::POINTER),
            optional: symbol.has(Flags::OPTIONAL),
            contiguous: symbol.has(Flags::CONTIGUOUS),
            ..Variable::new(name, ty, storage, shape)
        });
        if self.procedure.variables[variable].volatile
            && !matches!(ty, Type::Integer(_) | Type::Real(_) | Type::Logical(_))
        {
            return unsupported("a volatile complex number or derived type");
        }
        self.meanings.insert(id, self.variable(variable));
        if let Some(bounds) = automatic {
            let bounds = bounds.into_iter().filter_map(|(lower, upper)| Some((lower, upper?))).collect();
            self.emit(ir::StmtKind::Evaluate(self.allocation(self.variable(variable), bounds, false)));
        }
        if matches!(storage, Storage::Local | Storage::Heap)
            || symbol.has(Flags::RESULT)
            || symbol.intent == Some(Intent::Out)
        {
            self.initialise(self.variable(variable), span)?;
        }
        Ok(variable)
    }

    fn static_shared_bytes(&self) -> usize {
        let shared = self.procedure.variables.iter().filter(|variable| variable.storage == Storage::Shared);
        shared.map(|variable| variable.shape.length().unwrap_or(0) * self.device.module.layout(variable.ty).0).sum()
    }

    /// Whether a type has allocatable or pointer components, at any depth.
    pub(super) fn has_addresses(&self, ty: Type) -> bool {
        let Type::Record(record) = ty else { return false };
        let mut components = self.program[record].components.iter().map(|&id| &self.program[id]);
        components.any(|component| component.is_dynamic() || component.ty == ty || self.has_addresses(component.ty))
    }

    /// Refuses a value that Fortran would copy deeply.
    pub(super) fn check_copy(&self, value: &sema::Expr) -> Result<()> {
        match self.has_addresses(value.ty) {
            true => Err(Problem::unsupported(
                value.span,
                "copying an object with allocatable or pointer components, in device code,",
            )),
            false => Ok(()),
        }
    }

    /// Gives a new variable its components' default values.
    fn initialise(&mut self, variable: ir::Expr, span: Span) -> Result<()> {
        let (Type::Record(record), true) = (variable.ty, self.program.has_defaults(variable.ty)) else { return Ok(()) };
        if variable
            .variable()
            .is_some_and(|id| self.procedure.variables[id].shape.rank() > 0 || self.procedure.variables[id].optional)
        {
            return Err(Problem::unsupported(
                span,
                "an array or an optional argument with default values in device code",
            ));
        }
        let value = self.structure(record, &[], span)?;
        self.emit(ir::StmtKind::Assign(variable, value));
        Ok(())
    }

    fn shape(&mut self, symbol: &sema::Symbol) -> Result<Shape> {
        let mut bound = |bound: &sema::Expr| match bound.integer() {
            Some(value) => Ok(literal_bound(value)),
            None => self.integer(bound),
        };
        let mut bounds = Vec::new();
        for dim in symbol.dims.iter() {
            bounds.push((
                dim.lower.as_ref().map_or(Ok(literal_bound(1)), &mut bound)?,
                dim.upper.as_ref().map(&mut bound).transpose()?,
            ));
        }
        Ok(match symbol.rank() {
            None | Some(0) => Shape::Scalar,
            Some(rank) if symbol.is_dynamic() || bounds.len() != rank => Shape::Deferred(rank),
            Some(_) if symbol.has_descriptor() => Shape::Assumed(bounds.into_iter().map(|(lower, _)| lower).collect()),
            Some(_) => Shape::Explicit(bounds),
        })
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
