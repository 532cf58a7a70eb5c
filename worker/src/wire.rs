//! Turns the runtime's values into the API's.

use cufo_compiler::Manifest;
use cufo_proto::v1;
use cufo_runtime::report::{Activity, DeviceInfo, Origin, Route, Total};
pub use cufo_sources::wire::{clip, diagnostic, place};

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
