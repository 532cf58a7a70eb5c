//! The way of one job: translate, build device and host code side by side, run.

mod build;
mod device;
mod edited;
mod emulator;
mod foreign;
mod host;
mod modules;
mod plan;
mod program;
mod record;
mod reports;
mod resources;
mod run;
mod sass;
mod streams;
mod timeline;
mod translate;

use std::{io, time::Duration};

use build::{Build, Rejection};
use cufo_compiler::Options;
use cufo_proto::v1::{Action, Event, JobResult, Stage};
use foreign::Foreign;
pub(crate) use modules::ModuleCache;
use plan::Plan;
pub use program::Program;
use record::Record;
use resources::Loaded;
use tokio::sync::mpsc;
pub use translate::{check, on_compiler_stack};

use crate::{Finished, Job, Worker, libraries::Selection, sandbox::Grants};

/// Apart from the job's own limit, which counts only the run.
const BUILD_LIMIT: Duration = Duration::from_secs(1800);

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
        job: Job,
        events: mpsc::Sender<Event>,
        interruption: impl Future<Output = JobResult>,
    ) -> Finished {
        let (record, loaded) = (Record::new(events), Loaded::default());
        let (folder, limits) = (job.folder.clone(), job.return_limits);
        let watchdog = async { Some(self.limits?.watch(&folder.folders.top).await) };
        let ending = tokio::select! {
            ending = self.build_and_run(job, &record, &loaded) => ending.unwrap_or_else(JobResult::from),
            ending = interruption => ending,
            Some(excess) = watchdog => JobResult::aborted(excess),
        };
        let (mut result, artifacts) = record.finish(ending);
        loaded.add_occupancy(&mut result);
        let own_limits = self.limits;
        let collect = tokio::task::spawn_blocking(move || {
            match own_limits.and_then(|limits| limits.check_disk(&folder.folders.top)) {
                Some(excess) => result.lose_output(format!("no file comes back, since {excess}")),
                None => folder.collect(limits, &mut result),
            }
            Finished { result, artifacts, folder }
        });
        collect.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    async fn build_and_run(&self, job: Job, record: &Record, loaded: &Loaded) -> Result<JobResult, Stop> {
        job.spec.validate().map_err(Stop::Aborted)?;
        let mut options = Options::parse(&job.spec.flags).map_err(|error| Stop::Aborted(error.to_string()))?;
        options.sanitize = job.spec.sanitize;
        record.keep_sources(&job.spec);
        let (spec, given) = (job.spec.clone(), options.clone());
        let program = on_compiler_stack(move || Program::of(&spec, &given)).await?;
        let (plan, warnings) =
            Plan::make(&job.spec, &options, program.needs_nvcc(), &self.toolchain).map_err(Stop::Aborted)?;
        record.diagnose(warnings).await;
        options.targets = plan.real_targets();
        let libraries = Selection::new(&options, &self.toolchain.site, Some(&self.toolchain));
        libraries.extend(&mut options);
        let folder = job.folder.clone();
        let folders = &folder.folders;
        job.spec.run.iter().flat_map(|run| &run.data_folders).try_for_each(|name| folder.make_folder(name))?;

        let build = async {
            let mut translation =
                record.stage(Stage::Translate, translate::stage(&program, &options, &libraries, record)).await?;
            let edited = match &program.edited_cuda {
                Some(file) => Some(edited::adopt(file, &mut translation, &options, record).await?),
                None => None,
            };
            record.keep_translation(&translation);
            let build = Build {
                worker: self,
                tenant: &job.tenant,
                program: &program,
                translation: &translation,
                edited: edited.as_ref(),
                options: &options,
                plan: &plan,
                libraries: &libraries,
                folders,
                record,
                loaded,
                wants_sass: job.spec.disassemble || options.wanted.cubin,
            };
            build.all(&job.spec).await?;
            let grants = Grants {
                gpus: if plan.image.is_some() { job.spec.device_count() } else { 0 },
                nvidia_libraries: if plan.image.is_some() { build.nvidia_libraries() } else { Vec::new() },
                library_folders: libraries.from_site.iter().flat_map(|library| library.folders.clone()).collect(),
            };
            for kernel in &mut translation.manifest.kernels {
                kernel.most_threads.take_if(|_| edited.is_some());
                loaded.describe(kernel, plan.main_target);
            }
            Ok::<_, Stop>((translation, grants))
        };
        let too_long = |_| Stop::Aborted(format!("the build took more than {} s", BUILD_LIMIT.as_secs()));
        let (translation, grants) = tokio::time::timeout(BUILD_LIMIT, build).await.map_err(too_long)??;

        if job.spec.action() == Action::Build {
            return Ok(JobResult::exited(0));
        }
        let sandbox = self.sandbox.as_ref().ok_or_else(|| Stop::Aborted("this worker only builds".into()))?;
        let run =
            run::Run { worker: self, sandbox, grants, plan: &plan, manifest: &translation.manifest, folders, record };
        record.stage(Stage::Run, run.execute(job)).await
    }
}

/// The names of what is built, within the program's folder.
const PROGRAM: &str = "program.so";
const EMULATOR: &str = "device.so";
/// A cubin or PTX.
const IMAGE: &str = "device.image";
