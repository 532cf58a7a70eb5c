//! A cancelled pipeline leaves no job behind.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{parsed, verdicts};
use crate::{
    programs::equip,
    support::{Stack, User, eventually},
};

/// Waits until one job runs and the rest of `count` are queued. Gives their ids.
pub fn unfinished(user: &User, count: usize) -> Vec<String> {
    let mut ids = Vec::new();
    eventually("all the jobs are there", || {
        let listed = user.cufo("jobs").exits(0).stdout;
        let rows = listed.lines().filter(|row| row.contains("running") || row.contains("queued"));
        ids = rows.map(|row| row.split(' ').next().unwrap().to_owned()).collect();
        ids.len() == count && listed.contains("running")
    });
    ids
}

pub fn are_cancelled(user: &User, ids: &[String]) {
    ids.iter().for_each(|id| drop(user.cufo(&format!("wait {id}")).exits(130)));
}

#[test]
fn either_signal_cancels_every_job_of_a_suite_and_sigterm_a_run_that_asks() {
    // Only two of the five can be watched.
    let stack = Stack::start("--workers 1 --max-open-calls 8");
    let user = equip(stack.user());
    (1..=5).for_each(|number| _ = user.write(&format!("t/{number}.cuf"), user.read("endless.cuf")));
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let suite = user.start("test t --junit j.xml");
        let ids = unfinished(&user, 5);
        suite.signal(signal);
        assert!(suite.finish().exits(130).stdout.starts_with("0 passed, 0 failed, 5 cancelled"));
        are_cancelled(&user, &ids);
        assert_eq!(parsed(&user, "j.xml")["counts"], json!([5, 0, 5, 0]));
    }

    let run = user.start("run --cancel-on-term endless.cuf");
    run.prints("began");
    run.signal(Signal::SIGTERM);
    run.finish().exits(130);
    are_cancelled(&user, &[user.newest_job()]);

    let run = user.start("run endless.cuf");
    run.prints("began");
    run.signal(Signal::SIGTERM);
    run.finish().exits(143);
    user.cufo(&format!("cancel {}", unfinished(&user, 1)[0])).exits(0);
}

#[test]
fn a_suite_on_this_machine_has_time_limits_and_stops_at_sigterm() {
    let user = equip(User::alone());
    user.write("t/1.cuf", user.read("endless.cuf")).write("t/1.toml", "flags = ['--timeout', '0.1']");
    user.write("t/2.cuf", user.read("endless.cuf")).write("t/3.cuf", user.read("endless.cuf"));
    let suite = user.start("test t --report r.json");
    suite.prints("FAILED");
    suite.signal(Signal::SIGTERM);
    suite.finish().exits(130);
    let verdicts = verdicts(&user, "r.json");
    assert!(verdicts[0].starts_with("t/1.cuf failed") && verdicts[0].contains("time limit"), "{verdicts:?}");
    assert_eq!(verdicts[1..], ["2", "3"].map(|name| format!("t/{name}.cuf cancelled the tests were cancelled")));
}
