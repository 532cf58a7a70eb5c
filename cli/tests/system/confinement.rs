//! Fortran programs that take too much or reach too far, and the compilers' own sandbox.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt};

use crate::{
    programs::{equip, program, shell},
    sandbox::is_running,
    support::{Process, Stack, User, eventually},
};

const FORK: &str = "interface
      integer function fork() bind(C)
      end function
    end interface";

#[test]
fn a_program_that_takes_too_much_is_stopped_by_name_and_the_next_job_runs() {
    let stack = Stack::start("--workers 1 --max-memory 600MiB --max-disk 50MiB --max-processes 40 --max-output 1MiB");
    let user = equip(stack.user());
    // All are bounded far above the limits, so that a sandbox that fails does not take this machine along.
    let block = "character(2**20) :: block = ''";
    let greedy = [
        (format!("{FORK}\ndo i = 1, 9\nj = fork()\nend do\ncall sleep(200)"), "limit of 40 processes"),
        (
            "real, pointer :: p(:)\ndo i = 1, 300\nallocate (p(2500000))\ncall random_number(p)\nend do\ncall sleep(200)".into(),
            "limit of 600.0 MiB of memory",
        ),
        (format!("{block}\ndo i = 1, 1000\nwrite (9, '(a)') block\nend do\ncall sleep(200)"), "limit of 50.0 MiB of disk"),
        (
            format!("{block}\ndo i = 10, 500\nwrite (i, '(a)') block\nclose (i)\nend do\ncall sleep(200)"),
            "limit of 50.0 MiB of disk",
        ),
        (
            format!("{block}\nopen (9, status='scratch')\ndo i = 1, 1000\nwrite (9, '(a)') block\nend do\ncall sleep(200)"),
            "limit of 50.0 MiB of disk",
        ),
        ("do\nprint *, 'more'\nend do".into(), "limit of 1048576 bytes"),
    ];
    for (lines, words) in greedy {
        user.write("greedy.f90", program(&lines)).cufo("run greedy.f90 --output out").exits(125).says(words);
        assert_eq!(fs::read_dir(user.path("out")).unwrap().count(), 0);
        user.cufo("run hello.cuf").exits(0).prints("hello\n");
    }
    let hidden = "#include <pthread.h>
        #include <stdlib.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        void *fill(void *none) { for (int i = 0; i < 500000; i++) *(volatile char *)malloc(4000) = 1; sleep(200); return 0; }
        void hide_(void) {
            pthread_t thread;
            if (fork()) sleep(200);
            prctl(PR_SET_NAME, \"\\xff\");
            pthread_create(&thread, 0, fill, 0);
            syscall(SYS_exit, 0);
        }";
    user.write("hide.c", hidden).write("hide.f90", "call hide\nend");
    user.cufo("run hide.f90 hide.c").exits(125).says("limit of 600.0 MiB of memory");
    ["a", "b", "c"].iter().for_each(|name| _ = user.write(&format!("data/{name}"), vec![0; 20 << 20]));
    user.cufo("run hello.cuf --data data").exits(125).says("data/c: the job used more than");
    // The compilers are held to the same limits.
    user.write("large.c", "char table[200000000] = {1};").cufo("run hello.cuf large.c").exits(125).says("of disk");
    user.cufo("run saxpy.cuf").exits(0);
}

#[test]
fn a_program_finds_no_host_file_no_network_and_no_way_to_stay() {
    let stack = Stack::start("--workers 1");
    let user = equip(stack.user());
    let private = user.write("private", "secret").path("private");
    user.write("a.f90", program(&format!("open (9, file='{}', status='old')", private.display())));
    user.cufo("run a.f90").exits(2).says("No such file or directory");

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let [high, low] = listener.local_addr().unwrap().port().to_be_bytes().map(|byte| byte as i8);
    let connects = format!(
        "interface
          integer function socket(family, kind, protocol) bind(C)
            integer, value :: family, kind, protocol
          end function
          integer function connect(fd, address, length) bind(C)
            integer, value :: fd, length
            integer(1) :: address(16)
          end function
        end interface
        if (connect(socket(2, 1, 0), [integer(1) :: 2, 0, {high}, {low}, 127, 0, 0, 1, (0, i = 1, 8)], 16) == 0) stop
        call perror('connect')
        stop 3"
    );
    user.write("a.f90", program(&connects)).cufo("run a.f90").exits(3).says("connect: Connection refused");
    assert!(listener.accept().is_err());
    user.cufo("run --local --no-sandbox a.f90").exits(0);
    assert!(listener.accept().is_ok());

    let daemon = format!("sleep 600.{}", uuid::Uuid::new_v4().as_u128() as u32);
    let script = format!("setsid {daemon} >/dev/null 2>&1 & until grep -qs sleep /proc/$!/comm; do :; done");
    shell(&user, "", &script).finish().exits(0);
    eventually("the daemon is gone", || !is_running(&daemon));

    let denied =
        "grep Seccomp: /proc/1/status /proc/self/status -h; fallocate -l 1M x || unshare -U true || echo denied";
    shell(&user, "", denied).finish().exits(0).prints("Seccomp:\t2\nSeccomp:\t2\ndenied\n");
    user.cufo("run hello.cuf").exits(0);
}

#[test]
fn gfortran_gxx_and_nvrtc_run_in_the_sandbox_and_never_as_root() {
    // Stand-ins that say where they are before they become the real compiler, or fail.
    let tools = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o755)).tempdir().unwrap();
    // Beside their `bin`, as a file in a home folder is.
    let note = tempfile::NamedTempFile::new_in(tools.path()).unwrap();
    fs::create_dir(tools.path().join("bin")).unwrap();
    for name in ["gfortran", "g++"] {
        let script = format!(
            "#!/bin/sh
            case $1 in -print*) ;; *)
              test $(id -u) != 0 && test ! -e {} && test -z \"$CUFO_TOKEN\" && ! ln -s / link 2>/dev/null &&
                test $(grep -c : /proc/net/dev) = 1 || {{ echo '{name} is not confined' >&2; exit 1; }}
            esac
            exec {} \"$@\"",
            note.path().display(),
            which::which(name).unwrap().display()
        );
        fs::write(tools.path().join("bin").join(name), script).unwrap();
        fs::set_permissions(tools.path().join("bin").join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let path = format!("{}/bin:{}", tools.path().display(), std::env::var("PATH").unwrap());
    let user = equip(User::alone()).with_token("cufo_x");
    let cufo = |words| Process::start(user.command(words).env("PATH", &path)).finish();
    cufo("run saxpy.cuf").exits(0);
    cufo("run --no-sandbox --max-cache 0 saxpy.cuf")
        .exits(126)
        .says("gfortran is not confined")
        .says("g++ is not confined");

    // NVIDIA's libraries are loaded by this executable, so it is bubblewrap that is watched.
    let log = tools.path().join("log");
    fs::write(&log, "").and_then(|()| fs::set_permissions(&log, fs::Permissions::from_mode(0o666))).unwrap();
    let script =
        format!("#!/bin/sh\necho \"$*\" >>{}\nexec {} \"$@\"", log.display(), which::which("bwrap").unwrap().display());
    fs::write(tools.path().join("bin/bwrap"), script).unwrap();
    fs::set_permissions(tools.path().join("bin/bwrap"), fs::Permissions::from_mode(0o755)).unwrap();
    user.write("nested.cuf", crate::support::example("nested.cuf"));
    cufo("run nested.cuf").exits(0);
    let started = fs::read_to_string(log).unwrap();
    assert!(started.contains(" __nvrtc-helper ") && started.contains(" __nvjitlink "), "{started}");
}

