//! The CPU device's memory: allocating, copying and filling it.

use cufo_compiler::manifest::Storage;

use super::Cpu;
use super::arena::{backing, clear};
use super::queues::NodeKind;
use crate::device::{Area, Foreign, Hint, Memory, Rows, Side, Stream};
use crate::error::{Error, Result};

/// From this size on, zeros are left to the system: much of a large array, or of its shadow, may never be used.
const LEAST_CLEARED: usize = 4 << 20;

fn pointer(side: Side) -> *mut u8 {
    (if side.on_device { backing(side.address) } else { side.address }) as _
}

impl Memory for Cpu {
    fn allocate(&self, bytes: usize) -> Result<usize> {
        self.arena.allocate(bytes).ok_or(Error::OUT_OF_MEMORY)
    }

    fn free(&self, address: usize, bytes: usize) {
        self.arena.free(address, bytes);
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<usize> {
        // SAFETY: the size is a multiple of the alignment.
        let address =
            unsafe { libc::aligned_alloc(256, bytes.checked_next_multiple_of(256).ok_or(Error::OUT_OF_MEMORY)?) };
        if address.is_null() { Err(Error::OUT_OF_MEMORY) } else { Ok(address as usize) }
    }

    fn free_pinned(&self, address: usize) {
        // SAFETY: the registry hands back each address of `allocate_pinned` once.
        unsafe { libc::free(address as _) }
    }

    fn pin(&self, _address: usize, _bytes: usize) -> Result<()> {
        Ok(())
    }

    fn unpin(&self, _address: usize) -> Result<()> {
        Ok(())
    }

    fn allocate_managed(&self, _bytes: usize) -> Option<Result<usize>> {
        None
    }

    fn hint(&self, _address: usize, _bytes: usize, _hint: Hint, _stream: Stream) -> Result<()> {
        Ok(())
    }

    fn free_bytes(&self) -> Result<usize> {
        Ok(self.arena.free_bytes())
    }

    fn constant(&self, global: usize, bytes: usize) -> Result<usize> {
        let Storage::Constant(symbol) = &self.code.manifest.globals[global].storage else {
            return Err(Error::INVALID_VALUE);
        };
        self.constant_named(symbol, bytes)
    }

    fn constant_named(&self, symbol: &str, bytes: usize) -> Result<usize> {
        // SAFETY: only the symbol's address is taken.
        let symbol = unsafe { self.code.library.get::<*mut u8>(symbol) }.map_err(|_| Error::INVALID_IMAGE)?;
        let address = self.allocate(bytes)?;
        self.constants.lock().push((self.kernel_address(address), *symbol as usize, bytes));
        Ok(address)
    }

    fn kernel_address(&self, address: usize) -> usize {
        backing(address)
    }

    fn foreign(&self, _address: usize) -> Option<Foreign> {
        None
    }

    fn copy(&self, Rows { to, from, width, height }: Rows, stream: Option<Stream>) -> Result<()> {
        self.submit(stream.unwrap_or(0), NodeKind::Copy, move || {
            let (target, source) = (pointer(to), pointer(from));
            for row in 0..height {
                // SAFETY: the rows lie within the program's data, or it faults as it would on a GPU.
                unsafe { std::ptr::copy(source.add(row * from.pitch), target.add(row * to.pitch), width) };
            }
            Ok(())
        })
    }

    fn fill_area(&self, Area { address, pitch, width, height }: Area, element: &[u8], stream: Stream) -> Result<()> {
        let seed = element.repeat((width / element.len().max(1)).min(4096));
        let may_clear = width >= LEAST_CLEARED && element.iter().all(|&byte| byte == 0);
        self.submit(stream, NodeKind::Fill, move || {
            for row in (0..height).filter(|row| !(may_clear && clear(address + row * pitch, width))) {
                // SAFETY: as in `copy`.
                let target =
                    unsafe { std::slice::from_raw_parts_mut((backing(address) + row * pitch) as *mut u8, width) };
                target.chunks_mut(seed.len().max(1)).for_each(|chunk| chunk.copy_from_slice(&seed[..chunk.len()]));
            }
            Ok(())
        })
    }
}
