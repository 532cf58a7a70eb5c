//! The client's side of the API.

mod admin;
mod files;
mod route;
mod submit;

use std::{
    error::Error,
    io::{Seek, Write},
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use cufo_proto::{
    Access, Channel, MAX_MESSAGE_BYTES, is_transient, root_cause,
    v1::{event::Kind, jobs_client::JobsClient, watch_job_response::Update, *},
};
pub use route::site_modules;
use tonic::{Code, Response, Status, Streaming};

type Client = JobsClient<Channel>;

/// How long to try a server that has not answered yet, and one that has and may be restarting.
const FIRST_PATIENCE: Duration = Duration::from_millis(200);
const LATER_PATIENCE: Duration = Duration::from_secs(300);
const PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Watch {
    /// The events of the latest attempt that exist now.
    Stored,
    /// To the end, for one who passes the output on and cannot take it back. It may fail with [`Restarted`].
    Output,
    /// To the end, through any number of attempts.
    Result,
}

/// A job that had printed something has begun again.
#[derive(Debug, thiserror::Error)]
#[error(
    "job {id} starts again, since {reason}, so its output so far is void; `cufo logs --follow {id}` shows the new attempt"
)]
pub struct Restarted {
    id: String,
    pub reason: String,
}

/// What is left of the time for which a call is repeated.
struct Patience(Duration);

impl Patience {
    /// An attempt that took longer than this was at work before it broke, which is no part of the outage.
    const LONGEST_FAILURE: Duration = Duration::from_secs(30);

    fn outlasts(&mut self, attempt: Duration) -> bool {
        self.0 = self.0.saturating_sub(attempt.min(Self::LONGEST_FAILURE));
        !self.0.is_zero()
    }
}

pub struct Remote {
    url: String,
    channel: Channel,
    has_answered: AtomicBool,
}

impl Remote {
    pub fn new(access: &Access) -> Result<Self> {
        let channel = access.connect().map_err(|error| anyhow!(error))?;
        Ok(Self { url: access.url.clone(), channel, has_answered: false.into() })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Makes a call, and repeats it through a short outage.
    async fn call<T>(&self, attempt: impl AsyncFn(Client) -> Result<Response<T>, Status>) -> Result<T> {
        let mut patience =
            Patience(if self.has_answered.load(Ordering::Relaxed) { LATER_PATIENCE } else { FIRST_PATIENCE });
        let mut began = Instant::now();
        loop {
            match attempt(Client::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)).await {
                Ok(response) => {
                    self.has_answered.store(true, Ordering::Relaxed);
                    return Ok(response.into_inner());
                }
                Err(status) if is_transient(&status) && patience.outlasts(began.elapsed()) => {
                    began = Instant::now();
                    tokio::time::sleep(PAUSE).await;
                }
                Err(status) => {
                    // The calls that wait behind this one need not each sit out the outage again.
                    self.has_answered.fetch_and(!is_transient(&status), Ordering::Relaxed);
                    return Err(self.explain(&status));
                }
            }
        }
    }

    fn explain(&self, status: &Status) -> anyhow::Error {
        let url = &self.url;
        match status.code() {
            _ if status.source().is_some() => {
                let cause = root_cause(status);
                let hint = match () {
                    () if cause.contains("UnknownIssuer") => "; `--ca-cert FILE` names a private authority",
                    () if cause.contains("corrupt message") => "; if it has no TLS, its URL begins with http://",
                    () if url.starts_with("http:") && !cause.contains("refused") => {
                        "; if it has TLS, its URL begins with https://"
                    }
                    () => "",
                };
                anyhow!("cannot reach the server at {url}: {cause}{hint}")
            }
            Code::Unimplemented => anyhow!("{url} is not a cufo service, or is too old"),
            Code::Unavailable => anyhow!("{url} is not available: {}", status.message()),
            Code::Unauthenticated => anyhow!("{}; `cufo login {url}` or CUFO_TOKEN gives one", status.message()),
            _ => anyhow!("{}", status.message()),
        }
    }

    pub async fn job(&self, id: &str) -> Result<Job> {
        self.call(async |mut client| client.get_job(GetJobRequest { job_id: id.into() }).await).await
    }

