//! What a running program tells the process that started it: one JSON [`Report`] a line.

use std::time::Duration;

use cufo_compiler::Diagnostic;
use serde::{Deserialize, Serialize};

/// The runtime's own lines stay well below this.
pub const MOST_LINE_BYTES: usize = 1 << 20;
/// How many launches and transfers a timeline holds.
pub const MOST_SPANS: usize = 1_000_000;
/// Makes the runtime send its last reports and end the program. Other processes ignore it, so it can go to a whole group.
pub const STOP_SIGNAL: i32 = libc::SIGURG;
/// How long the last reports may take.
pub const GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Report {
    /// The device is open and the program's main is about to be called.
    Started(DeviceInfo),
    /// The program could not be started, through no fault of its own.
    Failed(String),
    Diagnostic(Diagnostic),
    /// Each replaces the earlier one of its caller and activity.
    Totals(Vec<Total>),
    /// More of the timeline.
    Spans(Spans),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub name: String,
    /// The compute capability: 90 for sm_90.
    pub sm: u32,
    pub memory_bytes: u64,
    pub emulated: bool,
}

/// A thread of the host, by OpenMP's number for it, and the device that it gave work to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Caller {
    pub thread: u32,
    pub device: u32,
}

/// What a statement gives a stream to do. Kernels and sites are indices into the manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Activity {
    Kernel { site: usize, kernel: usize },
    Graph(Origin),
    Transfer(Origin, Route),
}

/// Who asked for work: a statement, or a kind of call whose statement is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Origin {
    Site(usize),
    Call(Call),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Call {
    Memcpy,
    MemcpyAsync,
    GraphLaunch,
    Cublas,
    OpenAcc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Route {
    ToDevice,
    ToHost,
    DeviceToDevice,
}

/// All that one caller has done of one activity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Total {
    pub caller: Caller,
    pub activity: Activity,
    pub count: u64,
    pub bytes: u64,
    /// How many launches needed the kernel's general form.
    pub general: u64,
    /// Of the latest launch.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    /// Whether another launch had others.
    pub shapes_vary: bool,
    pub times: Times,
}

/// Of the part of a [`Total`] that has finished.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Times {
    pub count: u64,
    pub bytes: u64,
    pub total_ns: u64,
    pub min_ns: u64,
    pub max_ns: u64,
    /// How many more launches were left out of a sample, and what they probably took together.
    #[serde(default)]
    pub estimated: u64,
    #[serde(default)]
    pub estimated_ns: u64,
}

/// One stream of one device. The default stream is 0, and the others count from 1 in the order of their first use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Track {
    pub device: u32,
    pub stream: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spans {
    pub kinds: Vec<(Track, Activity)>,
    /// An index into `kinds`, the start and the duration in nanoseconds, and the bytes.
    pub spans: Vec<[u64; 4]>,
    /// How many more came when the timeline was full.
    pub left_out: u64,
}

impl Times {
    /// Of what was timed and what was estimated.
    pub fn whole_ns(&self) -> u64 {
        self.total_ns.saturating_add(self.estimated_ns)
    }
}

impl Activity {
    pub fn origin(self) -> Origin {
        match self {
            Self::Kernel { site, .. } => Origin::Site(site),
            Self::Graph(origin) | Self::Transfer(origin, _) => origin,
        }
    }
}

impl Call {
    pub fn name(self) -> &'static str {
        match self {
            Self::Memcpy => "cudaMemcpy",
            Self::MemcpyAsync => "cudaMemcpyAsync",
            Self::GraphLaunch => "cudaGraphLaunch",
            Self::Cublas => "cuBLAS",
            Self::OpenAcc => "OpenACC",
        }
    }
}
