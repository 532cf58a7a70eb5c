//! The intrinsics that work on whole arrays.

use super::Lowerer;
use super::array::{index, position};
use super::data::literal_bound;
use super::gather::size;
use crate::ir::{self, BinaryOp, Branch, ExprKind as Ir, INDEX, Reduction, StmtKind, Type};
use crate::problem::{Problem, Result};
use crate::sema::intrinsics::{Intrinsic, Shape};
use crate::sema::{Expr, ExprKind};

/// The positions of a result, with `inner` put in among them at `dim`.
fn around(dim: usize, inner: &ir::Expr, rank: usize) -> Vec<ir::Expr> {
    let mut positions: Vec<_> = (0..rank - 1).map(position).collect();
    positions.insert(dim, inner.clone());
    positions
}

impl Lowerer<'_, '_> {
    /// The `dim` argument, counted from 0, of an intrinsic on an array of this rank.
    pub(super) fn dimension(&self, intrinsic: &Intrinsic, args: &[Option<Expr>], rank: usize) -> Result<Option<usize>> {
        let Some(dim) = intrinsic.argument(args, "dim") else { return Ok(None) };
        match dim.integer() {
            Some(value) if (1..=rank as i64).contains(&value) => Ok(Some(value as usize - 1)),
            Some(_) => Err(Problem::typing(dim.span, format!("`dim` must be from 1 to {rank}"))),
            None if rank == 1 => Ok(Some(0)),
            None => Err(Problem::unsupported(dim.span, "a `dim` that is not constant, in device code,")),
        }
    }

