//! The Helm chart.

use std::{env, fs};

use base64::prelude::*;
use nix::sys::signal::Signal;
use regex::Regex;
use serde_json::{Value, json};
use tonic::Code;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

use crate::{
    cluster::{Cluster, helm},
    machine::{Launch, Machine, items, postgres, run_an_example, text},
    support::{User, channel, eventually},
};

const IMAGE: &str = "--set image.repository=registry.example.org/cufo";

/// Every option that the defaults leave out.
const EVERYTHING: &str = r#"
service: {type: LoadBalancer, annotations: {a: "b: c"}, env: {CUFO_MAX_QUEUED: 1000000}, nodeSelector: {a: b}}
image: {tag: "1", pullSecrets: [{name: registry}]}
worker:
  seccompProfile: {type: Localhost, localhostProfile: cufo.json}
  appArmorProfile: null
  site: "data = []\n"
  volumes: [{name: climate, emptyDir: {}}]
  volumeMounts: [{name: climate, mountPath: /srv/climate, readOnly: true}]
pools:
  gpu: {gpus: 2, runtimeClassName: nvidia, priorityClassName: low, nodeSelector: {a: b}, env: {CUFO_COLD: true}}
  build: {env: {CUFO_MAX_CACHE: 0}}
networkPolicy:
  clients: [{ipBlock: {cidr: 192.0.2.0/24}}]
  monitors: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  database: [{podSelector: {matchLabels: {app: postgres}}}]
  egress: [{ports: [{port: 4318}]}]
keda: {enabled: true, prometheus: "http://prometheus.monitoring:9090"}
"#;

/// It checks nothing, and only lets the server store KEDA's objects. `KEDA_CRD` names a file with the real one.
const ANY_SCALED_OBJECT: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: scaledobjects.keda.sh}
spec:
  group: keda.sh
  scope: Namespaced
  names: {kind: ScaledObject, plural: scaledobjects}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";

/// What the kubelet would make of a Deployment's pod.
fn launch(cluster: &Cluster, node: &Machine, name: &str) -> (Launch, Value) {
    let pod = cluster.get(&format!("deployment {name}"))["spec"]["template"]["spec"].take();
    let container = &pod["containers"][0];
    let secret = |name: &Value| {
        let data = cluster.get(&format!("secret {}", text(name)))["data"].take();
        let decode = |value| String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap();
        Value::from_iter(data.as_object().unwrap().iter().map(|(key, value)| (key, decode(value))))
    };
    let mut launch = Launch::default();
    for variable in items(&container["env"]) {
        let from = &variable["valueFrom"];
        let value = match &from["secretKeyRef"] {
            Value::Null if from["fieldRef"]["fieldPath"] == "metadata.name" => format!("{name}-0"),
            Value::Null => text(&variable["value"]),
            key => text(&secret(&key["name"])[text(&key["key"])]),
        };
        launch.environment.insert(text(&variable["name"]), value);
    }
    let expand = |word| launch.environment.iter().fold(text(word), |word, (n, v)| word.replace(&format!("$({n})"), v));
    launch.words = ["cufo".into()].into_iter().chain(items(&container["args"]).map(expand)).collect();
    for mount in items(&container["volumeMounts"]) {
        let volume = items(&pod["volumes"]).find(|volume| volume["name"] == mount["name"]).unwrap();
        let folder = node.folder(&format!("{name}-{}", text(&mount["name"])));
        let mut files = match (&volume["secret"]["secretName"], &volume["configMap"]["name"]) {
            (Value::Null, Value::Null) => json!({}),
            (Value::Null, map) => cluster.get(&format!("configmap {}", text(map)))["data"].take(),
            (name, _) => secret(name),
        };
        if let Some(chosen) = volume["secret"]["items"].as_array() {
            files = chosen.iter().map(|item| (text(&item["path"]), files[text(&item["key"])].clone())).collect();
        }
        files.as_object().unwrap().iter().for_each(|(name, it)| fs::write(folder.join(name), text(it)).unwrap());
        launch.mounts.push((text(&mount["mountPath"]), folder));
    }
    (launch, container.clone())
}

