//! Real jobs on two replicas and three workers, while those and PostgreSQL are killed in a seeded order.
//!
//! `CHAOS=JOBS,KILLS,SEED` sets its size; `make chaos` runs it in full.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use cufo_proto::{
    Channel, is_transient,
    v1::{event::Kind, jobs_client::JobsClient, watch_job_response::Update, *},
};
use futures_util::{StreamExt, stream};
use itertools::Itertools;
use nix::sys::signal::Signal;
use tokio::runtime::Runtime;
use tonic::Status;

use crate::support::{DEADLINE, Process, Stack, User, channel, eventually};

/// With enough attempts that no run of bad luck ends a job, so that each must give its answer.
const SETTINGS: &str = "--lease 4 --max-attempts 1000";
const JOBS_AT_ONCE: usize = 12;
const PROGRAM: &str = "read *, n\ndo i = 1, 3\nprint '(i0)', n * i\nflush (6)\nend do\nend";

type Replicas = [JobsClient<Channel>; 2];

/// Calls one replica after the other, until one answers.
async fn persist<T>(
    replicas: &Replicas,
    first: usize,
    mut call: impl AsyncFnMut(JobsClient<Channel>) -> Result<T, Status>,
) -> T {
    let attempts = async {
        for turn in first.. {
            match call(replicas[turn % 2].clone()).await {
                Ok(answer) => return answer,
                Err(status) => assert!(is_transient(&status), "{status:?}"),
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        unreachable!()
    };
    tokio::time::timeout(DEADLINE, attempts).await.expect("the job does not end")
}

async fn watch(replicas: &Replicas, first: usize, job_id: &str) -> Vec<Event> {
    let mut events = Vec::<Event>::new();
    persist(replicas, first, async |mut client| {
        let after_event = events.last().map_or(0, |event| event.number);
        let mut updates =
            client.watch_job(WatchJobRequest { job_id: job_id.into(), after_event, ..Default::default() }).await?;
        while let Some(response) = updates.get_mut().message().await? {
            if let Some(Update::Event(event)) = response.update {
                events.push(event);
            }
        }
        let has_ended = matches!(events.last(), Some(Event { kind: Some(Kind::Finished(_)), .. }));
        if has_ended { Ok(()) } else { Err(Status::unavailable("the stream ended early")) }
    })
    .await;
    events
}

/// Submits a job, and follows it with two watchers. Gives its id and what they saw.
async fn live(replicas: &Replicas, number: usize) -> (String, Vec<Event>) {
    let file = |name: &str, text: String| File { name: name.into(), body: Some(file::Body::Contents(text.into())) };
    let standard_input = Some(file("", format!("{number}\n")));
    let run = Some(RunOptions { device: DeviceKind::Cpu.into(), standard_input, ..RunOptions::default() });
    let spec =
        JobSpec { action: Action::Run.into(), sources: vec![file("a.f90", PROGRAM.into())], run, ..JobSpec::default() };
    let request = SubmitJobRequest { request_id: number.to_string(), spec: Some(spec) };
    let id =
        persist(replicas, number, async |mut client| client.submit_job(request.clone()).await).await.into_inner().id;
    let (events, others) = tokio::join!(watch(replicas, 0, &id), watch(replicas, 1, &id));

    assert_eq!(events, others);
    assert!(events.iter().map(|event| event.number).eq(1..=events.len() as u64), "{events:#?}");
    let (mut attempt, mut output, mut results) = (1, Vec::new(), Vec::new());
    for event in &events {
        match event.kind.as_ref().unwrap() {
            Kind::Restarted(_) => (attempt, output) = (attempt + 1, Vec::new()),
            Kind::Output(piece) => output.extend(&piece.data),
            Kind::Finished(result) => results.push(result.outcome()),
            _ => {}
        }
        assert_eq!(event.attempt, attempt, "{events:#?}");
    }
    let expected = (1..=3).map(|factor| format!("{}\n", number * factor)).join("");
    assert_eq!((results, String::from_utf8(output).unwrap()), (vec![Outcome::Succeeded], expected), "{events:#?}");
    (id, events)
}

#[test]
fn every_accepted_job_ends_once_and_every_watcher_sees_each_event_once_in_order() {
    let size = std::env::var("CHAOS").unwrap_or("40,9,1".into());
    let (jobs, kills, seed) = size.split(',').map(|word| word.parse::<usize>().unwrap()).collect_tuple().unwrap();
    let start_database = |operator| Stack::start_as(operator, &format!("--workers 0 {SETTINGS}"), &[]);
    let mut database = start_database(User::alone());
    let listen = |address: &str| format!("--listen {} {SETTINGS}", address.trim_start_matches("http://"));
    let (mut services, urls): (Vec<_>, Vec<_>) = (0..2).map(|_| database.replica(&listen("127.0.0.1:0"))).unzip();
    let nodes = (0..3).map(|index| User::of(&urls[index % 2]).with_token(&database.worker_token)).collect_vec();
    let mut workers = nodes.iter().map(|node| node.start("worker --device cpu")).collect_vec();
    eventually("a worker is known", || database.user().cufo("workers").stdout.contains("idle"));

    let (runtime, ended) = (Runtime::new().unwrap(), Arc::new(AtomicUsize::new(0)));
    let _inside = runtime.enter();
    let token = database.token("--tenant lab");
    let replicas = [0, 1].map(|index| JobsClient::new(channel(&urls[index], Some(&token))));
    let lives = std::thread::scope(|scope| {
        let clients = scope.spawn(|| {
            let lives = stream::iter(0..jobs).map(|number| live(&replicas, number)).buffer_unordered(JOBS_AT_ONCE);
            runtime.block_on(lives.inspect(|_| _ = ended.fetch_add(1, Ordering::Relaxed)).collect::<Vec<_>>())
        });
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let mut victims = (0..kills).map(|turn| turn % 3).collect_vec();
        random.shuffle(&mut victims);
        let kill = |process: &Process| process.signal(Signal::SIGKILL);
        for (turn, victim) in victims.into_iter().enumerate() {
            // Spread over the jobs, so that all fall while there is work.
            let due = (turn + 1) * jobs.saturating_sub(JOBS_AT_ONCE / 2) / (kills + 1);
            eventually("more jobs end", || ended.load(Ordering::Relaxed) >= due || clients.is_finished());
            match victim {
                0 => {
                    let index = random.usize(..workers.len());
                    kill(&workers[index]);
                    workers[index] = nodes[index].start("worker --device cpu");
                }
                1 => {
                    let index = random.usize(..2);
                    kill(&services[index]);
                    services.remove(index).finish();
                    services.insert(index, database.replica(&listen(&urls[index])).0);
                }
                _ => database = start_database(database.crash_database()),
            }
        }
        (clients.join().unwrap(), database)
    });
    let (lives, database) = lives;

    // What the watchers saw is what is stored, also after the crashes that came later.
    assert_eq!(
        database.sql("SELECT count(*), count(*) FILTER (WHERE state = 'finished') FROM jobs"),
        format!("{jobs}|{jobs}")
    );
    for (id, events) in &lives {
        assert_eq!(runtime.block_on(watch(&replicas, 0, id)), *events);
    }
    let restarts =
        lives.iter().flat_map(|(_, events)| events).filter(|it| matches!(it.kind, Some(Kind::Restarted(_)))).count();
    println!("{jobs} jobs, {kills} kills, {restarts} restarts");
    // A third of the kills hit a worker, and cost one job at most. Were outages to cost jobs, each would cost up to three.
    assert!((1..kills).contains(&restarts));
    // Before the database, so that they need not wait for it.
    drop((workers, services));
}
