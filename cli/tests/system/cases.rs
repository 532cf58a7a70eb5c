//! Runs every program under `tests/cases` through a service on the CPU device, and judges it by its `case.toml`.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use itertools::{EitherOrBoth, Itertools};
use regex::RegexBuilder;
use serde::Deserialize;

use crate::support::{Process, Ran, Stack, User, repository};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    about: String,
    flags: Vec<String>,
    args: Vec<String>,
    stdin: String,
    /// A status, or "fault" for any failure of the running program.
    exit: Option<toml::Value>,
    stderr: Vec<String>,
    only: Option<String>,
    gpus: Option<u32>,
}

/// In two halves, which run side by side. A case's second level finds its device code in the cache.
#[test]
fn every_other_case_passes_with_and_without_optimisation() {
    run_all(&["-O0", "-O2"], "", |index, _| index % 2 == 0);
}

#[test]
fn the_remaining_cases_pass_with_and_without_optimisation() {
    run_all(&["-O0", "-O2"], "", |index, _| index % 2 == 1);
}

/// Checked code is slow to build, so all groups but one are left to `CASES=/`.
#[test]
fn right_programs_pass_the_sanitizer() {
    run_all(&["--sanitize"], "/core/", |_, case| case.exit.is_none());
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("cannot list {}: {error}", folder.display()));
    entries.map(|entry| entry.unwrap().path()).sorted().collect()
}

/// `CASES=text` runs only the cases with that text in their path.
fn run_all(levels: &[&str], by_default: &str, wanted: fn(usize, &Case) -> bool) {
    let groups = children(&repository().join("tests/cases")).into_iter().filter(|group| group.is_dir());
    let filter = std::env::var("CASES").unwrap_or_else(|_| by_default.into());
    let is_chosen = |case: &PathBuf| case.is_dir() && case.to_string_lossy().contains(&filter);
    let folders = groups.flat_map(|group| children(&group)).filter(is_chosen).collect_vec();
    assert!(!folders.is_empty(), "no case has {filter:?} in its path");
    let (stack, mut faults) = (Stack::start("--workers 1"), Vec::new());
    for (index, folder) in folders.iter().enumerate() {
        let case: Case = toml::from_str(&fs::read_to_string(folder.join("case.toml")).unwrap()).unwrap();
        for level in levels.iter().filter(|_| case.only.as_deref() != Some("gpu") && wanted(index, &case)) {
            if let Err(fault) = case.judge(folder, &stack.user(), level) {
                faults.push(format!("{} at {level} ({})\n{fault}", folder.display(), case.about));
            }
        }
    }
    assert!(faults.is_empty(), "{} runs failed:\n\n{}", faults.len(), faults.join("\n\n"));
}

fn copy_tree(from: &Path, user: &User, prefix: &str) {
    for path in children(from) {
        let name = format!("{prefix}{}", path.file_name().unwrap().display());
        if path.is_dir() {
            copy_tree(&path, user, &format!("{name}/"));
        } else {
            user.write(&name, fs::read(path).unwrap());
        }
    }
}

impl Case {
    fn judge(&self, folder: &Path, user: &User, level: &str) -> Result<(), String> {
        let is_source = |path: &PathBuf| {
            path.extension().is_some_and(|suffix| {
                ["cuf", "f90", "f", "c", "cpp", "cu"].iter().any(|s| suffix.eq_ignore_ascii_case(s))
            })
        };
        let sources = children(folder).into_iter().filter(is_source).collect_vec();
        copy_tree(folder, user, "");
        user.write(".input", &self.stdin);
        let level = if self.flags.iter().any(|flag| flag == level) { "" } else { level };
        let mut command = user.command(&format!("run {level} --report .report.json --gpus {}", self.gpus.unwrap_or(1)));
        command.args(&self.flags).args(sources.iter().flat_map(|source| source.file_name())).arg("--").args(&self.args);
        let ran = Process::start(command.stdin(File::open(user.path(".input")).unwrap())).finish();

        let expected = fs::read_to_string(folder.join("expected.txt")).ok();
        assert!(expected.is_some() || self.exit.is_some(), "{} has no expected.txt", folder.display());
        self.check_status(&ran)
            .and_then(|()| self.check_messages(&ran, &sources))
            .and_then(|()| expected.map_or(Ok(()), |expected| compare(&ran.stdout, &expected)))
            .and_then(
                |()| if matches!(ran.status, 125 | 126) { Ok(()) } else { check_nvrtc(&user.json(".report.json")) },
            )
            .map_err(|fault| format!("{fault}\n{}", ran.stderr))
    }

