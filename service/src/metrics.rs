//! What the service measures. Workers open no port, so their part comes from the results that they report.

use std::time::Duration;

use cufo_proto::v1::{JobResult, Stage, WorkerState};
use opentelemetry::{
    KeyValue,
    metrics::{Counter, Gauge, Histogram},
};
use tokio::time::Instant;

use crate::{Service, error::Result};

const SECONDS: [f64; 15] = [0.001, 0.005, 0.02, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 10., 30., 120., 600., 3600., 21600.];

pub struct Metrics {
    queued: Gauge<u64>,
    running: Gauge<u64>,
    workers: Gauge<u64>,
    wanted: Gauge<u64>,
    wait: Histogram<f64>,
    claim: Histogram<f64>,
    stages: Histogram<f64>,
    finished: Counter<u64>,
    restarts: Counter<u64>,
    lookups: Counter<u64>,
    gpu_held: Counter<f64>,
    gpu_busy: Counter<f64>,
}

fn tenant(name: &str) -> KeyValue {
    KeyValue::new("tenant", name.to_owned())
}

/// An attribute from the name of an enum's value.
fn named(key: &'static str, value: &str, prefix: &str) -> KeyValue {
    KeyValue::new(key, value.trim_start_matches(prefix).to_lowercase())
}

impl Metrics {
    pub fn new() -> Self {
        let meter = opentelemetry::global::meter("cufo");
        let gauge = |name, about| meter.u64_gauge(name).with_description(about).build();
        let counter = |name, about| meter.u64_counter(name).with_description(about).build();
        let seconds = |name, about| meter.f64_counter(name).with_description(about).with_unit("s").build();
        let histogram = |name, about| {
            meter.f64_histogram(name).with_description(about).with_unit("s").with_boundaries(SECONDS.into()).build()
        };
        Self {
            queued: gauge("cufo.queue.depth", "Jobs that wait for a worker"),
            running: gauge("cufo.jobs.running", "Jobs that a worker holds"),
            workers: gauge("cufo.workers", "Workers that the service knows of"),
            wanted: gauge("cufo.workers.wanted", "Jobs that run, and those that wait only for a worker"),
            wait: histogram("cufo.queue.wait", "From a job's submission until a worker first takes it"),
            claim: histogram("cufo.queue.claim", "What it takes to choose a job and lease it"),
            stages: histogram("cufo.stage.duration", "The stages of finished jobs"),
            finished: counter("cufo.jobs.finished", "Jobs that have ended"),
            restarts: counter("cufo.jobs.restarts", "Attempts that were lost or given back"),
            lookups: counter("cufo.cache.lookups", "Looks into a cache"),
            gpu_held: seconds("cufo.gpu.held", "How long programs ran on GPUs"),
            gpu_busy: seconds("cufo.gpu.busy", "How long their kernels ran"),
        }
    }

    pub fn claimed(&self, name: &str, first_wait: Option<Duration>, claim: Duration) {
        self.claim.record(claim.as_secs_f64(), &[]);
        first_wait.into_iter().for_each(|wait| self.wait.record(wait.as_secs_f64(), &[tenant(name)]));
    }

    pub fn restarted(&self) {
        self.restarts.add(1, &[]);
    }

    pub fn looked_up(&self, cache: &'static str, is_hit: bool, count: u64) {
        let result = KeyValue::new("result", if is_hit { "hit" } else { "miss" });
        self.lookups.add(count, &[KeyValue::new("cache", cache), result]);
    }

    pub fn finished(&self, name: &str, result: &JobResult) {
        self.finished.add(1, &[tenant(name), named("outcome", result.outcome().as_str_name(), "OUTCOME_")]);
        for time in &result.stages {
            self.stages.record(time.seconds, &[named("stage", time.stage().as_str_name(), "STAGE_")]);
        }
        let JobResult { build_cache, device_cache, host_cache, module_cache, .. } = *result;
        let caches =
            [("builds", build_cache), ("device", device_cache), ("host", host_cache), ("modules", module_cache)];
        for (cache, used) in caches.into_iter().filter_map(|(cache, used)| Some((cache, used?))) {
            self.looked_up(cache, true, used.hits.into());
            self.looked_up(cache, false, used.misses.into());
        }
        if result.device.as_ref().is_some_and(|device| !device.emulated) {
            let held: f64 = result.stages.iter().filter(|it| it.stage() == Stage::Run).map(|it| it.seconds).sum();
            // A program can forge its kernels' times.
            let sites = result.timings.iter().flat_map(|timings| &timings.launch_sites);
            let busy = sites.map(|site| site.total_seconds).sum::<f64>().min(held).max(0.0);
            self.gpu_held.add(held, &[tenant(name)]);
            self.gpu_busy.add(busy, &[tenant(name)]);
        }
    }
}

impl Service {
    /// These are the same on every replica.
    pub async fn read_gauges(&self) -> Result<()> {
        let tenants = self.database.list_tenants().await?;
        for (device, count) in ["gpu", "cpu"].into_iter().zip(self.workers_wanted(&tenants).await?) {
            self.metrics.wanted.record(count, &[KeyValue::new("device", device)]);
        }
        for own in tenants {
            self.metrics.queued.record(own.queued_jobs, &[tenant(&own.name)]);
            self.metrics.running.record(own.running_jobs, &[tenant(&own.name)]);
        }
        let fleet = self.fleet_since(Instant::now()).await?;
        for state in (1..).map_while(|number| WorkerState::try_from(number).ok()) {
            let count = fleet.workers().filter(|worker| worker.state() == state).count();
            self.metrics.workers.record(count as u64, &[named("state", state.as_str_name(), "WORKER_STATE_")]);
        }
        Ok(())
    }
}
