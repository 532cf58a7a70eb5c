//! Which device a thread's constructs go to.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use super::At;
use super::table::Life;
use crate::state::Runtime;

// The module's types of device.
const DEFAULT: i64 = 1;
pub const HOST: i64 = 2;
const NOT_HOST: i64 = 3;
pub const NVIDIA: i64 = 4;
pub const CURRENT: i64 = 10;

/// What `ACC_DEVICE_TYPE` says, or else the flags.
static STARTS_ON_HOST: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_HOST_CHOSEN: Cell<bool> = Cell::new(STARTS_ON_HOST.load(Ordering::Relaxed));
}

impl Runtime {
    /// Obeys `ACC_DEVICE_TYPE` and `ACC_DEVICE_NUM`.
    pub fn choose_first_device(&self) {
        let variable = |name| std::env::var(name).unwrap_or_default().trim().to_ascii_lowercase();
        match variable("ACC_DEVICE_TYPE").trim_start_matches("acc_device_") {
            "" | "default" => STARTS_ON_HOST.store(self.manifest.openacc_on_host, Ordering::Relaxed),
            "nvidia" | "gpu" | "not_host" => {}
            "host" | "multicore" => STARTS_ON_HOST.store(true, Ordering::Relaxed),
            other => self.refuse(
                None,
                format!("ACC_DEVICE_TYPE is `{}`, but must be `nvidia` or `host`", other.escape_debug()),
                None,
            ),
        }
        match variable("ACC_DEVICE_NUM").as_str() {
            "" => {}
            text => match text.parse().ok().filter(|&number: &usize| number < self.devices.len()) {
                Some(number) => self.ensure(None, "opening the device", self.start_on(number)),
                None => self.no_such_device(None, &format!("`{}`, which ACC_DEVICE_NUM names", text.escape_debug())),
            },
        }
    }

    fn no_such_device(&self, site: Option<usize>, number: &str) -> ! {
        let message =
            format!("there is no device {number}: the job's are numbered from 0 to {}", self.devices.len() - 1);
        self.refuse(site, message, Some("--gpus N asks for more"))
    }

    pub fn is_host_chosen(&self) -> bool {
        IS_HOST_CHOSEN.get()
    }

    /// `HOST`, `NVIDIA`, or `None` for a type of which there is no device.
    pub fn device_type(&self, kind: i64) -> Option<i64> {
        match kind {
            HOST => Some(HOST),
            NVIDIA | NOT_HOST => Some(NVIDIA),
            DEFAULT => Some(if STARTS_ON_HOST.load(Ordering::Relaxed) { HOST } else { NVIDIA }),
            // Setting a number for no type sets it for all.
            CURRENT | 0 => Some(if self.is_host_chosen() { HOST } else { NVIDIA }),
            _ => None,
        }
    }

    /// The index of the GPU that is meant, or `None` for the host.
    pub fn named_device(&self, site: Option<usize>, kind: i64, number: Option<i64>) -> Option<usize> {
        match (self.device_type(kind), number) {
            (None, _) => self.refuse(
                site,
                format!("there is no device of type {kind}"),
                Some("use `acc_device_nvidia` or `acc_device_host`"),
            ),
            (Some(HOST), _) => None,
            (_, None) => Some(self.current_device()),
            (_, Some(..0)) => Some(self.first_device()),
            (_, Some(number)) if (number as usize) < self.devices.len() => Some(number as usize),
            (_, Some(number)) => self.no_such_device(site, &number.to_string()),
        }
    }

    pub fn choose_device(&self, site: Option<usize>, kind: i64, number: Option<i64>) {
        let device = self.named_device(site, kind, number);
        IS_HOST_CHOSEN.set(device.is_none());
        device.into_iter().for_each(|device| self.ensure(site, "opening the device", self.select_device(device)));
    }

    pub fn open_device(&self, site: Option<usize>, kind: i64, number: Option<i64>) {
        if let Some(device) = self.named_device(site, kind, number) {
            self.ensure(site, "opening the device", self.devices[device].enter());
        }
    }

    /// Waits for a device, or for all of a type, and frees the data that directives have put there.
    pub fn shut_down(&self, site: Option<usize>, kind: i64, number: Option<i64>) {
        let Some(named) = self.named_device(site, kind, number) else { return };
        for device in (0..self.devices.len()).filter(|&device| number.is_none() || device == named) {
            self.ensure(site, "waiting for the device", self.synchronize(device));
            let table = &mut *self.acc.tables[device].lock();
            let starts: Vec<_> = table
                .all()
                .filter(|it| it.life != Life::Declared && it.structured == 0)
                .map(|it| it.host.start)
                .collect();
            starts.into_iter().for_each(|start| self.remove(table, At { site, device, stream: 0 }, start));
            self.empty_pool(device);
        }
    }
}
