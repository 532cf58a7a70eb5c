//! Holds a job's kernels to the registers, spills and times in a saved report.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use cufo_proto::{
    list_targets,
    v1::{Diagnostic, JobResult, Kernel, KernelForm, KernelResources, Outcome},
};
use itertools::Itertools;
use prost_reflect::{DeserializeOptions, DynamicMessage};
use serde_json::Value;

use super::{args::BaselineArgs, files};
use crate::{args::amount, comparison::ran_to_its_end, json, show};

/// One run cannot tell a smaller growth from chance, whatever part of the time it is.
const NOISE_SECONDS: f64 = 1e-4;

pub struct Saved {
    path: PathBuf,
    report: Report,
}

enum Report {
    Job(Box<JobResult>),
    /// By their names.
    Tests(HashMap<String, JobResult>),
}

impl Saved {
    pub fn read(path: &str) -> Result<Arc<Self>, String> {
        let read = || Self::parse(&serde_json::from_slice(&fs::read(path)?).context("it is not JSON")?);
        read()
            .map(|report| Arc::new(Self { path: path.into(), report }))
            .map_err(|error| show::plain(&format!("{error:#}")))
    }

    fn parse(report: &Value) -> Result<Report> {
        const NO_REPORT: &str = "it is not a --report of `cufo run`, `build`, `fetch` or `test`";
        let descriptor = json::descriptor::<JobResult>()?;
        let result = |json: &Value| {
            // A newer cufo may have written it.
            let options = DeserializeOptions::new().deny_unknown_fields(false);
            let message = DynamicMessage::deserialize_with_options(descriptor.clone(), json, &options);
            let result: JobResult = message.context(NO_REPORT)?.transcode_to()?;
            ensure!(result.outcome() != Outcome::Unspecified, NO_REPORT);
            Ok(result)
        };
        let Some(tests) = report["tests"].as_array() else { return Ok(Report::Job(result(report)?.into())) };
        let ran = tests.iter().filter(|test| !test["result"].is_null());
        let named = ran.map(|test| Ok((test["name"].as_str().context(NO_REPORT)?.into(), result(&test["result"])?)));
        named.collect::<Result<_>>().map(Report::Tests)
    }

    pub fn job(&self) -> Result<&JobResult> {
        let Report::Job(result) = &self.report else {
            bail!("the baseline is a report of `cufo test`, and not of one job")
        };
        Ok(result)
    }

    pub fn tests(&self) -> Result<&HashMap<String, JobResult>> {
        let Report::Tests(tests) = &self.report else {
            bail!("the baseline is a report of one job, and not of `cufo test`")
        };
        Ok(tests)
    }
}

/// How much a figure may grow.
#[derive(Clone, Copy)]
pub enum Allowance {
    Amount(f64),
    Percent(f64),
    Any,
}

impl FromStr for Allowance {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text.strip_suffix('%') {
            _ if text == "any" => Ok(Self::Any),
            Some(percent) => amount(percent).map(Self::Percent),
            None => amount(text).map(Self::Amount),
        };
        parsed.map_err(|_| "it must be a number such as 4, a percentage such as 10%, or `any`")
    }
}

impl Allowance {
    /// What is allowed, in words, if the growth is more.
    fn broken_by(self, before: f64, now: f64) -> Option<String> {
        match self {
            Self::Amount(amount) => (now - before > amount).then(|| amount.to_string()),
            Self::Percent(percent) => ((now - before) * 100.0 > before * percent).then(|| format!("{percent}%")),
            Self::Any => None,
        }
    }
}

#[derive(Default)]
pub struct Verdict {
    pub growths: Vec<Diagnostic>,
    /// What could not be judged, and why.
    pub remarks: Vec<String>,
    /// How many kernels had any figure in both.
    pub compared: usize,
}

impl BaselineArgs {
    /// A run that replaced its baseline would fail only once.
    pub(super) fn spare(&self, outputs: [Option<&Path>; 2]) -> Result<()> {
        let Some(baseline) = self.saved.as_ref().map(|saved| files::from_root(&saved.path)) else { return Ok(()) };
        let is_spared = outputs.into_iter().flatten().all(|output| files::from_root(output) != baseline);
        ensure!(is_spared, "this would replace the baseline {}; give one of them another name", baseline.display());
        Ok(())
    }

