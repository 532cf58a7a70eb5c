//! What `cufo.v1.Jobs` promises.

use cufo_proto::{Bytes, chunks, v1::*};
use futures_util::{TryStreamExt, future::try_join_all, stream};
use itertools::Itertools;
use tonic::{Code, Streaming};
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};

use crate::rpc::{Rpc, code, output, spec};

#[tokio::test]
async fn a_request_id_makes_one_job_however_often_it_is_sent() {
    let rpc = Rpc::start(8).await;
    let ids = try_join_all((0..8).map(|_| rpc.submit("once", spec("a")))).await.unwrap();
    assert!(ids.iter().all_equal(), "{ids:?}");
    assert_eq!(code(rpc.submit("once", spec("b")).await), Code::AlreadyExists);
    assert_ne!(rpc.submit("", spec("a")).await.unwrap(), rpc.submit("", spec("a")).await.unwrap());
    assert_eq!(rpc.jobs().list_jobs(ListJobsRequest::default()).await.unwrap().into_inner().jobs.len(), 3);
}

#[tokio::test]
async fn a_bad_request_gets_its_code_and_makes_no_job() {
    let rpc = Rpc::start(2).await;
    let run = |run| JobSpec { action: Action::Run.into(), run: Some(run), ..spec("a") };
    let unsent = File { name: "a".into(), body: Some(file::Body::Digest("0".repeat(64))) };
    let bad = [
        (JobSpec::default(), Code::InvalidArgument),
        (JobSpec { sources: Vec::new(), ..spec("a") }, Code::InvalidArgument),
        (spec(""), Code::InvalidArgument),
        (JobSpec { sources: vec![unsent], ..spec("a") }, Code::NotFound),
        (JobSpec { targets: vec![35], ..spec("a") }, Code::FailedPrecondition),
        (JobSpec { targets: vec![90], ..run(RunOptions::default()) }, Code::FailedPrecondition),
        (run(RunOptions { device_count: 3, ..RunOptions::default() }), Code::FailedPrecondition),
        (run(RunOptions { device: 77, ..RunOptions::default() }), Code::InvalidArgument),
        (run(RunOptions { time_limit_seconds: Some(f64::NAN), ..RunOptions::default() }), Code::InvalidArgument),
        (
            run(RunOptions { environment: [("A=".into(), "".into())].into(), ..RunOptions::default() }),
            Code::InvalidArgument,
        ),
    ];
    for (spec, expected) in bad {
        assert_eq!(code(rpc.submit("", spec.clone()).await), expected, "{spec:?}");
    }
    assert_eq!(code(rpc.submit("zero\0byte", spec("a")).await), Code::InvalidArgument);
    assert_eq!(code(rpc.jobs().get_job(GetJobRequest { job_id: "' OR true --".into() }).await), Code::NotFound);
    assert_eq!(rpc.jobs().list_jobs(ListJobsRequest::default()).await.unwrap().into_inner().jobs, []);
}

#[tokio::test]
async fn pages_hold_every_job_once_while_more_arrive() {
    let rpc = Rpc::start(2).await;
    for name in ["a", "b", "c", "d"] {
        rpc.submit("", spec(name)).await.unwrap();
    }
    let list = async |token: &str| {
        rpc.jobs().list_jobs(ListJobsRequest { page_size: 2, page_token: token.into(), all_tenants: false }).await
    };
    let names = |page: &ListJobsResponse| page.jobs.iter().flat_map(|job| &job.source_names).join("");
    let first = list("").await.unwrap().into_inner();
    rpc.submit("", spec("e")).await.unwrap();
    let second = list(&first.next_page_token).await.unwrap().into_inner();
    assert_eq!([names(&first), names(&second), second.next_page_token], ["dc", "ba", ""]);
    assert_eq!(code(list("x").await), Code::InvalidArgument);
}

#[tokio::test]
async fn a_watch_resumes_after_any_event() {
    let rpc = Rpc::start(8).await;
    let lease = rpc.hold(spec("a")).await;
    // More than the service reads at once.
    let mut events = vec![output("x"); 600];
    events.push(JobResult::exited(0).into());
    let (live, reported) = tokio::join!(rpc.history(&lease.job_id, 0), rpc.report(&lease, 0, events));
    reported.unwrap();
    let all = (1..=600).map(|number| format!("{number} x")).chain(["601 Succeeded".into()]).collect_vec();
    assert_eq!(live, all);
    for after in [1, 256, 600, 601, u64::MAX] {
        assert_eq!(rpc.history(&lease.job_id, after).await, all[after.min(601) as usize..]);
    }
}

