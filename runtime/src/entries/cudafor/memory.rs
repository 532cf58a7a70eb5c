//! Memory that the program holds by address, and what it can ask and say about any memory.

use super::streams::named_or_default;
use super::{Out, Start, api, bytes_of, query};
use crate::data::Argument;
use crate::device::Hint;
use crate::error::{Error, Result, require};
use crate::memory::MemoryType;
use crate::state::Runtime;

super::entries! {
    both: [cudaMalloc3D, cudaMallocHost, cudaHostAlloc, cudaFreeHost, cudaHostGetDevicePointer, cudaMemGetInfo],
    fortran: [
        cufo_malloc_bytes = cudaMalloc,
        cufo_malloc_managed_bytes,
        cufo_malloc_async_bytes = cudaMallocAsync,
        cufo_malloc_pitch_bytes = cudaMallocPitch,
        cufo_free_bytes = cudaFree,
        cufo_free_async_bytes = cudaFreeAsync,
        cufo_register = register::<Argument>,
        cufo_register_bytes = register::<usize>,
        cufo_unregister = unregister::<Argument>,
        cufo_unregister_bytes = unregister::<usize>,
        cufo_pointer_attributes = pointer_attributes::<Argument>,
        cufo_pointer_attributes_bytes = pointer_attributes::<usize>,
        cufo_prefetch = prefetch::<Argument>,
        cufo_prefetch_bytes = prefetch::<usize>,
        cufo_advise = advise::<Argument>,
        cufo_advise_bytes = advise::<usize>,
        cufo_attach = attach::<Argument>,
        cufo_attach_bytes = attach::<usize>,
    ],
    c: [
        cudaMalloc, cudaMallocManaged, cudaMallocAsync, cudaMallocPitch, cudaFree, cudaFreeAsync,
        cudaStreamAttachMemAsync,
        cudaHostRegister = register::<usize>,
        cudaHostUnregister = unregister::<usize>,
        cudaPointerGetAttributes = pointer_attributes::<usize>,
    ],
}

/// What rows are padded to.
const PITCH: usize = 512;
const MAPPED: u32 = 2;
const ATTACH_GLOBAL: u32 = 1;
const ATTACH_HOST: u32 = 2;
const ATTACH_SINGLE: u32 = 4;
const HOST_DEVICE: i32 = -1;
const NO_DEVICE: i32 = -2;

/// `cudaPitchedPtr`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Pitched {
    pub address: usize,
    pub pitch: usize,
    pub width: usize,
    pub height: usize,
}

/// `cudaExtent` and `cudaPos`. The first is in bytes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Triple(pub usize, pub usize, pub usize);

/// The start of `cudaPointerAttributes`.
#[repr(C)]
struct PointerAttributes {
    memory: MemoryType,
    device: i32,
    on_device: usize,
    on_host: usize,
}

/// No bytes get a null address.
fn bare(runtime: &Runtime, bytes: usize, allocate: impl FnOnce() -> Result<usize>) -> Result<usize> {
    if bytes == 0 { Ok(0) } else { allocate().map(|address| runtime.bare(address)) }
}

extern "C" fn cudaMalloc(address: Out<usize>, bytes: usize) -> i32 {
    cudaMallocAsync(address, bytes, 0)
}

extern "C" fn cudaMallocAsync(address: Out<usize>, bytes: usize, stream: i64) -> i32 {
    query(address, |runtime| runtime.stream(stream).and_then(|_| bare(runtime, bytes, || runtime.allocate(bytes))))
}

extern "C" fn cudaMallocManaged(address: Out<usize>, bytes: usize, flags: u32) -> i32 {
    query(address, |runtime| {
        require(matches!(flags, ATTACH_GLOBAL | ATTACH_HOST))?;
        bare(runtime, bytes, || runtime.allocate_managed(bytes, None))
    })
}

extern "C" fn cufo_malloc_managed_bytes(address: Out<usize>, bytes: usize, flags: Option<&u32>) -> i32 {
    cudaMallocManaged(address, bytes, flags.copied().unwrap_or(ATTACH_GLOBAL))
}

fn allocate_pitched(runtime: &Runtime, Triple(width, height, depth): Triple) -> Result<Pitched> {
    let pitch = width.checked_next_multiple_of(PITCH).ok_or(Error::OUT_OF_MEMORY)?;
    let bytes = pitch.checked_mul(height).and_then(|plane| plane.checked_mul(depth)).ok_or(Error::OUT_OF_MEMORY)?;
    Ok(Pitched { address: bare(runtime, bytes, || runtime.allocate(bytes))?, pitch, width, height })
}

extern "C" fn cudaMallocPitch(address: Out<usize>, pitch: Out<usize>, width: usize, height: usize) -> i32 {
    query(address, |runtime| {
        let (pitch, rows) = (pitch.ok_or(Error::INVALID_VALUE)?, allocate_pitched(runtime, Triple(width, height, 1))?);
        *pitch = rows.pitch;
        Ok(rows.address)
    })
}

