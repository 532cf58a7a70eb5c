//! A private PostgreSQL, a service and workers, from `cufo up`.

use std::{
    fs,
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
    sync::LazyLock,
};

use cufo_proto::{Access, Channel, Secret};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::{Process, Ran, User};

pub struct Stack {
    /// Before `operator`, so that it stops before its folder goes.
    pub process: Process,
    pub url: String,
    pub operator: User,
    pub admin_token: String,
    pub worker_token: String,
}

pub fn channel(url: &str, token: Option<&str>) -> Channel {
    Access { url: url.into(), token: token.map(Secret::new), authority: None }.connect().unwrap()
}

/// The archive of an empty database, which is much quicker to unpack than to make. No test loses power, so it never syncs.
static EMPTY_DATABASE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let stack = Stack::start_as(User::alone(), "--workers 0", &[]);
    stack.sql("DELETE FROM tokens");
    stack.sql("ALTER SYSTEM SET fsync = off");
    let (_, operator) = stack.stop(Signal::SIGTERM);
    let packed = operator.program("tar").args(["--create", "--file=-", "stack/postgres"]).output().unwrap();
    assert!(packed.status.success(), "{}", String::from_utf8_lossy(&packed.stderr));
    packed.stdout
});

impl Stack {
    /// With these further options of `cufo up`.
    pub fn start(options: &str) -> Self {
        let (operator, archive) = (User::alone(), &*EMPTY_DATABASE);
        let mut tar = operator.program("tar").args(["--extract", "--file=-"]).stdin(Stdio::piped()).spawn().unwrap();
        tar.stdin.take().unwrap().write_all(archive).unwrap();
        assert!(tar.wait().unwrap().success());
        Self::start_as(operator, options, &[])
    }

    /// On the database that `operator` had before, if any.
    pub fn start_as(operator: User, options: &str, environment: &[(&str, &str)]) -> Self {
        let mut command = operator.command(&format!("up --dir stack --device cpu {options}"));
        let process = Process::start(command.envs(environment.iter().copied()));
        let url = process.says("ready at ").split(';').next().unwrap().into();
        let [admin_token, worker_token] =
            ["admin", "worker"].map(|role| operator.read(&format!("stack/tokens/{role}")));
        Self { process, url, operator, admin_token, worker_token }
    }

    /// Whoever has sourced its `env` file.
    pub fn user(&self) -> User {
        User::of(&self.url).with_token(&self.admin_token)
    }

    /// One who may start workers.
    pub fn node(&self) -> User {
        User::of(&self.url).with_token(&self.worker_token)
    }

    /// A new token, by these options of `cufo token create`.
    pub fn token(&self, options: &str) -> String {
        self.user().cufo(&format!("token create {options}")).exits(0).stdout.trim_end().into()
    }

    /// An ordinary user of a tenant.
    pub fn member(&self, tenant: &str) -> User {
        User::of(&self.url).with_token(&self.token(&format!("--tenant {tenant}")))
    }

    pub fn channel(&self, token: &str) -> Channel {
        channel(&self.url, Some(token))
    }

    pub fn database_folder(&self) -> PathBuf {
        self.operator.path("stack/postgres")
    }

    pub fn database_url(&self, name: &str) -> String {
        format!("postgres://cufo@localhost:5432/{name}?host={}", self.database_folder().display())
    }

    /// `psql` on one of its databases.
    pub fn psql(&self, name: &str) -> Command {
        let mut psql = self.operator.program("psql");
        psql.args([
            "--no-psqlrc",
            "--no-align",
            "--tuples-only",
            "--quiet",
            "--set=ON_ERROR_STOP=1",
            &self.database_url(name),
        ]);
        psql
    }

    pub fn sql(&self, statements: &str) -> String {
        Process::start(self.psql("postgres").args(["--command", statements])).finish().exits(0).stdout.trim_end().into()
    }

    /// Another service on the same database, and its URL.
    pub fn replica(&self, options: &str) -> (Process, String) {
        let mut serve = self.operator.command(&format!("serve {options}"));
        let process = Process::start(serve.env("CUFO_DATABASE_URL", self.database_url("postgres")));
        let url = process.says("listening on ");
        (process, url)
    }

    pub fn stop(self, signal: Signal) -> (Ran, User) {
        self.process.signal(signal);
        (self.process.finish(), self.operator)
    }

    /// Gives PostgreSQL no chance to shut down, which also ends `cufo up`.
    pub fn crash_database(self) -> User {
        let about = fs::read_to_string(self.database_folder().join("data/postmaster.pid")).unwrap();
        kill(Pid::from_raw(about.lines().next().unwrap().parse().unwrap()), Signal::SIGKILL).unwrap();
        self.process.finish().exits(125).says("PostgreSQL ended");
        self.operator
    }
}
