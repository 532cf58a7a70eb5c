//! The workers of `cufo up`. Each is a process, so that a crash in a compiler costs one job and not the service.

use std::{convert::Infallible, ffi::OsString, os::unix::process::CommandExt, process::Stdio, time::Duration};

use anyhow::{Context, Result, bail};
use cufo_proto::Access;
use cufo_worker::process::Owned;
use futures_util::future::{join_all, select_all};
use nix::sys::signal::Signal;
use tokio::time::{sleep, timeout};

use crate::{host::operate::default_name, remote::Remote};

/// Longer than a worker takes to give up on the service.
const STOP_LIMIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Crew {
    /// Of `cufo worker`.
    arguments: Vec<OsString>,
    workers: Vec<Owned>,
}

impl Crew {
    fn spawn(&self) -> Result<Owned> {
        // This very executable, even if its file has been replaced since.
        let mut command = std::process::Command::new("/proc/self/exe");
        command.arg0("cufo").arg("worker").args(&self.arguments).stdin(Stdio::null());
        // An orphan may get its signal more than once, and a second SIGINT would leave it no time to tidy up.
        Owned::spawn(command.into(), Signal::SIGQUIT).context("cannot start a worker")
    }

    /// Returns once the service knows every worker.
    pub async fn start(&mut self, count: usize, arguments: Vec<OsString>, service: &Access) -> Result<()> {
        self.arguments = arguments;
        self.workers = (0..count).map(|_| self.spawn()).collect::<Result<_>>()?;
        let names: Vec<_> =
            self.workers.iter().map(|worker| default_name(worker.id().as_raw())).collect::<Result<_>>()?;
        let remote = Remote::new(service)?;
        loop {
            let known = remote.targets().await?.workers;
            let present = || known.iter().filter(|worker| worker.state() != cufo_proto::v1::WorkerState::Absent);
            if names.iter().all(|name| present().any(|worker| worker.name == *name)) {
                return Ok(());
            }
            if timeout(Duration::from_millis(20), self.next_death()).await.is_ok() {
                bail!("a worker could not start");
            }
        }
    }

    /// The index of a worker that has ended.
    async fn next_death(&mut self) -> usize {
        if self.workers.is_empty() {
            return std::future::pending().await;
        }
        select_all(self.workers.iter_mut().map(|worker| Box::pin(worker.wait()))).await.1
    }

    pub async fn replace_the_dead(&mut self) -> Result<Infallible> {
        loop {
            let index = self.next_death().await;
            tracing::warn!("a worker ended ({}); starting another", self.workers[index].wait().await?);
            sleep(Duration::from_secs(1)).await;
            self.workers[index] = self.spawn()?;
        }
    }

    async fn end_by(&mut self, signal: Signal) {
        self.workers.iter().for_each(|worker| worker.signal(signal));
        join_all(self.workers.iter_mut().map(Owned::wait)).await;
    }

    /// Waits for the jobs that are running.
    pub async fn drain(&mut self) {
        self.end_by(Signal::SIGTERM).await;
    }

    pub async fn stop(mut self) {
        timeout(STOP_LIMIT, self.end_by(Signal::SIGQUIT)).await.ok();
    }
}
