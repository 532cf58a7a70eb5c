//! Calls from device code to device procedures.

use super::array::index;
use super::{Lowerer, nothing};
use crate::ir::{self, ExprKind as Ir, Shape, StmtKind, Storage, Type};
use crate::problem::{Problem, Result};
use crate::sema::{Call, Expr, ExprKind, Flags, ProcedureId, SymbolId, Via};
use crate::syntax::ast::{Intent, Target};

/// Intrinsics of Fortran and of CUDA that device code cannot use yet.
const LACKING: &str = "amax0 amin0 cpu_time max1 min1 random_number random_seed system_clock";

fn is_lacking(name: &str) -> bool {
    name.starts_with("__")
        || name.starts_with("ieee_")
        || name.starts_with("atomic")
        || name.starts_with("wmma")
        || LACKING.split(' ').any(|known| known == name)
}

impl Lowerer<'_, '_> {
    /// The procedure that a call reaches, and its index in the module.
    fn callee(&mut self, call: &Call) -> Result<(ProcedureId, usize)> {
        let name = self.text(call.name);
        let id = match (call.procedure, call.via) {
            (_, Via::Pointer) => {
                return Err(Problem::unsupported(
                    call.name,
                    "a call through a pointer or an overridden binding, in device code,",
                ));
            }
            (Some(id), _)
                if self.program[self.program[id].scope].builtin && self.program[id].name().contains("synchronize") =>
            {
                return Err(Problem::device(
                    call.name,
                    "a kernel cannot wait for the kernels that it launches: CUDA 12 removed that",
                )
                .hint("move what follows into a kernel, and launch that on the stream `cudaStreamTailLaunch`"));
            }
            (Some(id), _) => id,
            (None, _) if is_lacking(&name.to_ascii_lowercase()) => {
                return Err(Problem::unsupported(call.name, format!("`{name}` in device code")));
            }
            (None, _) => {
                return Err(Problem::name(
                    call.name,
                    format!("`{name}` is neither a device procedure nor an intrinsic"),
                ));
            }
        };
        match self.program[id].target() {
            // As in nvfortran, a procedure whose source is at hand needs no `routine` directive.
            Target::Host
                if (self.acc.is_some() && !self.program[self.program[id].scope].builtin)
                    || self.program.routine(id).is_some() =>
            {
                let bound = self.program.bound_on_device(id)?;
                let checked = self.program.checked_definition(bound, call.name)?;
                Ok((checked, self.device.procedure(self.program, bound, call.name)?))
            }
            Target::Host => {
                Err(Problem::device(call.name, format!("`{name}` is a host procedure, which device code cannot call"))
                    .hint("give it `attributes(device)`, or `attributes(host, device)` if the host calls it too"))
            }
            Target::Global | Target::GridGlobal => Err(Problem::device(
                call.name,
                format!("`{name}` is a kernel, so its call needs a launch configuration"),
            )),
            _ => Ok((
                self.program.checked_definition(id, call.name)?,
                self.device.procedure(self.program, id, call.name)?,
            )),
        }
    }

    /// Whether an expression is a call that may store into one of its arguments.
    pub(super) fn changes_arguments(&self, expr: &Expr) -> bool {
        let may_write = |&dummy: &SymbolId| {
            !self.program[dummy].has(Flags::VALUE) && self.program[dummy].intent != Some(Intent::In)
        };
        match &expr.kind {
            ExprKind::Call(Call { procedure: Some(id), .. }) => self.program[*id].dummies.iter().any(may_write),
            ExprKind::Intrinsic(intrinsic, _) => intrinsic.name.starts_with("atomic"),
            _ => false,
        }
    }

    /// The value of a function, or a call to a subroutine. An elemental one may get typical elements,
    /// and any other whose result is an array gives the temporary that holds it.
    pub(super) fn call(&mut self, call: &Call, expr: &Expr) -> Result<ir::Expr> {
        if call.procedure.is_some_and(|id| self.program.is_openacc(id)) {
            return self.openacc_call(call, expr);
        }
        let (id, index) = self.callee(call)?;
        self.program.check_arguments(id, &call.args)?;
        let result = self.program[id].result.map(|result| &self.program[result]);
        let (returns_array, ty) =
            (result.is_some_and(|result| result.rank() != Some(0)), result.map_or(Type::Unknown, |result| result.ty));
        if ty != expr.ty && result.is_some() {
            return Err(Problem::typing(
                call.name,
                format!("`{}` returns {}", self.text(call.name), self.program.type_name(ty)),
            ));
        }
        let elementwise = self.elementwise && self.program[id].unit.header.elemental;
        if elementwise {
            self.check_elemental(id, call)?;
        }
        let outer = std::mem::replace(&mut self.elementwise, elementwise);
        let mut after = Vec::new();
        let args = self.arguments(id, &call.args, &mut after);
        self.elementwise = outer;
        let mut args = args?;
        if let Some(result) = self.program[id].result.filter(|_| returns_array) {
            let (array, argument) = self.result_array(result, expr)?;
            args.push(argument);
            self.emit(StmtKind::Evaluate(ir::Expr::new(Ir::Call(index, args), Type::Unknown)));
            self.output.extend(after);
            return Ok(array);
        }
        let call = ir::Expr::new(Ir::Call(index, args), ty);
        if after.is_empty() {
            return Ok(call);
        }
        let value = if ty == Type::Unknown {
            self.emit(StmtKind::Evaluate(call));
            nothing()
        } else {
            self.temporary("result", call)
        };
        self.output.extend(after);
        Ok(value)
    }

