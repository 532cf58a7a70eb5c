//! The way of one job: translate, build device and host code side by side, run.

pub mod ahead;
mod build;
mod device;
mod edited;
mod emulator;
mod foreign;
mod host;
mod plan;
mod record;
mod reports;
mod resources;
mod run;
mod sass;
mod streams;
mod task;
mod timeline;
mod units;

use std::{
    fs::File,
    io,
    sync::{Arc, OnceLock},
};

use anyhow::Context;
use build::{Build, Rejection};
use cufo_proto::v1::{Action, Event, JobResult, Stage};
use foreign::Foreign;
use plan::Plan;
use record::Record;
use resources::Loaded;
use task::Task;
use tokio::sync::mpsc;

use crate::{Finished, Job, Worker, folder::JobFolder, process::Footprint};

/// Why a job ended before its program did.
enum Stop {
    /// The diagnostics say why.
    CompileError,
    Aborted(String),
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Aborted(format!("{error:#}"))
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Aborted(format!("the worker's host failed: {error}"))
    }
}

impl From<Stop> for JobResult {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::CompileError => Self::compile_error(),
            Stop::Aborted(message) => Self::aborted(message),
        }
    }
}

impl Worker {
    /// Does a job, and sends every event but the last to `events`; a full channel holds the job up.
    /// If `interruption` comes first, the job's processes are killed and it ends that way.
    /// Unless it filled the disk, the result lists the files that the program wrote.
    pub async fn execute(
        &self,
        mut job: Job,
        events: mpsc::Sender<Event>,
        interruption: impl Future<Output = JobResult>,
    ) -> Finished {
        let (record, loaded) = (Record::new(events, job.artifacts.take()), Loaded::default());
        let (whereabouts, input) = (Whereabouts::default(), job.standard_input.take());
        let footprint = whereabouts.footprint.clone();
        footprint.add_folder(&job.folder.folders.top);
        let watchdog = async { Some(self.limits?.watch(footprint.clone()).await) };
        let work = footprint.clone().scope(self.build_and_run(&job, input, &record, &loaded, &whereabouts));
        let ending = tokio::select! {
            ending = work => ending.unwrap_or_else(JobResult::from),
            ending = interruption => ending,
            Some(excess) = watchdog => JobResult::aborted(excess),
        };
        let (mut result, artifacts) = record.finish(ending);
        loaded.add_occupancy(&mut result);
        let (own_limits, folder) = (self.limits, whereabouts.run_folder.into_inner().unwrap_or(job.folder.clone()));
        let collect = tokio::task::spawn_blocking(move || {
            match own_limits.and_then(|limits| limits.check_disk(&footprint)) {
                Some(excess) => result.lose_output(format!("no file comes back, since {excess}")),
                None => folder.collect(job.return_limits, &mut result),
            }
            Finished { result, artifacts, folder }
        });
        collect.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    async fn build_and_run(
        &self,
        job: &Job,
        input: Option<File>,
        record: &Record,
        loaded: &Loaded,
        whereabouts: &Whereabouts,
    ) -> Result<JobResult, Stop> {
        let task = Task::new(self, &job.tenant, &job.spec, record).await?;
        job.spec.run.iter().flat_map(|run| &run.data_folders).try_for_each(|name| job.folder.make_folder(name))?;
        let runners = self.runners.as_ref().filter(|_| job.spec.action() == Action::Run);
        let prepare = |manifest: &_| runners.into_iter().for_each(|runners| runners.prepare(&task.setup(manifest)));
        let manifest = task.build(&job.folder.folders, loaded, prepare).await?;
        if job.spec.action() == Action::Build {
            return Ok(JobResult::exited(0));
        }
        let runners = runners.ok_or_else(|| Stop::Aborted("this worker only builds".into()))?;
        let setup = task.setup(&manifest);
        let run = async {
            let mut runner = runners.take(&setup).await.context("cannot start the program")?;
            let folder = runner.adopt(&job.folder)?;
            whereabouts.footprint.add_folder(&folder.folders.top);
            let folders = &whereabouts.run_folder.get_or_init(|| folder).folders;
            run::Run { task: &task, runners, setup: &setup, manifest: &manifest, folders }
                .execute(runner, job, input)
                .await
        };
        record.stage(Stage::Run, run).await
    }
}

#[derive(Default)]
struct Whereabouts {
    footprint: Arc<Footprint>,
    /// The runner's folder, once the job's files have moved there.
    run_folder: OnceLock<Arc<JobFolder>>,
}

/// The names of what is built, within the program's folder.
const PROGRAM: &str = "program.so";
const EMULATOR: &str = "device.so";
/// A cubin or PTX.
const IMAGE: &str = "device.image";
