//! Makes a job's spec from the command line and the files that it names.

mod data;
pub mod input;
mod sources;
pub mod variants;

use std::{collections::BTreeMap, env, fs::File, path::PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use cufo_compiler::{Options, SourceFile, Wanted};
use cufo_proto::{
    Secret,
    v1::{self, Action, JobSpec, RunOptions, file::Body},
};
use cufo_sources::{on_compiler_stack, site::folder_name};
use data::Data;
pub use sources::{Program, is_fortran, places_of_includes, sources_in};

use crate::{
    args::{BuildArgs, RunArgs, TraceArgs},
    fc, flags,
    platform::portable,
    show,
};

/// The variables that reach the program unasked.
const TRAVELLING_PREFIXES: &[&str] = &["OMP_", "ACC_", "PGI_ACC_", "NVCOMPILER_"];

/// The answer to `-V`.
pub const VERSION: &str = concat!("version ", env!("CARGO_PKG_VERSION"), "; `cufo targets` lists the toolkits");

pub struct Request {
    /// Without standard input or the contents of data files. The device is unspecified unless the user chose one.
    pub spec: JobSpec,
    pub options: Options,
    pub standard_input: Option<File>,
    /// Where each of the spec's data files is.
    pub data: Vec<PathBuf>,
}

pub async fn make(
    action: Action,
    build: BuildArgs,
    run: Option<(RunArgs, TraceArgs)>,
    mut flags: Vec<String>,
) -> Result<Request> {
    let BuildArgs { files, choices, priority } = build;
    answer_version_flags(&mut flags);
    if cfg!(windows) {
        flags = flags::attached(&flags).into_iter().map(|flag| flags::map_folder(flag, portable)).collect();
    }
    let mut options = Options::parse(&flags)?;
    let Program { sources, includes } = match fc::launched(&files.files)? {
        Some((program, linked_with)) => {
            flags.splice(..0, linked_with);
            // The files and tables that its own flags ask for came when it was linked.
            let all = Options::parse(&flags)?;
            let wanted = Wanted { times: all.wanted.times, ..options.wanted };
            options = all;
            options.wanted = wanted;
            program
        }
        None => {
            let (names, search) = (files.files.iter().map(|name| portable(name)).collect(), options.clone());
            on_compiler_stack(move || Program::read(names, &search)).await??
        }
    };
    let standard_input = if run.is_some() { input::piped() } else { None };
    let data = run.as_ref().map_or(Ok(Data::default()), |(run, _)| Data::find(&run.project_data, &run.data))?;
    let spec = JobSpec {
        action: action.into(),
        sources: sources.into_iter().map(inline).collect(),
        includes: includes.into_iter().map(inline).collect(),
        flags,
        targets: choices.sm,
        toolkit: choices.toolkit.unwrap_or_default(),
        run: run.map(|(run, trace)| run_options(run, trace, &data)).transpose()?,
        edited_cuda: choices.use_cuda.map(read).transpose()?.map(inline),
        sanitize: choices.sanitize,
        priority,
        ..JobSpec::default()
    };
    spec.validate().map_err(|fault| anyhow!(fault))?;
    Ok(Request { spec, options, standard_input, data: data.files.into_iter().map(|(_, path)| path).collect() })
}

/// `-V` and `-V13.4` speak to the compiler's driver, which here is this command, so they go no further.
fn answer_version_flags(flags: &mut Vec<String>) {
    let mut is_value = false;
    flags.retain(|flag| {
        let release = flag.strip_prefix("-V").filter(|rest| rest.chars().all(|c| c.is_ascii_digit() || c == '.'));
        let release = release.filter(|_| !is_value);
        is_value = !is_value && Options::takes_value(flag);
        match release {
            Some("") => show::say(VERSION),
            Some(_) => show::say(&format!("{flag} names a PGI release and has no effect; --toolkit chooses a CUDA")),
            None => {}
        }
        release.is_none()
    });
}

fn read(name: String) -> Result<SourceFile> {
    Ok(SourceFile { contents: std::fs::read(&name).with_context(|| format!("cannot read {name}"))?, name })
}

pub fn inline(file: SourceFile) -> v1::File {
    v1::File { name: file.name, body: Some(Body::Contents(file.contents.into())) }
}

fn run_options(run: RunArgs, trace: TraceArgs, data: &Data) -> Result<RunOptions> {
    let device = run.device_kind();
    let inherited = env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let mut environment: BTreeMap<_, _> =
        inherited.filter(|(name, _)| TRAVELLING_PREFIXES.iter().any(|prefix| name.starts_with(prefix))).collect();
    for setting in run.env {
        let (name, value) = match setting.split_once('=') {
            Some((name, value)) => (name, value.to_owned()),
            None => (&*setting, env::var(&setting).with_context(|| format!("cannot pass on `{setting}`"))?),
        };
        environment.insert(name.into(), value);
    }
    if let Some((name, _)) = environment.iter().find(|(_, value)| Secret::is_within(value)) {
        bail!("`{name}` holds a token, which the program could read and the service would store");
    }
    Ok(RunOptions {
        device: device.into(),
        device_count: run.gpus,
        arguments: run.arguments,
        environment,
        standard_input: None,
        streams_input: false,
        notify: trace.notify,
        timeline: trace.timeline,
        time_limit_seconds: run.timeout.map(|limit| limit.as_secs_f64()),
        data: data.files.iter().map(|(name, _)| v1::File { name: name.clone(), body: None }).collect(),
        data_folders: data.empty_folders.clone(),
        site_data: run.site_data.iter().map(|folder| folder_name(folder)).collect(),
    })
}
