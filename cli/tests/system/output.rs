//! The files that a program wrote come back, and cost the user none of their own.

use std::{fs, os::unix::fs::symlink};

use cufo_proto::v1::{FetchFileRequest, JobResult, OutputFile};
use nix::sys::signal::Signal;
use tonic::Code;

use crate::{
    programs::{equip, program, shell},
    rpc::{Rpc, code, spec},
    runs::here_and_on_a_server,
    support::{Stack, User},
};

/// The names in the report `r.json`.
fn listed(user: &User) -> Vec<String> {
    let name = |output: &serde_json::Value| output["name"].as_str().unwrap().to_owned();
    user.json("r.json")["outputFiles"].as_array().unwrap().iter().map(name).collect()
}

#[test]
fn new_and_changed_files_come_back_and_the_report_lists_them() {
    here_and_on_a_server(|user| {
        user.write("in/same", "same").write("in/changed", "old").write("in/removed", "gone");
        let script = "touch in/same in/empty; printf new >in/changed; rm in/removed; mkdir -p a/b; printf abc >a/b/c
            touch $TMPDIR/scratch";
        let ran = shell(user, "--data in --output out --report r.json", script).finish().exits(0).prints("");
        assert_eq!(ran.stderr, "cufo: wrote out/a/b/c\ncufo: wrote out/in/changed\ncufo: wrote out/in/empty\n");
        assert_eq!(listed(user), ["a/b/c", "in/changed", "in/empty"]);
        assert_eq!(user.json("r.json")["outputFiles"][0]["file"]["sizeBytes"], 3);
        let contents =
            ["out/a/b/c", "out/in/changed", "out/in/empty", "in/changed", "in/removed"].map(|name| user.read(name));
        assert_eq!(contents, ["abc", "new", "", "old", "gone"]);
        user.cufo("run hello.cuf --output hello.cuf").refuses("cannot make the folder hello.cuf");
    });
}

#[test]
fn files_come_back_after_a_crash_the_time_limit_and_a_cancel() {
    let start = "integer, pointer, volatile :: p => null()
        open(10, file='log.txt')\nwrite(10, '(a)') 'so far'\nflush(10)\nprint '(a)', 'began'\nflush(6)";
    here_and_on_a_server(|user| {
        user.write("crash.cuf", program(&format!("{start}\np = 1")));
        user.write("spin.cuf", program(&format!("{start}\ndo\ncall sleep(1)\nend do")));
        user.cufo("run -O0 crash.cuf --output crashed").exits(139);
        user.cufo("run spin.cuf --timeout 5 --output late").exits(124);
        let run = user.start("run spin.cuf --output cancelled");
        run.prints("began");
        run.signal(Signal::SIGINT);
        run.finish().exits(130);
        for folder in ["crashed", "late", "cancelled"] {
            assert_eq!(user.read(&format!("{folder}/log.txt")), "so far\n");
        }
    });
}

#[test]
fn no_file_of_the_users_is_lost_and_no_link_of_theirs_is_followed() {
    here_and_on_a_server(|user| {
        let elsewhere = User::alone();
        elsewhere.write("target", "untouched");
        symlink(elsewhere.path("target"), user.path("link")).unwrap();
        symlink(elsewhere.path(""), user.path("linked")).unwrap();
        user.write("mine", "mine").write("mine.~1~", "older").write("equal", "job\n").write("folder/x", "");
        user.write("part.inc", "integer :: i\n").write("more.f90", "module more\ninclude 'part.inc'\nend module\n");
        let script = "mkdir linked
            for f in mine equal more.f90 part.inc r.json link linked/x folder; do echo job >$f; done";
        let ran = shell(user, "more.f90 --report r.json", script).finish().exits(0);
        ran.says("replaced mine; the earlier file is now mine.~2~")
            .says("did not write more.f90, since that is a source")
            .says("the program's file is linked_x.new");
        for name in ["mine", "more.f90.new", "part.inc.new", "r.json.new", "link.new", "linked_x.new", "folder.new"] {
            assert_eq!(user.read(name), "job\n", "{name}");
        }
        assert_eq!(
            ["mine.~1~", "mine.~2~", "part.inc"].map(|name| user.read(name)),
            ["older", "mine", "integer :: i\n"]
        );
        assert!(user.read("more.f90").starts_with("module") && listed(user).len() == 8);
        assert_eq!(elsewhere.read("target"), "untouched");
        assert!(!elsewhere.path("x").exists() && !user.path("equal.~1~").exists());
    });
}