    /// An argument that must be an array, with its rank.
    pub(super) fn array_argument<'e>(
        &self,
        args: &'e [Option<Expr>],
        position: usize,
        call: &Expr,
    ) -> Result<(&'e Expr, usize)> {
        match args[position].as_ref() {
            Some(array @ &Expr { rank: Some(rank @ 1..), .. }) => Ok((array, rank)),
            other => Err(Problem::typing(other.unwrap_or(call).span, "an array is needed here")),
        }
    }

    pub(super) fn result_extent(
        &mut self,
        intrinsic: &Intrinsic,
        args: &[Option<Expr>],
        call: &Expr,
        dim: usize,
    ) -> Result<ir::Expr> {
        if intrinsic.name == "spread" {
            let (source, along, copies) = self.spread(intrinsic, args, call)?;
            return if dim == along { Ok(copies) } else { self.extent(source, dim - usize::from(dim > along)) };
        }
        let (array, rank) = self.array_argument(args, 0, call)?;
        match (intrinsic.shape, intrinsic.name, self.dimension(intrinsic, args, rank)?) {
            (Shape::Reduction | Shape::Location, _, Some(along)) => self.extent(array, dim + usize::from(dim >= along)),
            (Shape::Location | Shape::Bounds, ..) => Ok(literal_bound(rank as i64)),
            (_, "transpose", _) if rank == 2 => self.extent(array, 1 - dim),
            (_, "matmul", _) if rank == 2 && dim == 0 => self.extent(array, 0),
            (_, "matmul", _) => self.extent(self.array_argument(args, 1, call)?.0, 1),
            (_, "cshift" | "eoshift", _) => self.extent(array, dim),
            (_, "reshape", _) => {
                let shape = self.array_argument(args, 1, call)?.0;
                match (&shape.value, &shape.kind) {
                    (Some(value), _) => Ok(literal_bound(value.items()[dim].integer().unwrap_or(0))),
                    (_, ExprKind::Array(items)) if items.iter().all(Expr::is_scalar) => self.integer(&items[dim]),
                    _ => Ok(self.elements(|lowerer| lowerer.value(shape))?.at(&[index(dim as i64)])),
                }
            }
            (_, name, _) => Err(Problem::unsupported(call.span, format!("this use of `{name}` in device code"))),
        }
    }

    fn spread<'e>(
        &mut self,
        intrinsic: &Intrinsic,
        args: &'e [Option<Expr>],
        call: &'e Expr,
    ) -> Result<(&'e Expr, usize, ir::Expr)> {
        let along = self.dimension(intrinsic, args, call.rank.unwrap_or(1))?.unwrap_or(0);
        let copies = args[2].as_ref().unwrap_or(call);
        let copies = copies.integer().map_or_else(|| self.integer(copies), |copies| Ok(literal_bound(copies)))?;
        Ok((args[0].as_ref().unwrap_or(call), along, copies))
    }

    pub(super) fn transform(&mut self, intrinsic: &Intrinsic, args: &[Option<Expr>], call: &Expr) -> Result<ir::Expr> {
        let unsupported =
            || Problem::unsupported(call.span, format!("this use of `{}` in device code", intrinsic.name));
        let result_rank = call.rank.ok_or_else(unsupported)?;
        if intrinsic.name == "spread" {
            let (source, along, _) = self.spread(intrinsic, args, call)?;
            let kept: Vec<_> = (0..result_rank).filter(|&dim| dim != along).map(position).collect();
            return Ok(self.elements(|lowerer| lowerer.value(source))?.at(&kept));
        }
        let (array, rank) = self.array_argument(args, 0, call)?;
        let (extents, along) = (self.extents(array)?, self.dimension(intrinsic, args, rank)?);
        let element = self.elements(|lowerer| lowerer.value(array))?;
        let mask = intrinsic.argument(args, "mask").filter(|_| intrinsic.position("mask") != Some(0));
        let mask = mask.map(|mask| self.elements(|lowerer| lowerer.value(mask))).transpose()?;
        let ty = call.ty;
        if element.ty.is_text() && matches!(intrinsic.shape, Shape::Reduction | Shape::Location) {
            return Err(unsupported());
        }
        Ok(match intrinsic.name {
            "transpose" if rank == 2 => element.at(&[position(1), position(0)]),
            "reshape" => self.reshape(element, &extents, args, call)?,
            name @ ("cshift" | "eoshift") => {
                let along = along.unwrap_or(0);
                // A shift or a boundary may differ from one line of the array to the next.
                let line: Vec<_> = (0..rank).filter(|&dim| dim != along).map(position).collect();
                let shift =
                    self.elements(|lowerer| lowerer.value_as(args[1].as_ref().unwrap_or(call), INDEX))?.at(&line);
                let (moved, extent) =
                    (ir::Expr::binary(BinaryOp::Add, position(along), shift), extents[along].clone().convert(INDEX));
                let mut positions: Vec<_> = (0..rank).map(position).collect();
                if name == "cshift" {
                    positions[along] = ir::Expr::builtin("modulo", vec![moved, extent], INDEX);
                    return Ok(element.at(&positions));
                }
                let boundary = match (intrinsic.argument(args, "boundary"), element.ty) {
                    (Some(boundary), ty) => self.elements(|lowerer| lowerer.value_as(boundary, ty))?.at(&line),
                    (None, ty @ Type::Logical(_)) => ir::Expr::logical(false).convert(ty),
                    (None, ty) if ty.is_numeric() => ir::Expr::int(0, Type::INTEGER).convert(ty),
                    _ => return Err(unsupported()),
                };
                let inside = Reduction::And.apply(
                    ir::Expr::binary(BinaryOp::Ge, moved.clone(), index(0)),
                    ir::Expr::binary(BinaryOp::Lt, moved.clone(), extent),
                );
                positions[along] = moved;
                ir::Expr::select(inside, element.at(&positions), boundary)
            }
            "dot_product" | "matmul" => self.product(intrinsic.name, element, &extents, args, call)?,
            "maxloc" | "minloc" | "findloc" => {
                let mut argument = |name| {
                    intrinsic
                        .argument(args, name)
                        .map(|arg| self.scalar(arg).map(|it| self.temporary(name, it)))
                        .transpose()
                };
                let (sought, back) = (argument("value")?, argument("back")?.unwrap_or(ir::Expr::logical(false)));
                let search = Search { name: intrinsic.name, element, mask, sought, back };
                self.location(&search, &extents, along, ty)
            }
            name @ ("sum" | "product" | "maxval" | "minval" | "any" | "all" | "count" | "norm2" | "iall" | "iany"
            | "iparity" | "parity") => {
                let (reduction, element) = match name {
                    "count" => (Reduction::Sum, ir::Expr::select(element, ir::Expr::int(1, ty), ir::Expr::int(0, ty))),
                    "sum" | "norm2" => (Reduction::Sum, element),
                    "product" => (Reduction::Product, element),
                    "maxval" => (Reduction::Max, element),
                    "minval" => (Reduction::Min, element),
                    "any" => (Reduction::Or, element),
                    "parity" => (Reduction::Neqv, element),
                    "iall" => (Reduction::BitAnd, element),
                    "iany" => (Reduction::BitOr, element),
                    "iparity" => (Reduction::BitXor, element),
                    _ => (Reduction::And, element),
                };
                let element = match mask {
                    Some(mask) => ir::Expr::select(mask, element, reduction.of_nothing(ty)),
                    None => element,
                };
                // Unlike a sum of squares, `hypot` cannot overflow on the way.
                let combine = |a, b| {
                    if name == "norm2" { ir::Expr::builtin("hypot", vec![a, b], ty) } else { reduction.apply(a, b) }
                };
                let first = reduction.of_nothing(ty);
                match along {
                    Some(along) => self.fold(first, &extents[along..=along], |total, at| {
                        combine(total, element.at(&around(along, &at[0], rank)))
                    }),
                    None => self.fold(first, &extents, |total, at| combine(total, element.at(at))),
                }
            }
            _ => return Err(unsupported()),
        })
    }

    /// Starts from `first`, and lets `next` give the new total at each position within the extents.
    fn fold(
        &mut self,
        first: ir::Expr,
        extents: &[ir::Expr],
        next: impl FnOnce(ir::Expr, &[ir::Expr]) -> ir::Expr,
    ) -> ir::Expr {
        let (ty, total) = (first.ty, self.new_scalar("total", first.ty));
        let total = self.variable(total);
        let mut body = vec![ir::Stmt { kind: StmtKind::Assign(total.clone(), first), span: self.span }];
        body.extend(self.nest(extents, |at| vec![StmtKind::Assign(total.clone(), next(total.clone(), at))]));
        ir::Expr::new(Ir::Block(body, Box::new(total)), ty)
    }

    fn product(
        &mut self,
        name: &str,
        left: ir::Expr,
        extents: &[ir::Expr],
        args: &[Option<Expr>],
        call: &Expr,
    ) -> Result<ir::Expr> {
        let (other, other_rank) = self.array_argument(args, 1, call)?;
        let ranks = (extents.len(), other_rank);
        if !matches!((name, ranks), ("dot_product", (1, 1)) | ("matmul", (2, 2) | (2, 1) | (1, 2))) {
            return Err(Problem::typing(
                call.span,
                format!("`{name}` does not take arrays of rank {} and {}", ranks.0, ranks.1),
            ));
        }
        let ty = self.device_type(call.ty, call.span)?;
        let (mut left, right) = (left.convert(ty), self.elements(|lowerer| lowerer.value_as(other, ty))?);
        if let ("dot_product", Type::Complex(_)) = (name, ty) {
            left = ir::Expr::builtin("conjg", vec![left], ty);
        }
        let (reduction, op) =
            if ty.is_logical() { (Reduction::Or, BinaryOp::And) } else { (Reduction::Sum, BinaryOp::Multiply) };
        Ok(self.fold(reduction.of_nothing(ty), &extents[ranks.0 - 1..], |total, at| {
            let row = if ranks.0 == 2 { vec![position(0), at[0].clone()] } else { at.into() };
            reduction
                .apply(total, ir::Expr::binary(op, left.at(&row), right.at(&[at[0].clone(), position(ranks.0 - 1)])))
        }))
    }

    /// The typical element of `reshape`, given that of its source and the source's extents.
    fn reshape(
        &mut self,
        element: ir::Expr,
        extents: &[ir::Expr],
        args: &[Option<Expr>],
        call: &Expr,
    ) -> Result<ir::Expr> {
        let shape = self.extents(call)?;
        let order: Vec<_> = match &args[3] {
            None => (0..shape.len()).collect(),
            Some(order) => {
                let dims = order
                    .value
                    .iter()
                    .flat_map(|value| value.items())
                    .filter_map(|dim| usize::try_from(dim.integer()? - 1).ok());
                let unfit =
                    || Problem::unsupported(order.span, "an `order` that is no constant permutation, in device code,");
                Some(dims.collect())
                    .filter(|dims: &Vec<_>| itertools::sorted(dims.iter().copied()).eq(0..shape.len()))
                    .ok_or_else(unfit)?
            }
        };
        let add = |offset, &dim: &usize| {
            ir::Expr::arithmetic(
                BinaryOp::Add,
                ir::Expr::arithmetic(BinaryOp::Multiply, offset, shape[dim].clone()),
                position(dim),
            )
        };
        let offset = order.iter().rev().skip(1).fold(position(order.last().copied().unwrap_or(0)), add).convert(INDEX);
        let Some(pad) = &args[2] else { return Ok(element.at(&unravel(offset, extents))) };
        let (padding, more) = (self.elements(|lowerer| lowerer.value(pad))?, self.extents(pad)?);
        let beyond = ir::Expr::binary(BinaryOp::Subtract, offset.clone(), size(extents));
        let within = ir::Expr::builtin("mod", vec![beyond.clone(), size(&more)], INDEX);
        let inside = ir::Expr::binary(BinaryOp::Lt, beyond, index(0));
        Ok(ir::Expr::select(inside, element.at(&unravel(offset, extents)), padding.at(&unravel(within, &more))))
    }

    /// The typical element of the subscripts that a search finds, in the whole array or along one dimension.
    fn location(&mut self, search: &Search, extents: &[ir::Expr], along: Option<usize>, ty: Type) -> ir::Expr {
        let (rank, span, best) = (extents.len(), self.span, self.new_scalar("best", search.element.ty));
        let (searched, best) = (along.map_or(extents, |along| &extents[along..=along]), self.variable(best));
        let array = self.new_array("place", ty, &[index(searched.len() as i64)]);
        let place = self.typical_element(array, 1);
        let mut body =
            self.nest(&[index(searched.len() as i64)], |at| vec![StmtKind::Assign(place.at(at), ir::Expr::int(0, ty))]);
        body.extend(self.nest(searched, |at| {
            let whole = along.map_or(at.into(), |along| around(along, &at[0], rank));
            let none_yet = ir::Expr::binary(BinaryOp::Eq, place.at(&[index(0)]), ir::Expr::int(0, ty));
            let subscripts = (0..).zip(at).map(|(dim, at)| {
                StmtKind::Assign(
                    place.at(&[index(dim)]),
                    ir::Expr::binary(BinaryOp::Add, at.clone(), index(1)).convert(ty),
                )
            });
            let body = subscripts
                .chain([StmtKind::Assign(best.clone(), search.element.at(&whole))])
                .map(|kind| ir::Stmt { kind, span })
                .collect();
            vec![StmtKind::If(
                vec![Branch { condition: search.takes(&whole, none_yet, &best), body, span }],
                Vec::new(),
            )]
        }));
        if along.is_some() {
            return ir::Expr::new(Ir::Block(body, Box::new(place.at(&[index(0)]))), ty);
        }
        self.output.extend(body);
        place
    }
}

