//! What an operator's monitoring reads: Prometheus's page and the JSON log.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use cufo_proto::v1::*;
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::{
    programs::equip,
    rpc::{Rpc, spec},
    support::{Stack, User, eventually},
};

/// The value of the series that begins this way.
fn reading(stack: &Stack, series: &str) -> Option<f64> {
    let url = stack.process.says("metrics are at http://");
    let (mut connection, mut page) = (TcpStream::connect(url.split('/').next().unwrap()).unwrap(), String::new());
    connection.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    connection.read_to_string(&mut page).unwrap();
    page.lines().find_map(|line| line.strip_prefix(series)?.rsplit(' ').next()?.parse().ok())
}

#[test]
fn metrics_and_logs_follow_real_jobs() {
    let stack = Stack::start_as(User::alone(), "--workers 1 --metrics 127.0.0.1:0", &[("CUFO_LOG_FORMAT", "json")]);
    let [lab, other] = ["lab", "other"].map(|tenant| equip(stack.member(tenant)));
    let modules =
        |result: &str| reading(&stack, &format!(r#"cufo_cache_lookups_total{{cache="modules",result="{result}"}}"#));
    // One tenant's job warms the cache for its own next one alone.
    lab.cufo("run saxpy.cuf").exits(0);
    eventually("the job is counted", || modules("miss").is_some());
    let each = modules("miss").unwrap();
    for (user, hits) in [(&other, 0.0), (&lab, each)] {
        user.cufo("run saxpy.cuf -DOTHER").exits(0);
        eventually("the job is counted", || (modules("hit"), modules("miss")) == (Some(hits), Some(2.0 * each)));
    }
    let id = lab.newest_job();
    lab.cufo("run broken.cuf").exits(126);
    lab.submit("endless.cuf");
    lab.submit("hello.cuf");
    for (series, expected) in [
        (r#"cufo_jobs_finished_total{outcome="succeeded",tenant="lab"}"#, 2.0),
        (r#"cufo_jobs_finished_total{outcome="compile_error",tenant="lab"}"#, 1.0),
        (r#"cufo_stage_duration_seconds_count{stage="run"}"#, 3.0),
        (r#"cufo_queue_wait_seconds_count{tenant="lab"}"#, 4.0),
        (r#"cufo_queue_depth{tenant="lab"}"#, 1.0),
        (r#"cufo_queue_depth{tenant="other"}"#, 0.0),
        (r#"cufo_jobs_running{tenant="lab"}"#, 1.0),
        (r#"cufo_workers{state="busy"}"#, 1.0),
    ] {
        eventually(series, || reading(&stack, series) == Some(expected));
    }

    let log = stack.stop(Signal::SIGINT).0.stderr;
    let lines =
        log.lines().filter(|line| !line.starts_with("cufo: ")).map(|line| serde_json::from_str::<Value>(line).unwrap());
    let about: Vec<_> = lines.filter(|line| line["span"]["job"] == id).collect();
    let by = |part: &str| about.iter().filter(|line| line["target"].as_str().unwrap().starts_with(part)).count();
    assert_eq!((by("cufo_service"), by("cufo_worker")), (3, 1), "{about:#?}");
    let trace_id = about[0]["span"]["trace_id"].as_str().unwrap();
    assert!(
        trace_id.len() == 32
            && trace_id != "0".repeat(32)
            && about.iter().all(|line| line["span"]["trace_id"] == trace_id)
    );
}

#[tokio::test]
async fn a_gpus_time_comes_from_the_results_and_no_program_can_claim_more_than_it_ran() {
    let rpc = Rpc::with(Stack::start("--workers 0 --lease 8 --metrics 127.0.0.1:0")).await;
    for (total_seconds, emulated) in [(1.5, false), (1e9, false), (1.0, true)] {
        let launch_sites = vec![LaunchSite { total_seconds, ..LaunchSite::default() }];
        let result = JobResult {
            device: Some(Device { emulated, ..Device::default() }),
            stages: vec![StageTime { stage: Stage::Run.into(), seconds: 4.0 }],
            timings: Some(Timings { launch_sites, ..Timings::default() }),
            ..JobResult::exited(0)
        };
        rpc.report(&rpc.hold(spec("a")).await, 0, vec![result.into()]).await.unwrap();
    }
    let seconds = ["held", "busy"].map(|name| reading(&rpc.stack, &format!("cufo_gpu_{name}_seconds_total")));
    assert_eq!(seconds, [Some(8.0), Some(5.5)]);
}
