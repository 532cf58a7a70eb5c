//! The CPU device: an emulator that runs the same CUDA C++, built by g++.
//!
//! All work is done by the time a call returns, unless a graph records it.
#![allow(unsafe_code, reason = "loads the emulated kernels and moves the program's bytes")]

mod arena;
mod attributes;
mod graphs;
mod memory;
mod queues;
mod threads;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use cufo_compiler::Manifest;
use libloading::Library;
use parking_lot::Mutex;

use self::arena::Arena;
use self::attributes::{PLAIN_SHARED_BYTES, RESIDENT_BLOCKS, RESIDENT_THREADS, most_shared_bytes};
use self::queues::{NodeKind, Queues};
use self::threads::{Kernel, Pool};
use super::{Device, Entry, Geometry, Parameters, Setting, Stream, kernel_attribute};
use crate::error::{Result, require};
use crate::faults;
use crate::report::DeviceInfo;

/// The built kernels, which all emulated devices share.
struct Code {
    library: Library,
    manifest: Arc<Manifest>,
    /// By kernel: the tuned and the general form.
    kernels: Vec<[Kernel; 2]>,
    /// Held during a launch, since the library has one copy of the constant data.
    pool: Mutex<Pool>,
}

pub struct Cpu {
    ordinal: usize,
    info: DeviceInfo,
    code: Arc<Code>,
    arena: Arena,
    /// This device's constant data: where it is kept, where the kernels read it, and its size.
    constants: Arc<Mutex<Vec<(usize, usize, usize)>>>,
    /// Of all devices, as a stream may wait for another device's event.
    queues: Arc<Mutex<Queues>>,
    settings: Mutex<BTreeMap<Setting, usize>>,
    /// Those that the program has set.
    kernel_attributes: Mutex<BTreeMap<(Entry, i32), i32>>,
}

impl Cpu {
    pub fn all(
        library: &Path,
        count: usize,
        sm: u32,
        memory_bytes: u64,
        manifest: &Arc<Manifest>,
    ) -> std::result::Result<Vec<Box<dyn Device>>, String> {
        // SAFETY: the library is built from generated code, and has no initialisers.
        let library = unsafe { Library::new(library) }.map_err(|error| crate::runner::cause(&error))?;
        let find = |symbol: &String| {
            // SAFETY: `CUFO_EMULATE` defines each such name with this type.
            let run = unsafe { library.get::<Kernel>(format!("{symbol}_emulated")) };
            run.map(|run| *run).map_err(|error| crate::runner::cause(&error))
        };
        let kernels = manifest.kernels.iter().map(|kernel| {
            Ok([find(&kernel.tuned_symbol)?, find(kernel.general_symbol.as_ref().unwrap_or(&kernel.tuned_symbol))?])
        });
        let kernels = kernels.collect::<std::result::Result<_, String>>()?;
        let code = Arc::new(Code { library, manifest: manifest.clone(), kernels, pool: Mutex::new(Pool::default()) });
        let queues = Arc::default();
        let device = |ordinal| {
            Ok(Box::new(Self {
                ordinal,
                info: DeviceInfo { name: "cufo CPU device".into(), sm, memory_bytes, emulated: true },
                code: code.clone(),
                arena: Arena::new(memory_bytes as usize)
                    .map_err(|error| format!("cannot reserve the CPU device's memory: {error}"))?,
                constants: Arc::default(),
                queues: Arc::clone(&queues),
                settings: Mutex::default(),
                kernel_attributes: Mutex::default(),
            }) as _)
        };
        (0..count).map(device).collect()
    }

    fn most_threads(&self, entry: Entry) -> u32 {
        let kernel = &self.code.manifest.kernels[entry.kernel];
        let built = kernel.built[usize::from(entry.general)];
        built.map(|built| built.most_threads).or(kernel.most_threads).unwrap_or(RESIDENT_THREADS)
    }
}

