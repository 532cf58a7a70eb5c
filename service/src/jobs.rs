//! Reads jobs. `queue` and `claims` change them.

use std::time::{Duration, SystemTime};

use cufo_proto::{
    Needs, trace,
    v1::{Action, Job, JobResult, JobSpec, JobState, Lease},
};
use prost::Message;
use sqlx::{PgPool, types::time::OffsetDateTime};
use tokio::time::Instant;
use tracing::Span;

use crate::{
    Service,
    error::{Error, Result},
    events,
    gate::Caller,
};

/// Those of a [`JobRow`]. With `*`, a newer replica's migration would break this one's prepared statements.
macro_rules! columns {
    () => {
        "id, tenant, sequence, state, needs, rank, summary, traceparent, submitted_at, started_at, finished_at,
         cancel_requested, attempt, worker_id, worker_name, lease_key, last_event, reported_events, restart_event,
         outcome, exit_status, time_limit"
    };
}
pub(crate) use columns;

#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
#[sqlx(type_name = "job_state", rename_all = "lowercase")]
pub enum State {
    Queued,
    Running,
    Finished,
}

#[derive(sqlx::FromRow)]
pub struct JobRow {
    pub id: String,
    pub tenant: String,
    sequence: i64,
    pub state: State,
    needs: String,
    rank: i32,
    summary: Vec<u8>,
    pub traceparent: String,
    pub submitted_at: OffsetDateTime,
    started_at: Option<OffsetDateTime>,
    finished_at: Option<OffsetDateTime>,
    pub cancel_requested: bool,
    pub attempt: i32,
    worker_id: Option<String>,
    pub worker_name: Option<String>,
    lease_key: Option<String>,
    pub last_event: i64,
    pub reported_events: i64,
    pub restart_event: i64,
    outcome: Option<i32>,
    exit_status: Option<i32>,
    time_limit: f64,
}

impl JobRow {
    async fn find(pool: &PgPool, id: &str) -> Result<Option<Self>> {
        let select = sqlx::query_as(concat!("SELECT ", columns!(), " FROM jobs WHERE id = $1"));
        Ok(select.bind(id).fetch_optional(pool).await?)
    }

    /// Another tenant's job is not told from one that does not exist.
    pub async fn seen_by(pool: &PgPool, caller: &Caller, id: &str) -> Result<Self> {
        Self::find(pool, id).await?.filter(|job| caller.may_see(&job.tenant)).ok_or_else(|| Error::no_job(id))
    }

    pub async fn held_by(pool: &PgPool, lease: &Lease) -> Result<Self> {
        Self::under(Self::find(pool, &lease.job_id).await?, lease)
    }

    /// Refuses a lease that is not the job's present one.
    pub fn under(job: Option<Self>, lease: &Lease) -> Result<Self> {
        job.filter(|job| job.lease().as_ref() == Some(lease)).ok_or_else(|| Error::lease_ended(lease))
    }

    pub fn lease(&self) -> Option<Lease> {
        Some(Lease { job_id: self.id.clone(), attempt: self.attempt as u32, key: self.lease_key.clone()? })
    }

    /// Up to `count` jobs of one tenant or of all, newest first, from before the job `before` if there is one.
    /// Sequence numbers stay in here, since they would tell how many jobs the other tenants have.
    pub async fn list(pool: &PgPool, tenant: Option<&str>, before: Option<&Self>, count: u32) -> Result<Vec<Self>> {
        let select = match tenant {
            Some(_) => concat!(
                "SELECT ",
                columns!(),
                " FROM jobs WHERE (tenant, sequence) < ($3, $1) AND tenant >= $3 ORDER BY tenant DESC, sequence DESC LIMIT $2"
            ),
            None => concat!("SELECT ", columns!(), " FROM jobs WHERE sequence < $1 ORDER BY sequence DESC LIMIT $2"),
        };
        let select = sqlx::query_as(select).bind(before.map_or(i64::MAX, |job| job.sequence)).bind(i64::from(count));
        Ok(tenant.into_iter().fold(select, |select, tenant| select.bind(tenant)).fetch_all(pool).await?)
    }

    /// For the lines of the log that are about this job. It is not exported.
    pub fn span(&self) -> Span {
        let trace_id = trace::id(&self.traceparent);
        tracing::info_span!(target: "cufo_log", parent: None, "job", job = self.id, tenant = self.tenant, trace_id)
    }

    /// How long it was queued, if this is its first attempt.
    pub fn first_wait(&self) -> Option<Duration> {
        (self.started_at.filter(|_| self.attempt == 1)? - self.submitted_at).try_into().ok()
    }

