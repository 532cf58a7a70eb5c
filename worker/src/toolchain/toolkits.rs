//! Where NVRTC is found, and how `cufo setup` installs it.

use std::{
    cmp::Reverse,
    env, fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tokio::process::Command;

use super::{Nvrtc, Version};
use crate::process::run_tool;

/// An NVRTC that NVIDIA publishes as a Python wheel.
pub struct Wheel {
    pub version: Version,
    package: &'static str,
    /// Where the libraries lie within it.
    folder: &'static str,
}

/// Newest first.
pub const WHEELS: &[Wheel] = &[
    Wheel { version: Version { major: 13, minor: 0 }, package: "nvidia-cuda-nvrtc", folder: "nvidia/cu13/lib" },
    Wheel {
        version: Version { major: 12, minor: 9 },
        package: "nvidia-cuda-nvrtc-cu12",
        folder: "nvidia/cuda_nvrtc/lib",
    },
];

/// The folder that has one subfolder for each version that `cufo setup` installed.
fn installed_folder() -> Result<PathBuf> {
    let home = env::var_os("CUFO_HOME").map(PathBuf::from).or_else(|| Some(dirs::data_dir()?.join("cufo")));
    Ok(home.context("this user has no home folder; set CUFO_HOME")?.join("toolkits"))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).sorted()
}

/// The `libnvrtc.so.N` in a folder.
fn library_in(folder: &Path) -> Option<PathBuf> {
    let is_library = |path: &PathBuf| {
        let major = path.file_name().and_then(|name| name.to_str()?.strip_prefix("libnvrtc.so."));
        major.is_some_and(|major| major.parse::<u32>().is_ok())
    };
    entries(folder).find(is_library)
}

/// Every usable NVRTC, once for each version, and why any other is not usable.
/// The host's own toolkit comes first, then those of `cufo setup` from the newest.
pub fn load_all() -> (Vec<Arc<Nvrtc>>, Vec<String>) {
    let folders = match ["CUDA_HOME", "CUDA_PATH"].into_iter().find_map(env::var_os).map(PathBuf::from) {
        Some(root) => [root.join("lib64"), root.join("lib")],
        None => ["/usr/local/cuda/lib64".into(), format!("/usr/lib/{}-linux-gnu", env::consts::ARCH).into()],
    };
    let system = folders.iter().find_map(|folder| library_in(folder));
    let ours = installed_folder().into_iter().flat_map(|folder| entries(&folder));

    let load = |path: &PathBuf| Nvrtc::load(path).map_err(|error| format!("cannot use {}: {error:#}", path.display()));
    let paths = system.iter().cloned().chain(ours.filter_map(|folder| library_in(&folder)));
    let (mut loaded, broken): (Vec<_>, Vec<_>) = paths.map(|path| load(&path)).partition_result();
    loaded.sort_by_key(|nvrtc| (Some(&nvrtc.path) != system.as_ref(), Reverse(nvrtc.version)));
    (loaded.into_iter().unique_by(|nvrtc| nvrtc.version).map(Arc::new).collect(), broken)
}

impl Wheel {
    /// Downloads it with pip, which knows the user's package index, and gives the library's path.
    pub async fn install(&self) -> Result<PathBuf> {
        let toolkits = installed_folder()?;
        fs::create_dir_all(&toolkits).with_context(|| format!("cannot make {}", toolkits.display()))?;
        // Beside its final place, so that one rename installs all of it or none.
        let staging =
            tempfile::tempdir_in(&toolkits).with_context(|| format!("cannot write in {}", toolkits.display()))?;
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:", "--target"]);
        pip.arg(staging.path()).arg(format!("{}=={}.*", self.package, self.version));
        let run = run_tool(pip).await.context("cannot start python3; install the package `python3-pip`")?;
        ensure!(run.status.success(), "pip could not fetch {}:\n{}", self.package, run.log.trim_end());

        let libraries = staging.path().join(self.folder);
        let library = library_in(&libraries).with_context(|| format!("the wheel has no NVRTC in {}", self.folder))?;
        // The wheel has a second build of each library, which cufo never loads.
        for unused in entries(&libraries).filter(|path| path.to_string_lossy().contains(".alt.so")) {
            fs::remove_file(unused)?;
        }
        let folder = toolkits.join(self.version.to_string());
        if folder.exists() {
            fs::rename(&folder, staging.path().join("replaced"))?;
        }
        fs::rename(&libraries, &folder).with_context(|| format!("cannot make {}", folder.display()))?;
        Ok(folder.join(library.strip_prefix(libraries)?))
    }
}
