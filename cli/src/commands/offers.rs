//! What a machine or a service offers: `targets`, `workers` and `doctor`.

use std::{io, time::Duration};

use anyhow::Result;
use cufo_proto::{
    Access, list_targets,
    v1::{Capabilities, ListTargetsResponse, WorkerState, WorkerStatus},
};
use cufo_sources::site::Site;
use itertools::Itertools;

use crate::{
    host,
    json::{self, Format, Json},
    remote::Remote,
    show,
};

/// A part's name, whether `cufo run` needs it, and what was found or why nothing was.
pub type Check = (&'static str, bool, Result<String>);

pub async fn targets(server: Option<&Access>, site: Site, format: Format) -> Result<u8> {
    let Some(access) = server else {
        let here = host::capabilities(site)?;
        if format.json {
            // The shape is a service's, so that one script reads both.
            let worker = WorkerStatus { name: "local".into(), capabilities: Some(here), ..WorkerStatus::default() };
            return json::print(&Json::of(&ListTargetsResponse { workers: vec![worker], ..Default::default() })?);
        }
        show::table(io::stdout(), offers(&here))?;
        return Ok(0);
    };
    let listed = Remote::new(access)?.targets().await?;
    if format.json {
        return json::print(&Json::of(&listed)?);
    }
    let mut rows = Vec::new();
    let capabilities = |worker: &WorkerStatus| worker.capabilities.clone().unwrap_or_default();
    for alike in listed.workers.iter().map(capabilities).unique_by(|offers| format!("{offers:?}")) {
        let states = listed.workers.iter().filter(|worker| capabilities(worker) == alike).counts_by(|w| w.state());
        let counts = states
            .iter()
            .sorted()
            .map(|(state, count)| format!("{count} {}", show::words(state.as_str_name(), "WORKER_STATE_")));
        rows.push(["workers".into(), counts.format(", ").to_string()]);
        rows.extend(offers(&alike));
        rows.push(Default::default());
    }
    if listed.workers.is_empty() {
        rows.push(["workers".into(), "none".into()]);
    }
    for pool in &listed.pools {
        rows.push([format!("pool {}", pool.name), if pool.stopped { "has stopped" } else { &pool.activity }.into()]);
        rows.extend(
            pool.max_time_limit_seconds.map(|most| [String::new(), format!("takes time limits up to {most} s")]),
        );
        rows.extend(
            pool.offers.is_empty().then(|| [String::new(), "its first worker will tell what it offers".into()]),
        );
        rows.extend(pool.offers.iter().flat_map(offers));
        rows.push(Default::default());
    }
    let limits = listed.limits.unwrap_or_default();
    let (default, most) = (limits.default_time_limit_seconds, limits.max_time_limit_seconds);
    rows.push(["time limit".into(), format!("{default} s by default, {most} s at most")]);
    let running = limits.max_running_jobs.map(|quota| format!(", {quota} running")).unwrap_or_default();
    rows.push(["quotas".into(), format!("{} jobs queued{running}", limits.max_queued_jobs)]);
    let kept = |seconds| humantime::format_duration(Duration::from_secs_f64(seconds)).to_string();
    rows.extend(limits.retention_seconds.map(|seconds| ["jobs are kept".into(), kept(seconds)]));
    show::table(io::stdout(), rows)?;
    Ok(0)
}

pub async fn workers(remote: &Remote, format: Format) -> Result<u8> {
    let workers = remote.targets().await?.workers;
    if format.json {
        return json::print(&Json::list(&workers)?);
    }
    let heads = ["NAME", "STATE", "JOB", "GPUS", "TOOLKITS", "FAULT"].map(String::from);
    let row = |worker: WorkerStatus| {
        let (state, offers) =
            (show::words(worker.state().as_str_name(), "WORKER_STATE_"), worker.capabilities.unwrap_or_default());
        let gpus = offers
            .gpus
            .iter()
            .map(show::device)
            .dedup_with_count()
            .map(|(count, gpu)| format!("{count} × {gpu}"))
            .join(", ");
        let toolkits = offers.toolkits.iter().map(|toolkit| &toolkit.version).join(", ");
        let dashed = |text: String| if text.is_empty() { "-".into() } else { text };
        [worker.name, state, dashed(worker.job_id), dashed(gpus), dashed(toolkits), worker.fault]
    };
    show::table(io::stdout(), [heads].into_iter().chain(workers.into_iter().map(row)))?;
    Ok(0)
}

fn offers(offers: &Capabilities) -> Vec<[String; 2]> {
    let mut rows = Vec::new();
    for toolkit in &offers.toolkits {
        rows.push([format!("toolkit {}", toolkit.version), format!("builds {}", list_targets(&toolkit.targets))]);
        if !toolkit.gpu_targets.is_empty() {
            rows.push([String::new(), format!("runs {}", list_targets(&toolkit.gpu_targets))]);
        }
        rows.extend(toolkit.has_nvcc.then(|| [String::new(), "has nvcc".into()]));
    }
    if offers.toolkits.is_empty() {
        rows.push(["toolkit".into(), "none; `cufo setup` installs one".into()]);
    }
    rows.extend(offers.gpus.iter().map(|gpu| ["GPU".into(), show::device(gpu)]));
    if offers.gpus.is_empty() {
        rows.push(["GPU".into(), "none".into()]);
    }
    rows.push(["CPU device".into(), if offers.cpu_device { "available" } else { "needs g++" }.into()]);
    let libraries = offers.libraries.iter().map(|library| &library.name).sorted().join(", ");
    rows.push(["libraries".into(), if libraries.is_empty() { "none".into() } else { libraries }]);
    rows.extend(offers.data_folders.iter().map(|folder| ["data folder".into(), folder.clone()]));
    rows
}

/// Exits with 1 if `cufo run` lacks something: the server if one is named, and otherwise a part of this machine.
pub async fn doctor(server: Option<&Access>, site: Site, format: Format) -> Result<u8> {
    let mut checks = host::checks(site, server.is_none()).await;
    if let Some(access) = server {
        let workers = async { Remote::new(access)?.targets().await }.await.map(|listed| listed.workers);
        let present = workers.map(|all| all.iter().filter(|worker| worker.state() != WorkerState::Absent).count());
        checks.push(("server", true, present.map(|count| format!("{}; workers connected: {count}", access.url))));
    }

    let lacks_something = checks.iter().any(|(_, is_needed, found)| *is_needed && found.is_err());
    if format.json {
        let check = |(name, needed, found): Check| {
            let (ok, detail) = (found.is_ok(), found.unwrap_or_else(|error| format!("{error:#}")));
            serde_json::json!({ "name": name, "ok": ok, "needed": needed, "detail": detail })
        };
        return json::print(&checks.into_iter().map(check).collect_vec()).map(|_| lacks_something.into());
    }
    let rows = checks.into_iter().map(|(name, is_needed, found)| match found {
        Ok(detail) => [name.into(), "ok".into(), detail],
        Err(error) => [name.into(), if is_needed { "MISSING" } else { "absent" }.into(), format!("{error:#}")],
    });
    show::table(io::stdout(), rows)?;
    Ok(lacks_something.into())
}
