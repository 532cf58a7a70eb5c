//! The process inside the sandbox: `cufo`'s hidden subcommand, which waits for one job and serves it.
#![allow(unsafe_code)]

use std::{
    collections::BTreeMap,
    convert::Infallible,
    env,
    ffi::{CString, OsString, c_char, c_int, c_void},
    fs::{self, File},
    io::{IoSliceMut, Write},
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd, RawFd},
        unix::ffi::OsStringExt,
    },
    path::Path,
    process::exit,
    ptr,
    sync::OnceLock,
};

use anyhow::{Context, Result, anyhow};
use cufo_proto::ABORTED_STATUS;
use cufo_runtime::RunSpec;
use nix::{
    fcntl::OFlag,
    libc,
    sys::{
        prctl::set_pdeathsig,
        resource::{Resource, getrlimit, setrlimit},
        signal::{SigHandler, SigSet, Signal, kill, signal},
        signalfd::SignalFd,
        socket::{ControlMessageOwned, MsgFlags, recvmsg},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{ForkResult, Pid, dup2_stderr, dup2_stdin, dup2_stdout, dup3, fork, getpid, getppid},
};
use serde::{Deserialize, Serialize};

/// The first argument of a `cufo` that is to be a runner. The second is the path at which its [`Orders`] will be.
pub const SUBCOMMAND: &str = "__runner";

/// A socket that brings the worker's words. Once the program runs, this is where the runtime writes its reports.
pub(crate) const CONTROL_FD: RawFd = 3;
/// Where the runner writes how the program ended: one of the next two bytes, and a number. Through bubblewrap's exit
/// status alone, a segmentation fault would look like `stop 139`.
pub(crate) const ENDING_FD: RawFd = 4;
pub(crate) const EXITED: u8 = b'e';
pub(crate) const SIGNALED: u8 = b's';

/// Asks for a CUDA context. The same byte comes back once that is open; if it cannot be, the runner ends.
pub(crate) const OPEN: u8 = b'o';
/// Comes with the program's three standard streams, and the pipe for reports.
pub(crate) const RUN: u8 = b'r';

/// By which the program's process tells its parent that only the kernel's tidying is left.
const DONE: Signal = Signal::SIGUSR1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Orders {
    pub spec: RunSpec,
    /// Set only in here, where it cannot steer the loading of bubblewrap.
    pub environment: Vec<(String, String)>,
    pub max_threads: Option<u64>,
    pub max_file_bytes: Option<u64>,
}

unsafe extern "C" {
    static mut environ: *const *const c_char;
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    fn fcloseall() -> c_int;
}

/// Call it first in `main`, before any thread or signal handler exists.
pub fn main(orders: &Path) -> ! {
    let Err(error) = split(orders);
    eprintln!("cufo: the runner failed: {error:#}");
    exit(ABORTED_STATUS.into())
}

fn split(orders: &Path) -> Result<Infallible> {
    // SAFETY: the worker opened both descriptors for this process, and nothing else here uses them.
    let (control, ending) = unsafe { (OwnedFd::from_raw_fd(CONTROL_FD), File::from_raw_fd(ENDING_FD)) };
    let awaited = SigSet::from_iter([Signal::SIGCHLD, DONE]);
    awaited.thread_block()?;
    // SAFETY: the process has one thread, so the child is a whole copy of it.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        drop(ending);
        awaited.thread_unblock()?;
        return serve(control, orders);
    };
    drop(control);
    let (kind, number) = await_end(child, &SignalFd::new(&awaited)?)?;
    (&ending).write_all(&[kind, number]).ok();
    // The worker takes this process's end to mean that the GPU is free.
    waitpid(child, None).ok();
    exit(if kind == EXITED { number.into() } else { 128 + c_int::from(number) })
}

fn await_end(child: Pid, signals: &SignalFd) -> Result<(u8, u8)> {
    loop {
        let came = signals.read_signal()?.context("no signal came")?;
        if (came.ssi_signo, came.ssi_code, came.ssi_pid) == (DONE as u32, libc::SI_QUEUE, child.as_raw() as u32) {
            kill(child, Signal::SIGKILL)?;
            return Ok((EXITED, came.ssi_int as u8));
        }
        match waitpid(child, Some(WaitPidFlag::WNOHANG))? {
            WaitStatus::Exited(_, status) => return Ok((EXITED, status as u8)),
            WaitStatus::Signaled(_, signal, _) => return Ok((SIGNALED, signal as u8)),
            _ => {}
        }
    }
}