    pub async fn jobs(&self, limit: u32, all_tenants: bool) -> Result<Vec<Job>> {
        let (mut jobs, mut page_token) = (Vec::new(), String::new());
        while let page_size @ 1.. = limit.saturating_sub(jobs.len() as u32) {
            let request = ListJobsRequest { page_size, page_token, all_tenants };
            let page = self.call(async |mut client| client.list_jobs(request.clone()).await).await?;
            jobs.extend(page.jobs);
            page_token = page.next_page_token;
            if page_token.is_empty() {
                break;
            }
        }
        Ok(jobs)
    }

    pub async fn cancel(&self, id: &str) -> Result<Job> {
        self.call(async |mut client| client.cancel_job(CancelJobRequest { job_id: id.into() }).await).await
    }

    pub async fn targets(&self) -> Result<ListTargetsResponse> {
        self.call(async |mut client| client.list_targets(ListTargetsRequest {}).await).await
    }

    /// Shows each of a job's events once, however often the connection breaks. Gives the result, if there is one.
    pub async fn watch(&self, id: &str, watch: Watch, show: impl AsyncFn(Update)) -> Result<Option<JobResult>> {
        let (mut after_event, mut has_output, stored_only) = (0, false, watch == Watch::Stored);
        loop {
            let request = WatchJobRequest { job_id: id.into(), after_event, stored_only, latest_attempt: true };
            let mut updates = self.call(async |mut client| client.watch_job(request.clone()).await).await?;
            show(Update::WaitReason(String::new())).await;
            let failure = loop {
                match updates.message().await.map(|response| response.map(|response| response.update)) {
                    Ok(Some(Some(Update::Event(Event { kind: Some(Kind::Finished(result)), .. })))) => {
                        return Ok(Some(*result));
                    }
                    Ok(Some(Some(update))) => {
                        if let Update::Event(event) = &update {
                            match &event.kind {
                                Some(Kind::Output(_)) => has_output = true,
                                Some(Kind::Restarted(Restart { reason })) if has_output && watch != Watch::Result => {
                                    return Err(Restarted { id: id.into(), reason: reason.clone() }.into());
                                }
                                _ => {}
                            }
                            after_event = event.number;
                        }
                        show(update).await;
                    }
                    Ok(Some(None)) => {}
                    Ok(None) if stored_only => return Ok(None),
                    Ok(None) => break Status::unavailable("the stream ended early"),
                    Err(status) => break status,
                }
            };
            if !is_transient(&failure) {
                return Err(self.explain(&failure));
            }
            show(Update::QueuePosition(0)).await;
            show(Update::WaitReason("the connection to the server broke; trying again".into())).await;
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Replaces the contents of `file` with an artifact's.
    pub async fn download(&self, id: &str, name: &str, file: &std::fs::File) -> Result<()> {
        let request = FetchArtifactRequest { job_id: id.into(), name: name.into() };
        self.receive(file, async |mut client| client.fetch_artifact(request.clone()).await).await
    }

    /// The same for a file that the program wrote.
    pub async fn download_output(&self, id: &str, output: &OutputFile, file: &std::fs::File) -> Result<()> {
        let digest = output.file.as_ref().context("the job's result does not say where it is")?.digest.clone();
        let request = FetchFileRequest { job_id: id.into(), digest };
        self.receive(file, async |mut client| client.fetch_file(request.clone()).await).await
    }

    async fn receive(
        &self,
        file: &std::fs::File,
        fetch: impl AsyncFn(Client) -> Result<Response<Streaming<Chunk>>, Status>,
    ) -> Result<()> {
        let unwritable = |error: std::io::Error| Status::internal(error.to_string());
        self.call(async |client| {
            let mut file = file;
            file.set_len(0).and_then(|()| file.rewind()).map_err(unwritable)?;
            let mut chunks = fetch(client).await?.into_inner();
            while let Some(chunk) = chunks.message().await? {
                file.write_all(&chunk.data).map_err(unwritable)?;
            }
            Ok(Response::new(()))
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_breaks_after_an_hour_is_repeated_for_minutes_and_not_for_ever() {
        let mut patience = Patience(LATER_PATIENCE);
        assert!(patience.outlasts(Duration::from_secs(3600)));
        assert_eq!((0..1000).take_while(|_| patience.outlasts(Duration::from_secs(1))).count(), 269);
    }
}
