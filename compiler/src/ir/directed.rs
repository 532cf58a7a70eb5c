//! What OpenACC adds to the IR: what is known of a loop, and where a kernel's data comes from.

use std::ops::Range;

use super::{Expr, Reduction, VarId};
use crate::sema::SymbolId;
use crate::source::Span;

/// Whether a loop's trips may run side by side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    Kept,
    /// Only if that can be proved harmless.
    #[default]
    Unknown,
    Free,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unroll {
    Fully,
    By(i64),
}

impl Unroll {
    /// The trips that each thread is to make of a parallel loop.
    pub fn trips_each(unroll: Option<Self>) -> i64 {
        if let Some(Self::By(factor)) = unroll { factor } else { 1 }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hints {
    pub order: Order,
    /// Whether the user wrote the loop, and whether with a directive.
    pub written: bool,
    pub directed: bool,
    pub gang: bool,
    pub worker: bool,
    pub vector: bool,
    /// The host's expressions for how many threads of a block lie along the loop, and for the number of blocks.
    pub width: Option<Span>,
    pub gangs: Option<Span>,
    pub unroll: Option<Unroll>,
    pub reductions: Vec<(VarId, Reduction)>,
    pub private: Vec<VarId>,
    /// The variables that were made for the loop. The local arrays among them begin anew in each trip.
    pub own: Range<VarId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Counted {
    pub variable: VarId,
    pub first: Expr,
    pub last: Expr,
    pub step: Expr,
}

/// Who shares the trips of a loop nest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Team {
    /// All threads of the grid.
    Threads,
    /// The blocks: all threads of one make the same trips.
    Gangs,
    /// The threads of one block.
    Lanes,
}

/// The host data that a variable stands for.
#[derive(Clone, Debug)]
pub struct Source {
    /// Its designator in host code.
    pub text: String,
    /// The variable that this starts with.
    pub symbol: Option<SymbolId>,
    pub supply: Supply,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    /// A scalar that the host holds between launches. As a reference, it is copied in and out around one.
    Travelling,
    /// The copy that the present table has.
    Present,
    /// CUDA Fortran's device data.
    Device,
    /// An array of the same shape that is private to a trip, and has no storage yet.
    Private,
    /// Room for many such arrays.
    Copies(crate::manifest::Copies),
}
