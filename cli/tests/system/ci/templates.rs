//! The scripts in `deploy/ci`, run as GitHub, GitLab and CTest run them.

use std::{env, path::Path, process::Command};

use nix::sys::signal::Signal;
use serde_json::Value;

use super::{
    cancelling::{are_cancelled, unfinished},
    parsed, tool, verdicts,
};
use crate::{
    programs::{equip, program},
    support::{Process, Stack, User, repository},
};

const CUFO: &str = env!("CARGO_BIN_EXE_cufo");
/// A shell that expanded these would make a file, or another word.
const FOLDER: &str = "-t $(touch made); `touch made` '\"*";
const WORD: &str = "$(touch made) *;\" '";

fn hostile_suite(user: &User) {
    let source = program("character(len=99) :: word\ncall get_environment_variable('WORD', word)\nprint *, word");
    user.write(&format!("{FOLDER}/a.f90"), source).write(&format!("{FOLDER}/a.expected"), WORD);
    user.write("broken.cuf", program("i = 1 +* 2"));
}

fn has_results(user: &User) {
    let expected = [format!("{FOLDER}/a.f90 passed"), "broken.cuf failed it did not compile".into()];
    assert_eq!(verdicts(user, "cufo-results/report.json"), expected);
    assert!(["junit.xml", "cufo.sarif"].iter().all(|name| user.path("cufo-results").join(name).exists()));
    assert!(!user.path("made").exists());
}

fn path_with_cufo() -> String {
    format!("{}:{}", Path::new(CUFO).parent().unwrap().display(), env::var("PATH").unwrap())
}

fn fits_schema(user: &User, schema: &str, file: &Path) {
    Process::start(user.program(tool("check-jsonschema")).args(["--builtin-schema", schema]).arg(file))
        .finish()
        .exits(0);
}

/// The action's last step, with these inputs and the defaults of the rest.
fn step(user: &User, action: &Value, inputs: &[(&str, &str)]) -> Command {
    let step = action["runs"]["steps"].as_array().unwrap().last().unwrap();
    let mut bash = user.program("bash");
    bash.args(["--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"].as_str().unwrap()]);
    for (variable, expression) in step["env"].as_object().unwrap() {
        let name = expression.as_str().unwrap().strip_prefix("${{ inputs.").unwrap().strip_suffix(" }}").unwrap();
        let default = action["inputs"].get(name).unwrap()["default"].as_str().unwrap_or_default();
        bash.env(variable, inputs.iter().find(|input| input.0 == name).map_or(default, |input| input.1));
    }
    bash.env("GITHUB_ACTION_PATH", repository().join("deploy/ci/github"));
    bash
}

#[test]
fn the_action_and_the_template_pass_their_inputs_as_text_and_a_signal_on() {
    let stack = Stack::start("--workers 1");
    let (tests, options) = (format!("{FOLDER}\n\nbroken.cuf\n"), format!("-O2\n--env\nWORD={WORD}\n"));

    let (user, file) = (equip(User::alone()), repository().join("deploy/ci/github/action.yml"));
    hostile_suite(&user);
    fits_schema(&user, "vendor.github-actions", &file);
    let action = parsed(&user, &file);
    assert!(action["runs"]["steps"].as_array().unwrap().iter().all(|step| !step["run"].to_string().contains("${{")));
    let access = [("cufo", CUFO), ("server", &stack.url), ("token", &stack.admin_token)];
    let start = |inputs: &[_]| Process::start(&mut step(&user, &action, &[&access, inputs].concat()));
    start(&[("tests", &tests), ("options", &options)])
        .finish()
        .exits(1)
        .says("::error title=cufo (syntax),file=broken.cuf");
    has_results(&user);
    start(&[("tests", "hello.cuf"), ("baseline", "no where.json")]).finish().exits(125).says("'no where.json'");
    let running = start(&[("tests", "endless.cuf")]);
    let ids = unfinished(&stack.user(), 1);
    running.signal(Signal::SIGINT);
    running.finish().exits(130);
    are_cancelled(&stack.user(), &ids);

    let (user, file) = (stack.user(), repository().join("deploy/ci/gitlab/cufo.gitlab-ci.yml"));
    hostile_suite(&user);
    fits_schema(&user, "vendor.gitlab-ci", &file);
    let job = &parsed(&user, &file)[".cufo-test"];
    let mut shell = user.program("sh");
    shell.args(["-ec", job["script"][0].as_str().unwrap()]).env("PATH", path_with_cufo());
    shell.envs(job["variables"].as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())));
    Process::start(shell.env("CUFO_TESTS", tests).env("CUFO_TEST_OPTIONS", options)).finish().exits(1);
    has_results(&user);
    assert!(user.path(job["artifacts"]["reports"]["junit"].as_str().unwrap()).exists());
}

#[test]
fn the_ctest_example_passes_skips_and_fails() {
    let user = User::alone();
    Process::start(user.program("cp").arg("-r").arg(repository().join("deploy/ci/ctest")).arg("a b")).finish().exits(0);
    let run = |name: &str, words: &[&str]| {
        Process::start(user.program(tool(name)).args(words).env("PATH", path_with_cufo())).finish()
    };
    run("cmake", &["-S", "a b", "-B", "build"]).exits(0);
    let all = run("ctest", &["--test-dir", "build", "--output-on-failure"]).exits(0).stdout;
    assert_eq!((all.matches(" Passed ").count(), all.contains("speed (Skipped)")), (2, true), "{all}");

    user.write("a b/tests/mean/expected.txt", "mean = 0.0075");
    let wrong = run("ctest", &["--test-dir", "build", "--output-on-failure", "-R", "mean"]).exits(8).stdout;
    assert!(wrong.contains("expected: mean = 0.0075"), "{wrong}");
}
