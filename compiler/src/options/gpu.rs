//! The items of `-gpu=`, and of its older spellings `-Mcuda=` and `-ta=`.

use super::names::lists;
use super::{FlagError, Options};

/// This list serves for suggestions only.
const WITH_EFFECT: &str = "fma nofma fastmath nofastmath flushz noflushz managed nomanaged mem:managed mem:separate \
    maxregcount: keep keepgpu keepptx keepbin gpufile ptxinfo time unroll nounroll emu fermi kepler maxwell pascal volta";

/// Items, up to any `:`, that concern only speed, debugging, reports, linking or OpenACC.
const NO_EFFECT: &str = "ccall ccall-major ccnative rdc nordc lto nolto debug nodebug lineinfo nolineinfo \
    llvm nollvm nvvm nonvvm loadcache noL1 L1 L2 madconst mul24 charstring \
    deepcopy pin pinned nopinned nounified safecache implicitsections noimplicitsections tripcount stacklimit \
    nostacklimit gvmode beta wait nowait required norequired analysis O0 O1 O2 O3";

/// Items that change what a program means, in a way that cufo lacks.
const UNSUPPORTED: &str = "unified mem:unified zeroinit autocompare redundant nvlamath";

/// The first compute capability of each family that PGI knew by name.
const FAMILIES: &[(&str, u32)] =
    &[("tesla", 10), ("fermi", 20), ("kepler", 30), ("maxwell", 50), ("pascal", 60), ("volta", 70)];

pub fn is_version(text: &str) -> bool {
    text.split('.').all(|part| part.parse::<u32>().is_ok())
}

/// `cc80`, `sm_80`, `cc3x` or a family's name.
fn target(item: &str) -> Option<u32> {
    match item.strip_prefix("cc").or_else(|| item.strip_prefix("sm_")) {
        Some(number) => number.trim_end_matches(['a', 'f']).replace('x', "0").parse().ok(),
        None => FAMILIES.iter().find(|&&(name, _)| name == item).map(|&(_, target)| target),
    }
}

/// `cc2+` and `kepler+` mean that family and all later ones, which any GPU at hand is among.
fn is_open_range(item: &str) -> bool {
    item.strip_suffix('+').and_then(target).is_some()
}

impl Options {
    pub(super) fn apply_gpu(&mut self, flag: &str, item: &str) -> Result<(), FlagError> {
        let (name, value) = item.split_once(':').unwrap_or((item, ""));
        let release = item.strip_prefix("cuda").unwrap_or(item);
        match (name, value) {
            _ if lists(UNSUPPORTED, item) || item.starts_with("mem:unified:") => {
                return Err(FlagError::Unsupported(format!("{flag}={item}")));
            }
            ("fma" | "nofma", "") => self.fma = name == "fma",
            ("fastmath" | "nofastmath", "") => self.fast_math = name == "fastmath",
            ("flushz" | "noflushz", "") => self.flush_to_zero = Some(name == "flushz"),
            ("managed", _) | ("mem", "managed") => (self.managed, self.memory_is_chosen) = (true, true),
            ("nomanaged", "") | ("mem", "separate" | "separate:pinnedalloc" | "separate:nopinnedalloc") => {
                (self.managed, self.memory_is_chosen) = (false, true);
            }
            ("maxregcount", _) => {
                let count = value.parse().ok().filter(|&count| count > 0);
                self.most_registers = Some(count.ok_or_else(|| FlagError::MissingValue(format!("{flag}={name}:")))?);
            }
            ("keep", "") => (self.wanted.cuda, self.wanted.ptx, self.wanted.cubin) = (true, true, true),
            ("gpufile", "") => (self.wanted.cuda, self.wanted.cubin) = (true, true),
            ("keepgpu", "") => self.wanted.cuda = true,
            ("keepptx", "") => self.wanted.ptx = true,
            ("keepbin", "") => self.wanted.cubin = true,
            ("unroll" | "nounroll", "") => self.unrolling.never = name == "nounroll",
            ("ptxinfo", "") => self.wanted.resources = true,
            ("time", "") => self.wanted.times = true,
            ("emu", "") => self.note(&format!("{flag}=emu"), "has no effect: `--device cpu` chooses the emulator"),
            _ if lists(NO_EFFECT, name) || is_open_range(item) => {}
            _ if is_version(release) && (release != item || item.contains('.')) => self.toolkit = Some(release.into()),
            _ => {
                let unknown = || FlagError::unknown_item(flag, item, &[WITH_EFFECT, NO_EFFECT, UNSUPPORTED]);
                self.targets.push(target(item).ok_or_else(unknown)?);
            }
        }
        Ok(())
    }

    /// `-ta=tesla:cc70,managed` is `-acc -gpu=cc70,managed`.
    pub(super) fn apply_accelerator(&mut self, item: &str) -> Result<(), FlagError> {
        self.openacc = true;
        *(if matches!(item, "multicore" | "host") { &mut self.names_host } else { &mut self.names_gpu }) = true;
        match item.split_once(':').unwrap_or((item, "")) {
            ("tesla" | "nvidia" | "multicore" | "host", "") => Ok(()),
            ("tesla" | "nvidia", rest) => self.apply_gpu("-ta", rest),
            _ => self.apply_gpu("-ta", item),
        }
    }
}
