//! Calls from device code to device procedures.

use super::Lowerer;
use crate::ir::{self, ExprKind as Ir, StmtKind, Type};
use crate::problem::{Problem, Result};
use crate::sema::{Call, Expr, ExprKind, Flags, ProcedureId, SymbolId, Via};
use crate::syntax::ast::{Intent, Target};

/// Intrinsics of Fortran and of CUDA that device code cannot use yet.
const LACKING: &str = "acosd amax0 amin0 asind atand bessel_jn bessel_yn bge bgt ble blt cbrt clock clock64 cpu_time dshiftl \
    dshiftr findloc fma iall iany iparity lge lgt lle llt maskl maskr match_all_sync match_any_sync max1 merge_bits min1 \
    null parity random_number repeat sincos sincospi system_clock unpack";

fn is_lacking(name: &str) -> bool {
    name.starts_with("__")
        || name.starts_with("ieee_")
        || name.starts_with("atomic")
        || LACKING.split(' ').any(|known| known == name)
}

impl Lowerer<'_, '_> {
    /// The procedure that a call reaches, and its index in the module.
    fn callee(&self, call: &Call) -> Result<(ProcedureId, usize)> {
        let name = self.text(call.name);
        let id = match (call.procedure, call.via) {
            (_, Via::Pointer) => {
                return Err(Problem::unsupported(call.name, "a call through a procedure pointer in device code"));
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
        match (self.program[id].target(), self.device.procedure(self.program, id)) {
            (Target::Host, _) => {
                Err(Problem::device(call.name, format!("`{name}` is a host procedure, which device code cannot call"))
                    .hint("give it `attributes(device)`, or `attributes(host, device)` if the host calls it too"))
            }
            (Target::Global | Target::GridGlobal, _) => {
                Err(Problem::unsupported(call.name, "launching a kernel from device code"))
            }
            (_, None) => {
                Err(Problem::unsupported(call.name, format!("calling `{name}`, which no Fortran source defines,")))
            }
            (_, Some(index)) => Ok((self.program.checked_definition(id, call.name)?, index)),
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

    /// The value of a function, or a call to a subroutine. An elemental one may get typical elements.
    pub(super) fn call(&mut self, call: &Call, expr: &Expr) -> Result<ir::Expr> {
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
        let pairs = self.program[id].dummies.clone().into_iter().zip(&call.args).enumerate();
        let args = pairs.map(|(position, (dummy, actual))| match actual {
            None => Ok(ir::Expr::new(Ir::Absent, self.program[dummy].ty)),
            Some(actual) if self.program[dummy].rank() == Some(0) => self.scalar_argument(dummy, actual),
            Some(actual) => self.array_actual(dummy, actual, (index, position), &mut after),
        });
        let args = args.collect::<Result<Vec<_>>>();
        self.elementwise = outer;
        let mut args = args?;
        if returns_array {
            let extents = self.fixed_extents(expr)?;
            let array = self.new_array("result", ty, &extents);
            args.push(ir::Expr::new(Ir::Address(Box::new(array.clone())), ty));
            self.emit(StmtKind::Evaluate(ir::Expr::new(Ir::Call(index, args), Type::Unknown)));
            self.output.extend(after);
            return Ok(self.typical_element(array, extents.len()));
        }
        let call = ir::Expr::new(Ir::Call(index, args), ty);
        if after.is_empty() {
            return Ok(call);
        }
        let value = if ty == Type::Unknown {
            self.emit(StmtKind::Evaluate(call));
            ir::Expr::new(Ir::Absent, ty)
        } else {
            self.temporary("result", call)
        };
        self.output.extend(after);
        Ok(value)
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
        let value = self.value_as(actual, self.program[dummy].ty)?;
        let ty = value.ty;
        // Even a callee that breaks the rules must not store into a constant.
        let constant = value.root().is_some()
            && self.check_writable(actual).is_err()
            && self.program[dummy].intent != Some(Intent::In);
        let absent = self.may_be_absent(actual);
        Ok(if constant && !absent && !self.program[dummy].has(Flags::VALUE) {
            ir::Expr::new(Ir::Paren(Box::new(value)), ty)
        } else {
            value
        })
    }

    /// `slot` is the callee and the argument's position. What must follow the call goes into `after`.
    fn array_actual(
        &mut self,
        dummy: SymbolId,
        actual: &Expr,
        slot: (usize, usize),
        after: &mut Vec<ir::Stmt>,
    ) -> Result<ir::Expr> {
        let address = |target: ir::Expr| ir::Expr::new(Ir::Address(Box::new(target)), actual.ty);
        if actual.ty != self.program[dummy].ty || (actual.is_scalar() && self.program[dummy].has_descriptor()) {
            return Err(Problem::unsupported(actual.span, "an argument that needs `ignore_tkr`, in device code,"));
        }
        if actual.is_scalar() {
            return self.value(actual).map(address);
        }
        let with_strides = self.program[dummy].has_descriptor() && !self.program[dummy].has(Flags::CONTIGUOUS);
        if !with_strides
            && actual.chain().filter_map(Expr::whole).any(|id| {
                self.program[id].flags & (Flags::POINTER | Flags::COMPONENT | Flags::CONTIGUOUS)
                    == Flags::POINTER | Flags::COMPONENT
            })
        {
            return Err(Problem::unsupported(
                actual.span,
                "passing a pointer component where contiguous data is needed, in device code,",
            ));
        }
        if self.program[dummy].is_dynamic() && actual.whole().is_none_or(|id| !self.program[id].is_dynamic()) {
            return Err(Problem::typing(actual.span, "an allocatable or a pointer is needed here"));
        }
        let array = match self.view(actual)? {
            Some(section @ ir::Expr { kind: Ir::Section { contiguous: false, .. }, .. }) if with_strides => {
                self.device.strided.push((slot.0, slot.1, actual.span));
                section
            }
            Some(view) if !matches!(view.kind, Ir::Section { contiguous: false, .. }) => view,
            _ => self.copy_in(dummy, actual, after)?,
        };
        Ok(if self.program[dummy].has_descriptor() { array } else { address(array) })
    }

    fn copy_in(&mut self, dummy: SymbolId, actual: &Expr, after: &mut Vec<ir::Stmt>) -> Result<ir::Expr> {
        let array = self.materialise(actual)?;
        if self.program[dummy].intent != Some(Intent::In)
            && self.check_writable(actual).is_ok()
            && !actual.has_vector_subscript()
        {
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
