//! `cufo.v1.Workers`.

use std::{sync::Arc, time::Duration};

use cufo_proto::{
    MAX_POOL_OFFERS, trace,
    v1::{workers_server::Workers, *},
};
use futures_util::{StreamExt, TryStreamExt, stream};
use opentelemetry::{
    KeyValue,
    trace::{Span, Tracer},
};
use tokio::time::{Instant, timeout};
use tonic::{Request, Response, Streaming};

use super::{Replies, Reply, required};
use crate::{
    Service,
    claims::{Claimant, Claimed},
    error::{Error, Result},
    files,
    gate::Caller,
    jobs::JobRow,
    random,
    wakeups::{POLL, Topic},
};

/// Of a worker's id, its name, its fault and its reason for giving a job back, and of what a pool says.
const MAX_TEXT_BYTES: usize = 1024;
const MAX_PREVIEW_DEPTH: u32 = 16;

fn short(texts: &[&String]) -> Result<()> {
    let are_short = texts.iter().all(|text| text.len() <= MAX_TEXT_BYTES);
    are_short.then_some(()).ok_or_else(|| Error::Invalid(format!("a text is longer than {MAX_TEXT_BYTES} bytes")))
}

pub struct WorkersApi(pub(crate) Arc<Service>);

impl WorkersApi {
    /// How long a call may wait. A worker that calls again at once can miss two answers and keep its lease.
    fn longest_wait(&self) -> Duration {
        self.0.config.lease / 4
    }

    async fn holder(&self, lease: Option<Lease>) -> Result<JobRow> {
        JobRow::held_by(&self.0.pool, &required(lease, "lease")?).await
    }

    async fn find_job(&self, caller: &Caller, request: &LeaseJobRequest) -> Result<Option<Claimed>> {
        let LeaseJobRequest { worker_id, name, capabilities, lease_key, fault, .. } = request;
        let id = required(Some(worker_id).filter(|id| !id.is_empty()), "worker id")?;
        let offers = required(capabilities.as_ref(), "capabilities")?;
        short(&[id, name, fault])?;
        let lease_key = match lease_key.len() {
            0 => &random::<16>(),
            16..=64 => lease_key,
            _ => return Err(Error::Invalid("a lease's key has 16 to 64 bytes".into())),
        };
        let time = request.max_time_limit_seconds.map(|longest| (longest, Instant::now()));
        let worker = Claimant { id, name, offers, lease_key, time };
        let (mut queued, began) = (self.0.wakeups.subscribe(Topic::Queue), Instant::now());
        let mut connection = self.0.pool.acquire().await?;
        let mut claimed = None;
        if self.0.check_in(&mut connection, caller, request, offers).await? {
            claimed = self.0.claim_again(&mut connection, &worker).await?;
        }
        if claimed.is_none() && fault.is_empty() {
            claimed = self.0.claim(&mut connection, &worker).await?;
        }
        drop(connection);
        while claimed.is_none() && began.elapsed() < self.longest_wait() {
            self.0.wait_for(&mut queued).await?;
            self.0.check_again(caller).await?;
            if fault.is_empty() {
                claimed = self.0.claim_in_turn(&worker).await?;
            }
        }
        Ok(claimed)
    }

    async fn assign(&self, claimed: Claimed, wants_sources: bool) -> Result<Assignment> {
        let (mut spec, job) = (claimed.spec()?, claimed.job);
        if wants_sources {
            files::fill_sources(&self.0.pool, &job.tenant, &mut spec).await?;
        }
        // No process lived through the wait, so its span is made afterwards.
        let tracer = opentelemetry::global::tracer("cufo");
        let span = tracer.span_builder("queue").with_start_time(job.submitted_at);
        let span = span.with_attributes([KeyValue::new("job", job.id.clone())]);
        span.start_with_context(&tracer, &trace::context(&job.traceparent)).end();

        Ok(Assignment {
            spec: Some(spec),
            time_limit_seconds: job.brief()?.time_limit_seconds,
            max_output_bytes: self.0.config.limits.max_output_bytes,
            max_file_bytes: self.0.config.limits.max_file_bytes,
            max_returned_bytes: self.0.config.limits.max_returned_bytes,
            lease: job.lease(),
            traceparent: job.traceparent,
            tenant: job.tenant,
        })
    }
}

#[tonic::async_trait]
impl Workers for WorkersApi {
    async fn lease_job(&self, request: Request<LeaseJobRequest>) -> Reply<LeaseJobResponse> {
        let claimed = self.find_job(&Caller::of(&request)?, request.get_ref()).await?;
        let assignment = if let Some(claimed) = claimed {
            Some(self.assign(claimed, request.get_ref().wants_sources).await?)
        } else {
            None
        };
        Ok(Response::new(LeaseJobResponse { assignment }))
    }

