//! Static device data, which has a copy on each device, and data that the host gives its first values.

use std::collections::BTreeMap;
use std::sync::Arc;

use cufo_compiler::manifest::Storage;
use parking_lot::Mutex;

use super::reservation::Reservation;
use super::{Allocation, Kind};
use crate::device::Rows;
use crate::error::{Error, Result};
use crate::state::Runtime;

/// Data for which the program holds an address that stands for the current device's copy.
pub struct Indirect {
    pub life: Life,
    /// The device that was current when it was allocated.
    home: usize,
    /// `None` if that address is the only copy's own.
    reservation: Option<Reservation>,
    initial: Mutex<Vec<u8>>,
    pub copies: Mutex<BTreeMap<usize, usize>>,
}

#[derive(Clone, Copy)]
pub enum Life {
    /// As long as the program's, with a copy on each device that uses it. It may be the global with this index.
    Static(Option<usize>),
    /// Until it is freed, on its home device alone.
    Allocated,
}

impl Runtime {
    /// If `staged`, the host may store into the data until `send_staged`.
    pub fn allocate_indirect(&self, bytes: usize, life: Life, staged: bool) -> Result<usize> {
        // Where it can, the program gets an address that also means something within a kernel.
        let reservation = match staged || bytes == 0 || self.devices.len() > 1 {
            true => Some(Reservation::new(bytes + 1, staged).ok_or(Error::OUT_OF_MEMORY)?),
            false => None,
        };
        let home = self.current_device();
        let data = Indirect { life, home, reservation, initial: Mutex::default(), copies: Mutex::default() };
        // Made now, the first copy does not count towards whatever the program times first.
        let copy = self.copy_of(&data, bytes)?;
        let address = data.reservation.as_ref().map_or(copy, Reservation::address);
        if let Life::Static(Some(global)) = life {
            self.memory.globals.write().insert(global, address);
        }
        Ok(self.register(address, bytes, Kind::Indirect(Arc::new(data))))
    }

    /// Every element has the same default values, but its size is not known here, so all are sent.
    pub fn send_staged(&self, address: usize) -> Result<()> {
        let Some((_, Allocation { bytes, kind: Kind::Indirect(data) })) = self.find(address) else {
            return Err(Error::INVALID_VALUE);
        };
        self.set_initial(address, data.reservation.as_ref().ok_or(Error::INVALID_VALUE)?.close(bytes))?;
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
        let Some((_, Allocation { bytes, kind: Kind::Indirect(data) })) = self.find(address) else {
            return Err(Error::INVALID_VALUE);
        };
        *data.initial.lock() = initial;
        self.initialise(&data, self.copy_of(&data, bytes)?, bytes)
    }

    pub(super) fn device_of(&self, data: &Indirect) -> usize {
        match data.life {
            Life::Static(_) => self.current_device(),
            Life::Allocated => data.home,
        }
    }

    pub(super) fn copy_of(&self, data: &Indirect, bytes: usize) -> Result<usize> {
        let (mut copies, index, device) = (data.copies.lock(), self.device_of(data), self.device());
        if let Some(&address) = copies.get(&index) {
            return Ok(address);
        }
        let address = match data.life {
            Life::Static(Some(global)) if self.is_constant(global) => device.constant(global, bytes)?,
            _ => self.obtain(index, bytes)?,
        };
        self.initialise(data, address, bytes)?;
        copies.insert(index, address);
        Ok(if bytes == 0 { address } else { self.register(address, bytes, Kind::Copy(index)) })
    }

    fn initialise(&self, data: &Indirect, address: usize, bytes: usize) -> Result<()> {
        let device = self.device();
        match &data.initial.lock()[..] {
            _ if bytes == 0 => {}
            // Programs count on static data starting at zero, as it does on the host.
            [] => {
                device.fill(address, &[0], bytes)?;
                // With nvfortran only a module's does.
                self.presume(matches!(data.life, Life::Static(Some(_))), address, bytes)?;
            }
            all if all.len() >= bytes => {
                device.copy(Rows::linear((address, true), (all.as_ptr() as usize, false), bytes), None)?;
            }
            element => device.fill(address, element, bytes / element.len())?,
        }
        // The first use may be on a stream that does not wait for the default one.
        device.finish_stream(0, true)
    }
}
