//! The commands that take source files: `run`, `build`, `check` and `submit`.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use cufo_proto::{
    Access,
    v1::{Action, DeviceKind, JobResult, JobSpec, Outcome, OutputFile},
};
use cufo_sources::{libraries, site::Site};
use tracing::Instrument;

use crate::{
    args::{LocalArgs, ResultArgs, ServerArgs},
    ci::args::FindingArgs,
    host,
    output::Destination,
    remote::{Remote, Restarted, Watch, site_modules},
    report,
    request::Request,
    show::{self, Console, Detail},
    signals,
};

/// `run` and `build`.
pub async fn execute(
    server: Option<&Access>,
    site_file: Option<&Path>,
    mut request: Request,
    mut results: ResultArgs,
    output: Destination,
    local: &LocalArgs,
) -> Result<u8> {
    results.by_flags = request.options.wanted;
    let wants_page = results.report.as_deref().is_some_and(report::is_page);
    request.spec.disassemble = wants_page || results.keep.is_some();
    if let Some(run) = &mut request.spec.run {
        run.timeline |= wants_page;
        results.time |= results.by_flags.times || run.asks_for_times();
    }
    results.prepare()?;
    let results = &results;
    let name = if request.spec.action() == Action::Run { "cufo run" } else { "cufo build" };
    let span = tracing::info_span!("command", otel.name = name);
    match server {
        Some(access) => on_server(&Remote::new(access)?, request, results, output).instrument(span).await,
        None => host::execute(site_file, request, results, output, local).instrument(span).await,
    }
}

pub fn file_names(spec: &JobSpec) -> Vec<String> {
    spec.sources.iter().chain(&spec.includes).chain(&spec.edited_cuda).map(|file| file.name.clone()).collect()
}

/// Saves all that a job leaves. A failure to save one kind does not cost the other.
pub async fn deliver(
    result: &JobResult,
    sources: &[String],
    (results, artifact): (&ResultArgs, impl AsyncFn(usize, &File) -> Result<()>),
    (output, contents): (Destination, impl AsyncFn(&OutputFile, &File) -> Result<()>),
) -> Result<()> {
    let kept = results.deliver(result, sources, artifact).await;
    let protected: Vec<_> = sources.iter().map(PathBuf::from).chain(results.report.clone()).collect();
    let saved = output.deliver(result, &protected, contents).await;
    kept.and(saved)
}

async fn on_server(remote: &Remote, request: Request, results: &ResultArgs, output: Destination) -> Result<u8> {
    let sources = file_names(&request.spec);
    let (spec, streamed_input) = remote.prepare(request, true).await?;
    // Unless it is told otherwise, only Ctrl-C cancels. A client that dies in any other way leaves its job running.
    let interrupted = signals::token_for(results.ci.cancelling_signals())?;
    let id = remote.submit(spec).await?.id;
    let console = Console::open(Some(&id), Detail::Everything);
    let (mut input_failure, mut owes_input) = (None, streamed_input.is_some());
    let cancel_when_asked = async {
        // A program must not take a part of its input for the whole, nor wait for the rest.
        let input_fails =
            async { remote.stream_input(&id, streamed_input?).await.inspect(|()| owes_input = false).err() };
        tokio::select! {
            _ = interrupted.run_until_cancelled(console.broken()) => {}
            Some(failure) = input_fails => input_failure = Some(failure),
        }
        remote.cancel(&id).await?;
        std::future::pending().await
    };
    let watched = tokio::select! {
        watched = remote.watch(&id, Watch::Output, async |update| console.show(update).await) => watched,
        failure = cancel_when_asked => failure,
    };
    let shown = console.close().await;
    if let Some(Restarted { reason, .. }) = watched.as_ref().err().and_then(|error| error.downcast_ref()) {
        if owes_input {
            remote.cancel(&id).await?;
            bail!("job {id} is cancelled: {reason}, and a new attempt would need the rest of standard input");
        }
        return watched.map(|_| 0);
    }
    let advice = || format!("lost touch with job {id}, which `cufo logs --follow {id}` finds again");
    let result = watched.with_context(advice)?.with_context(advice)?;
    let status = shown.map(|()| results.ci.conclude(&result, &sources, show::ending(&result)));
    let artifact = async |index: usize, file: &_| remote.download(&id, &result.artifacts[index].name, file).await;
    let contents = async |output: &_, file: &_| remote.download_output(&id, output, file).await;
    let delivered = deliver(&result, &sources, (results, artifact), (output, contents)).await;
    delivered.with_context(|| format!("the service still has job {id}, for `cufo fetch`"))?;
    input_failure.filter(|_| result.outcome() == Outcome::Cancelled).map_or(status?, Err)
}

/// Asks the server only for the modules of libraries that this machine lacks.
pub async fn check(server: &ServerArgs, site: &Site, request: Request, findings: &FindingArgs) -> Result<u8> {
    let Request { spec, options, .. } = request;
    findings.prepare()?;
    let is_unknown = |name: &String| site.library(name).is_none() && !libraries::SYSTEM.contains(&name.as_str());
    let unknown: Vec<_> = libraries::required(&options, DeviceKind::Unspecified).filter(is_unknown).collect();
    let ask = async {
        let Some(access) = server.access()? else { return anyhow::Ok(Vec::new()) };
        Ok(site_modules(&Remote::new(&access)?.targets().await?.possible_workers(), &unknown))
    };
    let modules = if unknown.is_empty() { Ok(Vec::new()) } else { ask.await };
    let modules = modules.inspect_err(|error| show::say(&format!("checking without the service: {error:#}")));
    let modules = modules.unwrap_or_default();
    let (diagnostics, checked) = cufo_sources::check(&spec, site, modules).await?;
    diagnostics.iter().for_each(show::diagnostic);
    findings.publish_for(&diagnostics, &file_names(&spec))?;
    if checked.is_none() && !unknown.is_empty() {
        let names = unknown.join(", -l");
        show::say(&format!("this machine lacks the files of -l{names}; `cufo build` checks with those of a worker"));
    }
    Ok(show::ending(&if checked.is_some() { JobResult::exited(0) } else { JobResult::compile_error() }))
}

pub async fn submit(remote: &Remote, request: Request) -> Result<u8> {
    let send = async { remote.submit(remote.prepare(request, false).await?.0).await };
    let job = send.instrument(tracing::info_span!("cufo submit")).await?;
    writeln!(io::stdout(), "{}", job.id.escape_debug())?;
    Ok(0)
}
