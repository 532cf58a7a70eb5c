//! Finds the tests in the folders that the user names.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use walkdir::{DirEntry, WalkDir};

use crate::{
    ci::{args::TestArgs, files},
    request::is_fortran,
};

const SETTINGS: &str = "case.toml";
const EXPECTED: &str = "expected.txt";
const EXPECTED_SUFFIX: &str = "expected";

pub struct Test {
    /// Its path from the top of the checkout.
    pub name: String,
    /// A source, or a folder of them.
    pub path: PathBuf,
}

impl Test {
    /// What the paths in its settings start from.
    pub fn folder(&self) -> &Path {
        if self.path.is_dir() { &self.path } else { self.path.parent().unwrap_or(Path::new("")) }
    }

    pub fn settings(&self) -> PathBuf {
        if self.path.is_dir() { self.path.join(SETTINGS) } else { self.path.with_extension("toml") }
    }

    pub fn expected(&self) -> PathBuf {
        if self.path.is_dir() { self.path.join(EXPECTED) } else { self.path.with_extension(EXPECTED_SUFFIX) }
    }

    /// The file that stands for it in a diagnostic.
    pub fn file(&self) -> String {
        let file = [self.path.clone(), self.settings()].into_iter().find(|path| path.is_file());
        file.unwrap_or_else(|| self.expected()).display().to_string()
    }
}

/// In the order of their names.
pub fn find(args: &TestArgs) -> Result<Vec<Test>> {
    let identity = |path: &Path| fs::canonicalize(path).with_context(|| format!("cannot read {}", path.display()));
    let shared = args.with.iter().map(|path| identity(Path::new(path))).collect::<Result<HashSet<_>>>()?;
    let is_wanted = |entry: &DirEntry| {
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        entry.depth() == 0 || !(is_hidden || identity(entry.path()).is_ok_and(|path| shared.contains(&path)))
    };
    let mut tests = BTreeMap::new();
    for root in &args.paths {
        identity(root)?;
        let (mut found, mut answers) = (Vec::new(), Vec::new());
        let mut entries = WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_wanted);
        while let Some(entry) = entries.next() {
            let path = entry?.into_path();
            let path = path.strip_prefix(".").ok().filter(|rest| *rest != Path::new("")).unwrap_or(&path).to_owned();
            if [SETTINGS, EXPECTED].iter().any(|name| path.join(name).exists()) {
                entries.skip_current_dir();
            } else if path.extension().is_some_and(|suffix| suffix == EXPECTED_SUFFIX) {
                answers.push(path);
                continue;
            } else if !path.is_file() || !is_fortran(&path) {
                continue;
            }
            found.push(Test { name: files::name(&path), path });
        }
        ensure!(!found.is_empty(), "{} has no test: no Fortran file, {SETTINGS} or {EXPECTED}", root.display());
        // Otherwise a slip in its name would let any output pass.
        let used: HashSet<_> = found.iter().map(Test::expected).collect();
        for answer in answers {
            ensure!(used.contains(&answer), "{} belongs to no test: no source has its name", answer.display());
        }
        tests.extend(found.into_iter().map(|test| (test.name.clone(), test)));
    }
    let is_chosen = |test: &Test| args.filter.iter().any(|filter| filter.is_match(test.name.as_bytes()));
    let count = tests.len();
    let tests: Vec<_> = tests.into_values().filter(|test| args.filter.is_empty() || is_chosen(test)).collect();
    ensure!(!tests.is_empty(), "--filter matches none of the {count} tests");
    Ok(tests)
}
