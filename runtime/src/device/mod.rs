//! What the runtime needs of a device. All policy lives above this, once for both kinds.

pub mod cpu;
pub mod gpu;
pub mod shadowed;

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

use crate::error::Result;
use crate::report::DeviceInfo;

/// A device's own handle for a stream; 0 is the legacy default stream.
pub type Stream = usize;
pub type Event = usize;
pub type Graph = usize;
/// A graph that is ready to be launched.
pub type Executable = usize;
pub type HostCall = Arc<dyn Fn() + Send + Sync>;

/// The other name of the default stream.
pub const LEGACY_STREAM: Stream = 1;
pub const PER_THREAD_STREAM: Stream = 2;
/// The flag of a stream that does not wait for the default one.
pub const NON_BLOCKING: u32 = 1;
/// The flag of an event that is only waited for.
pub const DISABLE_TIMING: u32 = 2;

/// The numbers of the driver's `CUdevice_attribute` that the runtime itself asks for.
pub mod attribute {
    pub const WARP_SIZE: i32 = 10;
    pub const MULTIPROCESSORS: i32 = 16;
    pub const PCI_BUS: i32 = 33;
    pub const PCI_DEVICE: i32 = 34;
    pub const PCI_DOMAIN: i32 = 50;
    pub const MAJOR: i32 = 75;
    pub const MINOR: i32 = 76;
    /// The last that every supported driver knows.
    pub const LAST: i32 = 134;
}

/// The driver's `CUfunction_attribute`.
pub mod kernel_attribute {
    pub const MOST_THREADS: i32 = 0;
    pub const PTX_VERSION: i32 = 5;
    pub const BINARY_VERSION: i32 = 6;
    pub const MOST_DYNAMIC_SHARED: i32 = 8;
    pub const CARVEOUT: i32 = 9;
    pub const LAST: i32 = 15;
}

/// One side of a copy.
#[derive(Clone, Copy, Debug)]
pub struct Side {
    pub address: usize,
    /// The bytes from one row's start to the next one's.
    pub pitch: usize,
    pub on_device: bool,
}

/// A copy of `height` rows of `width` bytes.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    pub to: Side,
    pub from: Side,
    pub width: usize,
    pub height: usize,
}

/// How often a copy of rows is repeated.
#[derive(Clone, Copy, Debug)]
pub struct Planes {
    pub depth: usize,
    /// Of the target and the source: the pitches from one plane's start to the next one's, and no fewer than the rows.
    pub heights: [usize; 2],
}

/// `height` rows of `width` bytes of device memory.
#[derive(Clone, Copy, Debug)]
pub struct Area {
    pub address: usize,
    pub pitch: usize,
    pub width: usize,
    pub height: usize,
}

/// One form of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub kernel: usize,
    pub general: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

/// A kernel's parameters, each starting on a word.
#[derive(Clone, Default)]
pub struct Parameters {
    words: Vec<i64>,
    starts: Vec<usize>,
}

/// What a program can set for a whole device, with CUDA's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    Flags,
    Limit(u32),
    Cache,
    SharedBanks,
}

/// Memory that other code in the process got from CUDA.
pub struct Foreign {
    pub start: usize,
    pub bytes: usize,
    pub device: usize,
    pub on_host: bool,
    pub managed: bool,
}

/// What a program can tell the driver about managed memory. A device of -1 is the host.
#[derive(Clone, Copy, Debug)]
pub enum Hint {
    Prefetch { device: i32 },
    Advise { advice: u32, device: i32 },
    Attach { flags: u32 },
}

/// Whether work given to a stream is recorded in a graph instead of run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capture {
    None,
    /// All the streams of one capture have its number.
    Active(u64),
    Invalidated,
}

