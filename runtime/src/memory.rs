//! The program's device, managed and pinned allocations, by address.

use std::collections::BTreeMap;
use std::sync::{Arc, Once};

use cufo_compiler::manifest::Storage;
use cufo_compiler::{Code, Diagnostic, Severity};
use parking_lot::{Mutex, RwLock};

use crate::device::Rows;
use crate::error::{Error, Result};
use crate::report::Report;
use crate::reservation::Reservation;
use crate::state::Runtime;

/// Every allocation starts at a multiple of this, which most of `malloc`'s do not.
const ALIGNMENT: usize = 256;

#[derive(Default)]
pub struct Memory {
    allocations: RwLock<BTreeMap<usize, Allocation>>,
    /// The address that the program has for each global of fixed size.
    globals: RwLock<BTreeMap<usize, usize>>,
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
    Pinned(usize),
    /// With whether it is really pinned memory.
    Managed(usize, bool),
    Indirect(Arc<Indirect>),
}

impl Kind {
    fn is_on_host(&self) -> bool {
        matches!(self, Self::Pinned(_) | Self::Managed(..))
    }
}

/// Data for which the program holds an address that is only reserved, and stands for a device's copy.
struct Indirect {
    life: Life,
    /// The device that was current when it was allocated.
    home: usize,
    reservation: Reservation,
    initial: Mutex<Vec<u8>>,
    copies: Mutex<BTreeMap<usize, usize>>,
}

#[derive(Clone, Copy)]
pub enum Life {
    /// As long as the program's, with a copy on each device that uses it. It may be the global with this index.
    Static(Option<usize>),
    /// Until it is freed, on its home device alone.
    Allocated,
}

/// Where the data at a device address really is.
#[derive(Clone, Copy)]
pub struct Place {
    pub device: usize,
    pub address: usize,
    /// The bounds of the allocation that it lies in.
    pub start: usize,
    pub end: usize,
}

impl Runtime {
    fn register(&self, address: usize, bytes: usize, kind: Kind) -> usize {
        self.memory.allocations.write().insert(address, Allocation { bytes, kind });
        address
    }

    pub fn allocate(&self, bytes: usize) -> Result<usize> {
        Ok(self.register(self.device().allocate(bytes.max(1))?, bytes, Kind::Device(self.current_device())))
    }

    pub fn allocate_pinned(&self, bytes: usize) -> Result<usize> {
        Ok(self.register(self.device().allocate_pinned(bytes.max(1))?, bytes, Kind::Pinned(self.current_device())))
    }

    pub fn allocate_managed(&self, bytes: usize, global: Option<usize>) -> Result<usize> {
        let (device, size) = (self.device(), bytes.max(1));
        let real = device.allocate_managed(size);
        if real.is_none() && !device.info().emulated {
            static NOTICE: Once = Once::new();
            let message = "managed data is kept in pinned host memory on this worker, so kernels reach it slowly";
            NOTICE.call_once(|| {
                self.report(&Report::Diagnostic(Diagnostic::new(Severity::Note, Code::Runtime, message)))
            });
        }
        let address = real.unwrap_or_else(|| device.allocate_pinned(size))?;
        self.memory.globals.write().extend(global.map(|global| (global, address)));
        Ok(self.register(address, bytes, Kind::Managed(self.current_device(), real.is_none())))
    }

    /// Whether managed data is really pinned; `None` for any other address.
    pub fn managed_as_pinned(&self, address: usize) -> Option<bool> {
        match self.memory.find(address)?.1.kind {
            Kind::Managed(_, pinned) => Some(pinned),
            _ => None,
        }
    }

    /// As `place`, and managed memory too.
    pub fn reach(&self, address: usize) -> Result<Option<Place>> {
        match self.memory.find(address) {
            Some((start, Allocation { bytes, kind: Kind::Managed(device, _) })) => {
                Ok(Some(Place { device, address, start, end: start + bytes }))
            }
            _ => self.place(address),
        }
    }

    /// If `staged`, the host may store into the data until `send_staged`.
    pub fn allocate_indirect(&self, bytes: usize, life: Life, staged: bool) -> Result<usize> {
        let reservation = Reservation::new(bytes + 1, staged).ok_or(Error::OUT_OF_MEMORY)?;
        let (address, home) = (reservation.address(), self.current_device());
        let data = Indirect { life, home, reservation, initial: Mutex::default(), copies: Mutex::default() };
        // Made now, the first copy does not count towards whatever the program times first.
        self.copy_of(&data, bytes)?;
        if let Life::Static(Some(global)) = life {
            self.memory.globals.write().insert(global, address);
        }
        Ok(self.register(address, bytes, Kind::Indirect(Arc::new(data))))
    }

