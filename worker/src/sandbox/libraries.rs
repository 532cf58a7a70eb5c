//! Finds the libraries that a program loads, wherever this host keeps them.

use std::{env, fs, path::PathBuf};

use anyhow::Result;
use itertools::Itertools;

use crate::toolchain::{Toolchain, linked_by};

/// The folders of the compilers' run-time libraries, BLAS and NVIDIA's driver, in the order to search them.
pub fn folders(toolchain: &Toolchain) -> Result<Vec<PathBuf>> {
    let mut libraries = driver_libraries();
    let gfortran = toolchain.gfortran()?;
    libraries.extend(["libgfortran.so", "libgomp.so"].iter().filter_map(|name| linked_by(gfortran, name)));
    libraries.extend(toolchain.gxx().ok().and_then(|gxx| linked_by(gxx, "libstdc++.so")));
    libraries.extend(toolchain.system_libraries.values().cloned());
    let found = libraries.iter().filter_map(|library| library.parent()).map(PathBuf::from);
    // The sandbox has all of /usr, so that much of the worker's own search path holds inside it too.
    let inherited = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let inherited = env::split_paths(&inherited).filter(|folder| folder.starts_with("/usr"));
    Ok(found.chain(inherited).unique().collect())
}

/// The parts of the driver that the search for GPUs loaded into this process.
fn driver_libraries() -> Vec<PathBuf> {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let files = maps.lines().filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..])));
    let is_driver = |name: &str| name.starts_with("libcuda.so") || name.starts_with("libnvidia-");
    files.filter(|file| file.file_name().and_then(|name| name.to_str()).is_some_and(is_driver)).collect()
}
