//! Walking over statements and expressions.

use smallvec::{SmallVec, smallvec};

use super::*;

type Few<T> = SmallVec<[T; 4]>;

/// Defines the parts of statements and expressions once, for shared and for mutable borrows.
macro_rules! parts {
    ($parts:ident, $iter:ident, $($mutable:tt)?) => {
        impl Expr {
            /// The expressions and statements directly inside this expression.
            pub fn $parts(&$($mutable)? self) -> (Few<&$($mutable)? Expr>, &$($mutable)? [Stmt]) {
                use ExprKind::*;
                let operands = match &$($mutable)? self.kind {
                    Block(body, value) => return (smallvec![&$($mutable)? **value], body),
                    Literal(_) | Constant(_) | Variable(_) | Absent | Present(_) | Grid(..) | Identity(_) | Operation(_) | Position(_) => {
                        Few::new()
                    }
                    Member(inner, _) | Shaped(inner, _) | Described(inner) | Address(inner) | Bound(_, inner, _) | Paren(inner)
                    | Unary(_, inner) | Convert(inner) | Target(inner) | Pointee(inner) | Handle(inner) | Strided(inner)
                    | Checked(inner, _) => smallvec![&$($mutable)? **inner],
                    Binary(_, left, right) => smallvec![&$($mutable)? **left, &$($mutable)? **right],
                    Element(base, rest) | Reshaped(base, rest) | Substring(base, rest) => {
                        std::iter::once(&$($mutable)? **base).chain(rest).collect()
                    }
                    Section { first, axes, .. } => {
                        let rest = axes.$iter().flat_map(|Axis { extent, stride }| [extent, stride]);
                        std::iter::once(&$($mutable)? **first).chain(rest).collect()
                    }
                    Select(operands) => operands.$iter().collect(),
                    Construct(operands) | Builtin(_, operands) | Call(_, operands) => operands.$iter().collect(),
                };
                (operands, &$($mutable)? [])
            }
        }

        impl Stmt {
            /// The expressions and the lists of statements directly inside this statement.
            pub fn $parts(&$($mutable)? self) -> (Few<&$($mutable)? Expr>, Few<&$($mutable)? Vec<Stmt>>) {
                use StmtKind::*;
                match &$($mutable)? self.kind {
                    Assign(target, value) => (smallvec![value, target], Few::new()),
                    Evaluate(call) => (smallvec![call], Few::new()),
                    Launch { configuration, call } => (configuration.$iter().chain([call]).collect(), Few::new()),
                    If(branches, otherwise) => {
                        let pairs = branches.$iter().map(|Branch { condition, body, .. }| (condition, body));
                        let (conditions, mut bodies): (Few<_>, Few<_>) = pairs.unzip();
                        bodies.push(otherwise);
                        (conditions, bodies)
                    }
                    Do { first, last, step, body, .. } => (smallvec![first, last, step], smallvec![body]),
                    While(condition, body) => (smallvec![condition], smallvec![body]),
                    Share { counters, body, .. } => {
                        let bounds = counters.$iter().flat_map(|Counted { first, last, step, .. }| [first, last, step]);
                        (bounds.collect(), smallvec![body])
                    }
                    Parallel { body, .. } => (Few::new(), smallvec![body]),
                    Reduce { .. } | Break | Continue | Goto(_) | Label(_) | Return | Comment(_) => (Few::new(), Few::new()),
                }
            }
        }
    };
}

parts!(parts, iter,);
parts!(parts_mut, iter_mut, mut);

impl Expr {
    /// Calls `visit` on this expression and on all inside it.
    pub fn each<'e>(&'e self, visit: &mut impl FnMut(&'e Self)) {
        visit(self);
        let (operands, body) = self.parts();
        body.iter().for_each(|stmt| stmt.each_expr(visit));
        operands.into_iter().for_each(|operand| operand.each(visit));
    }

    pub fn any(&self, test: impl Fn(&Self) -> bool) -> bool {
        let mut found = false;
        self.each(&mut |expr| found |= test(expr));
        found
    }

    /// This expression with each `Position` replaced by the expression at its index.
    #[must_use]
    pub fn at(&self, positions: &[Self]) -> Self {
        let mut copy = self.clone();
        copy.each_mut(&mut |part| {
            if let ExprKind::Position(dim) = part.kind {
                *part = positions[dim].clone();
            }
        });
        copy
    }

