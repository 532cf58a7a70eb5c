//! Which launches of a statement to time, when its kernel is so short that the events would slow the program.

/// So many of a statement's launches are timed, whatever they take.
const ALWAYS_TIMED: u64 = 100;
const SHORT_NS: u64 = 100_000;
/// Up to here the events still cost 1% of a launch that is waited for. A wrong guess costs more, too, so such launches
/// are sampled only while so many in a row have had one size, and one time to within a twentieth.
const MEDIUM_NS: u64 = 1_000_000;
const STEADY_RUN: u64 = 16;
/// The launches between two samples take at most about this long, and are at most so many.
const MOST_GAP_NS: u64 = 4_000_000;
const MOST_GAP: u64 = 1024;

#[derive(Default)]
pub struct Sampler {
    timed: u64,
    skipped: u64,
    to_skip: u64,
    random: u64,
    /// The most threads of a launch that was short. One with over twice as many is no part of the sample.
    short_threads: u64,
    /// A running mean.
    recent_ns: u64,
    run: Run,
    /// Of the samples that have been read: their gaps, and their times weighted by those.
    gaps: u64,
    gaps_ns: u128,
}

/// The latest samples that were like the first of them.
#[derive(Default)]
struct Run {
    threads: u64,
    nanoseconds: u64,
    length: u64,
}

impl Sampler {
    fn is_steady(&self, threads: u64) -> bool {
        self.run.length >= STEADY_RUN && self.run.threads == threads && self.run.nanoseconds < MEDIUM_NS
    }

    fn covers(&self, threads: u64) -> bool {
        threads <= self.short_threads.saturating_mul(2) || self.is_steady(threads)
    }

    /// `None` if a launch is not to be timed, and otherwise how many after it will not be.
    pub fn choose(&mut self, threads: u64) -> Option<u64> {
        if self.covers(threads) && self.to_skip > 0 {
            self.to_skip -= 1;
            self.skipped += 1;
            return None;
        }
        self.timed += 1;
        let is_short = self.covers(threads) && self.recent_ns < SHORT_NS;
        if self.timed < ALWAYS_TIMED || !(is_short || self.is_steady(threads)) {
            return Some(0);
        }
        // No sample stands for more than an eighth of the launches, and no pattern can hide in gaps that are random.
        let most = ((self.timed + self.skipped) / 8).min(MOST_GAP_NS / self.recent_ns.max(1)).min(MOST_GAP);
        // Knuth's linear congruential generator, whose high bits are the good ones.
        self.random = self.random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        self.to_skip = (self.random >> 32) % most;
        Some(self.to_skip)
    }

    /// For a launch that was skipped, and then refused.
    pub fn take_back(&mut self) {
        self.skipped -= 1;
    }

    /// Takes the time of a launch, with the gap that `choose` gave it.
    pub fn learn(&mut self, threads: u64, gap: u64, nanoseconds: u64) {
        if threads != self.run.threads || nanoseconds.abs_diff(self.run.nanoseconds) > self.run.nanoseconds / 20 {
            self.run = Run { threads, nanoseconds, length: 0 };
        }
        self.run.length += 1;
        if self.run.length == STEADY_RUN && self.is_steady(threads) {
            self.recent_ns = nanoseconds;
        }
        if nanoseconds < SHORT_NS {
            if self.short_threads == 0 {
                self.recent_ns = nanoseconds;
            }
            self.short_threads = self.short_threads.max(threads);
        }
        if self.covers(threads) {
            self.recent_ns = (7 * self.recent_ns + nanoseconds) / 8;
        }
        self.gaps += gap;
        self.gaps_ns += u128::from(gap) * u128::from(nanoseconds);
    }

    /// How many launches were not timed, and what they probably took together.
    pub fn estimate(&self) -> (u64, u64) {
        let weighted = (self.gaps_ns * u128::from(self.skipped)).checked_div(self.gaps.into());
        (self.skipped, weighted.map_or(self.recent_ns * self.skipped, |nanoseconds| nanoseconds as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of launches with these threads and times: how many are timed, and the total over the true one.
    fn sample(launches: u64, launch: impl Fn(u64) -> (u64, u64)) -> (u64, f64) {
        let (mut sampler, mut timed_ns, mut true_ns) = (Sampler::default(), 0, 0);
        for (threads, nanoseconds) in (0..launches).map(launch) {
            true_ns += nanoseconds;
            if let Some(gap) = sampler.choose(threads) {
                sampler.learn(threads, gap, nanoseconds);
                timed_ns += nanoseconds;
            }
        }
        let (skipped, skipped_ns) = sampler.estimate();
        assert_eq!(sampler.timed + skipped, launches);
        (sampler.timed, (timed_ns + skipped_ns) as f64 / true_ns as f64)
    }

    #[test]
    fn only_many_short_launches_are_sampled() {
        assert_eq!(sample(ALWAYS_TIMED, |_| (1, 3000)), (ALWAYS_TIMED, 1.0));
        assert_eq!(sample(10_000, |_| (1, MEDIUM_NS)), (10_000, 1.0));
        assert!(matches!(sample(100_000, |_| (1, 3000)), (300..500, 1.0)));
    }

    #[test]
    fn longer_launches_are_sampled_only_while_they_are_steady() {
        assert!(matches!(sample(10_000, |_| (1, 250_000)), (1000..1500, 1.0)));
        assert_eq!(sample(10_000, |at| (1, if at % 10 == 0 { 280_000 } else { 250_000 })), (10_000, 1.0));
        assert_eq!(sample(10_000, |at| (1 + at % 2, 250_000)), (10_000, 1.0));
        let (timed, ratio) = sample(10_000, |at| (1, if at < 5000 { 250_000 } else { 200_000 + at % 7 * 100_000 }));
        assert!(timed > 5000 && (ratio - 1.0).abs() < 0.002, "{timed} {ratio}");
    }

    #[test]
    fn the_total_follows_patterns_phases_and_rare_large_launches() {
        let is_near = |(_, ratio): (u64, f64), error: f64| (ratio - 1.0).abs() <= error;
        for period in [2, 3, 64, 128] {
            assert!(is_near(sample(100_000, |at| (1, if at % period < period / 2 { 3000 } else { 60_000 })), 0.05));
        }
        assert!(is_near(sample(100_000, |at| (1, if at == 0 { 50_000_000 } else { 3000 })), 0.0));
        let slowing = sample(20_000, |at| (1, if at < 10_000 { 3000 } else { 1_000_000 }));
        assert!(slowing.0 > 9000 && is_near(slowing, 0.1));
        assert!(is_near(sample(10_000, |at| if at == 5000 { (1 << 20, 1 << 30) } else { (256, 3000) }), 0.0));
    }
}
