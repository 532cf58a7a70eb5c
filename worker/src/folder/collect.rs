//! Finds the files that a program wrote. It chose their names, kinds and sizes, so none of these is trusted.

use std::{
    collections::VecDeque,
    ffi::OsString,
    io::{self, Read},
    os::unix::ffi::OsStringExt,
};

use cufo_proto::{
    paths::{self, MAX_FILES},
    v1::{JobResult, OutputFile},
};
use nix::{
    dir::Dir,
    fcntl::{AtFlags, OFlag},
    sys::stat::{SFlag, fstatat},
};

use super::{JobFolder, fingerprint};

/// How many names of any kind are looked at.
const MAX_ENTRIES: usize = 10 * MAX_FILES;
/// How many of the things that are left out get a warning of their own.
const MAX_WARNINGS: usize = 10;

/// How much may come back.
#[derive(Clone, Copy)]
pub struct ReturnLimits {
    pub file_bytes: u64,
    pub total_bytes: u64,
}

impl ReturnLimits {
    pub const NONE: Self = Self { file_bytes: u64::MAX, total_bytes: u64::MAX };
}

struct Search<'a> {
    folder: &'a JobFolder,
    limits: ReturnLimits,
    files: Vec<OutputFile>,
    total_bytes: u64,
    entries: usize,
    /// The folders still to list. Outer ones come first, so a limit falls on the deepest files.
    pending: VecDeque<String>,
    /// Why each file that should come back does not.
    lost: Vec<String>,
    /// The same for links, pipes and the like, which never do.
    skipped: Vec<String>,
}

impl JobFolder {
    /// Lists in `result` the files that the program made or changed, and says what is left out.
    pub(crate) fn collect(&self, limits: ReturnLimits, result: &mut JobResult) {
        let mut search = Search {
            folder: self,
            limits,
            files: Vec::new(),
            total_bytes: 0,
            entries: 0,
            pending: [String::new()].into(),
            lost: Vec::new(),
            skipped: Vec::new(),
        };
        while let Some(folder) = search.pending.pop_front() {
            if let Err(error) = search.list(&folder) {
                search.lost.push(format!("the files in {:?} did not come back: {error}", format!("./{folder}")));
            }
            if search.entries > MAX_ENTRIES {
                let warning = format!("the program left more than {MAX_ENTRIES} names; the rest were not looked at");
                search.lost.insert(0, warning);
                break;
            }
        }
        search.files.sort_by(|a, b| a.name.cmp(&b.name));
        result.output_files = search.files;
        abridge(search.lost, "files").for_each(|warning| result.lose_output(warning));
        result.output_warnings.extend(abridge(search.skipped, "links and special files"));
    }
}

fn abridge(warnings: Vec<String>, what: &str) -> impl Iterator<Item = String> {
    let more = warnings.len().saturating_sub(MAX_WARNINGS);
    let rest = (more > 0).then(|| format!("{more} more {what} did not come back"));
    warnings.into_iter().take(MAX_WARNINGS).chain(rest)
}

impl Search<'_> {
    /// `folder` is empty for the working folder itself.
    fn list(&mut self, folder: &str) -> io::Result<()> {
        let (opened, prefix) = match folder {
            "" => (self.folder.work.try_clone()?.into(), String::new()),
            _ => (self.folder.open_beneath(folder, OFlag::O_DIRECTORY)?, format!("{folder}/")),
        };
        let mut listing = Dir::from_fd(opened.try_clone()?)?;
        let names = listing.iter().map(|entry| entry.map(|entry| entry.file_name().to_bytes().to_vec()));
        let names = names.filter(|name| !matches!(name.as_deref(), Ok(b"." | b"..")));
        let mut names = names.take(MAX_ENTRIES + 1 - self.entries).collect::<Result<Vec<_>, _>>()?;
        self.entries += names.len();
        names.sort();
        for part in names.into_iter().map(OsString::from_vec) {
            let name = format!("{prefix}{}", part.display());
            let taken =
                fstatat(&opened, &*part, AtFlags::AT_SYMLINK_NOFOLLOW).map_err(io::Error::from).and_then(|status| {
                    match SFlag::from_bits_truncate(status.st_mode) & SFlag::S_IFMT {
                        SFlag::S_IFDIR | SFlag::S_IFREG if part.to_str().is_none() => {
                            return Err(io::Error::other("its name is not UTF-8"));
                        }
                        SFlag::S_IFDIR => self.pending.push_back(name.clone()),
                        SFlag::S_IFREG => self.take(&name)?,
                        _ => self.skipped.push(format!("{name:?} did not come back: it is a link or a special file")),
                    }
                    Ok(())
                });
            if let Err(error) = taken {
                self.lost.push(format!("{name:?} did not come back: {error}"));
            }
        }
        Ok(())
    }

    fn take(&mut self, name: &str) -> io::Result<()> {
        paths::check(name).map_err(io::Error::other)?;
        let file = self.folder.open(name)?;
        let size = file.metadata()?.len();
        // The limits come before any reading, since a sparse file can be of any size.
        let given = self.folder.given.get(name).filter(|given| given.size_bytes == size);
        if given.is_none() {
            self.admit(size)?;
        }
        let contents = fingerprint(file.take(size))?;
        if given != Some(&contents) {
            self.admit(size)?;
            self.total_bytes += size;
            self.files.push(OutputFile { name: name.into(), file: Some(contents) });
        }
        Ok(())
    }

    fn admit(&self, size: u64) -> io::Result<()> {
        let ReturnLimits { file_bytes, total_bytes } = self.limits;
        let refusal = if self.files.len() == MAX_FILES {
            format!("at most {MAX_FILES} files come back")
        } else if size > file_bytes {
            format!("it has {size} bytes, and the service's limit for one file is {file_bytes}")
        } else if size > total_bytes - self.total_bytes {
            format!("its {size} bytes would pass the service's limit of {total_bytes} for a job's files together")
        } else {
            return Ok(());
        };
        Err(io::Error::other(refusal))
    }
}
