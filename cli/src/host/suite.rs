//! `cufo test` on this machine, one test at a time.

use std::{fs::Permissions, os::unix::fs::PermissionsExt, path::Path};

use anyhow::Result;
use cufo_proto::v1::{Action, DeviceKind, JobResult, JobSpec, RunOptions};
use cufo_worker::{Worker, site::Site};
use tokio_util::sync::CancellationToken;

use super::{bench::run_once, job::local_worker};
use crate::{
    args::LocalArgs,
    ci::suite::{Place, Transcript},
    request::Request,
};

/// A service's defaults: a test that never ends must not hold up the rest, or fill the disk.
const TIME_LIMIT_SECONDS: f64 = 600.0;
const MAX_OUTPUT_BYTES: u64 = 1 << 30;

struct Here {
    worker: Worker,
    device: DeviceKind,
}

pub async fn test_place(site_file: Option<&Path>, device: DeviceKind, local: &LocalArgs) -> Result<impl Place> {
    let run = Some(RunOptions { device: device.into(), ..RunOptions::default() });
    let mut spec = JobSpec { action: Action::Run.into(), run, ..JobSpec::default() };
    let worker = local_worker(&mut spec, Site::load(site_file)?, local).await?;
    Ok(Here { worker, device: spec.device() })
}

impl Place for Here {
    fn device(&self) -> DeviceKind {
        self.device
    }

    fn at_once(&self) -> usize {
        1
    }

    async fn run(
        &self,
        request: impl Future<Output = Result<Request>>,
        transcript: &Transcript<'_>,
        stop: &CancellationToken,
    ) -> Result<JobResult> {
        let Some(mut request) = stop.run_until_cancelled(request).await.transpose()? else {
            return Ok(JobResult::cancelled());
        };
        if let Some(run) = &mut request.spec.run {
            run.set_device(self.device);
            run.time_limit_seconds.get_or_insert(TIME_LIMIT_SECONDS);
        }
        let input = request.standard_input.take();
        // The file has no name. This lets a program that runs as another user open `/dev/stdin`.
        input.iter().try_for_each(|input| input.set_permissions(Permissions::from_mode(0o444)))?;
        let take = |update| transcript.take(update);
        let finished = run_once(&self.worker, &request, input, Some(MAX_OUTPUT_BYTES), take, stop).await?;
        Ok(finished.map_or_else(JobResult::cancelled, |finished| finished.result))
    }
}
