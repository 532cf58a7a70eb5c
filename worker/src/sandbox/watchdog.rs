//! Holds a job's compilers and program to the worker's limits, from outside the sandbox.
//!
//! No `rlimit` can do it: CUDA and the CPU device reserve far more memory than they use, and a limit on a file's size
//! says nothing of their number. Control groups could, but few hosts delegate them.

use std::{
    collections::HashSet,
    fs,
    io::{self, ErrorKind},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use nix::sys::signal::{Signal, killpg};
use tokio::{task::spawn_blocking, time::sleep};

use crate::{folder::entries, process::Footprint};

const PROCESS_PERIOD: Duration = Duration::from_millis(25);
const DISK_PERIOD: Duration = Duration::from_millis(100);
/// Each takes an inode, and time to count.
const MAX_NAMES: u64 = 1_000_000;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub memory_bytes: u64,
    pub disk_bytes: u64,
    pub processes: usize,
}

impl Limits {
    /// With one part in so many of the memory and the disk.
    pub(crate) fn share(self, parts: u64) -> Self {
        Self { memory_bytes: self.memory_bytes / parts, disk_bytes: self.disk_bytes / parts, ..self }
    }

    /// Ends only when the job is over a limit, and says which. Its processes have then been killed.
    pub(crate) async fn watch(self, job: Arc<Footprint>) -> String {
        let (one, other) = (job.clone(), job.clone());
        let excess = tokio::select! {
            // A new process shares its parent's pages for a moment, so one look is not enough.
            excess = until(PROCESS_PERIOD, 2, move || self.check_processes(&one)) => excess,
            excess = until(DISK_PERIOD, 1, move || self.check_disk(&other)) => excess,
        };
        // Each takes its sandbox along.
        job.leaders().into_iter().for_each(|leader| _ = killpg(leader, Signal::SIGKILL));
        excess
    }

    fn check_processes(self, job: &Footprint) -> Option<String> {
        let all = descendants(job, self.processes);
        if all.len() > self.processes {
            return Some(format!("the job started more than the worker's limit of {} processes", self.processes));
        }
        let used: u64 = all.into_iter().filter_map(memory_bytes).sum();
        (used > self.memory_bytes)
            .then(|| format!("the job used more than the worker's limit of {} of memory", ByteSize(self.memory_bytes)))
    }

    pub(crate) fn check_disk(self, job: &Footprint) -> Option<String> {
        match disk_use(&job.folders()) {
            Ok((names, _)) if names > MAX_NAMES => Some(format!("the job made more than {MAX_NAMES} files")),
            Ok((_, bytes)) => {
                (bytes + nameless_bytes(descendants(job, self.processes)) > self.disk_bytes).then(|| self.full_disk())
            }
            Err(error) => Some(format!("the job made a folder whose size the worker cannot measure: {error}")),
        }
    }

    pub(crate) fn full_disk(self) -> String {
        format!("the job used more than the worker's limit of {} of disk", ByteSize(self.disk_bytes))
    }
}

/// Gives what `check` says once it has done so `times` in a row. Checking takes at most a tenth of a core.
async fn until(period: Duration, times: u32, check: impl Fn() -> Option<String> + Clone + Send + 'static) -> String {
    let (mut pause, mut failures) = (period, 0);
    loop {
        sleep(pause).await;
        let began = Instant::now();
        let failure = spawn_blocking(check.clone()).await.unwrap_or_else(|error| Some(error.to_string()));
        (pause, failures) = if failure.is_some() {
            (period, failures + 1)
        } else {
            (period.max(began.elapsed() * 10).min(period * 20), 0)
        };
        if let Some(message) = failure.filter(|_| failures >= times) {
            return message;
        }
    }
}

/// Whether this kernel lists a process's children, without which the watchdog would see nothing.
pub fn can_see() -> bool {
    Path::new(&format!("/proc/self/task/{}/children", std::process::id())).exists()
}

fn children(process: i32) -> Vec<i32> {
    let lists =
        entries(format!("/proc/{process}/task")).filter_map(|task| fs::read_to_string(task.join("children")).ok());
    lists.flat_map(|list| list.split_whitespace().filter_map(|id| id.parse().ok()).collect::<Vec<_>>()).collect()
}

/// It stops looking once it has more than `enough`.
fn descendants(job: &Footprint, enough: usize) -> Vec<i32> {
    let (mut all, mut next): (Vec<_>, _) = (job.leaders().into_iter().map(|leader| leader.as_raw()).collect(), 0);
    while let Some(&process) = all.get(next).filter(|_| all.len() <= enough) {
        all.extend(children(process));
        next += 1;
    }
    all
}

/// The folder and the status of one of its threads. The first may have ended, and then shows no memory and no files.
fn living_thread(process: i32) -> Option<(PathBuf, String)> {
    [PathBuf::from(format!("/proc/{process}"))].into_iter().chain(entries(format!("/proc/{process}/task"))).find_map(
        |thread| {
            // It has the name that the program gave itself, which need not be UTF-8.
            let status = String::from_utf8_lossy(&fs::read(thread.join("status")).ok()?).into_owned();
            status.contains("\nVmRSS:").then_some((thread, status))
        },
    )
}

/// Without the pages of files, which the kernel can take back.
fn memory_bytes(process: i32) -> Option<u64> {
    let (_, status) = living_thread(process)?;
    let kibibytes = |key| {
        let value = status.lines().find_map(|line| line.strip_prefix(key));
        value.and_then(|value| value.split_whitespace().next()?.parse::<u64>().ok()).unwrap_or(0)
    };
    Some(
        1024 * (kibibytes("VmRSS:") + kibibytes("VmSwap:") + kibibytes("VmPTE:")).saturating_sub(kibibytes("RssFile:")),
    )
}

/// The names under some folders, and their bytes. What goes while it is counted is passed over.
fn disk_use(folders: &[PathBuf]) -> io::Result<(u64, u64)> {
    let (mut names, mut bytes) = (0, 0);
    for entry in folders.iter().flat_map(walkdir::WalkDir::new).take(MAX_NAMES as usize + 1) {
        match entry.and_then(|entry| entry.metadata()).map_err(|error| error.into_io_error()) {
            Ok(metadata) => (names, bytes) = (names + 1, bytes + metadata.blocks() * 512),
            Err(Some(error)) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Err(error);
            }
            Err(_) => {}
        }
    }
    Ok((names, bytes))
}

/// Of the open files that have been removed, as Fortran's scratch files are.
fn nameless_bytes(processes: Vec<i32>) -> u64 {
    let open = processes.into_iter().filter_map(living_thread).flat_map(|(thread, _)| entries(thread.join("fd")));
    let nameless = open.filter_map(|path| fs::metadata(path).ok()).filter(|file| file.is_file() && file.nlink() == 0);
    let mut seen = HashSet::new();
    nameless.filter(|file| seen.insert((file.dev(), file.ino()))).map(|file| file.blocks() * 512).sum()
}
