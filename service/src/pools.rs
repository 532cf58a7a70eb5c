//! Those who start workers when jobs wait for them.

use std::{collections::HashMap, time::Duration};

use cufo_proto::v1::{Pool, ReportPoolResponse, WorkerStatus};
use prost::Message;
use sqlx::PgPool;
use tokio::time::Instant;

use crate::{
    Service, claims,
    error::{Error, Result},
    gate::Caller,
    jobs,
};

/// How long a pool counts as running after a report.
const PRESENCE: Duration = Duration::from_secs(120);

pub async fn load(database: &PgPool) -> Result<Vec<Pool>> {
    let select = sqlx::query_as("SELECT pool, present_until <= now() FROM pools ORDER BY name");
    let decode = |(pool, stopped): (Vec<u8>, bool)| Ok(Pool { stopped, ..Pool::decode(&*pool)? });
    select.fetch_all(database).await?.into_iter().map(decode).collect()
}

impl Service {
    pub async fn report_pool(&self, caller: &Caller, pool: &Pool, names: &[String]) -> Result<ReportPoolResponse> {
        let report = sqlx::query(
            "INSERT INTO pools (name, token_id, pool, present_until) VALUES ($1, $2, $3, now() + $4)
             ON CONFLICT (name) DO UPDATE SET token_id = $2, pool = $3, present_until = now() + $4
             WHERE pools.token_id = $2 OR pools.present_until <= now()",
        );
        let report = report.bind(&pool.name).bind(&caller.token.id).bind(pool.encode_to_vec());
        let presence = if pool.stopped { Duration::ZERO } else { PRESENCE };
        if report.bind(presence).execute(&self.pool).await?.rows_affected() == 0 {
            return Err(Error::Forbidden(format!("a pool with another token is named {}", pool.name)));
        }
        // In this order, so that a worker which has just come is not missed along with the job that it took.
        let waiting_jobs = self.count_waiting(pool).await?;
        let fleet = self.fleet_since(Instant::now()).await?;
        let own = fleet.workers().filter(|worker| names.contains(&worker.name));
        let workers = own.map(|worker| WorkerStatus { job_id: String::new(), ..worker.clone() }).collect();
        Ok(ReportPoolResponse { waiting_jobs, workers })
    }

    /// The jobs that new workers of the pool would get at once.
    async fn count_waiting(&self, pool: &Pool) -> Result<u32> {
        let (mut total, mut counted) = (0, HashMap::new());
        for queue in claims::queues(&self.pool).await? {
            let own: &mut i64 = counted.entry(queue.tenant.clone()).or_default();
            let most = (i64::from(pool.max_workers) - total).min(self.room(&queue) - *own);
            if most > 0 && jobs::parse_needs(&queue.needs).is_some_and(|needs| pool.may_meet(&needs)) {
                // A worker that is free has taken any job of this age.
                let count = sqlx::query_scalar(
                    "SELECT count(*) FROM (
                         SELECT FROM jobs
                         WHERE state = 'queued' AND tenant = $1 AND needs = $2 AND time_limit >= 0 AND time_limit <= $3
                         AND submitted_at < now() - interval '1 s' ORDER BY time_limit LIMIT $4) AS waiting",
                );
                let longest = pool.max_time_limit_seconds.map_or(f64::INFINITY, f64::from);
                let count = count.bind(&queue.tenant).bind(&queue.needs).bind(longest).bind(most);
                let count: i64 = count.fetch_one(&self.pool).await?;
                (total, *own) = (total + count, *own + count);
            }
        }
        Ok(total as u32)
    }
}
