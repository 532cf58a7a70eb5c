//! The Compose files.

use std::{fs, path::Path};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::{
    machine::{Launch, Machine, items, postgres, run_an_example, text, tool},
    support::{Process, User, repository},
};

fn services(machine: &Machine, files: &[&str]) -> Value {
    let mut compose = machine.user.program(tool("docker-compose"));
    compose.current_dir(repository().join("deploy/docker")).args(files.iter().flat_map(|file| ["--file", file]));
    let ran = Process::start(compose.args(["config", "--format=json"])).finish().exits(0);
    assert_eq!(ran.stderr, "");
    serde_json::from_str::<Value>(&ran.stdout).unwrap()["services"].take()
}

#[test]
fn the_containers_of_compose_run_a_job() {
    let (database, machine) = (postgres(), Machine::new(&["0.0.0.0", "service"]));
    let (plain, with_gpu) =
        (services(&machine, &["compose.yaml"]), services(&machine, &["compose.yaml", "compose.gpu.yaml"]));
    let socket = items(&plain["database"]["volumes"]).find(|it| it["target"] == "/run/postgresql").unwrap();
    let launch = |service: &Value| {
        let build = Path::new(&text(&service["build"]["context"])).join(text(&service["build"]["dockerfile"]));
        let image = fs::read_to_string(build).unwrap();
        let entry = service["entrypoint"].as_array().cloned().unwrap_or(vec!["cufo".into()]);
        let volumes = items(&service["volumes"]).filter(|it| it["type"] == "volume").map(|volume| {
            let target = text(&volume["target"]);
            if volume["source"] == socket["source"] {
                return (target, database.database_folder());
            }
            assert!(image.contains(&format!(" {target} ")), "{target} would belong to root");
            (target, machine.folder(&text(&volume["source"])))
        });
        Launch {
            words: entry.iter().chain(items(&service["command"])).map(text).collect(),
            environment: service["environment"]
                .as_object()
                .unwrap()
                .iter()
                .map(|(k, v)| (k.clone(), text(v)))
                .collect(),
            mounts: volumes.collect(),
        }
    };
    // At every start, and the token stays.
    (0..2).for_each(|_| drop(machine.start(&launch(&plain["token"])).finish().exits(0)));
    let serve = launch(&plain["service"]);
    assert_eq!(machine.exec(&serve, "token list").matches("compose").count(), 1);
    let service = machine.start(&serve);
    service.says("listening on ");

    let port = &plain["service"]["ports"][0];
    assert_eq!(port["host_ip"], "127.0.0.1", "tokens would cross the network in the clear");
    let url = format!("http://{}:{}", machine.address, port["target"]);
    let user = User::of(&url).with_token(&machine.exec(&serve, "token create"));
    for work in [launch(&plain["worker"]), launch(&with_gpu["worker"]).without_its_gpu(&machine)] {
        assert!(work.mounts.iter().all(|(_, folder)| *folder != database.database_folder()));
        let worker = machine.start(&work);
        run_an_example(&user, &worker);
        worker.signal(Signal::SIGTERM);
        worker.finish().exits(0);
    }
}