/// What `maxloc`, `minloc` or `findloc` looks for.
struct Search {
    name: &'static str,
    element: ir::Expr,
    mask: Option<ir::Expr>,
    sought: Option<ir::Expr>,
    back: ir::Expr,
}

impl Search {
    /// Whether the element at these positions takes the place of the `best` so far.
    fn takes(&self, at: &[ir::Expr], none_yet: ir::Expr, best: &ir::Expr) -> ir::Expr {
        let (and, or) = (|a, b| Reduction::And.apply(a, b), |a, b| Reduction::Or.apply(a, b));
        let (element, forward) = (self.element.at(at), self.back == ir::Expr::logical(false));
        let wins = match &self.sought {
            Some(sought) => {
                let ty = element.ty.promote(sought.ty).unwrap_or(element.ty);
                let equal = if ty.is_logical() { BinaryOp::Eqv } else { BinaryOp::Eq };
                and(
                    ir::Expr::binary(equal, element.convert(ty), sought.clone().convert(ty)),
                    or(none_yet, self.back.clone()),
                )
            }
            None => {
                let compare = |op| ir::Expr::binary(op, element.clone(), best.clone());
                let mut wins = or(none_yet, compare(if self.name == "maxloc" { BinaryOp::Gt } else { BinaryOp::Lt }));
                if let Type::Real(_) = element.ty {
                    let [was_nan, is_nan] =
                        [best, &element].map(|it| ir::Expr::builtin("isnan", vec![it.clone()], Type::LOGICAL));
                    wins = or(wins, and(was_nan, is_nan.not()));
                }
                if forward { wins } else { or(wins, and(self.back.clone(), compare(BinaryOp::Eq))) }
            }
        };
        self.mask.iter().fold(wins, |wins, mask| and(mask.at(at).convert(Type::LOGICAL), wins))
    }
}

/// The positions of the element at an offset in an array with these extents.
fn unravel(mut offset: ir::Expr, extents: &[ir::Expr]) -> Vec<ir::Expr> {
    let mut positions = Vec::new();
    for extent in extents[..extents.len() - 1].iter().map(|extent| extent.clone().convert(INDEX)) {
        positions.push(ir::Expr::builtin("mod", vec![offset.clone(), extent.clone()], INDEX));
        offset = ir::Expr::binary(BinaryOp::Divide, offset, extent);
    }
    positions.push(offset);
    positions
}
