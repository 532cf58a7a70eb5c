//! Assignments that move data to, from or within the device.

use itertools::Itertools;

use super::expr::calls_function;
use super::{Rewriter, deferred_shape};
use crate::problem::{Problem, Result};
use crate::sema::{Class, Expr, ExprKind, Flags, Symbol, Type};
use crate::syntax::ast;

impl Rewriter<'_, '_> {
    /// The statements that do the assignment, if it cannot stay one.
    pub(super) fn assign(&mut self, target: &ast::Expr, value: &ast::Expr) -> Result<Option<Vec<String>>> {
        let (target, value) = (self.program.expr(self.scope, target)?, self.program.expr(self.scope, value)?);
        if let Some(call) = self.program.defined_assignment(self.scope, &target, &value) {
            return self.subroutine(&call).map(|()| None);
        }
        self.check_copy(&value)?;
        self.assignment(&target, &value, true)
    }

    /// Refuses a value that gfortran would copy deeply, into host memory.
    pub(super) fn check_copy(&self, value: &Expr) -> Result<()> {
        let copied = |part: &Expr| self.program.is_variable(part) && self.holds_device_data(part.ty, &mut Vec::new());
        let inside = matches!(value.kind, ExprKind::Array(_) | ExprKind::Paren(_) | ExprKind::Structure(..));
        if copied(value)
            || (inside
                && self.holds_device_data(value.ty, &mut Vec::new())
                && value
                    .any(&|part| copied(part) || self.is_device(part) || (part.rank > Some(0) && part.ty != value.ty)))
        {
            return Err(Problem::unsupported(
                value.span,
                "copying a whole object that has allocatable device components",
            ));
        }
        Ok(())
    }

    /// `outer` holds the types that this one is within, since a type may contain itself.
    fn holds_device_data(&self, ty: Type, outer: &mut Vec<Type>) -> bool {
        let Type::Record(record) = ty else { return false };
        if outer.contains(&ty) {
            return false;
        }
        outer.push(ty);
        let mut owned =
            self.program[record].components.iter().map(|&id| &self.program[id]).filter(|it| !it.has(Flags::POINTER));
        owned.any(|component| component.space.is_reachable() || self.holds_device_data(component.ty, outer))
    }

    /// `reallocate` is false where the target is known to have the right shape.
    pub(super) fn assignment(&mut self, target: &Expr, value: &Expr, reallocate: bool) -> Result<Option<Vec<String>>> {
        let to_device = self.is_device(target);
        let allocatable = reallocate && target.whole().is_some_and(|id| self.program[id].has(Flags::ALLOCATABLE));
        let reshaped = allocatable && (target.is_scalar() || value.rank == target.rank);
        let from_device = self.is_device(value);
        // Allocating the target anew must not free what the value is made of, as it would in `a = a(2:)`.
        let needs_target = reshaped && self.depends_on(value, target);
        let has_strides = !matches!(target.kind, ExprKind::Part(..)) && !target.has_vector_subscript();
        let direct = from_device && value.ty == target.ty && has_strides && !needs_target;
        // gfortran would allocate a managed array anew in host memory.
        let managed = reshaped && self.program.space(target) == ast::Space::Managed;
        if to_device || from_device {
            self.check_conformance(target, value)?;
        }
        if target.root().is_some() { self.designator(target) } else { self.host_only(target, "this assignment") }?;
        // The array whose bounds the target takes, as long as it is still written as itself.
        let written = from_device.then(|| self.designator(value).map(|()| self.render(value.span))).transpose()?;
        let model = written.clone().filter(|_| !needs_target);
        if !direct {
            let read = self.evaluate(value)?;
            self.check_reads(&read, to_device && !from_device)?;
            if !(to_device || managed || (reshaped && from_device)) {
                return Ok(None);
            }
        }
        let mut statements = Vec::new();
        if reshaped {
            self.pin_subscripts(target);
        }
        let (site, to) = (self.site(), self.render(target.span));
        let mut from = None;
        if reshaped {
            if model.is_none()
                && self.program.is_variable(value)
                && !needs_target
                && !matches!(value.kind, ExprKind::Part(..))
            {
                self.pin_subscripts(value);
            } else if model.is_none() && target.ty.kind().is_some() {
                let (ty, shape) = (self.program.type_name(target.ty), deferred_shape(target.rank.unwrap_or(0)));
                self.expansion
                    .get_or_insert_default()
                    .declarations
                    .push(format!("{ty}, allocatable :: cufo_value{shape}"));
                // A copy from the device has lost its bounds, but keeps those that it is assigned within.
                statements.extend(written.filter(|_| !target.is_scalar()).map(|written| {
                    format!(
                        "allocate(cufo_value({}))",
                        bounds_of(&written, target.rank.unwrap_or(0)).iter().map(|pair| pair.join(":")).join(", ")
                    )
                }));
                statements.push(format!("cufo_value = {}", self.render(value.span)));
                from = Some("cufo_value".to_owned());
            } else if model.is_none() && (needs_target || calls_function(value)) {
                return Err(Problem::unsupported(
                    value.span,
                    "this value for a whole allocatable of a derived type on the device",
                )
                .hint("assign to a section such as `a(:)`, or to a host variable first"));
            }
            let model = model.or(from.clone()).unwrap_or_else(|| self.render(value.span));
            statements.push(format!("if (cufo_differs({to}, {model})) then"));
            statements.push(format!("if (cufo_allocated({to})) deallocate({to})"));
            statements.extend(self.allocation(target, &to, bounds_of(&model, target.rank.unwrap_or(0)), None, ""));
            statements.push("end if".into());
        }
        let from = from.unwrap_or_else(|| self.converted(value, target.ty));
        let spaced =
            u8::from(self.is_spaced(target)) + 2 * u8::from(self.is_spaced(value) && from == self.render(value.span));
        // A section on the left keeps gfortran from allocating a second time.
        let section = deferred_shape(target.rank.unwrap_or(0));
        statements.push(if to_device || direct {
            format!("call cufo_copy({site}, {to}, {from}, {spaced})")
        } else {
            format!("{to}{section} = {from}")
        });
        Ok(Some(statements))
    }

