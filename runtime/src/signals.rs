//! Holds up a signal that ends the program until the reporting thread has had its last words.
//!
//! A handler may neither allocate nor lock, so it only leaves a note, wakes that thread, and waits.
#![allow(unsafe_code, reason = "installs a signal handler")]

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::Thread;

use crate::faults;
use crate::report::{GRACE, STOP_SIGNAL};

/// Those by which the processor refuses an instruction.
const FAULTS: [i32; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP];
const OTHERS: [i32; 13] = [
    STOP_SIGNAL,
    libc::SIGABRT,
    libc::SIGALRM,
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGPIPE,
    libc::SIGQUIT,
    libc::SIGSYS,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGXCPU,
    libc::SIGXFSZ,
];

#[derive(Clone, Copy)]
pub struct Caught {
    pub signal: i32,
    /// Where the fault was, if the processor raised the signal.
    pub address: Option<usize>,
    /// The kernel and the site of the launch that the CPU device was running.
    pub launch: Option<(usize, usize)>,
}

/// The thread to wake, and the process that has it.
static LISTENER: OnceLock<(Thread, u32)> = OnceLock::new();
/// Only one handler ever sets `CAUGHT`, so none waits for another.
static IS_CLAIMED: AtomicBool = AtomicBool::new(false);
static CAUGHT: OnceLock<Caught> = OnceLock::new();

/// Makes signals unpark a thread, which must have called [`keep_away`].
pub fn install(listener: Thread) {
    LISTENER.get_or_init(|| (listener, std::process::id()));
    // SAFETY: a zeroed `sigaction` is valid, and the handler does only what a handler may.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        for signal in FAULTS.into_iter().chain(OTHERS) {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

/// Leaves the signals that go to the whole process to other threads than this one.
pub fn keep_away() {
    mask(libc::SIG_BLOCK, &OTHERS);
}

fn mask(how: i32, signals: &[i32]) {
    // SAFETY: the set is live, and all these calls are safe in a handler.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        signals.iter().for_each(|&signal| _ = libc::sigaddset(&mut set, signal));
        libc::pthread_sigmask(how, &set, std::ptr::null_mut());
    }
}

pub fn caught() -> Option<Caught> {
    CAUGHT.get().copied()
}

/// Ends the process as the signal would have.
pub fn die(signal: i32) -> ! {
    let signal = if signal == STOP_SIGNAL { libc::SIGKILL } else { signal };
    // SAFETY: all three are safe in a handler.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        mask(libc::SIG_UNBLOCK, &[signal]);
        libc::raise(signal);
        libc::_exit(128 + signal)
    }
}

extern "C" fn handle(signal: i32, info: *mut libc::siginfo_t, _context: *mut libc::c_void) {
    // A forked child has the handler, but not the thread.
    if let Some((listener, _)) = LISTENER.get().filter(|(_, process)| *process == std::process::id()) {
        if !IS_CLAIMED.swap(true, Ordering::Relaxed) {
            // SAFETY: the kernel passes a valid `siginfo_t`, which has an address for a fault that it raises itself.
            let address =
                unsafe { (FAULTS.contains(&signal) && (*info).si_code > 0).then(|| (*info).si_addr() as usize) };
            let _ = CAUGHT.set(Caught { signal, address, launch: faults::emulated_launch() });
            listener.unpark();
        }
        // The listener ends the process, unless it needs a lock that this thread holds.
        std::thread::sleep(GRACE);
    }
    die(signal)
}
