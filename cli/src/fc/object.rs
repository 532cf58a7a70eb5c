//! What stands in `.o`, `.mod` and `.so` files: sources as they were when they were compiled.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use cufo_compiler::SourceFile;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::platform;

const START: &[u8] = b"cufo object 1\n";

#[derive(Clone, PartialEq)]
pub struct Saved(pub SourceFile);

impl Serialize for Saved {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.0.name, BASE64_STANDARD.encode(&self.0.contents)).serialize(serializer)
    }
}

impl<'d> Deserialize<'d> for Saved {
    fn deserialize<D: Deserializer<'d>>(deserializer: D) -> Result<Self, D::Error> {
        let (name, contents) = <(String, String)>::deserialize(deserializer)?;
        Ok(Self(SourceFile { name, contents: BASE64_STANDARD.decode(contents).map_err(D::Error::custom)? }))
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Unit {
    /// Where it was compiled, and so where its names and its flags' folders start from.
    pub folder: PathBuf,
    pub source: Saved,
    pub includes: Vec<Saved>,
    pub flags: Vec<String>,
}

pub struct Object(pub Vec<Unit>);

impl Object {
    /// Nothing for another compiler's.
    pub fn decode(bytes: &[u8]) -> Result<Option<Self>> {
        let units = bytes.strip_prefix(START).map(serde_json::from_slice).transpose();
        Ok(units.map_err(|_| anyhow!("it is damaged; compile it again"))?.map(Self))
    }

    /// The units of all members. Nothing if it is no archive, or if one of them is another compiler's.
    pub fn decode_archive(bytes: &[u8]) -> Result<Option<Self>> {
        if !bytes.starts_with(b"!<arch>\n") {
            return Ok(None);
        }
        let (mut archive, mut units) = (ar::Archive::new(bytes), Vec::new());
        while let Some(member) = archive.next_entry() {
            let mut contents = Vec::new();
            member?.read_to_end(&mut contents)?;
            let Some(Self(more)) = Self::decode(&contents)? else { return Ok(None) };
            units.extend(more);
        }
        Ok(Some(Self(units)))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        write(path, &[START, &serde_json::to_vec(&self.0)?].concat(), false)
    }
}

/// Whole or not at all, since `make -j` may be reading the earlier one.
pub fn write(path: &Path, contents: &[u8], is_program: bool) -> Result<()> {
    // As with `-o /dev/null`.
    let is_device = path.metadata().is_ok_and(|there| !there.is_file());
    let written = if is_device { fs::write(path, contents) } else { platform::write_whole(path, contents, is_program) };
    written.with_context(|| format!("cannot write {}", path.display()))
}
