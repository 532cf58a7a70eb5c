//! The host's side of `-Mbounds` and `--sanitize`: what checked kernels are told, and what they tell back.

mod violation;

use std::sync::Arc;

use cufo_compiler::manifest::Checking;
use itertools::Itertools;
use parking_lot::Mutex;

pub use self::violation::Fault;
use self::violation::Violation;
use crate::data::Data;
use crate::device::shadowed::{Allocations, Housekeeping, Shadowed};
use crate::device::{Area, Capture, Device, Rows, Stream};
use crate::error::Result;
use crate::state::Runtime;

/// The header's `cufo::Checks`: the address of the violation, that of the allocations, and their number.
const SYMBOL: &str = "cufo_checks";
const SYMBOL_BYTES: usize = 24;

pub struct Checks {
    /// By device.
    housekeeping: Vec<Housekeeping>,
    /// Only under `--sanitize`.
    allocations: Option<Arc<Mutex<Allocations>>>,
    /// By device. The lock also makes checked launches take turns.
    told: Mutex<Vec<Option<Told>>>,
}

/// What a device's kernels know.
#[derive(Clone, Copy)]
struct Told {
    symbol: usize,
    /// In pinned memory, which outlives a kernel's fault.
    violation: usize,
    /// The address and size of the list of allocations, and the version that is in it.
    list: Option<(usize, usize)>,
    version: Option<u64>,
}

impl Checks {
    /// Gives the devices that the runtime is to use.
    pub fn around(mut devices: Vec<Box<dyn Device>>, checking: Checking) -> (Vec<Box<dyn Device>>, Option<Self>) {
        let allocations = (checking == Checking::Everything).then(Arc::<Mutex<Allocations>>::default);
        if let Some(allocations) = &allocations {
            let shadowed =
                |inner| Shadowed { inner, housekeeping: Housekeeping::default(), allocations: allocations.clone() };
            devices = devices.into_iter().map(|device| Box::new(shadowed(device)) as _).collect();
        }
        let housekeeping = devices.iter().map(|_| Housekeeping::default()).collect();
        let checks = Self { housekeeping, allocations, told: Mutex::new(vec![None; devices.len()]) };
        (devices, (checking != Checking::Nothing).then_some(checks))
    }

    /// The version of the allocations, and if that is not `known`, each as the header's `cufo::Allocation`.
    fn list(&self, device: &dyn Device, known: Option<u64>) -> Option<(u64, Vec<[usize; 3]>)> {
        let Some(allocations) = &self.allocations else { return known.is_none().then(Default::default) };
        let allocations = Some(allocations.lock()).filter(|allocations| Some(allocations.version) != known)?;
        let seen = |(start, end, shadow): (usize, usize, Option<usize>)| {
            let first = device.kernel_address(start);
            [first, first + (end - start), shadow.map_or(0, |shadow| device.kernel_address(shadow))]
        };
        Some((allocations.version, allocations.iter().map(seen).sorted().collect()))
    }

    /// Brings a device up to date. Gives nothing if its code has no checks, as an edited file may not.
    fn tell(&self, device: &dyn Device, index: usize, told: &mut Option<Told>) -> Result<Option<Told>> {
        let send = |address: usize, words: &[usize]| {
            let rows = Rows::linear((address, true), (words.as_ptr() as usize, false), size_of_val(words));
            self.housekeeping[index].run(device, |stream| device.copy(rows, Some(stream)))
        };
        let told = match told {
            Some(told) => told,
            None => {
                let Ok(symbol) = device.constant_named(SYMBOL, SYMBOL_BYTES) else { return Ok(None) };
                let violation = device.allocate_pinned(size_of::<Violation>())?;
                send(violation, &[0])?;
                told.insert(Told { symbol, violation, list: None, version: None })
            }
        };
        if let Some((version, list)) = self.list(device, told.version) {
            let bytes = size_of_val(list.as_slice());
            if self.allocations.is_some() && told.list.is_none_or(|(_, room)| room < bytes) {
                told.list.take().into_iter().for_each(|(address, room)| device.free(address, room));
                let room = (2 * bytes).max(4096);
                told.list = Some((device.allocate(room)?, room));
            }
            told.list.into_iter().try_for_each(|(address, _)| send(address, list.as_flattened()))?;
            let address = told.list.map_or(0, |(address, _)| device.kernel_address(address));
            send(told.symbol, &[told.violation, address, list.len()])?;
            told.version = Some(version);
        }
        Ok(Some(*told))
    }
}

impl Runtime {
    /// Runs `start`, which gives kernels to a stream. If they are checked it waits for them, and a violation ends the
    /// program. `launch` is the kernel and the site, unless it is a graph.
    pub fn checked(
        &self,
        launch: Option<(usize, usize)>,
        stream: Stream,
        start: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Some(checks) = &self.checks else { return start() };
        if stream != 0 && self.device().capture(stream)? != Capture::None {
            return start();
        }
        let (index, mut all) = (self.current_device(), checks.told.lock());
        let Some(told) = checks.tell(self.device(), index, &mut all[index])? else { return start() };
        let ended = start().and_then(|()| self.device().finish_stream(stream, true));
        let bytes = Data::bytes_at(told.violation, size_of::<Violation>()).host_bytes();
        match bytemuck::pod_read_unaligned::<Violation>(&bytes).explain(&self.manifest, launch) {
            Some(diagnostic) => self.abort(diagnostic),
            None => ended,
        }
    }

    /// Says whether device memory has values, where kernels and copies do not show it: a library may have written it.
    pub fn presume(&self, is_written: bool, address: usize, bytes: usize) -> Result<()> {
        let Some(Checks { housekeeping, allocations: Some(allocations), .. }) = &self.checks else { return Ok(()) };
        housekeeping[self.current_device()].mark(self.device(), allocations, Area::linear(address, bytes), is_written)
    }
}
