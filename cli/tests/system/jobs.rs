//! A job's life beyond the command that sent it.

use nix::sys::signal::Signal;

use crate::{
    builds::kept,
    programs::{SAXPY_OUTPUT, equip, gated, program},
    support::Stack,
};

#[test]
fn a_submitted_job_can_be_awaited_read_and_fetched() {
    let stack = Stack::start("");
    let user = equip(stack.user());
    user.write("three.cuf", program("call exit(3)"));
    let [good, three, broken] = ["saxpy.cuf", "three.cuf", "broken.cuf"].map(|file| user.submit(file));
    user.cufo(&format!("wait {good}")).exits(0).prints("");
    user.cufo(&format!("wait {good} {three} {broken}")).exits(3).says("did not compile");
    user.cufo(&format!("wait {broken}")).exits(126);
    user.cufo(&format!("logs {good}")).exits(0).prints(SAXPY_OUTPUT);
    user.cufo(&format!("logs {broken}")).exits(0).says("broken.cuf:3");

    let listed = user.cufo("jobs").exits(0).stdout;
    let rows: Vec<_> = listed.lines().skip(1).map(|row| row.split_whitespace().take(2).collect::<Vec<_>>()).collect();
    assert_eq!(rows, [[&*broken, "compile"], [&three, "program"], [&good, "succeeded"]]);
    let status = user.cufo(&format!("status {good}")).exits(0).stdout;
    assert!(["succeeded", "saxpy.cuf", "600 s", "emulated"].iter().all(|fact| status.contains(fact)), "{status}");

    user.cufo(&format!("fetch {good}")).exits(0);
    assert!(user.read(&kept(&user, &format!("cufo-{good}"), ".ptx")[0]).contains(".target sm_90"));
    user.cufo(&format!("fetch {good} --report r.json --time")).exits(0).says("saxpy.cuf:32");
    assert_eq!(user.json("r.json")["kernels"][0]["launches"], 1);

    for command in ["status", "logs", "wait", "cancel", "fetch"] {
        user.cufo(&format!("{command} 0123")).refuses("there is no job 0123");
    }
}

#[test]
fn a_client_killed_midway_gets_everything_once_from_logs() {
    let stack = Stack::start("--workers 1 --no-sandbox");
    let user = equip(stack.user());
    let run = user.start(&format!("run {}", gated(&user)));
    run.prints("before");
    run.signal(Signal::SIGKILL);
    run.finish().prints("before\n");

    let id = user.newest_job();
    user.cufo(&format!("logs {id}")).exits(0).prints("before\n");
    let follow = user.start(&format!("logs --follow {id}"));
    follow.prints("before");
    user.write("gate", "");
    follow.finish().exits(0).prints("before\nafter\n");
    user.cufo(&format!("wait {id}")).exits(0);
}

#[test]
fn a_job_waits_for_a_busy_worker_and_says_so() {
    let stack = Stack::start("--workers 1");
    let user = equip(stack.user());
    let endless = user.submit("endless.cuf");
    user.start(&format!("logs --follow {endless}")).prints("began");
    let queued = user.submit("hello.cuf");
    let waiting = user.start("run hello.cuf");
    waiting.says("the one worker that can take the job is busy");
    assert!(user.cufo(&format!("status {queued}")).exits(0).stdout.contains("is busy"));
    user.cufo(&format!("fetch {queued}")).refuses("still queued");

    user.cufo(&format!("cancel {queued} 0123 {endless}")).refuses("there is no job 0123");
    waiting.finish().exits(0).prints("hello\n");
    for id in [&queued, &endless] {
        user.cufo(&format!("wait {id}")).exits(130).says("cancelled");
    }
    user.cufo(&format!("logs {queued}")).exits(0).prints("");
    let finished = user.newest_job();
    user.cufo(&format!("cancel {finished}")).exits(0).says("had already ended");
    user.cufo(&format!("wait {finished}")).exits(0);
}

#[test]
fn a_job_waits_for_a_briefly_absent_worker_but_not_for_one_that_never_was() {
    let stack = Stack::start("--workers 0");
    let user = equip(stack.user());
    user.cufo("run hello.cuf").refuses("the service knows of no worker");

    let node = stack.node();
    let worker = node.start("worker --device cpu");
    crate::support::eventually("the worker is known", || user.cufo("targets").stdout.contains("1 idle"));
    worker.signal(Signal::SIGTERM);
    worker.finish().exits(0);
    let waiting = user.start("run hello.cuf");
    waiting.says("no worker that can take the job is connected");
    let _worker = node.start("worker --device cpu");
    waiting.finish().exits(0).prints("hello\n");
}
