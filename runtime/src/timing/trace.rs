//! The lines of `--notify`.
#![allow(unsafe_code, reason = "waits on the sandbox's pipes")]

use std::io::Write;

use itertools::Itertools;

use super::{Detail, Work};
use crate::report::{Activity, Caller, Origin, Route, Track};
use crate::state::Runtime;

/// Waits until the worker has read all that is in a pipe. For a trace it makes them so small that only an empty one
/// has room.
fn await_reader(fd: i32) {
    // SAFETY: the list has one live entry. Whatever the outcome, only the order of lines depends on it.
    unsafe { libc::poll(&mut libc::pollfd { fd, events: libc::POLLOUT, revents: 0 }, 1, -1) };
}

/// Without the ones at its end.
fn size(sizes: [u32; 3]) -> String {
    sizes[..=sizes.iter().rposition(|&size| size != 1).unwrap_or(0)].iter().join("x")
}

impl Runtime {
    /// The line comes before the work, so the last one before a crash names what was under way.
    pub(super) fn trace(&self, work: &Work, caller: Caller, track: Track) {
        if !self.watch.traces() {
            return;
        }
        let mut text = String::new();
        work.each(&mut |work| {
            if let Some(line) = self.line(work, caller, track) {
                text.extend([&line.replace(char::is_control, "\u{fffd}"), "\n"]);
            }
        });
        if !text.is_empty() {
            await_reader(libc::STDOUT_FILENO);
            // A program may close its standard error.
            let _ = std::io::stderr().write_all(text.as_bytes());
            await_reader(libc::STDERR_FILENO);
        }
    }

    fn line(&self, work: &Work, caller: Caller, track: Track) -> Option<String> {
        let (what, details) = match (work.activity, &work.detail) {
            (Activity::Kernel { kernel, .. }, Detail::Launch { geometry, .. }) if self.watch.launches => {
                let (grid, block, name) =
                    (size(geometry.grid), size(geometry.block), &self.manifest.kernels[kernel].name);
                let shared = (geometry.shared_bytes > 0).then(|| format!(" sharedbytes={}", geometry.shared_bytes));
                (
                    "launch CUDA kernel",
                    format!(" grid={grid} block={block}{} kernel={name}", shared.unwrap_or_default()),
                )
            }
            (Activity::Graph(_), _) if self.watch.launches => ("launch CUDA graph", String::new()),
            (Activity::Transfer(_, route), Detail::Transfer { bytes, variable }) if self.watch.transfers => {
                let what = match route {
                    Route::ToDevice => "upload CUDA data",
                    Route::ToHost => "download CUDA data",
                    Route::DeviceToDevice => "copy CUDA data",
                };
                let variable = if variable.is_empty() { String::new() } else { format!(" variable={variable}") };
                (what, format!("{variable} bytes={bytes}"))
            }
            _ => return None,
        };
        let origin = match work.activity.origin() {
            Origin::Site(site) => {
                let site = &self.manifest.sites[site];
                format!("file={} function={} line={}", site.location.file, site.procedure, site.location.line)
            }
            Origin::Call(call) => format!("function={}", call.name()),
        };
        Some(format!(
            "{what} {origin} device={}{details} thread={} stream={}",
            track.device, caller.thread, track.stream
        ))
    }
}
