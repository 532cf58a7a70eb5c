//! A comparison's runs on this machine.

use std::{
    fs::{File, Permissions},
    io::{self, Read},
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use cufo_proto::v1::{JobResult, OutputFile, watch_job_response::Update};
use cufo_worker::{
    Finished, Job, Worker,
    folder::{JobFolder, ReturnLimits},
    site::Site,
};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::job::{fill_folder, local_worker};
use crate::{
    args::LocalArgs,
    commands::compare::{Bench, Capture},
    request::{Request, variants::Variants},
};

pub struct Here {
    /// Of the latest run.
    folder: Option<Arc<JobFolder>>,
    worker: Worker,
    variants: Variants,
}

impl Here {
    pub async fn new(site_file: Option<&Path>, mut variants: Variants, local: &LocalArgs) -> Result<Self> {
        let worker = local_worker(&mut variants.requests[0].spec, Site::load(site_file)?, local).await?;
        let device = variants.requests[0].spec.device();
        variants.requests.iter_mut().flat_map(|request| &mut request.spec.run).for_each(|run| run.set_device(device));
        if let Some(input) = &variants.standard_input {
            // The file has no name. This lets a program that runs as another user open `/dev/stdin`.
            input.set_permissions(Permissions::from_mode(0o444))?;
        }
        Ok(Self { folder: None, worker, variants })
    }
}

impl Bench for Here {
    async fn run(&mut self, variant: usize, capture: &Capture<'_>, stop: &CancellationToken) -> Result<JobResult> {
        self.folder = None;
        // Each run reads from the start, and cannot write.
        let reopen = |input: &File| File::open(format!("/proc/self/fd/{}", input.as_raw_fd()));
        let input = self.variants.standard_input.as_ref().map(reopen).transpose();
        let (request, input) = (&self.variants.requests[variant], input.context("cannot read standard input again")?);
        let finished = run_once(&self.worker, request, input, None, |update| capture.take(update), stop).await?;
        let Some(Finished { result, folder, .. }) = finished else { return Ok(JobResult::cancelled()) };
        self.folder = Some(folder);
        Ok(result)
    }

    async fn fetch(&self, output: &OutputFile, mut file: &File) -> Result<()> {
        let size = output.file.as_ref().map_or(0, |file| file.size_bytes);
        let written = self.folder.as_ref().context("nothing has run")?.open(&output.name)?;
        Ok(io::copy(&mut written.take(size), &mut file).map(drop)?)
    }

    fn worker(&self) -> Option<String> {
        None
    }
}

/// Gives nothing if it is stopped before it has begun.
pub async fn run_once(
    worker: &Worker,
    Request { spec, data, .. }: &Request,
    standard_input: Option<File>,
    max_output_bytes: Option<u64>,
    take: impl Fn(Update),
    stop: &CancellationToken,
) -> Result<Option<Finished>> {
    let Some(folder) = stop.run_until_cancelled(fill_folder(worker, spec, data)).await else { return Ok(None) };
    let job = Job {
        tenant: String::new(),
        spec: spec.clone(),
        standard_input,
        folder: Arc::new(folder?),
        time_limit: spec.time_limit_seconds().map(Duration::from_secs_f64),
        max_output_bytes,
        return_limits: ReturnLimits::NONE,
        artifacts: None,
    };
    let interruption = async {
        stop.cancelled().await;
        JobResult::cancelled()
    };
    let (sender, mut events) = mpsc::channel(16);
    let forward = async {
        while let Some(event) = events.recv().await {
            take(Update::Event(event));
        }
    };
    Ok(Some(tokio::join!(worker.execute(job, sender, interruption), forward).0))
}
