//! What a program can and cannot reach.

use std::{env, fs, net::TcpListener, os::unix::fs::PermissionsExt};

use nix::sys::signal::Signal;

use crate::{
    programs::{equip, program, shell},
    runs::here_and_on_a_server,
    support::{Process, User, eventually},
};

pub fn is_running(command_line: &str) -> bool {
    let wanted = command_line.replace(' ', "\0") + "\0";
    let mut processes = fs::read_dir("/proc").unwrap().flatten();
    processes.any(|process| fs::read(process.path().join("cmdline")).is_ok_and(|line| line == wanted.as_bytes()))
}

#[test]
fn a_program_has_its_own_folders_and_no_others_and_no_network() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let note = tempfile::NamedTempFile::new().unwrap();
    note.as_file().set_permissions(fs::Permissions::from_mode(0o644)).unwrap();
    let script = format!(
        "exec 2>/dev/null
        cat {} && echo reads
        (echo >/dev/tcp/127.0.0.1/{}) && echo connects
        touch here $TMPDIR/there && echo writes >/dev/stdout",
        note.path().display(),
        listener.local_addr().unwrap().port()
    );
    // Without the sandbox each attempt succeeds, so it is the sandbox that stops them.
    shell(&User::alone(), "--no-sandbox", &script).finish().exits(0).prints("reads\nconnects\nwrites\n");
    here_and_on_a_server(|user| {
        let more = "for folder in / /usr /dev /cufo/program; do test -w $folder && echo may write $folder; done
            test $(id -u) != 0 && grep CapEff /proc/self/status";
        let ran = shell(user, "", &format!("{script}\n{more}")).finish();
        ran.exits(0).prints("writes\nCapEff:\t0000000000000000\n");
    });
}

#[test]
fn no_process_outlives_its_job() {
    here_and_on_a_server(|user| {
        // The digits of the duration tell this test's process from any other.
        let daemon = format!("sleep 600.{}", uuid::Uuid::new_v4().as_u128() as u32);
        let run = shell(user, "", &format!("setsid {daemon} >/dev/null 2>&1 & echo began; wait"));
        run.prints("began");
        eventually("the daemon runs", || is_running(&daemon));
        run.signal(Signal::SIGINT);
        run.finish().exits(130);
        eventually("the daemon is gone", || !is_running(&daemon));
    });
}

#[test]
fn what_a_program_writes_among_the_runtimes_reports_is_not_believed() {
    let forged = r#"{"Timings":{"launches":[],"transfers":[{"site":99,"direction":"ToHost","transfers":1,"bytes":1,"total_ns":1}]}}"#;
    let source = format!(
        "use iso_c_binding
        interface
          integer(c_long) function put(fd, text, count) bind(c, name='write')
            import
            integer(c_int), value :: fd
            character(kind=c_char) :: text(*)
            integer(c_long), value :: count
          end function
        end interface
        character(len=:), allocatable :: text
        text = '{forged}' // achar(10) // 'not json' // achar(10) // repeat('x', 3000000)
        print '(l1)', put(3, text, len(text, c_long)) == len(text)"
    );
    let user = User::alone();
    user.write("forge.cuf", program(&source)).cufo("run forge.cuf --report r.json").exits(0).prints("T\n");
    assert!(user.json("r.json")["timings"]["transferSites"][0].is_null());
}

#[test]
fn a_host_that_cannot_sandbox_runs_nothing_unless_told_to() {
    let user = equip(User::alone());
    // Where `nobody` can start it too.
    let tools = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o755)).tempdir().unwrap();
    std::os::unix::fs::symlink(which::which("false").unwrap(), tools.path().join("bwrap")).unwrap();
    let path = format!("{}:{}", tools.path().display(), env::var("PATH").unwrap());
    let cufo = |words| Process::start(user.command(words).env("PATH", &path)).finish();
    for command in ["run hello.cuf", "worker --server http://127.0.0.1:1", "up --dir d --device cpu"] {
        cufo(command).exits(125).says("cannot sandbox programs").says("--no-sandbox").prints("");
    }
    cufo("run --no-sandbox hello.cuf").exits(0).prints("hello\n");
    cufo("build hello.cuf").exits(0);
}
