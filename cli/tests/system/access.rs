//! Who may do what.

use std::{fs, os::unix::fs::PermissionsExt, process::Stdio};

use cufo_proto::{
    Channel, DESCRIPTORS,
    v1::{admin_client::AdminClient, jobs_client::JobsClient, workers_client::WorkersClient, *},
};
use futures_util::stream;
use prost_reflect::{DescriptorPool, DynamicMessage, MethodDescriptor};
use serde_json::json;
use tonic::{Code, Request, Status, client::Grpc};
use tonic_prost::ProstCodec;

use crate::{
    programs::{equip, shell},
    rpc::{Rpc, code, offers, spec},
    support::{Process, Stack, User, channel, eventually},
};

/// Every method that the service has.
fn methods() -> Vec<MethodDescriptor> {
    let mut pool = DescriptorPool::decode(DESCRIPTORS).unwrap();
    let others = [
        tonic_health::pb::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET,
    ];
    others.into_iter().for_each(|set| pool.decode_file_descriptor_set(set).unwrap());
    pool.services().flat_map(|service| service.methods().collect::<Vec<_>>()).collect()
}

/// Sends one request, with those of the fields that it has, and waits for the first answer.
async fn call(channel: &Channel, method: &MethodDescriptor, fields: &serde_json::Value) -> Result<(), Status> {
    let lenient = prost_reflect::DeserializeOptions::new().deny_unknown_fields(false);
    let message = DynamicMessage::deserialize_with_options(method.input(), fields, &lenient).unwrap();
    let path = format!("/{}/{}", method.parent_service().full_name(), method.name()).parse().unwrap();
    let mut client = Grpc::new(channel.clone());
    client.ready().await.unwrap();
    let answers = client.streaming(Request::new(stream::iter([message])), path, ProstCodec::<_, ()>::default()).await?;
    answers.into_inner().message().await.map(drop)
}

fn id_of(secret: &str) -> &str {
    secret.split('_').nth(1).unwrap()
}

#[tokio::test]
async fn every_call_but_health_needs_a_working_token_of_the_right_role() {
    let stack = Stack::start("--workers 0");
    let [user, revoked, expired] = ["", "--role admin", "--role admin --expires 1ms"].map(|it| stack.token(it));
    stack.user().cufo(&format!("token revoke {}", id_of(&revoked))).exits(0);
    let (forged, anonymous) =
        (format!("cufo_{}_{}", id_of(&stack.admin_token), "0".repeat(64)), channel(&stack.url, None));
    let all = methods();
    assert!(all.len() >= 28, "{}", all.len());
    for method in all {
        let refusal = async |channel: &Channel| {
            let status = call(channel, &method, &json!({})).await.err();
            status.filter(|it| matches!(it.code(), Code::Unauthenticated | Code::PermissionDenied))
        };
        // For a user, a worker and an admin.
        let allowed = match method.parent_service().name() {
            "Health" => {
                assert!(refusal(&anonymous).await.is_none());
                continue;
            }
            "ServerReflection" => [true, true, true],
            "Jobs" => [true, false, true],
            "Workers" => [false, true, false],
            "Admin" => [false, false, true],
            other => panic!("who may call {other}?"),
        };
        let bad = [
            (None, "needs a token"),
            (Some(&revoked), "revoked"),
            (Some(&expired), "expired"),
            (Some(&forged), "not know"),
        ];
        for (token, words) in bad {
            let status =
                refusal(&channel(&stack.url, token.map(|it| &**it))).await.unwrap_or_else(|| panic!("{method:?}"));
            assert!(status.code() == Code::Unauthenticated && status.message().contains(words), "{method:?}: {status}");
        }
        for (token, is_allowed) in [&user, &stack.worker_token, &stack.admin_token].into_iter().zip(allowed) {
            let code = refusal(&stack.channel(token)).await.map(|status| status.code());
            assert_eq!(code, (!is_allowed).then_some(Code::PermissionDenied), "{method:?}");
        }
    }
}

