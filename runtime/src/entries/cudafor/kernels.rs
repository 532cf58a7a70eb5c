//! What a program can ask and say about a kernel, which it names by its index in the manifest.

use super::{Out, api, query};
use crate::device::{Entry, attribute, kernel_attribute};
use crate::error::{Error, Result, require};
use crate::state::Runtime;

super::entries! {
    both: [],
    fortran: [
        cudaFuncGetAttributes, cudaFuncSetAttribute, cudaFuncSetCacheConfig, cudaFuncSetSharedMemConfig,
        cudaOccupancyMaxActiveBlocksPerMultiprocessor = resident_blocks,
        cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags = resident_blocks_with_flags,
        cudaOccupancyMaxPotentialBlockSize = best_block,
    ],
    c: [],
}

/// `cudaFuncAttributes`.
#[repr(C)]
struct Attributes {
    sizes: [i64; 3],
    others: [i32; 7],
}

fn tuned(runtime: &Runtime, kernel: i32) -> Result<Entry> {
    let kernel = usize::try_from(kernel).ok().filter(|&kernel| kernel < runtime.manifest.kernels.len());
    kernel.map(|kernel| Entry { kernel, general: false }).ok_or(Error::INVALID_FUNCTION)
}

/// A launch may take either form.
fn set_both(kernel: i32, set: impl Fn(&Runtime, Entry) -> Result<()>) -> i32 {
    api(|runtime| {
        let entry = tuned(runtime, kernel)?;
        runtime.change_setting(|| {
            [false, true].into_iter().try_for_each(|general| set(runtime, Entry { general, ..entry }))
        })
    })
}

extern "C" fn cudaFuncGetAttributes(attributes: Out<Attributes>, kernel: i32) -> i32 {
    query(attributes, |runtime| {
        let entry = tuned(runtime, kernel)?;
        let mut values = [0; 10];
        for (which, value) in (0..).zip(&mut values) {
            *value = runtime.device().kernel_attribute(entry, which)?;
        }
        // The driver numbers them in the structure's order, but for the first.
        let [threads, shared, constant, local, rest @ ..] = values;
        let mut others = [threads; 7];
        others[1..].copy_from_slice(&rest);
        Ok(Attributes { sizes: [shared, constant, local].map(i64::from), others })
    })
}

extern "C" fn cudaFuncSetAttribute(kernel: i32, attribute: i32, value: i32) -> i32 {
    set_both(kernel, |runtime, entry| runtime.device().set_kernel_attribute(entry, attribute, value))
}

extern "C" fn cudaFuncSetCacheConfig(kernel: i32, config: u32) -> i32 {
    set_both(kernel, |runtime, entry| {
        require(config <= 3).and_then(|()| runtime.device().set_kernel_cache(entry, config))
    })
}

extern "C" fn cudaFuncSetSharedMemConfig(kernel: i32, config: u32) -> i32 {
    api(|runtime| tuned(runtime, kernel).and_then(|_| require(config <= 2)))
}

fn shared(bytes: i64) -> Result<u32> {
    bytes.try_into().map_err(|_| Error::INVALID_VALUE)
}

extern "C" fn resident_blocks(blocks: Out<u32>, kernel: i32, threads: i32, shared_bytes: i64) -> i32 {
    resident_blocks_with_flags(blocks, kernel, threads, shared_bytes, 0)
}

/// The one flag concerns only GPUs that no toolkit builds for any more.
extern "C" fn resident_blocks_with_flags(blocks: Out<u32>, kernel: i32, threads: i32, bytes: i64, flags: u32) -> i32 {
    query(blocks, |runtime| {
        require(threads > 0 && flags <= 1)?;
        runtime.resident_blocks(tuned(runtime, kernel)?, threads as u32, shared(bytes)?)
    })
}

extern "C" fn best_block(
    grid: &mut u32,
    block: &mut u32,
    kernel: i32,
    bytes: Option<&i64>,
    limit: Option<&i32>,
) -> i32 {
    api(|runtime| {
        let (device, entry, bytes) = (runtime.device(), tuned(runtime, kernel)?, shared(bytes.copied().unwrap_or(0))?);
        let most = device.kernel_attribute(entry, kernel_attribute::MOST_THREADS)?;
        let most = limit.filter(|&&limit| limit > 0).map_or(most, |&limit| limit.min(most)) as u32;
        let warp = device.attribute(attribute::WARP_SIZE) as u32;
        let mut best = (0, 0);
        for threads in (1..=most.div_ceil(warp)).rev().map(|warps| most.min(warps * warp)) {
            let blocks = runtime.resident_blocks(entry, threads, bytes)?;
            if blocks * threads > best.0 * best.1 {
                best = (blocks, threads);
            }
        }
        (*grid, *block) = (best.0 * device.attribute(attribute::MULTIPROCESSORS) as u32, best.1);
        Ok(())
    })
}
