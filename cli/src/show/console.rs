//! Shows a job's events as they come, from a server or from this process alike.

use std::{
    io::{self, IsTerminal, Write},
    path::Path,
    time::Duration,
};

use cufo_proto::v1::{Diagnostic, Output, Stage, Stream, Timings, event::Kind, watch_job_response::Update};
use itertools::Itertools;
use tokio::{runtime::Handle, sync::mpsc, task::JoinHandle, time::timeout};

use super::{diagnostic, duration, say, status_line::StatusLine};

const REDRAW: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Everything,
    /// No output and no diagnostics.
    StatusOnly,
}

/// Writes on a thread of its own, so that a reader that stalls cannot hold up a time limit or Ctrl-C.
pub struct Console {
    updates: mpsc::Sender<Update>,
    writer: JoinHandle<io::Result<()>>,
}

impl Console {
    /// A job on a server has an id to show.
    pub fn open(job_id: Option<&str>, detail: Detail) -> Self {
        let (updates, mut incoming) = mpsc::channel(16);
        let mut screen = Screen::new(job_id, detail);
        let runtime = Handle::current();
        let writer = tokio::task::spawn_blocking(move || {
            loop {
                match runtime.block_on(timeout(REDRAW, incoming.recv())) {
                    Ok(Some(update)) => screen.update(update)?,
                    Ok(None) => return Ok(()),
                    Err(_) => screen.draw(),
                }
            }
        });
        Self { updates, writer }
    }

    pub async fn show(&self, update: Update) {
        // `close` reports why the writer has gone.
        self.updates.send(update).await.ok();
    }

    /// Ends when the program's output can no longer be written, as after `cufo run … | head`.
    pub async fn broken(&self) {
        self.updates.closed().await;
    }

    /// Waits until everything is written and the status line is gone.
    pub async fn close(self) -> io::Result<()> {
        drop(self.updates);
        self.writer.await?
    }
}

struct Screen {
    detail: Detail,
    status: StatusLine,
    label: String,
    wait_reason: String,
    position: u64,
    /// The diagnostics of this attempt, and those of the earlier ones, which it need not repeat.
    shown: Vec<Diagnostic>,
    shown_before: Vec<Diagnostic>,
    has_begun: bool,
    stages: Vec<Stage>,
    device: Option<String>,
    kernels: Option<String>,
    /// Whether the program left the cursor within a line, which the status line would erase.
    is_mid_line: bool,
    /// Whether output went to a pipe, whose reader may write to the terminal at any time.
    has_piped: bool,
    output_is_pipe: bool,
}

impl Screen {
    fn new(job_id: Option<&str>, detail: Detail) -> Self {
        Self {
            detail,
            status: StatusLine::new(),
            label: job_id.map(|id| format!("job {id}: ")).unwrap_or_default(),
            wait_reason: String::new(),
            position: 0,
            shown: Vec::new(),
            shown_before: Vec::new(),
            has_begun: job_id.is_none(),
            stages: Vec::new(),
            device: None,
            kernels: None,
            is_mid_line: false,
            has_piped: false,
            output_is_pipe: crate::platform::duplicate(io::stdout())
                .is_ok_and(|output| crate::platform::is_pipe(&output)),
        }
    }

