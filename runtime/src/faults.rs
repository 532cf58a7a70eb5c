//! Says what a kernel's fault means, and which launch it is from.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use cufo_compiler::{Code, Diagnostic, Severity};
use itertools::Itertools;

use crate::error::Error;
use crate::signals::Caught;
use crate::state::Runtime;

/// Of the other candidates for a fault.
const MOST_NAMED: usize = 8;
const NONE: u64 = u64::MAX;

/// What a kernel did, what usually lies behind it, and whether the checks can find the line.
#[derive(Clone, Copy)]
struct Meaning {
    deed: &'static str,
    cause: &'static str,
    is_findable: bool,
}

const fn findable(deed: &'static str, cause: &'static str) -> Meaning {
    Meaning { deed, cause, is_findable: true }
}

const fn plain(deed: &'static str, cause: &'static str) -> Meaning {
    Meaning { deed, cause, is_findable: false }
}

const ILLEGAL_ACCESS: Meaning = findable(
    "made an illegal memory access",
    "the usual cause is a subscript out of bounds, or data that is not allocated or not on the device",
);
const STOPPED: Meaning = plain(
    "stopped",
    "it reached a `stop` or `error stop`, or failed a check such as that of `allocate`; any message is in the output",
);
const DEADLOCK: Meaning = findable(
    "can never finish",
    "its threads wait for each other at different barriers or warp operations, which would hang a GPU",
);
const DIVISION: Meaning = plain("divided an integer by zero", "a GPU would go on with a meaningless result");

fn meaning(error: Error) -> Meaning {
    match error.0 {
        700 => ILLEGAL_ACCESS,
        702 => plain(
            "ran for longer than this GPU allows",
            "a GPU that drives a display limits each kernel to seconds; look for an endless loop, or split the work",
        ),
        710 => plain("failed an assertion", "the message of the `assert` in its CUDA C is on standard error"),
        714 => findable(
            "overflowed or damaged its stack",
            "the usual cause is deep recursion, for which `cudaDeviceSetLimit` can raise `cudaLimitStackSize`, \
             or a subscript out of bounds in a local array",
        ),
        // Which of the two a trap gives depends on the GPU and its driver.
        715 | 719 => findable(
            "stopped",
            "it reached a `stop` or `error stop`, or failed a check such as that of `allocate`; any message is in \
             the output. Failing that, the cause may be a subscript out of bounds in a shared or local array",
        ),
        716 => findable(
            "used a misaligned address",
            "the usual cause is an argument or a pointer of another type or kind than its data, or one that was never set",
        ),
        717 => findable(
            "used an address in the wrong kind of memory",
            "the usual cause is a subscript far out of bounds, a pointer that was never set, or an atomic operation \
             on a local variable",
        ),
        718 => findable(
            "jumped to an invalid address",
            "the usual cause is a subscript out of bounds in a local array, which damages the stack",
        ),
        _ => plain("failed", "this error is the device's or the driver's, and may not be the program's fault"),
    }
}

thread_local! {
    /// The site of the launch that this thread is giving to a device.
    static LAUNCHING: Cell<usize> = const { Cell::new(0) };
}
/// The kernel and the site of the launch that the CPU device is running, in one word for a signal handler to read.
static EMULATING: AtomicU64 = AtomicU64::new(NONE);

pub fn set_launching_site(site: usize) {
    LAUNCHING.set(site);
}

pub fn launching_site() -> usize {
    LAUNCHING.get()
}

pub fn emulating<T>(kernel: usize, site: usize, run: impl FnOnce() -> T) -> T {
    EMULATING.store((kernel as u64) << 32 | site as u64, Ordering::Relaxed);
    let result = run();
    EMULATING.store(NONE, Ordering::Relaxed);
    result
}

pub fn emulated_launch() -> Option<(usize, usize)> {
    let both = EMULATING.load(Ordering::Relaxed);
    (both != NONE).then_some(((both >> 32) as usize, both as u32 as usize))
}

impl Runtime {
    /// Kernels run behind the host, so a fault shows only later: name the launches that it can be from.
    pub fn fault(&self, severity: Severity, error: Error) -> Diagnostic {
        let mut timings = self.timings.lock();
        timings.collect_all(&self.devices);
        self.blame(severity, error, &timings.unfinished())
    }

    /// The suspects are kernels with the sites of their launches, oldest first.
    pub fn blame(&self, severity: Severity, error: Error, suspects: &[(usize, usize)]) -> Diagnostic {
        // The CPU device's other faults are signals.
        let is_deadlock = error.0 == 719 && self.device().info().emulated;
        self.explain(severity, if is_deadlock { DEADLOCK } else { meaning(error) }, Some(error), suspects)
    }

    /// If the signal came from a kernel on the CPU device.
    pub fn emulated_fault(&self, caught: Caught) -> Option<Diagnostic> {
        let launch = caught.address.and(caught.launch)?;
        let meaning = match caught.signal {
            libc::SIGSEGV | libc::SIGBUS => ILLEGAL_ACCESS,
            libc::SIGFPE => DIVISION,
            // Which of the others a trap raises depends on the processor.
            _ => STOPPED,
        };
        Some(self.explain(Severity::Error, meaning, None, &[launch]))
    }

    pub fn host_fault(&self, caught: Caught) -> Option<Diagnostic> {
        self.memory.is_device_address(caught.address?).then(|| {
            Diagnostic::error(Code::Runtime, "host code read or wrote device memory")
                .with_hint("device data probably reached a procedure whose argument lacks the `device` attribute")
        })
    }

    fn explain(
        &self,
        severity: Severity,
        meaning: Meaning,
        error: Option<Error>,
        suspects: &[(usize, usize)],
    ) -> Diagnostic {
        let name = |kernel: usize| &self.manifest.kernels[kernel].name;
        let subject = match suspects {
            [] => "a kernel".into(),
            [(kernel, _)] => format!("the kernel `{}`", name(*kernel)),
            [(kernel, _), ..] => format!("the kernel `{}`, or one launched after it,", name(*kernel)),
        };
        let code = error.map(|error| format!(" (CUDA error {}, {})", error.0, error.texts().0)).unwrap_or_default();
        let mut hints = vec![meaning.cause.to_owned()];
        hints.extend(meaning.is_findable.then(|| "`-Mbounds` or `--sanitize` finds the line".into()));
        if let [_, later @ ..] = suspects
            && !later.is_empty()
        {
            let mut places = later.iter().take(MOST_NAMED).map(|&(kernel, site)| {
                let location = &self.manifest.sites[site].location;
                format!("`{}` at {}:{}", name(kernel), location.file, location.line)
            });
            let more = (later.len() > MOST_NAMED).then(|| format!(", and {} more", later.len() - MOST_NAMED));
            hints.push(format!("the later ones are {}{}", places.join(", "), more.unwrap_or_default()));
            hints.push("`--env CUDA_LAUNCH_BLOCKING=1` tells which it is".into());
        }
        if !self.device().info().emulated && (suspects.is_empty() || !self.manifest.libraries.is_empty()) {
            hints.push("the kernel may be one that a library or CUDA C launched".into());
        }
        let location = suspects.first().map(|&(_, site)| self.manifest.sites[site].location.clone());
        let diagnostic = Diagnostic::new(severity, Code::Runtime, format!("{subject} {}{code}", meaning.deed));
        Diagnostic { location, ..diagnostic }.with_hint(hints.join("\n"))
    }
}
