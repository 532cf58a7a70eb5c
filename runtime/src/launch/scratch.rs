//! Device memory that lasts for one launch: the partial results of reductions, and private arrays.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::geometry::Refusal;
use crate::device::{Area, Capture, Device, NON_BLOCKING, Stream};
use crate::error::Error;
use crate::memory::Freed;
use crate::state::Runtime;

/// The room for one reduction's result, or its count.
pub const SLOT: usize = 16;
pub const MOST_REDUCTIONS: usize = 256;
/// What comes before each set of private arrays, and what their starts are multiples of.
pub const HEADING: usize = 256;

/// Each thread has its own for each stream, whose launches use it one after another.
#[derive(Clone, Copy, Default)]
pub struct Scratch {
    /// On the device: a count of finished blocks for each reduction, their partial results, then the private arrays.
    device: usize,
    device_bytes: usize,
    /// Pinned, so that the last block stores the results where the host reads them.
    results: usize,
    blocks: usize,
    /// Where the private arrays begin.
    pub arrays: usize,
}

thread_local! {
    static SCRATCH: RefCell<BTreeMap<(usize, Stream), Scratch>> = const { RefCell::new(BTreeMap::new()) };
}

impl Scratch {
    /// The addresses of a reduction's partial results, of its count and of its result.
    pub fn of_reduction(self, index: usize) -> [usize; 3] {
        [
            self.device + SLOT * (MOST_REDUCTIONS + index * self.blocks),
            self.device + SLOT * index,
            self.results + SLOT * index,
        ]
    }
}

/// Before the stream's next work, even if that is captured and later work is not.
fn clear_now(device: &dyn Device, area: Area, stream: Stream) -> Result<(), Error> {
    if stream == 0 || device.capture(stream)? == Capture::None {
        return device.fill_area(area, &[0], stream);
    }
    let aside = device.create_stream(NON_BLOCKING, 0)?;
    let cleared = device.fill_area(area, &[0], aside).and_then(|()| device.finish_stream(aside, true));
    cleared.and(device.destroy_stream(aside))
}

impl Runtime {
    pub(super) fn scratch(
        &self,
        stream: Stream,
        reductions: usize,
        blocks: usize,
        array_bytes: usize,
    ) -> Result<Scratch, Refusal> {
        if reductions > MOST_REDUCTIONS {
            return Err(Refusal(Error::INVALID_VALUE, format!("it has more than {MOST_REDUCTIONS} reductions")));
        } else if reductions == 0 && array_bytes == 0 {
            return Ok(Scratch::default());
        }
        let (device, key) = (self.device(), (self.current_device(), stream));
        let offset = (SLOT * (MOST_REDUCTIONS + reductions * blocks)).next_multiple_of(HEADING);
        let mut scratch = SCRATCH.with_borrow(|all| all.get(&key).copied().unwrap_or_default());
        if scratch.device_bytes < offset + array_bytes {
            match scratch.device {
                0 => scratch.results = device.allocate_pinned(SLOT * MOST_REDUCTIONS)?,
                old => self.free_after_graphs(Freed::on_device(key.0, old, scratch.device_bytes)),
            }
            SCRATCH.with_borrow_mut(|all| all.remove(&key));
            (scratch.device, scratch.device_bytes) = (self.obtain(key.0, offset + array_bytes)?, offset + array_bytes);
            clear_now(device, Area::linear(scratch.device, SLOT * MOST_REDUCTIONS), stream)?;
            SCRATCH.with_borrow_mut(|all| all.insert(key, scratch));
        }
        Ok(Scratch { blocks, arrays: scratch.device + offset, ..scratch })
    }
}
