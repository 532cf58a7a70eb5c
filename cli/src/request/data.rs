//! Finds the files that `--data` names, and the name that each gets in the program's working folder.

use std::{
    collections::HashSet,
    fs::{self, File},
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use cufo_proto::paths::MAX_FILES;
use walkdir::WalkDir;

use crate::platform::portable;

#[derive(Default)]
pub struct Data {
    /// Each one's name in the job, and its path here.
    pub files: Vec<(String, PathBuf)>,
    /// A program may well write into a folder that it expects to be there.
    pub empty_folders: Vec<String>,
}

impl Data {
    pub fn find((project, of_project): &(PathBuf, Vec<PathBuf>), given: &[PathBuf]) -> Result<Self> {
        let (mut data, mut seen) = (Self::default(), HashSet::new());
        let of_project = of_project.iter().map(|named| (named, project.join(named)));
        for (named, root) in of_project.chain(given.iter().map(|named| (named, named.clone()))) {
            let root = &root;
            fs::metadata(root).with_context(|| format!("cannot read {}", root.display()))?;
            let base = name_in_job(named, root)?;
            for entry in WalkDir::new(root).follow_links(true).sort_by_file_name() {
                let entry = entry.map_err(unreadable)?;
                let (path, kind) = (entry.path(), entry.file_type());
                let cannot_read = || format!("cannot read {}", path.display());
                let name: PathBuf = base.iter().chain(path.strip_prefix(root)?).collect();
                let name = name.to_str().with_context(|| format!("the name {} is not UTF-8", path.display()))?;
                let name = &*portable(name);
                // A file may be named both by itself and through its folder.
                if name.is_empty() || !seen.insert((name.to_owned(), fs::canonicalize(path).with_context(cannot_read)?))
                {
                    continue;
                }
                if !kind.is_dir() {
                    ensure!(
                        kind.is_file(),
                        "--data takes regular files and folders, and {} is neither",
                        path.display()
                    );
                    File::open(path).with_context(cannot_read)?;
                    data.files.push((name.into(), path.into()));
                } else if fs::read_dir(path).with_context(cannot_read)?.next().is_none() {
                    data.empty_folders.push(name.into());
                }
                ensure!(
                    data.files.len() + data.empty_folders.len() <= MAX_FILES,
                    "a job can have at most {MAX_FILES} data files, and with {} it has more",
                    root.display()
                );
            }
        }
        Ok(data)
    }
}

/// A name that stays below the folder that it starts from keeps its place. Any other is known by its last component.
fn name_in_job(named: &Path, path: &Path) -> Result<PathBuf> {
    let parts = || named.components().filter(|part| *part != Component::CurDir);
    if parts().all(|part| matches!(part, Component::Normal(_))) {
        return Ok(parts().collect());
    }
    let named = if path.file_name().is_some() { path.into() } else { fs::canonicalize(path)? };
    Ok(named.file_name().with_context(|| format!("{} has no name to go by in the job", path.display()))?.into())
}

pub(super) fn unreadable(error: walkdir::Error) -> anyhow::Error {
    match error.path().zip(error.io_error()) {
        Some((path, cause)) => anyhow!("cannot read {}: {cause}", path.display()),
        None => error.into(),
    }
}
