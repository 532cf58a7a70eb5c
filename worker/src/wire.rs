//! Turns the compiler's and the runtime's values into the API's.

use cufo_compiler::{Diagnostic, Location, Manifest, Severity, SourceFile};
use cufo_proto::v1;
use cufo_runtime::report::{DeviceInfo, Direction, Timings};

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
pub fn timings(timings: &Timings, manifest: &Manifest) -> Option<v1::Timings> {
    let launch_sites = timings.launches.iter().map(|launch| {
        let site = manifest.sites.get(launch.site)?;
        Some(v1::LaunchSite {
            kernel: manifest.kernels.get(launch.kernel)?.name.clone(),
            procedure: site.procedure.clone(),
            location: Some(place(&site.location)),
            launches: launch.launches,
            general_launches: launch.general_launches,
            timed_launches: launch.timed_launches,
            grid: launch.grid.into(),
            block: launch.block.into(),
            total_seconds: seconds(launch.total_ns),
            min_seconds: seconds(launch.min_ns),
            max_seconds: seconds(launch.max_ns),
            thread: launch.caller.thread,
            device: launch.caller.device,
            ..v1::LaunchSite::default()
        })
    });
    let transfer_sites = timings.transfers.iter().map(|transfer| {
        let site = manifest.sites.get(transfer.site)?;
        let direction = match transfer.direction {
            Direction::ToDevice => v1::Direction::ToDevice,
            Direction::ToHost => v1::Direction::ToHost,
        };
        Some(v1::TransferSite {
            procedure: site.procedure.clone(),
            location: Some(place(&site.location)),
            direction: direction.into(),
            transfers: transfer.transfers,
            bytes: transfer.bytes,
            total_seconds: seconds(transfer.total_ns),
            thread: transfer.caller.thread,
            device: transfer.caller.device,
            timed_bytes: transfer.bytes,
        })
    });
    Some(v1::Timings {
        launch_sites: launch_sites.collect::<Option<_>>()?,
        transfer_sites: transfer_sites.collect::<Option<_>>()?,
    })
}
