//! Follows what the threads of a block do in shared memory between its barriers, under `--sanitize`.
//!
//! A core runs one block at a time, so all of this is the core's own.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Thread, position};
use crate::checks::Fault;

/// The bits of `cufo::Access`.
const STORES: i32 = 2;
const NEEDS_VALUE: i32 = 4;
const ATOMIC: i32 = 8;
const VOLATILE: i32 = 16;
const KEEPS_VALUE: i32 = 32;
const BARRIER: i32 = 512;
const FENCE: i32 = 1024;
const END: i32 = 2048;
const WARP: usize = 32;

#[derive(Clone, Copy)]
struct Event {
    thread: usize,
    site: i32,
    time: u64,
    /// Whether it is atomic or volatile: two such are meant to meet.
    is_deliberate: bool,
}

/// What has happened to one byte since the last barrier.
#[derive(Clone, Copy, Default)]
struct Byte {
    store: Option<Event>,
    /// Whether several threads have stored the same value, so that it does not matter who was first.
    is_agreed: bool,
    /// The latest, and the latest by another thread.
    loads: [Option<Event>; 2],
}

#[derive(Default)]
struct Watch {
    time: u64,
    bytes: FxHashMap<usize, Byte>,
    /// The bytes that the block has ever stored into.
    written: FxHashSet<usize>,
    /// By thread: when it last met each lane of its warp.
    met: FxHashMap<usize, [u64; WARP]>,
    /// By thread: when it last passed a fence, and when it last made a deliberate access.
    fenced: FxHashMap<usize, u64>,
    polled: FxHashMap<usize, u64>,
    /// The first thread that waits at a barrier, and the first that has run to the kernel's end.
    waiting: Option<Event>,
    ended: Option<Event>,
}

thread_local! {
    /// Absent until checked code has run on this core.
    static WATCH: RefCell<Option<Watch>> = const { RefCell::new(None) };
}

/// A block begins, or all of its threads pass a barrier.
pub fn begin_phase(is_first: bool) {
    WATCH.with_borrow_mut(|watch| {
        if let Some(watch) = watch {
            let written = if is_first { FxHashSet::default() } else { std::mem::take(&mut watch.written) };
            *watch = Watch { written, ..Watch::default() };
        }
    });
}

pub fn lanes_met(warp: usize, group: u32) {
    WATCH.with_borrow_mut(|watch| {
        let Some(watch) = watch.as_mut().filter(|watch| !watch.bytes.is_empty()) else { return };
        let lanes = || (0..WARP).filter(|lane| group >> lane & 1 == 1);
        watch.time += 1;
        for lane in lanes() {
            let met = watch.met.entry(warp * WARP + lane).or_default();
            lanes().for_each(|other| met[other] = watch.time);
        }
    });
}

/// Gives a [`Fault`] or 0. `other` gets the site and the thread that this one is at odds with.
pub extern "C" fn observe(
    thread: &Thread,
    access: i32,
    site: i32,
    address: usize,
    bytes: i32,
    other: &mut [i64; 4],
) -> i32 {
    let ([x, y, z], [width, height, _]) = (thread.thread, thread.block_size);
    let found = WATCH.with_borrow_mut(|watch| {
        let watch = watch.get_or_insert_default();
        watch.time += 1;
        let number = (x + width * (y + height * z)) as usize;
        let event = Event { thread: number, site, time: watch.time, is_deliberate: access & (ATOMIC | VOLATILE) != 0 };
        // The other blocks of a cluster store here unseen.
        let access = if thread.cluster_size > 1 { access & !NEEDS_VALUE } else { access };
        match access {
            BARRIER => watch.arrive(event),
            END => {
                watch.ended.get_or_insert(event);
                watch.waiting.map(|waiting| (Fault::BarrierPassedBy, waiting))
            }
            FENCE => watch.fenced.insert(number, event.time).and(None),
            _ => (address..address + bytes as usize).find_map(|byte| watch.touch(byte, access, event)),
        }
    });
    let Some((fault, event)) = found else { return 0 };
    let [x, y, z] = position(event.thread as u64, thread.block_size).map(i64::from);
    *other = [event.site.into(), x, y, z];
    fault as i32
}

impl Watch {
    fn arrive(&mut self, event: Event) -> Option<(Fault, Event)> {
        let first = *self.waiting.get_or_insert(event);
        let apart = (first.site != event.site).then_some((Fault::OtherBarrier, first));
        apart.or(self.ended.map(|ended| (Fault::BarrierPassedBy, ended)))
    }

    /// Whether nothing orders an earlier access before this one.
    fn is_unordered(&self, earlier: Event, now: Event) -> bool {
        let has_met = self.met.get(&now.thread).is_some_and(|met| met[earlier.thread % WARP] > earlier.time);
        let fence = self.fenced.get(&earlier.thread).filter(|&&fence| fence > earlier.time);
        let is_handed_over = fence.zip(self.polled.get(&now.thread)).is_some_and(|(fence, poll)| poll > fence);
        let is_near = earlier.thread / WARP == now.thread / WARP;
        let is_meant = earlier.is_deliberate && now.is_deliberate;
        earlier.thread != now.thread && !(is_meant || is_handed_over || is_near && has_met)
    }

    fn touch(&mut self, address: usize, access: i32, event: Event) -> Option<(Fault, Event)> {
        let is_written =
            if access & STORES == 0 { self.written.contains(&address) } else { !self.written.insert(address) };
        if access & NEEDS_VALUE != 0 && !is_written {
            return Some((Fault::UnwrittenShared, event));
        }
        // The header's own stores have no site.
        if event.site < 0 {
            return None;
        }
        if event.is_deliberate {
            self.polled.insert(event.thread, event.time);
        }
        let mut byte = self.bytes.get(&address).copied().unwrap_or_default();
        let racing = |earlier: Option<Event>| earlier.filter(|&earlier| self.is_unordered(earlier, event));
        let (store, load) = (racing(byte.store), byte.loads.into_iter().find_map(racing));
        let found = if access & STORES == 0 {
            if byte.loads[0].is_some_and(|latest| latest.thread != event.thread) {
                byte.loads[1] = byte.loads[0];
            }
            byte.loads[0] = Some(event);
            store.filter(|_| !byte.is_agreed).map(|store| (Fault::ReadAfterWrite, store))
        } else if access & KEEPS_VALUE != 0 && byte.store.is_some_and(|store| store.thread != event.thread) {
            byte.is_agreed = true;
            None
        } else {
            (byte.store, byte.is_agreed) = (Some(event), false);
            store.map(|store| (Fault::WriteAfterWrite, store)).or(load.map(|load| (Fault::WriteAfterRead, load)))
        };
        self.bytes.insert(address, byte);
        found
    }
}
