//! `cufo fc`, under the real make and ar.

use std::fs;

use crate::support::{Process, Ran, User, example};

fn sh(user: &User, script: &str) -> Ran {
    let mut sh = user.program("sh");
    // These tests may themselves run under make.
    sh.env_remove("MAKEFLAGS").env("CUFO", env!("CARGO_BIN_EXE_cufo")).args(["-ec", script]);
    Process::start(&mut sh).finish()
}

const MAKEFILE: &str = "\
program: main.o kernel.o old.o twice.o thrice.o clock.o nothing.o lib/libmath.a
\t$(FC) -cuda -o $@ $(filter %.o,$^) -Llib -lmath -lm
lib/libmath.a:
\t$(MAKE) -C lib
main.o: main.CUF lib/libmath.a
\t$(FC) -O1 -DN=1 -I lib/mod -c $<
old.o: old.f90
\t$(FC) -Mfixed -c $<
twice.o thrice.o: scale.F90
\t$(FC) -c -o $@ $< -DNAME=$(basename $@) $(if $(filter twice.o,$@),-cuda)
clock.o: clock.c
\t$(FC) -std=c99 -Wall -DTICKS=7 -c $<
%.o: %.cuf
\t$(FC) -c $<
%.o: %.F90
\t$(FC) -c $<
";

const LIBRARY: &str = "\
libmath.a: kinds.o sums.o unused.o
\tar rcs $@ sums.o unused.o
%.o: %.F90
\t$(FC) -DN=20 -module mod -c $<
";

const MAIN: &str = "use sums
    interface
      attributes(global) subroutine fill(a)
        integer :: a(4)
      end subroutine
      integer function ticks() bind(C)
      end function
    end interface
    integer, external :: old, twice, thrice
    integer, device :: a_d(4)
    integer :: a(4)
    character(20) :: word
#ifdef TICKS
#error the macros of C have leaked
#endif
    call fill<<<1, 4>>>(a_d)
    a = a_d
    call get_command_argument(1, word)
    read *, k
    print '(*(g0, :, 1x))', N, total(a), old(), twice(), thrice(), ticks(), k, trim(word)
    stop 3
    end\n";