    /// Whether freeing the allocatable `target` might take away data that `value` needs.
    fn depends_on(&self, value: &Expr, target: &Expr) -> bool {
        let has =
            |designator: &Expr, flags| designator.chain().filter_map(Expr::whole).any(|id| self.program[id].has(flags));
        let is_associate = |designator: &Expr| {
            designator.root().is_some_and(|id| matches!(self.program[id].class, Class::Associate(_)))
        };
        let aliased = |part: &Expr| {
            is_associate(part)
                || is_associate(target)
                || (has(part, Flags::POINTER) && has(target, Flags::TARGET | Flags::POINTER))
        };
        let shares = |part: &Expr| {
            part.root().is_some()
                && (part.root() == target.root() || (aliased(part) && self.is_device(part) == self.is_device(target)))
        };
        // A whole allocatable is either the target itself, which then keeps its shape, or apart from it.
        match value.whole().is_some_and(|id| self.program[id].has(Flags::ALLOCATABLE)) {
            true => value.subscripts().any(|subscript| subscript.any(&shares)),
            false => value.any(&shares),
        }
    }

    /// Whether the elements of a host array may be parts of larger ones, as after `p => points%x`.
    fn is_spaced(&self, array: &Expr) -> bool {
        let spaces = |part: &Expr| match (&part.kind, part.whole().map(|id| &self.program[id])) {
            (_, Some(Symbol { class: Class::Associate(selector), .. })) => self.is_spaced(selector),
            (_, Some(symbol)) if symbol.has(Flags::POINTER) => true,
            (ExprKind::Index(..), _) => false,
            _ => part.base().is_some_and(|base| !base.is_scalar()),
        };
        !self.is_device(array) && array.chain().any(|part| !part.is_scalar() && spaces(part))
    }

    /// The checks that gfortran would make, had it seen the assignment.
    fn check_conformance(&self, target: &Expr, value: &Expr) -> Result<()> {
        let known = ![target.ty, value.ty].contains(&Type::Unknown);
        if known && !(target.ty.accepts(value.ty) && target.ty.is_logical() == value.ty.is_logical()) {
            let (from, to) = (self.program.type_name(value.ty), self.program.type_name(target.ty));
            return Err(Problem::typing(value.span, format!("a value of type {from} cannot be assigned to {to}")));
        }
        if let (Some(to), Some(from @ 1..)) = (target.rank, value.rank)
            && to != from
        {
            return Err(Problem::typing(
                value.span,
                format!("an array of rank {from} cannot be assigned to one of rank {to}"),
            ));
        }
        match target.root().map(|root| &self.program[root]) {
            Some(root) if root.intent == Some(ast::Intent::In) && !root.has(Flags::POINTER) => {
                Err(Problem::typing(target.span, format!("`{}` is `intent(in)`, so it cannot be changed", root.name)))
            }
            _ => [target, value].into_iter().try_for_each(|side| match side.kind {
                ExprKind::Variable(id) if self.program[id].is_assumed_size() => {
                    Err(Problem::typing(side.span, "an assumed-size array needs an upper bound here"))
                }
                _ => Ok(()),
            }),
        }
    }

    /// The host may compute with one device object, and only for a result that stays on the host.
    fn check_reads(&self, read: &[&Expr], to_device: bool) -> Result<()> {
        let hint = "compute it in a kernel or a `!$cuf kernel do` loop, or copy the data to the host first";
        match read.iter().unique_by(|data| data.root()).collect::<Vec<_>>()[..] {
            [data, ..] if to_device => {
                let message = format!(
                    "the host cannot compute with the device data `{}` for a result on the device",
                    self.text(data.span)
                );
                Err(Problem::device(data.span, message).hint(hint))
            }
            [first, second, ..] => {
                let (first, name) = (self.text(first.span), self.text(second.span));
                let message =
                    format!("a host expression can use only one device object, but this has `{first}` and `{name}`");
                Err(Problem::device(second.span, message).hint(hint))
            }
            _ => Ok(()),
        }
    }
}

/// The bounds of an array, as the texts of each dimension's lower and upper one.
pub(super) fn bounds_of(array: &str, rank: usize) -> Vec<[String; 2]> {
    (1..=rank).map(|dim| ["lbound", "ubound"].map(|bound| format!("cufo_{bound}({array}, {dim}, 8)"))).collect()
}
