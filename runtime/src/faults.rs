//! Explains a fatal signal where the runtime can tell its cause.
#![allow(unsafe_code, reason = "installs a signal handler")]

use std::os::fd::{AsRawFd, RawFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use cufo_compiler::{Code, Diagnostic};

use crate::report::Report;
use crate::state::{Runtime, runtime};

/// A handler may not allocate, so all that it might say is written beforehand.
struct Messages {
    reports: RawFd,
    host_access: Vec<u8>,
    /// By kernel: what each of `SIGNALS` means in it.
    kernels: Vec<[Vec<u8>; SIGNALS.len()]>,
}

const SIGNALS: [(i32, &str); 5] = [
    (libc::SIGSEGV, "made an illegal memory access"),
    (libc::SIGBUS, "made an illegal memory access"),
    (libc::SIGFPE, "divided an integer by zero"),
    // Which of these a trap raises depends on the processor.
    (libc::SIGILL, "stopped"),
    (libc::SIGTRAP, "stopped"),
];

static MESSAGES: OnceLock<Messages> = OnceLock::new();
/// The kernel that the CPU device is running.
static EMULATING: AtomicUsize = AtomicUsize::new(usize::MAX);

pub fn emulating<T>(kernel: usize, run: impl FnOnce() -> T) -> T {
    EMULATING.store(kernel, Ordering::Relaxed);
    let result = run();
    EMULATING.store(usize::MAX, Ordering::Relaxed);
    result
}

pub fn install(runtime: &Runtime) {
    let line = |diagnostic| Report::Diagnostic(diagnostic).line();
    let kernels = runtime.manifest.kernels.iter().map(|kernel| {
        SIGNALS.map(|(_, what)| {
            line(
                Diagnostic::error(Code::Runtime, format!("the kernel `{}` {what}", kernel.name))
                    .at(kernel.location.clone()),
            )
        })
    });
    let host_access = Diagnostic::error(Code::Runtime, "host code read or wrote device memory")
        .with_hint("device data probably reached a procedure whose argument lacks the `device` attribute");
    MESSAGES.get_or_init(|| Messages {
        reports: runtime.reports.lock().as_raw_fd(),
        host_access: line(host_access),
        kernels: kernels.collect(),
    });
    // SAFETY: a zeroed `sigaction` is valid, and the handler does only what a handler may.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        for (signal, _) in SIGNALS {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
        // Rust ignores this signal, but a Fortran program expects to end by it.
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
    }
}

extern "C" fn handle(signal: i32, info: *mut libc::siginfo_t, _context: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`, which has an address for these signals.
    let address = unsafe { (*info).si_addr() } as usize;
    if let Some(messages) = MESSAGES.get() {
        let in_kernel = messages
            .kernels
            .get(EMULATING.load(Ordering::Relaxed))
            .and_then(|lines| lines.get(SIGNALS.iter().position(|&(known, _)| known == signal)?));
        if let Some(line) =
            in_kernel.or_else(|| runtime().memory.is_device_address(address).then_some(&messages.host_access))
        {
            // SAFETY: the buffer is live, and `write` is safe in a handler.
            unsafe { libc::write(messages.reports, line.as_ptr().cast(), line.len()) };
        }
    }
    // SAFETY: both are safe in a handler. The process then dies by the signal, as it would have.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
