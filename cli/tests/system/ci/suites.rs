//! What a test is, and when it passes.

use super::verdicts;
use crate::{
    programs::program,
    support::{Process, Stack, User},
};

/// Prints its argument, its input, a data file, a variable, a macro and a shared constant, and exits with the first.
const ECHO: &str = "use shared
#include \"step.h\"
    character(len=9) :: argument, variable
    real :: x, y
    integer :: status
    call get_command_argument(1, argument)
    call get_environment_variable('WORD', variable)
    read (argument, *) status
    read *, x
    open (10, file='y.dat')
    read (10, *) y
    print *, status, x, y, trim(variable), STEP, answer
    print *, 'time', 0.25
    write (0, *) 'the end'
    call exit(status)";

fn suite(user: &User) {
    let settings = "flags = ['-Iinc', '--env', 'WORD=hi']\nargs = ['3']\nexit = 3\ndata = ['y.dat']\nignore = ['time']";
    user.write("lib/shared.f90", "module shared\ninteger, parameter :: answer = 42\nend module")
        .write("t/echo/main.F90", program(ECHO))
        .write("t/echo/inc/step.h", "#define STEP 7")
        .write("t/echo/y.dat", "2.5")
        .write("t/echo/x.in", "1.000001")
        .write("t/echo/case.toml", format!("{settings}\nstdin_file = 'x.in'\nstderr = ['THE END']"))
        .write("t/echo/expected.txt", "\u{feff}3 1.0 2.5 hi 7 42\r\n\r\ntime 9.0\r\n")
        .write("t/refused.cuf", program("integer :: i\ni = 1 +* 2  ! <-- here"))
        .write("t/refused.toml", "exit = 126\nstderr = ['--> refused.cuf:3', '--> t/refused']")
        .write("t/gpu.cuf", "")
        .write("t/gpu.toml", "only = 'gpu'")
        .write("t/.hidden/lock.cuf", "");
}

#[test]
fn a_folder_is_judged_alike_here_and_on_a_server() {
    // Fewer may be queued than there are tests.
    let stack = Stack::start("--workers 1 --max-queued 2");
    for user in [stack.user(), User::alone()] {
        suite(&user);
        let half = program("real :: x\nread *, x\nprint *, x / 2\nif (x < 0) error stop 4");
        let cases = [
            ("far", "stdin = '1.001'"),
            ("near", "stdin = '1.001'\ntolerance = 1e-2"),
            ("quiet", "stdin = '1'\nstderr = ['hello']"),
            ("sound", "stdin = '1'\nexit = 'fault'"),
            ("stops", "stdin = '-1'"),
            ("typo", "exits = 1"),
            ("unknown", "flags = ['--sm', '7']"),
        ];
        user.write("lib/half.inc", half);
        for (name, settings) in cases {
            user.write(&format!("t/u/{name}.f90"), "include '../../lib/half.inc'")
                .write(&format!("t/u/{name}.toml"), settings)
                .write(&format!("t/u/{name}.expected"), "0.5");
        }
        let ran = user.cufo("test t --with lib/shared.f90 --report r.json").exits(1);
        let mut verdicts = verdicts(&user, "r.json");
        let (unknown, typo) = (verdicts.pop().unwrap(), verdicts.pop().unwrap());
        assert!(unknown.starts_with("t/u/unknown.f90 error") && unknown.contains("sm_7;"), "{unknown}");
        assert!(typo.starts_with("t/u/typo.f90 error in t/u/typo.toml"), "{typo}");
        let expected = [
            "t/echo passed",
            "t/gpu.cuf skipped it is only for a GPU",
            "t/refused.cuf passed",
            "t/u/far.f90 failed standard output, line 1 is not as expected",
            "t/u/near.f90 passed",
            "t/u/quiet.f90 failed no message matches /hello/",
            "t/u/sound.f90 failed it exited with 0, and should fail at run time",
            "t/u/stops.f90 failed it exited with 4",
        ];
        assert_eq!(verdicts, expected);
        for text in ["[10/10] ", "| expected: 0.5\n", "| ERROR STOP 4", "unknown field `exits`"] {
            assert!(ran.stdout.contains(text), "{text:?} is not in {}", ran.stdout);
        }
        assert!(ran.stdout.contains("\n3 passed, 4 failed, 2 could not run, 1 skipped, in "), "{}", ran.stdout);

        user.cufo("test t --filter refused --filter gpu").exits(0);
        user.cufo("test t/u/typo.f90 t/refused.cuf").exits(125);
        user.cufo("test t --skip refused --filter refused").exits(77);
        assert_eq!(user.litter(), [] as [std::path::PathBuf; 0]);
    }
}

#[test]
fn a_slip_that_would_test_nothing_is_refused() {
    let user = User::alone();
    user.write("t/a.cuf", "").write("empty/notes.txt", "").write("odd/a.cuf", "").write("odd/b.expected", "");
    user.cufo("test nowhere").refuses("cannot read nowhere");
    user.cufo("test t empty").refuses("empty has no test");
    user.cufo("test odd").refuses("odd/b.expected belongs to no test");
    for (folder, name, text) in [
        ("b", "a.f90.toml", "exit = 3"),
        ("c", "a.expected.txt", "2"),
        ("d", "a.EXPECTED", "2"),
        ("e", "expected", "2"),
        ("whole", "a.expected", "2"),
    ] {
        user.write(&format!("{folder}/a.f90"), "")
            .write(&format!("{folder}/{name}"), text)
            .write("whole/case.toml", "");
        user.cufo(&format!("test {folder}")).refuses(&format!("{folder}/{name} belongs to no test"));
    }
    user.write("one/a.f90", "print *, 1\nend\n").write("one/expected.txt", "2").write("one/fpm.toml", "name = 'a'");
    assert!(user.cufo("test one/a.f90 --junit j.xml").exits(1).stdout.contains("expected: 2"));
    let mut serverless = user.command("test one --junit j.xml");
    Process::start(serverless.env("CUFO_TOKEN", "secret").env("CUFO_SERVER", "")).finish().refuses("but no server");
    assert!(!user.path("j.xml").exists(), "an earlier run's verdicts would be published");
    user.cufo("test t --filter b").refuses("--filter matches none of the 1 tests");
    user.cufo("test --junit t/a.cuf t").refuses("must end in .xml");
    user.cufo("test t -Mnonsense").refuses("-Mnonsense");
}
