//! `--use-cuda`. The edits count only on what the manual says of the generated file.

use std::fs;

use regex::Regex;

use crate::{
    programs::{SAXPY_OUTPUT, equip},
    runs::here_and_on_a_server,
    support::{Process, Ran, User},
};

pub const PROGRAM: &str = "module m
    type cell
      real :: u, v
    end type
    real, constant :: table(4)
    contains
    attributes(global) subroutine mix(x, y, c, n)
      real :: x(n), y(n)
      type(cell), value :: c
      integer, value :: n
      y(threadIdx%x) = x(threadIdx%x) * table(1) + c%u
    end subroutine
    end module
    use cudafor
    use m
    real, device :: a(64), b(32)
    real :: x(64), y(32)
    x = [(i, i = 1, 64)]
    a = x
    b = 0
    table = 2
    call mix<<<1, 32>>>(a(1:64:2), b, cell(1, 5), 32)
    if (cudaGetLastError() /= 0) print '(a)', 'not launched'
    x = a
    y = b
    print '(i0, 1x, i0)', int(x(1)), int(y(1))
    end";
const PARAMETERS: &str = "const float* x, float* y, cell c, int n";

/// A user with `m.cuf`, and the CUDA that was kept of it.
fn keeper(user: User) -> (User, String) {
    user.write("m.cuf", PROGRAM).cufo("run m.cuf -Mcuda=keepgpu").exits(0).prints("1 3\n");
    let kept = user.read("m.gpu");
    (user, kept)
}

/// With new entry points for a kernel, after the old ones under other names.
fn rewritten(kept: &str, kernel: &str, parameters: &str, body: &str) -> String {
    let entries = ["tuned", "general"]
        .map(|form| format!("extern \"C\" __global__ void {kernel}_{form}({parameters}) {{\n  {body}\n}}\n"));
    let old = kept.replace(&format!("{kernel}_tuned"), "old_a").replace(&format!("{kernel}_general"), "old_b");
    format!("{old}namespace fortran {{\n{}}}\n", entries.concat())
}

fn line_of(text: &str, words: &str) -> usize {
    text.lines().position(|line| line.contains(words)).unwrap() + 1
}

fn run(user: &User, edited: impl AsRef<[u8]>) -> Ran {
    user.write("my edits/m.cu", edited);
    Process::start(user.command("run m.cuf --use-cuda").arg("my edits/m.cu")).finish()
}

/// As on a machine without NVRTC, where g++ alone sees the file.
fn run_bare(user: &User, edited: &str) -> Ran {
    let mut command = user.write("m.cu", edited).command("run m.cuf --use-cuda m.cu");
    Process::start(command.env("CUFO_HOME", user.path("")).env("CUDA_HOME", user.path(""))).finish()
}

#[track_caller]
fn is_refused(ran: Ran, words: &str) -> Ran {
    assert!(!ran.stderr.contains("bug") && !ran.stderr.contains("/job-"), "{}", ran.stderr);
    ran.exits(126).says(words).prints("")
}

#[test]
fn an_edit_to_the_kept_file_changes_the_output() {
    here_and_on_a_server(|user| {
        user.cufo("build saxpy.cuf --keep out").exits(0);
        let ran = user.cufo("run saxpy.cuf --use-cuda out/saxpy.cu").exits(0).prints(SAXPY_OUTPUT);
        assert_eq!(ran.stderr, "");

        let edited = user.read("out/saxpy.cu").replace("a * x(i)", "3 * x(i)");
        let ran = user.write("out/saxpy.cu", &edited).cufo("run saxpy.cuf --use-cuda out/saxpy.cu --keep out").exits(0);
        assert!(ran.stdout.starts_with("y(n) =  300001.0\n"), "{}", ran.stdout);
        assert_eq!(user.read("out/saxpy.cu"), edited);
        // Too large to go inside the request.
        user.write("large.cu", edited.clone() + &"// padding\n".repeat(120_000));
        assert!(user.cufo("run saxpy.cuf --use-cuda large.cu").exits(0).stdout.starts_with("y(n) =  300001.0\n"));
        let ptx = user.read("out/saxpy.sm_90.ptx");
        let place = Regex::new(&format!(r"\.loc\s+\d+ {} ", line_of(&edited, "3 * x(i)"))).unwrap();
        assert!(ptx.contains("0f40400000") && ptx.contains("\"saxpy.cu\"") && place.is_match(&ptx), "{ptx}");

        user.cufo("build saxpy.cuf --use-cuda out/saxpy.cu --sm 80 --sm 90 --keep again").exits(0);
        assert!(user.read("again/saxpy.cu") == edited && user.read("again/saxpy.sm_80.ptx").contains("0f40400000"));
    });
}

