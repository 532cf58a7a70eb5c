//! NVIDIA's libraries: the real ones on a GPU, and others in their place on the CPU device.
//!
//! Every entry point has the library's own C name and signature, unless its name begins with `cufo_`. Handles are
//! ours and arguments are checked here, so a mistake gets the same answer on both devices.
#![allow(unsafe_code, reason = "stands between the program's pointers and the libraries")]
#![allow(non_snake_case, reason = "the functions have their C names")]

mod cublas;
mod cufft;
mod curand;
mod elements;
mod failure;
mod memory;
mod nvtx;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use self::failure::{Failure, Result};
use crate::device::{Device, Stream};
use crate::state::runtime;

/// Defines C functions that return a library's status, and `table`, which lists them.
macro_rules! functions {
    ($library:ident: $(fn $name:ident($($argument:ident: $ty:ty),* $(,)?) $body:block)*) => {
        $(extern "C" fn $name($($argument: $ty),*) -> i32 {
            let work = || -> $crate::libraries::failure::Result<()> { $body };
            let library = cufo_compiler::Library::$library;
            $crate::libraries::failure::status(library, stringify!($name), $crate::libraries::failure::with_room(library, work))
        })*
        $crate::libraries::list!($($name),*);
    };
}
use functions;

/// Defines `table` from the names of functions.
macro_rules! list {
    ($($name:ident),* $(,)?) => {
        pub fn table() -> Vec<(String, usize)> {
            vec![$((stringify!($name).into(), $name as *const () as usize)),*]
        }
    };
}
use list;

/// The symbols that a program may call, with their addresses.
pub fn table() -> Vec<(String, usize)> {
    [cublas::table(), cufft::table(), curand::table(), nvtx::table()].concat()
}

/// A library's objects, under numbers that are never used twice.
struct Registry<T> {
    last: AtomicUsize,
    live: Mutex<BTreeMap<usize, Arc<Mutex<T>>>>,
}

impl<T> Registry<T> {
    const fn new() -> Self {
        Self { last: AtomicUsize::new(0), live: Mutex::new(BTreeMap::new()) }
    }

    fn add(&self, object: T) -> usize {
        let number = self.last.fetch_add(1, Ordering::Relaxed) + 1;
        self.live.lock().insert(number, Arc::new(Mutex::new(object)));
        number
    }

    fn with<R>(&self, number: usize, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        let object = self.live.lock().get(&number).cloned().ok_or(Failure::Handle)?;
        work(&mut object.lock())
    }

    fn remove(&self, number: usize, destroy: impl FnOnce(&mut T) -> Result<()>) -> Result<()> {
        let object = self.live.lock().remove(&number).ok_or(Failure::Handle)?;
        destroy(&mut object.lock())
    }
}

/// Where an object's work goes.
#[derive(Clone, Copy)]
struct Queue {
    device: usize,
    stream: Stream,
}

impl Queue {
    /// The default stream of the calling thread's device.
    fn current() -> Self {
        Self { device: runtime().current_device(), stream: 0 }
    }

    fn device(self) -> &'static dyn Device {
        &*runtime().devices[self.device]
    }

    /// Makes the device ready for a library's call, and says whether that is a call of the real library.
    fn enter_gpu(self) -> Result<bool> {
        self.device().enter()?;
        Ok(!self.device().info().emulated)
    }

    /// The same device, with the stream that the program knows by `number`.
    fn on_stream(self, number: i64) -> Result<Self> {
        let (device, stream) = runtime().stream(number)?;
        if number != 0 && device != self.device {
            return Err(Failure::Value(format!("the stream is on device {device}, not on device {}", self.device)));
        }
        Ok(Self { stream, ..self })
    }

    fn wait(self) -> Result<()> {
        Ok(runtime().lane_on(self.device, self.stream).finish()?)
    }

    /// Does the CPU device's work, or records it if the stream is being captured.
    fn emulate(self, work: impl Fn() + Send + Sync + 'static) -> Result<()> {
        Ok(self.device().call(self.stream, Arc::new(work))?)
    }
}
