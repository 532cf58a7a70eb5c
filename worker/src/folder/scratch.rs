//! The folder that holds every file of one worker, and the removal of what a job or a dead worker has left.

use std::{
    env,
    fs::{self, File},
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
    process::Command,
};

use nix::unistd::{geteuid, gethostname};
use tempfile::TempDir;

const PREFIX: &str = "cufo-";
/// Written once the folder is locked. It has the host's name, since a shared file system may keep each host's locks apart.
const MARK: &str = "locked-on";

pub(crate) struct Scratch {
    folder: TempDir,
    /// It says that the worker lives: to other workers, and to systemd, which removes old temporary files.
    _lock: File,
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let folder = TempDir::with_prefix(PREFIX)?;
        let lock = File::open(folder.path())?;
        if lock.lock().is_ok() {
            fs::write(folder.path().join(MARK), gethostname()?.as_bytes())?;
        }
        Ok(Self { folder, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// A runner that is starting or ending may be changing the folder, which one attempt would not outlast.
impl Drop for Scratch {
    fn drop(&mut self) {
        remove(self.path());
    }
}

/// Removes the folders of this user's workers that were killed, with their jobs' data.
pub(crate) fn remove_abandoned() {
    let lock_if_abandoned = |folder: &Path| {
        fs::symlink_metadata(folder).ok().filter(|it| it.is_dir() && it.uid() == geteuid().as_raw())?;
        let is_ours = fs::read(folder.join(MARK)).ok()? == gethostname().ok()?.as_bytes();
        File::open(folder).ok().filter(|lock| is_ours && lock.try_lock().is_ok())
    };
    for folder in super::entries(env::temp_dir()) {
        if folder.file_name().is_some_and(|name| name.as_bytes().starts_with(PREFIX.as_bytes()))
            && let Some(_lock) = lock_if_abandoned(&folder)
        {
            remove(&folder);
        }
    }
}

pub(super) fn remove(folder: &Path) {
    if fs::remove_dir_all(folder).is_ok() || !folder.exists() {
        return;
    }
    // A program can close a folder to its owner, or nest more of them than this process may have open.
    for words in [["chmod", "-R", "u+rwx"], ["rm", "-rf", "--"]] {
        Command::new(words[0]).args(&words[1..]).arg(folder).output().ok();
    }
    if folder.exists() {
        tracing::warn!("cannot remove {}", folder.display());
    }
}
