//! `cufo test`: runs a folder of programs, judges each, and reports on all.

mod case;
mod find;
mod judge;
mod junit;
mod on_server;
mod progress;
mod transcript;

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    io::{self, Write},
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use case::Case;
use cufo_compiler::Options;
use cufo_proto::{
    ABORTED_STATUS,
    v1::{DeviceKind, Diagnostic, JobResult, Outcome, Stage},
};
use find::Test;
use futures_util::{StreamExt, stream};
use itertools::Itertools;
use judge::Expectation;
pub use on_server::OnServer;
use progress::Progress;
use prost::Message;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
pub use transcript::Transcript;

use super::{FAILED_STATUS, NOTHING_COMPARED, args::TestArgs, baseline, files};
use crate::{args::ServerArgs, host, json::Json, remote::Remote, request::Request, show, signals};

const REDRAW: Duration = Duration::from_millis(100);
/// As in Automake and Meson.
const ALL_SKIPPED_STATUS: u8 = 77;
const CANCELLED_STATUS: u8 = 130;

/// Where the tests run.
pub trait Place {
    fn device(&self) -> DeviceKind;

    /// How many tests it takes before the first has ended.
    fn at_once(&self) -> usize;

    /// Awaits `request` when it is ready to use it. After `stop`, it leaves no job behind.
    async fn run(
        &self,
        request: impl Future<Output = Result<Request>>,
        transcript: &Transcript<'_>,
        stop: &CancellationToken,
    ) -> Result<JobResult>;
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Verdict {
    Passed,
    Failed,
    /// It could not be run, or not to its end, so nothing is known about the program.
    Error,
    Skipped,
    #[default]
    Cancelled,
}

impl Verdict {
    fn word(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Error => "error",
            Self::Skipped => "skipped",
            Self::Cancelled => "cancelled",
        }
    }

    fn is_bad(self) -> bool {
        matches!(self, Self::Failed | Self::Error)
    }
}

/// What became of one test.
#[derive(Default)]
struct Ended {
    name: String,
    about: String,
    verdict: Verdict,
    /// Why it did not pass.
    message: String,
    job_id: Option<String>,
    result: Option<JobResult>,
    /// Excerpts of standard output and standard error.
    streams: [String; 2],
    expects_trouble: bool,
    /// Only a test that would pass is held to the baseline.
    against_baseline: Option<baseline::Verdict>,
}

impl Ended {
    /// Of the program, without the queue and the build.
    fn seconds(&self) -> Option<f64> {
        self.result.as_ref()?.stages.iter().find(|time| time.stage() == Stage::Run).map(|time| time.seconds)
    }

    fn growths(&self) -> &[Diagnostic] {
        self.against_baseline.as_ref().map_or(&[], |verdict| &verdict.growths)
    }

    fn details(&self) -> String {
        let diagnostics = self.result.iter().flat_map(|result| &result.diagnostics).chain(self.growths());
        let about = (!self.about.is_empty()).then(|| format!("about: {}", self.about));
        let job = self.job_id.as_ref().map(|id| format!("job: {id}"));
        [self.message.clone()]
            .into_iter()
            .chain(diagnostics.map(show::diagnostic_text))
            .chain(about)
            .chain(job)
            .join("\n")
    }

    fn findings(&self, test: &Test) -> Vec<Diagnostic> {
        let is_news = self.verdict.is_bad() && self.growths().is_empty();
        let own =
            self.result.iter().flat_map(|result| &result.diagnostics).filter(|_| is_news || !self.expects_trouble);
        let failure = is_news.then(|| super::error("test", format!("{}: {}", self.name, self.message), None));
        own.chain(self.growths()).chain(&failure).map(|it| super::placed(it, Some(&test.file()))).collect()
    }
}

struct Suite<'a> {
    args: &'a TestArgs,
    flags: Vec<String>,
    tests: Vec<Test>,
    baseline: Option<&'a HashMap<String, JobResult>>,
    stop: CancellationToken,
}

