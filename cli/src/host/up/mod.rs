//! `cufo up`: the whole stack on one machine. The service runs in this process, and the rest are its children.

pub mod postgres;
mod tokens;
mod workers;

use std::{
    ffi::OsString,
    fs,
    net::{Ipv4Addr, SocketAddr},
    path::Path,
};

use anyhow::{Context, Result, bail};
use cufo_proto::{Access, v1::Role};
use cufo_service::{Config, Prepared};
use cufo_worker::{site::Site, toolchain::Gpus};
use futures_util::future::try_join_all;
use postgres::Postgres;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use workers::Crew;

use super::{args::UpArgs, operate::stops};
use crate::{access, args::Device, show};

pub async fn run(options: UpArgs, site_file: Option<&Path>) -> Result<u8> {
    let config = options.service.config().await?;
    let public = config.clone().prepare()?.with_probes(options.service.listen_for_probes().await?);
    Site::load(site_file)?;
    let device = choose_device(options.worker.device)?;
    let stops = stops()?;
    fs::create_dir_all(&options.dir).with_context(|| format!("cannot make the folder {}", options.dir.display()))?;
    let home = postgres::Home::lock(&options.dir).await?;
    let env_file = options.dir.join("env");
    fs::remove_file(&env_file).ok();
    let (listener, scheme) = options.service.listen(&options.listen).await?;
    let (address, mut services) = (listener.local_addr()?, vec![(public, listener)]);
    if config.identity.is_some() {
        // The certificate need not name this machine's loopback, so its own workers and shells get a way of their own.
        tracing::info!("listening on {scheme}://{address}");
        services.push((Config { identity: None, ..config }.prepare()?, TcpListener::bind("127.0.0.1:0").await?));
    }
    let url = client_url(services.last().map_or(Ok(address), |(_, listener)| listener.local_addr())?);

    let (mut postgres, database) = Postgres::start(home).await?;
    let stop_service = CancellationToken::new();
    let serve = |(service, listener): (Prepared, _)| service.serve(listener, database.clone(), stop_service.clone());
    let service = tokio::spawn(try_join_all(services.into_iter().map(serve)));
    let count = options.workers.unwrap_or(if device == Device::Gpu { 1 } else { 2 });
    let mut crew = Crew::default();

    let operate = async {
        let (_, token) = tokens::own(&database, &options.dir, Role::Admin).await?;
        let (worker_token, _) = tokens::own(&database, &options.dir, Role::Worker).await?;
        let mut arguments: Vec<OsString> =
            ["--server", &url, "--device", device.name(), "--token-file"].map(Into::into).into();
        arguments.push(worker_token.into());
        arguments.extend(options.worker.words().into_iter().map(Into::into));
        let cache = options.worker.local.cache.cache_dir.clone().unwrap_or_else(|| options.dir.join("cache"));
        arguments.extend(["--cache-dir".into(), cache.into()]);
        arguments.extend(site_file.into_iter().flat_map(|path| ["--site".into(), path.into()]));
        let env = [("CUFO_SERVER", &*url), (access::TOKEN_VARIABLE, token.reveal()), ("CUFO_DEVICE", device.name())];
        let env = env.map(|(name, value)| format!("export {name}='{value}'\n")).concat();
        crew.start(count, arguments, &Access { url: url.clone(), token: Some(token), authority: None }).await?;
        access::write_private(&env_file, &env)?;
        show::say(&format!("ready at {url}; in another shell, source {}", env_file.display()));
        crew.replace_the_dead().await
    };
    let ended = tokio::select! {
        () = stops.drain.cancelled() => Ok(0),
        Err(failure) = operate => Err(failure),
        failure = postgres.failure() => Err(failure),
    };

    // In this order, so that a worker can still end its job or give it back.
    fs::remove_file(&env_file).ok();
    if ended.is_ok() {
        stops.now.run_until_cancelled(crew.drain()).await;
    }
    crew.stop().await;
    stop_service.cancel();
    let served = service.await;
    postgres.stop().await;
    served??;
    ended
}

fn choose_device(asked: Option<Device>) -> Result<Device> {
    if asked == Some(Device::Cpu) {
        return Ok(Device::Cpu);
    }
    match Gpus::probe() {
        Ok(_) => Ok(Device::Gpu),
        Err(reason) if asked.is_some() => bail!("there is no GPU here: {reason}"),
        Err(_) => {
            show::say("no GPU here, so the env file sends jobs to the CPU device, an emulator");
            Ok(Device::Cpu)
        }
    }
}

fn client_url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}")
}
