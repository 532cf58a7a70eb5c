//! The size of a launch: checking what the program asks for, and choosing what it leaves open.

use crate::device::Geometry;
use crate::error::Error;

/// Sizes along the three axes; `None` is a star.
pub type Sizes = [Option<i64>; 3];

// These limits are the same on every GPU that a toolkit still builds for.
const MOST_THREADS: i64 = 1024;
const MOST_BLOCK: [i64; 3] = [1024, 1024, 64];
const MOST_GRID: [i64; 3] = [i32::MAX as i64, 65535, 65535];
/// The threads in a block whose size is left to us.
pub const DEFAULT_THREADS: i64 = 256;

/// Why a launch did not happen.
#[derive(Debug)]
pub struct Refusal(pub Error, pub String);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error, error.to_string())
    }
}

/// A parallel loop.
#[derive(Clone, Copy, Debug)]
pub struct Trips {
    pub first: i64,
    pub step: i64,
    pub count: i64,
    /// How many of them a thread should get.
    pub each: i64,
}

impl Trips {
    /// `None` if the step is zero.
    pub fn new(first: i64, last: i64, step: i64) -> Option<Self> {
        let count = (i128::from(last) - i128::from(first) + i128::from(step)).checked_div(step.into())?;
        Some(Self { first, step, count: count.clamp(0, i64::MAX.into()) as i64, each: 1 })
    }
}

fn within(what: &str, sizes: [i64; 3], limits: [i64; 3]) -> Result<[u32; 3], Refusal> {
    match (0..3).find(|&axis| !(1..=limits[axis]).contains(&sizes[axis])) {
        Some(axis) => {
            let reason = format!(
                "its {what} is {} along {}, but must be from 1 to {}",
                sizes[axis],
                ["x", "y", "z"][axis],
                limits[axis]
            );
            Err(Refusal(Error::INVALID_CONFIGURATION, reason))
        }
        None => Ok(sizes.map(|size| size as u32)),
    }
}

fn trips_along(loops: &[Trips], axis: usize) -> i64 {
    loops.get(axis).map_or(1, |trips| (trips.count - 1) / trips.each + 1)
}

/// Stars go to the innermost loops first, whose neighbouring trips touch neighbouring memory.
pub fn block(asked: Sizes, loops: &[Trips]) -> Result<[u32; 3], Refusal> {
    filled_block(asked, loops, DEFAULT_THREADS)
}

/// As `block`, with what is asked for cut down to what can be had.
pub fn wished_block(asked: Sizes, loops: &[Trips], most_threads: i64) -> Result<[u32; 3], Refusal> {
    let mut room = most_threads.clamp(1, MOST_THREADS);
    let asked = std::array::from_fn(|axis| {
        let size =
            asked[axis].or((axis == 0 && loops.is_empty()).then_some(DEFAULT_THREADS))?.min(room).min(MOST_BLOCK[axis]);
        room /= size;
        Some(size)
    });
    filled_block(asked, loops, DEFAULT_THREADS.min(most_threads))
}

fn filled_block(asked: Sizes, loops: &[Trips], threads: i64) -> Result<[u32; 3], Refusal> {
    let mut room =
        (threads / asked.iter().flatten().fold(1, |threads: i64, &size| threads.saturating_mul(size.max(1)))).max(1);
    let sizes = std::array::from_fn(|axis| {
        asked[axis].unwrap_or_else(|| {
            let trips = trips_along(loops, axis);
            // With an outer loop to fill the block, narrower rows waste fewer threads at their ends.
            let widest = if axis == 0 && trips_along(loops, 1) > 1 { 64 } else { MOST_BLOCK[axis] };
            let size = ((trips.min(MOST_THREADS) as u64).next_power_of_two() as i64).min(room).min(widest);
            room /= size;
            size
        })
    });
    let block = within("block", sizes, MOST_BLOCK)?;
    match sizes.iter().product() {
        ..=MOST_THREADS => Ok(block),
        threads => Err(Refusal(
            Error::INVALID_CONFIGURATION,
            format!("its block has {threads} threads, but the most is {MOST_THREADS}"),
        )),
    }
}

/// Stars get one thread for each trip, as far as `most_blocks` in all allows.
pub fn grid(asked: Sizes, block: [u32; 3], loops: &[Trips], most_blocks: u32) -> Result<[u32; 3], Refusal> {
    let mut room = if most_blocks == u32::MAX { i64::MAX } else { most_blocks.into() };
    let sizes = std::array::from_fn(|axis| {
        let needed = (trips_along(loops, axis) - 1) / i64::from(block[axis]) + 1;
        let size = asked[axis].unwrap_or(needed.min(room.max(1)).min(MOST_GRID[axis]));
        room /= size.max(1);
        size
    });
    within("grid", sizes, MOST_GRID)
}

