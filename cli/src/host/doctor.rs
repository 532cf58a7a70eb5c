//! What this machine has and lacks.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use cufo_worker::{
    Worker,
    cache::Cache,
    libraries::SYSTEM,
    sandbox::Isolation,
    site::Site,
    toolchain::{Part, Toolchain},
};
use itertools::Itertools;

use super::up::postgres;
use crate::{commands::offers::Check, show};

/// `is_local` says that jobs are to run here.
pub async fn checks(site: Site, is_local: bool) -> Vec<Check> {
    let toolchain = Toolchain::find(true, site);
    let path = |path: &Path| path.display().to_string();
    let mut checks = vec![
        ("gfortran", is_local, toolchain.gfortran().map(path)),
        ("g++", is_local && toolchain.gpus.is_err(), toolchain.gxx().map(path)),
        ("NVRTC", is_local, nvrtc(&toolchain)),
        ("GPU", false, gpus(&toolchain)),
    ];
    checks.extend(toolchain.broken_toolkits.iter().map(|fault| ("NVRTC", false, Err(anyhow!("{fault}")))));
    checks.extend(extras(&toolchain).into_iter().map(|(name, found)| (name, false, found)));
    let sandbox = async { Worker::new(toolchain, Cache::none())?.with_sandbox(Isolation::Bubblewrap).await };
    checks.push(("sandbox", is_local, sandbox.await.map(|_| "bubblewrap works".into())));
    checks.push(("PostgreSQL", false, postgres::programs(None).map(|folder| path(&folder))));
    checks
}

fn nvrtc(toolchain: &Toolchain) -> Result<String> {
    let found = toolchain
        .toolkits
        .iter()
        .map(|toolkit| &toolkit.nvrtc)
        .map(|nvrtc| format!("{} ({})", nvrtc.version, nvrtc.path.display()))
        .join(", ");
    Some(found).filter(|found| !found.is_empty()).context("`cufo setup` installs it")
}

/// What only some programs need.
fn extras(toolchain: &Toolchain) -> Vec<(&'static str, Result<String>)> {
    let shown = |path: &PathBuf| path.display().to_string();
    let parts = [Part::Linker, Part::Headers].into_iter().chain(Part::optional()).map(|part| {
        let found = match part {
            Part::Library(library) => toolchain.nvidia_library(library, None),
            _ => toolchain.toolkits.iter().find_map(|toolkit| toolkit.find(part)),
        };
        let option = if Part::BASIC.contains(&part) { String::new() } else { format!(" --with {}", part.name()) };
        (part.name(), found.as_ref().map(shown).with_context(|| format!("`cufo setup{option}` installs it")))
    });
    let system = SYSTEM.map(|name| {
        let found = toolchain.system_libraries.get(name).map(shown);
        (name, found.with_context(|| format!("install the package `lib{name}-dev`")))
    });
    let libraries = toolchain.site.libraries.keys().map(|name| ("site library", Ok(name.clone())));
    let data = toolchain.site.data.iter().map(|folder| ("site data", Ok(shown(folder))));
    parts.chain(system).chain(libraries).chain(data).collect()
}

fn gpus(toolchain: &Toolchain) -> Result<String> {
    let driver = toolchain.gpus.as_ref().map_err(|reason| anyhow!("{reason}; programs run on the CPU device"))?.driver;
    let offers = toolchain.capabilities();
    let can_run = offers.toolkits.iter().any(|toolkit| !toolkit.gpu_targets.is_empty());
    let caveat = if can_run { "" } else { "; no installed toolkit suits it, see `cufo setup --help`" };
    Ok(format!("{}; the driver has CUDA {driver}{caveat}", offers.gpus.iter().map(show::device).join(", ")))
}
