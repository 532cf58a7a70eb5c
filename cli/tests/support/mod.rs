//! Starts the real `cufo` for tests: in a folder of its own, alone or against a private stack.
#![allow(dead_code, unused_imports)] // Each test binary uses its own part.

mod process;
mod slurm;
mod stack;

use std::{
    env,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

pub use process::{Process, Ran, Tap};
pub use slurm::Slurm;
pub use stack::{Stack, channel};
use tempfile::TempDir;

/// Only so that a hang fails with a message. No test depends on how long anything takes.
pub const DEADLINE: Duration = Duration::from_secs(240);

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn example(name: &str) -> String {
    fs::read_to_string(repository().join("examples").join(name)).unwrap()
}

/// For what sends no event when it happens, such as the death of a process that is not our child.
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < DEADLINE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A user with an empty folder to work in, who runs programs on the CPU device.
pub struct User {
    folder: TempDir,
    /// The `TMPDIR` of the user's commands.
    temporary: TempDir,
    /// Where a login is saved.
    settings: TempDir,
    server: Option<String>,
    token: Option<String>,
}

impl User {
    pub fn alone() -> Self {
        let temporary = TempDir::new().unwrap();
        // Under root, programs run as `nobody`, who must reach the job's folder.
        fs::set_permissions(temporary.path(), Permissions::from_mode(0o755)).unwrap();
        Self {
            folder: TempDir::new().unwrap(),
            temporary,
            settings: TempDir::new().unwrap(),
            server: None,
            token: None,
        }
    }

    pub fn of(server: &str) -> Self {
        Self { server: Some(server.into()), ..Self::alone() }
    }

    pub fn with_token(self, token: &str) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn cache_home(&self) -> PathBuf {
        self.settings.path().join("cache")
    }

    /// What the user's commands have left in their temporary folder.
    pub fn litter(&self) -> Vec<PathBuf> {
        fs::read_dir(self.temporary.path()).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    /// Any program, in the user's folder and with the user's settings in place of those of whoever runs the tests.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            if name != "CUFO_HOME" && ["CUFO_", "OTEL_", "CLICOLOR"].iter().any(|prefix| name.starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.current_dir(self.folder.path()).stdin(Stdio::null()).env("TMPDIR", self.temporary.path());
        command.env("CUFO_DEVICE", "cpu").envs(self.server.iter().map(|url| ("CUFO_SERVER", url)));
        command.env("XDG_CACHE_HOME", self.cache_home());
        command.env("XDG_CONFIG_HOME", self.settings.path()).envs(self.token.iter().map(|token| ("CUFO_TOKEN", token)));
        command
    }

    /// `cufo` with these words, which spaces separate.
    pub fn command(&self, words: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_cufo"));
        command.args(words.split_whitespace());
        command
    }

    pub fn start(&self, words: &str) -> Process {
        Process::start(&mut self.command(words))
    }

    pub fn cufo(&self, words: &str) -> Ran {
        self.start(words).finish()
    }

    /// Gives the job's id.
    pub fn submit(&self, words: &str) -> String {
        self.cufo(&format!("submit {words}")).exits(0).stdout.trim_end().into()
    }

    pub fn newest_job(&self) -> String {
        let listed = self.cufo("jobs --limit 1").exits(0).stdout;
        listed.lines().nth(1).and_then(|row| row.split(' ').next()).expect("there is no job").into()
    }
}
