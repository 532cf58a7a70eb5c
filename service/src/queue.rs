//! The state machine of a job: one function for each transition.
//!
//! ```text
//! submit ─▶ queued ──claim──▶ running ──report, expire──▶ finished
//!            │  ▲───────expire───┘                           ▲
//!            └────────────────cancel, strand─────────────────┘
//! ```

use cufo_proto::{
    Needs, paths,
    v1::{Capabilities, Event, Job, JobResult, JobSpec, Lease},
};
use prost::Message;
use sqlx::PgTransaction;

use crate::{
    Service,
    error::{Error, Result},
    events, files,
    fleet::{self, Fleet},
    jobs::{self, JobRow, State},
    wakeups::Topic,
};

/// How often a job is handed out although no worker ever begins it.
const MAX_ATTEMPTS: i32 = 3;

impl Service {
    /// The job that an earlier request with this id made.
    pub async fn find_request(&self, request_id: &str, spec: &JobSpec) -> Result<Option<JobRow>> {
        let select = sqlx::query_as("SELECT * FROM jobs WHERE request_id = $1").bind(request_id);
        let Some(job): Option<JobRow> = select.fetch_optional(&self.pool).await? else { return Ok(None) };
        if jobs::load_spec(&self.pool, &job.id).await? != *spec {
            return Err(Error::RequestIdReused(job.id));
        }
        Ok(Some(job))
    }

