//! Why a library's call failed, and how the program and its user hear of it.

use std::collections::BTreeSet;

use cufo_compiler::{Code, Diagnostic, Library, Severity};
use parking_lot::Mutex;

use crate::error::Error;
use crate::report::Report;
use crate::state::runtime;

pub enum Failure {
    /// The handle, plan or generator does not exist.
    Handle,
    /// What is wrong with an argument.
    Value(String),
    Device(Error),
    /// What is wrong, where the library has a status for just that.
    Status(i32, String),
    /// The real library's own answer.
    Library(i32),
}

pub type Result<T> = std::result::Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Device(error)
    }
}

const CUBLAS: &[(i32, &str, &str)] = &[
    (0, "CUBLAS_STATUS_SUCCESS", "success"),
    (1, "CUBLAS_STATUS_NOT_INITIALIZED", "the library was not initialized"),
    (3, "CUBLAS_STATUS_ALLOC_FAILED", "memory could not be allocated"),
    (7, "CUBLAS_STATUS_INVALID_VALUE", "an argument has an invalid value"),
    (8, "CUBLAS_STATUS_ARCH_MISMATCH", "the GPU lacks a feature that the call needs"),
    (11, "CUBLAS_STATUS_MAPPING_ERROR", "the GPU's memory could not be accessed"),
    (13, "CUBLAS_STATUS_EXECUTION_FAILED", "the work failed on the GPU"),
    (14, "CUBLAS_STATUS_INTERNAL_ERROR", "the library failed internally"),
    (15, "CUBLAS_STATUS_NOT_SUPPORTED", "the call is not supported"),
];

/// The name and the description of one of cuBLAS's statuses.
pub fn cublas_texts(status: i32) -> (&'static str, &'static str) {
    let known = CUBLAS.iter().find(|(code, ..)| *code == status);
    known.map_or(("unknown status", "unknown status"), |&(_, name, text)| (name, text))
}

/// What its handles stand for, and its statuses for a bad one, a bad value, a lack of memory, and any other failure.
fn terms(library: Library) -> (&'static str, [i32; 4]) {
    match library {
        Library::Cublas => ("handle", [1, 7, 3, 13]),
        Library::Cufft => ("plan", [1, 4, 2, 6]),
        Library::Curand => ("generator", [101, 104, 102, 201]),
    }
}

/// As `Runtime::with_room`, for a call in which the real library allocates.
pub fn with_room(library: Library, attempt: impl Fn() -> Result<()>) -> Result<()> {
    let (_, [_, _, memory, _]) = terms(library);
    match attempt() {
        Err(Failure::Library(status)) if status == memory && runtime().empty_pool(runtime().current_device()) => {
            attempt()
        }
        outcome => outcome,
    }
}

impl Failure {
    /// The library's status for it, and its reason.
    fn explain(self, library: Library) -> (i32, String) {
        let (object, [handle, value, memory, failed]) = terms(library);
        match self {
            Self::Handle => (handle, format!("the {object} was never created, or has been destroyed")),
            Self::Value(reason) => (value, reason),
            Self::Device(error) if error == Error::OUT_OF_MEMORY => (memory, error.to_string()),
            Self::Device(error) if error == Error::INVALID_HANDLE => (value, "the stream does not exist".into()),
            Self::Device(error) if error == Error::INVALID_VALUE => (value, error.to_string()),
            Self::Device(error) => (failed, error.to_string()),
            Self::Status(status, reason) => (status, reason),
            Self::Library(status) if library == Library::Cublas => (status, cublas_texts(status).1.into()),
            Self::Library(status) => (status, format!("lib{} refused the call", library.name())),
        }
    }
}

/// The outcome of a call of the real library.
pub fn checked(status: i32) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(Failure::Library(status)) }
}

/// What `function` returns. Programs seldom look at it, so a failure is also a warning.
pub fn status(library: Library, function: &str, result: Result<()>) -> i32 {
    let Err(failure) = result else { return 0 };
    let (status, reason) = failure.explain(library);
    warn(&format!("{function} {status}"), format!("`{function}` failed with status {status}: {reason}"));
    status
}

/// For the calls of cuBLAS that have no status.
pub fn require<T>(function: &str, result: Result<T>) -> T {
    result.unwrap_or_else(|failure| stop(format!("`{function}` failed: {}", failure.explain(Library::Cublas).1)))
}

/// Only the first warning about each `subject` is given.
pub fn warn(subject: &str, message: String) {
    static WARNED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if WARNED.lock().insert(subject.into()) {
        runtime().report(&Report::Diagnostic(Diagnostic::new(Severity::Warning, Code::Runtime, message)));
    }
}

pub fn stop(message: impl Into<String>) -> ! {
    runtime().abort(Diagnostic::error(Code::Runtime, message))
}

/// Ends a program that cannot go on without one of NVIDIA's libraries.
pub fn absent(library: Library) -> ! {
    let message = format!("the program calls lib{}, which this worker does not have", library.name());
    runtime().abort(Diagnostic::error(Code::Runtime, message).with_hint("`cufo setup` installs NVIDIA's libraries"))
}