    /// Calls `visit` on all inside this expression, and then on itself.
    pub fn each_mut(&mut self, visit: &mut impl FnMut(&mut Self)) {
        let (operands, body) = self.parts_mut();
        operands.into_iter().for_each(|operand| operand.each_mut(visit));
        body.iter_mut().for_each(|stmt| stmt.each_expr_mut(visit));
        visit(self);
    }

    pub fn builtin_name(&self) -> Option<&'static str> {
        if let ExprKind::Builtin(name, _) = self.kind { Some(name) } else { None }
    }

    pub fn variable(&self) -> Option<VarId> {
        match self.kind {
            ExprKind::Variable(variable) => Some(variable),
            _ => None,
        }
    }

    /// What a designator selects from, or reaches its data through.
    pub fn base(&self) -> Option<&Self> {
        use ExprKind::*;
        match &self.kind {
            Element(base, _) | Member(base, _) | Shaped(base, _) | Reshaped(base, _) | Substring(base, _) => Some(base),
            Address(base) | Described(base) | Target(base) | Pointee(base) | Handle(base) | Strided(base) => Some(base),
            Section { first, .. } | Checked(first, _) => Some(first),
            _ => None,
        }
    }

    /// The variable whose storage this expression names or points into.
    pub fn root(&self) -> Option<VarId> {
        self.base().map_or_else(|| self.variable(), Self::root)
    }

    /// Whether a designator leaves its root's own storage, by an address that is held there.
    pub fn follows_address(&self) -> bool {
        matches!(self.kind, ExprKind::Described(_) | ExprKind::Target(_) | ExprKind::Pointee(_))
            || self.base().is_some_and(Self::follows_address)
    }
}

impl Procedure {
    /// Calls `visit` on every expression in the body and in the variables' bounds.
    pub fn each_expr<'p>(&'p self, visit: &mut impl FnMut(&'p Expr)) {
        self.variables.iter().flat_map(|variable| variable.shape.bounds()).for_each(|bound| bound.each(visit));
        self.body.iter().for_each(|stmt| stmt.each_expr(visit));
    }
}

impl Stmt {
    /// Calls `visit` on this statement and on all inside it, those within expressions too.
    pub fn each<'s>(&'s self, visit: &mut impl FnMut(&'s Self)) {
        visit(self);
        let (mut exprs, bodies) = self.parts();
        while let Some(expr) = exprs.pop() {
            let (operands, body) = expr.parts();
            body.iter().for_each(|stmt| stmt.each(visit));
            exprs.extend(operands);
        }
        bodies.into_iter().flatten().for_each(|stmt| stmt.each(visit));
    }

    pub fn each_expr<'s>(&'s self, visit: &mut impl FnMut(&'s Expr)) {
        let (exprs, bodies) = self.parts();
        exprs.into_iter().for_each(|expr| expr.each(visit));
        bodies.into_iter().flatten().for_each(|stmt| stmt.each_expr(visit));
    }

    pub fn each_expr_mut(&mut self, visit: &mut impl FnMut(&mut Expr)) {
        let (exprs, bodies) = self.parts_mut();
        exprs.into_iter().for_each(|expr| expr.each_mut(visit));
        bodies.into_iter().flatten().for_each(|stmt| stmt.each_expr_mut(visit));
    }

    /// Calls `visit` on this statement and on those in its bodies.
    pub fn each_mut(&mut self, visit: &mut impl FnMut(&mut Self)) {
        visit(self);
        self.parts_mut().1.into_iter().flatten().for_each(|stmt| stmt.each_mut(visit));
    }

    /// The variables that it names other than in expressions.
    pub fn own_variables(&self) -> Few<VarId> {
        match &self.kind {
            StmtKind::Do { variable, .. } => smallvec![*variable],
            StmtKind::Parallel { variable, bounds, .. } => smallvec![*variable, *bounds],
            StmtKind::Share { counters, .. } => counters.iter().map(|counter| counter.variable).collect(),
            StmtKind::Reduce { partial, total, .. } => smallvec![*partial, *total],
            _ => Few::new(),
        }
    }
}
