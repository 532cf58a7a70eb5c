//! How many workers the jobs could keep busy, which is what an autoscaler needs to know.

use std::collections::HashMap;

use cufo_proto::v1::Tenant;

use crate::{Service, error::Result, jobs};

#[derive(Default)]
struct Counts {
    running: u64,
    queued: u64,
}

impl Service {
    /// With a GPU, and without. A queued job counts only if its tenant's quota would let it start.
    pub async fn workers_wanted(&self, tenants: &[Tenant]) -> Result<[u64; 2]> {
        let select = sqlx::query_as(
            "SELECT tenant, needs, count(*), 0::bigint
             FROM (SELECT tenant, needs FROM jobs WHERE state = 'running' OFFSET 0) AS held GROUP BY 1, 2
             UNION ALL
             SELECT tenant, needs, 0, count(*) FROM jobs WHERE state = 'queued' GROUP BY 1, 2",
        );
        let rows: Vec<(String, String, i64, i64)> = select.fetch_all(&self.pool).await?;
        let mut by_tenant = HashMap::<_, [Counts; 2]>::new();
        for (tenant, needs, running, queued) in rows {
            let Some(needs) = jobs::parse_needs(&needs) else { continue };
            let counts = &mut by_tenant.entry(tenant).or_default()[usize::from(needs.gpus == 0)];
            counts.running += running.unsigned_abs();
            counts.queued += queued.unsigned_abs();
        }
        let mut wanted = [0; 2];
        for tenant in tenants {
            let quota = tenant.quotas.and_then(|own| own.max_running_jobs).or(self.config.limits.max_running_jobs);
            let room = quota.map_or(u64::MAX, |quota| u64::from(quota).saturating_sub(tenant.running_jobs));
            for (sum, counts) in wanted.iter_mut().zip(by_tenant.get(&tenant.name).into_iter().flatten()) {
                *sum += counts.running + counts.queued.min(room);
            }
        }
        Ok(wanted)
    }
}
