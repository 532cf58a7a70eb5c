//! What the service does for pools and for workers with little time, and arrays of jobs.

use cufo_proto::v1::*;
use itertools::Itertools;

use crate::{
    programs::program,
    rpc::{Rpc, offers, spec},
    support::Stack,
};

fn run(time_limit: f64, priority: i32) -> JobSpec {
    let run = RunOptions { time_limit_seconds: Some(time_limit), ..RunOptions::default() };
    JobSpec { action: Action::Run.into(), run: Some(run), priority, ..spec("a") }
}

#[tokio::test]
async fn a_worker_gets_the_first_job_that_it_has_time_for() {
    let rpc = Rpc::start(4).await;
    let mut ids = Vec::new();
    for spec in [run(900.0, 9), run(60.0, 0), run(10.0, 0), run(30.0, 5), run(60.5, 0), spec("a")] {
        ids.push(rpc.submit("", spec).await.unwrap());
    }
    let lease = async |max_time_limit_seconds| {
        let (worker_id, capabilities) = ("w".into(), Some(offers(1)));
        let request = LeaseJobRequest { worker_id, capabilities, max_time_limit_seconds, ..Default::default() };
        let lease = rpc.workers().lease_job(request).await.unwrap().into_inner().assignment?.lease?;
        rpc.report(&lease, 0, vec![JobResult::exited(0).into()]).await.unwrap();
        ids.iter().position(|id| *id == lease.job_id)
    };
    assert_eq!([lease(Some(0)).await, lease(Some(9)).await], [Some(5), None]);
    assert_eq!([lease(Some(60)).await, lease(Some(60)).await, lease(Some(60)).await], [3, 1, 2].map(Some));
    assert_eq!(lease(Some(60)).await, None);

    rpc.stack.sql("DELETE FROM workers WHERE id <> 'w'");
    let job = rpc.jobs().get_job(GetJobRequest { job_id: ids[0].clone() }).await.unwrap().into_inner();
    assert_eq!(job.wait_reason, "no worker that can take the job has 900 s left for it");
    assert_eq!([lease(None).await, lease(None).await], [0, 4].map(Some));
}

#[tokio::test]
async fn a_pool_is_asked_only_for_workers_that_would_get_a_job() {
    let rpc = Rpc::start(20).await;
    let two_gpus = JobSpec { run: Some(RunOptions { device_count: 2, ..run(5.0, 0).run.unwrap() }), ..run(5.0, 0) };
    let named = JobSpec { worker_ids: vec!["known".into()], ..run(5.0, 0) };
    for spec in [run(5.0, 0), run(60.0, 0), spec("a"), run(61.0, 0), two_gpus, named] {
        rpc.submit("", spec).await.unwrap();
    }
    rpc.stack.sql("UPDATE jobs SET submitted_at = submitted_at - interval '1 s'");
    let waiting = async |offers, max_workers| {
        let pool = Pool { name: "p".into(), offers, max_workers, max_time_limit_seconds: Some(60), ..Pool::default() };
        let request = ReportPoolRequest { pool: Some(pool), worker_names: Vec::new() };
        rpc.workers().report_pool(request).await.unwrap().into_inner().waiting_jobs
    };
    assert_eq!([waiting(vec![], 9).await, waiting(vec![offers(1)], 9).await, waiting(vec![], 2).await], [4, 3, 2]);
    rpc.stack.user().cufo("tenant set default --max-running 2").exits(0);
    rpc.lease("w", offers(0)).await.unwrap();
    assert_eq!(waiting(vec![], 9).await, 1);
}

#[test]
fn an_array_is_built_once_and_each_run_gets_its_index_and_the_input() {
    let stack = Stack::start("--workers 1");
    let user = stack.user();
    let source = "character(len=20) :: variable, argument, input
        call get_environment_variable('CUFO_ARRAY_INDEX', variable)
        call get_command_argument(1, argument)
        read *, input
        print '(*(a,:,1x))', trim(variable), trim(argument), trim(input)
        if (variable == '4') stop 3, quiet=.true.";
    user.write("a.f90", program(source)).write("input", "common\n");
    let submit = |indices| {
        let mut command = user.command(&format!("submit --array {indices} a.f90 -- case-{{index}}.dat"));
        crate::support::Process::start(command.stdin(std::fs::File::open(user.path("input")).unwrap())).finish()
    };
    let ids = submit("7,0-4:2").exits(0).stdout;
    user.cufo(&format!("wait {ids}")).exits(3).says("(index 4): it exited with 3");
    assert!(user.cufo("jobs").exits(0).stdout.contains("(index 7)"));
    let mut compiled = Vec::new();
    for (id, index) in ids.lines().zip_eq([0, 2, 4, 7]) {
        user.cufo(&format!("logs {id}")).prints(&format!("{index} case-{index}.dat common\n"));
        user.cufo(&format!("fetch {id} --report r.json")).exits(0);
        compiled.push(user.json("r.json")["buildCache"]["hits"] != 1);
    }
    assert_eq!(compiled, [true, false, false, false]);

    submit("3-1").exits(125).says("\"3-1\" is not an index or a rising range");
    user.cufo("tenant set default --max-running 0 --max-queued 2").exits(0);
    let cut = submit("11-15").exits(125).says("the first 2 of 5 jobs are queued, but none from index 13 on");
    assert_eq!(cut.stdout.lines().count(), 2);
}
