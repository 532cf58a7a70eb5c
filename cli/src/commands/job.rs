//! The commands that take source files: `run`, `build`, `check` and `submit`.

use std::{
    io::{self, Write},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use cufo_proto::v1::{Action, DeviceKind, JobResult, JobSpec, watch_job_response::Update};
use cufo_worker::{Finished, Job, Worker, toolchain::Toolchain};
use tokio::sync::mpsc;
use tracing::Instrument;

use crate::{
    args::{ResultArgs, SandboxArgs},
    remote::Remote,
    request::Request,
    show::{self, Console, Detail},
    signals,
};

/// `run` and `build`.
pub async fn execute(server: Option<&str>, request: Request, results: &ResultArgs, local: &SandboxArgs) -> Result<u8> {
    results.prepare()?;
    let name = if request.spec.action() == Action::Run { "cufo run" } else { "cufo build" };
    let span = tracing::info_span!("command", otel.name = name);
    match server {
        Some(url) => on_server(&Remote::new(url)?, request, results).instrument(span).await,
        None => here(request, results, local).instrument(span).await,
    }
}

fn file_names(spec: &JobSpec) -> Vec<String> {
    spec.sources.iter().chain(&spec.includes).map(|file| file.name.clone()).collect()
}

async fn on_server(remote: &Remote, request: Request, results: &ResultArgs) -> Result<u8> {
    let sources = file_names(&request.spec);
    let spec = remote.prepare(request).await?;
    // Only Ctrl-C cancels. A client that dies in any other way leaves its job running.
    let interrupted = signals::token_for(signals::INTERRUPT)?;
    let id = remote.submit(spec).await?.id;
    let console = Console::open(Some(&id), Detail::Everything);
    let cancel_when_asked = async {
        interrupted.run_until_cancelled(console.broken()).await;
        remote.cancel(&id).await?;
        std::future::pending().await
    };
    let watched = tokio::select! {
        watched = remote.watch(&id, false, &console) => watched,
        failure = cancel_when_asked => failure,
    };
    console.close().await?;
    let advice = || format!("lost touch with job {id}, which `cufo logs --follow {id}` finds again");
    let result = watched.with_context(advice)?.with_context(advice)?;
    let status = show::ending(&result);
    let download = async |index: usize, file: &_| remote.download(&id, &result.artifacts[index].name, file).await;
    results.deliver(&result, &sources, download).await?;
    Ok(status)
}

async fn here(
    Request { mut spec, standard_input, .. }: Request,
    results: &ResultArgs,
    local: &SandboxArgs,
) -> Result<u8> {
    let stopped = signals::token_for(signals::INTERRUPT_OR_TERMINATE)?;
    let sources = file_names(&spec);
    let worker = local_worker(&mut spec, local).await?;
    let time_limit = spec.time_limit_seconds().map(Duration::from_secs_f64);
    let job = Job { spec, standard_input, time_limit, max_output_bytes: None };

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
    let (Finished { result, artifacts }, ()) = tokio::join!(worker.execute(job, sender, interruption), forward);
    console.close().await?;
    let status = show::ending(&result);
    let write = async |index: usize, mut file: &std::fs::File| Ok(file.write_all(&artifacts[index])?);
    results.deliver(&result, &sources, write).await?;
    Ok(status)
}

/// Also settles the device, if the user left it open.
async fn local_worker(spec: &mut JobSpec, local: &SandboxArgs) -> Result<Worker> {
    let worker = Worker::new(Toolchain::find(spec.device() != DeviceKind::Cpu))?;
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

pub async fn check(request: Request) -> Result<u8> {
    let (diagnostics, is_valid) = cufo_worker::check(&request.spec).await?;
    diagnostics.iter().for_each(show::diagnostic);
    Ok(show::ending(&if is_valid { JobResult::exited(0) } else { JobResult::compile_error() }))
}

pub async fn submit(remote: &Remote, request: Request) -> Result<u8> {
    let send = async { remote.submit(remote.prepare(request).await?).await };
    let job = send.instrument(tracing::info_span!("cufo submit")).await?;
    writeln!(io::stdout(), "{}", job.id.escape_debug())?;
    Ok(0)
}
