//! How many of a kernel's blocks a multiprocessor holds, worked out without a GPU.

use cufo_proto::v1::{Occupancy, OccupancyLimit};

pub const WARP: u32 = 32;
pub const MOST_BLOCK_THREADS: u32 = 1024;
/// What the driver takes for itself in each block, from sm_80 on.
pub const RESERVED_SHARED_BYTES: u32 = 1024;
const REGISTERS: u32 = 64 << 10;
/// A warp gets its registers in lots of this many.
const REGISTER_LOT: u32 = 256;

/// What an entry point asks of a multiprocessor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Demand {
    /// Of each thread.
    pub registers: u32,
    /// Of each block.
    pub shared_bytes: u32,
    pub barriers: u32,
    pub launch_bound: Option<u32>,
}

/// With the split between cache and shared memory that a kernel has unless the program asks for another.
#[derive(Clone, Copy)]
pub struct Multiprocessor {
    sm: u32,
    warps: u32,
    blocks: u32,
    shared_bytes: u32,
}

impl Multiprocessor {
    pub fn of(sm: u32) -> Option<Self> {
        let (warps, blocks, shared_kibibytes) = match sm {
            50 | 53 | 60 | 62 => (64, 32, 64),
            52 | 61 | 70 | 72 => (64, 32, 96),
            75 => (32, 16, 64),
            80 => (64, 32, 164),
            86 | 88 => (48, 16, 100),
            87 => (48, 16, 164),
            89 | 120 | 121 => (48, 24, 100),
            90 | 100 | 103 => (64, 32, 228),
            101 | 110 => (48, 24, 228),
            _ => return None,
        };
        Some(Self { sm, warps, blocks, shared_bytes: shared_kibibytes << 10 })
    }

    /// Of several limits that are equally tight it names one that no change to the kernel would lift.
    pub fn occupancy(self, demand: Demand, block_threads: u32) -> Occupancy {
        let warps = block_threads.div_ceil(WARP).max(1);
        let unless = |is_refused: bool, blocks: u32| if is_refused { 0 } else { blocks };
        let is_out_of_bounds = demand.launch_bound.is_some_and(|bound| block_threads > bound);
        let limits = [
            (unless(is_out_of_bounds, u32::MAX), OccupancyLimit::LaunchBounds),
            (unless(block_threads > MOST_BLOCK_THREADS, self.warps / warps), OccupancyLimit::Warps),
            (self.blocks.min(self.by_barriers(demand.barriers)), OccupancyLimit::Blocks),
            (self.by_registers(demand.registers, warps), OccupancyLimit::Registers),
            (self.by_shared_memory(demand.shared_bytes), OccupancyLimit::SharedMemory),
        ];
        let (blocks, limit) = limits.into_iter().min_by_key(|&(blocks, _)| blocks).expect("there are limits");
        Occupancy { block_threads, blocks, fraction: (blocks * warps) as f32 / self.warps as f32, limit: limit.into() }
    }

    pub fn largest_block(self, demand: Demand) -> u32 {
        let warps = (1..=MOST_BLOCK_THREADS / WARP).rfind(|&warps| self.by_registers(demand.registers, warps) > 0);
        (warps.unwrap_or(0) * WARP).min(demand.launch_bound.unwrap_or(u32::MAX))
    }

    fn by_registers(self, registers: u32, warps: u32) -> u32 {
        let of_warp = (registers * WARP).next_multiple_of(REGISTER_LOT).max(1);
        // A block must fit as if each quarter held as many of its warps as the fullest. sm_60 has halves, but takes
        // only what the rest of its family would.
        let of_block = if matches!(self.sm, 53 | 62) { REGISTERS / 2 } else { REGISTERS };
        if of_warp.saturating_mul(warps.next_multiple_of(4)) > of_block {
            return 0;
        }
        // All of a warp's registers lie in one part.
        let parts = if self.sm == 60 { 2 } else { 4 };
        REGISTERS / parts / of_warp * parts / warps
    }

    fn by_shared_memory(self, bytes: u32) -> u32 {
        let (reserved, lot) = if self.sm >= 80 { (RESERVED_SHARED_BYTES, 128) } else { (0, 256) };
        let lots = bytes.saturating_add(reserved).div_ceil(lot);
        (self.shared_bytes / lot).checked_div(lots).unwrap_or(u32::MAX)
    }

    fn by_barriers(self, barriers: u32) -> u32 {
        let available = match self.sm {
            ..90 => return u32::MAX,
            90 | 100 | 103 => 2 * self.blocks,
            _ => self.blocks,
        };
        available.checked_div(barriers).unwrap_or(u32::MAX)
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, process::Command};

    use cufo_compiler::GeneratedFile;
    use itertools::Itertools;

    use super::*;
    use crate::toolchain::{Part, ptxas::Account, toolkits};

