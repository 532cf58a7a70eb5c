//! Child processes that never outlive their owner.

use std::{
    io,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::Arc,
};

use nix::{
    sys::{
        prctl::set_pdeathsig,
        signal::{Signal, kill, killpg},
    },
    unistd::{Pid, getpid, getppid, setsid},
};
use parking_lot::Mutex;
use tokio::{
    io::AsyncReadExt,
    process::{Child, Command},
};

/// The user and group `nobody`, for what must not run as root.
pub const NOBODY: u32 = 65534;

/// The processes and folders that count against one job's limits.
#[derive(Default)]
pub(crate) struct Footprint {
    /// Each leads a group.
    leaders: Mutex<Vec<Pid>>,
    folders: Mutex<Vec<PathBuf>>,
    is_in_background: bool,
}

tokio::task_local! {
    static FOOTPRINT: Arc<Footprint>;
}

impl Footprint {
    /// One whose processes give way to all others.
    pub fn in_background() -> Self {
        Self { is_in_background: true, ..Self::default() }
    }

    /// What `work` spawns or enrols belongs to this footprint.
    pub async fn scope<T>(self: Arc<Self>, work: impl Future<Output = T>) -> T {
        FOOTPRINT.scope(self, work).await
    }

    pub fn add_folder(&self, folder: &Path) {
        self.folders.lock().push(folder.into());
    }

    pub fn leaders(&self) -> Vec<Pid> {
        self.leaders.lock().clone()
    }

    pub fn folders(&self) -> Vec<PathBuf> {
        self.folders.lock().clone()
    }
}

/// A child in a session of its own, out of reach of the terminal and its Ctrl-C.
/// Dropping it kills the child and the rest of its process group.
pub struct Owned {
    child: Child,
    id: Pid,
    footprint: Option<Arc<Footprint>>,
}

impl Owned {
    /// The child gets `if_orphaned` when this process dies. Linux ties that to the spawning thread,
    /// so call this from a task, never from `spawn_blocking`.
    pub fn spawn(command: Command, if_orphaned: Signal) -> io::Result<Self> {
        let gives_way = FOOTPRINT.try_with(|footprint| footprint.is_in_background).unwrap_or_default();
        let mut own = Self::start(command, if_orphaned, gives_way)?;
        own.enrol();
        Ok(own)
    }

    /// The same for one that is not the current job's.
    pub(crate) fn spawn_apart(command: Command, if_orphaned: Signal) -> io::Result<Self> {
        Self::start(command, if_orphaned, false)
    }

    #[allow(unsafe_code)]
    fn start(mut command: Command, if_orphaned: Signal, gives_way: bool) -> io::Result<Self> {
        let parent = getpid();
        let detach = move || {
            setsid()?;
            if gives_way {
                // SAFETY: it takes no pointer. If it fails, the child only keeps its priority.
                unsafe { nix::libc::nice(10) };
            }
            set_pdeathsig(if_orphaned)?;
            if getppid() == parent { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
        };
        // SAFETY: between fork and exec the closure makes only system calls and allocates nothing.
        let child = unsafe { command.pre_exec(detach) }.spawn()?;
        let id = Pid::from_raw(child.id().expect("the child has not been waited for") as i32);
        Ok(Self { child, id, footprint: None })
    }

    /// Makes it count against the limits of the current job, if there is one.
    pub(crate) fn enrol(&mut self) {
        self.footprint = FOOTPRINT.try_with(Arc::clone).ok();
        self.footprint.iter().for_each(|footprint| footprint.leaders.lock().push(self.id));
    }

    pub(crate) fn discharge(&mut self) {
        self.footprint.take().into_iter().for_each(|footprint| footprint.leaders.lock().retain(|&id| id != self.id));
    }

    pub fn id(&self) -> Pid {
        self.id
    }

    /// Waits for the child, then kills whatever it left in its group.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let was_running = self.child.id().is_some();
        let status = self.child.wait().await?;
        self.discharge();
        if was_running {
            killpg(self.id, Signal::SIGKILL).ok();
        }
        Ok(status)
    }

    /// Signals the child alone, unless it has been waited for and its id may be another's.
    pub fn signal(&self, signal: Signal) {
        if self.child.id().is_some() {
            kill(self.id, signal).ok();
        }
    }

    /// Signals the whole group, and tells whether it was still there.
    pub fn signal_all(&self, signal: Signal) -> bool {
        self.child.id().is_some() && killpg(self.id, signal).is_ok()
    }

    pub fn kill(&self) {
        self.signal_all(Signal::SIGKILL);
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.kill();
        self.discharge();
    }
}

/// How a tool ended.
pub struct ToolRun {
    pub status: ExitStatus,
    /// The start of its standard error, in English.
    pub log: String,
}

pub async fn run_tool(mut command: Command) -> io::Result<ToolRun> {
    // ptxas says a few hundred bytes of each entry point.
    const MAX_LOG_BYTES: u64 = 16 << 20;
    command.env("LC_ALL", "C").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut tool = Owned::spawn(command, Signal::SIGKILL)?;
    let mut stderr = tool.child.stderr.take().expect("standard error is piped");
    let mut log = Vec::new();
    (&mut stderr).take(MAX_LOG_BYTES).read_to_end(&mut log).await?;
    tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await?;
    Ok(ToolRun { status: tool.wait().await?, log: String::from_utf8_lossy(&log).into_owned() })
}
