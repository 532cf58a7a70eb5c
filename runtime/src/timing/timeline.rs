//! When each launch and transfer ran, on the device's clock, counted from the program's start.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Instant;

use super::pending::Pending;
use crate::device::{Device, Event, NON_BLOCKING, nanoseconds};
use crate::error::Result;
use crate::report::{Activity, MOST_SPANS, Report, Spans, Track};
use crate::streams::Lane;

/// With its kind, a span takes less than 250 bytes of a line.
const SPANS_IN_REPORT: usize = 4000;
/// A GPU gives the time between events in single precision, so the anchor moves along to keep that time short.
const MOST_SECONDS_FROM_ANCHOR: f64 = 0.1;

/// Ties each device's clock to the host's, once.
pub struct Clock {
    start: Instant,
    is_set: Vec<OnceLock<Result<()>>>,
}

/// An event whose time is known.
pub struct Anchor {
    event: Event,
    nanoseconds: u64,
}

impl Clock {
    pub fn new(devices: usize) -> Self {
        Self { start: Instant::now(), is_set: vec![OnceLock::new(); devices] }
    }

    /// The first call for a device makes its anchor, on a stream that waits for nothing of the program's.
    pub(super) fn set(&self, Lane { index, device, .. }: Lane, keep: impl FnOnce(Anchor)) -> Result<()> {
        *self.is_set[index].get_or_init(|| {
            let (stream, event) = (device.create_stream(NON_BLOCKING, 0)?, device.create_event(0)?);
            device.record_event(event, stream)?;
            device.finish_event(event, true)?;
            keep(Anchor { event, nanoseconds: nanoseconds(self.start.elapsed()) });
            device.destroy_stream(stream)
        })
    }
}

#[derive(Default)]
pub struct Timeline {
    /// By device. There are none unless a timeline is wanted.
    anchors: BTreeMap<u32, Anchor>,
    length: usize,
    fresh: Fresh,
}

/// What has not been reported yet.
#[derive(Default)]
pub struct Fresh {
    /// With the start, the duration and the bytes.
    spans: Vec<(Track, Activity, [u64; 3])>,
    left_out: u64,
}

impl Timeline {
    pub fn anchor(&mut self, device: usize, anchor: Anchor) {
        self.anchors.insert(device as u32, anchor);
    }

    /// May keep one of the events, and leave another in its place.
    pub fn add(&mut self, device: &dyn Device, track: Track, done: &mut Pending, duration: u64) {
        let Some(anchor) = self.anchors.get_mut(&track.device) else { return };
        let offset = (self.length < MOST_SPANS).then(|| device.elapsed(anchor.event, done.events[0]));
        let Some(Ok(seconds)) = offset else {
            self.fresh.left_out += 1;
            return;
        };
        let start = anchor.nanoseconds.saturating_add_signed((seconds * 1e9).round() as i64);
        if seconds > MOST_SECONDS_FROM_ANCHOR {
            std::mem::swap(&mut anchor.event, &mut done.events[0]);
            anchor.nanoseconds = start;
        }
        self.fresh.spans.push((track, done.work.activity, [start, duration, done.work.bytes()]));
        self.length += 1;
    }

    pub fn take(&mut self) -> Fresh {
        std::mem::take(&mut self.fresh)
    }
}

impl Fresh {
    pub fn reports(&self) -> impl Iterator<Item = Report> {
        let batches = self.spans.chunks(SPANS_IN_REPORT).map(|chunk| {
            let (mut batch, mut indices) = (Spans::default(), BTreeMap::new());
            for &(track, activity, [start, duration, bytes]) in chunk {
                let kind = *indices.entry((track, activity)).or_insert_with(|| {
                    batch.kinds.push((track, activity));
                    batch.kinds.len() as u64 - 1
                });
                batch.spans.push([kind, start, duration, bytes]);
            }
            batch
        });
        let rest = (self.left_out > 0).then(|| Spans { left_out: self.left_out, ..Spans::default() });
        batches.chain(rest).map(Report::Spans)
    }
}
