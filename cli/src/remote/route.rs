//! Tells the service what a job needs of its worker, since the service reads neither flags nor sources.

use anyhow::Result;
use cufo_compiler::Options;
use cufo_proto::v1::{DeviceKind, JobSpec, WorkerStatus};
use cufo_sources::{Program, libraries, site::Site};
use itertools::Itertools;

use super::Remote;

impl Remote {
    /// The spec's files must still have their contents.
    pub(super) async fn route(&self, spec: &mut JobSpec, options: &Options) -> Result<()> {
        spec.libraries = libraries::required(options, spec.device()).collect();
        let program = Program::of(spec, options);
        let may_call_library = spec.device() == DeviceKind::Gpu && !libraries::mentioned(program.files()).is_empty();
        if options.targets.is_empty() && !program.needs_nvcc() && !may_call_library {
            return Ok(());
        }
        let workers = self.targets().await?.possible_workers();
        let toolkits = || workers.iter().flat_map(|worker| &worker.capabilities).flat_map(|offers| &offers.toolkits);
        // What becomes of a target or a `.cu` file that no worker can build is for the worker to say.
        let is_known = |target: &&u32| toolkits().any(|toolkit| toolkit.targets.contains(target));
        spec.targets.extend(options.targets.iter().filter(is_known));
        spec.needs_nvcc = program.needs_nvcc() && toolkits().any(|toolkit| toolkit.has_nvcc);
        if may_call_library {
            let (_, called) =
                cufo_sources::check(spec, &Site::default(), site_modules(&workers, &spec.libraries)).await?;
            spec.libraries.extend(called.iter().flatten().map(|own| own.name().into()));
        }
        Ok(())
    }
}

/// The modules that come with the libraries of these names, on any of the workers.
pub fn site_modules(workers: &[WorkerStatus], names: &[String]) -> Vec<String> {
    let libraries = workers.iter().flat_map(|worker| &worker.capabilities).flat_map(|offers| &offers.libraries);
    libraries
        .filter(|library| names.contains(&library.name))
        .flat_map(|library| library.modules.clone())
        .unique()
        .collect()
}
