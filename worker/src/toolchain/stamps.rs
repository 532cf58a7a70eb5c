//! Tells one installation of a tool from another, for the cache's keys. Digests of the files would take too long.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
    sync::{LazyLock, OnceLock},
};

use itertools::Itertools;

/// A file's real path, its size and the time of its last change.
pub fn of(path: &Path) -> String {
    format!("{:?} {}", path.canonicalize().ok(), state(path))
}

fn state(path: &Path) -> String {
    format!("{:?}", fs::metadata(path).map(|file| (file.len(), file.mtime(), file.mtime_nsec())).ok())
}

/// Of the running executable, since two builds of one version may differ.
pub fn own() -> &'static str {
    static OWN: LazyLock<String> =
        LazyLock::new(|| format!("{} {}", env!("CARGO_PKG_VERSION"), state(Path::new("/proc/self/exe"))));
    &OWN
}

/// One of GCC's commands.
pub struct Driver {
    pub path: PathBuf,
    /// The name of the program that does its compiling, and where that is.
    proper: (&'static str, OnceLock<PathBuf>),
}

impl Driver {
    pub fn new(path: PathBuf, proper: &'static str) -> Self {
        Self { path, proper: (proper, OnceLock::new()) }
    }

    /// It is taken anew each time, since a compiler can be replaced under a running worker.
    pub fn stamp(&self) -> String {
        let proper = self.proper.1.get_or_init(|| {
            let printed = Command::new(&self.path).arg(format!("-print-prog-name={}", self.proper.0)).output();
            String::from_utf8_lossy(&printed.map(|it| it.stdout).unwrap_or_default()).trim_end().into()
        });
        [&self.path, proper].into_iter().map(|path| of(path)).join(" ")
    }
}
