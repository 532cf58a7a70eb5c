//! Finds the limit behind a device's refusal of a launch.

use super::geometry::Refusal;
use crate::device::{Entry, Geometry, kernel_attribute};
use crate::error::Error;
use crate::state::Runtime;

// More of the driver's `CUfunction_attribute`.
const STATIC_SHARED: i32 = 1;
const LOCAL_BYTES: i32 = 3;
const REGISTERS: i32 = 4;

impl Runtime {
    pub(super) fn refusal(&self, error: Error, entry: Entry, geometry: Geometry) -> Refusal {
        self.broken_limit(error, entry, geometry).map_or_else(|| error.into(), |reason| Refusal(error, reason))
    }

    fn broken_limit(&self, error: Error, entry: Entry, geometry: Geometry) -> Option<String> {
        let attribute = |which| self.device().kernel_attribute(entry, which).ok().map(|value| value as u32);
        let (threads, most_threads) =
            (geometry.block.iter().product::<u32>(), attribute(kernel_attribute::MOST_THREADS)?);
        let kernel = &self.manifest.kernels[entry.kernel];
        let built = kernel.built[usize::from(entry.general)];
        if threads > most_threads && built.map_or(kernel.most_threads, |it| it.launch_bound) == Some(most_threads) {
            Some(format!("its block has {threads} threads, but the kernel's `launch_bounds` allows {most_threads}"))
        } else if threads > most_threads {
            Some(format!(
                "its block has {threads} threads, but with {} registers each there is room for {most_threads}; \
                 `launch_bounds({threads})` or `-gpu=maxregcount:N` lowers the registers",
                built.map(|built| built.registers).or_else(|| attribute(REGISTERS))?
            ))
        } else if error == Error::OUT_OF_MEMORY {
            let bytes = attribute(LOCAL_BYTES).filter(|&bytes| bytes > 0)?;
            Some(format!("the device has no room for {bytes} bytes of local data for each thread that it can hold"))
        } else {
            // The launch was checked against the tuned form, and may have needed the other.
            self.shared_bytes(entry, geometry.shared_bytes.into()).err().map(|Refusal(_, reason)| reason)
        }
    }

    /// The dynamic shared memory of a launch, if the kernel may have that much.
    pub(super) fn shared_bytes(&self, entry: Entry, asked: i64) -> Result<u32, Refusal> {
        if asked == 0 {
            return Ok(0);
        }
        let most = self.device().kernel_attribute(entry, kernel_attribute::MOST_DYNAMIC_SHARED)?;
        if (0..=most.into()).contains(&asked) {
            return Ok(asked as u32);
        }
        let mut reason = format!("it asks for {asked} bytes of shared memory, but may have {most}");
        if let fixed @ 1.. = self.device().kernel_attribute(entry, STATIC_SHARED)? {
            reason += &format!(" beside its {fixed} of fixed size");
        }
        let remedy = if asked > 0 { "; `cudaFuncSetAttribute` can raise that" } else { "" };
        Err(Refusal(Error::INVALID_VALUE, reason + remedy))
    }
}
