//! A device under `--sanitize`: it lists what kernels may reach, and keeps a byte for each byte that says whether it
//! was ever written.
//!
//! Those bytes follow their data in one allocation, so a kernel that runs past an array does not land in the next.
//! Checked launches have ended when they return, so the bytes need no place in the order of any stream.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use ambassador::delegate_to_methods;
use parking_lot::Mutex;

use super::*;
use crate::error::{Error, require};

const ALIGNMENT: usize = 256;

/// The memory of all devices, since one may reach another's.
#[derive(Default)]
pub struct Allocations {
    /// By start: the size, and whether it has a shadow.
    all: BTreeMap<usize, (usize, bool)>,
    /// Goes up with each change.
    pub version: u64,
}

impl Allocations {
    /// Each one's start, its end, and the start of any shadow.
    pub fn iter(&self) -> impl Iterator<Item = (usize, usize, Option<usize>)> {
        self.all
            .iter()
            .map(|(&start, &(bytes, shadowed))| (start, start + bytes, shadowed.then(|| start + padded(bytes))))
    }

    fn change(&mut self, start: usize, entry: Option<(usize, bool)>) -> Option<(usize, bool)> {
        self.version += 1;
        match entry {
            Some(entry) => self.all.insert(start, entry),
            None => self.all.remove(&start),
        }
    }

    /// The shadow of `bytes` at an address, if it has one. They must not run past their allocation.
    fn shadow(&self, address: usize, bytes: usize) -> Result<Option<usize>> {
        let found = self.all.range(..=address).next_back().filter(|&(start, (size, _))| address < start + size);
        let Some((&start, &(size, true))) = found else { return Ok(None) };
        require(address + bytes <= start + size).map(|()| Some(address + padded(size)))
    }
}

fn padded(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of(ALIGNMENT)
}

/// A stream of the checks' own on one device, which disturbs no capture of the program's.
#[derive(Default)]
pub struct Housekeeping(OnceLock<Result<Stream>>);

impl Housekeeping {
    /// Gives the stream some work, and waits for it.
    pub fn run(&self, device: &dyn Device, work: impl FnOnce(Stream) -> Result<()>) -> Result<()> {
        let stream = (*self.0.get_or_init(|| device.create_stream(NON_BLOCKING, 0)))?;
        work(stream).and_then(|()| device.finish_stream(stream, true))
    }

    /// Notes whether an area has values.
    pub fn mark(
        &self,
        device: &dyn Device,
        allocations: &Mutex<Allocations>,
        area: Area,
        is_written: bool,
    ) -> Result<()> {
        let Some(address) = allocations.lock().shadow(area.address, reach(area.pitch, area.width, area.height))? else {
            return Ok(());
        };
        self.run(device, |stream| device.fill_area(Area { address, ..area }, &[is_written.into()], stream))
    }
}

/// The bytes from the start of the first row to the end of the last.
fn reach(pitch: usize, width: usize, height: usize) -> usize {
    height.checked_sub(1).map_or(0, |rows| rows * pitch + width)
}

type Inner = dyn Device;

pub struct Shadowed {
    pub inner: Box<Inner>,
    pub housekeeping: Housekeeping,
    pub allocations: Arc<Mutex<Allocations>>,
}

#[delegate_to_methods]
#[delegate(Device, target_ref = "device", automatic_where_clause = "false")]
#[delegate(Streams, target_ref = "device", automatic_where_clause = "false")]
#[delegate(Graphs, target_ref = "device", automatic_where_clause = "false")]
impl Shadowed {
    fn device(&self) -> &Inner {
        &*self.inner
    }
}

impl Shadowed {
    /// Lists memory that the host may write directly, and that therefore counts as written.
    fn listed(&self, address: usize, bytes: usize) -> usize {
        self.allocations.lock().change(address, Some((bytes, false)));
        address
    }
}

impl Memory for Shadowed {
    fn allocate(&self, bytes: usize) -> Result<usize> {
        let half = bytes.checked_add(ALIGNMENT).map(|_| padded(bytes)).ok_or(Error::OUT_OF_MEMORY)?;
        let address = self.inner.allocate(half.checked_mul(2).ok_or(Error::OUT_OF_MEMORY)?)?;
        self.allocations.lock().change(address, Some((bytes, true)));
        self.housekeeping
            .run(&*self.inner, |stream| self.inner.fill_area(Area::linear(address + half, half), &[0], stream))?;
        Ok(address)
    }

    fn free(&self, address: usize, bytes: usize) {
        let shadowed = self.allocations.lock().change(address, None).filter(|&(_, shadowed)| shadowed);
        self.inner.free(address, shadowed.map_or(bytes, |(bytes, _)| 2 * padded(bytes)));
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<usize> {
        self.inner.allocate_pinned(bytes).map(|address| self.listed(address, bytes))
    }

    fn free_pinned(&self, address: usize) {
        self.allocations.lock().change(address, None);
        self.inner.free_pinned(address);
    }

    fn pin(&self, address: usize, bytes: usize) -> Result<()> {
        self.inner.pin(address, bytes).map(|()| _ = self.listed(address, bytes))
    }

    fn unpin(&self, address: usize) -> Result<()> {
        self.inner.unpin(address).map(|()| _ = self.allocations.lock().change(address, None))
    }

    fn allocate_managed(&self, bytes: usize) -> Option<Result<usize>> {
        Some(self.inner.allocate_managed(bytes)?.map(|address| self.listed(address, bytes)))
    }

    fn hint(&self, address: usize, bytes: usize, hint: Hint, stream: Stream) -> Result<()> {
        self.inner.hint(address, bytes, hint, stream)
    }

    fn free_bytes(&self) -> Result<usize> {
        self.inner.free_bytes()
    }

    fn constant(&self, global: usize, bytes: usize) -> Result<usize> {
        self.inner.constant(global, bytes).map(|address| self.listed(address, bytes))
    }

    fn constant_named(&self, symbol: &str, bytes: usize) -> Result<usize> {
        self.inner.constant_named(symbol, bytes)
    }

    fn kernel_address(&self, address: usize) -> usize {
        self.inner.kernel_address(address)
    }

    fn foreign(&self, address: usize) -> Option<Foreign> {
        self.inner.foreign(address)
    }

    /// A copy on the device hands on what was not written. One in a graph runs unseen, so it counts as writing all.
    fn copy(&self, rows: Rows, stream: Option<Stream>) -> Result<()> {
        let Rows { to, from, width, height } = rows;
        let shadow = |side: Side| {
            let address = self.allocations.lock().shadow(side.address, reach(side.pitch, width, height))?;
            Ok(address.map(|address| Side { address, ..side }))
        };
        let is_recorded = stream.is_some_and(|stream| self.capture(stream).is_ok_and(|it| it != Capture::None));
        match (shadow(to)?, shadow(from)?) {
            (Some(to), Some(from)) if !is_recorded => self
                .housekeeping
                .run(&*self.inner, |stream| self.inner.copy(Rows { to, from, ..rows }, Some(stream)))?,
            _ => self.housekeeping.mark(
                &*self.inner,
                &self.allocations,
                Area { address: to.address, pitch: to.pitch, width, height },
                true,
            )?,
        }
        self.inner.copy(rows, stream)
    }

    fn fill_area(&self, area: Area, element: &[u8], stream: Stream) -> Result<()> {
        self.housekeeping.mark(&*self.inner, &self.allocations, area, true)?;
        self.inner.fill_area(area, element, stream)
    }
}
