//! How tenants share workers, and the limits that hold them.

use cufo_proto::{
    Channel,
    v1::{jobs_client::JobsClient, watch_job_response::Update, *},
};
use futures_util::{StreamExt, future::join_all, stream};
use itertools::Itertools;
use tonic::{Code, Status};

use crate::{
    programs::{equip, shell},
    rpc::{Rpc, code, offers, spec},
    support::{DEADLINE, Stack, eventually},
};

struct Member(JobsClient<Channel>);

impl Member {
    fn of(rpc: &Rpc, tenant: &str) -> Self {
        Self(JobsClient::new(rpc.stack.channel(&rpc.stack.token(&format!("--tenant {tenant}")))))
    }

    async fn submit(&self, name: &str, priority: i32) -> Result<String, Status> {
        let request = SubmitJobRequest { request_id: name.into(), spec: Some(JobSpec { priority, ..spec(name) }) };
        Ok(self.0.clone().submit_job(request).await?.into_inner().id)
    }

    async fn job(&self, id: &str) -> Job {
        self.0.clone().get_job(GetJobRequest { job_id: id.into() }).await.unwrap().into_inner()
    }
}

/// Gives the lease, and the name of the job's source.
async fn take(rpc: &Rpc, worker: &str) -> (Lease, String) {
    let lease = rpc.lease(worker, offers(0)).await.unwrap();
    let job = rpc.jobs().get_job(GetJobRequest { job_id: lease.job_id.clone() }).await.unwrap().into_inner();
    (lease, job.source_names.concat())
}

async fn finish(rpc: &Rpc, lease: &Lease) {
    rpc.report(lease, 0, vec![JobResult::exited(0).into()]).await.unwrap();
}

#[tokio::test]
async fn tenants_take_turns_and_a_priority_counts_only_within_one() {
    let rpc = Rpc::start(20).await;
    let [a, b, c] = ["a", "b", "c"].map(|tenant| Member::of(&rpc, tenant));
    let jobs = [
        (&a, "a1", 0),
        (&a, "a2", -5),
        (&a, "a3", 0),
        (&a, "a4", 100),
        (&b, "b1", -100),
        (&b, "b2", -100),
        (&c, "c1", 0),
    ];
    for (member, name, priority) in jobs {
        member.submit(name, priority).await.unwrap();
    }
    assert_eq!(code(a.submit("too high", 101).await), Code::InvalidArgument);
    let mut order = Vec::new();
    for _ in jobs {
        let (lease, name) = take(&rpc, "one").await;
        finish(&rpc, &lease).await;
        order.push(name);
    }
    assert_eq!(order.join(" "), "a4 b1 c1 a1 b2 a3 a2");
}

#[tokio::test]
async fn a_tenant_with_long_jobs_does_not_gather_all_the_workers() {
    let rpc = Rpc::start(20).await;
    let [long, short] = ["long", "short"].map(|tenant| Member::of(&rpc, tenant));
    for number in 0..4 {
        long.submit(&format!("long{number}"), 0).await.unwrap();
        short.submit(&format!("short{number}"), 0).await.unwrap();
    }
    assert_eq!(take(&rpc, "one").await.1, "long0");
    for number in 0..4 {
        let (lease, name) = take(&rpc, "two").await;
        assert_eq!(name, format!("short{number}"));
        finish(&rpc, &lease).await;
    }
}

#[tokio::test]
async fn quotas_hold_against_calls_that_come_together_and_a_waiting_job_says_where_and_why() {
    let rpc = Rpc::start(8).await;
    let (lab, admin) = (Member::of(&rpc, "lab"), rpc.stack.user());
    admin.cufo("tenant set lab --max-queued 5").exits(0);
    admin.cufo("tenant set lab --max-running 2").exits(0);
    admin.cufo("tenant set nobody --max-running 2").refuses("there is no tenant nobody");
    let names = (0..12).map(|number| number.to_string()).collect_vec();
    let answers = join_all(names.iter().map(|name| lab.submit(name, 0))).await;
    let (accepted, refused): (Vec<_>, Vec<_>) =
        names.iter().zip(answers).map(|(name, it)| it.map(|id| (name, id))).partition_result();
    assert_eq!(accepted.len(), 5);
    assert!(
        refused
            .iter()
            .all(|it| it.code() == Code::ResourceExhausted && it.message().contains("limit of 5 queued jobs"))
    );
    assert_eq!(lab.submit(accepted[0].0, 0).await.unwrap(), accepted[0].1);

    let leases =
        join_all(names[..6].iter().map(|name| rpc.lease(name, offers(0)))).await.into_iter().flatten().collect_vec();
    assert_eq!(leases.len(), 2);
    assert!(
        admin.cufo("tenant list").stdout.lines().any(|line| line.split_whitespace().eq(["lab", "3", "2", "5", "2"]))
    );
    let last = lab.submit("last", -1).await.unwrap();
    let job = lab.job(&last).await;
    assert_eq!((job.queue_position, &*job.wait_reason), (4, "the tenant lab is at its limit of 2 running jobs"));
    let request = WatchJobRequest { job_id: last.clone(), ..WatchJobRequest::default() };
    let mut updates = lab.0.clone().watch_job(request).await.unwrap().into_inner();
    assert_eq!(updates.message().await.unwrap().unwrap().update, Some(Update::QueuePosition(4)));
    admin.start(&format!("wait {last}")).says("running jobs; it is number 4 in your queue");

    finish(&rpc, &leases[0]).await;
    take(&rpc, "next").await;
    while updates.message().await.unwrap().unwrap().update != Some(Update::QueuePosition(3)) {}
    admin.cufo("tenant set lab --max-running default").exits(0);
    take(&rpc, "another").await;
}

