//! The device files that give a program its GPUs, and no others.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};

use crate::folder::entries;

/// What every GPU needs. WSL has `dxg` in place of NVIDIA's own files.
const SHARED: [&str; 4] = ["nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "dxg"];

#[derive(Debug, Default)]
pub struct GpuFiles {
    shared: Vec<PathBuf>,
    /// For each of the worker's GPUs, in its order.
    own: Vec<Vec<PathBuf>>,
}

impl GpuFiles {
    /// Of the GPUs with these names, such as `GPU-1a2b…`, on the host whose files are under `root`.
    pub fn find(root: &Path, uuids: &[String]) -> Result<Self> {
        let dev = root.join("dev");
        let descriptions: Vec<_> = entries(root.join("proc/driver/nvidia/gpus"))
            .filter_map(|folder| fs::read_to_string(folder.join("information")).ok())
            .collect();
        let is_gpu = |path: &PathBuf| {
            path.file_name()
                .and_then(|name| name.to_str()?.strip_prefix("nvidia"))
                .is_some_and(|it| it.parse::<u32>().is_ok())
        };
        let all: Vec<_> = entries(&dev).filter(is_gpu).collect();
        let own = |uuid: &String| {
            let description = descriptions.iter().find(|text| text.contains(uuid));
            if let Some(minor) =
                description.and_then(|text| text.lines().find_map(|it| it.strip_prefix("Device Minor:")))
            {
                return Ok(vec![dev.join(format!("nvidia{}", minor.trim()))]);
            }
            ensure!(all.len() <= 1, "the driver does not say which of the {} files /dev/nvidiaN is {uuid}", all.len());
            // The slice of a GPU under MIG is reached through that folder too.
            Ok(all.iter().cloned().chain([dev.join("nvidia-caps")]).collect())
        };
        Ok(Self {
            shared: SHARED.map(|name| dev.join(name)).into(),
            own: uuids.iter().map(own).collect::<Result<_>>()?,
        })
    }

    /// For the first `count` GPUs.
    pub fn granted(&self, count: usize) -> impl Iterator<Item = &PathBuf> {
        let shared = self.shared.iter().filter(move |_| count > 0);
        shared.chain(self.own.iter().take(count).flatten()).filter(|path| path.exists())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_gets_the_files_of_its_own_gpus_or_the_worker_does_not_start() {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), text).unwrap();
        };
        let granted = |uuids: &[&str], count| {
            let files = GpuFiles::find(root.path(), &uuids.iter().map(|&uuid| uuid.into()).collect::<Vec<_>>())?;
            Result::<Vec<_>>::Ok(files.granted(count).map(|path| path.file_name().unwrap().to_owned()).collect())
        };
        ["nvidiactl", "nvidia-modeset", "nvidia5"].iter().for_each(|name| write(&format!("dev/{name}"), ""));
        assert_eq!(granted(&["GPU-b"], 1).unwrap(), ["nvidiactl", "nvidia5"]);
        write("dev/nvidia0", "");
        assert!(granted(&["GPU-b"], 1).unwrap_err().to_string().contains("which of the 2 files"));

        write("proc/driver/nvidia/gpus/0000:01:00.0/information", "GPU UUID: \t GPU-a\nDevice Minor: \t 0\n");
        write("proc/driver/nvidia/gpus/0000:02:00.0/information", "GPU UUID: \t GPU-b\nDevice Minor: \t 5\n");
        assert_eq!(granted(&["GPU-b", "GPU-a"], 1).unwrap(), ["nvidiactl", "nvidia5"]);
        assert_eq!(granted(&["GPU-b", "GPU-a"], 2).unwrap(), ["nvidiactl", "nvidia5", "nvidia0"]);
        assert!(granted(&["GPU-b"], 0).unwrap().is_empty());
    }
}
