//! The program's device, managed and pinned allocations, by address.

mod bare;
mod indirect;
mod pool;
mod reservation;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once};

use cufo_compiler::{Code, Diagnostic, Severity};
use parking_lot::{Mutex, RwLock};

use self::indirect::Indirect;
pub use self::indirect::Life;
use self::pool::Pool;
use crate::device::Foreign;
use crate::error::Result;
use crate::report::Report;
use crate::state::Runtime;

/// Every allocation starts at a multiple of this, which most of `malloc`'s do not.
const ALIGNMENT: usize = 256;

#[derive(Default)]
pub struct Memory {
    allocations: RwLock<BTreeMap<usize, Allocation>>,
    /// The program's own memory that it has had pinned, and still frees itself.
    registered: RwLock<BTreeMap<usize, Allocation>>,
    /// The allocations that the program holds as bare addresses, which no Fortran variable owns.
    bare: Mutex<BTreeSet<usize>>,
    /// The address that the program has for each global of fixed size.
    globals: RwLock<BTreeMap<usize, usize>>,
    /// The size of the largest allocation so far.
    pub most_bytes: AtomicUsize,
    /// By device.
    pools: Vec<Mutex<Pool>>,
}

#[derive(Clone)]
struct Allocation {
    bytes: usize,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    /// On the device with this index.
    Device(usize),
    /// With whether the program has said that kernels use it.
    Pinned(usize, bool),
    /// With whether it is really pinned memory.
    Managed(usize, bool),
    Indirect(Arc<Indirect>),
    /// One device's copy of indirect data, and freed with it.
    Copy(usize),
}

/// An allocation that the program no longer has, with its address.
pub struct Freed(usize, Allocation);

/// `cudaMemoryType`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(i32)]
pub enum MemoryType {
    Unregistered,
    Host,
    Device,
    Managed,
}

impl Kind {
    fn is_on_host(&self) -> bool {
        matches!(self, Self::Pinned(..) | Self::Managed(..))
    }
}

/// Where the data at a device address really is.
#[derive(Clone, Copy, PartialEq)]
pub struct Place {
    pub device: usize,
    pub address: usize,
    /// The bounds of the allocation that it lies in.
    pub start: usize,
    pub end: usize,
}

impl Runtime {
    /// Launches must reckon with memory of this size.
    fn meet(&self, bytes: usize) {
        self.memory.most_bytes.fetch_max(bytes, Ordering::Relaxed);
        self.revise();
    }

    fn register(&self, address: usize, bytes: usize, kind: Kind) -> usize {
        self.memory.allocations.write().insert(address, Allocation { bytes, kind });
        self.meet(bytes);
        address
    }

    pub fn allocate(&self, bytes: usize) -> Result<usize> {
        let index = self.current_device();
        Ok(self.register(self.obtain(index, bytes)?, bytes, Kind::Device(index)))
    }

    pub fn allocate_pinned(&self, bytes: usize) -> Result<usize> {
        let address = self.device().allocate_pinned(bytes.max(1))?;
        Ok(self.register(address, bytes, Kind::Pinned(self.current_device(), false)))
    }

    pub fn allocate_managed(&self, bytes: usize, global: Option<usize>) -> Result<usize> {
        let (device, size) = (self.device(), bytes.max(1));
        let real = self.with_room(self.current_device(), || device.allocate_managed(size).transpose())?;
        if real.is_none() && !device.info().emulated {
            static NOTICE: Once = Once::new();
            let message = "managed data is kept in pinned host memory on this worker, so kernels reach it slowly";
            NOTICE.call_once(|| {
                self.report(&Report::Diagnostic(Diagnostic::new(Severity::Note, Code::Runtime, message)))
            });
        }
        let address = real.map_or_else(|| device.allocate_pinned(size), Ok)?;
        self.memory.globals.write().extend(global.map(|global| (global, address)));
        Ok(self.register(address, bytes, Kind::Managed(self.current_device(), real.is_none())))
    }

    /// The allocation that an address lies in, whoever made it, with its start.
    fn find(&self, address: usize) -> Option<(usize, Allocation)> {
        let known = |all: &RwLock<_>| containing(&all.read(), address).map(|(start, found)| (start, found.clone()));
        known(&self.memory.allocations).or_else(|| known(&self.memory.registered)).or_else(|| {
            let Foreign { start, bytes, device, on_host, managed } =
                self.device().foreign(address).filter(|it| !self.is_pooled(it.device, it.start))?;
            // Its owner may free it at any time, unseen.
            self.meet(bytes);
            let kind = match (managed, on_host) {
                (true, _) => Kind::Managed(device, false),
                (_, true) => Kind::Pinned(device, true),
                _ => Kind::Device(device),
            };
            Some((start, Allocation { bytes, kind }))
        })
    }

    /// Whether managed data is really pinned; `None` for any other address.
    pub fn managed_as_pinned(&self, address: usize) -> Option<bool> {
        match self.find(address)?.1.kind {
            Kind::Managed(_, pinned) => Some(pinned),
            _ => None,
        }
    }

