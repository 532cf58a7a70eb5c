//! The rest of a job's life: `jobs`, `status`, `logs`, `wait`, `cancel` and `fetch`.

use std::{io, path::PathBuf};

use anyhow::{Context, Result};
use cufo_proto::v1::{Action, Job, JobResult, JobState, Outcome};

use super::job::deliver;
use crate::{
    args::ResultArgs,
    json::{self, Format, Json},
    keep,
    output::Destination,
    remote::{Remote, Watch},
    show::{self, Console, Detail, time},
};

/// The outcome of a finished job, and the state of any other.
fn state(job: &Job) -> String {
    match &job.result {
        Some(result) => show::words(result.outcome().as_str_name(), "OUTCOME_"),
        None => show::words(job.state().as_str_name(), "JOB_STATE_"),
    }
}

fn index(job: &Job) -> String {
    job.array_index.map(|index| format!(" (index {index})")).unwrap_or_default()
}

fn kind(job: &Job) -> String {
    match job.action() {
        Action::Run => format!("run on {}{}", show::words(job.device().as_str_name(), "DEVICE_KIND_"), index(job)),
        action => show::words(action.as_str_name(), "ACTION_"),
    }
}

fn exit_status(job: &Job) -> String {
    job.result.as_ref().map(|result| result.exit_status.to_string()).unwrap_or_default()
}

pub async fn jobs(remote: &Remote, limit: u32, all_tenants: bool, format: Format) -> Result<u8> {
    let jobs = remote.jobs(limit, all_tenants).await?;
    if format.json {
        return json::print(&Json::list(&jobs)?);
    }
    let heads = ["ID", "TENANT", "STATE", "EXIT", "SUBMITTED", "KIND", "SOURCES"].map(String::from);
    let row = |job: Job| {
        let (state, sources) = (state(&job), job.source_names.join(" "));
        [job.id.clone(), job.tenant.clone(), state, exit_status(&job), time(job.submit_time), kind(&job), sources]
    };
    let rows = [heads].into_iter().chain(jobs.into_iter().map(row));
    let shown =
        |[id, tenant, rest @ ..]: [String; 7]| [id].into_iter().chain(all_tenants.then_some(tenant)).chain(rest);
    show::table(io::stdout(), rows.map(shown))?;
    Ok(0)
}

pub async fn status(remote: &Remote, id: &str, format: Format) -> Result<u8> {
    let job = remote.job(id).await?;
    if format.json {
        return json::print(&Json::of(&job)?);
    }
    let result = job.result.clone().unwrap_or_default();
    let time_limit = (job.action() == Action::Run).then(|| format!("{} s", job.time_limit_seconds));
    let unless_zero = |number: i64| if number == 0 { String::new() } else { number.to_string() };
    let facts = [
        ("id", job.id.clone()),
        ("state", state(&job)),
        ("waiting", job.wait_reason.clone()),
        ("position", unless_zero(job.queue_position as i64)),
        ("priority", unless_zero(job.priority.into())),
        ("attempts", if job.attempts > 1 { job.attempts.to_string() } else { String::new() }),
        ("exit status", exit_status(&job)),
        ("reason", result.message),
        ("kind", kind(&job)),
        ("sources", job.source_names.join(" ")),
        ("time limit", time_limit.unwrap_or_default()),
        ("worker", job.worker.clone()),
        ("device", result.device.as_ref().map(show::device).unwrap_or_default()),
        ("submitted", time(job.submit_time)),
        ("started", time(job.start_time)),
        ("finished", time(job.finish_time)),
    ];
    let known = facts.into_iter().filter(|(_, value)| !value.is_empty());
    show::table(io::stdout(), known.map(|(name, value)| [name.into(), value]))?;
    Ok(0)
}

async fn watch(remote: &Remote, id: &str, watch: Watch) -> Result<Option<JobResult>> {
    let console = Console::open(Some(id), if watch == Watch::Result { Detail::StatusOnly } else { Detail::Everything });
    let watched = tokio::select! {
        watched = remote.watch(id, watch, async |update| console.show(update).await) => watched,
        () = console.broken() => Ok(None),
    };
    console.close().await?;
    watched
}

