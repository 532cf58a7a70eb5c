//! A job on a server, under a parent that holds standard input open.

use std::io::{self, Write};

use cufo_proto::v1::{SendInputRequest, jobs_client::JobsClient};
use nix::sys::signal::Signal;
use tonic::Code;

use crate::{
    programs::{SAXPY_OUTPUT, equip, program},
    rpc::code,
    support::{Process, Stack},
};

#[test]
fn an_idle_pipe_does_not_hold_up_a_program_that_cannot_read_it() {
    let stack = Stack::start("--workers 1");
    let user = equip(stack.user());
    user.write("quiet.CUF", program("! read nothing\n#ifdef ASK\nread *, i\n#endif\nprint '(a)', 'quiet'"));
    let (idle, _writer) = io::pipe().unwrap();
    let cufo = |words| Process::start(user.command(words).stdin(idle.try_clone().unwrap())).finish();
    cufo("run saxpy.cuf").exits(0).prints(SAXPY_OUTPUT);
    cufo("run quiet.CUF").exits(0).prints("quiet\n");
    cufo("run broken.cuf").exits(126);
    user.cufo(&format!("wait {}", cufo("submit hello.cuf").exits(0).stdout)).exits(0);
}

#[test]
fn a_submitted_program_that_can_read_gets_all_of_a_slow_pipe() {
    let stack = Stack::start("--workers 1");
    let user = stack.user();
    user.write("ask.inc", "ASK *, i\n");
    user.write("macro.CUF", program("#include \"ask.inc\"\nprint '(i0)', i"));
    user.write("command.cuf", program("call execute_command_line('cat')"));
    for words in ["submit -DASK=read macro.CUF", "submit command.cuf"] {
        let (reader, mut writer) = io::pipe().unwrap();
        let submit = Process::start(user.command(words).stdin(reader));
        writer.write_all(b"4").unwrap();
        submit.says("waiting for the end of standard input");
        writer.write_all(b"2\n").unwrap();
        drop(writer);
        user.cufo(&format!("logs --follow {}", submit.finish().exits(0).stdout)).exits(0).prints("42\n");
    }
}

/// Answers each number with the total so far, until the input ends or the number is 0.
const ADDER: &str = "integer :: i, status, total = 0
    do
      read(*, *, iostat=status) i
      if (status /= 0) print '(a)', 'end'
      if (status /= 0 .or. i == 0) exit
      total = total + i
      print '(a, i0)', 'total ', total
      flush(6)
    end do";

#[test]
fn a_running_program_gets_each_line_as_it_comes_and_an_end_only_when_there_is_one() {
    let stack = Stack::start("--workers 1");
    let user = stack.user();
    user.write("adder.cuf", program(ADDER));
    let begin = || {
        let (reader, mut writer) = io::pipe().unwrap();
        let run = Process::start(user.command("run adder.cuf").stdin(reader));
        writer.write_all(b"4\n").unwrap();
        run.prints("total 4");
        (run, writer)
    };
    let (run, mut writer) = begin();
    writer.write_all(b"5\n").unwrap();
    drop(writer);
    run.finish().exits(0).prints("total 4\ntotal 9\nend\n");

    let (run, mut writer) = begin();
    writer.write_all(b"0\n").unwrap();
    run.finish().exits(0).prints("total 4\n");

    // The client dies, and another goes on where it stopped.
    let (run, _writer) = begin();
    run.signal(Signal::SIGKILL);
    run.finish();
    let id = user.newest_job();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let jobs = JobsClient::new(stack.channel(&stack.admin_token));
        let send = async |offset, data: &'static str, last| {
            jobs.clone().send_input(SendInputRequest { job_id: id.clone(), offset, data: data.into(), last }).await
        };
        assert_eq!(code(send(3, "gap", false).await), Code::InvalidArgument);
        for (offset, data, last) in [(2, "1\n", false), (2, "1\n", false), (4, "2\n", true), (4, "2\n", true)] {
            send(offset, data, last).await.unwrap();
        }
    });
    user.cufo(&format!("logs --follow {id}")).exits(0).prints("total 4\ntotal 5\ntotal 7\nend\n");
}

#[test]
fn a_long_stream_arrives_whole_and_an_endless_one_is_held_to_the_limit() {
    let stack = Stack::start("--workers 1 --max-file 8000000");
    let user = stack.user();
    user.write("count.cuf", program("call execute_command_line('wc -c')"));
    user.write("first.cuf", program("character :: c\nread *, c\ncall sleep(1)\nprint '(a)', c"));
    let piped = |source: &str, file: &str| {
        Process::start(user.program("sh").args([
            "-c",
            &format!("{source} | \"$0\" run {file}"),
            env!("CARGO_BIN_EXE_cufo"),
        ]))
        .finish()
    };
    piped("head -c 7000000 /dev/zero", "count.cuf").exits(0).prints("7000000\n");
    piped("yes", "first.cuf").exits(0).prints("y\n");
    piped("yes", "count.cuf").exits(125).says("cannot send standard input").says("limit of 8000000 bytes").prints("");
}
