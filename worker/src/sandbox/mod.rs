//! Starts a user's program where it can see the system's libraries, its own folders and nothing else.

mod libraries;
pub mod runner;

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::{PermissionsExt, chown},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::geteuid;
use tokio::process::Command;

use crate::{
    process::{NOBODY, run_tool},
    toolchain::{Toolchain, find_tool},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    Bubblewrap,
    /// An ordinary child process, with all the rights of the worker's user.
    None,
}

/// The folders of one run, on the host.
pub(crate) struct Folders {
    /// What was built. The program can read it.
    pub program: PathBuf,
    /// The program's working folder.
    pub work: PathBuf,
    /// Its `/tmp`.
    pub temporary: PathBuf,
}

impl Folders {
    pub fn make_in(parent: &Path) -> io::Result<Self> {
        let make = |name| fs::create_dir(parent.join(name)).map(|()| parent.join(name));
        Ok(Self { program: make("program")?, work: make("work")?, temporary: make("tmp")? })
    }
}

pub(crate) struct Sandbox {
    bubblewrap: Option<Bubblewrap>,
    library_folders: Vec<PathBuf>,
}

struct Bubblewrap {
    path: PathBuf,
    /// A copy of this executable, since the original may be out of `nobody`'s reach, or be replaced meanwhile.
    runner: PathBuf,
    disables_user_namespaces: bool,
}

const RUNNER_INSIDE: &str = "/cufo/runner";
const PROGRAM_INSIDE: &str = "/cufo/program";

impl Sandbox {
    pub async fn new(isolation: Isolation, toolchain: &Toolchain, scratch: &Path) -> Result<Self> {
        let mut sandbox = Self { bubblewrap: None, library_folders: libraries::folders(toolchain).await? };
        if isolation == Isolation::Bubblewrap {
            sandbox.set_up_bubblewrap(scratch).await.map_err(|error| {
                anyhow!("cannot sandbox programs: {error:#}\n`--no-sandbox` runs them without, if you trust them")
            })?;
        }
        Ok(sandbox)
    }

    async fn set_up_bubblewrap(&mut self, scratch: &Path) -> Result<()> {
        let path = find_tool("bwrap").context("bwrap is not on the PATH; install the package `bubblewrap`")?;
        let runner = scratch.join("runner");
        fs::copy("/proc/self/exe", &runner).context("cannot copy the cufo executable")?;
        fs::set_permissions(&runner, Permissions::from_mode(0o555))?;
        fs::set_permissions(scratch, Permissions::from_mode(if geteuid().is_root() { 0o711 } else { 0o700 }))?;

        let with = |disables_user_namespaces| {
            Some(Bubblewrap { path: path.clone(), runner: runner.clone(), disables_user_namespaces })
        };
        self.bubblewrap = with(true);
        if let Err(error) = self.try_out(scratch).await {
            // The option came with bubblewrap 0.8, and needs a setting that not every kernel has.
            self.bubblewrap = with(false);
            self.try_out(scratch).await?;
            tracing::warn!("programs can make user namespaces of their own, since --disable-userns failed: {error:#}");
        }
        Ok(())
    }

    async fn try_out(&self, scratch: &Path) -> Result<()> {
        let parent = tempfile::tempdir_in(scratch)?;
        let mut command = self.command(&Folders::make_in(parent.path())?, false)?;
        command.arg("--version");
        let run = run_tool(command).await.context("cannot start bwrap")?;
        ensure!(run.status.success(), "{} ({})", run.log.trim_end(), run.status);
        Ok(())
    }

    /// The user that programs run as, if it is not the worker's.
    pub fn user(&self) -> Option<u32> {
        (self.bubblewrap.is_some() && geteuid().is_root()).then_some(NOBODY)
    }

    pub fn isolates(&self) -> bool {
        self.bubblewrap.is_some()
    }

    /// Where the program finds a file of [`Folders::program`].
    pub fn path_inside(&self, folders: &Folders, name: &str) -> PathBuf {
        if self.isolates() { Path::new(PROGRAM_INSIDE).join(name) } else { folders.program.join(name) }
    }

    /// The command that starts this executable in the sandbox. The folders must be filled by now.
    pub fn command(&self, folders: &Folders, with_gpus: bool) -> io::Result<Command> {
        let mut command = match &self.bubblewrap {
            Some(bubblewrap) => bubblewrap.command(folders, &self.library_folders, with_gpus)?,
            None => Command::new("/proc/self/exe"),
        };
        let (home, temporary) = if self.isolates() {
            (Path::new("/work"), Path::new("/tmp"))
        } else {
            (&*folders.work, &*folders.temporary)
        };
        command.current_dir(&folders.work).env_clear().env("HOME", home).env("TMPDIR", temporary);
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command.env("LD_LIBRARY_PATH", std::env::join_paths(&self.library_folders).map_err(io::Error::other)?);
        if let Some(user) = self.user() {
            let built = fs::read_dir(&folders.program)?.flatten().map(|entry| entry.path());
            let parent = folders.work.parent().map(PathBuf::from);
            for path in
                built.chain(parent).chain([&folders.program, &folders.work, &folders.temporary].map(Clone::clone))
            {
                chown(path, Some(user), Some(user))?;
            }
            // Before bubblewrap, not inside it: the kernel exempts root from the limit on processes.
            command.uid(user).gid(user);
        }
        Ok(command)
    }
}

impl Bubblewrap {
    fn command(&self, folders: &Folders, libraries: &[PathBuf], with_gpus: bool) -> io::Result<Command> {
        let mut command = Command::new(&self.path);
        // No `--new-session`: the worker makes the session, so that one signal reaches all of the sandbox.
        command.args(["--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL"]);
        command.args(self.disables_user_namespaces.then_some("--disable-userns"));
        command.args(["--hostname", "cufo", "--proc", "/proc", "--dev", "/dev"]);
        command.arg("--bind").arg(&folders.temporary).arg("/tmp");
        command.arg("--bind").arg(&folders.work).arg("/work");
        for system in ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives"] {
            match fs::read_link(system) {
                Ok(target) if Path::new(system).is_dir() && target.starts_with("usr") => {
                    command.arg("--symlink").arg(target).arg(system)
                }
                _ => command.args(["--ro-bind-try", system, system]),
            };
        }
        for folder in libraries.iter().filter(|folder| !folder.starts_with("/usr")) {
            command.arg("--ro-bind").args([folder, folder]);
        }
        if with_gpus {
            for device in fs::read_dir("/dev")?.flatten() {
                // WSL has `dxg` in place of NVIDIA's own devices.
                if device.file_name().to_str().is_some_and(|name| name.starts_with("nvidia") || name == "dxg") {
                    command.arg("--dev-bind").args([device.path(), device.path()]);
                }
            }
        }
        command.arg("--ro-bind").arg(&self.runner).arg(RUNNER_INSIDE);
        command.arg("--ro-bind").arg(&folders.program).arg(PROGRAM_INSIDE);
        command.args(["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/work", "--", RUNNER_INSIDE]);
        Ok(command)
    }
}
