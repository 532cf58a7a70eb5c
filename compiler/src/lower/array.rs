//! Array syntax: extents, sections, loops over elements, and temporaries where they cannot be avoided.

use super::Lowerer;
use super::data::{constant_shape, literal_bound};
use crate::ir::{self, BinaryOp, Bound, ExprKind as Ir, INDEX, Shape, StmtKind, Storage, Type};
use crate::problem::{Problem, Result};
use crate::sema::intrinsics::Shape as Class;
use crate::sema::{self, Expr, ExprKind, Subscript};

pub(super) fn position(dim: usize) -> ir::Expr {
    ir::Expr::new(Ir::Position(dim), INDEX)
}

pub(super) fn index(value: i64) -> ir::Expr {
    ir::Expr::int(value, INDEX)
}

impl Lowerer<'_, '_> {
    /// Lowers something for use in a loop over elements.
    pub(super) fn elements<T>(&mut self, lower: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let was = std::mem::replace(&mut self.elementwise, true);
        let lowered = lower(self);
        self.elementwise = was;
        lowered
    }

    /// A bound of an array as it was declared, as a literal where it is one.
    pub(super) fn declared_bound(&self, array: &ir::Expr, bound: Bound, dim: usize) -> ir::Expr {
        let (lower, upper) = match (&array.kind, array.variable().map(|id| &self.procedure.variables[id].shape)) {
            (Ir::Shaped(_, bounds), _) => (Some(bounds[dim].0), Some(bounds[dim].1)),
            (Ir::Reshaped(_, bounds), _) => (bounds[2 * dim].integer(), bounds[2 * dim + 1].integer()),
            (Ir::Section { axes, .. }, _) => (Some(1), axes[dim].extent.integer()),
            (_, Some(Shape::Explicit(bounds))) => {
                (bounds[dim].0.integer(), bounds[dim].1.as_ref().and_then(ir::Expr::integer))
            }
            (_, Some(Shape::Assumed(lowers))) => (lowers[dim].integer(), None),
            _ => (None, None),
        };
        let known = match bound {
            Bound::Lower => lower,
            Bound::Upper => upper,
            Bound::Extent => lower.zip(upper).map(|bounds| sema::extent(bounds) as i64),
            Bound::Stride => None,
        };
        let wide = array.variable().is_some_and(|id| self.procedure.variables[id].shape.is_wide());
        known.map_or_else(
            || ir::Expr { ty: if wide { Type::Integer(8) } else { INDEX }, ..array.clone().bound(bound, dim) },
            literal_bound,
        )
    }

    pub(super) fn typical_element(&self, array: ir::Expr, rank: usize) -> ir::Expr {
        if rank == 0 {
            return array;
        }
        let subscript =
            |dim| ir::Expr::arithmetic(BinaryOp::Add, position(dim), self.declared_bound(&array, Bound::Lower, dim));
        let (subscripts, ty) = ((0..rank).map(subscript).collect(), array.ty);
        ir::Expr::new(Ir::Element(Box::new(array), subscripts), ty)
    }

    /// The first, last and step of a range in dimension `dim`.
    fn range(&mut self, array: &ir::Expr, dim: usize, range: &[Option<Expr>; 3]) -> Result<[ir::Expr; 3]> {
        let mut parts = [
            self.declared_bound(array, Bound::Lower, dim),
            self.declared_bound(array, Bound::Upper, dim),
            literal_bound(1),
        ];
        for (part, given) in parts.iter_mut().zip(range) {
            if let Some(given) = given {
                // A bound is evaluated for the extent, and again for the elements.
                if given.any(&|part| self.changes_arguments(part)) {
                    return Err(Problem::unsupported(
                        given.span,
                        "a section's bound with a side effect, in device code,",
                    ));
                }
                let value = given.integer().map_or_else(|| self.integer(given), |value| Ok(literal_bound(value)))?;
                *part = self.once(value);
            }
        }
        Ok(parts)
    }

