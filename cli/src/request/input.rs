//! Standard input: whether there is any, and whether a program could use it.

use std::{
    fs::File,
    io::{self, IsTerminal, Seek},
    time::Duration,
};

use anyhow::{Context, Result};
use cufo_compiler::{Options, translate};
use cufo_proto::v1::{DeviceKind, JobSpec};
use cufo_sources::{Program, libraries, on_compiler_stack};
use tokio::{task::spawn_blocking, time::timeout};

use crate::{platform, show};

/// Every way in which Fortran gets at standard input: by itself, through a command, or through C.
const WAYS_IN: &[&str] = &["read", "pause", "fget", "fgetc", "system", "execute_command_line", "bind"];

/// A terminal is not passed on: a job does the same here and on a server, where nobody could type to it.
pub(super) fn piped() -> Option<File> {
    let input = io::stdin();
    if input.is_terminal() { None } else { platform::duplicate(input).ok() }
}

/// A pipe may stay open for ever, under a parent that has nothing to say.
pub fn may_not_end(input: &File) -> bool {
    platform::is_pipe(input)
}

/// All of the input, in a temporary file that is ready to be read.
pub async fn spool(mut input: File) -> Result<File> {
    let mut copying = spawn_blocking(move || -> io::Result<_> {
        let mut spool = tempfile::tempfile()?;
        match io::copy(&mut input, &mut spool) {
            // `nohup` leaves a standard input that is open only for writing.
            Err(error) if error.raw_os_error() == Some(platform::NOT_READABLE) => Ok(spool),
            copied => copied.and_then(|_| spool.rewind()).map(|()| spool),
        }
    });
    let copied = match timeout(Duration::from_secs(2), &mut copying).await {
        Ok(copied) => copied,
        Err(_) => {
            show::say("waiting for the end of standard input; if the program reads none, add `</dev/null`");
            copying.await
        }
    };
    copied?.context("cannot read standard input")
}

/// False only for a program that has no means of reading standard input.
pub async fn may_be_read(spec: &JobSpec, options: &Options) -> Result<bool> {
    let (Program { sources, includes, units, .. }, options) = (Program::of(spec, options), options.clone());
    let is_sites = |name: String| !libraries::SYSTEM.contains(&name.as_str());
    if !units.is_empty() || libraries::required(&options, DeviceKind::Unspecified).any(is_sites) {
        return Ok(true);
    }
    // The translated code has its macros expanded and its comments gone.
    on_compiler_stack(move || match translate(&sources, &includes, &options).translation {
        Some(translation) => translation.host.iter().any(|file| has_way_in(&file.text)),
        // It is unlikely ever to run, but the worker's compiler may be newer than this one.
        None => sources.iter().chain(&includes).any(|file| has_way_in(&String::from_utf8_lossy(&file.contents))),
    })
    .await
}

fn has_way_in(fortran: &str) -> bool {
    // A word can go on in a continuation line, after blank lines and line markers.
    let is_marker =
        |line: &str| line.strip_prefix("# ").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let mut joined = String::new();
    for line in fortran.lines().map(str::trim).filter(|line| !line.is_empty() && !is_marker(line)) {
        match line.strip_prefix('&') {
            Some(rest) => joined.push_str(rest),
            None => joined.extend([" ", line]),
        }
        if joined.ends_with('&') {
            joined.pop();
        }
    }
    let mut words = joined.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    // Digits may follow without a blank, as the label does in `read5, x`.
    words.any(|word| {
        WAYS_IN.iter().any(|way| word.trim_end_matches(|c: char| c.is_ascii_digit()).eq_ignore_ascii_case(way))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_way_in_is_a_whole_word_even_across_lines() {
        for reader in
            ["if(x>0)READ*,x", "read5, x", "re&\n\n# 3 \"a.cuf\"\n  &ad *, x", "10 &\nread *, x", "call fget(c)"]
        {
            assert!(has_way_in(reader), "{reader}");
        }
        for other in ["i = threadIdx%x", "ready = spread(a, 1, 2)", "call system_clock(t)", "# 1 \"read.cuf\"\nend"] {
            assert!(!has_way_in(other), "{other}");
        }
    }
}