pub async fn test(server: &ServerArgs, site_file: Option<&Path>, args: TestArgs, flags: Vec<String>) -> Result<u8> {
    args.baseline.spare([args.report.as_deref(), args.findings.sarif.as_deref()])?;
    args.junit.iter().try_for_each(|path| files::clear(path, &["xml"]))?;
    args.report.iter().try_for_each(|path| files::prepare(path, &["json"]))?;
    args.findings.prepare()?;
    Options::parse(&flags)?;
    let tests = find::find(&args)?;
    let baseline = args.baseline.saved.as_ref().map(|saved| saved.tests()).transpose()?;
    let access = server.access()?;
    // A pipeline whose variable for the server is not set would otherwise pass on the emulator.
    ensure!(
        access.is_some() || server.local || !server.has_token(),
        "there is a token but no server; set CUFO_SERVER, or give --local to run the tests here"
    );
    let device = args.run.device_kind();
    let suite = || {
        let stop = signals::token_for(signals::INTERRUPT_OR_TERMINATE);
        stop.map(|stop| Suite { args: &args, flags, tests, baseline, stop })
    };
    let work = async {
        match &access {
            Some(access) => {
                let place = OnServer::new(Remote::new(access)?, device).await?;
                suite()?.conduct(place).await
            }
            None => suite()?.conduct(host::test_place(site_file, device, &args.local).await?).await,
        }
    };
    work.instrument(tracing::info_span!("cufo test")).await
}

impl Suite<'_> {
    /// However the tests end, the files are written.
    async fn conduct(&self, place: impl Place) -> Result<u8> {
        let (progress, began) = (RefCell::new(Progress::new(self.tests.len())), Instant::now());
        let (mut all, mut shown, mut ticks) = (Vec::new(), Ok(()), tokio::time::interval(REDRAW));
        let runs =
            stream::iter(0..self.tests.len()).map(async |index| (index, self.run(index, &place, &progress).await));
        let mut runs = runs.buffer_unordered(place.at_once());
        while all.len() < self.tests.len() {
            tokio::select! {
                Some((index, ended)) = runs.next() => {
                    if let Err(error) = progress.borrow_mut().end(index, &ended) {
                        self.stop.cancel();
                        shown = Err(error);
                    }
                    all.push(ended);
                }
                _ = ticks.tick() => progress.borrow_mut().draw(),
            }
        }
        drop(runs);
        drop(progress);
        all.sort_by(|one, other| one.name.cmp(&other.name));
        let saved = self.save(&all, began.elapsed());
        shown?;
        let status = summarize(&all, began.elapsed());
        saved.and(status)
    }

    async fn run(&self, index: usize, place: &impl Place, progress: &RefCell<Progress>) -> Ended {
        let mut ended = Ended { name: self.tests[index].name.clone(), ..Ended::default() };
        let judged = self.judge(&self.tests[index], place, Transcript::new(index, progress), &mut ended).await;
        (ended.verdict, ended.message) = judged.unwrap_or_else(|error| (Verdict::Error, format!("{error:#}")));
        ended
    }

    async fn judge(
        &self,
        test: &Test,
        place: &impl Place,
        transcript: Transcript<'_>,
        ended: &mut Ended,
    ) -> Result<(Verdict, String)> {
        if self.args.skip.iter().any(|skip| skip.is_match(test.name.as_bytes())) {
            return Ok((Verdict::Skipped, "--skip matches it".into()));
        }
        let case = Case::read(test)?;
        ended.about.clone_from(&case.about);
        if let Some(reason) = case.reason_to_skip(place.device()) {
            return Ok((Verdict::Skipped, reason));
        }
        let expectation = Expectation::new(&case, self.args);
        let mut expectation = expectation.with_context(|| format!("in {}", test.settings().display()))?;
        let request = async {
            let request = case.request(test, self.args, &self.flags).await?;
            expectation.add_marked_lines(&request.spec).map(|()| request)
        };
        let result = Box::pin(place.run(request, &transcript, &self.stop)).await;
        (ended.job_id, ended.expects_trouble) = (transcript.job_id.get().cloned(), expectation.expects_trouble());
        let mut streams = transcript.finish().context("cannot keep the program's output")?;
        ended.streams = streams.excerpts()?;
        let result = &*ended.result.insert(result?);
        match result.outcome() {
            // A terminal's Ctrl-C also reaches the compilers, so such a test may look like a failure.
            _ if self.stop.is_cancelled() => return Ok((Verdict::Cancelled, "the tests were cancelled".into())),
            Outcome::Cancelled => bail!("its job was cancelled"),
            Outcome::Aborted => bail!("{}", result.message),
            _ => {}
        }
        if let Some(fault) = expectation.fault(test, result, &mut streams)? {
            return Ok((Verdict::Failed, fault));
        }
        ended.against_baseline = self.baseline.map(|tests| match tests.get(&test.name) {
            Some(before) => self.args.baseline.judge(before, result),
            None => {
                baseline::Verdict { remarks: vec![format!("the baseline lacks {}", test.name)], ..Default::default() }
            }
        });
        Ok(match ended.growths().first() {
            Some(growth) => (Verdict::Failed, growth.message.clone()),
            None => (Verdict::Passed, String::new()),
        })
    }

    /// One file that cannot be saved does not cost the others.
    fn save(&self, all: &[Ended], elapsed: Duration) -> Result<()> {
        let junit = self.args.junit.iter().try_for_each(|path| files::save(path, junit::xml(all, elapsed)?.as_bytes()));
        let entry = |test: &Ended| {
            let result = test.result.as_ref().map(Json::of).transpose()?;
            let (Ended { name, message, job_id, .. }, verdict) = (test, test.verdict.word());
            anyhow::Ok(
                json!({ "name": name, "verdict": verdict, "message": message, "jobId": job_id, "result": result }),
            )
        };
        let report = self.args.report.iter().try_for_each(|path| {
            files::save_json(path, &json!({ "tests": all.iter().map(entry).collect::<Result<Vec<_>>>()? }))
        });
        // Tests that share a source would each report its warnings.
        let mut seen = HashSet::new();
        let findings = all.iter().zip(&self.tests).flat_map(|(ended, test)| ended.findings(test));
        let findings = findings.filter(|finding| seen.insert(finding.encode_to_vec())).collect_vec();
        let is_whole = !all.iter().any(|test| matches!(test.verdict, Verdict::Error | Verdict::Cancelled));
        junit.and(report).and(self.args.findings.publish(&findings, is_whole))
    }
}

