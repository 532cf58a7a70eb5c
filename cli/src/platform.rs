//! The few things that a client does in one way on Unix and in another on Windows.

#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

#[cfg(unix)]
mod unix {
    use std::{
        fs::{DirBuilder, File, Permissions},
        io,
        os::{
            fd::AsFd,
            unix::fs::{DirBuilderExt, FileTypeExt, PermissionsExt},
        },
        path::Path,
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

    pub fn duplicate(stream: impl AsFd) -> io::Result<File> {
        stream.as_fd().try_clone_to_owned().map(File::from)
    }

    pub fn is_pipe(file: &File) -> bool {
        file.metadata().is_ok_and(|file| file.file_type().is_fifo() || file.file_type().is_socket())
    }
}

#[cfg(windows)]
mod windows {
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

    pub fn duplicate(stream: impl AsHandle) -> io::Result<File> {
        stream.as_handle().try_clone_to_owned().map(File::from)
    }

    pub fn is_pipe(file: &File) -> bool {
        winapi_util::file::typ(file).is_ok_and(|kind| kind.is_pipe())
    }
}
