//! The memory of an emulated device.
//!
//! The program sees addresses that it cannot touch, as on a GPU. The data lies at a fixed distance
//! from them, and only kernels and copies are given those addresses.
#![allow(unsafe_code, reason = "changes the protection of its own mappings")]

use std::io;

use memmap2::{MmapMut, MmapOptions, UncheckedAdvice};
use parking_lot::{Mutex, RwLock};
use range_alloc::RangeAllocator;

const ALIGNMENT: usize = 256;
/// A multiple of every page size in use.
const PAGE: usize = 64 << 10;

/// The start and size of each arena's visible half, so that any device can reach any other's data.
static ARENAS: RwLock<Vec<(usize, usize)>> = RwLock::new(Vec::new());

pub struct Arena {
    /// The visible half, then the half that holds the data.
    mapping: MmapMut,
    ranges: Mutex<RangeAllocator<usize>>,
}

/// Where the data behind a device address is. Any other address stands for itself.
pub extern "C" fn backing(address: usize) -> usize {
    ARENAS
        .read()
        .iter()
        .find(|&&(start, size)| (start..start + size).contains(&address))
        .map_or(address, |(_, size)| address + size)
}

/// Makes an arena's data zero, and gives its whole pages back instead of touching them. Returns whether it did.
pub fn clear(address: usize, bytes: usize) -> bool {
    let start = backing(address);
    let (first_page, last_page) = (start.next_multiple_of(PAGE), (start + bytes) / PAGE * PAGE);
    if start == address || first_page >= last_page || backing(address + bytes - 1) != start + bytes - 1 {
        return false;
    }
    // SAFETY: the bytes are in a private mapping of ours, whose pages are zero once they have been given back.
    unsafe {
        std::ptr::write_bytes(start as *mut u8, 0, first_page - start);
        std::ptr::write_bytes(last_page as *mut u8, 0, start + bytes - last_page);
        libc::madvise(first_page as _, last_page - first_page, libc::MADV_DONTNEED) == 0
    }
}

impl Arena {
    pub fn new(bytes: usize) -> io::Result<Self> {
        let size = bytes.next_multiple_of(PAGE);
        let mut mapping = MmapOptions::new().len(2 * size).no_reserve_swap().map_anon()?;
        // SAFETY: the range is the first half of our own mapping, which nothing reads through a reference.
        if unsafe { libc::mprotect(mapping.as_mut_ptr().cast(), size, libc::PROT_NONE) } != 0 {
            return Err(io::Error::last_os_error());
        }
        ARENAS.write().push((mapping.as_ptr() as usize, size));
        Ok(Self { mapping, ranges: Mutex::new(RangeAllocator::new(0..size)) })
    }

    pub fn allocate(&self, bytes: usize) -> Option<usize> {
        let range = self.ranges.lock().allocate_range(bytes.max(1).checked_next_multiple_of(ALIGNMENT)?).ok()?;
        Some(self.mapping.as_ptr() as usize + range.start)
    }

    pub fn free(&self, address: usize, bytes: usize) {
        let start = address - self.mapping.as_ptr() as usize;
        let end = start + bytes.max(1).next_multiple_of(ALIGNMENT);
        let (first_page, last_page) = (start.next_multiple_of(PAGE), end / PAGE * PAGE);
        if first_page < last_page {
            let offset = self.mapping.len() / 2 + first_page;
            // SAFETY: the pages belong to the freed data alone. Giving them back is only a saving.
            let _ = unsafe {
                self.mapping.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, last_page - first_page)
            };
        }
        self.ranges.lock().free_range(start..end);
    }

    pub fn free_bytes(&self) -> usize {
        self.ranges.lock().total_available()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clearing_reaches_exactly_its_bytes() {
        let (mut arena, bytes) = (Arena::new(8 * PAGE).unwrap(), 3 * PAGE);
        let address = arena.allocate(8 * PAGE).unwrap();
        arena.mapping[8 * PAGE..].fill(1);
        assert!(clear(address + 5, bytes) && !clear(address + 6 * PAGE, bytes));
        let data = arena.mapping[8 * PAGE..].iter().enumerate();
        assert!(data.filter(|&(_, &byte)| byte == 0).map(|(at, _)| at).eq(5..5 + bytes));
    }
}
