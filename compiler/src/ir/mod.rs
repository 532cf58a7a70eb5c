//! The typed form of all device code.
//!
//! Nothing is implicit here. Both operands of an operation have the same type, every conversion is
//! a node, and array syntax has become loops. Subscripts keep Fortran's bounds. Operands may be
//! evaluated in any order, and `And` and `Or` may skip their second.

mod build;
mod directed;
mod effects;
mod flow;
mod reads;
mod steady;
mod updates;
mod walk;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

pub use self::directed::*;
pub use self::effects::stored_arguments;
pub use self::flow::Flow;
pub use self::updates::{reduction_of, update_of};
use crate::sema::SymbolId;
pub use crate::sema::{Type, Value};
pub use crate::source::Comment;
use crate::source::Span;
pub use crate::syntax::ast::{BinaryOp, UnaryOp};

/// An index into [`Procedure::variables`].
pub type VarId = usize;
/// An index into [`Procedure::labels`].
pub type LabelId = usize;

/// The type of extents and positions: 32 bits in a kernel's tuned form and 64 in its general one.
pub const INDEX: Type = Type::Integer(0);

#[derive(Debug, Default)]
pub struct Module {
    pub procedures: Vec<Procedure>,
    pub globals: Vec<Global>,
    pub constants: Vec<Constant>,
    /// Each comes after the types of the members that it holds in itself.
    pub records: IndexMap<Type, Record, FxBuildHasher>,
    /// Whether it launches kernels, or needs what a `.cu` file defines.
    pub relocatable: bool,
}

