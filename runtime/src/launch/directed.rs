//! The launches of OpenACC's kernels, whose sizes are only wishes, and whose data may be the host's.

use cufo_compiler::manifest::{Copies, Kernel, Passing};

use super::Passed;
use super::geometry::{self, Refusal, Sizes, Trips};
use super::scratch::{HEADING, Scratch};
use crate::device::{Area, Entry, Geometry, Stream, kernel_attribute};
use crate::state::Runtime;

/// The grid shrinks until the private arrays of its threads fit in this, or in a quarter of the device.
const MOST_PRIVATE_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
pub struct Directed {
    /// The most blocks.
    pub gangs: Option<i64>,
}

/// Each private array's index among the parameters, its owners, and its bytes.
fn private_arrays<'a>(kernel: &'a Kernel, passed: &'a [Passed]) -> impl Iterator<Item = (usize, Copies, usize)> {
    let parameters = kernel.parameters.iter().zip(passed).enumerate();
    parameters.filter_map(|(index, (parameter, passed))| Some((index, parameter.copies?, passed.data.bytes())))
}

fn room(copies: Copies, bytes: usize, Geometry { grid, block, .. }: Geometry) -> usize {
    let count = |sizes: [u32; 3]| sizes.into_iter().map(|size| size as usize).product::<usize>();
    HEADING + (bytes * count(grid) * if copies == Copies::ByBlock { 1 } else { count(block) }).next_multiple_of(HEADING)
}

pub fn private_bytes(kernel: &Kernel, passed: &[Passed], geometry: Geometry) -> usize {
    private_arrays(kernel, passed).map(|(_, copies, bytes)| room(copies, bytes, geometry)).sum()
}

impl Runtime {
    /// Puts the device's copies in the place of host data.
    pub(super) fn find_copies(&self, site: usize, kernel: &Kernel, passed: &mut [Passed]) {
        for (parameter, passed) in
            kernel.parameters.iter().zip(passed).filter(|(it, passed)| it.present && passed.data.address != 0)
        {
            passed.place = self.on_device(site, &parameter.name, &passed.data);
            passed.data.address = passed.place.map_or(passed.data.address, |place| place.address);
        }
    }

    pub(super) fn directed_geometry(
        &self,
        wish: Directed,
        asked: Sizes,
        entry: Entry,
        passed: &[Passed],
        loops: &[Trips],
    ) -> Result<Geometry, Refusal> {
        let (kernel, device) = (&self.manifest.kernels[entry.kernel], self.device());
        let [by_block, by_thread] = [true, false].map(|shared| {
            private_arrays(kernel, passed)
                .filter(|&(_, copies, _)| (copies == Copies::ByBlock) == shared)
                .map(|(.., bytes)| bytes)
                .sum::<usize>()
        });
        let most_bytes = MOST_PRIVATE_BYTES.min(device.info().memory_bytes as usize / 4);
        let is_large =
            asked.iter().flatten().fold(1, |all: i64, &size| all.saturating_mul(size)) > geometry::DEFAULT_THREADS;
        let most_threads = if is_large {
            device.kernel_attribute(entry, kernel_attribute::MOST_THREADS)?.into()
        } else {
            geometry::DEFAULT_THREADS
        };
        let block = geometry::wished_block(asked, loops, most_threads.min((most_bytes / by_thread.max(1)) as i64))?;
        let threads = block.iter().product();
        let folds = kernel.parameters.iter().any(|it| it.passing == Passing::Reduction || it.copies.is_some());
        // Each block that the device cannot hold at once would only add to the scratch space.
        let most_blocks = match folds || (loops.is_empty() && wish.gangs.is_none()) {
            true => self
                .most_resident_blocks(entry, threads, 0)?
                .min((most_bytes / (by_block + by_thread * threads as usize).max(1)) as u32),
            false => u32::MAX,
        };
        let most_blocks =
            wish.gangs.map_or(most_blocks, |gangs| most_blocks.min(gangs.min(i32::MAX.into()) as u32)).max(1);
        let grid =
            if loops.is_empty() { [most_blocks, 1, 1] } else { geometry::grid([None; 3], block, loops, most_blocks)? };
        Ok(Geometry { grid, block, shared_bytes: 0 })
    }

    /// Gives the private arrays their addresses.
    pub(super) fn place_private_arrays(
        &self,
        kernel: &Kernel,
        passed: &mut [Passed],
        geometry: Geometry,
        scratch: Scratch,
        stream: Stream,
    ) -> Result<(), Refusal> {
        let mut start = scratch.arrays;
        for (index, copies, bytes) in private_arrays(kernel, passed).collect::<smallvec::SmallVec<[_; 16]>>() {
            if copies == Copies::Folded {
                self.device().fill_area(Area::linear(start, HEADING), &[0], stream)?;
            }
            passed[index].data = passed[index].data.packed_at(start + HEADING);
            start += room(copies, bytes, geometry);
        }
        Ok(())
    }
}