#[tokio::test]
async fn a_tenant_learns_nothing_of_anothers_jobs_or_files() {
    let rpc = Rpc::start(20).await;
    let theirs = rpc.stack.channel(&rpc.stack.token("--tenant other"));
    let mut other = JobsClient::new(theirs.clone());
    let upload = || stream::iter([Chunk { data: "private".into() }]);
    let digest = rpc.jobs().upload_file(upload()).await.unwrap().into_inner().digest;
    let source = File { name: "a".into(), body: Some(file::Body::Digest(digest.clone())) };
    let naming = JobSpec { sources: vec![source], ..spec("a") };
    let id = rpc.submit("request", naming.clone()).await.unwrap();
    let lease = rpc.lease("known", offers(2)).await.unwrap();

    for method in methods().into_iter().filter(|method| method.parent_service().name() == "Jobs") {
        let submit = |spec| SubmitJobRequest { request_id: "request".into(), spec: Some(spec) };
        match method.name() {
            _ if method.input().get_field_by_name("job_id").is_some() => {
                for job_id in [&*id, "0123456789abcdef"] {
                    let status = call(&theirs, &method, &json!({"jobId": job_id, "digest": digest})).await.unwrap_err();
                    assert_eq!(
                        (status.code(), status.message()),
                        (Code::NotFound, &*format!("there is no job {job_id}"))
                    );
                }
            }
            "UploadFile" => {
                assert_eq!(code(other.submit_job(submit(naming.clone())).await), Code::NotFound);
                other.upload_file(upload()).await.unwrap();
                assert_eq!(rpc.stack.sql("SELECT count(*) FROM files"), "2");
            }
            "FindFiles" => {
                let own = rpc.jobs().upload_file(stream::iter([Chunk::default()])).await.unwrap().into_inner().digest;
                for (mut client, found) in [(other.clone(), 0), (rpc.jobs(), 1)] {
                    let request = FindFilesRequest { digests: vec![own.clone()] };
                    assert_eq!(client.find_files(request).await.unwrap().get_ref().digests.len(), found);
                }
            }
            "SubmitJob" => assert_ne!(other.submit_job(submit(spec("b"))).await.unwrap().get_ref().id, id),
            "ListJobs" => {
                let list = |page_token: &str, all_tenants| ListJobsRequest {
                    page_size: 0,
                    page_token: page_token.into(),
                    all_tenants,
                };
                let listed = other.list_jobs(list("", false)).await.unwrap().into_inner().jobs;
                assert!(listed.len() == 1 && listed[0].tenant == "other");
                assert_eq!(code(other.list_jobs(list("", true)).await), Code::PermissionDenied);
                assert_eq!(code(other.list_jobs(list(&id, false)).await), Code::InvalidArgument);
                assert_eq!(rpc.jobs().list_jobs(list("", false)).await.unwrap().get_ref().jobs.len(), 1);
                assert_eq!(rpc.jobs().list_jobs(list("", true)).await.unwrap().get_ref().jobs.len(), 2);
            }
            "ListTargets" => {
                for (mut client, seen) in [(other.clone(), ""), (rpc.jobs(), &*id)] {
                    assert_eq!(
                        client.list_targets(ListTargetsRequest {}).await.unwrap().get_ref().workers[0].job_id,
                        seen
                    );
                }
            }
            "GetIdentity" => {
                assert_eq!(other.get_identity(GetIdentityRequest {}).await.unwrap().get_ref().tenant, "other")
            }
            name => panic!("what does {name} tell another tenant?"),
        }
    }
    // None of that has touched the job.
    rpc.report(&lease, 0, vec![JobResult::exited(0).into()]).await.unwrap();
    assert_eq!(rpc.history(&id, 0).await, ["1 Succeeded"]);
}

#[tokio::test]
async fn a_worker_can_touch_only_the_job_that_it_holds() {
    let rpc = Rpc::start(20).await;
    let (theirs, own) = (rpc.hold(spec("a")).await, rpc.hold(spec("b")).await);
    let (same_token, other_token) =
        (rpc.stack.channel(&rpc.stack.worker_token), rpc.stack.channel(&rpc.stack.token("--role worker")));
    for method in methods().into_iter().filter(|method| method.parent_service().name() == "Workers") {
        match method.name() {
            _ if method.input().get_field_by_name("lease").is_some() => {
                for (job_id, key) in
                    [(&*theirs.job_id, &*own.key), (&theirs.job_id, ""), ("0123456789abcdef", &own.key)]
                {
                    let fields = json!({"lease": {"jobId": job_id, "attempt": 1, "key": key}});
                    assert_eq!(code(call(&same_token, &method, &fields).await), Code::Aborted, "{method:?}");
                }
            }
            "LeaseJob" => {
                let fields = json!({"workerId": "known", "capabilities": {}});
                assert_eq!(code(call(&other_token, &method, &fields).await), Code::PermissionDenied);
            }
            // It changes nothing, and shows only jobs that the worker could take.
            "PreviewJob" => {}
            "ReportPool" => {
                call(&same_token, &method, &json!({"pool": {"name": "p"}})).await.unwrap();
                let fields = json!({"pool": {"name": "p", "stopped": true}});
                assert_eq!(code(call(&other_token, &method, &fields).await), Code::PermissionDenied);
            }
            "Leave" => call(&other_token, &method, &json!({"workerId": "known"})).await.unwrap(),
            name => panic!("what can {name} do to another worker?"),
        }
    }
    assert_eq!(
        rpc.jobs().list_targets(ListTargetsRequest {}).await.unwrap().get_ref().workers[0].state(),
        WorkerState::Busy
    );
    rpc.workers().leave(LeaveRequest { worker_id: "known".into(), lease_key: own.key }).await.unwrap();
    assert_eq!(rpc.stack.sql("SELECT id FROM jobs WHERE lease_expires_at > now()"), theirs.job_id);
    rpc.report(&theirs, 0, vec![JobResult::exited(0).into()]).await.unwrap();
}