/// Addresses are taken on trust, as in CUDA: they come from the program's own descriptors.
#[ambassador::delegatable_trait]
pub trait Device: Memory + Streams + Graphs + Send + Sync {
    fn info(&self) -> &DeviceInfo;
    /// 0 for one that the device does not know.
    fn attribute(&self, attribute: i32) -> i32;
    fn uuid(&self) -> [u8; 16];
    /// The CUDA version, as 13000 for 13.0.
    fn version(&self) -> i32;
    /// Loads the program's kernels, and makes the device's context the calling thread's. Other calls do so themselves.
    fn enter(&self) -> Result<()>;
    fn synchronize(&self) -> Result<()>;
    fn setting(&self, setting: Setting) -> Result<usize>;
    fn set(&self, setting: Setting, value: usize) -> Result<()>;
    fn profile(&self, on: bool) -> Result<()>;

    /// A `cudaDeviceP2PAttr` of the link to another device.
    fn peer_attribute(&self, attribute: u32, peer: usize) -> Result<i32>;
    fn set_peer_access(&self, peer: usize, enabled: bool) -> Result<()>;

    fn launch(&self, entry: Entry, geometry: Geometry, stream: Stream, parameters: &Parameters) -> Result<()>;
    /// How many blocks of this size one multiprocessor can hold at once.
    fn resident_blocks(&self, entry: Entry, threads: u32, shared_bytes: u32) -> Result<u32>;
    fn kernel_attribute(&self, entry: Entry, attribute: i32) -> Result<i32>;
    fn set_kernel_attribute(&self, entry: Entry, attribute: i32, value: i32) -> Result<()>;
    fn set_kernel_cache(&self, entry: Entry, preference: u32) -> Result<()>;
}

pub trait Memory {
    /// Addresses are multiples of 256.
    fn allocate(&self, bytes: usize) -> Result<usize>;
    /// Waits for work that may still use the memory.
    fn free(&self, address: usize, bytes: usize);
    /// Host memory that kernels can reach too.
    fn allocate_pinned(&self, bytes: usize) -> Result<usize>;
    fn free_pinned(&self, address: usize);
    /// Makes the program's own memory pinned.
    fn pin(&self, address: usize, bytes: usize) -> Result<()>;
    fn unpin(&self, address: usize) -> Result<()>;
    /// Memory that moves to whichever side uses it, and that `free` takes. `None` if pinned memory must do instead.
    fn allocate_managed(&self, bytes: usize) -> Option<Result<usize>>;
    fn hint(&self, address: usize, bytes: usize, hint: Hint, stream: Stream) -> Result<()>;
    fn free_bytes(&self) -> Result<usize>;
    /// The storage of the constant global with this index.
    fn constant(&self, global: usize, bytes: usize) -> Result<usize>;
    /// The same for a symbol of the device code.
    fn constant_named(&self, symbol: &str, bytes: usize) -> Result<usize>;
    /// The address by which kernels know device memory.
    fn kernel_address(&self, address: usize) -> usize;
    /// The allocation, on any device, that the driver knows an address by.
    fn foreign(&self, address: usize) -> Option<Foreign>;

    /// With no stream, it follows the default stream's work and is done with host memory on return.
    fn copy(&self, rows: Rows, stream: Option<Stream>) -> Result<()>;
    /// The same in three dimensions.
    fn copy_planes(&self, rows: Rows, planes: Planes, stream: Option<Stream>) -> Result<()> {
        (0..planes.depth).try_for_each(|plane| {
            let side = |side: Side, height: usize| Side { address: side.address + plane * height * side.pitch, ..side };
            let [to, from] = [side(rows.to, planes.heights[0]), side(rows.from, planes.heights[1])];
            self.copy(Rows { to, from, ..rows }, stream)
        })
    }
    /// Repeats an element, whose size divides the width.
    fn fill_area(&self, area: Area, element: &[u8], stream: Stream) -> Result<()>;

    fn fill(&self, address: usize, element: &[u8], count: usize) -> Result<()> {
        self.fill_area(Area::linear(address, element.len() * count), element, 0)
    }
}

#[ambassador::delegatable_trait]
pub trait Streams {
    /// Whether a number that this device never gave out could be a handle that other code got from CUDA.
    fn may_be_handle(&self, number: usize) -> bool;

