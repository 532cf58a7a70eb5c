//! What this host has to build and run with.

pub(crate) mod cubin;
mod gpu;
pub mod granted;
pub mod health;
pub(crate) mod jitlink;
pub mod link_tool;
pub(crate) mod nvrtc;
pub mod nvrtc_helper;
pub mod nvrtc_tool;
pub(crate) mod occupancy;
pub(crate) mod ptxas;
pub(crate) mod stamps;
pub mod toolkits;
mod tools;
pub mod wheels;

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use anyhow::{Context, Result};
use cufo_compiler::Library;
use cufo_proto::v1::{self, Capabilities};
pub use cufo_sources::site::folder_name;
pub use gpu::{Gpus, driver_version};
use itertools::Itertools;
pub use nvrtc::{Nvrtc, Version};
use stamps::Driver;
pub use toolkits::{Part, Toolkit};
pub(crate) use tools::{order, serve_as_tool};

use crate::{folder::entries, libraries::SYSTEM, site::Site, wire};

pub struct Toolchain {
    gfortran: Option<Driver>,
    gxx: Option<Driver>,
    /// In order of preference.
    pub toolkits: Vec<Arc<Toolkit>>,
    /// Why each toolkit that is there but missing from `toolkits` could not be loaded.
    pub broken_toolkits: Vec<String>,
    /// Or why there are none.
    pub gpus: Result<Gpus, String>,
    /// The files of those of BLAS and LAPACK that are there.
    pub system_libraries: BTreeMap<&'static str, PathBuf>,
    pub site: Site,
}

impl Toolchain {
    /// Looking for GPUs starts the driver, which takes a tenth of a second.
    pub fn find(with_gpus: bool, site: Site) -> Self {
        let (toolkits, broken_toolkits) = toolkits::load_all();
        let gfortran = find_tool("gfortran");
        let system_library = |name| {
            let folders = [format!("/usr/lib/{}-linux-gnu", env::consts::ARCH), "/usr/lib64".into()];
            let usual = folders
                .iter()
                .map(|folder| Path::new(folder).join(format!("lib{name}.so.3")))
                .find(|path| path.exists());
            Some((name, usual.or_else(|| linked_by(gfortran.as_ref()?, &format!("lib{name}.so")))?))
        };
        Self {
            system_libraries: SYSTEM.into_iter().filter_map(system_library).collect(),
            site,
            gfortran: gfortran.map(|path| Driver::new(path, "f951")),
            gxx: find_tool("g++").map(|path| Driver::new(path, "cc1plus")),
            toolkits,
            broken_toolkits,
            gpus: if with_gpus { Gpus::probe() } else { Err("none was asked for".into()) },
        }
    }

    pub fn gfortran(&self) -> Result<&Path> {
        self.gfortran
            .as_ref()
            .map(|driver| &*driver.path)
            .context("gfortran is not on the PATH; install the package `gfortran`")
    }

    pub fn gxx(&self) -> Result<&Path> {
        self.gxx
            .as_ref()
            .map(|driver| &*driver.path)
            .context("g++, which the CPU device and C sources need, is not on the PATH; install the package `g++`")
    }

    pub(crate) fn gfortran_stamp(&self) -> String {
        self.gfortran.as_ref().map(Driver::stamp).unwrap_or_default()
    }

    pub(crate) fn gxx_stamp(&self) -> String {
        self.gxx.as_ref().map(Driver::stamp).unwrap_or_default()
    }

    /// The file of one of NVIDIA's libraries that suits the driver, from `preferred` if that has it.
    pub fn nvidia_library(&self, library: Library, preferred: Option<&Arc<Toolkit>>) -> Option<PathBuf> {
        let suits = |toolkit: &&Arc<Toolkit>| self.gpus.iter().all(|gpus| toolkit.version().major <= gpus.driver.major);
        preferred
            .into_iter()
            .chain(&self.toolkits)
            .filter(suits)
            .find_map(|toolkit| toolkit.find(Part::Library(library)))
    }

    /// The folders that the compilers and the toolkits are installed in.
    pub(crate) fn folders(&self) -> Vec<PathBuf> {
        let compilers = self.gfortran.iter().chain(&self.gxx).flat_map(|compiler| installation(&compiler.path));
        self.toolkits.iter().flat_map(|toolkit| toolkit.folders()).chain(compilers).unique().collect()
    }

    pub fn capabilities(&self) -> Capabilities {
        let toolkits = self.toolkits.iter().map(|toolkit| {
            let nvrtc = &toolkit.nvrtc;
            let runs = |target: &u32| self.gpus.as_ref().is_ok_and(|gpus| gpus.image(nvrtc.version, *target).is_some());
            v1::Toolkit {
                version: nvrtc.version.to_string(),
                targets: nvrtc.targets.clone(),
                gpu_targets: nvrtc.targets.iter().copied().filter(runs).collect(),
                has_nvcc: toolkit.find(Part::Nvcc).is_some(),
            }
        });
        let nvidia = Library::ALL.into_iter().filter(|&library| self.nvidia_library(library, None).is_some());
        let plain = nvidia.map(Library::name).chain(self.system_libraries.keys().copied());
        let plain = plain.map(|name| v1::Library { name: name.into(), modules: Vec::new() });
        let of_site =
            self.site.names().map(|(name, own)| v1::Library { name: name.clone(), modules: own.modules.clone() });
        Capabilities {
            toolkits: toolkits.collect(),
            gpus: self.gpus.iter().flat_map(|gpus| gpus.devices.clone()).map(wire::device).collect(),
            cpu_device: self.gxx.is_some(),
            libraries: of_site.chain(plain).unique_by(|library| library.name.clone()).collect(),
            data_folders: self.site.data.iter().map(|folder| folder_name(folder)).collect(),
        }
    }
}

/// The real file behind a library that `compiler` links with.
pub(crate) fn linked_by(compiler: &Path, library: &str) -> Option<PathBuf> {
    let printed = Command::new(compiler).arg(format!("-print-file-name={library}")).output().ok()?.stdout;
    let path = PathBuf::from(String::from_utf8_lossy(&printed).trim_end());
    // A compiler that does not know the library prints its bare name.
    path.is_absolute().then(|| path.canonicalize().ok()).flatten()
}

/// The folders that a tool is installed in, by its name and by its real file.
fn installation(tool: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = [Some(tool.to_owned()), tool.canonicalize().ok()];
    let folders = paths.into_iter().flatten().filter_map(|path| path.parent().map(PathBuf::from));
    // Those directly under the root are the system's, which every sandbox has.
    folders
        .filter(|bin| bin.components().count() > 2)
        .flat_map(|bin| installed_under(bin.with_file_name("")).chain([bin]))
}

/// Never all of `prefix`, which may be somebody's home.
fn installed_under(prefix: PathBuf) -> impl Iterator<Item = PathBuf> {
    const USUAL: [&str; 7] = ["bin", "include", "lib", "lib64", "libexec", "nvvm", "targets"];
    let is_part = |name: &str| {
        USUAL.contains(&name) || name.starts_with(&format!("{}-", env::consts::ARCH)) && name.contains("-linux")
    };
    entries(prefix).filter(move |path| path.file_name().and_then(|name| name.to_str()).is_some_and(is_part))
}

/// Tools run in other folders, so the path must be absolute.
pub(crate) fn find_tool(name: &str) -> Option<PathBuf> {
    std::path::absolute(which::which(name).ok()?).ok()
}
