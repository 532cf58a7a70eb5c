//! Runs one block, whose threads take turns as fibers.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};

use super::{Thread, races};
use crate::error::{Error, Result};

const WARP: usize = 32;
/// Room for the 512 KiB of local data that a GPU allows a thread.
const STACK_BYTES: usize = 640 << 10;
/// Threads wait for each other in a way that can never end. On a GPU that would hang.
const DEADLOCK: Error = Error(719);

/// Whether a check has failed, which ends every block, also one that waits for another.
static IS_STOPPED: AtomicBool = AtomicBool::new(false);

/// Why a thread waits, and what it learns. `cufo_cpu.h` has the same layout.
#[repr(C)]
pub struct Meeting {
    kind: u32,
    /// Going in: the lanes to wait for, or a line. Coming out: the lanes that met, or a count.
    detail: u32,
    value: u64,
    values: [u64; WARP],
}

const BARRIER: u32 = 0;
const MASKED: u32 = 1;
const TOGETHER: u32 = 2;
const PAUSE: u32 = 3;
const STOP: u32 = 4;
/// How often the lanes of a warp give way to each other before the next warp has its turn.
const PAUSES_IN_TURN: usize = 32;

pub extern "C" fn wait(thread: &Thread, meeting: *mut Meeting) {
    // SAFETY: only kernels that synchronize call this, and those run as fibers, whose yielder outlives them.
    unsafe { &*thread.yielder }.suspend(meeting);
}

thread_local! {
    static STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
    /// The emptied list of the last block.
    static FIBERS: RefCell<Vec<Fiber>> = const { RefCell::new(Vec::new()) };
}

enum State {
    Ready,
    Waiting(*mut Meeting),
    Done,
}

struct Fiber {
    coroutine: Coroutine<(), *mut Meeting, (), DefaultStack>,
    state: State,
}

impl Fiber {
    fn meeting(&mut self, kind: u32) -> Option<&mut Meeting> {
        let State::Waiting(meeting) = self.state else { return None };
        // SAFETY: the meeting lives on the stack of this fiber, which is suspended.
        Some(unsafe { &mut *meeting }).filter(|meeting| meeting.kind == kind)
    }
}

pub struct Block(Vec<Fiber>);

impl Block {
    pub fn start(threads: impl Iterator<Item = Thread>, run: impl Fn(Thread) + Copy + 'static) -> Result<Self> {
        let fiber = |thread: Thread| {
            let stack = STACKS
                .with_borrow_mut(Vec::pop)
                .map_or_else(|| DefaultStack::new(STACK_BYTES), Ok)
                .map_err(|_| Error::OUT_OF_MEMORY)?;
            Ok(Fiber {
                coroutine: Coroutine::with_stack(stack, move |yielder, ()| run(Thread { yielder, ..thread })),
                state: State::Ready,
            })
        };
        races::begin_phase(true);
        let mut fibers = FIBERS.take();
        threads.map(fiber).try_for_each(|fiber: Result<_>| fiber.map(|fiber| fibers.push(fiber)))?;
        Ok(Self(fibers))
    }

    pub fn finish(mut self) -> Result<()> {
        loop {
            self.0.chunks_mut(WARP).enumerate().for_each(|(index, warp)| run_warp(index, warp));
            if IS_STOPPED.load(Ordering::Relaxed) {
                std::mem::forget(self);
                return Err(DEADLOCK);
            }
            let live = self.0.iter().filter(|fiber| !matches!(fiber.state, State::Done)).count();
            if live == 0 {
                STACKS.with_borrow_mut(|stacks| {
                    stacks.extend(self.0.drain(..).map(|fiber| fiber.coroutine.into_stack()))
                });
                FIBERS.set(self.0);
                return Ok(());
            }
            if self.0.iter().any(|fiber| matches!(fiber.state, State::Ready)) {
                continue;
            }
            // A thread that has returned is not waited for.
            let votes = self.0.iter_mut().filter_map(|fiber| fiber.meeting(BARRIER).map(|meeting| meeting.value != 0));
            let (arrived, count) = votes.fold((0, 0), |(arrived, count), vote| (arrived + 1, count + u32::from(vote)));
            if arrived < live {
                // Unwinding would have to pass through C++.
                std::mem::forget(self);
                return Err(DEADLOCK);
            }
            races::begin_phase(false);
            for fiber in &mut self.0 {
                if let Some(meeting) = fiber.meeting(BARRIER) {
                    meeting.detail = count;
                    fiber.state = State::Ready;
                }
            }
        }
    }
}

/// The lanes for which `test` holds, as a mask.
fn lanes(warp: &mut [Fiber], mut test: impl FnMut(&mut Fiber) -> bool) -> u32 {
    warp.iter_mut().enumerate().fold(0, |mask, (lane, fiber)| mask | u32::from(test(fiber)) << lane)
}

/// Runs a warp until each lane has returned or waits for more than the warp, or until its turn is over.
fn run_warp(index: usize, warp: &mut [Fiber]) {
    let mut pauses = 0;
    while pauses < PAUSES_IN_TURN && !IS_STOPPED.load(Ordering::Relaxed) {
        for fiber in warp.iter_mut().filter(|fiber| matches!(fiber.state, State::Ready)) {
            fiber.state = match fiber.coroutine.resume(()) {
                CoroutineResult::Yield(meeting) => State::Waiting(meeting),
                CoroutineResult::Return(()) => State::Done,
            };
            if fiber.meeting(STOP).is_some() {
                return IS_STOPPED.store(true, Ordering::Relaxed);
            }
        }
        let paused = lanes(warp, |fiber| fiber.meeting(PAUSE).is_some());
        pauses += usize::from(paused != 0);
        let Some((kind, group)) = next_group(warp, paused) else { return };
        if kind != PAUSE {
            races::lanes_met(index, group);
        }
        let mut values = [0; WARP];
        let members = || (0..WARP).filter(|lane| group >> lane & 1 == 1);
        members().for_each(|lane| values[lane] = warp[lane].meeting(kind).map_or(0, |meeting| meeting.value));
        for lane in members() {
            if let Some(meeting) = warp[lane].meeting(kind) {
                (meeting.detail, meeting.values) = (group, values);
            }
            warp[lane].state = State::Ready;
        }
    }
}

/// Lanes that can go on together, with the kind of their meeting.
fn next_group(warp: &mut [Fiber], paused: u32) -> Option<(u32, u32)> {
    let live = lanes(warp, |fiber| !matches!(fiber.state, State::Done));
    let masked = lanes(warp, |fiber| fiber.meeting(MASKED).is_some());
    let mut wanted = warp
        .iter_mut()
        .enumerate()
        .filter_map(|(lane, fiber)| Some((fiber.meeting(MASKED)?.detail | 1 << lane) & live));
    if let Some(group) = wanted.find(|group| group & !masked == 0) {
        return Some((MASKED, group));
    }
    if paused != 0 {
        return Some((PAUSE, paused));
    }
    // Lanes at an earlier line go first, so that a warp comes together again after a branch.
    let line = warp.iter_mut().filter_map(|fiber| Some(fiber.meeting(TOGETHER)?.detail)).min()?;
    Some((TOGETHER, lanes(warp, |fiber| fiber.meeting(TOGETHER).is_some_and(|meeting| meeting.detail == line))))
}
