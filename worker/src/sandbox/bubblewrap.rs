//! bubblewrap's command lines: for a program, and for a compiler.

use std::{
    env,
    fs::{self, File},
    io,
    os::fd::RawFd,
    path::{Path, PathBuf},
};

use command_fds::{CommandFdExt, FdMapping};
use cufo_sources::site::{PROGRAM_INSIDE, has_its_own};
use itertools::Itertools;
use tokio::process::Command;

use super::{Folders, Tool};

const RUNNER_INSIDE: &str = "/cufo/runner";
const FILTER_FD: RawFd = 9;
const SYSTEM: &str = "/usr /bin /sbin /lib /lib64 /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/alternatives";

#[derive(Clone)]
pub struct Bubblewrap {
    pub path: PathBuf,
    /// A copy of this executable, since the original may be out of `nobody`'s reach, or be replaced meanwhile.
    pub runner: PathBuf,
    /// The files with the seccomp filters.
    pub program_filter: PathBuf,
    pub tool_filter: PathBuf,
    pub disables_user_namespaces: bool,
}

impl Bubblewrap {
    /// With the system's folders and the runner.
    fn base(&self, filter: &Path, mut passed: Vec<FdMapping>) -> io::Result<Command> {
        let mut command = Command::new(&self.path);
        // No `--new-session`: the worker makes the session, so that one signal reaches all of the sandbox.
        command.args(["--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL"]);
        command.args(self.disables_user_namespaces.then_some("--disable-userns"));
        command.args(["--hostname", "cufo", "--proc", "/proc", "--dev", "/dev", "--seccomp", &FILTER_FD.to_string()]);
        passed.push(FdMapping { parent_fd: File::open(filter)?.into(), child_fd: FILTER_FD });
        command.fd_mappings(passed).map_err(io::Error::other)?;
        for system in SYSTEM.split(' ') {
            match fs::read_link(system) {
                Ok(target) if Path::new(system).is_dir() && target.starts_with("usr") => {
                    command.arg("--symlink").arg(target).arg(system)
                }
                _ => command.args(["--ro-bind-try", system, system]),
            };
        }
        command.arg("--ro-bind").arg(&self.runner).arg(RUNNER_INSIDE);
        Ok(command)
    }

    pub fn program<'f>(
        &self,
        folders: &Folders,
        readable: impl Iterator<Item = &'f PathBuf>,
        devices: impl Iterator<Item = &'f PathBuf>,
        passed: Vec<FdMapping>,
    ) -> io::Result<Command> {
        let mut command = self.base(&self.program_filter, passed)?;
        command.arg("--bind").arg(&folders.temporary).arg("/tmp");
        command.arg("--bind").arg(&folders.work).arg("/work");
        command.args(mounts(readable)).args(devices.flat_map(|device| [Path::new("--dev-bind"), device, device]));
        command.arg("--ro-bind").arg(&folders.program).arg(PROGRAM_INSIDE);
        command.args(["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/work", "--", RUNNER_INSIDE]);
        Ok(command)
    }

    pub fn tool(&self, tool: Tool, writable: &Path, current: &Path, readable: &[PathBuf]) -> io::Result<Command> {
        let mut command = self.base(&self.tool_filter, Vec::new())?;
        command.args(mounts(readable.iter().filter(|folder| folder.exists() && !has_its_own(folder))));
        command.arg("--bind").args([writable, writable]).args(["--remount-ro", "/dev", "--remount-ro", "/"]);
        command.arg("--chdir").arg(current).arg("--");
        command.arg(if let Tool::At(path) = tool { path } else { Path::new(RUNNER_INSIDE) });
        command.env_clear().envs(env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH"));
        Ok(command)
    }
}

/// The arguments that show these folders at their own paths.
fn mounts<'f>(folders: impl Iterator<Item = &'f PathBuf>) -> impl Iterator<Item = &'f Path> {
    let others = folders.filter(|folder| !folder.starts_with("/usr")).unique();
    others.flat_map(|folder| [Path::new("--ro-bind"), folder, folder])
}
