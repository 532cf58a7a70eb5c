//! OpenACC: which host data has a copy on each device, and the constructs that a thread is in.
//!
//! A directive or a call begins a frame, makes requests, commits them together, and ends the frame.

mod actions;
mod attach;
mod devices;
mod queues;
mod request;
mod table;

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use cufo_compiler::manifest::Mention;
use cufo_compiler::{Code, Diagnostic};
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

pub use self::devices::{CURRENT, HOST, NVIDIA};
pub use self::queues::SYNC;
pub use self::request::Request;
use self::table::Table;
use crate::data::{Argument, Data};
use crate::error::Result;
use crate::memory::Place;
use crate::report::{Call, Origin};
use crate::state::Runtime;
use crate::streams::Lane;

const MOST_SPARE: usize = 1024;

pub struct Acc {
    /// By device. A table stays locked while data moves, so no thread finds a copy that has not arrived.
    tables: Vec<Mutex<Table>>,
    /// The module variables that every device has a copy of, each with the bytes that it starts with.
    declared: Mutex<Vec<(Request, Option<Vec<u8>>)>>,
    /// Their number, which spares every launch their lock.
    declared_count: AtomicUsize,
    /// Spares every `free` the locks, in programs that put nothing in a table.
    is_used: AtomicBool,
}

impl Acc {
    pub fn new(devices: usize) -> Self {
        Self {
            tables: (0..devices).map(|_| Mutex::default()).collect(),
            declared: Mutex::default(),
            declared_count: AtomicUsize::new(0),
            is_used: AtomicBool::new(false),
        }
    }
}

/// A construct, directive or call that is under way.
struct Frame {
    at: At,
    /// Whether its `if` clause holds, and whether it is for the device as well.
    is_wanted: bool,
    offloads: bool,
    /// Whether its kernels must have finished when it ends, and whether it has launched any.
    is_sync: bool,
    has_launched: bool,
    is_inner: bool,
    lists: Lists,
}

/// Each is large, and moves from list to list.
type Requests = Vec<Box<Request>>;

#[derive(Default)]
struct Lists {
    pending: Requests,
    /// Those that are done with.
    spare: Requests,
    holds: Vec<Hold>,
}

impl Lists {
    fn keep(&mut self, requests: impl IntoIterator<Item = Box<Request>>) {
        // A call's request is new each time, and would pile up.
        self.spare.extend(requests.into_iter().take(MOST_SPARE - self.spare.len()));
    }
}

/// Where a frame's work goes, and the statement that asks for it. A call in a heading has none.
#[derive(Clone, Copy)]
struct At {
    site: Option<usize>,
    device: usize,
    /// The program's number for the stream.
    stream: i64,
}

impl At {
    fn origin(self) -> Origin {
        self.site.map_or(Origin::Call(Call::OpenAcc), Origin::Site)
    }
}

/// Data that a frame has named, until it ends.
struct Hold {
    request: Box<Request>,
    /// Where on the host the block that holds it starts, unless it has none.
    block: Option<usize>,
    copy_out: bool,
    is_attached: bool,
}

thread_local! {
    static FRAMES: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) };
    /// The emptied lists of frames that have ended, so that the next allocates nothing.
    static SPARE: RefCell<Vec<Lists>> = const { RefCell::new(Vec::new()) };
}

fn innermost<T>(change: impl FnOnce(&mut Frame) -> T) -> T {
    FRAMES.with_borrow_mut(|frames| change(frames.last_mut().expect("generated code begins a frame first")))
}

/// The blocks that the innermost frame to name this variable holds for it.
fn held(data: &Data, device: usize) -> Option<SmallVec<[Option<usize>; 4]>> {
    let is_it = |hold: &&Hold| hold.request.whole.address == data.address && hold.request.whole.bytes() == data.bytes();
    FRAMES.with_borrow(|frames| {
        let mut found = frames
            .iter()
            .rev()
            .filter(|it| it.at.device == device)
            .map(|it| it.lists.holds.iter().filter(is_it).map(|it| it.block).collect::<SmallVec<_>>());
        found.find(|blocks| !blocks.is_empty())
    })
}

impl Runtime {
    /// Without a `queue`, the frame shares that of the one around it.
    pub fn begin_frame(&self, site: Option<usize>, on_device: bool, queue: Option<i64>) {
        let offloads = on_device && !self.is_host_chosen();
        let (stream, is_sync) = match queue {
            None => (innermost(|frame| frame.at.stream), false),
            Some(queue) => self.queue(site, queue).map_or((0, true), |stream| (stream, false)),
        };
        let at = At { site, device: self.current_device(), stream };
        let frame = Frame {
            at,
            is_wanted: on_device,
            offloads,
            is_sync,
            has_launched: false,
            is_inner: queue.is_none(),
            lists: SPARE.with_borrow_mut(Vec::pop).unwrap_or_default(),
        };
        FRAMES.with_borrow_mut(|frames| frames.push(frame));
    }

    pub fn is_wanted(&self) -> bool {
        innermost(|frame| frame.is_wanted)
    }

    pub fn offloads(&self) -> bool {
        innermost(|frame| frame.offloads)
    }

    pub fn request(&self, request: Request) {
        innermost(|frame| frame.lists.pending.push(Box::new(request)));
    }

