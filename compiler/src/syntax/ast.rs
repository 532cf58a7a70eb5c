//! The syntax tree. It keeps spans for all that the host emitter may have to rewrite.

use smol_str::SmolStr;

use super::acc;
use crate::source::Span;

/// A name in lower case.
pub type Name = SmolStr;
pub type Label = u32;

#[derive(Clone, Debug)]
pub struct Ident {
    pub name: Name,
    pub span: Span,
}

#[derive(Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum ExprKind {
    /// The value, and the kind if one is written.
    Integer(u64, Option<Box<Expr>>),
    /// The digits and exponent in lower case, and the kind if one is written.
    Real(SmolStr, Option<Box<Expr>>),
    Logical(bool, Option<Box<Expr>>),
    String(String),
    Boz(u64),
    /// `4HABCD`, which has no type. Only host code may have one.
    Hollerith,
    Complex(Box<Expr>, Box<Expr>),
    Name(Ident),
    /// A function reference, subscripts, a substring or a structure constructor.
    Apply(Box<Expr>, Vec<Arg>),
    Component(Box<Expr>, Ident),
    Unary(UnaryOp, Box<Expr>),
    Binary {
        op: BinaryOp,
        op_span: Span,
        left: Box<Expr>,
        right: Box<Expr>,
    },
    /// A user's operator, with its dots, and one or two operands.
    Defined(Box<Ident>, Vec<Expr>),
    Paren(Box<Expr>),
    Array(Option<Box<TypeSpec>>, Vec<Expr>),
    ImpliedDo(Vec<Expr>, Box<Counter>),
    /// `lower:upper:step`, where each part may be missing.
    Range([Option<Box<Expr>>; 3]),
    /// `*` as a bound, a unit, a format, a launch size or an alternate return.
    Star,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Plus,
    Minus,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Concat,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    And,
    Or,
    Eqv,
    Neqv,
}

impl UnaryOp {
    pub fn spelling(self) -> &'static str {
        match self {
            Self::Plus => "+",
            Self::Minus => "-",
            Self::Not => ".not.",
        }
    }
}

impl BinaryOp {
    pub fn spelling(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Power => "**",
            Self::Concat => "//",
            Self::Eq => "==",
            Self::Ne => "/=",
            Self::Lt => "<",
            Self::Le => "<=",
            Self::Gt => ">",
            Self::Ge => ">=",
            Self::And => ".and.",
            Self::Or => ".or.",
            Self::Eqv => ".eqv.",
            Self::Neqv => ".neqv.",
        }
    }

    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge)
    }

    pub fn is_logical(self) -> bool {
        matches!(self, Self::And | Self::Or | Self::Eqv | Self::Neqv)
    }
}

/// The name under which an operator's generic interface is known.
pub fn operator_name(spelling: &str) -> Name {
    smol_str::format_smolstr!("operator({spelling})")
}

pub const ASSIGNMENT_NAME: &str = "assignment(=)";

#[derive(Debug)]
pub struct Arg {
    pub keyword: Option<Ident>,
    pub value: Expr,
}

/// `variable = first, last, step`.
#[derive(Debug)]
pub struct Counter {
    pub variable: Ident,
    pub first: Expr,
    pub last: Expr,
    pub step: Option<Expr>,
    /// From a directive before its `do`.
    pub unroll: Option<Unroll>,
}

#[derive(Clone, Debug)]
pub enum Unroll {
    Never,
    Fully,
    By(std::rc::Rc<Expr>),
}

impl Counter {
    pub fn bounds(&self) -> impl Iterator<Item = &Expr> {
        [&self.first, &self.last].into_iter().chain(&self.step)
    }
}

/// The header of a `forall` or a `do concurrent`.
#[derive(Debug)]
pub struct Concurrent {
    pub index_type: Option<TypeSpec>,
    pub counters: Vec<Counter>,
    pub mask: Option<Expr>,
    /// The locality clauses of a `do concurrent`, and the span of them all.
    pub locality: Vec<Locality>,
    pub locality_span: Span,
}

