//! The parts, for operators: `serve` and `worker`.

use std::{env, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use cufo_proto::{Access, v1::Limits};
use cufo_service::{Config, Database};
use cufo_worker::{
    Worker,
    agent::{self, Stops, Term},
    sandbox,
    site::Site,
    toolchain::{Toolchain, granted},
};
use itertools::Itertools;
use nix::sys::{
    resource::{Resource, getrlimit, setrlimit},
    sysinfo::sysinfo,
};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tonic::transport::Identity;

use super::{
    args::{ServiceArgs, WorkerArgs},
    metrics,
    slurm::{allocation, args::TermArgs},
};
use crate::{
    access,
    args::{DatabaseArgs, Device},
    show,
    signals::{self, Stop},
};

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(600);

impl ServiceArgs {
    /// Also starts the metrics.
    pub async fn config(&self) -> Result<Config> {
        let default_timeout = self.default_timeout.unwrap_or(DEFAULT_TIME_LIMIT.min(self.max_timeout));
        ensure!(default_timeout <= self.max_timeout, "--default-timeout is above --max-timeout");
        let limits = Limits {
            default_time_limit_seconds: default_timeout.as_secs_f64(),
            max_time_limit_seconds: self.max_timeout.as_secs_f64(),
            max_output_bytes: self.max_output,
            max_file_bytes: self.max_file,
            max_returned_bytes: self.max_returned,
            max_queued_jobs: self.max_queued,
            max_running_jobs: self.max_running,
            max_calls_per_second: self.max_call_rate,
            max_open_calls: self.max_open_calls,
            max_unused_upload_bytes: self.max_unused,
            max_attempts: self.max_attempts,
            retention_seconds: self.retention.map(|period| period.as_secs_f64()),
        };
        let identity = match self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            Some((certificate, key)) => Some(Identity::from_pem(access::read(certificate)?, access::read(key)?)),
            None => None,
        };
        let is_measured = metrics::start(self.metrics.as_deref()).await?;
        Ok(Config { limits, lease: Duration::from_secs(self.lease), identity, is_measured })
    }

    pub async fn listen_for_probes(&self) -> Result<Option<TcpListener>> {
        let Some(address) = &self.health else { return Ok(None) };
        Ok(Some(TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?))
    }

    /// Gives the listener and its URL's scheme.
    pub async fn listen(&self, address: &str) -> Result<(TcpListener, &'static str)> {
        let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        ensure!(
            listener.local_addr()?.ip().is_loopback() || self.tls_cert.is_some() || self.allow_plaintext,
            "without TLS, tokens would reach {address} in the clear; give --tls-cert and --tls-key, which \
             `cufo certificate` can make, or else --allow-plaintext"
        );
        // Each client takes a descriptor, and the usual 1,024 are soon gone.
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most.min(1 << 16), most)?;
        Ok((listener, if self.tls_cert.is_some() { "https" } else { "http" }))
    }
}

impl DatabaseArgs {
    pub async fn open(&self) -> Result<Database> {
        let url = self.database_url.as_ref().context("give --database-url, or set CUFO_DATABASE_URL")?;
        let has_password =
            |url: url::Url| url.password().is_some() || url.query_pairs().any(|(key, _)| key == "password");
        ensure!(
            !(url.parse().is_ok_and(has_password) && env::args_os().any(|word| word.to_string_lossy().ends_with(url))),
            "every user of this machine can read a command's arguments; put a URL with a password in CUFO_DATABASE_URL"
        );
        Ok(Database::open(url).await?)
    }
}

pub async fn serve(database: &DatabaseArgs, address: &str, options: &ServiceArgs) -> Result<u8> {
    let service = options.config().await?.prepare()?.with_probes(options.listen_for_probes().await?);
    let database = database.open().await?;
    let stop = signals::token_for(signals::INTERRUPT_OR_TERMINATE)?;
    let (listener, scheme) = options.listen(address).await?;
    tracing::info!("listening on {scheme}://{}", listener.local_addr()?);
    service.serve(listener, database, stop).await?;
    Ok(0)
}

pub async fn work(
    server: &Access,
    name: Option<String>,
    options: &WorkerArgs,
    term: &TermArgs,
    site: Site,
) -> Result<u8> {
    let stops = if term.slurm { allocation::stops()? } else { stops()? };
    let end = if term.slurm { allocation::time_for_programs(term.reserve).await? } else { None };
    // A worker that went on without the GPUs that it was granted would only keep them from others.
    let device = options.device.or((term.slurm && granted::count() > Some(0)).then_some(Device::Gpu));
    let toolchain = Toolchain::find(device != Some(Device::Cpu), site);
    if let (Some(Device::Gpu), Err(reason)) = (device, &toolchain.gpus) {
        bail!("there is no GPU here: {reason}");
    }
    toolchain.broken_toolkits.iter().for_each(|fault| tracing::warn!("{fault}"));
    let offers = toolchain.capabilities();
    if offers.toolkits.is_empty() {
        tracing::warn!("NVRTC is not installed, so only CPU-device runs are served; `cufo setup` installs it");
    }
    let memory = allocation::memory_bytes().filter(|_| term.slurm).unwrap_or(sysinfo()?.ram_total());
    let memory_bytes = options.max_memory.unwrap_or(memory / 4 * 3);
    let limits =
        sandbox::Limits { memory_bytes, disk_bytes: options.max_disk, processes: options.max_processes.into() };
    let worker = Worker::new(toolchain, options.local.cache.open()?)?;
    let worker = worker.with_sandbox(options.local.isolation()).await?.with_limits(limits)?;
    let worker = if options.cold { worker } else { worker.kept_warm().await };
    let spare_cores = std::thread::available_parallelism()?.get() - 1;
    let ahead = options.build_ahead.map_or(if offers.gpus.is_empty() { 0 } else { spare_cores.min(3) }, usize::from);
    if options.local.no_sandbox {
        tracing::warn!("there is no sandbox: programs have all the rights of this user");
    }
    let name = name.map_or_else(|| default_name(std::process::id() as i32), Ok)?;
    let toolkits = offers.toolkits.iter().map(|toolkit| &toolkit.version).join(", ");
    let gpus = offers.gpus.iter().map(show::device).join(", ");
    let libraries = offers.libraries.iter().map(|library| &library.name).join(", ");
    tracing::info!(name, toolkits, gpus, libraries, "taking jobs from {}", server.url);
    agent::work(&worker, server, &name, ahead, Term { idle: term.idle, end }, &stops).await?;
    Ok(0)
}

/// The name of the worker that is this process on this host.
pub fn default_name(process_id: i32) -> Result<String> {
    Ok(format!("{}-{process_id}", nix::unistd::gethostname()?.display()))
}

/// The first SIGTERM asks for a drain. A second one, Ctrl-C or SIGQUIT asks for a stop at once.
pub fn stops() -> std::io::Result<Stops> {
    let stops = Stops::new(signals::token_for(&[Stop::Interrupt, Stop::Quit])?);
    let (mut arrivals, both) = (signal(SignalKind::terminate())?, stops.clone());
    tokio::spawn(async move {
        for stop in [both.drain, both.now] {
            arrivals.recv().await;
            stop.cancel();
        }
    });
    Ok(stops)
}
