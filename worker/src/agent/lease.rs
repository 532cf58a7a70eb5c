//! One leased job: its inputs, its heartbeat, its artifacts and its result.

use std::{
    io::{Seek, Write},
    time::Duration,
};

use anyhow::{Context, anyhow};
use cufo_proto::{
    Bytes, chunks, trace,
    v1::{Assignment, File, HeartbeatRequest, JobResult, Lease, ReadInputRequest, StoreArtifactRequest, file::Body},
};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tonic::{Response, Status};
use tracing::Instrument;

use super::{Client, describe, outbox::Outbox, persist};
use crate::{Finished, Job, Worker};

/// How many events may wait for the service before the program has to.
const BACKLOG: usize = 512;

struct Held<'a> {
    client: &'a Client,
    lease: Lease,
    cancelled: CancellationToken,
}

/// Does the job, or drops it as soon as the service says that the lease has ended.
pub async fn hold(worker: &Worker, client: &Client, assignment: Assignment, stop: &CancellationToken) {
    let lease = assignment.lease.clone().unwrap_or_default();
    let span = tracing::info_span!("job", job = lease.job_id, attempt = lease.attempt);
    let span = trace::adopt(span, &assignment.traceparent);
    let held = Held { client, lease, cancelled: CancellationToken::new() };
    let both = async {
        let ended = tokio::select! {
            biased;
            done = held.work(worker, assignment, stop) => done,
            refusal = held.beat() => Err(refusal),
        };
        if let Err(refusal) = ended {
            tracing::info!("dropped the job: {}", describe(&refusal));
        }
    };
    both.instrument(span).await;
}

impl Held<'_> {
    async fn beat(&self) -> Status {
        let request = || HeartbeatRequest { lease: Some(self.lease.clone()) };
        loop {
            match persist(|| async { self.client.clone().heartbeat(request()).await }).await {
                Ok(answer) if answer.cancelled => {
                    self.cancelled.cancel();
                    // From now on the service answers at once.
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
                Ok(_) => {}
                Err(refusal) => return refusal,
            }
        }
    }

    async fn work(&self, worker: &Worker, assignment: Assignment, stop: &CancellationToken) -> Result<(), Status> {
        let mut outbox = Outbox { client: self.client, lease: &self.lease, offset: 0 };
        let result = match self.gather(assignment).await {
            Ok(job) => {
                let interruption = async {
                    tokio::select! {
                        () = self.cancelled.cancelled() => JobResult::cancelled(),
                        () = stop.cancelled() => JobResult::aborted("the worker was stopped while it held the job"),
                    }
                };
                let (sender, receiver) = mpsc::channel(BACKLOG);
                let execute = async { Ok(worker.execute(job, sender, interruption).await) };
                let (finished, ()) = tokio::try_join!(execute, outbox.send_all(receiver))?;
                self.store_artifacts(finished).await
            }
            Err(error) => JobResult::aborted(format!("the worker cannot get the job's files: {error:#}")),
        };
        tracing::info!(exit_status = result.exit_status, "finished");
        outbox.send(vec![result.into()]).await
    }

    async fn gather(&self, assignment: Assignment) -> anyhow::Result<Job> {
        let mut spec = assignment.spec.context("the assignment has no spec")?;
        for file in spec.sources.iter_mut().chain(&mut spec.includes) {
            let contents = self.read(file, || Ok(Vec::new())).await?;
            file.body = Some(Body::Contents(contents.into()));
        }
        let mut standard_input = None;
        if let Some(input) = spec.run.as_mut().and_then(|run| run.standard_input.take()) {
            standard_input.insert(self.read(&input, tempfile::tempfile).await?).rewind()?;
        }
        Ok(Job {
            spec,
            standard_input,
            time_limit: Some(Duration::try_from_secs_f64(assignment.time_limit_seconds)?),
            max_output_bytes: Some(assignment.max_output_bytes),
        })
    }

    /// Writes a file to a new sink. A download that breaks starts again with another.
    async fn read<W: Write>(&self, file: &File, new_sink: impl Fn() -> std::io::Result<W>) -> anyhow::Result<W> {
        let unwritable = |error: std::io::Error| Status::internal(error.to_string());
        let download = || async {
            let mut sink = new_sink().map_err(unwritable)?;
            match &file.body {
                Some(Body::Digest(digest)) => {
                    let request = ReadInputRequest { lease: Some(self.lease.clone()), digest: digest.clone() };
                    let mut chunks = self.client.clone().read_input(request).await?.into_inner();
                    while let Some(chunk) = chunks.message().await? {
                        sink.write_all(&chunk.data).map_err(unwritable)?;
                    }
                }
                Some(Body::Contents(contents)) => sink.write_all(contents).map_err(unwritable)?,
                None => {}
            }
            Ok(Response::new(sink))
        };
        persist(download).await.map_err(|status| anyhow!("{}", describe(&status)))
    }

    /// Gives the result, which names the artifacts only if the service has them.
    async fn store_artifacts(&self, Finished { mut result, artifacts }: Finished) -> JobResult {
        let uploads = stream::iter(artifacts).map(|contents| persist(move || self.upload(contents.clone())));
        if let Err(status) = uploads.buffer_unordered(4).try_for_each(async |_| Ok(())).await {
            let JobResult { outcome, exit_status, message, .. } =
                JobResult::aborted(format!("the artifacts could not be stored: {}", describe(&status)));
            result = JobResult { outcome, exit_status, message, artifacts: Vec::new(), ..result };
        }
        result
    }

    async fn upload(&self, contents: Bytes) -> Result<Response<cufo_proto::v1::StoredFile>, Status> {
        let first = StoreArtifactRequest { lease: Some(self.lease.clone()), data: Bytes::new() };
        let rest = chunks(contents).map(|data| StoreArtifactRequest { lease: None, data });
        self.client.clone().store_artifact(stream::iter([first].into_iter().chain(rest))).await
    }
}