    pub async fn submit(&self, request_id: &str, spec: &JobSpec, summary: &Job, traceparent: &str) -> Result<JobRow> {
        let mut transaction = self.pool.begin().await?;
        let insert = sqlx::query_as(
            "WITH job AS (
                 INSERT INTO jobs (id, request_id, needs, summary, traceparent) VALUES ($1, nullif($2, ''), $3, $4, $5)
                 ON CONFLICT (request_id) DO NOTHING RETURNING *),
             spec AS (INSERT INTO job_specs (job_id, spec) SELECT id, $6 FROM job),
             input AS (INSERT INTO input_streams (job_id) SELECT id FROM job WHERE $7)
             SELECT * FROM job",
        )
        .bind(format!("{:016x}", new_id()))
        .bind(request_id)
        .bind(jobs::format_needs(&Needs::of(spec)))
        .bind(summary.encode_to_vec())
        .bind(traceparent)
        .bind(spec.encode_to_vec())
        .bind(spec.streams_input());
        let Some(job): Option<JobRow> = insert.fetch_optional(&mut *transaction).await? else {
            // The same request came in on another connection, and won.
            transaction.rollback().await?;
            return self.find_request(request_id, spec).await?.ok_or(sqlx::Error::RowNotFound.into());
        };
        if let Some(digest) = files::attach(&mut transaction, &job.id, &spec.digests().collect::<Vec<_>>()).await? {
            return Err(Error::NotFound(format!("uploaded file with the digest {digest}")));
        }
        transaction.commit().await?;
        self.wakeups.wake(Topic::Queue);
        Ok(job)
    }

    /// The distinct needs of the queued jobs.
    async fn queues(&self) -> Result<Vec<String>> {
        // One index probe for each distinct value, however many jobs wait.
        let select = sqlx::query_scalar(
            "WITH RECURSIVE queues (needs) AS (
                 SELECT min(needs) FROM jobs WHERE state = 'queued'
                 UNION ALL
                 SELECT (SELECT min(needs) FROM jobs WHERE state = 'queued' AND needs > queues.needs)
                 FROM queues WHERE needs IS NOT NULL)
             SELECT needs FROM queues WHERE needs IS NOT NULL",
        );
        Ok(select.fetch_all(&self.pool).await?)
    }

    /// Leases the oldest job that the worker can do.
    pub async fn claim(&self, worker_id: &str, name: &str, offers: &Capabilities) -> Result<Option<JobRow>> {
        let mut queues = self.queues().await?;
        let suit = |needs: Needs| needs.allow(worker_id) && needs.are_met_by(offers);
        queues.retain(|needs| jobs::parse_needs(needs).is_some_and(suit));
        if queues.is_empty() {
            return Ok(None);
        }
        let claim = sqlx::query_as(
            "UPDATE jobs SET state = 'running', attempt = attempt + 1, reported_events = 0, started_at = now(),
                             worker_id = $2, worker_name = $3, lease_expires_at = now() + $4
             WHERE id = (
                 SELECT head.id FROM unnest($1::text[]) AS queue, LATERAL (
                     SELECT id, sequence FROM jobs WHERE state = 'queued' AND needs = queue
                     ORDER BY sequence LIMIT 1 FOR UPDATE SKIP LOCKED) AS head
                 ORDER BY head.sequence LIMIT 1)
             RETURNING *",
        );
        Ok(claim.bind(queues).bind(worker_id).bind(name).bind(self.config.lease).fetch_optional(&self.pool).await?)
    }

    /// Extends a lease, and tells whether the job is cancelled.
    pub async fn renew(&self, lease: &Lease) -> Result<bool> {
        let renew = sqlx::query_as(
            "UPDATE jobs SET lease_expires_at = now() + $3 WHERE id = $1 AND attempt = $2 AND state = 'running'
             RETURNING worker_id, cancel_requested",
        );
        let renew = renew.bind(&lease.job_id).bind(i64::from(lease.attempt)).bind(self.config.lease);
        let renewed: Option<(String, bool)> = renew.fetch_optional(&self.pool).await?;
        let (worker_id, cancelled) = renewed.ok_or_else(|| Error::LeaseEnded(lease.job_id.clone()))?;
        fleet::expect_within(&self.pool, &worker_id, self.config.lease).await?;
        Ok(cancelled)
    }

    /// Stores those of `batch` that are new. `offset` events of the lease came before it.
    pub async fn report(&self, lease: &Lease, offset: u64, mut batch: Vec<Event>) -> Result<()> {
        let (transaction, job) = self.lock(&lease.job_id).await?;
        job.check(lease)?;
        let Some(repeated) = (job.reported_events as u64).checked_sub(offset) else {
            return Err(Error::Invalid(format!("the offset is {offset}, after {} events", job.reported_events)));
        };
        if batch.iter().rev().skip(1).any(|event| events::result_in(event).is_some()) {
            return Err(Error::Invalid("an event follows the job's result".into()));
        }
        batch.drain(..batch.len().min(repeated as usize));
        self.record(transaction, &job, batch).await
    }

    pub async fn cancel(&self, id: &str) -> Result<()> {
        let (mut transaction, job) = self.lock(id).await?;
        match job.state {
            State::Queued => self.record(transaction, &job, vec![JobResult::cancelled().into()]).await?,
            State::Running => {
                let request = sqlx::query("UPDATE jobs SET cancel_requested = true WHERE id = $1").bind(id);
                request.execute(&mut *transaction).await?;
                transaction.commit().await?;
                self.wakeups.wake(Topic::Cancel(id));
            }
            State::Finished => {}
        }
        Ok(())
    }

    /// Takes back one job whose worker has fallen silent. Tells whether there was one.
    pub async fn expire_a_lease(&self) -> Result<bool> {
        let mut transaction = self.pool.begin().await?;
        let select = sqlx::query_as(
            "SELECT * FROM jobs WHERE state = 'running' AND lease_expires_at < now() LIMIT 1 FOR UPDATE SKIP LOCKED",
        );
        let Some(job): Option<JobRow> = select.fetch_optional(&mut *transaction).await? else { return Ok(false) };
        let worker = job.worker_name.as_deref().unwrap_or_default();
        tracing::warn!(job = job.id, worker, "the lease expired");
        if job.cancel_requested {
            self.record(transaction, &job, vec![JobResult::cancelled().into()]).await?;
        } else if job.reported_events > 0 || job.attempt >= MAX_ATTEMPTS {
            let lost = JobResult::aborted(format!("the worker {worker} stopped answering while it held the job"));
            self.record(transaction, &job, vec![lost.into()]).await?;
        } else {
            // Nobody has seen anything of this attempt, so another can take its place.
            let requeue = sqlx::query(
                "UPDATE jobs SET state = 'queued', started_at = NULL, worker_id = NULL, worker_name = NULL,
                                 lease_expires_at = NULL
                 WHERE id = $1",
            );
            requeue.bind(&job.id).execute(&mut *transaction).await?;
            transaction.commit().await?;
            self.wakeups.wake(Topic::Queue);
        }
        Ok(true)
    }

    /// Ends the queued jobs that name their workers, if those have gone. None that starts later could take them.
    pub async fn strand_jobs(&self) -> Result<()> {
        for queue in self.queues().await? {
            let Some(needs) = jobs::parse_needs(&queue).filter(|needs| !needs.worker_ids.is_empty()) else { continue };
            let Some(reason) = Fleet::load(&self.pool).await?.stranding(&needs) else { continue };
            loop {
                let mut transaction = self.pool.begin().await?;
                let select = sqlx::query_as(
                    "SELECT * FROM jobs WHERE state = 'queued' AND needs = $1 LIMIT 1 FOR UPDATE SKIP LOCKED",
                );
                let job: Option<JobRow> = select.bind(&queue).fetch_optional(&mut *transaction).await?;
                let Some(job) = job else { break };
                self.record(transaction, &job, vec![JobResult::aborted(&reason).into()]).await?;
            }
        }
        Ok(())
    }

    async fn lock(&self, id: &str) -> Result<(PgTransaction<'static>, JobRow)> {
        let mut transaction = self.pool.begin().await?;
        let select = sqlx::query_as("SELECT * FROM jobs WHERE id = $1 FOR UPDATE").bind(id);
        let job = select.fetch_optional(&mut *transaction).await?.ok_or_else(|| Error::no_job(id))?;
        Ok((transaction, job))
    }

    /// Appends events to a locked job, and finishes it if the last is a result.
    async fn record(&self, mut transaction: PgTransaction<'_>, job: &JobRow, batch: Vec<Event>) -> Result<()> {
        if let Some(result) = batch.last().and_then(events::result_in) {
            let names: Vec<_> = result.output_files.iter().map(|output| output.name.as_str()).collect();
            paths::check_tree(&names, &[]).map_err(Error::Invalid)?;
            let digests: Vec<_> = result.digests().collect();
            if let Some(digest) = files::attach(&mut transaction, &job.id, &digests).await? {
                return Err(Error::Invalid(format!("no file with the digest {digest} was stored")));
            }
            let finish = sqlx::query(
                "UPDATE jobs SET state = 'finished', finished_at = now(), lease_expires_at = NULL,
                                 outcome = $2, exit_status = $3
                 WHERE id = $1",
            );
            finish.bind(&job.id).bind(result.outcome).bind(result.exit_status).execute(&mut *transaction).await?;
        }
        let count = sqlx::query(
            "UPDATE jobs SET last_event = last_event + $2, reported_events = reported_events + $2 WHERE id = $1",
        );
        count.bind(&job.id).bind(batch.len() as i64).execute(&mut *transaction).await?;
        events::append(&mut transaction, &job.id, job.last_event, job.attempt, batch).await?;
        transaction.commit().await?;
        self.wakeups.wake(Topic::Progress(&job.id));
        Ok(())
    }
}

impl JobRow {
    /// Refuses a lease that is not the job's present one.
    pub fn check(&self, lease: &Lease) -> Result<()> {
        let holds = self.state == State::Running && i64::from(self.attempt) == i64::from(lease.attempt);
        if holds { Ok(()) } else { Err(Error::LeaseEnded(self.id.clone())) }
    }
}

/// Random, so that an id says nothing about other jobs.
fn new_id() -> u64 {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    high ^ low
}
