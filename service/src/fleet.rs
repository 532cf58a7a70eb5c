//! The workers that the service knows of.

use std::time::Duration;

use cufo_proto::{
    Needs,
    v1::{Capabilities, WorkerState, WorkerStatus},
};
use prost::Message;
use sqlx::PgPool;

use crate::error::{Error, Result};

/// How long jobs are still accepted for a worker that has gone.
const MEMORY: Duration = Duration::from_secs(600);

/// Records that a worker is there, and will be heard from again within `period`.
pub async fn check_in(pool: &PgPool, id: &str, name: &str, offers: &Capabilities, period: Duration) -> Result<()> {
    sqlx::query(
        "INSERT INTO workers (id, name, capabilities, present_until) VALUES ($1, $2, $3, now() + $4)
         ON CONFLICT (id) DO UPDATE SET name = $2, capabilities = $3, present_until = now() + $4",
    )
    .bind(id)
    .bind(name)
    .bind(offers.encode_to_vec())
    .bind(period)
    .execute(pool)
    .await?;
    Ok(())
}

/// Moves the time at which a known worker turns absent.
pub async fn expect_within(pool: &PgPool, id: &str, period: Duration) -> Result<()> {
    let update = sqlx::query("UPDATE workers SET present_until = now() + $2 WHERE id = $1");
    update.bind(id).bind(period).execute(pool).await?;
    Ok(())
}

pub async fn forget_long_gone(pool: &PgPool) -> Result<()> {
    sqlx::query("DELETE FROM workers WHERE present_until < now() - $1").bind(MEMORY).execute(pool).await?;
    Ok(())
}

pub struct Fleet(pub Vec<WorkerStatus>);

impl Fleet {
    pub async fn load(pool: &PgPool) -> Result<Self> {
        let rows: Vec<(String, String, Vec<u8>, bool, bool)> = sqlx::query_as(
            "SELECT id, name, capabilities, present_until > now(),
                    EXISTS (SELECT FROM jobs WHERE state = 'running' AND worker_id = workers.id)
             FROM workers ORDER BY name, id",
        )
        .fetch_all(pool)
        .await?;
        let workers = rows.into_iter().map(|(id, name, capabilities, present, busy)| {
            let state = match (present, busy) {
                (false, _) => WorkerState::Absent,
                (true, true) => WorkerState::Busy,
                (true, false) => WorkerState::Idle,
            };
            let capabilities = Some(Capabilities::decode(&*capabilities)?);
            Ok(WorkerStatus { id, name, capabilities, state: state.into() })
        });
        workers.collect::<Result<_>>().map(Self)
    }

    /// Refuses a job that would wait for ever.
    pub fn admit(&self, needs: &Needs) -> Result<()> {
        let offers = self.0.iter().flat_map(|worker| &worker.capabilities);
        needs.choose_toolkit(offers).map_err(Error::Impossible)?;
        if self.allowed(needs).next().is_none() {
            return Err(Error::Impossible("the service knows none of the workers that the job names".into()));
        }
        let refuse = |reason| Error::Impossible(format!("the job must run on {}, where {reason}", self.names(needs)));
        needs.choose_toolkit(self.allowed(needs).flat_map(|worker| &worker.capabilities)).map(drop).map_err(refuse)
    }

    /// Why a job with these needs must wait no longer, if it names its workers and all of them are absent.
    pub fn stranding(&self, needs: &Needs) -> Option<String> {
        let is_stranded =
            !needs.worker_ids.is_empty() && self.able(needs).all(|worker| worker.state() == WorkerState::Absent);
        is_stranded.then(|| format!("the job must run on {}, which has gone", self.names(needs)))
    }

    fn allowed(&self, needs: &Needs) -> impl Iterator<Item = &WorkerStatus> {
        self.0.iter().filter(|worker| needs.allow(&worker.id))
    }

    fn able(&self, needs: &Needs) -> impl Iterator<Item = &WorkerStatus> {
        self.allowed(needs).filter(|worker| worker.capabilities.as_ref().is_some_and(|offers| needs.are_met_by(offers)))
    }

    /// The workers that a job names, for people.
    fn names(&self, needs: &Needs) -> String {
        let names: Vec<_> = self.allowed(needs).map(|worker| worker.name.as_str()).collect();
        if names.is_empty() { "a certain worker".into() } else { format!("the worker {}", names.join(" or ")) }
    }

    /// Why a queued job with these needs is not running; empty if a worker is free for it.
    pub fn wait_reason(&self, needs: &Needs) -> String {
        let count = |state| self.able(needs).filter(|worker| worker.state() == state).count();
        match (count(WorkerState::Idle), count(WorkerState::Busy)) {
            (1.., _) => String::new(),
            (0, 0) => "no worker that can take the job is connected".into(),
            (0, 1) => "the one worker that can take the job is busy".into(),
            (0, busy) => format!("all {busy} workers that can take the job are busy"),
        }
    }
}
