//! `cufo.toml`, which fills in what a command line leaves out.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use cufo_compiler::Options;
use serde::Deserialize;

use crate::{
    args::{Cli, Command},
    fc, flags,
};

pub const NAME: &str = "cufo.toml";

/// Its paths start from its own folder.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Project {
    sources: Option<Vec<String>>,
    #[serde(default)]
    flags: Vec<String>,
    #[serde(default)]
    data: Vec<String>,
    server: Option<String>,
    /// The way from the current folder to the project's: `../` some number of times.
    #[serde(skip)]
    way: String,
}

impl Project {
    /// Where the file may be, nearest first.
    pub fn files() -> Vec<PathBuf> {
        env::current_dir().unwrap_or_default().ancestors().map(|folder| folder.join(NAME)).collect()
    }

    fn find() -> Result<Option<Self>> {
        let Some(depth) = Self::files().iter().position(|file| file.is_file()) else { return Ok(None) };
        let way = "../".repeat(depth);
        let parse = || Self::parse(&fs::read_to_string(format!("{way}{NAME}"))?);
        let project = parse().with_context(|| format!("cannot use {way}{NAME}"))?;
        Ok(Some(Self { way, ..project }))
    }

    fn parse(text: &str) -> Result<Self> {
        let project: Self = toml::from_str(text)?;
        let is_flag = |word: &String| word.starts_with('-') && !word.starts_with("--");
        if let Some(word) = flags::attached(&project.flags).iter().find(|word| !is_flag(word)) {
            anyhow::bail!("`flags` holds nvfortran's flags, which begin with one dash, and `{word}` is none");
        }
        Options::parse(&project.flags)?;
        ensure!(project.sources.as_ref().is_none_or(|sources| !sources.is_empty()), "`sources` is empty");
        Ok(project)
    }

    fn path(&self, name: &str) -> String {
        if Path::new(name).has_root() { name.into() } else { format!("{}{name}", self.way) }
    }

    fn flags(&self) -> impl Iterator<Item = String> {
        let own = flags::attached(&self.flags).into_iter();
        // An include is last looked for in the current folder, which is to make no difference.
        let root = (!self.way.is_empty()).then(|| format!("-I{}", self.way));
        own.map(|flag| flags::map_folder(flag, |folder| self.path(folder))).chain(root)
    }
}

pub fn apply(Cli { server, command, .. }: &mut Cli, flags: &mut Vec<String>) -> Result<()> {
    let is_test = matches!(command, Command::Test(_));
    let (files, run) = match command {
        Command::Run { build, run, .. } | Command::Submit { build, run, .. } | Command::Compare { build, run, .. } => {
            (Some(&mut build.files.files), Some(run))
        }
        Command::Build { build, .. } => (Some(&mut build.files.files), None),
        Command::Check { files, .. } => (Some(&mut files.files), None),
        Command::Test(test) => (None, Some(&mut test.run)),
        #[cfg(feature = "host")]
        Command::Host(_) => return Ok(()),
        Command::Login { .. } | Command::Logout | Command::Completions { .. } | Command::Man => return Ok(()),
        _ => (None, None),
    };
    let Some(project) = Project::find()? else {
        let is_named = files.is_none_or(|files| !files.is_empty());
        ensure!(is_named, "no FILES are given, and no {NAME} in this folder or above it names any");
        return Ok(());
    };
    server.of_project = project.server.clone().map(|url| (url, project.path(NAME)));
    if let Some(run) = run {
        run.project_data = (project.way.clone().into(), project.data.iter().map(Into::into).collect());
    }
    if let Some(files) = files.filter(|files| !fc::is_launcher(files)) {
        if files.is_empty() {
            files.extend(project.sources.as_deref().unwrap_or(&[".".into()]).iter().map(|name| project.path(name)));
        }
        flags.splice(..0, project.flags());
    } else if is_test {
        flags.splice(..0, project.flags());
    }
    Ok(())
}
