//! What `--time`, `--notify` and the timeline say of a run, however it ends.

use std::{
    io::{Read, pipe},
    process::Stdio,
};

use cufo_proto::v1::{jobs_client::JobsClient, *};
use futures_util::TryStreamExt;
use itertools::Itertools;
use nix::sys::signal::Signal;
use prost::Message;
use serde_json::Value;

use crate::{
    runs::here_and_on_a_server,
    support::{Stack, User, example},
};

/// `lines` begin at line 19 of the main program.
fn source(lines: &str) -> String {
    format!(
        "module m
        contains
        attributes(global) subroutine tick(a)
          integer :: a(:)
          a(1) = a(1) + 1
        end subroutine
        attributes(global) subroutine spin(a)
          integer, volatile :: a(:)
          do while (a(1) /= -1)
          end do
        end subroutine
        end module
        program main
        use m; use cudafor
        integer, device :: a_d(8), b_d(8)
        integer :: a(8) = 0, i, status
        integer(cuda_stream_kind) :: streams(2)
        integer, pointer, volatile :: nowhere => null()
        {lines}
        end program"
    )
}

/// Some fields of each site in a report, with blanks between them.
fn sites(report: &Value, list: &str, fields: &str) -> Vec<String> {
    let text = |site: &Value, field: &str| match site.pointer(&format!("/{field}")) {
        Some(Value::String(text)) => text.trim_start_matches("DIRECTION_").into(),
        value => value.map_or("-".into(), Value::to_string),
    };
    let sites = report["timings"][list].as_array().unwrap_or_else(|| panic!("{report}"));
    sites.iter().map(|site| fields.split(' ').map(|field| text(site, field)).join(" ")).sorted().collect()
}

fn launches(report: &Value) -> Vec<String> {
    sites(report, "launchSites", "location/line kernel launches timedLaunches")
}

fn transfers(report: &Value) -> Vec<String> {
    sites(report, "transferSites", "location/line procedure direction transfers bytes timedBytes")
}

fn trace(stderr: &str) -> Vec<&str> {
    stderr.lines().filter(|line| line.contains(" CUDA ")).collect()
}

#[test]
fn every_kind_of_transfer_is_counted_and_timed() {
    let user = User::alone();
    let lines = "a_d = a
        b_d(1:4) = a_d(1:8:2)
        status = cudaStreamCreate(streams(1)) + cudaMemcpy(a, a_d, 3) + cudaMemcpy2D(a, 4, a_d, 4, 2, 2)
        status = cudaMemcpyAsync(a_d, a, 5, stream=streams(1)) + cudaMemcpy(a, a_d, 9)
        call library(a)
        !$acc enter data copyin(a)
        !$acc update self(a(1:2))
        if (cudaMemcpy(a, a_d, 1) /= 0) error stop
        contains
        subroutine library(x)
          use cublas
          integer :: x(8)
          status = cublasSetVector(6, 4, x, 1, a_d, 1)
        end subroutine";
    let ran = user.write("a.cuf", source(lines)).cufo("run -acc --time --report r.json a.cuf").exits(0);
    let expected = [
        "- cudaMemcpy TO_HOST 1 4 4",
        "19 main TO_DEVICE 1 32 32",
        "20 main DEVICE_TO_DEVICE 1 16 16",
        "21 main TO_HOST 2 28 28",
        "22 main TO_DEVICE 1 20 20",
        "24 main TO_DEVICE 1 32 32",
        "25 main TO_HOST 1 8 8",
        "31 library TO_DEVICE 1 24 24",
    ];
    assert_eq!(transfers(&user.json("r.json")), expected);
    ran.says("in main (a.cuf)").says("device to device");
}

#[test]
fn a_graph_is_timed_as_a_whole_and_its_parts_are_counted() {
    let user = User::alone();
    let lines = "type(cudaGraph) :: graph; type(cudaGraphExec) :: exec
        status = cudaStreamCreate(streams(1)) + cudaforSetDefaultStream(streams(1))
        status = cudaStreamBeginCapture(streams(1), cudaStreamCaptureModeGlobal)
        call tick<<<1, 1, 64>>>(a_d)
        b_d = a_d
        status = cudaStreamEndCapture(streams(1), graph)
        status = cudaGraphInstantiate(exec, graph, 0)
        do i = 1, 3
          status = cudaGraphLaunch(exec, streams(1))
        end do";
    let ran = user.write("a.cuf", source(lines)).cufo("run --notify --report r.json a.cuf").exits(0);
    let report = user.json("r.json");
    assert_eq!(launches(&report), ["22 tick 3 0", "27 (graph) 3 3"]);
    assert_eq!(sites(&report, "launchSites", "kernel sharedBytes"), ["(graph) 0", "tick 64"]);
    assert_eq!(transfers(&report), ["23 main DEVICE_TO_DEVICE 3 96 0"]);
    assert_eq!(trace(&ran.stderr).len(), 9);
}

