//! Expressions. An array-valued one is lowered to its typical element, in terms of `Position`s.

use super::Lowerer;
use crate::ir::{self, BinaryOp, ExprKind as Ir, Type, UnaryOp};
use crate::problem::{Problem, Result};
use crate::sema::{self, Class, Expr, ExprKind, Flags, SymbolId};
use crate::source::Span;
use crate::syntax::ast;

impl Lowerer<'_, '_> {
    pub(super) fn analyse(&mut self, syntax: &ast::Expr) -> Result<Expr> {
        self.program.expr(self.scope, syntax)
    }

    /// A scalar that stands on its own, with anything that must be done first inside it.
    pub(super) fn scalar(&mut self, expr: &Expr) -> Result<ir::Expr> {
        if expr.rank.is_some_and(|rank| rank > 0) {
            return Err(Problem::typing(
                expr.span,
                format!("`{}` is an array, but a scalar is needed here", self.text(expr.span)),
            ));
        }
        let elementwise = std::mem::replace(&mut self.elementwise, false);
        let lowered = self.collect(|lowerer| lowerer.value(expr));
        self.elementwise = elementwise;
        let (before, value) = lowered?;
        let ty = value.ty;
        Ok(if before.is_empty() { value.unwrapped() } else { ir::Expr::new(Ir::Block(before, Box::new(value)), ty) })
    }

    pub(super) fn integer(&mut self, expr: &Expr) -> Result<ir::Expr> {
        let value = self.scalar(expr)?;
        self.require(value, expr, Type::is_integer, "an integer")
    }

    pub(super) fn condition(&mut self, syntax: &ast::Expr) -> Result<ir::Expr> {
        let expr = self.analyse(syntax)?;
        let value = self.scalar(&expr)?;
        Ok(self.require(value, &expr, |ty| Type::LOGICAL.accepts(ty), "a logical")?.convert(Type::LOGICAL))
    }

    pub(super) fn require(
        &self,
        value: ir::Expr,
        expr: &Expr,
        test: impl Fn(Type) -> bool,
        wanted: &str,
    ) -> Result<ir::Expr> {
        if test(value.ty) {
            return Ok(value);
        }
        let (text, found) = (self.text(expr.span), self.program.type_name(expr.ty));
        Err(Problem::typing(expr.span, format!("`{text}` is {found}, but {wanted} is needed here")))
    }

    /// The value of `expr` after conversion to `ty`.
    pub(super) fn value_as(&mut self, expr: &Expr, ty: Type) -> Result<ir::Expr> {
        if let Some(value) = (expr.ty == Type::Boz).then(|| sema::converted(expr, ty)).flatten() {
            return Ok(ir::Expr::new(Ir::Literal(value), ty));
        }
        let value = self.value(expr)?;
        Ok(self.require(value, expr, |from| ty.accepts(from), &self.program.type_name(ty))?.convert(ty))
    }

    pub(super) fn value(&mut self, expr: &Expr) -> Result<ir::Expr> {
        if self.elementwise && expr.is_scalar() {
            let value = self.scalar(expr)?;
            return Ok(self.once(value));
        }
        if let Some(array) = self.evaluated(expr)? {
            return Ok(self.typical_element(array, expr.rank.unwrap_or(1)));
        }
        match &expr.kind {
            ExprKind::Variable(_) | ExprKind::Index(..) | ExprKind::Component(..) | ExprKind::Part(..) => {
                self.designator(expr)
            }
            ExprKind::Literal => self.literal(expr),
            ExprKind::Intrinsic(..) if expr.value.is_some() && expr.is_scalar() => self.literal(expr),
            ExprKind::Paren(inner) => {
                let inner = self.value(inner)?;
                let ty = inner.ty;
                let plain = matches!(inner.kind, Ir::Literal(_) | Ir::Grid(..) | Ir::Paren(_));
                Ok(if plain { inner } else { ir::Expr::new(Ir::Paren(Box::new(inner)), ty) })
            }
            ExprKind::Unary(UnaryOp::Plus, operand) => self.value(operand),
            ExprKind::Unary(_, operand) if matches!(operand.kind, ExprKind::Literal) && expr.value.is_some() => {
                self.literal(expr)
            }
            ExprKind::Unary(UnaryOp::Not, operand) if expr.ty.is_integer() => {
                Ok(ir::Expr::builtin("not", vec![self.value(operand)?], expr.ty))
            }
            ExprKind::Unary(op, operand) => {
                let operand = self.value(operand)?;
                let ty = operand.ty;
                Ok(ir::Expr::new(Ir::Unary(*op, Box::new(operand)), ty))
            }
            ExprKind::Binary { op, left, right, op_span } => self.binary(*op, *op_span, left, right),
            ExprKind::Call(call) => self.call(call, expr),
            ExprKind::Intrinsic(intrinsic, args) => self.intrinsic(intrinsic, args, expr),
            ExprKind::StatementFunction(function, args) => self.statement_function(*function, args, expr),
            ExprKind::Structure(record, args) => self.structure(*record, args, expr.span),
            ExprKind::Procedure(_) => {
                Err(Problem::typing(expr.span, format!("`{}` is a procedure, not a value", self.text(expr.span))))
            }
            ExprKind::Opaque(operands) if operands.is_empty() && !self.program.options.site_modules.is_empty() => {
                let message =
                    format!("`{}` may be a library's, whose names device code cannot use", self.text(expr.span));
                Err(Problem::device(expr.span, message).hint("declare it, or give the library's `use` an `only` list"))
            }
            ExprKind::Array(_) | ExprKind::ImpliedDo(..) | ExprKind::Opaque(_) => {
                Err(Problem::unsupported(expr.span, format!("`{}` in device code", self.text(expr.span))))
            }
        }
    }

