//! The dependence analysis, against trying every pair of trips.

use itertools::iproduct;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{compile, file};

/// The factors of `i`, of an inner loop's `k` and of the unknown `n`, and a constant.
type Subscript = [i64; 4];

const INNER_TRIPS: i64 = 3;

fn text(subscripts: &[Subscript]) -> String {
    itertools::join(subscripts.iter().map(|[i, k, n, c]| format!("({i}) * i + ({k}) * k + ({n}) * n + ({c})")), ", ")
}

fn place(subscripts: &[Subscript], values: [i64; 4]) -> Vec<i64> {
    subscripts.iter().map(|factors| factors.iter().zip(values).map(|(factor, value)| factor * value).sum()).collect()
}

#[test]
fn a_loop_runs_in_parallel_only_if_no_two_trips_meet() {
    let config = Config { failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..Config::default() };
    let subscript = || [-3..=3i64, -1..=1i64, 0..=1i64, -4..=4i64];
    let verdicts = std::cell::Cell::new([0, 0]);
    let pairs = prop::collection::vec((subscript(), subscript(), any::<bool>()), 1..=2);
    proptest!(config, |(pairs in pairs, step in 1..=3usize, is_known: bool)| {
        let written: Vec<_> = pairs.iter().map(|pair| pair.0).collect();
        let read: Vec<_> = pairs.iter().map(|&(a, b, alike)| if alike { [a[0], a[1], a[2], b[3]] } else { b }).collect();
        let source = format!(
            "subroutine s(a, n)\nreal :: a({})\n!$acc kernels\ndo i = 1, {}, {step}\n!$acc loop seq\ndo k = 1, {INNER_TRIPS}\n\
             a({}) = a({}) + 1\nend do\nend do\n!$acc end kernels\nend",
            vec!["-99:99"; pairs.len()].join(", "), if is_known { "6" } else { "n" }, text(&written), text(&read)
        );
        let said = compile(&[file("a.f90", &source)], &[], "-acc -Minfo=accel").diagnostics;
        let is_parallel = said.iter().any(|it| it.message.contains("threadIdx") || it.message.contains("too few"));
        prop_assert!(is_parallel || said.iter().any(|it| it.message.contains("`a`")), "{source}\n{said:?}");
        let meet = (0..12).any(|n| {
            let trips = iproduct!((1..=if is_known { 6 } else { n }).step_by(step), 1..=INNER_TRIPS);
            iproduct!(trips.clone(), trips, [&written, &read]).any(|((i, k), (j, l), other)| {
                i != j && place(&written, [i, k, n, 1]) == place(other, [j, l, n, 1])
            })
        });
        prop_assert!(!(is_parallel && meet), "{source}");
        let mut counts = verdicts.get();
        counts[usize::from(is_parallel)] += 1;
        verdicts.set(counts);
    });
    assert!(verdicts.get().iter().all(|&count| count > 20), "one verdict is hardly tried: {verdicts:?}");
}
