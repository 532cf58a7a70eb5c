//! A comparison's runs on one of a server's workers.

use std::fs::File;

use anyhow::{Context, Result, ensure};
use cufo_proto::{
    MAX_WORKER_IDS, Needs,
    v1::{Job, JobResult, JobSpec, Outcome, OutputFile, WorkerState, WorkerStatus},
};
use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use super::{Bench, Capture};
use crate::{
    remote::{Remote, Watch},
    request::variants::Variants,
};

pub struct OnServer {
    remote: Remote,
    specs: Vec<JobSpec>,
    /// Who may take the next run.
    worker_ids: Vec<String>,
    /// The first run that a worker took. All others go to that worker.
    first: Option<Job>,
    latest_id: String,
}

impl OnServer {
    pub async fn new(remote: Remote, Variants { requests, mut standard_input }: Variants) -> Result<Self> {
        let mut specs: Vec<JobSpec> = Vec::new();
        for mut request in requests {
            // The data and the input are the same for all, and are sent once.
            let sent = specs.first().and_then(|first| first.run.clone());
            if sent.is_some() {
                request.data.clear();
                request.spec.run.iter_mut().for_each(|run| run.data.clear());
            }
            request.standard_input = standard_input.take();
            let (mut spec, _) = remote.prepare(request, false).await?;
            if let Some((run, sent)) = spec.run.as_mut().zip(sent) {
                (run.data, run.standard_input) = (sent.data, sent.standard_input);
            }
            specs.push(spec);
        }
        let workers = remote.targets().await?.workers;
        let is_current = workers.iter().all(|worker| !worker.id.is_empty());
        ensure!(is_current, "{} is too old to keep a comparison on one worker", remote.url());
        Ok(Self { worker_ids: candidates(&workers, &specs), remote, specs, first: None, latest_id: String::new() })
    }

    async fn follow(&mut self, id: &str, capture: &Capture<'_>, stop: &CancellationToken) -> Result<JobResult> {
        let cancel_when_asked = async {
            stop.cancelled().await;
            self.remote.cancel(id).await?;
            std::future::pending().await
        };
        let watched = tokio::select! {
            watched = self.remote.watch(id, Watch::Result, async |update| capture.take(update)) => watched,
            failure = cancel_when_asked => failure,
        };
        let lost = || format!("lost touch with job {id}");
        let result = watched.with_context(lost)?.with_context(lost)?;
        if self.first.is_none() {
            let job = self.remote.job(id).await?;
            if !job.worker_id.is_empty() {
                self.worker_ids = vec![job.worker_id.clone()];
                self.first = Some(job);
            }
        }
        Ok(result)
    }

    /// Tells a run that was aborted for its own sake from one whose worker has gone.
    async fn check_worker(&self) -> Result<()> {
        let Some(Job { worker, worker_id, .. }) = &self.first else { return Ok(()) };
        let workers = self.remote.targets().await?.workers;
        let is_there = workers.iter().any(|it| it.id == *worker_id && it.state() != WorkerState::Absent);
        ensure!(is_there, "the worker {worker} has gone, and times from another could not be compared with its own");
        Ok(())
    }
}

impl Bench for OnServer {
    async fn run(&mut self, variant: usize, capture: &Capture<'_>, stop: &CancellationToken) -> Result<JobResult> {
        let spec = JobSpec { worker_ids: self.worker_ids.clone(), ..self.specs[variant].clone() };
        let result = match self.remote.submit(spec).await {
            Ok(Job { id, .. }) => {
                self.latest_id.clone_from(&id);
                self.follow(&id, capture, stop).await?
            }
            Err(refusal) => JobResult::aborted(format!("{refusal:#}")),
        };
        if result.outcome() == Outcome::Aborted {
            self.check_worker().await?;
        }
        Ok(result)
    }

    async fn fetch(&self, output: &OutputFile, file: &File) -> Result<()> {
        self.remote.download_output(&self.latest_id, output, file).await
    }

    fn worker(&self) -> Option<String> {
        self.first.as_ref().map(|job| job.worker.clone())
    }
}

/// The workers that can run the most variants, idle ones first. Empty if none that is there can run any.
fn candidates(workers: &[WorkerStatus], specs: &[JobSpec]) -> Vec<String> {
    let needs = specs.iter().map(Needs::of).collect_vec();
    let count = |worker: &&WorkerStatus| {
        needs.iter().filter(|needs| worker.capabilities.as_ref().is_some_and(|offers| needs.are_met_by(offers))).count()
    };
    let able = workers
        .iter()
        .filter(|worker| matches!(worker.state(), WorkerState::Idle | WorkerState::Busy) && count(worker) > 0);
    let best = able.max_set_by_key(count).into_iter().sorted_by_key(|worker| worker.state() != WorkerState::Idle);
    best.take(MAX_WORKER_IDS).map(|worker| worker.id.clone()).collect()
}

#[cfg(test)]
mod tests {
    use cufo_proto::v1::{Capabilities, Toolkit};

    use super::*;

    #[test]
    fn the_workers_that_can_run_the_most_variants_are_the_candidates() {
        let worker = |id: &str, state: WorkerState, versions: &[&str]| {
            let toolkits = versions.iter().map(|&version| Toolkit { version: version.into(), ..Toolkit::default() });
            let capabilities = Some(Capabilities { toolkits: toolkits.collect(), ..Capabilities::default() });
            WorkerStatus { id: id.into(), state: state.into(), capabilities, ..WorkerStatus::default() }
        };
        let workers = [
            worker("new", WorkerState::Idle, &["13.0"]),
            worker("busy", WorkerState::Busy, &["13.0", "12.9"]),
            worker("gone", WorkerState::Absent, &["13.0", "12.9", "12.0"]),
            worker("idle", WorkerState::Idle, &["13.0", "12.9"]),
        ];
        let specs = ["12.0", "12.9", "13.0"].map(|toolkit| JobSpec { toolkit: toolkit.into(), ..JobSpec::default() });
        assert_eq!(candidates(&workers, &specs), ["idle", "busy"]);
        assert!(candidates(&workers, &specs[..1]).is_empty());
    }
}
