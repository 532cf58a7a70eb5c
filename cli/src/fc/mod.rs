//! `cufo fc`, which stands in for nvfortran in a Makefile. It compiles nothing: an object holds a source that was
//! checked, with its includes and flags, and a program is a script that holds all of them and starts `cufo run`.

mod launcher;
mod line;
mod link;
mod object;

use std::{
    env,
    ffi::OsString,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use cufo_compiler::{Code, Options, SourceFile, Wanted};
use cufo_proto::v1::{Action, Diagnostic, JobResult, JobSpec, Severity};
use cufo_sources::{on_compiler_stack, site::Site};
pub use launcher::{is_launcher, launched};
use line::{Line, Making};
use link::{Linked, Parts};
use object::Object;

use crate::{
    args::{CacheArgs, LocalArgs, ResultArgs, ServerArgs},
    commands::job,
    output::Destination,
    platform,
    remote::Remote,
    request::{self, Request},
    show,
};

/// The names under which this executable is `cufo fc`.
const COMPILERS: &[&str] = &["nvfortran", "pgfortran", "pgf90", "pgf95", "nvc", "nvc++", "pgcc", "nvcc"];

#[derive(Args)]
pub struct FcArgs {
    /// Fill this folder with links named nvfortran, pgfortran, nvcc and so on, to be put first on PATH
    #[arg(long, value_name = "DIR", conflicts_with = "words")]
    links: Option<PathBuf>,
    #[command(flatten)]
    cache: CacheArgs,
    /// nvfortran's flags, sources, objects and archives
    #[arg(
        required_unless_present = "links",
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "WORDS"
    )]
    words: Vec<String>,
}

/// The command line, with `cufo fc` for the name of a link.
pub fn unlinked(mut words: Vec<OsString>) -> Vec<OsString> {
    let name = words.first().and_then(|first| Path::new(first).file_name()?.to_str());
    if name.is_some_and(|name| COMPILERS.contains(&name)) {
        words.splice(..1, ["cufo".into(), "fc".into()]);
    }
    words
}

fn own_path() -> Result<PathBuf> {
    platform::own_path().context("cannot tell where this cufo is")
}

