//! `cufo test`, and what else a pipeline uses.

mod baselines;
mod cancelling;
mod formats;
mod suites;
mod templates;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Process, User, repository};

/// One of the programs that `make setup` installs from PyPI.
fn tool(name: &str) -> PathBuf {
    repository().join("target/venv/bin").join(name)
}

/// A JUnit or YAML file.
fn parsed(user: &User, path: impl AsRef<Path>) -> Value {
    let mut python = user.program(tool("python"));
    python.arg(repository().join("cli/tests/system/ci/as_json.py")).arg(path.as_ref());
    serde_json::from_str(&Process::start(&mut python).finish().exits(0).stdout).unwrap()
}

/// Each test's name and verdict in a `--report`, with the first line of its message.
fn verdicts(user: &User, report: &str) -> Vec<String> {
    let line = |test: &Value| {
        let [name, verdict, message] = ["name", "verdict", "message"].map(|key| test[key].as_str().unwrap());
        format!("{name} {verdict} {}", message.lines().next().unwrap_or_default()).trim_end().into()
    };
    user.json(report)["tests"].as_array().unwrap().iter().map(line).collect()
}
