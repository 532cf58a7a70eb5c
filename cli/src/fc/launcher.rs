//! A linked program: a shell script that starts `cufo run` on itself, followed by the job's files and flags.

use std::{
    fs::{self, File},
    io::Read,
    path::Path,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{
    link::Linked,
    object::{self, Saved},
};
use crate::{platform::portable, request::Program};

const START: &str = "#!/bin/sh\n# A program from `cufo fc`. CUFO_RUN_OPTIONS may hold options of `cufo run`.\n";

#[derive(Serialize, Deserialize)]
struct Job {
    sources: Vec<Saved>,
    includes: Vec<Saved>,
    flags: Vec<String>,
}

pub fn save(path: &Path, cufo: &Path, Linked { sources, includes, mut flags, .. }: Linked) -> Result<()> {
    // Their notes were for whoever compiled it.
    flags.retain(|flag| !matches!(flag.split('=').next(), Some("-Minfo" | "-Mneginfo")));
    let [sources, includes] = [sources, includes].map(|files| files.into_iter().map(Saved).collect());
    let (job, cufo) = (serde_json::to_string(&Job { sources, includes, flags })?, portable(&cufo.to_string_lossy()));
    let cufo = shlex::try_quote(&cufo)?;
    let script = format!("{START}set -f\nexec {cufo} run \"$0\" $CUFO_RUN_OPTIONS -- \"$@\"\n#{job}\n");
    object::write(path, script.as_bytes(), true)
}

/// Whether FILES is one such program and nothing else.
pub fn is_launcher(files: &[String]) -> bool {
    let mut start = [0; START.len()];
    matches!(files, [name] if Path::new(name).is_file()
        && File::open(name).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == START.as_bytes())
}

/// Its files and flags, if it is.
pub fn launched(files: &[String]) -> Result<Option<(Program, Vec<String>)>> {
    let Some(name) = files.first().filter(|_| is_launcher(files)) else { return Ok(None) };
    let script = fs::read_to_string(name).with_context(|| format!("cannot read {name}"))?;
    let job = script.lines().last().and_then(|line| serde_json::from_str(line.strip_prefix('#')?).ok());
    let Job { sources, includes, flags } = job.with_context(|| format!("{name} is damaged; link it again"))?;
    let [sources, includes] = [sources, includes].map(|files| files.into_iter().map(|Saved(file)| file).collect());
    Ok(Some((Program { sources, includes }, flags)))
}
