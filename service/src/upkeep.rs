//! What the service does unasked: it takes jobs back from lost workers, tidies up, and reports its health.

use std::{convert::Infallible, time::Duration};

use cufo_proto::v1::{jobs_server, workers_server};
use tokio::time::{Instant, sleep};
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{Service, error::Result, files, fleet};

const PERIOD: Duration = Duration::from_secs(1);

pub async fn run(service: &Service, health: HealthReporter) -> Infallible {
    let mut reachable_since = Instant::now();
    let mut reported = ServingStatus::Unknown;
    loop {
        // While the service or its database was down, no worker could renew: each gets a whole lease to do so.
        let swept = sweep(service, reachable_since.elapsed() > service.config.lease).await;
        let status = if swept.is_ok() { ServingStatus::Serving } else { ServingStatus::NotServing };
        if status != reported {
            if let Err(error) = &swept {
                tracing::error!("the database cannot be used: {error}");
            }
            // The whole goes last, so that whoever watches it finds the parts in step.
            for name in [jobs_server::SERVICE_NAME, workers_server::SERVICE_NAME, ""] {
                health.set_service_status(name, status).await;
            }
            reported = status;
        }
        sleep(PERIOD).await;
        if swept.is_err() {
            reachable_since = Instant::now();
        }
    }
}

async fn sweep(service: &Service, judge_workers: bool) -> Result<()> {
    service.wakeups.forget_unused_topics();
    files::remove_abandoned(&service.pool).await?;
    if judge_workers {
        while service.expire_a_lease().await? {}
        service.strand_jobs().await?;
        fleet::forget_long_gone(&service.pool).await?;
    }
    Ok(())
}
