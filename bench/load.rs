//! Loads a service through gRPC, with workers that compile nothing. docs/benchmarks.md has the method.

#[path = "../cli/tests/support/mod.rs"]
mod support;

use std::{
    cell::Cell,
    fs::{self, File},
    io::{self, Write},
    process::{ExitCode, Stdio},
    time::{Duration, Instant},
};

use cufo_proto::{
    Channel,
    v1::{event::Kind, jobs_client::JobsClient, watch_job_response::Update, workers_client::WorkersClient, *},
};
use futures_util::{StreamExt, future::join_all, stream};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use support::{Process, Stack, User, eventually};
use tonic::Streaming;

const CLIENTS: usize = 16;
const PERIOD: Duration = Duration::from_secs(10);
const MEGABYTE: f64 = 1e6;

/// The tests' usual one never syncs.
fn durable_stack(options: &str) -> Stack {
    Stack::start_as(User::alone(), &format!("--workers 0 {options}"), &[])
}

struct Client(JobsClient<Channel>);

impl Client {
    async fn submit(&self) -> String {
        let source =
            cufo_proto::v1::File { name: "a.cuf".into(), body: Some(file::Body::Contents(vec![b'!'; 1000].into())) };
        let spec = JobSpec { action: Action::Build.into(), sources: vec![source], ..JobSpec::default() };
        let request = SubmitJobRequest { request_id: uuid::Uuid::new_v4().to_string(), spec: Some(spec) };
        self.0.clone().submit_job(request).await.unwrap().into_inner().id
    }

    async fn watch(&self, job_id: String) -> Streaming<WatchJobResponse> {
        self.0.clone().watch_job(WatchJobRequest { job_id, ..Default::default() }).await.unwrap().into_inner()
    }
}

async fn await_result(mut updates: Streaming<WatchJobResponse>) {
    let mut last = None;
    while let Some(response) = updates.message().await.unwrap() {
        last = response.update;
    }
    assert!(matches!(last, Some(Update::Event(Event { kind: Some(Kind::Finished(_)), .. }))));
}

struct Worker(WorkersClient<Channel>, String);

impl Worker {
    async fn lease(&self) -> Option<Assignment> {
        let toolkit = Toolkit { version: "13.0".into(), targets: vec![90], ..Toolkit::default() };
        let capabilities = Some(Capabilities { toolkits: vec![toolkit], ..Capabilities::default() });
        let lease_key = uuid::Uuid::new_v4().to_string();
        let request = LeaseJobRequest { worker_id: self.1.clone(), capabilities, lease_key, ..Default::default() };
        self.0.clone().lease_job(request).await.unwrap().into_inner().assignment
    }

    /// One batch of output, and then the result.
    async fn finish(&self, assignment: Assignment) {
        let output = Kind::Output(Output { stream: Stream::StandardOutput.into(), data: "done\n".into() });
        for (offset, event) in (0..).zip([output.into(), JobResult::exited(0).into()]) {
            let request = ReportEventsRequest { lease: assignment.lease.clone(), offset, events: vec![event] };
            self.0.clone().report_events(request).await.unwrap();
        }
    }
}

/// A service of its own, which knows of a worker.
struct Bench(Stack);

impl Bench {
    async fn start() -> Self {
        let bench = Self(durable_stack("--max-call-rate 1000000"));
        assert!(bench.worker(0).lease().await.is_none());
        bench
    }

    fn client(&self, token: &str) -> Client {
        Client(JobsClient::new(self.0.channel(token)))
    }

    fn worker(&self, number: usize) -> Worker {
        Worker(WorkersClient::new(self.0.channel(&self.0.worker_token)), number.to_string())
    }

    /// The median milliseconds of a whole `LeaseJob`, which also records the worker and reads the job's spec.
    async fn claim_time(&self) -> f64 {
        let (worker, mut times) = (self.worker(0), Vec::new());
        for _ in 0..500 {
            let began = Instant::now();
            let assignment = worker.lease().await.unwrap();
            times.push(began.elapsed());
            worker.finish(assignment).await;
        }
        times.sort();
        times[times.len() / 2].as_secs_f64() * 1e3
    }
}

fn peak_bytes(process: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0)
}

