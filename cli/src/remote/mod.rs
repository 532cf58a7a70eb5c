//! The client's side of the API.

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
    MAX_MESSAGE_BYTES, connect_to, is_transient,
    v1::{event::Kind, jobs_client::JobsClient, watch_job_response::Update, *},
};
pub use route::site_modules;
use tonic::{Code, Response, Status, Streaming, transport::Channel};

type Client = JobsClient<Channel>;

/// How long to try a server that has not answered yet, and one that has and may be restarting.
const FIRST_PATIENCE: Duration = Duration::from_millis(200);
const LATER_PATIENCE: Duration = Duration::from_secs(300);
const PAUSE: Duration = Duration::from_millis(200);

pub struct Remote {
    url: String,
    client: Client,
    has_answered: AtomicBool,
}

impl Remote {
    pub fn new(url: &str) -> Result<Self> {
        let channel = connect_to(url).map_err(|error| anyhow!(error))?;
        let client = Client::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        Ok(Self { url: url.into(), client, has_answered: false.into() })
    }

    pub fn required(url: Option<&str>) -> Result<Self> {
        Self::new(url.context("this command needs a service: give --server URL or set CUFO_SERVER")?)
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Makes a call, and repeats it through a short outage.
    async fn call<T>(&self, attempt: impl AsyncFn(Client) -> Result<Response<T>, Status>) -> Result<T> {
        let began = Instant::now();
        let patience = if self.has_answered.load(Ordering::Relaxed) { LATER_PATIENCE } else { FIRST_PATIENCE };
        loop {
            match attempt(self.client.clone()).await {
                Ok(response) => {
                    self.has_answered.store(true, Ordering::Relaxed);
                    return Ok(response.into_inner());
                }
                Err(status) if is_transient(&status) && began.elapsed() < patience => tokio::time::sleep(PAUSE).await,
                Err(status) => return Err(self.explain(&status)),
            }
        }
    }

    fn explain(&self, status: &Status) -> anyhow::Error {
        let url = &self.url;
        match std::iter::successors(status.source(), |&cause| cause.source()).last() {
            Some(cause) => anyhow!("cannot reach the server at {url}: {cause}"),
            None if status.code() == Code::Unimplemented => anyhow!("{url} is not a cufo service, or is too old"),
            None if status.code() == Code::Unavailable => anyhow!("{url} is not available: {}", status.message()),
            None => anyhow!("{}", status.message()),
        }
    }

    pub async fn job(&self, id: &str) -> Result<Job> {
        self.call(async |mut client| client.get_job(GetJobRequest { job_id: id.into() }).await).await
    }

    pub async fn jobs(&self, limit: u32) -> Result<Vec<Job>> {
        let (mut jobs, mut page_token) = (Vec::new(), String::new());
        while let page_size @ 1.. = limit.saturating_sub(jobs.len() as u32) {
            let request = ListJobsRequest { page_size, page_token };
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
    pub async fn watch(&self, id: &str, stored_only: bool, show: impl AsyncFn(Update)) -> Result<Option<JobResult>> {
        let mut after_event = 0;
        loop {
            let request = WatchJobRequest { job_id: id.into(), after_event, stored_only };
            let mut updates = self.call(async |mut client| client.watch_job(request.clone()).await).await?;
            if after_event > 0 {
                show(Update::WaitReason(String::new())).await;
            }
            let failure = loop {
                match updates.message().await.map(|response| response.map(|response| response.update)) {
                    Ok(Some(Some(Update::Event(Event { kind: Some(Kind::Finished(result)), .. })))) => {
                        return Ok(Some(*result));
                    }
                    Ok(Some(Some(update))) => {
                        if let Update::Event(event) = &update {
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
