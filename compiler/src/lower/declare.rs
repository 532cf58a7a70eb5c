//! A procedure's own variables: dummies, results and locals.

use super::Lowerer;
use super::data::literal_bound;
use crate::ir::{self, Shape, Storage, Type, VarId, Variable};
use crate::problem::{Problem, Result};
use crate::sema::{self, Class, Flags, Symbol, SymbolId};
use crate::source::Span;
use crate::syntax::ast::{Intent, Space};

/// What the device can give one thread, and one block of static shared memory.
const MOST_LOCAL_BYTES: usize = 512 << 10;
const MOST_SHARED_BYTES: usize = 48 << 10;

impl Lowerer<'_, '_> {
    /// The variable for a dummy, a result or a local.
    pub(super) fn declare(&mut self, id: SymbolId) -> Result<VarId> {
        if let Some(known) = self.meanings.get(&id).and_then(ir::Expr::variable) {
            return Ok(known);
        }
        let symbol = self.program[id].clone();
        let (name, span) = (self.program.spelling(id), symbol.span);
        self.check_declaration(id, &symbol)?;
        let takes_any_length =
            symbol.has(Flags::ASSUMED_LENGTH) && symbol.has(Flags::DUMMY) && !self.procedure.is_kernel;
        let ty = match takes_any_length && symbol.shape.is_none() && !symbol.has(Flags::OPTIONAL | Flags::VALUE) {
            true => Type::Character,
            false => self.stored_type(id, span)?,
        };
        self.pending.push(id);
        let shape = self.shape(&symbol);
        self.pending.pop();
        let shape = shape?;
        let storage = self.storage(&symbol, name, ty, &shape)?;
        let is_result = symbol.has(Flags::RESULT) && shape.rank() > 0;
        let (shape, automatic) = match shape {
            Shape::Explicit(bounds) if storage == Storage::Heap || (is_result && shape.length().is_none()) => {
                (Shape::Deferred(bounds.len()), Some(bounds))
            }
            shape => (shape, None),
        };
        let variable = Variable {
            span,
            pointer: symbol.has(Flags::POINTER),
            dynamic: symbol.is_dynamic(),
            target: symbol.has(Flags::TARGET),
            open: symbol.is_assumed_size(),
            automatic: automatic.is_some(),
            rebound: is_result && shape.has_strides(),
            written: is_result,
            optional: symbol.has(Flags::OPTIONAL),
            contiguous: symbol.has(Flags::CONTIGUOUS),
            initial: self.initial(id, ty, storage)?,
            named_bounds: self.named_bounds(&symbol),
            ..Variable::new(name, ty, storage, shape)
        };
        let is_fresh = variable.initial.is_none() && (!symbol.has(Flags::DUMMY) || symbol.intent == Some(Intent::Out));
        let variable = self.add_variable(variable);
        if symbol.has(Flags::VOLATILE) {
            self.make_volatile(variable, id, span)?;
        }
        let data = self.variable(variable);
        self.meanings.insert(id, data.clone());
        if let Some(bounds) = automatic {
            self.reserve(&data, bounds.into_iter().flat_map(|(lower, upper)| [Some(lower), upper]).flatten());
        }
        if is_fresh && !matches!(storage, Storage::Shared | Storage::DynamicShared | Storage::Value) {
            self.begin_life(&symbol, data)?;
        }
        Ok(variable)
    }

    /// Nobody else can change a thread's own data.
    pub(super) fn make_volatile(&mut self, variable: VarId, id: SymbolId, span: Span) -> Result<()> {
        let variable = &mut self.procedure.variables[variable];
        if matches!(variable.ty, Type::Integer(_) | Type::Real(_) | Type::Logical(_)) {
            variable.volatile |= !matches!(variable.storage, Storage::Local | Storage::Value | Storage::Heap);
        } else if self.program[id].has(Flags::DUMMY) && !variable.volatile && self.captures.is_none() {
            return Err(Problem::unsupported(span, "a volatile argument of this type in device code"));
        }
        Ok(())
    }

    fn check_declaration(&self, id: SymbolId, symbol: &Symbol) -> Result<()> {
        let (name, span, is_dummy) = (self.program.spelling(id), symbol.span, symbol.has(Flags::DUMMY));
        let unsupported = |what: &str| Err(Problem::unsupported(span, format!("{what} in device code")));
        let has_value = symbol.init.is_some() || !symbol.data.is_empty();
        if !matches!(symbol.class, Class::Variable) {
            unsupported("a procedure as an argument")
        } else if self.pending.contains(&id) {
            Err(Problem::typing(span, format!("the bounds of `{name}` depend on `{name}` itself")))
        } else if symbol.has(Flags::ASSUMED_RANK) {
            unsupported("an assumed-rank argument")
        } else if symbol.has(Flags::POLYMORPHIC) && (symbol.is_dynamic() || symbol.shape.is_some()) {
            unsupported("a polymorphic array, allocatable or pointer")
        } else if symbol.is_dynamic() && symbol.has(Flags::RESULT) && symbol.shape.is_none() {
            unsupported("a scalar result that is allocatable or a pointer")
        } else if symbol.has(Flags::PLACED) || (symbol.has(Flags::SAVE | Flags::DATA) && !has_value) {
            Err(Problem::device(
                span,
                format!("`{name}` would outlive the call, which a variable in device code cannot"),
            )
            .hint("drop its `save` or `common`, or make it a module's device variable"))
        } else if symbol.has(Flags::OPTIONAL) && symbol.has(Flags::VALUE) {
            unsupported("an optional `value` argument")
        } else if is_dummy && symbol.has(Flags::VALUE) && symbol.shape.is_some() {
            unsupported("an array passed by value")
        } else if !is_dummy
            && self.acc.is_none()
            && !matches!(symbol.space, Space::Host | Space::Device | Space::Shared)
        {
            Err(Problem::device(span, format!("a variable in device code cannot be {}", symbol.space.keyword())))
        } else {
            Ok(())
        }
    }

