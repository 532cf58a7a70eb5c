//! One leased job: its inputs, its heartbeat, its artifacts, its output files and its result.

use std::{
    io::{Seek, Write},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow};
use cufo_proto::{
    Bytes, CHUNK_BYTES, chunks, trace,
    v1::{
        Assignment, File, HeartbeatRequest, JobResult, Lease, OutputFile, ReadInputRequest, StoreArtifactRequest,
        StoredFile, file::Body,
    },
};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::{io::AsyncReadExt, net::unix::pipe::Sender, sync::mpsc};
use tokio_util::{io::ReaderStream, sync::CancellationToken};
use tonic::{Response, Status};
use tracing::Instrument;

use super::{Client, describe, input, outbox::Outbox, persist};
use crate::{
    Finished, Job, Worker,
    folder::{JobFolder, ReturnLimits},
};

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
        let result = match self.cancelled.run_until_cancelled(self.gather(worker, assignment)).await {
            None => JobResult::cancelled(),
            Some(Ok((job, mut pipe))) => {
                let interruption = async {
                    tokio::select! {
                        () = self.cancelled.cancelled() => JobResult::cancelled(),
                        () = stop.cancelled() => JobResult::aborted("the worker was stopped while it held the job"),
                        refusal = input::feed(self.client, &self.lease, &mut pipe) => {
                            JobResult::aborted(format!("the worker cannot get standard input: {}", describe(&refusal)))
                        }
                    }
                };
                let (sender, receiver) = mpsc::channel(BACKLOG);
                let execute = async { Ok(worker.execute(job, sender, interruption).await) };
                let (finished, ()) = tokio::try_join!(execute, outbox.send_all(receiver))?;
                let Finished { result, artifacts, folder } = finished;
                self.store_outputs(self.store_artifacts(result, artifacts).await, &folder).await
            }
            Some(Err(error)) => JobResult::aborted(format!("the worker cannot get the job's files: {error:#}")),
        };
        tracing::info!(exit_status = result.exit_status, "finished");
        outbox.send(vec![result.into()]).await
    }

    /// Gives the job, and the pipe to its standard input if that is streamed.
    async fn gather(&self, worker: &Worker, assignment: Assignment) -> anyhow::Result<(Job, Option<Sender>)> {
        let mut spec = assignment.spec.context("the assignment has no spec")?;
        spec.validate().map_err(|fault| anyhow!(fault))?;
        for file in spec.sources.iter_mut().chain(&mut spec.includes).chain(&mut spec.edited_cuda) {
            let contents = self.read(file, || Ok(Vec::new())).await?;
            file.body = Some(Body::Contents(contents.into()));
        }
        let (pipe, mut standard_input) =
            spec.streams_input().then(|| input::pipe(worker.program_user())).transpose()?.unzip();
        if let Some(input) = spec.run.as_mut().and_then(|run| run.standard_input.take()) {
            standard_input.insert(self.read(&input, tempfile::tempfile).await?).rewind()?;
        }
        let mut folder = worker.new_folder()?;
        for file in spec.run.iter().flat_map(|run| &run.data) {
            self.read(file, || folder.create(&file.name)).await.with_context(|| file.name.clone())?;
            folder.seal(&file.name).await?;
        }
        let job = Job {
            spec,
            standard_input,
            folder: Arc::new(folder),
            return_limits: ReturnLimits {
                file_bytes: assignment.max_file_bytes,
                total_bytes: assignment.max_returned_bytes,
            },
            time_limit: Some(Duration::try_from_secs_f64(assignment.time_limit_seconds)?),
            max_output_bytes: Some(assignment.max_output_bytes),
        };
        Ok((job, pipe))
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
    async fn store_artifacts(&self, mut result: JobResult, artifacts: Vec<Bytes>) -> JobResult {
        let uploads = stream::iter(artifacts)
            .map(|contents| persist(move || self.upload(stream::iter(chunks(contents.clone())))));
        if let Err(status) = uploads.buffer_unordered(4).try_for_each(async |_| Ok(())).await {
            let JobResult { outcome, exit_status, message, .. } =
                JobResult::aborted(format!("the artifacts could not be stored: {}", describe(&status)));
            result = JobResult { outcome, exit_status, message, artifacts: Vec::new(), ..result };
        }
        result
    }

    /// The same for the output files. One that cannot be stored does not cost the others.
    async fn store_outputs(&self, mut result: JobResult, folder: &JobFolder) -> JobResult {
        let store = async |output: OutputFile| {
            let stored = persist(|| self.upload_output(&output, folder)).await;
            (output, stored)
        };
        let outputs = stream::iter(std::mem::take(&mut result.output_files));
        let mut failures = Vec::new();
        for (output, stored) in outputs.map(store).buffered(4).collect::<Vec<_>>().await {
            match stored {
                Ok(file) if output.file.as_ref() == Some(&file) => result.output_files.push(output),
                Ok(_) => failures.push((output.name, "it changed or could not be read while it was sent".to_owned())),
                Err(status) => failures.push((output.name, describe(&status).to_owned())),
            }
        }
        if let [(name, reason), others @ ..] = &failures[..] {
            let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            result.lose_output(format!("{name:?}{others} did not come back: {reason}"));
        }
        result
    }

    async fn upload_output(&self, output: &OutputFile, folder: &JobFolder) -> Result<Response<StoredFile>, Status> {
        let file = folder.open(&output.name).map_err(|error| Status::internal(error.to_string()))?;
        let contents = tokio::fs::File::from_std(file).take(output.file.as_ref().map_or(0, |file| file.size_bytes));
        // A failed read ends the stream early, which the digest then shows.
        let pieces = ReaderStream::with_capacity(contents, CHUNK_BYTES);
        self.upload(pieces.filter_map(|data| std::future::ready(data.ok()))).await
    }

    async fn upload(&self, pieces: impl Stream<Item = Bytes> + Send + 'static) -> Result<Response<StoredFile>, Status> {
        let first = StoreArtifactRequest { lease: Some(self.lease.clone()), data: Bytes::new() };
        let rest = pieces.map(|data| StoreArtifactRequest { lease: None, data });
        self.client.clone().store_artifact(stream::iter([first]).chain(rest)).await
    }
}
