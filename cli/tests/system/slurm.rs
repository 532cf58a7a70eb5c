//! Pools and workers under a real Slurm.

use std::fs;

use itertools::Itertools;
use nix::sys::signal::Signal;

use crate::{
    programs::{equip, program},
    support::{Process, Slurm, Stack, User, eventually},
};

/// A service without workers, and a cluster. The fields stop in their order.
struct Site {
    slurm: Slurm,
    stack: Stack,
    operator: User,
    user: User,
    /// The one folder that programs can read.
    gates: tempfile::TempDir,
}

impl Site {
    fn start() -> Self {
        let stack = Stack::start("--workers 0 --lease 4");
        let (operator, user, gates) = (stack.node(), equip(stack.user()), tempfile::tempdir().unwrap());
        fs::set_permissions(&gates, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        operator.write("site.toml", format!("data = [{:?}]", gates.path()));
        Self { slurm: Slurm::start(), stack, operator, user, gates }
    }

    fn pool(&self, options: &str) -> Process {
        let mut command = self.operator.command("pool slurm --device cpu --poll 200ms --site site.toml --dir");
        command.arg("the pool's $folder").args(options.split_whitespace());
        let pool = Process::start(self.slurm.enter(&mut command));
        pool.says("the pool slurm serves");
        pool
    }

    /// A job that ends once the gate is open.
    fn gated(&self, options: &str) -> String {
        self.user.submit(&format!("gated.cuf {options} -- {}", self.gates.path().join("gate").display()))
    }

    fn open_the_gate(&self) {
        fs::write(self.gates.path().join("gate"), "").unwrap();
    }

    /// A line of `cufo status`.
    fn fact(&self, id: &str, name: &str) -> String {
        let status = self.user.cufo(&format!("status {id}")).exits(0).stdout;
        status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().trim().into()
    }

    fn waits(&self, id: &str, reason: &str) {
        self.user.start(&format!("logs --follow {id}")).says(reason);
    }

    /// Gives the Slurm job, once the program is running in it.
    fn running_in(&self, id: &str) -> String {
        self.user.start(&format!("logs --follow {id}")).prints("before");
        self.fact(id, "worker").strip_prefix("slurm-").unwrap().into()
    }

    fn returns_to_zero(&self) {
        eventually("Slurm has no job", || self.slurm.jobs("").is_empty());
    }
}

#[test]
fn twenty_jobs_fill_an_empty_pool_and_outlive_scancel_and_the_pool_returns_to_zero() {
    let site = Site::start();
    let (user, slurm) = (&site.user, &site.slurm);
    user.cufo("submit hello.cuf").refuses("the service knows of no worker");
    let _pool = site.pool("--partition gpu --account physics --gres gpu:1 --max-workers 2 --time 20m --idle 1s");
    assert_eq!(slurm.jobs("--states=all"), [""; 0]);

    let ids = site.gated("--array 1-20");
    let ids = ids.lines().collect_vec();
    let victim = site.running_in(ids[0]);
    assert_ne!(site.running_in(ids[1]), victim);
    site.waits(ids[19], "all 2 workers that can take the job are busy; the pool slurm is at its limit of 2 workers");
    let granted = slurm.run("squeue --noheader --format=%j,%P,%a,%l,%b").stdout.replace("gres/", "gres:");
    assert_eq!(granted, "cufo-slurm,gpu,physics,20:00,gres:gpu:1\n".repeat(2));

    user.cufo("submit --timeout 1021 hello.cuf").refuses("has time for more than 1020 s");

    // Neither Slurm nor the node's other users get the token.
    let script = slurm.run(&format!("scontrol write batch_script {victim} -")).exits(0).stdout;
    assert!(script.contains("--token-file") && !script.contains(&site.stack.worker_token), "{script}");
    let processes = slurm.run(&format!("scontrol listpids {victim}")).exits(0).stdout;
    let environment = |line: &str| fs::read(format!("/proc/{}/environ", line.split_whitespace().next()?)).ok();
    let environments = processes.lines().filter_map(environment).concat();
    let environments = String::from_utf8_lossy(&environments);
    assert!(environments.contains("SLURM_JOB_ID") && !environments.contains(site.stack.worker_token.trim()));

    slurm.run(&format!("scancel {victim}")).exits(0);
    eventually("the job runs again", || site.fact(ids[0], "attempts") == "2");
    assert_ne!(site.running_in(ids[0]), victim);
    site.open_the_gate();
    user.cufo(&format!("wait {}", ids.join(" "))).exits(0);
    user.cufo(&format!("logs {}", ids[0])).prints("before\nafter\n");
    assert_eq!(site.stack.sql("SELECT count(*), sum(attempt) FROM jobs WHERE exit_status = 0"), "20|21");
    site.returns_to_zero();
    assert_eq!(slurm.jobs("--states=all").len(), 3);

    // The offer outlives the service's memory of the workers.
    site.stack.sql("DELETE FROM workers");
    let listed = user.cufo("targets").exits(0).stdout;
    assert!(listed.contains("slurm") && listed.contains("up to 1020 s") && listed.contains("toolkit 13.0"), "{listed}");
    user.cufo("submit --device gpu hello.cuf").refuses("no worker has a GPU");
    user.cufo("submit --timeout 1021 hello.cuf").refuses("has time for more than 1020 s");
    user.cufo("run --timeout 1020 hello.cuf").exits(0).prints("hello\n").says("waiting: the pool slurm ");
}

#[test]
fn a_pool_says_why_no_worker_comes_and_finds_its_jobs_after_a_restart() {
    let site = Site::start();
    let stop = |pool: Process| {
        pool.signal(Signal::SIGTERM);
        pool.finish().exits(0)
    };
    let pool = site.pool("--partition nowhere");
    let id = site.user.submit("hello.cuf");
    site.waits(&id, "the pool slurm cannot start a worker: sbatch: error: invalid partition specified: nowhere");
    ["400ms", "800ms", "1s 600ms"]
        .iter()
        .for_each(|pause| drop(pool.says(&format!("trying again in {pause}: sbatch"))));
    let mut twin = site.operator.command("pool slurm --dir");
    Process::start(site.slurm.enter(twin.arg("the pool's $folder"))).finish().refuses("another pool runs in it");
    stop(pool);
    assert_eq!(site.fact(&id, "waiting"), "the pool slurm has stopped");

    let pool = site.pool("--cache-dir site.toml/cache");
    site.waits(&id, "ended before its worker came: cufo: cannot keep a cache in");
    stop(pool);
    site.returns_to_zero();

    let pool = site.pool("-- --hold");
    site.waits(&id, "the pool slurm is starting 1 worker; Slurm's reason for the wait is JobHeld");
    pool.signal(Signal::SIGKILL);
    drop(pool);
    let (held, pool) = (site.slurm.jobs("").concat(), site.pool(""));
    pool.says(&format!("found Slurm job {held}"));
    pool.says("the pool is starting 1 worker");
    site.user.cufo(&format!("cancel {id}")).exits(0);
    site.returns_to_zero();
    assert!(!stop(pool).stderr.contains("submitted"));
}

#[test]
fn a_worker_drains_on_slurms_signal_and_teaches_its_pool_what_cannot_run() {
    let site = Site::start();
    let _pool = site.pool("--max-workers 1 --idle 1s -- --hold");
    let impossible = site.user.submit("--device gpu hello.cuf");
    let (first, second) = (site.gated(""), site.gated(""));
    let release = || {
        eventually("a worker is submitted", || !site.slurm.jobs("--states=pending").is_empty());
        site.slurm.run(&format!("scontrol release {}", site.slurm.jobs("").concat())).exits(0);
    };
    release();
    let drained = site.running_in(&first);
    site.user.cufo(&format!("wait {impossible}")).exits(125).says("no worker has a GPU");

    site.slurm.run(&format!("scancel --batch --signal=USR1 {drained}")).exits(0);
    site.waits(&second, "the workers that can take the job are leaving");
    site.open_the_gate();
    release();
    site.user.cufo(&format!("wait {first} {second}")).exits(0);
    assert_eq!(site.fact(&first, "attempts"), "");
    assert_ne!(site.fact(&second, "worker"), format!("slurm-{drained}"));
}

#[test]
fn a_worker_without_a_pool_keeps_to_its_allocations_time_and_memory() {
    let site = Site::start();
    let mut sbatch = site.operator.program("sbatch");
    let worker = format!("exec '{}' worker --slurm --device cpu --reserve 1m", env!("CARGO_BIN_EXE_cufo"));
    Process::start(site.slurm.enter(sbatch.args(["--time=10", "--mem=1G", "--wrap", &worker]))).finish().exits(0);
    eventually("the worker is known", || site.user.cufo("workers").stdout.contains("idle"));
    site.user.write(
        "big.f90",
        program("real, allocatable :: a(:)\nallocate (a(250000000))\na = 1\ncall sleep(200)\nprint *, sum(a)"),
    );
    site.user.cufo("run big.f90").refuses("the job's time limit is 600 s, and no worker that can take it has time for");
    site.user.cufo("run --timeout 300 big.f90").exits(125).says("768");
}

#[test]
fn srun_needs_no_service_and_gives_no_gpu_that_was_not_granted() {
    let (slurm, user) = (Slurm::start(), User::alone());
    user.write("a.cuf", program("print '(a)', 'hello'\nstop 3, quiet=.true."));
    slurm.srun(&user, "--gres=gpu:1", "run a.cuf").exits(3).prints("hello\n");
    slurm.srun(&user, "", "run --device gpu a.cuf").exits(125).says("Slurm granted this job none");
    assert!(!slurm.srun(&user, "--gres=gpu:1", "doctor").stdout.contains("Slurm granted this job none"));
    assert!(slurm.srun(&user, "", "doctor").stdout.contains("Slurm granted this job none"));

    let worker = "worker --slurm --server http://127.0.0.1:0";
    slurm.srun(&user, "--time=3", worker).exits(125).says("a wall time of 3m leaves none for a job");
    Process::start(slurm.enter(&mut user.command(worker))).finish().refuses("--slurm is for a worker in a Slurm job");
}