/// Gives the exit status.
fn summarize(all: &[Ended], elapsed: Duration) -> Result<u8> {
    let mut to = io::stdout().lock();
    let against_baseline = all.iter().flat_map(|test| &test.against_baseline).collect_vec();
    for remark in against_baseline.iter().flat_map(|verdict| &verdict.remarks).unique() {
        writeln!(to, "note: {}", progress::inert(remark))?;
    }
    for test in all.iter().filter(|test| test.verdict.is_bad()) {
        let cause = test.message.lines().next().unwrap_or_default();
        writeln!(to, "{}: {}", test.verdict.word(), progress::inert(&format!("{}: {cause}", test.name)))?;
    }
    let [passed, failed, errors, skipped, cancelled] =
        [Verdict::Passed, Verdict::Failed, Verdict::Error, Verdict::Skipped, Verdict::Cancelled]
            .map(|verdict| all.iter().filter(|test| test.verdict == verdict).count());
    let others = [(errors, "could not run"), (skipped, "skipped"), (cancelled, "cancelled")].into_iter();
    let others = others.filter(|&(count, _)| count > 0).map(|(count, what)| format!(", {count} {what}")).join("");
    writeln!(to, "{passed} passed, {failed} failed{others}, in {:.1} s", elapsed.as_secs_f64())?;
    Ok(match () {
        () if cancelled > 0 => CANCELLED_STATUS,
        () if failed > 0 => FAILED_STATUS,
        () if errors > 0 => ABORTED_STATUS,
        () if passed == 0 => ALL_SKIPPED_STATUS,
        () => {
            let has_compared = against_baseline.iter().any(|verdict| verdict.compared > 0);
            ensure!(has_compared || against_baseline.is_empty(), NOTHING_COMPARED);
            0
        }
    })
}
