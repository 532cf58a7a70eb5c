//! What a pipeline needs: `cufo test`, diagnostics for machines, and baselines.

mod annotations;
pub mod args;
mod baseline;
mod files;
mod sarif;
pub mod suite;

use std::path::Path;

use anyhow::{Result, ensure};
use args::{CiArgs, FindingArgs};
use cufo_proto::v1::{Diagnostic, JobResult, Location, Outcome, Severity};

use crate::{show, signals};

/// The exit status for a test that failed, or a kernel that grew.
const FAILED_STATUS: u8 = 1;
const NOTHING_COMPARED: &str = "no kernel could be compared with the baseline";

fn error(code: &str, message: String, location: Option<Location>) -> Diagnostic {
    Diagnostic { severity: Severity::Error.into(), code: code.into(), message, location, ..Diagnostic::default() }
}

/// GitHub shows nothing that has no place, so such a diagnostic stands for the whole of `file`.
fn placed(diagnostic: &Diagnostic, file: Option<&String>) -> Diagnostic {
    let whole = || file.map(|file| Location { file: file.clone(), ..Location::default() });
    let location = diagnostic.location.clone().filter(|at| !at.file.is_empty()).or_else(whole);
    Diagnostic { location, ..diagnostic.clone() }
}

/// A diagnostic's message and hint.
fn text(diagnostic: &Diagnostic) -> String {
    let Diagnostic { message, hint, .. } = diagnostic;
    show::plain_lines(&if hint.is_empty() { message.clone() } else { format!("{message}\nhelp: {hint}") })
}

impl FindingArgs {
    /// Refuses before the work what could not be saved after it.
    pub fn prepare(&self) -> Result<()> {
        self.sarif.iter().try_for_each(|path| files::clear(path, &["sarif", "json"]))
    }

    /// For `cufo check`.
    pub fn publish_for(&self, diagnostics: &[Diagnostic], sources: &[String]) -> Result<()> {
        self.publish(&diagnostics.iter().map(|it| placed(it, sources.first())).collect::<Vec<_>>(), true)
    }

    /// Unless the work `is_whole`, a diagnostic that is missing may only not have been reached.
    fn publish(&self, diagnostics: &[Diagnostic], is_whole: bool) -> Result<()> {
        if self.github_annotations {
            annotations::print(diagnostics);
        }
        self.sarif.iter().try_for_each(|path| files::save_json(path, &sarif::log(diagnostics, is_whole)))
    }
}

impl CiArgs {
    pub fn prepare(&self, report: Option<&Path>) -> Result<()> {
        self.baseline.saved.iter().try_for_each(|saved| saved.job().map(drop))?;
        self.baseline.spare([report, self.findings.sarif.as_deref()])?;
        self.findings.prepare()
    }

    pub fn asks_for_something(&self) -> bool {
        self.findings.sarif.is_some() || self.baseline.saved.is_some()
    }

    /// The signals that cancel a job on a server.
    pub fn cancelling_signals(&self) -> &'static [signals::Stop] {
        if self.cancel_on_term { signals::INTERRUPT_OR_TERMINATE } else { signals::INTERRUPT }
    }

    /// Holds a finished job to the baseline, and publishes its diagnostics. Gives what becomes of the exit status.
    pub fn conclude(&self, result: &JobResult, sources: &[String], status: u8) -> Result<u8> {
        let saved = self.baseline.saved.as_ref().filter(|_| result.outcome() == Outcome::Succeeded);
        let verdict = saved.map(|saved| saved.job().map(|before| self.baseline.judge(before, result))).transpose()?;
        let growths = verdict.as_ref().map_or(&[][..], |verdict| &verdict.growths);
        growths.iter().for_each(show::diagnostic);
        verdict.iter().flat_map(|verdict| &verdict.remarks).for_each(|remark| show::say(remark));

        let ending = (!result.message.is_empty()).then(|| error("job", result.message.clone(), None));
        let all = result.diagnostics.iter().chain(growths).chain(&ending).map(|it| placed(it, sources.first()));
        let is_whole = !matches!(result.outcome(), Outcome::Aborted | Outcome::Cancelled);
        self.findings.publish(&all.collect::<Vec<_>>(), is_whole)?;
        let has_compared = verdict.as_ref().is_some_and(|verdict| verdict.compared > 0);
        ensure!(has_compared || self.baseline.saved.is_none() || status != 0, NOTHING_COMPARED);
        Ok(if growths.is_empty() { status } else { FAILED_STATUS })
    }
}
