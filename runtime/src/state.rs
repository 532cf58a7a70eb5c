//! The one runtime of a process, and how it reports what goes wrong.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use cufo_compiler::{Code, Diagnostic, Manifest, Severity};
use parking_lot::{Mutex, RwLock};

use crate::Watch;
use crate::acc::Acc;
use crate::checks::Checks;
use crate::copy::Staging;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::graphs::Graphs;
use crate::handles::Handles;
use crate::launch::Occupancy;
use crate::memory::Memory;
use crate::report::Report;
use crate::streams::Defaults;
use crate::timing::{Clock, Timings};

static RUNTIME: OnceLock<Runtime> = OnceLock::new();
/// The device that each thread begins with.
static FIRST_DEVICE: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static CURRENT_DEVICE: Cell<usize> = Cell::new(FIRST_DEVICE.load(Ordering::Relaxed));
    static LAST_ERROR: Cell<Option<Error>> = const { Cell::new(None) };
}

pub struct Runtime {
    pub manifest: Arc<Manifest>,
    pub devices: Vec<Box<dyn Device>>,
    /// By global: the program's procedure that makes it exist or passes it to a launch.
    pub accessors: Vec<extern "C" fn()>,
    /// OpenMP's number for the calling thread, if the program has OpenMP.
    thread_number: Option<extern "C" fn() -> i32>,
    pub memory: Memory,
    /// By device.
    pub staging: Vec<Mutex<Staging>>,
    pub acc: Acc,
    pub checks: Option<Checks>,
    pub timings: Mutex<Timings>,
    pub watch: Watch,
    /// Only for a timeline.
    pub clock: Option<Clock>,
    /// Whether each launch waits for its kernel, so that a fault has one suspect.
    pub launches_block: bool,
    pub streams: Handles,
    pub defaults: RwLock<Defaults>,
    pub events: Handles,
    pub graphs: Graphs,
    pub occupancy: Occupancy,
    /// Goes up when memory or a setting changes, and so what a launch has worked out may not hold for the next.
    revision: AtomicU64,
    /// Pairs of a device and another whose memory it may use.
    peers: Mutex<BTreeSet<(usize, usize)>>,
    pub reports: Mutex<File>,
    /// By site: why the first launch failed, and how many did, until the program asks for the error.
    refused_launches: Mutex<BTreeMap<usize, (String, u64)>>,
    /// Whether the program has been given the error of a kernel that faulted.
    fault_seen: AtomicBool,
    failed: AtomicBool,
}

/// The runtime, which exists before any code of the program runs.
pub fn runtime() -> &'static Runtime {
    RUNTIME.get().expect("the runner installs the runtime first")
}

impl Report {
    pub(crate) fn line(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("reports are plain data");
        line.push(b'\n');
        line
    }

    /// If nobody listens any more, there is nobody to tell of that either.
    pub(crate) fn send(&self, reports: &mut File) {
        let _ = reports.write_all(&self.line());
    }
}

