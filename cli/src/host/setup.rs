//! `cufo setup`: installs what is missing of NVIDIA's toolkit.

use anyhow::{Context, Result};
use cufo_proto::v1;
use cufo_worker::toolchain::{Part, Toolkit, Version, driver_version, toolkits, wheels::RELEASES};
use itertools::Itertools;

use crate::show;

pub async fn setup(versions: &[String], extras: &[Part]) -> Result<u8> {
    let parts = Part::BASIC.iter().chain(extras).copied().collect_vec();
    let driver = driver_version();
    let has_version = |version: Version, wanted: Option<&String>| match wanted {
        Some(wanted) => v1::Toolkit { version: version.to_string(), ..v1::Toolkit::default() }.has_version(wanted),
        None => driver.is_none_or(|driver| version.major <= driver.major),
    };
    let wishes = if versions.is_empty() { vec![None] } else { versions.iter().map(Some).collect() };
    for wanted in wishes {
        let lacks =
            |toolkit: &Toolkit| parts.iter().copied().filter(|&part| toolkit.find(part).is_none()).collect_vec();
        let (installed, _) = toolkits::load_all();
        let suitable = || installed.iter().filter(|toolkit| has_version(toolkit.version(), wanted));
        if let Some(toolkit) = suitable().find(|toolkit| lacks(toolkit).is_empty()) {
            show::say(&format!("toolkit {} is already there: {}", toolkit.version(), toolkit.nvrtc.path.display()));
            continue;
        }
        let release = RELEASES.iter().find(|release| has_version(release.version, wanted)).with_context(|| {
            let choices = RELEASES.iter().map(|release| release.version).join(", ");
            let wish = wanted.map_or("a toolkit as old as this machine's driver".into(), |v| format!("toolkit {v}"));
            format!("cannot install {wish}; the choices are {choices}")
        })?;
        let begun = suitable().find(|toolkit| toolkit.version() == release.version);
        let missing = begun.map_or_else(|| parts.clone(), |toolkit| lacks(toolkit));
        let names = missing.iter().map(|part| part.name()).join(", ");
        show::say(&format!("downloading with pip, for CUDA {}: {names}", release.version));
        release.install(&missing).await?;

        let (installed, broken) = toolkits::load_all();
        let toolkit = installed.iter().find(|toolkit| toolkit.version() == release.version);
        let toolkit = toolkit.with_context(|| format!("the installed NVRTC does not load: {}", broken.join("; ")))?;
        show::say(&format!("installed toolkit {}: {}", release.version, toolkit.nvrtc.path.display()));
    }
    Ok(0)
}
