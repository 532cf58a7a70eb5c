//! Reads the sources that FILES names, and the files that they include.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    slice,
};

use anyhow::{Context, Result, ensure};
use cufo_compiler::{Options, SourceFile, find_includes};
use cufo_sources::foreign::Unit;
use itertools::Itertools;
use walkdir::{DirEntry, WalkDir};

use super::data::unreadable;
use crate::platform::portable;

/// What counts as Fortran in a folder, in any letter case.
const SUFFIXES: &[&str] = &["cuf", "f90", "f95", "f03", "f08", "f", "for", "ftn", "f77", "fpp"];

/// Of the host code that `--keep` and `fetch` save, often below the sources' own folder.
const KEPT_SUFFIX: &[u8] = b".host.f90";
/// How the device code that they save begins.
const KEPT_START: &[u8] = b"// Translated from Fortran by cufo.";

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
                let source = read(found)?;
                if !source.is_foreign() || is_part_of_program(&source, options) {
                    from_folders.insert(source.name.clone());
                    sources.push(source);
                }
            }
        }
        if !from_folders.is_empty() {
            let included = included_by_others(&sources, options);
            sources
                .retain(|source| !from_folders.contains(&source.name) || !included.contains(&identity(&source.name)));
            ensure!(!sources.is_empty(), "every source is included by another, so none is left to compile");
        }
        ensure!(!sources.is_empty(), "the only sources are programs in C, with no Fortran");
        Ok(Self { includes: included_by(&sources, options), sources })
    }
}

/// Folders often hold a program's twin in C beside it, with a `main` of its own.
fn is_part_of_program(source: &SourceFile, options: &Options) -> bool {
    !source.contents.starts_with(KEPT_START) && !Unit::read(source, options, &mut |_| None).is_program()
}

/// Every path at which an include is looked for, whether or not it is there. Needs the compiler's stack.
pub fn places_of_includes(sources: &[SourceFile], options: &Options) -> Vec<String> {
    let mut places = Vec::new();
    included_through(sources, options, &mut |path| {
        places.push(path.into());
        read_include(path)
    });
    places
}

fn included_by(sources: &[SourceFile], options: &Options) -> Vec<SourceFile> {
    included_through(sources, options, &mut read_include)
}

fn included_through(
    sources: &[SourceFile],
    options: &Options,
    read: &mut dyn FnMut(&str) -> Option<Vec<u8>>,
) -> Vec<SourceFile> {
    // The headers of the system and of CUDA belong to a compiler, and the worker has its own.
    let is_own =
        |folder: &&String| !["stdio.h", "cuda_runtime.h"].iter().any(|name| Path::new(folder).join(name).exists());
    let mut for_c = options.clone();
    for_c.include_dirs = options.include_dirs.iter().filter(is_own).cloned().collect();
    let foreign = sources.iter().filter(|source| source.is_foreign());
    let headers = foreign.flat_map(|source| Unit::read(source, &for_c, read).headers);
    let headers = headers.map(|header| SourceFile { name: portable(&header.name), ..header }).collect_vec();
    find_includes(sources, options, read).into_iter().chain(headers).unique_by(|file| file.name.clone()).collect()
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
    let of = |source: &SourceFile| {
        let (own, includes) = (identity(&source.name), included_by(slice::from_ref(source), options));
        includes.into_iter().map(|include| identity(&include.name)).filter(move |path| *path != own)
    };
    sources.iter().flat_map(of).collect()
}

pub fn is_fortran(path: &Path) -> bool {
    path.extension().is_some_and(|suffix| SUFFIXES.iter().any(|fortran| suffix.eq_ignore_ascii_case(fortran)))
}

/// At any depth, sorted. Hidden files are left out like hidden folders: editors keep their locks in them.
pub fn sources_in(folder: &str) -> Result<Vec<String>> {
    let is_visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut names = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_visible) {
        let path = entry.map_err(unreadable)?.into_path();
        let is_artifact = path.as_os_str().as_encoded_bytes().ends_with(KEPT_SUFFIX);
        let is_foreign = SourceFile { name: path.display().to_string(), contents: Vec::new() }.is_foreign();
        if (is_fortran(&path) || is_foreign) && !is_artifact && path.is_file() {
            let name = path.strip_prefix(".").unwrap_or(&path).to_str();
            names.push(portable(name.with_context(|| format!("the name {} is not UTF-8", path.display()))?));
        }
    }
    ensure!(!names.is_empty(), "the folder {folder} has no Fortran sources (.{})", SUFFIXES.join(", ."));
    Ok(names)
}
