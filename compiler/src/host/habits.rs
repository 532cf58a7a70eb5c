//! What nvfortran accepts in host expressions and gfortran refuses.

use super::Rewriter;
use crate::sema::intrinsics::Shape;
use crate::sema::{Expr, ExprKind, Type};
use crate::syntax::ast::BinaryOp;

impl Rewriter<'_, '_> {
    /// Whether `mend` will rewrite this expression itself.
    pub(super) fn is_habit(&self, expr: &Expr) -> bool {
        let differs = |operand: &Expr| operand.ty != expr.ty && operand.ty.kind().is_some() && expr.ty.kind().is_some();
        match &expr.kind {
            ExprKind::Literal => expr.ty == Type::Integer(8) && !self.text(expr.span).contains('_'),
            ExprKind::Binary { op: BinaryOp::Eq | BinaryOp::Ne, left, .. } => {
                left.ty.is_logical() && expr.ty.is_logical()
            }
            ExprKind::Array(items) => items.iter().any(differs) && !self.text(expr.span).contains("::"),
            ExprKind::Intrinsic(intrinsic, _) if intrinsic.name == "int_ptr_kind" => true,
            ExprKind::Intrinsic(intrinsic, args) if intrinsic.shape == Shape::Elemental => {
                let alike = matches!(
                    intrinsic.name,
                    "max" | "min" | "mod" | "modulo" | "sign" | "atan2" | "iand" | "ior" | "ieor"
                );
                alike && args.iter().flatten().any(differs)
            }
            _ => false,
        }
    }

    /// Rewrites such an expression, once its operands are rewritten.
    pub(super) fn mend(&mut self, expr: &Expr) {
        let text = match &expr.kind {
            ExprKind::Binary { op, left, right, .. } => {
                let op = if *op == BinaryOp::Eq { ".eqv." } else { ".neqv." };
                format!("(({}) {op} ({}))", self.render(left.span), self.render(right.span))
            }
            ExprKind::Array(items) => {
                format!(
                    "[{} :: {}]",
                    self.program.type_name(expr.ty),
                    itertools::join(items.iter().map(|item| self.render(item.span)), ", ")
                )
            }
            ExprKind::Intrinsic(_, args) if !args.is_empty() => {
                self.uses_runtime = true;
                return args
                    .iter()
                    .flatten()
                    .for_each(|arg| self.host.edits.replace(arg.span, self.converted(arg, expr.ty)));
            }
            ExprKind::Intrinsic(..) => "8".into(),
            _ => format!("{}_8", self.text(expr.span)),
        };
        self.host.edits.replace(expr.span, text);
    }
}
