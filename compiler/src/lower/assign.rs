//! Assignment, which needs a temporary where it would overtake what it reads.

use super::Lowerer;
use crate::ir::{self, StmtKind};
use crate::problem::{Problem, Result};
use crate::sema::intrinsics::Shape as Class;
use crate::sema::{self, Expr, ExprKind, Subscript};
use crate::syntax::ast::Space;

impl Lowerer<'_, '_> {
    /// Refuses a store into what device code may only read.
    pub(super) fn check_writable(&self, target: &Expr) -> Result<()> {
        let text = self.text(target.span);
        let root = target.root().map(|root| &self.program[root]);
        if !self.program.is_variable(target) || root.is_some_and(|root| self.program[root.scope].builtin) {
            return Err(Problem::typing(target.span, format!("`{text}` is not a variable, so it cannot be changed")));
        }
        if root.is_some_and(|root| root.intent == Some(crate::syntax::ast::Intent::In)) {
            return Err(Problem::typing(target.span, format!("`{text}` is `intent(in)`, so it cannot be changed")));
        }
        match self.program.space(target) {
            space @ (Space::Constant | Space::Texture) => Err(Problem::device(
                target.span,
                format!("`{text}` is {} data, which device code can only read", space.keyword()),
            )),
            _ => Ok(()),
        }
    }

    /// An assignment, to the elements that the typical element `mask` picks if there is one.
    pub(super) fn assign(&mut self, target: &Expr, value: &Expr, mask: Option<&ir::Expr>) -> Result<()> {
        self.check_writable(target)?;
        let ty = self.device_type(target.ty, target.span)?;
        if value.rank.is_some_and(|rank| rank != 0 && Some(rank) != target.rank) {
            return Err(Problem::typing(value.span, "the two sides of this assignment differ in rank"));
        }
        if target.is_scalar() {
            let (value, target) = (self.value_as(value, ty)?, self.value(target)?);
            self.emit(StmtKind::Assign(target, value.unwrapped()));
            return Ok(());
        }
        let differs = |dim| {
            self.program
                .constant_extent(target, dim)
                .zip(self.program.constant_extent(value, dim))
                .is_some_and(|(a, b)| a != b)
        };
        if (0..value.rank.unwrap_or(0)).any(differs) {
            return Err(Problem::typing(value.span, "the two sides of this assignment differ in shape"));
        }
        if let Some(vector) =
            target.subscripts().find(|it| !it.is_scalar() && it.any(&|part| self.may_share(target, part)))
        {
            return Err(Problem::unsupported(
                vector.span,
                "a vector subscript that its own assignment changes, in device code,",
            ));
        }
        let extents = self.elements(|lowerer| lowerer.extents(target))?;
        let mut element = self.elements(|lowerer| lowerer.value_as(value, ty))?;
        let span = self.span;
        let masked = |at: &[ir::Expr], kind| match mask {
            Some(mask) => vec![StmtKind::If(
                vec![ir::Branch { condition: mask.at(at), body: vec![ir::Stmt { kind, span }], span }],
                Vec::new(),
            )],
            None => vec![kind],
        };
        if self.overtakes(target, value) {
            let fixed = self.fixed_extents(target).or_else(|_| self.fixed_extents(value))?;
            let array = self.new_array("values", ty, &fixed);
            let saved = self.typical_element(array, fixed.len());
            self.for_each(&extents, |at| masked(at, StmtKind::Assign(saved.at(at), element.at(at))));
            element = saved;
        }
        let target = self.elements(|lowerer| lowerer.value(target))?;
        self.for_each(&extents, |at| masked(at, StmtKind::Assign(target.at(at), element.at(at).unwrapped())));
        Ok(())
    }

    /// The variable that a designator's data belongs to.
    fn owner(&self, designator: &Expr) -> Option<sema::SymbolId> {
        match &self.program[designator.root()?].class {
            sema::Class::Associate(selector) => self.owner(selector),
            _ => designator.root(),
        }
    }

    /// Whether `part` designates data of the same variable as `target`, or may through a pointer.
    pub(super) fn may_share(&self, target: &Expr, part: &Expr) -> bool {
        let is_pointer = |id: sema::SymbolId| self.program[id].has(sema::Flags::POINTER);
        self.owner(target).zip(self.owner(part)).is_some_and(|(a, b)| a == b || is_pointer(a) || is_pointer(b))
    }

    /// Whether storing `target` element by element might change elements of `value` before they are read.
    pub(super) fn overtakes(&self, target: &Expr, value: &Expr) -> bool {
        let shares = |part: &Expr| self.may_share(target, part);
        match &value.kind {
            // These are evaluated in full beforehand.
            _ if value.is_scalar() => false,
            ExprKind::Array(_) => false,
            ExprKind::Call(call) if call.procedure.is_some_and(|id| !self.program[id].unit.header.elemental) => false,
            // An elemental function may read a module's array behind our back.
            ExprKind::Call(_) if self.owner(target).is_some_and(|owner| self.program.is_in_module(owner)) => true,
            _ if value.root().is_some() => {
                (shares(value) && !self.in_step(target, value))
                    || value.subscripts().any(|index| !index.is_scalar() && index.any(&shares))
            }
            ExprKind::Intrinsic(intrinsic, _) if intrinsic.shape != Class::Elemental => value.any(&shares),
            _ => value.operands().into_iter().any(|operand| self.overtakes(target, operand)),
        }
    }

    /// Whether two parts of one variable have their elements in the same places, or in none alike.
    fn in_step(&self, a: &Expr, b: &Expr) -> bool {
        let text = |part: &Option<Expr>| part.as_ref().map(|part| self.spelling(part.span));
        let same = |pair: (&Subscript, &Subscript)| match pair {
            (Subscript::Range(a), Subscript::Range(b)) => a.iter().map(text).eq(b.iter().map(text)),
            (a, b) => a.is_scalar() && b.is_scalar(),
        };
        match (&a.kind, &b.kind) {
            (ExprKind::Index(a, first), ExprKind::Index(b, second)) => {
                self.in_step(a, b) && first.iter().zip(second).all(same)
            }
            (ExprKind::Index(a, subscripts), _) => subscripts.iter().all(Subscript::is_whole) && self.in_step(a, b),
            (_, ExprKind::Index(..)) => self.in_step(b, a),
            (ExprKind::Component(a, first), ExprKind::Component(b, second)) => {
                (first != second && a.ty == b.ty && !self.program[*first].has(sema::Flags::POINTER))
                    || self.in_step(a, b)
            }
            (ExprKind::Variable(a), ExprKind::Variable(b)) => a == b,
            _ => false,
        }
    }
}