/// Replaces only links to a cufo, so that no real compiler is lost.
fn make_links(folder: &Path) -> Result<u8> {
    let (cufo, paths) = (own_path()?, COMPILERS.iter().map(|name| folder.join(name)));
    let is_taken = |path: &PathBuf| path.symlink_metadata().is_ok() && !platform::is_link_to_cufo(path, &cufo);
    if let Some(taken) = paths.clone().find(is_taken) {
        anyhow::bail!("{} is there already, and is no link to cufo; name a folder of its own", taken.display());
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    for path in paths {
        fs::remove_file(&path).ok();
        platform::link_to_cufo(&path, &cufo).with_context(|| format!("cannot make {}", path.display()))?;
    }
    show::say(&format!("with {} first on PATH, nvfortran is `cufo fc`", std::path::absolute(folder)?.display()));
    Ok(0)
}

pub async fn fc(FcArgs { links, cache, words }: FcArgs, server: &ServerArgs, site_file: Option<&Path>) -> Result<u8> {
    if let Some(folder) = links {
        return make_links(&folder);
    }
    let line = Line::parse(&words)?;
    if line.asks_for_version {
        writeln!(io::stdout(), "cufo fc {}, in place of nvfortran", env!("CARGO_PKG_VERSION"))?;
        if line.inputs.is_empty() {
            return Ok(0);
        }
    }
    let (site, local) = (Site::load(site_file)?, LocalArgs { no_sandbox: false, cache });
    for step in line.steps()? {
        let (here, copy) = (env::current_dir().context("cannot tell the current folder")?, step.clone());
        let parts = on_compiler_stack(move || Parts::gather(&copy, here)).await??;
        let linked = parts.link(&step)?;
        if step.making == Making::Program || parts.has_fortran() {
            let request = linked.request()?;
            let mut status = check(&request.spec, &linked, step.making, server, &site).await?;
            let Wanted { cuda, ptx, cubin, resources, .. } = step.options.wanted;
            // Only a real build has these to give.
            if status == 0 && (cuda || ptx || cubin || resources) {
                let (access, results, output) = (server.access()?, ResultArgs::default(), Destination::current());
                status = job::execute(access.as_ref(), site_file, request, results, output, &local).await?;
            }
            if status != 0 {
                return Ok(status);
            }
        }
        ensure!(step.making != Making::Program || parts.may_have_main(), "nothing here is a main program");
        save(&step, &parts, linked)?;
    }
    Ok(0)
}

fn save(step: &Line, parts: &Parts, linked: Linked) -> Result<()> {
    let output = step.output();
    let is_output = |name: &String| fs::canonicalize(name).is_ok_and(|it| fs::canonicalize(&output).ok() == Some(it));
    let mut inputs = step.inputs.iter().chain(&linked.new_files);
    ensure!(!inputs.any(is_output), "the output would replace the input {}", output.display());
    ensure!(!line::is_source(&output.to_string_lossy()), "the output {} has a source's name", output.display());
    let folder = step.module_folder();
    for (name, unit) in parts.new_modules() {
        fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
        Object(vec![unit.clone()]).save(&folder.join(format!("{name}.mod")))?;
    }
    match step.making {
        Making::Program => launcher::save(&output, &own_path()?, linked),
        Making::Object | Making::Library => Object(parts.named().cloned().collect()).save(&output),
    }
}

impl Linked {
    fn request(&self) -> Result<Request> {
        let inline = |files: &[SourceFile]| files.iter().cloned().map(request::inline).collect();
        let spec = JobSpec {
            action: Action::Build.into(),
            sources: inline(&self.sources),
            includes: inline(&self.includes),
            flags: self.flags.clone(),
            ..JobSpec::default()
        };
        Ok(Request { options: Options::parse(&spec.flags)?, spec, standard_input: None, data: Vec::new() })
    }
}

/// Gives the exit status.
async fn check(spec: &JobSpec, linked: &Linked, making: Making, server: &ServerArgs, site: &Site) -> Result<u8> {
    let misses_module = |it: &Diagnostic| it.code == Code::Name.as_str() && it.message.starts_with("no module");
    // A Makefile names a site's library only when it links, so any of their modules may be meant.
    let mut modules: Vec<_> = site.libraries.values().flat_map(|library| library.modules.clone()).collect();
    let mut diagnostics = cufo_sources::check(spec, site, modules.clone()).await?.0;
    if diagnostics.iter().any(misses_module) {
        match modules_of_workers(server).await {
            Ok(more) => modules.extend(more),
            Err(error) => show::say(&format!("cannot ask which modules the service has: {error:#}")),
        }
        diagnostics = cufo_sources::check(spec, site, modules).await?.0;
    }
    // Another object may answer these.
    let is_open =
        |it: &Diagnostic| ["no source defines", "has no device interface"].iter().any(|s| it.message.contains(s));
    diagnostics.retain(|diagnostic| making == Making::Program || !is_open(diagnostic));
    let is_sound = diagnostics.iter().all(|diagnostic| diagnostic.severity() != Severity::Error);
    for mut diagnostic in diagnostics {
        if misses_module(&diagnostic) {
            diagnostic.hint = "compile the file that defines it first, or name the folder of its .mod with -I".into();
        }
        // What is only doubtful was said when its file was compiled.
        let is_new = diagnostic.location.as_ref().is_none_or(|at| linked.new_files.contains(&at.file));
        if is_new || diagnostic.severity() == Severity::Error {
            show::diagnostic(&diagnostic);
        }
    }
    Ok(show::ending(&if is_sound { JobResult::exited(0) } else { JobResult::compile_error() }))
}

async fn modules_of_workers(server: &ServerArgs) -> Result<Vec<String>> {
    let Some(access) = server.access()? else { return Ok(Vec::new()) };
    let offers =
        Remote::new(&access)?.targets().await?.possible_workers().into_iter().flat_map(|worker| worker.capabilities);
    Ok(offers.flat_map(|offers| offers.libraries).flat_map(|library| library.modules).collect())
}
