//! What `cufo.v1.Workers` promises.

use cufo_proto::v1::*;
use futures_util::future::join_all;
use itertools::Itertools;
use tonic::Code;

use crate::{
    rpc::{Rpc, code, offers, output, spec},
    support::Stack,
};

#[tokio::test]
async fn a_worker_gets_the_oldest_job_that_it_can_do() {
    let rpc = Rpc::start(8).await;
    let on_gpus = |device_count| JobSpec {
        action: Action::Run.into(),
        run: Some(RunOptions { device_count, ..RunOptions::default() }),
        ..spec("a")
    };
    let mut ids = Vec::new();
    for spec in [on_gpus(2), on_gpus(1), JobSpec { targets: vec![90], ..spec("a") }, spec("a")] {
        ids.push(rpc.submit("", spec).await.unwrap());
    }
    for (gpus, expected) in [(0, 2), (1, 1), (2, 0), (2, 3)] {
        assert_eq!(rpc.lease("w", offers(gpus)).await.unwrap().job_id, ids[expected]);
    }
}

#[tokio::test]
async fn workers_that_ask_together_never_share_a_job() {
    let rpc = Rpc::start(20).await;
    for _ in 0..12 {
        rpc.submit("", spec("a")).await.unwrap();
    }
    let names = (0..12).map(|number| format!("w{number}")).collect_vec();
    let leases = join_all(names.iter().map(|name| rpc.lease(name, offers(0)))).await;
    assert_eq!(leases.into_iter().flatten().map(|lease| lease.job_id).unique().count(), 12);
}

#[tokio::test]
async fn a_batch_that_is_sent_twice_is_stored_once() {
    let rpc = Rpc::start(8).await;
    let lease = rpc.hold(spec("a")).await;
    let done = || Event::from(JobResult::exited(0));
    for _ in 0..2 {
        rpc.report(&lease, 0, vec![output("a"), output("b")]).await.unwrap();
    }
    assert_eq!(code(rpc.report(&lease, 3, vec![output("gap")]).await), Code::InvalidArgument);
    assert_eq!(code(rpc.report(&lease, 2, vec![done(), output("late")]).await), Code::InvalidArgument);
    rpc.report(&lease, 1, vec![output("b"), output("c"), done()]).await.unwrap();
    assert_eq!(code(rpc.report(&lease, 4, vec![done()]).await), Code::Aborted);
    assert_eq!(rpc.history(&lease.job_id, 0).await, ["1 a", "2 b", "3 c", "4 Succeeded"]);
}

#[tokio::test]
async fn heartbeats_keep_a_lease_and_carry_a_cancellation() {
    let rpc = Rpc::with(Stack::start("--workers 0 --lease 4 --max-attempts 1")).await;
    let lease = rpc.hold(spec("a")).await;
    // A lease that began later and gets no heartbeat runs out meanwhile.
    let neglected = rpc.hold(spec("b")).await;
    rpc.report(&neglected, 0, vec![output("begun")]).await.unwrap();
    let beat = async { while !rpc.heartbeat(&lease).await.unwrap() {} };
    let outlive_and_cancel = async {
        assert_eq!(rpc.history(&neglected.job_id, 0).await, ["1 begun", "2 Aborted"]);
        let job = rpc.jobs().cancel_job(CancelJobRequest { job_id: lease.job_id.clone() }).await.unwrap().into_inner();
        assert_eq!(job.state(), JobState::Running);
    };
    tokio::join!(beat, outlive_and_cancel);
    assert_eq!(code(rpc.heartbeat(&neglected).await), Code::Aborted);
    // Even if its worker now dies, the job counts as cancelled and is not handed out again.
    assert_eq!(rpc.history(&lease.job_id, 0).await, ["1 Cancelled"]);
}

#[tokio::test]
async fn a_job_whose_lease_runs_out_is_handed_out_again_but_not_for_ever() {
    let rpc = Rpc::start(2).await;
    let mut stale = rpc.hold(spec("a")).await;
    for attempt in [2, 3] {
        let lease = loop {
            if let Some(lease) = rpc.lease("next", offers(0)).await {
                break lease;
            }
        };
        assert_eq!((&lease.job_id, lease.attempt), (&stale.job_id, attempt));
        assert_eq!(code(rpc.report(&stale, 0, vec![JobResult::exited(0).into()]).await), Code::Aborted);
        assert_eq!(code(rpc.heartbeat(&stale).await), Code::Aborted);
        stale = lease;
    }
    assert_eq!(rpc.history(&stale.job_id, 0).await, ["1 restarted", "2 restarted", "3 Aborted"]);
}

#[tokio::test]
async fn a_request_whose_answer_was_lost_gets_the_same_job() {
    let rpc = Rpc::start(20).await;
    let ids = [rpc.submit("", spec("a")).await.unwrap(), rpc.submit("", spec("b")).await.unwrap()];
    for (key, id) in [("1", &ids[0]), ("1", &ids[0]), ("2", &ids[1])] {
        let (worker_id, lease_key) = ("w".into(), key.repeat(16));
        let request = LeaseJobRequest { worker_id, capabilities: Some(offers(0)), lease_key, ..Default::default() };
        let lease = rpc.workers().lease_job(request).await.unwrap().into_inner().assignment.unwrap().lease.unwrap();
        assert_eq!((&lease.job_id, lease.attempt), (id, 1));
    }
}
