//! What `cufo compare` makes of its runs: whether the times have settled, and whether the outputs agree.

pub mod kernels;
pub mod lines;
pub mod outputs;
pub mod settling;
pub mod summary;

use std::{collections::BTreeMap, io, time::Duration};

use cufo_proto::v1::{JobResult, Outcome, Severity};
use lines::Leeway;
use outputs::{Agreement, Outputs};
use settling::{Ending, Rule};

pub struct Comparison {
    pub variants: Vec<Variant>,
    pub rule: Rule,
    pub leeway: Leeway,
}

#[derive(Default)]
pub struct Variant {
    /// As the user gave them.
    pub flags: String,
    /// The first run that went to its end.
    first: Option<(JobResult, Outputs)>,
    /// For each such run, the seconds of each kernel that was timed.
    times: Vec<BTreeMap<String, f64>>,
    /// The worst that a later run agreed with the first.
    between_runs: Option<Agreement>,
    /// The run that did not go to its end. None follows it.
    failure: Option<JobResult>,
}

impl Comparison {
    pub fn new(variants: &[String], rule: Rule, leeway: Leeway) -> Self {
        let variants = variants.iter().map(|flags| Variant { flags: flags.trim().into(), ..Variant::default() });
        Self { variants: variants.collect(), rule, leeway }
    }

    /// The variants to run in this round, counted from 0. Each takes its turn at going first.
    pub fn round(&self, round: usize) -> Vec<usize> {
        let count = self.variants.len();
        let order = (0..count).map(|step| (round + step) % count);
        order.filter(|&index| self.variants[index].failure.is_none()).collect()
    }

    pub fn add(&mut self, index: usize, result: JobResult, outputs: Outputs) -> io::Result<()> {
        let variant = &mut self.variants[index];
        if !ran_to_its_end(&result) {
            variant.failure = Some(result);
            return Ok(());
        }
        let timed = kernels::kernels(&result).into_iter().filter(|kernel| kernel.seconds > 0.0);
        variant.times.push(timed.map(|kernel| (kernel.name, kernel.seconds)).collect());
        match &variant.first {
            Some((_, first)) => {
                let agreement = first.compare(&outputs, &self.leeway)?;
                variant.between_runs = Some(variant.between_runs.take().unwrap_or_default().and(agreement));
            }
            None => variant.first = Some((result, outputs)),
        }
        Ok(())
    }

    /// Why no round should follow these, if none should.
    pub fn ending(&self, rounds: usize, elapsed: Duration) -> Option<Ending> {
        let going = || self.variants.iter().filter(|variant| variant.failure.is_none());
        if going().next().is_none() {
            return Some(Ending::AllFailed);
        }
        let series = going().flat_map(|variant| variant.series().into_values());
        self.rule.ending(rounds, elapsed, series)
    }
}

impl Variant {
    pub fn runs(&self) -> usize {
        self.times.len()
    }

    /// Each kernel's seconds in the runs that timed it.
    fn series(&self) -> BTreeMap<&str, Vec<f64>> {
        let mut series = BTreeMap::<_, Vec<_>>::new();
        for (kernel, &seconds) in self.times.iter().flatten() {
            series.entry(kernel.as_str()).or_default().push(seconds);
        }
        series
    }
}

/// A status that the program chose is one of its outputs. One that comes with cufo's own error is not.
pub fn ran_to_its_end(result: &JobResult) -> bool {
    let has_error = result.diagnostics.iter().any(|diagnostic| diagnostic.severity() == Severity::Error);
    matches!(result.outcome(), Outcome::Succeeded | Outcome::ProgramFailed) && !has_error
}
