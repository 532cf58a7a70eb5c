//! How long a worker stays.

use std::time::Duration;

use tokio::time::Instant;

/// The default is for ever.
#[derive(Clone, Copy, Default)]
pub struct Term {
    /// It leaves after this long without a job.
    pub idle: Option<Duration>,
    /// When every program's time limit must have run out, and the longest that it takes even at first.
    pub end: Option<(Instant, Duration)>,
}

impl Term {
    pub(super) fn max_time_limit_seconds(&self) -> Option<u32> {
        let left = self.end.map(|(end, longest)| longest.min(end.saturating_duration_since(Instant::now())))?;
        Some(left.as_secs().try_into().unwrap_or(u32::MAX))
    }

    /// When a worker that is idle from now on leaves, and why.
    pub(super) fn departure(&self) -> Option<(Instant, &'static str)> {
        let idle = self.idle.map(|idle| (Instant::now() + idle, "no job came"));
        idle.into_iter().chain(self.end.map(|(end, _)| (end, "its time is up"))).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearer_bound_counts() {
        let (now, hours) = (Instant::now(), Duration::from_hours);
        let term = |left| Term { idle: Some(hours(2)), end: Some((now + hours(left), hours(2))) };
        assert_eq!([0, 3].map(|left| term(left).max_time_limit_seconds()), [Some(0), Some(7200)]);
        assert!((3000..=3600).contains(&term(1).max_time_limit_seconds().unwrap()));
        assert_eq!([1, 3].map(|left| term(left).departure().unwrap().1), ["its time is up", "no job came"]);
    }
}