    /// The least and the greatest priority of a stream.
    fn priorities(&self) -> Result<[i32; 2]>;
    fn create_stream(&self, flags: u32, priority: i32) -> Result<Stream>;
    fn destroy_stream(&self, stream: Stream) -> Result<()>;
    /// Its flags and its priority.
    fn describe_stream(&self, stream: Stream) -> Result<(u32, i32)>;
    /// Unless it may `block`, unfinished work is `Error::NOT_READY`.
    fn finish_stream(&self, stream: Stream, block: bool) -> Result<()>;
    fn wait_for_event(&self, stream: Stream, event: Event) -> Result<()>;
    /// Runs host code in its turn among the stream's work.
    fn call(&self, stream: Stream, call: HostCall) -> Result<()>;

    fn create_event(&self, flags: u32) -> Result<Event>;
    fn destroy_event(&self, event: Event) -> Result<()>;
    fn record_event(&self, event: Event, stream: Stream) -> Result<()>;
    /// As `finish_stream`.
    fn finish_event(&self, event: Event, block: bool) -> Result<()>;
    /// In seconds; negative if `end` came first.
    fn elapsed(&self, start: Event, end: Event) -> Result<f64>;
}

#[ambassador::delegatable_trait]
pub trait Graphs {
    fn begin_capture(&self, stream: Stream) -> Result<()>;
    fn capture(&self, stream: Stream) -> Result<Capture>;
    fn end_capture(&self, stream: Stream) -> Result<Graph>;
    fn create_graph(&self) -> Result<Graph>;
    fn nodes(&self, graph: Graph) -> Result<Vec<usize>>;
    fn destroy_graph(&self, graph: Graph) -> Result<()>;
    fn instantiate(&self, graph: Graph) -> Result<Executable>;
    /// Gives it the parameters of a graph of the same shape.
    fn update(&self, executable: Executable, graph: Graph) -> Result<Update>;
    fn upload(&self, executable: Executable, stream: Stream) -> Result<()>;
    fn launch_graph(&self, executable: Executable, stream: Stream) -> Result<()>;
    fn destroy_executable(&self, executable: Executable) -> Result<()>;
}

/// `cudaGraphExecUpdateResultInfo`. A result of 0 is a success.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Update {
    pub result: u32,
    pub node: usize,
    pub from_node: usize,
}

pub fn nanoseconds(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

impl Rows {
    /// One run of bytes. Each side is an address and whether it is on the device.
    pub fn linear((to, to_device): (usize, bool), (from, from_device): (usize, bool), bytes: usize) -> Self {
        let side = |address, on_device| Side { address, pitch: bytes, on_device };
        Self { to: side(to, to_device), from: side(from, from_device), width: bytes, height: 1 }
    }
}

impl Planes {
    pub const ONE: Self = Self { depth: 1, heights: [0; 2] };
}

impl Area {
    pub fn linear(address: usize, bytes: usize) -> Self {
        Self { address, pitch: bytes, width: bytes, height: 1 }
    }
}

impl Parameters {
    pub fn clear(&mut self) {
        self.words.clear();
        self.starts.clear();
    }

    pub fn push(&mut self, words: impl IntoIterator<Item = i64>) {
        self.starts.push(self.words.len());
        self.words.extend(words);
    }

    pub fn count(&self) -> usize {
        self.starts.len()
    }

    /// Changes the first words of the one with this index.
    pub fn replace(&mut self, index: usize, words: impl Iterator<Item = i64>) {
        words.enumerate().for_each(|(at, word)| self.words[self.starts[index] + at] = word);
    }

    /// Gives `launch` the address of each, which kernels only read.
    fn with_pointers<T>(&self, launch: impl FnOnce(&mut [*mut c_void]) -> T) -> T {
        thread_local!(static SPARE: Cell<Vec<*mut c_void>> = const { Cell::new(Vec::new()) });
        let mut pointers = SPARE.take();
        pointers.clear();
        pointers.extend(self.starts.iter().map(|&start| self.words.as_ptr().wrapping_add(start).cast_mut().cast()));
        let launched = launch(&mut pointers);
        SPARE.set(pointers);
        launched
    }
}