impl Runtime {
    pub fn install(
        manifest: Arc<Manifest>,
        devices: Vec<Box<dyn Device>>,
        accessors: Vec<extern "C" fn()>,
        thread_number: Option<extern "C" fn() -> i32>,
        watch: Watch,
        reports: File,
    ) -> &'static Self {
        let (devices, checks) = Checks::around(devices, manifest.checking);
        RUNTIME.get_or_init(|| Self {
            checks,
            manifest,
            memory: Memory::new(devices.len()),
            staging: devices.iter().map(|_| Mutex::default()).collect(),
            acc: Acc::new(devices.len()),
            watch,
            clock: watch.timeline.then(|| Clock::new(devices.len())),
            launches_block: std::env::var("CUDA_LAUNCH_BLOCKING").is_ok_and(|value| value == "1"),
            devices,
            thread_number,
            accessors,
            timings: Mutex::default(),
            streams: Handles::default(),
            defaults: RwLock::default(),
            events: Handles::default(),
            graphs: Graphs::default(),
            occupancy: Occupancy::default(),
            revision: AtomicU64::new(0),
            peers: Mutex::default(),
            reports: Mutex::new(reports),
            refused_launches: Mutex::default(),
            fault_seen: AtomicBool::new(false),
            failed: AtomicBool::new(false),
        })
    }

    /// The index of the calling thread's device.
    pub fn current_device(&self) -> usize {
        CURRENT_DEVICE.get()
    }

    pub fn revision(&self) -> u64 {
        self.revision.load(Ordering::Acquire)
    }

    /// To be called after the change.
    pub fn revise(&self) {
        self.revision.fetch_add(1, Ordering::Release);
    }

    pub fn thread_number(&self) -> u32 {
        self.thread_number.map_or(0, |number| number() as u32)
    }

    pub fn first_device(&self) -> usize {
        FIRST_DEVICE.load(Ordering::Relaxed)
    }

    /// Makes a device that of this thread, and of all that come later.
    pub fn start_on(&self, index: usize) -> Result<()> {
        FIRST_DEVICE.store(index, Ordering::Relaxed);
        self.select_device(index)
    }

    pub fn device(&self) -> &dyn Device {
        &*self.devices[self.current_device()]
    }

    /// A device by the program's number for it.
    pub fn numbered(&self, index: i32) -> Result<&dyn Device> {
        let device = usize::try_from(index).ok().and_then(|index| self.devices.get(index));
        device.map(|device| &**device).ok_or(Error::INVALID_DEVICE)
    }

    pub fn select_device(&self, index: usize) -> Result<()> {
        self.devices.get(index).ok_or(Error::INVALID_DEVICE)?.enter()?;
        CURRENT_DEVICE.set(index);
        self.place_constants()
    }

    pub fn set_peer_access(&self, peer: i32, enabled: bool) -> Result<()> {
        let pair = self.numbered(peer).map(|_| (self.current_device(), peer as usize))?;
        let mut peers = self.peers.lock();
        match (enabled, peers.contains(&pair)) {
            _ if pair.0 == pair.1 => return Err(Error::INVALID_DEVICE),
            (true, true) => return Err(Error::PEER_ALREADY_ENABLED),
            (false, false) => return Err(Error::PEER_NOT_ENABLED),
            _ => self.device().set_peer_access(pair.1, enabled)?,
        }
        _ = if enabled { peers.insert(pair) } else { peers.remove(&pair) };
        Ok(())
    }

    /// The devices whose memory the current one may use.
    pub fn peers(&self) -> Vec<usize> {
        self.peers.lock().iter().filter(|(device, _)| *device == self.current_device()).map(|&(_, peer)| peer).collect()
    }

    /// The other devices that may use this one's memory.
    pub fn users_of(&self, index: usize) -> Vec<usize> {
        self.peers.lock().iter().filter(|(_, peer)| *peer == index).map(|&(device, _)| device).collect()
    }

    pub fn report(&self, report: &Report) {
        report.send(&mut self.reports.lock());
    }

    fn diagnostic(&self, severity: Severity, site: usize, message: String) -> Diagnostic {
        Diagnostic::new(severity, Code::Runtime, message).at(self.manifest.sites[site].location.clone())
    }

    /// The code that an API call returns, which is also kept for `cudaGetLastError`.
    pub fn status(&self, result: Result<()>) -> i32 {
        let Err(error) = result else { return 0 };
        if error != Error::NOT_READY {
            LAST_ERROR.set(Some(error));
        }
        self.fault_seen.fetch_or(error.is_kernel_fault(), Ordering::Relaxed);
        error.0
    }

    /// A kernel's fault stays, even when `clear` is asked for.
    pub fn last_error(&self, clear: bool) -> i32 {
        let Some(error) = LAST_ERROR.get() else { return 0 };
        self.refused_launches.lock().clear();
        self.fault_seen.fetch_or(error.is_kernel_fault(), Ordering::Relaxed);
        if clear && !error.is_kernel_fault() {
            LAST_ERROR.set(None);
        }
        error.0
    }

    /// As in CUDA the program goes on, but it is warned at its end if it never asks.
    pub fn refuse_launch(&self, site: usize, error: Error, reason: String) {
        LAST_ERROR.set(Some(error));
        if !error.is_kernel_fault() {
            self.refused_launches.lock().entry(site).or_insert((reason, 0)).1 += 1;
        }
    }

    /// Ends the program with an error at one of its statements.
    pub fn fail(&self, site: usize, message: impl Into<String>) -> ! {
        self.abort(self.diagnostic(Severity::Error, site, message.into()))
    }

    pub fn abort(&self, diagnostic: Diagnostic) -> ! {
        self.failed.store(true, Ordering::Relaxed);
        self.report(&Report::Diagnostic(diagnostic));
        // `exit` lets the Fortran library flush its files.
        std::process::exit(1)
    }

    /// The value of something that a statement cannot do without.
    pub fn check<T>(&self, site: usize, what: &str, result: Result<T>) -> T {
        result.unwrap_or_else(|error| match error.is_kernel_fault() {
            true => self.abort(self.fault(Severity::Error, error)),
            false => self.fail(site, format!("{what} failed: {error}")),
        })
    }

    pub fn warn_of_refusals(&self) {
        for (site, (reason, count)) in std::mem::take(&mut *self.refused_launches.lock()) {
            let what = if count == 1 {
                "this launch did not run".into()
            } else {
                format!("{count} launches here did not run; for the first")
            };
            let warning = self.diagnostic(Severity::Warning, site, format!("{what}: {reason}"));
            self.report(&Report::Diagnostic(
                warning.with_hint("`cudaGetLastError()` after a launch tells whether it started"),
            ));
        }
    }

    pub fn has_seen_fault(&self) -> bool {
        self.fault_seen.load(Ordering::Relaxed)
    }

    /// Whether the program is ending with an error that has been reported.
    pub fn has_failed(&self) -> bool {
        self.failed.load(Ordering::Relaxed)
    }
}
