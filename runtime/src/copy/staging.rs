//! Large copies of host memory that the device cannot read well: several threads take it through pinned buffers.
//!
//! The driver does the same for pageable memory, but with one thread, which is slower than the bus.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::Direction;
use super::plan::Plan;
use crate::device::{Capture, DISABLE_TIMING, Device, Event, PER_THREAD_STREAM};
use crate::error::Result;
use crate::state::Runtime;
use crate::streams::Lane;

const BUFFER_BYTES: usize = 1 << 20;
const MOST_THREADS: usize = 8;
/// Less would not pay for starting threads.
pub const LEAST_STAGED: usize = 4 << 20;
/// Pinning the buffers takes about as long as they save on so many bytes, so it waits until the program has copied those.
const BYTES_BEFORE: usize = 64 << 20;
const STACK_BYTES: usize = 1 << 20;

/// One device's.
#[derive(Default)]
pub struct Staging {
    missed_bytes: usize,
    /// By thread: it works on one while the device has the other.
    buffers: Vec<[Buffer; 2]>,
}

#[derive(Clone, Copy)]
struct Buffer {
    address: usize,
    /// The end of the device's latest copy.
    event: Event,
}

fn buffers(device: &dyn Device) -> Result<Vec<[Buffer; 2]>> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let start = device.allocate_pinned(2 * threads * BUFFER_BYTES)?;
    let buffer = |index| {
        device.create_event(DISABLE_TIMING).map(|event| Buffer { address: start + index * BUFFER_BYTES, event })
    };
    (0..threads).map(|thread| Ok([buffer(2 * thread)?, buffer(2 * thread + 1)?])).collect()
}

fn work(lane: Lane, buffers: &[Buffer; 2], pieces: impl Iterator<Item = Plan>, direction: Direction) -> Result<()> {
    let Lane { device, stream, .. } = lane;
    let give = |leg: Plan, event| {
        leg.on_device(device, direction.on_device(), Some(stream)).and_then(|()| device.record_event(event, stream))
    };
    let walk = |(leg, event): (Plan, Event)| device.finish_event(event, true).and_then(|()| leg.on_host());
    let mut arriving = None;
    for (piece, &Buffer { address, event }) in pieces.zip(buffers.iter().cycle()) {
        let [first, second] = piece.through(address);
        match direction {
            Direction::ToDevice => walk((first, event)).and_then(|()| give(second, event))?,
            Direction::ToHost => {
                give(first, event)?;
                arriving.replace((second, event)).map_or(Ok(()), walk)?;
            }
        }
    }
    arriving.map_or(Ok(()), walk)
}

impl Runtime {
    /// Copies after the lane's work, and is done on return. `None` if it leaves the copy to the driver.
    pub(super) fn staged(&self, lane: Lane, plan: &Plan, direction: Direction) -> Option<Result<()>> {
        // Other threads cannot name this one's stream, and a graph must copy each time that it runs.
        if lane.stream == PER_THREAD_STREAM
            || (lane.stream != 0 && lane.device.capture(lane.stream) != Ok(Capture::None))
        {
            return None;
        }
        let mut staging = self.staging[lane.index].try_lock()?;
        if staging.buffers.is_empty() {
            staging.missed_bytes += plan.bytes();
            if staging.missed_bytes >= BYTES_BEFORE {
                *staging = Staging { missed_bytes: 0, buffers: buffers(lane.device).unwrap_or_default() };
            }
        }
        let (own, others) = staging.buffers.split_first()?;
        let next = AtomicUsize::new(0);
        let pieces = || std::iter::from_fn(|| plan.piece(BUFFER_BYTES, next.fetch_add(1, Ordering::Relaxed)));
        if let Err(error) = lane.finish() {
            return Some(Err(error));
        }
        let copied = std::thread::scope(|scope| {
            let start = |buffers| {
                let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
                builder.spawn_scoped(scope, move || work(lane, buffers, pieces(), direction)).ok()
            };
            // If the process may have no more threads, fewer do the work.
            let helpers: Vec<_> = others.iter().take(plan.bytes() / BUFFER_BYTES - 1).map_while(start).collect();
            let own = work(lane, own, pieces(), direction);
            helpers.into_iter().map(|helper| helper.join().expect("a copy does not panic")).fold(own, Result::and)
        });
        Some(copied.and(lane.finish()))
    }
}