#[tokio::test]
async fn a_revocation_ends_open_streams_on_every_replica() {
    let rpc = Rpc::start(20).await;
    let (_replica, url) = rpc.stack.replica("--listen 127.0.0.1:0");
    let (user, worker) = (rpc.stack.token(""), rpc.stack.token("--role worker"));
    let job_id = rpc.hold(spec("a")).await.job_id;
    let request = WatchJobRequest { job_id, ..WatchJobRequest::default() };
    let mut updates = JobsClient::new(channel(&url, Some(&user))).watch_job(request).await.unwrap().into_inner();
    for token in [&user, &worker] {
        let mut admin = AdminClient::new(rpc.stack.channel(&rpc.stack.admin_token));
        admin.revoke_token(RevokeTokenRequest { id: id_of(token).into() }).await.unwrap();
    }
    assert_eq!(code(updates.message().await), Code::Unauthenticated);
    assert_eq!(
        code(WorkersClient::new(channel(&url, Some(&worker))).leave(LeaveRequest::default()).await),
        Code::Unauthenticated
    );
}

#[test]
fn the_first_token_comes_from_the_database_and_none_is_stored_or_listed() {
    let stack = Stack::start("--workers 0");
    let direct = |words: &str| {
        Process::start(stack.operator.command(words).env("CUFO_DATABASE_URL", stack.database_url("postgres"))).finish()
    };
    let secret = direct("token create --role admin --tenant lab --label \u{1b}[2Jfirst --expires 90d").exits(0).stdout;
    let (secret, id) = (secret.trim_end(), id_of(&secret));
    let admin = User::of(&stack.url).with_token(secret);
    let listed = admin.cufo("token list").exits(0).stdout;
    let row: Vec<_> = listed.lines().last().unwrap().split_whitespace().collect();
    assert_eq!([&row[..4], &row[6..]].concat(), [id, "lab", "admin", "valid", "\u{fffd}[2Jfirst"]);
    let random_part = secret.rsplit('_').next().unwrap();
    assert!(!listed.contains(random_part) && !stack.sql("SELECT tokens::text FROM tokens").contains(random_part));

    admin.cufo("token create --tenant a/b").refuses("a tenant's name has");
    admin.cufo("token create --expires 90").exits(125).says("with its unit");
    assert!(!admin.cufo(&format!("token revoke {secret}")).refuses("its id is").stderr.contains(random_part));
    admin.cufo("token revoke nonesuch").refuses("there is no token nonesuch");
    stack.member("lab").cufo("token list").refuses("a user's token, which may not");
    direct(&format!("token revoke {id}")).exits(0);
    eventually("the token is refused", || admin.cufo("jobs").stderr.contains("has been revoked; `cufo login"));
    assert!(direct("token list").stdout.lines().any(|line| line.starts_with(id) && line.contains("revoked")));
}

