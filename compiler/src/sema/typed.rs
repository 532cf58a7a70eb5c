//! Expressions with their names resolved and their types known.

use super::intrinsics::Intrinsic;
use super::{Class, Flags, ProcedureId, Program, RecordId, SymbolId, Type, Value};
use crate::source::Span;
use crate::syntax::ast::{BinaryOp, Space, UnaryOp};

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
    /// `None` where it is left to gfortran.
    pub rank: Option<usize>,
    pub value: Option<Value>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    Literal,
    /// A variable, a named constant or an associate name.
    Variable(SymbolId),
    Index(Box<Expr>, Vec<Subscript>),
    Component(Box<Expr>, SymbolId),
    /// A substring, or the `%re` or `%im` of a complex variable, with any bounds.
    Part(Box<Expr>, Vec<Expr>),
    Paren(Box<Expr>),
    Unary(UnaryOp, Box<Expr>),
    Binary {
        op: BinaryOp,
        op_span: Span,
        left: Box<Expr>,
        right: Box<Expr>,
    },
    Call(Call),
    /// The arguments stand in the order of the intrinsic's parameters.
    Intrinsic(&'static Intrinsic, Vec<Option<Expr>>),
    StatementFunction(SymbolId, Vec<Expr>),
    Array(Vec<Expr>),
    /// The items, the variable, and its first, last and any step.
    ImpliedDo(Vec<Expr>, SymbolId, Vec<Expr>),
    /// A structure constructor, with its values in the order of the components.
    Structure(RecordId, Vec<Option<Expr>>),
    /// A procedure's name as a value.
    Procedure(SymbolId),
    /// Something for gfortran, with the operands that it may read.
    Opaque(Vec<Expr>),
}

#[derive(Clone, Debug)]
pub enum Subscript {
    /// A scalar, or a vector of them.
    Index(Expr),
    /// Lower bound, upper bound and step.
    Range(Box<[Option<Expr>; 3]>),
}

#[derive(Clone, Debug)]
pub struct Call {
    /// Absent when the interface is implicit or the choice is left to gfortran.
    pub procedure: Option<ProcedureId>,
    pub via: Via,
    /// The name or operator that was written.
    pub name: Span,
    /// In the order of the dummy arguments, when the procedure is known.
    pub args: Vec<Option<Expr>>,
}

/// How a call names its procedure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    Name,
    Generic,
    Binding,
    /// A dummy procedure or a procedure pointer.
    Pointer,
    /// An external name with no interface.
    Implicit,
}

impl Subscript {
    pub fn operands(&self) -> impl Iterator<Item = &Expr> {
        let (index, range): (_, &[Option<Expr>]) = match self {
            Self::Index(index) => (Some(index), &[]),
            Self::Range(range) => (None, &**range),
        };
        index.into_iter().chain(range.iter().flatten())
    }

    pub fn is_scalar(&self) -> bool {
        matches!(self, Self::Index(index) if index.rank == Some(0))
    }

    /// Whether it is a range with a step of one.
    pub fn is_unit_range(&self) -> bool {
        matches!(self, Self::Range(range) if range[2].as_ref().is_none_or(|step| step.integer() == Some(1)))
    }

    /// Whether these subscripts pick neighbouring elements of a contiguous array.
    pub fn select_contiguously(subscripts: &[Self]) -> bool {
        let whole = subscripts.iter().take_while(|subscript| subscript.is_whole()).count();
        let ranged = whole + usize::from(subscripts.get(whole).is_some_and(Self::is_unit_range));
        subscripts[ranged..].iter().all(Self::is_scalar)
    }

    pub fn is_whole(&self) -> bool {
        self.is_unit_range() && matches!(self, Self::Range(range) if range[0].is_none() && range[1].is_none())
    }
}

impl Expr {
    pub fn new(kind: ExprKind, ty: Type, rank: Option<usize>, span: Span) -> Self {
        Self { kind, ty, rank, value: None, span }
    }

    pub fn literal(value: Value, ty: Type, span: Span) -> Self {
        Self { value: Some(value), ..Self::new(ExprKind::Literal, ty, Some(0), span) }
    }

    pub fn opaque(operands: Vec<Self>, span: Span) -> Self {
        Self::new(ExprKind::Opaque(operands), Type::Unknown, None, span)
    }

    pub fn integer(&self) -> Option<i64> {
        self.value.as_ref()?.integer()
    }

    /// Whether this converts its operand although the source does not say so.
    pub fn is_implied_conversion(&self) -> bool {
        matches!(&self.kind, ExprKind::Intrinsic(_, args) if matches!(&args[..], [Some(inner)] if inner.span == self.span))
    }

    pub fn is_scalar(&self) -> bool {
        self.rank == Some(0)
    }

