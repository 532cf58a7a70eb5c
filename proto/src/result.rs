//! The exit status that goes with each outcome.

use crate::v1::{Event, JobResult, Outcome, event::Kind};

/// The exit status when a job could not be run, or a command could not be carried out.
pub const ABORTED_STATUS: u8 = 125;

impl JobResult {
    fn ended(outcome: Outcome, exit_status: i32, message: impl Into<String>) -> Self {
        Self { outcome: outcome.into(), exit_status, message: message.into(), ..Self::default() }
    }

    pub fn exited(status: i32) -> Self {
        Self::ended(if status == 0 { Outcome::Succeeded } else { Outcome::ProgramFailed }, status, "")
    }

    pub fn signaled(signal: i32, message: impl Into<String>) -> Self {
        Self::ended(Outcome::Signaled, 128 + signal, message)
    }

    pub fn compile_error() -> Self {
        Self::ended(Outcome::CompileError, 126, "")
    }

    pub fn timed_out(message: impl Into<String>) -> Self {
        Self::ended(Outcome::TimedOut, 124, message)
    }

    pub fn cancelled() -> Self {
        Self::ended(Outcome::Cancelled, 130, "the job was cancelled")
    }

    pub fn aborted(message: impl Into<String>) -> Self {
        Self::ended(Outcome::Aborted, ABORTED_STATUS.into(), message)
    }

    /// Notes that files the program wrote are lost. A script must not take that for success.
    pub fn lose_output(&mut self, warning: String) {
        self.output_warnings.push(warning);
        if self.outcome() == Outcome::Succeeded {
            self.set_outcome(Outcome::Aborted);
            self.exit_status = ABORTED_STATUS.into();
            self.message = "the program succeeded, but not all of its files came back".into();
        }
    }

    /// The digests of the artifacts and the output files.
    pub fn digests(&self) -> impl Iterator<Item = &str> {
        let artifacts = self.artifacts.iter().flat_map(|artifact| &artifact.file);
        artifacts.chain(self.output_files.iter().flat_map(|output| &output.file)).map(|file| file.digest.as_str())
    }
}

impl From<Kind> for Event {
    fn from(kind: Kind) -> Self {
        Self { kind: Some(kind), ..Self::default() }
    }
}

impl From<JobResult> for Event {
    fn from(result: JobResult) -> Self {
        Kind::Finished(Box::new(result)).into()
    }
}
