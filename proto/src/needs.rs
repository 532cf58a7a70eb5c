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
    pub nvcc: bool,
    /// Both in ascending order.
    pub libraries: Vec<String>,
    pub site_data: Vec<String>,
    /// In ascending order. Empty if any worker will do.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub worker_ids: Vec<String>,
}

impl Needs {
    pub fn of(spec: &JobSpec) -> Self {
        Self {
            gpus: if spec.device() == DeviceKind::Gpu { spec.device_count() } else { 0 },
            cpu_device: spec.device() == DeviceKind::Cpu,
            targets: spec.targets.iter().copied().sorted().dedup().collect(),
            toolkit: spec.toolkit.clone(),
            nvcc: spec.needs_nvcc,
            libraries: spec.libraries.iter().cloned().sorted().dedup().collect(),
            site_data: spec.run.iter().flat_map(|run| run.site_data.clone()).sorted().dedup().collect(),
            worker_ids: spec.worker_ids.iter().cloned().sorted().dedup().collect(),
        }
    }

    /// Whether the job may go to this worker, if it can do it.
    pub fn allow(&self, worker_id: &str) -> bool {
        self.worker_ids.is_empty() || self.worker_ids.iter().any(|id| id == worker_id)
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
        let workers = self.with_files(self.with_devices(workers.into_iter().collect())?)?;
        let toolkits = workers.into_iter().flat_map(|worker| &worker.toolkits).collect_vec();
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
        let lacks_nvcc = |_: &[_]| "nvcc is not available; `cufo setup --with nvcc` installs it".into();
        Ok(Some(keep(toolkits, |toolkit| toolkit.has_nvcc || !self.nvcc, lacks_nvcc)?[0]))
    }

    fn with_files<'a>(&self, workers: Vec<&'a Capabilities>) -> Result<Vec<&'a Capabilities>, String> {
        let libraries = |worker: &'a Capabilities| worker.libraries.iter().map(|library| &library.name).collect();
        let workers = with_each(workers, ("library", "libraries"), &self.libraries, libraries)?;
        with_each(workers, ("data folder", "data folders"), &self.site_data, |worker| {
            worker.data_folders.iter().collect()
        })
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

/// Those of `workers` that offer all the things that are `wanted`.
fn with_each<'a>(
    workers: Vec<&'a Capabilities>,
    (thing, things): (&str, &str),
    wanted: &[String],
    offers: impl Fn(&'a Capabilities) -> Vec<&'a String>,
) -> Result<Vec<&'a Capabilities>, String> {
    wanted.iter().try_fold(workers, |workers, name| {
        let explain = |all: &[_]| match all.iter().copied().flat_map(&offers).sorted().dedup().join(", ") {
            choices if choices.is_empty() => format!("the {thing} {name} is not available, and nor is any other"),
            choices => format!("the {thing} {name} is not available; the {things} are {choices}"),
        };
        keep(workers, |worker| offers(worker).contains(&name), explain)
    })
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
    use crate::v1::{Device, Library};

    fn toolkit(version: &str, targets: &[u32], gpu_targets: &[u32]) -> Toolkit {
        Toolkit { version: version.into(), targets: targets.into(), gpu_targets: gpu_targets.into(), has_nvcc: false }
    }

    fn choose(gpus: usize, targets: &[u32], version: &str) -> String {
        let fleet = [
            Capabilities {
                toolkits: vec![toolkit("13.0", &[80, 90, 120], &[])],
                cpu_device: true,
                ..Default::default()
            },
            Capabilities {
                toolkits: vec![toolkit("13.1", &[80, 90], &[]), toolkit("12.9", &[60, 80, 90], &[60, 80])],
                gpus: vec![Device::default()],
                ..Default::default()
            },
        ];
        let needs = Needs { gpus, targets: targets.into(), toolkit: version.into(), ..Needs::default() };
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
    fn one_worker_must_have_every_library_and_nvcc() {
        let worker = |version, libraries: &[&str], has_nvcc| Capabilities {
            toolkits: vec![Toolkit { has_nvcc, ..toolkit(version, &[90], &[]) }],
            libraries: libraries.iter().map(|&name| Library { name: name.into(), modules: Vec::new() }).collect(),
            ..Default::default()
        };
        let fleet = [worker("13.0", &["blas", "cublas"], false), worker("12.9", &["blas", "cufft"], true)];
        let choose = |libraries: &[&str], nvcc| {
            let needs =
                Needs { libraries: libraries.iter().map(|&name| name.into()).collect(), nvcc, ..Needs::default() };
            needs.choose_toolkit(&fleet).map_or_else(|refusal| refusal, |toolkit| toolkit.unwrap().version.clone())
        };
        assert_eq!(choose(&["blas"], false), "13.0");
        assert_eq!(choose(&["blas", "cufft"], false), "12.9");
        assert_eq!(choose(&["blas"], true), "12.9");
        assert_eq!(
            choose(&["cublas", "cufft"], false),
            "the library cufft is not available; the libraries are blas, cublas"
        );
        assert!(choose(&["cublas"], true).starts_with("nvcc is not available"));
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