/// The grid of a kernel whose blocks wait for each other. The first star gets all the room that is left.
pub fn resident_grid(asked: Sizes, cluster: [u32; 3], most_blocks: u32) -> Result<[u32; 3], Refusal> {
    let mut sizes: [i64; 3] = std::array::from_fn(|axis| asked[axis].unwrap_or(cluster[axis].into()));
    let count = |sizes: [i64; 3]| sizes.iter().fold(1, |blocks: i64, &size| blocks.saturating_mul(size.max(1)));
    if let Some(axis) = asked.iter().position(Option::is_none) {
        sizes[axis] *= (i64::from(most_blocks) / count(sizes)).max(1);
    }
    let grid = within("grid", sizes, MOST_GRID)?;
    match count(sizes) {
        blocks if blocks > most_blocks.into() => Err(Refusal(
            Error::COOPERATIVE_TOO_LARGE,
            format!("its {blocks} blocks must all be on the device at once, but only {most_blocks} fit"),
        )),
        _ => Ok(grid),
    }
}

pub fn in_clusters(grid: [u32; 3], cluster: [u32; 3]) -> Result<[u32; 3], Refusal> {
    match (0..3).all(|axis| grid[axis].is_multiple_of(cluster[axis])) {
        true => Ok(grid),
        false => Err(Refusal(
            Error::INVALID_CLUSTER,
            format!("its grid of {grid:?} blocks is no multiple of its cluster of {cluster:?}"),
        )),
    }
}

/// Whether there is a thread for every trip.
pub fn covers(geometry: Geometry, loops: &[Trips]) -> bool {
    let threads = geometry.grid.iter().zip(geometry.block).map(|(&blocks, size)| i64::from(blocks) * i64::from(size));
    loops.iter().zip(threads).all(|(trips, threads)| trips.count <= threads)
}

/// Whether the loops can count their trips in 32 bits, one stride past the end included.
pub fn has_small_counters(geometry: Geometry, loops: &[Trips]) -> bool {
    loops.iter().enumerate().all(|(axis, trips)| {
        let stride = geometry.grid.get(axis).map_or(1, |&blocks| i128::from(blocks) * i128::from(geometry.block[axis]));
        (i128::from(trips.count) + stride).max(i128::from(trips.count) * i128::from(trips.step).abs())
            <= i32::MAX.into()
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn what_is_left_to_us_is_always_within_the_limits(
            exponents in prop::collection::vec((0..40_u32, 0..3_i64), 1..5),
            first_size in prop::option::of(1..=1024_i64),
            most_blocks in prop_oneof![Just(u32::MAX), 1..2000_u32],
        ) {
            let loops: Vec<_> = exponents.iter().map(|&(power, more)| Trips::new(1, (1 << power) + more, 1).unwrap()).collect();
            let block = block([first_size, None, None], &loops).unwrap();
            let grid = grid([None; 3], block, &loops, most_blocks).unwrap();
            prop_assert!(most_blocks == u32::MAX || grid.iter().product::<u32>() <= most_blocks);
            // No block is without work.
            for axis in 0..3 {
                prop_assert!(i64::from(grid[axis] - 1) * i64::from(block[axis]) < trips_along(&loops, axis));
            }
        }
    }

    #[test]
    fn a_cooperative_grid_fills_the_device_with_whole_clusters_and_no_more() {
        let grid = |asked, cluster| resident_grid(asked, cluster, 17).map_err(|Refusal(error, _)| error);
        assert_eq!(grid([None, Some(1), Some(1)], [1; 3]), Ok([17, 1, 1]));
        assert_eq!(grid([None, Some(3), None], [2, 1, 1]), Ok([4, 3, 1]));
        assert_eq!(grid([Some(6), Some(3), Some(1)], [1; 3]), Err(Error::COOPERATIVE_TOO_LARGE));
        assert_eq!(in_clusters([4, 3, 1], [2, 2, 1]).unwrap_err().0, Error::INVALID_CLUSTER);
    }

    #[test]
    fn counters_are_small_only_if_a_stride_past_the_end_still_fits() {
        let geometry = Geometry { grid: [1000, 1, 1], block: [1000, 1, 1], shared_bytes: 0 };
        let small = |last, step| has_small_counters(geometry, &[Trips::new(1, last, step).unwrap()]);
        let most = i64::from(i32::MAX);
        assert_eq!([small(most - 1_000_000, 1), small(most - 999_999, 1), small(2 * most, 1000)], [true, false, false]);
    }
}
