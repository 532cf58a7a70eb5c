//! The counts and times, by caller and activity.

use std::collections::BTreeMap;

use super::pending::Pending;
use super::sampler::Sampler;
use super::{Detail, Work};
use crate::report::{Activity, Caller, Report, Times, Total};

/// Each takes less than 700 bytes of a line.
const TOTALS_IN_REPORT: usize = 1000;

#[derive(Default)]
pub struct Totals {
    rows: Vec<Row>,
    indices: BTreeMap<(Caller, Activity), usize>,
}

struct Row {
    total: Total,
    sampler: Sampler,
    /// Since it was reported.
    has_changed: bool,
}

pub struct Changed(Vec<Total>);

impl Totals {
    fn row(&mut self, caller: Caller, work: &Work) -> usize {
        *self.indices.entry((caller, work.activity)).or_insert_with(|| {
            let mut total = Total {
                caller,
                activity: work.activity,
                count: 0,
                bytes: 0,
                general: 0,
                grid: [0; 3],
                block: [0; 3],
                shared_bytes: 0,
                shapes_vary: false,
                times: Times::default(),
            };
            total.shape_like(work);
            self.rows.push(Row { total, sampler: Sampler::default(), has_changed: true });
            self.rows.len() - 1
        })
    }

    fn change(&mut self, row: usize) -> &mut Total {
        let Row { total, has_changed, .. } = &mut self.rows[row];
        *has_changed = true;
        total
    }

    /// Gives the work's row.
    fn add(&mut self, caller: Caller, work: &Work, times: i64) -> usize {
        let row = self.row(caller, work);
        let total = self.change(row);
        let general = matches!(work.detail, Detail::Launch { general: true, .. });
        for (sum, each) in
            [(&mut total.count, 1), (&mut total.bytes, work.bytes()), (&mut total.general, general.into())]
        {
            *sum = sum.wrapping_add(each.wrapping_mul(times as u64));
        }
        if let Detail::Graph(parts) = &work.detail {
            parts.iter().for_each(|part| _ = self.add(caller, part, times));
        }
        row
    }

    /// Gives the work's row.
    pub fn count(&mut self, caller: Caller, work: &Work) -> usize {
        self.add(caller, work, 1)
    }

    /// For work that was counted, and then refused.
    pub fn take_back(&mut self, caller: Caller, work: &Work) {
        self.add(caller, work, -1);
    }

    /// For work that was counted, and then started.
    pub fn confirm(&mut self, row: usize, work: &Work) {
        let total = self.change(row);
        total.shape_like(work);
        if let (caller, Detail::Graph(parts)) = (total.caller, &work.detail) {
            for part in parts.iter() {
                let row = self.row(caller, part);
                self.confirm(row, part);
            }
        }
    }

    pub fn sampler(&mut self, row: usize) -> &mut Sampler {
        &mut self.rows[row].sampler
    }

    pub fn time(&mut self, &Pending { row, ref work, gap, .. }: &Pending, nanoseconds: u64) {
        work.threads().into_iter().for_each(|threads| self.sampler(row).learn(threads, gap, nanoseconds));
        let times = &mut self.change(row).times;
        times.min_ns = if times.count == 0 { nanoseconds } else { times.min_ns.min(nanoseconds) };
        times.max_ns = times.max_ns.max(nanoseconds);
        times.total_ns += nanoseconds;
        times.bytes += work.bytes();
        times.count += 1;
    }

    pub fn take_changed(&mut self) -> Changed {
        let take = |Row { total, sampler, has_changed }: &mut Row| {
            std::mem::take(has_changed).then(|| {
                (total.times.estimated, total.times.estimated_ns) = sampler.estimate();
                total.clone()
            })
        };
        Changed(self.rows.iter_mut().filter_map(take).collect())
    }
}

impl Total {
    fn shape_like(&mut self, work: &Work) {
        if let Detail::Launch { geometry, .. } = work.detail {
            let shape = (geometry.grid, geometry.block, geometry.shared_bytes);
            self.shapes_vary |= self.count > 1 && (self.grid, self.block, self.shared_bytes) != shape;
            (self.grid, self.block, self.shared_bytes) = shape;
        }
    }
}

impl Changed {
    pub fn reports(&self) -> impl Iterator<Item = Report> {
        self.0.chunks(TOTALS_IN_REPORT).map(|totals| Report::Totals(totals.into()))
    }
}
