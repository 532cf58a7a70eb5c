//! What a running program tells the process that started it: one JSON [`Report`] a line.

use cufo_compiler::Diagnostic;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Report {
    /// The device is open and the program's main is about to be called.
    Started(DeviceInfo),
    /// The program could not be started, through no fault of its own.
    Failed(String),
    Diagnostic(Diagnostic),
    /// The totals so far, which replace all earlier ones.
    Timings(Timings),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub name: String,
    /// The compute capability: 90 for sm_90.
    pub sm: u32,
    pub memory_bytes: u64,
    pub emulated: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timings {
    pub launches: Vec<LaunchTiming>,
    pub transfers: Vec<TransferTiming>,
}

/// A thread of the host, by OpenMP's number for it, and the device that it was using.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Caller {
    pub thread: u32,
    pub device: u32,
}

/// The launches of one kernel from one statement, by one caller.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LaunchTiming {
    /// An index into the manifest's kernels.
    pub kernel: usize,
    /// An index into the manifest's sites.
    pub site: usize,
    pub caller: Caller,
    pub launches: u64,
    /// How many of them needed the kernel's general form.
    pub general_launches: u64,
    /// How many of them have finished; the times cover these.
    pub timed_launches: u64,
    /// Of the latest launch.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub total_ns: u64,
    pub min_ns: u64,
    pub max_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Direction {
    ToDevice,
    ToHost,
}

/// The copies that one assignment made in one direction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TransferTiming {
    /// An index into the manifest's sites.
    pub site: usize,
    pub caller: Caller,
    pub direction: Direction,
    pub transfers: u64,
    pub bytes: u64,
    /// On the host's clock, without the wait for earlier kernels.
    pub total_ns: u64,
}
