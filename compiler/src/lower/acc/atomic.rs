//! The `atomic` directive.

use crate::ir::{self, BinaryOp, ExprKind as Ir, Reduction, StmtKind, Storage, Type, update_of};
use crate::lower::Lowerer;
use crate::problem::{Problem, Result};
use crate::sema::Expr;
use crate::syntax::acc::{Directive, Key};
use crate::syntax::ast::{self, Stmt};

fn replaced(expr: &ir::Expr, part: &ir::Expr, with: &ir::Expr) -> ir::Expr {
    let mut copy = expr.clone();
    copy.each_mut(&mut |it| {
        if it == part {
            *it = with.clone()
        }
    });
    copy
}

/// The header's function for an update that the hardware makes in one step.
fn instruction(operation: Reduction, ty: Type) -> Option<&'static str> {
    Some(match (operation, ty) {
        (_, Type::Integer(1 | 2)) => return None,
        (Reduction::Sum, _) => "atomicadd",
        (Reduction::Max, _) => "atomicmax",
        (Reduction::Min, _) => "atomicmin",
        (Reduction::BitAnd, _) => "atomicand",
        (Reduction::BitOr, _) => "atomicor",
        (Reduction::BitXor, _) => "atomicxor",
        _ => return None,
    })
}

impl<'a> Lowerer<'_, 'a> {
    pub(super) fn atomic_construct(&mut self, directive: &Directive, body: &'a [Stmt]) -> Result<()> {
        let sides = body.iter().filter_map(|stmt| {
            if let ast::StmtKind::Assign(target, value) = &stmt.kind { Some([target, value]) } else { None }
        });
        let sides = sides
            .map(|[target, value]| Ok([self.analyse(target)?, self.analyse(value)?]))
            .collect::<Result<Vec<_>>>()?;
        let is_same = |a: &Expr, b: &Expr| self.spelling(a.span) == self.spelling(b.span);
        // The shared variable, its new value, and the variable that gets its value, with whether that is the old one.
        let (shared, value, captured) = match &sides[..] {
            [[to, from]] if directive.has(Key::Read) => (from, None, Some((to, true))),
            [[shared, value]] => (shared, Some(value), None),
            [[to, from], [shared, value]] if is_same(from, shared) => (shared, Some(value), Some((to, true))),
            [[shared, value], [to, from]] if is_same(from, shared) => (shared, Some(value), Some((to, false))),
            _ => {
                return Err(Problem::device(
                    directive.span,
                    "`atomic capture` needs one statement that changes a variable, and one that copies it",
                ));
            }
        };
        if !self.program.is_variable(shared) || !shared.is_scalar() || shared.ty.kind().is_none() {
            return Err(Problem::typing(shared.span, "`atomic` needs a scalar variable that is a number or a logical"));
        }
        let mark = self.output.len();
        let mut memory = self.value(shared)?;
        if let Some(own) = memory
            .root()
            .map(|id| &self.procedure.variables[id])
            .filter(|it| it.source.is_none() && !memory.follows_address())
        {
            match (own.storage, own.shape.rank()) {
                // No other thread sees it, and a loop that would share it runs in order.
                (Storage::Local | Storage::Value, 0) => {
                    self.output.truncate(mark);
                    return self.inline(body);
                }
                (Storage::Local | Storage::Heap, _) => {
                    return Err(Problem::unsupported(shared.span, "`atomic` on a local array of device code"));
                }
                _ => {}
            }
        }
        self.span = body[0].site.line;
        let (old, new) = match value {
            None => (ir::Expr::builtin("atomic_read", vec![memory], shared.ty), None),
            Some(value) => {
                self.check_writable(shared)?;
                let mut new = self.value_as(value, shared.ty)?.unwrapped();
                let may_replace = directive.has(Key::Write) || captured.is_some_and(|(_, is_old)| is_old);
                if !new.any(|part| *part == memory) && !may_replace {
                    return Err(Problem::device(
                        value.span,
                        format!("an atomic update must use `{}` itself", self.text(shared.span)),
                    )
                    .hint("`atomic write` stores a new value"));
                }
                let old = self.new_scalar("old", shared.ty);
                let old = self.variable(old);
                new = replaced(&new, &memory, &old);
                self.evaluate_once(&mut new, &old);
                if let Ir::Element(_, subscripts) = &mut memory.kind {
                    subscripts.iter_mut().for_each(|subscript| self.evaluate_once(subscript, &old));
                }
                self.exchange(memory, &old, &new, captured.is_some(), shared)?;
                (old, Some(new))
            }
        };
        if let Some((to, is_old)) = captured {
            self.check_writable(to)?;
            let value = self.require(
                new.filter(|_| !is_old).unwrap_or(old),
                shared,
                |ty| to.ty.accepts(ty),
                "a value of the target's type",
            )?;
            let to = self.scalar(to)?;
            let value = value.convert(to.ty);
            self.emit(StmtKind::Assign(to, value));
        }
        Ok(())
    }

    /// Moves the costly parts of an expression that do not depend on `old` into temporaries.
    fn evaluate_once(&mut self, expr: &mut ir::Expr, old: &ir::Expr) {
        if expr.any(|part| part == old) {
            expr.parts_mut().0.into_iter().for_each(|operand| self.evaluate_once(operand, old));
        } else if expr.ty.kind().is_some() && expr.any(|part| matches!(part.kind, Ir::Call(..) | Ir::Block(..))) {
            *expr = self.temporary("operand", expr.clone());
        }
    }

    /// Stores `new` in one step, and gives `old`, which that is made of, what was there if it `is_kept`.
    fn exchange(
        &mut self,
        memory: ir::Expr,
        old: &ir::Expr,
        new: &ir::Expr,
        is_kept: bool,
        shared: &Expr,
    ) -> Result<()> {
        let (ty, mut uses) = (old.ty, 0);
        new.each(&mut |part| uses += usize::from(part == old));
        let is_converted = new.any(|part| matches!(part.kind, Ir::Convert(_)) && part.any(|it| it == old));
        // The parts of a complex number are added one by one, so no one moment has the old value.
        let is_direct = uses == 1 && !is_converted && !(is_kept && matches!(ty, Type::Complex(_)));
        if let Some((operation, name)) =
            update_of(new, old).filter(|_| is_direct).and_then(|it| Some((it, instruction(it, ty)?)))
        {
            let operand = match new.parts().0[..] {
                [first, second] if first == old && !matches!(new.kind, Ir::Binary(BinaryOp::Subtract, ..)) => {
                    second.clone()
                }
                [first, second] if second == old => first.clone(),
                _ => replaced(new, old, &ir::Expr::new(Ir::Identity(operation), ty)),
            };
            let call = ir::Expr::builtin(name, vec![memory, operand], ty);
            self.emit(if is_kept { StmtKind::Assign(old.clone(), call) } else { StmtKind::Evaluate(call) });
            return Ok(());
        } else if ty == Type::Complex(8) {
            return Err(Problem::unsupported(shared.span, "this atomic operation on a `complex(8)`"));
        }
        self.emit(StmtKind::Assign(old.clone(), ir::Expr::builtin("atomic_read", vec![memory.clone()], ty)));
        let stored = ir::Expr::builtin("atomic_replace", vec![memory, old.clone(), new.clone()], Type::LOGICAL);
        self.emit(StmtKind::While(stored.not(), Vec::new()));
        Ok(())
    }
}
