//! A real kube-apiserver on its own etcd. It has no nodes, so it checks and stores objects, and runs none.

use std::{net::TcpStream, process::Command};

use serde_json::Value;

use crate::{
    machine::{Machine, tool},
    support::{Process, Ran, eventually, repository},
};

pub struct Cluster {
    server: Process,
    _etcd: Process,
    pub machine: Machine,
}

/// `helm`, with the chart's folder for the word `CHART`.
pub fn helm(machine: &Machine, words: &str) -> Ran {
    let chart = repository().join("deploy/helm/cufo");
    let words = words.split_whitespace().map(|word| if word == "CHART" { chart.as_os_str() } else { word.as_ref() });
    Process::start(client(machine, "helm").args(words)).finish()
}

/// It knows of no cluster but the test's.
fn client(machine: &Machine, name: &str) -> Command {
    let mut command = machine.user.program(tool(name));
    command.env_clear().env("HOME", machine.user.path("")).env("KUBECONFIG", machine.user.path("kubeconfig"));
    command
}

impl Cluster {
    pub fn start() -> Self {
        let machine = Machine::new(&[]);
        let (user, address, token) = (&machine.user, &machine.address, uuid::Uuid::new_v4());
        let start =
            |name, words: String| Process::start(user.program(tool(name)).env_clear().args(words.split_whitespace()));
        let (clients, peers) = (format!("http://{address}:2379"), format!("http://{address}:2380"));
        let etcd = start(
            "etcd",
            format!(
                "--data-dir=etcd --listen-client-urls={clients} --advertise-client-urls={clients}
                 --listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"
            ),
        );
        user.cufo(&format!("certificate --dir tls {address}")).exits(0);
        user.write("tokens", format!("{token},admin,1,system:masters\n"));
        eventually("etcd listens", || TcpStream::connect((&**address, 2379)).is_ok());
        // No controller is there to make a namespace's service account.
        let server = start(
            "kube-apiserver",
            format!(
                "--etcd-servers={clients} --bind-address={address} --advertise-address={address}
                 --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24
                 --tls-cert-file=tls/service.pem --tls-private-key-file=tls/service.key --token-auth-file=tokens
                 --service-account-issuer=test --service-account-key-file=tls/ca.pem
                 --service-account-signing-key-file=tls/ca.key --disable-admission-plugins=ServiceAccount"
            ),
        );
        user.write(
            "kubeconfig",
            format!(
                "apiVersion: v1\nkind: Config\ncurrent-context: test\n\
                 clusters: [{{name: test, cluster: {{server: 'https://{address}:6443', certificate-authority: tls/ca.pem}}}}]\n\
                 users: [{{name: test, user: {{token: '{token}'}}}}]\n\
                 contexts: [{{name: test, context: {{cluster: test, user: test, namespace: lab}}}}]\n"
            ),
        );
        server.says("Serving securely");
        let cluster = Self { server, _etcd: etcd, machine };
        eventually("the API server is ready", || cluster.kubectl("get --raw /readyz").status == 0);
        cluster.kubectl("create namespace lab").exits(0);
        cluster
    }

    pub fn kubectl(&self, words: &str) -> Ran {
        Process::start(client(&self.machine, "kubectl").args(words.split_whitespace())).finish()
    }

    pub fn get(&self, words: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get --output=json {words}")).exits(0).stdout).unwrap()
    }
}

impl Drop for Cluster {
    /// It would take seconds to say goodbye.
    fn drop(&mut self) {
        self.server.signal(nix::sys::signal::Signal::SIGKILL);
    }
}
