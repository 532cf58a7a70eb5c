//! What a run leaves, and how well two runs agree in it.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io::{self, BufRead, BufReader},
    rc::{Rc, Weak},
};

use anyhow::{Context, Result};
use cufo_proto::v1::{JobResult, OutputFile};
use cufo_sources::fingerprint;
use itertools::Itertools;
use serde::Serialize;
use tempfile::{NamedTempFile, TempDir, TempPath};

use super::lines::{self, Leeway};

#[derive(Clone, Default, Serialize)]
#[serde(tag = "verdict", rename_all = "camelCase")]
pub enum Agreement {
    #[default]
    Identical,
    /// Without a gap, they differ only in blanks, ignored lines or the way in which numbers are written.
    Equal {
        largest: Option<Gap>,
    },
    Different(Mismatch),
}

/// A difference between two reals that is within the tolerance.
#[derive(Clone, Serialize)]
pub struct Gap {
    pub place: String,
    pub relative: f64,
    pub absolute: f64,
}

#[derive(Clone, Serialize)]
pub struct Mismatch {
    pub place: String,
    pub expected: String,
    pub found: String,
}

impl Agreement {
    fn different(place: impl Into<String>, expected: impl ToString, found: impl ToString) -> Self {
        Self::Different(Mismatch { place: place.into(), expected: expected.to_string(), found: found.to_string() })
    }

    pub fn is_different(&self) -> bool {
        matches!(self, Self::Different(_))
    }

    /// The worse of the two, or else the first.
    pub fn and(self, other: Self) -> Self {
        let badness = |agreement: &Self| match agreement {
            Self::Identical => -1.0,
            Self::Equal { largest } => largest.as_ref().map_or(0.0, |gap| gap.relative),
            Self::Different(_) => f64::INFINITY,
        };
        if badness(&other) > badness(&self) { other } else { self }
    }
}

/// Equal contents are the same file, which goes when no run needs it any more.
type Contents = Rc<TempPath>;

/// Holds the outputs of all runs, away from the user's folder.
pub struct Store {
    folder: TempDir,
    by_digest: HashMap<String, Weak<TempPath>>,
}

impl Store {
    pub fn new() -> Result<Self> {
        let folder = TempDir::with_prefix("cufo-compare-").context("cannot make a temporary folder")?;
        Ok(Self { folder, by_digest: HashMap::new() })
    }

    pub fn new_file(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(&self.folder)
    }

    /// `fill` writes an output file's contents to a file. It is called only for contents that are new.
    pub async fn take(
        &mut self,
        result: &JobResult,
        standard_output: NamedTempFile,
        fill: impl AsyncFn(&OutputFile, &File) -> Result<()>,
    ) -> Result<Outputs> {
        self.by_digest.retain(|_, contents| contents.strong_count() > 0);
        let digest = fingerprint(standard_output.reopen()?)?.digest;
        let standard_output = self.find(&digest).unwrap_or_else(|| self.insert(digest, standard_output));
        let mut files = BTreeMap::new();
        for output in result.output_files.iter().filter(|_| super::ran_to_its_end(result)) {
            let digest = &output.file.as_ref().context("the job's result does not say where a file is")?.digest;
            let contents = match self.find(digest) {
                Some(contents) => contents,
                None => {
                    let file = self.new_file()?;
                    fill(output, file.as_file()).await.with_context(|| format!("cannot get {}", output.name))?;
                    self.insert(digest.clone(), file)
                }
            };
            files.insert(output.name.clone(), contents);
        }
        Ok(Outputs { exit_status: result.exit_status, standard_output, files })
    }

    fn find(&self, digest: &str) -> Option<Contents> {
        self.by_digest.get(digest)?.upgrade()
    }

    fn insert(&mut self, digest: String, file: NamedTempFile) -> Contents {
        let contents = Rc::new(file.into_temp_path());
        self.by_digest.insert(digest, Rc::downgrade(&contents));
        contents
    }
}

pub struct Outputs {
    exit_status: i32,
    standard_output: Contents,
    files: BTreeMap<String, Contents>,
}

impl Outputs {
    /// Both must be from one store.
    pub fn compare(&self, other: &Self, leeway: &Leeway) -> io::Result<Agreement> {
        if self.exit_status != other.exit_status {
            return Ok(Agreement::different("the exit status", self.exit_status, other.exit_status));
        }
        let mut agreement = compare("standard output", &self.standard_output, &other.standard_output, leeway)?;
        for name in self.files.keys().merge(other.files.keys()).dedup() {
            if agreement.is_different() {
                break;
            }
            let state = |file: Option<_>| if file.is_some() { "(written)" } else { "(not written)" };
            agreement = agreement.and(match (self.files.get(name), other.files.get(name)) {
                (Some(expected), Some(found)) => compare(name, expected, found, leeway)?,
                (expected, found) => Agreement::different(name, state(expected), state(found)),
            });
        }
        Ok(agreement)
    }
}

fn compare(place: &str, expected: &Contents, found: &Contents, leeway: &Leeway) -> io::Result<Agreement> {
    if Rc::ptr_eq(expected, found) {
        return Ok(Agreement::Identical);
    }
    let open = |contents: &TempPath| File::open(contents).map(|file| BufReader::with_capacity(1 << 16, file));
    let (mut expected, mut found) = (open(expected)?, open(found)?);
    if is_text(expected.fill_buf()?) && is_text(found.fill_buf()?) {
        lines::compare(place, expected, found, leeway)
    } else {
        compare_bytes(place, expected, found)
    }
}

/// Numbers in binary form soon have a control character, or a byte that UTF-8 does not allow. A stream without
/// either could pass for text, whose blanks do not count.
fn is_text(start: &[u8]) -> bool {
    let is_odd = |byte: &u8| byte.is_ascii_control() && !b"\t\n\r\x0c\x1b".contains(byte);
    let invalid: usize = start.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    !start.iter().any(is_odd) && invalid * 10 <= start.len()
}

fn compare_bytes(place: &str, expected: impl BufRead, found: impl BufRead) -> io::Result<Agreement> {
    for (number, pair) in (1_u64..).zip(expected.bytes().zip_longest(found.bytes())) {
        let (expected, found) = pair.left_and_right();
        let (expected, found) = (expected.transpose()?, found.transpose()?);
        if expected != found {
            let show = |byte: Option<u8>| byte.map_or("(no such byte)".into(), |byte| format!("{byte:#04x}"));
            return Ok(Agreement::different(format!("{place}, byte {number}"), show(expected), show(found)));
        }
    }
    Ok(Agreement::Identical)
}
