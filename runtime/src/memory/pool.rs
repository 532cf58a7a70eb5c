//! Device memory that has been freed, and is kept for the next allocation of its size.
//!
//! Each block is an allocation of the driver's, so peers and other code in the process see it as they would any other.

use std::collections::BTreeMap;

use cufo_compiler::manifest::Checking;

use super::ALIGNMENT;
use crate::error::{Error, Result};
use crate::state::Runtime;

/// Code with its own CUDA runtime cannot ask for idle blocks, so they take at most this part of what is not in use.
const SHARE: usize = 16;
const MOST_IDLE: usize = 256;
/// A block serves a request that is smaller by up to an eighth, and by up to this, which the driver rounds to anyway.
const MOST_SLACK: usize = 2 << 20;

#[derive(Default)]
pub struct Pool {
    /// Of the blocks in use and the idle ones, by address.
    sizes: BTreeMap<usize, usize>,
    /// Addresses and sizes, oldest first.
    idle: Vec<(usize, usize)>,
    used_bytes: usize,
    idle_bytes: usize,
}

impl Pool {
    fn take(&mut self, bytes: usize) -> Option<usize> {
        let sizes = bytes..=bytes.saturating_add((bytes / 8).min(MOST_SLACK));
        let fitting = self.idle.iter().enumerate().rev().filter(|(_, (_, size))| sizes.contains(size));
        let (address, size) = self.idle.remove(fitting.min_by_key(|(_, (_, size))| size)?.0);
        self.idle_bytes -= size;
        self.used_bytes += size;
        Some(address)
    }

    fn add(&mut self, address: usize, bytes: usize) {
        // Other code may have freed a block itself.
        self.remove(address);
        self.sizes.insert(address, bytes);
        self.used_bytes += bytes;
    }

    /// Forgets a block in use, and gives its size.
    fn remove(&mut self, address: usize) -> usize {
        let size = self.sizes.remove(&address).unwrap_or(0);
        self.used_bytes -= size;
        size
    }

    fn most_bytes(&self, memory_bytes: usize) -> usize {
        memory_bytes.saturating_sub(self.used_bytes) / SHARE
    }

    fn put(&mut self, address: usize, memory_bytes: usize) {
        let size = self.sizes[&address];
        self.used_bytes -= size;
        self.idle_bytes += size;
        // What can never stay goes first.
        let place = if size > self.most_bytes(memory_bytes) { 0 } else { self.idle.len() };
        self.idle.insert(place, (address, size));
    }

    /// Gives up the oldest idle block, if they are too many for a device of this size.
    fn excess(&mut self, memory_bytes: usize) -> Option<(usize, usize)> {
        (self.idle_bytes > self.most_bytes(memory_bytes) || self.idle.len() > MOST_IDLE).then(|| {
            let (address, size) = self.idle.remove(0);
            self.sizes.remove(&address);
            self.idle_bytes -= size;
            (address, size)
        })
    }
}

impl Runtime {
    fn memory_bytes(&self, index: usize) -> usize {
        self.devices[index].info().memory_bytes as usize
    }

    /// Memory of a device, which the program does not know of until it is registered.
    pub fn obtain(&self, index: usize, bytes: usize) -> Result<usize> {
        let (device, pool) = (&self.devices[index], &self.memory.pools[index]);
        // `--sanitize` must see each allocation, and after a fault each must fail.
        if self.manifest.checking == Checking::Everything || self.has_seen_fault() {
            return device.allocate(bytes.max(1));
        }
        let bytes = bytes.max(1).checked_next_multiple_of(ALIGNMENT).ok_or(Error::OUT_OF_MEMORY)?;
        if let Some(address) = pool.lock().take(bytes) {
            return Ok(address);
        }
        let address = self.with_room(index, || device.allocate(bytes))?;
        pool.lock().add(address, bytes);
        self.trim_pool(index, self.memory_bytes(index));
        Ok(address)
    }

    /// Frees device memory that no work uses any more.
    pub fn recycle(&self, index: usize, address: usize, bytes: usize) {
        if !self.is_pooled(index, address) {
            return self.devices[index].free(address, bytes);
        }
        self.memory.pools[index].lock().put(address, self.memory_bytes(index));
        self.trim_pool(index, self.memory_bytes(index));
    }

    /// Frees device memory. As the driver would, it first waits for all work that could use it.
    pub(super) fn relinquish(&self, index: usize, address: usize, bytes: usize) {
        let wait = || self.users_of(index).into_iter().chain([index]).try_for_each(|user| self.synchronize(user));
        if !self.is_pooled(index, address) || self.outside_captures(wait) == Some(Ok(())) {
            return self.recycle(index, address, bytes);
        }
        // A fault is for the next call to report, which the pool must not hide.
        let size = self.memory.pools[index].lock().remove(address);
        self.devices[index].free(address, size);
        self.empty_pool(index);
    }

    /// Whether a block starts here, idle or not.
    pub(super) fn is_pooled(&self, index: usize, address: usize) -> bool {
        self.memory.pools.get(index).is_some_and(|pool| pool.lock().sizes.contains_key(&address))
    }

    fn trim_pool(&self, index: usize, memory_bytes: usize) -> bool {
        let excess = std::iter::from_fn(|| self.memory.pools[index].lock().excess(memory_bytes));
        excess.map(|(address, size)| self.devices[index].free(address, size)).count() > 0
    }

    /// Says whether it had anything.
    pub fn empty_pool(&self, index: usize) -> bool {
        self.trim_pool(index, 0)
    }

    /// Makes a second attempt if the first lacked memory, and the pool had some.
    pub fn with_room<T>(&self, index: usize, attempt: impl Fn() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(Error::OUT_OF_MEMORY) if self.empty_pool(index) => attempt(),
            outcome => outcome,
        }
    }

    /// The program may go on to ask for all of it.
    pub fn free_bytes(&self, index: usize) -> Result<usize> {
        self.empty_pool(index);
        self.devices[index].free_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MEMORY: usize = 16 << 30;

    /// The addresses are the indices. Gives those that did not stay, too.
    fn freed(sizes: &[usize]) -> (Pool, Vec<usize>) {
        let (mut pool, mut gone) = (Pool::default(), Vec::new());
        for (address, &size) in sizes.iter().enumerate() {
            pool.add(address, size);
            pool.put(address, MEMORY);
            gone.extend(std::iter::from_fn(|| pool.excess(MEMORY)).map(|(address, _)| address));
        }
        (pool, gone)
    }

    #[test]
    fn a_request_gets_the_closest_block_and_wastes_little() {
        let (mut pool, _) = freed(&[2304, 2048, 2560, 100 << 20]);
        let taken = [2048, 2048, 2048, 2816, (98 << 20) - 256, 98 << 20].map(|bytes| pool.take(bytes));
        assert_eq!(taken, [Some(1), Some(0), None, None, None, Some(3)]);
    }

    #[test]
    fn idle_blocks_are_bounded_by_number_and_by_the_memory_left() {
        assert_eq!(freed(&[256; MOST_IDLE + 2]).1, [0, 1]);
        assert_eq!(freed(&[256, (1 << 30) + 256, 512]).1, [1]);
        let (mut pool, gone) = freed(&[512 << 20, 512 << 20, 256]);
        assert_eq!((gone, pool.excess(MEMORY)), (vec![0], None));
        pool.add(9, 15 << 30);
        assert_eq!([pool.excess(MEMORY), pool.excess(MEMORY)], [Some((1, 512 << 20)), None]);
    }
}
