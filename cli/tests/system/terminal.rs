//! What a person sees on a terminal, read off an emulated screen.

use std::{fs::File, io::Write, process::Child};

use nix::pty::{Winsize, openpty};

use crate::{
    programs::{equip, program},
    runs::here_and_on_a_server,
    support::{Stack, Tap, User},
};

const ROWS: u16 = 24;
const COLUMNS: u16 = 100;

struct Terminal {
    child: Child,
    keyboard: File,
    output: Tap,
}

fn screen(bytes: &[u8]) -> String {
    let mut parser = vt100::Parser::new(ROWS.try_into().unwrap(), COLUMNS.try_into().unwrap(), 0);
    parser.process(bytes);
    parser.screen().contents()
}

impl Terminal {
    fn run(user: &User, words: &str) -> Self {
        let pty = openpty(&Winsize { ws_row: ROWS, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        // Unlike these two, their copies close on exec, and so stay out of other tests' processes.
        let (keyboard, side) = (File::from(pty.master.try_clone().unwrap()), pty.slave.try_clone().unwrap());
        drop(pty);
        let mut command = user.program("setsid");
        command.args(["--ctty", env!("CARGO_BIN_EXE_cufo")]).args(words.split(' '));
        command.env("TERM", "xterm").env_remove("NO_COLOR");
        command.stdin(side.try_clone().unwrap()).stdout(side.try_clone().unwrap()).stderr(side);
        Self { child: command.spawn().unwrap(), output: Tap::on(keyboard.try_clone().unwrap()), keyboard }
    }

    #[track_caller]
    fn shows(&self, text: &str) -> String {
        let shown = screen(&self.output.until(|bytes| screen(bytes).contains(text)).0);
        assert!(shown.contains(text), "the screen never showed {text:?}:\n{shown}");
        shown
    }

    fn press_ctrl_c(&mut self) {
        self.keyboard.write_all(b"\x03").unwrap();
    }

    /// The exit status, and the screen once it shows `last_words`.
    #[track_caller]
    fn ends_with(mut self, last_words: &str) -> (i32, String) {
        let shown = self.shows(last_words);
        (self.child.wait().unwrap().code().unwrap(), shown)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

#[test]
fn the_status_line_shows_the_run_and_ctrl_c_cancels_it() {
    here_and_on_a_server(|user| {
        let endless = "  print '(a)', 'began'\n  flush(6)\n  do\n    call sleep(1)\n  end do\n  print '(a, f9.1)'";
        user.write("slow.cuf", user.read("saxpy.cuf").replace("  print '(a, f9.1)'", endless));
        let mut terminal = Terminal::run(user, "run slow.cuf");
        terminal.shows("began\n");
        terminal.shows("running: 1 launch, ");
        terminal.press_ctrl_c();
        let (status, shown) = terminal.ends_with("cancelled");
        assert_eq!((status, shown.replace("^C", "").as_str()), (130, "began\ncufo: the job was cancelled"));
    });
}

#[test]
fn the_status_line_gives_the_reason_for_a_wait_and_ctrl_c_leaves_the_queue() {
    let stack = Stack::start("--workers 1");
    let user = equip(stack.user());
    let busy = user.start("run endless.cuf");
    busy.prints("began");
    let mut terminal = Terminal::run(&user, "run hello.cuf");
    let shown = terminal.shows("waiting: the one worker that can take the job is busy");
    let id = user.newest_job();
    assert!(shown.contains(&id), "{shown}");
    terminal.press_ctrl_c();
    assert_eq!(terminal.ends_with("cancelled").0, 130);
    user.cufo(&format!("wait {id}")).exits(130);
}

#[test]
fn the_status_line_never_erases_an_unfinished_line() {
    let user = User::alone();
    let source = "write (*, '(a)', advance='no') 'one '\nflush(6)\ncall sleep(1)\nprint '(a)', 'two'";
    user.write("parts.cuf", program(source));
    let (status, shown) = Terminal::run(&user, "run parts.cuf").ends_with("two");
    assert_eq!((status, shown.lines().next()), (0, Some("one two")));
}

#[test]
fn an_error_shows_its_line_with_a_caret_under_the_fault() {
    here_and_on_a_server(|user| {
        user.write("typo.cuf", user.read("saxpy.cuf").replace("a * x(i)", "alpha * x(i)"));
        let (status, shown) = Terminal::run(user, "run typo.cuf").ends_with("^^^^^");
        let lines: Vec<_> = shown.lines().collect();
        let source = lines.iter().position(|line| line.contains("alpha * x(i)")).unwrap();
        assert_eq!(lines[source + 1].find("^^^^^"), lines[source].find("alpha"), "{shown}");
        assert!(status == 126 && shown.starts_with("error") && shown.contains("typo.cuf:12"), "{shown}");
    });
}
