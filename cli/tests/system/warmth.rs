//! What a worker does before a job needs it: runners, and the builds of queued jobs.

use std::fs;

use cufo_proto::v1::*;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{
    driver::worker_with_driver,
    programs::{SAXPY_OUTPUT, equip, program},
    rpc::{Rpc, offers, spec},
    support::{Stack, eventually},
};

/// Its GPU is in exclusive-process mode. The file `opened` gets a line for each process that tries to open it.
const EXCLUSIVE: &str = r#"
    static char *blocking;
    int cuInit() { if (!blocking) blocking = getenv("CUDA_LAUNCH_BLOCKING") ?: "unset"; return 0; }
    int cuDevicePrimaryCtxRetain(void** context) {
        static int lock;
        *context = context;
        if (lock) return 0;
        lock = open(FOLDER "opened", O_WRONLY | O_APPEND | O_CREAT, 0666);
        int is_busy = flock(lock, LOCK_EX | LOCK_NB);
        dprintf(lock, "%d %s\n", getpid(), is_busy ? "busy" : blocking);
        return is_busy ? 46 : 0;
    }
    int cuModuleLoadData() { return 0; }"#;

#[test]
fn a_context_is_open_before_its_job_serves_only_that_one_and_is_gone_before_the_next() {
    let stack = Stack::start("--workers 0");
    let (user, node) = (stack.user(), stack.node());
    let _worker = worker_with_driver(&node, EXCLUSIVE, "");
    let opened = || fs::read_to_string(node.path("opened")).unwrap_or_default();
    let nth = |count: usize| {
        eventually("a context is open", || opened().lines().count() >= count);
        opened().lines().nth(count - 1).unwrap().to_owned()
    };
    let lines = "character(9) :: v\ncall getenv('V', v)\nread (*, *) i\nprint '(i0, 1x, a)', getpid(), trim(v)";
    user.write("pid.cuf", program(lines));
    let start = |options: &str| {
        let mut shell = user.program("sh");
        let line = format!("echo 1 | \"$0\" run --device gpu pid.cuf {options}");
        crate::support::Process::start(shell.args(["-c", &line, env!("CARGO_BIN_EXE_cufo")]))
    };
    let run = |options: &str| start(options).finish().exits(0).stdout.trim_end().to_owned();

    let waiting = nth(1);
    eventually("the worker is known", || user.cufo("targets").stdout.contains("1 idle"));
    assert_eq!(run("--env V=unset"), waiting);
    // The driver must see this variable when it starts, so the runner that waits will not do.
    nth(2);
    assert_eq!(run("--env V=1 --env CUDA_LAUNCH_BLOCKING=1"), nth(3));
    // Nor does it cost a job that a runner has died while it waited.
    let victim: i32 = nth(4).strip_suffix(" unset").unwrap().parse().unwrap();
    kill(Pid::from_raw(victim), Signal::SIGKILL).unwrap();
    eventually("it has gone", || kill(Pid::from_raw(victim), None).is_err());
    assert_eq!(run("--env V=unset"), nth(5));

    let at_once = [(); 3].map(|()| start("--env V=unset")).map(|run| run.finish().exits(0).stdout);
    nth(9);
    assert!((6..9).all(|count| at_once.contains(&(nth(count) + "\n"))) && !opened().contains("busy"), "{}", opened());
}

#[test]
fn a_busy_worker_builds_the_next_jobs_and_leaves_them_queued() {
    let stack = Stack::start("--workers 1 --build-ahead 2");
    let user = equip(stack.user());
    let running = user.submit("endless.cuf");
    user.start(&format!("logs --follow {running}")).prints("began");
    let [broken, next, last] = ["broken.cuf", "saxpy.cuf", "hello.cuf"].map(|name| user.submit(name));
    stack.process.says("not built ahead: it does not compile");
    stack.process.says(&format!("built ahead job=\"{next}\""));
    assert!(user.cufo(&format!("status {next}")).stdout.contains("queued"));

    user.cufo(&format!("cancel {last} {running}")).exits(0);
    user.cufo(&format!("logs --follow {broken}")).says("broken.cuf:3");
    user.cufo(&format!("logs --follow {next}")).exits(0).prints(SAXPY_OUTPUT);
    user.cufo(&format!("fetch --time {next}")).says("from the cache: the whole build");
}

#[tokio::test]
async fn a_preview_keeps_to_the_head_of_the_queues_that_suit_the_worker_and_shows_nothing_of_the_run() {
    let rpc = Rpc::start(2).await;
    let environment = [("SECRET".into(), "1".into())].into();
    let run = Some(RunOptions { environment, ..RunOptions::default() });
    let on_gpu = JobSpec { action: Action::Run.into(), run, ..spec("gpu") };
    let mut ids = Vec::new();
    for spec in [on_gpu, spec("a"), spec("b"), JobSpec { priority: 1, ..spec("c") }] {
        ids.push(rpc.submit("", spec).await.unwrap());
    }
    let preview = async |gpus, known: &[usize]| {
        let known_job_ids = known.iter().map(|&at| ids[at].clone()).collect();
        let request =
            PreviewJobRequest { capabilities: Some(offers(gpus)), depth: 2, known_job_ids, ..Default::default() };
        rpc.workers().preview_job(request).await.unwrap().into_inner()
    };
    assert_eq!([preview(0, &[]).await.job_id, preview(0, &[3]).await.job_id], [&*ids[3], &ids[1]]);
    assert_eq!(preview(0, &[1, 3]).await, PreviewJobResponse::default());
    let shown = preview(1, &[3]).await.spec.unwrap();
    assert_eq!((&*shown.sources[0].name, shown.run), ("gpu", Some(RunOptions::default())));
    assert_eq!(rpc.stack.sql("SELECT count(*) FROM jobs WHERE state = 'queued' AND attempt = 0"), "4");
}
