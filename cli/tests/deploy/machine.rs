//! Stands in for a container runtime or for systemd: it starts `cufo` as a manifest says, in other places.

use std::{
    collections::BTreeMap,
    env, fs,
    io::{Read, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use regex::{Captures, Regex};
use serde_json::Value;

use crate::support::{Process, Stack, User, eventually, example, repository};

/// What a manifest says of one process.
#[derive(Clone, Default)]
pub struct Launch {
    pub words: Vec<String>,
    pub environment: BTreeMap<String, String>,
    /// The folders that it is given, and what stands in for each.
    pub mounts: Vec<(String, PathBuf)>,
}

impl Launch {
    /// Shows that it asks for a GPU and will not do without, and gives the same for the CPU device.
    pub fn without_its_gpu(mut self, machine: &Machine) -> Self {
        let mut command = machine.command(&self);
        Process::start(command.env("CUDA_VISIBLE_DEVICES", "")).finish().exits(125).says("there is no GPU here");
        self.words.iter_mut().filter(|word| *word == "--device=gpu").for_each(|word| *word = "--device=cpu".into());
        self
    }
}

pub struct Machine {
    pub user: User,
    /// A loopback address of its own, so that ports stay as they are written.
    pub address: String,
    /// The hosts that it stands for.
    names: Vec<String>,
}

impl Machine {
    pub fn new(names: &[&str]) -> Self {
        let address = format!("127.{}.{}.{}", fastrand::u8(1..255), fastrand::u8(..), fastrand::u8(1..255));
        Self { user: User::alone(), address, names: names.iter().map(|&name| name.into()).collect() }
    }

    /// Under root, programs run as `nobody`, who must be able to reach it.
    pub fn folder(&self, name: &str) -> PathBuf {
        let path = self.user.path(name);
        fs::create_dir_all(&path).unwrap();
        fs::set_permissions(self.user.path(""), fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    fn localise(&self, text: &str, mounts: &[(String, PathBuf)]) -> String {
        let text = Regex::new(r"(^|[ =>])(/[\w./-]+)").unwrap().replace_all(text, |found: &Captures| {
            let within = |(inside, outside): &(String, PathBuf)| {
                Some(outside.join(Path::new(&found[2]).strip_prefix(inside).ok()?))
            };
            let path = mounts.iter().find_map(within).unwrap_or_else(|| panic!("nothing provides {}", &found[2]));
            format!("{}{}", &found[1], path.components().as_path().display())
        });
        let text = Regex::new(r"(^|=|//)([\w.-]+)(:\d+)$").unwrap().replace(&text, |found: &Captures| {
            assert!(self.names.iter().any(|name| *name == found[2]), "there is no host {}", &found[2]);
            format!("{}{}{}", &found[1], self.address, &found[3])
        });
        text.into_owned()
    }

    pub fn command(&self, launch: &Launch) -> Command {
        let mut words = launch.words.iter().map(|word| self.localise(word, &launch.mounts));
        let mut command = self.user.program(words.next().unwrap());
        let built = Path::new(env!("CARGO_BIN_EXE_cufo")).with_file_name("");
        let path = env::join_paths([built].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())));
        command.args(words).env("PATH", path.unwrap()).env_remove("CUFO_DEVICE");
        command.envs(launch.environment.iter().map(|(name, value)| (name, self.localise(value, &launch.mounts))));
        command
    }

    pub fn start(&self, launch: &Launch) -> Process {
        Process::start(&mut self.command(launch))
    }

    /// Runs `cufo` where that process runs, as `kubectl exec` would, and gives what it prints.
    pub fn exec(&self, launch: &Launch, words: &str) -> String {
        let mut command = self.command(&Launch { words: vec!["cufo".into()], ..launch.clone() });
        Process::start(command.args(words.split(' '))).finish().exits(0).stdout.trim_end().into()
    }

    pub fn page(&self, port: u64, path: &str) -> String {
        let (mut connection, mut page) = (TcpStream::connect((&*self.address, port as u16)).unwrap(), String::new());
        connection.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        connection.read_to_string(&mut page).unwrap();
        page
    }
}

/// A PostgreSQL with an empty database named `cufo`.
pub fn postgres() -> Stack {
    let stack = Stack::start("--workers 0");
    stack.sql("CREATE DATABASE cufo");
    stack
}

/// Waits for a worker, and has it run a program with a kernel.
pub fn run_an_example(user: &User, worker: &Process) {
    worker.says("taking jobs from");
    eventually("the worker is known", || user.cufo("workers").exits(0).stdout.contains("idle"));
    let ran = user.write("saxpy.cuf", example("saxpy.cuf")).cufo("run saxpy.cuf").exits(0);
    assert!(ran.stdout.ends_with("largest error = 0.0\n"), "{ran:?}");
}

/// One of those that `make tools` installs.
pub fn tool(name: &str) -> PathBuf {
    let path = repository().join("target/tools/bin").join(name);
    assert!(path.exists(), "{} is missing; `make tools` installs it", path.display());
    path
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a text")).into()
}
