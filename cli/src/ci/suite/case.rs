//! One test's settings, and the job that they make.

use std::{
    fs::{self, File},
    io::{self, Seek, Write},
    path::{self, Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use cufo_compiler::Options;
use cufo_proto::v1::{Action, DeviceKind};
use serde::Deserialize;

use super::find::Test;
use crate::{
    args::{BuildArgs, Files, RunArgs, TraceArgs, VariantArgs, seconds},
    ci::args::TestArgs,
    flags::{self, Split},
    request::{self, Request, variants},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    pub about: String,
    flags: Vec<String>,
    sources: Vec<PathBuf>,
    data: Vec<PathBuf>,
    args: Option<Vec<String>>,
    stdin: Option<String>,
    stdin_file: Option<PathBuf>,
    gpus: Option<u32>,
    only: Option<Only>,
    skip: Option<String>,
    pub exit: Option<Exit>,
    pub stderr: Vec<String>,
    pub tolerance: Option<f64>,
    pub abs_tolerance: Option<f64>,
    pub ignore: Vec<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Only {
    Gpu,
    Cpu,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "it must be a status from 0 to 255, or \"fault\"")]
pub enum Exit {
    Status(u8),
    Any(Fault),
}

/// Any failure of the running program.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    Fault,
}

/// The options that may stand in `flags`, beside nvfortran's.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Own {
    #[command(flatten)]
    variant: VariantArgs,
    #[arg(long, value_parser = seconds)]
    timeout: Option<Duration>,
    #[arg(long)]
    time: bool,
}

impl Case {
    pub fn read(test: &Test) -> Result<Self> {
        let path = test.settings();
        let read = || {
            let case: Self = match fs::read_to_string(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Self::default(),
                text => toml::from_str(&text?)?,
            };
            ensure!(case.stdin.is_none() || case.stdin_file.is_none(), "it has both `stdin` and `stdin_file`");
            let mut tolerances = [case.tolerance, case.abs_tolerance].into_iter().flatten();
            ensure!(tolerances.all(|it| it.is_finite() && it >= 0.0), "a tolerance must be a number, 0 or more");
            ensure!(case.gpus != Some(0), "`gpus` must be 1 or more");
            case.options()?;
            Ok(case)
        };
        read().with_context(|| format!("in {}", path.display()))
    }

    pub fn reason_to_skip(&self, device: DeviceKind) -> Option<String> {
        match (self.only, device) {
            (Some(Only::Gpu), DeviceKind::Cpu) => Some("it is only for a GPU".into()),
            (Some(Only::Cpu), DeviceKind::Gpu) => Some("it is only for the CPU device".into()),
            _ => self.skip.clone(),
        }
    }

    pub fn wants_times(&self) -> bool {
        self.options().is_ok_and(|(own, _)| own.time)
    }

    fn options(&self) -> Result<(Own, Vec<String>)> {
        let Split { words, flags, .. } = flags::split_variant(self.flags.clone());
        let own = Own::try_parse_from(words).map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().next().unwrap_or_default().trim_start_matches("error: ");
            anyhow!("{cause}; `flags` takes nvfortran's, --sm, --toolkit, --use-cuda, --sanitize, --env, --timeout and --time")
        })?;
        Options::parse(&flags)?;
        Ok((own, flags))
    }

    /// `common` are the command line's flags, which the test's own follow.
    pub async fn request(&self, test: &Test, args: &TestArgs, common: &[String]) -> Result<Request> {
        let (Own { variant: mut own, timeout, .. }, flags) = self.options()?;
        let folder = test.folder();
        let text = |path: PathBuf| {
            path.into_os_string().into_string().map_err(|name| anyhow!("the name {} is not UTF-8", name.display()))
        };
        let own_sources = [test.path.clone()].into_iter().chain(self.sources.iter().map(|name| folder.join(name)));
        let files = own_sources.map(text).chain(args.with.iter().cloned().map(Ok)).collect::<Result<_>>()?;
        own.choices.use_cuda = own.choices.use_cuda.map(|name| text(folder.join(name))).transpose()?;
        let mut build = BuildArgs::from(Files { files });
        (build.choices, build.priority) = (variants::merge(own.choices, &args.choices), args.priority);

        // An absolute path is known to the program by its last component.
        let data = self.data.iter().map(|name| path::absolute(folder.join(name)));
        let run = RunArgs {
            gpus: self.gpus.unwrap_or(args.run.gpus),
            timeout: timeout.or(args.run.timeout),
            env: [&args.run.env[..], &own.env].concat(),
            data: args.run.data.iter().cloned().map(Ok).chain(data).collect::<io::Result<_>>()?,
            arguments: self.args.clone().unwrap_or_else(|| args.run.arguments.clone()),
            ..args.run.clone()
        };
        let moved = |flag| flags::map_folder(flag, |name| folder.join(name).display().to_string());
        let flags = common.iter().cloned().chain(flags::attached(&flags).into_iter().map(moved)).collect();
        let request = request::make(Action::Run, build, Some((run, TraceArgs::default())), flags).await?;
        Ok(Request { standard_input: self.input(folder)?, ..request })
    }

    /// In a temporary file, ready to be read.
    fn input(&self, folder: &Path) -> Result<Option<File>> {
        if self.stdin.is_none() && self.stdin_file.is_none() {
            return Ok(None);
        }
        let mut input = tempfile::tempfile().context("cannot make a temporary file")?;
        input.write_all(self.stdin.as_deref().unwrap_or_default().as_bytes())?;
        if let Some(path) = self.stdin_file.as_ref().map(|name| folder.join(name)) {
            ensure!(path.is_file(), "`stdin_file` must be a regular file, and {} is not", path.display());
            let copied = File::open(&path).and_then(|mut file| io::copy(&mut file, &mut input));
            copied.with_context(|| format!("cannot read {}", path.display()))?;
        }
        input.rewind()?;
        Ok(Some(input))
    }
}
