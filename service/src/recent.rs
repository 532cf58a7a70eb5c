//! A value from the database that many calls can share.

use std::sync::Arc;

use tokio::{sync::Mutex, time::Instant};

use crate::error::Result;

pub struct Recent<T>(Mutex<Option<(Instant, Arc<T>)>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Recent<T> {
    /// The value as it was at `since` or later. Callers that come together share one load.
    pub async fn get(&self, since: Instant, load: impl Future<Output = Result<T>>) -> Result<Arc<T>> {
        let mut latest = self.0.lock().await;
        if let Some((_, value)) = latest.as_ref().filter(|(loaded, _)| *loaded >= since) {
            return Ok(value.clone());
        }
        Ok(latest.insert((Instant::now(), Arc::new(load.await?))).1.clone())
    }
}
