//! The files that a pipeline collects, and the names by which it knows the user's.

use std::{
    env, fs,
    path::{self, Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::platform::{self, folder_of, portable};

/// The top of the git checkout that holds the current folder, or else that folder.
static ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
    let current = env::current_dir().and_then(fs::canonicalize).unwrap_or_default();
    current.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&current).into()
});

/// The same for every spelling of a path: from the root if it is below that, and otherwise absolute.
pub fn from_root(path: &Path) -> PathBuf {
    // Two links to one file keep their own names.
    let real = match path.file_name().filter(|_| !path.is_dir()) {
        Some(name) => fs::canonicalize(folder_of(path)).map(|folder| folder.join(name)),
        None => fs::canonicalize(path),
    };
    let real = real.or_else(|_| path::absolute(path)).unwrap_or_else(|_| path.into());
    real.strip_prefix(&*ROOT).unwrap_or(&real).into()
}

/// As text, with `/` on every system.
pub fn name(path: &Path) -> String {
    let name = portable(&from_root(path).to_string_lossy());
    if name.is_empty() { ".".into() } else { name }
}

/// The suffix keeps a slip on the command line from replacing a source.
pub fn prepare(path: &Path, suffixes: &[&str]) -> Result<()> {
    let is_named = path.extension().is_some_and(|suffix| suffixes.iter().any(|it| suffix == *it));
    ensure!(is_named, "the name {} must end in .{}", path.display(), suffixes.join(" or ."));
    ensure!(!path.is_dir(), "cannot write {}: it is a folder", path.display());
    let draft = fs::create_dir_all(folder_of(path)).and_then(|()| platform::draft_in(folder_of(path)));
    draft.map(drop).with_context(|| format!("cannot write {}", path.display()))
}

/// The same for verdicts, which a pipeline would publish even if they were an earlier run's.
pub fn clear(path: &Path, suffixes: &[&str]) -> Result<()> {
    prepare(path, suffixes)?;
    let removed = if path.exists() { fs::remove_file(path) } else { Ok(()) };
    removed.with_context(|| format!("cannot replace {}", path.display()))
}

/// Whole or not at all, since a cancelled pipeline soon kills what is left.
pub fn save(path: &Path, contents: &[u8]) -> Result<()> {
    platform::write_whole(path, contents, false).with_context(|| format!("cannot write {}", path.display()))
}

pub fn save_json(path: &Path, value: &impl Serialize) -> Result<()> {
    save(path, (serde_json::to_string_pretty(value)? + "\n").as_bytes())
}
