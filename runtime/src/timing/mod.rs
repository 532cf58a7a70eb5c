//! Counts, times and traces the launches and transfers that go to streams.
//!
//! Work is counted before it starts, so that a kernel which faults or never ends is among the totals.
//! It runs between two events, which are read later, and it is a suspect for a fault until then.
//! Of many short launches only a sample has events; the others are suspects until later work or a wait has ended.

mod pending;
mod sampler;
mod timeline;
mod totals;
mod trace;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::ThreadId;

use itertools::Itertools;

use self::pending::{Pending, Queues};
pub use self::timeline::Clock;
use self::timeline::Timeline;
use self::totals::Totals;
use crate::device::{Capture, Device, Event, Geometry, PER_THREAD_STREAM, Stream};
use crate::error::{Error, Result};
use crate::report::{Activity, Call, Caller, Origin, Report, Route, Track};
use crate::state::Runtime;
use crate::streams::Lane;

/// With this many times unread, work that needs events first looks for what has finished.
const MOST_PENDING: usize = 128;
/// A wait reads no more times than this for each stream, since the program may be timing the wait itself.
const MOST_READ_AT_WAIT: usize = 16;

thread_local! {
    static CALLING_SITE: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Says which statement is making this thread's library calls.
pub fn set_calling_site(site: Option<usize>) {
    CALLING_SITE.set(site);
}

/// The statement that is making a call, if the program has said, and else the call itself.
pub fn origin_of(call: Call) -> Origin {
    CALLING_SITE.get().map_or(Origin::Call(call), Origin::Site)
}

#[derive(Clone)]
pub struct Work {
    pub activity: Activity,
    detail: Detail,
}

#[derive(Clone)]
enum Detail {
    Launch {
        general: bool,
        geometry: Geometry,
    },
    /// The variable is empty if it is not known.
    Transfer {
        bytes: usize,
        variable: &'static str,
    },
    Graph(Arc<[Work]>),
}

impl Work {
    pub fn launch(site: usize, kernel: usize, general: bool, geometry: Geometry) -> Self {
        Self { activity: Activity::Kernel { site, kernel }, detail: Detail::Launch { general, geometry } }
    }

    pub fn transfer(origin: Origin, route: Route, bytes: usize, variable: &'static str) -> Self {
        Self { activity: Activity::Transfer(origin, route), detail: Detail::Transfer { bytes, variable } }
    }

    pub fn graph(origin: Origin, parts: Arc<[Work]>) -> Self {
        Self { activity: Activity::Graph(origin), detail: Detail::Graph(parts) }
    }

    fn bytes(&self) -> u64 {
        if let Detail::Transfer { bytes, .. } = self.detail { bytes as u64 } else { 0 }
    }

    /// A measure of a launch's size. Transfers have none, and are never sampled.
    fn threads(&self) -> Option<u64> {
        match self.detail {
            Detail::Launch { geometry: Geometry { grid, block, .. }, .. } => {
                Some(grid.into_iter().chain(block).fold(1, |all: u64, size| all.saturating_mul(size.into())))
            }
            Detail::Graph(_) => Some(1),
            Detail::Transfer { .. } => None,
        }
    }

    /// Visits it, and then all that a graph holds.
    fn each(&self, visit: &mut dyn FnMut(&Self)) {
        visit(self);
        if let Detail::Graph(parts) = &self.detail {
            parts.iter().for_each(|part| part.each(visit));
        }
    }
}

#[derive(Default)]
pub struct Timings {
    totals: Totals,
    queues: Queues,
    timeline: Timeline,
    /// The number of each stream that exists and has been used, by device and handle.
    numbers: BTreeMap<(usize, Stream), u32>,
    /// The same for the threads' own streams, which share a handle.
    own_numbers: Vec<((usize, ThreadId), u32)>,
    /// By device.
    last_numbers: BTreeMap<usize, u32>,
    /// Pairs of events to use again, by device.
    spare: BTreeMap<usize, Vec<[Event; 2]>>,
    /// How much work has begun, which gives each its place in the order.
    begun: u64,
    /// What a device is being given just now, or was when it faulted.
    underway: Vec<(u64, Work)>,
    /// By device: the fault that it has shown.
    faults: BTreeMap<usize, Error>,
}

impl Timings {
    /// The kernels and sites of the launches that are not known to have finished, oldest first.
    pub fn unfinished(&self) -> Vec<(usize, usize)> {
        let underway = self.underway.iter().map(|(order, work)| (*order, work));
        let all = self.queues.unfinished().chain(underway);
        let mut launches = Vec::new();
        for (_, work) in all.sorted_by_key(|(order, _)| *order) {
            work.each(&mut |work| {
                if let Activity::Kernel { site, kernel } = work.activity {
                    launches.push((kernel, site));
                }
            });
        }
        launches.into_iter().unique().collect()
    }

    pub fn fault(&self) -> Option<Error> {
        self.faults.values().next().copied()
    }

    /// The driver may give its handle to a new stream.
    pub fn forget_stream(&mut self, device: usize, stream: Stream) {
        self.numbers.remove(&(device, stream));
    }

    /// `None` for a stream that has had no work.
    fn known_track(&self, index: usize, stream: Stream) -> Option<Track> {
        let stream = match stream {
            0 => 0,
            PER_THREAD_STREAM => {
                let key = (index, std::thread::current().id());
                self.own_numbers.iter().find(|(other, _)| *other == key)?.1
            }
            _ => *self.numbers.get(&(index, stream))?,
        };
        Some(Track { device: index as u32, stream })
    }

    fn track(&mut self, Lane { index, stream, .. }: Lane) -> Track {
        self.known_track(index, stream).unwrap_or_else(|| {
            let number = *self.last_numbers.entry(index).and_modify(|last| *last += 1).or_insert(1);
            match stream {
                PER_THREAD_STREAM => self.own_numbers.push(((index, std::thread::current().id()), number)),
                _ => _ = self.numbers.insert((index, stream), number),
            }
            Track { device: index as u32, stream: number }
        })
    }

    /// Reads the times of what has finished on a device, up to `most` for each stream.
    fn collect(&mut self, index: usize, device: &dyn Device, most: usize) {
        let Self { queues, totals, timeline, spare, .. } = self;
        let read = queues.read(index, device, most, |track, mut pending, nanoseconds| {
            totals.time(&pending, nanoseconds);
            timeline.add(device, track, &mut pending, nanoseconds);
            spare.entry(index).or_default().push(pending.events);
        });
        if let Err(fault) = read {
            self.faults.entry(index).or_insert(fault);
        }
    }

    pub fn collect_all(&mut self, devices: &[Box<dyn Device>]) {
        devices.iter().enumerate().for_each(|(index, device)| self.collect(index, &**device, usize::MAX));
    }

    /// What has changed since the last time.
    pub fn news(&mut self) -> News {
        self.queues.tidy();
        News { totals: self.totals.take_changed(), spans: self.timeline.take() }
    }
}

/// Taken under the lock, and made into reports outside it.
pub struct News {
    totals: totals::Changed,
    spans: timeline::Fresh,
}

impl News {
    pub fn reports(&self) -> impl Iterator<Item = Report> {
        self.totals.reports().chain(self.spans.reports())
    }
}

impl Runtime {
    /// Lets `start` give work to a stream. What is captured counts when its graph runs.
    pub fn timed(&self, work: Work, lane: Lane, start: impl FnOnce() -> Result<()>) -> Result<()> {
        let Lane { index, device, stream } = lane;
        let capture = if stream == 0 { Capture::None } else { device.capture(stream)? };
        if capture != Capture::None {
            return start().map(|()| self.capture_work(capture, work));
        }
        if let Some(clock) = &self.clock {
            clock.set(lane, |anchor| self.timings.lock().timeline.anchor(index, anchor))?;
        }
        let caller = Caller { thread: self.thread_number(), device: index as u32 };
        // Where the program is slowed anyway, or each launch is to be shown, each is timed.
        let may_sample = !(self.watch.timeline || self.watch.traces() || self.launches_block || self.checks.is_some());

        let mut timings = self.timings.lock();
        timings.begun += 1;
        let (order, track, row) = (timings.begun, timings.track(lane), timings.totals.count(caller, &work));
        let gap = work.threads().filter(|_| may_sample).map_or(Some(0), |it| timings.totals.sampler(row).choose(it));
        if gap.is_some() && timings.queues.len() >= MOST_PENDING {
            timings.collect_all(&self.devices);
        }
        let spare = gap.map(|_| timings.spare.entry(index).or_default().pop());
        timings.underway.push((order, work.clone()));
        drop(timings);
        self.trace(&work, caller, track);

        let runs_kernels = !matches!(work.detail, Detail::Transfer { .. });
        let (must_wait, is_emulated) = (runs_kernels && self.launches_block, device.info().emulated);
        // Whether the device took the work, and so may have failed because of it.
        let mut is_taken = false;
        let create = || Ok([device.create_event(0)?, device.create_event(0)?]);
        let events = spare.map(|spare| spare.map_or_else(create, Ok)).transpose();
        let given = events.and_then(|events| {
            let record = |which: usize| events.map_or(Ok(()), |events| device.record_event(events[which], stream));
            record(0)?;
            is_taken = must_wait || is_emulated;
            start()?;
            is_taken = true;
            record(1)?;
            if must_wait { device.finish_stream(stream, true).map(|()| events) } else { Ok(events) }
        });

        let mut timings = self.timings.lock();
        if let Err(error) = given {
            timings.spare.entry(index).or_default().extend(events.ok().flatten());
            let is_first_fault = error.is_kernel_fault() && timings.faults.insert(index, error).is_none();
            if !(is_first_fault && is_taken && runs_kernels) {
                timings.underway.retain(|(other, _)| *other != order);
                timings.totals.take_back(caller, &work);
            }
            if gap.is_none() {
                timings.totals.sampler(row).take_back();
            }
            return Err(error);
        }
        timings.underway.retain(|(other, _)| *other != order);
        timings.totals.confirm(row, &work);
        match given?.zip(gap) {
            Some((events, gap)) => timings.queues.push(track, Pending { order, row, work, events, gap }),
            None if is_emulated => {}
            None => timings.queues.push_untimed(track, order, row, work),
        }
        if must_wait || is_emulated {
            timings.collect(index, device, usize::MAX);
        }
        Ok(())
    }

    /// Passes on the result of a wait for a device. After a later fault, nothing can tell what had finished by now.
    pub fn waited(&self, index: usize, result: Result<()>) -> Result<()> {
        result.map(|()| self.timings.lock().collect(index, &*self.devices[index], MOST_READ_AT_WAIT))
    }

    /// The same for a `wait` that succeeds only once a stream, or all of a device's, has finished.
    pub fn drained(&self, index: usize, stream: Option<Stream>, wait: impl FnOnce() -> Result<()>) -> Result<()> {
        let begun = self.timings.lock().begun;
        wait()?;
        let mut timings = self.timings.lock();
        match stream.map(|stream| timings.known_track(index, stream)) {
            Some(None) => {}
            track => timings.queues.finish_through(index, track.flatten(), begun),
        }
        timings.collect(index, &*self.devices[index], MOST_READ_AT_WAIT);
        Ok(())
    }
}
