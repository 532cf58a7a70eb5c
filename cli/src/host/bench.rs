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
        let Request { spec, data, .. } = &self.variants.requests[variant];
        let Some(folder) = stop.run_until_cancelled(fill_folder(&self.worker, spec, data)).await else {
            return Ok(JobResult::cancelled());
        };
        // Each run reads from the start, and cannot write.
        let reopen = |input: &File| File::open(format!("/proc/self/fd/{}", input.as_raw_fd()));
        let input = self.variants.standard_input.as_ref().map(reopen).transpose();
        let job = Job {
            tenant: String::new(),
            spec: spec.clone(),
            standard_input: input.context("cannot read standard input again")?,
            folder: Arc::new(folder?),
            time_limit: spec.time_limit_seconds().map(Duration::from_secs_f64),
            max_output_bytes: None,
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
                capture.take(Update::Event(event));
            }
        };
        let (Finished { result, folder, .. }, ()) =
            tokio::join!(self.worker.execute(job, sender, interruption), forward);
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