    /// What a designator selects from.
    pub fn base(&self) -> Option<&Self> {
        match &self.kind {
            ExprKind::Index(base, _) | ExprKind::Component(base, _) | ExprKind::Part(base, _) => Some(base),
            _ => None,
        }
    }

    /// A designator and all that it selects from, ending with the variable.
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |expr| expr.base())
    }

    /// The variable that a designator starts with.
    pub fn root(&self) -> Option<SymbolId> {
        self.chain().last()?.whole()
    }

    /// The variable or component that this names, with no subscripts after it.
    pub fn whole(&self) -> Option<SymbolId> {
        match self.kind {
            ExprKind::Variable(symbol) | ExprKind::Component(_, symbol) => Some(symbol),
            _ => None,
        }
    }

    /// The subscripts and substring bounds within a designator.
    pub fn subscripts(&self) -> impl Iterator<Item = &Self> {
        self.chain().filter(|part| part.base().is_some()).flat_map(|part| part.operands().into_iter().skip(1))
    }

    /// The array from each of whose elements a designator picks a component or a part.
    pub fn parted_array(&self) -> Option<&Self> {
        let parts = self.chain().filter(|part| !matches!(part.kind, ExprKind::Index(..)));
        parts.filter_map(Self::base).filter(|base| !base.is_scalar()).last()
    }

    pub fn has_vector_subscript(&self) -> bool {
        self.subscripts().any(|subscript| subscript.rank.is_some_and(|rank| rank > 0))
    }

    /// The expressions directly inside this one; a designator's base comes first.
    pub fn operands(&self) -> Vec<&Self> {
        match &self.kind {
            ExprKind::Literal | ExprKind::Variable(_) | ExprKind::Procedure(_) => Vec::new(),
            ExprKind::Index(base, subscripts) => {
                std::iter::once(&**base).chain(subscripts.iter().flat_map(Subscript::operands)).collect()
            }
            ExprKind::Part(base, bounds) => std::iter::once(&**base).chain(bounds).collect(),
            ExprKind::Component(inner, _) | ExprKind::Paren(inner) | ExprKind::Unary(_, inner) => vec![inner],
            ExprKind::Binary { left, right, .. } => vec![left, right],
            ExprKind::Call(Call { args, .. }) | ExprKind::Intrinsic(_, args) | ExprKind::Structure(_, args) => {
                args.iter().flatten().collect()
            }
            ExprKind::StatementFunction(_, items) | ExprKind::Array(items) | ExprKind::Opaque(items) => {
                items.iter().collect()
            }
            ExprKind::ImpliedDo(items, _, bounds) => items.iter().chain(bounds).collect(),
        }
    }

    /// Whether `test` holds for this expression or any inside it.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.operands().into_iter().any(|operand| operand.any(test))
    }
}

impl Program<'_> {
    /// Whether it designates a variable, and so has an address.
    pub fn is_variable(&self, expr: &Expr) -> bool {
        expr.root().is_some_and(|root| match &self[root].class {
            Class::Associate(selector) => self.is_variable(selector),
            _ => self[root].is_variable(),
        })
    }

    /// Where the data that an expression designates lives. Any other expression is a host value.
    pub fn space(&self, expr: &Expr) -> Space {
        // Like managed data, it may be passed for a dummy of either memory.
        if !self.on_device.is_empty()
            && expr.chain().any(|part| self.on_device.contains(&self.cooked.spelling(part.span)))
        {
            return Space::Managed;
        }
        let mut spaces = expr.chain().filter_map(Expr::whole).map(|symbol| self[symbol].space);
        spaces.find(|&space| space != Space::Host).unwrap_or_default()
    }

    /// Under `-gpu=managed`, only the running program knows whether a dummy stands for an allocatable.
    pub fn may_be_managed(&self, expr: &Expr) -> bool {
        let is_dummy = |id: SymbolId| self[id].flags & (Flags::DUMMY | Flags::VALUE) == Flags::DUMMY;
        self.options.managed
            && self.space(expr) == Space::Host
            && expr.root().is_some_and(|id| is_dummy(id) && self[id].shape.is_some())
    }

    /// Whether the form of a designator guarantees that its elements lie next to each other.
    pub fn is_contiguous(&self, expr: &Expr) -> bool {
        match &expr.kind {
            _ if expr.is_scalar() => true,
            ExprKind::Variable(symbol) | ExprKind::Component(_, symbol) => match &self[*symbol] {
                _ if expr.base().is_some_and(|base| !base.is_scalar()) => false,
                super::Symbol { class: Class::Associate(selector), .. } => self.is_contiguous(selector),
                symbol => !symbol.has_descriptor() || symbol.has(Flags::ALLOCATABLE | Flags::CONTIGUOUS),
            },
            ExprKind::Index(base, subscripts) => self.is_contiguous(base) && Subscript::select_contiguously(subscripts),
            _ => false,
        }
    }
}
