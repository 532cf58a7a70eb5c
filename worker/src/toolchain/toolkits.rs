//! Finds CUDA toolkits, the host's own and those of `cufo setup`, and the files in them.

use std::{
    cmp::Reverse,
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use cufo_compiler::Library;
use itertools::Itertools;
use nix::unistd::geteuid;

use super::{Nvrtc, Version, installed_under, stamps};
use crate::folder::entries;

/// What a toolkit may have or lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Nvrtc,
    /// nvJitLink, which links device code.
    Linker,
    /// What device code calls to launch kernels.
    DeviceRuntime,
    /// `cuda_runtime.h` with all that it includes.
    Headers,
    Library(Library),
    Nvcc,
    /// nvdisasm, which prints a cubin as SASS.
    Disassembler,
}

impl Part {
    /// What every `cufo setup` installs.
    pub const BASIC: [Self; 4] = [Self::Nvrtc, Self::Linker, Self::DeviceRuntime, Self::Headers];

    /// What it installs on request.
    pub fn optional() -> impl Iterator<Item = Self> {
        Library::ALL.into_iter().map(Self::Library).chain([Self::Nvcc, Self::Disassembler])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Nvrtc => "NVRTC",
            Self::Linker => "nvJitLink",
            Self::DeviceRuntime => "libcudadevrt",
            Self::Headers => "headers",
            Self::Library(library) => library.name(),
            Self::Nvcc => "nvcc",
            Self::Disassembler => "nvdisasm",
        }
    }
}

/// A place where a toolkit's files lie.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Root {
    /// Holds `include` and `bin`.
    top: PathBuf,
    libraries: PathBuf,
}

impl Root {
    /// Where `cufo setup` puts this version.
    pub fn installed(version: Version) -> Result<Self> {
        installed_folder().map(|folder| Self::flat(folder.join(version.to_string())))
    }

    fn flat(top: PathBuf) -> Self {
        Self { libraries: top.clone(), top }
    }

    pub fn top(&self) -> &Path {
        &self.top
    }

    /// The `libNAME.so.N` here.
    fn shared_library(&self, name: &str) -> Option<PathBuf> {
        let prefix = format!("lib{name}.so.");
        let is_library = |path: &PathBuf| {
            let major = path.file_name().and_then(|name| name.to_str()?.strip_prefix(&prefix));
            major.is_some_and(|major| major.parse::<u32>().is_ok())
        };
        entries(&self.libraries).filter(is_library).min()
    }

    pub fn find(&self, part: Part) -> Option<PathBuf> {
        let existing = |path: PathBuf| path.exists().then_some(path);
        match part {
            Part::Nvrtc => self.shared_library("nvrtc"),
            Part::Linker => self.shared_library("nvJitLink"),
            Part::Library(library) => self.shared_library(library.name()),
            Part::DeviceRuntime => existing(self.libraries.join("libcudadevrt.a")),
            Part::Headers => existing(self.top.join("include/crt/host_config.h")).map(|_| self.top.join("include")),
            Part::Nvcc => existing(self.top.join("bin/nvcc")),
            Part::Disassembler => existing(self.top.join("bin/nvdisasm")),
        }
    }
}

pub struct Toolkit {
    pub nvrtc: Nvrtc,
    /// NVRTC's own, then that of `cufo setup`, which may have what the host's toolkit lacks.
    roots: Vec<Root>,
}

impl Toolkit {
    fn load(root: Root, library: &Path) -> Result<Self> {
        let nvrtc = Nvrtc::load(library)?;
        let roots = [root].into_iter().chain(Root::installed(nvrtc.version).ok()).unique().collect();
        Ok(Self { nvrtc, roots })
    }

    pub fn version(&self) -> Version {
        self.nvrtc.version
    }

    /// A file, or for the headers their folder.
    pub fn find(&self, part: Part) -> Option<PathBuf> {
        self.roots.iter().find_map(|root| root.find(part))
    }

    /// Of the parts that make code.
    pub(crate) fn stamp(&self) -> String {
        let parts = [Part::Linker, Part::DeviceRuntime, Part::Disassembler].map(|part| self.find(part));
        [&self.nvrtc.path].into_iter().chain(parts.iter().flatten()).map(|path| stamps::of(path)).join(" ")
    }

    pub(crate) fn folders(&self) -> impl Iterator<Item = PathBuf> {
        self.roots.iter().flat_map(|root| {
            let parts =
                installed_under(root.top.clone()).filter(|part| !part.starts_with(&root.libraries)).collect_vec();
            parts.into_iter().chain([root.libraries.clone()])
        })
    }

    /// With those of the libraries, which may lie apart from the runtime's.
    pub(crate) fn headers(&self) -> impl Iterator<Item = PathBuf> {
        self.roots.iter().map(|root| root.top.join("include"))
    }

    pub fn require(&self, part: Part) -> Result<PathBuf> {
        let version = self.version();
        self.find(part).with_context(|| {
            format!("toolkit {version} lacks {}, which this job needs; `cufo setup` installs it", part.name())
        })
    }
}

/// The folder that has one subfolder for each version that `cufo setup` installed.
pub fn installed_folder() -> Result<PathBuf> {
    // Root's compilers run as `nobody`, who cannot enter root's home.
    let data = if geteuid().is_root() { Some("/usr/local/share".into()) } else { dirs::data_dir() };
    let home = env::var_os("CUFO_HOME").map(PathBuf::from).or_else(|| Some(data?.join("cufo")));
    Ok(std::path::absolute(home.context("this user has no home folder; set CUFO_HOME")?)?.join("toolkits"))
}

/// Every toolkit with a usable NVRTC, once for each version, and why any other is not usable.
/// The host's own comes first, then those of `cufo setup` from the newest.
pub fn load_all() -> (Vec<Arc<Toolkit>>, Vec<String>) {
    let root = |top: &Path, libraries: &str| Root { top: top.into(), libraries: top.join(libraries) };
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().find_map(env::var_os);
    let candidates = match named.and_then(|top| std::path::absolute(top).ok()) {
        Some(top) => [root(&top, "lib64"), root(&top, "lib")],
        None => [
            root(Path::new("/usr/local/cuda"), "lib64"),
            root(Path::new("/usr"), &format!("lib/{}-linux-gnu", env::consts::ARCH)),
        ],
    };
    let system = candidates.into_iter().find(|root| root.find(Part::Nvrtc).is_some());
    let ours = installed_folder().into_iter().flat_map(entries).sorted().map(Root::flat);

    let load = |root: Root| {
        let path = root.find(Part::Nvrtc)?;
        Some(Toolkit::load(root, &path).map_err(|error| format!("cannot use {}: {error:#}", path.display())))
    };
    let (mut loaded, broken): (Vec<_>, Vec<_>) = system.iter().cloned().chain(ours).filter_map(load).partition_result();
    loaded.sort_by_key(|toolkit| (toolkit.roots.first() != system.as_ref(), Reverse(toolkit.version())));
    (loaded.into_iter().unique_by(Toolkit::version).map(Arc::new).collect(), broken)
}
