//! `cufo compare`, what keeps its runs on one worker, and the list of targets to choose from.

use std::{fs, io::Write, process::Stdio};

use cufo_proto::v1::{GetJobRequest, JobSpec, LeaveRequest};
use itertools::Itertools;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tonic::Code;

use crate::{
    programs::{equip, program},
    rpc::{Rpc, code, offers, spec},
    support::{Process, Ran, Stack, User, eventually},
};

/// It keeps 48 values alive at once, so it wants more than 32 registers.
const HUNGRY: &str = "module kernels
contains
  attributes(global) subroutine hungry(a, n)
    real(8) :: a(48, 32), t(48)
    integer, value :: n
    integer :: i, k
    do i = 1, 48
      t(i) = a(i, threadIdx%x)
    end do
    do k = 1, n
      do i = 1, 48
        t(i) = t(i) * 0.5d0 + t(49 - i)
      end do
    end do
    do i = 1, 48
      a(i, threadIdx%x) = t(i)
    end do
  end subroutine
end module
program main
  use kernels
  real(8), device :: a_d(48, 32)
  real(8) :: a(48, 32)
  a_d = 1
  call hungry<<<1, 32>>>(a_d, 3)
  !$cuf kernel do
  do i = 1, 32
    a_d(1, i) = 0
  end do
  a = a_d
  print *, sum(a)
end program
";

/// A word of `variants` may have blanks.
fn compare(user: &User, words: &str, variants: &[&str]) -> Ran {
    let mut command = user.command(&format!("compare --report r.json {words}"));
    Process::start(command.args(variants.iter().flat_map(|variant| ["--vary", variant]))).finish()
}

