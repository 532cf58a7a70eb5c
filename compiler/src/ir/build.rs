//! Constructors that keep the generated arithmetic as short as a person would write it.

use super::*;

impl Expr {
    pub fn new(kind: ExprKind, ty: Type) -> Self {
        Self { kind, ty }
    }

    pub fn int(value: i64, ty: Type) -> Self {
        Self::new(ExprKind::Literal(Value::Integer(value)), ty)
    }

    pub fn logical(value: bool) -> Self {
        Self::new(ExprKind::Literal(Value::Logical(value)), Type::LOGICAL)
    }

    /// The value of an integer literal.
    pub fn integer(&self) -> Option<i64> {
        match &self.kind {
            ExprKind::Literal(value) => value.integer(),
            _ => None,
        }
    }

    pub fn builtin(name: &'static str, args: Vec<Self>, ty: Type) -> Self {
        Self::new(ExprKind::Builtin(name, args), ty)
    }

    /// This expression inside a node that keeps its type, such as `ExprKind::Address`.
    pub fn inside(self, node: fn(Box<Self>) -> ExprKind) -> Self {
        let ty = self.ty;
        Self::new(node(Box::new(self)), ty)
    }

    pub fn select(condition: Self, yes: Self, no: Self) -> Self {
        let ty = yes.ty;
        Self::new(ExprKind::Select(Box::new([condition, yes, no])), ty)
    }

    pub fn not(self) -> Self {
        Self::new(ExprKind::Unary(UnaryOp::Not, Box::new(self)), Type::LOGICAL)
    }

    pub fn bound(self, bound: Bound, dim: usize) -> Self {
        Self::new(ExprKind::Bound(bound, Box::new(self), dim), INDEX)
    }

    pub fn convert(self, ty: Type) -> Self {
        let folded = match &self.kind {
            _ if self.ty == ty || (ty == Type::Character && self.ty.is_text()) => return self,
            ExprKind::Literal(value) => value.convert(if ty == INDEX { Type::INTEGER } else { ty }),
            _ => None,
        };
        match (folded, self.ty, ty) {
            (Some(value), ..) => Self::new(ExprKind::Literal(value), ty),
            // As in nvfortran, the low bit decides, and true has all bits set.
            (_, Type::Integer(_), Type::Logical(_)) => {
                Self::builtin("btest", vec![self, Self::int(0, Type::INTEGER)], ty)
            }
            (_, Type::Logical(_), Type::Integer(_)) => Self::select(self, Self::int(-1, ty), Self::int(0, ty)),
            _ => Self::new(ExprKind::Convert(Box::new(self.unwrapped())), ty),
        }
    }

    /// Without parentheses around the whole.
    pub fn unwrapped(self) -> Self {
        match self.kind {
            ExprKind::Paren(inner) => inner.unwrapped(),
            _ => self,
        }
    }

    /// An operation on operands of one type.
    pub fn binary(op: BinaryOp, left: Self, right: Self) -> Self {
        use BinaryOp::*;
        let ty = if op.is_comparison() { Type::LOGICAL } else { left.ty };
        let offset = match (op, right.integer()) {
            (Add, offset) => offset,
            (Subtract, offset) => offset.and_then(i64::checked_neg),
            _ => None,
        };
        if let Some(sum) = offset.and_then(|offset| left.clone().offset(offset)) {
            return sum;
        }
        match (op, left.integer(), right.integer()) {
            (Add, Some(0), _) | (Multiply, Some(1), _) => right,
            (Multiply | Divide, _, Some(1)) if ty.is_integer() => left,
            _ => Self::new(ExprKind::Binary(op, Box::new(left), Box::new(right)), ty),
        }
    }

    /// An integer plus a constant, where that can be merged with a constant already in it.
    fn offset(self, offset: i64) -> Option<Self> {
        let ty = self.ty;
        let small = |value: i64| {
            i8::try_from(value).is_ok() || (ty.kind() >= Some(4) || ty == INDEX) && i32::try_from(value).is_ok()
        };
        let (base, offset) = match self.kind {
            ExprKind::Literal(value) => {
                return value.integer()?.checked_add(offset).filter(|&sum| small(sum)).map(|sum| Self::int(sum, ty));
            }
            ExprKind::Binary(BinaryOp::Add, base, known) => (base, offset.checked_add(known.integer()?)?),
            ExprKind::Binary(BinaryOp::Subtract, base, known) => (base, offset.checked_sub(known.integer()?)?),
            _ => return (offset == 0).then_some(self),
        };
        let op = if offset < 0 { BinaryOp::Subtract } else { BinaryOp::Add };
        let size = offset.checked_abs().filter(|&size| small(size))?;
        Some(if size == 0 { *base } else { Self::new(ExprKind::Binary(op, base, Box::new(Self::int(size, ty))), ty) })
    }

    /// An operation on two integers, in a type that holds both.
    pub fn arithmetic(op: BinaryOp, left: Self, right: Self) -> Self {
        let ty = match (left.ty, right.ty) {
            (a, b) if a == b => a,
            (Type::Integer(8), _) | (_, Type::Integer(8)) => Type::Integer(8),
            _ => INDEX,
        };
        Self::binary(op, left.convert(ty), right.convert(ty))
    }
}

impl Reduction {
    /// The reduction with the operator or function that a clause or an update names.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|(_, spelling)| *spelling == name).map(|&(reduction, _)| reduction)
    }

    pub fn spelling(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    const ALL: [(Self, &'static str); 11] = [
        (Self::Sum, "+"),
        (Self::Product, "*"),
        (Self::Max, "max"),
        (Self::Min, "min"),
        (Self::BitAnd, "iand"),
        (Self::BitOr, "ior"),
        (Self::BitXor, "ieor"),
        (Self::And, ".and."),
        (Self::Or, ".or."),
        (Self::Eqv, ".eqv."),
        (Self::Neqv, ".neqv."),
    ];

    pub fn accepts(self, ty: Type) -> bool {
        match self {
            Self::Sum | Self::Product => ty.is_numeric(),
            Self::Max | Self::Min => matches!(ty, Type::Integer(_) | Type::Real(_)),
            Self::BitAnd | Self::BitOr | Self::BitXor => ty.is_integer(),
            Self::And | Self::Or | Self::Eqv | Self::Neqv => ty.is_logical(),
        }
    }

    /// What an intrinsic gives for no elements. For reals that is `huge`, not an infinity.
    pub fn of_nothing(self, ty: Type) -> Expr {
        let huge = if ty == Type::Real(4) { f32::MAX.into() } else { f64::MAX };
        match (self, ty) {
            (Self::Max, Type::Real(_)) => Expr::new(ExprKind::Literal(Value::Real(-huge)), ty),
            (Self::Min, Type::Real(_)) => Expr::new(ExprKind::Literal(Value::Real(huge)), ty),
            _ => Expr::new(ExprKind::Identity(self), ty),
        }
    }

    pub fn apply(self, left: Expr, right: Expr) -> Expr {
        let op = match self {
            Self::Sum => BinaryOp::Add,
            Self::Product => BinaryOp::Multiply,
            Self::And => BinaryOp::And,
            Self::Or => BinaryOp::Or,
            Self::Eqv => BinaryOp::Eqv,
            Self::Neqv => BinaryOp::Neqv,
            _ => {
                let ty = left.ty;
                return Expr::builtin(self.spelling(), vec![left, right], ty);
            }
        };
        Expr::binary(op, left, right)
    }
}
