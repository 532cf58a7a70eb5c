//! Sends a job: small files inside its spec, large ones ahead of it in chunks.

use std::{
    fs::File,
    io::{self, Read, Seek},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use cufo_proto::{
    CHUNK_BYTES, chunks, trace,
    v1::{self, Chunk, Job, JobSpec, SubmitJobRequest, file::Body},
};
use futures_util::{StreamExt, stream};
use tokio::{task::spawn_blocking, time::timeout};
use tokio_util::io::ReaderStream;
use tonic::Status;

use super::Remote;
use crate::{request::Request, show};

/// For all the files inside a spec together.
const INLINE_BYTES: usize = 1 << 20;

impl Remote {
    /// Gives a spec that fits in one message, and that the service can route.
    pub async fn prepare(&self, Request { mut spec, options, standard_input }: Request) -> Result<JobSpec> {
        if !options.targets.is_empty() {
            // The service reads no flags, so it must be told of the `-gpu=ccNN` targets that some worker has.
            // What becomes of the others is for the worker to say.
            let workers = self.targets().await?.workers;
            let toolkits =
                || workers.iter().flat_map(|worker| &worker.capabilities).flat_map(|offers| &offers.toolkits);
            let is_known = |target: &u32| toolkits().any(|toolkit| toolkit.targets.contains(target));
            spec.targets.extend(options.targets.into_iter().filter(is_known));
        }
        if let (Some(input), Some(run)) = (standard_input, &mut spec.run) {
            run.standard_input = Some(v1::File { name: String::new(), body: Some(self.take_input(input).await?) });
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
        Ok(spec)
    }

    /// A job outlives its client, so it needs all of its input before it starts.
    async fn take_input(&self, mut input: File) -> Result<Body> {
        let mut copying = spawn_blocking(move || -> io::Result<_> {
            let mut spool = tempfile::tempfile()?;
            let size = io::copy(&mut input, &mut spool)?;
            spool.rewind()?;
            Ok((spool, size))
        });
        let copied = match timeout(Duration::from_secs(2), &mut copying).await {
            Ok(copied) => copied,
            Err(_) => {
                show::say("waiting for the end of standard input; if the program reads none, add `</dev/null`");
                copying.await
            }
        };
        let (mut spool, size) = match copied? {
            // `nohup` leaves a standard input that is open only for writing.
            Err(error) if error.raw_os_error() == Some(nix::libc::EBADF) => {
                return Ok(Body::Contents(Default::default()));
            }
            copied => copied.context("cannot read standard input")?,
        };
        if size <= INLINE_BYTES as u64 {
            let mut contents = Vec::new();
            spool.read_to_end(&mut contents)?;
            return Ok(Body::Contents(contents.into()));
        }
        let upload = self.call(async |mut client| {
            let copy = spool.try_clone().and_then(|mut copy| copy.rewind().map(|()| copy));
            let copy = tokio::fs::File::from_std(copy.map_err(|error| Status::internal(error.to_string()))?);
            let pieces = ReaderStream::with_capacity(copy, CHUNK_BYTES);
            client.upload_file(pieces.filter_map(|data| std::future::ready(data.ok().map(|data| Chunk { data })))).await
        });
        let stored = upload.await.context("cannot send standard input")?;
        ensure!(stored.size_bytes == size, "only {} of standard input's {size} bytes were sent", stored.size_bytes);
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
