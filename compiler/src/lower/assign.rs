//! Assignment, which needs a temporary where it would overtake what it reads.

use super::Lowerer;
use crate::ir::{self, StmtKind};
use crate::problem::{Problem, Result};
use crate::sema::intrinsics::Shape as Class;
use crate::sema::{self, Expr, ExprKind, Flags, Subscript};
use crate::syntax::ast::Space;

impl Lowerer<'_, '_> {
    /// Refuses a store into what device code may only read.
    pub(super) fn check_writable(&self, target: &Expr) -> Result<()> {
        let text = self.text(target.span);
        let root = target.root().map(|root| &self.program[root]);
        if !self.program.is_variable(target) || target.root().is_some_and(|root| self.is_grid(root)) {
            return Err(Problem::typing(target.span, format!("`{text}` is not a variable, so it cannot be changed")));
        }
        if root.is_some_and(|root| root.intent == Some(crate::syntax::ast::Intent::In)) && !self.through_pointer(target)
        {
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
        if self.program.has_allocatables(ty) {
            return self.assign_deeply(target, value);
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
        // Loops within an element have temporaries, which the scheduler must look at.
        let is_plain = !std::iter::once(&element)
            .chain(mask)
            .any(|it| it.any(|part| matches!(part.kind, ir::ExprKind::Block(..))));
        if self.overtakes(target, value) {
            let fixed: Option<Vec<_>> =
                (0..extents.len()).map(|dim| self.program.constant_extent(value, dim)).collect();
            let size = fixed.map_or(extents.clone(), |fixed| {
                fixed.into_iter().map(|extent| super::array::index(extent as i64)).collect()
            });
            let ty = self.value_type(target)?;
            let array = self.new_array("values", ty, &size);
            let saved = self.typical_element(array, size.len());
            self.for_each(&extents, |at| masked(at, StmtKind::Assign(saved.at(at), element.at(at))));
            element = saved;
        }
        let target = self.elements(|lowerer| lowerer.value(target))?;
        self.for_each(&extents, |at| masked(at, StmtKind::Assign(target.at(at), element.at(at).unwrapped())));
        if is_plain {
            self.free_last(extents.len());
        }
        Ok(())
    }

    /// The variable that a designator's data belongs to.
    fn owner(&self, designator: &Expr) -> Option<sema::SymbolId> {
        match &self.program[designator.root()?].class {
            sema::Class::Associate(selector) => self.owner(selector),
            _ => designator.root(),
        }
    }

    /// Whether a designator, or the selector that it starts from, has a part for which `test` holds.
    fn has_part(&self, designator: &Expr, test: &impl Fn(&sema::Symbol) -> bool) -> bool {
        designator.chain().filter_map(Expr::whole).any(|id| match &self.program[id].class {
            sema::Class::Associate(selector) => self.has_part(selector, test),
            _ => test(&self.program[id]),
        })
    }

    pub(super) fn through_pointer(&self, designator: &Expr) -> bool {
        self.has_part(designator, &|part| part.has(Flags::POINTER) || part.cray_pointer.is_some())
    }

    /// Whether `part` designates data of the same variable as `target`, or may through a pointer.
    pub(super) fn may_share(&self, target: &Expr, part: &Expr) -> bool {
        let reaches = |pointer: &Expr, data: &Expr| {
            let may_be_target = |it: &sema::Symbol| it.has(Flags::TARGET | Flags::POINTER) || it.shape.is_some();
            self.through_pointer(pointer) && self.program.is_variable(data) && self.has_part(data, &may_be_target)
        };
        self.owner(target)
            .zip(self.owner(part))
            .is_some_and(|(a, b)| a == b || reaches(target, part) || reaches(part, target))
    }

    /// Whether storing `target` element by element might change elements of `value` before they are read.
    pub(super) fn overtakes(&self, target: &Expr, value: &Expr) -> bool {
        let shares = |part: &Expr| self.may_share(target, part);
        match &value.kind {
            // These are evaluated in full beforehand.
            _ if value.is_scalar() => false,
            ExprKind::Array(_) => false,
            _ if self.evaluated.iter().any(|(span, array)| {
                *span == value.span && array.variable().is_some_and(|id| !self.procedure.variables[id].pointer)
            }) =>
            {
                false
            }
            ExprKind::Call(call) if call.procedure.is_some_and(|id| !self.program[id].unit.header.elemental) => call
                .procedure
                .and_then(|id| self.program[id].result)
                .is_some_and(|id| self.program[id].has(Flags::POINTER)),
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
        // Pointers in different elements may point to parts of one array.
        if self.through_pointer(a) && a.base().is_some_and(|base| base.base().is_some()) {
            return self.spelling(a.span) == self.spelling(b.span);
        }
        match (&a.kind, &b.kind) {
            (ExprKind::Index(a, first), ExprKind::Index(b, second)) => {
                self.in_step(a, b) && first.iter().zip(second).all(same)
            }
            (ExprKind::Index(a, subscripts), _) => subscripts.iter().all(Subscript::is_whole) && self.in_step(a, b),
            (_, ExprKind::Index(..)) => self.in_step(b, a),
            (ExprKind::Component(a, first), ExprKind::Component(b, second)) => {
                (first != second
                    && a.ty == b.ty
                    && [first, second].iter().all(|&&id| !self.program[id].has(Flags::POINTER)))
                    || (first == second && self.in_step(a, b))
            }
            (ExprKind::Variable(a), ExprKind::Variable(b)) => a == b,
            _ => false,
        }
    }
}
