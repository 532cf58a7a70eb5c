//! What earlier versions stored, and the API that they had, against today's code.

use std::{fs, path::PathBuf, process::Stdio};

use cufo_proto::{
    DESCRIPTORS,
    v1::{jobs_client::JobsClient, *},
};
use cufo_worker::folder::fingerprint;
use futures_util::TryStreamExt;
use itertools::Itertools;
use prost::Message;
use prost_reflect::{DescriptorPool, Kind};
use prost_types::FileDescriptorSet;

use crate::{
    programs::SAXPY_OUTPUT,
    support::{Process, Stack, User, channel, repository},
};

fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures").join(name)
}

#[test]
fn the_dump_of_every_schema_opens_whole_under_replicas_that_start_together() {
    let newest = fs::read_dir(repository().join("migrations")).unwrap().count();
    let stack = Stack::start("--workers 0");
    for version in 2..=newest {
        let mut gzip = stack.operator.program("gzip");
        let dump = Process::start(gzip.arg("-dc").arg(fixture(&format!("schema-{version}.sql.gz")))).finish();
        assert_eq!(dump.status, 0, "`scripts/dump-fixture` makes the dump of a new schema: {}", dump.stderr);
        let name = format!("schema_{version}");
        stack.sql(&format!("CREATE DATABASE {name}"));
        let script = fs::File::open(stack.operator.write("dump.sql", &dump.stdout).path("dump.sql")).unwrap();
        Process::start(stack.psql(&name).stdin(Stdio::from(script))).finish().exits(0);

        let on_it =
            |words| Process::start(stack.operator.command(words).env("CUFO_DATABASE_URL", stack.database_url(&name)));
        let replicas = [(); 3].map(|()| on_it("serve --listen 127.0.0.1:0 --lease 4"));
        let urls = replicas.each_ref().map(|replica| replica.says("listening on "));
        let [admin, worker] =
            ["token create --role admin", "token create --role worker"].map(|it| on_it(it).finish().exits(0).stdout);
        let stored_token = dump.stdout.lines().next().unwrap().strip_prefix("-- token: ").unwrap();
        let token = if stored_token.is_empty() { admin.trim_end() } else { stored_token };
        check_jobs(&urls[0], token, &User::of(&urls[1]).with_token(&worker));
    }
}

/// Those that `scripts/dump-fixture` leaves.
fn check_jobs(url: &str, token: &str, node: &User) {
    let (user, runtime) = (User::of(url).with_token(token), tokio::runtime::Runtime::new().unwrap());
    let jobs = runtime.block_on(async {
        let mut client = JobsClient::new(channel(url, Some(token)));
        let jobs = client.list_jobs(ListJobsRequest::default()).await.unwrap().into_inner().jobs;
        let mut files = 0;
        for job in &jobs {
            let result = client.get_job(GetJobRequest { job_id: job.id.clone() }).await.unwrap().into_inner().result;
            for stored in result.unwrap_or_default().artifacts.into_iter().flat_map(|artifact| artifact.file) {
                let request = FetchFileRequest { job_id: job.id.clone(), digest: stored.digest.clone() };
                let chunks = client.fetch_file(request).await.unwrap().into_inner();
                let contents = chunks.map_ok(|chunk| chunk.data.to_vec()).try_concat().await.unwrap();
                assert_eq!(fingerprint(&*contents).unwrap(), stored);
                files += 1;
            }
        }
        assert!(files >= 12, "{files}");
        jobs
    });
    let described = jobs.iter().map(|job| format!("{} {:?}", job.source_names.concat(), job.state())).join(", ");
    let expected = "queued.f90 Queued, cancelled.f90 Finished, running.f90 Running, broken.f90 Finished, files.f90 Finished, saxpy.cuf Finished";
    assert_eq!(described.replace("running.f90 Queued", "running.f90 Running"), expected);
    let [queued, cancelled, running, broken, files, saxpy] = jobs.iter().map(|job| &job.id).collect_array().unwrap();

    user.cufo(&format!("logs {saxpy}")).exits(0).prints(SAXPY_OUTPUT);
    user.cufo(&format!("fetch {saxpy} --time --report r.html")).exits(0).says("saxpy.cuf:");
    user.cufo(&format!("wait {files} --output out")).exits(0);
    assert_eq!(user.read("out/sum.dat"), "42\n");
    user.cufo(&format!("logs {broken}")).says("broken.f90:1");
    user.cufo(&format!("wait {cancelled}")).exits(130);
    let _worker = node.start("worker --device cpu");
    user.cufo(&format!("wait {queued} {running}")).exits(0);
    user.cufo(&format!("logs {queued}")).prints("queued\n");
    user.cufo(&format!("logs {running}")).prints("before\nafter\n");
}

