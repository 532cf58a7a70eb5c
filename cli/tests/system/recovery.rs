//! Workers that die, leave or lose their GPU, and a database that crashes.

use std::{
    fs,
    io::{Write, pipe},
};

use nix::sys::signal::Signal;

use crate::{
    driver::worker_with_driver,
    programs::{equip, gated, program},
    support::{Process, Stack, User, eventually},
};

/// Outside the sandbox, so that its programs can see the gate.
fn start_worker(node: &User, user: &User, name: &str) -> Process {
    let worker = node.start(&format!("worker --device cpu --no-sandbox --name {name}"));
    eventually("the worker is known", || user.cufo("workers").stdout.contains(name));
    worker
}

fn has_row(user: &User, words: &[&str]) -> bool {
    user.cufo("workers").stdout.lines().any(|line| line.split_whitespace().take(words.len()).eq(words.iter().copied()))
}

#[test]
fn a_job_whose_worker_dies_runs_again_with_its_input_and_no_output_is_doubled() {
    let stack = Stack::start("--workers 0 --lease 4");
    let (user, node) = (equip(stack.user()), stack.node());
    let first = start_worker(&node, &user, "first");
    // It reads all its input before the gate, and prints only after.
    let quiet = user
        .read("gated.cuf")
        .replace("print '(a)', 'before'", "read *, n\nopen (9, file=trim(gate) // '.read')\nclose (9)");
    user.write("quiet.CUF", format!("#warning once\n{}", quiet.replace("print '(a)', 'after'", "print '(i0)', n")));
    let (reader, mut writer) = pipe().unwrap();
    let run =
        Process::start(user.command(&format!("run {}", gated(&user).replace("gated.cuf", "quiet.CUF"))).stdin(reader));
    writer.write_all(b"42\n").unwrap();
    eventually("the input has been read", || user.path("gate.read").exists());
    first.signal(Signal::SIGKILL);
    run.says("starting attempt 2, since the worker first stopped answering");
    user.write("gate", "");
    let second = start_worker(&node, &user, "second");
    assert_eq!(run.finish().exits(0).prints("42\n").stderr.matches("warning[").count(), 1);

    fs::remove_file(user.path("gate")).unwrap();
    let run = user.start(&format!("run {}", gated(&user)));
    run.prints("before");
    let (id, wait) = (user.newest_job(), user.start(&format!("wait {}", user.newest_job())));
    second.signal(Signal::SIGKILL);
    run.finish()
        .exits(125)
        .prints("before\n")
        .says(&format!("job {id} starts again"))
        .says(&format!("cufo logs --follow {id}"));
    user.write("gate", "");
    let _third = start_worker(&node, &user, "third");
    wait.finish().exits(0);
    user.cufo(&format!("logs {id}")).exits(0).prints("before\nafter\n").says("starting attempt 2");
    assert!(
        user.cufo(&format!("status {id}")).stdout.lines().any(|line| line.split_whitespace().eq(["attempts", "2"]))
    );
}

#[test]
fn sigterm_drains_a_worker_and_a_second_gives_its_job_back() {
    let stack = Stack::start("--workers 0 --lease 8");
    let (user, node) = (equip(stack.user()), stack.node());
    let first = start_worker(&node, &user, "first");
    let run = user.start(&format!("run {}", gated(&user)));
    run.prints("before");
    let (id, next) = (user.newest_job(), user.submit("endless.cuf"));
    first.signal(Signal::SIGTERM);
    eventually("it shows as draining", || has_row(&user, &["first", "draining", &id]));
    user.write("gate", "");
    run.finish().exits(0).prints("before\nafter\n");
    first.finish().exits(0);
    assert!(user.cufo(&format!("status {next}")).stdout.contains("queued"));

    let second = start_worker(&node, &user, "second");
    user.start(&format!("logs --follow {next}")).prints("began");
    second.signal(Signal::SIGTERM);
    eventually("it shows as draining", || has_row(&user, &["second", "draining"]));
    second.signal(Signal::SIGTERM);
    second.finish().exits(0);
    user.cufo(&format!("logs {next}")).prints("").says("starting attempt 2, since the worker second was stopped");
}

#[test]
fn a_running_job_and_its_client_outlive_the_database_for_longer_than_a_lease() {
    let database = Stack::start("--workers 0 --lease 6");
    let (service, url) = database.replica("--listen 127.0.0.1:0 --lease 6");
    let user = equip(User::of(&url).with_token(&database.admin_token));
    let node = User::of(&url).with_token(&database.worker_token);
    let worker = start_worker(&node, &user, "only");
    let run = user.start(&format!("run {}", gated(&user)));
    run.prints("before");

    // The worker is stopped, so that it renews only when it is let go, well after the service has looked at its lease.
    worker.signal(Signal::SIGSTOP);
    database.sql("UPDATE jobs SET lease_expires_at = now() + interval '1 hour'");
    let operator = database.crash_database();
    service.says("the database cannot be used");
    let database = Stack::start_as(operator, "--workers 0 --lease 6", &[]);
    database.sql("UPDATE jobs SET lease_expires_at = now() - interval '1 hour'; INSERT INTO files (tenant, loose_since) VALUES ('default', '-infinity')");
    eventually("a service has made its round", || {
        database.sql("SELECT count(*) FROM files WHERE digest IS NULL") == "0"
    });
    worker.signal(Signal::SIGCONT);
    user.write("gate", "");
    assert!(!run.finish().exits(0).prints("before\nafter\n").stderr.contains("attempt"));
}

/// Its GPU cannot be opened until the file `mended` exists, and never takes a kernel.
const SICK: &str = r#"
    int cuInit() { return 0; }
    int cuDevicePrimaryCtxRetain(void** context) { *context = context; return access(FOLDER "mended", F_OK) ? 214 : 0; }
    int cuModuleLoadData() { return 200; }"#;

#[test]
fn a_worker_whose_gpu_has_gone_bad_gives_its_job_back_and_says_why_until_that_passes() {
    let stack = Stack::start("--workers 0 --lease 8");
    let (user, node) = (stack.user(), stack.node());
    let worker = worker_with_driver(&node, SICK, "--name sick");
    eventually("the worker is known", || has_row(&user, &["sick", "idle"]));

    let run = user.write("a.cuf", program("")).start("run --device gpu a.cuf");
    run.says("since the worker sick cannot use its GPUs: GPU 0 (Mock) fails");
    run.says("waiting: the worker sick takes no jobs: GPU 0");
    worker.says("taking no jobs");
    assert!(has_row(&user, &["sick", "faulty"]) && user.cufo("workers").stdout.contains("ECC"));

    node.write("mended", "");
    worker.says("the GPUs work again");
    // This failure is not the GPU's, so it ends the job and spares the worker.
    run.finish().exits(125).says("cannot load the kernels");
    eventually("it takes jobs", || has_row(&user, &["sick", "idle"]));
}
