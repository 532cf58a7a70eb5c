//! Lays a job's files out as they lay for the user, so that a C compiler finds them by the same relative names.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

use cufo_compiler::SourceFile;

use super::plain;

/// Every name that it gives leads to a place under one folder, whatever name the user sent.
pub struct Tree {
    /// Stands for the user's current folder. It lies as deep as the names climb.
    pub current: PathBuf,
    /// Stands for the user's `/`.
    pub root: PathBuf,
}

impl Tree {
    /// `include_dirs` are the other names that [`Self::path`] will be asked for.
    pub fn write<'f>(
        folder: &Path,
        files: impl Iterator<Item = &'f SourceFile> + Clone,
        include_dirs: &[String],
    ) -> io::Result<Self> {
        let names = files.clone().map(|file| &file.name).chain(include_dirs);
        let climb =
            |name: &String| plain(Path::new(name)).components().filter(|&part| part == Component::ParentDir).count();
        let depth = "_/".repeat(names.map(climb).max().unwrap_or(0));
        let tree = Self { current: folder.join("relative").join(&depth), root: folder.join("absolute").join(&depth) };
        fs::create_dir_all(&tree.current)?;
        for file in files {
            let path = tree.current.join(tree.path(&file.name));
            // One by one, since `a/../b` needs `a`.
            let folders: Vec<_> = path.ancestors().skip(1).take_while(|ancestor| *ancestor != folder).collect();
            folders.into_iter().rev().try_for_each(fs::create_dir_all)?;
            fs::write(path, &file.contents)?;
        }
        Ok(tree)
    }

    /// What to call a user's file or folder in a command that runs in `current`.
    pub fn path(&self, name: &str) -> PathBuf {
        match name.strip_prefix('/') {
            Some(_) => self.root.join(name.trim_start_matches('/')),
            // A compiler would take these for an option, a file of options and a folder of its own.
            None if name.is_empty() || name.starts_with(['-', '@', '=', '$']) => Path::new(".").join(name),
            None => name.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_stays_within_the_folder() {
        let folder = tempfile::tempdir().unwrap();
        let inner = folder.path().join("inner");
        let names = ["a.c", "../../up.h", "x/../../y/z.h", "/etc/abs.h", "//../../above.h", "-o.c"];
        let files = names.map(|name| SourceFile { name: name.into(), contents: name.into() });
        let tree = Tree::write(&inner, files.iter(), &[]).unwrap();
        for name in names {
            let path = tree.current.join(tree.path(name)).canonicalize().unwrap();
            assert!(path.starts_with(inner.canonicalize().unwrap()), "{name}");
            assert_eq!(fs::read_to_string(path).unwrap(), name);
        }
    }
}
