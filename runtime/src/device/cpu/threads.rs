//! Runs a grid, and then the grids that it launched. Blocks share the processor's cores.
#![allow(unsafe_code, reason = "calls the emulated kernels, which call back")]

mod block;
mod races;

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Barrier;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use corosensei::Yielder;
use cufo_compiler::manifest;
use parking_lot::Mutex;
use rayon::prelude::*;

use self::block::{Block, Meeting};
use crate::device::Geometry;
use crate::error::{Error, Result};

/// Each core keeps a mapping for up to 1,024 stacks, and Linux limits the number of mappings.
const MOST_CORES: usize = 16;
const CORE_STACK_BYTES: usize = 8 << 20;
const MOST_IN_TEAM: usize = 128;
/// `cudaStreamTailLaunch`.
const TAIL_STREAM: i64 = 3;

pub type Kernel = unsafe extern "C" fn(*const *mut c_void, *const Thread);

/// What a kernel knows of the thread that runs it. `cufo_cpu.h` has the same layout.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Thread {
    thread: [u32; 3],
    block: [u32; 3],
    block_size: [u32; 3],
    grid_size: [u32; 3],
    wait: extern "C" fn(&Thread, *mut Meeting),
    yielder: *const Yielder<(), *mut Meeting>,
    backing: extern "C" fn(usize) -> usize,
    team: *const Team,
    seat: u32,
    cluster_rank: u32,
    cluster_size: u32,
    launch: extern "C" fn(Kernel, &[[u32; 3]; 2], i64, i64, *const [usize; 2], i32) -> i32,
    error: i32,
    shared_bytes: u32,
    observe: extern "C" fn(&Thread, i32, i32, usize, i32, &mut [i64; 4]) -> i32,
}

/// What blocks that wait for each other share. Only `cufo_cpu.h` looks inside.
#[repr(C)]
struct Team {
    counters: [AtomicU32; 1 + MOST_IN_TEAM],
    shared: [AtomicUsize; MOST_IN_TEAM],
}

/// A launch from device code.
struct Child {
    kernel: Kernel,
    geometry: Geometry,
    is_tail: bool,
    values: Vec<Vec<u64>>,
}

/// What the grid that is running has launched. The devices run one grid at a time.
static CHILDREN: Mutex<Vec<Child>> = Mutex::new(Vec::new());

extern "C" fn launch(
    kernel: Kernel,
    &[grid, block]: &[[u32; 3]; 2],
    bytes: i64,
    stream: i64,
    values: *const [usize; 2],
    length: i32,
) -> i32 {
    let within = |size: [u32; 3], most: [u32; 3]| size.iter().zip(most).all(|(size, most)| (1..=most).contains(size));
    let fits = within(grid, [i32::MAX as u32, 65535, 65535]) && within(block, [1024, 1024, 64]) && count(block) <= 1024;
    if !fits || !(0..=48 << 10).contains(&bytes) {
        return Error::INVALID_CONFIGURATION.0;
    }
    let copy = |&[address, bytes]: &[usize; 2]| {
        let mut words = vec![0_u64; bytes.div_ceil(8)];
        // SAFETY: the kernel gives the address and the size of a live value.
        unsafe { std::ptr::copy_nonoverlapping(address as *const u8, words.as_mut_ptr().cast(), bytes) };
        words
    };
    // SAFETY: the kernel passes a list of this length.
    let values = unsafe { std::slice::from_raw_parts(values, length as usize) }.iter().map(copy).collect();
    let geometry = Geometry { grid, block, shared_bytes: bytes as u32 };
    CHILDREN.lock().push(Child { kernel, geometry, is_tail: stream == TAIL_STREAM, values });
    0
}

fn count(size: [u32; 3]) -> u64 {
    size.into_iter().map(u64::from).product()
}

fn position(index: u64, [x, y, _]: [u32; 3]) -> [u32; 3] {
    let (x, y) = (u64::from(x), u64::from(y));
    [index % x, index / x % y, index / (x * y)].map(|coordinate| coordinate as u32)
}

#[derive(Clone, Copy)]
struct Grid {
    kernel: Kernel,
    geometry: Geometry,
    /// The address of the list of parameters.
    parameters: usize,
    synchronizes: bool,
    cooperative: bool,
    cluster: [u32; 3],
}

