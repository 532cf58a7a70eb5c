//! Calls the compiler, so that not even a panic in it costs more than one job.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    thread,
};

use anyhow::{Context, Result, anyhow};
use cufo_compiler::{Options, Outcome, STACK_BYTES, Translation, translate};
use cufo_proto::v1::{self, JobSpec};
use tokio::sync::oneshot;

use super::{Record, Stop};
use crate::wire;

/// Runs `work` on a thread with the stack that the compiler needs. A panic becomes an error.
pub async fn on_compiler_stack<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (sender, receiver) = oneshot::channel();
    let thread = thread::Builder::new().name("compiler".into()).stack_size(STACK_BYTES);
    thread.spawn(|| sender.send(catch_unwind(AssertUnwindSafe(work))).ok()).context("cannot start a thread")?;
    receiver.await?.map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        let message = message.unwrap_or("no message");
        anyhow!("the compiler crashed ({message}); this is a bug in cufo, so please report it with your sources")
    })
}

async fn translate_spec(spec: &JobSpec, options: &Options) -> Result<Outcome> {
    let (sources, includes) = (wire::source_files(&spec.sources), wire::source_files(&spec.includes));
    let options = options.clone();
    on_compiler_stack(move || translate(&sources, &includes, &options)).await
}

/// The front end alone. Gives its diagnostics, and whether the program could be translated.
pub async fn check(spec: &JobSpec) -> Result<(Vec<v1::Diagnostic>, bool)> {
    let outcome = translate_spec(spec, &Options::parse(&spec.flags)?).await?;
    Ok((outcome.diagnostics.into_iter().map(wire::diagnostic).collect(), outcome.translation.is_some()))
}

pub(super) async fn stage(spec: &JobSpec, options: &Options, record: &Record) -> Result<Translation, Stop> {
    let outcome = translate_spec(spec, options).await?;
    record.diagnose(outcome.diagnostics).await;
    outcome.translation.ok_or(Stop::CompileError)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_is_reported_as_our_bug() {
        let error = on_compiler_stack(|| Vec::<u8>::new().remove(3)).await.unwrap_err().to_string();
        assert!(error.contains("removal index") && error.contains("bug in cufo"), "{error}");
        assert_eq!(on_compiler_stack(|| 7).await.unwrap(), 7);
    }
}