#[derive(Debug)]
pub struct Locality {
    /// `local`, `local_init`, `shared`, `default` or `reduce`.
    pub keyword: Ident,
    pub operator: Option<Ident>,
    pub names: Vec<Ident>,
}

#[derive(Debug)]
pub struct TypeSpec {
    pub base: BaseType,
    /// For `complex*16` and the like this is already the kind, not the size.
    pub kind: Option<Box<Expr>>,
    /// Of a character type: a value, a `Star` or a `Range` for `:`.
    pub length: Option<Box<Expr>>,
    pub span: Span,
}

#[derive(Debug)]
pub enum BaseType {
    Integer,
    Real,
    DoublePrecision,
    Complex,
    DoubleComplex,
    Logical,
    Character,
    Derived {
        name: Ident,
        polymorphic: bool,
    },
    /// `type(*)` or `class(*)`.
    Any,
}

/// The parenthesised bounds of a declaration.
#[derive(Debug)]
pub struct ArraySpec {
    /// Each is an upper bound, a `Range` or a `Star`. There are none for assumed rank.
    pub dims: Vec<Expr>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Attribute {
    pub kind: AttributeKind,
    /// In a type declaration this takes in the comma before it.
    pub span: Span,
}

#[derive(Debug)]
pub enum AttributeKind {
    Allocatable,
    Bind,
    Contiguous,
    Dimension(Option<ArraySpec>),
    External,
    Intent(Intent),
    Intrinsic,
    Optional,
    Parameter,
    Pass(Pass),
    Pointer,
    Private,
    Public,
    Save,
    Target,
    Value,
    Volatile,
    Space(Space),
    /// A comma that nothing follows.
    Stray,
    /// One that makes no difference to the translation.
    Other,
}

/// Which dummy argument of a bound procedure receives the object.
#[derive(Clone, Debug)]
pub enum Pass {
    First,
    Named(Name),
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    In,
    Out,
    InOut,
}

/// The memory that a variable lives in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Space {
    #[default]
    Host,
    Pinned,
    Device,
    Constant,
    Shared,
    Managed,
    Texture,
    Unified,
}

impl Space {
    pub const NAMED: [(&str, Self); 7] = [
        ("pinned", Self::Pinned),
        ("device", Self::Device),
        ("constant", Self::Constant),
        ("shared", Self::Shared),
        ("managed", Self::Managed),
        ("texture", Self::Texture),
        ("unified", Self::Unified),
    ];

    pub fn keyword(self) -> &'static str {
        Self::NAMED.iter().find(|(_, space)| *space == self).map_or("host", |(keyword, _)| keyword)
    }

    /// Whether kernels can touch such data.
    pub fn is_reachable(self) -> bool {
        self.is_device() || self == Self::Managed
    }

    /// Whether the host cannot touch such data.
    pub fn is_device(self) -> bool {
        matches!(self, Self::Device | Self::Constant | Self::Shared | Self::Texture)
    }
}

/// One name in a declaration.
#[derive(Debug)]
pub struct Entity {
    pub name: Ident,
    pub shape: Option<ArraySpec>,
    /// A character length of its own.
    pub length: Option<Box<Expr>>,
    /// The initial value, and the span of it with its `=`.
    pub init: Option<(Expr, Span)>,
}

impl Entity {
    /// The procedure that a binding stands for: the one after `=>`, or the one of the same name.
    pub fn bound_name(&self) -> &Ident {
        match &self.init {
            Some((Expr { kind: ExprKind::Name(name), .. }, _)) => name,
            _ => &self.name,
        }
    }
}

#[derive(Debug)]
pub struct Use {
    pub module: Ident,
    pub only: bool,
    /// Pairs of the local name and the module's name.
    pub names: Vec<(Ident, Ident)>,
}

