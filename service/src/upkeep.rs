//! What the service does unasked: it takes jobs back from lost workers, tidies up, and reports its health.

use std::{convert::Infallible, time::Duration};

use cufo_proto::v1::{admin_server, jobs_server, workers_server};
use sqlx::types::time::OffsetDateTime;
use tokio::time::{Instant, sleep};
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{Service, error::Result, files, fleet, jobs};

const PERIOD: Duration = Duration::from_secs(1);

/// Since when this replica has been in touch with one run of the database, without a gap.
/// Before that no worker may have been able to renew, so each gets a whole lease from then.
struct Touch {
    since: Instant,
    latest: Instant,
    database_start: OffsetDateTime,
}

pub async fn run(service: &Service, health: HealthReporter) -> Infallible {
    let (mut touch, mut reported) = (None, ServingStatus::Unknown);
    loop {
        let swept = sweep(service, &mut touch).await;
        let status = if swept.is_ok() { ServingStatus::Serving } else { ServingStatus::NotServing };
        if let Err(error) = &swept {
            touch = None;
            if status != reported {
                tracing::error!("the database cannot be used: {error}");
            }
        }
        if status != reported {
            // The whole goes last, so that whoever watches it finds the parts in step.
            for name in [admin_server::SERVICE_NAME, jobs_server::SERVICE_NAME, workers_server::SERVICE_NAME, ""] {
                health.set_service_status(name, status).await;
            }
            reported = status;
        }
        sleep(PERIOD).await;
    }
}

async fn sweep(service: &Service, touch: &mut Option<Touch>) -> Result<()> {
    service.wakeups.forget_unused_topics();
    let clock = sqlx::query_as("SELECT now(), pg_postmaster_start_time()");
    let (time, database_start) = clock.fetch_one(&service.pool).await?;
    let (latest, lease) = (Instant::now(), service.config.lease);
    // A database that stalls gives no error, and nor does one that is back before the pool gives up.
    let unbroken =
        touch.take().filter(|it| it.database_start == database_start && latest - it.latest < PERIOD + lease / 4);
    let since = touch.insert(Touch { since: unbroken.map_or(latest, |it| it.since), latest, database_start }).since;
    if latest - since > lease {
        // By the time of the check above, so that a stall from now on takes no job.
        while service.expire_a_lease(time).await? {}
        service.strand_jobs().await?;
        service.judge_provisional_jobs().await?;
        fleet::forget_long_gone(&service.pool).await?;
    }
    Ok(())
}

/// What may take long, and so must not hold up the leases.
pub async fn tidy(service: &Service) -> Infallible {
    let once = async || {
        if service.config.is_measured {
            service.read_gauges().await?;
        }
        let retention = service.config.limits.retention_seconds;
        let removed_jobs =
            if let Some(seconds) = retention { jobs::remove_old(&service.pool, seconds).await? } else { false };
        Result::Ok(files::remove_unused(&service.pool).await? || removed_jobs)
    };
    loop {
        match once().await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::debug!("cannot tidy up: {error}"),
        }
        sleep(PERIOD).await;
    }
}
