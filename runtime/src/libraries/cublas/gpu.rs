//! The real cuBLAS.

use std::sync::LazyLock;

use cudarc::cublas::sys;
use cufo_compiler::Library;
use cufo_compiler::blas::Form;
use libffi::middle::{CodePtr, Type};

use super::call::{Call, Staged};
use super::handles::Handle;
use super::system::call_with;
use crate::device::{Capture, Rows};
use crate::libraries::Queue;
use crate::libraries::failure::{Result, absent, checked, stop, with_room};
use crate::libraries::memory::{on_device, on_host};
use crate::state::runtime;

/// cudarc looks for no version later than that of the driver API it was built for, so CUDA 13's is opened here.
static LIBRARY: LazyLock<Option<&libloading::Library>> = LazyLock::new(|| {
    // SAFETY: loading NVIDIA's library runs only its own initialisers.
    unsafe {
        let newest = libloading::Library::new("libcublas.so.13").ok().filter(|_| runtime().device().version() >= 13000);
        newest.map(|library| &*Box::leak(Box::new(library))).or_else(|| sys::is_culib_present().then(|| sys::culib()))
    }
});

/// Calls a function whose arguments are all integers and addresses. It goes by name and not through cudarc's typed
/// wrappers, because the table chooses it at run time.
pub fn call(name: &str, arguments: &[usize]) -> Result<()> {
    let library = LIBRARY.unwrap_or_else(|| absent(Library::Cublas));
    // SAFETY: only the symbol's address is taken.
    let function = unsafe { library.get::<*mut std::ffi::c_void>(name) };
    let function = function.unwrap_or_else(|_| stop(format!("this worker's libcublas has no `{name}`")));
    // SAFETY: the callers pass what the function declares.
    checked(unsafe { call_with(CodePtr(*function), arguments, Type::i32()) })
}

pub fn run(handle: &Handle, mut call: Call) -> Result<()> {
    // With several devices, a list may hold addresses that only stand for each one's copy of static data. Looking
    // at it means waiting for the stream, so that is done for no other reason, and never during a capture.
    let Queue { stream, .. } = handle.queue;
    let must_resolve = runtime().devices.len() > 1 && handle.queue.device().capture(stream)? == Capture::None;
    let mut lists = Vec::new();
    for (index, _, array) in call.arrays().filter(|(.., array)| array.listed && must_resolve) {
        if call.batch() == 0 || call.member_bytes(index, array)? == 0 {
            continue;
        }
        let (mut list, bytes) = (vec![0_usize; call.batch()], call.batch() * size_of::<usize>());
        copy(handle.queue, (list.as_mut_ptr() as usize, false), (call.values[index] as usize, true), bytes)?;
        if call.resolve_list(index, array, &mut list)? {
            let resolved = Scratch(runtime().allocate(bytes)?);
            copy(handle.queue, (resolved.0, true), (list.as_ptr() as usize, false), bytes)?;
            call.values[index] = resolved.0 as i64;
            lists.push(resolved);
        }
    }
    with_scalars(handle, call)?;
    if lists.is_empty() { Ok(()) } else { handle.queue.wait() }
}

/// cuBLAS wants all scalars in one memory. Unless they are all on the device, it gets copies on the host.
fn with_scalars(handle: &Handle, mut call: Call) -> Result<()> {
    let (mut scalars, mut shared) = (Vec::new(), false);
    for scalar in call.scalars() {
        let address = call.values[scalar.index] as usize;
        let reached = match scalar.name {
            // The one scalar that has no pointer mode.
            "info" => on_host("info", address).map(|_| false)?,
            _ => runtime().reach(address)?.is_some(),
        };
        shared |= reached && scalar.written && runtime().place(address)?.is_none();
        let address = if reached { on_device(scalar.name, address, scalar.bytes)? } else { address };
        call.values[scalar.index] = address as i64;
        scalars.push((scalar, (address, reached), Staged::default()));
    }
    if scalars.iter().all(|(_, (_, reached), _)| *reached) {
        forward(handle, &call, true)?;
        // The host may read a managed result at once, unless it has asked not to wait.
        return if shared && !handle.device_pointers { handle.queue.wait() } else { Ok(()) };
    }
    for (scalar, place, staged) in &mut scalars {
        call.values[scalar.index] = &raw mut *staged as i64;
        copy(handle.queue, (&raw mut *staged as usize, false), *place, scalar.bytes)?;
    }
    forward(handle, &call, false)?;
    let mut results = scalars.iter().filter(|(scalar, ..)| scalar.written);
    results.try_for_each(|(scalar, place, staged)| {
        copy(handle.queue, *place, (&raw const *staged as usize, false), scalar.bytes)
    })
}

fn forward(handle: &Handle, checked: &Call, device_pointers: bool) -> Result<()> {
    call("cublasSetPointerMode_v2", &[handle.native, device_pointers.into()])?;
    let arguments: Vec<_> =
        [handle.native].into_iter().chain(checked.values.iter().map(|&value| value as usize)).collect();
    with_room(Library::Cublas, || call(&checked.routine.symbol(Form::Handle), &arguments))
}

/// Each side is an address and whether it is on the device. The copy follows the queue's work, and is done on return.
fn copy(queue: Queue, to: (usize, bool), from: (usize, bool), bytes: usize) -> Result<()> {
    if to.1 || from.1 {
        queue.device().copy(Rows::linear(to, from, bytes), Some(queue.stream))?;
        return queue.wait();
    }
    // SAFETY: one side is a scalar argument of this size, and the other our own room for it.
    unsafe { std::ptr::copy_nonoverlapping(from.0 as *const u8, to.0 as *mut u8, bytes) };
    Ok(())
}

/// A device allocation that lasts for one call.
struct Scratch(usize);

impl Drop for Scratch {
    fn drop(&mut self) {
        runtime().free(self.0);
    }
}
