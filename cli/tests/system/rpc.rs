//! A client and a worker at the level of the protocol, against a service that has no other workers.

use cufo_proto::{
    Channel,
    v1::{event::Kind, jobs_client::JobsClient, watch_job_response::Update, workers_client::WorkersClient, *},
};
use futures_util::TryStreamExt;
use tonic::{Code, Status};

use crate::support::Stack;

pub struct Rpc {
    pub stack: Stack,
    pub channel: Channel,
    workers_channel: Channel,
}

pub fn spec(name: &str) -> JobSpec {
    let source = File { name: name.into(), body: Some(file::Body::Contents("end".into())) };
    JobSpec { action: Action::Build.into(), sources: vec![source], ..JobSpec::default() }
}

pub fn offers(gpus: usize) -> Capabilities {
    let gpu_targets = if gpus > 0 { vec![80] } else { Vec::new() };
    let toolkit = Toolkit { version: "13.0".into(), targets: vec![80, 90], gpu_targets, has_nvcc: false };
    Capabilities {
        toolkits: vec![toolkit],
        gpus: vec![Device::default(); gpus],
        cpu_device: true,
        ..Capabilities::default()
    }
}

pub fn output(text: &'static str) -> Event {
    Kind::Output(Output { stream: Stream::StandardOutput.into(), data: text.into() }).into()
}

#[track_caller]
pub fn code<T: std::fmt::Debug>(answer: Result<T, Status>) -> Code {
    answer.unwrap_err().code()
}

impl Rpc {
    /// The service already knows a worker with two GPUs. A short lease also makes an empty `lease` call short.
    pub async fn start(lease_seconds: u32) -> Self {
        Self::with(Stack::start(&format!("--workers 0 --lease {lease_seconds}"))).await
    }

    pub async fn with(stack: Stack) -> Self {
        let [channel, workers_channel] = [&stack.admin_token, &stack.worker_token].map(|token| stack.channel(token));
        let rpc = Self { channel, workers_channel, stack };
        assert_eq!(rpc.lease("known", offers(2)).await, None);
        rpc
    }

    pub fn jobs(&self) -> JobsClient<Channel> {
        JobsClient::new(self.channel.clone())
    }

    pub fn workers(&self) -> WorkersClient<Channel> {
        WorkersClient::new(self.workers_channel.clone())
    }

    pub async fn submit(&self, request_id: &str, spec: JobSpec) -> Result<String, Status> {
        let request = SubmitJobRequest { request_id: request_id.into(), spec: Some(spec) };
        Ok(self.jobs().submit_job(request).await?.into_inner().id)
    }

    pub async fn lease(&self, worker: &str, offers: Capabilities) -> Option<Lease> {
        let request = LeaseJobRequest {
            worker_id: worker.into(),
            name: worker.into(),
            capabilities: Some(offers),
            ..Default::default()
        };
        self.workers().lease_job(request).await.unwrap().into_inner().assignment?.lease
    }

    /// A new job, and the lease on it.
    pub async fn hold(&self, spec: JobSpec) -> Lease {
        let id = self.submit("", spec).await.unwrap();
        let lease = self.lease("known", offers(2)).await.unwrap();
        assert_eq!((&lease.job_id, lease.attempt), (&id, 1));
        lease
    }

    pub async fn report(&self, lease: &Lease, offset: u64, events: Vec<Event>) -> Result<(), Status> {
        self.workers().report_events(ReportEventsRequest { lease: Some(lease.clone()), offset, events }).await.map(drop)
    }

    /// Tells whether the job is cancelled.
    pub async fn heartbeat(&self, lease: &Lease) -> Result<bool, Status> {
        Ok(self
            .workers()
            .heartbeat(HeartbeatRequest { lease: Some(lease.clone()), draining: false })
            .await?
            .into_inner()
            .cancelled)
    }

    /// The job's events to its end, each as its number and its text or outcome.
    pub async fn history(&self, id: &str, after_event: u64) -> Vec<String> {
        let request = WatchJobRequest { job_id: id.into(), after_event, ..WatchJobRequest::default() };
        let updates: Vec<_> = self.jobs().watch_job(request).await.unwrap().into_inner().try_collect().await.unwrap();
        let describe = |response: WatchJobResponse| match response.update? {
            Update::Event(Event { number, kind: Some(Kind::Output(output)), .. }) => {
                Some(format!("{number} {}", String::from_utf8_lossy(&output.data)))
            }
            Update::Event(Event { number, kind: Some(Kind::Finished(result)), .. }) => {
                Some(format!("{number} {:?}", result.outcome()))
            }
            Update::Event(Event { number, kind: Some(Kind::Restarted(_)), .. }) => Some(format!("{number} restarted")),
            Update::Event(other) => panic!("nobody sent {other:?}"),
            Update::WaitReason(_) | Update::QueuePosition(_) => None,
        };
        updates.into_iter().filter_map(describe).collect()
    }
}