#[tokio::test]
async fn large_files_pass_in_chunks_both_ways() {
    async fn whole(chunks: tonic::Response<Streaming<Chunk>>) -> Vec<u8> {
        chunks.into_inner().map_ok(|chunk| chunk.data.to_vec()).try_concat().await.unwrap()
    }
    let rpc = Rpc::start(20).await;
    let contents = Bytes::from_iter((0..1_300_000_u32).flat_map(u32::to_le_bytes));
    let upload = async |contents: Bytes| {
        rpc.jobs().upload_file(stream::iter(chunks(contents).map(|data| Chunk { data }))).await.unwrap().into_inner()
    };
    let (stored, again) = tokio::join!(upload(contents.clone()), upload(contents.clone()));
    assert_eq!((&stored, stored.size_bytes), (&again, 5_200_000));
    let other = upload("abc".into()).await;
    assert_eq!(other.digest, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");

    let source = File { name: "a".into(), body: Some(file::Body::Digest(stored.digest.clone())) };
    let lease = rpc.hold(JobSpec { sources: vec![source], ..spec("a") }).await;
    let read = async |file: &StoredFile| {
        rpc.workers().read_input(ReadInputRequest { lease: Some(lease.clone()), digest: file.digest.clone() }).await
    };
    assert!(whole(read(&stored).await.unwrap()).await == contents);
    assert_eq!(code(read(&other).await), Code::NotFound);

    let fetch = async |name: &str| {
        rpc.jobs().fetch_artifact(FetchArtifactRequest { job_id: lease.job_id.clone(), name: name.into() }).await
    };
    assert_eq!(code(fetch("big").await), Code::FailedPrecondition);
    let (made, holder) = (contents.slice(4..), lease.clone());
    let pieces = chunks(made.clone()).map(move |data| StoreArtifactRequest { lease: Some(holder.clone()), data });
    let file = Some(rpc.workers().store_artifact(stream::iter(pieces)).await.unwrap().into_inner());
    let artifacts = vec![Artifact { name: "big".into(), file, ..Artifact::default() }];
    rpc.report(&lease, 0, vec![JobResult { artifacts, ..JobResult::exited(0) }.into()]).await.unwrap();
    assert!(whole(fetch("big").await.unwrap()).await == made);
    assert_eq!(code(fetch("other").await), Code::NotFound);
}

#[tokio::test]
async fn reflection_lists_the_services_and_health_follows_the_database() {
    let Rpc { stack, channel, .. } = Rpc::start(2).await;
    let list =
        ServerReflectionRequest { host: String::new(), message_request: Some(MessageRequest::ListServices("".into())) };
    let answers = ServerReflectionClient::new(channel).server_reflection_info(stream::iter([list])).await;
    let answer = answers.unwrap().into_inner().message().await.unwrap().unwrap().message_response;
    let Some(MessageResponse::ListServicesResponse(listed)) = answer else { panic!("{answer:?}") };
    for name in ["cufo.v1.Jobs", "cufo.v1.Workers", "grpc.health.v1.Health"] {
        assert!(listed.service.iter().any(|service| service.name == name), "{listed:?}");
    }

    let (_replica, url) = stack.replica("--listen 127.0.0.1:0");
    let mut health = HealthClient::new(crate::support::channel(&url, None));
    let mut changes = health.watch(HealthCheckRequest::default()).await.unwrap().into_inner();
    assert_eq!(changes.message().await.unwrap().unwrap().status(), ServingStatus::Serving);
    tokio::task::spawn_blocking(|| drop(stack)).await.unwrap();
    while changes.message().await.unwrap().unwrap().status() != ServingStatus::NotServing {}
    let named = health.check(HealthCheckRequest { service: "cufo.v1.Jobs".into() }).await.unwrap().into_inner();
    assert_eq!(named.status(), ServingStatus::NotServing);
}
