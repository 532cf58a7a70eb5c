//! Builds a job, runs it in a sandbox, and streams what happens.
//!
//! [`Worker::execute`] is the whole pipeline. [`agent`] feeds it from a service; `cufo run` without a server
//! calls it directly.

pub mod agent;
mod edited;
pub mod folder;
pub mod foreign;
pub mod libraries;
mod pipeline;
pub mod process;
pub mod sandbox;
pub mod site;
pub mod toolchain;
mod wire;

use std::{fs::File, io, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use cufo_proto::{
    Bytes,
    v1::{JobResult, JobSpec},
};
use folder::{JobFolder, ReturnLimits, scratch::Scratch};
pub use pipeline::{Program, check, on_compiler_stack};
use sandbox::Sandbox;
use toolchain::Toolchain;

pub struct Worker {
    toolchain: Toolchain,
    /// Absent in a worker that only builds.
    sandbox: Option<Sandbox>,
    /// Absent in one that serves only its own user.
    limits: Option<sandbox::Limits>,
    modules: pipeline::ModuleCache,
    scratch: Scratch,
}

impl Worker {
    /// A worker that can build. It takes [`Self::with_sandbox`] to run what it builds.
    pub fn new(toolchain: Toolchain) -> Result<Self> {
        toolchain.gfortran()?;
        let scratch = Scratch::new().context("cannot make a temporary folder")?;
        Ok(Self { toolchain, sandbox: None, limits: None, modules: Default::default(), scratch })
    }

    /// Fails, with the reason, if programs cannot be started that way on this host.
    pub async fn with_sandbox(mut self, isolation: sandbox::Isolation) -> Result<Self> {
        self.sandbox = Some(Sandbox::new(isolation, &self.toolchain, self.scratch.path()).await?);
        Ok(self)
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
        self.sandbox.as_ref().and_then(Sandbox::user)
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
}

pub struct Finished {
    pub result: JobResult,
    /// The contents of each of the result's artifacts.
    pub artifacts: Vec<Bytes>,
    /// Holds the result's output files.
    pub folder: Arc<JobFolder>,
}