    /// A subscript of the typical element; `along` is the dimension of the section that it makes, if any.
    pub(super) fn subscript(
        &mut self,
        array: &ir::Expr,
        dim: usize,
        subscript: &Subscript,
        along: Option<usize>,
    ) -> Result<ir::Expr> {
        let place = position(along.unwrap_or(0));
        match subscript {
            Subscript::Index(expr) => {
                let value = self.value(expr)?.unwrapped();
                let value = if along.is_some() { value.at(&[place]) } else { value };
                self.require(value, expr, Type::is_integer, "an integer")
            }
            Subscript::Range(range) => {
                let [first, _, step] = self.range(array, dim, range)?;
                Ok(ir::Expr::arithmetic(BinaryOp::Add, ir::Expr::arithmetic(BinaryOp::Multiply, place, step), first))
            }
        }
    }

    pub(super) fn extent(&mut self, expr: &Expr, dim: usize) -> Result<ir::Expr> {
        if let Some(extent) = self.program.constant_extent(expr, dim) {
            return Ok(literal_bound(extent as i64));
        }
        if let Some(array) = self.evaluated(expr)? {
            return Ok(self.declared_bound(&array, Bound::Extent, dim));
        }
        match &expr.kind {
            ExprKind::Index(base, subscripts) if base.base().is_none_or(Expr::is_scalar) => {
                let array = self.whole(base)?;
                match subscripts.iter().enumerate().filter(|(_, subscript)| !subscript.is_scalar()).nth(dim) {
                    Some((_, Subscript::Index(vector))) => self.extent(vector, 0),
                    Some((along, Subscript::Range(range)))
                        if range[1].is_none() && self.is_size_unknown(base, along) =>
                    {
                        Err(unknown_size(base, self.text(base.span)))
                    }
                    Some((along, subscript)) if subscript.is_whole() => {
                        Ok(self.declared_bound(&array, Bound::Extent, along))
                    }
                    Some((along, Subscript::Range(range))) => {
                        let parts = self.range(&array, along, range)?.map(|part| part.convert(Type::Integer(8)));
                        Ok(ir::Expr::builtin("trips", parts.into(), Type::Integer(8)).convert(INDEX))
                    }
                    None => Err(Problem::typing(expr.span, "this array has no such dimension")),
                }
            }
            ExprKind::Variable(_) | ExprKind::Component(..) if expr.base().is_none_or(Expr::is_scalar) => {
                if self.is_size_unknown(expr, dim) {
                    return Err(unknown_size(expr, self.text(expr.span)));
                }
                self.whole(expr).map(|array| self.declared_bound(&array, Bound::Extent, dim))
            }
            ExprKind::Intrinsic(intrinsic, args) if intrinsic.shape != Class::Elemental => {
                self.result_extent(intrinsic, args, expr, dim)
            }
            _ => match expr.operands().into_iter().find(|operand| !operand.is_scalar()) {
                Some(operand) => self.extent(operand, dim),
                None => Err(Problem::unsupported(expr.span, format!("`{}` in device code", self.text(expr.span)))),
            },
        }
    }

    pub(super) fn is_size_unknown(&self, array: &Expr, dim: usize) -> bool {
        array.whole().is_some_and(|id| self.program[id].is_assumed_size() && self.program[id].rank() == Some(dim + 1))
    }

    pub(super) fn extents(&mut self, expr: &Expr) -> Result<Vec<ir::Expr>> {
        let unknown = || Problem::unsupported(expr.span, format!("`{}` in device code", self.text(expr.span)));
        (0..expr.rank.ok_or_else(unknown)?).map(|dim| self.extent(expr, dim)).collect()
    }

    /// A temporary with lower bounds of 1.
    pub(super) fn new_array(&mut self, name: &str, ty: Type, extents: &[ir::Expr]) -> ir::Expr {
        let bounds: Option<_> = extents.iter().map(|extent| Some((1, extent.integer()?))).collect();
        let Some(bounds) = bounds else {
            let variable = ir::Variable::new(name, ty, Storage::Heap, Shape::Deferred(extents.len()));
            let array = self.add_variable(ir::Variable { automatic: true, ..variable });
            let array = self.variable(array);
            self.reserve(&array, extents.iter().flat_map(|extent| [literal_bound(1), extent.clone()]));
            return array;
        };
        let id = self.add_variable(ir::Variable::new(name, ty, Storage::Local, constant_shape(bounds)));
        self.variable(id)
    }

