//! A job on a server, under a parent that holds standard input open.

use std::io::{self, Write};

use crate::{
    programs::{SAXPY_OUTPUT, equip, program},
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
fn a_program_that_can_read_gets_all_of_a_slow_pipe() {
    let stack = Stack::start("--workers 1");
    let user = stack.user();
    user.write("ask.inc", "ASK *, i\n");
    user.write("macro.CUF", program("#include \"ask.inc\"\nprint '(i0)', i"));
    user.write("command.cuf", program("call execute_command_line('cat')"));
    for words in ["run -DASK=read macro.CUF", "run command.cuf"] {
        let (reader, mut writer) = io::pipe().unwrap();
        let run = Process::start(user.command(words).stdin(reader));
        writer.write_all(b"4").unwrap();
        run.says("waiting for the end of standard input");
        writer.write_all(b"2\n").unwrap();
        drop(writer);
        run.finish().exits(0).prints("42\n");
    }
}
