//! Counts and times launches and transfers.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::device::{Capture, Device, Entry, Event, Geometry, Stream, nanoseconds};
use crate::error::Result;
use crate::report::{self, Caller, Direction, LaunchTiming, Report, TransferTiming};
use crate::state::Runtime;

/// With this many launches untimed, a new one first looks for those that have finished.
const MOST_PENDING: usize = 1024;

#[derive(Default)]
pub struct Timings {
    /// By caller, kernel and site.
    launches: BTreeMap<(Caller, usize, usize), LaunchTiming>,
    transfers: BTreeMap<(Caller, usize, Direction), TransferTiming>,
    /// Launches whose events have not been read yet, oldest first.
    pending: VecDeque<Pending>,
    /// Pairs of events to use again, by device.
    spare: BTreeMap<usize, Vec<[Event; 2]>>,
    changed: bool,
}

#[derive(Clone, Copy)]
pub struct Launch {
    pub site: usize,
    pub caller: Caller,
    pub entry: Entry,
    pub geometry: Geometry,
}

struct Pending {
    key: (Caller, usize, usize),
    device: usize,
    events: [Event; 2],
}

impl Timings {
    pub fn count(&mut self, Launch { site, caller, entry, geometry }: Launch) {
        let timing = self.launches.entry((caller, entry.kernel, site)).or_default();
        (timing.kernel, timing.site, timing.grid, timing.block) = (entry.kernel, site, geometry.grid, geometry.block);
        timing.caller = caller;
        timing.launches += 1;
        timing.general_launches += u64::from(entry.general);
        self.changed = true;
    }

    pub fn transferred(&mut self, site: usize, caller: Caller, direction: Direction, bytes: usize, time: Duration) {
        let empty = TransferTiming { site, caller, direction, transfers: 0, bytes: 0, total_ns: 0 };
        let timing = self.transfers.entry((caller, site, direction)).or_insert(empty);
        timing.transfers += 1;
        timing.bytes += bytes as u64;
        timing.total_ns += nanoseconds(time);
        self.changed = true;
    }

    /// The kernels and sites of the launches that are not known to have finished, oldest first.
    pub fn unfinished(&self) -> Vec<(usize, usize)> {
        let mut keys = Vec::new();
        for &Pending { key: (_, kernel, site), .. } in &self.pending {
            keys.extend((!keys.contains(&(kernel, site))).then_some((kernel, site)));
        }
        keys
    }

    /// Reads the times of the launches that have finished.
    fn collect(&mut self, devices: &[Box<dyn Device>]) {
        while let Some(&Pending { key, device, events }) = self.pending.front() {
            let Ok(seconds) = devices[device].elapsed(events[0], events[1]) else { return };
            let (time, timing) = ((seconds * 1e9) as u64, self.launches.entry(key).or_default());
            timing.min_ns = if timing.timed_launches == 0 { time } else { timing.min_ns.min(time) };
            timing.max_ns = timing.max_ns.max(time);
            timing.total_ns += time;
            timing.timed_launches += 1;
            self.spare.entry(device).or_default().push(events);
            self.pending.pop_front();
            self.changed = true;
        }
    }
}

impl Runtime {
    /// Runs `start` on the current device between two events. A captured launch counts when its graph runs.
    pub fn time_launch(&self, launch: Launch, stream: Stream, start: impl FnOnce() -> Result<()>) -> Result<()> {
        let (index, device) = (self.current_device(), self.device());
        let capture = if stream == 0 { Capture::None } else { device.capture(stream)? };
        if capture != Capture::None {
            return start().map(|()| self.capture_launch(capture, launch));
        }
        let mut timings = self.timings.lock();
        if timings.pending.len() >= MOST_PENDING {
            timings.collect(&self.devices);
        }
        let spare = timings.spare.entry(index).or_default().pop();
        drop(timings);
        let events = spare.map_or_else(|| Ok([device.create_event(0)?, device.create_event(0)?]), Ok)?;
        let launched = device
            .record_event(events[0], stream)
            .and_then(|()| start())
            .and_then(|()| device.record_event(events[1], stream));
        let mut timings = self.timings.lock();
        if launched.is_err() {
            timings.spare.entry(index).or_default().push(events);
            return launched;
        }
        timings.count(launch);
        timings.pending.push_back(Pending {
            key: (launch.caller, launch.entry.kernel, launch.site),
            device: index,
            events,
        });
        Ok(())
    }

    /// Reports the totals, if they have changed.
    pub fn send_timings(&self) {
        let mut timings = self.timings.lock();
        timings.collect(&self.devices);
        if std::mem::take(&mut timings.changed) {
            let (launches, transfers) =
                (timings.launches.values().cloned().collect(), timings.transfers.values().cloned().collect());
            self.report(&Report::Timings(report::Timings { launches, transfers }));
        }
    }
}
