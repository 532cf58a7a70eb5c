//! An NVIDIA GPU, through the driver API.
#![allow(unsafe_code, reason = "calls the CUDA driver")]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::{Arc, OnceLock};

use cudarc::driver::sys;
use cufo_compiler::Manifest;
use parking_lot::Mutex;

use super::{Device, Entry, Geometry, Parameters, Setting, Stream, attribute, kernel_attribute};
use crate::Managed;
use crate::error::{Error, Result};
use crate::report::DeviceInfo;

/// Calls the driver. Its handles and addresses come from itself or from the program.
macro_rules! driver {
    ($function:ident($($argument:expr),*)) => {{
        // SAFETY: the library is present, and each pointer is to a live value of the type it expects.
        match unsafe { cudarc::driver::sys::$function($($argument),*) } {
            cudarc::driver::sys::CUresult::CUDA_SUCCESS => Ok(()),
            code => Err($crate::error::Error(code as i32)),
        }
    }};
}

/// Calls a driver function whose first argument receives its result.
macro_rules! query {
    ($function:ident($($argument:expr),*)) => {{
        let mut result = std::mem::MaybeUninit::zeroed();
        // SAFETY: the results are integers, pointers and enumerations, for which zero is a value.
        driver!($function(result.as_mut_ptr() $(, $argument)*)).map(|()| unsafe { result.assume_init() })
    }};
}

/// One of the driver's enumerations that programs name by number.
trait Numbered: Sized {
    fn numbered(number: impl TryInto<u32>) -> Result<Self>;
}

macro_rules! numbered {
    ($($enumeration:ident: $range:expr),* $(,)?) => {$(
        impl Numbered for sys::$enumeration {
            fn numbered(number: impl TryInto<u32>) -> Result<Self> {
                let number = number.try_into().ok().filter(|number| $range.contains(number));
                // SAFETY: the enumeration has a variant for each number in the range.
                number.map(|number| unsafe { std::mem::transmute::<u32, Self>(number) }).ok_or(Error::INVALID_VALUE)
            }
        }
    )*};
}

numbered! {
    CUdevice_attribute: 1..=attribute::LAST as u32,
    CUdevice_P2PAttribute: 1..=3,
    CUfunc_cache: 0..=3,
    CUfunction_attribute: 0..=kernel_attribute::LAST as u32,
    CUlimit: 0..=6,
    CUmem_advise: 1..=6,
    CUsharedconfig: 0..=2,
}

// These come after the macros that they use.
pub mod early;
mod graphs;
mod memory;
mod streams;

pub struct Gpu {
    device: sys::CUdevice,
    info: DeviceInfo,
    /// A cubin, or PTX, with a NUL after it.
    image: Arc<[u8]>,
    manifest: Arc<Manifest>,
    loaded: OnceLock<Result<Loaded>>,
    managed: Managed,
    /// The size of each managed allocation, by address.
    managed_bytes: Mutex<BTreeMap<usize, usize>>,
}

/// The driver's handles, as integers so that threads can share them.
struct Loaded {
    context: usize,
    module: usize,
    /// By kernel: the tuned and the general form.
    functions: Vec<[usize; 2]>,
}

/// The GPUs that this process can see, each with its UUID, or why there are none. Opens no context.
pub fn probe_gpus() -> std::result::Result<Vec<(DeviceInfo, [u8; 16])>, String> {
    devices().map(|devices| devices.into_iter().map(|(device, info)| (info, uuid_of(device))).collect())
}

/// Opens each GPU, and has it fill some memory.
pub fn try_gpus() -> std::result::Result<(), String> {
    let attempt = |device| {
        let context = query!(cuDevicePrimaryCtxRetain(device))?;
        driver!(cuCtxSetCurrent(context))?;
        let address = query!(cuMemAlloc_v2(1 << 20))?;
        driver!(cuMemsetD8_v2(address, 1, 1 << 20))?;
        driver!(cuCtxSynchronize())
    };
    devices()?.into_iter().enumerate().try_for_each(|(index, (device, info))| {
        attempt(device).map_err(|error: Error| format!("GPU {index} ({}) fails: {error}", info.name))
    })
}

