//! Finds the libraries that a program loads, wherever this host keeps them.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use itertools::Itertools;
use tokio::process::Command;

use crate::toolchain::Toolchain;

/// The folders of the compilers' run-time libraries and of NVIDIA's driver, in the order to search them.
pub async fn folders(toolchain: &Toolchain) -> Result<Vec<PathBuf>> {
    let mut libraries = driver_libraries();
    libraries.extend(linked_by(toolchain.gfortran()?, "libgfortran.so").await?);
    if let Ok(gxx) = toolchain.gxx() {
        libraries.extend(linked_by(gxx, "libstdc++.so").await?);
    }
    let found = libraries.iter().filter_map(|library| library.parent()).map(PathBuf::from);
    // The sandbox has all of /usr, so that much of the worker's own search path holds inside it too.
    let inherited = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let inherited = env::split_paths(&inherited).filter(|folder| folder.starts_with("/usr"));
    // The distribution's folders go last: they may have other versions of the same libraries.
    Ok(found.chain(inherited).unique().sorted_by_key(|folder| folder.starts_with("/usr/lib")).collect())
}

/// The real file behind a library that `compiler` links with.
async fn linked_by(compiler: &Path, library: &str) -> Result<Option<PathBuf>> {
    let printed = Command::new(compiler).arg(format!("-print-file-name={library}")).output().await;
    let printed = printed.with_context(|| format!("cannot start {}", compiler.display()))?.stdout;
    let path = PathBuf::from(String::from_utf8_lossy(&printed).trim_end());
    // A compiler that does not know the library prints its bare name.
    Ok(path.is_absolute().then(|| path.canonicalize().ok()).flatten())
}

/// The parts of the driver that the search for GPUs loaded into this process.
fn driver_libraries() -> Vec<PathBuf> {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let files = maps.lines().filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..])));
    let is_driver = |name: &str| name.starts_with("libcuda.so") || name.starts_with("libnvidia-");
    files.filter(|file| file.file_name().and_then(|name| name.to_str()).is_some_and(is_driver)).collect()
}
