//! What one key stands for: some files, by name.

use std::{collections::BTreeMap, fs, io, path::Path};

use cufo_proto::Bytes;

#[derive(prost::Message)]
pub struct Entry {
    #[prost(btree_map = "string, bytes", tag = "1")]
    parts: BTreeMap<String, Bytes>,
}

/// Begins the names of the parts that came from a folder.
const IN_FOLDER: &str = "folder/";

impl Entry {
    pub fn with(mut self, name: &str, contents: impl Into<Bytes>) -> Self {
        self.parts.insert(name.into(), contents.into());
        self
    }

    pub fn part(&self, name: &str) -> Bytes {
        self.parts.get(name).cloned().unwrap_or_default()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.part(name)).into_owned()
    }

    /// Of the `wanted` files that lie directly in a folder, unless they have more than `room` bytes.
    pub fn of_folder(folder: &Path, mut room: u64, wanted: impl Fn(&str) -> bool) -> io::Result<Self> {
        let mut entry = Self::default();
        for file in fs::read_dir(folder)? {
            let file = file?;
            if let Some(name) = file.file_name().to_str().filter(|name| wanted(name)) {
                room = room.checked_sub(file.metadata()?.len()).ok_or(io::ErrorKind::FileTooLarge)?;
                entry = entry.with(&format!("{IN_FOLDER}{name}"), fs::read(file.path())?);
            }
        }
        Ok(entry)
    }

    /// Puts those files in another folder.
    pub fn unpack(&self, folder: &Path) -> io::Result<()> {
        let mut files =
            self.parts.iter().filter_map(|(name, contents)| Some((name.strip_prefix(IN_FOLDER)?, contents)));
        files.try_for_each(|(name, contents)| fs::write(folder.join(name), contents))
    }
}
