//! What each kernel takes of a GPU, and how full that lets the GPU be.

use std::{collections::HashMap, sync::OnceLock};

use cufo_compiler::{
    Code, Diagnostic, Severity,
    manifest::{Built, Checking, Kernel},
};
use cufo_proto::{
    list_targets,
    v1::{self, ArtifactKind, JobResult, KernelForm, KernelResources},
};
use itertools::Itertools;

use super::Build;
use crate::toolchain::{
    cubin::Cubin,
    occupancy::{Demand, MOST_BLOCK_THREADS, Multiprocessor, WARP},
    ptxas::Account,
};

/// With more entry points than this, over all targets, the occupancy at every block size would crowd the result.
const MOST_DETAILED_ENTRIES: usize = 1000;

/// What the entry points that the device runs demand, by symbol. Unknown for PTX that the driver compiles.
#[derive(Default)]
pub struct Loaded(OnceLock<HashMap<String, Demand>>);

impl Loaded {
    pub fn demands(&self) -> Option<&HashMap<String, Demand>> {
        self.0.get()
    }

    pub fn set_demands(&self, demands: Option<HashMap<String, Demand>>) {
        demands.into_iter().for_each(|demands| _ = self.0.set(demands));
    }

    /// Lets the CPU device refuse the blocks that a GPU of this target would.
    pub fn describe(&self, kernel: &mut Kernel, target: u32) {
        let built = |symbol: &String| {
            let demand @ Demand { registers, launch_bound, .. } = *self.0.get()?.get(symbol)?;
            Some(Built { registers, launch_bound, most_threads: Multiprocessor::of(target)?.largest_block(demand) })
        };
        kernel.built =
            [&kernel.tuned_symbol, kernel.general_symbol.as_ref().unwrap_or(&kernel.tuned_symbol)].map(built);
    }

    pub fn add_occupancy(&self, result: &mut JobResult) {
        let multiprocessor = result.device.as_ref().and_then(|device| Multiprocessor::of(device.sm));
        let (Some(demands), Some(multiprocessor)) = (self.0.get(), multiprocessor) else { return };
        let launched = result.kernels.iter().filter(|kernel| kernel.launches > 0).into_group_map_by(|it| &it.name);
        for site in result.timings.iter_mut().flat_map(|timings| &mut timings.launch_sites) {
            let form = if site.general_launches < site.launches { KernelForm::Tuned } else { KernelForm::General };
            let threads = site.block.iter().copied().fold(1, u32::saturating_mul);
            let occupancy = |kernel: &&v1::Kernel| {
                let demand = *demands.get(&kernel.resources.iter().find(|entry| entry.form() == form)?.symbol)?;
                let shared_bytes = demand.shared_bytes.saturating_add(site.shared_bytes);
                Some(multiprocessor.occupancy(Demand { shared_bytes, ..demand }, threads))
            };
            // A site has only the name, which kernels of different modules may share.
            let namesakes = launched.get(&site.kernel).into_iter().flatten();
            site.occupancy = namesakes.filter_map(occupancy).all_equal_value().ok();
        }
    }
}

fn entries(kernel: &Kernel) -> impl Iterator<Item = (KernelForm, &str)> {
    let general = kernel.general_symbol.as_deref().map(|symbol| (KernelForm::General, symbol));
    [(KernelForm::Tuned, &*kernel.tuned_symbol)].into_iter().chain(general)
}

