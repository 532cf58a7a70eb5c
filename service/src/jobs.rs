//! Reads jobs. `queue` changes them.

use std::time::SystemTime;

use cufo_proto::{
    Needs,
    v1::{Job, JobResult, JobSpec, JobState},
};
use prost::Message;
use sqlx::{PgPool, types::time::OffsetDateTime};

use crate::{
    error::{Error, Result},
    events,
    fleet::Fleet,
};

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
    pub sequence: i64,
    pub state: State,
    pub needs: String,
    summary: Vec<u8>,
    pub traceparent: String,
    pub submitted_at: OffsetDateTime,
    started_at: Option<OffsetDateTime>,
    finished_at: Option<OffsetDateTime>,
    pub cancel_requested: bool,
    pub attempt: i32,
    worker_id: Option<String>,
    pub worker_name: Option<String>,
    pub last_event: i64,
    pub reported_events: i64,
    outcome: Option<i32>,
    exit_status: Option<i32>,
}

impl JobRow {
    pub async fn load(pool: &PgPool, id: &str) -> Result<Self> {
        let row = sqlx::query_as("SELECT * FROM jobs WHERE id = $1").bind(id).fetch_optional(pool).await?;
        row.ok_or_else(|| Error::no_job(id))
    }

    /// Up to `count` jobs from before the one with this sequence number, newest first.
    pub async fn list(pool: &PgPool, before: i64, count: u32) -> Result<Vec<Self>> {
        let select = sqlx::query_as("SELECT * FROM jobs WHERE sequence < $1 ORDER BY sequence DESC LIMIT $2");
        Ok(select.bind(before).bind(i64::from(count)).fetch_all(pool).await?)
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
            state: state.into(),
            submit_time: Some(timestamp(self.submitted_at)),
            start_time: self.started_at.map(timestamp),
            finish_time: self.finished_at.map(timestamp),
            worker: self.worker_name.clone().unwrap_or_default(),
            worker_id: self.worker_id.clone().unwrap_or_default(),
            result: ending.map(|(outcome, exit_status)| JobResult { outcome, exit_status, ..JobResult::default() }),
            ..Job::decode(&*self.summary)?
        })
    }

    /// The job with its whole result, or the reason for its wait.
    pub async fn full(&self, pool: &PgPool) -> Result<Job> {
        Ok(Job { result: self.result(pool).await?, wait_reason: self.wait_reason(pool).await?, ..self.brief()? })
    }

    pub async fn result(&self, pool: &PgPool) -> Result<Option<JobResult>> {
        if self.state != State::Finished {
            return Ok(None);
        }
        let last = self.last_event as u64;
        Ok(events::page(pool, &self.id, last - 1, last).await?.first().and_then(events::result_in).cloned())
    }

    pub async fn wait_reason(&self, pool: &PgPool) -> Result<String> {
        let Some(needs) = parse_needs(&self.needs).filter(|_| self.state == State::Queued) else {
            return Ok(String::new());
        };
        let reason = Fleet::load(pool).await?.wait_reason(&needs);
        // The worker may be busy with this very job, claimed since the row was read.
        let still_holds = reason.is_empty() || Self::load(pool, &self.id).await?.state == State::Queued;
        Ok(if still_holds { reason } else { String::new() })
    }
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
