//! Memory that the program handles by address, as C does.

use super::{Allocation, Freed, Kind, Life};
use crate::error::{Error, Result, require};
use crate::state::Runtime;

impl Runtime {
    /// Notes that no Fortran variable owns a new allocation.
    pub fn bare(&self, address: usize) -> usize {
        self.memory.bare.lock().insert(address);
        address
    }

    /// Frees by an address that the program gives, if an allocation of pinned memory, or of another kind, starts there.
    pub fn free_bare(&self, address: usize, pinned: bool) -> Result<()> {
        let (_, found) = self.find(address).filter(|&(start, _)| start == address).ok_or(Error::INVALID_VALUE)?;
        require(match &found.kind {
            Kind::Pinned(..) => pinned && !self.memory.registered.read().contains_key(&address),
            Kind::Device(_) | Kind::Managed(..) => !pinned,
            Kind::Indirect(data) => !pinned && matches!(data.life, Life::Allocated),
            Kind::Copy(_) => false,
        })?;
        if !self.free(address) {
            self.release(Freed(address, found));
        }
        Ok(())
    }

    pub fn free_all_bare(&self, device: usize) {
        let bare = self.memory.bare.lock().clone();
        for address in bare.into_iter().filter(|&address| self.memory_type(address).1 == Some(device)) {
            self.free(address);
        }
    }

    /// Lets kernels use the pinned memory that an address lies in.
    pub fn map(&self, address: usize) -> Result<()> {
        let (start, found) = self.find(address).filter(|(_, it)| it.kind.is_on_host()).ok_or(Error::INVALID_VALUE)?;
        if let Kind::Pinned(device, false) = found.kind {
            self.register(start, found.bytes, Kind::Pinned(device, true));
        }
        Ok(())
    }

    pub fn pin(&self, address: usize, bytes: usize) -> Result<()> {
        require(address != 0 && bytes != 0)?;
        let end = address.checked_add(bytes).ok_or(Error::INVALID_VALUE)?;
        if self.find(address).is_some() || self.memory.registered.read().range(address..end).next().is_some() {
            return Err(Error::ALREADY_REGISTERED);
        }
        self.device().pin(address, bytes)?;
        let kind = Kind::Pinned(self.current_device(), true);
        self.memory.registered.write().insert(address, Allocation { bytes, kind });
        self.meet(bytes);
        Ok(())
    }

    pub fn unpin(&self, address: usize) -> Result<()> {
        self.memory.registered.write().remove(&address).ok_or(Error::NOT_REGISTERED)?;
        self.revise();
        self.device().unpin(address)
    }
}
