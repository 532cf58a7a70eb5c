//! `cufo.v1.Jobs`.

use std::sync::Arc;

use cufo_proto::{
    Needs, trace,
    v1::{jobs_server::Jobs, *},
};
use futures_util::TryStreamExt;
use tokio::time::Instant;
use tonic::{Request, Response, Streaming};
use tracing::{Instrument, Span, field::Empty};

use super::{Replies, Reply, required, watch::watch};
use crate::{
    Service,
    error::{Error, Result},
    files,
    fleet::Admission,
    gate::Caller,
    jobs::{self, JobRow},
    queue::Submission,
    wakeups::POLL,
};

const MAX_REQUEST_ID_BYTES: usize = 200;
const DEFAULT_PAGE_SIZE: u32 = 50;
const MAX_PAGE_SIZE: u32 = 500;

pub struct JobsApi(pub(crate) Arc<Service>);

impl JobsApi {
    async fn submit(&self, caller: &Caller, request: SubmitJobRequest, traceparent: &str) -> Result<Job> {
        let spec = required(request.spec, "spec")?;
        spec.validate().map_err(Error::Invalid)?;
        if request.request_id.len() > MAX_REQUEST_ID_BYTES {
            return Err(Error::Invalid(format!("the request id is longer than {MAX_REQUEST_ID_BYTES} bytes")));
        }
        let submission =
            Submission { tenant: caller.tenant(), request_id: &request.request_id, spec: &spec, traceparent };
        match self.submit_new(&submission).await {
            // A repeated request gets its job even if the workers or the limits have changed since.
            Err(refusal) => self.0.describe(&self.0.find_request(&submission).await?.ok_or(refusal)?).await,
            job => job,
        }
    }

    async fn submit_new(&self, submission: &Submission<'_>) -> Result<Job> {
        let (summary, needs) = (summarize(submission.spec, &self.0.config.limits)?, Needs::of(submission.spec));
        // Only a refusal needs to know of the worker that came a moment ago.
        let time_limit = jobs::time_needed(&summary);
        let admission = match self.0.fleet_since(Instant::now() - POLL).await?.admit(&needs, time_limit) {
            Ok(Admission::Certain) => Admission::Certain,
            _ => self.0.fleet_since(Instant::now()).await?.admit(&needs, time_limit)?,
        };
        let Some(job) = self.0.submit(submission, &summary, admission).await? else {
            let limit = self.0.limits_of(submission.tenant).await?.max_queued_jobs;
            return Err(Error::OverLimit(format!("this tenant has reached its limit of {limit} queued jobs")));
        };
        Span::current().record("job", &job.id);
        job.brief()
    }

    async fn job<T>(&self, request: &Request<T>, id: &str) -> Result<(Caller, JobRow)> {
        let caller = Caller::of(request)?;
        JobRow::seen_by(&self.0.pool, &caller, id).await.map(|job| (caller, job))
    }
}

/// The fields of a job that its submission settles.
fn summarize(spec: &JobSpec, limits: &Limits) -> Result<Job> {
    let time_limit_seconds = spec.time_limit_seconds().unwrap_or(limits.default_time_limit_seconds);
    if time_limit_seconds > limits.max_time_limit_seconds {
        return Err(Error::Invalid(format!(
            "a time limit of {time_limit_seconds} s is above the service's maximum of {} s",
            limits.max_time_limit_seconds
        )));
    }
    Ok(Job {
        action: spec.action,
        device: spec.device().into(),
        source_names: spec.sources.iter().map(|source| source.name.clone()).collect(),
        include_names: spec.includes.iter().map(|include| include.name.clone()).collect(),
        time_limit_seconds,
        array_index: spec.run.as_ref().and_then(|run| run.environment.get(cufo_proto::ARRAY_INDEX)?.parse().ok()),
        ..Job::default()
    })
}

#[tonic::async_trait]
impl Jobs for JobsApi {
    async fn upload_file(&self, request: Request<Streaming<Chunk>>) -> Reply<StoredFile> {
        let caller = Caller::of(&request)?;
        self.0.allow_upload(caller.tenant()).await?;
        let pieces = request.into_inner().map_ok(|chunk| chunk.data).err_into();
        Ok(Response::new(self.0.store_file(caller.tenant(), pieces).await?))
    }

    async fn find_files(&self, request: Request<FindFilesRequest>) -> Reply<FoundFiles> {
        Ok(Response::new(self.0.find_files(Caller::of(&request)?.tenant(), &request.get_ref().digests).await?))
    }

