//! Turns the compiler's and the runtime's values into the API's.

use cufo_compiler::{Diagnostic, Location, Manifest, Severity, SourceFile};
use cufo_proto::v1;
use cufo_runtime::report::{Activity, DeviceInfo, Origin, Route, Total};

/// The most of any one text that goes into an event.
const MAX_TEXT_BYTES: usize = 16 << 10;

pub fn clip(mut text: String) -> String {
    if text.len() > MAX_TEXT_BYTES {
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        text.push('…');
    }
    text
}

pub fn source_files(files: &[v1::File]) -> Vec<SourceFile> {
    let contents = |file: &v1::File| match &file.body {
        Some(v1::file::Body::Contents(contents)) => contents.to_vec(),
        _ => Vec::new(),
    };
    files.iter().map(|file| SourceFile { name: file.name.clone(), contents: contents(file) }).collect()
}

pub fn diagnostic(diagnostic: Diagnostic) -> v1::Diagnostic {
    let severity = match diagnostic.severity {
        Severity::Error => v1::Severity::Error,
        Severity::Warning => v1::Severity::Warning,
        Severity::Note => v1::Severity::Note,
    };
    v1::Diagnostic {
        severity: severity.into(),
        code: diagnostic.code.as_str().into(),
        message: clip(diagnostic.message),
        location: diagnostic
            .location
            .map(|at| v1::Location { source_line: clip(at.source_line.clone()), ..place(&at) }),
        hint: clip(diagnostic.hint.unwrap_or_default()),
    }
}

/// A location without the text of its line.
pub fn place(at: &Location) -> v1::Location {
    let (line, column, length) = (at.line, at.column, at.length);
    v1::Location { file: clip(at.file.clone()), line, column, length, source_line: String::new() }
}

pub fn device(info: DeviceInfo) -> v1::Device {
    v1::Device { name: clip(info.name), sm: info.sm, memory_bytes: info.memory_bytes, emulated: info.emulated }
}

pub fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

/// Nothing if an index is not the manifest's: the program can write whatever it likes.
pub fn activity(activity: Activity, manifest: &Manifest) -> Option<v1::Activity> {
    let (procedure, location) = match activity.origin() {
        Origin::Site(site) => {
            manifest.sites.get(site).map(|site| (site.procedure.clone(), Some(place(&site.location))))?
        }
        Origin::Call(call) => (call.name().into(), None),
    };
    let (kernel, direction) = match activity {
        Activity::Kernel { kernel, .. } => (manifest.kernels.get(kernel)?.name.as_str(), v1::Direction::Unspecified),
        Activity::Graph(_) => ("(graph)", v1::Direction::Unspecified),
        Activity::Transfer(_, Route::ToDevice) => ("", v1::Direction::ToDevice),
        Activity::Transfer(_, Route::ToHost) => ("", v1::Direction::ToHost),
        Activity::Transfer(_, Route::DeviceToDevice) => ("", v1::Direction::DeviceToDevice),
    };
    Some(v1::Activity { kernel: kernel.into(), direction: direction.into(), procedure, location })
}

pub fn timings(totals: &[&Total], manifest: &Manifest) -> v1::Timings {
    let mut timings = v1::Timings::default();
    for &&Total { caller, activity: done, count, bytes, general, grid, block, shared_bytes, shapes_vary, ref times } in
        totals
    {
        let Some(v1::Activity { kernel, direction, procedure, location }) = activity(done, manifest) else { continue };
        let sizes = |sizes: [u32; 3]| if let Activity::Kernel { .. } = done { sizes.into() } else { Vec::new() };
        match done {
            Activity::Kernel { .. } | Activity::Graph(_) => timings.launch_sites.push(v1::LaunchSite {
                kernel,
                procedure,
                location,
                launches: count,
                general_launches: general,
                timed_launches: times.count,
                estimated_launches: times.estimated,
                grid: sizes(grid),
                block: sizes(block),
                total_seconds: seconds(times.whole_ns()),
                min_seconds: seconds(times.min_ns),
                max_seconds: seconds(times.max_ns),
                thread: caller.thread,
                device: caller.device,
                shared_bytes,
                shapes_vary,
                occupancy: None,
            }),
            Activity::Transfer(..) => timings.transfer_sites.push(v1::TransferSite {
                procedure,
                location,
                direction,
                transfers: count,
                bytes,
                total_seconds: seconds(times.total_ns),
                thread: caller.thread,
                device: caller.device,
                timed_bytes: times.bytes,
            }),
        }
    }
    timings
}
