//! What can be told of a pool's workers before they exist.

use crate::{
    Needs,
    v1::{ListTargetsResponse, Pool, WorkerState, WorkerStatus},
};

pub const MAX_POOL_OFFERS: usize = 8;

/// Whether one who takes time limits up to `longest`, or any, takes this one.
pub fn holds(longest: Option<u32>, time_limit: f64) -> bool {
    longest.is_none_or(|longest| time_limit <= longest.into())
}

impl Pool {
    /// One that knows nothing of its workers yet may do any job.
    pub fn may_meet(&self, needs: &Needs) -> bool {
        needs.worker_ids.is_empty() && (self.offers.is_empty() || needs.choose_toolkit(&self.offers).is_ok())
    }
}

impl ListTargetsResponse {
    /// The workers, and an absent one without an id for each kind that a pool could start.
    pub fn possible_workers(self) -> Vec<WorkerStatus> {
        let offers = self.pools.into_iter().flat_map(|pool| pool.offers);
        let absent = WorkerStatus { state: WorkerState::Absent.into(), ..WorkerStatus::default() };
        self.workers
            .into_iter()
            .chain(offers.map(|it| WorkerStatus { capabilities: Some(it), ..absent.clone() }))
            .collect()
    }
}
