//! Sends a job, and its standard input.

use std::fs::File;

use anyhow::{Context, Result};
use cufo_proto::{
    CHUNK_BYTES, trace,
    v1::{self, Job, JobSpec, SendInputRequest, SubmitJobRequest},
};
use tokio::io::AsyncReadExt;

use super::Remote;
use crate::request::{Request, input};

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
            run.standard_input = standard_input.as_ref().map(|_| v1::File::default());
        }
        // A job that must do without its client gets all of its input now.
        let input = if let Some(input) = standard_input { Some(input::spool(input).await?) } else { None };
        self.attach_files(&mut spec, input, &data).await?;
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
