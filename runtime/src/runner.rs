//! Loads a built program into this process and calls its main.
#![allow(unsafe_code, reason = "loads and calls the Fortran program")]

use std::ffi::{CString, c_char};
use std::fs::File;
use std::sync::Arc;

use cufo_compiler::Manifest;
use cufo_compiler::manifest::Storage;
use libloading::Library;

use crate::device::Device;
use crate::device::cpu::Cpu;
use crate::device::gpu::Gpu;
use crate::report::Report;
use crate::state::{Runtime, runtime};
use crate::support::TABLE_SYMBOL;
use crate::{DeviceSpec, RunSpec, entries};

/// Fortran programs are written for `ulimit -s unlimited`. Untouched pages cost nothing.
const STACK_BYTES: usize = 1 << 30;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

type Main = extern "C" fn(i32, *const *const c_char) -> i32;

struct Loaded {
    devices: Vec<Box<dyn Device>>,
    accessors: Vec<extern "C" fn()>,
    thread_number: Option<extern "C" fn() -> i32>,
    main: Main,
}

/// Runs the program in this process, which ends with the program's status.
/// Each [`Report`] is written to `reports` as a line.
pub fn run(spec: RunSpec, mut reports: File) -> ! {
    let manifest = Arc::new(spec.manifest.clone());
    let Loaded { devices, accessors, thread_number, main } = load(&spec, &manifest).unwrap_or_else(|reason| {
        Report::Failed(reason).send(&mut reports);
        std::process::exit(125)
    });
    let runtime = Runtime::install(manifest, devices, accessors, thread_number, spec.watch, reports);
    runtime.start_reporting();
    // Kernels print through C's standard output, whose lines must keep their place among Fortran's.
    // SAFETY: nothing has used the stream yet, and the C library finds a buffer itself.
    unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
    // SAFETY: `at_exit` may run at any time from here on. Being registered last, it runs before the driver's own.
    unsafe { libc::atexit(at_exit) };
    let program = move || {
        runtime.report(&Report::Started(runtime.device().info().clone()));
        if runtime.manifest.openacc {
            runtime.choose_first_device();
        }
        let globals = runtime.manifest.globals.iter().zip(&runtime.accessors);
        globals.filter(|(global, _)| global.storage != Storage::Dynamic).for_each(|(_, create)| create());
        let args: Vec<_> = spec.args.into_iter().map(|arg| CString::new(arg).unwrap_or_default()).collect();
        let pointers: Vec<_> = args.iter().map(|arg| arg.as_ptr()).chain([std::ptr::null()]).collect();
        std::process::exit(main(args.len() as i32, pointers.as_ptr()))
    };
    match std::thread::Builder::new().stack_size(STACK_BYTES).spawn(program) {
        Ok(thread) => drop(thread.join()),
        Err(error) => runtime.report(&Report::Failed(format!("cannot make the program's thread: {error}"))),
    }
    std::process::exit(125)
}

/// `stop` never returns to the runner, so this is where every orderly end passes.
extern "C" fn at_exit() {
    if runtime().finish() {
        // SAFETY: glibc lets a handler call `exit`; it goes on with the others under the new status.
        unsafe { libc::exit(1) }
    }
}

/// The loader's own words, which `libloading` keeps as the source of its error.
pub(crate) fn cause(error: &libloading::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}

fn load(spec: &RunSpec, manifest: &Arc<Manifest>) -> Result<Loaded, String> {
    let devices = match &spec.device {
        DeviceSpec::Gpu { image, managed } => Gpu::all(
            std::fs::read(image).map_err(|error| format!("cannot read the device code: {error}"))?,
            *managed,
            manifest,
        )?,
        DeviceSpec::Cpu { library, count, sm, memory_bytes } => {
            Cpu::all(library, *count, *sm, *memory_bytes, manifest)?
        }
    };
    devices
        .first()
        .ok_or("the job has no device")?
        .enter()
        .map_err(|error| format!("cannot load the kernels on the GPU: {error}"))?;
    let linked = || -> Result<_, libloading::Error> {
        // SAFETY: running the program is what this process is for. The symbols have these types by
        // the way the program was built, and the table has a slot for each entry point.
        unsafe {
            let library = Box::leak(Box::new(Library::new(&spec.program)?));
            let table = *library.get::<*mut usize>(TABLE_SYMBOL)?;
            entries::table().into_iter().enumerate().for_each(|(slot, (_, address))| table.add(slot).write(address));
            let accessors =
                manifest.globals.iter().map(|global| library.get(global.accessor.as_str()).map(|accessor| *accessor));
            let thread_number = library.get("omp_get_thread_num").ok().map(|function| *function);
            Ok((accessors.collect::<Result<_, _>>()?, thread_number, *library.get::<Main>("main")?))
        }
    };
    let (accessors, thread_number, main) =
        linked().map_err(|error| format!("cannot load the program: {}", cause(&error)))?;
    Ok(Loaded { devices, accessors, thread_number, main })
}