impl Grid {
    /// Blocks are numbered cluster by cluster.
    fn run_block(self, index: u64, team: Option<(&Team, u32)>) -> Result<()> {
        let (Self { kernel, geometry, parameters, cluster, .. }, size) = (self, count(self.cluster));
        let outer = position(index / size, std::array::from_fn(|axis| geometry.grid[axis] / cluster[axis]));
        let inner = position(index % size, cluster);
        let first = Thread {
            thread: [0; 3],
            block: std::array::from_fn(|axis| outer[axis] * cluster[axis] + inner[axis]),
            block_size: geometry.block,
            grid_size: geometry.grid,
            wait: block::wait,
            yielder: std::ptr::null(),
            backing: super::arena::backing,
            team: team.map_or(std::ptr::null(), |(team, _)| team),
            seat: team.map_or(0, |(_, seat)| seat),
            cluster_rank: (index % size) as u32,
            cluster_size: size as u32,
            launch,
            error: 0,
            shared_bytes: geometry.shared_bytes,
            observe: races::observe,
        };
        let [x, y, z] = geometry.block;
        let all =
            (0..z).flat_map(|k| (0..y).flat_map(move |j| (0..x).map(move |i| Thread { thread: [i, j, k], ..first })));
        // SAFETY: the launch packed one parameter of the right size for each that the kernel has.
        let run = move |mut thread: Thread| unsafe { kernel(parameters as _, &raw mut thread) };
        if self.synchronizes {
            return Block::start(all, run)?.finish();
        }
        all.for_each(run);
        Ok(())
    }

    /// Gives each block a thread of its own, since that is where its shared data lives.
    fn run_together(self, blocks: Range<u64>) -> Result<()> {
        let size = blocks.clone().count();
        if size > MOST_IN_TEAM {
            return Err(Error::COOPERATIVE_TOO_LARGE);
        }
        let team = Team { counters: [0; _].map(AtomicU32::new), shared: [0; _].map(AtomicUsize::new) };
        let (team, ended) = (&team, &Barrier::new(size));
        std::thread::scope(|scope| {
            let start = |(seat, index)| {
                let run = move || (self.run_block(index, Some((team, seat))), ended.wait()).0;
                std::thread::Builder::new().stack_size(CORE_STACK_BYTES).spawn_scoped(scope, run)
            };
            let threads: Vec<_> = (0..).zip(blocks).map(|block| start(block).expect("a block gets a thread")).collect();
            threads.into_iter().try_for_each(|thread| thread.join().expect("a block does not panic"))
        })
    }
}

#[derive(Default)]
pub struct Pool(Option<rayon::ThreadPool>);

impl Pool {
    /// A grid's children run after it in the order of their launches, each with its own, and tail launches last.
    pub fn run(
        &mut self,
        kernel: Kernel,
        geometry: Geometry,
        parameters: &[*mut c_void],
        described: &manifest::Kernel,
    ) -> Result<()> {
        let &manifest::Kernel { synchronizes, cooperative, cluster, .. } = described;
        let (parameters, cluster) = (parameters.as_ptr() as usize, cluster.unwrap_or([1; 3]));
        self.run_grid(Grid { kernel, geometry, parameters, synchronizes, cooperative, cluster })?;
        let mut pending = Vec::new();
        loop {
            let mut children = std::mem::take(&mut *CHILDREN.lock());
            children.sort_by_key(|child| child.is_tail);
            pending.extend(children.into_iter().rev());
            let Some(Child { kernel, geometry, values, .. }) = pending.pop() else { return Ok(()) };
            let addresses: Vec<_> = values.iter().map(Vec::as_ptr).collect();
            let parameters = addresses.as_ptr() as usize;
            self.run_grid(Grid { kernel, geometry, parameters, synchronizes, cooperative: false, cluster: [1; 3] })?;
        }
    }

    fn run_grid(&mut self, grid: Grid) -> Result<()> {
        let (blocks, cluster) = (count(grid.geometry.grid), count(grid.cluster));
        let run_block = |index| grid.run_block(index, None);
        if grid.cooperative {
            return grid.run_together(0..blocks);
        } else if cluster > 1 {
            return (0..blocks)
                .step_by(cluster as usize)
                .try_for_each(|first| grid.run_together(first..first + cluster));
        // Waking other cores costs more than a small grid does.
        } else if blocks == 1 || blocks * count(grid.geometry.block) < 4096 {
            return (0..blocks).try_for_each(run_block);
        }
        if self.0.is_none() {
            let cores = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_CORES);
            self.0 = rayon::ThreadPoolBuilder::new().num_threads(cores).stack_size(CORE_STACK_BYTES).build().ok();
        }
        self.0.as_ref().ok_or(Error::OUT_OF_MEMORY)?.install(|| (0..blocks).into_par_iter().try_for_each(run_block))
    }
}