#[test]
fn a_login_over_tls_trusts_a_private_authority_and_keeps_its_token_for_that_server() {
    let operator = User::alone();
    operator.cufo("certificate --dir tls elsewhere.example").exits(0);
    let authority = operator.read("tls/ca.pem");
    // A renewal, under the same authority.
    operator.cufo("certificate --dir tls 127.0.0.1").exits(0);
    operator
        .cufo("up --dir stack --tls-cert tls/service.pem --tls-key tls/ca.key")
        .refuses("cannot use the certificate");
    let stack = Stack::start_as(operator, "--workers 0 --tls-cert tls/service.pem --tls-key tls/service.key", &[]);
    let url = stack.process.says("listening on ");
    let (user, node) = (equip(User::alone()), User::of(&url));
    node.write("ca.pem", &authority).write("token", format!("{}\r\n", stack.worker_token));
    node.write("empty", "\n").cufo("worker --device cpu --token-file empty").refuses("empty has no token in it");
    let _worker = node.start("worker --device cpu --ca-cert ca.pem --token-file token");
    eventually("the worker is known", || stack.user().cufo("workers").stdout.contains("idle"));

    user.write("ca.pem", authority).write("good", stack.token("--tenant lab") + "\n").write("bad", "cufo_0\n");
    user.cufo("certificate --dir foreign 127.0.0.1").exits(0);
    let login = |words: &str, token: &str| {
        let input = Stdio::from(fs::File::open(user.path(token)).unwrap());
        Process::start(user.command(&format!("login {words}")).stdin(input)).finish()
    };
    login(&url, "good").refuses("`--ca-cert FILE` names a private authority");
    login(&format!("{url} --ca-cert foreign/ca.pem"), "good").refuses("invalid peer certificate");
    login(&format!("{} --ca-cert ca.pem", url.replace("127.0.0.1", "localhost")), "good").refuses("not valid for name");
    login(&url.replace("https", "http"), "good").refuses("its URL begins with https://");
    login(&stack.url.replace("http", "https"), "good").refuses("its URL begins with http://");
    login(&format!("{url} --ca-cert ca.pem"), "bad").refuses("does not know this token");
    user.cufo("jobs").refuses("needs a service");

    let saved = login(&format!("{url} --ca-cert ca.pem"), "good").exits(0).says("the tenant lab").stderr;
    assert_eq!(fs::metadata(saved.trim_end().rsplit(' ').next().unwrap()).unwrap().permissions().mode() & 0o777, 0o600);
    fs::remove_file(user.path("ca.pem")).unwrap();
    user.cufo("run hello.cuf").exits(0).prints("hello\n");
    user.cufo("run --local hello.cuf").exits(0).prints("hello\n");
    assert_eq!(user.cufo("jobs").exits(0).stdout.lines().count(), 2);
    user.cufo(&format!("jobs --server {}", stack.url)).refuses("the service needs a token");
    user.cufo("logout").exits(0);
    user.cufo("jobs").refuses("needs a service");
}

#[test]
fn listening_beyond_loopback_takes_tls_or_a_flag() {
    User::alone().cufo("up --dir d --device cpu --listen 0.0.0.0:0").refuses("in the clear").says("--allow-plaintext");
}

#[test]
fn no_secret_reaches_a_log_a_command_line_or_a_job() {
    let stack = Stack::start_as(User::alone(), "--workers 1", &[("CUFO_LOG", "trace")]);
    for name in ["env", "tokens/admin", "tokens/worker"] {
        assert_eq!(fs::metadata(stack.operator.path("stack").join(name)).unwrap().permissions().mode() & 0o077, 0);
    }
    let (user, made) = (stack.user(), stack.token(""));
    let mut seen =
        shell(&user, "", "env; cat /proc/*/environ /proc/*/cmdline /cufo/program/*.json").finish().exits(0).stdout;
    assert!(seen.contains("HOME=/work") && seen.contains("__runner"), "{seen}");
    seen += &Process::start(user.command("jobs").env("CUFO_LOG", "trace")).finish().exits(0).stderr;
    seen += &user.cufo("run --env CUFO_TOKEN shell.cuf").refuses("`CUFO_TOKEN` holds a token").stderr;
    seen += &user.cufo("--help").exits(0).stdout;
    let children = fs::read_dir(format!("/proc/{}/task", stack.process.id())).unwrap();
    for child in children
        .flatten()
        .flat_map(|task| fs::read_to_string(task.path().join("children")))
        .collect::<String>()
        .split_whitespace()
    {
        seen += &fs::read_to_string(format!("/proc/{child}/cmdline")).unwrap();
    }
    assert!(seen.contains("--token-file"));

    let secrets = [stack.admin_token.clone(), stack.worker_token.clone(), made];
    let (ran, operator) = stack.stop(nix::sys::signal::Signal::SIGTERM);
    seen += &(ran.exits(0).says("TRACE").stderr + &operator.read("stack/postgres.log"));
    assert!(secrets.iter().all(|secret| !seen.contains(secret.rsplit('_').next().unwrap())));
}
