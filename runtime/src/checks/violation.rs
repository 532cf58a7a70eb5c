//! What a failed check leaves behind, and the same in words.

use bytemuck::{Contiguous, Pod, Zeroable};
use cufo_compiler::{Code, Diagnostic, Location, Manifest};
use itertools::Itertools;

/// The first five are the header's `cufo::Fault`. Only the CPU device finds the others.
#[derive(Clone, Copy, PartialEq, Eq, Contiguous)]
#[repr(i64)]
#[allow(dead_code, reason = "device code makes some, by their numbers")]
pub enum Fault {
    OutOfBounds = 1,
    NotAllocated,
    Wild,
    Unwritten,
    BeyondShared,
    UnwrittenShared,
    ReadAfterWrite,
    WriteAfterRead,
    WriteAfterWrite,
    OtherBarrier,
    BarrierPassedBy,
}

/// The header's `cufo::Violation`. Threads and blocks count from 0.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Violation {
    fault: i64,
    site: i64,
    thread: [i64; 3],
    block: [i64; 3],
    other_site: i64,
    other_thread: [i64; 3],
    /// The dimension, from 1, whose bounds a subscript is outside.
    dim: i64,
    lower: i64,
    upper: i64,
    /// With those bounds: 1 if the upper one is unknown.
    address: i64,
    rank: i64,
    subscripts: [i64; 15],
}

fn triple(place: [i64; 3]) -> String {
    format!("({})", place.iter().map(|coordinate| coordinate + 1).join(","))
}

fn line(location: &Location) -> String {
    format!("{}:{}", location.file, location.line)
}

impl Violation {
    /// Nothing if no check has failed. `launch` is the kernel and the site, where they are known.
    pub fn explain(mut self, manifest: &Manifest, launch: Option<(usize, usize)>) -> Option<Diagnostic> {
        let fault = Fault::from_integer(self.fault)?;
        if fault == Fault::BarrierPassedBy && self.site < 0 {
            (self.site, self.thread, self.other_thread) = (self.other_site, self.other_thread, self.thread);
        }
        let check = |site: i64| manifest.checks.get(usize::try_from(site).ok()?);
        let (name, subscripts) =
            (check(self.site).map_or("", |check| &check.name), &self.subscripts[..self.rank.clamp(0, 15) as usize]);
        let data = if subscripts.is_empty() {
            format!("`{name}`")
        } else {
            format!("`{name}({})`", subscripts.iter().join(","))
        };
        let other = format!("thread {}", triple(self.other_thread));
        let there = check(self.other_site).map(|check| format!(" at {}", line(&check.location))).unwrap_or_default();
        let race = |own: &str, theirs: &str| {
            let what = format!(
                "a race in shared memory: {data} is {own} here, and {other} {theirs} it{there}, with no barrier between"
            );
            (what, "`call syncthreads()` between the two orders them; within a warp, `syncwarp` does too")
        };
        let (what, hint) = match fault {
            Fault::OutOfBounds => {
                let upper = if self.address == 0 { self.upper.to_string() } else { "*".into() };
                let index = usize::try_from(self.dim - 1).ok().and_then(|dim| subscripts.get(dim)).unwrap_or(&0);
                let what = format!(
                    "{data} is out of bounds: the index {index} of dimension {} is outside {}:{upper}",
                    self.dim, self.lower
                );
                (what, "")
            }
            Fault::NotAllocated => {
                (format!("{data} is used, but `{name}` is absent, or not allocated or associated"), "")
            }
            Fault::Wild => (
                format!(
                    "{data} is at the address {:#x}, which is outside every allocation on the device",
                    self.address
                ),
                "the array may be smaller than it is declared here, or freed, or not all of it on the device",
            ),
            Fault::Unwritten => (
                format!("{data} is read, but is uninitialised: nothing has written to that device memory"),
                "device memory does not start as zeros; assign to it, or copy it in, before the launch",
            ),
            Fault::BeyondShared => (
                format!("{data} is outside the shared memory that the launch asked for"),
                "the third value between the chevrons is its size in bytes",
            ),
            Fault::UnwrittenShared => (
                format!(
                    "{data} is read, but is uninitialised: no thread of the block has written to that shared memory"
                ),
                "if another thread is to write it, this is a race, and needs `call syncthreads()` before the read",
            ),
            Fault::ReadAfterWrite => race("read", "writes"),
            Fault::WriteAfterRead => race("written", "reads"),
            Fault::WriteAfterWrite => race("written", "writes another value to"),
            Fault::OtherBarrier => (
                format!("a divergent barrier: {other} waits at another one{there}"),
                "all threads of a block must reach the same `syncthreads`",
            ),
            Fault::BarrierPassedBy => (
                format!("a divergent barrier: {other} runs to the kernel's end without it"),
                "all threads of a block must reach a `syncthreads`, unless they have left by `return`",
            ),
        };
        let origin = launch.map_or("a graph's kernel".into(), |(kernel, site)| {
            format!(
                "the kernel `{}`, launched at {}",
                manifest.kernels[kernel].name,
                line(&manifest.sites[site].location)
            )
        });
        let message = format!("{what}\nin thread {} of block {} of {origin}", triple(self.thread), triple(self.block));
        let mut diagnostic = Diagnostic::error(Code::Runtime, message);
        diagnostic.location = check(self.site).map(|check| check.location.clone());
        diagnostic.hint = Some(hint.to_owned()).filter(|hint| !hint.is_empty());
        Some(diagnostic)
    }
}
