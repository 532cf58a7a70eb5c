//! `cufo compare`: runs the variants by turns until their times settle, and shows what was found.

mod capture;
mod on_server;

use std::{
    cell::RefCell,
    fs::{self, File},
    io,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
pub use capture::Capture;
use cufo_proto::{
    Access,
    v1::{JobResult, Outcome, OutputFile},
};
pub use on_server::OnServer;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    args::{CompareArgs, LocalArgs},
    comparison::{
        Comparison,
        lines::Leeway,
        outputs::Store,
        ran_to_its_end,
        settling::{Ending, Rule},
        summary::Summary,
    },
    host,
    remote::Remote,
    request::variants::Variants,
    show::{self, Progress},
    signals,
};

const REDRAW: Duration = Duration::from_millis(100);

/// The one place where all of a comparison's runs happen.
pub trait Bench {
    /// An error means that no variant can be run any more.
    async fn run(&mut self, variant: usize, capture: &Capture<'_>, stop: &CancellationToken) -> Result<JobResult>;

    /// Writes the contents of one of the latest run's files to `file`.
    async fn fetch(&self, output: &OutputFile, file: &File) -> Result<()>;

    /// The name of the worker, if it is a server's.
    fn worker(&self) -> Option<String>;
}

pub async fn compare(
    server: Option<&Access>,
    site_file: Option<&Path>,
    variants: Variants,
    args: CompareArgs,
    local: &LocalArgs,
) -> Result<u8> {
    let rule = Rule::new(&args)?;
    let leeway =
        Leeway { relative: args.leeway.tolerance, absolute: args.leeway.abs_tolerance, ignored: args.leeway.ignore };
    let comparison = Comparison::new(&args.vary, rule, leeway);
    let report = args.report.as_deref();
    report.map(check_report).transpose()?;
    let work = async {
        match server {
            Some(access) => {
                let bench = OnServer::new(Remote::new(access)?, variants).await?;
                conduct(bench, comparison, report, signals::token_for(signals::INTERRUPT_OR_TERMINATE)?).await
            }
            None => {
                let stop = signals::token_for(signals::INTERRUPT_OR_TERMINATE)?;
                conduct(host::bench(site_file, variants, local).await?, comparison, report, stop).await
            }
        }
    };
    work.instrument(tracing::info_span!("cufo compare")).await
}

/// Refuses before the runs what could not be saved after them.
fn check_report(path: &Path) -> Result<()> {
    let is_json = path.extension().is_some_and(|suffix| suffix == "json");
    ensure!(is_json, "a comparison's report must end in .json, and {} does not", path.display());
    let folder = Path::new(".").join(path.parent().unwrap_or(Path::new("")));
    tempfile::tempfile_in(folder).map(drop).with_context(|| format!("cannot write {}", path.display()))
}

/// However the runs end, what they measured is shown.
async fn conduct(
    mut bench: impl Bench,
    mut comparison: Comparison,
    report: Option<&Path>,
    stop: CancellationToken,
) -> Result<u8> {
    let mut store = Store::new()?;
    let ending = measure(&mut bench, &mut comparison, &mut store, &stop).await.unwrap_or_else(|error| {
        show::say(&format!("{error:#}"));
        Ending::Aborted
    });
    if ending == Ending::Cancelled {
        show::say("the comparison was cancelled");
    }
    let summary = Summary::of(&comparison, ending, bench.worker()).context("cannot compare the outputs")?;
    let shown = show::comparison(&summary, &mut io::stdout().lock());
    if let Some(path) = report {
        let json = serde_json::to_string_pretty(&summary)? + "\n";
        fs::write(path, json).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(shown.map(|()| summary.exit_status)?)
}

async fn measure(
    bench: &mut impl Bench,
    comparison: &mut Comparison,
    store: &mut Store,
    stop: &CancellationToken,
) -> Result<Ending> {
    const CANNOT_KEEP: &str = "cannot keep the program's output";
    let (progress, began) = (RefCell::new(Progress::new()), Instant::now());
    let mut round = 0;
    loop {
        for index in comparison.round(round) {
            if stop.is_cancelled() {
                return Ok(Ending::Cancelled);
            }
            progress.borrow_mut().begin(index, &comparison.variants[index].flags, round);
            let capture = Capture::new(store.new_file().context(CANNOT_KEEP)?, &progress);
            let result = tokio::select! {
                result = bench.run(index, &capture, stop) => result?,
                () = redraw(&progress) => unreachable!("it never ends"),
            };
            // A terminal's Ctrl-C also reaches the compilers, so such a run may look like a failure.
            if stop.is_cancelled() || result.outcome() == Outcome::Cancelled {
                return Ok(Ending::Cancelled);
            }
            let (standard_output, standard_error) = capture.finish().context(CANNOT_KEEP)?;
            progress.borrow_mut().finish(&result, &standard_error, !ran_to_its_end(&result));
            let outputs = store.take(&result, standard_output, async |output, file| bench.fetch(output, file).await);
            // A run whose outputs are at hand counts, even if Ctrl-C has come since it ended.
            let outputs = tokio::select! {
                biased;
                outputs = outputs => outputs,
                () = stop.cancelled() => return Ok(Ending::Cancelled),
            };
            comparison.add(index, result, outputs.context(CANNOT_KEEP)?).context("cannot compare the outputs")?;
        }
        round += 1;
        if let Some(ending) = comparison.ending(round, began.elapsed()) {
            return Ok(ending);
        }
    }
}

async fn redraw(progress: &RefCell<Progress>) {
    let mut ticks = tokio::time::interval(REDRAW);
    loop {
        ticks.tick().await;
        progress.borrow_mut().draw();
    }
}