    async fn preview_job(&self, request: Request<PreviewJobRequest>) -> Reply<PreviewJobResponse> {
        let (caller, PreviewJobRequest { worker_id, capabilities, depth, known_job_ids }) =
            (Caller::of(&request)?, request.into_inner());
        if depth > MAX_PREVIEW_DEPTH {
            return Err(Error::Invalid(format!("the depth is above {MAX_PREVIEW_DEPTH}")).into());
        }
        let offers = &required(capabilities, "capabilities")?;
        let worker = Claimant { id: &worker_id, name: "", offers, lease_key: "", time: None };
        let (mut queued, began) = (self.0.wakeups.subscribe(Topic::Queue), Instant::now());
        let mut since = began;
        while began.elapsed() < self.longest_wait() {
            if let Some(job) = self.0.preview(&worker, depth as usize, &known_job_ids, since).await? {
                return Ok(Response::new(job));
            }
            since = if self.0.wait_for(&mut queued).await? { Instant::now() } else { Instant::now() - POLL };
            self.0.check_again(&caller).await?;
        }
        Ok(Response::new(PreviewJobResponse::default()))
    }

    async fn heartbeat(&self, request: Request<HeartbeatRequest>) -> Reply<HeartbeatResponse> {
        let HeartbeatRequest { lease, draining } = request.into_inner();
        let lease = required(lease, "lease")?;
        let mut cancel = self.0.wakeups.subscribe(Topic::Cancel(&lease.job_id));
        let mut cancelled = self.0.renew(&lease, draining).await?;
        let watch = async {
            while !cancelled {
                self.0.wait_for(&mut cancel).await?;
                cancelled = self.holder(Some(lease.clone())).await?.cancel_requested;
            }
            Result::Ok(())
        };
        timeout(self.longest_wait(), watch).await.unwrap_or(Ok(()))?;
        Ok(Response::new(HeartbeatResponse { cancelled }))
    }

    async fn report_events(&self, request: Request<ReportEventsRequest>) -> Reply<ReportEventsResponse> {
        let ReportEventsRequest { lease, offset, events } = request.into_inner();
        self.0.report(&required(lease, "lease")?, offset, events).await?;
        Ok(Response::new(ReportEventsResponse {}))
    }

    type ReadInputStream = Replies<Chunk>;

    async fn read_input(&self, request: Request<ReadInputRequest>) -> Reply<Self::ReadInputStream> {
        let (caller, ReadInputRequest { lease, digest }) = (Caller::of(&request)?, request.into_inner());
        self.0.reply_with(caller, files::read(&self.0.pool, &self.holder(lease).await?, &digest).await?)
    }

    async fn receive_input(&self, request: Request<ReceiveInputRequest>) -> Reply<ReceiveInputResponse> {
        let ReceiveInputRequest { lease, offset } = request.into_inner();
        Ok(Response::new(self.0.receive_input(&required(lease, "lease")?, offset).await?))
    }

    async fn find_stored(&self, request: Request<FindStoredRequest>) -> Reply<FoundFiles> {
        let FindStoredRequest { lease, digests } = request.into_inner();
        Ok(Response::new(self.0.find_files(&self.holder(lease).await?.tenant, &digests).await?))
    }

    async fn store_artifact(&self, request: Request<Streaming<StoreArtifactRequest>>) -> Reply<StoredFile> {
        let mut messages = request.into_inner();
        let first = required(messages.message().await?, "message")?;
        let job = self.holder(first.lease).await?;
        let pieces = stream::iter([Ok(first.data)]).chain(messages.map_ok(|message| message.data).err_into());
        Ok(Response::new(self.0.store_file(&job.tenant, pieces).await?))
    }

    async fn release_job(&self, request: Request<ReleaseJobRequest>) -> Reply<ReleaseJobResponse> {
        let ReleaseJobRequest { lease, reason } = request.into_inner();
        short(&[&reason])?;
        self.0.release(&required(lease, "lease")?, &reason).await?;
        Ok(Response::new(ReleaseJobResponse {}))
    }

    async fn leave(&self, request: Request<LeaveRequest>) -> Reply<LeaveResponse> {
        self.0.check_out(&Caller::of(&request)?, request.get_ref()).await?;
        Ok(Response::new(LeaveResponse {}))
    }

    async fn report_pool(&self, request: Request<ReportPoolRequest>) -> Reply<ReportPoolResponse> {
        let (caller, ReportPoolRequest { pool, worker_names }) = (Caller::of(&request)?, request.into_inner());
        let pool = required(pool.filter(|pool| !pool.name.is_empty()), "pool with a name")?;
        short(&[&pool.name, &pool.activity])?;
        if pool.offers.len() > MAX_POOL_OFFERS {
            return Err(Error::Invalid(format!("a pool has at most {MAX_POOL_OFFERS} offers")).into());
        }
        Ok(Response::new(self.0.report_pool(&caller, &pool, &worker_names).await?))
    }
}