extern "C" fn cudaMalloc3D(pitched: Out<Pitched>, extent: Triple) -> i32 {
    query(pitched, |runtime| allocate_pitched(runtime, extent))
}

extern "C" fn cudaFree(address: usize) -> i32 {
    api(|runtime| if address == 0 { runtime.device().enter() } else { runtime.free_bare(address, false) })
}

extern "C" fn cudaFreeAsync(address: usize, stream: i64) -> i32 {
    api(|runtime| {
        runtime.stream(stream).and_then(|_| if address == 0 { Ok(()) } else { runtime.free_bare(address, false) })
    })
}

extern "C" fn cudaMallocHost(address: Out<usize>, bytes: usize) -> i32 {
    cudaHostAlloc(address, bytes, 0)
}

extern "C" fn cudaHostAlloc(address: Out<usize>, bytes: usize, flags: u32) -> i32 {
    query(address, |runtime| {
        require(flags < 8)?;
        let address = bare(runtime, bytes, || runtime.allocate_pinned(bytes))?;
        if flags & MAPPED != 0 && address != 0 {
            runtime.map(address)?;
        }
        Ok(address)
    })
}

extern "C" fn cudaFreeHost(address: usize) -> i32 {
    api(|runtime| if address == 0 { Ok(()) } else { runtime.free_bare(address, true) })
}

extern "C" fn register<S: Start>(start: S, bytes: usize, flags: u32) -> i32 {
    api(|runtime| {
        require(flags < 16 && start.data().is_contiguous()).and_then(|()| runtime.pin(start.data().address, bytes))
    })
}

extern "C" fn unregister<S: Start>(start: S) -> i32 {
    api(|runtime| runtime.unpin(start.data().address))
}

extern "C" fn cudaHostGetDevicePointer(on_device: Out<usize>, on_host: usize, flags: u32) -> i32 {
    query(on_device, |runtime| require(flags == 0).and_then(|()| runtime.map(on_host)).map(|()| on_host))
}

extern "C" fn cudaMemGetInfo(free: Out<usize>, total: Out<u64>) -> i32 {
    query(free, |runtime| {
        *total.ok_or(Error::INVALID_VALUE)? = runtime.device().info().memory_bytes;
        runtime.free_bytes(runtime.current_device())
    })
}

extern "C" fn pointer_attributes<S: Start>(attributes: Out<PointerAttributes>, start: S) -> i32 {
    query(attributes, |runtime| {
        let address = start.data().address;
        let (memory, device) = runtime.memory_type(address);
        if memory == MemoryType::Host {
            runtime.map(address)?;
        }
        Ok(PointerAttributes {
            memory,
            device: device.map_or(NO_DEVICE, |device| device as i32),
            on_device: if memory == MemoryType::Unregistered { 0 } else { address },
            on_host: if memory == MemoryType::Device { 0 } else { address },
        })
    })
}

/// Pinned memory that stands in for managed memory has nowhere to move.
fn hint(start: impl Start, count: i64, hint: Hint, stream: i64) -> i32 {
    api(|runtime| {
        let (data, lane) = (start.data(), runtime.lane(stream)?);
        match hint {
            Hint::Prefetch { device } | Hint::Advise { device, .. } if device != HOST_DEVICE => {
                runtime.numbered(device).map(drop)?
            }
            _ => {}
        }
        require(match hint {
            Hint::Prefetch { .. } => true,
            Hint::Advise { advice, .. } => (1..=6).contains(&advice),
            Hint::Attach { flags } => matches!(flags, ATTACH_GLOBAL | ATTACH_HOST | ATTACH_SINGLE),
        })?;
        let (bytes, place) = (bytes_of(&data, count)?, runtime.reach(data.address)?.ok_or(Error::INVALID_VALUE)?);
        require(bytes <= place.end - place.address)?;
        match runtime.managed_as_pinned(data.address).ok_or(Error::INVALID_VALUE)? {
            true => Ok(()),
            false => lane.device.hint(data.address, bytes, hint, lane.stream),
        }
    })
}

extern "C" fn prefetch<S: Start>(start: S, count: i64, device: i32, stream: Option<&i64>) -> i32 {
    hint(start, count, Hint::Prefetch { device }, named_or_default(stream))
}

extern "C" fn advise<S: Start>(start: S, count: i64, advice: u32, device: i32) -> i32 {
    hint(start, count, Hint::Advise { advice, device }, 0)
}

extern "C" fn attach<S: Start>(stream: i64, start: S, count: Option<&i64>, flags: Option<&u32>) -> i32 {
    hint(start, count.copied().unwrap_or(0), Hint::Attach { flags: flags.copied().unwrap_or(ATTACH_SINGLE) }, stream)
}

extern "C" fn cudaStreamAttachMemAsync(stream: i64, address: usize, bytes: i64, flags: u32) -> i32 {
    hint(address, bytes, Hint::Attach { flags }, stream)
}
