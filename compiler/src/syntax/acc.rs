//! OpenACC's directives, as they stand in the syntax tree.

use super::ast::{Expr, Ident, Site, Stmt};
use crate::source::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Parallel,
    Kernels,
    Serial,
    Data,
    HostData,
    Loop,
    Atomic,
    Cache,
    EnterData,
    ExitData,
    Update,
    Wait,
    Set,
    Init,
    Shutdown,
    Declare,
    Routine,
}

/// What a clause asks for, whichever of its names is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Async,
    Attach,
    Auto,
    Bind,
    Cache,
    Capture,
    Collapse,
    Copy,
    Copyin,
    Copyout,
    Create,
    Default,
    DefaultAsync,
    Delete,
    Detach,
    DeviceNum,
    Deviceptr,
    DeviceType,
    Finalize,
    Firstprivate,
    Gang,
    If,
    IfPresent,
    /// One that cannot change what a program does.
    Ignored,
    Independent,
    Link,
    /// The procedure that a `routine` directive names.
    Name,
    NoCreate,
    NumGangs,
    NumWorkers,
    /// `self` on a compute construct.
    OnHost,
    Present,
    Private,
    Read,
    Reduction,
    Seq,
    Tile,
    /// The two directions of an update.
    ToDevice,
    ToHost,
    Unroll,
    UseDevice,
    Vector,
    VectorLength,
    Wait,
    Worker,
    Write,
}

#[derive(Debug)]
pub struct Clause {
    pub key: Key,
    /// Of its name.
    pub span: Span,
    /// What stands before a colon: a reduction's operator, or a word such as `zero`.
    pub modifier: Option<Ident>,
    pub args: Vec<Expr>,
}

#[derive(Debug)]
pub struct Directive {
    pub kind: Kind,
    pub span: Span,
    pub clauses: Vec<Clause>,
}

/// An executable directive with the statements that it applies to.
/// A combined construct is a compute construct around a `loop`.
#[derive(Debug)]
pub struct Construct {
    pub directive: Directive,
    pub body: Vec<Stmt>,
    pub end: Option<Site>,
}

impl Kind {
    pub const NAMED: [(&str, Self); 17] = [
        ("parallel", Self::Parallel),
        ("kernels", Self::Kernels),
        ("serial", Self::Serial),
        ("data", Self::Data),
        ("host_data", Self::HostData),
        ("loop", Self::Loop),
        ("atomic", Self::Atomic),
        ("cache", Self::Cache),
        ("enter data", Self::EnterData),
        ("exit data", Self::ExitData),
        ("update", Self::Update),
        ("wait", Self::Wait),
        ("set", Self::Set),
        ("init", Self::Init),
        ("shutdown", Self::Shutdown),
        ("declare", Self::Declare),
        ("routine", Self::Routine),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    pub fn is_compute(self) -> bool {
        matches!(self, Self::Parallel | Self::Kernels | Self::Serial)
    }
}

impl Key {
    /// Whether the clause says where its variables are on the device.
    pub fn is_data(self) -> bool {
        use Key::*;
        matches!(self, Copy | Copyin | Copyout | Create | NoCreate | Present | Deviceptr | Link)
    }
}

impl Directive {
    pub fn clause(&self, key: Key) -> Option<&Clause> {
        self.clauses.iter().find(|clause| clause.key == key)
    }

    pub fn has(&self, key: Key) -> bool {
        self.clause(key).is_some()
    }

    /// The arguments of all the clauses of a kind.
    pub fn args(&self, key: Key) -> impl Iterator<Item = &Expr> {
        self.clauses.iter().filter(move |clause| clause.key == key).flat_map(|clause| &clause.args)
    }

    pub fn data(&self) -> impl Iterator<Item = &Expr> {
        self.clauses.iter().filter(|clause| clause.key.is_data()).flat_map(|clause| &clause.args)
    }

    /// The word in a clause such as `default(none)`.
    pub fn word(&self, key: Key) -> Option<&Ident> {
        self.args(key).next()?.name()
    }
}
