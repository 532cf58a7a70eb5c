//! `up`, `serve` and `worker` as they start, stop and die.

use std::fs::{self, File};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{
    programs::{equip, gated},
    support::{Process, Stack, User},
};

#[test]
fn up_leaves_nothing_running_and_has_every_job_when_started_again() {
    let stack = Stack::start("--workers 1");
    let user = equip(stack.user());
    let mut shell = user.program("sh");
    shell.args(["-c", r#". "$0" && "$1" run hello.cuf"#]).arg(stack.operator.path("stack/env"));
    shell.arg(env!("CARGO_BIN_EXE_cufo")).env_remove("CUFO_SERVER").env_remove("CUFO_DEVICE").env_remove("CUFO_TOKEN");
    Process::start(&mut shell).finish().exits(0).prints("hello\n");
    let done = user.newest_job();
    let running = user.submit("endless.cuf");
    user.start(&format!("logs --follow {running}")).prints("began");
    let queued = user.submit("hello.cuf");
    stack.operator.cufo("up --dir stack --device cpu").refuses("another `cufo up` is using stack");

    let database = File::open(stack.database_folder()).unwrap();
    let token = stack.admin_token.clone();
    let (ran, operator) = stack.stop(Signal::SIGINT);
    ran.exits(0);
    database.try_lock().expect("a PostgreSQL process still holds its folder");
    drop(database);
    assert!(operator.litter().is_empty() && !operator.path("stack/env").exists());

    let stack = Stack::start_as(operator, "--workers 1", &[]);
    assert_eq!(stack.admin_token, token);
    let user = stack.user();
    user.cufo(&format!("logs {done}")).exits(0).prints("hello\n");
    let again = user.start(&format!("logs --follow {running}"));
    again.prints("began");
    again.says("was stopped");
    user.cufo(&format!("cancel {running}")).exits(0);
    user.cufo(&format!("logs --follow {queued}")).exits(0).prints("hello\n");
}

#[test]
fn up_takes_its_children_along_when_it_is_killed() {
    let stack = Stack::start("--workers 1");
    let user = equip(stack.user());
    user.cufo("run hello.cuf").exits(0);
    let id = user.newest_job();
    let (_, operator) = stack.stop(Signal::SIGKILL);
    assert!(operator.litter().is_empty());
    Stack::start_as(operator, "--workers 0", &[]).user().cufo(&format!("logs {id}")).exits(0).prints("hello\n");
}

#[test]
fn up_works_in_a_folder_whose_path_is_too_long_for_a_socket() {
    let operator = User::alone();
    let up = operator.start(&format!("up --workers 0 --device cpu --dir {}", "long/".repeat(40)));
    let url = up.says("ready at ");
    let token = operator.read(&format!("{}tokens/admin", "long/".repeat(40)));
    User::of(url.split(';').next().unwrap()).with_token(&token).cufo("jobs").exits(0);
}

#[test]
fn a_dead_worker_ends_a_job_in_its_last_attempt_and_up_replaces_it() {
    let stack = Stack::start("--workers 1 --lease 4 --max-attempts 1");
    let user = equip(stack.user());
    let run = user.start("run endless.cuf");
    run.prints("began");

    let status = user.cufo(&format!("status {}", user.newest_job())).stdout;
    let name = status.lines().find_map(|line| line.strip_prefix("worker")).unwrap().trim();
    let worker: i32 = name.rsplit('-').next().unwrap().parse().unwrap();
    let about = fs::read_to_string(format!("/proc/{worker}/status")).unwrap();
    assert!(about.contains(&format!("PPid:\t{}\n", stack.process.id())), "{name} is not this stack's");
    kill(Pid::from_raw(worker), Signal::SIGKILL).unwrap();

    run.finish().exits(125).prints("began\n").says(&format!("the worker {name} stopped answering"));
    user.cufo("run hello.cuf").exits(0).prints("hello\n");
}

#[test]
fn a_running_job_and_its_client_outlive_the_service() {
    let database = Stack::start("--workers 0");
    let (service, url) = database.replica("--listen 127.0.0.1:0");
    let user = equip(User::of(&url).with_token(&database.admin_token));
    let node = User::of(&url).with_token(&database.worker_token);
    let _worker = node.start("worker --device cpu --no-sandbox");
    crate::support::eventually("the worker is known", || user.cufo("targets").stdout.contains("1 idle"));
    let run = user.start(&format!("run {}", gated(&user)));
    run.prints("before");
    // A client of another replica sees the same job.
    let elsewhere = database.user();
    let follow = elsewhere.start(&format!("logs --follow {}", user.newest_job()));
    follow.prints("before");

    service.signal(Signal::SIGKILL);
    service.finish();
    user.write("gate", "");
    let _service = database.replica(&format!("--listen {}", url.trim_start_matches("http://")));
    run.finish().exits(0).prints("before\nafter\n");
    follow.finish().exits(0).prints("before\nafter\n");
}

#[test]
fn a_part_that_cannot_start_says_why() {
    let user = User::alone();
    let url = format!("postgres://cufo:hunter2@localhost/db?host={}", user.path("").display());
    let ran = Process::start(user.command("serve").env("CUFO_DATABASE_URL", &url)).finish();
    assert!(!ran.refuses("cannot connect to the database").stderr.contains("hunter2"));
    assert!(
        !user.cufo(&format!("serve --database-url={url}")).refuses("a command's arguments").stderr.contains("hunter2")
    );
    user.cufo("up --dir d --device cpu --default-timeout 9 --max-timeout 8").refuses("above --max-timeout");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    user.cufo(&format!("up --dir d --device cpu --listen {}", taken.local_addr().unwrap())).refuses("already in use");
    user.cufo("worker").refuses("CUFO_SERVER");
    let mut without_tools = user.command("worker --server http://127.0.0.1:1");
    Process::start(without_tools.env("PATH", "")).finish().exits(125).says("install the package `gfortran`");
}

#[test]
fn doctor_and_targets_describe_this_machine() {
    let user = User::alone();
    let doctor = user.cufo("doctor").exits(0).stdout;
    for part in ["gfortran", "g++", "NVRTC", "sandbox", "PostgreSQL"] {
        assert!(doctor.lines().any(|line| line.split_whitespace().take(2).eq([part, "ok"])), "{doctor}");
    }
    let targets = user.cufo("targets").exits(0).stdout;
    let row = |toolkit| targets.lines().find(|line| line.starts_with(toolkit)).unwrap();
    assert!(row("toolkit 12.9").contains("sm_50") && row("toolkit 13.0").contains("builds sm_75"), "{targets}");
}

#[test]
fn sigterm_lets_ups_running_job_end_first() {
    let stack = Stack::start("--workers 1 --no-sandbox");
    let user = equip(stack.user());
    let run = user.start(&format!("run {}", gated(&user)));
    run.prints("before");
    stack.process.signal(Signal::SIGTERM);
    crate::support::eventually("the worker drains", || user.cufo("workers").stdout.contains("draining"));
    user.write("gate", "");
    run.finish().exits(0).prints("before\nafter\n");
    stack.process.finish().exits(0);
}
