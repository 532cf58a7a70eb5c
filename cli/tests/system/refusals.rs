//! Bad input ends at once, with one message that names the cause and the right status.

use std::net::TcpListener;

use crate::{
    programs::{equip, program},
    runs::here_and_on_a_server,
    support::{Process, Stack, User},
};

#[test]
fn a_program_that_does_not_compile_gets_one_error_at_its_place() {
    here_and_on_a_server(|user| {
        user.write("types.cuf", program("integer :: i\ni = 'text'\nprint *, i"))
            .write("undefined.cuf", program("call no_such_routine()"))
            .write("empty.cuf", "")
            .write("binary.cuf", b"\x7fELF\x02\x01\x01\0\0\0\0\x1b[2J\xff\xfe");
        let places = [
            ("broken.cuf", "broken.cuf:3"),
            ("types.cuf", "types.cuf:3"),
            ("undefined.cuf", "no_such_routine"),
            ("empty.cuf", "empty.cuf"),
            ("binary.cuf", "binary.cuf"),
        ];
        for (file, place) in places {
            let ran = user.cufo(&format!("run {file}")).exits(126).prints("").says(place);
            assert_eq!(ran.stderr.lines().filter(|line| line.starts_with("error")).count(), 1, "{}", ran.stderr);
            assert!(!ran.stderr.contains("/tmp") && !ran.stderr.contains('\x1b'), "{}", ran.stderr);
        }
    });
}

#[test]
fn a_bad_command_line_is_refused_before_anything_is_sent() {
    let user = equip(User::of("http://127.0.0.1:1"));
    user.cufo("run missing.cuf").refuses("cannot read missing.cuf: No such file");
    user.cufo("run hello.cuf hello.cuf").refuses("hello.cuf is given twice");
    user.cufo("run -Mpreproces hello.cuf").refuses("did you mean `-Mpreprocess`");
    user.cufo("run --env NOT_SET_ANYWHERE hello.cuf").refuses("NOT_SET_ANYWHERE");
    user.cufo("run --gpus 1000 hello.cuf").refuses("at most 64 devices");
    user.cufo("run --report r.txt hello.cuf").refuses("must end in .json");
    user.cufo("run --report nowhere/r.json hello.cuf").refuses("cannot write nowhere/r.json");
    user.cufo("run --keep hello.cuf hello.cuf").refuses("cannot make the folder hello.cuf");
    user.cufo("run --timeout -1 hello.cuf").exits(125).says("-1");
    user.cufo("run --timeout nan hello.cuf").exits(125).says("positive number");
    user.cufo("run --sm volta hello.cuf").exits(125).says("cufo targets");
    user.cufo("run").exits(125).says("FILES");
    user.cufo("setup --toolkit 9").refuses("the choices are 13.0, 12.9");
    assert!(user.cufo("run -help").exits(0).stdout.contains("nvfortran"));
}

#[test]
fn an_unreachable_server_is_named() {
    let url = format!("http://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let user = equip(User::of(&url));
    for command in ["run hello.cuf", "submit hello.cuf", "jobs", "logs 1", "targets"] {
        user.cufo(command).refuses(&format!("cannot reach the server at {url}: Connection refused"));
    }
    assert!(user.cufo("doctor").exits(1).stdout.contains("Connection refused"));
    user.cufo("jobs --server localhost:1").refuses("such as https://HOST:PORT");
    User::alone().cufo("jobs").refuses("CUFO_SERVER");
}

#[test]
fn a_gpu_job_never_falls_back_to_the_cpu_device() {
    let stack = Stack::start("--workers 1");
    let user = equip(stack.user());
    user.cufo("run --device gpu hello.cuf").refuses("no worker has a GPU");
    Process::start(user.command("run hello.cuf").env_remove("CUFO_DEVICE")).finish().refuses("no worker has a GPU");
    assert_eq!(user.cufo("jobs").exits(0).stdout.lines().count(), 1);

    for command in ["run --device gpu hello.cuf --server=", "worker --device gpu", "up --dir d --device gpu"] {
        Process::start(user.command(command).env("CUDA_VISIBLE_DEVICES", "")).finish().refuses("there is no GPU here");
    }
}

#[test]
fn a_service_says_which_of_its_limits_applies() {
    let stack = Stack::start("--workers 1 --default-timeout 2 --max-timeout 100 --max-output 1000 --max-file 1500000");
    let user = equip(stack.user());
    user.cufo("run endless.cuf").exits(124).says("the service's default time limit of 2 s");
    user.cufo("run --timeout 101 hello.cuf").refuses("maximum of 100 s");
    user.write("yes.cuf", program("do\nprint '(a)', 'y'\nend do")).write("huge.cuf", "!\n".repeat(1_000_000));
    user.cufo("run --timeout 100 yes.cuf").exits(125).says("limit of 1000 bytes").prints(&"y\n".repeat(500));
    user.cufo("run huge.cuf").refuses("huge.cuf").says("limit of 1500000 bytes");
    assert!(user.cufo("targets").exits(0).stdout.contains("2 s by default, 100 s at most"));
}
