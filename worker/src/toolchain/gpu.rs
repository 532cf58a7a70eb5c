//! The host's GPUs, and which device code they can run.

use std::ffi::c_int;

use cufo_proto::v1::ArtifactKind;
use cufo_runtime::{Managed, report::DeviceInfo};
use libloading::Library;

use super::Version;

pub struct Gpus {
    /// At least one.
    pub devices: Vec<DeviceInfo>,
    /// Their names in `CUDA_VISIBLE_DEVICES`, which hold however few of them a process can open.
    pub uuids: Vec<String>,
    /// The newest CUDA that the driver knows.
    pub driver: Version,
    pub managed: Managed,
}

impl Gpus {
    pub fn probe() -> Result<Self, String> {
        let name = |(device, uuid)| (device, format!("GPU-{}", uuid::Uuid::from_bytes(uuid)));
        let (devices, uuids): (Vec<_>, _) =
            super::granted::only(cufo_runtime::probe_gpus)?.into_iter().map(name).unzip();
        if devices.is_empty() {
            return Err("NVIDIA's driver shows no GPU".into());
        }
        // A misspelt value must not mean the kind of memory that the host forbids.
        let managed = match std::env::var_os("CUFO_MANAGED") {
            None => Managed::Migrating,
            Some(value) if value == "pinned" => Managed::Pinned,
            Some(value) => return Err(format!("CUFO_MANAGED is {value:?}, but can only be `pinned`")),
        };
        Ok(Self {
            devices,
            uuids,
            managed,
            driver: driver_version().ok_or("NVIDIA's driver does not tell its version")?,
        })
    }

    /// The form in which every one of the GPUs can run what this toolkit builds for this target, if any.
    pub fn image(&self, toolkit: Version, target: u32) -> Option<ArtifactKind> {
        let all = |holds: &dyn Fn(u32) -> bool| self.devices.iter().all(|device| holds(device.sm));
        if toolkit.major > self.driver.major || !all(&|sm| target <= sm) {
            None
        } else if all(&|sm| sm / 10 == target / 10) {
            Some(ArtifactKind::Cubin)
        } else {
            // A driver runs cubins from later toolkits of its own major version, but cannot read their PTX.
            (toolkit <= self.driver).then_some(ArtifactKind::Ptx)
        }
    }
}

/// Needs no `cuInit`, and so no GPU.
#[allow(unsafe_code)]
pub fn driver_version() -> Option<Version> {
    let mut version: c_int = 0;
    // SAFETY: this is NVIDIA's driver library, and the type is that of the function in cuda.h.
    let status = unsafe {
        let driver = Library::new("libcuda.so.1").ok()?;
        let status = driver.get::<unsafe extern "C" fn(*mut c_int) -> c_int>("cuDriverGetVersion").ok()?(&mut version);
        // The driver may have threads running, so it stays loaded.
        std::mem::forget(driver);
        status
    };
    (status == 0).then_some(Version { major: version as u32 / 1000, minor: version as u32 % 1000 / 10 })
}

#[cfg(test)]
mod tests {
    use ArtifactKind::{Cubin, Ptx};

    use super::*;

    fn image(sms: &[u32], (major, minor): (u32, u32), target: u32) -> Option<ArtifactKind> {
        let device = |&sm| DeviceInfo { name: String::new(), sm, memory_bytes: 0, emulated: false };
        let gpus = Gpus {
            devices: sms.iter().map(device).collect(),
            uuids: Vec::new(),
            managed: Managed::Pinned,
            driver: Version { major: 12, minor: 6 },
        };
        gpus.image(Version { major, minor }, target)
    }

    #[test]
    fn a_cubin_serves_its_own_generation_and_ptx_the_later_ones() {
        assert_eq!(image(&[86], (12, 6), 86), Some(Cubin));
        assert_eq!(image(&[86], (12, 6), 80), Some(Cubin));
        assert_eq!(image(&[86], (12, 6), 75), Some(Ptx));
        assert_eq!(image(&[86], (12, 6), 89), None);
        assert_eq!(image(&[80, 90], (12, 6), 80), Some(Ptx));
        assert_eq!(image(&[80, 90], (12, 6), 90), None);
    }

    #[test]
    fn an_older_driver_limits_what_a_toolkit_can_run() {
        assert_eq!(image(&[90], (12, 9), 90), Some(Cubin));
        assert_eq!(image(&[90], (12, 9), 80), None);
        assert_eq!(image(&[90], (13, 0), 90), None);
    }
}
