//! Counts, times and traces the launches and transfers that go to streams.
//!
//! Work is counted before it starts, so that a kernel which faults or never ends is among the totals.
//! It runs between two events, which are read later, and it is a suspect for a fault until then.

mod pending;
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

/// With this much work untimed, new work first looks for what has finished.
const MOST_PENDING: usize = 1024;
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
        let all = self.queues.unfinished().map(|it| (it.order, &it.work)).chain(underway);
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

    fn track(&mut self, Lane { index, stream, .. }: Lane) -> Track {
        let mut next = || *self.last_numbers.entry(index).and_modify(|last| *last += 1).or_insert(1);
        let stream = match stream {
            0 => 0,
            PER_THREAD_STREAM => {
                let key = (index, std::thread::current().id());
                let known = self.own_numbers.iter().find(|(other, _)| *other == key).map(|&(_, number)| number);
                known.unwrap_or_else(|| self.own_numbers.push_mut((key, next())).1)
            }
            _ => *self.numbers.entry((index, stream)).or_insert_with(next),
        };
        Track { device: index as u32, stream }
    }

    /// Reads the times of what has finished on a device, up to `most` for each stream.
    fn collect(&mut self, index: usize, device: &dyn Device, most: usize) {
        let Self { queues, totals, timeline, spare, .. } = self;
        let read = queues.read(index, device, most, |track, mut pending, nanoseconds| {
            totals.time(pending.row, &pending.work, nanoseconds);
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

        let mut timings = self.timings.lock();
        if timings.queues.len() >= MOST_PENDING {
            timings.collect_all(&self.devices);
        }
        timings.begun += 1;
        let (order, track, row) = (timings.begun, timings.track(lane), timings.totals.count(caller, &work));
        let spare = timings.spare.entry(index).or_default().pop();
        timings.underway.push((order, work.clone()));
        drop(timings);
        self.trace(&work, caller, track);

        let runs_kernels = !matches!(work.detail, Detail::Transfer { .. });
        let (must_wait, is_emulated) = (runs_kernels && self.launches_block, device.info().emulated);
        // Whether the device took the work, and so may have failed because of it.
        let mut is_taken = false;
        let events = spare.map_or_else(|| Ok([device.create_event(0)?, device.create_event(0)?]), Ok);
        let given = events.and_then(|events| {
            device.record_event(events[0], stream)?;
            is_taken = must_wait || is_emulated;
            start()?;
            is_taken = true;
            device.record_event(events[1], stream)?;
            if must_wait { device.finish_stream(stream, true).map(|()| events) } else { Ok(events) }
        });

        let mut timings = self.timings.lock();
        if let Err(error) = given {
            timings.spare.entry(index).or_default().extend(events);
            let is_first_fault = error.is_kernel_fault() && timings.faults.insert(index, error).is_none();
            if !(is_first_fault && is_taken && runs_kernels) {
                timings.underway.retain(|(other, _)| *other != order);
                timings.totals.take_back(caller, &work);
            }
            return Err(error);
        }
        timings.underway.retain(|(other, _)| *other != order);
        timings.totals.confirm(row, &work);
        timings.queues.push(track, Pending { order, row, work, events: given? });
        if must_wait || is_emulated {
            timings.collect(index, device, usize::MAX);
        }
        Ok(())
    }

    /// Passes on the result of a wait for a device. After a later fault, nothing can tell what had finished by now.
    pub fn waited(&self, index: usize, result: Result<()>) -> Result<()> {
        result.map(|()| self.timings.lock().collect(index, &*self.devices[index], MOST_READ_AT_WAIT))
    }
}
