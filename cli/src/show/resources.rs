//! The tables of `-gpu=ptxinfo`.

use std::io::{self, Write};

use cufo_proto::v1::{JobResult, KernelForm, KernelResources, Occupancy, OccupancyLimit};
use itertools::Itertools;

use super::{say, table};

const HEADS: [&str; 7] = ["registers", "spill stores", "spill loads", "stack", "shared", "constant", "largest block"];
/// The report has the others.
const BLOCK_SIZES: [u32; 6] = [32, 64, 128, 256, 512, 1024];

pub fn resources(result: &JobResult) {
    if result.toolkit.is_empty() && !result.kernels.is_empty() {
        say("`ptxinfo` has nothing to show, since NVRTC did not run");
    }
    result.targets.iter().try_for_each(|&target| write(result, target, &mut io::stderr().lock())).ok();
}

fn write(result: &JobResult, target: u32, to: &mut impl Write) -> io::Result<()> {
    let entries = result.kernels.iter().flat_map(|kernel| {
        kernel.resources.iter().filter(|entry| entry.target == target).map(|entry| {
            let form = if entry.form() == KernelForm::General { " (general)" } else { "" };
            (format!("{}{form}", kernel.name), entry)
        })
    });
    let entries = entries.collect_vec();
    let mut section = |title: String, heads: Vec<String>, cells: fn(&KernelResources) -> Vec<String>| {
        let rows = entries.iter().map(|(name, entry)| (name.clone(), cells(entry)));
        writeln!(to)?;
        table(&mut *to, [(title, heads)].into_iter().chain(rows).map(|(first, rest)| [first].into_iter().chain(rest)))
    };
    if !entries.is_empty() {
        section(format!("sm_{target}"), HEADS.map(String::from).into(), figures)?;
    }
    if entries.iter().any(|(_, entry)| !entry.occupancy.is_empty()) {
        section("occupancy".into(), BLOCK_SIZES.map(|threads| format!("{threads} threads")).into(), occupancies)?;
    }
    Ok(())
}

fn figures(entry: &KernelResources) -> Vec<String> {
    let memory =
        [entry.spill_store_bytes, entry.spill_load_bytes, entry.stack_bytes, entry.shared_bytes, entry.constant_bytes];
    let largest = if entry.max_block_threads == 0 { "-".into() } else { entry.max_block_threads.to_string() };
    [entry.registers.to_string()].into_iter().chain(memory.map(|bytes| format!("{bytes} B"))).chain([largest]).collect()
}

fn occupancies(entry: &KernelResources) -> Vec<String> {
    entry.occupancy.iter().filter(|it| BLOCK_SIZES.contains(&it.block_threads)).map(occupancy).collect()
}

fn occupancy(occupancy: &Occupancy) -> String {
    let limit = match occupancy.limit() {
        OccupancyLimit::Unspecified => "",
        OccupancyLimit::Warps if occupancy.fraction >= 1.0 => "",
        OccupancyLimit::Warps => " warps",
        OccupancyLimit::Blocks => " blocks",
        OccupancyLimit::Registers => " registers",
        OccupancyLimit::SharedMemory => " shared",
        OccupancyLimit::LaunchBounds => " bounds",
    };
    format!("{:.0}%{limit}", 100.0 * occupancy.fraction)
}
