//! The few things that a client does in one way on Unix and in another on Windows.

use std::{
    io::{self, Write},
    path::Path,
};

#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

/// A path as a job spells it, with `/` between its parts.
pub fn portable(path: &str) -> String {
    path.replace(std::path::MAIN_SEPARATOR, "/")
}

/// `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

/// The file appears whole or not at all.
pub fn write_whole(path: &Path, contents: &[u8], is_program: bool) -> io::Result<()> {
    let mut draft = draft_in(folder_of(path))?;
    draft.write_all(contents)?;
    if is_program {
        make_executable(draft.as_file())?;
    }
    Ok(draft.persist(path).map(drop)?)
}

/// Whether Windows takes a job's name for a plain file's, and not for another folder, a drive, a stream or a device.
pub fn suits_windows(name: &str) -> bool {
    let is_device = |part: &str| {
        let stem = part.split('.').next().unwrap_or_default().trim_end().to_ascii_uppercase();
        let is_port = stem.starts_with("COM") || stem.starts_with("LPT");
        let is_numbered = stem.chars().count() == 4 && stem.ends_with(char::is_numeric);
        (is_port && is_numbered) || ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&&*stem)
    };
    !name.contains(|c: char| c.is_ascii_control() || "\\:*?\"<>|".contains(c))
        && !name.split('/').any(|part| part.ends_with(['.', ' ']) || is_device(part))
}

#[cfg(unix)]
mod unix {
    use std::{
        fs::{DirBuilder, File, Permissions},
        io,
        os::{
            fd::AsFd,
            unix::fs::{DirBuilderExt, FileTypeExt, PermissionsExt},
        },
        path::{Path, PathBuf},
    };

    use tempfile::NamedTempFile;

    /// The error of reading what is open only for writing.
    pub const NOT_READABLE: i32 = 9;

    /// One that will have an ordinary file's permissions once it has its name.
    pub fn draft_in(folder: impl AsRef<Path>) -> io::Result<NamedTempFile> {
        tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)
    }

    pub fn make_private_folder(folder: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)
    }

    /// For those who may read it.
    pub fn make_executable(file: &File) -> io::Result<()> {
        let mode = file.metadata()?.permissions().mode();
        file.set_permissions(Permissions::from_mode(mode | (mode & 0o444) >> 2))
    }

    /// Not that of a link by which it was started, as macOS gives.
    pub fn own_path() -> io::Result<PathBuf> {
        std::env::current_exe()?.canonicalize()
    }

    pub fn link_to_cufo(path: &Path, cufo: &Path) -> io::Result<()> {
        std::os::unix::fs::symlink(cufo, path)
    }

    pub fn is_link_to_cufo(path: &Path, cufo: &Path) -> bool {
        path.read_link().is_ok_and(|target| target.file_name() == cufo.file_name())
    }

    pub fn duplicate(stream: impl AsFd) -> io::Result<File> {
        stream.as_fd().try_clone_to_owned().map(File::from)
    }

    pub fn is_pipe(file: &File) -> bool {
        file.metadata().is_ok_and(|file| file.file_type().is_fifo() || file.file_type().is_socket())
    }
}

#[cfg(windows)]
mod windows {
    pub use std::env::current_exe as own_path;
    use std::{fs::File, io, os::windows::io::AsHandle, path::Path};

    use tempfile::NamedTempFile;

    pub const NOT_READABLE: i32 = 5;

    pub fn draft_in(folder: impl AsRef<Path>) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(folder)
    }

    /// The folders of a user's profile are private already.
    pub fn make_private_folder(folder: &Path) -> io::Result<()> {
        std::fs::create_dir_all(folder)
    }

    /// The shell of MSYS2 or Git goes by a script's first line.
    pub fn make_executable(_: &File) -> io::Result<()> {
        Ok(())
    }

    const LINK_START: &str = "#!/bin/sh\n# From `cufo fc --links`.\n";

    /// A script, since a real link takes a privilege.
    pub fn link_to_cufo(path: &Path, cufo: &Path) -> io::Result<()> {
        let cufo = super::portable(&cufo.to_string_lossy());
        let cufo = shlex::try_quote(&cufo).map_err(io::Error::other)?;
        std::fs::write(path, format!("{LINK_START}exec {cufo} fc \"$@\"\n"))
    }

    pub fn is_link_to_cufo(path: &Path, _: &Path) -> bool {
        std::fs::read_to_string(path).is_ok_and(|script| script.starts_with(LINK_START))
    }

    pub fn duplicate(stream: impl AsHandle) -> io::Result<File> {
        stream.as_handle().try_clone_to_owned().map(File::from)
    }

    pub fn is_pipe(file: &File) -> bool {
        winapi_util::file::typ(file).is_ok_and(|kind| kind.is_pipe())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_windows_would_take_for_another_place_does_not_suit_it() {
        for name in [r"..\up", "C:x", "a.dat:stream", "d/nul", "Con.txt", "com1", "lpt¹.x", "a./b", "a /b", "why?"] {
            assert!(!suits_windows(name), "{name}");
        }
        for name in ["a/b.dat", ".hidden", "console.log", "com10", "comm", "é 1.txt"] {
            assert!(suits_windows(name), "{name}");
        }
    }
}
