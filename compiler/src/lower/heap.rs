//! Local arrays on the device's heap: allocatables, and those whose size is not constant.

use super::Lowerer;
use super::data::literal_bound;
use crate::ir::{self, BinaryOp, Bound, Branch, StmtKind, Storage, Type};
use crate::problem::{Problem, Result};
use crate::sema::{Expr, ExprKind, Flags, Subscript};
use crate::syntax::ast::{self, Arg};

impl Lowerer<'_, '_> {
    /// Allocates an array with these lower and upper bounds. The value is zero on success;
    /// unless the program checks it, a failure ends the kernel.
    pub(super) fn allocation(&self, array: ir::Expr, bounds: Vec<(ir::Expr, ir::Expr)>, checked: bool) -> ir::Expr {
        let bounds = bounds.into_iter().flat_map(|(lower, upper)| [lower, upper]);
        ir::Expr::builtin(
            "allocate",
            [array, ir::Expr::logical(checked)].into_iter().chain(bounds).collect(),
            Type::INTEGER,
        )
    }

    /// The array, if it is an allocatable of this procedure's own.
    fn own_allocatable(&mut self, object: &Expr) -> Result<Option<ir::Expr>> {
        let allocatable = matches!(object.kind, ExprKind::Variable(id) if self.program[id].has(Flags::ALLOCATABLE));
        let array = allocatable.then(|| self.whole(object)).transpose()?;
        Ok(array
            .filter(|array| array.variable().is_some_and(|id| self.procedure.variables[id].storage == Storage::Heap)))
    }

    /// An `allocate`, or a `deallocate`.
    pub(super) fn allocate(&mut self, objects: &[ast::Expr], options: &[Arg], allocating: bool) -> Result<()> {
        let mut status = None;
        for option in options {
            if option.keyword.as_ref().is_none_or(|keyword| keyword.name != "stat") {
                return Err(Problem::unsupported(
                    option.value.span,
                    "an option of `allocate` other than `stat`, in device code,",
                ));
            }
            let variable = self.analyse(&option.value)?;
            self.check_writable(&variable)?;
            let variable = self.integer(&variable)?;
            self.emit(StmtKind::Assign(variable.clone(), ir::Expr::int(0, variable.ty)));
            status = Some(variable);
        }
        for object in self.program.exprs(self.scope, objects)? {
            let (variable, subscripts) = match &object.kind {
                ExprKind::Index(variable, subscripts) => (&**variable, &subscripts[..]),
                _ => (&object, &[][..]),
            };
            let foreign = || {
                Problem::unsupported(object.span, "allocating or freeing anything but a local array, in device code,")
            };
            let array = self.own_allocatable(variable)?.ok_or_else(foreign)?;
            let bounds = subscripts.iter().map(|subscript| match subscript {
                Subscript::Index(upper) => Ok((literal_bound(1), self.integer(upper)?)),
                Subscript::Range(range) => match &**range {
                    [Some(lower), Some(upper), None] => Ok((self.integer(lower)?, self.integer(upper)?)),
                    _ => Err(Problem::typing(object.span, "this array needs its bounds")),
                },
            });
            let bounds = bounds.collect::<Result<Vec<_>>>()?;
            let outcome = match (allocating, bounds.is_empty()) {
                (true, false) => self.allocation(array, bounds, status.is_some()),
                (false, true) => ir::Expr::builtin("deallocate", vec![array], Type::INTEGER),
                _ => {
                    return Err(Problem::typing(
                        object.span,
                        "an array has bounds in `allocate`, and none in `deallocate`",
                    ));
                }
            };
            self.emit(status.clone().map_or(StmtKind::Evaluate(outcome.clone()), |status| {
                StmtKind::Assign(
                    status.clone(),
                    ir::Expr::builtin("max", vec![status.clone(), outcome.convert(status.ty)], status.ty),
                )
            }));
        }
        Ok(())
    }

    /// Before `target = value`: gives an allocatable the value's shape, or ends the kernel if it cannot.
    pub(super) fn reallocate(&mut self, target: &Expr, value: &Expr) -> Result<()> {
        if value.is_scalar()
            || value.rank != target.rank
            || !target.whole().is_some_and(|id| self.program[id].has(Flags::ALLOCATABLE))
        {
            return Ok(());
        }
        let (array, is_own, extents) =
            (self.whole(target)?, self.own_allocatable(target)?.is_some(), self.extents(value)?);
        let absent = ir::Expr::builtin("exists", vec![array.clone()], Type::LOGICAL).not();
        let differences = extents.iter().enumerate().map(|(dim, extent)| {
            ir::Expr::arithmetic(BinaryOp::Ne, array.clone().bound(Bound::Extent, dim), extent.clone())
        });
        let condition = differences.fold(absent, |a, b| ir::Reduction::Or.apply(a, b));
        let actions = if !is_own || value.any(&|part| self.may_share(target, part)) {
            let text =
                "cufo: device code can give a new shape only to a local allocatable, from a value that does not use it";
            let message = ir::Expr::new(ir::ExprKind::Literal(ir::Value::String(text.into())), Type::Character);
            vec![
                ir::Expr::builtin("print_line", vec![message], Type::Unknown),
                ir::Expr::builtin("stop", Vec::new(), Type::Unknown),
            ]
        } else {
            let bounds = (0..extents.len())
                .map(|dim| Ok((self.bound("lbound", value, dim)?, self.bound("ubound", value, dim)?)));
            let bounds = bounds.collect::<Result<_>>()?;
            vec![
                ir::Expr::builtin("deallocate", vec![array.clone()], Type::INTEGER),
                self.allocation(array, bounds, false),
            ]
        };
        let span = self.span;
        let body = actions.into_iter().map(|action| ir::Stmt { kind: StmtKind::Evaluate(action), span }).collect();
        self.emit(StmtKind::If(vec![Branch { condition, body, span }], Vec::new()));
        Ok(())
    }
}
