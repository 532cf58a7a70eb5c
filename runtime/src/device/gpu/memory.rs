//! A GPU's memory: allocating, copying and filling it.

use std::ffi::CString;

use cudarc::driver::sys::{self, CUmemorytype, CUpointer_attribute};
use cufo_compiler::manifest::Storage;

use super::{Gpu, Numbered};
use crate::Managed;
use crate::device::{Area, Capture, Device, Foreign, Graphs, Hint, Memory, Planes, Rows, Side, Stream};
use crate::error::{Error, Result};

/// The bytes of a long pattern that are written directly, before copies double them.
const SEED_BYTES: usize = 64 << 10;

fn memory_type(side: Side) -> CUmemorytype {
    if side.on_device { CUmemorytype::CU_MEMORYTYPE_DEVICE } else { CUmemorytype::CU_MEMORYTYPE_HOST }
}

impl Gpu {
    /// Fills one row with an element that the driver cannot repeat by itself.
    fn fill_row(&self, address: usize, bytes: usize, element: &[u8], stream: Stream) -> Result<()> {
        let count = (bytes / element.len()).min(SEED_BYTES.div_ceil(element.len()));
        let (words, rest) = element.as_chunks();
        if rest.is_empty() && words.len() <= 4 && address.is_multiple_of(4) {
            for (index, &word) in words.iter().enumerate() {
                let (column, word) = (address + 4 * index, u32::from_ne_bytes(word));
                driver!(cuMemsetD2D32Async(column as _, element.len(), word, 1, count, stream as _))?;
            }
        } else if self.capture(stream)? == Capture::None {
            // The driver has read pageable memory when it returns, but a graph would read it later.
            let seed = element.repeat(count);
            self.copy(Rows::linear((address, true), (seed.as_ptr() as usize, false), seed.len()), Some(stream))?;
        } else {
            return Err(Error::CAPTURE_UNSUPPORTED);
        }
        doublings(count * element.len(), bytes).try_for_each(|(filled, more)| {
            self.copy(Rows::linear((address + filled, true), (address, true), more), Some(stream))
        })
    }
}

/// The steps that take `start` filled units to `total`: how many are filled, and how many to copy.
fn doublings(start: usize, total: usize) -> impl Iterator<Item = (usize, usize)> {
    let filled = std::iter::successors(Some(start), |filled| Some(2 * filled));
    filled.take_while(move |&filled| filled < total).map(move |filled| (filled, filled.min(total - filled)))
}

impl Memory for Gpu {
    fn allocate(&self, bytes: usize) -> Result<usize> {
        self.enter()?;
        query!(cuMemAlloc_v2(bytes)).map(|address| address as usize)
    }

    fn free(&self, address: usize, _bytes: usize) {
        self.managed_bytes.lock().remove(&address);
        // A failure here is an earlier kernel's, and the next call that can report it will.
        let _ = self.enter().and_then(|()| driver!(cuMemFree_v2(address as _)));
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<usize> {
        self.enter()?;
        query!(cuMemHostAlloc(bytes, sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP))
            .map(|address| address as usize)
    }

    fn free_pinned(&self, address: usize) {
        let _ = self.enter().and_then(|()| driver!(cuMemFreeHost(address as _)));
    }

    fn pin(&self, address: usize, bytes: usize) -> Result<()> {
        self.enter()?;
        let flags = sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
        driver!(cuMemHostRegister_v2(address as _, bytes, flags))
    }

    fn unpin(&self, address: usize) -> Result<()> {
        self.enter()?;
        driver!(cuMemHostUnregister(address as _))
    }

    fn allocate_managed(&self, bytes: usize) -> Option<Result<usize>> {
        let global = sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32;
        // Pages take no room until they are touched, so what was handed out is counted here.
        // Asking for more than the GPU has can hang it for everybody.
        (self.managed == Managed::Migrating).then(|| {
            let mut managed = self.managed_bytes.lock();
            if bytes.saturating_add(managed.values().sum()) > self.free_bytes()? {
                return Err(Error::OUT_OF_MEMORY);
            }
            let address = query!(cuMemAllocManaged(bytes, global))? as usize;
            managed.insert(address, bytes);
            Ok(address)
        })
    }

    fn hint(&self, address: usize, bytes: usize, hint: Hint, stream: Stream) -> Result<()> {
        self.enter()?;
        let (address, stream) = (address as _, stream as _);
        match hint {
            Hint::Prefetch { device } => driver!(cuMemPrefetchAsync(address, bytes, device, stream)),
            Hint::Advise { advice, device } => {
                driver!(cuMemAdvise(address, bytes, sys::CUmem_advise::numbered(advice)?, device))
            }
            Hint::Attach { flags } => driver!(cuStreamAttachMemAsync(stream, address, bytes, flags)),
        }
    }

    fn free_bytes(&self) -> Result<usize> {
        self.enter()?;
        query!(cuMemGetInfo_v2(&mut 0))
    }

    fn constant(&self, global: usize, bytes: usize) -> Result<usize> {
        let Storage::Constant(symbol) = &self.manifest.globals[global].storage else {
            return Err(Error::INVALID_VALUE);
        };
        self.constant_named(symbol, bytes)
    }

    fn constant_named(&self, symbol: &str, _bytes: usize) -> Result<usize> {
        let (module, symbol) = (self.loaded()?.module, CString::new(symbol).map_err(|_| Error::INVALID_VALUE)?);
        query!(cuModuleGetGlobal_v2(&mut 0, module as _, symbol.as_ptr())).map(|address| address as usize)
    }

    fn kernel_address(&self, address: usize) -> usize {
        address
    }

    fn foreign(&self, address: usize) -> Option<Foreign> {
        let mut attributes = [
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_IS_MANAGED,
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        ];
        // The shorter results land in the low bytes.
        let mut values = [0_usize; 5];
        let mut results = values.each_mut().map(|value| std::ptr::from_mut(value).cast());
        driver!(cuPointerGetAttributes(5, attributes.as_mut_ptr(), results.as_mut_ptr(), address as _)).ok()?;
        let [kind, managed, device, start, bytes] = values;
        let on_host = kind == CUmemorytype::CU_MEMORYTYPE_HOST as usize;
        (kind != 0).then_some(Foreign { start, bytes, device, on_host, managed: managed != 0 })
    }

    fn copy(&self, Rows { to, from, width, height }: Rows, stream: Option<Stream>) -> Result<()> {
        self.enter()?;
        if height == 1 {
            return match stream {
                Some(stream) => driver!(cuMemcpyAsync(to.address as _, from.address as _, width, stream as _)),
                None => driver!(cuMemcpy(to.address as _, from.address as _, width)),
            };
        }
        let copy = sys::CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: memory_type(from),
            srcHost: from.address as _,
            srcDevice: from.address as _,
            srcArray: std::ptr::null_mut(),
            srcPitch: from.pitch,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: memory_type(to),
            dstHost: to.address as _,
            dstDevice: to.address as _,
            dstArray: std::ptr::null_mut(),
            dstPitch: to.pitch,
            WidthInBytes: width,
            Height: height,
        };
        match stream {
            Some(stream) => driver!(cuMemcpy2DAsync_v2(&copy, stream as _)),
            None => driver!(cuMemcpy2DUnaligned_v2(&copy)),
        }
    }

