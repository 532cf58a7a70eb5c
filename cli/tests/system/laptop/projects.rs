//! `cufo.toml`, and `cufo run --watch`.

use std::{fs, io::ErrorKind, net::TcpListener};

use nix::sys::signal::Signal;

use crate::support::{Process, Ran, Stack, User};

const MAIN: &str = "#include \"size.h\"
    include 'top.inc'
    open(7, file='cases/a.dat')
    read(7, *) k
    print '(4(i0, 1x))', SIZE, N, top, k
    end\n";

fn within(user: &User, folder: &str, words: &str) -> Ran {
    Process::start(user.command(words).current_dir(user.path(folder))).finish()
}

#[test]
fn a_bare_run_takes_sources_flags_and_data_from_the_project_in_any_of_its_folders() {
    let user = User::alone();
    user.write("cufo.toml", "sources = ['src']\nflags = ['-I', 'inc', '-DN=2']\ndata = ['cases']\n");
    user.write("src/main.CUF", MAIN).write("inc/size.h", "#define SIZE 1\n").write("cases/a.dat", "4\n");
    user.write("top.inc", "integer, parameter :: top = 3\n").write("other/wrong.cuf", "x = \nend\n");
    user.cufo("check").exits(0);
    within(&user, "cases", "run").exits(0).prints("1 2 3 4\n");
    within(&user, "src", "run main.CUF -DN=5").exits(0).prints("1 5 3 4\n");
    within(&user, "other", "check wrong.cuf").exits(126);
    // Without `sources` it is the whole folder.
    user.write("other/cufo.toml", "");
    within(&user, "other", "check").exits(126).says("wrong.cuf:1");
}

#[test]
fn a_faulty_project_is_refused_with_the_cause() {
    let user = User::alone();
    user.cufo("run").refuses("no cufo.toml");
    for (text, cause) in [
        ("source = ['a.cuf']", "unknown field `source`"),
        ("flags = '-O2'", "expected a sequence"),
        ("flags = ['--no-sandbox']", "`--no-sandbox` is none"),
        ("flags = ['a.cuf']", "`a.cuf` is none"),
        ("flags = ['-Mpreproces']", "did you mean `-Mpreprocess`"),
        ("flags = ['-I']", "needs a value"),
        ("sources = []", "`sources` is empty"),
        ("token = 'x'", "unknown field `token`"),
    ] {
        user.write("cufo.toml", text).cufo("check").exits(125).says("cannot use cufo.toml").says(cause);
    }
    user.cufo("logout").exits(0);
}

#[test]
fn a_project_only_chooses_among_the_servers_that_the_user_has_logged_in_to() {
    let stranger = TcpListener::bind("127.0.0.1:0").unwrap();
    stranger.set_nonblocking(true).unwrap();
    let stack = Stack::start("--workers 1");
    let (_replica, second) = stack.replica("--listen 127.0.0.1:0");
    let (user, tenants) = (User::alone().with_token(&stack.admin_token), ["first", "second"]);
    user.write("a.cuf", "end\n");
    for (url, tenant) in [&stack.url, &second].into_iter().zip(tenants) {
        user.write("token", stack.token(&format!("--tenant {tenant}")));
        user.cufo(&format!("login {url} --token-file token")).exits(0);
    }

    user.write("cufo.toml", format!("server = 'http://{}'", stranger.local_addr().unwrap()));
    for words in ["run", "submit --token-file token", "jobs", "doctor"] {
        user.cufo(words).refuses("if you trust it, `cufo login`");
    }
    user.cufo("check").exits(0);
    user.cufo("targets --local").exits(0);
    user.cufo(&format!("jobs --server {second}")).exits(0);
    assert_eq!(stranger.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    // The earlier login, and not the latest or CUFO_TOKEN.
    let id = user.write("cufo.toml", format!("server = '{}/'", stack.url)).submit("");
    let job = user.cufo(&format!("status {id} --json")).exits(0).stdout;
    assert_eq!(serde_json::from_str::<serde_json::Value>(&job).unwrap()["tenant"], "first");
}

#[test]
fn a_watched_run_starts_again_on_each_save_and_outlives_mistakes() {
    let user = User::alone();
    let source = "include 'n.inc'
        read *, i
        open(7, file='count.dat')
        read(7, *) k
        rewind 7
        write(7, *) k + 1
        close(7)
        print '(a, 3(1x, i0))', 'run', n, i, k
        end\n";
    user.write("cufo.toml", "sources = 3").write("input", "8\n").write("count.dat", "0\n");
    user.cufo("run --watch").exits(125).says("cannot use cufo.toml");
    user.write("cufo.toml", "sources = ['src']\ndata = ['count.dat']").write("src/a.f90", "x = \nend\n");
    let watching = Process::start(user.command("run --watch").stdin(fs::File::open(user.path("input")).unwrap()));
    watching.says("exit status 126; waiting");

    // As an editor saves.
    user.write("src/.a.f90.new", source);
    fs::rename(user.path("src/.a.f90.new"), user.path("src/a.f90")).unwrap();
    watching.says("include 'n.inc'");
    user.write("src/n.inc", "parameter (n = 1)\n");
    watching.prints("run 1 8 0");
    watching.says("exit status 0; waiting");
    user.write("count.dat", "40\n");
    watching.prints("run 1 8 40");
    user.write("src/n.inc", "parameter (n = 2)\n");
    watching.prints("run 2 8");
    user.write("cufo.toml", "sources = ['absent.f90']");
    watching.says("cannot read absent.f90");
    watching.signal(Signal::SIGINT);
    assert_eq!(watching.finish().exits(130).stdout.lines().count(), 3);
}

#[test]
fn a_save_cancels_the_job_that_a_watched_run_still_has_on_the_server() {
    let stack = Stack::start("--workers 1");
    let user = stack.user();
    let spinner = |text: &str| format!("print '(a)', '{text}'\nflush(6)\ndo\ncall sleep(1)\nend do\nend\n");
    let watching = user.write("a.f90", spinner("first")).start("run --watch a.f90");
    watching.prints("first");
    user.write("a.f90", spinner("second"));
    watching.prints("second");
    watching.signal(Signal::SIGINT);
    watching.finish().exits(130);
    assert_eq!(user.cufo("jobs").exits(0).stdout.matches("cancelled").count(), 2);
}