#[test]
fn an_edit_may_synchronize_write_what_was_only_read_and_use_more_of_cuda() {
    let (user, kept) = keeper(User::alone());
    let edit = |parameters, body| rewritten(&kept, "mix", parameters, body);
    let exchange = "extern __shared__ float pool[]; __shared__ float tile[32]; const int i = threadIdx.x;
        tile[i] = __ldg(x + i); __syncthreads(); __syncwarp();
        y[i] = min(__shfl_down_sync(~0u, tile[31 - i], 1), FLT_MAX) + (n < 0 ? pool[0] : 0);";
    let with_header = format!("\u{feff}#include <cfloat>\n{}", edit(PARAMETERS, exchange)).replace('\n', "\r\n");
    assert_eq!(run(&user, with_header).exits(0).prints("1 61\n").stderr, "");
    // `x` is a copy of a strided section, which must now be copied back.
    run(&user, edit("float* __restrict__ x, volatile float* y, const cell c, int n", "x[0] = 7;")).prints("7 0\n");
    run(&user, edit(PARAMETERS, "*(float*)x = 8;")).exits(0).prints("8 0\n");
    let bounded = edit(PARAMETERS, "y[0] = 4;").replace("void mix_", "void __launch_bounds__(64) mix_");
    user.write("m.cu", bounded).cufo("run m.cuf --use-cuda m.cu --report r.json").exits(0).prints("1 4\n");
    assert_eq!(user.json("r.json")["kernels"][0]["resources"][0]["maxBlockThreads"], 64);
}

#[test]
fn what_no_longer_fits_the_fortran_is_refused_by_name() {
    let (user, kept) = keeper(User::alone());
    let edit = |parameters| rewritten(&kept, "mix", parameters, "");
    let unfit = [
        (kept.replace("mix_general", "other"), "lacks `mix_general`, an entry point of the kernel `mix`"),
        (edit("const double* x, float* y, cell c, int n"), "kernel `mix`: its parameter 1 must be `const float* x`"),
        (edit("const float* x, float* y, cell c, float n"), "its parameter 4 must be `int n`"),
        (edit("const float* x, float* y, cell c"), "its parameter 4 must be `int n`"),
        (edit("const float* x, float* y, cell c, int n, int more"), "it has more than 4 parameters"),
        (edit("float* y, const float* x, cell c, int n"), "it has `float* y` where the Fortran passes `x`"),
        (
            kept.replace("table_constant", "other"),
            "lacks `table_constant`, which holds the `constant` variable `table`",
        ),
    ];
    for (edited, words) in &unfit {
        is_refused(run(&user, edited), words);
    }
    for (edited, words) in &unfit[..2] {
        is_refused(run_bare(&user, edited), words);
    }
    is_refused(run(&user, &unfit[1].0), &format!("my edits/m.cu:{}", line_of(&unfit[1].0, "mix_tuned")));
    let mangled = edit(PARAMETERS).replace("extern \"C\" __global__ void mix_tuned", "__global__ void mix_tuned");
    is_refused(run(&user, mangled), "lacks `mix_tuned`");
    is_refused(run(&user, ""), "lacks `mix_tuned`");
    run(&user, edit("const float* from, float* y, cell c, int n")).exits(0).says("where the Fortran passes `x`");

    for (old, new, words) in [
        ("real :: u, v", "real :: v, u", "`cell` no longer fits the derived type"),
        ("real :: u, v", "real :: u\ninteger :: v", "`cell` no longer fits the derived type"),
        ("table(4)", "table(5)", "no longer fits the `constant` variable `table`: it must be `float[5]`"),
        ("real :: x(n), y(n)", "real :: x(:), y(n)", "`mix_tuned` no longer fits the kernel `mix`"),
    ] {
        user.write("m.cuf", PROGRAM.replace(old, new));
        is_refused(run(&user, &kept), words);
    }
    user.write("m.cuf", PROGRAM.replace("real :: u, v", "real :: v, u"));
    is_refused(run_bare(&user, &kept), "`cell` no longer fits the derived type");
}

#[test]
fn a_file_that_was_kept_from_other_fortran_is_not_taken_silently() {
    let source = "program p\ninteger, device :: a(4, 4)\n!$cuf kernel do(2)\ndo j = 1, size(a, 2)\n\
        do i = 1, size(a, 1)\na(i, j) = 1\nend do\nend do\nprint '(i0)', sum(a)\nend";
    let user = User::alone();
    user.write("p.cuf", source).cufo("build p.cuf -gpu=keepgpu").exits(0);
    let run = |source: String| user.write("p.cuf", source).cufo("run p.cuf --use-cuda p.gpu");
    assert_eq!(run(source.replace("end do\nprint", "end do ! new\nk = 1\nprint")).exits(0).prints("16\n").stderr, "");
    run(source.replace("j) = 1", "j) = 2")).exits(0).prints("16\n").says("have changed since this was kept");
    is_refused(run(source.replace("4, 4", "8, 8")), "`p_3_tuned` no longer fits the Fortran, which passes a(1:8,1:8)");
}

