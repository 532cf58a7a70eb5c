//! The options of the commands for operators.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Subcommand, value_parser};
use cufo_worker::toolchain::Part;
use itertools::Itertools;

use super::slurm::args::{PoolCommand, TermArgs};
use crate::args::{DatabaseArgs, Device, LocalArgs, period, seconds, size};

#[derive(Subcommand)]
pub enum Command {
    /// Install NVIDIA's run-time compiler, its linker and headers, for this user
    Setup {
        /// The version to install; may be repeated. The default is the newest that suits the driver
        #[arg(long, value_name = "VERSION")]
        toolkit: Vec<String>,
        /// Also install these: cublas, cufft, curand, nvcc, nvdisasm
        #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = optional_part)]
        with: Vec<Part>,
    },
    /// Run a private PostgreSQL, a service and workers, in the foreground
    Up(UpArgs),
    /// Run the service
    Serve {
        #[command(flatten)]
        database: DatabaseArgs,
        /// The address to listen on
        #[arg(long, default_value = "127.0.0.1:7447", value_name = "ADDR")]
        listen: String,
        #[command(flatten)]
        service: ServiceArgs,
    },
    /// Take jobs from a service
    Worker {
        /// What users see it as. The default is the host's name and the process id
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        worker: WorkerArgs,
        #[command(flatten)]
        term: TermArgs,
    },
    /// Start workers on a cluster as jobs need them
    #[command(subcommand)]
    Pool(PoolCommand),
    /// Make a service's certificate for TLS, from a private authority
    Certificate {
        /// Where the files go. An authority that is already there is used again
        #[arg(long, value_name = "DIR")]
        dir: PathBuf,
        /// The names and addresses by which the service is reached
        #[arg(required = true, value_name = "NAMES")]
        names: Vec<String>,
    },
}

impl Command {
    pub fn role(&self) -> Option<&'static str> {
        match self {
            Self::Up(_) | Self::Serve { .. } => Some("cufo-service"),
            Self::Worker { .. } => Some("cufo-worker"),
            Self::Pool(_) => Some("cufo-pool"),
            _ => None,
        }
    }
}

impl Device {
    pub fn name(self) -> &'static str {
        if self == Self::Gpu { "gpu" } else { "cpu" }
    }
}

#[derive(Args)]
pub struct WorkerArgs {
    /// `gpu` refuses to start without one, and `cpu` leaves GPUs alone. The default uses those that are there
    #[arg(long)]
    pub device: Option<Device>,
    #[command(flatten)]
    pub local: LocalArgs,
    /// The most host memory that a job may use, as in 64GiB. The default is three quarters of this machine's
    #[arg(long, env = "CUFO_MAX_MEMORY", value_name = "SIZE", value_parser = size)]
    pub max_memory: Option<u64>,
    /// The most that a job may have in its folders, with its data and what is built
    #[arg(long, env = "CUFO_MAX_DISK", default_value = "32GiB", value_name = "SIZE", value_parser = size)]
    pub max_disk: u64,
    /// How many processes a job may have at once
    #[arg(long, env = "CUFO_MAX_PROCESSES", default_value_t = 256, value_name = "N")]
    #[arg(value_parser = value_parser!(u16).range(32..))]
    pub max_processes: u16,
    /// How many queued jobs to build while another runs. The default is 0 without a GPU, and else 3, or less on few cores
    #[arg(long, env = "CUFO_BUILD_AHEAD", value_name = "N", value_parser = value_parser!(u8).range(..=16))]
    pub build_ahead: Option<u8>,
    /// Start no runner before its job, so that an idle worker holds no CUDA context
    #[arg(long, env = "CUFO_COLD")]
    pub cold: bool,
}

impl WorkerArgs {
    /// The same options but for the device and the cache's folder, for another command.
    pub fn words(&self) -> Vec<String> {
        let words = [
            Some(format!("--max-disk={}", self.max_disk)),
            Some(format!("--max-processes={}", self.max_processes)),
            Some(format!("--max-cache={}", self.local.cache.max_cache)),
            self.max_memory.map(|bytes| format!("--max-memory={bytes}")),
            self.build_ahead.map(|count| format!("--build-ahead={count}")),
            self.cold.then(|| "--cold".into()),
            self.local.no_sandbox.then(|| "--no-sandbox".into()),
        ];
        words.into_iter().flatten().collect()
    }
}