fn uuid_of(device: sys::CUdevice) -> [u8; 16] {
    query!(cuDeviceGetUuid_v2(device)).map_or([0; 16], |uuid| uuid.bytes.map(|byte| byte as u8))
}

fn devices() -> std::result::Result<Vec<(sys::CUdevice, DeviceInfo)>, String> {
    // SAFETY: loading NVIDIA's driver library runs only its own initialisers.
    if !unsafe { sys::is_culib_present() } {
        return Err("NVIDIA's driver is not installed".into());
    }
    let describe = |ordinal| {
        let device = query!(cuDeviceGet(ordinal))?;
        let mut name = [0_u8; 256];
        driver!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into();
        let sm = 10 * read_attribute(device, attribute::MAJOR) + read_attribute(device, attribute::MINOR);
        Ok((
            device,
            DeviceInfo {
                name,
                sm: sm as u32,
                memory_bytes: query!(cuDeviceTotalMem_v2(device))? as u64,
                emulated: false,
            },
        ))
    };
    let all =
        driver!(cuInit(0)).and_then(|()| (0..query!(cuDeviceGetCount())?).map(describe).collect::<Result<Vec<_>>>());
    all.and_then(|all| if all.is_empty() { Err(Error(100)) } else { Ok(all) }).map_err(|error| error.to_string())
}

fn read_attribute(device: sys::CUdevice, attribute: i32) -> i32 {
    let attribute = sys::CUdevice_attribute::numbered(attribute);
    attribute.and_then(|attribute| query!(cuDeviceGetAttribute(attribute, device))).unwrap_or(0)
}

impl Gpu {
    pub fn all(
        mut image: Vec<u8>,
        managed: Managed,
        manifest: &Arc<Manifest>,
    ) -> std::result::Result<Vec<Box<dyn Device>>, String> {
        image.push(0);
        let image: Arc<[u8]> = image.into();
        let gpu = |(device, info)| {
            Box::new(Self {
                device,
                info,
                image: image.clone(),
                manifest: manifest.clone(),
                loaded: OnceLock::new(),
                managed,
                managed_bytes: Mutex::default(),
            }) as _
        };
        Ok(devices()?.into_iter().map(gpu).collect())
    }

    fn load(&self) -> Result<Loaded> {
        let context = query!(cuDevicePrimaryCtxRetain(self.device))?;
        driver!(cuCtxSetCurrent(context))?;
        let module = query!(cuModuleLoadData(self.image.as_ptr().cast()))?;
        // Looking a function up also loads it, which would otherwise count towards its first launch.
        let function = |symbol: &String| {
            let symbol = CString::new(symbol.as_str()).map_err(|_| Error::INVALID_VALUE)?;
            query!(cuModuleGetFunction(module, symbol.as_ptr())).map(|function| function as usize)
        };
        let functions = self.manifest.kernels.iter().map(|kernel| {
            Ok([
                function(&kernel.tuned_symbol)?,
                function(kernel.general_symbol.as_ref().unwrap_or(&kernel.tuned_symbol))?,
            ])
        });
        Ok(Loaded { context: context as usize, module: module as usize, functions: functions.collect::<Result<_>>()? })
    }

    /// Makes this GPU the calling thread's.
    fn loaded(&self) -> Result<&Loaded> {
        let loaded = self.loaded.get_or_init(|| self.load()).as_ref().map_err(|&error| error)?;
        // Asking is quicker than setting. Other code in the process may have changed it.
        if query!(cuCtxGetCurrent())? as usize != loaded.context {
            driver!(cuCtxSetCurrent(loaded.context as _))?;
        }
        Ok(loaded)
    }

    fn function(&self, entry: Entry) -> Result<sys::CUfunction> {
        Ok(self.loaded()?.functions[entry.kernel][usize::from(entry.general)] as _)
    }
}

