//! The findings of a comparison, which the table shows and the report holds.

use std::io;

use cufo_proto::{
    ABORTED_STATUS,
    v1::{JobResult, Outcome, Severity},
};
use itertools::Itertools;
use serde::Serialize;

use super::{
    Comparison, Variant,
    kernels::{KernelFacts, kernels, target},
    outputs::Agreement,
    settling::{Ending, Quartiles, Rule},
};

const DIFFERENT_STATUS: u8 = 1;
/// In place of the program's own, which could be any of the others.
const FAILED_STATUS: u8 = 2;
const CANCELLED_STATUS: u8 = 130;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub exit_status: u8,
    pub ending: Ending,
    pub rule: Rule,
    pub device: Option<String>,
    pub emulated: bool,
    pub worker: Option<String>,
    /// The index of the variant that the others are held against: the first that ran to its end.
    pub reference: Option<usize>,
    pub variants: Vec<VariantSummary>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VariantSummary {
    pub flags: String,
    pub toolkit: Option<String>,
    pub target: Option<u32>,
    pub runs: usize,
    pub failure: Option<Failure>,
    /// The program's own, in its first run.
    pub exit_status: Option<i32>,
    /// Against the reference.
    pub output: Option<Agreement>,
    pub between_runs: Option<Agreement>,
    pub kernels: Vec<KernelSummary>,
    /// Of all kernels together.
    pub time: Option<Time>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub what: &'static str,
    pub why: String,
    /// What `cufo run` would have given.
    pub exit_status: i32,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KernelSummary {
    #[serde(flatten)]
    pub facts: KernelFacts,
    pub time: Option<Time>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Time {
    pub median_seconds: f64,
    /// Half the distance between the quartiles. One run has none.
    pub spread_seconds: Option<f64>,
    /// To the reference's median.
    pub ratio: Option<f64>,
    pub settled: bool,
    /// Of each run.
    pub seconds: Vec<f64>,
}

impl Summary {
    pub fn of(comparison: &Comparison, ending: Ending, worker: Option<String>) -> io::Result<Self> {
        let reference = comparison.variants.iter().position(|variant| variant.first.is_some());
        let base = reference.map(|index| &comparison.variants[index]);
        let variants = comparison.variants.iter().map(|variant| summarize(variant, base, comparison));
        let variants: Vec<_> = variants.try_collect()?;
        let device = comparison.variants.iter().find_map(|variant| shown_run(variant)?.device.as_ref());
        Ok(Self {
            exit_status: exit_status(comparison, &variants, ending),
            ending,
            rule: comparison.rule,
            device: device.map(|device| device.name.clone()),
            emulated: device.is_some_and(|device| device.emulated),
            worker,
            reference,
            variants,
        })
    }
}

fn exit_status(comparison: &Comparison, variants: &[VariantSummary], ending: Ending) -> u8 {
    let failure = comparison.variants.iter().find_map(|variant| {
        let first = variant.first.as_ref().map(|(result, _)| result);
        variant.failure.as_ref().or(first.filter(|result| result.exit_status != 0))
    });
    let mut agreements = variants.iter().flat_map(|variant| variant.output.iter().chain(&variant.between_runs));
    match (ending, failure) {
        (Ending::Cancelled, _) => CANCELLED_STATUS,
        (Ending::Aborted, _) => ABORTED_STATUS,
        (_, Some(result)) => match result.outcome() {
            Outcome::Succeeded | Outcome::ProgramFailed | Outcome::Signaled => FAILED_STATUS,
            _ => u8::try_from(result.exit_status).unwrap_or(ABORTED_STATUS),
        },
        _ if agreements.any(Agreement::is_different) => DIFFERENT_STATUS,
        _ => 0,
    }
}

/// The run whose registers and launches stand for all.
fn shown_run(variant: &Variant) -> Option<&JobResult> {
    variant.first.as_ref().map(|(result, _)| result).or(variant.failure.as_ref())
}

fn summarize(variant: &Variant, base: Option<&Variant>, comparison: &Comparison) -> io::Result<VariantSummary> {
    let (own, theirs) = (variant.series(), base.map(Variant::series).unwrap_or_default());
    let run = shown_run(variant);
    let kernels = run.into_iter().flat_map(kernels).map(|facts| {
        let time = own.get(&*facts.name).and_then(|own| time(own, theirs.get(&*facts.name), &comparison.rule));
        KernelSummary { facts, time }
    });
    let totals = |variant: &Variant| {
        variant.times.iter().filter(|run| !run.is_empty()).map(|run| run.values().sum()).collect_vec()
    };
    let pair = base.and_then(|base| base.first.as_ref()).zip(variant.first.as_ref());
    Ok(VariantSummary {
        flags: variant.flags.clone(),
        toolkit: run.map(|run| run.toolkit.clone()).filter(|toolkit| !toolkit.is_empty()),
        target: run.and_then(target),
        runs: variant.runs(),
        failure: variant.failure.as_ref().map(failure),
        exit_status: variant.first.as_ref().map(|(result, _)| result.exit_status),
        output: pair.map(|((_, expected), (_, found))| expected.compare(found, &comparison.leeway)).transpose()?,
        between_runs: variant.between_runs.clone(),
        kernels: kernels.collect(),
        time: time(&totals(variant), base.map(totals).as_ref(), &comparison.rule),
    })
}

fn time(seconds: &[f64], reference: Option<&Vec<f64>>, rule: &Rule) -> Option<Time> {
    let quartiles = |seconds: &[f64]| (!seconds.is_empty()).then(|| Quartiles::of(seconds));
    let Quartiles { lower, median, upper } = quartiles(seconds)?;
    let base = reference.and_then(|seconds| quartiles(seconds)).map(|base| base.median).filter(|&base| base > 0.0);
    Some(Time {
        median_seconds: median,
        spread_seconds: (seconds.len() > 1).then_some((upper - lower) / 2.0),
        ratio: base.map(|base| median / base),
        settled: rule.has_settled(seconds),
        seconds: seconds.into(),
    })
}

fn failure(result: &JobResult) -> Failure {
    let what = match result.outcome() {
        Outcome::CompileError => "did not compile",
        Outcome::TimedOut => "timed out",
        Outcome::Succeeded | Outcome::ProgramFailed | Outcome::Signaled => "failed",
        _ => "could not be run",
    };
    let error = result.diagnostics.iter().find(|diagnostic| diagnostic.severity() == Severity::Error).map(|error| {
        let place = error.location.as_ref().map(|at| format!("{}:{}: ", at.file, at.line)).unwrap_or_default();
        format!("{place}{}", error.message.lines().next().unwrap_or_default())
    });
    let reasons = error.iter().chain([&result.message]).chain(&result.output_warnings);
    let why = reasons.filter(|reason| !reason.is_empty()).join("; ");
    Failure { what, why, exit_status: result.exit_status }
}