    pub(super) fn judge(&self, before: &JobResult, now: &JobResult) -> Verdict {
        let mut verdict = Verdict::default();
        if now.kernels.is_empty() {
            return verdict;
        }
        if !now.targets.iter().any(|target| before.targets.contains(target)) {
            let [before, now] = [before, now].map(|it| list_targets(&it.targets));
            let [before, now] = [&before, &now].map(|it| if it.is_empty() { "no target" } else { it });
            let reason = format!("the baseline was built for {before} and this for {now}");
            verdict.remarks.push(format!("registers and spills are not judged, since {reason}; --sm chooses"));
        }
        let obstacle = obstacle_to_times(before, now);
        if now.device.is_some() && !matches!(self.allow_time, Some(Allowance::Any)) {
            verdict.remarks.extend(obstacle.iter().map(|reason| format!("times are not judged, since {reason}")));
        }
        let old_groups = groups(before);
        for (key, kernels) in groups(now) {
            let Some(olds) = old_groups.get(&key).filter(|olds| olds.len() == kernels.len()) else {
                let names = kernels.iter().map(|kernel| &kernel.name).join("`, `");
                verdict.remarks.push(format!("the baseline has no match for `{names}`"));
                continue;
            };
            for (old, new) in olds.iter().zip(kernels) {
                let builds = builds(old, new);
                let is_timed = obstacle.is_none() && old.total_seconds > 0.0 && new.total_seconds > 0.0;
                verdict.compared += usize::from(is_timed || !builds.is_empty());
                let toolkits = (before.toolkit != now.toolkit)
                    .then(|| format!("; the baseline's toolkit was {}, and this is {}", before.toolkit, now.toolkit));
                let growths = builds.into_iter().flat_map(|(old, new)| self.resource_growths(old, new));
                for (growth, hint) in growths.chain(self.time_growth(old, new).filter(|_| is_timed)) {
                    let error = super::error("baseline", format!("`{}` {growth}", new.name), new.location.clone());
                    verdict.growths.push(Diagnostic { hint: hint + toolkits.as_deref().unwrap_or_default(), ..error });
                }
            }
        }
        verdict
    }

    /// Each with its hint.
    fn resource_growths(&self, old: &KernelResources, new: &KernelResources) -> Vec<(String, String)> {
        let form = if new.form() == KernelForm::General { " in its general form" } else { "" };
        let spills = |it: &KernelResources| it.spill_store_bytes.saturating_add(it.spill_load_bytes);
        let figures = [
            ("registers", "registers", self.allow_registers, old.registers, new.registers),
            ("bytes of spills", "spills", self.allow_spills, spills(old), spills(new)),
        ];
        let growth = |(noun, option, allowance, before, now): (&str, &str, Option<Allowance>, u32, u32)| {
            let allowed = allowance.unwrap_or(Allowance::Amount(0.0)).broken_by(before.into(), now.into())?;
            let growth = format!("has {now} {noun} on sm_{}{form}, and had {before}", new.target);
            Some((growth, format!("--allow-{option} is {allowed}")))
        };
        figures.into_iter().filter_map(growth).collect()
    }

    fn time_growth(&self, old: &Kernel, new: &Kernel) -> Option<(String, String)> {
        let allowance = self.allow_time.unwrap_or(Allowance::Percent(10.0));
        let is_clear = new.total_seconds - old.total_seconds > NOISE_SECONDS;
        let allowed = allowance.broken_by(old.total_seconds, new.total_seconds).filter(|_| is_clear)?;
        let [before, now] = [old, new].map(|it| {
            let noun = if it.launches == 1 { "launch" } else { "launches" };
            format!("{} in {} {noun}", show::duration(it.total_seconds), it.launches)
        });
        Some((format!("takes {now}, and took {before}"), format!("--allow-time is {allowed}")))
    }
}

fn obstacle_to_times(before: &JobResult, now: &JobResult) -> Option<String> {
    match (&before.device, &now.device) {
        (None, _) | (_, None) => Some("the baseline's program did not run".into()),
        (_, Some(new)) if new.emulated => Some("the CPU device's say nothing about a GPU".into()),
        (Some(old), _) if old.emulated => Some("the baseline's are the CPU device's".into()),
        (Some(old), Some(new)) if old != new => {
            Some(format!("the baseline ran on {} and this on {}", show::device(old), show::device(new)))
        }
        _ if !ran_to_its_end(before) || before.exit_status != now.exit_status => {
            Some("the baseline's run ended in another way".into())
        }
        _ => None,
    }
}

/// A loop nest is named by its procedure and its line, which any edit above it moves. So the nests of one procedure
/// form a group, as do namesakes, and a group's kernels are told apart by their order.
fn groups(result: &JobResult) -> BTreeMap<(&str, bool), Vec<&Kernel>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for kernel in result.kernels.iter().sorted_by_key(|it| it.location.as_ref().map(|at| (&at.file, at.line))) {
        let line = kernel.location.as_ref().map_or(0, |at| at.line);
        let nest = kernel.name.rsplit_once('_').filter(|(_, number)| number.parse().is_ok_and(|it: u32| it >= line));
        groups.entry(nest.map_or((&*kernel.name, false), |(procedure, _)| (procedure, true))).or_default().push(kernel);
    }
    groups
}

