//! `cufo run --watch`.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, File},
    io::Seek,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Result, bail};
use clap::Parser;
use cufo_proto::v1::Action;
use cufo_sources::{on_compiler_stack, wire};
use itertools::Itertools;
use tokio::time::sleep;
use walkdir::WalkDir;

use super::job;
use crate::{
    args::{Cli, Command},
    flags,
    output::Destination,
    project::{self, Project},
    request::{self, Request, input, sources_in},
    show, signals,
};

/// Looking, unlike a system's notices, also sees network folders, and editors that save by renaming.
const PERIOD: Duration = Duration::from_millis(100);
const INTERRUPTED_STATUS: u8 = 130;

type Stamps = BTreeMap<PathBuf, (Option<SystemTime>, u64)>;

/// Files and folders, and how they were.
#[derive(Default)]
struct Watched {
    paths: Vec<PathBuf>,
    /// Whether a folder stands for all its files, or only for its sources.
    is_data: bool,
    stamps: Stamps,
}

impl Watched {
    fn add(&mut self, paths: impl IntoIterator<Item: Into<PathBuf>>) {
        let paths: Vec<_> = paths.into_iter().map(Into::into).collect();
        for (path, stamp) in self.look(&paths) {
            self.stamps.entry(path).or_insert(stamp);
        }
        self.paths.extend(paths);
    }

    fn files(&self, path: &Path) -> Vec<PathBuf> {
        match path.is_dir() {
            false => vec![path.into()],
            true if self.is_data => {
                let entries = WalkDir::new(path).follow_links(true).into_iter().flatten();
                entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
            }
            true => sources_in(&path.to_string_lossy()).into_iter().flatten().map(Into::into).collect(),
        }
    }

    fn look(&self, paths: &[PathBuf]) -> Stamps {
        let stamp = |path| fs::metadata(&path).ok().map(|file| (path, (file.modified().ok(), file.len())));
        paths.iter().flat_map(|path| self.files(path)).filter_map(stamp).collect()
    }

    /// Waits until something has changed and is still again, since a save may take several steps.
    async fn changed(&self) {
        let mut last = self.stamps.clone();
        loop {
            sleep(PERIOD).await;
            let now = self.look(&self.paths);
            if now == last && now != self.stamps {
                return;
            }
            last = now;
        }
    }
}

pub async fn watch() -> Result<u8> {
    let stopped = signals::token_for(signals::INTERRUPT_OR_TERMINATE)?;
    let mut input = None;
    loop {
        let (mut sources, mut data) = (Watched::default(), Vec::new());
        let (superseded, mut is_stale) = (stopped.child_token(), false);
        let Some(prepared) = stopped.run_until_cancelled(prepare(&mut sources, &mut data, &mut input)).await else {
            return Ok(INTERRUPTED_STATUS);
        };
        let supersede = async {
            sources.changed().await;
            is_stale = true;
            superseded.cancel();
            std::future::pending().await
        };
        let ended = tokio::select! {
            ended = signals::stopped_by(superseded.clone(), async { prepared?.await }) => ended,
            never = supersede => never,
        };
        let status = ended.unwrap_or_else(|error| show::failure(&error));
        if stopped.is_cancelled() {
            return Ok(INTERRUPTED_STATUS);
        } else if status == show::BROKEN_PIPE_STATUS {
            return Ok(status);
        }
        if !is_stale {
            // Only now, or a program that rewrites its data would run for ever.
            let mut watched_data = Watched { is_data: true, ..Watched::default() };
            watched_data.add(data);
            show::say(&format!("exit status {status}; waiting for a change (Ctrl-C ends this)"));
            tokio::select! {
                () = sources.changed() => {}
                () = watched_data.changed() => {}
                () = stopped.cancelled() => return Ok(INTERRUPTED_STATUS),
            }
        }
        show::say("a file has changed; running again");
    }
}

/// Reads the project and the files anew, and gives the run. It notes what to watch even if it then fails.
async fn prepare(
    sources: &mut Watched,
    data: &mut Vec<PathBuf>,
    input: &mut Option<File>,
) -> Result<impl Future<Output = Result<u8>> + use<>> {
    let flags::Split { words, mut flags, .. } = flags::split(env::args_os().collect());
    let mut cli = Cli::try_parse_from(words)?;
    sources.add(Project::files());
    project::apply(&mut cli, &mut flags)?;
    let Command::Run { build, run, trace, results, output, local, .. } = cli.command else {
        bail!("only `cufo run` can watch")
    };
    sources.add(build.files.files.iter().chain(&build.choices.use_cuda));
    let (root, of_project) = &run.project_data;
    data.extend(of_project.iter().map(|path| root.join(path)).chain(run.data.clone()));
    let mut request = request::make(Action::Run, build, Some((run, trace)), flags).await?;
    let (files, options) = (wire::source_files(&request.spec.sources), request.options.clone());
    let places = on_compiler_stack(move || request::places_of_includes(&files, &options)).await?;
    sources.add(places.into_iter().unique());
    repeat_input(&mut request, input).await?;
    let output = output.map_or(Ok(Destination::current()), Destination::at)?;
    let access = cli.server.access()?;
    Ok(async move { job::execute(access.as_ref(), cli.site.as_deref(), request, results, output, &local).await })
}

/// Every run reads all of standard input.
async fn repeat_input(request: &mut Request, saved: &mut Option<File>) -> Result<()> {
    if let Some(input) = request.standard_input.take().filter(|_| saved.is_none())
        && (!input::may_not_end(&input) || input::may_be_read(&request.spec, &request.options).await?)
    {
        *saved = Some(input::spool(input).await?);
    }
    if let Some(file) = saved {
        file.rewind()?;
        request.standard_input = Some(file.try_clone()?);
    }
    Ok(())
}