#[tokio::test]
async fn a_tenant_over_a_limit_is_told_which_and_the_others_go_on() {
    let rpc = Rpc::with(Stack::start("--workers 0 --lease 8 --max-open-calls 3 --max-unused 10")).await;
    let [greedy, modest] = ["greedy", "modest"].map(|tenant| Member::of(&rpc, tenant));
    let upload = async |member: &Member, data: &'static str| {
        member.0.clone().upload_file(stream::iter([Chunk { data: data.into() }])).await
    };
    upload(&greedy, "more than ten bytes").await.unwrap();
    let refusal = loop {
        if let Err(refusal) = upload(&greedy, "more").await {
            break refusal;
        }
    };
    assert!(refusal.code() == Code::ResourceExhausted && refusal.message().contains("limit of 10 bytes of uploads"));
    upload(&modest, "some").await.unwrap();

    let request = WatchJobRequest { job_id: greedy.submit("a", 0).await.unwrap(), ..WatchJobRequest::default() };
    let watch = async || greedy.0.clone().watch_job(request.clone()).await;
    let open = [watch().await.unwrap(), watch().await.unwrap(), watch().await.unwrap()];
    assert!(watch().await.unwrap_err().message().contains("limit of 3 calls at once"));
    modest.submit("a", 0).await.unwrap();
    drop(open);
    while watch().await.is_err() {}

    let (_replica, url) = rpc.stack.replica("--listen 127.0.0.1:0 --max-call-rate 1");
    let mut hasty = JobsClient::new(crate::support::channel(&url, Some(&rpc.stack.admin_token)));
    let mut answered = 0;
    let refusal = loop {
        match hasty.get_identity(GetIdentityRequest {}).await {
            Ok(_) => answered += 1,
            Err(refusal) => break refusal,
        }
    };
    assert!(answered >= 10 && refusal.message().contains("limit of 1 calls a second"), "{answered}: {refusal}");
}

#[tokio::test]
async fn a_watcher_that_reads_nothing_does_not_hold_up_the_worker() {
    let rpc = Rpc::start(60).await;
    let lease = rpc.hold(spec("a")).await;
    let request = WatchJobRequest { job_id: lease.job_id.clone(), ..WatchJobRequest::default() };
    let _stalled = JobsClient::new(rpc.stack.channel(&rpc.stack.admin_token)).watch_job(request).await.unwrap();
    let output = Event::from(event::Kind::Output(Output { stream: 1, data: vec![b'x'; 1 << 20].into() }));
    for offset in 0..20 {
        rpc.report(&lease, offset, vec![output.clone()]).await.unwrap();
    }
    rpc.report(&lease, 20, vec![JobResult::exited(0).into()]).await.unwrap();
    assert_eq!(rpc.history(&lease.job_id, 20).await, ["21 Succeeded"]);
}

#[test]
fn only_a_retention_period_removes_old_jobs_and_then_only_their_own_files() {
    let stack = Stack::start("--workers 1");
    let user = equip(stack.user());
    let [old, new] = ["old", "new"].map(|name| {
        shell(&user, "", &format!("echo {name} >{name}; echo same >both")).finish().exits(0);
        user.newest_job()
    });
    stack.sql(&format!(
        "UPDATE jobs SET finished_at = now() - interval '31 days' WHERE id = '{old}';
         INSERT INTO files (tenant) VALUES ('default');
         UPDATE files SET loose_since = now() - interval '2 days'"
    ));
    let count = |condition: &str| stack.sql(&format!("SELECT count(*) FROM {condition}"));
    eventually("the upload that broke off is gone", || {
        count("files WHERE digest IS NULL OR loose_since IS NOT NULL") == "0"
    });
    user.cufo(&format!("fetch {old} --output kept")).exits(0);

    let _replica = stack.replica("--listen 127.0.0.1:0 --retention 30d");
    eventually("the old job's own file is gone", || count("file_chunks WHERE data = E'old\\n'") == "0");
    user.cufo(&format!("status {old}")).refuses("there is no job");
    assert_eq!(count(&format!("events WHERE job_id = '{old}'")), "0");
    user.cufo(&format!("fetch {new} --output out --keep out")).exits(0);
    assert_eq!([user.read("out/new"), user.read("out/both")], ["new\n", "same\n"]);
}

#[test]
fn retention_takes_a_jobs_files_along_however_new_they_are() {
    let stack = Stack::start("--workers 1 --retention 5s");
    shell(&stack.user(), "", "echo made >made").finish().exits(0);
    eventually("nothing is left", || stack.sql("SELECT (SELECT count(*) FROM jobs), count(*) FROM files") == "0|0");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unfinished_upload_counts_towards_the_limit_and_goes_with_its_sender() {
    let rpc = Rpc::with(Stack::start("--workers 0 --lease 8 --max-unused 10")).await;
    let Member(mut client) = Member::of(&rpc, "lab");
    let pieces = || stream::iter([cufo_proto::CHUNK_BYTES, 1].map(|size| Chunk { data: vec![0; size].into() }));
    // A runtime of its own, whose end closes the connection as a death would.
    let sender = tokio::runtime::Runtime::new().unwrap();
    let Member(mut stalling) = {
        let _inside = sender.enter();
        Member::of(&rpc, "lab")
    };
    sender.spawn(async move { stalling.upload_file(pieces().chain(stream::pending())).await });
    let chunks = || rpc.stack.sql("SELECT count(*) FROM file_chunks");
    eventually("both pieces are stored", || chunks() == "2");
    let refused = async { while client.upload_file(stream::empty()).await.is_ok() {} };
    tokio::time::timeout(DEADLINE, refused).await.unwrap();
    sender.shutdown_background();
    eventually("the pieces are gone", || chunks() == "0");
}