#[test]
fn the_trace_keeps_its_place_among_the_programs_own_output() {
    let user = User::alone();
    let lines = "do i = 1, 200
          print '(i0)', i
          call tick<<<dim3(2, 3, 1), 4, 16>>>(a_d)
        end do
        write (0, '(a)') 'done'
        a = a_d";
    user.write("a.cuf", source(lines));
    let ((mut reader, writer), mut both) = (pipe().unwrap(), String::new());
    let mut run = user
        .command("run --notify a.cuf")
        .stdout(writer.try_clone().unwrap())
        .stderr(Stdio::from(writer))
        .spawn()
        .unwrap();
    reader.read_to_string(&mut both).unwrap();
    assert!(run.wait().unwrap().success(), "{both}");
    let launch = "launch CUDA kernel file=a.cuf function=main line=21 device=0 grid=2x3 block=4 sharedbytes=16 \
        kernel=tick thread=0 stream=0";
    let download = "download CUDA data file=a.cuf function=main line=24 device=0 bytes=32 thread=0 stream=0";
    assert_eq!(both, format!("{}\ndone\n{download}\n", (1..=200).map(|step| format!("{step}\n{launch}")).join("\n")));
}

#[test]
fn the_notify_variables_are_masks() {
    let user = User::alone();
    user.write("a.cuf", source("a_d = a\ncall tick<<<1, 1>>>(a_d)"));
    for (variable, expected) in [
        ("PGI_ACC_NOTIFY=1", "launch"),
        ("NVCOMPILER_ACC_NOTIFY=2", "upload"),
        ("ACC_NOTIFY=31", "upload launch"),
        ("PGI_ACC_NOTIFY=0", ""),
    ] {
        let ran = user.cufo(&format!("run --env {variable} a.cuf")).exits(0);
        assert_eq!(ran.stderr.lines().flat_map(|line| line.split(' ').next()).join(" "), expected, "{variable}");
    }
}

#[test]
fn a_statement_whose_launches_differ_in_shape_says_so() {
    let user = User::alone();
    user.write("a.cuf", source("do i = 1, 2\ncall tick<<<i, 1>>>(a_d)\ncall tick<<<1, 1>>>(a_d)\nend do"));
    user.cufo("run --time --report r.json a.cuf").exits(0).says("2x1x1 (shapes vary)");
    assert_eq!(sites(&user.json("r.json"), "launchSites", "location/line shapesVary"), ["20 true", "21 false"]);
}

#[test]
fn many_short_launches_are_all_counted_and_the_report_says_that_their_time_is_estimated() {
    let user = User::alone();
    let lines = "a_d = 0
        do i = 1, 20000
          call tick<<<1, 1>>>(a_d)
          if (i <= 100) call tick<<<1, 1>>>(b_d)
          if (mod(i, 10) == 0) call tick<<<1, 1>>>(a_d(::2))
        end do
        a = a_d
        print '(i0)', a(1)";
    let ran = user.write("a.cuf", source(lines)).cufo("run --time --report r.json a.cuf").exits(0);
    ran.prints("22000\n").says(" timed)").says("~ estimated from a sample");
    let report = user.json("r.json");
    let counts = sites(&report, "launchSites", "location/line launches generalLaunches");
    assert_eq!(counts, ["21 20000 0", "22 100 0", "23 2000 2000"]);
    assert_eq!(launches(&report)[1], "22 tick 100 100");
    let all = report["timings"]["launchSites"].as_array().unwrap();
    let sum = |field: &str| all.iter().map(|site| site[field].as_f64().unwrap()).sum::<f64>();
    assert!(sum("estimatedLaunches") > 0.0 && sum("timedLaunches") + sum("estimatedLaunches") == 22100.0);
    let kernel = report["kernels"].as_array().unwrap().iter().find(|kernel| kernel["name"] == "tick").unwrap();
    let figure = |field: &str| kernel[field].as_f64().unwrap();
    assert_eq!(figure("estimatedLaunches"), sum("estimatedLaunches"));
    assert!(figure("totalSeconds") >= 22100.0 * figure("minSeconds"));
    assert!((figure("totalSeconds") - sum("totalSeconds")).abs() < 1e-9);
}