#[derive(Args)]
pub struct ServiceArgs {
    /// The service's certificate chain, in PEM. With it, the service speaks only TLS
    #[arg(long, env = "CUFO_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, env = "CUFO_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Listen beyond loopback without TLS, so that tokens and sources cross the network in the clear
    #[arg(long)]
    pub allow_plaintext: bool,
    /// Serve metrics for Prometheus at http://ADDR/metrics, to whoever can reach it
    #[arg(long, env = "CUFO_METRICS", value_name = "ADDR")]
    pub metrics: Option<String>,
    /// Also answer gRPC health checks at ADDR, without TLS, as Kubernetes' probes need
    #[arg(long, env = "CUFO_HEALTH", value_name = "ADDR")]
    pub health: Option<String>,
    /// The time limit of a job that asks for none. The default is 600, or the maximum if that is less
    #[arg(long, env = "CUFO_DEFAULT_TIMEOUT", value_name = "SECONDS", value_parser = seconds)]
    pub default_timeout: Option<Duration>,
    /// The longest time limit that a job may ask for
    #[arg(long, env = "CUFO_MAX_TIMEOUT", default_value = "86400", value_name = "SECONDS", value_parser = seconds)]
    pub max_timeout: Duration,
    /// The most that a program may print
    #[arg(long, env = "CUFO_MAX_OUTPUT", default_value = "1GiB", value_name = "SIZE", value_parser = size)]
    pub max_output: u64,
    /// The largest file that goes to a job or comes from one
    #[arg(long, env = "CUFO_MAX_FILE", default_value = "1GiB", value_name = "SIZE", value_parser = size)]
    pub max_file: u64,
    /// The most that comes back of the files that one program wrote
    #[arg(long, env = "CUFO_MAX_RETURNED", default_value = "4GiB", value_name = "SIZE", value_parser = size)]
    pub max_returned: u64,
    /// The most that a tenant may have uploaded without a job that names it
    #[arg(long, env = "CUFO_MAX_UNUSED", default_value = "64GiB", value_name = "SIZE", value_parser = size)]
    pub max_unused: u64,
    /// How many jobs a tenant may have queued, unless it has a quota of its own
    #[arg(long, env = "CUFO_MAX_QUEUED", default_value_t = 20_000, value_name = "N")]
    pub max_queued: u32,
    /// The same for running jobs. By default only the workers limit them
    #[arg(long, env = "CUFO_MAX_RUNNING", value_name = "N")]
    pub max_running: Option<u32>,
    /// How many calls a second a tenant may make to this replica
    #[arg(long, env = "CUFO_MAX_CALL_RATE", default_value_t = 2000, value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub max_call_rate: u32,
    /// How many it may have in progress, such as watches
    #[arg(long, env = "CUFO_MAX_OPEN_CALLS", default_value_t = 2000, value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub max_open_calls: u32,
    /// How often a job is handed out before the loss of its worker ends it
    #[arg(long, env = "CUFO_MAX_ATTEMPTS", default_value_t = 3, value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..=1000))]
    pub max_attempts: u32,
    /// How long a worker may be silent before it loses its job
    #[arg(long, env = "CUFO_LEASE", default_value_t = 10, value_name = "SECONDS")]
    #[arg(value_parser = value_parser!(u64).range(2..=3600))]
    pub lease: u64,
    /// Remove a job, with its output and files, this long after it ends, as in 30d. By default none is removed
    #[arg(long, env = "CUFO_RETENTION", value_name = "TIME", value_parser = period)]
    pub retention: Option<Duration>,
}

#[derive(Args)]
pub struct UpArgs {
    /// Where the database is kept. Once ready, DIR/env makes a shell a client
    #[arg(long, value_name = "DIR")]
    pub dir: PathBuf,
    /// The address to listen on; port 0 takes a free one
    #[arg(long, default_value = "127.0.0.1:0", value_name = "ADDR")]
    pub listen: String,
    /// How many jobs run at once. The default is 1 with a GPU, so that times are undisturbed, and 2 without
    #[arg(long, value_name = "N")]
    pub workers: Option<usize>,
    #[command(flatten)]
    pub worker: WorkerArgs,
    #[command(flatten)]
    pub service: ServiceArgs,
}

fn optional_part(text: &str) -> Result<Part, String> {
    let found = Part::optional().find(|part| part.name().eq_ignore_ascii_case(text));
    found.ok_or_else(|| format!("the choices are {}", Part::optional().map(Part::name).join(", ")))
}