    /// In a loop over elements: evaluates a scalar beforehand, unless the loop cannot change it and it is cheap.
    pub(super) fn once(&mut self, value: ir::Expr) -> ir::Expr {
        let costly = value.any(|part| match part.kind {
            Ir::Variable(id) => self.procedure.variables[id].is_indirect(),
            Ir::Element(..) | Ir::Builtin(..) | Ir::Call(..) | Ir::Block(..) | Ir::Target(_) | Ir::Pointee(_) => true,
            _ => false,
        });
        if (costly || (self.freezing && value.integer().is_none())) && self.elementwise {
            self.temporary("scalar", value)
        } else {
            value
        }
    }

    fn literal(&mut self, expr: &Expr) -> Result<ir::Expr> {
        let ty = self.device_type(expr.ty, expr.span)?;
        let too_large =
            || Problem::typing(expr.span, format!("this number does not fit in {}", self.program.type_name(ty)));
        Ok(ir::Expr::new(Ir::Literal(sema::converted(expr, ty).ok_or_else(too_large)?), ty))
    }

    fn binary(&mut self, op: BinaryOp, op_span: Span, left: &Expr, right: &Expr) -> Result<ir::Expr> {
        if left.ty.is_text() && right.ty.is_text() {
            return self.text_operation(op, left, right);
        }
        let Some(ty) = left.ty.promote(right.ty) else {
            // One operand will give the reason.
            self.value(left)?;
            self.value(right)?;
            return Err(Problem::unsupported(op_span, format!("`{}` on these operands in device code", op.spelling())));
        };
        let exponent = if op == BinaryOp::Power && right.ty.is_integer() { right.ty } else { ty };
        let (left, right) = (self.value_as(left, ty)?, self.value_as(right, exponent)?);
        let op = match (op, ty) {
            (_, Type::Integer(_)) if op.is_logical() => {
                let name = match op {
                    BinaryOp::And => "iand",
                    BinaryOp::Or => "ior",
                    _ => "ieor",
                };
                let bits = ir::Expr::builtin(name, vec![left, right], ty);
                return Ok(if op == BinaryOp::Eqv { ir::Expr::builtin("not", vec![bits], ty) } else { bits });
            }
            (BinaryOp::Eq, Type::Logical(_)) => BinaryOp::Eqv,
            (BinaryOp::Ne, Type::Logical(_)) => BinaryOp::Neqv,
            _ => op,
        };
        Ok(ir::Expr::binary(op, left, right))
    }

    /// Inlines the function, with its dummies standing for the arguments' values.
    fn statement_function(&mut self, function: SymbolId, args: &[Expr], expr: &Expr) -> Result<ir::Expr> {
        let scope = self.program[function].scope;
        let Class::StatementFunction(dummies, body) = self.program[function].class else { return self.literal(expr) };
        if dummies.len() != args.len() || self.pending.contains(&function) {
            return Err(Problem::typing(expr.span, "this does not match the definition of the statement function"));
        }
        let mut meanings = Vec::new();
        for (dummy, arg) in dummies.iter().zip(args) {
            let dummy = self.program.expr(scope, &dummy.value)?;
            let value = self.value_as(arg, dummy.ty)?;
            let value = if value.variable().is_some() { value } else { self.temporary(self.text(dummy.span), value) };
            meanings.extend(dummy.whole().map(|id| (id, value)));
        }
        let body = self.program.expr(scope, body)?;
        self.pending.push(function);
        let evaluated = self.evaluated.len();
        let value = self.with_meanings(meanings, |lowerer| lowerer.value_as(&body, expr.ty));
        self.evaluated.truncate(evaluated);
        self.pending.pop();
        Ok(ir::Expr::new(Ir::Paren(Box::new(value?)), expr.ty))
    }

