//! The state machine of a job: one function for each transition but the claim.
//!
//! ```text
//! submit ─▶ queued ──claim──▶ running ──report, expire, release──▶ finished
//!            │  ▲──expire, release─┘                                  ▲
//!            └────────────────────cancel, strand──────────────────────┘
//! ```

use cufo_proto::{
    Needs, paths,
    v1::{Event, Job, JobResult, JobSpec, Lease, Restart, event::Kind},
};
use prost::Message;
use sqlx::{PgConnection, PgTransaction, types::time::OffsetDateTime};
use tokio::time::Instant;

use crate::{
    Service, claims,
    error::{Error, Result},
    events, files,
    fleet::Admission,
    jobs::{self, JobRow, State, columns},
    random, tenants,
    wakeups::Topic,
};

/// More submissions than are ever in the database at once. Only this near its quota do a tenant's take turns.
const QUOTA_MARGIN: i32 = 256;

pub struct Submission<'a> {
    pub tenant: &'a str,
    pub request_id: &'a str,
    pub spec: &'a JobSpec,
    pub traceparent: &'a str,
}

impl Service {
    /// The job that an earlier request with this id made.
    pub async fn find_request(&self, submission: &Submission<'_>) -> Result<Option<JobRow>> {
        let select = sqlx::query_as(concat!("SELECT ", columns!(), " FROM jobs WHERE tenant = $1 AND request_id = $2"));
        let select = select.bind(submission.tenant).bind(submission.request_id);
        let Some(job): Option<JobRow> = select.fetch_optional(&self.pool).await? else { return Ok(None) };
        if jobs::load_spec(&self.pool, &job.id).await? != *submission.spec {
            return Err(Error::RequestIdReused(job.id));
        }
        Ok(Some(job))
    }

    /// Gives nothing if the request's id has been used, or the tenant's queue is full.
    pub async fn submit(
        &self,
        submission: &Submission<'_>,
        summary: &Job,
        admission: Admission,
    ) -> Result<Option<JobRow>> {
        let mut transaction = self.pool.begin().await?;
        let mut job = self.insert(&mut transaction, submission, summary, admission, QUOTA_MARGIN).await?;
        if job.is_none() {
            // Not the tenant's row, which a claim would then pass over and leave with its old turn.
            let lock = sqlx::query("SELECT pg_advisory_xact_lock(0, hashtext($1))").bind(submission.tenant);
            lock.execute(&mut *transaction).await?;
            job = self.insert(&mut transaction, submission, summary, admission, 0).await?;
        }
        let Some(job) = job else { return Ok(None) };
        if let Some(digest) =
            files::attach(&mut transaction, &job, &submission.spec.digests().collect::<Vec<_>>()).await?
        {
            return Err(Error::NotFound(format!("uploaded file with the digest {digest}")));
        }
        transaction.commit().await?;
        self.wakeups.wake(Topic::Queue);
        job.span().in_scope(|| tracing::info!("queued"));
        Ok(Some(job))
    }

    async fn insert(
        &self,
        connection: &mut PgConnection,
        submission: &Submission<'_>,
        summary: &Job,
        admission: Admission,
        margin: i32,
    ) -> Result<Option<JobRow>> {
        let Submission { tenant, request_id, spec, traceparent } = *submission;
        // The order keeps the count to the index of the queue.
        let insert = sqlx::query_as(concat!(
            "WITH job AS (
                 INSERT INTO jobs (id, tenant, request_id, needs, rank, summary, traceparent, time_limit, is_provisional)
                 SELECT $1, name, nullif($3, ''), $4, $5, $6, $7, $12, $13 FROM tenants
                 WHERE name = $2 AND coalesce(max_queued, $10) - $11 > (
                     SELECT count(*) FROM (
                         SELECT FROM jobs WHERE state = 'queued' AND tenant = $2 ORDER BY needs, rank OFFSET 0) AS queued)
                 ON CONFLICT (tenant, request_id) DO NOTHING RETURNING ",
            columns!(),
            "),
             spec AS (INSERT INTO job_specs (job_id, spec) SELECT id, $8 FROM job),
             input AS (INSERT INTO input_streams (job_id) SELECT id FROM job WHERE $9)
             SELECT * FROM job"
        ))
        // Random, so that an id says nothing about other jobs.
        .bind(random::<8>())
        .bind(tenant)
        .bind(request_id)
        .bind(jobs::format_needs(&Needs::of(spec)))
        .bind(-spec.priority)
        .bind(summary.encode_to_vec())
        .bind(traceparent)
        .bind(spec.encode_to_vec())
        .bind(spec.streams_input())
        .bind(tenants::stored(Some(self.config.limits.max_queued_jobs)))
        .bind(margin)
        .bind(jobs::time_needed(summary))
        .bind(admission == Admission::Provisional);
        Ok(insert.fetch_optional(connection).await?)
    }

