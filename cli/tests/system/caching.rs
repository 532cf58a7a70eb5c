//! What is built or sent only once, and all that must make it happen again.

use std::{
    env,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    process::Command,
};

use crate::{
    programs::program,
    support::{Process, Ran, Stack, User},
};

/// It prints `FACTOR` from an included file, as the device and as the host see it, and its argument.
const PROGRAM: &str = "module m
#include \"factor.h\"
    contains
      attributes(global) subroutine k(a)
        a = FACTOR
      end subroutine
    end module
    use m
    real, device :: a_d
    character :: word
    call k<<<1, 1>>>(a_d)
    a = a_d
    call get_command_argument(1, word)
    print '(2i2, a)', nint(a), FACTOR, trim(word)
    end";

fn equip(user: User) -> User {
    user.write("p.CUF", PROGRAM).write("factor.h", "#ifndef FACTOR\n#define FACTOR 2\n#endif\n");
    user
}

/// Gives the misses of the whole build, of the device code and of the host files.
#[track_caller]
fn misses_of(user: &User, mut command: Command) -> ([u64; 3], Ran) {
    let ran = Process::start(&mut command).finish().exits(0);
    let report = user.json("r.json");
    (["buildCache", "deviceCache", "hostCache"].map(|cache| report[cache]["misses"].as_u64().unwrap_or(0)), ran)
}

fn reporting(user: &User, words: &str) -> Command {
    user.command(&words.replacen(' ', " --report r.json ", 1))
}

#[track_caller]
fn misses(user: &User, words: &str, output: &str) -> [u64; 3] {
    let (misses, ran) = misses_of(user, reporting(user, words));
    ran.prints(output);
    misses
}

#[test]
fn the_key_covers_sources_includes_flags_target_toolkit_and_tenant_but_nothing_of_the_run() {
    let stack = Stack::start("--workers 1");
    let user = equip(stack.user());
    assert_eq!(misses(&user, "run p.CUF -- x", " 2 2x\n"), [1, 2, 1]);
    assert_eq!(misses(&user, "run p.CUF --timeout 99 --env A=1 -- y", " 2 2y\n"), [0, 0, 0]);
    user.write("p.CUF", PROGRAM.replace("nint(a)", "-nint(a)"));
    assert_eq!(misses(&user, "run p.CUF", "-2 2\n"), [1, 0, 1]);
    user.write("p.CUF", PROGRAM.replace("a = FACTOR", "a = FACTOR + 1"));
    assert_eq!(misses(&user, "run p.CUF", " 3 2\n"), [1, 2, 0]);
    user.write("factor.h", "#ifndef FACTOR\n#define FACTOR 4\n#endif\n");
    assert_eq!(misses(&user, "run p.CUF", " 5 4\n"), [1, 2, 1]);
    assert_eq!(misses(&user, "run p.CUF -DFACTOR=6", " 7 6\n"), [1, 2, 1]);
    for (options, expected) in [
        ("", [1, 0, 0]),
        ("-gpu=fastmath", [1, 1, 0]),
        ("-O3", [1, 0, 1]),
        ("--sm 80", [1, 1, 0]),
        ("--toolkit 12.9", [1, 1, 0]),
        ("--sanitize", [1, 1, 0]),
        ("--sm 80", [0, 0, 0]),
    ] {
        assert_eq!(misses(&user, &format!("build p.CUF {options}"), ""), expected, "{options}");
    }
    assert_eq!(misses(&equip(stack.member("other")), "run p.CUF", " 2 2\n"), [1, 2, 1]);
}

/// Puts a script first on the `PATH` that does `before`, and then what the real gfortran would.
fn with_gfortran(user: &User, mut command: Command, before: &str) -> Command {
    let script = format!("#!/bin/sh\n{before}\nexec {} \"$@\"\n", which::which("gfortran").unwrap().display());
    fs::set_permissions(user.write("bin/gfortran", script).path("bin/gfortran"), Permissions::from_mode(0o755))
        .unwrap();
    command.env("PATH", format!("{}:{}", user.path("bin").display(), env::var("PATH").unwrap()));
    command
}