    /// A scalar designator, or the typical element of an array one.
    fn designator(&mut self, expr: &Expr) -> Result<ir::Expr> {
        match &expr.kind {
            ExprKind::Index(base, subscripts) => {
                let array = self.whole(base)?;
                let mut dims = 0..;
                let mut lowered = Vec::new();
                for (dim, subscript) in subscripts.iter().enumerate() {
                    let position = if subscript.is_scalar() { None } else { dims.next() };
                    lowered.push(self.subscript(&array, dim, subscript, position)?);
                }
                let ty = array.ty;
                Ok(ir::Expr::new(Ir::Element(Box::new(array), lowered), ty))
            }
            ExprKind::Part(base, part) => match (base.ty, part.first().and_then(Expr::integer)) {
                (Type::Complex(_), Some(part)) => {
                    Ok(ir::Expr::new(Ir::Member(Box::new(self.value(base)?), part as usize), expr.ty))
                }
                (Type::Character, _) => self.substring(base, part),
                _ => self.designator(base).and_then(|object| self.upcast(object, expr.ty, expr.span)),
            },
            _ => {
                let whole = self.whole(expr)?;
                let own_rank = if expr.base().is_none_or(Expr::is_scalar) { expr.rank.unwrap_or(0) } else { 0 };
                Ok(self.typical_element(whole, own_rank))
            }
        }
    }

    /// A variable or a component, which as an array stands for all its elements.
    pub(super) fn whole(&mut self, expr: &Expr) -> Result<ir::Expr> {
        let (base, id) = match &expr.kind {
            ExprKind::Variable(id) => return self.named(*id, expr),
            ExprKind::Component(base, id) => (base, *id),
            _ => {
                return Err(Problem::unsupported(
                    expr.span,
                    format!("subscripting `{}` in device code", self.text(expr.span)),
                ));
            }
        };
        let Type::Record(record) = base.ty else { return self.literal(expr) };
        match base.kind {
            ExprKind::Variable(root) if self.is_grid(root) => {
                let axis = self.program[record].components.iter().position(|&component| component == id);
                return Ok(self.grid(root, axis.unwrap_or_default()));
            }
            _ if self.is_host_structure(base) => return self.capture(expr).map(|variable| self.variable(variable)),
            _ => {}
        }
        // Not `value`: in a loop over elements that would give a copy of a scalar object.
        let object = self.designator(base)?;
        let member = self.member(object, record, id);
        if self.program[id].is_dynamic() {
            // What the host made has its components in host memory, unless they are declared otherwise.
            if self.acc.is_none()
                && self.is_hosts(&member)
                && !self.program[id].space.is_reachable()
                && !self.program[id].has(Flags::POINTER)
            {
                let message =
                    format!("`{}` lives in host memory, which device code cannot reach", self.text(expr.span));
                return Err(
                    Problem::device(expr.span, message).hint("give the component the `device` or `managed` attribute")
                );
            }
            if self.is_hosts(&member)
                && self.program[id].has(Flags::ALLOCATABLE)
                && self.program.is_staged(expr.ty, self.program[id].space)
            {
                return Err(Problem::unsupported(
                    expr.span,
                    "a `device` component whose type has default values or allocatables, in device code,",
                )
                .hint("make the component `managed`, or pass it as an argument of its own"));
            }
            return Ok(member.inside(if self.program[id].shape.is_some() { Ir::Described } else { Ir::Target }));
        }
        Ok(match self.program[id].constant_bounds().filter(|bounds| !bounds.is_empty()) {
            Some(bounds) => ir::Expr { ty: member.ty, kind: Ir::Shaped(Box::new(member), bounds) },
            None => member,
        })
    }

    /// Whether a loop nest must take the components of this object one by one, since it cannot be copied whole.
    fn is_host_structure(&mut self, object: &Expr) -> bool {
        if let Some(region) = self.region() {
            return self.is_steady_object(region, object);
        }
        let on_host = self.captures.is_some() && object.is_scalar() && self.program.space(object) == ast::Space::Host;
        // The host evaluates the subscripts, so they must mean the same there.
        let mut used = Vec::new();
        let mut pending: Vec<_> = object.subscripts().collect();
        let mut steady = true;
        while let Some(part) = pending.pop() {
            if let ExprKind::Variable(id) = part.kind {
                let is_ours = |meaning: &ir::Expr| {
                    meaning.variable().is_none_or(|id| self.procedure.variables[id].storage == ir::Storage::Local)
                };
                let inside = self.program.enclosing(self.program[id].scope).any(|scope| scope == self.home);
                steady &=
                    !inside && !self.program.space(part).is_device() && !self.meanings.get(&id).is_some_and(is_ours);
                used.push((id, part.span));
            }
            steady &= !matches!(part.kind, ExprKind::Call(_));
            pending.extend(part.operands());
        }
        self.host_subscripts.extend(used.into_iter().filter(|_| on_host && steady));
        let polymorphic = object.whole().is_some_and(|id| self.program[id].has(Flags::POLYMORPHIC));
        let indexed = object.chain().any(|part| matches!(part.kind, ExprKind::Index(..)));
        on_host
            && steady
            && (polymorphic
                || indexed
                || object.chain().any(|part| self.program.has_component(part.ty, &|it| it.is_dynamic()))
                || object.chain().any(|part| self.device_type(part.ty, part.span).is_err()))
    }
}