    fn copy_planes(&self, rows: Rows, Planes { depth, heights }: Planes, stream: Option<Stream>) -> Result<()> {
        if depth == 1 {
            return self.copy(rows, stream);
        }
        self.enter()?;
        let Rows { to, from, width, height } = rows;
        let copy = sys::CUDA_MEMCPY3D {
            srcXInBytes: 0,
            srcY: 0,
            srcZ: 0,
            srcLOD: 0,
            srcMemoryType: memory_type(from),
            srcHost: from.address as _,
            srcDevice: from.address as _,
            srcArray: std::ptr::null_mut(),
            reserved0: std::ptr::null_mut(),
            srcPitch: from.pitch,
            srcHeight: heights[1],
            dstXInBytes: 0,
            dstY: 0,
            dstZ: 0,
            dstLOD: 0,
            dstMemoryType: memory_type(to),
            dstHost: to.address as _,
            dstDevice: to.address as _,
            dstArray: std::ptr::null_mut(),
            reserved1: std::ptr::null_mut(),
            dstPitch: to.pitch,
            dstHeight: heights[0],
            WidthInBytes: width,
            Height: height,
            Depth: depth,
        };
        match stream {
            Some(stream) => driver!(cuMemcpy3DAsync_v2(&copy, stream as _)),
            None => driver!(cuMemcpy3D_v2(&copy)),
        }
    }

    fn fill_area(&self, area: Area, element: &[u8], stream: Stream) -> Result<()> {
        self.enter()?;
        let Area { address, pitch, width, height } = area;
        let repeats = |period: usize| {
            [element.len(), address, pitch].iter().all(|bytes| bytes.is_multiple_of(period))
                && element.chunks(period).all(|chunk| *chunk == element[..period])
        };
        let word = element.first_chunk().filter(|_| repeats(4)).map(|&word| u32::from_ne_bytes(word));
        let half = element.first_chunk().filter(|_| repeats(2)).map(|&half| u16::from_ne_bytes(half));
        let (start, on) = (address as _, stream as _);
        match (word, half, height) {
            _ if width == 0 || height == 0 => Ok(()),
            (Some(word), _, 1) => driver!(cuMemsetD32Async(start, word, width / 4, on)),
            (Some(word), ..) => driver!(cuMemsetD2D32Async(start, pitch, word, width / 4, height, on)),
            (_, Some(half), 1) => driver!(cuMemsetD16Async(start, half, width / 2, on)),
            (.., 1) if repeats(1) => driver!(cuMemsetD8Async(start, element[0], width, on)),
            _ if repeats(1) => driver!(cuMemsetD2D8Async(start, pitch, element[0], width, height, on)),
            _ => {
                self.fill_row(address, width, element, stream)?;
                let row = |row: usize| Side { address: address + row * pitch, pitch, on_device: true };
                doublings(1, height).try_for_each(|(filled, height)| {
                    self.copy(Rows { to: row(filled), from: row(0), width, height }, Some(stream))
                })
            }
        }
    }
}
