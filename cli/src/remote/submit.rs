//! Sends a job: small files inside its spec, large ones ahead of it in chunks.

use std::{
    fs::File,
    io::{Read, Seek},
};

use anyhow::{Context, Result, ensure};
use cufo_proto::{
    CHUNK_BYTES, chunks, trace,
    v1::{self, Chunk, Job, JobSpec, SendInputRequest, SubmitJobRequest, file::Body},
};
use futures_util::{StreamExt, stream};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;
use tonic::Status;

use super::Remote;
use crate::request::{Request, input};

/// For all the files inside a spec together.
const INLINE_BYTES: usize = 1 << 20;
/// From this size on, it is worth a call to learn the service's limit.
const ASKING_BYTES: u64 = 16 << 20;

impl Remote {
    /// Gives a spec that fits in one message, and that the service can route. For a client that `stays` with
    /// its job, it also gives the standard input that is to be streamed, if any.
    pub async fn prepare(&self, request: Request, stays: bool) -> Result<(JobSpec, Option<File>)> {
        let Request { mut spec, options, mut standard_input, data } = request;
        let may_not_end = standard_input.as_ref().is_some_and(input::may_not_end);
        if may_not_end && !input::may_be_read(&spec, &options).await? {
            standard_input = None;
        }
        self.route(&mut spec, &options).await?;
        let streamed = standard_input.take_if(|_| may_not_end && stays);
        if let Some(run) = &mut spec.run {
            run.streams_input = streamed.is_some();
            if let Some(input) = standard_input {
                run.standard_input = Some(v1::File { name: String::new(), body: Some(self.take_input(input).await?) });
            }
        }
        let mut room = INLINE_BYTES;
        for file in spec.files_mut() {
            let Some(Body::Contents(contents)) = &file.body else { continue };
            if let Some(left) = room.checked_sub(contents.len()) {
                room = left;
                continue;
            }
            let pieces = || stream::iter(chunks(contents.clone()).map(|data| Chunk { data }));
            let stored = self.call(async |mut client| client.upload_file(pieces()).await).await;
            file.body = Some(Body::Digest(stored.with_context(|| format!("cannot send {}", file.name))?.digest));
        }
        for (file, path) in spec.run.iter_mut().flat_map(|run| &mut run.data).zip(&data) {
            let sent = async { self.take_file(File::open(path)?, &mut room).await }.await;
            file.body = Some(sent.with_context(|| format!("cannot send {}", path.display()))?);
        }
        Ok((spec, streamed))
    }

    /// Sends standard input as it comes, until it or the job ends.
    pub async fn stream_input(&self, job_id: &str, input: File) -> Result<()> {
        let (mut input, mut offset) = (tokio::fs::File::from_std(input), 0);
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let count = input.read(&mut buffer).await.context("cannot read standard input")?;
            let piece = SendInputRequest {
                job_id: job_id.into(),
                offset,
                data: buffer[..count].to_vec().into(),
                last: count == 0,
            };
            let sent = self.call(async |mut client| client.send_input(piece.clone()).await).await;
            if sent.context("cannot send standard input")?.finished || piece.last {
                return Ok(());
            }
            offset += count as u64;
        }
    }

    /// All of the input, for a job that must do without its client.
    async fn take_input(&self, input: File) -> Result<Body> {
        let spool = input::spool(input).await?;
        self.take_file(spool, &mut { INLINE_BYTES }).await.context("cannot send standard input")
    }

    /// Gives the contents if they fit in what is left of `room`, and otherwise uploads them.
    async fn take_file(&self, mut file: File, room: &mut usize) -> Result<Body> {
        let mut start = Vec::new();
        Read::take(&mut file, *room as u64 + 1).read_to_end(&mut start)?;
        if let Some(left) = room.checked_sub(start.len()) {
            *room = left;
            return Ok(Body::Contents(start.into()));
        }
        let size = file.metadata()?.len();
        // The service would refuse it only once that much had come.
        if size > ASKING_BYTES
            && let Some(limit) = self.targets().await?.limits.map(|limits| limits.max_file_bytes)
        {
            ensure!(size <= limit, "the file is larger than the service's limit of {limit} bytes");
        }
        let upload = self.call(async |mut client| {
            let copy = file.try_clone().and_then(|mut copy| copy.rewind().map(|()| copy));
            let copy = tokio::fs::File::from_std(copy.map_err(|error| Status::internal(error.to_string()))?);
            let pieces = ReaderStream::with_capacity(copy, CHUNK_BYTES);
            client.upload_file(pieces.filter_map(|data| std::future::ready(data.ok().map(|data| Chunk { data })))).await
        });
        let stored = upload.await?;
        ensure!(stored.size_bytes == size, "it had {size} bytes, but {} were sent", stored.size_bytes);
        Ok(Body::Digest(stored.digest))
    }

    pub async fn submit(&self, spec: JobSpec) -> Result<Job> {
        let message = SubmitJobRequest { request_id: uuid::Uuid::new_v4().to_string(), spec: Some(spec) };
        let traceparent = trace::traceparent(&tracing::Span::current()).map(|text| text.parse()).transpose()?;
        self.call(async |mut client| {
            let mut request = tonic::Request::new(message.clone());
            if let Some(traceparent) = traceparent.clone() {
                request.metadata_mut().insert(trace::TRACEPARENT, traceparent);
            }
            client.submit_job(request).await
        })
        .await
    }
}
