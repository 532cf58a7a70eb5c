//! Tests as jobs on a server: all are queued at once, and the oldest are followed.

use anyhow::{Context, Result};
use cufo_proto::v1::{DeviceKind, JobResult};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{Place, Transcript};
use crate::{
    remote::{Remote, Watch},
    request::Request,
};

const MAX_SENDS: u32 = 16;
const MAX_WATCHES: u32 = 128;

pub struct OnServer {
    remote: Remote,
    device: DeviceKind,
    max_queued: usize,
    /// For sending. With the watches, they stay within the tenant's open calls.
    sends: Semaphore,
    watches: Semaphore,
}

impl OnServer {
    pub async fn new(remote: Remote, device: DeviceKind) -> Result<Self> {
        let limits = remote.targets().await?.limits.unwrap_or_default();
        // An older service states no limits.
        let limit = |stated: u32| if stated == 0 { u32::MAX } else { stated };
        let share = |part: u32, most| Semaphore::new((limit(limits.max_open_calls) / part).clamp(1, most) as usize);
        Ok(Self {
            remote,
            device: if device == DeviceKind::Unspecified { DeviceKind::Gpu } else { device },
            max_queued: limit(limits.max_queued_jobs) as usize,
            // A job that is being sent may have eight uploads open.
            sends: share(16, MAX_SENDS),
            watches: share(4, MAX_WATCHES),
        })
    }
}

impl Place for OnServer {
    fn device(&self) -> DeviceKind {
        self.device
    }

    fn at_once(&self) -> usize {
        self.max_queued
    }

    async fn run(
        &self,
        request: impl Future<Output = Result<Request>>,
        transcript: &Transcript<'_>,
        stop: &CancellationToken,
    ) -> Result<JobResult> {
        let prepare = async {
            let turn = self.sends.acquire().await?;
            anyhow::Ok((turn, self.remote.prepare(request.await?, false).await?.0))
        };
        let Some((turn, spec)) = stop.run_until_cancelled(prepare).await.transpose()? else {
            return Ok(JobResult::cancelled());
        };
        // This is never cut short, or there could be a job whose id nobody knows.
        let id = self.remote.submit(spec).await?.id;
        let id = transcript.job_id.get_or_init(|| id);
        drop(turn);

        let watch = async {
            let _turn = self.watches.acquire().await?;
            let watched = self.remote.watch(id, Watch::Result, async |update| transcript.take(update)).await;
            watched?.context("it has no result")
        };
        let watched = stop.run_until_cancelled(watch).await;
        if let Some(Ok(result)) = watched {
            return Ok(result);
        }
        // Many at once, since a cancelled pipeline leaves only seconds.
        let _turn = self.watches.acquire().await?;
        let cancelled = self.remote.cancel(id).await.with_context(|| format!("cannot cancel job {id}"));
        watched.transpose().with_context(|| format!("lost touch with job {id}"))?;
        cancelled.map(|_| JobResult::cancelled())
    }
}
