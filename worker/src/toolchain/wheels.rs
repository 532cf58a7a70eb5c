//! How `cufo setup` installs a toolkit from the Python wheels that NVIDIA publishes.

use std::{fs, io, path::Path};

use anyhow::{Context, Result, ensure};
use cufo_compiler::Library::{Cublas, Cufft, Curand};
use itertools::Itertools;
use tokio::process::Command;

use super::{
    Version,
    toolkits::{Part, Root},
};
use crate::folder::entries;
use crate::process::run_tool;

/// The wheels of one CUDA release.
pub struct Release {
    pub version: Version,
    /// pip's requirements for each part.
    wheels: &'static [(Part, &'static [&'static str])],
}

/// It reads the cubins of both releases, from sm_75 on.
const DISASSEMBLER: (Part, &[&str]) = (Part::Disassembler, &["nvidia-cuda-nvdisasm==13.2.*"]);

/// Newest first.
pub const RELEASES: &[Release] = &[
    Release {
        version: Version { major: 13, minor: 0 },
        wheels: &[
            (Part::Nvrtc, &["nvidia-cuda-nvrtc==13.0.*"]),
            (Part::Linker, &["nvidia-nvjitlink==13.0.*"]),
            (Part::DeviceRuntime, &["nvidia-cuda-runtime==13.0.*"]),
            (Part::Headers, &["nvidia-cuda-runtime==13.0.*", "nvidia-cuda-crt==13.0.*", "nvidia-cuda-cccl==13.0.*"]),
            (Part::Library(Cublas), &["nvidia-cublas==13.1.0.*"]),
            (Part::Library(Cufft), &["nvidia-cufft==12.0.*"]),
            (Part::Library(Curand), &["nvidia-curand==10.4.0.*"]),
            (Part::Nvcc, &["nvidia-cuda-nvcc==13.0.*", "nvidia-nvvm==13.0.*"]),
            DISASSEMBLER,
        ],
    },
    Release {
        version: Version { major: 12, minor: 9 },
        wheels: &[
            (Part::Nvrtc, &["nvidia-cuda-nvrtc-cu12==12.9.*"]),
            (Part::Linker, &["nvidia-nvjitlink-cu12==12.9.*"]),
            (Part::DeviceRuntime, &["nvidia-cuda-runtime-cu12==12.9.*"]),
            // In this release the wheel named for nvcc has headers, and no nvcc.
            (
                Part::Headers,
                &["nvidia-cuda-runtime-cu12==12.9.*", "nvidia-cuda-nvcc-cu12==12.9.*", "nvidia-cuda-cccl-cu12==12.9.*"],
            ),
            (Part::Library(Cublas), &["nvidia-cublas-cu12==12.9.*"]),
            (Part::Library(Cufft), &["nvidia-cufft-cu12==11.4.*"]),
            (Part::Library(Curand), &["nvidia-curand-cu12==10.3.10.*"]),
            DISASSEMBLER,
        ],
    },
];

impl Release {
    /// Those of `parts` that are not installed yet.
    fn lacks(&self, parts: &[Part]) -> Result<Vec<Part>> {
        let root = Root::installed(self.version)?;
        Ok(parts.iter().copied().filter(|&part| root.find(part).is_none()).collect())
    }

    /// Downloads with pip, which knows the user's package index.
    pub async fn install(&self, parts: &[Part]) -> Result<()> {
        let requirements = parts.iter().map(|part| {
            let found = self.wheels.iter().find(|(own, _)| own == part).map(|(_, wheels)| *wheels);
            found.with_context(|| format!("NVIDIA has no wheel with {} for CUDA {}", part.name(), self.version))
        });
        let requirements: Vec<&str> = requirements.flatten_ok().map_ok(|wheel| *wheel).try_collect()?;
        let root = Root::installed(self.version)?;
        let folder = root.top();
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        // On the same file system, so that every file appears whole, and only once all are there.
        let staging = tempfile::tempdir_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--only-binary=:all:", "--target"]);
        pip.arg(staging.path()).args(requirements.iter().unique());
        let run = run_tool(pip).await.context("cannot start python3; install the package `python3-pip`")?;
        ensure!(run.status.success(), "pip could not fetch {}:\n{}", requirements.join(", "), run.log.trim_end());

        let tools: &[_] = if parts.contains(&Part::Nvcc) { &["bin", "nvvm"] } else { &["bin/nvdisasm"] };
        let unpack = |package: &Path| {
            tools.iter().chain(&["include"]).try_for_each(|name| merge(&package.join(name), &folder.join(name)))?;
            merge(&package.join("lib"), folder)
        };
        let unpacked = entries(staging.path().join("nvidia")).sorted().try_for_each(|package| unpack(&package));
        unpacked.with_context(|| format!("cannot write in {}", folder.display()))?;
        let missing = self.lacks(parts)?;
        ensure!(missing.is_empty(), "the wheels have no {}", missing.iter().map(|part| part.name()).join(", "));
        Ok(())
    }
}

/// Moves the file `from` to `to`, or else any files under it to the same places there.
fn merge(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_file() {
        fs::create_dir_all(to.with_file_name(""))?;
        return fs::rename(from, to);
    }
    for path in entries(from).sorted() {
        let name = path.file_name().unwrap_or_default();
        // `.alt.so` is a second build of a library, which cufo never loads.
        if [".alt.so", ".py", "cmake"].iter().any(|unused| name.to_string_lossy().contains(unused)) {
            continue;
        }
        merge(&path, &to.join(name))?;
    }
    Ok(())
}
