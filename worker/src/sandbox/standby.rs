//! Runners that are started before their jobs, with their CUDA context open.
//!
//! Opening or closing a context holds up the kernels and allocations of every other process on that GPU. So one runner
//! at a time has the GPUs: the next opens its context when the last has gone, which exclusive-process mode demands too.

use std::{
    fs::File,
    io::{self, IoSlice, Read},
    os::fd::{AsRawFd, OwnedFd},
    path::PathBuf,
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use command_fds::FdMapping;
use cufo_runtime::report::GRACE;
use nix::sys::{
    signal::Signal,
    socket::{ControlMessage, MsgFlags, sendmsg},
};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixStream, unix::pipe::Receiver},
    sync::OwnedMutexGuard,
    task::JoinSet,
    time::timeout,
};

use super::{Grants, Sandbox, runner};
use crate::{folder::JobFolder, process::Owned};

/// Within the program's folder.
pub const ORDERS: &str = "orders.json";
/// Has what bubblewrap and the runner say before the program's streams come.
const LOG: &str = "runner.log";
const OPENING_LIMIT: Duration = Duration::from_secs(30);

/// What cannot be changed once a runner has started.
#[derive(Clone, Default, PartialEq)]
pub struct Setup {
    pub grants: Grants,
    /// The driver reads its variables when it starts, so a job that sets some needs a runner that has not started it.
    pub opens_gpu: bool,
}

/// A sandboxed process that waits for its one job.
pub struct Runner {
    /// Gone only while it is dropped.
    process: Option<Owned>,
    control: UnixStream,
    ending: Receiver,
    folder: Arc<JobFolder>,
    gpus: Option<OwnedMutexGuard<()>>,
}

impl Runner {
    async fn start(base: Base, setup: Setup) -> io::Result<Self> {
        let folder = JobFolder::new(&base.scratch, base.sandbox.user())?;
        let ((control, their_control), (ending, their_ending)) = (std::os::unix::net::UnixStream::pair()?, io::pipe()?);
        let passed = [(their_control.into(), runner::CONTROL_FD), (their_ending.into(), runner::ENDING_FD)];
        let passed = passed.map(|(parent_fd, child_fd)| FdMapping { parent_fd, child_fd });
        let mut command = base.sandbox.command(&folder.folders, &setup.grants, passed.into())?;
        command.arg(runner::SUBCOMMAND).arg(base.sandbox.path_inside(&folder.folders, ORDERS));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(folder.folders.top.join(LOG))?);
        control.set_nonblocking(true)?;
        let mut own = Self {
            control: UnixStream::from_std(control)?,
            ending: Receiver::from_owned_fd(ending.into())?,
            process: Some(Owned::spawn_apart(command, Signal::SIGKILL)?),
            folder: Arc::new(folder),
            gpus: None,
        };
        if setup.grants.gpus > 0 {
            own.gpus = Some(base.gpus.lock_owned().await);
        }
        if setup.opens_gpu {
            own.control.write_u8(runner::OPEN).await?;
            timeout(OPENING_LIMIT, own.control.read_u8()).await??;
        }
        Ok(own)
    }

    /// Gives the folder in which the program will run, with all that `built` had for it.
    pub fn adopt(&mut self, built: &JobFolder) -> io::Result<Arc<JobFolder>> {
        Arc::get_mut(&mut self.folder).expect("a runner serves one job").take_over(built)?;
        self.parts().0.enrol();
        Ok(self.folder.clone())
    }

    fn still_waits(&self) -> bool {
        nix::unistd::read(&self.control, &mut [0]) == Err(nix::Error::EAGAIN)
    }

    /// Starts the program, whose orders must be in place, with its standard streams and the pipe for reports.
    pub fn run(&self, streams: [OwnedFd; 4]) {
        let descriptors = streams.each_ref().map(AsRawFd::as_raw_fd);
        let (word, passed) = ([IoSlice::new(&[runner::RUN])], [ControlMessage::ScmRights(&descriptors)]);
        // It fails only if the runner has ended, which the caller is about to see.
        sendmsg::<()>(self.control.as_raw_fd(), &word, &passed, MsgFlags::MSG_NOSIGNAL, None).ok();
    }

    /// The process, and the pipe that tells how the program ended.
    pub fn parts(&mut self) -> (&mut Owned, &mut Receiver) {
        (self.process.as_mut().expect("it is not being dropped"), &mut self.ending)
    }

    pub fn log(&self) -> String {
        let mut bytes = Vec::new();
        File::open(self.folder.folders.top.join(LOG)).and_then(|log| log.take(1000).read_to_end(&mut bytes)).ok();
        String::from_utf8_lossy(&bytes).trim_end().into()
    }
}

/// One that has no job ends when its socket closes. Nobody but the next runner waits for that.
impl Drop for Runner {
    fn drop(&mut self) {
        let (Some(mut process), Ok(runtime)) = (self.process.take(), tokio::runtime::Handle::try_current()) else {
            return;
        };
        let held = (self.gpus.take(), self.folder.clone());
        runtime.spawn(async move {
            timeout(GRACE, process.wait()).await.ok();
            drop((process, held));
        });
    }
}

#[derive(Clone)]
struct Base {
    sandbox: Arc<Sandbox>,
    scratch: PathBuf,
    gpus: Arc<tokio::sync::Mutex<()>>,
}

/// A runner that is starting or waiting, in a task of its own.
type Standby = (Setup, JoinSet<io::Result<Runner>>);

pub struct Runners {
    base: Base,
    /// For the CPU device, and for the GPUs.
    waiting: Mutex<[Option<Standby>; 2]>,
}

impl Runners {
    pub fn new(sandbox: Sandbox, scratch: PathBuf) -> Self {
        let base = Base { sandbox: Arc::new(sandbox), scratch, gpus: Arc::default() };
        Self { base, waiting: Mutex::default() }
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.base.sandbox
    }

    /// Starts a runner, in place of any for the same kind of device that has another setup.
    pub fn prepare(&self, setup: &Setup) {
        let place = &mut self.waiting.lock()[usize::from(setup.grants.gpus > 0)];
        if place.as_ref().is_none_or(|(own, _)| own != setup) {
            let mut task = JoinSet::new();
            task.spawn(Runner::start(self.base.clone(), setup.clone()));
            *place = Some((setup.clone(), task));
        }
    }

    pub async fn take(&self, setup: &Setup) -> io::Result<Runner> {
        self.prepare(setup);
        let standby = self.waiting.lock()[usize::from(setup.grants.gpus > 0)].take();
        if let Some((_, mut task)) = standby
            && let Some(Ok(Ok(runner))) = task.join_next().await
            && runner.still_waits()
        {
            return Ok(runner);
        }
        // What went wrong may be long past. If not, this one meets it too, and tells the job.
        Runner::start(self.base.clone(), Setup { opens_gpu: false, ..setup.clone() }).await
    }
}
