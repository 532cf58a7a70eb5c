//! The private PostgreSQL of `cufo up`. It listens only on a socket, in a folder that nobody else can enter.
//!
//! PostgreSQL gets that folder as an open descriptor and names it through `/proc/self/fd`. It then works
//! under a path too long for a socket, and under one that only root can walk although it must not run as root.

use std::{
    env,
    fs::{self, DirBuilder, File, TryLockError},
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, MetadataExt, fchown},
    },
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use command_fds::{CommandFdExt, FdMapping};
use cufo_service::{Database, StartError};
use cufo_worker::process::{NOBODY, Owned, run_tool};
use nix::{
    sys::signal::Signal,
    unistd::{User, geteuid},
};
use tokio::{process::Command, time::timeout};

const HOME_FD: i32 = 3;
const HOME: &str = "/proc/self/fd/3";
const USER: &str = "cufo";
/// Only a part of the socket's name.
const PORT: u16 = 5432;
/// What PostgreSQL calls a fast shutdown.
const SHUTDOWN: Signal = Signal::SIGINT;
const PAUSE: Duration = Duration::from_millis(20);

/// The folder of `initdb` and `postgres`: of this major version if it is there, or else the PATH's or the newest.
pub fn programs(major: Option<&str>) -> Result<PathBuf> {
    let debian = |major: &str| Some(Path::new("/usr/lib/postgresql").join(major).join("bin"));
    let on_path = || Some(which::which("initdb").ok()?.canonicalize().ok()?.parent()?.to_owned());
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut versions: Vec<u32> = versions.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    versions.sort_unstable();
    let packaged = versions.iter().rev().map(|major| debian(&major.to_string()));
    let mut candidates = [major.and_then(debian), on_path()].into_iter().chain(packaged).flatten();
    candidates
        .find(|folder| folder.join("initdb").exists())
        .context("initdb is not on the PATH; `cufo up` needs the package `postgresql`")
}

/// `DIR/postgres`, locked. PostgreSQL inherits the lock, so it lasts until the last of its processes has gone.
pub struct Home {
    path: PathBuf,
    handle: File,
    /// The user and group to run as, in place of root.
    owner: Option<(u32, u32)>,
}

impl Home {
    pub async fn lock(dir: &Path) -> Result<Self> {
        let path = dir.join("postgres");
        let opened = DirBuilder::new().recursive(true).mode(0o700).create(&path).and_then(|()| File::open(&path));
        let handle = opened.with_context(|| format!("cannot open {}", path.display()))?;
        // The database of a `cufo up` that was just killed needs a moment to shut down.
        let deadline = Instant::now() + Duration::from_secs(5);
        while let Err(error) = handle.try_lock() {
            match error {
                TryLockError::WouldBlock if Instant::now() < deadline => tokio::time::sleep(PAUSE).await,
                TryLockError::WouldBlock => bail!("another `cufo up` is using {}", dir.display()),
                TryLockError::Error(error) => return Err(error).context(format!("cannot lock {}", path.display())),
            }
        }
        let owner = geteuid().is_root().then(|| unprivileged_owner(&handle)).transpose()?;
        Ok(Self { path, handle, owner })
    }

    fn command(&self, program: PathBuf) -> Result<Command> {
        let mut command = Command::new(program);
        command.current_dir("/").env_clear().env("TZ", "UTC");
        command.envs(env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH"));
        command.fd_mappings(vec![FdMapping { parent_fd: self.handle.try_clone()?.into(), child_fd: HOME_FD }])?;
        if let Some((user, group)) = self.owner {
            command.uid(user).gid(group);
        }
        Ok(command)
    }

    /// Under another name at first, so that an interrupted start leaves no half-made database.
    async fn initialize(&self, programs: &Path) -> Result<()> {
        fs::remove_dir_all(self.path.join("new")).ok();
        let mut initdb = self.command(programs.join("initdb"))?;
        initdb.args(["--auth=trust", "--encoding=UTF8", "--locale=C", "--username", USER, &format!("{HOME}/new")]);
        let run = run_tool(initdb).await.context("cannot start initdb")?;
        ensure!(run.status.success(), "initdb failed:\n{}", run.log.trim_end());
        Ok(fs::rename(self.path.join("new"), self.path.join("data"))?)
    }
}

/// The folder's owner. One that is still root's goes to the user `postgres`, or else to `nobody`.
fn unprivileged_owner(folder: &File) -> Result<(u32, u32)> {
    let metadata = folder.metadata()?;
    if metadata.uid() != 0 {
        return Ok((metadata.uid(), metadata.gid()));
    }
    let postgres = User::from_name("postgres").ok().flatten();
    let (user, group) = postgres.map_or((NOBODY, NOBODY), |user| (user.uid.as_raw(), user.gid.as_raw()));
    fchown(folder, Some(user), Some(group)).context("cannot give the database's folder to an unprivileged user")?;
    Ok((user, group))
}

pub struct Postgres {
    process: Owned,
    log: PathBuf,
    /// Our connections go through its descriptor.
    home: Home,
}

impl Postgres {
    pub async fn start(home: Home) -> Result<(Self, Database)> {
        let version = fs::read_to_string(home.path.join("data/PG_VERSION")).ok();
        let programs = programs(version.as_deref().map(str::trim))?;
        if !home.path.join("data").exists() {
            home.initialize(&programs).await?;
        }
        let log = home.path.with_extension("log");
        let mut command = home.command(programs.join("postgres"))?;
        command.args(["-D", &format!("{HOME}/data"), "-k", HOME, "-h", "", "-p", &PORT.to_string(), "-c", "jit=off"]);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
        let process = Owned::spawn(command, SHUTDOWN).context("cannot start postgres")?;

        let mut postgres = Self { process, log, home };
        match postgres.connect().await {
            Ok(database) => Ok((postgres, database)),
            Err(error) => {
                postgres.stop().await;
                Err(error)
            }
        }
    }

    async fn connect(&mut self) -> Result<Database> {
        let socket_folder = PathBuf::from(format!("/proc/self/fd/{}", self.home.handle.as_raw_fd()));
        // Recovery after a crash can take a while.
        let deadline = Instant::now() + Duration::from_secs(120);
        loop {
            match Database::open_private(&socket_folder, PORT, USER).await {
                Err(StartError::Connect(_)) if Instant::now() < deadline => {}
                opened => return Ok(opened?),
            }
            if let Ok(failure) = timeout(PAUSE, self.failure()).await {
                return Err(failure);
            }
        }
    }

    /// Ends if PostgreSQL does, with its last words.
    pub async fn failure(&mut self) -> anyhow::Error {
        self.process.wait().await.ok();
        let log = String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned();
        let lines: Vec<_> = log.lines().collect();
        anyhow!("PostgreSQL ended; {} says:\n{}", self.log.display(), lines[lines.len().saturating_sub(5)..].join("\n"))
    }

    pub async fn stop(mut self) {
        self.process.signal(SHUTDOWN);
        self.process.wait().await.ok();
    }
}
