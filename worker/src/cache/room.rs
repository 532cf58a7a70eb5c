//! Keeps a cache within its size.

use std::{
    cmp::Reverse,
    fs::{self, File, Metadata},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use itertools::Itertools;

use crate::folder::entries;

/// Holds the bytes that the last count found, and all that were added since. So entries are seldom counted.
const TALLY: &str = "tally";

pub fn taken_by(file: &Metadata) -> u64 {
    file.len().next_multiple_of(4096)
}

/// Call it when an entry of `added` bytes has come.
pub fn make(folder: &Path, added: u64, max_bytes: u64) -> io::Result<()> {
    let tally = File::options().read(true).write(true).create(true).truncate(false).open(folder.join(TALLY))?;
    // Some clusters' file systems have no locks. The tally may then miss an entry, until the next count.
    tally.lock().ok();
    let mut bytes = [0; 8];
    let known = tally.read_exact_at(&mut bytes, 0).map(|()| u64::from_le_bytes(bytes).saturating_add(added));
    let total = known.ok().filter(|total| *total <= max_bytes).unwrap_or_else(|| trim(folder, max_bytes / 5 * 4));
    tally.write_all_at(&total.to_le_bytes(), 0)
}

/// Takes from the tenant that has most, so that none can push out one that has less. Gives the bytes that are left.
fn trim(folder: &Path, wanted: u64) -> u64 {
    let shelf = |shelf: PathBuf| {
        let files = entries(shelf).filter_map(|path| Some((path.symlink_metadata().ok()?, path)));
        let newest_first = files.sorted_by_key(|(about, _)| Reverse(about.modified().ok()));
        let files = newest_first.map(|(about, path)| (taken_by(&about), path)).collect_vec();
        (files.iter().map(|(bytes, _)| bytes).sum::<u64>(), files)
    };
    let mut shelves = entries(folder).map(shelf).collect_vec();
    let mut total = shelves.iter().map(|(bytes, _)| bytes).sum();
    while total > wanted
        && let Some((own, files)) = shelves.iter_mut().max_by_key(|(bytes, _)| *bytes)
        && let Some((bytes, path)) = files.pop()
    {
        fs::remove_file(path).ok();
        (*own, total) = (*own - bytes, total - bytes);
    }
    total
}
