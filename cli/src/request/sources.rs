//! Reads the sources that FILES names, and the files that they include.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    slice,
};

use anyhow::{Context, Result, ensure};
use cufo_compiler::{Options, SourceFile, find_includes};
use walkdir::{DirEntry, WalkDir};

use super::data::unreadable;

/// What counts as Fortran in a folder, in any letter case.
const SUFFIXES: &[&str] = &["cuf", "f90", "f95", "f03", "f08", "f", "for", "ftn", "f77", "fpp"];

/// Of the host code that `--keep` and `fetch` save, often below the sources' own folder.
const KEPT_SUFFIX: &[u8] = b".host.f90";

pub struct Program {
    pub sources: Vec<SourceFile>,
    pub includes: Vec<SourceFile>,
}

impl Program {
    /// Needs the compiler's stack.
    pub fn read(given: Vec<String>, options: &Options) -> Result<Self> {
        // A file that is named by itself is always a source, and its folder does not add it again.
        let mut known: HashSet<_> = given.iter().map(|name| identity(name)).collect();
        let (mut sources, mut from_folders) = (Vec::new(), HashSet::new());
        for name in given {
            if !Path::new(&name).is_dir() {
                sources.push(read(name)?);
                continue;
            }
            for found in sources_in(&name)?.into_iter().filter(|found| known.insert(identity(found))) {
                from_folders.insert(found.clone());
                sources.push(read(found)?);
            }
        }
        if !from_folders.is_empty() {
            let included = included_by_others(&sources, options);
            sources
                .retain(|source| !from_folders.contains(&source.name) || !included.contains(&identity(&source.name)));
            ensure!(!sources.is_empty(), "every source is included by another, so none is left to compile");
        }
        Ok(Self { includes: find_includes(&sources, options, &mut read_include), sources })
    }
}

fn read(name: String) -> Result<SourceFile> {
    Ok(SourceFile { contents: fs::read(&name).with_context(|| format!("cannot read {name}"))?, name })
}

/// Only regular files: an include of a device or a pipe would never end.
fn read_include(path: &str) -> Option<Vec<u8>> {
    Path::new(path).is_file().then(|| fs::read(path).ok()).flatten()
}

/// The same for every spelling of a file's path.
fn identity(name: &str) -> PathBuf {
    fs::canonicalize(name).unwrap_or_else(|_| name.into())
}

fn included_by_others(sources: &[SourceFile], options: &Options) -> HashSet<PathBuf> {
    let included_by = |source: &SourceFile| {
        let (own, includes) =
            (identity(&source.name), find_includes(slice::from_ref(source), options, &mut read_include));
        includes.into_iter().map(|include| identity(&include.name)).filter(move |path| *path != own)
    };
    sources.iter().flat_map(included_by).collect()
}

/// At any depth, sorted. Hidden files are left out like hidden folders: editors keep their locks in them.
fn sources_in(folder: &str) -> Result<Vec<String>> {
    let is_visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut names = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_visible) {
        let path = entry.map_err(unreadable)?.into_path();
        let suffix = path.extension().unwrap_or_default();
        let is_artifact = path.as_os_str().as_encoded_bytes().ends_with(KEPT_SUFFIX);
        if SUFFIXES.iter().any(|fortran| suffix.eq_ignore_ascii_case(fortran)) && !is_artifact && path.is_file() {
            let name = path.strip_prefix(".").unwrap_or(&path).to_str();
            names.push(name.with_context(|| format!("the name {} is not UTF-8", path.display()))?.to_owned());
        }
    }
    ensure!(!names.is_empty(), "the folder {folder} has no Fortran sources (.{})", SUFFIXES.join(", ."));
    Ok(names)
}
