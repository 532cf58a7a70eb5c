//! Calls the compiler, so that not even a panic in it costs more than one job.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    thread,
};

use anyhow::{Context, Result, anyhow};
use cufo_compiler::{Library, Options, Outcome, STACK_BYTES, Severity, SourceFile, find_includes};
use cufo_proto::v1::{self, JobSpec};
use tokio::sync::oneshot;

use crate::{
    Program,
    libraries::Selection,
    site::{Site, SiteLibrary},
    wire,
};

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

/// The compiler's outcome, with the site's included files at its disposal and the libraries' own diagnostics.
pub async fn compile<T: Send + 'static>(
    compiler: fn(&[SourceFile], &[SourceFile], &Options) -> Outcome<T>,
    program: &Program,
    options: &Options,
    libraries: &Selection<'_>,
) -> Result<Outcome<T>> {
    let (sources, mut includes, options) = (program.sources.clone(), program.includes.clone(), options.clone());
    let from_site: Vec<SiteLibrary> = libraries.from_site.iter().copied().cloned().collect();
    let Outcome { diagnostics, translation } = on_compiler_stack(move || {
        if !from_site.is_empty() {
            let sent = |name: &str| includes.iter().chain(&sources).find(|file| file.name == name);
            let of_site = |name: &str| from_site.iter().find_map(|library| library.read(Path::new(name)));
            let mut read = |name: &str| sent(name).map(|file| file.contents.clone()).or_else(|| of_site(name));
            includes = find_includes(&sources, &options, &mut read);
        }
        compiler(&sources, &includes, &options)
    })
    .await?;
    let is_sound = libraries.diagnostics.iter().all(|diagnostic| diagnostic.severity != Severity::Error);
    let advised = diagnostics.into_iter().map(|diagnostic| libraries.advise(diagnostic));
    let diagnostics = libraries.diagnostics.iter().cloned().chain(advised).collect();
    Ok(Outcome { diagnostics, translation: translation.filter(|_| is_sound) })
}

/// The front end alone. Gives its diagnostics, and the libraries that the program calls if it is sound.
/// `modules` are those of libraries that only other machines have.
pub async fn check(
    spec: &JobSpec,
    site: &Site,
    modules: Vec<String>,
) -> Result<(Vec<v1::Diagnostic>, Option<Vec<Library>>)> {
    let mut options = Options::parse(&spec.flags)?;
    let (program, libraries) = (Program::of(spec, &options), Selection::new(&options, site, &Default::default()));
    options.site_modules = modules;
    libraries.extend(&mut options);
    let Outcome { diagnostics, translation } = compile(cufo_compiler::check, &program, &options, &libraries).await?;
    Ok((diagnostics.into_iter().map(wire::diagnostic).collect(), translation))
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
