//! Array expressions that are evaluated into a temporary before their elements are used.

use super::Lowerer;
use super::array::index;
use crate::ir::{self, BinaryOp, Bound, ExprKind as Ir, INDEX, StmtKind, Type};
use crate::problem::Result;
use crate::sema::{Expr, ExprKind};

fn element(array: &ir::Expr, subscript: &ir::Expr) -> ir::Expr {
    ir::Expr::new(Ir::Element(Box::new(array.clone()), vec![subscript.clone()]), array.ty)
}

fn increase(count: &ir::Expr, by: ir::Expr) -> StmtKind {
    StmtKind::Assign(count.clone(), ir::Expr::binary(BinaryOp::Add, count.clone(), by))
}

pub(super) fn size(extents: &[ir::Expr]) -> ir::Expr {
    extents.iter().fold(index(1), |size, extent| {
        match size.integer().zip(extent.integer()).and_then(|(a, b)| a.checked_mul(b)) {
            Some(product) => index(product),
            None => ir::Expr::binary(BinaryOp::Multiply, size, extent.clone().convert(INDEX)),
        }
    })
}

impl Lowerer<'_, '_> {
    /// The temporary that holds an expression whose elements cannot be computed one by one. It is evaluated once.
    pub(super) fn evaluated(&mut self, expr: &Expr) -> Result<Option<ir::Expr>> {
        if expr.rank.is_none_or(|rank| rank == 0) {
            return Ok(None);
        } else if let Some((_, array)) = self.evaluated.iter().rfind(|(span, _)| *span == expr.span) {
            return Ok(Some(array.clone()));
        }
        let elementwise = std::mem::replace(&mut self.elementwise, false);
        let array = match &expr.kind {
            ExprKind::Array(items) => self.constructor(expr, items).map(Some),
            ExprKind::Call(call) if call.procedure.is_some_and(|id| !self.program[id].unit.header.elemental) => {
                self.call(call, expr).map(Some)
            }
            ExprKind::Intrinsic(intrinsic, args) => match (intrinsic.name, &args[..]) {
                ("pack", [Some(array), Some(mask), vector]) => self.pack(array, mask, vector.as_ref()).map(Some),
                ("unpack", [Some(vector), Some(mask), Some(field)]) => self.unpack(vector, mask, field).map(Some),
                ("transfer", [Some(source), Some(mold), size]) => self.transfer(source, mold, size.as_ref()).map(Some),
                _ => Ok(None),
            },
            _ => Ok(None),
        };
        self.elementwise = elementwise;
        let array = array?;
        self.evaluated.extend(array.clone().map(|array| (expr.span, array)));
        Ok(array)
    }

    /// Evaluates an array expression into a temporary.
    pub(super) fn materialise(&mut self, expr: &Expr) -> Result<ir::Expr> {
        // A function's result may have other bounds, or be a pointer.
        if let Some(array) = self.evaluated(expr)?.filter(|it| {
            it.variable().is_some_and(|id| !self.procedure.variables[id].dynamic)
                && !matches!(expr.kind, ExprKind::Call(_))
        }) {
            return Ok(array);
        }
        let (ty, extents) = (self.value_type(expr)?, self.extents(expr)?);
        let array = self.new_array("values", ty, &extents);
        let (target, value) =
            (self.typical_element(array.clone(), extents.len()), self.elements(|lowerer| lowerer.value(expr))?);
        self.for_each(&extents, |at| vec![StmtKind::Assign(target.at(at), value.at(at))]);
        Ok(array)
    }

    fn constructor(&mut self, expr: &Expr, items: &[Expr]) -> Result<ir::Expr> {
        let ty = self.value_type(expr)?;
        let length = match self.program.constant_size(expr) {
            Some(length) => index(length as i64),
            None => {
                let length = self.temporary("length", index(0));
                self.each_item(items, &mut |lowerer, item| {
                    let size = size(&lowerer.extents(item)?);
                    lowerer.emit(increase(&length, size));
                    Ok(())
                })?;
                length
            }
        };
        let array = self.new_array("list", ty, &[length]);
        if let Some(values) =
            expr.value.as_ref().filter(|_| self.has_literals(ty)).and_then(|values| values.convert(ty))
        {
            // OpenACC may move a local array to memory that takes no initial value.
            if let Some(id) = array.variable().filter(|_| self.acc.is_none() && !values.items().is_empty()) {
                self.procedure.variables[id].initial = Some(values);
                return Ok(array);
            }
            for (subscript, value) in (1..).zip(values.items()) {
                self.emit(StmtKind::Assign(
                    element(&array, &index(subscript)),
                    ir::Expr::new(Ir::Literal(value.clone()), ty),
                ));
            }
            return Ok(array);
        }
        if items.iter().all(|item| item.is_scalar() && !matches!(item.kind, ExprKind::ImpliedDo(..))) {
            for (subscript, item) in (1..).zip(items) {
                let value = self.scalar(item)?.convert(ty);
                self.emit(StmtKind::Assign(element(&array, &index(subscript)), value));
            }
            return Ok(array);
        }
        let count = self.temporary("count", index(0));
        self.each_item(items, &mut |lowerer, item| {
            let extents = lowerer.extents(item)?;
            let value = match item.is_scalar() {
                true => lowerer.scalar(item)?.convert(ty),
                false => lowerer.elements(|lowerer| lowerer.value_as(item, ty))?,
            };
            lowerer.for_each(&extents, |at| {
                vec![increase(&count, index(1)), StmtKind::Assign(element(&array, &count), value.at(at))]
            });
            Ok(())
        })?;
        Ok(array)
    }

