//! What the runtime and the worker must know about a translated program.
//!
//! Generated host code names kernels, globals and sites by their index in these tables.

use serde::{Deserialize, Serialize};

use crate::{Library, Location};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub kernels: Vec<Kernel>,
    pub globals: Vec<Global>,
    pub sites: Vec<Site>,
    /// The variables in OpenACC's directives and calls.
    pub mentions: Vec<Mention>,
    pub openacc: bool,
    /// Whether the host is OpenACC's device unless the program chooses another.
    pub openacc_on_host: bool,
    /// Those that the program calls.
    pub libraries: Vec<Library>,
    /// Whether the device code must be linked: it launches kernels, or calls what a `.cu` file defines.
    pub relocatable: bool,
    pub checking: Checking,
    /// The places where device code checks, by the numbers that it reports them under.
    pub checks: Vec<Check>,
}

/// What device code checks as it runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Checking {
    #[default]
    Nothing,
    /// `-Mbounds`.
    Bounds,
    /// `--sanitize`.
    Everything,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// The designator without its subscripts. Empty for a barrier.
    pub name: String,
    pub location: Location,
}

/// A kernel subroutine or a loop nest under a directive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    /// The Fortran name in lower case. A loop nest is named `<procedure>_<line>`.
    pub name: String,
    pub location: Location,
    /// The entry point that assumes unit first strides, 32-bit offsets, aligned elements, each `strides_of` and no overlap.
    pub tuned_symbol: String,
    /// The entry point that assumes nothing; absent when the tuned one is always right.
    pub general_symbol: Option<String>,
    /// In the order of the entry points' parameters.
    pub parameters: Vec<Parameter>,
    /// Whether the tuned form also assumes a thread for every trip of the parallel loops.
    pub one_trip_each: bool,
    /// If it follows descriptors: the size of the smallest part that its offsets into their data may count in.
    pub followed_part_bytes: Option<usize>,
    /// Whether threads may wait for each other: at a barrier, within a warp, by watching memory, or at a failed check.
    pub synchronizes: bool,
    /// Whether its blocks wait for each other, so that all must be on the device at once.
    pub cooperative: bool,
    /// The blocks of a cluster, where the kernel declares them.
    pub cluster: Option<[u32; 3]>,
    /// The most threads of a block, where `launch_bounds` gives them.
    pub most_threads: Option<u32>,
    /// Of the tuned and the general form, once a GPU's compiler has built them.
    pub built: [Option<Built>; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Built {
    pub registers: u32,
    pub launch_bound: Option<u32>,
    /// Of a block, by both.
    pub most_threads: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub passing: Passing,
    /// The size of the value, or of one element.
    pub element_bytes: usize,
    /// The size of the smallest component or part of an element, which a section's offsets may count in.
    pub part_bytes: usize,
    /// The index of an earlier array, whose strides the tuned form takes to be this one's too.
    pub strides_of: Option<usize>,
    /// Whether the kernel may store through it.
    pub written: bool,
    /// The module variable that the runtime supplies; host code passes all other parameters.
    pub global: Option<usize>,
    /// Whether host data is passed, of which the kernel gets the copy in the present table.
    pub present: bool,
    /// Where only the shape of a host array is passed: who gets room for an array of that shape.
    pub copies: Option<Copies>,
}

/// What the tuned form takes the address of an array with elements of this size to be a multiple of.
pub fn tuned_alignment(element_bytes: usize) -> usize {
    1 << element_bytes.trailing_zeros().min(4)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Copies {
    ByThread,
    ByBlock,
    /// As `ByThread`, after a count of the finished blocks that starts at zero.
    Folded,
}

/// One variable in a directive or a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mention {
    pub site: usize,
    /// Its designator, without a last list of subscripts.
    pub name: String,
    /// Whether it is an assumed-size array.
    pub is_open: bool,
    pub action: Action,
}

/// What becomes of a variable's device copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// It is held until the construct ends, and made first if it is absent.
    Hold {
        copy_in: bool,
        copy_out: bool,
        zero: bool,
    },
    /// The same for one that a construct uses without a clause, so that a part of it may do.
    /// If `exact`, the construct uses all of the range that is named.
    /// If `is_stated`, a clause around the construct says which part it uses.
    Use {
        copy_out: bool,
        exact: bool,
        must_be_present: bool,
        is_stated: bool,
    },
    Present,
    NoCreate,
    /// It must be device data already.
    DevicePointer,
    /// The dynamic reference count goes up, or down.
    Enter {
        copy_in: bool,
        zero: bool,
    },
    Exit {
        copy_out: bool,
        finalize: bool,
    },
    Update {
        to_device: bool,
        if_present: bool,
    },
    /// It lasts as long as the variable. If `everywhere`, each device has one.
    Declare {
        copy_in: bool,
        everywhere: bool,
    },
    /// The device's pointer follows the host's: until the construct ends if `held`.
    Attach {
        held: bool,
    },
    Detach {
        finalize: bool,
    },
    /// The variable has just come to life, so a copy that another procedure left at its address is stale.
    Begin,
    /// Only its address or its value is wanted.
    Look {
        if_present: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Passing {
    /// The bytes of a host value.
    Value,
    /// The address of a scalar.
    Scalar,
    /// The address of contiguous elements, whose shape the kernel declares itself.
    Sequence,
    /// The address that subscripts of zero would have, then a `cufo::Layout` with the bounds and strides.
    Array { rank: usize, contiguous: bool },
    /// A `cufo::Loop`: the first value, step and trip count of one parallel loop, innermost first.
    Loop,
    /// A `cufo::Reduction`: a host scalar that the kernel's threads fold their values into.
    Reduction,
}

/// A module's device or constant variable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Global {
    pub name: String,
    pub storage: Storage,
    /// A C function in the host program. For fixed storage it makes the variable exist and is
    /// called once; otherwise it passes the variable's present state to the launch being built.
    pub accessor: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Storage {
    /// Of fixed size, with one copy on each device.
    Fixed,
    /// As `Fixed`, in the device code's constant memory under this symbol.
    Constant(String),
    /// Allocatable or a pointer.
    Dynamic,
}

/// A host statement that calls the runtime.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub procedure: String,
    pub location: Location,
}