#[test]
fn the_key_covers_gfortran_and_cufo_itself_and_a_damaged_entry_is_a_miss() {
    let user = equip(User::alone());
    let build = || reporting(&user, "build p.CUF -gpu=maxregcount:1");
    let (first, ran) = misses_of(&user, build());
    let (report, (again, ran_again)) = (user.json("r.json"), misses_of(&user, build()));
    assert_eq!((first, again, ran_again.says("maxregcount").stderr), ([1, 1, 1], [0, 0, 0], ran.stderr));
    for field in ["diagnostics", "kernels", "artifacts", "toolkit", "targets"] {
        assert!(!report[field].is_null() && report[field] == user.json("r.json")[field], "{field}");
    }

    for release in ["# one", "# another"] {
        assert_eq!(misses_of(&user, with_gfortran(&user, build(), release)).0, [1, 0, 1]);
    }
    fs::copy(env!("CARGO_BIN_EXE_cufo"), user.path("cufo")).unwrap();
    // A shell waits out a process of another test's that has inherited the copy while it was open for writing.
    let mut other = user.program("sh");
    other.args(["-c", "until ./cufo -V; do :; done >/dev/null; exec ./cufo \"$@\"", "sh"]).args(build().get_args());
    assert_eq!(misses_of(&user, other).0, [1, 1, 1]);

    for file in walkdir::WalkDir::new(user.cache_home()).into_iter().flatten().filter(|it| it.file_type().is_file()) {
        let mut bytes = fs::read(file.path()).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(file.path(), bytes).unwrap();
    }
    assert_eq!([misses_of(&user, build()).0, misses_of(&user, build()).0], [[1, 1, 1], [0, 0, 0]]);
    user.cufo("build p.CUF --cache-dir p.CUF/below").refuses("cannot keep a cache in p.CUF/below");
}

#[test]
fn an_edit_compiles_only_the_files_that_it_affects() {
    let stack = Stack::start("--workers 1");
    let user = stack.user();
    let low = |constant: u32, body: &str| {
        let head = format!("module low\ninteger, parameter :: c = {constant}\ninteger, device :: d\ncontains");
        user.write("low.cuf", format!("{head}\nsubroutine set\nd = 1\n{body}\nend subroutine\nend module"));
    };
    user.write("middle.cuf", "module middle\nuse low\ninteger, parameter :: twice = 2 * c\nend module");
    user.write("apart.cuf", "subroutine apart\nend subroutine");
    user.write("main.cuf", program("use middle\ncall set\ncall apart\ni = d\nprint '(2i2)', twice, i"));
    let host_misses = |output| misses(&user, "run main.cuf apart.cuf middle.cuf low.cuf", output)[2];
    low(1, "");
    assert_eq!(host_misses(" 2 1\n"), 4);
    // The new statement calls the runtime, and so takes a number ahead of the main program's.
    low(1, "d = 5");
    assert_eq!(host_misses(" 2 5\n"), 1);
    low(3, "d = 5");
    assert_eq!(host_misses(" 6 5\n"), 3);
    user.cufo(&format!("fetch --time {}", user.newest_job())).says("from the cache: 1 of 4 host files");
}

#[test]
fn files_that_do_not_use_each_other_compile_at_once_and_each_tells_of_its_errors() {
    let user = User::alone();
    for name in ["a", "b"] {
        user.write(&format!("{name}.f90"), format!("subroutine {name}\nprint '(?)', 1\nend"));
    }
    // With a second core, neither goes on until the other has begun.
    let awaited = std::thread::available_parallelism().unwrap().get().min(2);
    let began = user.path("began").display().to_string();
    let meet =
        format!("case $* in *.host.*) echo >>{began}; until [ $(wc -l <{began}) -ge {awaited} ]; do :; done; esac");
    let mut build = with_gfortran(&user, user.command("build a.f90 b.f90"), &meet);
    Process::start(&mut build).finish().exits(126).says("a.f90:2").says("b.f90:2");
}

#[test]
fn only_the_files_that_the_service_lacks_are_sent() {
    let stack = Stack::start("--workers 1");
    let padding = format!("! {}\n", "x".repeat(99)).repeat(1000);
    let equip = |user: User| {
        let lines = "open (1, file='a')\nopen (2, file='b')\nread (1, *) i\nread (2, *) j\nprint '(2i2)', i, j";
        user.write("p.f90", program(lines) + &padding);
        user.write("a", format!("1\n{}", padding.repeat(20))).write("b", format!("2\n{padding}"));
        user
    };
    // Each upload takes a number, even one of a file that is there.
    let sent = || stack.sql("SELECT last_value FROM files_id_seq").parse::<u32>().unwrap();
    let newly_sent = |user: &User, output| {
        let before = sent();
        user.cufo("run p.f90 --data a --data b").exits(0).prints(output);
        sent() - before
    };
    let user = equip(stack.user());
    let first = newly_sent(&user, " 1 2\n") + 1;
    assert_eq!(newly_sent(&user, " 1 2\n"), 0);
    user.write("b", format!("3\n{padding}"));
    stack.sql("UPDATE files SET loose_since = now() - interval '23 hours'");
    assert_eq!(newly_sent(&user, " 1 3\n"), 1);
    assert_eq!(stack.sql("SELECT count(*) FROM files WHERE loose_since < now() - interval '1 hour'"), "1");
    assert_eq!(newly_sent(&equip(stack.member("other")), " 1 2\n"), first);
}
