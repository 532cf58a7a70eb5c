//! Builds a job, runs it in a sandbox, and streams what happens.
//!
//! [`Worker::execute`] is the whole pipeline. [`agent`] feeds it from a service; `cufo run` without a server
//! calls it directly.

pub mod agent;
mod pipeline;
pub mod process;
pub mod sandbox;
pub mod toolchain;
mod wire;

use std::{fs::File, time::Duration};

use anyhow::{Context, Result};
use cufo_proto::{
    Bytes,
    v1::{JobResult, JobSpec},
};
pub use pipeline::{check, on_compiler_stack};
use sandbox::Sandbox;
use tempfile::TempDir;
use toolchain::Toolchain;

pub struct Worker {
    toolchain: Toolchain,
    /// Absent in a worker that only builds.
    sandbox: Option<Sandbox>,
    modules: pipeline::ModuleCache,
    /// Holds every file that the worker makes.
    scratch: TempDir,
    /// systemd removes old temporary files, except in a folder that is locked.
    _scratch_lock: File,
}

impl Worker {
    /// A worker that can build. It takes [`Self::with_sandbox`] to run what it builds.
    pub fn new(toolchain: Toolchain) -> Result<Self> {
        toolchain.gfortran()?;
        let scratch = TempDir::with_prefix("cufo-").context("cannot make a temporary folder")?;
        let lock = File::open(scratch.path())?;
        lock.try_lock().ok();
        Ok(Self { toolchain, sandbox: None, modules: Default::default(), scratch, _scratch_lock: lock })
    }

    /// Fails, with the reason, if programs cannot be started that way on this host.
    pub async fn with_sandbox(mut self, isolation: sandbox::Isolation) -> Result<Self> {
        self.sandbox = Some(Sandbox::new(isolation, &self.toolchain, self.scratch.path()).await?);
        Ok(self)
    }

    pub fn toolchain(&self) -> &Toolchain {
        &self.toolchain
    }
}

/// A job with all its files at hand.
pub struct Job {
    /// Sources and includes have their contents, not digests.
    pub spec: JobSpec,
    /// Stands for the spec's.
    pub standard_input: Option<File>,
    pub time_limit: Option<Duration>,
    pub max_output_bytes: Option<u64>,
}

pub struct Finished {
    pub result: JobResult,
    /// The contents of each of the result's artifacts.
    pub artifacts: Vec<Bytes>,
}