#[test]
fn flags_and_names_stay_text() {
    let stack = Stack::start("--workers 1");
    let user = equip(stack.user());
    for flag in ["-fplugin=x.so", "-B/tmp", "-specs=x", "-Wl,-plugin,x.so", "-wrapper", "-Xptxas=-o,x"] {
        let ran = user.cufo(&format!("build hello.cuf {flag}"));
        assert!(ran.status == 125 || ran.stderr.is_empty() || ran.stderr.contains("no effect"), "{flag}: {ran:?}");
    }
    let name = "\u{1b}]0;title\u{7}\u{9b}2J.cuf";
    user.write(name, program("print *, 1 +* '\u{1b}[31m'")).write("@x.cuf", program("")).write("-o.cuf", program(""));
    let mut shown = user.cufo(&format!("run {name}")).exits(126).stderr;
    let id = user.newest_job();
    for words in ["jobs".into(), format!("status {id}"), format!("logs {id}")] {
        let ran = user.cufo(&words).exits(0);
        shown += &(ran.stdout + &ran.stderr);
    }
    user.cufo("run @x.cuf").exits(0);
    user.cufo("run ./-o.cuf").exits(0);
    shown += &stack.stop(nix::sys::signal::Signal::SIGTERM).0.stderr;
    assert!(shown.matches("]0;title").count() >= 4 && !shown.contains(['\u{1b}', '\u{7}', '\u{9b}']), "{shown:?}");
}

