//! One leased job: its inputs, its heartbeat and its result.

use std::{
    io::{Seek, Write},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow};
use bytesize::ByteSize;
use cufo_proto::{
    trace,
    v1::{
        Assignment, DeviceKind, File, HeartbeatRequest, JobResult, Lease, ReadInputRequest, ReleaseJobRequest, Stage,
        file::Body,
    },
};
use tokio::{net::unix::pipe::Sender, sync::mpsc, time::timeout};
use tokio_util::sync::CancellationToken;
use tonic::{Response, Status};
use tracing::Instrument;

use super::{Client, FAREWELL, Stops, describe, input, outbox::Outbox, persist, store::Store};
use crate::{Finished, Job, Worker, folder::ReturnLimits, toolchain::health};

/// How many events may wait for the service before the program has to.
const BACKLOG: usize = 512;

/// How long after a job's processes the worker may get the signal that ended them.
const SIGNAL_LAG: Duration = Duration::from_millis(500);

const MAX_SOURCE_BYTES: u64 = 256 << 20;

/// How much more of a job's files may come, and what to say when they do not fit.
struct Room {
    bytes: u64,
    refusal: String,
}

struct Held<'a> {
    client: &'a Client,
    lease: Lease,
    cancelled: CancellationToken,
}

/// Does the job, or drops it as soon as the service says that the lease has ended.
/// If the GPUs turn out to be bad, it gives the job back, and tells what is wrong with them.
pub async fn hold(worker: &Worker, client: &Client, assignment: Assignment, stops: &Stops) -> Option<String> {
    let (lease, trace_id) = (assignment.lease.clone().unwrap_or_default(), trace::id(&assignment.traceparent));
    let span = tracing::info_span!("job", job = lease.job_id, attempt = lease.attempt, trace_id);
    let span = trace::adopt(span, &assignment.traceparent);
    let held = Held { client, lease, cancelled: CancellationToken::new() };
    let both = async {
        let ended = tokio::select! {
            biased;
            done = held.work(worker, assignment, stops) => done,
            refusal = held.beat(&stops.drain) => Err(refusal),
            () = stops.now.cancelled() => {
                held.release("was stopped").await;
                Ok(None)
            }
        };
        let fault = ended.inspect_err(|refusal| tracing::info!("dropped the job: {}", describe(refusal))).ok()??;
        held.release(&format!("cannot use its GPUs: {fault}")).await;
        Some(fault)
    };
    both.instrument(span).await
}