    /// What must follow the call goes into `after`.
    pub(super) fn arguments(
        &mut self,
        id: ProcedureId,
        args: &[Option<Expr>],
        after: &mut Vec<ir::Stmt>,
    ) -> Result<Vec<ir::Expr>> {
        let pairs = self.program[id].dummies.clone().into_iter().zip(args);
        let args = pairs.map(|(dummy, actual)| match actual {
            None => Ok(ir::Expr::new(Ir::Absent, self.program[dummy].ty)),
            Some(actual) if self.program[dummy].is_dynamic() => self.dynamic_argument(actual),
            Some(actual) if self.program[dummy].rank() == Some(0) => self.scalar_argument(dummy, actual),
            Some(actual) => self.array_actual(dummy, actual, after),
        });
        args.collect()
    }

    /// A temporary for a function's array result, and the argument that hands it over. The callee gives it
    /// its size, unless that is constant.
    fn result_array(&mut self, result: SymbolId, call: &Expr) -> Result<(ir::Expr, ir::Expr)> {
        let (ty, symbol) = (self.stored_type(result, call.span)?, &self.program[result]);
        if let Some(bounds) = symbol.constant_bounds() {
            let extents: Vec<_> = bounds.into_iter().map(|bounds| index(crate::sema::extent(bounds) as i64)).collect();
            let array = self.new_array("result", ty, &extents);
            return Ok((array.clone(), array.inside(Ir::Address)));
        }
        let (pointer, dynamic) = (symbol.has(Flags::POINTER), symbol.is_dynamic());
        let (storage, shape) =
            (if pointer { Storage::Local } else { Storage::Heap }, Shape::Deferred(symbol.rank().unwrap_or(1)));
        let array = self.add_variable(ir::Variable {
            pointer,
            dynamic,
            automatic: !dynamic,
            ..ir::Variable::new("result", ty, storage, shape)
        });
        let array = self.variable(array);
        if dynamic && !pointer {
            self.perform("deallocate", vec![array.clone().inside(Ir::Handle)]);
        }
        Ok((array.clone(), array))
    }

    fn dynamic_argument(&mut self, actual: &Expr) -> Result<ir::Expr> {
        match actual.whole().is_some_and(|id| self.program[id].is_dynamic()) {
            true => self.whole(actual),
            false => Err(Problem::typing(actual.span, "an allocatable or a pointer is needed here")),
        }
    }

    /// Refuses the arguments that cannot be taken element by element.
    fn check_elemental(&self, id: ProcedureId, call: &Call) -> Result<()> {
        let pairs = self.program[id].dummies.iter().zip(&call.args);
        let arrays: Vec<_> = pairs
            .filter_map(|(&dummy, actual)| Some((&self.program[dummy], actual.as_ref().filter(|it| !it.is_scalar())?)))
            .collect();
        for &(dummy, actual) in &arrays {
            if dummy.has(Flags::OPTIONAL) && self.may_be_absent(actual) {
                return Err(Problem::unsupported(
                    actual.span,
                    "an optional array as an optional argument of an elemental procedure, in device code,",
                ));
            }
            let stores = matches!(dummy.intent, Some(Intent::Out | Intent::InOut));
            if let Some((_, other)) = arrays.iter().find(|(_, other)| stores && self.overtakes(actual, other)) {
                return Err(Problem::unsupported(
                    other.span,
                    "an argument that an elemental call changes while it reads it, in device code,",
                ));
            }
        }
        Ok(())
    }

    pub(super) fn may_be_absent(&self, actual: &Expr) -> bool {
        matches!(actual.kind, ExprKind::Variable(id) if self.program[id].has(Flags::OPTIONAL))
    }