    /// Takes a target, its threads and its shared bytes. Prints demands, each with NVIDIA's answer.
    const ORACLE: &str = r#"
        #include <cuda_occupancy.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <initializer_list>
        int main(int, char** words) {
          const int sm = atoi(words[1]);
          cudaOccDeviceProp device;
          device.computeMajor = sm / 10, device.computeMinor = sm % 10, device.numSms = 1, device.warpSize = 32;
          device.maxThreadsPerBlock = 1024, device.maxThreadsPerMultiprocessor = atoi(words[2]);
          device.regsPerMultiprocessor = 65536, device.regsPerBlock = sm == 53 || sm == 62 ? 32768 : 65536;
          device.sharedMemPerBlock = 49152, device.sharedMemPerMultiprocessor = atoi(words[3]);
          device.reservedSharedMemPerBlock = sm >= 80 ? 1024 : 0;
          device.sharedMemPerBlockOptin = device.sharedMemPerMultiprocessor - device.reservedSharedMemPerBlock;
          auto ask = [&](int registers, int shared, int barriers, int threads) {
            cudaOccFuncAttributes kernel;
            kernel.maxThreadsPerBlock = 1024, kernel.numRegs = registers, kernel.numBlockBarriers = barriers;
            kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN, kernel.maxDynamicSharedSizeBytes = shared;
            cudaOccDeviceState state;
            cudaOccResult result;
            if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, shared)) exit(1);
            printf("%d %d %d %d %d %u\n", registers, shared, barriers, threads, result.activeBlocksPerMultiprocessor,
                   result.limitingFactors);
          };
          for (int registers = 2; registers < 256; registers += 3)
            for (int threads = 1; threads < 1060; threads += 31) ask(registers, 0, 1, threads);
          for (int shared = 0; shared <= (sm < 70 ? 49152 : 240000); shared += 97) ask(40, shared, 1, 64);
          for (int barriers = 0; barriers <= 16; barriers++)
            for (int threads : {32, 256}) ask(32, 2000, barriers, threads);
        }"#;

    /// NVIDIA's bits for a limit.
    fn factors(limit: OccupancyLimit) -> u32 {
        match limit {
            OccupancyLimit::Warps => 1,
            OccupancyLimit::Registers => 2,
            OccupancyLimit::SharedMemory => 4,
            OccupancyLimit::Blocks => 8 | 16,
            _ => 0,
        }
    }

    #[test]
    fn every_target_agrees_with_nvidias_calculator() {
        let (toolkits, _) = toolkits::load_all();
        assert!(!toolkits.is_empty(), "NVRTC is not installed: run `make setup`");
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("oracle.cpp"), ORACLE).unwrap();
        for toolkit in toolkits {
            let mut gxx = Command::new("g++");
            gxx.current_dir(&folder).args(["oracle.cpp", "-o", "oracle", "-I"]);
            assert!(gxx.arg(toolkit.require(Part::Headers).unwrap()).status().unwrap().success());
            for &sm in &toolkit.nvrtc.targets {
                let ours = Multiprocessor::of(sm).unwrap_or_else(|| panic!("there are no figures for sm_{sm}"));
                let words = [sm, ours.warps * WARP, ours.shared_bytes].map(|number| number.to_string());
                let answers = Command::new(folder.path().join("oracle")).args(words).output().unwrap();
                assert!(answers.status.success() && !answers.stdout.is_empty(), "sm_{sm}");
                for line in String::from_utf8(answers.stdout).unwrap().lines() {
                    let numbers = line.split(' ').map(|word| word.parse().unwrap()).collect_array();
                    let [registers, shared_bytes, barriers, threads, blocks, limits] = numbers.unwrap();
                    let demand = Demand { registers, shared_bytes, barriers, launch_bound: None };
                    let found = ours.occupancy(demand, threads);
                    assert!(found.blocks == blocks && factors(found.limit()) & limits != 0, "{sm} {line}: {found:?}");
                    assert!(shared_bytes > 0 || (blocks > 0) == (threads <= ours.largest_block(demand)), "{sm} {line}");
                }
            }
        }
    }

    /// The calculator must be told these two, but ptxas warns of bounds beyond them.
    #[test]
    fn every_target_has_the_warps_and_blocks_that_ptxas_knows() {
        let (toolkits, _) = toolkits::load_all();
        assert!(!toolkits.is_empty(), "NVRTC is not installed: run `make setup`");
        let targets = toolkits.iter().flat_map(|toolkit| toolkit.nvrtc.targets.iter().map(move |&sm| (toolkit, sm)));
        for (toolkit, sm) in targets.unique_by(|&(_, sm)| sm) {
            let Multiprocessor { warps, blocks, .. } = Multiprocessor::of(sm).unwrap();
            let bounds = [("a", 128, warps / 4), ("b", 32, blocks), ("c", 128, warps / 4 + 1), ("d", 32, blocks + 1)];
            let kernels = bounds.map(|(name, threads, blocks)| {
                format!("extern \"C\" __global__ void __launch_bounds__({threads}, {blocks}) {name}() {{}}\n")
            });
            let (source, mut account) =
                (GeneratedFile { name: "k.cu".into(), text: kernels.concat() }, Account::default());
            account.read(&toolkit.nvrtc.compile(&source, &[], &[], sm).unwrap().log, false);
            let is_refused = |name| account.warnings.iter().any(|warning| warning.contains(&format!("entry {name} ")));
            assert_eq!(bounds.map(|(name, ..)| is_refused(name)), [false, false, true, true], "sm_{sm}");
        }
    }
}
