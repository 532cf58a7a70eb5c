//! Chooses the job that a worker gets, and leases it.
//!
//! The tenant with the fewest running jobs goes first, and among equals the one that was served longest ago. Its own
//! jobs go by priority, and then by age. A worker that must leave passes over those that it has no time for.

use cufo_proto::v1::{Capabilities, JobSpec};
use prost::Message;
use sqlx::{Connection, PgConnection, PgExecutor};
use tokio::{sync::Mutex, time::Instant};

use crate::{
    Service,
    error::Result,
    jobs::{self, JobRow, columns},
    tenants,
};

/// One tenant's queued jobs with equal needs.
#[derive(sqlx::FromRow)]
pub struct Queue {
    pub tenant: String,
    pub needs: String,
    running: i64,
    max_running: Option<i32>,
}

impl Queue {
    pub fn suits(&self, worker: &Claimant<'_>) -> bool {
        jobs::parse_needs(&self.needs).is_some_and(|needs| needs.allow(worker.id) && needs.are_met_by(worker.offers))
    }
}

/// The queues as the last waiting worker left them, and when they were read.
#[derive(Default)]
pub struct Turn(Mutex<Option<(Instant, Vec<Queue>)>>);

/// A worker that asks for a job.
pub struct Claimant<'a> {
    pub id: &'a str,
    pub name: &'a str,
    pub offers: &'a Capabilities,
    pub lease_key: &'a str,
    /// The longest time limit that it takes, and when it said so.
    pub time: Option<(u32, Instant)>,
}

/// The statement that leases the job which this query gives.
macro_rules! lease {
    ($choice:literal) => {
        // Whoever has the tenant's row locked is moving its turn too, so nobody waits for that.
        concat!(
            "WITH job AS (
                 UPDATE jobs SET state = 'running', attempt = attempt + 1, reported_events = 0, started_at = now(),
                                 worker_id = $3, worker_name = $4, lease_key = $5, lease_expires_at = now() + $6
                 WHERE id = (",
            $choice,
            " LIMIT 1 FOR UPDATE SKIP LOCKED)
                 RETURNING ",
            columns!(),
            "),
             turn AS (
                 UPDATE tenants SET served_at = now()
                 WHERE name = (SELECT name FROM tenants WHERE name = (SELECT tenant FROM job) FOR NO KEY UPDATE SKIP LOCKED))
             SELECT job.*, (SELECT spec FROM job_specs WHERE job_id = id) FROM job"
        )
    };
}

const LEASE_FIRST: &str =
    lease!("SELECT id FROM jobs WHERE state = 'queued' AND tenant = $1 AND needs = $2 ORDER BY rank, sequence");

/// It takes one index probe for each time limit that is short enough, and none for the jobs that it passes over.
const LEASE_FIRST_THAT_FITS: &str = lease!(
    "WITH RECURSIVE heads (time_limit, rank, sequence) AS (
         VALUES (-1::float8, NULL::integer, NULL::bigint)
         UNION ALL
         SELECT next.* FROM heads, LATERAL (
             SELECT time_limit, rank, sequence FROM jobs
             WHERE state = 'queued' AND tenant = $1 AND needs = $2 AND time_limit >= 0
             AND time_limit > heads.time_limit AND time_limit <= $7 ORDER BY 1, 2, 3 LIMIT 1) AS next)
     SELECT id FROM jobs WHERE state = 'queued' AND tenant = $1 AND needs = $2 AND time_limit >= 0
     AND time_limit BETWEEN (SELECT nullif(time_limit, -1) FROM heads ORDER BY rank, sequence LIMIT 1) AND $7
     ORDER BY time_limit, rank, sequence"
);

#[derive(sqlx::FromRow)]
pub struct Claimed {
    #[sqlx(flatten)]
    pub job: JobRow,
    spec: Vec<u8>,
}

impl Claimed {
    pub fn spec(&self) -> Result<JobSpec> {
        Ok(JobSpec::decode(&*self.spec)?)
    }
}

/// In the order in which they are served. It takes one index probe for each, however many jobs wait.
pub async fn queues(executor: impl PgExecutor<'_>) -> Result<Vec<Queue>> {
    let select = sqlx::query_as(
        "WITH RECURSIVE heads AS (
             (SELECT tenant, needs, rank, sequence FROM jobs WHERE state = 'queued' ORDER BY 1, 2, 3, 4 LIMIT 1)
             UNION ALL
             SELECT next.* FROM heads, LATERAL (
                 SELECT tenant, needs, rank, sequence FROM jobs
                 WHERE state = 'queued' AND (tenant, needs) > (heads.tenant, heads.needs)
                 ORDER BY 1, 2, 3, 4 LIMIT 1) AS next),
         loads AS MATERIALIZED (SELECT * FROM tenant_loads)
         SELECT tenant, needs, coalesce(running, 0) AS running, max_running
         FROM heads JOIN tenants ON name = tenant LEFT JOIN loads USING (tenant)
         ORDER BY 3, served_at, min(sequence) OVER (PARTITION BY tenant), rank, sequence",
    );
    Ok(select.fetch_all(executor).await?)
}

