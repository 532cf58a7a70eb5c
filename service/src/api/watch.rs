//! Follows one job's events.

use std::sync::Arc;

use cufo_proto::v1::{WatchJobRequest, WatchJobResponse, watch_job_response::Update};
use futures_util::Stream;

use crate::{
    Service,
    error::Result,
    events,
    jobs::{JobRow, State},
    wakeups::Topic,
};

/// Reads from the database only as fast as the client takes events, so a slow one holds up nobody.
pub async fn watch(
    service: Arc<Service>,
    request: WatchJobRequest,
) -> Result<impl Stream<Item = Result<WatchJobResponse>>> {
    let mut progress = service.wakeups.subscribe(Topic::Progress(&request.job_id));
    let mut job = JobRow::load(&service.pool, &request.job_id).await?;
    Ok(async_stream::try_stream! {
        let mut sent = request.after_event;
        let mut told_reason = String::new();
        loop {
            let reason = job.wait_reason(&service.pool).await?;
            if reason != told_reason {
                told_reason.clone_from(&reason);
                yield WatchJobResponse { update: Some(Update::WaitReason(reason)) };
            }
            while sent < job.last_event as u64 {
                let page = events::page(&service.pool, &job.id, sent, job.last_event as u64).await?;
                sent = page.last().ok_or(sqlx::Error::RowNotFound)?.number;
                for event in page {
                    yield WatchJobResponse { update: Some(Update::Event(event)) };
                }
            }
            if job.state == State::Finished || request.stored_only {
                break;
            }
            service.wait_for(&mut progress).await?;
            job = JobRow::load(&service.pool, &job.id).await?;
        }
    })
}