#[test]
fn the_example_edits_a_constant_that_also_sizes_an_array() {
    let user = User::alone();
    let mut script = user.program(crate::support::repository().join("examples/edit-cuda"));
    Process::start(script.env("CUFO", env!("CARGO_BIN_EXE_cufo"))).finish().exits(0).prints("sum = 80\nsum = 160\n");
}

#[test]
fn messages_name_the_files_own_lines() {
    let (user, kept) = keeper(User::alone());
    let wrong = rewritten(&kept, "mix", PARAMETERS, "y[0] = absent;");
    let line = line_of(&wrong, "absent");
    is_refused(run(&user, &wrong), &format!("my edits/m.cu:{line}")).says("y[0] = absent;");
    is_refused(run_bare(&user, &wrong), &format!("m.cu:{line}")).says("y[0] = absent;");
    let idle = rewritten(&kept, "mix", PARAMETERS, "int idle;");
    run(&user, idle).exits(0).says("warning").says(&format!("my edits/m.cu:{line}"));

    let failing = format!("#include <cassert>\n{}", rewritten(&kept, "mix", PARAMETERS, "assert(n < 0);"));
    run(&user, &failing).exits(1).says(&format!("m.cu:{}: Assertion `n < 0` failed", line_of(&failing, "n < 0")));

    let open = is_refused(run(&user, kept.clone() + "namespace open {"), "my edits/m.cu");
    assert!(!open.stderr.contains("cufo_checks") && !open.stderr.contains("lacks"), "{}", open.stderr);
    is_refused(run(&user, rewritten(&kept, "mix", PARAMETERS, "asm(\"nonsense;\");")), "NVRTC refused `my edits/m.cu`");
    is_refused(run(&user, rewritten(&kept, "mix", PARAMETERS, "__nanosleep(1);")), "this may work on a GPU");
    is_refused(run(&user, [b"//\n// caf\xe9\n", kept.as_bytes()].concat()), "is not UTF-8 text, from its line 2");
    user.cufo("run m.cuf --use-cuda m.gpu --sanitize").says("`--sanitize` adds nothing to `m.gpu`");
}

#[test]
fn the_file_cannot_include_what_the_sandbox_hides() {
    let (user, kept) = keeper(equip(User::alone()));
    let header = user.write("private.h", "#error the secret\n").path("private.h");
    let ran = is_refused(run(&user, format!("#include \"{}\"\n{kept}", header.display())), "private.h");
    assert!(!ran.stderr.contains("the secret"), "{}", ran.stderr);
}

#[test]
fn linked_code_can_be_edited_even_in_the_folder_of_the_sources() {
    let user = User::alone();
    let interface = "interface
        attributes(device) real function twice(x) bind(C)
        real, value :: x
        end function
        end interface
        contains";
    user.write("src/m.cuf", PROGRAM.replace("contains", interface).replace("+ c%u", "+ twice(c%u)"));
    user.write("src/twice.cu", "extern \"C\" __device__ float twice(float x) { return 2 * x; }");
    user.cufo("run src --keep out").exits(0).prints("1 4\n");
    let edited = format!("// Mine.\n{}", rewritten(&user.read("out/m.cu"), "mix", PARAMETERS, "y[0] = twice(c.v);"));
    user.write("src/mine.cu", edited).cufo("run src --use-cuda src/mine.cu --keep out").exits(0).prints("1 10\n");
    assert!(fs::read(user.path("out/m.sm_90.cubin")).unwrap().windows(5).any(|name| name == b"old_a"));
}

#[test]
fn a_store_that_openacc_would_not_bring_back_gets_a_warning() {
    let user = User::alone();
    let source = "program p\nreal :: x(9) = 1, y(9)\n!$acc parallel loop\ndo i = 1, 9\ny(i) = x(i)\nend do\nend";
    user.write("p.f90", source).cufo("build -acc p.f90 -gpu=keepgpu").exits(0);
    assert_eq!(user.cufo("run -acc p.f90 --use-cuda p.gpu").exits(0).stderr, "");
    user.write("p.gpu", user.read("p.gpu").replace("const float*", "float*"));
    user.cufo("run -acc p.f90 --use-cuda p.gpu").exits(0).says("only reads `x`").says("a `copy` clause");
}

#[test]
fn a_file_that_was_kept_with_checks_keeps_them() {
    let user = User::alone();
    user.write("m.cuf", crate::support::example("mistakes.cuf")).cufo("build m.cuf --sanitize -gpu=keepgpu").exits(0);
    user.cufo("run m.cuf --sanitize --use-cuda m.gpu").exits(0).prints("sum = 100\n");
    user.cufo("run m.cuf --sanitize --use-cuda m.gpu -- bounds").exits(1).says("`c(101)` is out of bounds");
}