/// A module's variable in device or constant memory.
#[derive(Debug)]
pub struct Global {
    pub name: String,
    pub ty: Type,
    pub storage: GlobalStorage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GlobalStorage {
    Fixed,
    /// With the number of elements.
    Constant(usize),
    Dynamic,
}

/// A named constant.
#[derive(Debug)]
pub struct Constant {
    pub name: String,
    pub ty: Type,
    pub value: Value,
}

#[derive(Debug)]
pub struct Record {
    pub ty: Type,
    pub name: String,
    /// The parent of an extended type comes first.
    pub members: Vec<Member>,
    /// Whether it has allocatable components, at any depth.
    pub owns_data: bool,
}

#[derive(Debug)]
pub struct Member {
    pub name: String,
    pub ty: Type,
    /// The number of elements of an array.
    pub length: Option<usize>,
    /// The rank of an allocatable or a pointer. The member is then gfortran's descriptor, or a scalar's address.
    pub described: Option<usize>,
    pub allocatable: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Procedure {
    pub name: String,
    /// Of the first statement.
    pub span: Span,
    /// The comments among its declarations.
    pub notes: Vec<String>,
    pub is_kernel: bool,
    /// It is a routine whose loops the threads of a block may share.
    pub has_lanes: bool,
    /// Its tuned form counts on a thread for every trip of its parallel loops.
    pub one_trip_each: bool,
    pub linkage: Linkage,
    pub launch_bounds: Vec<i64>,
    pub cluster: Option<[u32; 3]>,
    /// It, or something it calls, may wait for the whole grid.
    pub cooperative: bool,
    pub variables: Vec<Variable>,
    /// What callers pass. The variables that stand for globals follow them as hidden parameters.
    pub parameters: Vec<VarId>,
    pub result: Option<VarId>,
    pub labels: Vec<String>,
    pub body: Vec<Stmt>,
    /// It, or something it calls, waits for other threads.
    pub synchronizes: bool,
    /// It, or something it calls, has volatile data or an atomic, and so may count on what other threads do meanwhile.
    pub watches_memory: bool,
    /// It, or something it calls, has a barrier, fence or atomic by which threads can hand data over.
    pub communicates: bool,
    /// It, or something it calls, reaches data through a descriptor, which no launch can check for overlap.
    pub follows_addresses: bool,
    /// Of a kernel: even the data that it only reads may change while it runs.
    pub listens: bool,
}

/// How a procedure is known outside the generated code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Linkage {
    #[default]
    Internal,
    /// A `.cu` file may call it by this name.
    Exported(String),
    /// It has no body here: a `.cu` file defines it under this name.
    Imported(String),
    /// It has no body here: it is this function of the header, or of CUDA's mathematics.
    Provided(String),
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    /// Where it is declared, or first used.
    pub span: Span,
    pub ty: Type,
    pub storage: Storage,
    pub shape: Shape,
    /// Those of its constant bounds that name constants, as they were written. Only the printer reads them.
    pub named_bounds: Vec<[Option<Expr>; 2]>,
    pub volatile: bool,
    /// It is a pointer or a pointer's target, so nothing may be assumed about what else names its data.
    pub pointer: bool,
    /// It is allocatable or a pointer.
    pub dynamic: bool,
    /// Its size is not constant, and it gets its storage by `reserve`.
    pub automatic: bool,
    /// The procedure, or one that it calls, may allocate it, free it or point it elsewhere.
    pub rebound: bool,
    /// What a local starts with.
    pub initial: Option<Value>,
    /// A parameter that may be absent, and is then a null address.
    pub optional: bool,
    /// The procedure, or one that it calls, may store into it.
    pub written: bool,
    /// The kernel follows descriptors, and stores into it neither by its name nor through those.
    pub steady: bool,
    /// The kernel only takes the values of its elements, which the tuned form can then load in one piece.
    pub read_whole: bool,
    /// Stands for the host's arrays that probably have its shape.
    pub alike: Option<SymbolId>,
    /// Its elements must lie next to each other, although it comes with strides.
    pub contiguous: bool,
    /// A pointer may point to it.
    pub target: bool,
    /// It is in an `equivalence`.
    pub overlaid: bool,
    /// It is of assumed size.
    pub open: bool,
    /// It stands in for an argument that a call may define, so what is copied into it needs no value.
    pub stands_in: bool,
    /// Under OpenACC, what it stands for.
    pub source: Option<Source>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Local,
    /// A local that is allocated as the procedure runs, and freed when it returns.
    Heap,
    /// A parameter that is a copy.
    Value,
    /// A parameter that names the caller's data.
    Reference,
    /// The global with this index.
    Global(usize),
    /// The array in [`Module::constants`] with this index.
    Table(usize),
    Shared,
    /// Shared, in the bytes that the launch asks for: from their start if the size is assumed.
    DynamicShared,
    /// A parameter that holds the bounds of a parallel loop.
    Loop,
    /// A parameter that receives the result of a reduction.
    Reduction,
    /// Nothing names it any more.
    Unused,
}

#[derive(Clone, Debug)]
pub enum Shape {
    Scalar,
    /// Contiguous, with these lower and upper bounds. An assumed size has no upper one.
    Explicit(Vec<(Expr, Option<Expr>)>),
    /// The extents and strides come with it, and these are its lower bounds.
    Assumed(Vec<Expr>),
    /// The bounds and strides of this many dimensions come with it.
    Deferred(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stmt {
    pub kind: StmtKind,
    /// The Fortran statement that it came from.
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StmtKind {
    Assign(Expr, Expr),
    /// A call, whose value is dropped.
    Evaluate(Expr),
    /// The first branch whose condition holds is taken, and otherwise the last list.
    If(Vec<Branch>, Vec<Stmt>),
    /// The trip count is fixed on entry, and the variable ends one step past the last trip.
    Do {
        variable: VarId,
        first: Expr,
        last: Expr,
        step: Expr,
        body: Vec<Stmt>,
        /// Only under OpenACC, or to say how it is unrolled.
        hints: Option<Box<Hints>>,
    },
    While(Expr, Vec<Stmt>),
    /// A loop whose trips are spread over the grid along an axis. Beyond the third, each thread makes them all.
    Parallel {
        variable: VarId,
        bounds: VarId,
        axis: usize,
        step: Option<i64>,
        /// The trips that the grid is sized to leave to each thread.
        unroll: i64,
        body: Vec<Stmt>,
    },
    /// A nest of loops whose trips a team shares. Neighbours get neighbouring trips of the first.
    Share {
        team: Team,
        counters: Vec<Counted>,
        body: Vec<Stmt>,
    },
    /// Folds every thread's `partial` into `total`. All threads of the grid must reach it.
    Reduce {
        operation: Reduction,
        partial: VarId,
        total: VarId,
    },
    /// Launches the kernel that `call` names. The configuration is a grid and a block of three sizes each,
    /// the bytes of shared memory and the stream.
    Launch {
        configuration: Vec<Expr>,
        call: Expr,
    },
    Break,
    Continue,
    Goto(LabelId),
    Label(LabelId),
    Return,
    Comment(Comment),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    pub condition: Expr,
    pub body: Vec<Stmt>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Product,
    Max,
    Min,
    BitAnd,
    BitOr,
    BitXor,
    And,
    Or,
    Eqv,
    Neqv,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
}

/// `Variable`, `Shaped`, `Described`, `Reshaped`, `Strided` and `Section` may be arrays; they stand only where an array is asked for.
#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    Literal(Value),
    /// An index into [`Module::constants`].
    Constant(usize),
    Variable(VarId),
    /// The array, then its subscripts.
    Element(Box<Expr>, Vec<Expr>),
    /// A record's member by position, or a complex number's part.
    Member(Box<Expr>, usize),
    /// An array member with its bounds.
    Shaped(Box<Expr>, Vec<(i64, i64)>),
    /// The array that a member describes.
    Described(Box<Expr>),
    /// The scalar that an allocatable or pointer member holds the address of.
    Target(Box<Expr>),
    /// The scalar at an address that is held as an integer.
    Pointee(Box<Expr>),
    /// An allocatable or a pointer itself, not its data: of a `Variable`, a `Described` or a `Target`.
    Handle(Box<Expr>),
    /// The elements from an address on, with each dimension's lower and upper bound.
    Reshaped(Box<Expr>, Vec<Expr>),
    /// An array argument that is copied, as the kernel runs, if it is not contiguous and the callee needs that.
    Strided(Box<Expr>),
    /// The characters from a first to a last; without these, the first ones as a `Type::Text`.
    Substring(Box<Expr>, Vec<Expr>),
    /// Part of an array, from its first element on. Its lower bounds are 1.
    Section {
        first: Box<Expr>,
        axes: Vec<Axis>,
        contiguous: bool,
    },
    /// The address of an element, or of an array's first.
    Address(Box<Expr>),
    /// An optional argument that is left out.
    Absent,
    Present(VarId),
    /// One of an array's dimensions, counted from 0.
    Bound(Bound, Box<Expr>, usize),
    Paren(Box<Expr>),
    Unary(UnaryOp, Box<Expr>),
    /// The exponent of a power may be an integer whatever the base is.
    Binary(BinaryOp, Box<Expr>, Box<Expr>),
    Convert(Box<Expr>),
    /// Only the chosen side is evaluated.
    Select(Box<[Expr; 3]>),
    /// A record or a complex number from its scalars in order.
    Construct(Vec<Expr>),
    /// A function of the header or of the C library, under its Fortran name.
    Builtin(&'static str, Vec<Expr>),
    /// `threadIdx` and its kin as CUDA has them, counting from 0, along an axis. As a `Boz`, only its bits matter.
    Grid(&'static str, usize),
    /// The value that leaves any other unchanged in this reduction.
    Identity(Reduction),
    /// A reduction itself, as an argument of a builtin.
    Operation(Reduction),
    /// An index into [`Module::procedures`], and the arguments.
    Call(usize, Vec<Expr>),
    /// Runs the statements, then gives the value.
    Block(Vec<Stmt>, Box<Expr>),
    /// A designator or a barrier that is checked as the kernel runs. Only the printer meets these.
    Checked(Box<Expr>, Check),
    /// While array syntax is being lowered: the place along a dimension, counted from 0.
    Position(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Check {
    /// An index into the manifest's checks.
    pub site: usize,
    pub access: Access,
    /// Whether the last upper bound is unknown.
    pub is_open: bool,
    /// Whether the data must lie in what the host has allocated.
    pub is_allocated: bool,
}

/// What is done at a check, under the header's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only the subscripts are checked.
    Subscripts,
    /// The address is taken.
    Look,
    Read,
    /// A read that needs no value to be there.
    Copy,
    /// An assignment of a number, and any other store.
    Write,
    Fill,
    /// Atomics that do and do not use the old value.
    Update,
    Exchange,
    Barrier,
    Fence,
}

/// One dimension of a section.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    pub extent: Expr,
    /// In elements.
    pub stride: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    Lower,
    Upper,
    Extent,
    Stride,
}

impl Shape {
    pub fn rank(&self) -> usize {
        match self {
            Self::Scalar => 0,
            Self::Explicit(bounds) => bounds.len(),
            Self::Assumed(lowers) => lowers.len(),
            Self::Deferred(rank) => *rank,
        }
    }

    pub fn has_strides(&self) -> bool {
        matches!(self, Self::Assumed(_) | Self::Deferred(_))
    }

    /// Whether a lower bound may not fit in 32 bits, so that even the tuned form needs 64.
    pub fn is_wide(&self) -> bool {
        match self {
            Self::Explicit(bounds) => bounds.iter().any(|(lower, _)| lower.ty == Type::Integer(8)),
            Self::Assumed(lowers) => lowers.iter().any(|lower| lower.ty == Type::Integer(8)),
            _ => false,
        }
    }

    /// The number of elements, if it is constant.
    pub fn length(&self) -> Option<usize> {
        match self {
            Self::Scalar => Some(1),
            Self::Explicit(bounds) => bounds.iter().try_fold(1_usize, |length, (lower, upper)| {
                let extent = upper.as_ref()?.integer()?.checked_sub(lower.integer()?)?.checked_add(1)?;
                length.checked_mul(extent.max(0) as usize)
            }),
            _ => None,
        }
    }
}

impl Variable {
    pub fn new(name: impl Into<String>, ty: Type, storage: Storage, shape: Shape) -> Self {
        let name = name.into();
        Self {
            name,
            ty,
            storage,
            shape,
            volatile: false,
            span: Span::default(),
            pointer: false,
            dynamic: false,
            automatic: false,
            rebound: false,
            initial: None,
            optional: false,
            written: false,
            steady: false,
            read_whole: false,
            alike: None,
            contiguous: false,
            target: false,
            overlaid: false,
            open: false,
            stands_in: false,
            named_bounds: Vec::new(),
            source: None,
        }
    }

    pub fn supply(&self) -> Option<Supply> {
        self.source.as_ref().map(|source| source.supply)
    }

    /// Whether it is a scalar that is held by an address, which may be null.
    pub fn is_indirect(&self) -> bool {
        self.shape.rank() == 0 && (self.optional || self.dynamic)
    }
}

impl Procedure {
    pub fn has_body(&self) -> bool {
        matches!(self.linkage, Linkage::Internal | Linkage::Exported(_))
    }
}

impl Module {
    pub fn record(&self, ty: Type) -> Option<&Record> {
        self.records.get(&ty)
    }

    /// The size and alignment of a type. They follow C's rules, as gfortran's do.
    pub fn layout(&self, ty: Type) -> (usize, usize) {
        if let Type::Text(length) = ty {
            return (length as usize, 1);
        }
        let part = ty.kind().map_or(1, usize::from);
        let Some(record) = self.record(ty) else {
            return (if let Type::Complex(_) = ty { 2 * part } else { part }, part);
        };
        let (size, alignment) = record.members.iter().fold((0_usize, 1), |(size, alignment), member| {
            let (bytes, aligned) = self.member_layout(member);
            (size.next_multiple_of(aligned) + bytes, alignment.max(aligned))
        });
        (size.next_multiple_of(alignment), alignment)
    }

    fn member_layout(&self, member: &Member) -> (usize, usize) {
        let (bytes, alignment) = member
            .described
            .map_or_else(|| self.layout(member.ty), |rank| (if rank == 0 { 8 } else { 40 + 24 * rank }, 8));
        (bytes * member.length.unwrap_or(1), alignment)
    }

    /// Where the member at a position begins.
    pub fn offset(&self, ty: Type, position: usize) -> Option<usize> {
        let layouts = self.record(ty)?.members[..=position].iter().map(|member| self.member_layout(member));
        Some(
            layouts
                .fold((0_usize, 0), |(start, size), (bytes, aligned)| ((start + size).next_multiple_of(aligned), bytes))
                .0,
        )
    }

    /// The size of the smallest component or part that a value of this type holds in itself.
    pub fn finest_part(&self, ty: Type) -> usize {
        let members = self.record(ty).into_iter().flat_map(|record| &record.members);
        let held = members.filter(|member| member.described.is_none());
        held.map(|member| self.finest_part(member.ty)).min().unwrap_or_else(|| self.layout(ty).1)
    }

    /// The size of the smallest part of any array component that a procedure may reach by a descriptor.
    pub fn finest_followed(&self, procedure: &Procedure) -> Option<usize> {
        let members = self.records.values().filter(|_| procedure.follows_addresses).flat_map(|record| &record.members);
        members.filter(|member| member.described > Some(0)).map(|member| self.finest_part(member.ty)).min()
    }

    /// The position of the earlier parameter whose strides a kernel's tuned form uses for this one too.
    pub fn strides_of(&self, kernel: &Procedure, parameter: VarId) -> Option<usize> {
        let alike = |id: VarId| {
            let it = &kernel.variables[id];
            Some((it.alike?, it.shape.rank())).filter(|_| matches!(it.shape, Shape::Deferred(2..)))
        };
        let own = alike(parameter)?;
        self.all_parameters(kernel).take_while(|&id| id != parameter).position(|id| alike(id) == Some(own))
    }

    /// The parameters of a procedure, with the hidden ones last.
    pub fn all_parameters<'m>(&'m self, procedure: &'m Procedure) -> impl Iterator<Item = VarId> + 'm {
        let hidden = (0..procedure.variables.len()).filter(|&id| {
            matches!(procedure.variables[id].storage, Storage::Global(global) if !matches!(self.globals[global].storage, GlobalStorage::Constant(_)))
        });
        procedure.parameters.iter().copied().chain(hidden)
    }
}