/// A statement of the specification part.
#[derive(Debug)]
pub enum Spec {
    Use(Use),
    Import,
    ImplicitNone,
    /// Types with the ranges of first letters that they apply to.
    Implicit(Vec<(TypeSpec, Vec<(u8, u8)>)>),
    /// A type declaration, or an attribute statement, which has no type.
    Declaration {
        ty: Option<TypeSpec>,
        attributes: Vec<Attribute>,
        entities: Vec<Entity>,
    },
    /// `procedure(interface) :: names`, or the bindings of a type with their targets as `init`.
    Procedure {
        interface: Option<Ident>,
        attributes: Vec<Attribute>,
        entities: Vec<Entity>,
    },
    /// `generic :: name => specifics`.
    Generic(Ident, Vec<Ident>),
    Enum,
    Enumerators(Vec<Entity>),
    /// Variables in `common`; or Cray pointees, with the pointer of each.
    Storage {
        entities: Vec<Entity>,
        pointers: Vec<Ident>,
    },
    Equivalence(Vec<Expr>),
    Namelist {
        groups: Vec<Ident>,
        members: Vec<Ident>,
    },
    /// Each set's objects and values. A repetition is a product.
    Data(Vec<(Vec<Expr>, Vec<Expr>)>),
    /// The letters of what to ignore, and the dummy arguments; no names means all.
    IgnoreTkr(Vec<(SmolStr, Option<Ident>)>),
    /// With the span of the whole block.
    Interface(Box<Interface>, Span),
    /// With the span of the whole definition.
    Type(Box<TypeDefinition>, Span),
    Entry(Ident, Vec<Ident>),
    /// `!$acc declare` or `!$acc routine`.
    Acc(Box<acc::Directive>),
    /// One that declares nothing, such as `format` or `sequence`.
    Inert,
}

#[derive(Debug)]
pub struct Interface {
    pub generic: Option<Ident>,
    pub bodies: Vec<Unit>,
    /// Each `module procedure` statement with its names.
    pub lists: Vec<(Span, Vec<Ident>)>,
}

#[derive(Debug)]
pub struct TypeDefinition {
    pub name: Ident,
    pub attributes: Vec<Attribute>,
    pub parent: Option<Ident>,
    pub components: Vec<Stmt>,
    pub bindings: Vec<Stmt>,
}

/// Where a statement stands.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub label: Option<Label>,
    /// With the label.
    pub line: Span,
    /// Without it.
    pub span: Span,
}

#[derive(Debug)]
pub struct Stmt {
    pub site: Site,
    pub kind: StmtKind,
}

#[derive(Debug)]
pub enum StmtKind {
    Spec(Spec),
    Assign(Expr, Expr),
    PointerAssign(Expr, Expr),
    Call {
        callee: Expr,
        chevrons: Option<Box<Chevrons>>,
        args: Vec<Arg>,
    },
    /// A one-line `if`, `where` or `forall`.
    Guarded(Head, Box<Stmt>),
    Allocate {
        ty: Option<TypeSpec>,
        objects: Vec<Expr>,
        options: Vec<Arg>,
    },
    Deallocate {
        objects: Vec<Expr>,
        options: Vec<Arg>,
    },
    Nullify(Vec<Expr>),
    Goto(Label),
    ComputedGoto(Vec<Label>, Expr),
    ArithmeticIf(Expr, [Label; 3]),
    Exit(Option<Ident>),
    Cycle(Option<Ident>),
    Return(Option<Expr>),
    Continue,
    /// Input, output, `stop` and the rest that only the host can do.
    Host {
        keyword: Name,
        controls: Vec<Arg>,
        items: Vec<Expr>,
    },
    Construct(Construct),
    /// A `!$cuf kernel do` directive and its loop.
    CufKernel(Box<CufKernel>, Box<Stmt>),
    Acc(Box<acc::Construct>),
    /// An executable directive of OpenMP, which is gfortran's to read.
    Omp(Box<Omp>),
}

/// The launch configuration between `<<<` and `>>>`.
#[derive(Debug)]
pub struct Chevrons {
    /// For a directive each size is a list: `(32,*)` gives two, and `*` or `32` one.
    pub grid: Vec<Expr>,
    pub block: Vec<Expr>,
    pub bytes: Option<Expr>,
    pub stream: Option<Expr>,
    pub span: Span,
}

#[derive(Debug)]
pub struct CufKernel {
    pub depth: Option<Expr>,
    pub chevrons: Option<Chevrons>,
    /// Operators as they are written, with their variables.
    pub reductions: Vec<(Ident, Ident)>,
}