const SOME_WORK: &str = "a_d = a\ndo i = 1, 7\ncall tick<<<1, 1>>>(a_d)\nend do\n";

#[test]
fn what_was_measured_survives_a_crash() {
    let user = User::alone();
    for (end, status) in [("nowhere = 1", 139), ("call abort", 134), ("call kill(getpid(), 15)\ncall sleep(100)", 143)]
    {
        user.write("a.cuf", source(&format!("{SOME_WORK}{end}")));
        user.cufo("run -O0 --time --report r.json a.cuf").exits(status).says("a.cuf:21");
        assert_eq!(launches(&user.json("r.json")), ["21 tick 7 7"], "{end}");
        assert_eq!(transfers(&user.json("r.json")), ["19 main TO_DEVICE 1 32 32"], "{end}");
    }
}

#[test]
fn a_kernel_that_never_ends_is_counted_and_what_came_before_is_timed() {
    let user = User::alone();
    user.write("a.cuf", source(&format!("{SOME_WORK}call spin<<<1, 1>>>(a_d)")));
    user.cufo("run --timeout 3 --report r.json a.cuf").exits(124);
    assert_eq!(launches(&user.json("r.json")), ["21 tick 7 7", "23 spin 1 0"]);
}

#[test]
fn no_launch_is_lost_to_a_cancel_or_the_time_limit() {
    // The program dies between a launch and its line, or between that and the next.
    let check = |user: &User, printed: &str| {
        let (printed, counted) =
            (printed.lines().count() as u64, user.json("r.json")["kernels"][0]["launches"].as_u64());
        assert!(printed > 0 && [Some(printed), Some(printed + 1)].contains(&counted), "{printed} and {counted:?}");
    };
    let lines = |end: &str| {
        source(&format!("do i = 1, huge(i) - 1\ncall tick<<<1, 1>>>(a_d)\nprint '(a)', 'x'\n{end}\nend do"))
    };
    here_and_on_a_server(|user| {
        check(user, &user.write("a.cuf", lines("")).cufo("run --timeout 2 --report r.json a.cuf").exits(124).stdout);
        let run = user
            .write("a.cuf", lines("if (i == 50) then\nwrite (0, *) 'there'\ncall sleep(1000)\nend if"))
            .start("run --report r.json a.cuf");
        run.says("there");
        run.signal(Signal::SIGINT);
        run.finish().exits(130);
        assert_eq!(launches(&user.json("r.json")), ["20 tick 50 50"]);
    });
}

/// Runs a program through the API on two devices.
async fn timeline_of(stack: &Stack, lines: &str, timeline: bool) -> (JobResult, Option<Timeline>) {
    let mut jobs = JobsClient::new(stack.channel(&stack.admin_token));
    let run = RunOptions { device: DeviceKind::Cpu.into(), device_count: 2, timeline, ..RunOptions::default() };
    let sources = vec![File { name: "a.cuf".into(), body: Some(file::Body::Contents(source(lines).into())) }];
    let spec = JobSpec { action: Action::Run.into(), sources, run: Some(run), ..JobSpec::default() };
    let request = SubmitJobRequest { request_id: String::new(), spec: Some(spec) };
    let job_id = jobs.submit_job(request).await.unwrap().into_inner().id;
    stack.user().cufo(&format!("wait {job_id}"));
    let result = jobs.get_job(GetJobRequest { job_id: job_id.clone() }).await.unwrap().into_inner().result.unwrap();
    let Some(artifact) = result.artifacts.iter().find(|it| it.kind() == ArtifactKind::Timeline) else {
        return (result, None);
    };
    let chunks = jobs.fetch_artifact(FetchArtifactRequest { job_id, name: artifact.name.clone() }).await.unwrap();
    let bytes: Vec<u8> = chunks.into_inner().map_ok(|chunk| chunk.data.to_vec()).try_concat().await.unwrap();
    (result, Some(Timeline::decode(&*bytes).unwrap()))
}

