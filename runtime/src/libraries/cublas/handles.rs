//! cuBLAS's handles and their settings.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::gpu;
use crate::libraries::failure::{Failure, Result, require};
use crate::libraries::memory::{give, on_device};
use crate::libraries::{Queue, Registry, functions};
use crate::state::runtime;

pub static HANDLES: Registry<Handle> = Registry::new();

thread_local! {
    /// By device: the handle behind the calls that name none.
    static IMPLIED: RefCell<BTreeMap<usize, usize>> = const { RefCell::new(BTreeMap::new()) };
}

pub struct Handle {
    pub queue: Queue,
    /// The real library's handle, on a GPU.
    pub native: usize,
    /// The program's number for the stream.
    stream: i64,
    /// As the program set it. Each call goes by where its scalars really are.
    pub device_pointers: bool,
    math: i32,
    atomics: i32,
}

impl Handle {
    /// On a GPU, calls a function of the real library with this handle.
    fn forward(&self, function: &str, arguments: &[usize]) -> Result<()> {
        if self.queue.enter_gpu()? { gpu::call(function, &[&[self.native], arguments].concat()) } else { Ok(()) }
    }
}

fn create() -> Result<usize> {
    let (queue, mut native) = (Queue::current(), 0_usize);
    if queue.enter_gpu()? {
        runtime().empty_pool(queue.device);
        gpu::call("cublasCreate_v2", &[&raw mut native as usize])?;
    }
    Ok(HANDLES.add(Handle { queue, native, stream: 0, device_pointers: false, math: 0, atomics: 0 }))
}

/// The calling thread's own handle for its device, made when it is first needed.
pub fn implied() -> Result<usize> {
    let device = runtime().current_device();
    let known = IMPLIED.with_borrow(|handles| handles.get(&device).copied());
    if let Some(handle) = known.filter(|&handle| HANDLES.with(handle, |_| Ok(())).is_ok()) {
        return Ok(handle);
    }
    create().inspect(|&handle| _ = IMPLIED.with_borrow_mut(|handles| handles.insert(device, handle)))
}

pub extern "C" fn get_handle() -> usize {
    require("cublasGetHandle", implied())
}

fn destroy(handle: usize) -> Result<()> {
    HANDLES.remove(handle, |handle| handle.forward("cublasDestroy_v2", &[]))
}

fn set_stream(handle: usize, stream: i64) -> Result<()> {
    HANDLES.with(handle, |handle| {
        let queue = handle.queue.on_stream(stream)?;
        handle.forward("cublasSetStream_v2", &[queue.stream])?;
        (handle.queue, handle.stream) = (queue, stream);
        Ok(())
    })
}

fn version(handle: usize, variable: *mut i32) -> Result<()> {
    HANDLES.with(handle, |handle| {
        let mut version = 10 * handle.queue.device().version();
        handle.forward("cublasGetVersion_v2", &[&raw mut version as usize])?;
        give("version", variable, version)
    })
}

fn switch(mode: i32) -> Result<bool> {
    matches!(mode, 0 | 1).then_some(mode == 1).ok_or_else(|| Failure::Value(format!("{mode} is not a mode")))
}

functions! { Cublas:
    fn cublasCreate_v2(handle: *mut usize) { give("handle", handle, create()?) }
    fn cublasDestroy_v2(handle: usize) { destroy(handle) }
    fn cublasGetVersion_v2(handle: usize, variable: *mut i32) { version(handle, variable) }
    fn cublasSetStream_v2(handle: usize, stream: i64) { set_stream(handle, stream) }
    fn cublasGetStream_v2(handle: usize, stream: *mut i64) { HANDLES.with(handle, |it| give("stream", stream, it.stream)) }
    fn cublasGetMathMode(handle: usize, mode: *mut i32) { HANDLES.with(handle, |it| give("mode", mode, it.math)) }
    fn cublasGetAtomicsMode(handle: usize, mode: *mut i32) { HANDLES.with(handle, |it| give("mode", mode, it.atomics)) }

    fn cublasGetPointerMode_v2(handle: usize, mode: *mut i32) {
        HANDLES.with(handle, |it| give("mode", mode, it.device_pointers.into()))
    }

    fn cublasSetPointerMode_v2(handle: usize, mode: i32) {
        HANDLES.with(handle, |it| switch(mode).map(|on| it.device_pointers = on))
    }

    fn cublasSetMathMode(handle: usize, mode: i32) {
        HANDLES.with(handle, |it| it.forward("cublasSetMathMode", &[mode as usize]).map(|()| it.math = mode))
    }

    fn cublasSetAtomicsMode(handle: usize, mode: i32) {
        let on = switch(mode)?;
        HANDLES.with(handle, |it| it.forward("cublasSetAtomicsMode", &[on.into()]).map(|()| it.atomics = mode))
    }

    fn cublasSetWorkspace_v2(handle: usize, workspace: usize, bytes: usize) {
        HANDLES.with(handle, |it| it.forward("cublasSetWorkspace_v2", &[on_device("workspace", workspace, bytes)?, bytes]))
    }

    fn cublasInit() { implied().map(drop) }
    fn cublasGetVersion(variable: *mut i32) { version(implied()?, variable) }
    fn cublasSetKernelStream(stream: i64) { set_stream(implied()?, stream) }

    // A legacy call that fails ends the program, so no error is ever pending.
    fn cublasGetError() { Ok(()) }

    fn cublasShutdown() {
        match IMPLIED.with_borrow_mut(|handles| handles.remove(&runtime().current_device())).map(destroy) {
            None | Some(Err(Failure::Handle)) => Ok(()),
            Some(outcome) => outcome,
        }
    }
}