    fn update(&mut self, update: Update) -> io::Result<()> {
        match update {
            Update::WaitReason(reason) => {
                let is_new = !reason.is_empty() && reason != self.wait_reason;
                self.wait_reason = reason;
                if is_new && !self.status.is_visible() {
                    say(&format!("{}{}", self.label, self.waiting()));
                }
            }
            Update::QueuePosition(position) => self.position = position,
            Update::Event(event) => match event.kind {
                Some(Kind::Output(output)) if self.detail == Detail::Everything => return self.write(&output),
                Some(Kind::Restarted(restart)) => {
                    self.status.clear();
                    say(&format!("{}starting attempt {}, since {}", self.label, event.attempt, restart.reason));
                    self.shown_before.append(&mut self.shown);
                    (self.has_begun, self.stages, self.device, self.kernels) = Default::default();
                }
                Some(Kind::Diagnostic(message))
                    if self.detail == Detail::Everything && !self.shown_before.contains(&message) =>
                {
                    self.status.clear();
                    if std::mem::take(&mut self.is_mid_line) {
                        writeln!(io::stderr())?;
                    }
                    diagnostic(&message);
                    self.shown.push(message);
                }
                Some(Kind::StageStarted(stage)) => {
                    self.has_begun = true;
                    self.stages.extend(Stage::try_from(stage));
                }
                Some(Kind::StageFinished(time)) => self.stages.retain(|&stage| stage != time.stage()),
                Some(Kind::ProgramStarted(device)) => self.device = Some(super::device(&device)),
                Some(Kind::Timings(timings)) => self.kernels = summarize(&timings),
                _ => {}
            },
        }
        self.draw();
        Ok(())
    }

    fn write(&mut self, output: &Output) -> io::Result<()> {
        self.status.clear();
        let on_terminal = if output.stream() == Stream::StandardError {
            io::stderr().write_all(&output.data)?;
            if let Some(name) = unsent_file(&String::from_utf8_lossy(&output.data)) {
                say(&format!("the program cannot see your files; `--data {name}` sends that one"));
            }
            io::stderr().is_terminal()
        } else {
            let mut stdout = io::stdout().lock();
            stdout.write_all(&output.data).and_then(|()| stdout.flush())?;
            self.has_piped = self.output_is_pipe;
            stdout.is_terminal()
        };
        if let Some(&last) = output.data.last().filter(|_| on_terminal) {
            self.is_mid_line = last != b'\n';
        }
        Ok(())
    }

    fn draw(&mut self) {
        if self.is_mid_line || self.has_piped {
            return;
        }
        let doing = match (self.wait_reason.as_str(), &self.stages[..]) {
            ("", []) => if self.has_begun { "working" } else { "queued" }.into(),
            ("", stages) => stages.iter().map(|&stage| self.describe(stage)).join(", "),
            _ => self.waiting(),
        };
        self.status.draw(&format!("{}{doing}", self.label));
    }

    fn waiting(&self) -> String {
        let place = (self.position > 0).then(|| format!("; it is number {} in your queue", self.position));
        format!("waiting: {}{}", self.wait_reason, place.unwrap_or_default())
    }

    fn describe(&self, stage: Stage) -> String {
        match (stage, &self.device, &self.kernels) {
            (Stage::Run, Some(device), Some(kernels)) => format!("running: {kernels} on {device}"),
            (Stage::Run, Some(device), None) => format!("running on {device}"),
            (Stage::Run, ..) => "starting".into(),
            (Stage::Translate, ..) => "translating".into(),
            (Stage::CompileDevice, ..) => "compiling device code".into(),
            (Stage::CompileHost, ..) => "compiling host code".into(),
            (Stage::CompileEmulator, ..) => "compiling for the CPU device".into(),
            (Stage::Link, ..) => "linking".into(),
            (Stage::Unspecified, ..) => "working".into(),
        }
    }
}

/// The file that gfortran's run-time error says is missing, if the user has it.
fn unsent_file(error: &str) -> Option<&str> {
    let (name, _) = error.split_once("Cannot open file '")?.1.split_once("': No such file or directory\n")?;
    Some(name).filter(|name| Path::new(name).is_relative() && Path::new(name).is_file())
}

fn summarize(timings: &Timings) -> Option<String> {
    let launches = timings.launch_sites.iter().map(|site| site.launches).fold(0, u64::saturating_add);
    let seconds = timings.launch_sites.iter().map(|site| site.total_seconds).sum();
    let noun = if launches == 1 { "launch" } else { "launches" };
    let about = if timings.launch_sites.iter().any(|site| site.estimated_launches > 0) { "about " } else { "" };
    (launches > 0).then(|| format!("{launches} {noun}, {about}{}", duration(seconds)))
}
