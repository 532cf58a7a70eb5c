//! `-help -Mcuda` and `-help -gpu`: the targets and toolkits at hand, and the flag's other items.

use std::io::{self, Write};

use anyhow::Result;
use cufo_proto::{Access, v1::Toolkit};
use cufo_sources::site::Site;
use itertools::Itertools;

use crate::{host, remote::Remote, show};

const ITEMS: &[[&str; 2]] = &[
    ["maxregcount:N", "The most registers that a kernel may use"],
    ["ptxinfo", "Show each kernel's registers, memory and occupancy"],
    ["time", "Show the times of kernels and transfers"],
    ["keepgpu, keepptx, keepbin", "Save the generated CUDA, the PTX or the cubin"],
    ["gpufile", "Save the generated CUDA and the cubin"],
    ["keep", "Save all three"],
    ["fma, nofma", "Whether a product and a sum are fused; they are by default"],
    ["flushz, noflushz", "Whether tiny real(4) values are flushed to zero"],
    ["fastmath, nofastmath", "Whether division and functions are faster and less exact; implies flushz"],
    ["managed, mem:managed", "Every allocatable is managed"],
    ["nomanaged, mem:separate", "Only what is declared so is managed"],
    ["ccall, ccnative, rdc, lineinfo", "Accepted with no effect, like others that concern only linking or debugging"],
];

pub async fn gpu_items(server: Option<&Access>, flag: &str) -> Result<u8> {
    let offers = match server {
        Some(access) => Remote::new(access)?
            .targets()
            .await?
            .possible_workers()
            .into_iter()
            .flat_map(|it| it.capabilities)
            .collect(),
        None => vec![host::capabilities(Site::default())?],
    };
    let toolkits = offers.into_iter().flat_map(|offers| offers.toolkits).collect_vec();
    let mut rows = Vec::new();
    for &target in toolkits.iter().flat_map(|toolkit| &toolkit.targets).sorted().dedup() {
        let with = versions(toolkits.iter().filter(|toolkit| toolkit.targets.contains(&target))).join(" or ");
        let runs = toolkits.iter().any(|toolkit| toolkit.gpu_targets.contains(&target));
        let runs = if runs { "; a GPU at hand can run it" } else { "" };
        rows.push([format!("cc{target}"), format!("Build for sm_{target}, with CUDA {with}{runs}")]);
    }
    rows.extend(versions(&toolkits).map(|version| [format!("cuda{version}"), format!("Prefer CUDA {version}")]));
    if toolkits.is_empty() {
        let why = if server.is_some() { "no worker has a toolkit" } else { "`cufo setup` installs a toolkit" };
        rows.push(["ccNN, cudaX.Y".into(), format!("There are no targets yet: {why}")]);
    }
    rows.extend(ITEMS.iter().map(|row| row.map(String::from)));

    let prefix = if flag == "-ta" { "tesla:" } else { "" };
    let place = show::plain(server.map_or("this machine", |access| &access.url));
    writeln!(io::stdout(), "{flag}={prefix}ITEM[,ITEM]…, with the targets and toolkits of {place}\n")?;
    show::table(io::stdout(), rows.into_iter().map(|[item, meaning]| [format!("  {item}"), meaning]))?;
    Ok(0)
}

fn versions<'a>(toolkits: impl IntoIterator<Item = &'a Toolkit>) -> impl Iterator<Item = &'a String> {
    toolkits.into_iter().map(|toolkit| &toolkit.version).sorted().dedup()
}

#[cfg(test)]
mod tests {
    use cufo_compiler::Options;

    use super::*;

    #[test]
    fn the_compiler_takes_every_item_that_is_listed() {
        for item in ITEMS.iter().flat_map(|[items, _]| items.split(", ")) {
            Options::parse(&[format!("-gpu={}", item.replace(":N", ":32"))]).unwrap();
        }
    }
}