#[test]
fn only_regular_files_come_back_and_their_names_stay_text() {
    here_and_on_a_server(|user| {
        user.write("private/note", "private");
        let script = format!(
            "ln -s {0}/note file; ln -s {0} folder; mkfifo pipe; touch $(printf \"a\\033b\")",
            user.path("private").display()
        );
        let ran = shell(user, "--output out --report r.json", &script).finish().exits(0);
        assert!(!ran.stderr.contains('\x1b'), "{}", ran.stderr);
        ran.says("\"file\" did not come back: it is a link").says("\"folder\" did not").says("\"pipe\" did not");
        assert_eq!(listed(user), ["a\x1bb"]);
        assert_eq!(fs::read_dir(user.path("out")).unwrap().count(), 1);
        shell(user, "", "touch $(printf \"caf\\351\")").finish().exits(125).says("its name is not UTF-8");
    });
}

#[test]
fn a_limit_is_named_and_what_fits_still_comes_back() {
    let stack = Stack::start("--workers 1 --max-file 1500000 --max-returned 2000000");
    let user = equip(stack.user());
    let script = "truncate -s 10G a; truncate -s 1200000 b c; echo small >d";
    let ran = shell(&user, "--report r.json", script).finish().exits(125).says("not all of its files came back");
    ran.says("\"a\" did not come back: it has 10737418240 bytes, and the service's limit for one file is 1500000")
        .says("\"c\" did not come back: its 1200000 bytes would pass the service's limit of 2000000");
    assert_eq!((listed(&user), user.read("d")), (vec!["b".into(), "d".into()], "small\n".into()));
    user.write("huge", vec![0; 1_500_001])
        .cufo("run hello.cuf --data huge")
        .refuses("cannot send huge")
        .says("1500000");

    let alone = User::alone();
    let ran = shell(&alone, "--output out", "touch $(seq 10012)").finish().exits(125);
    ran.says("at most 10000 files come back").says("2 more files did not come back").says("wrote 9980 more files");
    assert_eq!(fs::read_dir(alone.path("out")).unwrap().count(), 10_000);
}

#[test]
fn wait_and_fetch_save_a_submitted_jobs_files() {
    let stack = Stack::start("--workers 1");
    let user = stack.user();
    let copy = "include 'part.inc'\nopen(10, file='in')\nread(10, *) i
        open(11, file='out')\nwrite(11, '(i0)') i + 1\nopen(12, file='part.inc')\nwrite(12, '(a)') 'job'";
    user.write("copy.cuf", program(copy)).write("part.inc", "integer :: i\n");
    let [first, second] = ["1", "2"].map(|number| user.write("in", number).submit("copy.cuf --data in"));
    user.cufo(&format!("wait {first}")).exits(0).says(&format!("cufo fetch {first} --output"));
    assert!(!user.path("out").exists());
    user.cufo(&format!("wait {first} {second} --output all")).exits(0).prints("");
    assert_eq!([&first, &second].map(|id| user.read(&format!("all/{id}/out"))), ["2\n", "3\n"]);
    user.cufo(&format!("wait {first} --output .")).exits(0).says("did not write ./part.inc");
    assert_eq!([user.read("out"), user.read("part.inc")], ["2\n", "integer :: i\n"]);
    user.cufo(&format!("fetch {second} --output one")).exits(0).says("wrote one/out");
    assert!(user.read("one/out") == "3\n" && !user.path(&format!("cufo-{second}")).exists());
    user.cufo(&format!("fetch {second}")).exits(0);
    assert_eq!(user.read(&format!("cufo-{second}/output/out")), "3\n");
}

#[tokio::test]
async fn the_service_refuses_a_result_whose_files_lead_out_or_were_not_stored() {
    let rpc = Rpc::start(20).await;
    let lease = rpc.hold(spec("a")).await;
    let pieces = futures_util::stream::iter([cufo_proto::v1::Chunk { data: "abc".into() }]);
    let stored = rpc.jobs().upload_file(pieces).await.unwrap().into_inner();
    let report = async |name: &str, file| {
        let output_files = vec![OutputFile { name: name.into(), file: Some(file) }];
        rpc.report(&lease, 0, vec![JobResult { output_files, ..JobResult::exited(0) }.into()]).await
    };
    let request = FetchFileRequest { job_id: lease.job_id.clone(), digest: stored.digest.clone() };
    assert_eq!(code(report("../x", stored.clone()).await), Code::InvalidArgument);
    assert_eq!(code(report("x", Default::default()).await), Code::InvalidArgument);
    assert_eq!(code(rpc.jobs().fetch_file(request.clone()).await), Code::NotFound);
    report("x", stored).await.unwrap();
    let mut chunks = rpc.jobs().fetch_file(request).await.unwrap().into_inner();
    assert_eq!(chunks.message().await.unwrap().unwrap().data, "abc");
}
