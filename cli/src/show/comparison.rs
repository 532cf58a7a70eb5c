//! The table of `cufo compare`, and the notes below it.

use std::io::{self, Write};

use itertools::Itertools;

use super::{duration, plain, table};
use crate::comparison::{
    kernels::KernelFacts,
    outputs::{Agreement, Gap, Mismatch},
    settling::{Ending, FEWEST_TO_SETTLE},
    summary::{Summary, Time, VariantSummary},
};

const HEADS: [&str; 11] = [
    "kernel",
    "variant",
    "built for",
    "registers",
    "spills",
    "occupancy",
    "launches",
    "time",
    "spread",
    "ratio",
    "output",
];
const BUILT_FOR: usize = 2;

pub fn comparison(summary: &Summary, to: &mut impl Write) -> io::Result<()> {
    if let Some(device) = &summary.device {
        let worker = summary.worker.as_ref().map(|name| format!(" of the worker {name}")).unwrap_or_default();
        let caveat = if summary.emulated { "; the times are emulated, and say nothing about a GPU" } else { "" };
        writeln!(to, "{}\n", plain(&format!("on {device}{worker}{caveat}")))?;
    }
    let mut rows = rows(summary);
    if summary.variants.iter().filter_map(built_for).all_equal() {
        rows.iter_mut().for_each(|row| drop(row.remove(BUILT_FOR)));
    }
    table(&mut *to, rows)?;
    let notes = summary.variants.iter().enumerate().flat_map(|(index, variant)| notes(summary, index, variant));
    let mut kernels = summary.variants.iter().flat_map(|variant| &variant.kernels);
    let sampled = kernels.any(|kernel| kernel.facts.estimated_launches > 0);
    let sampled = sampled.then(|| "the times of short kernels that ran very often are estimated from samples".into());
    let notes = settling(summary).into_iter().chain(sampled).chain(notes).collect_vec();
    if !notes.is_empty() {
        writeln!(to)?;
    }
    notes.iter().try_for_each(|note| writeln!(to, "{}", plain(note)))
}

pub(super) fn label(index: usize, flags: &str) -> String {
    format!("{} ({})", index + 1, if flags.is_empty() { "baseline" } else { flags })
}

fn built_for(variant: &VariantSummary) -> Option<String> {
    Some(format!("sm_{}, CUDA {}", variant.target?, variant.toolkit.as_ref()?))
}

