//! The kernels behind `sum`, `maxloc` and their kin, where host code applies them to a device array.

use super::Device;
use super::data::literal_bound;
use crate::ir::{self, BinaryOp, Expr, ExprKind, Reduction, Shape, StmtKind, Storage, Type, Variable};
use crate::source::Span;

/// What a kernel folds.
#[derive(Clone, Copy, PartialEq)]
pub enum Fold {
    Elements(Reduction),
    /// The number of true elements, as an `integer(8)`.
    Count,
    /// The least position, as an `integer(8)`, of the elements that equal a further argument.
    Find,
}

impl Device {
    /// The index of the kernel for contiguous elements of type `ty`. It takes a loop, the array, and the result.
    pub fn fold(&mut self, name: &str, fold: Fold, ty: Type, span: Span) -> usize {
        if let Some(&(.., index)) = self.folds.iter().find(|known| (known.0, known.1) == (fold, ty)) {
            return index;
        }
        let long = Type::Integer(8);
        let (operation, result) = match fold {
            Fold::Elements(operation) => (operation, ty),
            Fold::Count => (Reduction::Sum, long),
            Fold::Find => (Reduction::Min, long),
        };
        let mut variables = Vec::new();
        let mut add = |name, ty, storage, shape| {
            variables.push(Variable::new(name, ty, storage, shape));
            (variables.len() - 1, Expr::new(ExprKind::Variable(variables.len() - 1), ty))
        };
        let (bounds, _) = add("i_loop", long, Storage::Loop, Shape::Scalar);
        let (_, array) = add("array", ty, Storage::Reference, Shape::Explicit(vec![(literal_bound(1), None)]));
        let sought = (fold == Fold::Find).then(|| add("sought", ty, Storage::Value, Shape::Scalar).1);
        let (total, _) = add("total", result, Storage::Reduction, Shape::Scalar);
        let ((partial, share), (variable, position)) =
            (add("share", result, Storage::Local, Shape::Scalar), add("i", long, Storage::Local, Shape::Scalar));
        let (element, identity) = (
            Expr::new(ExprKind::Element(Box::new(array), vec![position.clone()]), ty),
            Expr::new(ExprKind::Identity(operation), result),
        );
        let term = match sought {
            Some(sought) => Expr::select(Expr::binary(BinaryOp::Eq, element, sought), position, identity.clone()),
            None if fold == Fold::Count => Expr::select(element, Expr::int(1, long), Expr::int(0, long)),
            None => element,
        };
        let body = vec![ir::Stmt { kind: StmtKind::Assign(share.clone(), operation.apply(share.clone(), term)), span }];
        let steps = [
            StmtKind::Assign(share, identity),
            StmtKind::Parallel { variable, bounds, axis: 0, step: Some(1), unroll: 1, body },
            StmtKind::Reduce { operation, partial, total },
        ];
        let (index, body) = (self.module.procedures.len(), steps.map(|kind| ir::Stmt { kind, span }).into());
        let parameters = (0..=total).collect();
        self.module.procedures.push(ir::Procedure {
            name: name.into(),
            span,
            is_kernel: true,
            variables,
            parameters,
            body,
            ..ir::Procedure::default()
        });
        self.module.settle(index);
        self.folds.push((fold, ty, index));
        index
    }
}
