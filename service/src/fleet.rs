//! The workers that the service knows of, and those that pools could start.

use std::{collections::HashMap, sync::Arc, time::Duration};

use cufo_proto::{
    Needs, holds,
    v1::{Capabilities, LeaseJobRequest, LeaveRequest, Pool, WorkerState, WorkerStatus},
};
use prost::Message;
use sqlx::{PgConnection, PgPool};
use tokio::time::Instant;

use crate::{
    Service,
    error::{Error, Result},
    gate::Caller,
    pools, tenants,
};

/// How long jobs are still accepted for a worker or a pool that has gone.
const MEMORY: Duration = Duration::from_secs(600);

impl Service {
    /// Records that a worker is there, and will be heard from again within a lease. Tells whether it holds a job.
    pub async fn check_in(
        &self,
        connection: &mut PgConnection,
        caller: &Caller,
        worker: &LeaseJobRequest,
        offers: &Capabilities,
    ) -> Result<bool> {
        // It need not reach the disk first, since the worker will say it again.
        let check_in = sqlx::query_scalar(
            "INSERT INTO workers (id, token_id, name, capabilities, fault, present_until, free_until)
             VALUES ($1, $2, $3, $4, $5, now() + $6, now() + $7)
             ON CONFLICT (id) DO UPDATE
             SET name = $3, capabilities = $4, fault = $5, present_until = now() + $6, free_until = now() + $7
             WHERE workers.token_id = $2
             RETURNING EXISTS (SELECT FROM jobs WHERE state = 'running' AND worker_id = $1),
                       set_config('synchronous_commit', 'off', true)",
        );
        let check_in = check_in.bind(&worker.worker_id).bind(&caller.token.id).bind(&worker.name);
        let check_in = check_in.bind(offers.encode_to_vec()).bind(&worker.fault).bind(self.config.lease);
        let check_in = check_in.bind(worker.max_time_limit_seconds.map(|seconds| Duration::from_secs(seconds.into())));
        let is_busy = check_in.fetch_optional(connection).await?;
        is_busy.ok_or_else(|| Error::Forbidden("a worker with another token has this id".into()))
    }

    /// A job that it was given just as it left loses its lease.
    pub async fn check_out(&self, caller: &Caller, worker: &LeaveRequest) -> Result<()> {
        let update = sqlx::query(
            "WITH gone AS (UPDATE workers SET present_until = now() WHERE id = $1 AND token_id = $2 RETURNING id)
             UPDATE jobs SET lease_expires_at = now()
             WHERE state = 'running' AND worker_id = (SELECT id FROM gone) AND lease_key = $3",
        );
        update.bind(&worker.worker_id).bind(&caller.token.id).bind(&worker.lease_key).execute(&self.pool).await?;
        Ok(())
    }

    /// As it was at that time or later.
    pub async fn fleet_since(&self, since: Instant) -> Result<Arc<Fleet>> {
        self.fleet.get(since, Fleet::load(&self.pool, self.config.limits.max_running_jobs)).await
    }
}

pub async fn forget_long_gone(pool: &PgPool) -> Result<()> {
    let forget = sqlx::query(
        "WITH pools AS (DELETE FROM pools WHERE present_until < now() - $1)
         DELETE FROM workers WHERE present_until < now() - $1",
    );
    forget.bind(MEMORY).execute(pool).await?;
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    Certain,
    /// Only for a pool that does not know yet what its workers offer.
    Provisional,
}

pub struct Fleet {
    pub pools: Vec<Pool>,
    /// Each with the tenant of the job that it holds.
    workers: Vec<(WorkerStatus, Option<String>)>,
    /// The tenants that run as many jobs as they may, with that number.
    at_quota: HashMap<String, i32>,
}

#[derive(sqlx::FromRow)]
struct WorkerRow {
    id: String,
    name: String,
    capabilities: Vec<u8>,
    fault: String,
    draining: bool,
    present: bool,
    seconds_left: Option<i64>,
    job_id: Option<String>,
    tenant: Option<String>,
}

impl Fleet {
    async fn load(pool: &PgPool, max_running: Option<u32>) -> Result<Self> {
        let select = sqlx::query_as(
            "SELECT id, name, capabilities, fault, draining, present_until > now() AS present, job_id, tenant,
                    ceil(extract(epoch FROM free_until - now()))::bigint AS seconds_left
             FROM workers LEFT JOIN LATERAL (
                 SELECT id AS job_id, tenant FROM jobs WHERE state = 'running' AND worker_id = workers.id LIMIT 1
             ) AS held ON true ORDER BY name, id",
        );
        let workers = select.fetch_all(pool).await?.into_iter().map(|row: WorkerRow| {
            let WorkerRow { id, name, fault, job_id, .. } = row;
            let state = match () {
                () if !row.present => WorkerState::Absent,
                () if row.draining => WorkerState::Draining,
                () if !fault.is_empty() => WorkerState::Faulty,
                () if job_id.is_some() => WorkerState::Busy,
                () => WorkerState::Idle,
            };
            let (capabilities, job_id) = (Some(Capabilities::decode(&*row.capabilities)?), job_id.unwrap_or_default());
            let (state, max_time_limit_seconds) = (state.into(), row.seconds_left.map(|left| left.max(0) as u32));
            Ok((WorkerStatus { id, name, capabilities, state, fault, job_id, max_time_limit_seconds }, row.tenant))
        });
        let at_quota = sqlx::query_as(
            "SELECT name, coalesce(max_running, $1) FROM tenants LEFT JOIN tenant_loads ON tenant = name
             WHERE coalesce(running, 0) >= coalesce(max_running, $1)",
        );
        let at_quota = at_quota.bind(tenants::stored(max_running)).fetch_all(pool).await?;
        let (workers, at_quota) = (workers.collect::<Result<_>>()?, at_quota.into_iter().collect());
        Ok(Self { workers, at_quota, pools: pools::load(pool).await? })
    }