    /// Extends a lease and its worker's presence, and tells whether the job is cancelled.
    pub async fn renew(&self, lease: &Lease, is_draining: bool) -> Result<bool> {
        // It need not reach the disk first: after a crash every lease gets a grace anyway.
        let renew = sqlx::query_scalar(
            "WITH job AS (
                 UPDATE jobs SET lease_expires_at = now() + $4
                 WHERE id = $1 AND attempt = $2 AND lease_key = $3 AND lease_expires_at IS NOT NULL
                 RETURNING worker_id, cancel_requested),
             worker AS (
                 UPDATE workers SET present_until = now() + $4, draining = $5 WHERE id = (SELECT worker_id FROM job))
             SELECT cancel_requested, set_config('synchronous_commit', 'off', true) FROM job",
        );
        let renew = renew.bind(&lease.job_id).bind(i64::from(lease.attempt)).bind(&lease.key);
        let cancelled = renew.bind(self.config.lease).bind(is_draining).fetch_optional(&self.pool).await?;
        cancelled.ok_or_else(|| Error::lease_ended(lease))
    }

    /// Stores those of `batch` that are new. `offset` events of the lease came before it.
    pub async fn report(&self, lease: &Lease, offset: u64, mut batch: Vec<Event>) -> Result<()> {
        let (transaction, job) = self.lock_held(lease).await?;
        let Some(repeated) = (job.reported_events as u64).checked_sub(offset) else {
            return Err(Error::Invalid(format!("the offset is {offset}, after {} events", job.reported_events)));
        };
        if batch.iter().rev().skip(1).any(|event| events::result_in(event).is_some()) {
            return Err(Error::Invalid("an event follows the job's result".into()));
        } else if batch.iter().any(|event| matches!(event.kind, Some(Kind::Restarted(_)))) {
            return Err(Error::Invalid("only the service restarts a job".into()));
        }
        batch.drain(..batch.len().min(repeated as usize));
        self.record(transaction, &job, batch).await
    }

    pub async fn cancel(&self, id: &str) -> Result<()> {
        let (mut transaction, job) = self.lock(id).await?;
        let job = job.ok_or_else(|| Error::no_job(id))?;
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

    pub async fn release(&self, lease: &Lease, reason: &str) -> Result<()> {
        let (transaction, job) = self.lock_held(lease).await?;
        self.take_back(transaction, &job, reason).await
    }

    /// Takes back one job whose lease had run out at that time. Tells whether there was one.
    pub async fn expire_a_lease(&self, time: OffsetDateTime) -> Result<bool> {
        let mut transaction = self.pool.begin().await?;
        let select = sqlx::query_as(concat!(
            "SELECT ",
            columns!(),
            " FROM jobs WHERE state = 'running' AND lease_expires_at < $1 LIMIT 1 FOR UPDATE SKIP LOCKED"
        ));
        let Some(job): Option<JobRow> = select.bind(time).fetch_optional(&mut *transaction).await? else {
            return Ok(false);
        };
        self.take_back(transaction, &job, "stopped answering").await.map(|()| true)
    }

    /// Queues a locked job again, in its old place, unless it is cancelled or has had all its attempts.
    async fn take_back(&self, mut transaction: PgTransaction<'_>, job: &JobRow, deed: &str) -> Result<()> {
        let reason = format!("the worker {} {deed}", job.worker_name.as_deref().unwrap_or_default());
        job.span().in_scope(|| tracing::warn!(attempt = job.attempt, reason, "the attempt is lost"));
        if job.cancel_requested {
            return self.record(transaction, job, vec![JobResult::cancelled().into()]).await;
        } else if job.attempt as u32 >= self.config.limits.max_attempts {
            let lost = JobResult::aborted(format!("{reason}, in attempt {0} of {0}", job.attempt));
            return self.record(transaction, job, vec![lost.into()]).await;
        }
        let requeue = sqlx::query(
            "UPDATE jobs SET state = 'queued', started_at = NULL, worker_id = NULL, worker_name = NULL,
                             lease_key = NULL, lease_expires_at = NULL, restart_event = last_event + 1
             WHERE id = $1",
        );
        requeue.bind(&job.id).execute(&mut *transaction).await?;
        events::append(&mut transaction, job, job.attempt + 1, vec![Kind::Restarted(Restart { reason }).into()])
            .await?;
        transaction.commit().await?;
        self.metrics.restarted();
        self.wakeups.wake(Topic::Progress(&job.id));
        self.wakeups.wake(Topic::Queue);
        Ok(())
    }

    /// Ends the queued jobs that name their workers, if those have gone. None that starts later could take them.
    pub async fn strand_jobs(&self) -> Result<()> {
        let (queues, now) = (claims::queues(&self.pool).await?, Instant::now());
        for queue in queues {
            let Some(needs) = jobs::parse_needs(&queue.needs).filter(|it| !it.worker_ids.is_empty()) else { continue };
            let Some(reason) = self.fleet_since(now).await?.stranding(&needs) else { continue };
            loop {
                let mut transaction = self.pool.begin().await?;
                let select = sqlx::query_as(concat!(
                    "SELECT ",
                    columns!(),
                    " FROM jobs WHERE state = 'queued' AND tenant = $1 AND needs = $2
                      ORDER BY rank, sequence LIMIT 1 FOR UPDATE SKIP LOCKED"
                ));
                let job = select.bind(&queue.tenant).bind(&queue.needs).fetch_optional(&mut *transaction).await?;
                let Some(job): Option<JobRow> = job else { break };
                self.record(transaction, &job, vec![JobResult::aborted(&reason).into()]).await?;
            }
        }
        Ok(())
    }

    /// Ends the jobs that were accepted for a pool whose workers, now that one has come, cannot do them.
    pub async fn judge_provisional_jobs(&self) -> Result<()> {
        macro_rules! alike {
            () => {
                " WHERE state = 'queued' AND is_provisional AND needs = $1 AND time_limit = $2"
            };
        }
        let kinds =
            sqlx::query_as("SELECT DISTINCT needs, time_limit FROM jobs WHERE state = 'queued' AND is_provisional");
        let (kinds, now): (Vec<(String, f64)>, _) = (kinds.fetch_all(&self.pool).await?, Instant::now());
        for (text, time_limit) in kinds {
            let fleet = self.fleet_since(now).await?;
            // If the pool has gone, they wait as they would for a worker that has.
            let Some(needs) = jobs::parse_needs(&text).filter(|_| !fleet.pools.is_empty()) else { continue };
            match fleet.admit(&needs, time_limit) {
                Ok(Admission::Provisional) => {}
                Ok(Admission::Certain) => {
                    let confirm = sqlx::query(concat!(
                        "UPDATE jobs SET is_provisional = false WHERE id = ANY (ARRAY (SELECT id FROM jobs",
                        alike!(),
                        " LIMIT 500 FOR UPDATE SKIP LOCKED))"
                    ));
                    confirm.bind(&text).bind(time_limit).execute(&self.pool).await?;
                }
                // A few at a time, since leases are seen to in the same round.
                Err(refusal) => {
                    for _ in 0..100 {
                        let mut transaction = self.pool.begin().await?;
                        let select =
                            concat!("SELECT ", columns!(), " FROM jobs", alike!(), " LIMIT 1 FOR UPDATE SKIP LOCKED");
                        let job = sqlx::query_as(select).bind(&text).bind(time_limit).fetch_optional(&mut *transaction);
                        let Some(job): Option<JobRow> = job.await? else { break };
                        self.record(transaction, &job, vec![JobResult::aborted(refusal.to_string()).into()]).await?;
                    }
                }
            }
        }
        Ok(())
    }

    async fn lock(&self, id: &str) -> Result<(PgTransaction<'static>, Option<JobRow>)> {
        let mut transaction = self.pool.begin().await?;
        let select = sqlx::query_as(concat!("SELECT ", columns!(), " FROM jobs WHERE id = $1 FOR UPDATE")).bind(id);
        let job = select.fetch_optional(&mut *transaction).await?;
        Ok((transaction, job))
    }

    async fn lock_held(&self, lease: &Lease) -> Result<(PgTransaction<'static>, JobRow)> {
        let (transaction, job) = self.lock(&lease.job_id).await?;
        Ok((transaction, JobRow::under(job, lease)?))
    }

    /// Appends events to a locked job, and finishes it if the last is a result.
    async fn record(&self, mut transaction: PgTransaction<'_>, job: &JobRow, batch: Vec<Event>) -> Result<()> {
        let result = batch.last().and_then(events::result_in).cloned();
        if let Some(result) = &result {
            let names: Vec<_> = result.output_files.iter().map(|output| output.name.as_str()).collect();
            paths::check_tree(&names, &[]).map_err(Error::Invalid)?;
            let digests: Vec<_> = result.digests().collect();
            if let Some(digest) = files::attach(&mut transaction, job, &digests).await? {
                return Err(Error::Invalid(format!("no file with the digest {digest} was stored")));
            }
            let finish = sqlx::query(
                "UPDATE jobs SET state = 'finished', finished_at = now(), lease_key = NULL, lease_expires_at = NULL,
                                 outcome = $2, exit_status = $3
                 WHERE id = $1",
            );
            finish.bind(&job.id).bind(result.outcome).bind(result.exit_status).execute(&mut *transaction).await?;
        }
        events::append(&mut transaction, job, job.attempt, batch).await?;
        transaction.commit().await?;
        self.wakeups.wake(Topic::Progress(&job.id));
        if let Some(result) = &result {
            self.metrics.finished(&job.tenant, result);
            let (outcome, exit_status) = (result.outcome().as_str_name(), result.exit_status);
            job.span().in_scope(|| tracing::info!(outcome, exit_status, "finished"));
        }
        Ok(())
    }
}
