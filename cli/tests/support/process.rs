//! A child process whose output a test can wait for.

use std::{
    io::Read,
    os::unix::process::ExitStatusExt,
    process::{Child, Command, Stdio},
    sync::{Arc, Condvar, Mutex},
    thread,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::{DEADLINE, eventually};

/// All that has come out of a pipe so far, and whether that is the end.
type Received = (Vec<u8>, bool);

/// Reads a pipe on a thread of its own.
#[derive(Default)]
pub struct Tap(Arc<(Mutex<Received>, Condvar)>);

impl Tap {
    pub fn on(mut pipe: impl Read + Send + 'static) -> Self {
        let tap = Self::default();
        let shared = tap.0.clone();
        thread::spawn(move || {
            let (state, changed) = &*shared;
            let mut buffer = vec![0; 1 << 16];
            while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                state.lock().unwrap().0.extend(&buffer[..count]);
                changed.notify_all();
            }
            state.lock().unwrap().1 = true;
            changed.notify_all();
        });
        tap
    }

    /// Waits until the bytes so far are `enough`, or end. Gives them, and whether either happened in time.
    pub fn until(&self, enough: impl Fn(&[u8]) -> bool) -> (Vec<u8>, bool) {
        let (state, changed) = &*self.0;
        let waited =
            changed.wait_timeout_while(state.lock().unwrap(), DEADLINE, |(bytes, end)| !*end && !enough(bytes));
        let (state, waited) = waited.unwrap();
        (state.0.clone(), !waited.timed_out())
    }

    fn so_far(&self) -> String {
        String::from_utf8_lossy(&self.until(|_| true).0).into_owned()
    }
}

/// Dropping it stops the process.
pub struct Process {
    child: Child,
    stdout: Tap,
    stderr: Tap,
}

#[derive(Debug)]
pub struct Ran {
    /// As a shell would report it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { stdout: Tap::on(child.stdout.take().unwrap()), stderr: Tap::on(child.stderr.take().unwrap()), child }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Waits for a whole line of standard output that holds `text`.
    #[track_caller]
    pub fn prints(&self, text: &str) {
        self.rest_of_line(&self.stdout, text);
    }

    /// The same on standard error. Gives what follows `text` on its line.
    #[track_caller]
    pub fn says(&self, text: &str) -> String {
        self.rest_of_line(&self.stderr, text)
    }

    #[track_caller]
    fn rest_of_line(&self, tap: &Tap, text: &str) -> String {
        let find =
            |bytes: &[u8]| Some(String::from_utf8_lossy(bytes).split_once(text)?.1.split_once('\n')?.0.to_owned());
        let Some(rest) = find(&tap.until(|bytes| find(bytes).is_some()).0) else {
            panic!("{text:?} never came\nstdout: {}\nstderr: {}", self.stdout.so_far(), self.stderr.so_far())
        };
        rest
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    /// Waits until the process has ended, and so has everything that inherited its output.
    #[track_caller]
    pub fn finish(mut self) -> Ran {
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(|tap| {
            let (bytes, ended) = tap.until(|_| false);
            assert!(ended, "the process hangs\nstderr: {}", self.stderr.so_far());
            String::from_utf8_lossy(&bytes).into_owned()
        });
        let status = self.child.wait().unwrap();
        Ran { status: status.code().unwrap_or_else(|| 128 + status.signal().unwrap()), stdout, stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            // The first alone would only drain a worker, and the second alone would have a client wait for its job.
            [Signal::SIGTERM, Signal::SIGINT, Signal::SIGCONT].into_iter().for_each(|signal| self.signal(signal));
            eventually("the process stops", || self.child.try_wait().unwrap().is_some());
        }
        if thread::panicking() {
            eprintln!("process {} said:\n{}", self.child.id(), self.stderr.so_far());
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert!(self.status == status && !self.stderr.contains("panicked"), "expected status {status}: {self:#?}");
        self
    }

    /// Standard error holds this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "standard error lacks {text:?}:\n{}", self.stderr);
        self
    }

    /// Standard output is this text and no more.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert_eq!(self.stdout, text, "standard error: {}", self.stderr);
        self
    }

    /// The command gave up with one line, which holds this text.
    #[track_caller]
    pub fn refuses(self, text: &str) -> Self {
        assert_eq!(self.stderr.lines().count(), 1, "{self:#?}");
        self.exits(125).says(text).prints("")
    }
}
