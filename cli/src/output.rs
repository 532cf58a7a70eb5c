//! Puts the files that a program wrote among the user's own, and loses none of either.

use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use cufo_proto::{
    paths,
    v1::{JobResult, OutputFile},
};
use cufo_sources::fingerprint;
use tempfile::NamedTempFile;

use crate::show;

/// How many new files are named. Every one that meets a file of the user's is.
const MAX_NAMED: usize = 20;

/// Where a program's files go.
pub struct Destination {
    /// Empty for the current folder.
    folder: PathBuf,
}

/// What became of one file.
enum Saved {
    New,
    /// A file with the same contents was there.
    AlreadyThere,
    /// It took the place of a file that now has this path.
    Replaced(PathBuf),
    /// It could not have its own name, for this reason, and has this path.
    Beside(&'static str, PathBuf),
}

impl Destination {
    /// Refuses before the job a folder that could not be written after it.
    pub fn at(folder: PathBuf) -> Result<Self> {
        fs::create_dir_all(&folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
        tempfile::tempfile_in(&folder).with_context(|| format!("cannot write in {}", folder.display()))?;
        Ok(Self { folder })
    }

    /// Not checked beforehand, since most programs write nothing.
    pub fn current() -> Self {
        Self { folder: PathBuf::new() }
    }

    /// `fill` writes an output file's contents to a file. None replaces one of the `protected`.
    pub async fn deliver(
        mut self,
        result: &JobResult,
        protected: &[PathBuf],
        fill: impl AsyncFn(&OutputFile, &File) -> Result<()>,
    ) -> Result<()> {
        if result.output_files.is_empty() {
            return Ok(());
        }
        if let Err(error) = tempfile::tempfile_in(Path::new(".").join(&self.folder)) {
            let refuge = tempfile::Builder::new().prefix("cufo-output-").tempdir();
            let refuge = refuge.context("cannot write the program's files anywhere")?.keep();
            let folder = Path::new(".").join(std::mem::replace(&mut self.folder, refuge));
            show::say(&format!("cannot write in {}, so the files go elsewhere: {}", folder.display(), error.kind()));
        }
        // A job may be fetched from another folder than it was sent from, so its names are tried in both.
        let protected = protected.iter().flat_map(|path| [path.clone(), self.folder.join(path)]);
        let protected: HashSet<_> = protected.filter_map(|path| fs::canonicalize(path).ok()).collect();
        let (mut written, mut failed) = (0, 0);
        for output in &result.output_files {
            let path = self.folder.join(&output.name);
            let path = show::plain(&path.to_string_lossy());
            match self.save(output, &protected, &fill).await {
                Ok(Saved::New | Saved::AlreadyThere) => {
                    written += 1;
                    if written <= MAX_NAMED {
                        show::say(&format!("wrote {path}"));
                    }
                }
                Ok(Saved::Replaced(earlier)) => {
                    let earlier = show::plain(&earlier.to_string_lossy());
                    show::say(&format!("replaced {path}; the earlier file is now {earlier}"));
                }
                Ok(Saved::Beside(reason, other)) => {
                    let other = show::plain(&other.to_string_lossy());
                    show::say(&format!("did not write {path}, since {reason}; the program's file is {other}"));
                }
                Err(error) => {
                    failed += 1;
                    show::say(&format!("cannot write {path}: {error:#}"));
                }
            }
        }
        if written > MAX_NAMED {
            show::say(&format!("wrote {} more files", written - MAX_NAMED));
        }
        ensure!(failed == 0, "{failed} of the program's {} files could not be saved", result.output_files.len());
        Ok(())
    }

    async fn save(
        &self,
        output: &OutputFile,
        protected: &HashSet<PathBuf>,
        fill: &impl AsyncFn(&OutputFile, &File) -> Result<()>,
    ) -> Result<Saved> {
        paths::check(&output.name).map_err(|fault| anyhow!(fault))?;
        ensure!(!cfg!(windows) || crate::platform::suits_windows(&output.name), "Windows has no such file names");
        if !self.make_way(&output.name)? {
            let flat = self.folder.join(output.name.replace('/', "_"));
            let beside = keep_beside(stage(output, &flat, fill).await?, &flat)?;
            return Ok(Saved::Beside("a link or a file stands for one of its folders", beside));
        }
        let path = self.folder.join(&output.name);
        let present = match fs::symlink_metadata(&path) {
            Ok(present) => present,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                stage(output, &path, fill).await?.persist_noclobber(&path).map_err(|failure| failure.error)?;
                return Ok(Saved::New);
            }
            Err(error) => return Err(error.into()),
        };
        let is_same = present.is_file()
            && output.file.as_ref().is_some_and(|file| file.size_bytes == present.len())
            && File::open(&path).and_then(fingerprint).ok() == output.file;
        if is_same {
            return Ok(Saved::AlreadyThere);
        }
        let staged = stage(output, &path, fill).await?;
        if !present.is_file() {
            return Ok(Saved::Beside("that is not a regular file", keep_beside(staged, &path)?));
        }
        if protected.contains(&fs::canonicalize(&path)?) {
            return Ok(Saved::Beside("that is a source, an include or the report", keep_beside(staged, &path)?));
        }
        let earlier = unused(&path, |number| format!(".~{number}~"));
        fs::rename(&path, &earlier)?;
        let replaced = staged.persist_noclobber(&path).map_err(|failure| failure.error);
        replaced.with_context(|| format!("the earlier file is now {}", earlier.display()))?;
        Ok(Saved::Replaced(earlier))
    }

    /// Makes the folders that lead to `name`. False if something else is in the place of one: a link could
    /// lead anywhere.
    fn make_way(&self, name: &str) -> io::Result<bool> {
        for folder in paths::parents(name).map(|folder| self.folder.join(folder)) {
            match fs::symlink_metadata(&folder) {
                Ok(present) if present.is_dir() => {}
                Ok(_) => return Ok(false),
                Err(_) => fs::create_dir(&folder)?,
            }
        }
        Ok(true)
    }
}

/// The whole file, under a temporary name in the folder of `path`.
async fn stage(
    output: &OutputFile,
    path: &Path,
    fill: &impl AsyncFn(&OutputFile, &File) -> Result<()>,
) -> Result<NamedTempFile> {
    let folder = Path::new(".").join(path.parent().unwrap_or(Path::new("")));
    let staged = crate::platform::draft_in(folder)?;
    fill(output, staged.as_file()).await?;
    Ok(staged)
}

fn keep_beside(staged: NamedTempFile, path: &Path) -> io::Result<PathBuf> {
    let beside = unused(path, |number| if number == 1 { ".new".into() } else { format!(".new{number}") });
    staged.persist_noclobber(&beside)?;
    Ok(beside)
}

/// `path` with the first of these suffixes that names nothing yet.
fn unused(path: &Path, suffix: impl Fn(u64) -> String) -> PathBuf {
    let mut candidates = (1..).map(|number| {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix(number));
        PathBuf::from(name)
    });
    candidates.find(|candidate| fs::symlink_metadata(candidate).is_err()).expect("the numbers do not run out")
}
