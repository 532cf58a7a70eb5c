//! Builds a job, runs it in a sandbox, and streams what happens.
//!
//! [`Worker::execute`] is the whole pipeline. [`agent`] feeds it from a service; `cufo run` without a server
//! calls it directly.

pub mod agent;
pub mod cache;
mod edited;
pub mod folder;
mod pipeline;
pub mod process;
pub mod sandbox;
pub mod toolchain;
mod wire;

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    thread::available_parallelism,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use cache::Cache;
use cufo_proto::{
    Bytes,
    v1::{JobResult, JobSpec},
};
pub use cufo_sources::{Program, check, foreign, libraries, on_compiler_stack, site};
use folder::{JobFolder, ReturnLimits, scratch::Scratch};
pub use pipeline::ahead;
use sandbox::{Sandbox, Tool, standby::Runners};
use tokio::{process::Command, sync::mpsc::UnboundedSender};
use toolchain::{Toolchain, nvrtc_helper::Helpers};

pub struct Worker {
    toolchain: Toolchain,
    /// Absent in a worker that only builds.
    runners: Option<Runners>,
    /// Absent in one that serves only its own user.
    limits: Option<sandbox::Limits>,
    helpers: Helpers,
    /// Whether it starts the next job's processes as soon as a job has used its own.
    keeps_warm: bool,
    cores: usize,
    cache: Cache,
    scratch: Scratch,
}

impl Worker {
    /// A worker that can build. It takes [`Self::with_sandbox`] to run what it builds.
    pub fn new(toolchain: Toolchain, cache: Cache) -> Result<Self> {
        toolchain.gfortran()?;
        let scratch = Scratch::new().context("cannot make a temporary folder")?;
        let (helpers, cores) = (Helpers::default(), available_parallelism().map_or(1, usize::from));
        Ok(Self { toolchain, runners: None, limits: None, helpers, keeps_warm: false, cores, cache, scratch })
    }

    /// Fails, with the reason, if programs cannot be started that way on this host.
    pub async fn with_sandbox(mut self, isolation: sandbox::Isolation) -> Result<Self> {
        let sandbox = Sandbox::new(isolation, &self.toolchain, self.scratch.path()).await?;
        self.runners = Some(Runners::new(sandbox, self.scratch.path().into()));
        Ok(self)
    }

    /// From now on a runner and NVRTC wait for the next job. On a GPU the runner holds a context meanwhile.
    pub async fn kept_warm(mut self) -> Self {
        self.keeps_warm = true;
        let gpus = usize::from(self.toolchain.gpus.is_ok());
        let setup =
            sandbox::standby::Setup { grants: sandbox::Grants { gpus, ..Default::default() }, opens_gpu: gpus > 0 };
        self.runners.iter().for_each(|runners| runners.prepare(&setup));
        self.ready_a_helper().await;
        self
    }

    /// Only for the toolkit that jobs get unless they ask for another.
    async fn ready_a_helper(&self) {
        if let Some(toolkit) = self.toolchain.toolkits.first().filter(|_| self.keeps_warm)
            && let Err(error) = self.helpers.stand_by(self, &toolkit.nvrtc).await
        {
            tracing::warn!("cannot start NVRTC ahead of a job: {error}");
        }
    }

    pub fn with_limits(self, limits: sandbox::Limits) -> Result<Self> {
        ensure!(sandbox::watchdog::can_see(), "cannot limit a job's memory: the kernel lacks CONFIG_PROC_CHILDREN");
        Ok(Self { limits: Some(limits), ..self })
    }

    /// A place for one job, where the caller puts its data files.
    pub fn new_folder(&self) -> io::Result<JobFolder> {
        JobFolder::new(self.scratch.path(), self.program_user())
    }

    /// Who programs run as, if not as this process's user.
    fn program_user(&self) -> Option<u32> {
        self.runners.as_ref().and_then(|runners| runners.sandbox().user())
    }

    /// The command that starts a compiler in `current`, in the sandbox if there is one.
    fn tool(&self, tool: Tool, writable: &Path, current: &Path, readable: &[PathBuf]) -> io::Result<Command> {
        let mut command = match &self.runners {
            Some(runners) => runners.sandbox().tool(tool, writable, current, readable)?,
            None => tool.unconfined(),
        };
        command.current_dir(current);
        Ok(command)
    }

    /// For the host files of one language. Each takes up to five processes, and must leave room for the other compilers.
    fn compilers_at_once(&self) -> usize {
        self.limits.map_or(usize::MAX, |limits| limits.processes / 16).clamp(1, self.cores)
    }

    pub fn toolchain(&self) -> &Toolchain {
        &self.toolchain
    }
}

/// A job with all its files at hand.
pub struct Job {
    /// Nothing that is kept of one tenant's job serves another's.
    pub tenant: String,
    /// Sources and includes have their contents, not digests.
    pub spec: JobSpec,
    /// Stands for the spec's.
    pub standard_input: Option<File>,
    /// Holds the spec's data files, each sealed.
    pub folder: Arc<JobFolder>,
    pub time_limit: Option<Duration>,
    pub max_output_bytes: Option<u64>,
    pub return_limits: ReturnLimits,
    /// Gets each artifact as it is made, with its digest.
    pub artifacts: Option<UnboundedSender<(String, Bytes)>>,
}

pub struct Finished {
    pub result: JobResult,
    /// The contents of each of the result's artifacts.
    pub artifacts: Vec<Bytes>,
    /// Holds the result's output files.
    pub folder: Arc<JobFolder>,
}
