//! A job on this machine, without a service.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use cufo_proto::v1::{DeviceKind, JobResult, JobSpec, OutputFile, watch_job_response::Update};
use cufo_worker::{
    Finished, Job, Worker,
    cache::Cache,
    folder::{JobFolder, ReturnLimits},
    sandbox::Isolation,
    site::Site,
    toolchain::Toolchain,
};
use tokio::sync::mpsc;

use crate::{
    args::{CacheArgs, LocalArgs, ResultArgs},
    commands::job::{deliver, file_names},
    output::Destination,
    request::Request,
    show::{self, Console, Detail},
    signals,
};

impl LocalArgs {
    pub fn isolation(&self) -> Isolation {
        if self.no_sandbox { Isolation::None } else { Isolation::Bubblewrap }
    }
}

impl CacheArgs {
    /// Only a folder that the user named must be usable.
    pub fn open(&self) -> Result<Cache> {
        let open = |folder: &PathBuf| {
            Cache::open(folder, self.max_cache).with_context(|| format!("cannot keep a cache in {}", folder.display()))
        };
        if let Some(folder) = &self.cache_dir {
            return open(folder);
        }
        let usual = dirs::cache_dir().context("this user has no home folder").and_then(|it| open(&it.join("cufo")));
        Ok(usual.unwrap_or_else(|error| {
            show::say(&format!("{error:#}; `--cache-dir` names another place, and `--max-cache 0` does without"));
            Cache::none()
        }))
    }
}

pub async fn execute(
    site_file: Option<&Path>,
    Request { mut spec, standard_input, data, .. }: Request,
    results: &ResultArgs,
    output: Destination,
    local: &LocalArgs,
) -> Result<u8> {
    let stopped = signals::token_for(signals::INTERRUPT_OR_TERMINATE)?;
    let sources = file_names(&spec);
    let worker = local_worker(&mut spec, Site::load(site_file)?, local).await?;
    let time_limit = spec.time_limit_seconds().map(Duration::from_secs_f64);
    let Some(folder) = stopped.run_until_cancelled(fill_folder(&worker, &spec, &data)).await else {
        return Ok(show::ending(&JobResult::cancelled()));
    };
    let folder = Arc::new(folder?);
    let job = Job {
        tenant: String::new(),
        spec,
        standard_input,
        folder,
        time_limit,
        max_output_bytes: None,
        return_limits: ReturnLimits::NONE,
        artifacts: None,
    };

    let console = Console::open(None, Detail::Everything);
    let interruption = async {
        stopped.run_until_cancelled(console.broken()).await;
        JobResult::cancelled()
    };
    let (sender, mut events) = mpsc::channel(16);
    let forward = async {
        while let Some(event) = events.recv().await {
            console.show(Update::Event(event)).await;
        }
    };
    let (Finished { result, artifacts, folder }, ()) = tokio::join!(worker.execute(job, sender, interruption), forward);
    let status = console.close().await.map(|()| results.ci.conclude(&result, &sources, show::ending(&result)));
    let artifact = async |index: usize, mut file: &File| Ok(file.write_all(&artifacts[index])?);
    let contents = async |output: &OutputFile, mut file: &File| {
        let size = output.file.as_ref().map_or(0, |file| file.size_bytes);
        Ok(io::copy(&mut folder.open(&output.name)?.take(size), &mut file).map(drop)?)
    };
    deliver(&result, &sources, (results, artifact), (output, contents)).await?;
    status?
}

/// The program gets copies of its data files, so it cannot harm the originals.
pub async fn fill_folder(worker: &Worker, spec: &JobSpec, data: &[PathBuf]) -> Result<JobFolder> {
    let mut folder = worker.new_folder().context("cannot make a folder for the job")?;
    for (file, path) in spec.run.iter().flat_map(|run| &run.data).zip(data) {
        let copy = async {
            let (mut original, mut copy) = (File::open(path)?, folder.create(&file.name)?);
            tokio::task::spawn_blocking(move || io::copy(&mut original, &mut copy)).await??;
            folder.seal(&file.name).await
        };
        copy.await.with_context(|| format!("cannot copy {} for the job", path.display()))?;
    }
    Ok(folder)
}

/// Also settles the device, if the user left it open.
pub async fn local_worker(spec: &mut JobSpec, site: Site, local: &LocalArgs) -> Result<Worker> {
    let worker = Worker::new(Toolchain::find(spec.device() != DeviceKind::Cpu, site), local.cache.open()?)?;
    let Some(run) = &mut spec.run else { return Ok(worker) };
    match (run.device(), &worker.toolchain().gpus) {
        (DeviceKind::Gpu, Err(reason)) => {
            bail!("there is no GPU here ({reason}); use --server, or `--device cpu` for the emulator")
        }
        (DeviceKind::Unspecified, Err(_)) => {
            show::say("no GPU here, so this runs on the CPU device, an emulator (`--device cpu` hides this notice)");
            run.set_device(DeviceKind::Cpu);
        }
        _ => {}
    }
    worker.with_sandbox(local.isolation()).await
}