#[test]
fn a_makefile_builds_a_program_whose_sources_keep_their_own_flags() {
    let user = User::alone();
    user.write("Makefile", MAKEFILE).write("lib/Makefile", LIBRARY).write("main.CUF", MAIN);
    user.write("kernel.cuf", "attributes(global) subroutine fill(a)\ninteger :: a(4)\na(threadIdx%x) = 100\nend\n");
    user.write("old.f90", "C     Fixed form.\n      INTEGER FUNCTION OLD()\n      OLD = 7\n     &7\n      END\n");
    user.write(
        "scale.F90",
        "integer function NAME()\nNAME = 3\n!@cuf NAME = 1\n#ifdef _CUDA\nNAME = NAME * 2\n#endif\nend\n",
    );
    user.write("clock.c", "int ticks(void) { return TICKS; }\n").write("nothing.F90", "#ifdef MPI\nuse mpi\n#endif\n");
    // Only its `.mod` is used.
    user.write("lib/kinds.F90", "module kinds\ninclude 'base.inc'\nend\n");
    user.write("lib/base.inc", "integer, parameter :: base = 3\n");
    let sums = "module sums\nuse kinds\ncontains\ninteger function total(a)\ninteger a(:)\ntotal = sum(a) + N + base\nend\nend\n";
    user.write("lib/sums.F90", sums).write("lib/unused.F90", "subroutine unused\ncall nowhere\nend\n");

    assert_eq!(sh(&user, r#"make -s FC="$CUFO fc""#).exits(0).stderr, "");
    sh(&user, "make -q && test -f lib/mod/sums.mod").exits(0);
    // Like any program, it needs no sources, and can be moved.
    let run = r#"mkdir 'else where' && mv program else*/ && rm -r lib *.CUF *.o && echo 9 | else*/program '-a  *'"#;
    sh(&user, run).exits(3).prints("1 423 77 2 3 7 9 -a  *\n");
}

#[test]
fn a_folder_of_links_serves_a_makefile_that_spells_the_compiler_out() {
    let user = User::alone();
    user.write("saxpy.cuf", example("saxpy.cuf")).write("c.cu", "extern \"C\" __device__ int one() { return 1; }\n");
    let rules =
        "all:\n\tnvcc -c -arch sm_75 -rdc=true c.cu\n\tpgfortran -c -gpu=ptxinfo saxpy.cuf\n\tnvfortran saxpy.o\n";
    user.write("Makefile", rules).cufo("fc --links bin").exits(0);
    user.cufo("fc --links bin").exits(0);
    sh(&user, "PATH=$PWD/bin:$PATH make -s && test -f c.o").exits(0).says("registers");
    let ran = sh(&user, "CUFO_RUN_OPTIONS='--report r.json' ./a.out").exits(0);
    assert!(ran.stdout.ends_with("largest error = 0.0\n") && ran.stderr.is_empty(), "{ran:?}");
    assert_eq!(user.json("r.json")["kernels"][0]["name"], "saxpy");
    assert!(sh(&user, "bin/nvfortran --version").exits(0).stdout.starts_with("cufo fc"));

    user.write("real/pgfortran", "a compiler").cufo("fc --links real").refuses("real/pgfortran is there already");
    assert_eq!((user.read("real/pgfortran").as_str(), user.path("real/nvfortran").exists()), ("a compiler", false));
}

#[test]
fn of_two_archives_with_one_name_the_earlier_on_the_line_counts() {
    let user = User::alone();
    for name in ["one", "two"] {
        user.write(&format!("{name}.f90"), format!("subroutine say\nprint '(a)', '{name}'\nend\n"));
        sh(&user, &format!("$CUFO fc -c {name}.f90 && ar rcs lib{name}.a {name}.o")).exits(0);
    }
    user.write("main.f90", "call say\nend\n");
    sh(&user, "$CUFO fc main.f90 -L. -l two libone.a && ./a.out").exits(0).prints("two\n");
    sh(&user, "$CUFO fc main.f90 -L. libone.a -ltwo && ./a.out").exits(0).prints("one\n");
}

#[test]
fn a_step_that_cannot_work_says_why_and_writes_nothing() {
    let user = User::alone();
    user.write("wrong.cuf", "module m\nx = \nend\n").write("user.f90", "use m\nend\n").write("main.f90", "end\n");
    user.write("sub.f90", "subroutine s\nend\n").write("elf.o", "\x7fELF").write("cut.o", "cufo object 1\n[{");
    user.write("a.c", "int a;\n").write("b.c", "int b;\n").write("c.c", "#ifdef X\nint c;\n#endif\n");
    let launch = "interface\nattributes(global) subroutine k\nend\nend interface\ncall k<<<1, 1>>>\nend\n";
    user.write("launch.cuf", launch);
    for words in ["-c -r8 sub.f90", "-c launch.cuf", "-c -DX=1 a.c", "-c -DX=2 b.c", "-c c.c"] {
        user.cufo(&format!("fc {words}")).exits(0);
    }
    let files = || fs::read_dir(user.path("")).unwrap().count();
    let before = files();
    user.cufo("fc -c wrong.cuf").exits(126).says("wrong.cuf:2");
    user.cufo("fc -c user.f90").exits(126).says("compile the file that defines it first");
    user.cufo("fc launch.o").exits(126).says("no source defines the kernel `k`");
    for (words, cause) in [
        ("main.f90 sub.o", "only one of main.f90 and sub.f90 is compiled with -r8"),
        ("main.f90 a.o b.o", "different values of X"),
        ("main.f90 a.o c.o", "a.c is compiled with -DX and c.c without"),
        ("-o sub.f90 main.f90", "has a source's name"),
        ("sub.o", "nothing here is a main program"),
        ("main.f90 elf.o", "elf.o is not from `cufo fc`"),
        ("main.f90 cut.o", "cannot read cut.o: it is damaged"),
        ("main.f90 absent.o", "cannot read absent.o"),
        ("-o ./main.f90 main.f90", "would replace the input"),
        ("-c -o x.o main.f90 sub.f90", "takes one source"),
        ("-c -Mpreproces main.f90", "did you mean"),
        ("-c main.f90 -o", "needs a value"),
        ("-O2", "no sources or objects"),
    ] {
        user.cufo(&format!("fc {words}")).refuses(cause);
    }
    assert_eq!((files(), user.read("main.f90").as_str()), (before, "end\n"));
    user.cufo("check main.f90 -Xsource=main.f90:-r8").refuses("a flag that says how to read it");
}
