//! The build without the feature `host`.

use std::{
    collections::HashSet,
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::support::{Process, Stack, User, example, repository};

/// What only a Linux host has or needs.
const OF_A_HOST: &str = "cufo-worker cufo-runtime cufo-service cudarc libloading sqlx seccompiler landlock nix \
    command-fds linux-raw-sys procfs inotify openssl-sys openssl-probe pq-sys";

fn cargo(words: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    // Build scripts would take these, which describe this test's package, for a reason to run again.
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_"].iter().any(|prefix| name.starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    cargo.current_dir(repository()).args(words.split(' ')).arg("--locked");
    cargo
}

fn crates_of_a_host(options: &str) -> Vec<&'static str> {
    // Macros and build scripts run on the machine that builds, whatever the target.
    let mut tree = cargo(&format!("tree --package cufo --edges normal,no-proc-macro --prefix none {options}"));
    let tree = Process::start(&mut tree).finish().exits(0).stdout;
    let crates: HashSet<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    assert!(crates.contains("cufo-compiler") && crates.contains("tonic"), "{tree}");
    OF_A_HOST.split(' ').filter(|name| crates.contains(name)).collect()
}

#[test]
fn the_client_for_macos_and_windows_depends_on_nothing_of_linuxs() {
    for target in ["aarch64-apple-darwin", "x86_64-apple-darwin", "x86_64-pc-windows-msvc"] {
        assert_eq!(crates_of_a_host(&format!("--no-default-features --target {target}")), [""; 0], "{target}");
    }
    let of_whole = crates_of_a_host("--target x86_64-unknown-linux-gnu");
    assert!(["sqlx", "nix", "linux-raw-sys"].iter().all(|name| of_whole.contains(name)), "{of_whole:?}");
}

/// From the compiled dependencies of the tests, which `--workspace --examples` selects, but in a folder of its own.
fn build_client() -> PathBuf {
    let target = Path::new(env!("CARGO_BIN_EXE_cufo")).ancestors().nth(2).unwrap();
    let mut build = cargo("build --workspace --bin cufo --examples --no-default-features");
    build.env("CARGO_BUILD_BUILD_DIR", target).env("CARGO_TARGET_DIR", target.join("client"));
    let built = build.output().unwrap();
    let log = String::from_utf8_lossy(&built.stderr);
    assert!(built.status.success() && !log.contains("`cufo` (bin \"cufo\") generated"), "{log}");
    target.join("client/debug/cufo")
}

#[test]
fn the_client_alone_checks_offline_and_runs_a_job_on_a_service() {
    let (client, user) = (build_client(), User::alone());
    // With no tool within reach.
    let cufo = |words: &str| Process::start(user.program(&client).env("PATH", "").args(words.split(' '))).finish();
    user.write("saxpy.cuf", example("saxpy.cuf")).write("wrong.cuf", "implicit none\nx = \nend\n");
    cufo("check saxpy.cuf").exits(0);
    cufo("check wrong.cuf").exits(126).says("wrong.cuf:2");
    cufo("fc -o saxpy saxpy.cuf").exits(0);
    cufo("run saxpy.cuf").refuses("only a client");
    cufo("up --dir stack").exits(125).says("unrecognized subcommand");
    cufo("doctor").exits(1);

    let stack = Stack::start("--workers 1");
    fs::write(user.path("token"), &stack.admin_token).unwrap();
    cufo(&format!("login {} --token-file token", stack.url)).exits(0);
    cufo("doctor").exits(0);
    let by_sources = cufo("run saxpy.cuf").exits(0).stdout;
    assert!(by_sources.ends_with("largest error = 0.0\n"), "{by_sources}");
    Process::start(user.program(user.path("saxpy")).env("PATH", "")).finish().exits(0).prints(&by_sources);
    assert_eq!(stack.user().cufo("jobs").exits(0).stdout.matches("saxpy.cuf").count(), 2);

    stack.stop(nix::sys::signal::Signal::SIGTERM);
    cufo("check saxpy.cuf -lnetcdff").exits(0).says("checking without the service");
}
