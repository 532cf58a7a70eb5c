//! C, C++ and CUDA C++ among a job's sources: their headers, and what they define.

pub mod log;
pub mod outline;
pub mod tree;

use std::{
    collections::HashSet,
    path::{Component, Path, PathBuf},
};

use cufo_compiler::{Location, Options, SourceFile};
use itertools::Itertools;
use outline::{Definition, Kind, Lexed};

pub const DEVICE_HEADER: &str = include_str!("device.h");
pub const EMULATED_HEADER: &str = include_str!("emulated.h");
pub const EMULATION_HINT: &str = "the CPU device knows only a part of CUDA C++; this may work on a GPU";
/// The headers that `device.h` stands in for.
pub const STAND_INS: &str = "assert.h cassert float.h cfloat limits.h climits math.h cmath stddef.h cstddef \
    stdint.h cstdint stdio.h cstdio stdlib.h cstdlib string.h cstring cuda.h cuda_runtime.h cuda_runtime_api.h \
    device_launch_parameters.h";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
    Cuda,
}

/// A source with the user's headers that it includes.
pub struct Unit {
    pub name: String,
    pub language: Language,
    pub headers: Vec<SourceFile>,
    definitions: Vec<(Definition, Location)>,
    pub dynamic_shared: Vec<String>,
}

impl Unit {
    /// Follows every `#include` of a literal name, in all branches of an `#if`. `read` gives the contents at a path.
    pub fn read(source: &SourceFile, options: &Options, read: &mut dyn FnMut(&str) -> Option<Vec<u8>>) -> Self {
        let (mut files, mut next) = (vec![source.clone()], 0);
        let mut seen = HashSet::from([plain(Path::new(&source.name))]);
        while let Some(file) = files.get(next) {
            let text = String::from_utf8_lossy(&file.contents).into_owned();
            let beside = Path::new(&file.name).with_file_name("");
            for (name, is_quoted) in Lexed::new(&text).includes.into_iter().filter(|(name, _)| !name.starts_with('/')) {
                let folders =
                    is_quoted.then_some(&*beside).into_iter().chain(options.include_dirs.iter().map(Path::new));
                let mut paths = folders.map(|folder| folder.join(name).display().to_string());
                let found = paths.find_map(|name| Some(SourceFile { contents: read(&name)?, name }));
                files.extend(found.filter(|header| seen.insert(plain(Path::new(&header.name)))));
            }
            next += 1;
        }

        let texts = files.iter().map(|file| String::from_utf8_lossy(&file.contents)).collect_vec();
        let lexed = texts.iter().map(|text| Lexed::new(text)).collect_vec();
        let device_words = Lexed::device_words(&lexed);
        let mut definitions = Vec::new();
        for ((file, text), lexed) in files.iter().zip(&texts).zip(&lexed) {
            let lines = text.lines().collect_vec();
            definitions.extend(lexed.definitions(&device_words).into_iter().map(|definition| {
                let (line, source_line) = (definition.line, lines[definition.line as usize - 1].into());
                (definition, Location { file: file.name.clone(), line, column: 0, length: 0, source_line })
            }));
        }
        let language = match source.name.rsplit('.').next() {
            Some("c") => Language::C,
            Some("cu") => Language::Cuda,
            _ => Language::Cxx,
        };
        let dynamic_shared = lexed.iter().flat_map(Lexed::dynamic_shared).unique().map(String::from).collect();
        Self { name: source.name.clone(), language, definitions, dynamic_shared, headers: files[1..].to_vec() }
    }

    /// The foreign ones among a job's sources, whose headers are among its files.
    pub fn all(sources: &[SourceFile], includes: &[SourceFile], options: &Options) -> Vec<Self> {
        let files = includes.iter().chain(sources).map(|file| (plain(Path::new(&file.name)), file)).collect_vec();
        let mut read = |name: &str| {
            let wanted = plain(Path::new(name));
            files.iter().find(|(path, _)| *path == wanted).map(|(_, file)| file.contents.clone())
        };
        sources
            .iter()
            .filter(|source| source.is_foreign())
            .map(|source| Self::read(source, options, &mut read))
            .collect()
    }

    fn defined(&self, kind: Kind) -> impl Iterator<Item = (&Definition, &Location)> {
        self.definitions
            .iter()
            .filter(move |(definition, _)| definition.kind == kind)
            .map(|(what, place)| (what, place))
    }

    /// In CUDA C++, the first function that only nvcc can compile.
    pub fn cuda_host_code(&self) -> Option<(&str, &Location)> {
        let first = self.defined(Kind::HostFunction).next().filter(|_| self.language == Language::Cuda);
        first.map(|(function, place)| (&*function.name, place))
    }

    fn main(&self) -> Option<&Definition> {
        self.defined(Kind::HostFunction).map(|(function, _)| function).find(|function| function.name == "main")
    }

    pub fn may_have_main(&self) -> bool {
        self.main().is_some()
    }

    /// Whether it defines `main`, whatever the macros are.
    pub fn is_program(&self) -> bool {
        self.main().is_some_and(|main| !main.conditional)
    }

    pub fn device_functions(&self) -> impl Iterator<Item = &str> {
        self.defined(Kind::DeviceFunction).map(|(function, _)| &*function.name)
    }

    pub fn device_variable(&self) -> Option<(&str, &Location)> {
        self.defined(Kind::DeviceVariable).next().map(|(variable, place)| (&*variable.name, place))
    }
}

/// The path without `.`, and with `..` only at its start.
fn plain(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => drop(plain.pop()),
            part => plain.push(part),
        }
    }
    plain
}