/// What each variant has at this place in the report.
fn column(user: &User, pointer: &str) -> Value {
    let report = user.json("r.json");
    report["variants"].as_array().unwrap().iter().map(|it| it.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[track_caller]
fn shows(ran: &Ran, texts: &[&str]) {
    let table = ran.stdout.lines().map(|line| line.split_whitespace().join(" ")).join("\n");
    texts.iter().for_each(|text| assert!(table.contains(text), "standard output lacks {text:?}: {}", ran.stdout));
}

/// The jobs of a service, oldest first, each as the lines of its status.
fn statuses(user: &User) -> Vec<String> {
    let listed = user.cufo("jobs").exits(0).stdout;
    let ids = listed.lines().skip(1).map(|row| row.split(' ').next().unwrap()).collect_vec();
    ids.into_iter().rev().map(|id| user.cufo(&format!("status {id}")).exits(0).stdout).collect()
}

#[test]
fn one_table_has_the_registers_times_and_outputs_of_flags_targets_and_toolkits() {
    let stack = Stack::start("--workers 1");
    let user = stack.user();
    user.write("hungry.cuf", HUNGRY);
    let words = "--vary=--toolkit=12.9 --vary=--toolkit=13.0 --max-runs 2 hungry.cuf";
    let ran = compare(&user, words, &["--sm 80 -O3 -gpu=maxregcount:32"]).exits(0);
    assert_eq!(column(&user, "/toolkit"), json!(["12.9", "13.0", "13.0"]));
    assert_eq!(column(&user, "/target"), json!([90, 90, 80]));
    assert_eq!(column(&user, "/output/verdict"), json!(["identical", "identical", "identical"]));
    assert_eq!(column(&user, "/runs"), json!([2, 2, 2]));
    let [registers, spills] = ["registers", "spillStoreBytes"].map(|key| column(&user, &format!("/kernels/0/{key}")));
    assert!(registers[1].as_u64() > Some(64) && registers[2] == 32, "{registers}");
    assert!(spills[1] == 0 && spills[2].as_u64() > Some(0), "{spills}");

    // A multiprocessor holds 32 blocks, which at one warp each is half of its 64 warps.
    let occupancy = column(&user, "/kernels/0/occupancy");
    assert!(occupancy[1].as_f64().unwrap() < 0.5 && occupancy[2] == 0.5, "{occupancy}");

    let times = column(&user, "/kernels/0/time");
    let number = |index: usize, key: &str| times[index][key].as_f64().unwrap();
    let seconds = times[2]["seconds"].as_array().unwrap().iter().map(|it| it.as_f64().unwrap()).collect_vec();
    assert!((number(2, "medianSeconds") / (seconds[0] + seconds[1]) - 0.5).abs() < 1e-9, "{times}");
    assert!((number(2, "ratio") * number(0, "medianSeconds") / number(2, "medianSeconds") - 1.0).abs() < 1e-9);
    shows(
        &ran,
        &[
            "the times are emulated",
            "kernel variant built for registers spills occupancy launches time spread ratio output",
            &format!("hungry 1 (--toolkit=12.9) sm_90, CUDA 12.9 {} 0 B", registers[0]),
            &format!("3 (--sm 80 -O3 -gpu=maxregcount:32) sm_80, CUDA 13.0 32 {} B 50% 1 ", spills[2]),
            "\nmain_2",
            "(all) 1 (--toolkit=12.9) sm_90, CUDA 12.9 2 ",
            "% 1.00 reference\n",
            " identical\n",
            "medians of 2 runs; those with * did not settle",
        ],
    );
}

#[test]
fn the_runs_end_when_the_times_settle_or_the_budget_is_spent() {
    let user = equip(User::alone());
    // No spread is as wide as this allows.
    let ran = compare(&user, "--min-runs 2 --settle 1e30 saxpy.cuf", &["", "-O0"]).exits(0);
    shows(&ran, &["saxpy 1 (baseline)", "medians of 3 runs, and settled"]);
    assert_eq!(user.json("r.json")["ending"], "settled");
    compare(&user, "--min-runs 1 --budget 1e-6 saxpy.cuf", &["", "-O0"]).exits(0);
    assert_eq!((&user.json("r.json")["ending"], column(&user, "/runs")), (&json!("budget"), json!([1, 1])));
}

#[test]
fn flags_data_arguments_and_input_reach_every_run_and_nothing_is_left_behind() {
    let stack = Stack::start("--workers 1");
    let source = "character(len=9) :: argument, variable
        read *, i
        open(10, file='in.dat', status='old')
        read(10, *) j
        rewind(10)
        write(10, *) 0
        call get_command_argument(1, argument)
        call get_environment_variable('WHO', variable)
        open(11, file='out.dat')
        write(11, '(4(i0, 1x), a, 1x, a)') i, j, COMMON, OWN, trim(argument), trim(variable)";
    for user in [User::alone(), stack.user()] {
        user.write("all.CUF", program(source)).write("in.dat", "22\n");
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(b"11\n").unwrap();
        drop(writer);
        let words = "compare --max-runs 2 --report r.json -DCOMMON=33 --env WHO=all --data in.dat --vary -DOWN=1";
        let mut command = user.command(words);
        command.args(["--vary", "-DOWN=2 --env 'WHO=just me'", "all.CUF", "--", "word"]).stdin(Stdio::from(reader));
        let ran = Process::start(&mut command).finish().exits(1);
        let lines = "first in out.dat, line 1:\nvariant 1 | 11 22 33 1 word all\nvariant 2 | 11 22 33 2 word just me";
        shows(&ran, &["DIFFERENT", lines, "no kernel was timed in 2 runs"]);
        assert_eq!(column(&user, "/betweenRuns/verdict"), json!(["identical", "identical"]));
        let names = fs::read_dir(user.path("")).unwrap().map(|entry| entry.unwrap().file_name()).sorted();
        assert_eq!(names.collect_vec(), ["all.CUF", "in.dat", "r.json"]);
        assert!(user.litter().is_empty() && user.read("in.dat") == "22\n");
    }
}

#[test]
fn outputs_are_identical_equal_or_different() {
    let user = User::alone();
    let source = "print '(a)', 'head'
        print *, 1d0 + X
        #ifdef BYTE
        open(10, file='raw', access='stream')
        write(10) 7, BYTE
        #endif";
    user.write("x.CUF", program(source));
    let ran = compare(&user, "--max-runs 1 x.CUF", &["-DX=0", "-DX=2d-7", "-DX=1d-3", "-DX=0 -DBYTE=1"]).exits(1);
    assert_eq!(column(&user, "/output/verdict"), json!(["identical", "equal", "different", "different"]));
    assert_eq!(column(&user, "/output/place"), json!([null, null, "standard output, line 2", "raw"]));
    shows(&ran, &["equal within 2.0e-7", "variant 3 | 1.00099", "variant 1 | (not written)"]);
    compare(&user, "--max-runs 1 --tolerance 1e-2 x.CUF", &["-DX=0", "-DX=1d-3"]).exits(0);
    // These two bytes would both be blanks in a text.
    let ran = compare(&user, "--max-runs 1 -DX=0 x.CUF", &["-DBYTE=9", "-DBYTE=32"]).exits(1);
    shows(&ran, &["first in raw, byte 5:\nvariant 1 | 0x09\nvariant 2 | 0x20"]);
}

#[test]
fn a_variant_that_differs_from_itself_is_said_to() {
    let user = User::alone();
    user.write("clock.CUF", program("integer(8) :: t\ncall system_clock(t)\nprint *, 'clock', t * ON\nprint *, 5"));
    let ran = compare(&user, "--max-runs 2 clock.CUF", &["-DON=0", "-DON=1"]).exits(1);
    assert_eq!(column(&user, "/betweenRuns/verdict"), json!(["identical", "different"]));
    shows(
        &ran,
        &["VARIES between runs", "variant 2 differs from itself between runs, first in standard output, line 1"],
    );
    compare(&user, "--max-runs 2 --ignore clock clock.CUF", &["-DON=0", "-DON=1"]).exits(0);
}

#[test]
fn a_variant_that_fails_shows_why_once_and_the_others_go_on() {
    let stack = Stack::start("--workers 1");
    let source = "write(0, '(a)') 'remark' // achar(27)\ni = VALUE\nif (i == 1) call abort()\nif (i == 2) stop 3";
    for user in [User::alone(), stack.user()] {
        user.write("f.CUF", program(source));
        let variants = ["-DVALUE=+*", "-DVALUE=0", "-DVALUE=1", "-DVALUE=2", "-DVALUE=0 --toolkit 9", "-DVALUE=0"];
        let ran = compare(&user, "--max-runs 2 -Ktrap=fp f.CUF", &variants).exits(126);
        assert_eq!(column(&user, "/runs"), json!([0, 2, 0, 2, 0, 2]));
        assert_eq!(user.json("r.json")["reference"], 1);
        shows(
            &ran,
            &[
                "variant 1 did not compile: f.CUF:3: ",
                "variant 3 failed: the program was ended by SIGABRT",
                "DIFFERENT, exit status 3",
                "variant 4 differs from variant 2, first in the exit status",
                "variant 5 could not be run: toolkit 9 is not available",
            ],
        );
        for text in
            ["error[syntax]", "`-Ktrap` has no effect", "variant 2 (-DVALUE=0) wrote on standard error:\nremark"]
        {
            assert_eq!(ran.stderr.matches(text).count(), 1, "{text}: {}", ran.stderr);
        }
        assert!(!ran.stderr.contains('\x1b'));
        compare(&user, "--max-runs 1 -DVALUE=2 f.CUF", &["", ""]).exits(2);
    }
}

#[test]
fn a_bad_command_line_is_refused_before_any_run() {
    let user = equip(User::alone());
    for (words, variant, reason) in [
        ("", "-Mpreproces", "in the variant `-Mpreproces`: unknown flag"),
        ("", "--gpus 2", "`--gpus` cannot vary"),
        ("", "other.cuf", "`other.cuf` cannot vary"),
        ("", "--sm", "a value is required for '--sm"),
        ("", "-DA='b", "a quote is not closed"),
        ("", "--use-cuda lost.cu", "cannot read lost.cu"),
        ("--min-runs 3 --max-runs 2", "", "--min-runs 3 is more than --max-runs 2"),
    ] {
        compare(&user, &format!("hello.cuf {words}"), &["", variant]).refuses(reason);
    }
    compare(&user, "hello.cuf", &["-O3"]).refuses("at least two variants");
    user.cufo("compare --vary= --vary= hello.cuf --report r.html").refuses("must end in .json");
    user.cufo("compare --vary= --vary= hello.cuf --report no/r.json").refuses("cannot write no/r.json");
}

/// Starts a comparison whose second variant never ends, and waits until the first has run.
fn start_endless(user: &User) -> Process {
    user.write("e.CUF", program("write(0, *) 'ran'\ndo while (ENDLESS)\ncall sleep(1)\nend do"));
    let process = user.start("compare --report r.json --vary -DENDLESS=.false. --vary -DENDLESS=.true. e.CUF");
    process.says("wrote on standard error");
    process
}

#[test]
fn ctrl_c_cancels_and_shows_what_was_measured() {
    let stack = Stack::start("--workers 1");
    for (user, is_remote) in [(User::alone(), false), (stack.user(), true)] {
        let process = start_endless(&user);
        eventually("the second job is sent", || !is_remote || statuses(&user).len() == 2);
        process.signal(Signal::SIGINT);
        let ran = process.finish().exits(130).says("the comparison was cancelled");
        shows(&ran, &["reference", "not run"]);
        assert_eq!(column(&user, "/runs"), json!([1, 0]));
        assert!(user.litter().is_empty());
    }
    assert!(statuses(&stack.user())[1].contains("cancelled"));
}

#[test]
fn the_variants_take_turns_on_one_worker() {
    let stack = Stack::start("--workers 3");
    let user = stack.user();
    user.write("n.CUF", program("print '(i0)', N"));
    compare(&user, "--max-runs 3 n.CUF", &["-DN=1", "-DN=2"]).exits(1);
    let fact = |status: &str, name: &str| {
        status.lines().find_map(|line| line.strip_prefix(name)).map(|rest| rest.trim().to_owned()).unwrap()
    };
    let statuses = statuses(&user);
    let printed = statuses.iter().map(|status| user.cufo(&format!("logs {}", fact(status, "id"))).stdout);
    assert_eq!(printed.collect::<String>(), "1\n2\n2\n1\n1\n2\n");
    let worker = statuses.iter().map(|status| fact(status, "worker")).all_equal_value().unwrap();
    assert_eq!(user.json("r.json")["worker"], worker);
}

#[test]
fn a_comparison_ends_when_its_worker_goes() {
    let stack = Stack::start("--workers 0");
    let (user, operator) = (stack.user(), stack.node());
    let start_worker = |name: &str, count: usize| {
        let worker = operator.start(&format!("worker --name {name}"));
        eventually("the worker is known", || {
            let states = user.cufo("targets").stdout;
            states.matches(" idle").count() + states.matches(" busy").count() == count
        });
        worker
    };
    let first = start_worker("first", 1);
    let process = start_endless(&user);
    eventually("the second job runs", || statuses(&user).get(1).is_some_and(|status| status.contains("running")));
    let _second = start_worker("second", 2);
    first.signal(Signal::SIGINT);
    let ran = process.finish().exits(125).says("the worker first has gone");
    shows(&ran, &["of the worker first", "reference"]);
    assert!(statuses(&user).iter().all(|status| !status.contains("second")));
}

#[tokio::test]
async fn a_job_that_names_its_workers_goes_to_no_other() {
    let rpc = Rpc::start(8).await;
    let only = |id: &str| JobSpec { worker_ids: vec![id.into()], ..spec("a") };
    assert_eq!(code(rpc.submit("", only("stranger")).await), Code::FailedPrecondition);
    assert_eq!(code(rpc.submit("", only("not an id")).await), Code::InvalidArgument);
    let (named, free) = (rpc.submit("", only("known")).await.unwrap(), rpc.submit("", spec("b")).await.unwrap());
    assert_eq!(rpc.lease("other", offers(0)).await.unwrap().job_id, free);
    assert_eq!(rpc.lease("known", offers(2)).await.unwrap().job_id, named);
    assert_eq!(rpc.jobs().get_job(GetJobRequest { job_id: named }).await.unwrap().get_ref().worker_id, "known");

    let on_gpu = JobSpec { action: cufo_proto::v1::Action::Run.into(), ..only("other") };
    assert!(rpc.submit("", on_gpu).await.unwrap_err().message().starts_with("the job must run on the worker other"));
    let job_id = rpc.submit("", only("other")).await.unwrap();
    rpc.workers().leave(LeaveRequest { worker_id: "other".into(), ..LeaveRequest::default() }).await.unwrap();
    assert_eq!(rpc.history(&job_id, 0).await, ["1 Aborted"]);
    let result = rpc.jobs().get_job(GetJobRequest { job_id }).await.unwrap().into_inner().result.unwrap();
    assert_eq!(result.message, "the job must run on the worker other, which has gone");
}

#[tokio::test]
async fn help_on_the_gpu_flag_lists_the_targets_here_or_on_the_server() {
    let user = User::alone();
    for words in ["-help -Mcuda", "-gpu -help", "run -help -Mcuda", "build -O2 -gpu -help a.cuf"] {
        let ran = user.cufo(words).exits(0);
        shows(&ran, &["cc50 Build for sm_50, with CUDA 12.9\n", "cc90 Build for sm_90", "cuda13.0", "maxregcount:N"]);
    }
    let rpc = Rpc::start(2).await;
    let (url, user) = (&rpc.stack.url, user.with_token(&rpc.stack.admin_token));
    for ran in [
        rpc.stack.user().cufo("-help -gpu"),
        rpc.stack.user().cufo("run -help -gpu"),
        user.cufo(&format!("--server {url} -help -Mcuda")),
        user.cufo(&format!("build -help -Mcuda --server={url}")),
    ] {
        let targets = "\ncc80 Build for sm_80, with CUDA 13.0; a GPU at hand can run it\ncc90";
        shows(&ran, &[url, targets]);
        assert!(!ran.exits(0).stdout.contains("cc50"));
    }
}