impl Build<'_> {
    /// Puts one target's figures in the result.
    pub fn note_resources(&self, account: &Account, cubin: &[u8], target: u32) -> anyhow::Result<()> {
        let (cubin, kernels) = (Cubin::parse(cubin, target)?, &self.translation.manifest.kernels);
        let is_detailed = kernels.iter().flat_map(entries).count() * self.plan.targets.len() <= MOST_DETAILED_ENTRIES;
        let sizes = (WARP..=MOST_BLOCK_THREADS).step_by(WARP as usize);
        let sizes = sizes.filter(|threads| is_detailed || threads.is_power_of_two()).collect_vec();
        let (is_main, mut demands) = (target == self.plan.main_target, HashMap::new());
        self.record.update(|result| {
            for (kernel, described) in result.kernels.iter_mut().zip(kernels) {
                for (form, symbol) in entries(described) {
                    let Some(logged) = account.entries.get(symbol) else { continue };
                    let (resources, demand) = measure(logged, account, &cubin, Multiprocessor::of(target), &sizes);
                    if is_main && form == KernelForm::Tuned {
                        kernel.registers = Some(resources.registers);
                    }
                    kernel.resources.push(KernelResources { target, form: form.into(), ..resources });
                    demands.insert(symbol.into(), demand);
                }
            }
        });
        if is_main && self.plan.image != Some(ArtifactKind::Ptx) {
            self.loaded.0.get_or_init(|| demands);
        }
        Ok(())
    }

    /// Once all targets are built: passes on the `warnings` of ptxas for each, and notes the spills.
    pub async fn remark_on_resources(&self, warnings: &[(u32, String)]) {
        let explained = warnings.iter().filter_map(|(target, text)| Some((*target, self.explain(text)?))).collect_vec();
        let distinct = explained.iter().map(|(_, warning)| warning);
        let distinct = distinct.unique_by(|it| (&it.message, it.location.as_ref().map(|at| (&at.file, at.line))));
        let mut remarks = distinct
            .map(|warning| {
                let targets = explained.iter().filter(|(_, own)| own == warning).map(|&(target, _)| target);
                let message = format!("for {}, {}", list_targets(&targets.dedup().collect_vec()), warning.message);
                Diagnostic { message, ..warning.clone() }
            })
            .collect_vec();
        // The spills of checked code say nothing about the user's.
        let is_plain = self.translation.manifest.checking == Checking::Nothing;
        self.record.update(|result| {
            let kernels = result.kernels.iter().zip(&self.translation.manifest.kernels).filter(|_| is_plain);
            remarks.extend(kernels.filter_map(|(kernel, described)| self.spill_note(&kernel.resources, described)));
        });
        self.record.diagnose(remarks).await;
    }

    /// Nothing for a warning of ptxas that is not about a bound which the user set.
    fn explain(&self, text: &str) -> Option<Diagnostic> {
        if text.contains("minnctapersm will be ignored") {
            let message = "a multiprocessor cannot hold as many blocks as `launch_bounds` asks for, so their number \
                is ignored";
            let location = self.kernel_named_in(text).map(|kernel| kernel.location.clone());
            return Some(Diagnostic { location, ..Diagnostic::new(Severity::Warning, Code::Device, message) });
        }
        let asked = self.options.most_registers?;
        let message = match text.split_once("to lower bound of ") {
            Some((_, least)) => format!("`maxregcount:{asked}` is raised to the least that ptxas allows, {least}"),
            None if text.contains("Too big maxrregcount") => {
                format!("`maxregcount:{asked}` is more than a thread can have, and is ignored")
            }
            None => return None,
        };
        Some(Diagnostic::new(Severity::Warning, Code::Flag, message))
    }

    /// Tells of the entry point that matters most among those that spill.
    fn spill_note(&self, resources: &[KernelResources], kernel: &Kernel) -> Option<Diagnostic> {
        let spilling = resources.iter().filter(|entry| entry.spill_store_bytes > 0 || entry.spill_load_bytes > 0);
        let entry = spilling.max_by_key(|it| (it.form() == KernelForm::Tuned, it.target == self.plan.main_target))?;
        let KernelResources { target, registers, spill_store_bytes: stores, spill_load_bytes: loads, .. } = entry;
        let form = if entry.form() == KernelForm::General { "the general form of " } else { "" };
        let message = format!(
            "{form}`{}` spills to local memory on sm_{target}, with {registers} registers: {stores} bytes of stores \
            and {loads} of loads",
            kernel.name
        );
        let hint = match kernel.most_threads.or(self.options.most_registers) {
            Some(_) => {
                "that costs time; a looser `launch_bounds` or `maxregcount`, or fewer values in use at once, avoids it"
            }
            None => "that costs time; it comes of many values in use at once, or of a call that is not inlined",
        };
        Some(Diagnostic::new(Severity::Note, Code::Device, message).at(kernel.location.clone()).with_hint(hint))
    }

    /// The kernel whose entry point a line of a log is about.
    pub fn kernel_named_in(&self, line: &str) -> Option<&Kernel> {
        let is_named = |symbol| line.split(|c: char| !c.is_alphanumeric() && c != '_').contains(&symbol);
        self.translation.manifest.kernels.iter().find(|kernel| entries(kernel).any(|(_, symbol)| is_named(symbol)))
    }
}

/// Completes what the logs say of an entry point, with its occupancy at these block `sizes`.
fn measure<'a>(
    logged: &'a KernelResources,
    account: &Account,
    cubin: &Cubin<'a>,
    multiprocessor: Option<Multiprocessor>,
    sizes: &[u32],
) -> (KernelResources, Demand) {
    let (symbol, mut resources) = (&*logged.symbol, logged.clone());
    for callee in cubin.reached_from(symbol).into_iter().filter_map(|name| account.callees.get(name)) {
        resources.spill_store_bytes += callee.spill_store_bytes;
        resources.spill_load_bytes += callee.spill_load_bytes;
    }
    (resources.shared_bytes, resources.constant_bytes) = (cubin.shared_bytes(symbol), cubin.constant_bytes(symbol));
    let demand = Demand {
        registers: resources.registers,
        shared_bytes: resources.shared_bytes,
        barriers: cubin.barriers(symbol),
        launch_bound: cubin.launch_bound(symbol),
    };
    if let Some(multiprocessor) = multiprocessor {
        resources.max_block_threads = multiprocessor.largest_block(demand);
        resources.occupancy = sizes.iter().map(|&threads| multiprocessor.occupancy(demand, threads)).collect();
    }
    (resources, demand)
}