/// Prints a row of the table, and passes on whether it met its bar.
fn row(what: &str, figure: String, peer: String, is_met: bool) -> bool {
    println!("| {what} | {figure} | {peer} | {} |", if is_met { "met" } else { "MISSED" });
    is_met
}

async fn lives() -> bool {
    let (bench, lives) = (Bench::start().await, Cell::new(0));
    let tokens = ["a", "b", "c", "d"].map(|tenant| bench.0.token(&format!("--tenant {tenant}")));
    let clients = (0..CLIENTS).map(|number| bench.client(&tokens[number % tokens.len()])).map(async |client| {
        loop {
            await_result(client.watch(client.submit().await).await).await;
            lives.set(lives.get() + 1);
        }
    });
    let workers = (0..CLIENTS).map(|number| bench.worker(number)).map(async |worker| {
        loop {
            if let Some(assignment) = worker.lease().await {
                worker.finish(assignment).await;
            }
        }
    });
    tokio::time::timeout(PERIOD, async { tokio::join!(join_all(clients), join_all(workers)) }).await.unwrap_err();
    let rate = f64::from(lives.get()) / PERIOD.as_secs_f64();

    bench.0.sql("CREATE TABLE plain (id bigserial PRIMARY KEY)");
    let mut pgbench = bench.0.operator.write("insert.sql", "INSERT INTO plain DEFAULT VALUES").program("pgbench");
    pgbench.args([
        "-n",
        "-M",
        "prepared",
        "-T",
        "3",
        "-f",
        "insert.sql",
        "-c",
        &CLIENTS.to_string(),
        &bench.0.database_url("postgres"),
    ]);
    let printed = Process::start(&mut pgbench).finish().exits(0).stdout;
    let commits: f64 = printed.split_once("tps = ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    let peer = format!("pgbench commits {commits:.0} rows a second, so a life costs {:.0} of those", commits / rate);
    row("Job lives a second", format!("{rate:.0}"), peer, rate >= 300.0)
}

async fn claims() -> bool {
    let bench = Bench::start().await;
    let first = bench.client(&bench.0.admin_token).submit().await;
    // Copies of one real job, for ten tenants. Every other one has finished.
    let fill = |count: u32| {
        bench.0.sql(&format!(
            "INSERT INTO tenants (name) SELECT generate_series(0, 9) ON CONFLICT DO NOTHING;
             WITH made AS (
                 INSERT INTO jobs (id, tenant, needs, summary, traceparent, state, finished_at, outcome, exit_status)
                 SELECT left(md5(random()::text), 16), n / 2 % 10, needs, summary, traceparent,
                        (CASE WHEN is_done THEN 'finished' ELSE 'queued' END)::job_state, CASE WHEN is_done THEN now() END,
                        CASE WHEN is_done THEN 1 END, CASE WHEN is_done THEN 0 END
                 FROM jobs, generate_series(1, {count}) AS n, LATERAL (SELECT n % 2 = 0 AS is_done) AS kind
                 WHERE id = '{first}' RETURNING id, state)
             INSERT INTO job_specs SELECT id, '' FROM made WHERE state = 'queued'"
        ));
        bench.0.sql("VACUUM ANALYZE");
        bench.0.sql("CHECKPOINT");
    };
    fill(2000);
    let few = bench.claim_time().await;
    fill(1_000_000);
    let many = bench.claim_time().await;
    row("A claim among a million jobs", format!("{many:.2} ms"), format!("{few:.2} ms among 2,000"), many < 2.0)
}

async fn watchers() -> bool {
    let bench = Bench::start().await;
    let before = peak_bytes(bench.0.process.id()).unwrap() / MEGABYTE;
    let open = async |_| {
        let client = bench.client(&bench.0.admin_token);
        (client.watch(client.submit().await).await, client)
    };
    let (streams, _clients): (Vec<_>, Vec<_>) = stream::iter(0..1000).map(open).buffered(CLIENTS).unzip().await;
    let worker = bench.worker(0);
    for _ in &streams {
        worker.finish(worker.lease().await.unwrap()).await;
    }
    join_all(streams.into_iter().map(await_result)).await;
    let peak = peak_bytes(bench.0.process.id()).unwrap() / MEGABYTE;
    row(
        "The service's peak memory with 1,000 watchers",
        format!("{peak:.0} MB"),
        format!("{before:.0} MB with none"),
        peak < 200.0,
    )
}

async fn fairness() -> bool {
    let bench = Bench::start().await;
    let [busy, modest] = ["busy", "modest"].map(|tenant| bench.client(&bench.0.token(&format!("--tenant {tenant}"))));
    stream::iter(0..10_001).map(|_| busy.submit()).buffer_unordered(CLIENTS).count().await;
    let worker = bench.worker(0);
    let running = worker.lease().await.unwrap();
    let (id, mut ahead) = (modest.submit().await, 0);
    worker.finish(running).await;
    while let Some(assignment) = worker.lease().await.filter(|it| it.lease.as_ref().unwrap().job_id != id) {
        worker.finish(assignment).await;
        ahead += 1;
    }
    row(
        "Jobs that start before another tenant's one",
        ahead.to_string(),
        "10,000 were queued before it".into(),
        ahead == 0,
    )
}

/// The peak megabytes of the client, the service and a real worker, when so many go in, and come out twice: as a file
/// and as standard output.
fn passage(megabytes: usize) -> [f64; 3] {
    let stack = durable_stack("");
    let (user, node): (User, _) = (stack.user(), stack.node());
    let worker = node.start("worker --device cpu");
    eventually("the worker is known", || user.cufo("workers").stdout.contains("idle"));
    let (mut input, mut block) = (File::create(user.path("in")).unwrap(), vec![0; 1_000_000]);
    for _ in 0..megabytes {
        fastrand::fill(&mut block);
        input.write_all(&block).unwrap();
    }
    user.write(
        "a.f90",
        "call execute_command_line('cat in in | tail -c +2 | head -c $(stat -c %s in) | tee out')\nend",
    );
    let printed = Stdio::from(File::create(user.path("printed")).unwrap());
    let mut run = user.command("run a.f90 --data in").stdout(printed).stderr(Stdio::null()).spawn().unwrap();
    let mut client = 0.0;
    eventually("the job ends", || {
        client = peak_bytes(run.id()).unwrap_or(client);
        run.try_wait().unwrap().inspect(|status| assert!(status.success())).is_some()
    });
    let mut expected = fs::read(user.path("in")).unwrap();
    expected.rotate_left(1);
    assert!(["out", "printed"].iter().all(|name| fs::read(user.path(name)).unwrap() == expected));
    [client, peak_bytes(stack.process.id()).unwrap(), peak_bytes(worker.id()).unwrap()].map(|bytes| bytes / MEGABYTE)
}

/// At the service's defaults, and just after a lease began, which is the worst moment.
async fn death() -> bool {
    let bench = Bench::start().await;
    let id = bench.client(&bench.0.admin_token).submit().await;
    bench.worker(0).lease().await.unwrap();
    let (died, heir) = (Instant::now(), bench.worker(1));
    while heir.lease().await.and_then(|it| it.lease).is_none_or(|lease| lease.job_id != id) {}
    let seconds = died.elapsed().as_secs_f64();
    row(
        "From a worker's last word until another has its job",
        format!("{seconds:.1} s"),
        "A lease is 10 s".into(),
        seconds < 15.0,
    )
}

fn flat_memory() -> bool {
    let [small, large] = [20, 200].map(passage);
    let shown = |peaks: [f64; 3]| format!("{:.0}, {:.0}, {:.0} MB", peaks[0], peaks[1], peaks[2]);
    let is_flat = small.iter().zip(large).all(|(small, large)| large < small + 45.0);
    row(
        "Peak memory of client, service and worker, for 200 MB in and out",
        shown(large),
        format!("{} for 20 MB", shown(small)),
        is_flat,
    )
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<ExitCode> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most.min(1 << 16), most)?;
    let names: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let skips = |name: &str| !names.is_empty() && !names.iter().any(|wanted| wanted == name);
    println!("| Measure | Figure | Beside it | Bar |\n|---|---|---|---|");
    let met = [
        skips("lives") || lives().await,
        skips("claims") || claims().await,
        skips("watchers") || watchers().await,
        skips("fairness") || fairness().await,
        skips("death") || death().await,
        skips("memory") || flat_memory(),
    ];
    Ok(if met.iter().all(|&is_met| is_met) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
