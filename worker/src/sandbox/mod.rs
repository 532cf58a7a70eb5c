//! Starts a user's program, and its compilers, where they can see the system's files, the job's folders and nothing else.

mod bubblewrap;
mod gpus;
mod libraries;
pub mod runner;
pub(crate) mod standby;
mod syscalls;
pub(crate) mod watchdog;

use std::{
    env,
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use bubblewrap::Bubblewrap;
use command_fds::{CommandFdExt, FdMapping};
use cufo_sources::site::{PROGRAM_INSIDE, has_its_own};
use gpus::GpuFiles;
use itertools::Itertools;
use nix::{
    sys::stat::{Mode, umask},
    unistd::geteuid,
};
use tokio::process::Command;
pub use watchdog::Limits;

use crate::{
    folder::JobFolder,
    process::{NOBODY, run_tool},
    toolchain::{Toolchain, find_tool},
};

pub(crate) const VISIBLE_GPUS: &str = "CUDA_VISIBLE_DEVICES";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    Bubblewrap,
    /// An ordinary child process, with all the rights of the worker's user.
    None,
}

/// The folders of one run, on the host.
pub(crate) struct Folders {
    /// Holds the others, and those of the compilers.
    pub top: PathBuf,
    /// What was built. The program can read it.
    pub program: PathBuf,
    /// The program's working folder.
    pub work: PathBuf,
    /// Its `/tmp`.
    pub temporary: PathBuf,
}

/// What one run gets beyond what every run does.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Grants {
    /// How many of the worker's GPUs, from its first.
    pub gpus: usize,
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
    /// Without the worker's own settings, among which is its token.
    pub fn unconfined(self) -> Command {
        let mut command = Command::new(if let Self::At(path) = self { path } else { Path::new("/proc/self/exe") });
        command.env_clear().envs(env::vars_os().filter(|(name, _)| !name.to_string_lossy().starts_with("CUFO_")));
        command
    }
}

pub(crate) struct Sandbox {
    bubblewrap: Option<Bubblewrap>,
    library_folders: Vec<PathBuf>,
    data_folders: Vec<PathBuf>,
    /// Where the compilers and the toolkits are installed.
    tool_folders: Vec<PathBuf>,
    gpu_files: GpuFiles,
    /// In the worker's order.
    gpu_names: Vec<String>,
}

impl Sandbox {
    pub async fn new(isolation: Isolation, toolchain: &Toolchain, scratch: &Path) -> Result<Self> {
        let (library_folders, data_folders) = (libraries::folders(toolchain)?, toolchain.site.data.clone());
        let gpu_names = match env::var(VISIBLE_GPUS) {
            // The driver gives a slice's UUID as if it were a whole GPU's.
            Ok(given) if given.starts_with("MIG-") => given.split(',').map_into().collect(),
            _ => toolchain.gpus.iter().flat_map(|gpus| gpus.uuids.clone()).collect(),
        };
        let mut sandbox = Self {
            bubblewrap: None,
            library_folders,
            data_folders: Vec::new(),
            tool_folders: toolchain.folders(),
            gpu_files: GpuFiles::default(),
            gpu_names,
        };
        if isolation == Isolation::Bubblewrap {
            sandbox.set_up_bubblewrap(toolchain, scratch).await.map_err(|error| {
                anyhow!("cannot sandbox programs: {error:#}\n`--no-sandbox` runs them without, if you trust them")
            })?;
            let of_site = toolchain.site.mounts().cloned().collect();
            for (folders, whose) in
                [(sandbox.tool_folders.clone(), "a compiler or a toolkit"), (of_site, "the site file")]
            {
                let library_folders =
                    folders.into_iter().filter(|it| it.exists() && !it.starts_with("/usr") && !has_its_own(it));
                let grants = Grants { library_folders: library_folders.collect(), ..Grants::default() };
                if !grants.library_folders.is_empty() {
                    let who = if sandbox.user().is_some() { "jobs, which run as `nobody`," } else { "jobs" };
                    sandbox
                        .try_out(scratch, &grants)
                        .await
                        .with_context(|| format!("{who} cannot reach a folder of {whose}"))?;
                }
            }
        }
        Ok(Self { data_folders, ..sandbox })
    }

