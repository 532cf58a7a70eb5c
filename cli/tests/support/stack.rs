//! A private PostgreSQL, a service and workers, from `cufo up`.

use std::path::PathBuf;

use nix::sys::signal::Signal;

use super::{Process, Ran, User};

pub struct Stack {
    /// Before `operator`, so that it stops before its folder goes.
    pub process: Process,
    pub url: String,
    pub operator: User,
}

impl Stack {
    /// With these further options of `cufo up`.
    pub fn start(options: &str) -> Self {
        Self::start_as(User::alone(), options, &[])
    }

    /// On the database that `operator` had before, if any.
    pub fn start_as(operator: User, options: &str, environment: &[(&str, &str)]) -> Self {
        let mut command = operator.command(&format!("up --dir stack --device cpu {options}"));
        let process = Process::start(command.envs(environment.iter().copied()));
        let url = process.says("ready at ").split(';').next().unwrap().into();
        Self { process, url, operator }
    }

    pub fn user(&self) -> User {
        User::of(&self.url)
    }

    pub fn database_folder(&self) -> PathBuf {
        self.operator.path("stack/postgres")
    }

    /// Another service on the same database, and its URL.
    pub fn replica(&self, options: &str) -> (Process, String) {
        let url = format!("postgres://cufo@localhost:5432/postgres?host={}", self.database_folder().display());
        let process = Process::start(self.operator.command(&format!("serve {options}")).env("CUFO_DATABASE_URL", url));
        let url = process.says("listening on ");
        (process, url)
    }

    pub fn stop(self, signal: Signal) -> (Ran, User) {
        self.process.signal(signal);
        (self.process.finish(), self.operator)
    }
}
