//! The macros that a preprocessed file starts with.

use super::macros::Macros;
use crate::{Code, Diagnostic, Options};

/// Macros that are 1.
const PRESENT: &str = "__CUFO__ __PGI __NVCOMPILER __linux__ __linux linux __unix__ __unix unix __LP64__";
const PROCESSOR: &str = if cfg!(target_arch = "aarch64") { "__aarch64__" } else { "__x86_64__ __x86_64 __amd64__" };

/// Programs test these to avoid the faults and gaps of old releases, so they name a recent one.
const VERSIONS: &[(&str, &str)] = &[
    ("__NVCOMPILER_MAJOR__ __PGIC__ __PGIF90__", "25"),
    ("__NVCOMPILER_MINOR__ __PGIC_MINOR__ __PGIF90_MINOR__", "9"),
    ("__NVCOMPILER_PATCHLEVEL__ __PGIC_PATCHLEVEL__ __PGIF90_PATCHLEVEL__", "0"),
    ("__CUDA_API_VERSION __CUDA_VERSION", "13000"),
    // The same sources always give the same program.
    ("__DATE__", "\"Jan  1 1970\""),
    ("__TIME__", "\"00:00:00\""),
];

/// nvfortran's own macros, changed as `-D` and `-U` say.
pub fn macros(options: &Options, diagnostics: &mut Vec<Diagnostic>) -> Macros {
    let own = [(PRESENT, "1"), (PROCESSOR, "1")].into_iter().chain(VERSIONS.iter().copied());
    let own = own.chain(options.cuda.then_some(("_CUDA", "1")));
    let own = own.chain(options.openmp.then_some(("_OPENMP", "202011")));
    let own = own.chain(options.openacc.then_some(("_OPENACC", "201711")));
    let own = own.flat_map(|(names, value)| names.split(' ').map(move |name| (name, Some(value))));
    let mut macros = Macros::default();
    for (name, value) in own.chain(options.defines.iter().map(|(name, value)| (&**name, value.as_deref()))) {
        match value.map(|value| macros.define(&format!("{name} {value}"))) {
            None => macros.undefine(name),
            Some(Ok(())) => {}
            Some(Err(error)) => diagnostics.push(Diagnostic::error(Code::Flag, format!("-D{name}: {error}"))),
        }
    }
    macros
}