#[derive(Debug)]
pub struct Omp {
    /// The words before the first parenthesis, joined.
    pub words: String,
    /// Each variable of which a clause gives every thread a copy, with the clause's name.
    pub copied: Vec<(Ident, Ident)>,
}

/// A block construct: each arm is a heading statement and the statements under it.
#[derive(Debug)]
pub struct Construct {
    pub name: Option<Ident>,
    pub arms: Vec<Arm>,
    /// Absent for a loop that ends on a labelled statement, which is then the last of its body.
    pub end: Option<Site>,
}

#[derive(Debug)]
pub struct Arm {
    pub site: Site,
    pub head: Head,
    pub body: Vec<Stmt>,
}

#[derive(Debug)]
pub enum Head {
    If(Expr),
    ElseIf(Expr),
    Else,
    /// With the label of the loop's last statement, and its span together with any comma.
    Do(Option<(Label, Span)>, LoopControl),
    SelectCase(Expr),
    /// Values and `Range`s; none for `case default`.
    Case(Vec<Expr>),
    /// `select type` or `select rank`, with any associate name.
    SelectType(Option<Ident>, Expr),
    /// `type is`, `class is`, `class default` or `rank`.
    Guard(Option<TypeSpec>),
    Where(Expr),
    ElseWhere(Option<Expr>),
    Forall(Box<Concurrent>),
    Associate(Vec<(Ident, Expr)>),
    Block,
}

#[derive(Debug)]
pub enum LoopControl {
    Forever,
    While(Expr),
    Counted(Box<Counter>),
    Concurrent(Box<Concurrent>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnitKind {
    Program,
    Module,
    Submodule,
    BlockData,
    Subroutine,
    Function,
    /// The body of a separate module procedure.
    Procedure,
}

/// Where a procedure runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Target {
    #[default]
    Host,
    Device,
    Both,
    Global,
    GridGlobal,
}

impl Target {
    pub fn is_kernel(self) -> bool {
        matches!(self, Self::Global | Self::GridGlobal)
    }

    pub fn runs_on_host(self) -> bool {
        matches!(self, Self::Host | Self::Both)
    }
}

/// The first statement of a program unit.
#[derive(Debug)]
pub struct Header {
    pub kind: UnitKind,
    pub name: Ident,
    pub target: Target,
    /// The `attributes(...)` prefixes.
    pub target_spans: Vec<Span>,
    pub launch_bounds: Vec<Expr>,
    pub cluster_dims: Vec<Expr>,
    pub pure: bool,
    pub recursive: bool,
    pub elemental: bool,
    /// It has the prefix `module`: a submodule defines what a module describes.
    pub separate: bool,
    pub result_type: Option<TypeSpec>,
    pub dummies: Vec<Ident>,
    pub result: Option<Ident>,
    /// The C name, under `bind(C)`.
    pub binding: Option<String>,
    /// The module that a submodule extends.
    pub ancestor: Option<Ident>,
}

#[derive(Debug)]
pub struct Unit {
    pub header: Header,
    /// Absent for a main program that has no `program` statement.
    pub header_site: Option<Site>,
    /// Specification and executable statements; only name resolution can tell where they meet.
    pub body: Vec<Stmt>,
    pub contains: Option<Site>,
    pub children: Vec<Unit>,
    pub end: Site,
    pub span: Span,
}

impl Stmt {
    /// The whole statement, down to the end of a construct.
    pub fn extent(&self) -> Span {
        let last = match &self.kind {
            StmtKind::Construct(Construct { end: Some(end), .. }) => end.line,
            StmtKind::Construct(Construct { arms, .. }) => arms[0].body.last().map_or(self.site.line, Self::extent),
            StmtKind::CufKernel(_, nest) => nest.extent(),
            StmtKind::Acc(construct) => {
                construct.end.map(|end| end.line).or(construct.body.last().map(Self::extent)).unwrap_or(self.site.line)
            }
            StmtKind::Spec(Spec::Interface(_, whole) | Spec::Type(_, whole)) => *whole,
            _ => self.site.line,
        };
        self.site.line.to(last)
    }
}
