//! The counts and times, by caller and activity.

use std::collections::BTreeMap;

use super::{Detail, Work};
use crate::report::{Activity, Caller, Report, Times, Total};

/// Each takes less than 600 bytes of a line.
const TOTALS_IN_REPORT: usize = 1000;

#[derive(Default)]
pub struct Totals {
    /// Each with whether it has changed since it was reported.
    rows: Vec<(Total, bool)>,
    indices: BTreeMap<(Caller, Activity), usize>,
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
            self.rows.push((total, true));
            self.rows.len() - 1
        })
    }

    fn change(&mut self, row: usize) -> &mut Total {
        let (total, changed) = &mut self.rows[row];
        *changed = true;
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

    pub fn time(&mut self, row: usize, work: &Work, nanoseconds: u64) {
        let times = &mut self.change(row).times;
        times.min_ns = if times.count == 0 { nanoseconds } else { times.min_ns.min(nanoseconds) };
        times.max_ns = times.max_ns.max(nanoseconds);
        times.total_ns += nanoseconds;
        times.bytes += work.bytes();
        times.count += 1;
    }

    pub fn take_changed(&mut self) -> Changed {
        let changed =
            self.rows.iter_mut().filter_map(|(total, changed)| std::mem::take(changed).then(|| total.clone()));
        Changed(changed.collect())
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
