//! What a compiled program calls, on a GPU or on the CPU device.
//!
//! A program is a shared library whose calls reach [`entries`] through a table that [`run`] fills.

mod acc;
mod checks;
mod copy;
mod data;
mod device;
mod entries;
mod error;
mod faults;
mod graphs;
mod handles;
mod launch;
mod libraries;
mod memory;
pub mod report;
mod reporter;
mod runner;
mod signals;
mod state;
mod streams;
pub mod support;
mod timing;

use std::path::PathBuf;

use cufo_compiler::Manifest;
use serde::{Deserialize, Serialize};

pub use device::gpu::{early::open_gpu, probe_gpus, try_gpus};
pub use runner::run;

/// A built program and the device to run it on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSpec {
    /// The host program, as a shared library.
    pub program: PathBuf,
    pub manifest: Manifest,
    pub device: DeviceSpec,
    /// The command line, beginning with the program's name.
    pub args: Vec<String>,
    pub watch: Watch,
}

/// What is wanted of a run besides its totals.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Watch {
    /// A line on standard error for each launch, and for each transfer.
    pub launches: bool,
    pub transfers: bool,
    pub timeline: bool,
}

impl Watch {
    pub fn traces(self) -> bool {
        self.launches || self.transfers
    }
}

/// What backs managed data on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Managed {
    /// CUDA's managed memory.
    Migrating,
    /// Pinned host memory, for hosts that forbid the other.
    Pinned,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum DeviceSpec {
    /// Every GPU that the process can see. `image` is a cubin for them, or PTX for an older target.
    Gpu { image: PathBuf, managed: Managed },
    /// Emulated devices. `library` is built from [`support::emulator_files`].
    Cpu { library: PathBuf, count: usize, sm: u32, memory_bytes: u64 },
}
