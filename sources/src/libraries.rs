//! What the names after `-l` and `-cudalib` stand for. A name only ever selects: none reaches the linker.

use std::{collections::BTreeMap, path::PathBuf};

use cufo_compiler::{Code, Diagnostic, Library, Options, Severity, SourceFile};
use cufo_proto::v1::DeviceKind;
use itertools::Itertools;

use crate::site::{Site, SiteLibrary};

/// The host's libraries that a worker offers if it has them.
pub const SYSTEM: [&str; 2] = ["blas", "lapack"];

/// Every program gets these, from the runtime's entry points or from gfortran.
const PROVIDED: &str = "c m dl rt util pthread stdc++ gcc gcc_s gfortran quadmath gomp omp nvomp cuda cudart \
    cudart_static cudadevrt culibos cublasLt cudafor cudaforwrapblas cudafor2 nvtx nvtx3 nvToolsExt nvtx3interop \
    nvhpcwrapnvtx nvf nvc pgf90 pgc";
const LACKING: &str = "cusolver cusolvermp cusparse cutensor cudnn cufftw cufftmp cublasmp nccl nvshmem nvlamath \
    nvblas nvidia-ml nvrtc cupti";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Provided,
    Nvidia(Library),
    /// One of NVIDIA's that cufo has no module for. Makefiles often name these without need.
    Lacking,
    Mpi,
    /// The system's or the site's, if the worker has it.
    Host,
}

impl Kind {
    pub fn of(name: &str) -> Self {
        let is_in = |list: &str| list.split(' ').any(|listed| listed.eq_ignore_ascii_case(name));
        match Library::ALL.into_iter().find(|library| library.name() == name) {
            Some(library) => Self::Nvidia(library),
            None if is_in(PROVIDED) => Self::Provided,
            None if is_in(LACKING) => Self::Lacking,
            None if name == "mpi" || ["mpi_", "mpich", "mpifort"].iter().any(|mpi| name.starts_with(mpi)) => Self::Mpi,
            None => Self::Host,
        }
    }
}

/// The libraries that the flags name, in order.
fn named(options: &Options) -> impl Iterator<Item = (&str, Kind)> {
    // NVIDIA's own builds of BLAS and LAPACK have the width of their integers in their names.
    let linked = options.libraries.iter().map(|name| match name.strip_suffix("_lp64") {
        Some(plain) if SYSTEM.contains(&plain) => plain,
        _ => name,
    });
    let of_cuda = options.cuda_libraries.iter().map(|name| match Kind::of(name) {
        Kind::Host => (name.as_str(), Kind::Lacking),
        kind => (name.as_str(), kind),
    });
    linked
        .map(|name| (name, Kind::of(name)))
        .chain(of_cuda)
        .filter(|(name, _)| !name.is_empty())
        .unique_by(|(name, _)| *name)
}

/// What a worker must offer for these flags. The CPU device stands in for NVIDIA's libraries, and a build calls none.
pub fn required(options: &Options, device: DeviceKind) -> impl Iterator<Item = String> {
    let is_required = move |kind| kind == Kind::Host || (matches!(kind, Kind::Nvidia(_)) && device == DeviceKind::Gpu);
    named(options).filter(move |&(_, kind)| is_required(kind)).map(|(name, _)| name.into())
}

/// Those of NVIDIA's libraries that the files might call: no call can do without its library's name.
pub fn mentioned<'f>(files: impl IntoIterator<Item = &'f SourceFile>) -> Vec<Library> {
    let in_file = |file: &SourceFile| {
        let text = String::from_utf8_lossy(&file.contents).to_ascii_lowercase();
        Library::ALL.into_iter().filter(move |library| text.contains(library.name()))
    };
    files.into_iter().flat_map(in_file).unique().collect()
}

/// What a job's flags select of what this worker has.
pub struct Selection<'w> {
    site: &'w Site,
    pub from_site: Vec<&'w SiteLibrary>,
    pub nvidia: Vec<Library>,
    /// For the linker, in order.
    pub flags: Vec<PathBuf>,
    pub diagnostics: Vec<Diagnostic>,
}

impl<'w> Selection<'w> {
    /// `system` has the files of the host's libraries, which matter only where something is linked.
    pub fn new(options: &Options, site: &'w Site, system: &BTreeMap<&str, PathBuf>) -> Self {
        let mut own =
            Self { site, from_site: Vec::new(), nvidia: Vec::new(), flags: Vec::new(), diagnostics: Vec::new() };
        for (name, kind) in named(options) {
            match (site.library(name), kind) {
                (Some(library), _) => {
                    own.flags.extend(library.link_flags().map(PathBuf::from));
                    own.from_site.push(library);
                }
                (None, Kind::Host) => {
                    // LAPACK calls BLAS, and so do programs that name only LAPACK.
                    let names = [name].into_iter().chain((name == "lapack").then_some("blas"));
                    own.flags.extend(names.filter_map(|name| system.get(name).cloned()));
                }
                (None, Kind::Nvidia(library)) => own.nvidia.push(library),
                (None, Kind::Provided) => {}
                (None, Kind::Lacking) => {
                    let message = format!("the library {name} is not supported yet, so it is left out");
                    own.diagnostics.push(Diagnostic::new(Severity::Warning, Code::Flag, message));
                }
                (None, Kind::Mpi) => {
                    own.diagnostics.push(Diagnostic::error(Code::Unsupported, "MPI is not supported yet"))
                }
            }
        }
        own.diagnostics.dedup();
        own
    }

    pub fn include_folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.from_site.iter().flat_map(|library| &library.include).unique()
    }

    /// Lets the compiler find the modules and included files of the selected libraries.
    pub fn extend(&self, options: &mut Options) {
        options.site_modules.extend(self.from_site.iter().flat_map(|library| library.modules.clone()));
        options.include_dirs.extend(self.include_folders().map(|folder| folder.display().to_string()));
    }

    /// Points from a module or an included file that is missing to the site's library that has it.
    pub fn advise(&self, diagnostic: Diagnostic) -> Diagnostic {
        let quoted = diagnostic.message.split('`').nth(1).unwrap_or_default();
        let has_it = |library: &SiteLibrary| match diagnostic.code {
            Code::Name => {
                diagnostic.message.starts_with("no module") && library.modules.iter().any(|own| own == quoted)
            }
            Code::Preprocessor => library.include.iter().any(|folder| library.read(&folder.join(quoted)).is_some()),
            _ => false,
        };
        match self.site.libraries.iter().find(|(_, library)| has_it(library)) {
            Some((name, _)) => diagnostic.with_hint(format!("a library of this site has it: add -l{name}")),
            None => diagnostic,
        }
    }
}
