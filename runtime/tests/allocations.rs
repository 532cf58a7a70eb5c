//! A launch allocates nothing: neither in the runtime, nor in the generated Fortran, nor in gfortran's library.
//!
//! This executable stands in for the runner, with a C allocator that counts.
#![allow(unsafe_code, reason = "stands in front of the C allocator")]

use std::cell::Cell;
use std::ffi::c_void;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use cufo_compiler::{Options, SourceFile};
use cufo_runtime::{DeviceSpec, RunSpec, Watch, support};

const FOLDER: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/allocations");
/// Set in the process that runs the program.
const AS_RUNNER: &str = "CUFO_TEST_RUNNER";

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

macro_rules! counted {
    ($($name:ident = $real:ident($($argument:ident: $ty:ty),*);)*) => {$(
        unsafe extern "C" {
            fn $real($($argument: $ty),*) -> *mut c_void;
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $ty),*) -> *mut c_void {
            ALLOCATIONS.set(ALLOCATIONS.get() + 1);
            // SAFETY: the arguments are the caller's, for the function that it meant.
            unsafe { $real($($argument),*) }
        }
    )*};
}

counted! {
    malloc = __libc_malloc(bytes: usize);
    calloc = __libc_calloc(count: usize, bytes: usize);
    realloc = __libc_realloc(old: *mut c_void, bytes: usize);
}

extern "C" fn allocations() -> u64 {
    ALLOCATIONS.get()
}

fn build(folder: &Path) -> RunSpec {
    let options = Options::parse(&["-acc".into(), "-O0".into()]).unwrap();
    let source = SourceFile { name: "allocations.cuf".into(), contents: include_bytes!("allocations.cuf").into() };
    let outcome = cufo_compiler::translate(&[source], &[], &options);
    let translation = outcome.translation.unwrap_or_else(|| panic!("{:?}", outcome.diagnostics));
    let (emulator, entry_points) = (support::emulator_files(&translation), support::entry_points());
    let host = || translation.modules.iter().chain(&translation.host).chain([&entry_points]);
    for file in host().chain(&emulator).chain([&translation.cuda, &translation.header]) {
        fs::write(folder.join(&file.name), &file.text).unwrap();
    }
    let [mut gxx, mut gfortran] = ["g++", "gfortran"].map(Command::new);
    gxx.args(support::EMULATOR_FLAGS).args([&emulator[0].name, "-o", "kernels.so"]);
    gfortran.args(options.gfortran_flags()).args(host().map(|file| &file.name));
    gfortran.args(support::LINK_FLAGS).args(["-fPIC", "-o", "program.so"]);
    for mut compiler in [gxx, gfortran].map(|mut compiler| compiler.current_dir(folder).spawn().unwrap()) {
        assert!(compiler.wait().unwrap().success());
    }
    RunSpec {
        program: folder.join("program.so"),
        manifest: translation.manifest,
        device: DeviceSpec::Cpu { library: folder.join("kernels.so"), count: 1, sm: 90, memory_bytes: 1 << 30 },
        args: vec!["program".into()],
        watch: Watch { launches: false, transfers: false, timeline: false },
    }
}

#[test]
fn a_launch_allocates_nothing() {
    if std::env::var_os(AS_RUNNER).is_some() {
        let folder = Path::new(FOLDER);
        fs::create_dir_all(folder).unwrap();
        let builder = std::thread::Builder::new().stack_size(cufo_compiler::STACK_BYTES);
        let mut spec = builder.spawn(|| build(folder)).unwrap().join().unwrap();
        spec.args.push((allocations as *const () as usize).to_string());
        cufo_runtime::run(spec, File::create(folder.join("reports")).unwrap());
    }
    let ran = Command::new(std::env::current_exe().unwrap()).arg("--nocapture").env(AS_RUNNER, "1").output().unwrap();
    let [stdout, stderr] = [ran.stdout, ran.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    let counts: Vec<_> = stdout.lines().filter_map(|line| Some(line.split_once("allocations: ")?.1)).collect();
    let expected =
        ["control 100", "chevrons 0", "wide 0", "loop 0", "reduction 0", "intrinsic 0", "queued 0", "construct 0"];
    assert_eq!(counts, expected, "{stderr}");
}
