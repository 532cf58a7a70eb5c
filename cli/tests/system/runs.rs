//! `cufo run`, which must behave the same with a server and without.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    process::Stdio,
};

use nix::sys::signal::Signal;

use crate::{
    programs::{SAXPY_OUTPUT, equip, program},
    support::{Process, Stack, User, example, repository},
};

/// One worker, so that a job which harmed it would show in the next.
pub fn here_and_on_a_server(test: impl Fn(&User)) {
    let alone = equip(User::alone());
    test(&alone);
    assert!(alone.litter().is_empty(), "{:?}", alone.litter());
    let stack = Stack::start("--workers 1");
    test(&equip(stack.user()));
}

#[test]
fn the_report_and_the_time_table_describe_the_run() {
    here_and_on_a_server(|user| {
        let ran = user.cufo("run saxpy.cuf --time --report r.json").exits(0).prints(SAXPY_OUTPUT);
        let row = |start: &str| ran.stderr.lines().find(|line| line.starts_with(start)).unwrap().split_whitespace();
        assert_eq!(row("saxpy").take(5).collect::<Vec<_>>(), ["saxpy", "saxpy.cuf:32", "1", "391x1x1", "256x1x1"]);
        assert_eq!(row("to host").skip(2).take(3).collect::<Vec<_>>(), ["saxpy.cuf:33", "1", "400000"]);
        ran.says("emulated").says("compile device");

        let report = user.json("r.json");
        assert_eq!((&report["outcome"], &report["exitStatus"]), (&"OUTCOME_SUCCEEDED".into(), &0.into()));
        assert_eq!((&report["device"]["emulated"], &report["targets"]), (&true.into(), &[90].into()));
        let [kernel] = &report["kernels"].as_array().unwrap()[..] else { panic!("{report}") };
        assert_eq!((&kernel["name"], &kernel["launches"]), (&"saxpy".into(), &1.into()));
        assert!((1..=32).contains(&kernel["registers"].as_u64().unwrap()), "{kernel}");
        assert!(kernel["totalSeconds"].as_f64().unwrap() > 0.0, "{kernel}");
    });
}

#[test]
fn the_examples_give_their_answers() {
    let user = User::alone();
    for (name, flags, output) in [
        ("pi.cuf", "", "pi = 3.1415926536\n"),
        ("registers.cuf", "", "after hungry:  0.079589\nafter bounded: 0.056352\n"),
        ("transpose.cuf", "", "wrong elements = 0\n"),
        ("jacobi.f90", "-acc", "mean temperature = 25.0\n"),
    ] {
        user.write(name, example(name)).cufo(&format!("run {flags} {name}")).exits(0).prints(output);
    }
}

#[test]
fn a_program_gets_its_arguments_input_and_variables_and_no_others() {
    let source = program(
        "character(len=40) :: text
        character(len=16) :: names(4) = [character(len=16) :: 'GIVEN', 'PASSED', 'OMP_NUM_THREADS', 'PRIVATE']
        integer :: i
        do i = 1, command_argument_count()
          call get_command_argument(i, text)
          print '(3a)', '[', trim(text), ']'
        end do
        do i = 1, 4
          call get_environment_variable(trim(names(i)), text)
          print '(3a)', '<', trim(text), '>'
        end do
        read (*, '(a)') text
        write (0, '(a)') trim(text)
        call exit(7)",
    );
    here_and_on_a_server(|user| {
        user.write("echo.cuf", &source).write("input", "from a pipe\n");
        let mut command = user.command("run --env GIVEN=a=b --env PASSED echo.cuf -- -O2 --time");
        command.args(["two words", "$(id)"]).stdin(File::open(user.path("input")).unwrap());
        command.envs([("PASSED", "on"), ("OMP_NUM_THREADS", "3"), ("PRIVATE", "secret")]);
        let ran = Process::start(&mut command).finish().exits(7);
        assert_eq!(ran.stderr, "from a pipe\n");
        ran.prints("[-O2]\n[--time]\n[two words]\n[$(id)]\n<a=b>\n<on>\n<3>\n<>\n");
    });
}

#[test]
fn includes_and_flags_travel_and_names_are_only_labels() {
    here_and_on_a_server(|user| {
        user.write("headers/size.inc", "integer, parameter :: n = FACTOR * 7\n");
        user.write("src/main.CUF", program("#include \"size.inc\"\nprint '(i0)', n"));
        user.cufo("run -I headers src/../src/main.CUF -DFACTOR=6").exits(0).prints("42\n");
        let absolute = user.path("broken.cuf").display().to_string();
        user.cufo(&format!("run {absolute}")).exits(126).says(&format!("{absolute}:3"));
    });
}

