//! Finds the tests in the folders that the user names.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use walkdir::{DirEntry, WalkDir};

use super::case::Case;
use crate::{
    ci::{args::TestArgs, files},
    platform::folder_of,
    project,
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

fn is_one_test(folder: &Path) -> bool {
    [SETTINGS, EXPECTED].iter().any(|name| folder.join(name).exists())
}

fn is_meant_for_a_test(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_answer = name.strip_suffix(".txt").unwrap_or(&name).rsplit('.').next() == Some(EXPECTED_SUFFIX);
    let is_case = |text: String| !text.trim().is_empty() && toml::from_str::<Case>(&text).is_ok();
    let may_be_settings = name.ends_with(".toml") && name != project::NAME;
    path.is_file() && (is_answer || may_be_settings && fs::read_to_string(path).is_ok_and(is_case))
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
        let (mut found, mut others) = (Vec::new(), Vec::new());
        // A source of a folder's test stands for that test.
        let folder = folder_of(root);
        let root = if root.is_file() && is_one_test(folder) { folder } else { root };
        let mut entries = WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_wanted);
        while let Some(entry) = entries.next() {
            let path = entry?.into_path();
            let path = path.strip_prefix(".").ok().filter(|rest| *rest != Path::new("")).unwrap_or(&path).to_owned();
            if is_one_test(&path) {
                entries.skip_current_dir();
                for file in fs::read_dir(&path).with_context(|| format!("cannot read {}", path.display()))? {
                    others.push(file?.path());
                }
            } else if !path.is_file() || !is_fortran(&path) {
                others.push(path);
                continue;
            }
            found.push(Test { name: files::name(&path), path });
        }
        ensure!(!found.is_empty(), "{} has no test: no Fortran file, {SETTINGS} or {EXPECTED}", root.display());
        // Otherwise a slip in its name would let any output pass.
        let used: HashSet<_> = found.iter().flat_map(|test| [test.expected(), test.settings()]).collect();
        if let Some(stray) = others.iter().find(|path| !used.contains(*path) && is_meant_for_a_test(path)) {
            bail!(
                "{} belongs to no test: a.f90 has a.{EXPECTED_SUFFIX} and a.toml, and a folder that is one test has \
                 {EXPECTED} and {SETTINGS}",
                stray.display()
            );
        }
        tests.extend(found.into_iter().map(|test| (test.name.clone(), test)));
    }
    let is_chosen = |test: &Test| args.filter.iter().any(|filter| filter.is_match(test.name.as_bytes()));
    let count = tests.len();
    let tests: Vec<_> = tests.into_values().filter(|test| args.filter.is_empty() || is_chosen(test)).collect();
    ensure!(!tests.is_empty(), "--filter matches none of the {count} tests");
    Ok(tests)
}