/// As the kubelet does it: without TLS, and without a token.
#[tokio::main(flavor = "current_thread")]
async fn probe(node: &Machine, probe: &Value) -> bool {
    let channel = channel(&format!("http://{}:{}", node.address, probe["grpc"]["port"]), None);
    let others = cufo_proto::v1::jobs_client::JobsClient::new(channel.clone())
        .list_targets(cufo_proto::v1::ListTargetsRequest {})
        .await;
    assert_eq!(others.unwrap_err().code(), Code::Unimplemented, "the port without TLS has more than health");
    let answer =
        HealthClient::new(channel).check(HealthCheckRequest { service: text(&probe["grpc"]["service"]) }).await;
    answer.is_ok_and(|answer| answer.get_ref().status() == ServingStatus::Serving)
}

/// What the strictest Pod Security Standard has against a Deployment's pods.
fn objections(cluster: &Cluster, name: &str) -> Vec<String> {
    let spec = cluster.get(&format!("deployment {name}"))["spec"]["template"]["spec"].take();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
    cluster.machine.user.write("pod.json", pod.to_string());
    let said = cluster.kubectl("create --dry-run=server --filename pod.json").exits(0).stderr;
    let reasons = Regex::new(r#"(?:latest":|\),) ([\w ]+) \("#).unwrap();
    reasons.captures_iter(&said).map(|found| found[1].into()).collect()
}

#[test]
fn a_real_api_server_takes_the_chart_and_its_pods_run_a_job() {
    let (cluster, database) = (Cluster::start(), postgres());
    let (operator, node) = (&cluster.machine.user, Machine::new(&["0.0.0.0", "cufo.lab.svc"]));
    let kubectl = |words: &str| cluster.kubectl(words).exits(0);
    helm(&cluster.machine, &format!("install cufo CHART {IMAGE}")).exits(0);
    kubectl("label namespace lab pod-security.kubernetes.io/warn=restricted");
    assert_eq!(objections(&cluster, "cufo-service"), [""; 0]);
    let (apparmor, seccomp) = ("forbidden AppArmor profile", "seccompProfile");
    assert_eq!(objections(&cluster, "cufo-worker-build"), [apparmor, "procMount", seccomp]);
    assert_eq!(objections(&cluster, "cufo-worker-gpu"), [apparmor, "restricted volume types", seccomp]);
    kubectl("label namespace lab pod-security.kubernetes.io/warn-");

    operator.write("keda.yaml", env::var_os("KEDA_CRD").map_or(ANY_SCALED_OBJECT.into(), |it| fs::read(it).unwrap()));
    kubectl("create --filename keda.yaml");
    kubectl("wait --for=condition=Established --filename keda.yaml");
    operator.write("all.yaml", EVERYTHING);
    // Helm would let an unknown field pass with a warning.
    operator.write(
        "rendered.yaml",
        helm(&cluster.machine, &format!("template other CHART {IMAGE} -f all.yaml")).exits(0).stdout,
    );
    kubectl("create --dry-run=server --validate=strict --warnings-as-errors --filename rendered.yaml");
    helm(&cluster.machine, &format!("upgrade cufo CHART {IMAGE} -f all.yaml")).exits(0);

    // From here on, the guide's steps.
    operator.cufo(&format!("certificate --dir own {}", node.address)).exits(0);
    let files = "--from-file=tls.crt=own/service.pem --from-file=tls.key=own/service.key --from-file=ca.crt=own/ca.pem";
    kubectl(&format!("create secret generic cufo-tls {files}"));
    kubectl("create secret generic cufo-database --from-literal=url=postgres://cufo@localhost/cufo?host=/database");
    let (mut serve, container) = launch(&cluster, &node, "cufo-service");
    serve.mounts.push(("/database".into(), database.database_folder()));
    let service = node.start(&serve);
    service.says("listening on ");
    for name in ["startupProbe", "livenessProbe", "readinessProbe"] {
        eventually(name, || probe(&node, &container[name]));
    }
    operator.write("token", node.exec(&serve, "token create --role worker") + "\n");
    kubectl("create secret generic cufo-worker-token --from-file=token");

    let port = |name: &Value| {
        items(&container["ports"]).find(|it| it["name"] == *name).unwrap()["containerPort"].as_u64().unwrap()
    };
    let api = port(&cluster.get("service cufo")["spec"]["ports"][0]["targetPort"]);
    let user = User::alone();
    user.write("token", node.exec(&serve, "token create --role admin")).write("ca.pem", operator.read("own/ca.pem"));
    user.cufo(&format!("login https://{}:{api} --ca-cert ca.pem --token-file token", node.address)).exits(0);
    for pool in ["build", "gpu"] {
        let (mut work, container) = launch(&cluster, &node, &format!("cufo-worker-{pool}"));
        let files: Vec<_> = work
            .mounts
            .iter()
            .flat_map(|(_, it)| fs::read_dir(it).unwrap())
            .map(|it| it.unwrap().file_name())
            .collect();
        assert_eq!(files, ["token", "ca.crt", "site.toml"]);
        if pool == "gpu" {
            assert_eq!(container["resources"]["limits"]["nvidia.com/gpu"], "2");
            work = work.without_its_gpu(&node);
        }
        let worker = node.start(&work);
        run_an_example(&user, &worker);
        assert!(user.cufo("workers").stdout.contains(&format!("cufo-worker-{pool}-0")));
        worker.signal(Signal::SIGTERM);
        worker.finish().exits(0);
    }

    // Each pool follows the jobs of its own kind that could run.
    (0..3).for_each(|_| drop(user.submit("saxpy.cuf")));
    database
        .psql("cufo")
        .args(["-c", r#"UPDATE jobs SET needs = '{"gpus":1}' WHERE sequence = (SELECT max(sequence) FROM jobs)"#])
        .status()
        .unwrap();
    let series = ["gpu", "build"].map(|pool| {
        let spec = cluster.get(&format!("scaledobject cufo-worker-{pool}"))["spec"].take();
        assert_eq!(spec["scaleTargetRef"]["name"], format!("cufo-worker-{pool}"));
        let query = text(&spec["triggers"][0]["metadata"]["query"]);
        query.strip_prefix("max(").unwrap().strip_suffix(r#",namespace="lab"})"#).unwrap().to_owned()
    });
    let reads = |counts: [u32; 2]| {
        let page = node.page(port(&"metrics".into()), "/metrics");
        series.iter().zip(counts).all(|(series, count)| page.contains(&format!("\n{series}}} {count}\n")))
    };
    eventually("the jobs are counted", || reads([1, 2]));
    user.cufo("tenant set default --max-running 1").exits(0);
    eventually("the quota counts", || reads([1, 1]));

    // A replica without its database gets no calls, and no restart.
    drop(database);
    eventually("the replica is not ready", || !probe(&node, &container["readinessProbe"]));
    assert!(probe(&node, &container["livenessProbe"]));
    service.signal(Signal::SIGTERM);
    service.finish().exits(0);
}

#[test]
fn the_chart_has_cufos_version_and_names_a_mistake_in_its_values() {
    let machine = Machine::new(&[]);
    helm(&machine, &format!("lint --strict CHART {IMAGE}")).exits(0);
    let rendered = helm(&machine, &format!("template cufo CHART {IMAGE}")).exits(0).stdout;
    assert!(rendered.contains(concat!("registry.example.org/cufo:", env!("CARGO_PKG_VERSION"))));
    let monitored = "--set keda.enabled=true,networkPolicy.enabled=false";
    for (options, message) in [
        ("--set image.repository=", "set image.repository"),
        ("--set pools.gpu.replica=2", "'replica' not allowed"),
        ("--set pools.large.gpus=8", "missing properties"),
        ("--kube-version 1.32.0", "pools.build.proc: `unmasked` needs Kubernetes 1.33"),
        ("--set keda.enabled=true", "must let Prometheus in"),
        (monitored, "set keda.prometheus"),
        (&format!("{monitored},pools.build.replicas=0"), "pools.build.replicas must be at least 1"),
        (&format!("{monitored},pools.build.replicas=9"), "pools.build.maxReplicas must be at least"),
    ] {
        helm(&machine, &format!("template cufo CHART {IMAGE} {options}")).exits(1).says(message);
    }
    let fewer = helm(&machine, &format!("template cufo CHART {IMAGE} --set pools.gpu=null")).exits(0).stdout;
    assert!(rendered.contains("nvidia.com/gpu") && !fewer.contains("nvidia.com/gpu"));
}
