//! What one run says of each kernel.

use cufo_proto::v1::{JobResult, Kernel, KernelForm, LaunchSite};
use itertools::Itertools;
use serde::Serialize;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KernelFacts {
    /// With its place, where two modules each have a kernel of that name.
    pub name: String,
    pub registers: Option<u32>,
    pub spill_store_bytes: Option<u32>,
    pub occupancy: Option<f32>,
    pub block_threads: Option<u32>,
    pub launches: u64,
    /// How many of them have only an estimate in the time.
    pub estimated_launches: u64,
    /// 0 if no launch was timed.
    #[serde(skip)]
    pub seconds: f64,
}

/// The kernels, and then what was launched without being one: a graph, whose kernels have no times of their own.
pub fn kernels(run: &JobResult) -> Vec<KernelFacts> {
    let sites = run.timings.iter().flat_map(|timings| &timings.launch_sites);
    let sites = sites.into_group_map_by(|site| site.kernel.as_str());
    let namesakes = run.kernels.iter().counts_by(|kernel| kernel.name.as_str());
    let kernels = run.kernels.iter().map(|kernel| match kernel.location.as_ref() {
        // A site names its kernel without a module, so it cannot be told from a namesake's.
        Some(at) if namesakes[&*kernel.name] > 1 => {
            KernelFacts { name: format!("{} ({}:{})", kernel.name, at.file, at.line), ..facts(kernel, &[], run) }
        }
        _ => facts(kernel, sites.get(&*kernel.name).map_or(&[], Vec::as_slice), run),
    });
    let others = sites.iter().filter(|&(name, _)| !namesakes.contains_key(name)).sorted_by_key(|&(name, _)| name);
    let others = others.map(|(&name, sites)| KernelFacts {
        name: name.into(),
        launches: sites.iter().map(|site| site.launches).fold(0, u64::saturating_add),
        estimated_launches: sites.iter().map(|site| site.estimated_launches).fold(0, u64::saturating_add),
        seconds: sites.iter().map(|site| site.total_seconds).sum(),
        ..KernelFacts::default()
    });
    kernels.chain(others).collect()
}

/// The one that ran.
pub fn target(run: &JobResult) -> Option<u32> {
    run.targets.iter().copied().filter(|&target| run.device.as_ref().is_none_or(|device| target <= device.sm)).max()
}

fn facts(kernel: &Kernel, sites: &[&LaunchSite], run: &JobResult) -> KernelFacts {
    let is_general = kernel.launches > 0 && kernel.general_launches == kernel.launches;
    let form = if is_general { KernelForm::General } else { KernelForm::Tuned };
    let resources = kernel.resources.iter().filter(|resources| Some(resources.target) == target(run));
    let resources = resources.min_by_key(|resources| resources.form() != form);
    let slowest = sites.iter().max_by(|one, other| one.total_seconds.total_cmp(&other.total_seconds));
    let occupancy = slowest.and_then(|site| site.occupancy);
    KernelFacts {
        name: kernel.name.clone(),
        registers: resources.map(|resources| resources.registers),
        spill_store_bytes: resources.map(|resources| resources.spill_store_bytes),
        occupancy: occupancy.map(|occupancy| occupancy.fraction),
        block_threads: occupancy.map(|occupancy| occupancy.block_threads),
        launches: kernel.launches,
        estimated_launches: kernel.estimated_launches,
        seconds: kernel.total_seconds,
    }
}

#[cfg(test)]
mod tests {
    use cufo_proto::v1::{Device, KernelResources, Location, Timings};

    use super::*;

    #[test]
    fn the_registers_are_those_of_the_target_and_the_form_that_ran() {
        let resources = [80, 90].into_iter().cartesian_product([KernelForm::Tuned, KernelForm::General]);
        let resources = resources.map(|(target, form)| KernelResources {
            target,
            form: form.into(),
            registers: target + u32::from(form == KernelForm::General),
            ..KernelResources::default()
        });
        let kernel = Kernel { launches: 2, resources: resources.collect(), ..Kernel::default() };
        let run = JobResult {
            kernels: [1, 2].map(|general_launches| Kernel { general_launches, ..kernel.clone() }).into(),
            targets: vec![80, 90],
            device: Some(Device { sm: 86, ..Device::default() }),
            ..JobResult::default()
        };
        assert_eq!(kernels(&run).iter().flat_map(|kernel| kernel.registers).collect_vec(), [80, 81]);
    }

    #[test]
    fn namesakes_and_graphs_are_each_listed_by_themselves() {
        let kernel = |line| Kernel {
            name: "k".into(),
            location: Some(Location { file: "a.cuf".into(), line, ..Location::default() }),
            ..Kernel::default()
        };
        let site = |name: &str| LaunchSite { kernel: name.into(), total_seconds: 1.5, ..LaunchSite::default() };
        let timings = Timings { launch_sites: ["k", "(graph)", "(graph)"].map(site).into(), ..Timings::default() };
        let run = JobResult { kernels: vec![kernel(3), kernel(9)], timings: Some(timings), ..JobResult::default() };
        let listed = kernels(&run).iter().map(|kernel| format!("{} {}", kernel.name, kernel.seconds)).join(", ");
        assert_eq!(listed, "k (a.cuf:3) 0, k (a.cuf:9) 0, (graph) 3");
    }
}