fn serve(mut control: OwnedFd, orders: &Path) -> Result<Infallible> {
    set_pdeathsig(Signal::SIGKILL)?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    // If memory runs out, the kernel should kill the program and not the worker. Not every kernel has the file.
    fs::write("/proc/self/oom_score_adj", "1000").ok();
    let [input, output, errors, reports] = loop {
        match receive(&control)? {
            (OPEN, _) => {
                cufo_runtime::open_gpu().map_err(|fault| anyhow!(fault))?;
                nix::unistd::write(&control, &[OPEN])?;
            }
            (RUN, streams) => break <[_; 4]>::try_from(streams).ok().context("the program's streams did not come")?,
            _ => exit(0),
        }
    };
    let orders: Orders = serde_json::from_slice(&fs::read(orders)?)?;
    prepare(&orders)?;
    dup2_stdin(input).and(dup2_stdout(output)).and(dup2_stderr(errors))?;
    dup3(reports, &mut control, OFlag::O_CLOEXEC)?;
    PROGRAM.get_or_init(getpid);
    cufo_runtime::run(orders.spec, control.into())
}

/// The worker's next word, or 0 if it has hung up.
fn receive(control: &OwnedFd) -> Result<(u8, Vec<OwnedFd>)> {
    let (mut word, mut room, mut passed) = ([0], nix::cmsg_space!([RawFd; 4]), Vec::new());
    let mut buffers = [IoSliceMut::new(&mut word)];
    for message in recvmsg::<()>(control.as_raw_fd(), &mut buffers, Some(&mut room), MsgFlags::empty())?.cmsgs()? {
        if let ControlMessageOwned::ScmRights(descriptors) = message {
            // SAFETY: the kernel has just made them for this process.
            passed.extend(descriptors.into_iter().map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) }));
        }
    }
    Ok((word[0], passed))
}

/// Makes this process what a program expects to start in.
fn prepare(orders: &Orders) -> Result<()> {
    for (resource, limit) in
        [(Resource::RLIMIT_NPROC, orders.max_threads), (Resource::RLIMIT_FSIZE, orders.max_file_bytes)]
    {
        if let Some(limit) = limit {
            let limit = limit.min(getrlimit(resource)?.1);
            setrlimit(resource, limit, limit)?;
        }
    }
    // SAFETY: the default action runs no code of ours. Rust's start-up had the signal ignored.
    unsafe { signal(Signal::SIGPIPE, SigHandler::SigDfl) }?;
    let given = orders.environment.iter().map(|(name, value)| (name.into(), value.into()));
    let variables: BTreeMap<OsString, OsString> = env::vars_os().chain(given).collect();
    let lines = variables.into_iter().map(|(name, value)| CString::new([name, value].join("=".as_ref()).into_vec()));
    let lines = lines.map(|line| line.map(|line| line.into_raw().cast_const())).chain([Ok(ptr::null())]);
    let lines = lines.collect::<Result<Vec<_>, _>>()?.leak();
    // SAFETY: both lists last for ever, so a thread of the driver's may read either. `setenv` could free the old one.
    unsafe { environ = lines.as_ptr() };
    Ok(())
}

/// The process in which a program runs, as opposed to those that it forks.
static PROGRAM: OnceLock<Pid> = OnceLock::new();

/// The kernel takes some 50 ms to close a CUDA context, and no parent hears of an exit until then. A handler that is
/// registered by a destructor runs after all the others, so gfortran's library has flushed its units by that time.
#[used]
// SAFETY: the section holds functions of this type.
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = {
    extern "C" fn register() {
        if PROGRAM.get() == Some(&getpid()) {
            // SAFETY: the handler is part of this executable, and ignores the argument.
            unsafe { on_exit(tell_parent, ptr::null_mut()) };
        }
    }
    register
};

extern "C" fn tell_parent(status: c_int, _: *mut c_void) {
    // SAFETY: this is the last that `exit` would have done, and nothing uses the descriptors afterwards.
    unsafe {
        fcloseall();
        (0..=CONTROL_FD).for_each(|descriptor| _ = libc::close(descriptor));
        let status = libc::sigval { sival_ptr: ptr::without_provenance_mut(status as u8 as usize) };
        libc::sigqueue(getppid().as_raw(), DONE as c_int, status);
    }
}
