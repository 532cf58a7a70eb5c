//! Which workers can do which jobs. The service and the worker apply the same rule.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::v1::{Capabilities, DeviceKind, JobSpec, Toolkit};

/// The part of a spec that decides which workers can take it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Needs {
    pub gpus: usize,
    pub cpu_device: bool,
    /// In ascending order.
    pub targets: Vec<u32>,
    pub toolkit: String,
}

impl Needs {
    pub fn of(spec: &JobSpec) -> Self {
        Self {
            gpus: if spec.device() == DeviceKind::Gpu { spec.device_count() } else { 0 },
            cpu_device: spec.device() == DeviceKind::Cpu,
            targets: spec.targets.iter().copied().sorted().dedup().collect(),
            toolkit: spec.toolkit.clone(),
        }
    }

    pub fn are_met_by(&self, worker: &Capabilities) -> bool {
        self.choose_toolkit([worker]).is_ok()
    }

    /// The first toolkit with which one of `workers` can do the job, or why there is none, with the choices.
    /// A run on the CPU device that names no target can do without one.
    pub fn choose_toolkit<'a>(
        &self,
        workers: impl IntoIterator<Item = &'a Capabilities>,
    ) -> Result<Option<&'a Toolkit>, String> {
        let toolkits = self.with_devices(workers.into_iter().collect())?.into_iter().flat_map(|w| &w.toolkits);
        let toolkits = toolkits.collect_vec();
        if toolkits.is_empty() {
            let can_do_without = self.cpu_device && self.targets.is_empty() && self.toolkit.is_empty();
            return if can_do_without { Ok(None) } else { Err("NVRTC is not installed: run `cufo setup`".into()) };
        }
        let toolkits = keep(
            toolkits,
            |toolkit| toolkit.has_version(&self.toolkit),
            |all| {
                let versions = all.iter().map(|toolkit| &toolkit.version).unique().join(", ");
                format!("toolkit {} is not available; the toolkits are {versions}", self.toolkit)
            },
        )?;
        let toolkits = keep(
            toolkits,
            |toolkit| self.targets.iter().all(|target| toolkit.targets.contains(target)),
            |all| {
                let available = all.iter().flat_map(|toolkit| &toolkit.targets).collect_vec();
                match list_targets(self.targets.iter().filter(|target| !available.contains(target))) {
                    unknown if unknown.is_empty() => format!("no one toolkit has {}", list_targets(&self.targets)),
                    unknown => format!("cannot build for {unknown}; the targets are {}", list_targets(available)),
                }
            },
        )?;
        let is_wanted = |target: &u32| self.targets.is_empty() || self.targets.contains(target);
        let toolkits = keep(
            toolkits,
            |toolkit| self.gpus == 0 || toolkit.gpu_targets.iter().any(is_wanted),
            |all| match list_targets(all.iter().flat_map(|toolkit| &toolkit.gpu_targets)) {
                choices if choices.is_empty() => {
                    let versions = all.iter().map(|toolkit| &toolkit.version).unique().join(" or ");
                    format!("the GPU or its driver is too old for toolkit {versions}")
                }
                choices => {
                    format!("no GPU can run {}; the targets that run are {choices}", list_targets(&self.targets))
                }
            },
        )?;
        Ok(Some(toolkits[0]))
    }

    fn with_devices<'a>(&self, workers: Vec<&'a Capabilities>) -> Result<Vec<&'a Capabilities>, String> {
        let workers = keep(
            workers,
            |worker| worker.gpus.len() >= self.gpus,
            |all| match all.iter().map(|worker| worker.gpus.len()).max() {
                None => "the service knows of no worker".into(),
                Some(0) => "no worker has a GPU; `--device cpu` runs the job on the CPU device, an emulator".into(),
                Some(most) => format!("the job needs {} GPUs, and no worker has more than {most}", self.gpus),
            },
        )?;
        keep(workers, |worker| worker.cpu_device || !self.cpu_device, |_| "the CPU device needs g++".into())
    }
}

/// Those of `all` that fit, which must be some.
fn keep<T: Copy>(all: Vec<T>, fits: impl Fn(T) -> bool, explain: impl Fn(&[T]) -> String) -> Result<Vec<T>, String> {
    let kept = all.iter().copied().filter(|&item| fits(item)).collect_vec();
    if kept.is_empty() { Err(explain(&all)) } else { Ok(kept) }
}

impl Toolkit {
    /// Whether `wanted` is empty, the whole version or its major part.
    pub fn has_version(&self, wanted: &str) -> bool {
        wanted.is_empty() || self.version == wanted || self.version.split('.').next() == Some(wanted)
    }
}

/// Targets as people write them, in order: `sm_80, sm_90`.
pub fn list_targets<'a>(targets: impl IntoIterator<Item = &'a u32>) -> String {
    targets.into_iter().sorted().dedup().map(|target| format!("sm_{target}")).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::Device;

    fn toolkit(version: &str, targets: &[u32], gpu_targets: &[u32]) -> Toolkit {
        Toolkit { version: version.into(), targets: targets.into(), gpu_targets: gpu_targets.into() }
    }

    fn choose(gpus: usize, targets: &[u32], version: &str) -> String {
        let fleet = [
            Capabilities { toolkits: vec![toolkit("13.0", &[80, 90, 120], &[])], gpus: vec![], cpu_device: true },
            Capabilities {
                toolkits: vec![toolkit("13.1", &[80, 90], &[]), toolkit("12.9", &[60, 80, 90], &[60, 80])],
                gpus: vec![Device::default()],
                cpu_device: false,
            },
        ];
        let needs = Needs { gpus, cpu_device: false, targets: targets.into(), toolkit: version.into() };
        needs.choose_toolkit(&fleet).map_or_else(|refusal| refusal, |toolkit| toolkit.unwrap().version.clone())
    }

    #[test]
    fn the_first_toolkit_that_fits_is_chosen() {
        assert_eq!(choose(0, &[], ""), "13.0");
        assert_eq!(choose(0, &[60, 90], ""), "12.9");
        assert_eq!(choose(0, &[], "12"), "12.9");
        assert_eq!(choose(1, &[], ""), "12.9");
        assert_eq!(choose(1, &[80, 90], ""), "12.9");
    }

    #[test]
    fn a_refusal_gives_the_choices() {
        assert_eq!(choose(0, &[35, 80], ""), "cannot build for sm_35; the targets are sm_60, sm_80, sm_90, sm_120");
        assert_eq!(choose(0, &[60, 120], ""), "no one toolkit has sm_60, sm_120");
        assert_eq!(choose(0, &[], "1"), "toolkit 1 is not available; the toolkits are 13.0, 13.1, 12.9");
        assert_eq!(choose(1, &[90], ""), "no GPU can run sm_90; the targets that run are sm_60, sm_80");
        assert_eq!(choose(1, &[], "13"), "the GPU or its driver is too old for toolkit 13.1");
        assert_eq!(choose(2, &[], ""), "the job needs 2 GPUs, and no worker has more than 1");
    }
}