    /// Lowers each item of a list, within the loops of any implied do.
    pub(super) fn each_item(
        &mut self,
        items: &[Expr],
        lower: &mut dyn FnMut(&mut Self, &Expr) -> Result<()>,
    ) -> Result<()> {
        for item in items {
            let ExprKind::ImpliedDo(items, id, bounds) = &item.kind else {
                lower(self, item)?;
                continue;
            };
            // The variable of an implied do is its own, whatever else has that name.
            let ty = self.program[*id].ty;
            let variable = self.new_scalar(self.program.spelling(*id), ty);
            let mut bound = |part: usize| {
                bounds.get(part).map_or(Ok(index(1)), |bound| self.integer(bound)).map(|it| it.convert(ty))
            };
            let (first, last, step) = (bound(0)?, bound(1)?, bound(2)?);
            let (body, ()) = self.with_meanings(vec![(*id, self.variable(variable))], |it| {
                it.collect(|it| it.each_item(items, lower))
            })?;
            self.emit(StmtKind::Do { variable, first, last, step, body, hints: None });
        }
        Ok(())
    }

    /// Emits `step` for each position at which `mask` holds, after counting that position in `count`.
    fn count_through(
        &mut self,
        extents: &[ir::Expr],
        mask: &ir::Expr,
        count: &ir::Expr,
        step: impl FnOnce(&[ir::Expr]) -> Option<StmtKind>,
    ) {
        let span = self.span;
        self.emit(StmtKind::Assign(count.clone(), index(0)));
        self.for_each(extents, |at| {
            let body = std::iter::once(increase(count, index(1))).chain(step(at)).map(|kind| ir::Stmt { kind, span });
            vec![StmtKind::If(vec![ir::Branch { condition: mask.at(at), body: body.collect(), span }], Vec::new())]
        });
    }

    fn pack(&mut self, array: &Expr, mask: &Expr, vector: Option<&Expr>) -> Result<ir::Expr> {
        let (extents, count) = (self.extents(array)?, self.new_scalar("count", INDEX));
        let (value, mask) = self.elements(|lowerer| Ok((lowerer.value(array)?, lowerer.value(mask)?)))?;
        let count = self.variable(count);
        let result = match vector {
            Some(vector) => self.materialise(vector)?,
            None => {
                self.count_through(&extents, &mask, &count, |_| None);
                let ty = self.value_type(array)?;
                self.new_array("packed", ty, std::slice::from_ref(&count))
            }
        };
        self.count_through(&extents, &mask, &count, |at| {
            Some(StmtKind::Assign(element(&result, &count), value.at(at)))
        });
        Ok(result)
    }

    fn unpack(&mut self, vector: &Expr, mask: &Expr, field: &Expr) -> Result<ir::Expr> {
        let (ty, extents, count) = (self.value_type(vector)?, self.extents(mask)?, self.new_scalar("count", INDEX));
        let (value, mask, field) =
            self.elements(|it| Ok((it.value(vector)?, it.value(mask)?, it.value_as(field, ty)?)))?;
        let (result, count) = (self.new_array("unpacked", ty, &extents), self.variable(count));
        let (target, taken) = (
            self.typical_element(result.clone(), extents.len()),
            ir::Expr::binary(BinaryOp::Subtract, count.clone(), index(1)),
        );
        self.for_each(&extents, |at| vec![StmtKind::Assign(target.at(at), field.at(at))]);
        self.count_through(&extents, &mask, &count, |at| Some(StmtKind::Assign(target.at(at), value.at(&[taken]))));
        Ok(result)
    }

    /// The address and the size of a copy of a value's bytes.
    pub(super) fn bytes_of(&mut self, source: &Expr) -> Result<[ir::Expr; 2]> {
        let ty = self.sized_type(source)?;
        let copy = if source.is_scalar() {
            self.scalar(source).map(|value| self.temporary("source", value.convert(ty)))?
        } else {
            self.materialise(source)?
        };
        let extents = (0..source.rank.unwrap_or(0)).map(|dim| self.declared_bound(&copy, Bound::Extent, dim));
        let bytes = size(&extents.chain([index(self.device.module.layout(ty).0 as i64)]).collect::<Vec<_>>());
        Ok([copy.inside(Ir::Address), bytes])
    }

    /// As `value_type`, for a value whose size must be known.
    pub(super) fn sized_type(&mut self, value: &Expr) -> Result<Type> {
        match self.value_type(value)? {
            Type::Character => Err(crate::problem::Problem::unsupported(
                value.span,
                "character data of this length, here in device code,",
            )),
            ty => Ok(ty),
        }
    }

    fn transfer(&mut self, source: &Expr, mold: &Expr, length: Option<&Expr>) -> Result<ir::Expr> {
        let ([address, bytes], ty) = (self.bytes_of(source)?, self.sized_type(mold)?);
        let width = self.device.module.layout(ty).0 as i64;
        let length = match (length, bytes.integer()) {
            (Some(length), _) => self.integer(length)?,
            (_, Some(bytes)) => index((bytes + width - 1) / width),
            _ => ir::Expr::binary(
                BinaryOp::Divide,
                ir::Expr::binary(BinaryOp::Add, bytes.clone(), index(width - 1)),
                index(width),
            ),
        };
        let result = self.new_array("transferred", ty, std::slice::from_ref(&length));
        self.perform(
            "transfer_bytes",
            vec![result.clone().inside(Ir::Address), size(&[length, index(width)]), address, bytes],
        );
        Ok(result)
    }
}
