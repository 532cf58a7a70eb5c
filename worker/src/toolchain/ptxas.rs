//! Reads what ptxas and the device linker say about each entry point.

use std::collections::HashMap;

use cufo_proto::v1::KernelResources;
use itertools::Itertools;

/// What the logs of one target say.
#[derive(Default)]
pub struct Account {
    /// By symbol. The caller knows the target and the form.
    pub entries: HashMap<String, KernelResources>,
    /// The functions of relocatable code, which are compiled apart from their callers.
    pub callees: HashMap<String, KernelResources>,
    pub warnings: Vec<String>,
}

impl Account {
    pub fn read(&mut self, log: &str, is_relocatable: bool) {
        // The frame's line follows the function's name. The `Used` line belongs to the entry point being compiled.
        let (mut entry, mut function) = ("", "");
        for line in log.lines() {
            let (class, line) = line.split_once(": ").map_or(("", line), |(class, rest)| (class, rest.trim()));
            if class.starts_with("ptxas warning") {
                self.warnings.push(line.into());
            } else if let Some(rest) = line.strip_prefix("Compiling entry function '") {
                entry = rest.split('\'').next().unwrap_or_default();
                self.entries.insert(entry.into(), KernelResources { symbol: entry.into(), ..Default::default() });
            } else if let Some(name) = line.strip_prefix("Function properties for ") {
                function = name;
            } else if is_relocatable && function != entry && line.contains("bytes stack frame") {
                add_figures(line, self.callees.entry(function.into()).or_default());
            } else if let Some(resources) = self.entries.get_mut(entry) {
                add_figures(line, resources);
            }
        }
    }

    /// Adds what an entry point's calls need, which is known only once the code is linked.
    pub fn read_linker_log(&mut self, log: &str) {
        // The linker runs ptxas on what it is given as PTX.
        self.read(log, true);
        for (heading, line) in log.lines().tuple_windows() {
            let name = heading.split_once("Function properties for '").and_then(|(_, rest)| rest.split('\'').next());
            let Some(name) = name.filter(|_| line.contains(" registers")) else { continue };
            let blank = || KernelResources { symbol: name.into(), ..KernelResources::default() };
            let resources = self.entries.entry(name.into()).or_insert_with(blank);
            for (number, unit) in line.split(',').filter_map(quantity) {
                match unit {
                    "registers" => resources.registers = number,
                    "stack" => resources.stack_bytes = resources.stack_bytes.max(number),
                    _ => {}
                }
            }
        }
    }
}

fn add_figures(line: &str, resources: &mut KernelResources) {
    for (number, unit) in line.split(',').filter_map(quantity) {
        match unit {
            "registers" if line.starts_with("Used ") => resources.registers = number,
            "bytes spill stores" => resources.spill_store_bytes += number,
            "bytes spill loads" => resources.spill_load_bytes += number,
            "bytes stack frame" | "bytes cumulative stack size" => {
                resources.stack_bytes = resources.stack_bytes.max(number);
            }
            _ => {}
        }
    }
}

/// Whether a line of NVRTC's log is part of that account, and so no complaint.
pub fn is_information(line: &str) -> bool {
    line.starts_with("ptxas info") || line.contains("bytes stack frame")
}

/// The functions and variables that a PTX file defines for others.
pub fn exports(ptx: &str) -> impl Iterator<Item = &str> {
    let names = ptx.lines().filter(|line| line.starts_with(".visible")).filter_map(|line| {
        // A function's result stands in parentheses before its name.
        let rest =
            line.split_once("func_retval0").and_then(|(_, rest)| rest.split_once(')')).map_or(line, |(_, rest)| rest);
        rest.split(['(', '[', '=', ';']).next()?.split_whitespace().next_back()
    });
    names.unique()
}

/// Splits `Used 12 registers` or `8 bytes spill loads` into its number and what follows it.
fn quantity(item: &str) -> Option<(u32, &str)> {
    let (number, unit) = item[item.find(|c: char| c.is_ascii_digit())?..].split_once(' ')?;
    Some((number.parse().ok()?, unit))
}

#[cfg(test)]
mod tests {
    use cufo_compiler::GeneratedFile;

    use super::*;
    use crate::toolchain::toolkits;

    const KERNELS: &str = r#"
        __device__ __noinline__ float pick(const float* x, int i) {
            volatile float local[100];
            for (int k = 0; k < 100; k++) local[k] = x[k];
            return local[i];
        }
        extern "C" __global__ void plain(float* x) { x[threadIdx.x] = 1; }
        extern "C" __global__ void calls(float* x, int i) { x[0] = pick(x, i); }
        extern "C" __global__ void __launch_bounds__(1024, 2) spills(double* x, int n) {
            double held[40];
            #pragma unroll
            for (int k = 0; k < 40; k++) held[k] = x[k];
            for (int i = 0; i < n; i++)
                #pragma unroll
                for (int k = 0; k < 40; k++) held[k] = held[k] * held[(k + 7) % 40] + x[i];
            #pragma unroll
            for (int k = 0; k < 40; k++) x[k] = held[k];
        }"#;

    #[test]
    fn the_log_of_every_installed_toolkit_is_understood() {
        let (toolkits, _) = toolkits::load_all();
        assert!(!toolkits.is_empty(), "NVRTC is not installed: run `make setup`");
        let file = |name: &str, text: &str| GeneratedFile { name: name.into(), text: text.into() };
        for toolkit in toolkits {
            let log = toolkit.nvrtc.compile(&file("k.cu", KERNELS), &[], &[], 90).unwrap().log;
            let mut account = Account::default();
            account.read(&log, false);
            let found = account.entries;
            assert_eq!(found.len(), 3, "{log}");
            let plain = &found["plain"];
            assert!((1..=16).contains(&plain.registers), "{log}");
            assert_eq!((plain.stack_bytes, plain.spill_store_bytes), (0, 0), "{log}");
            assert!(found["calls"].stack_bytes >= 400, "{log}");
            assert_eq!(found["spills"].registers, 32, "{log}");
            assert!(found["spills"].spill_store_bytes > 0 && found["spills"].spill_load_bytes > 0, "{log}");
        }
    }
}