/// A group of rows for each kernel that was launched, and one for all together unless there is just one.
fn rows(summary: &Summary) -> Vec<Vec<String>> {
    let launched =
        summary.variants.iter().flat_map(|variant| &variant.kernels).filter(|kernel| kernel.facts.launches > 0);
    let mut groups = launched.map(|kernel| Some(kernel.facts.name.as_str())).unique().collect_vec();
    let whole = if groups.is_empty() { "(none)" } else { "(all)" };
    if groups.len() != 1 {
        groups.push(None);
    }
    let mut rows = vec![HEADS.map(String::from).to_vec()];
    for &group in &groups {
        for (index, variant) in summary.variants.iter().enumerate() {
            let kernel = variant.kernels.iter().find(|kernel| Some(kernel.facts.name.as_str()) == group);
            let (launches, time) = match group {
                Some(_) => (kernel.map(|kernel| kernel.facts.launches), kernel.and_then(|kernel| kernel.time.as_ref())),
                None => (
                    variant.kernels.iter().map(|it| it.facts.launches).reduce(u64::saturating_add),
                    variant.time.as_ref(),
                ),
            };
            let name = if index == 0 { group.unwrap_or(whole) } else { "" };
            let mut row = vec![name.into(), label(index, &variant.flags), or_dash(built_for(variant))];
            row.extend(if group.is_some() {
                resources(kernel.map(|kernel| &kernel.facts))
            } else {
                Default::default()
            });
            row.push(or_dash(launches));
            row.extend(times(time, group.is_some()));
            row.push(if groups.last() == Some(&group) { verdict(summary, index, variant) } else { String::new() });
            rows.push(row);
        }
    }
    rows
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

fn resources(kernel: Option<&KernelFacts>) -> [String; 3] {
    [
        or_dash(kernel.and_then(|kernel| kernel.registers)),
        or_dash(kernel.and_then(|kernel| kernel.spill_store_bytes).map(|bytes| format!("{bytes} B"))),
        or_dash(kernel.and_then(|kernel| kernel.occupancy).map(|part| format!("{:.0}%", part * 100.0))),
    ]
}

fn times(time: Option<&Time>, must_settle: bool) -> [String; 3] {
    let Some(time) = time else { return ["-"; 3].map(String::from) };
    let mark = if must_settle && !time.settled { " *" } else { "" };
    let percent = time.spread_seconds.map(|spread| 100.0 * spread / time.median_seconds).filter(|it| it.is_finite());
    [
        format!("{}{mark}", duration(time.median_seconds)),
        or_dash(percent.map(|percent| format!("±{percent:.1}%"))),
        or_dash(time.ratio.map(|ratio| format!("{ratio:.2}"))),
    ]
}

fn verdict(summary: &Summary, index: usize, variant: &VariantSummary) -> String {
    let agreement = variant.output.as_ref().map(|agreement| match agreement {
        _ if summary.reference == Some(index) => "reference".into(),
        Agreement::Identical => "identical".into(),
        Agreement::Equal { largest: None } => "equal".into(),
        Agreement::Equal { largest: Some(gap) } => format!("equal within {:.1e}", gap.relative),
        Agreement::Different(_) => "DIFFERENT".into(),
    });
    let varies = variant.between_runs.as_ref().is_some_and(Agreement::is_different);
    let parts = [
        agreement,
        varies.then(|| "VARIES between runs".into()),
        variant.exit_status.filter(|&status| status != 0).map(|status| format!("exit status {status}")),
        variant.failure.as_ref().map(|failure| failure.what.into()),
    ];
    Some(parts.into_iter().flatten().join(", ")).filter(|text| !text.is_empty()).unwrap_or("not run".into())
}

/// How many runs the times rest on, and whether that was enough.
fn settling(summary: &Summary) -> Vec<String> {
    let runs = summary.variants.iter().map(|variant| variant.runs).filter(|&runs| runs > 0);
    let Some((fewest, most)) = runs.minmax().into_option() else { return Vec::new() };
    let runs = match (fewest, most) {
        (1, 1) => "1 run".into(),
        _ if fewest == most => format!("{most} runs"),
        _ => format!("{fewest} to {most} runs"),
    };
    let times = summary.variants.iter().flat_map(|variant| &variant.kernels).flat_map(|kernel| &kernel.time);
    let Some(have_settled) = times.map(|time| time.settled).reduce(|one, other| one && other) else {
        return vec![format!("no kernel was timed in {runs} of each variant")];
    };
    let percent = summary.rule.settle_percent;
    if have_settled {
        return vec![format!("the times are medians of {runs}, and settled to within {percent}%")];
    }
    let why = match summary.ending {
        Ending::MaxRuns | Ending::Budget if most < FEWEST_TO_SETTLE => format!("that takes {FEWEST_TO_SETTLE} runs"),
        Ending::MaxRuns => "--max-runs allows no more".into(),
        Ending::Budget => format!("the --budget of {} s is spent", summary.rule.budget_seconds),
        Ending::Cancelled | Ending::Aborted => "the comparison was cut short".into(),
        Ending::Settled | Ending::AllFailed => "the variant failed".into(),
    };
    vec![format!("the times are medians of {runs}; those with * did not settle to within {percent}%: {why}")]
}

fn notes(summary: &Summary, index: usize, variant: &VariantSummary) -> Vec<String> {
    let (own, reference) =
        (format!("variant {}", index + 1), format!("variant {}", summary.reference.unwrap_or(0) + 1));
    let mut notes = Vec::new();
    if let Some(failure) = &variant.failure {
        let when = if variant.runs > 0 { format!(" in run {}", variant.runs + 1) } else { String::new() };
        notes.push(format!("{own} {}{when}: {}", failure.what, failure.why));
    }
    match &variant.output {
        Some(Agreement::Equal { largest: Some(gap) }) => {
            notes.push(format!("{own} differs from {reference} {}", by(gap)))
        }
        Some(Agreement::Different(mismatch)) => {
            notes.push(format!("{own} differs from {reference}, first in {}:", mismatch.place));
            notes.extend(quotes(mismatch, [&reference, &own]));
        }
        _ => {}
    }
    match &variant.between_runs {
        Some(Agreement::Equal { largest: Some(gap) }) => {
            notes.push(format!("{own} differs from itself between runs {}", by(gap)));
        }
        Some(Agreement::Different(mismatch)) => {
            let advice = if mismatch.place.contains(", line ") { " (--ignore leaves lines out)" } else { "" };
            notes.push(format!("{own} differs from itself between runs, first in {}{advice}:", mismatch.place));
            notes.extend(quotes(mismatch, ["first run", "later run"]));
        }
        _ => {}
    }
    notes
}

fn by(gap: &Gap) -> String {
    format!("by at most {:.1e} of a value, which is {:.1e}, in {}", gap.relative, gap.absolute, gap.place)
}

fn quotes(mismatch: &Mismatch, [one, other]: [&str; 2]) -> [String; 2] {
    let width = one.len().max(other.len());
    [format!("  {one:width$} | {}", mismatch.expected), format!("  {other:width$} | {}", mismatch.found)]
}