    /// The job as far as its row tells.
    pub fn brief(&self) -> Result<Job> {
        let timestamp = |time: OffsetDateTime| SystemTime::from(time).into();
        let state = match self.state {
            State::Queued => JobState::Queued,
            State::Running => JobState::Running,
            State::Finished => JobState::Finished,
        };
        let ending = self.outcome.zip(self.exit_status);
        Ok(Job {
            id: self.id.clone(),
            tenant: self.tenant.clone(),
            state: state.into(),
            priority: -self.rank,
            attempts: self.attempt as u32,
            submit_time: Some(timestamp(self.submitted_at)),
            start_time: self.started_at.map(timestamp),
            finish_time: self.finished_at.map(timestamp),
            worker: self.worker_name.clone().unwrap_or_default(),
            worker_id: self.worker_id.clone().unwrap_or_default(),
            result: ending.map(|(outcome, exit_status)| JobResult { outcome, exit_status, ..JobResult::default() }),
            ..Job::decode(&*self.summary)?
        })
    }

    pub async fn result(&self, pool: &PgPool) -> Result<Option<JobResult>> {
        if self.state != State::Finished {
            return Ok(None);
        }
        let last = self.last_event as u64;
        Ok(events::page(pool, &self.id, last - 1, last).await?.first().and_then(events::result_in).cloned())
    }

    /// Its place in its queue, or 0 if it has left that since the row was read.
    pub async fn position(&self, pool: &PgPool) -> Result<u64> {
        let count = sqlx::query_scalar(
            "SELECT CASE WHEN bool_or(sequence = $4) THEN count(*) ELSE 0 END FROM (
                 SELECT sequence FROM jobs
                 WHERE state = 'queued' AND tenant = $1 AND needs = $2 AND (rank, sequence) <= ($3, $4)
                 ORDER BY rank, sequence OFFSET 0) AS ahead",
        );
        let count = count.bind(&self.tenant).bind(&self.needs).bind(self.rank).bind(self.sequence);
        Ok(count.fetch_one(pool).await.map(i64::unsigned_abs)?)
    }
}

impl Service {
    /// The job with its whole result, or with why and where it waits.
    pub async fn describe(&self, job: &JobRow) -> Result<Job> {
        let reason = self.wait_reason(job, Instant::now()).await?;
        let queue_position = if reason.is_empty() { 0 } else { job.position(&self.pool).await? };
        let wait_reason = if queue_position > 0 { reason } else { String::new() };
        Ok(Job { result: job.result(&self.pool).await?, wait_reason, queue_position, ..job.brief()? })
    }

    /// By the workers' states at `since` or later. One may be busy with this very job, claimed since the row was read.
    pub async fn wait_reason(&self, job: &JobRow, since: Instant) -> Result<String> {
        match parse_needs(&job.needs).filter(|_| job.state == State::Queued) {
            Some(needs) => Ok(self.fleet_since(since).await?.wait_reason(&job.tenant, &needs, job.time_limit)),
            None => Ok(String::new()),
        }
    }
}

/// The `time_limit` column's value.
pub fn time_needed(summary: &Job) -> f64 {
    if summary.action() == Action::Run { summary.time_limit_seconds } else { 0.0 }
}

/// The `needs` column's text for these needs.
pub fn format_needs(needs: &Needs) -> String {
    serde_json::to_string(needs).expect("needs are plain data")
}

pub fn parse_needs(text: &str) -> Option<Needs> {
    serde_json::from_str(text).ok()
}

pub async fn load_spec(pool: &PgPool, id: &str) -> Result<JobSpec> {
    let select = sqlx::query_scalar("SELECT spec FROM job_specs WHERE job_id = $1");
    let spec: Vec<u8> = select.bind(id).fetch_one(pool).await?;
    Ok(JobSpec::decode(&*spec)?)
}

/// Removes a few of the jobs that finished longer ago than this. Tells whether there were any.
/// A file that has been sent again since then stays, for the job that is about to name it.
pub async fn remove_old(pool: &PgPool, retention_seconds: f64) -> Result<bool> {
    let remove = sqlx::query(
        "WITH old AS (
             SELECT ARRAY (
                 SELECT id FROM jobs WHERE state = 'finished' AND finished_at < now() - make_interval(secs => $1)
                 ORDER BY finished_at LIMIT 100 FOR UPDATE SKIP LOCKED) AS ids),
         loosened AS (
             UPDATE files SET loose_since = '-infinity'
             WHERE id = ANY (ARRAY (SELECT file_id FROM job_files, old WHERE job_id = ANY (ids)))
             AND (loose_since IS NULL OR loose_since < now() - make_interval(secs => $1)))
         DELETE FROM jobs USING old WHERE id = ANY (ids)",
    );
    Ok(remove.bind(retention_seconds).execute(pool).await?.rows_affected() > 0)
}
