//! Small programs that several tests run.

use crate::support::{Process, User, example};

pub const SAXPY_OUTPUT: &str = "y(n) =  200001.0\nlargest error = 0.0\n";

/// A main program with these lines.
pub fn program(lines: &str) -> String {
    format!("program test\n{lines}\nend program test\n")
}

/// Gives the user these files:
/// - `saxpy.cuf`, the example;
/// - `hello.cuf`, which prints `hello`;
/// - `endless.cuf`, which prints `began` and never ends;
/// - `gated.cuf`, which prints `before`, waits for the file that its argument names, and prints `after`;
/// - `broken.cuf`, with a syntax error on line 3.
pub fn equip(user: User) -> User {
    let gated = "character(len=400) :: gate
        logical :: is_open
        call get_command_argument(1, gate)
        print '(a)', 'before'
        flush(6)
        do
          inquire(file=trim(gate), exist=is_open)
          if (is_open) exit
          call sleep(1)
        end do
        print '(a)', 'after'";
    user.write("saxpy.cuf", example("saxpy.cuf"))
        .write("hello.cuf", program("print '(a)', 'hello'"))
        .write("endless.cuf", program("print '(a)', 'began'\nflush(6)\ndo\ncall sleep(1)\nend do"))
        .write("gated.cuf", program(gated))
        .write("broken.cuf", program("integer :: i\ni = 1 +* 2"));
    user
}

/// The words that run `gated.cuf`. Only outside the sandbox can it see the user write the file `gate`.
pub fn gated(user: &User) -> String {
    format!("gated.cuf -- {}", user.path("gate").display())
}

/// Gives the user `shell.cuf`, and runs it: it runs `script` with bash.
pub fn shell(user: &User, options: &str, script: &str) -> Process {
    let source = "character(len=2000) :: script
        call get_command_argument(1, script)
        call execute_command_line('bash -c ''' // trim(script) // '''')";
    user.write("shell.cuf", program(source));
    Process::start(user.command(&format!("run {options} shell.cuf --")).arg(script))
}
