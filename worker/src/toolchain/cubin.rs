//! Reads from a cubin what the driver will find there.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use object::{
    Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolKind,
    read::elf::{ElfFile64, ElfSection64},
};

use super::occupancy::RESERVED_SHARED_BYTES;

/// Attributes in a function's `.nv.info` section: `.maxntid`, `.reqntid` and the count of barriers.
const MOST_THREADS: u8 = 0x05;
const REQUIRED_THREADS: u8 = 0x10;
const BARRIERS: u8 = 0x4c;
/// The format of an attribute whose value is the length of the bytes that follow it.
const SIZED: u8 = 4;

pub struct Cubin<'b> {
    file: ElfFile64<'b>,
    sections: HashMap<&'b str, object::SectionIndex>,
    target: u32,
}

impl<'b> Cubin<'b> {
    pub fn parse(bytes: &'b [u8], target: u32) -> Result<Self> {
        let file = ElfFile64::parse(bytes).context("cannot read the cubin")?;
        let sections = file.sections().filter_map(|section| Some((section.name().ok()?, section.index()))).collect();
        Ok(Self { file, sections, target })
    }

    fn section(&self, name: &str) -> Option<ElfSection64<'b, '_>> {
        self.file.section_by_index(*self.sections.get(name)?).ok()
    }

    fn size(&self, name: &str) -> u32 {
        self.section(name).map_or(0, |section| section.size() as u32)
    }

    /// The names of the entry points, and of the variables that the host can look up.
    pub fn exports(&self) -> HashSet<&'b str> {
        // Only an entry point has a bank of parameters.
        let entries = self.sections.keys().filter_map(|name| name.strip_prefix(".nv.constant0."));
        let variables =
            self.file.symbols().filter(|symbol| symbol.kind() != SymbolKind::Text && !symbol.is_undefined());
        entries.chain(variables.filter_map(|symbol| symbol.name().ok())).collect()
    }

    pub fn shared_bytes(&self, entry: &str) -> u32 {
        // From sm_90 on, the section begins with what the driver keeps for itself.
        let reserved = if self.target >= 90 { RESERVED_SHARED_BYTES } else { 0 };
        self.size(&format!(".nv.shared.{entry}")).saturating_sub(reserved)
    }

    /// The banks of its parameters, of its own constants and of the program's.
    pub fn constant_bytes(&self, entry: &str) -> u32 {
        let own = [0, 2].map(|bank| self.size(&format!(".nv.constant{bank}.{entry}")));
        own.iter().sum::<u32>() + self.size(".nv.constant3")
    }

    /// The most threads of a block, if the entry point states them.
    pub fn launch_bound(&self, entry: &str) -> Option<u32> {
        let (_, sizes) = self.attribute(entry, MOST_THREADS).or_else(|| self.attribute(entry, REQUIRED_THREADS))?;
        Some(sizes.as_chunks().0.iter().map(|&size| u32::from_le_bytes(size)).fold(1, u32::saturating_mul))
    }

    pub fn barriers(&self, entry: &str) -> u32 {
        // CUDA 12 has the count among the flags of the code's section.
        let code = self.section(&format!(".text.{entry}"));
        let flags = code.map_or(0, |code| code.elf_section_header().sh_flags.get(self.file.endian()).0);
        self.attribute(entry, BARRIERS).map_or((flags >> 20) as u32 & 0x7f, |(count, _)| count.into())
    }

    /// Its value, and the bytes that follow it.
    fn attribute(&self, entry: &str, wanted: u8) -> Option<(u16, &'b [u8])> {
        let mut rest = self.section(&format!(".nv.info.{entry}"))?.data().ok()?;
        loop {
            let (&[format, attribute, low, high], after) = rest.split_first_chunk()?;
            let value = u16::from_le_bytes([low, high]);
            let bytes;
            (bytes, rest) = after.split_at_checked(if format == SIZED { value.into() } else { 0 })?;
            if attribute == wanted {
                return Some((value, bytes));
            }
        }
    }

    /// The names that relocatable code reaches from an entry point, at any depth.
    pub fn reached_from(&self, entry: &'b str) -> HashSet<&'b str> {
        let (mut reached, mut pending) = (HashSet::new(), vec![entry]);
        while let Some(function) = pending.pop() {
            let Some(code) = self.section(&format!(".text.{function}")) else { continue };
            let names = code.relocations().filter_map(|(_, relocation)| match relocation.target() {
                RelocationTarget::Symbol(index) => self.file.symbol_by_index(index).ok()?.name().ok(),
                _ => None,
            });
            pending.extend(names.filter(|name| reached.insert(*name)));
        }
        reached
    }
}

#[cfg(test)]
mod tests {
    use cufo_compiler::GeneratedFile;

    use super::*;
    use crate::toolchain::{
        jitlink::{self, InputKind},
        toolkits,
    };

    const KERNELS: &str = r#"
        __constant__ float table[2000];
        extern "C" __device__ __noinline__ float far(float* x) {
            __shared__ float own[100];
            own[threadIdx.x] = x[1];
            asm volatile("bar.sync 2;" ::: "memory");
            return own[3];
        }
        extern "C" __global__ void plain(float* x) { x[threadIdx.x] = 1; }
        extern "C" __global__ void __launch_bounds__(200, 2) rich(float* x, int n) {
            __shared__ float tile[300];
            tile[threadIdx.x] = table[n];
            __syncthreads();
            x[threadIdx.x] = tile[n] + far(x);
        }"#;

    #[test]
    fn whole_and_linked_cubins_of_every_installed_toolkit_are_understood() {
        let (toolkits, _) = toolkits::load_all();
        assert!(!toolkits.is_empty(), "NVRTC is not installed: run `make setup`");
        let source = GeneratedFile { name: "k.cu".into(), text: KERNELS.into() };
        for toolkit in toolkits {
            let all = &toolkit.nvrtc.targets;
            for (target, is_linked) in itertools::iproduct!([all[0], 80, 90, all[all.len() - 1]], [false, true]) {
                let flags = [format!("-rdc={is_linked}")];
                let mut bytes = toolkit.nvrtc.compile(&source, &[], &flags, target).unwrap().images.unwrap().cubin;
                if is_linked {
                    let inputs = [("k.cu".into(), InputKind::Cubin, bytes)];
                    bytes = jitlink::Linker::of(&toolkit).unwrap().link(&inputs, target, None).unwrap().cubin.unwrap();
                }
                let (cubin, case) = (Cubin::parse(&bytes, target).unwrap(), (toolkit.version(), target, is_linked));
                let both = ["plain", "rich"];
                assert_eq!(both.map(|entry| cubin.shared_bytes(entry)), [0, 1600], "{case:?}");
                assert_eq!(both.map(|entry| cubin.launch_bound(entry)), [None, Some(200)], "{case:?}");
                assert!((8008..9100).contains(&cubin.constant_bytes("plain")), "{case:?}");
                assert_eq!(both.map(|entry| cubin.barriers(entry)), [0, 3], "{case:?}");
                let calls_far = |entry| cubin.reached_from(entry).iter().any(|name| name.starts_with("far"));
                assert_eq!(both.map(calls_far), [false, is_linked], "{case:?}");
            }
        }
    }
}
