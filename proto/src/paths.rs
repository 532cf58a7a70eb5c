//! The names of files in a program's working folder. Every process that handles one checks it.

use std::collections::HashSet;

/// How many files may go into the folder, and how many may come back.
pub const MAX_FILES: usize = 10_000;
const MAX_PATH_BYTES: usize = 1024;
const MAX_PART_BYTES: usize = 255;
/// For all the names of a job's data together, so that its spec fits in a message.
const MAX_TOTAL_BYTES: usize = 1 << 20;

/// Refuses a name that could lead out of a folder, or that is not the only way to spell its path.
pub fn check(name: &str) -> Result<(), String> {
    if name.len() > MAX_PATH_BYTES || name.split('/').any(|part| part.len() > MAX_PART_BYTES) {
        let start: String = name.chars().take(60).collect();
        return Err(format!(
            "the name that begins {start:?} is too long: a path may have {MAX_PATH_BYTES} bytes, and each part of it \
             {MAX_PART_BYTES}"
        ));
    }
    if name.contains('\0') || name.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err(format!("{name:?} is not a plain path within the job's folder"));
    }
    Ok(())
}

/// Refuses files and folders that could not all be in one folder.
pub fn check_tree(files: &[&str], folders: &[&str]) -> Result<(), String> {
    if files.len() + folders.len() > MAX_FILES {
        return Err(format!("a job can have at most {MAX_FILES} files in its folder"));
    }
    files.iter().chain(folders).try_for_each(|name| check(name))?;
    let mut known = HashSet::new();
    if let Some(name) = files.iter().find(|&&name| !known.insert(name)) {
        return Err(format!("two files would both be {name:?} in the job's folder"));
    }
    let mut all_folders = files.iter().chain(folders).flat_map(|name| parents(name)).chain(folders.iter().copied());
    match all_folders.find(|folder| known.contains(folder)) {
        Some(name) => Err(format!("{name:?} would be both a file and a folder in the job's folder")),
        None => Ok(()),
    }
}

/// The same for what a job is given.
pub(crate) fn check_data(files: &[&str], folders: &[&str]) -> Result<(), String> {
    check_tree(files, folders)?;
    if files.iter().chain(folders).map(|name| name.len()).sum::<usize>() > MAX_TOTAL_BYTES {
        return Err(format!("the names of the job's data files come to more than {MAX_TOTAL_BYTES} bytes"));
    }
    Ok(())
}

/// The folders that lead to `name`, outermost first: `a` and `a/b` for `a/b/c`.
pub fn parents(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(at, _)| &name[..at])
}
