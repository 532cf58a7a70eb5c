//! The work whose events have not been read yet.

use std::collections::{BTreeMap, VecDeque};

use super::Work;
use crate::device::{Device, Event};
use crate::error::Result;
use crate::report::Track;

pub struct Pending {
    pub order: u64,
    /// Its place among the totals.
    pub row: usize,
    pub work: Work,
    pub events: [Event; 2],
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

    pub fn unfinished(&self) -> impl Iterator<Item = &Pending> {
        self.tracks.values().flat_map(|queue| queue.pending.iter().skip(queue.finished))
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
        let [first, last] = [0, u32::MAX].map(|stream| Track { device: index as u32, stream });
        'tracks: for (&track, queue) in self.tracks.range_mut(first..=last) {
            for _ in 0..most {
                let nanoseconds = match queue.pending.front().map(|front| front.nanoseconds(device)) {
                    Some(Ok(nanoseconds)) => nanoseconds,
                    Some(Err(error)) if error.is_kernel_fault() => return Err(error),
                    _ => continue 'tracks,
                };
                queue.pending.pop_front().into_iter().for_each(|pending| take(track, pending, nanoseconds));
                queue.finished = queue.finished.saturating_sub(1);
                self.length -= 1;
            }
            queue.finished = queue.finished.max(queue.pending.partition_point(|it| it.nanoseconds(device).is_ok()));
        }
        Ok(())
    }

    /// Keeps `read` quick in a program that makes one stream after another.
    pub fn tidy(&mut self) {
        self.tracks.retain(|_, queue| !queue.pending.is_empty());
    }
}
