//! Follows one job's events.

use std::{sync::Arc, time::Duration};

use cufo_proto::v1::{WatchJobRequest, WatchJobResponse, watch_job_response::Update};
use futures_util::{Stream, TryStreamExt};
use tokio::time::Instant;

use crate::{
    Service,
    error::Result,
    events,
    gate::Caller,
    jobs::{JobRow, State},
    wakeups::{POLL, Topic},
};

/// How often a watcher that nothing wakes reads its job, in case a wake-up was lost. There may be thousands.
const LOOK_AGAIN: Duration = Duration::from_secs(5);
/// A position is counted again after this long for each job ahead, so that all watchers cost the database alike.
const PER_JOB_AHEAD: Duration = Duration::from_millis(10);

/// What a watcher has been told of its job's wait.
struct Wait {
    reason: String,
    position: u64,
    counted: Instant,
}

impl Wait {
    async fn news(&mut self, service: &Service, job: &JobRow, since: Instant) -> Result<Vec<Update>> {
        let mut reason = service.wait_reason(job, since).await?;
        let is_due = self.counted.elapsed() >= PER_JOB_AHEAD.mul_f64(self.position as f64);
        let mut position = if reason.is_empty() { 0 } else { self.position };
        if !reason.is_empty() && (is_due || reason != self.reason) {
            (position, self.counted) = (job.position(&service.pool).await?, Instant::now());
        }
        if position == 0 {
            reason.clear();
        }
        let news = [
            (position != self.position).then_some(Update::QueuePosition(position)),
            (reason != self.reason).then(|| Update::WaitReason(reason.clone())),
        ];
        (self.reason, self.position) = (reason, position);
        Ok(news.into_iter().flatten().collect())
    }
}

/// Reads from the database only as fast as the client takes events, so a slow one holds up nobody.
pub async fn watch(
    service: Arc<Service>,
    caller: Caller,
    request: WatchJobRequest,
) -> Result<impl Stream<Item = Result<WatchJobResponse>>> {
    let mut progress = service.wakeups.subscribe(Topic::Progress(&request.job_id));
    let (mut read, mut job) = (Instant::now(), JobRow::seen_by(&service.pool, &caller, &request.job_id).await?);
    let updates = async_stream::try_stream! {
        let void = if request.latest_attempt { (job.restart_event as u64).saturating_sub(1) } else { 0 };
        let (mut sent, mut wait) = (request.after_event.max(void), Wait { reason: String::new(), position: 0, counted: read });
        loop {
            while sent < job.last_event as u64 {
                let page = events::page(&service.pool, &job.id, sent, job.last_event as u64).await?;
                sent = page.last().ok_or(sqlx::Error::RowNotFound)?.number;
                if job.state != State::Queued {
                    for update in wait.news(&service, &job, read).await? {
                        yield update;
                    }
                }
                for event in page {
                    yield Update::Event(event);
                }
            }
            for update in wait.news(&service, &job, read.max(Instant::now() - POLL)).await? {
                yield update;
            }
            if job.state == State::Finished || request.stored_only {
                break;
            }
            let was_woken = service.wait_for(&mut progress).await?;
            service.check_again(&caller).await?;
            if was_woken || read.elapsed() >= LOOK_AGAIN {
                (read, job) = (Instant::now(), JobRow::seen_by(&service.pool, &caller, &job.id).await?);
            }
        }
    };
    Ok(updates.map_ok(|update| WatchJobResponse { update: Some(update) }))
}
