//! What compilers have made, on disk, under a digest of all that went into it.
//!
//! Each tenant has a folder, and each entry is one file: a checksum, then the entry. Several processes may share a
//! cache. It only ever saves time, so whatever goes wrong with it is a miss.

mod entry;
mod room;

use std::{
    collections::HashMap,
    fs::{self, DirBuilder, File},
    io::{self, Read, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::SystemTime,
};

pub(crate) use entry::Entry;
use parking_lot::Mutex;
use prost::Message;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use tokio::{sync::OwnedMutexGuard, task::spawn_blocking};

use crate::toolchain::stamps;

/// An entry passes through memory.
const MAX_ENTRY_BYTES: u64 = 256 << 20;

/// All that decides an entry. It begins with this very executable.
#[derive(Clone)]
pub(crate) struct Key(Sha256);

impl Key {
    pub fn new(kind: &str) -> Self {
        Self(Sha256::new()).with(stamps::own()).with(kind)
    }

    pub fn with(mut self, part: impl AsRef<[u8]>) -> Self {
        self.0.update((part.as_ref().len() as u64).to_le_bytes());
        self.0.update(part);
        self
    }

    pub fn with_all(self, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let list = parts.into_iter().fold(Self(Sha256::new()), Self::with);
        self.with(list.0.finalize())
    }
}

pub struct Cache {
    folder: PathBuf,
    max_bytes: u64,
    /// The entries that this process is looking for or making.
    in_hand: Mutex<HashMap<PathBuf, Weak<tokio::sync::Mutex<()>>>>,
}

impl Cache {
    /// With a size of 0 it keeps nothing, and needs no folder.
    pub fn open(folder: &Path, max_bytes: u64) -> io::Result<Self> {
        // Only this folder is ever trimmed, so the one that the user names may hold other things.
        let folder = std::path::absolute(folder)?.join("builds");
        if max_bytes > 0 {
            make_private(&folder)?;
            NamedTempFile::new_in(&folder)?;
        }
        Ok(Self { folder, max_bytes, in_hand: Mutex::default() })
    }

    pub fn none() -> Self {
        Self { folder: PathBuf::new(), max_bytes: 0, in_hand: Mutex::default() }
    }

    /// Waits for any other build of this process that has the same slot, and so gets what that one made.
    pub(crate) async fn slot(&self, tenant: &str, key: Key) -> Slot {
        let shelf = hex::encode(&Sha256::digest(tenant)[..16]);
        let path = self.folder.join(shelf).join(hex::encode(key.0.finalize()));
        let lock = {
            let mut in_hand = self.in_hand.lock();
            in_hand.retain(|_, lock| lock.strong_count() > 0);
            let lock = in_hand.get(&path).and_then(Weak::upgrade).unwrap_or_default();
            in_hand.insert(path.clone(), Arc::downgrade(&lock));
            lock
        };
        Slot { path, max_bytes: self.max_bytes, _turn: lock.lock_owned().await }
    }
}

/// The place of one entry.
pub(crate) struct Slot {
    path: PathBuf,
    max_bytes: u64,
    _turn: OwnedMutexGuard<()>,
}

impl Slot {
    pub async fn get(&self) -> Option<Entry> {
        let path = (self.max_bytes > 0).then(|| self.path.clone())?;
        spawn_blocking(move || read(&path)).await.ok()?
    }

    /// `make` is told how many bytes of files the entry may hold.
    pub async fn put(self, make: impl FnOnce(u64) -> io::Result<Entry> + Send + 'static) {
        let most = MAX_ENTRY_BYTES.min(self.max_bytes / 4);
        let put = move || match make(most).map(|entry| entry.encode_to_vec()) {
            Ok(bytes) if bytes.len() as u64 <= most => self.write(&bytes),
            Err(error) if error.kind() != io::ErrorKind::FileTooLarge => Err(error),
            _ => Ok(()),
        };
        if most > 0
            && let Ok(Err(error)) = spawn_blocking(put).await
        {
            tracing::warn!("cannot add to the cache: {error}");
        }
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let shelf = self.path.with_file_name("");
        make_private(&shelf)?;
        let mut file = NamedTempFile::new_in(&shelf)?;
        file.write_all(&checksum(&self.path, bytes))?;
        file.write_all(bytes)?;
        let added = room::taken_by(&file.persist(&self.path)?.metadata()?);
        room::make(&shelf.with_file_name(""), added, self.max_bytes)
    }
}

fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// It covers the key too, so that a file under another's name is damaged.
fn checksum(path: &Path, bytes: &[u8]) -> [u8; 32] {
    Sha256::new_with_prefix(path.file_name().unwrap_or_default().as_encoded_bytes())
        .chain_update(bytes)
        .finalize()
        .into()
}

fn read(path: &Path) -> Option<Entry> {
    let (file, mut bytes) = (File::open(path).ok()?, Vec::new());
    (&file).take(2 * MAX_ENTRY_BYTES).read_to_end(&mut bytes).ok()?;
    let sound = bytes.split_first_chunk().filter(|(sum, rest)| **sum == checksum(path, rest));
    let Some(entry) = sound.and_then(|(_, rest)| Entry::decode(rest).ok()) else {
        tracing::warn!("removing {}, which is damaged", path.display());
        fs::remove_file(path).ok();
        return None;
    };
    file.set_modified(SystemTime::now()).ok();
    Some(entry)
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn put(cache: &Cache, tenant: &str, name: &str, size: usize) -> PathBuf {
        let slot = cache.slot(tenant, Key::new(name)).await;
        let path = slot.path.clone();
        slot.put(move |_| Ok(Entry::default().with("it", vec![7; size]))).await;
        path
    }

    async fn has(cache: &Cache, tenant: &str, name: &str) -> bool {
        cache.slot(tenant, Key::new(name)).await.get().await.is_some()
    }

    #[test]
    fn parts_of_a_key_cannot_run_into_each_other() {
        let keys = [
            Key::new("a").with("bc").with(""),
            Key::new("a").with("b").with("c"),
            Key::new("a").with_all(["b", "c"]).with_all([""; 0]),
            Key::new("a").with_all(["b"]).with_all(["c"]),
        ];
        assert!(itertools::Itertools::all_unique(&mut keys.into_iter().map(|key| key.0.finalize())));
    }

    #[tokio::test]
    async fn any_damage_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::open(folder.path(), 1 << 20).unwrap();
        let (path, other) = (put(&cache, "t", "a", 40).await, put(&cache, "t", "b", 40).await);
        let whole = fs::read(&path).unwrap();
        let flipped = (0..whole.len()).map(|at| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat());
        let cut = (0..whole.len()).map(|length| whole[..length].to_vec());
        for damaged in flipped.chain(cut).chain([fs::read(other).unwrap()]) {
            fs::write(&path, damaged).unwrap();
            assert!(!has(&cache, "t", "a").await && !path.exists());
        }
        fs::write(&path, whole).unwrap();
        assert!(has(&cache, "t", "a").await && !has(&cache, "u", "a").await);
    }

    #[tokio::test]
    async fn a_full_cache_drops_what_its_largest_tenant_used_longest_ago() {
        let (folder, most) = (tempfile::tempdir().unwrap(), 1 << 20);
        let cache = Cache::open(folder.path(), most).unwrap();
        put(&cache, "small", "old", 100_000).await;
        put(&cache, "large", "used", 100_000).await;
        for number in 0..30 {
            let path = put(&cache, "large", &number.to_string(), 100_000).await;
            File::open(path)
                .unwrap()
                .set_modified(SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(number))
                .unwrap();
            let files = walkdir::WalkDir::new(folder.path()).into_iter().map(|it| it.unwrap().metadata().unwrap());
            assert!(files.filter(|it| it.is_file()).map(|it| it.len()).sum::<u64>() <= most);
        }
        put(&cache, "large", "huge", 300_000).await;
        for (tenant, name, is_kept) in [
            ("small", "old", true),
            ("large", "used", true),
            ("large", "29", true),
            ("large", "0", false),
            ("large", "huge", false),
        ] {
            assert_eq!(has(&cache, tenant, name).await, is_kept, "{name}");
        }
    }
}
