//! Async queues. Each thread has its own on each device, and each is a stream.
//!
//! Work without a queue goes to the default stream, which waits for them all, as they do for it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::innermost;
use crate::error::{Error, Result};
use crate::state::Runtime;

const NO_VALUE: i64 = -1;
pub const SYNC: i64 = -2;
const FIRST_DEFAULT: i64 = -3;
/// The queue of a bare `async`, until the program chooses another.
const OWN: i64 = i32::MAX as i64;

thread_local! {
    /// The program's number for the stream of each device and queue.
    static STREAMS: RefCell<BTreeMap<(usize, i64), i64>> = const { RefCell::new(BTreeMap::new()) };
    static DEFAULT: Cell<i64> = const { Cell::new(OWN) };
}

fn number(queue: i64) -> i64 {
    if matches!(queue, NO_VALUE | FIRST_DEFAULT) { DEFAULT.get() } else { queue }
}

impl Runtime {
    /// The stream of a queue, unless that stands for none.
    pub fn queue(&self, site: Option<usize>, queue: i64) -> Option<i64> {
        let key = (self.current_device(), Some(number(queue)).filter(|&it| it != SYNC)?);
        if key.1 < FIRST_DEFAULT {
            self.refuse(site, format!("{queue} is not the number of a queue"), None);
        }
        let create = || self.streams.add(key.0, self.ensure(site, "making a queue", self.device().create_stream(0, 0)));
        Some(STREAMS.with_borrow_mut(|streams| *streams.entry(key).or_insert_with(create)))
    }

    pub fn set_queue(&self, queue: i64, stream: i64) {
        STREAMS.with_borrow_mut(|streams| streams.insert((self.current_device(), number(queue)), stream));
    }

    pub fn default_queue(&self) -> i64 {
        DEFAULT.get()
    }

    pub fn set_default_queue(&self, queue: i64) {
        DEFAULT.set(if queue == FIRST_DEFAULT { OWN } else { number(queue) });
    }

    /// The streams of a queue that has been used, or of all that have.
    fn used(&self, queue: Option<i64>) -> SmallVec<[i64; 16]> {
        let is_meant = |&(device, own): &(usize, i64)| {
            device == self.current_device() && queue.is_none_or(|queue| number(queue) == own)
        };
        STREAMS
            .with_borrow(|streams| streams.iter().filter(|(key, _)| is_meant(key)).map(|(_, &stream)| stream).collect())
    }

    pub fn is_idle(&self, site: Option<usize>, queue: Option<i64>) -> bool {
        self.used(queue).into_iter().all(|stream| match self.lane(stream).and_then(|lane| lane.query()) {
            Err(Error::NOT_READY) => false,
            finished => self.ensure(site, "testing this queue", finished.map(|()| true)),
        })
    }

    /// Makes the innermost frame's work follow that of a queue, or of all.
    pub fn wait_for_queue(&self, queue: Option<i64>) {
        let (at, is_sync, offloads) = innermost(|frame| (frame.at, frame.is_sync, frame.offloads));
        let wait = |stream| -> Result<()> {
            let (other, own) = (self.lane(stream)?, self.lane(at.stream)?);
            if is_sync || !offloads {
                return other.finish();
            }
            let event = other.device.create_event(2)?;
            other.device.record_event(event, other.stream)?;
            own.device.wait_for_event(own.stream, event)?;
            other.device.destroy_event(event)
        };
        self.used(queue).into_iter().for_each(|stream| self.ensure(at.site, "this wait", wait(stream)));
    }
}