impl Device for Gpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn attribute(&self, attribute: i32) -> i32 {
        read_attribute(self.device, attribute)
    }

    fn uuid(&self) -> [u8; 16] {
        uuid_of(self.device)
    }

    fn version(&self) -> i32 {
        query!(cuDriverGetVersion()).unwrap_or(0)
    }

    fn enter(&self) -> Result<()> {
        self.loaded().map(drop)
    }

    fn synchronize(&self) -> Result<()> {
        // A GPU that was never used has nothing to wait for.
        if self.loaded.get().is_none() { Ok(()) } else { self.enter().and_then(|()| driver!(cuCtxSynchronize())) }
    }

    fn setting(&self, setting: Setting) -> Result<usize> {
        self.enter()?;
        match setting {
            Setting::Flags => query!(cuCtxGetFlags()).map(|flags| flags as usize),
            Setting::Limit(limit) => query!(cuCtxGetLimit(sys::CUlimit::numbered(limit)?)),
            Setting::Cache => query!(cuCtxGetCacheConfig()).map(|config| config as usize),
            Setting::SharedBanks => query!(cuCtxGetSharedMemConfig()).map(|config| config as usize),
        }
    }

    fn set(&self, setting: Setting, value: usize) -> Result<()> {
        self.enter()?;
        match setting {
            Setting::Flags => driver!(cuDevicePrimaryCtxSetFlags_v2(self.device, value as u32)),
            Setting::Limit(limit) => driver!(cuCtxSetLimit(sys::CUlimit::numbered(limit)?, value)),
            Setting::Cache => driver!(cuCtxSetCacheConfig(sys::CUfunc_cache::numbered(value)?)),
            Setting::SharedBanks => driver!(cuCtxSetSharedMemConfig(sys::CUsharedconfig::numbered(value)?)),
        }
    }

    fn profile(&self, on: bool) -> Result<()> {
        self.enter()?;
        if on { driver!(cuProfilerStart()) } else { driver!(cuProfilerStop()) }
    }

    fn peer_attribute(&self, attribute: u32, peer: usize) -> Result<i32> {
        let (attribute, peer) = (sys::CUdevice_P2PAttribute::numbered(attribute)?, query!(cuDeviceGet(peer as i32))?);
        query!(cuDeviceGetP2PAttribute(attribute, self.device, peer))
    }

    fn set_peer_access(&self, peer: usize, enabled: bool) -> Result<()> {
        let peer = query!(cuDeviceGet(peer as i32)).and_then(|peer| query!(cuDevicePrimaryCtxRetain(peer)))?;
        self.enter()?;
        if enabled { driver!(cuCtxEnablePeerAccess(peer, 0)) } else { driver!(cuCtxDisablePeerAccess(peer)) }
    }

    fn launch(&self, entry: Entry, geometry: Geometry, stream: Stream, parameters: &Parameters) -> Result<()> {
        let (function, Geometry { grid: [x, y, z], block: [i, j, k], shared_bytes }) =
            (self.function(entry)?, geometry);
        let (stream, extra) = (stream as _, std::ptr::null_mut());
        parameters.with_pointers(|pointers| {
            let list = pointers.as_mut_ptr();
            match self.manifest.kernels[entry.kernel].cooperative {
                true => driver!(cuLaunchCooperativeKernel(function, x, y, z, i, j, k, shared_bytes, stream, list)),
                false => driver!(cuLaunchKernel(function, x, y, z, i, j, k, shared_bytes, stream, list, extra)),
            }
        })
    }

    fn resident_blocks(&self, entry: Entry, threads: u32, shared_bytes: u32) -> Result<u32> {
        let function = self.function(entry)?;
        query!(cuOccupancyMaxActiveBlocksPerMultiprocessor(function, threads as i32, shared_bytes as usize))
            .map(|blocks| blocks as u32)
    }

    fn kernel_attribute(&self, entry: Entry, attribute: i32) -> Result<i32> {
        let attribute = sys::CUfunction_attribute::numbered(attribute)?;
        query!(cuFuncGetAttribute(attribute, self.function(entry)?))
    }

    fn set_kernel_attribute(&self, entry: Entry, attribute: i32, value: i32) -> Result<()> {
        let attribute = sys::CUfunction_attribute::numbered(attribute)?;
        driver!(cuFuncSetAttribute(self.function(entry)?, attribute, value))
    }

    fn set_kernel_cache(&self, entry: Entry, preference: u32) -> Result<()> {
        driver!(cuFuncSetCacheConfig(self.function(entry)?, sys::CUfunc_cache::numbered(preference)?))
    }
}