    fn storage(&self, symbol: &Symbol, name: &str, ty: Type, shape: &Shape) -> Result<Storage> {
        let (span, is_dummy) = (symbol.span, symbol.has(Flags::DUMMY));
        let unsupported = |what: &str| Err(Problem::unsupported(span, format!("{what} in device code")));
        let needs_bounds = || Err(Problem::typing(span, format!("`{name}` needs explicit bounds")));
        let bytes = shape.length().map(|length| length.saturating_mul(self.device.module.layout(ty).0));
        match (symbol.space, bytes) {
            _ if is_dummy && symbol.has(Flags::VALUE) => Ok(Storage::Value),
            _ if is_dummy => Ok(Storage::Reference),
            _ if symbol.has(Flags::RESULT) && shape.rank() > 0 && !symbol.is_assumed_size() => Ok(Storage::Reference),
            (Space::Shared, _) if symbol.is_dynamic() => {
                Err(Problem::device(span, "shared data cannot be allocatable or a pointer"))
            }
            _ if symbol.has(Flags::POINTER) => Ok(Storage::Local),
            _ if symbol.is_dynamic() => Ok(Storage::Heap),
            _ if shape.has_strides() => needs_bounds(),
            (Space::Shared, Some(bytes)) if bytes.saturating_add(self.static_shared_bytes()) > MOST_SHARED_BYTES => {
                let most = MOST_SHARED_BYTES >> 10;
                Err(Problem::device(
                    span,
                    format!(
                        "with `{name}`, the static shared data is larger than the {most} KiB that a block can have"
                    ),
                ))
            }
            (Space::Shared, Some(_)) => Ok(Storage::Shared),
            (Space::Shared, None) if self.scope != self.home => {
                unsupported("shared data of the launch's bytes, in a `block`,")
            }
            (Space::Shared, None) if self.procedure.is_kernel || symbol.is_assumed_size() => Ok(Storage::DynamicShared),
            (Space::Shared, None) => unsupported("an automatic shared array outside a kernel"),
            (_, Some(bytes)) if bytes > MOST_LOCAL_BYTES => {
                let most = MOST_LOCAL_BYTES >> 10;
                Err(Problem::device(span, format!("`{name}` is larger than the {most} KiB that one thread can have")))
            }
            (_, Some(_)) => Ok(Storage::Local),
            (_, None) if symbol.is_assumed_size() => needs_bounds(),
            (_, None) if self.program.has_allocatables(ty) => {
                unsupported("an automatic array with allocatable components")
            }
            (_, None) => Ok(Storage::Heap),
        }
    }

    /// The initial value of a local, which is as good as saved as long as nothing changes it.
    fn initial(&mut self, id: SymbolId, ty: Type, storage: Storage) -> Result<Option<ir::Value>> {
        let symbol = &self.program[id];
        if symbol.is_dynamic() || (symbol.init.is_none() && symbol.data.is_empty()) {
            return Ok(None);
        }
        let unknown = Problem::unsupported(symbol.span, "this initial value in device code");
        self.program
            .initial_value(id)
            .filter(|_| storage == Storage::Local && self.has_literals(ty))
            .map(Some)
            .ok_or(unknown)
    }

    /// What happens to a local, a result or an `intent(out)` dummy on entry.
    fn begin_life(&mut self, symbol: &Symbol, data: ir::Expr) -> Result<()> {
        let (body, ()) = self.collect(|lowerer| {
            // A `block` may be entered again.
            let may_hold_data = symbol.has(Flags::DUMMY) || lowerer.scope != lowerer.home;
            match symbol.has(Flags::ALLOCATABLE) {
                true if may_hold_data => lowerer.perform("deallocate", vec![data.clone().inside(ir::ExprKind::Handle)]),
                _ if symbol.is_dynamic() || symbol.is_assumed_size() => {}
                _ => lowerer.initialise(data.clone(), symbol.rank().unwrap_or(0), may_hold_data, symbol.span)?,
            }
            Ok(())
        })?;
        match data.variable().filter(|_| symbol.has(Flags::OPTIONAL) && !symbol.is_dynamic() && !body.is_empty()) {
            Some(id) => self.emit_if(ir::Expr::new(ir::ExprKind::Present(id), Type::LOGICAL), body),
            None => self.output.extend(body),
        }
        Ok(())
    }

    fn static_shared_bytes(&self) -> usize {
        let shared = self.procedure.variables.iter().filter(|variable| variable.storage == Storage::Shared);
        shared.map(|variable| variable.shape.length().unwrap_or(0) * self.device.module.layout(variable.ty).0).sum()
    }

    fn named_bounds(&mut self, symbol: &sema::Symbol) -> Vec<[Option<ir::Expr>; 2]> {
        fn is_arithmetic(expr: &sema::Expr) -> bool {
            let is_call = matches!(expr.kind, sema::ExprKind::Intrinsic(..) | sema::ExprKind::Call(_));
            !is_call && expr.integer().is_some() && expr.operands().into_iter().all(is_arithmetic)
        }
        let mut named = |bound: &Option<sema::Expr>| {
            let bound = self.integer(bound.as_ref().filter(|it| is_arithmetic(it))?).ok()?;
            bound.any(|part| matches!(part.kind, ir::ExprKind::Constant(_))).then_some(bound)
        };
        symbol.dims.iter().map(|dim| [named(&dim.lower), named(&dim.upper)]).collect()
    }

    pub(super) fn shape(&mut self, symbol: &sema::Symbol) -> Result<Shape> {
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
