//! How many of a kernel's blocks a device holds at once.

use std::collections::BTreeMap;

use parking_lot::RwLock;

use crate::device::{Entry, attribute};
use crate::error::Result;
use crate::state::Runtime;

/// What launches have asked so far, by device, form, threads and shared bytes.
#[derive(Default)]
pub struct Occupancy(RwLock<BTreeMap<(usize, Entry, u32, u32), u32>>);

impl Runtime {
    /// Makes a change of a setting that the sizes of launches may depend on.
    pub fn change_setting(&self, change: impl FnOnce() -> Result<()>) -> Result<()> {
        let changed = change();
        self.occupancy.0.write().clear();
        self.revise();
        changed
    }

    /// On one multiprocessor. A cooperative grid that is sized by this fits in either form of its kernel.
    pub fn resident_blocks(&self, entry: Entry, threads: u32, shared_bytes: u32) -> Result<u32> {
        let blocks = |general| self.device().resident_blocks(Entry { general, ..entry }, threads, shared_bytes);
        match self.manifest.kernels[entry.kernel].cooperative {
            true => Ok(blocks(false)?.min(blocks(true)?)),
            false => blocks(entry.general),
        }
    }

    /// On the whole of the current device.
    pub(super) fn most_resident_blocks(&self, entry: Entry, threads: u32, shared_bytes: u32) -> Result<u32> {
        let key = (self.current_device(), entry, threads, shared_bytes);
        if let Some(&blocks) = self.occupancy.0.read().get(&key) {
            return Ok(blocks);
        }
        let multiprocessors = self.device().attribute(attribute::MULTIPROCESSORS) as u32;
        let blocks = self.resident_blocks(entry, threads, shared_bytes)? * multiprocessors;
        self.occupancy.0.write().insert(key, blocks);
        Ok(blocks)
    }
}