    /// Every element has the same default values, but its size is not known here, so all are sent.
    pub fn send_staged(&self, address: usize) -> Result<()> {
        let Some((_, Allocation { bytes, kind: Kind::Indirect(data) })) = self.memory.find(address) else {
            return Err(Error::INVALID_VALUE);
        };
        self.set_initial(address, data.reservation.close(bytes))?;
        if let Life::Allocated = data.life {
            *data.initial.lock() = Vec::new();
        }
        Ok(())
    }

    fn is_constant(&self, global: usize) -> bool {
        matches!(self.manifest.globals[global].storage, Storage::Constant(_))
    }

    /// Gives the current device its constant data, which kernels reach without being passed it.
    pub fn place_constants(&self) -> Result<()> {
        let mut constants = (0..self.manifest.globals.len()).filter(|&global| self.is_constant(global));
        constants.try_for_each(|global| self.place(self.global_address(global)).map(drop))
    }

    pub fn global_address(&self, global: usize) -> usize {
        self.memory.globals.read().get(&global).copied().unwrap_or(0)
    }

    /// Sets what each device's copy of static data starts with: all its bytes, or one element's.
    pub fn set_initial(&self, address: usize, initial: Vec<u8>) -> Result<()> {
        let Some((_, Allocation { bytes, kind: Kind::Indirect(data) })) = self.memory.find(address) else {
            return Err(Error::INVALID_VALUE);
        };
        *data.initial.lock() = initial;
        self.initialise(&data, self.copy_of(&data, bytes)?, bytes)
    }

    /// The size of the allocation that starts at `address`, and whether it is host memory.
    pub fn allocation_at(&self, address: usize) -> Option<(usize, bool)> {
        let allocations = address.is_multiple_of(ALIGNMENT).then(|| self.memory.allocations.read())?;
        allocations.get(&address).map(|allocation| (allocation.bytes, allocation.kind.is_on_host()))
    }

    /// Frees the allocation that starts at `address`, and says whether there was one.
    pub fn free(&self, address: usize) -> bool {
        let Some(Allocation { bytes, kind }) =
            self.allocation_at(address).and_then(|_| self.memory.allocations.write().remove(&address))
        else {
            return false;
        };
        match kind {
            Kind::Device(device) | Kind::Managed(device, false) => self.devices[device].free(address, bytes),
            Kind::Pinned(device) | Kind::Managed(device, true) => self.devices[device].free_pinned(address),
            Kind::Indirect(data) => {
                data.copies.lock().iter().for_each(|(&device, &copy)| self.devices[device].free(copy, bytes))
            }
        }
        true
    }

    /// `None` for host memory.
    pub fn place(&self, address: usize) -> Result<Option<Place>> {
        let Some((start, Allocation { bytes, kind })) = self.memory.find(address) else { return Ok(None) };
        let (device, real) = match kind {
            Kind::Pinned(_) | Kind::Managed(..) => return Ok(None),
            Kind::Device(device) => (device, start),
            Kind::Indirect(data) => match data.life {
                Life::Static(_) => (self.current_device(), self.copy_of(&data, bytes)?),
                Life::Allocated => (data.home, data.copies.lock()[&data.home]),
            },
        };
        Ok(Some(Place { device, address: real + (address - start), start: real, end: real + bytes }))
    }

    fn copy_of(&self, data: &Indirect, bytes: usize) -> Result<usize> {
        let (mut copies, device) = (data.copies.lock(), self.device());
        if let Some(&address) = copies.get(&self.current_device()) {
            return Ok(address);
        }
        let address = match data.life {
            Life::Static(Some(global)) if self.is_constant(global) => device.constant(global, bytes)?,
            _ => device.allocate(bytes.max(1))?,
        };
        self.initialise(data, address, bytes)?;
        copies.insert(self.current_device(), address);
        Ok(address)
    }

    fn initialise(&self, data: &Indirect, address: usize, bytes: usize) -> Result<()> {
        let device = self.device();
        match &data.initial.lock()[..] {
            _ if bytes == 0 => {}
            // Programs count on static data starting at zero, as it does on the host.
            [] => device.fill(address, &[0], bytes)?,
            all if all.len() >= bytes => {
                device.copy(Rows::linear((address, true), (all.as_ptr() as usize, false), bytes), None)?;
            }
            element => device.fill(address, element, bytes / element.len())?,
        }
        // The first use may be on a stream that does not wait for the default one.
        device.finish_stream(0, true)
    }
}

impl Memory {
    fn find(&self, address: usize) -> Option<(usize, Allocation)> {
        containing(&self.allocations.read(), address).map(|(start, allocation)| (start, allocation.clone()))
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
