//! The work whose events have not been read yet, and the launches without events that may still be running.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::Work;
use crate::device::{Device, Event};
use crate::error::Result;
use crate::report::Track;

/// So many streams keep their queues while they are idle.
const MOST_IDLE: usize = 16;

pub struct Pending {
    pub order: u64,
    /// Its place among the totals.
    pub row: usize,
    pub work: Work,
    pub events: [Event; 2],
    /// How many launches of its row after it are not timed.
    pub gap: u64,
}

/// The launches of one row on one stream that have no events, by the places in the order of the first and the last.
struct Untimed {
    work: Work,
    first: u64,
    last: u64,
}

/// By stream, so that a long kernel on one hides nothing that has finished on another.
#[derive(Default)]
pub struct Queues {
    tracks: BTreeMap<Track, Queue>,
    length: usize,
}

#[derive(Default)]
struct Queue {
    /// Oldest first.
    pending: VecDeque<Pending>,
    /// How many of them are known to have finished.
    finished: usize,
    /// By row. Later work or a wait shows that they have finished.
    untimed: FxHashMap<usize, Untimed>,
}

impl Queue {
    fn finish_through(&mut self, order: u64) {
        self.untimed.retain(|_, untimed| untimed.last > order);
    }
}

fn tracks_of(index: usize) -> RangeInclusive<Track> {
    Track { device: index as u32, stream: 0 }..=Track { device: index as u32, stream: u32::MAX }
}

impl Pending {
    fn nanoseconds(&self, device: &dyn Device) -> Result<u64> {
        device.elapsed(self.events[0], self.events[1]).map(|seconds| (seconds * 1e9).round() as u64)
    }
}

impl Queues {
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn push(&mut self, track: Track, pending: Pending) {
        self.tracks.entry(track).or_default().pending.push_back(pending);
        self.length += 1;
    }

    pub fn push_untimed(&mut self, track: Track, order: u64, row: usize, work: Work) {
        let untimed = self.tracks.entry(track).or_default().untimed.entry(row);
        let first = if let Entry::Occupied(earlier) = &untimed { earlier.get().first } else { order };
        untimed.insert_entry(Untimed { work, first, last: order });
    }

    /// Notes that a stream, or all of a device's, has finished all work up to a place in the order.
    pub fn finish_through(&mut self, index: usize, track: Option<Track>, order: u64) {
        let tracks = track.map_or(tracks_of(index), |track| track..=track);
        self.tracks.range_mut(tracks).for_each(|(_, queue)| queue.finish_through(order));
    }

    /// Each with its place in the order.
    pub fn unfinished(&self) -> impl Iterator<Item = (u64, &Work)> {
        self.tracks.values().flat_map(|queue| {
            let timed = queue.pending.iter().skip(queue.finished).map(|it| (it.order, &it.work));
            timed.chain(queue.untimed.values().map(|it| (it.first, &it.work)))
        })
    }

    /// Hands over up to `most` of each stream's finished work, with its duration, and notes how much more has finished.
    /// Fails only with a kernel's fault, after which a GPU reads no events.
    pub fn read(
        &mut self,
        index: usize,
        device: &dyn Device,
        most: usize,
        mut take: impl FnMut(Track, Pending, u64),
    ) -> Result<()> {
        'tracks: for (&track, queue) in self.tracks.range_mut(tracks_of(index)) {
            for _ in 0..most {
                let (order, nanoseconds) = match queue.pending.front().map(|it| (it.order, it.nanoseconds(device))) {
                    Some((order, Ok(nanoseconds))) => (order, nanoseconds),
                    Some((_, Err(error))) if error.is_kernel_fault() => return Err(error),
                    _ => continue 'tracks,
                };
                queue.finish_through(order);
                queue.pending.pop_front().into_iter().for_each(|pending| take(track, pending, nanoseconds));
                queue.finished = queue.finished.saturating_sub(1);
                self.length -= 1;
            }
            queue.finished = queue.finished.max(queue.pending.partition_point(|it| it.nanoseconds(device).is_ok()));
            if let Some(last) = queue.finished.checked_sub(1) {
                queue.finish_through(queue.pending[last].order);
            }
        }
        Ok(())
    }

    /// Keeps `read` quick in a program that makes one stream after another.
    pub fn tidy(&mut self) {
        if self.tracks.len() > MOST_IDLE {
            self.tracks.retain(|_, queue| !queue.pending.is_empty() || !queue.untimed.is_empty());
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::device::Geometry;

    #[test]
    fn a_launch_without_events_is_a_suspect_until_a_wait_covers_it() {
        let (mut queues, track) = (Queues::default(), |stream| Track { device: 0, stream });
        let geometry = Geometry { grid: [1; 3], block: [1; 3], shared_bytes: 0 };
        for (order, row, stream) in [(1, 0, 0), (2, 1, 0), (3, 0, 1), (4, 0, 0)] {
            queues.push_untimed(track(stream), order, row, Work::launch(row, 0, false, geometry));
        }
        let mut left_after = |device, track, order| {
            queues.finish_through(device, track, order);
            queues.unfinished().map(|(order, _)| order).sorted().collect_vec()
        };
        assert_eq!(left_after(1, None, 4), [1, 2, 3]);
        assert_eq!(left_after(0, Some(track(0)), 3), [1, 3]);
        assert_eq!(left_after(0, None, 4), [0; 0]);
    }
}
