//! When a kernel has been timed often enough.

use std::time::Duration;

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::Serialize;

use crate::args::CompareArgs;

const DEFAULT_MIN_RUNS: u32 = 5;
const DEFAULT_MAX_RUNS: u32 = 30;
/// Fewer runs say nothing about their spread.
pub const FEWEST_TO_SETTLE: usize = 3;
/// About what CUDA's events can tell apart.
const RESOLUTION_SECONDS: f64 = 1e-6;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    pub min_runs: usize,
    pub max_runs: usize,
    pub budget_seconds: f64,
    /// How well a median must be known.
    pub settle_percent: f64,
}

/// Why there were no more runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    Settled,
    MaxRuns,
    Budget,
    AllFailed,
    Cancelled,
    /// The worker or the server was lost, or the outputs could not be stored.
    Aborted,
}

impl Rule {
    pub fn new(args: &CompareArgs) -> Result<Self> {
        let min_runs = args.min_runs.unwrap_or(DEFAULT_MIN_RUNS.min(args.max_runs.unwrap_or(u32::MAX))) as usize;
        let max_runs = args.max_runs.map_or(min_runs.max(DEFAULT_MAX_RUNS as usize), |runs| runs as usize);
        ensure!(min_runs <= max_runs, "--min-runs {min_runs} is more than --max-runs {max_runs}");
        Ok(Self { min_runs, max_runs, budget_seconds: args.budget.as_secs_f64(), settle_percent: args.settle })
    }

    pub fn has_settled(&self, seconds: &[f64]) -> bool {
        seconds.len() >= FEWEST_TO_SETTLE && {
            let Quartiles { lower, median, upper } = Quartiles::of(seconds);
            // The notch of a box plot: half of a confidence interval of about 95% for the median.
            let uncertainty = 1.57 * (upper - lower) / (seconds.len() as f64).sqrt();
            uncertainty <= RESOLUTION_SECONDS.max(median * self.settle_percent / 100.0)
        }
    }

    /// Why no round should follow these, given the times of every kernel in every variant.
    pub fn ending(&self, rounds: usize, elapsed: Duration, all: impl IntoIterator<Item = Vec<f64>>) -> Option<Ending> {
        if rounds < self.min_runs {
            None
        } else if all.into_iter().all(|seconds| self.has_settled(&seconds)) {
            Some(Ending::Settled)
        } else if rounds >= self.max_runs {
            Some(Ending::MaxRuns)
        } else {
            (elapsed.as_secs_f64() >= self.budget_seconds).then_some(Ending::Budget)
        }
    }
}

pub struct Quartiles {
    pub lower: f64,
    pub median: f64,
    pub upper: f64,
}

impl Quartiles {
    /// Of at least one value.
    pub fn of(values: &[f64]) -> Self {
        let sorted = values.iter().copied().sorted_by(f64::total_cmp).collect_vec();
        let [lower, median, upper] = [0.25, 0.5, 0.75].map(|part| {
            let place = part * (sorted.len() - 1) as f64;
            let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
            below + (above - below) * place.fract()
        });
        Self { lower, median, upper }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULE: Rule = Rule { min_runs: 5, max_runs: 30, budget_seconds: 60.0, settle_percent: 2.0 };

    /// Times that are by turns `noise` below and above one second.
    fn noisy(runs: usize, noise: f64) -> Vec<f64> {
        [1.0 - noise, 1.0 + noise].into_iter().cycle().take(runs).collect()
    }

    fn ending(rounds: usize, seconds: u64, noises: &[f64]) -> Option<Ending> {
        RULE.ending(rounds, Duration::from_secs(seconds), noises.iter().map(|&noise| noisy(rounds, noise)))
    }

    #[test]
    fn quartiles_are_interpolated() {
        let Quartiles { lower, median, upper } = Quartiles::of(&[4.0, 1.0, 3.0, 2.0]);
        assert_eq!([lower, median, upper], [1.75, 2.5, 3.25]);
        assert_eq!(Quartiles::of(&[7.0]).upper, 7.0);
    }

    #[test]
    fn more_noise_takes_more_runs() {
        // 1.57 × 0.04 / √n falls to 0.02 at n = 9.9.
        assert!(!RULE.has_settled(&noisy(8, 0.02)) && RULE.has_settled(&noisy(10, 0.02)));
        assert!(!RULE.has_settled(&noisy(30, 0.04)) && RULE.has_settled(&noisy(40, 0.04)));
    }

    #[test]
    fn one_slow_run_does_not_matter_but_a_drift_does() {
        assert!(RULE.has_settled(&[9.0, 1.0, 1.01, 1.0, 0.99]));
        assert!(!RULE.has_settled(&[1.0, 1.05, 1.1, 1.15, 1.2]));
    }

    #[test]
    fn two_runs_never_settle_and_a_microsecond_is_close_enough() {
        assert!(!RULE.has_settled(&[1.0, 1.0]) && RULE.has_settled(&[1.0, 1.0, 1.0]));
        let brief = [3e-6, 4e-6, 3e-6, 4e-6, 5e-6];
        assert!(RULE.has_settled(&brief) && !RULE.has_settled(&brief.map(|seconds| seconds * 10.0)));
    }

    #[test]
    fn the_least_runs_are_always_made_and_then_every_kernel_must_settle() {
        assert_eq!(ending(4, 999, &[0.0]), None);
        assert_eq!(ending(5, 999, &[0.0, 0.001]), Some(Ending::Settled));
        assert_eq!(ending(5, 59, &[0.0, 0.2]), None);
        assert_eq!(ending(5, 60, &[0.0, 0.2]), Some(Ending::Budget));
        assert_eq!(ending(29, 59, &[0.2]), None);
        assert_eq!(ending(30, 59, &[0.2]), Some(Ending::MaxRuns));
    }
}