    pub fn workers(&self) -> impl Iterator<Item = &WorkerStatus> + Clone {
        self.workers.iter().map(|(worker, _)| worker)
    }

    /// Without the ids of other tenants' jobs.
    pub fn seen_by(&self, caller: &Caller) -> Vec<WorkerStatus> {
        let seen = |(worker, tenant): &(WorkerStatus, Option<String>)| match tenant {
            Some(tenant) if !caller.may_see(tenant) => WorkerStatus { job_id: String::new(), ..worker.clone() },
            _ => worker.clone(),
        };
        self.workers.iter().map(seen).collect()
    }

    /// Refuses a job that would wait for ever.
    pub fn admit(&self, needs: &Needs, time_limit: f64) -> Result<Admission> {
        let of_workers = self.able(needs).map(|worker| (worker.max_time_limit_seconds, Admission::Certain));
        let of_pools = self.pools.iter().filter(|pool| pool.may_meet(needs)).map(|pool| {
            (
                pool.max_time_limit_seconds,
                if pool.offers.is_empty() { Admission::Provisional } else { Admission::Certain },
            )
        });
        let (mut provisional, mut longest) = (None, None);
        for (most, admission) in of_workers.chain(of_pools) {
            match admission {
                _ if !holds(most, time_limit) => longest = longest.max(most),
                Admission::Certain => return Ok(admission),
                Admission::Provisional => provisional = Some(admission),
            }
        }
        provisional.ok_or_else(|| {
            Error::Impossible(longest.map_or_else(
                || self.refusal(needs),
                |longest| {
                    format!(
                        "the job's time limit is {time_limit} s, and no worker that can take it has time for more than \
                 {longest} s; `--timeout` sets a shorter one"
                    )
                },
            ))
        })
    }

    /// For a job that no worker and no pool can do.
    fn refusal(&self, needs: &Needs) -> String {
        let offers = self.workers().flat_map(|worker| &worker.capabilities);
        if let Err(reason) = needs.choose_toolkit(offers.chain(self.pools.iter().flat_map(|pool| &pool.offers))) {
            return reason;
        }
        match needs.choose_toolkit(self.allowed(needs).flat_map(|worker| &worker.capabilities)) {
            Err(reason) if self.allowed(needs).next().is_some() => {
                format!("the job must run on {}, where {reason}", self.names(needs))
            }
            _ => "the service knows none of the workers that the job names".into(),
        }
    }

    /// Why a job with these needs must wait no longer, if it names its workers and all of them are absent.
    pub fn stranding(&self, needs: &Needs) -> Option<String> {
        let is_stranded =
            !needs.worker_ids.is_empty() && self.able(needs).all(|worker| worker.state() == WorkerState::Absent);
        is_stranded.then(|| format!("the job must run on {}, which has gone", self.names(needs)))
    }

    fn allowed(&self, needs: &Needs) -> impl Iterator<Item = &WorkerStatus> {
        self.workers().filter(|worker| needs.allow(&worker.id))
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
    pub fn wait_reason(&self, tenant: &str, needs: &Needs, time_limit: f64) -> String {
        if let Some(quota) = self.at_quota.get(tenant) {
            return format!("the tenant {tenant} is at its limit of {quota} running jobs");
        }
        let able = || self.able(needs).filter(|worker| holds(worker.max_time_limit_seconds, time_limit));
        let count = |state| able().filter(|worker| worker.state() == state).count();
        let of_workers = match (count(WorkerState::Idle), count(WorkerState::Busy)) {
            (1.., _) => return String::new(),
            (0, 0) => match able().find(|worker| worker.state() == WorkerState::Faulty) {
                Some(worker) => Some(format!("the worker {} takes no jobs: {}", worker.name, worker.fault)),
                None if count(WorkerState::Draining) > 0 => {
                    Some("the workers that can take the job are leaving".into())
                }
                None if self.able(needs).any(|worker| worker.state() != WorkerState::Absent) => {
                    Some(format!("no worker that can take the job has {time_limit} s left for it"))
                }
                None => None,
            },
            (0, 1) => Some("the one worker that can take the job is busy".into()),
            (0, busy) => Some(format!("all {busy} workers that can take the job are busy")),
        };
        let pools = self.pools.iter().filter(|pool| pool.may_meet(needs));
        let of_pools = pools.map(|Pool { name, activity, stopped, max_time_limit_seconds, .. }| match () {
            () if !holds(*max_time_limit_seconds, time_limit) => {
                format!("the workers of the pool {name} never have {time_limit} s for a job")
            }
            () if *stopped => format!("the pool {name} has stopped"),
            () => format!("the pool {name} {activity}"),
        });
        let reasons: Vec<_> = of_workers.into_iter().chain(of_pools).collect();
        if reasons.is_empty() { "no worker that can take the job is connected".into() } else { reasons.join("; ") }
    }
}