impl Device for Cpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn attribute(&self, attribute: i32) -> i32 {
        attributes::attribute(attribute, self.info.sm, self.ordinal)
    }

    fn uuid(&self) -> [u8; 16] {
        (self.ordinal as u128 + 1).to_be_bytes()
    }

    fn version(&self) -> i32 {
        13000
    }

    fn enter(&self) -> Result<()> {
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        self.queues.lock().synchronize(self.ordinal)
    }

    fn setting(&self, setting: Setting) -> Result<usize> {
        self.settings.lock().get(&setting).map_or_else(|| attributes::initial(setting), |&value| Ok(value))
    }

    fn set(&self, setting: Setting, value: usize) -> Result<()> {
        attributes::initial(setting)?;
        self.settings.lock().insert(setting, value);
        Ok(())
    }

    fn profile(&self, _on: bool) -> Result<()> {
        Ok(())
    }

    /// Every link gives access and atomics, and all have the same rank.
    fn peer_attribute(&self, attribute: u32, _peer: usize) -> Result<i32> {
        require((1..=3).contains(&attribute)).map(|()| (attribute > 1).into())
    }

    fn set_peer_access(&self, _peer: usize, _enabled: bool) -> Result<()> {
        Ok(())
    }

    fn launch(&self, entry: Entry, geometry: Geometry, stream: Stream, parameters: &Parameters) -> Result<()> {
        require(geometry.block.iter().product::<u32>() <= self.most_threads(entry))?;
        let (code, constants, site) = (self.code.clone(), self.constants.clone(), faults::launching_site());
        let (queues, ordinal) = (self.queues.clone(), self.ordinal);
        let run = move |parameters: &Parameters| {
            let mut pool = code.pool.lock();
            for &(kept, symbol, bytes) in constants.lock().iter() {
                // SAFETY: the symbol is an array of the variable's size, and no kernel is running.
                unsafe { std::ptr::copy_nonoverlapping(kept as *const u8, symbol as *mut u8, bytes) };
            }
            let kernel = code.kernels[entry.kernel][usize::from(entry.general)];
            let described = &code.manifest.kernels[entry.kernel];
            let run = || parameters.with_pointers(|pointers| pool.run(kernel, geometry, pointers, described));
            faults::emulating(entry.kernel, site, run).inspect_err(|&error| queues.lock().note_failure(ordinal, error))
        };
        if self.runs_at_once(stream)? {
            return run(parameters);
        }
        let parameters = parameters.clone();
        self.submit(stream, NodeKind::Kernel, move || run(&parameters))
    }

    fn resident_blocks(&self, entry: Entry, threads: u32, shared_bytes: u32) -> Result<u32> {
        if shared_bytes > self.kernel_attribute(entry, kernel_attribute::MOST_DYNAMIC_SHARED)? as u32 {
            return Ok(0);
        }
        let by_memory = most_shared_bytes(self.info.sm) as u32 / shared_bytes.max(1);
        Ok((RESIDENT_THREADS / threads.next_multiple_of(32)).min(by_memory).min(RESIDENT_BLOCKS))
    }

    /// What only a GPU's compiler can tell, such as the registers, is 0.
    fn kernel_attribute(&self, entry: Entry, attribute: i32) -> Result<i32> {
        Ok(self.kernel_attributes.lock().get(&(entry, attribute)).copied().unwrap_or(match attribute {
            kernel_attribute::MOST_THREADS => self.most_threads(entry) as i32,
            kernel_attribute::PTX_VERSION | kernel_attribute::BINARY_VERSION => self.info.sm as i32,
            kernel_attribute::MOST_DYNAMIC_SHARED => PLAIN_SHARED_BYTES,
            kernel_attribute::CARVEOUT => -1,
            _ => 0,
        }))
    }

    fn set_kernel_attribute(&self, entry: Entry, attribute: i32, value: i32) -> Result<()> {
        require(match attribute {
            kernel_attribute::MOST_DYNAMIC_SHARED => (0..=most_shared_bytes(self.info.sm)).contains(&value),
            kernel_attribute::CARVEOUT => (-1..=100).contains(&value),
            _ => (kernel_attribute::CARVEOUT..=kernel_attribute::LAST).contains(&attribute),
        })?;
        self.kernel_attributes.lock().insert((entry, attribute), value);
        Ok(())
    }

    fn set_kernel_cache(&self, _entry: Entry, _preference: u32) -> Result<()> {
        Ok(())
    }
}
