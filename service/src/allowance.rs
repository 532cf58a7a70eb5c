//! How much of this replica one tenant may take.

use std::{collections::HashMap, num::NonZero, sync::Arc, time::Duration};

use cufo_proto::v1::Limits;
use governor::{DefaultDirectRateLimiter, Quota};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};

use crate::{
    Service,
    error::{Error, Result},
    files,
    recent::Recent,
};

const BURST_SECONDS: NonZero<u32> = NonZero::new(10).unwrap();

#[derive(Default)]
pub struct Allowances(Mutex<HashMap<String, Arc<Allowance>>>);

pub struct Allowance {
    calls: DefaultDirectRateLimiter,
    open: Arc<Semaphore>,
    unused_bytes: Recent<u64>,
}

impl Allowance {
    fn new(limits: &Limits) -> Self {
        let rate = NonZero::new(limits.max_calls_per_second).unwrap_or(NonZero::<u32>::MIN);
        Self {
            calls: DefaultDirectRateLimiter::direct(
                Quota::per_second(rate).allow_burst(rate.saturating_mul(BURST_SECONDS)),
            ),
            open: Arc::new(Semaphore::new(limits.max_open_calls as usize)),
            unused_bytes: Recent::default(),
        }
    }

    /// Gives a call its place among the open ones.
    pub fn enter(&self, limits: &Limits) -> Result<OwnedSemaphorePermit> {
        let over =
            |limit: u32, what: &str| Error::OverLimit(format!("this tenant is over its limit of {limit} {what}"));
        self.calls.check().map_err(|_| over(limits.max_calls_per_second, "calls a second"))?;
        self.open.clone().try_acquire_owned().map_err(|_| over(limits.max_open_calls, "calls at once"))
    }
}

impl Service {
    pub fn allowance(&self, tenant: &str) -> Arc<Allowance> {
        let new = || Arc::new(Allowance::new(&self.config.limits));
        self.allowances.0.lock().entry(tenant.into()).or_insert_with(new).clone()
    }

    /// It goes by a count that may be a second old, and is taken again before a refusal.
    pub async fn allow_upload(&self, tenant: &str) -> Result<()> {
        let (allowance, limit) = (self.allowance(tenant), self.config.limits.max_unused_upload_bytes);
        for age in [Duration::from_secs(1), Duration::ZERO] {
            let load = files::unused_bytes(&self.pool, tenant);
            if *allowance.unused_bytes.get(Instant::now() - age, load).await? < limit {
                return Ok(());
            }
        }
        Err(Error::OverLimit(format!(
            "this tenant has reached its limit of {limit} bytes of uploads that no job names; each goes after a day"
        )))
    }
}
