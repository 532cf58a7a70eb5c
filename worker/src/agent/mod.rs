//! Takes jobs from a service, one at a time.

mod ahead;
mod input;
mod lease;
mod outbox;
mod store;
mod term;

use std::time::Duration;

use ahead::Ahead;
use anyhow::{Result, anyhow};
use cufo_proto::{
    Access, Channel, MAX_MESSAGE_BYTES, is_transient, root_cause,
    v1::{LeaseJobRequest, LeaveRequest, workers_client::WorkersClient},
};
use futures_util::future::OptionFuture;
pub use term::Term;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tonic::{Response, Status};
use uuid::Uuid;

use crate::{Worker, folder::scratch, toolchain::health};

type Client = WorkersClient<Channel>;

/// How long a stopping worker tries to tell the service about it.
const FAREWELL: Duration = Duration::from_secs(3);
/// How often a GPU that has gone bad is tried again.
const RETRIAL: Duration = Duration::from_secs(10);
/// How long past its time a worker waits for an answer, which may bring a job.
const OVERSTAY: Duration = Duration::from_secs(30);

/// The two ways to ask a worker to stop.
#[derive(Clone)]
pub struct Stops {
    /// After the job in hand.
    pub drain: CancellationToken,
    /// Giving that job back. It implies the other.
    pub now: CancellationToken,
    /// The signal behind `now` also goes to the job's processes, and may reach them first.
    pub reach_jobs: bool,
}

impl Stops {
    pub fn new(now: CancellationToken) -> Self {
        Self { drain: now.child_token(), now, reach_jobs: false }
    }
}

/// Works until it is asked to stop, or its term ends. An absent service is waited for.
/// While it does one job, it builds up to `ahead` of those that are queued.
pub async fn work(worker: &Worker, server: &Access, name: &str, ahead: usize, term: Term, stops: &Stops) -> Result<()> {
    let client =
        Client::new(server.connect().map_err(|error| anyhow!(error))?).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let request = LeaseJobRequest {
        worker_id: Uuid::new_v4().to_string(),
        name: name.into(),
        capabilities: Some(worker.toolchain.capabilities()),
        wants_sources: true,
        ..LeaseJobRequest::default()
    };
    scratch::remove_abandoned();
    let ahead = Ahead::new(ahead);
    tokio::select! {
        left = take_jobs(worker, &client, request.clone(), &ahead, term, stops) => {
            left.map_err(|status| anyhow!("{} refuses this worker: {}", server.url, describe(&status)))
        }
        Some(never) = stops.drain.run_until_cancelled(ahead.work(worker, &client, &request)) => match never {},
    }
}

async fn take_jobs(
    worker: &Worker,
    client: &Client,
    mut request: LeaseJobRequest,
    ahead: &Ahead,
    term: Term,
    stops: &Stops,
) -> Result<(), Status> {
    let (mut tried, mut departure) = (Instant::now(), term.departure());
    loop {
        request.lease_key = Uuid::new_v4().to_string();
        let ask = persist(|| async {
            let max_time_limit_seconds = term.max_time_limit_seconds();
            client.clone().lease_job(LeaseJobRequest { max_time_limit_seconds, ..request.clone() }).await
        });
        let answer = tokio::select! {
            biased;
            () = stops.drain.cancelled() => break,
            answer = ask => answer,
            Some(()) = OptionFuture::from(departure.map(|(time, _)| sleep_until(time + OVERSTAY))) => {
                tracing::warn!("leaving, since the service does not answer");
                break;
            }
        };
        let fault = match answer?.assignment {
            Some(assignment) => {
                ahead.begin_job(assignment.lease.as_ref().map_or("", |lease| &lease.job_id));
                let fault = lease::hold(worker, client, assignment, stops).await;
                ahead.end_job();
                worker.ready_a_helper().await;
                departure = term.departure();
                fault
            }
            None if let Some((_, reason)) = departure.filter(|(time, _)| *time <= Instant::now()) => {
                tracing::info!("leaving, since {reason}");
                break;
            }
            None if request.fault.is_empty() || tried.elapsed() < RETRIAL => continue,
            None => stops.drain.run_until_cancelled(health::gpu_fault()).await.flatten(),
        };
        match &fault {
            Some(fault) if *fault != request.fault => tracing::error!("taking no jobs: {fault}"),
            None if !request.fault.is_empty() => tracing::info!("the GPUs work again"),
            _ => {}
        }
        (request.fault, tried) = (fault.unwrap_or_default(), Instant::now());
    }
    let farewell = LeaveRequest { worker_id: request.worker_id, lease_key: request.lease_key };
    timeout(FAREWELL, client.clone().leave(farewell)).await.ok();
    Ok(())
}

/// Repeats a call for as long as the service is out of reach.
async fn persist<T, Call>(call: impl Fn() -> Call) -> Result<T, Status>
where
    Call: Future<Output = Result<Response<T>, Status>>,
{
    const FIRST_PAUSE: Duration = Duration::from_millis(50);
    let mut pause = FIRST_PAUSE;
    loop {
        match call().await {
            Err(status) if is_transient(&status) => {
                if pause == FIRST_PAUSE {
                    tracing::warn!("cannot reach the service, and will keep trying: {}", root_cause(&status));
                }
                sleep(pause).await;
                pause = Duration::from_secs(1).min(2 * pause);
            }
            answer => return answer.map(Response::into_inner),
        }
    }
}

fn describe(status: &Status) -> &str {
    if status.message().is_empty() { status.code().description() } else { status.message() }
}