    /// Emits a nest of loops in array element order. `body` gets the positions.
    pub(super) fn for_each(&mut self, extents: &[ir::Expr], body: impl FnOnce(&[ir::Expr]) -> Vec<StmtKind>) {
        let nest = self.nest(extents, body);
        self.output.extend(nest);
    }

    pub(super) fn nest(
        &mut self,
        extents: &[ir::Expr],
        body: impl FnOnce(&[ir::Expr]) -> Vec<StmtKind>,
    ) -> Vec<ir::Stmt> {
        let variables: Vec<_> = extents.iter().map(|_| self.new_scalar("at", INDEX)).collect();
        let (span, hints) = (self.span, self.hints(self.procedure.variables.len(), false));
        let positions: Vec<_> = variables.iter().map(|&variable| self.variable(variable)).collect();
        let innermost = body(&positions).into_iter().map(|kind| ir::Stmt { kind, span }).collect();
        variables.into_iter().zip(extents).fold(innermost, |body, (variable, extent)| {
            let last = ir::Expr::binary(BinaryOp::Subtract, extent.clone().convert(INDEX), index(1));
            vec![ir::Stmt {
                kind: StmtKind::Do { variable, first: index(0), last, step: index(1), body, hints: hints.clone() },
                span,
            }]
        })
    }

    /// An array designator as an array in its own right, if strides can describe it.
    pub(super) fn view(&mut self, expr: &Expr) -> Result<Option<ir::Expr>> {
        if expr.root().is_none() || expr.has_vector_subscript() {
            return Ok(None);
        }
        let (base, subscripts) = match &expr.kind {
            ExprKind::Index(base, subscripts) if base.base().is_none_or(Expr::is_scalar) => (base, subscripts),
            ExprKind::Variable(_) | ExprKind::Component(..) if expr.base().is_none_or(Expr::is_scalar) => {
                return self.whole(expr).map(Some);
            }
            _ => return self.view_of_parts(expr),
        };
        let array = self.whole(base)?;
        let (mut first, mut axes) = (Vec::new(), Vec::new());
        for (dim, subscript) in subscripts.iter().enumerate() {
            first.push(match subscript {
                Subscript::Index(_) => self.subscript(&array, dim, subscript, None)?,
                Subscript::Range(range) => {
                    let [start, _, step] = self.range(&array, dim, range)?;
                    let stride =
                        ir::Expr::arithmetic(BinaryOp::Multiply, array.clone().bound(Bound::Stride, dim), step);
                    axes.push(ir::Axis { extent: self.extent(expr, axes.len())?, stride });
                    start
                }
            });
        }
        let contiguous =
            Subscript::select_contiguously(subscripts) && !matches!(array.kind, Ir::Section { contiguous: false, .. });
        let ty = array.ty;
        let first = Box::new(ir::Expr::new(Ir::Element(Box::new(array), first), ty));
        Ok(Some(ir::Expr::new(Ir::Section { first, axes, contiguous }, ty)))
    }

    /// One component of each element of an array, if the elements lie a whole number of components apart.
    fn view_of_parts(&mut self, expr: &Expr) -> Result<Option<ir::Expr>> {
        let Some(whole) = expr.parted_array() else { return Ok(None) };
        let (Some(array), ty) = (self.view(whole)?, self.value_type(expr)?) else { return Ok(None) };
        let [outer, inner] = [array.ty, ty].map(|ty| self.device.module.layout(ty).0 as i64);
        if ty == Type::Character || outer.checked_rem(inner) != Some(0) {
            return Ok(None);
        }
        let extents = self.extents(whole)?;
        let first = self.elements(|lowerer| lowerer.value(expr))?.at(&vec![index(0); extents.len()]);
        let axes = extents.into_iter().enumerate().map(|(dim, extent)| {
            let stride = array.clone().bound(Bound::Stride, dim);
            ir::Axis { extent, stride: ir::Expr::arithmetic(BinaryOp::Multiply, stride, index(outer / inner)) }
        });
        Ok(Some(ir::Expr::new(Ir::Section { first: Box::new(first), axes: axes.collect(), contiguous: false }, ty)))
    }
}

fn unknown_size(array: &Expr, name: &str) -> Problem {
    Problem::typing(array.span, format!("the last extent of the assumed-size array `{name}` is not known"))
}