    async fn submit_job(&self, request: Request<SubmitJobRequest>) -> Reply<Job> {
        let parent = request.metadata().get(trace::TRACEPARENT).and_then(|value| value.to_str().ok()).unwrap_or("");
        let span = trace::adopt(tracing::info_span!("submit", otel.kind = "server", job = Empty), parent);
        // A service that exports no spans still links the worker's to the client's, and gives the logs a trace id.
        let traceparent = trace::traceparent(&span).unwrap_or_else(|| trace::or_new(parent));
        let caller = Caller::of(&request)?;
        Ok(Response::new(self.submit(&caller, request.into_inner(), &traceparent).instrument(span).await?))
    }

    type WatchJobStream = Replies<WatchJobResponse>;

    async fn watch_job(&self, request: Request<WatchJobRequest>) -> Reply<Self::WatchJobStream> {
        let caller = Caller::of(&request)?;
        self.0.reply_with(caller.clone(), watch(self.0.clone(), caller, request.into_inner()).await?)
    }

    async fn send_input(&self, request: Request<SendInputRequest>) -> Reply<SendInputResponse> {
        let finished = self.0.send_input(&Caller::of(&request)?, request.into_inner()).await?;
        Ok(Response::new(SendInputResponse { finished }))
    }

    async fn get_job(&self, request: Request<GetJobRequest>) -> Reply<Job> {
        let (_, job) = self.job(&request, &request.get_ref().job_id).await?;
        Ok(Response::new(self.0.describe(&job).await?))
    }

    async fn list_jobs(&self, request: Request<ListJobsRequest>) -> Reply<ListJobsResponse> {
        let (caller, ListJobsRequest { page_size, page_token, all_tenants }) =
            (Caller::of(&request)?, request.into_inner());
        if all_tenants && !caller.is_admin() {
            return Err(Error::Forbidden("only an admin may list the jobs of all tenants".into()).into());
        }
        let size = if page_size == 0 { DEFAULT_PAGE_SIZE } else { page_size.min(MAX_PAGE_SIZE) };
        let before = match page_token.as_str() {
            "" => None,
            id => Some(JobRow::seen_by(&self.0.pool, &caller, id).await.map_err(|error| match error {
                Error::NotFound(_) => Error::Invalid("the page token is not from this service, or is too old".into()),
                error => error,
            })?),
        };
        let tenant = Some(caller.tenant()).filter(|_| !all_tenants);
        let mut rows = JobRow::list(&self.0.pool, tenant, before.as_ref(), size + 1).await?;
        let has_more = rows.len() > size as usize;
        rows.truncate(size as usize);
        Ok(Response::new(ListJobsResponse {
            next_page_token: rows.last().filter(|_| has_more).map(|row| row.id.clone()).unwrap_or_default(),
            jobs: rows.iter().map(JobRow::brief).collect::<Result<_>>()?,
        }))
    }

    async fn cancel_job(&self, request: Request<CancelJobRequest>) -> Reply<Job> {
        let (_, job) = self.job(&request, &request.get_ref().job_id).await?;
        self.0.cancel(&job.id).await?;
        self.get_job(request.map(|_| GetJobRequest { job_id: job.id })).await
    }

    type FetchArtifactStream = Replies<Chunk>;

    async fn fetch_artifact(&self, request: Request<FetchArtifactRequest>) -> Reply<Self::FetchArtifactStream> {
        let FetchArtifactRequest { job_id, name } = request.get_ref();
        let (caller, job) = self.job(&request, job_id).await?;
        let result = job.result(&self.0.pool).await?;
        let result = result.ok_or_else(|| Error::Impossible(format!("job {job_id} has not finished")))?;
        let file = result.artifacts.into_iter().find(|artifact| artifact.name == *name).and_then(|found| found.file);
        let file = file.ok_or_else(|| Error::NotFound(format!("artifact {name} in job {job_id}")))?;
        self.0.reply_with(caller, files::read(&self.0.pool, &job, &file.digest).await?)
    }

    type FetchFileStream = Replies<Chunk>;

    async fn fetch_file(&self, request: Request<FetchFileRequest>) -> Reply<Self::FetchFileStream> {
        let (caller, job) = self.job(&request, &request.get_ref().job_id).await?;
        self.0.reply_with(caller, files::read(&self.0.pool, &job, &request.get_ref().digest).await?)
    }

    async fn list_targets(&self, request: Request<ListTargetsRequest>) -> Reply<ListTargetsResponse> {
        let caller = Caller::of(&request)?;
        let (fleet, limits) = (self.0.fleet_since(Instant::now()).await?, self.0.limits_of(caller.tenant()).await?);
        let (workers, pools) = (fleet.seen_by(&caller), fleet.pools.clone());
        Ok(Response::new(ListTargetsResponse { workers, pools, limits: Some(limits) }))
    }

    async fn get_identity(&self, request: Request<GetIdentityRequest>) -> Reply<Token> {
        Ok(Response::new(Token::clone(&Caller::of(&request)?.token)))
    }
}