    /// The same for a variable of a directive, which `narrow` gets with whether the frame offloads.
    pub fn request_mention<T>(
        &self,
        mention: &'static Mention,
        data: Argument,
        lower: &[i64],
        narrow: impl FnOnce(&mut Request, bool) -> T,
    ) -> T {
        innermost(|Frame { lists, offloads, .. }| {
            let blank = || Box::new(Request::new(None, mention.action, Data::default(), &[]));
            let request = lists.pending.push_mut(lists.spare.pop().unwrap_or_else(blank));
            (request.mention, request.action) = (Some(mention), mention.action);
            data.read_into(false, &mut request.whole);
            request.begin(lower);
            narrow(request, *offloads)
        })
    }

    /// Says where the address of the data that was requested last is kept. Gives whether there was such a request.
    pub fn set_holder(&self, holder: usize) -> bool {
        FRAMES
            .with_borrow_mut(|frames| {
                frames.last_mut()?.lists.pending.last_mut().map(|last| last.holder = Some(holder))
            })
            .is_some()
    }

    pub fn commit(&self) {
        let (at, offloads, mut pending) =
            innermost(|frame| (frame.at, frame.offloads, std::mem::take(&mut frame.lists.pending)));
        self.perform(at, offloads, &mut pending);
        innermost(|frame| {
            frame.lists.keep(pending.drain(..));
            frame.lists.pending = pending;
        });
    }

    pub fn end_frame(&self) {
        let Frame { at, is_sync, has_launched, mut lists, .. } =
            FRAMES.with_borrow_mut(Vec::pop).expect("generated code begins a frame first");
        if is_sync && has_launched {
            self.ensure(at.site, "this construct", self.lane_at(at).finish());
        }
        if !lists.holds.is_empty() {
            self.let_go(at, &lists.holds);
        }
        lists.pending.clear();
        while let Some(hold) = lists.holds.pop() {
            lists.keep([hold.request]);
        }
        SPARE.with_borrow_mut(|spare| spare.push(lists));
    }

    /// The stream of the innermost frame, for a launch.
    pub fn launching(&self) -> i64 {
        // A frame that shares another's queue leaves the waiting to that one.
        FRAMES.with_borrow_mut(|frames| {
            let own = frames.iter_mut().rev().find(|frame| !frame.is_inner);
            own.into_iter().for_each(|frame| frame.has_launched = true);
        });
        innermost(|frame| frame.at.stream)
    }

    /// Where a kernel finds host data: the address of its first element, which may lie outside the part that is present.
    /// `None` if the kernel is to have it as it is, and an address of 0 if none of it is there.
    pub fn on_device(&self, site: usize, name: &str, data: &Data) -> Option<Place> {
        let (device, nowhere) = (self.current_device(), Place { device: 0, address: 0, start: 0, end: 0 });
        let table = self.table(Some(site), device);
        let mut blocks: SmallVec<[_; 4]> = match held(data, device) {
            Some(held) if held.iter().all(Option::is_none) => return Some(nowhere),
            Some(held) => held.into_iter().filter_map(|start| table.block(start?)).collect(),
            None => table.overlapping(&request::extent(data)).collect(),
        };
        blocks.dedup_by_key(|block| block.host.start);
        match blocks[..] {
            [block] => Some(Place {
                device,
                address: block.address_of(data.address),
                start: block.device,
                end: block.device + block.host.len(),
            }),
            [] if self.is_reachable(Some(site), data.address) => None,
            [] if data.span().is_empty() && !request::is_open(data) => Some(nowhere),
            [] => self.fail(site, format!("`{name}` is not present on the device")),
            _ => self.fail(site, format!("`{name}` is on the device in several parts, but a kernel needs it in one")),
        }
    }

    /// Drops the device copies of host memory that is being freed.
    pub fn forget(&self, range: impl FnOnce() -> Range<usize>) {
        if !self.acc.is_used.load(Ordering::Acquire) {
            return;
        }
        let range = range();
        for (device, table) in self.acc.tables.iter().enumerate() {
            let mut table = table.lock();
            let starts: Vec<_> =
                table.overlapping(&range).filter(|it| it.structured == 0).map(|it| it.host.start).collect();
            starts.into_iter().for_each(|start| self.remove(&mut table, At { site: None, device, stream: 0 }, start));
        }
    }

    /// A device's table, with all the module variables that it should have.
    fn table(&self, site: Option<usize>, device: usize) -> MutexGuard<'_, Table> {
        let mut table = self.acc.tables[device].lock();
        if table.declared >= self.acc.declared_count.load(Ordering::Acquire) {
            return table;
        }
        let declared = self.acc.declared.lock();
        for (request, initial) in &declared[std::mem::replace(&mut table.declared, declared.len())..] {
            self.declare(&mut table, At { site, device, stream: 0 }, request, initial.as_deref());
        }
        table
    }

    fn lane_at(&self, at: At) -> Lane<'_> {
        self.lane_on(at.device, self.ensure(at.site, "using this queue", self.stream(at.stream)).1)
    }

    /// Whether kernels can use an address as it is.
    fn is_reachable(&self, site: Option<usize>, address: usize) -> bool {
        self.ensure(site, "reaching the data", self.reach(address)).is_some()
    }

    /// As `fail`, where the statement may not be known.
    pub fn refuse(&self, site: Option<usize>, message: String, hint: Option<&str>) -> ! {
        let location = site.map(|site| self.manifest.sites[site].location.clone());
        self.abort(Diagnostic { location, hint: hint.map(String::from), ..Diagnostic::error(Code::Runtime, message) })
    }

    /// As `check`, where the statement may not be known.
    pub fn ensure<T>(&self, site: Option<usize>, what: &str, result: Result<T>) -> T {
        match result {
            Err(error) if !error.is_kernel_fault() => self.refuse(site, format!("{what} failed: {error}"), None),
            _ => self.check(site.unwrap_or_default(), what, result),
        }
    }
}
