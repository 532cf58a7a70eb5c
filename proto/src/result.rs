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