/// All that a program which is built on an API can count on, on the wire, in JSON and in generated code.
fn promises(descriptors: &[u8]) -> Vec<String> {
    let pool = DescriptorPool::decode(descriptors).unwrap();
    let mut all = Vec::new();
    for method in pool.services().flat_map(|service| service.methods().collect_vec()) {
        let (input, output, streams) =
            (method.input(), method.output(), (method.is_client_streaming(), method.is_server_streaming()));
        all.push(format!(
            "{}: {} to {}, streaming {streams:?}",
            method.full_name(),
            input.full_name(),
            output.full_name()
        ));
    }
    for message in pool.all_messages() {
        all.push(format!("{} is in {}", message.full_name(), message.parent_file().name()));
        for field in message.fields() {
            let kind = match field.kind() {
                Kind::Message(inner) => inner.full_name().into(),
                Kind::Enum(inner) => inner.full_name().into(),
                scalar => format!("{scalar:?}"),
            };
            let group = field.containing_oneof().map(|group| group.name().to_owned());
            all.push(format!(
                "{} = {}: {:?} {kind} in {group:?}",
                field.full_name(),
                field.number(),
                field.cardinality()
            ));
        }
    }
    for values in pool.all_enums() {
        all.extend(
            values.values().map(|value| format!("{}.{} = {}", values.full_name(), value.name(), value.number())),
        );
    }
    all
}

fn broken_by(descriptors: &[u8]) -> Vec<String> {
    let kept = promises(descriptors);
    promises(&fs::read(fixture("api.binpb")).unwrap()).into_iter().filter(|promise| !kept.contains(promise)).collect()
}

#[test]
fn the_api_keeps_every_promise_of_its_descriptor() {
    assert_eq!(broken_by(DESCRIPTORS), [""; 0]);
    let (known, now) = (promises(&fs::read(fixture("api.binpb")).unwrap()).len(), promises(DESCRIPTORS).len());
    if std::env::var_os("UPDATE_FIXTURES").is_some() {
        let mut set = FileDescriptorSet::decode(DESCRIPTORS).unwrap();
        set.file.iter_mut().for_each(|file| file.source_code_info = None);
        fs::write(fixture("api.binpb"), set.encode_to_vec()).unwrap();
    } else {
        assert_eq!(known, now, "the API has grown; run this test with UPDATE_FIXTURES=1 to promise that too");
    }
}

#[test]
fn a_breaking_change_is_seen() {
    let changes: [fn(&mut prost_types::FileDescriptorProto); 5] = [
        |file| drop(file.service[0].method.pop()),
        |file| file.service[0].method[0].server_streaming = Some(true),
        |file| file.message_type[0].field[0].number = Some(99),
        |file| file.message_type[0].field[0].set_type(prost_types::field_descriptor_proto::Type::Bytes),
        |file| file.enum_type[0].value[1].name = Some("RENAMED".into()),
    ];
    for change in changes {
        let mut set = FileDescriptorSet::decode(DESCRIPTORS).unwrap();
        change(set.file.iter_mut().find(|file| file.name() == "cufo/v1/jobs.proto").unwrap());
        assert_eq!(broken_by(&set.encode_to_vec()).len(), 1);
    }
}
