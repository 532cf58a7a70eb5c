//! Translates CUDA Fortran into CUDA C++ for the device and standard Fortran for the host.
//!
//! The crate takes text and returns text: it opens no file and starts no process.
//!
//! | Phase | From | To |
//! |---|---|---|
//! | `source` | Files | Statements, preprocessed and joined |
//! | `syntax` | Statements | A syntax tree |
//! | `sema` | The tree | Scopes, symbols and typed expressions |
//! | `lower` | Device procedures and kernel loops | The typed IR of `ir` |
//! | `schedule` | The IR of a compute construct | Parallel kernels |
//! | `unroll`, `checks` | The IR | The IR with factors on its loops, and checks around its accesses |
//! | `cuda` | The IR | CUDA C++ |
//! | `host` | Host code | Fortran for gfortran |

pub mod blas;
mod builtin;
mod checks;
mod cuda;
mod diagnostic;
mod host;
mod ir;
mod logs;
mod lower;
pub mod manifest;
mod options;
mod order;
mod outline;
mod pipeline;
mod problem;
mod schedule;
mod sema;
mod source;
mod syntax;
mod unroll;

use rustc_hash::{FxHashMap, FxHashSet};

pub use builtin::Library;
pub use builtin::cudafor;
pub use cuda::{BUILT_FOR, FINGERPRINT};
pub use diagnostic::{Code, Diagnostic, Location, Severity};
pub use manifest::Manifest;
pub use options::{FlagError, Form, Options, Wanted};
pub use outline::{Outline, outline};
pub use pipeline::{check, find_includes, translate};

/// A user's file, under the name that the user wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFile {
    pub name: String,
    pub contents: Vec<u8>,
}

impl SourceFile {
    /// Whether it is C, C++ or CUDA C++, which [`translate`] leaves to other compilers.
    pub fn is_foreign(&self) -> bool {
        self.name.rsplit_once('.').is_some_and(|(_, suffix)| matches!(suffix, "c" | "cc" | "cpp" | "cxx" | "C" | "cu"))
    }
}

/// A file that the compiler wrote. Its name is unique, and safe as a path and as an argument.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GeneratedFile {
    pub name: String,
    pub text: String,
}

/// Everything that a program was translated into.
#[derive(Debug)]
pub struct Translation {
    /// Those of cufo's own Fortran modules that the program uses. Compile them first, in order.
    pub modules: Vec<GeneratedFile>,
    /// One Fortran file for each source, in an order in which they can be compiled.
    pub host: Vec<GeneratedFile>,
    /// For each of them, the indices of the earlier ones whose modules it names.
    pub host_uses: Vec<Vec<usize>>,
    /// All device code.
    pub cuda: GeneratedFile,
    /// The header that `cuda` includes.
    pub header: GeneratedFile,
    pub manifest: Manifest,
    pub has_main: bool,
    /// What it takes to put the messages of gfortran and the linker on the user's lines.
    files: Vec<source::File>,
    rewritten: FxHashSet<(u32, u32)>,
    undefined: FxHashMap<syntax::ast::Name, Location>,
}

/// The result of translating: there is a translation unless a diagnostic is an error.
#[derive(Debug)]
pub struct Outcome<T = Translation> {
    pub diagnostics: Vec<Diagnostic>,
    pub translation: Option<T>,
}

/// The stack that [`translate`] and [`find_includes`] need for the deepest nesting they accept.
pub const STACK_BYTES: usize = 256 << 20;
