//! What an operator adds to a worker: libraries for host code, and folders that programs may read.

use std::{
    collections::BTreeMap,
    fs,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::Deserialize;

use crate::libraries::Kind;

/// Where a program finds what was built.
pub const PROGRAM_INSIDE: &str = "/cufo/program";

/// Whether a folder of the host's, mounted at its own path, would hide one that the sandbox makes.
pub fn has_its_own(folder: &Path) -> bool {
    ["/work", "/tmp", "/proc", "/dev", PROGRAM_INSIDE].iter().any(|own| Path::new(own).starts_with(folder))
}

/// How the API names a data folder: without a final slash.
pub fn folder_name(folder: &Path) -> String {
    folder.components().collect::<PathBuf>().display().to_string().replace(std::path::MAIN_SEPARATOR, "/")
}

/// The contents of a site file.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Site {
    /// Every program can read these, at the same paths.
    pub data: Vec<PathBuf>,
    /// By the name that follows `-l`.
    pub libraries: BTreeMap<String, SiteLibrary>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SiteLibrary {
    /// Further names for `-l`.
    pub aliases: Vec<String>,
    /// The folders of its modules, included files and headers.
    pub include: Vec<PathBuf>,
    /// The folders of its shared libraries, and of whatever else it opens.
    pub folders: Vec<PathBuf>,
    /// What gfortran needs to link it, if not `-lNAME`.
    link: Option<Vec<String>>,
    /// Those in `include`, in lower case.
    #[serde(skip)]
    pub modules: Vec<String>,
}

impl Site {
    /// Without a file the site adds nothing.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        let read = || Self::parse(&fs::read_to_string(path)?);
        read().with_context(|| format!("cannot use the site file {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let mut site: Self = toml::from_str(text)?;
        let of_libraries = site.libraries.values().flat_map(|library| library.include.iter().chain(&library.folders));
        for folder in site.data.iter().chain(of_libraries) {
            let is_plain = folder.is_absolute() && !folder.components().contains(&Component::ParentDir);
            ensure!(is_plain, "{} must be an absolute path without `..`", folder.display());
            ensure!(!has_its_own(folder), "the sandbox has its own {}", folder.display());
            fs::read_dir(folder).with_context(|| format!("cannot read the folder {}", folder.display()))?;
        }
        for (index, (name, _)) in site.names().enumerate() {
            ensure!(!matches!(Kind::of(name), Kind::Provided | Kind::Nvidia(_) | Kind::Mpi), "-l{name} is cufo's own");
            ensure!(site.names().take(index).all(|(other, _)| other != name), "two libraries are named {name}");
        }
        for (name, library) in &mut site.libraries {
            library.link.get_or_insert_with(|| vec![format!("-l{name}")]);
            let files = library.include.iter().flat_map(fs::read_dir).flatten().flatten();
            let module = |file: fs::DirEntry| Some(file.file_name().to_str()?.strip_suffix(".mod")?.to_lowercase());
            library.modules = files.filter_map(module).sorted().dedup().collect();
        }
        Ok(site)
    }

    /// Each library under each of its names.
    pub fn names(&self) -> impl Iterator<Item = (&String, &SiteLibrary)> {
        self.libraries
            .iter()
            .flat_map(|(name, library)| [name].into_iter().chain(&library.aliases).zip([library].into_iter().cycle()))
    }

    pub fn library(&self, name: &str) -> Option<&SiteLibrary> {
        self.names().find(|(own, _)| *own == name).map(|(_, library)| library)
    }

    /// All that a program may be given to read.
    pub fn mounts(&self) -> impl Iterator<Item = &PathBuf> {
        self.data.iter().chain(self.libraries.values().flat_map(|library| &library.folders))
    }
}

impl SiteLibrary {
    pub fn link_flags(&self) -> impl Iterator<Item = String> {
        let folders = self.folders.iter().map(|folder| format!("-L{}", folder.display()));
        folders.chain(self.link.iter().flatten().cloned())
    }

    /// The contents of a file under one of the `include` folders. A user's source chose the path.
    pub fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let is_inside = self.include.iter().any(|folder| path.starts_with(folder));
        let is_plain = !path.components().contains(&Component::ParentDir);
        (is_inside && is_plain && path.is_file()).then(|| fs::read(path).ok()).flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_can_include_only_what_is_under_a_librarys_folders() {
        let folder = tempfile::tempdir().unwrap();
        let include = folder.path().join("include");
        fs::create_dir(&include).unwrap();
        for name in ["include/own.inc", "include-too.inc"] {
            fs::write(folder.path().join(name), "text").unwrap();
        }
        let library = SiteLibrary { include: vec![include], ..SiteLibrary::default() };
        let read = |name: &str| library.read(&folder.path().join(name));
        assert_eq!(read("include/own.inc").unwrap(), b"text");
        assert_eq!((read("include-too.inc"), read("include/../include-too.inc"), read("include")), (None, None, None));
    }
}
