//! Builds the jobs at the head of the queue while this worker is busy with another.
//!
//! They stay queued, so their order holds and any worker that is free first gets them.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    convert::Infallible,
};

use cufo_proto::v1::{LeaseJobRequest, PreviewJobRequest, PreviewJobResponse};
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::sync::Notify;

use super::{Client, describe, persist};
use crate::Worker;

/// How many of the jobs that were built are remembered.
const MEMORY: usize = 64;

pub struct Ahead {
    most: usize,
    /// How many more it may begin before the job in hand ends.
    allowance: Cell<usize>,
    known: RefCell<VecDeque<String>>,
    changed: Notify,
}

impl Ahead {
    pub fn new(most: usize) -> Self {
        Self { most, allowance: Cell::new(0), known: RefCell::default(), changed: Notify::new() }
    }

    /// In a large fleet most such builds serve nobody, so a worker whose last ones did not begins only one.
    pub fn begin_job(&self, id: &str) {
        let mut known = self.known.borrow_mut();
        let is_of_use = known.is_empty() || known.iter().any(|own| own == id);
        known.retain(|own| own != id);
        self.allowance.set(if is_of_use { self.most } else { self.most.min(1) });
        self.changed.notify_one();
    }

    pub fn end_job(&self) {
        self.allowance.set(0);
    }

    pub async fn work(&self, worker: &Worker, client: &Client, own: &LeaseJobRequest) -> Infallible {
        let mut builds = FuturesUnordered::new();
        loop {
            let request = PreviewJobRequest {
                worker_id: own.worker_id.clone(),
                capabilities: own.capabilities.clone(),
                depth: self.most as u32,
                known_job_ids: self.known.borrow().iter().cloned().collect(),
            };
            let ask = persist(|| async { client.clone().preview_job(request.clone()).await });
            let answer = tokio::select! {
                answer = ask, if self.allowance.get() > 0 && builds.len() < self.most => answer,
                Some(()) = builds.next() => continue,
                () = self.changed.notified() => continue,
            };
            match answer {
                Ok(PreviewJobResponse { job_id, .. }) if job_id.is_empty() => {}
                Ok(PreviewJobResponse { job_id, tenant, spec }) => {
                    self.remember(&job_id);
                    builds.extend(spec.map(|spec| async move {
                        match worker.build_ahead(&tenant, &spec).await {
                            Ok(()) => tracing::info!(job = job_id, "built ahead"),
                            Err(reason) => tracing::info!(job = job_id, "not built ahead: {reason:#}"),
                        }
                    }));
                }
                Err(refusal) => {
                    tracing::debug!("cannot see the next job: {}", describe(&refusal));
                    self.allowance.set(0);
                }
            }
        }
    }

    fn remember(&self, id: &str) {
        self.allowance.set(self.allowance.get().saturating_sub(1));
        let mut known = self.known.borrow_mut();
        known.push_front(id.into());
        known.truncate(MEMORY);
    }
}