impl Held<'_> {
    /// If the service does not hear of it, the lease runs out instead.
    async fn release(&self, reason: &str) {
        tracing::info!(reason, "giving the job back");
        let request = || ReleaseJobRequest { lease: Some(self.lease.clone()), reason: reason.into() };
        timeout(FAREWELL, persist(|| async { self.client.clone().release_job(request()).await })).await.ok();
    }

    async fn beat(&self, drain: &CancellationToken) -> Status {
        let request = || HeartbeatRequest { lease: Some(self.lease.clone()), draining: drain.is_cancelled() };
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

    /// Reports the job's result, unless it gives a fault of the GPUs instead.
    async fn work(&self, worker: &Worker, assignment: Assignment, stops: &Stops) -> Result<Option<String>, Status> {
        let mut outbox = Outbox { client: self.client, lease: &self.lease, offset: 0 };
        let result = match self.cancelled.run_until_cancelled(self.gather(worker, assignment)).await {
            None => JobResult::cancelled(),
            Some(Ok((mut job, mut pipe))) => {
                let interruption = async {
                    tokio::select! {
                        () = self.cancelled.cancelled() => JobResult::cancelled(),
                        refusal = input::feed(self.client, &self.lease, &mut pipe) => {
                            JobResult::aborted(format!("the worker cannot get standard input: {}", describe(&refusal)))
                        }
                    }
                };
                let is_for_gpu = job.spec.device() == DeviceKind::Gpu;
                let (sender, receiver) = mpsc::channel(BACKLOG);
                let (store, (made, artifacts)) =
                    (Store { client: self.client, lease: &self.lease }, mpsc::unbounded_channel());
                job.artifacts = Some(made);
                let execute = async { Ok(worker.execute(job, sender, interruption).await) };
                let keep = async { Ok(store.artifacts(artifacts).await) };
                let (Finished { mut result, folder, .. }, (), kept) =
                    tokio::try_join!(execute, outbox.send_all(receiver), keep)?;
                // What ends the worker too is no failure of the job's, so `hold` gives it back.
                if stops.reach_jobs
                    && result.exit_status != 0
                    && timeout(SIGNAL_LAG, stops.now.cancelled()).await.is_ok()
                {
                    return std::future::pending().await;
                }
                // Only a program that could not begin costs a trial, so none that runs can slow the next or stop the worker.
                let never_began = result.device.is_none() && result.stages.iter().any(|it| it.stage() == Stage::Run);
                if is_for_gpu
                    && never_began
                    && let Some(fault) = health::gpu_fault().await
                {
                    return Ok(Some(fault));
                }
                if let Err(status) = kept {
                    let JobResult { outcome, exit_status, message, .. } =
                        JobResult::aborted(format!("the artifacts could not be stored: {}", describe(&status)));
                    result = JobResult { outcome, exit_status, message, artifacts: Vec::new(), ..result };
                }
                store.outputs(result, &folder).await
            }
            Some(Err(error)) => JobResult::aborted(format!("the worker cannot get the job's files: {error:#}")),
        };
        tracing::info!(exit_status = result.exit_status, "finished");
        outbox.send(vec![result.into()]).await.map(|()| None)
    }

    /// Gives the job, and the pipe to its standard input if that is streamed.
    async fn gather(&self, worker: &Worker, assignment: Assignment) -> anyhow::Result<(Job, Option<Sender>)> {
        let mut spec = assignment.spec.context("the assignment has no spec")?;
        spec.validate().map_err(|fault| anyhow!(fault))?;
        // A spec can name one large file many times.
        let too_large = format!("the sources are larger than the limit of {}", ByteSize(MAX_SOURCE_BYTES));
        let mut in_memory = Room { bytes: MAX_SOURCE_BYTES, refusal: too_large };
        let mut on_disk = worker.limits.map_or(Room { bytes: u64::MAX, refusal: String::new() }, |limits| Room {
            bytes: limits.disk_bytes,
            refusal: limits.full_disk(),
        });
        for file in spec.sources.iter_mut().chain(&mut spec.includes).chain(&mut spec.edited_cuda) {
            let contents = self.read(file, &mut in_memory, || Ok(Vec::new())).await?;
            file.body = Some(Body::Contents(contents.into()));
        }
        let (pipe, mut standard_input) =
            spec.streams_input().then(|| input::pipe(worker.program_user())).transpose()?.unzip();
        if let Some(input) = spec.run.as_mut().and_then(|run| run.standard_input.take()) {
            standard_input.insert(self.read(&input, &mut on_disk, tempfile::tempfile).await?).rewind()?;
        }
        let mut folder = worker.new_folder()?;
        for file in spec.run.iter().flat_map(|run| &run.data) {
            self.read(file, &mut on_disk, || folder.create(&file.name)).await.with_context(|| file.name.clone())?;
            folder.seal(&file.name).await?;
        }
        let job = Job {
            tenant: assignment.tenant,
            spec,
            standard_input,
            folder: Arc::new(folder),
            return_limits: ReturnLimits {
                file_bytes: assignment.max_file_bytes,
                total_bytes: assignment.max_returned_bytes,
            },
            time_limit: Some(Duration::try_from_secs_f64(assignment.time_limit_seconds)?),
            max_output_bytes: Some(assignment.max_output_bytes),
            artifacts: None,
        };
        Ok((job, pipe))
    }

    /// Writes a file to a new sink. A download that breaks starts again with another.
    async fn read<W: Write>(
        &self,
        file: &File,
        room: &mut Room,
        new_sink: impl Fn() -> std::io::Result<W>,
    ) -> anyhow::Result<W> {
        let unwritable = |error: std::io::Error| Status::internal(error.to_string());
        let download = || async {
            let (mut sink, mut left) = (new_sink().map_err(unwritable)?, room.bytes);
            let mut write = |data: &[u8]| {
                left = left.checked_sub(data.len() as u64).ok_or_else(|| Status::resource_exhausted(&room.refusal))?;
                sink.write_all(data).map_err(unwritable)
            };
            match &file.body {
                Some(Body::Digest(digest)) => {
                    let request = ReadInputRequest { lease: Some(self.lease.clone()), digest: digest.clone() };
                    let mut chunks = self.client.clone().read_input(request).await?.into_inner();
                    while let Some(chunk) = chunks.message().await? {
                        write(&chunk.data)?;
                    }
                }
                Some(Body::Contents(contents)) => write(contents)?,
                None => {}
            }
            Ok(Response::new((sink, left)))
        };
        let (sink, left) = persist(download).await.map_err(|status| anyhow!("{}", describe(&status)))?;
        room.bytes = left;
        Ok(sink)
    }
}