    /// What kind of memory an address is in, and which device has it.
    pub fn memory_type(&self, address: usize) -> (MemoryType, Option<usize>) {
        match self.find(address).map(|(_, allocation)| allocation.kind) {
            None => (MemoryType::Unregistered, None),
            Some(Kind::Pinned(device, _)) => (MemoryType::Host, Some(device)),
            Some(Kind::Managed(device, _)) => (MemoryType::Managed, Some(device)),
            Some(Kind::Device(device) | Kind::Copy(device)) => (MemoryType::Device, Some(device)),
            Some(Kind::Indirect(data)) => (MemoryType::Device, Some(self.device_of(&data))),
        }
    }

    /// `None` for memory that the host can use.
    pub fn place(&self, address: usize) -> Result<Option<Place>> {
        Ok(self.place_of(address)?.filter(|&(_, on_host)| !on_host).map(|(place, _)| place))
    }

    /// `None` for memory that kernels cannot use.
    pub fn reach(&self, address: usize) -> Result<Option<Place>> {
        Ok(self.place_of(address)?.map(|(place, _)| place))
    }

    /// As `reach`, with whether the host can use the memory too.
    pub fn place_of(&self, address: usize) -> Result<Option<(Place, bool)>> {
        let Some((start, Allocation { bytes, kind })) = self.find(address) else { return Ok(None) };
        let (device, real) = match &kind {
            Kind::Pinned(_, false) => return Ok(None),
            Kind::Device(device) | Kind::Copy(device) | Kind::Pinned(device, _) | Kind::Managed(device, _) => {
                (*device, start)
            }
            Kind::Indirect(data) => (self.device_of(data), self.copy_of(data, bytes)?),
        };
        let place = Place { device, address: real + (address - start), start: real, end: real + bytes };
        Ok(Some((place, kind.is_on_host())))
    }

    /// The size of the allocation that starts at `address`, and whether it is host memory.
    pub fn allocation_at(&self, address: usize) -> Option<(usize, bool)> {
        let allocations = address.is_multiple_of(ALIGNMENT).then(|| self.memory.allocations.read())?;
        let allocation = allocations.get(&address).filter(|allocation| !matches!(allocation.kind, Kind::Copy(_)))?;
        Some((allocation.bytes, allocation.kind.is_on_host()))
    }

    /// Frees the allocation that starts at `address`, and says whether there was one.
    pub fn free(&self, address: usize) -> bool {
        self.withdraw(address, |freed| self.release(freed))
    }

    /// The same without the wait, for device memory that no work uses any more.
    pub fn free_idle(&self, address: usize) {
        self.withdraw(address, |freed| match freed.1.kind {
            Kind::Device(device) => self.recycle(device, address, freed.1.bytes),
            _ => self.release(freed),
        });
    }

    fn withdraw(&self, address: usize, release: impl FnOnce(Freed)) -> bool {
        let Some(allocation) =
            self.allocation_at(address).and_then(|_| self.memory.allocations.write().remove(&address))
        else {
            return false;
        };
        self.revise();
        self.memory.bare.lock().remove(&address);
        self.untie_stream(address);
        if let Some(freed) = self.keep_for_graphs(Freed(address, allocation)) {
            release(freed);
        }
        true
    }

    pub fn release(&self, Freed(address, Allocation { bytes, kind }): Freed) {
        match kind {
            Kind::Device(device) | Kind::Copy(device) | Kind::Managed(device, false) => {
                self.relinquish(device, address, bytes)
            }
            Kind::Pinned(device, _) | Kind::Managed(device, true) => self.devices[device].free_pinned(address),
            Kind::Indirect(data) => {
                for (device, copy) in std::mem::take(&mut *data.copies.lock()) {
                    self.memory.allocations.write().remove(&copy);
                    self.revise();
                    self.untie_stream(copy);
                    self.relinquish(device, copy, bytes);
                }
            }
        }
    }
}

impl Freed {
    /// For memory that was obtained, and never registered.
    pub fn on_device(index: usize, address: usize, bytes: usize) -> Self {
        Self(address, Allocation { bytes, kind: Kind::Device(index) })
    }
}

impl Memory {
    pub fn new(devices: usize) -> Self {
        Self { pools: (0..devices).map(|_| Mutex::default()).collect(), ..Self::default() }
    }

    /// Whether an address is device data. It neither waits nor allocates, so a signal handler may ask.
    pub fn is_device_address(&self, address: usize) -> bool {
        let on_device = |allocations: &BTreeMap<_, _>| {
            containing(allocations, address).is_some_and(|(_, found)| !found.kind.is_on_host())
        };
        self.allocations.try_read().is_some_and(|allocations| on_device(&allocations))
    }
}

fn containing(allocations: &BTreeMap<usize, Allocation>, address: usize) -> Option<(usize, &Allocation)> {
    let (&start, allocation) = allocations.range(..=address).next_back()?;
    (address < start + allocation.bytes.max(1)).then_some((start, allocation))
}