    async fn set_up_bubblewrap(&mut self, toolchain: &Toolchain, scratch: &Path) -> Result<()> {
        let path = find_tool("bwrap").context("bwrap is not on the PATH; install the package `bubblewrap`")?;
        self.gpu_files = GpuFiles::find(Path::new("/"), toolchain.gpus.as_ref().map_or(&[], |gpus| &gpus.uuids))?;
        let [runner, program_filter, tool_filter] =
            ["runner", "program.bpf", "tool.bpf"].map(|name| scratch.join(name));
        fs::copy("/proc/self/exe", &runner).context("cannot copy the cufo executable")?;
        fs::set_permissions(&runner, Permissions::from_mode(0o555))?;
        fs::write(&program_filter, syscalls::filter(false)?)?;
        fs::write(&tool_filter, syscalls::filter(true)?)?;
        fs::set_permissions(scratch, Permissions::from_mode(if geteuid().is_root() { 0o711 } else { 0o700 }))?;
        if geteuid().is_root() {
            // `nobody` must be able to read what the worker writes for it.
            umask(Mode::from_bits_truncate(0o022));
        }

        let bubblewrap = Bubblewrap { path, runner, program_filter, tool_filter, disables_user_namespaces: true };
        self.bubblewrap = Some(bubblewrap.clone());
        if let Err(error) = self.try_out(scratch, &Grants::default()).await {
            // The option came with bubblewrap 0.8, and needs a setting that not every kernel has.
            self.bubblewrap = Some(Bubblewrap { disables_user_namespaces: false, ..bubblewrap });
            self.try_out(scratch, &Grants::default()).await?;
            tracing::warn!("programs can make user namespaces of their own, since --disable-userns failed: {error:#}");
        }
        Ok(())
    }

    async fn try_out(&self, scratch: &Path, grants: &Grants) -> Result<()> {
        let folder = JobFolder::new(scratch, self.user())?;
        let mut command = self.command(&folder.folders, grants, Vec::new())?;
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

    /// The command that starts this executable in the sandbox, with the `passed` descriptors.
    pub fn command(&self, folders: &Folders, grants: &Grants, passed: Vec<FdMapping>) -> io::Result<Command> {
        let nvidia: Vec<_> =
            grants.nvidia_libraries.iter().map(|it| it.with_file_name("").canonicalize()).try_collect()?;
        // The distribution's folders go last: they may have other versions of the same libraries.
        let libraries = grants.library_folders.iter().chain(&nvidia).chain(&self.library_folders).unique();
        let libraries = libraries.sorted_by_key(|folder| folder.starts_with("/usr/lib")).collect_vec();
        let mut command = match &self.bubblewrap {
            Some(bubblewrap) => {
                let readable = libraries.iter().copied().chain(&self.data_folders);
                bubblewrap.program(folders, readable, self.gpu_files.granted(grants.gpus), passed)?
            }
            None => {
                let mut command = Tool::Cufo.unconfined();
                command.fd_mappings(passed).map_err(io::Error::other)?;
                command
            }
        };
        let (home, temporary) = if self.isolates() {
            (Path::new("/work"), Path::new("/tmp"))
        } else {
            (&*folders.work, &*folders.temporary)
        };
        command.current_dir(&folders.work).env_clear().env("HOME", home).env("TMPDIR", temporary);
        // The driver would keep what it compiles in the home folder, whose files go back to the user.
        command.envs((grants.gpus > 0).then(|| ("CUDA_CACHE_PATH", temporary.join("cuda"))));
        command.envs((grants.gpus > 0).then(|| (VISIBLE_GPUS, self.gpu_names.iter().take(grants.gpus).join(","))));
        // Under OpenMP all local arrays are on the threads' stacks. Untouched pages cost nothing.
        command.env("OMP_STACKSIZE", "256M");
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command.env("LD_LIBRARY_PATH", env::join_paths(libraries).map_err(io::Error::other)?);
        // Passing an internal procedure puts code on the stack. From 2.41 on, glibc loads such a library only into
        // a process whose stacks were executable from its start.
        command.env("GLIBC_TUNABLES", "glibc.rtld.execstack=2");
        Ok(self.without_root(command))
    }

    /// The command that starts a compiler in `current`, with one folder to write in and some to read besides its own.
    pub fn tool(&self, tool: Tool, writable: &Path, current: &Path, readable: &[PathBuf]) -> io::Result<Command> {
        let Some(bubblewrap) = &self.bubblewrap else { return Ok(tool.unconfined()) };
        // The linker reads the run-time libraries, which a compiler's own folders may only link to.
        let readable = [&self.tool_folders, readable, &self.library_folders].concat();
        bubblewrap.tool(tool, writable, current, &readable).map(|command| self.without_root(command))
    }

    /// Before bubblewrap, not inside it, where root would still own root's files and be exempt from the limit on threads.
    fn without_root(&self, mut command: Command) -> Command {
        if let Some(user) = self.user() {
            command.uid(user).gid(user);
        }
        command
    }
}