pub async fn logs(remote: &Remote, id: &str, follow: bool) -> Result<u8> {
    if let Some(result) = watch(remote, id, if follow { Watch::Output } else { Watch::Stored }).await? {
        show::ending(&result);
    }
    Ok(0)
}

fn file_names(job: &Job) -> Vec<String> {
    [&job.source_names[..], &job.include_names].concat()
}

pub async fn wait(remote: &Remote, ids: &[String], output: Option<PathBuf>) -> Result<u8> {
    // A mistyped id is refused now, not after the jobs before it have ended.
    let mut jobs = Vec::new();
    for id in ids {
        let job = remote.job(id).await?;
        let folder = output.as_ref().map(|folder| if ids.len() > 1 { folder.join(id) } else { folder.clone() });
        jobs.push((job, folder.map(Destination::at).transpose()?));
    }
    let mut first_failure = None;
    for (job, destination) in jobs {
        let protected: Vec<_> = file_names(&job).into_iter().map(PathBuf::from).collect();
        let name = format!("job {}{}", job.id, index(&job));
        let mut result = match job.result {
            Some(result) => result,
            None => watch(remote, &job.id, Watch::Result).await?.context("the job has no result")?,
        };
        if result.outcome() == Outcome::CompileError {
            result.message = format!("the program did not compile; `cufo logs {}` says why", job.id);
        } else if ids.len() > 1 && result.exit_status != 0 && result.message.is_empty() {
            result.message = format!("it exited with {}; `cufo logs {}` has its output", result.exit_status, job.id);
        }
        if !result.message.is_empty() {
            result.message = format!("{name}: {}", result.message);
        }
        let mut status = show::ending(&result);
        if let Some(destination) = destination {
            let contents = async |output: &_, file: &_| remote.download_output(&job.id, output, file).await;
            if let Err(error) = destination.deliver(&result, &protected, contents).await {
                status = show::failure(&error);
            }
        } else if !result.output_files.is_empty() {
            show::say(&format!("job {0} wrote files, which `cufo fetch {0} --output DIR` saves", job.id));
        }
        first_failure = first_failure.or(Some(status).filter(|&status| status != 0));
    }
    Ok(first_failure.unwrap_or(0))
}

/// One bad id does not save the jobs after it.
pub async fn cancel(remote: &Remote, ids: &[String]) -> Result<u8> {
    let mut status = 0;
    for id in ids {
        match remote.cancel(id).await {
            Ok(job) if job.result.as_ref().is_some_and(|result| result.outcome() != Outcome::Cancelled) => {
                show::say(&format!("job {id} had already ended"));
            }
            Ok(_) => {}
            Err(error) => status = show::failure(&error),
        }
    }
    Ok(status)
}

pub async fn fetch(remote: &Remote, id: &str, mut results: ResultArgs, mut output: Option<PathBuf>) -> Result<u8> {
    let job = remote.job(id).await?;
    let result = job.result.as_ref().filter(|_| job.state() == JobState::Finished);
    let result = result.with_context(|| format!("job {id} is still {}; `cufo wait {id}` waits for it", state(&job)))?;
    let by_default = results.keep.is_none() && results.report.is_none() && !results.time && output.is_none();
    let by_default = by_default && !results.ci.asks_for_something();
    if by_default {
        results.keep = Some(format!("cufo-{id}").into());
        output = (!result.output_files.is_empty()).then(|| format!("cufo-{id}/output").into());
    }
    results.prepare()?;
    let artifact = async |index: usize, file: &_| remote.download(id, &result.artifacts[index].name, file).await;
    if let Some(folder) = output {
        result.output_warnings.iter().for_each(|warning| show::say(warning));
        if result.output_files.is_empty() {
            show::say(&format!("job {id} has no files from its program"));
        }
        let contents = async |output: &_, file: &_| remote.download_output(id, output, file).await;
        deliver(result, &file_names(&job), (&results, artifact), (Destination::at(folder)?, contents)).await?;
    } else {
        results.deliver(result, &file_names(&job), artifact).await?;
    }
    if by_default {
        let artifacts = result.artifacts.iter().filter(|artifact| keep::is_kept(artifact.kind())).count();
        show::say(&format!("saved {} files in cufo-{id}", artifacts + result.output_files.len()));
    }
    results.ci.conclude(result, &file_names(&job), 0)
}