/// The entry points that both have. The general form counts only if it was launched.
fn builds<'a>(old: &'a Kernel, new: &'a Kernel) -> Vec<(&'a KernelResources, &'a KernelResources)> {
    let counts = |it: &&KernelResources| it.form() != KernelForm::General || new.general_launches > 0;
    let pairs = old.resources.iter().cartesian_product(new.resources.iter().filter(counts).collect_vec());
    pairs.filter(|(old, new)| (old.target, old.form) == (new.target, new.form)).collect()
}

#[cfg(test)]
mod tests {
    use cufo_proto::v1::{Device, Location};

    use super::*;

    fn kernel(name: &str, line: u32, registers: u32, total_seconds: f64) -> Kernel {
        let resources = KernelResources { target: 90, form: KernelForm::Tuned.into(), registers, ..Default::default() };
        let location = Some(Location { file: "a.cuf".into(), line, ..Location::default() });
        Kernel {
            name: name.into(),
            location,
            launches: 2,
            total_seconds,
            resources: vec![resources],
            ..Kernel::default()
        }
    }

    fn run(device: &str, kernels: &[Kernel]) -> JobResult {
        let device = Some(Device { name: device.into(), sm: 90, memory_bytes: 1 << 30, emulated: device == "CPU" });
        JobResult { kernels: kernels.into(), device, targets: vec![90], ..JobResult::exited(0) }
    }

    fn said(rules: &BaselineArgs, before: &JobResult, now: &JobResult) -> Vec<String> {
        let Verdict { growths, remarks, .. } = rules.judge(before, now);
        growths.into_iter().map(|growth| growth.message).chain(remarks).collect()
    }

    #[test]
    fn a_time_must_pass_both_the_allowance_and_the_noise() {
        let grown = |allowance: Option<&str>, before, now| {
            let rules = BaselineArgs { allow_time: allowance.map(|it| it.parse().unwrap()), ..Default::default() };
            said(&rules, &run("H100", &[kernel("k", 1, 8, before)]), &run("H100", &[kernel("k", 1, 8, now)]))
        };
        assert_eq!(grown(None, 0.010, 0.0111), ["`k` takes 11.10 ms in 2 launches, and took 10.00 ms in 2 launches"]);
        assert_eq!(grown(Some("0.5"), 10.0, 10.6).len(), 1);
        for (allowance, before, now) in [
            (None, 0.010, 0.0109),
            (None, 1e-5, 9e-5),
            (None, 0.0, 1.0),
            (Some("0.5"), 1.0, 1.4),
            (Some("any"), 1.0, 9.0),
        ] {
            assert!(grown(allowance, before, now).is_empty(), "{allowance:?} {before} {now}");
        }
    }

    #[test]
    fn only_the_times_of_one_kind_of_gpu_are_judged() {
        let (fast, slow) = ([kernel("k", 1, 8, 1.0)], [kernel("k", 1, 8, 9.0)]);
        let failed = JobResult { outcome: Outcome::TimedOut.into(), ..run("H100", &fast) };
        for (before, now, reason) in [
            (run("CPU", &fast), "CPU", "the CPU device's say nothing about a GPU"),
            (run("H100", &fast), "CPU", "the CPU device's say nothing about a GPU"),
            (run("CPU", &fast), "H100", "the baseline's are the CPU device's"),
            (run("H200", &fast), "H100", "the baseline ran on H200 (sm_90, 1 GiB) and this on H100 (sm_90, 1 GiB)"),
            (failed, "H100", "the baseline's run ended in another way"),
        ] {
            let said = said(&BaselineArgs::default(), &before, &run(now, &slow));
            assert_eq!(said, [format!("times are not judged, since {reason}")]);
        }
    }

    #[test]
    fn a_loop_nest_is_followed_when_it_moves_but_not_guessed_at() {
        let before = run("H100", &[kernel("p_9", 8, 10, 1.0), kernel("p_12", 12, 30, 1.0), kernel("p_2", 20, 5, 1.0)]);
        let judge = |kernels: &[Kernel]| said(&BaselineArgs::default(), &before, &run("H100", kernels));
        let moved = [kernel("p_2", 3, 5, 1.0), kernel("p_12", 11, 10, 1.0), kernel("p_15", 15, 31, 1.0)];
        assert_eq!(judge(&moved), ["`p_15` has 31 registers on sm_90, and had 30"]);
        assert_eq!(judge(&[kernel("p_9", 9, 30, 1.0)]), ["the baseline has no match for `p_9`"]);
    }

    #[test]
    fn the_general_form_counts_once_it_is_launched() {
        let general = |registers, general_launches| {
            let mut kernel = Kernel { general_launches, ..kernel("k", 1, registers, 1.0) };
            kernel.resources[0].set_form(KernelForm::General);
            run("H100", &[kernel])
        };
        let judge = |launches| said(&BaselineArgs::default(), &general(8, 0), &general(9, launches));
        assert_eq!(
            (judge(0), judge(1)),
            (vec![], vec!["`k` has 9 registers on sm_90 in its general form, and had 8".into()])
        );
    }
}