impl Service {
    pub async fn claim(&self, connection: &mut PgConnection, worker: &Claimant<'_>) -> Result<Option<Claimed>> {
        let (began, queues) = (Instant::now(), queues(&mut *connection).await?);
        self.claim_among(connection, &queues, worker, began).await
    }

    /// For a worker that has been waiting. One job wakes them all, so they take turns, and share a look at the queues
    /// until one of them finds something there.
    pub async fn claim_in_turn(&self, worker: &Claimant<'_>) -> Result<Option<Claimed>> {
        let (began, mut latest) = (Instant::now(), self.turn.0.lock().await);
        let (seen, queues) = match latest.take().filter(|(seen, _)| *seen >= began) {
            Some(look) => look,
            None => (Instant::now(), queues(&self.pool).await?),
        };
        if queues.iter().any(|queue| self.is_open(queue, worker)) {
            let claimed = self.claim_among(&mut *self.pool.acquire().await?, &queues, worker, began).await?;
            // That no job was short enough says nothing against the look.
            if claimed.is_some() || worker.time.is_none() {
                return Ok(claimed);
            }
        }
        *latest = Some((seen, queues));
        Ok(None)
    }

    fn quota(&self, queue: &Queue) -> Option<i32> {
        queue.max_running.or(tenants::stored(self.config.limits.max_running_jobs))
    }

    /// How many more jobs its tenant may run.
    pub fn room(&self, queue: &Queue) -> i64 {
        self.quota(queue).map_or(i64::MAX, |quota| i64::from(quota) - queue.running)
    }

    fn is_open(&self, queue: &Queue, worker: &Claimant<'_>) -> bool {
        self.room(queue) > 0 && queue.suits(worker)
    }

    async fn claim_among(
        &self,
        connection: &mut PgConnection,
        queues: &[Queue],
        worker: &Claimant<'_>,
        began: Instant,
    ) -> Result<Option<Claimed>> {
        for queue in queues.iter().filter(|queue| self.is_open(queue, worker)) {
            let claimed = match self.quota(queue) {
                None => self.lease_head(connection, queue, worker).await?,
                Some(quota) => self.lease_within(connection, quota, queue, worker).await?,
            };
            if let Some(Claimed { job, .. }) = &claimed {
                self.metrics.claimed(&job.tenant, job.first_wait(), began.elapsed());
                job.span().in_scope(|| tracing::info!(worker = worker.name, attempt = job.attempt, "leased"));
                return Ok(claimed);
            }
        }
        Ok(None)
    }

    /// The claims of a tenant with a quota take turns, so that each counts those before it.
    async fn lease_within(
        &self,
        connection: &mut PgConnection,
        quota: i32,
        queue: &Queue,
        worker: &Claimant<'_>,
    ) -> Result<Option<Claimed>> {
        let mut transaction = connection.begin().await?;
        let lock = sqlx::query("SELECT FROM tenants WHERE name = $1 FOR NO KEY UPDATE").bind(&queue.tenant);
        lock.execute(&mut *transaction).await?;
        let full = sqlx::query("SELECT FROM tenant_loads WHERE tenant = $1 AND running >= $2");
        if full.bind(&queue.tenant).bind(quota).fetch_optional(&mut *transaction).await?.is_some() {
            return Ok(None);
        }
        let claimed = self.lease_head(&mut transaction, queue, worker).await?;
        transaction.commit().await?;
        Ok(claimed)
    }

    async fn lease_head(
        &self,
        connection: &mut PgConnection,
        queue: &Queue,
        worker: &Claimant<'_>,
    ) -> Result<Option<Claimed>> {
        let seconds = worker.time.map(|(longest, said)| u64::from(longest).saturating_sub(said.elapsed().as_secs()));
        let claim = sqlx::query_as(if seconds.is_some() { LEASE_FIRST_THAT_FITS } else { LEASE_FIRST });
        let claim = claim.bind(&queue.tenant).bind(&queue.needs).bind(worker.id).bind(worker.name);
        let claim = claim.bind(worker.lease_key).bind(self.config.lease);
        let claim = seconds.into_iter().fold(claim, |claim, seconds| claim.bind(seconds as f64));
        Ok(claim.fetch_optional(connection).await?)
    }

    /// The job that an earlier request with this key got, with its lease renewed.
    pub async fn claim_again(&self, connection: &mut PgConnection, worker: &Claimant<'_>) -> Result<Option<Claimed>> {
        let renew = sqlx::query_as(concat!(
            "UPDATE jobs SET lease_expires_at = now() + $3 WHERE state = 'running' AND worker_id = $1 AND lease_key = $2
             RETURNING (SELECT spec FROM job_specs WHERE job_id = id), ",
            columns!()
        ));
        Ok(renew.bind(worker.id).bind(worker.lease_key).bind(self.config.lease).fetch_optional(connection).await?)
    }
}