#[test]
fn sources_input_and_output_may_be_larger_than_a_grpc_message() {
    let padding = format!("! {}\n", "x".repeat(97)).repeat(50_000);
    let copy = "character(len=99) :: line\ninteger :: status
        do\nread (*, '(a)', iostat=status) line\nif (status /= 0) exit\nprint '(a)', line\nend do";
    let input: String = (0..60_000).map(|number| format!("{number:099}\n")).collect();
    here_and_on_a_server(|user| {
        user.write("copy.cuf", padding.clone() + &program(copy)).write("input", &input);
        let mut command = user.command("run copy.cuf");
        let ran = Process::start(command.stdin(File::open(user.path("input")).unwrap())).finish();
        assert!(ran.status == 0 && ran.stdout == input, "{} bytes came back: {}", ran.stdout.len(), ran.stderr);
    });
}

#[test]
fn a_crashing_or_endless_program_costs_that_job_alone() {
    let crash = "integer, pointer, volatile :: p => null()\nprint '(a)', 'last words'\nflush(6)\np = 1";
    here_and_on_a_server(|user| {
        user.write("crash.cuf", program(crash)).write("stop.cuf", program("call exit(139)"));
        user.cufo("run -O0 crash.cuf --report r.json").exits(139).prints("last words\n").says("SIGSEGV");
        assert_eq!(user.json("r.json")["outcome"], "OUTCOME_SIGNALED");
        assert_eq!(user.cufo("run stop.cuf --report r.json").exits(139).stderr, "");
        assert_eq!(user.json("r.json")["outcome"], "OUTCOME_PROGRAM_FAILED");
        user.cufo("run --timeout 2 endless.cuf").exits(124).says("its time limit of 2 s");
        user.cufo("run hello.cuf").exits(0).prints("hello\n");
    });
}

#[test]
fn a_flushed_line_arrives_while_the_program_runs_and_an_interrupt_cancels() {
    here_and_on_a_server(|user| {
        let run = user.start("run endless.cuf --report r.json");
        run.prints("began");
        run.signal(Signal::SIGINT);
        run.finish().exits(130).says("cancelled").prints("began\n");
        assert_eq!(user.json("r.json")["outcome"], "OUTCOME_CANCELLED");
        user.cufo("run hello.cuf").exits(0);
    });
}

#[test]
fn a_reader_that_leaves_ends_the_job() {
    here_and_on_a_server(|user| {
        user.write("yes.cuf", program("do\nprint '(a)', 'y'\nend do"));
        let mut run = user.command("run yes.cuf").stdout(Stdio::piped()).spawn().unwrap();
        let first = BufReader::new(run.stdout.take().unwrap()).lines().next();
        assert_eq!(first.unwrap().unwrap(), "y");
        assert_eq!(run.wait().unwrap().code(), Some(141));
    });
}

#[test]
fn without_a_gpu_the_cpu_device_is_the_default_here_and_says_so() {
    let user = equip(User::alone());
    let mut command = user.command("run saxpy.cuf");
    let ran = Process::start(command.env_remove("CUFO_DEVICE").env("CUDA_VISIBLE_DEVICES", "")).finish();
    assert_eq!(ran.exits(0).prints(SAXPY_OUTPUT).says("CPU device").stderr.lines().count(), 1);
}

#[test]
fn the_python_client_runs_a_job() {
    let python = repository().join("target/venv/bin/python");
    assert!(python.exists(), "there is no Python with grpcio-tools: run `make setup`");
    let stack = Stack::start("--workers 1");
    let user = equip(stack.user());
    let mut generate = user.program(&python);
    generate.args(["-m", "grpc_tools.protoc", "--python_out=.", "--grpc_python_out=.", "-I"]);
    generate.arg(repository().join("proto")).args(["cufo/v1/admin.proto", "cufo/v1/job.proto", "cufo/v1/jobs.proto"]);
    Process::start(&mut generate).finish().exits(0);

    let client = |source| {
        let mut client = user.program(&python);
        client.arg(repository().join("examples/python/client.py")).arg(source).env("PYTHONPATH", user.path(""));
        Process::start(&mut client).finish()
    };
    client("saxpy.cuf").exits(0).prints(SAXPY_OUTPUT).says("kernel saxpy: registers").says("launches 1");
    client("broken.cuf").exits(126).says("'broken.cuf', line 3");
}