#[test]
fn the_linker_reaches_run_time_libraries_that_the_compilers_folder_only_links_to() {
    let tools = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o755)).tempdir().unwrap();
    let [bin, linked, apart] = ["compiler/bin", "compiler/lib", "apart"].map(|name| tools.path().join(name));
    [&bin, &linked, &apart].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    let user = equip(User::alone());
    let real = Process::start(user.program("gfortran").arg("-print-file-name=libgfortran.so")).finish().stdout;
    fs::copy(real.trim_end(), apart.join("libgfortran.so.5")).unwrap();
    std::os::unix::fs::symlink(apart.join("libgfortran.so.5"), linked.join("libgfortran.so")).unwrap();
    // Without the `test`, the linker would go on to the system's copy.
    let (linked, gfortran) = (linked.display(), which::which("gfortran").unwrap());
    let script = format!("#!/bin/sh\ntest -e {linked}/libgfortran.so && exec {} -B{linked} \"$@\"", gfortran.display());
    fs::write(bin.join("gfortran"), script).unwrap();
    fs::set_permissions(bin.join("gfortran"), fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    Process::start(user.command("run hello.cuf").env("PATH", path)).finish().exits(0).prints("hello\n");
}

#[test]
fn no_folder_outlasts_its_job_however_deep_and_a_killed_workers_goes_when_the_next_starts() {
    let stack = Stack::start("--workers 0");
    let (user, node) = (stack.user(), stack.node());
    let mut few_files = node.program("prlimit");
    let worker =
        Process::start(few_files.args(["--nofile=128", env!("CARGO_BIN_EXE_cufo"), "worker", "--device", "cpu"]));
    worker.says("taking jobs");
    eventually("the worker is known", || user.cufo("workers").stdout.contains("idle"));
    shell(&user, "", "cd /tmp; mkdir -p $(yes a | head -n 300 | tr \"\\n\" /)").finish().exits(0);
    let [first] = &node.litter()[..] else { panic!("{:?}", node.litter()) };
    let jobs =
        || fs::read_dir(first).unwrap().flatten().filter(|it| it.file_name().to_string_lossy().starts_with("job-"));
    eventually(
        "only the next runner's folder is left",
        || matches!(&jobs().collect::<Vec<_>>()[..], [only] if !only.path().join("tmp/a").exists()),
    );

    let _second = node.start("worker --device cpu");
    eventually("both are known", || user.cufo("workers").stdout.matches("idle").count() == 2);
    assert!(first.exists());
    worker.signal(nix::sys::signal::Signal::SIGKILL);
    worker.finish();
    let _third = node.start("worker --device cpu");
    eventually("only the dead one's folder is gone", || !first.exists() && node.litter().len() == 2);
}