#[tokio::test]
async fn the_timeline_has_every_launch_and_transfer_on_its_stream_even_after_a_crash() {
    let stack = Stack::start("--workers 1");
    let lines = "status = cudaStreamCreate(streams(1)) + cudaStreamCreate(streams(2))
        a_d = a
        do i = 1, 100000
          call tick<<<1, 1, 0, streams(2)>>>(a_d)
        end do
        call tick<<<1, 1, 0, streams(1)>>>(a_d)
        status = cudaSetDevice(1)
        a = b_d
        call abort";
    let (result, timeline) = timeline_of(&stack, lines, true).await;
    let timeline = timeline.unwrap();
    assert_eq!((result.exit_status, timeline.left_out), (134, 0));
    let order = (0..timeline.bytes.len()).sorted_by_key(|&index| timeline.start_nanoseconds[index]).collect_vec();
    let describe = |&index: &usize| {
        let Track { device, stream } = timeline.tracks[timeline.track_indices[index] as usize];
        let activity = &timeline.activities[timeline.activity_indices[index] as usize];
        (
            activity.location.as_ref().unwrap().line,
            &*activity.kernel,
            activity.direction(),
            device,
            stream,
            timeline.bytes[index],
        )
    };
    let expected = [
        (1, (20, "", Direction::ToDevice, 0, 0, 32)),
        (100_000, (22, "tick", Direction::Unspecified, 0, 1, 0)),
        (1, (24, "tick", Direction::Unspecified, 0, 2, 0)),
        (1, (26, "", Direction::ToHost, 1, 0, 32)),
    ];
    assert_eq!(order.iter().map(describe).dedup_with_count().collect_vec(), expected);
    let launched = (0..order.len()).filter(|&index| timeline.bytes[index] == 0);
    let nanoseconds: u64 = launched.map(|index| timeline.duration_nanoseconds[index]).sum();
    assert_eq!(nanoseconds as f64 / 1e9, result.kernels[0].total_seconds);

    assert_eq!(timeline_of(&stack, "a_d = a", false).await.1, None);
}

#[tokio::test]
async fn a_program_cannot_overfill_its_timeline_or_name_what_is_not_there() {
    let lines = r#"interface
          integer(8) function put(fd, text, count) bind(c, name='write')
            integer, value :: fd
            character :: text(*)
            integer(8), value :: count
          end function
        end interface
        character(len=:), allocatable :: text
        text = '{"Spans":{"left_out":0,"kinds":[[{"device":0,"stream":0},{"Transfer":[{"Call":"Memcpy"},"ToHost"]}],'
        text = text // '[{"device":0,"stream":0},{"Kernel":{"site":99,"kernel":0}}]],'
        text = text // '"spans":[[1,0,0,0],[2,0,0,0]' // repeat(',[0,0,0,0]', 50001) // ']}}' // achar(10)
        do i = 1, 20
          if (put(3, text, len(text, 8)) /= len(text)) error stop
        end do"#;
    let (result, timeline) = timeline_of(&Stack::start("--workers 1"), lines, true).await;
    let timeline = timeline.unwrap();
    assert_eq!((result.exit_status, timeline.bytes.len(), timeline.left_out), (0, 1_000_000, 60));
    assert_eq!((timeline.tracks.len(), timeline.activities.len()), (1, 1));
}

#[test]
fn more_totals_than_a_report_holds_cost_no_message() {
    let user = User::alone();
    let lines = format!("!$omp parallel num_threads(40)\n{}!$omp end parallel\na(1:i) = a_d", "a_d = a\n".repeat(250));
    user.write("a.cuf", source(&format!("i = 2\n{lines}")));
    user.cufo("run -mp -O0 --report r.json a.cuf")
        .exits(1)
        .says("cannot be assigned")
        .says("the times cover only the first");
    assert!(transfers(&user.json("r.json")).len() > 5000);
}

#[test]
fn each_device_of_the_dot_product_has_its_own_table_and_trace() {
    let user = User::alone();
    let ran = user.write("tdot.f90", example("tdot.f90")).cufo("run -acc -mp --gpus 2 --time --notify tdot.f90");
    let ran = ran.exits(0).prints("on the host:    25002500.0\non the devices: 25002500.0\n");
    for device in 0..2 {
        let at = format!("file=tdot.f90 function=part line=32 device={device}");
        let lines =
            trace(&ran.stderr).into_iter().filter(|line| line.contains(&format!("device={device}"))).collect_vec();
        let upload = |name| format!("upload CUDA data {at} variable={name} bytes=40000 thread={device} stream=0");
        assert!(lines.len() == 3 && lines[2].starts_with("launch CUDA kernel"), "{}", ran.stderr);
        assert_eq!(lines[..2].iter().copied().sorted().collect_vec(), [upload("a"), upload("b")]);
    }
    ran.says("in part (tdot.f90), thread 0 on device 0").says("in part (tdot.f90), thread 1 on device 1");
}

#[test]
fn the_nested_example_counts_primes() {
    let expected =
        "primes up to    10:    4\nprimes up to   100:   25\nprimes up to  1000:  168\nprimes up to 10000: 1229\n";
    User::alone().write("nested.cuf", example("nested.cuf")).cufo("run nested.cuf").exits(0).prints(expected);
}