    fn scalar_argument(&mut self, dummy: SymbolId, actual: &Expr) -> Result<ir::Expr> {
        if matches!(self.program[dummy].intent, Some(Intent::Out | Intent::InOut)) {
            self.check_writable(actual)?;
        }
        let (wanted, by_value) = (
            self.program[dummy].length.map_or(self.program[dummy].ty, Type::Text),
            self.program[dummy].has(Flags::VALUE),
        );
        let value = match wanted {
            Type::Character | Type::Text(_) => self.text_argument(actual, wanted, by_value)?,
            Type::Record(_) if self.program[dummy].has(Flags::POLYMORPHIC) => {
                self.value(actual).and_then(|it| self.upcast(it, wanted, actual.span))?
            }
            _ => self.value_as(actual, wanted)?,
        };
        let ty = value.ty;
        // Even a callee that breaks the rules must not store into a constant.
        let constant = value.root().is_some()
            && self.check_writable(actual).is_err()
            && self.program[dummy].intent != Some(Intent::In);
        let absent = self.may_be_absent(actual);
        Ok(
            if constant
                && !absent
                && !by_value
                && wanted != Type::Character
                && !self.program[dummy].has(Flags::POLYMORPHIC)
            {
                ir::Expr::new(Ir::Paren(Box::new(value)), ty)
            } else {
                value
            },
        )
    }

    fn array_actual(&mut self, dummy: SymbolId, actual: &Expr, after: &mut Vec<ir::Stmt>) -> Result<ir::Expr> {
        let (described, ty) = (self.program[dummy].has_descriptor(), self.stored_type(dummy, actual.span)?);
        if self.value_type(actual)? != ty || (actual.is_scalar() && described) {
            return Err(Problem::unsupported(
                actual.span,
                "an array argument of another type, length or rank, in device code,",
            ));
        }
        if actual.is_scalar() {
            return Ok(self.value(actual)?.inside(Ir::Address));
        }
        let array = match self.view(actual)? {
            Some(section @ ir::Expr { kind: Ir::Section { contiguous: false, .. }, .. }) => {
                match described && !self.program[dummy].has(Flags::CONTIGUOUS) {
                    true => section.inside(Ir::Strided),
                    false => self.copy_in(dummy, actual, after)?,
                }
            }
            // A launch makes its own arguments contiguous where that is needed.
            Some(view)
                if self.through_pointer(actual)
                    && (view.follows_address() || !self.is_hosts(&view))
                    && !matches!(view.kind, Ir::Reshaped(..)) =>
            {
                view.inside(Ir::Strided)
            }
            Some(view) => view,
            // A thread that copied it all back would undo what the others stored.
            None if described && actual.parted_array().is_some() && self.copies_back(dummy, actual) => {
                return Err(Problem::unsupported(
                    actual.span,
                    "passing this component of a whole array for writing, in device code,",
                ));
            }
            None => self.copy_in(dummy, actual, after)?,
        };
        Ok(if described { array } else { array.inside(Ir::Address) })
    }

    fn copies_back(&self, dummy: SymbolId, actual: &Expr) -> bool {
        self.program[dummy].intent != Some(Intent::In)
            && self.check_writable(actual).is_ok()
            && !actual.has_vector_subscript()
    }

    fn copy_in(&mut self, dummy: SymbolId, actual: &Expr, after: &mut Vec<ir::Stmt>) -> Result<ir::Expr> {
        let array = self.materialise(actual)?;
        if self.copies_back(dummy, actual) {
            array.root().into_iter().for_each(|id| self.procedure.variables[id].stands_in = true);
            self.freezing = true;
            let lowered = self.elements(|lowerer| Ok((lowerer.extents(actual)?, lowerer.value(actual)?)));
            self.freezing = false;
            let (extents, target) = lowered?;
            let copy = self.typical_element(array.clone(), extents.len());
            after.extend(self.nest(&extents, |at| vec![StmtKind::Assign(target.at(at), copy.at(at))]));
        }
        Ok(array)
    }

    /// A `call` statement, or an assignment that stands for one.
    pub(super) fn call_statement(&mut self, call: &Expr) -> Result<()> {
        let elemental = call.rank.is_some_and(|rank| rank > 0);
        let extents = if elemental { self.extents(call)? } else { Vec::new() };
        let value = if elemental { self.elements(|lowerer| lowerer.value(call))? } else { self.value(call)? };
        if !matches!(value.kind, Ir::Absent) {
            self.for_each(&extents, |at| vec![StmtKind::Evaluate(value.at(at))]);
        }
        Ok(())
    }
}
