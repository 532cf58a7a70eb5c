//! Tenants and their quotas.

use cufo_proto::v1::{Limits, Quotas, Tenant};

use crate::{
    Database, Service,
    error::{Error, Result},
};

/// No more jobs than a column can count are ever there.
pub fn stored(quota: Option<u32>) -> Option<i32> {
    quota.map(|quota| quota.try_into().unwrap_or(i32::MAX))
}

fn quotas(max_queued: Option<i32>, max_running: Option<i32>) -> Quotas {
    Quotas { max_queued_jobs: max_queued.map(i32::unsigned_abs), max_running_jobs: max_running.map(i32::unsigned_abs) }
}

impl Database {
    pub async fn set_quotas(&self, tenant: &str, quotas: Quotas) -> Result<()> {
        let update = sqlx::query("UPDATE tenants SET max_queued = $2, max_running = $3 WHERE name = $1").bind(tenant);
        let update = update.bind(stored(quotas.max_queued_jobs)).bind(stored(quotas.max_running_jobs));
        let is_there = update.execute(&self.pool).await?.rows_affected() > 0;
        is_there.then_some(()).ok_or_else(|| Error::NotFound(format!("tenant {tenant}; its first token makes it")))
    }

    pub async fn list_tenants(&self) -> Result<Vec<Tenant>> {
        let select = sqlx::query_as(
            "SELECT name, max_queued, max_running,
                    (SELECT count(*) FROM jobs WHERE state = 'queued' AND tenant = name), coalesce(running, 0)
             FROM tenants LEFT JOIN tenant_loads ON tenant = name ORDER BY name",
        );
        let tenant = |(name, max_queued, max_running, queued, running): (_, _, _, i64, i64)| Tenant {
            name,
            quotas: Some(quotas(max_queued, max_running)),
            queued_jobs: queued as u64,
            running_jobs: running as u64,
        };
        Ok(select.fetch_all(&self.pool).await?.into_iter().map(tenant).collect())
    }
}

impl Service {
    pub async fn limits_of(&self, tenant: &str) -> Result<Limits> {
        let select = sqlx::query_as("SELECT max_queued, max_running FROM tenants WHERE name = $1").bind(tenant);
        let (max_queued, max_running) = select.fetch_one(&self.pool).await?;
        let (own, usual) = (quotas(max_queued, max_running), self.config.limits);
        Ok(Limits {
            max_queued_jobs: own.max_queued_jobs.unwrap_or(usual.max_queued_jobs),
            max_running_jobs: own.max_running_jobs.or(usual.max_running_jobs),
            ..usual
        })
    }
}
