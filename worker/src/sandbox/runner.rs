//! The process inside the sandbox: `cufo`'s hidden subcommand, which serves one job.
#![allow(unsafe_code)]

use std::{
    env,
    fs::{self, File},
    io::Write,
    os::fd::{FromRawFd, RawFd},
    path::Path,
    process::exit,
};

use anyhow::Result;
use cufo_proto::ABORTED_STATUS;
use cufo_runtime::RunSpec;
use nix::{
    fcntl::{FcntlArg, FdFlag, fcntl},
    sys::{
        prctl::set_pdeathsig,
        resource::{Resource, getrlimit, setrlimit},
        signal::{SigHandler, Signal, signal},
        wait::{WaitStatus, waitpid},
    },
    unistd::{ForkResult, fork},
};
use serde::{Deserialize, Serialize};

/// The first argument of a `cufo` that is to be a runner. The second is the path of its [`Orders`].
pub const SUBCOMMAND: &str = "__runner";

/// Where the runtime writes its reports.
pub(crate) const REPORTS_FD: RawFd = 3;
/// Where the runner writes the number of the signal that ended the program. Through bubblewrap's exit
/// status alone, a segmentation fault would look like `stop 139`.
pub(crate) const SIGNAL_FD: RawFd = 4;

#[derive(Serialize, Deserialize)]
pub(crate) struct Orders {
    pub spec: RunSpec,
    /// Set only in here, where it cannot steer the loading of bubblewrap.
    pub environment: Vec<(String, String)>,
    pub max_threads: Option<u64>,
    pub max_file_bytes: Option<u64>,
}

/// Call it first in `main`, before any thread or signal handler exists.
pub fn main(orders: &Path) -> ! {
    let Err(error) = run(orders);
    eprintln!("cufo: the runner failed: {error:#}");
    exit(ABORTED_STATUS.into())
}

fn run(orders: &Path) -> Result<std::convert::Infallible> {
    let orders: Orders = serde_json::from_slice(&fs::read(orders)?)?;
    // SAFETY: the worker opened both descriptors for this process, and nothing else here uses them.
    let (reports, mut ending) = unsafe { (File::from_raw_fd(REPORTS_FD), File::from_raw_fd(SIGNAL_FD)) };
    fcntl(&reports, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    // SAFETY: the process has one thread, so the child is a whole copy of it.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        drop(ending);
        prepare(&orders)?;
        cufo_runtime::run(orders.spec, reports)
    };
    drop(reports);
    loop {
        match waitpid(child, None)? {
            WaitStatus::Exited(_, status) => exit(status),
            WaitStatus::Signaled(_, signal, _) => {
                write!(ending, "{}", signal as i32)?;
                exit(128 + signal as i32)
            }
            _ => {}
        }
    }
}

/// Makes this process what a program expects to start in.
fn prepare(orders: &Orders) -> Result<()> {
    set_pdeathsig(Signal::SIGKILL)?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    for (resource, limit) in
        [(Resource::RLIMIT_NPROC, orders.max_threads), (Resource::RLIMIT_FSIZE, orders.max_file_bytes)]
    {
        if let Some(limit) = limit {
            let limit = limit.min(getrlimit(resource)?.1);
            setrlimit(resource, limit, limit)?;
        }
    }
    // If memory runs out, the kernel should kill the program and not the worker. Not every kernel has the file.
    fs::write("/proc/self/oom_score_adj", "1000").ok();
    // SAFETY: the default action runs no code of ours. Rust's start-up had the signal ignored.
    unsafe { signal(Signal::SIGPIPE, SigHandler::SigDfl) }?;
    for (name, value) in &orders.environment {
        // SAFETY: the process has one thread.
        unsafe { env::set_var(name, value) };
    }
    Ok(())
}
