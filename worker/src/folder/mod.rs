//! A job's folder on the worker: the data that goes in before the run, and the files that come out after it.

mod collect;
pub(crate) mod scratch;

use std::{
    collections::HashMap,
    fs::{self, File, Permissions},
    io,
    os::{
        fd::OwnedFd,
        unix::fs::{PermissionsExt, chown},
    },
    path::{Path, PathBuf},
};

pub use collect::ReturnLimits;
use cufo_proto::{paths, v1::StoredFile};
pub use cufo_sources::fingerprint;
use nix::{
    fcntl::{OFlag, openat},
    sys::stat::Mode,
};
use tempfile::TempDir;

use crate::sandbox::Folders;

/// Dropping it removes everything that the job had and made.
pub struct JobFolder {
    pub(crate) folders: Folders,
    /// The working folder, opened before the program could put anything else in its place.
    work: File,
    /// Who the program runs as, if not as the worker's user.
    owner: Option<u32>,
    /// The data files as they were before the run.
    given: HashMap<String, StoredFile>,
    _parent: TempDir,
}

impl JobFolder {
    pub(crate) fn new(scratch: &Path, owner: Option<u32>) -> io::Result<Self> {
        let parent = private_folder(scratch, "job-", owner)?;
        let make = |name| make_owned(parent.path().join(name), owner);
        let folders = Folders {
            top: parent.path().into(),
            program: make("program")?,
            work: make("work")?,
            temporary: make("tmp")?,
        };
        Ok(Self { work: File::open(&folders.work)?, folders, owner, given: HashMap::new(), _parent: parent })
    }

    /// Moves the data files and what was built here from `other`. A sandbox's folders are fixed when it starts.
    pub(crate) fn take_over(&mut self, other: &Self) -> io::Result<()> {
        let (from, to) = (&other.folders, &self.folders);
        for (from, to) in [(&from.work, &to.work), (&from.program, &to.program)] {
            for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
                fs::rename(entry.path(), to.join(entry.file_name()))?;
            }
        }
        self.given = other.given.clone();
        Ok(())
    }

    /// Makes a folder in the working folder, with those that lead to it.
    pub(crate) fn make_folder(&self, name: &str) -> io::Result<()> {
        paths::check(name).map_err(io::Error::other)?;
        for path in paths::parents(name).chain([name]).map(|folder| self.folders.work.join(folder)) {
            fs::create_dir_all(&path)?;
            self.hand_over(&path)?;
        }
        Ok(())
    }

    /// Makes an empty data file in the working folder, for the caller to fill before the run.
    pub fn create(&self, name: &str) -> io::Result<File> {
        paths::check(name).map_err(io::Error::other)?;
        paths::parents(name).last().map_or(Ok(()), |folder| self.make_folder(folder))?;
        let path = self.folders.work.join(name);
        let file = File::create(&path)?;
        self.hand_over(&path).map(|()| file)
    }

    fn hand_over(&self, path: &Path) -> io::Result<()> {
        self.owner.map_or(Ok(()), |owner| chown(path, Some(owner), Some(owner)))
    }

    /// Notes what a data file holds, so that it comes back only if the program changes it.
    pub async fn seal(&mut self, name: &str) -> io::Result<()> {
        let file = self.open(name)?;
        let contents = tokio::task::spawn_blocking(|| fingerprint(file)).await??;
        self.given.insert(name.into(), contents);
        Ok(())
    }

    /// Opens a regular file of the working folder for reading.
    pub fn open(&self, name: &str) -> io::Result<File> {
        // Without O_NONBLOCK, opening a named pipe would wait for a writer.
        let file = File::from(self.open_beneath(name, OFlag::O_NONBLOCK)?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
    }

    /// Goes part by part and follows no link, since a process of the program's may still be changing the folder.
    fn open_beneath(&self, name: &str, flags: OFlag) -> io::Result<OwnedFd> {
        paths::check(name).map_err(io::Error::other)?;
        let safely = OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC | OFlag::O_NOCTTY;
        let mut reached = OwnedFd::from(self.work.try_clone()?);
        let mut parts = name.split('/').peekable();
        while let Some(part) = parts.next() {
            let kind = if parts.peek().is_some() { OFlag::O_DIRECTORY } else { flags };
            reached = openat(&reached, part, safely | kind, Mode::empty())?;
        }
        Ok(reached)
    }
}

impl Drop for JobFolder {
    fn drop(&mut self) {
        scratch::remove(&self.folders.top);
    }
}

/// In no order, and none if the folder cannot be read.
pub(crate) fn entries<P: AsRef<Path>>(folder: P) -> impl Iterator<Item = PathBuf> + use<P> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// For its `owner` alone, or without one for this process's user.
pub(crate) fn private_folder(parent: &Path, prefix: &str, owner: Option<u32>) -> io::Result<TempDir> {
    let folder =
        tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
    chown(folder.path(), owner, owner).map(|()| folder)
}

pub(crate) fn make_owned(path: PathBuf, owner: Option<u32>) -> io::Result<PathBuf> {
    fs::create_dir(&path).and_then(|()| chown(&path, owner, owner)).map(|()| path)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_name_and_no_link_leads_out_of_the_working_folder() {
        let scratch = TempDir::new().unwrap();
        let folder = JobFolder::new(scratch.path(), None).unwrap();
        let outside = scratch.path().join("outside");
        for name in ["../../outside", outside.to_str().unwrap()] {
            assert!(folder.create(name).is_err() && folder.make_folder(name).is_err() && !outside.exists(), "{name}");
        }
        fs::write(&outside, "private").unwrap();
        symlink(&outside, folder.folders.work.join("file")).unwrap();
        symlink(scratch.path(), folder.folders.work.join("folder")).unwrap();
        for name in ["file", "folder/outside", "../../outside"] {
            assert!(folder.folders.work.join(name).is_file() && folder.open(name).is_err(), "{name}");
        }
        folder.create("a/b").unwrap();
        assert!(folder.open("a/b").is_ok() && folder.open("a").is_err());
    }
}
