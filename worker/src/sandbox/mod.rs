//! Starts a user's program where it can see the system's libraries, its own folders and nothing else.

mod bubblewrap;
mod libraries;
pub mod runner;

use std::{
    env,
    fs::{self, Permissions},
    io,
    os::unix::fs::{PermissionsExt, chown},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
pub(crate) use bubblewrap::has_its_own;
use bubblewrap::{Bubblewrap, PROGRAM_INSIDE};
use itertools::Itertools;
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

/// What one run gets beyond what every run does.
#[derive(Default)]
pub(crate) struct Grants {
    pub gpus: bool,
    /// The files of NVIDIA's libraries.
    pub nvidia_libraries: Vec<PathBuf>,
    /// Where the site's libraries are.
    pub library_folders: Vec<PathBuf>,
}

/// A program that a build runs.
#[derive(Clone, Copy)]
pub(crate) enum Tool<'a> {
    /// This executable.
    Cufo,
    At(&'a Path),
}

impl Tool<'_> {
    pub fn unconfined(self) -> Command {
        match self {
            Self::Cufo => Command::new("/proc/self/exe"),
            Self::At(path) => Command::new(path),
        }
    }
}

pub(crate) struct Sandbox {
    bubblewrap: Option<Bubblewrap>,
    library_folders: Vec<PathBuf>,
    data_folders: Vec<PathBuf>,
}

impl Sandbox {
    pub async fn new(isolation: Isolation, toolchain: &Toolchain, scratch: &Path) -> Result<Self> {
        let (library_folders, data_folders) = (libraries::folders(toolchain)?, toolchain.site.data.clone());
        let mut sandbox = Self { bubblewrap: None, library_folders, data_folders: Vec::new() };
        if isolation == Isolation::Bubblewrap {
            sandbox.set_up_bubblewrap(scratch).await.map_err(|error| {
                anyhow!("cannot sandbox programs: {error:#}\n`--no-sandbox` runs them without, if you trust them")
            })?;
            let grants = Grants { library_folders: toolchain.site.mounts().cloned().collect(), ..Grants::default() };
            if !grants.library_folders.is_empty() {
                sandbox.try_out(scratch, &grants).await.context("programs cannot reach a folder of the site file")?;
            }
        }
        Ok(Self { data_folders, ..sandbox })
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
        if let Err(error) = self.try_out(scratch, &Grants::default()).await {
            // The option came with bubblewrap 0.8, and needs a setting that not every kernel has.
            self.bubblewrap = with(false);
            self.try_out(scratch, &Grants::default()).await?;
            tracing::warn!("programs can make user namespaces of their own, since --disable-userns failed: {error:#}");
        }
        Ok(())
    }

    async fn try_out(&self, scratch: &Path, grants: &Grants) -> Result<()> {
        let parent = tempfile::tempdir_in(scratch)?;
        let mut command = self.command(&Folders::make_in(parent.path())?, grants)?;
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
    pub fn command(&self, folders: &Folders, grants: &Grants) -> io::Result<Command> {
        let folder_of = |library: &PathBuf| match self.user() {
            Some(_) => libraries::reachable(library, &folders.program.with_file_name("libraries")),
            None => library.with_file_name("").canonicalize(),
        };
        let nvidia: Vec<_> = grants.nvidia_libraries.iter().map(folder_of).try_collect()?;
        // The distribution's folders go last: they may have other versions of the same libraries.
        let libraries = grants.library_folders.iter().chain(&nvidia).chain(&self.library_folders).unique();
        let libraries = libraries.sorted_by_key(|folder| folder.starts_with("/usr/lib")).collect_vec();
        let mut command = match &self.bubblewrap {
            Some(bubblewrap) => {
                bubblewrap.program(folders, libraries.iter().copied().chain(&self.data_folders), grants.gpus)?
            }
            None => Tool::Cufo.unconfined(),
        };
        let (home, temporary) = if self.isolates() {
            (Path::new("/work"), Path::new("/tmp"))
        } else {
            (&*folders.work, &*folders.temporary)
        };
        command.current_dir(&folders.work).env_clear().env("HOME", home).env("TMPDIR", temporary);
        // The driver would keep what it compiles in the home folder, whose files go back to the user.
        command.envs(grants.gpus.then(|| ("CUDA_CACHE_PATH", temporary.join("cuda"))));
        // Under OpenMP all local arrays are on the threads' stacks. Untouched pages cost nothing.
        command.env("OMP_STACKSIZE", "256M");
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command.env("LD_LIBRARY_PATH", env::join_paths(libraries).map_err(io::Error::other)?);
        // Passing an internal procedure puts code on the stack. From 2.41 on, glibc loads such a library only into
        // a process whose stacks were executable from its start.
        command.env("GLIBC_TUNABLES", "glibc.rtld.execstack=2");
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

    /// The command that starts a compiler in `current`, with `folder` to write in and the `readable` folders.
    pub fn tool(&self, tool: Tool, folder: &Path, current: &Path, readable: &[PathBuf]) -> Command {
        self.bubblewrap
            .as_ref()
            .map_or_else(|| tool.unconfined(), |bubblewrap| bubblewrap.tool(tool, folder, current, readable))
    }
}