    fn check_status(&self, ran: &Ran) -> Result<(), String> {
        let wanted = self.exit.clone().unwrap_or(0.into());
        let is_right = match wanted.as_str() {
            Some("fault") => !matches!(ran.status, 0 | 124..=126),
            _ => wanted.as_integer() == Some(ran.status.into()),
        };
        // A refusal that is cufo's own fault does not count as the refusal that a case expects.
        let is_our_bug = ran.stderr.contains("panicked") || ran.stderr.contains("error[internal]");
        if is_right && !is_our_bug { Ok(()) } else { Err(format!("the status is {}, for {wanted:?}", ran.status)) }
    }

    /// Standard error must match the case's patterns, and name each line that is marked `<-- here`.
    fn check_messages(&self, ran: &Ran, sources: &[PathBuf]) -> Result<(), String> {
        let mut patterns = self.stderr.clone();
        for source in sources {
            let name = regex::escape(&source.file_name().unwrap().to_string_lossy());
            let text = String::from_utf8_lossy(&fs::read(source).unwrap()).into_owned();
            let marked = text.lines().positions(|line| line.contains("<-- here"));
            patterns.extend(marked.map(|index| format!(r"{name}:{}(\D|$)", index + 1)));
        }
        let is_met =
            |pattern: &str| RegexBuilder::new(pattern).case_insensitive(true).build().unwrap().is_match(&ran.stderr);
        patterns.iter().find(|pattern| !is_met(pattern)).map_or(Ok(()), |unmet| Err(format!("no message is /{unmet}/")))
    }
}

/// The CPU device must not hide CUDA that NVIDIA's compiler would refuse.
fn check_nvrtc(report: &serde_json::Value) -> Result<(), String> {
    let is_counted = |kernel: &serde_json::Value| kernel["registers"].as_u64().is_some_and(|count| count > 0);
    let has_targets = !report["targets"].as_array().unwrap().is_empty();
    let went_through = has_targets && report["kernels"].as_array().unwrap().iter().all(is_counted);
    if went_through { Ok(()) } else { Err(format!("NVRTC did not build every kernel: {report}")) }
}

/// Word by word. Where a real is expected, five digits must agree.
fn compare(printed: &str, expected: &str) -> Result<(), String> {
    let agree = |got: &str, wanted: &str| match (got.parse::<f64>(), wanted.parse::<f64>()) {
        (Ok(a), Ok(b)) if got != wanted && wanted.parse::<i128>().is_err() && a.is_finite() && b.is_finite() => {
            (a - b).abs() <= (1e-5 * a.abs().max(b.abs())).max(1e-30)
        }
        _ => got == wanted,
    };
    let mut words = printed.split_whitespace().zip_longest(expected.split_whitespace());
    match words.find_position(|pair| !matches!(pair, EitherOrBoth::Both(got, wanted) if agree(got, wanted))) {
        None => Ok(()),
        Some((index, pair)) => {
            let (got, wanted) = pair.or("nothing", "nothing");
            Err(format!("word {} of the output is {got}, and should be {wanted}", index + 1))
        }
    }
}

#[test]
fn the_judge_tolerates_only_the_last_digits_of_reals() {
    assert_eq!(compare("x  1.000001\n3", "x 1.0 3"), Ok(()));
    let wrong = [("1.0001", "1.0"), ("1000001", "1000000"), ("3.0", "3"), ("NaN", "1.0"), ("Infinity", "1.0")];
    for (printed, expected) in wrong.into_iter().chain([("x", "x 1"), ("x 1", "x"), ("X", "x")]) {
        assert!(compare(printed, expected).is_err(), "{printed} passed for {expected}");
    }
}
