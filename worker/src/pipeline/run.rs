//! Runs a built program in the sandbox, and works out how it ended.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::OwnedFd,
        unix::{fs::fchown, process::ExitStatusExt},
    },
    path::Path,
    pin::pin,
    process::ExitStatus,
};

use anyhow::Context;
use cufo_compiler::Manifest;
use cufo_proto::v1::{JobResult, JobSpec, RunOptions};
use cufo_runtime::{
    DeviceSpec, RunSpec, Watch,
    report::{GRACE, STOP_SIGNAL},
};
use futures_util::{FutureExt, future::FusedFuture};
use itertools::Itertools;
use nix::{
    fcntl::{FcntlArg, fcntl},
    sys::signal::Signal,
};
use tokio::{io::AsyncReadExt, net::unix::pipe::Receiver, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{EMULATOR, IMAGE, PROGRAM, Stop, Task, reports::Reports, streams::Streams};
use crate::{
    Job,
    process::Owned,
    sandbox::{
        Folders, Sandbox, VISIBLE_GPUS,
        runner::{self, Orders},
        standby::{ORDERS, Runner, Runners, Setup},
    },
};

const CPU_DEVICE_MEMORY_BYTES: u64 = 8 << 30;
/// Of all the job's processes together.
const MAX_THREADS: u64 = 4096;
/// Each is a mask, of 1 for launches and 2 for transfers.
const NOTIFY_VARIABLES: [&str; 4] = ["NVCOMPILER_ACC_NOTIFY", "NV_ACC_NOTIFY", "PGI_ACC_NOTIFY", "ACC_NOTIFY"];

pub struct Run<'a> {
    pub task: &'a Task<'a>,
    pub runners: &'a Runners,
    pub setup: &'a Setup,
    pub manifest: &'a Manifest,
    /// The runner's.
    pub folders: &'a Folders,
}

/// A job that is cancelled is dropped. Its program gets the same chance to report as one that reaches its time limit.
struct Running<'a> {
    run: &'a Run<'a>,
    runner: Runner,
    reports: Reports<'a>,
    has_ended: bool,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let (child, _) = self.runner.parts();
        if !self.has_ended {
            if self.reports.start.is_some() && ask_to_stop(child) {
                self.reports.read_rest();
            }
            child.kill();
        }
        // The next job is most likely to need what this one did. A GPU that a program could not open is left to the trial.
        let Run { task, runners, setup, .. } = self.run;
        if task.worker.keeps_warm && self.reports.start == Some(Ok(())) {
            runners.prepare(&Setup { opens_gpu: setup.grants.gpus > 0, grants: setup.grants.clone() });
        }
    }
}

/// Tells whether there was still a program to ask.
fn ask_to_stop(child: &Owned) -> bool {
    Signal::try_from(STOP_SIGNAL).is_ok_and(|signal| child.signal_all(signal))
}

impl Run<'_> {
    pub async fn execute(&self, runner: Runner, job: &Job, input: Option<File>) -> Result<JobResult, Stop> {
        let (orders, record) = (self.orders(&job.spec), self.task.record);
        fs::write(self.folders.program.join(ORDERS), serde_json::to_vec(&orders).context("cannot describe the run")?)?;
        let [(stdout, their_stdout), (stderr, their_stderr), (reports, their_reports)] =
            [self.pipe()?, self.pipe()?, self.pipe()?];
        if orders.spec.watch.traces() {
            // A pipe of one page has room only when it is empty, which lets the runtime keep its trace in order with
            // the program's output. Where the kernel refuses, only that is lost.
            [&stdout, &stderr].into_iter().for_each(|pipe| _ = fcntl(pipe, FcntlArg::F_SETPIPE_SZ(1)));
        }
        let input = input.map_or_else(|| File::open("/dev/null"), Ok)?;
        runner.run([input.into(), their_stdout, their_stderr, their_reports]);
        let reports = Reports::new(reports, record, self.manifest, orders.spec.watch.timeline);
        let mut running = Running { run: self, runner, reports, has_ended: false };
        let Running { runner, reports, has_ended, .. } = &mut running;
        let (child, endings) = runner.parts();

        let (streams, drained) = (Streams::new(record, job.max_output_bytes), CancellationToken::new());
        let supervise = async {
            let time_limit = async {
                let Some(limit) = job.time_limit else { return std::future::pending().await };
                tokio::time::sleep(limit).await;
                let whose = if job.spec.time_limit_seconds().is_some() { "its" } else { "the service's default" };
                JobResult::timed_out(format!("the program reached {whose} time limit of {} s", limit.as_secs_f64()))
            };
            let mut said = pin!(read_ending(endings).fuse());
            let (stopped, mut ending) = tokio::select! {
                ending = &mut said => (None, ending),
                timed_out = time_limit => (Some(timed_out), None),
                () = streams.overflowed.cancelled() => (None, None),
            };
            if !said.is_terminated() {
                ask_to_stop(child);
            }
            if ending.is_none() {
                // Either brings the runner's word or its end.
                let last = async { if said.is_terminated() { child.wait().await.ok().and(None) } else { said.await } };
                ending = timeout(GRACE, last).await.ok().flatten();
            }
            let ending = match ending {
                Some(ending) => Ok(ending),
                None => {
                    child.kill();
                    child.wait().await
                }
            };
            streams.ended.cancel();
            // What the program has left running goes with the runner, and until then may hold its pipes.
            let outlast = async { (timeout(GRACE, child.wait()).await.ok(), child.kill()) };
            drained.run_until_cancelled(outlast).await;
            (stopped, ending)
        };
        let drain = async { (tokio::join!(streams.forward(stdout, stderr), reports.read(&streams)), drained.cancel()) };
        let ((stopped, status), _) = tokio::join!(supervise, drain);
        let status = status?;
        *has_ended = true;

        if let Some(limit) = job.max_output_bytes.filter(|_| streams.overflowed.is_cancelled()) {
            return Err(Stop::Aborted(format!("the program wrote more than the service's limit of {limit} bytes")));
        }
        if let Some(limits) = self.task.worker.limits.filter(|_| status.signal() == Some(Signal::SIGXFSZ as i32)) {
            return Err(Stop::Aborted(limits.full_disk()));
        }
        match (stopped, reports.start.clone()) {
            (Some(stopped), _) => Ok(stopped),
            (None, Some(Ok(()))) => Ok(ending(status)),
            (None, Some(Err(reason))) => Err(Stop::Aborted(reason)),
            (None, None) => {
                let message = format!("the runner ended before the program began ({status})\n{}", runner.log());
                Err(Stop::Aborted(message.trim_end().into()))
            }
        }
    }

    fn sandbox(&self) -> &Sandbox {
        self.runners.sandbox()
    }

    fn orders(&self, spec: &JobSpec) -> Orders {
        let inside = |name| self.sandbox().path_inside(self.folders, name);
        let run = spec.run.clone().unwrap_or_default();
        let watch = watch(&run);
        let mut environment = run.environment.into_iter().collect_vec();
        let device = if self.task.plan.image.is_some() {
            environment.retain(|(name, _)| name != VISIBLE_GPUS);
            DeviceSpec::Gpu { image: inside(IMAGE), managed: self.task.plan.managed }
        } else {
            let (count, sm) = (spec.device_count(), self.task.plan.main_target);
            DeviceSpec::Cpu { library: inside(EMULATOR), count, sm, memory_bytes: CPU_DEVICE_MEMORY_BYTES }
        };
        let name = Path::new(&spec.sources[0].name).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let args = [name].into_iter().chain(run.arguments).collect();
        Orders {
            spec: RunSpec { program: inside(PROGRAM), manifest: self.manifest.clone(), device, args, watch },
            environment,
            // Outside a user namespace the limit would count all of the user's processes.
            max_threads: self.sandbox().isolates().then_some(MAX_THREADS),
            // One file cannot outrun the watchdog. It is twice the limit so that the watchdog, which knows of all, comes first.
            max_file_bytes: self.task.worker.limits.map(|limits| limits.disk_bytes.saturating_mul(2)),
        }
    }

    /// Our end, and the program's.
    fn pipe(&self) -> io::Result<(Receiver, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        // Lets a program open `/dev/stdout` by name. Where the kernel refuses, only that is lost.
        fchown(&writer, self.sandbox().user(), self.sandbox().user()).ok();
        Ok((Receiver::from_owned_fd(reader.into())?, writer.into()))
    }
}

fn watch(run: &RunOptions) -> Watch {
    let masks = NOTIFY_VARIABLES.iter().filter_map(|&name| run.environment.get(name)?.trim().parse::<u32>().ok());
    let mask = masks.fold(if run.notify { 3 } else { 0 }, |all, mask| all | mask);
    Watch { launches: mask & 1 != 0, transfers: mask & 2 != 0, timeline: run.timeline }
}

/// Nothing if the runner itself has ended first.
async fn read_ending(pipe: &mut Receiver) -> Option<ExitStatus> {
    let [kind, number] = pipe.read_u16().await.ok()?.to_be_bytes();
    Some(ExitStatus::from_raw(if kind == runner::EXITED { i32::from(number) << 8 } else { i32::from(number & 0x7f) }))
}

fn ending(status: ExitStatus) -> JobResult {
    let Some(number) = status.signal() else {
        return JobResult::exited(status.code().unwrap_or_default());
    };
    let name = match Signal::try_from(number) {
        Ok(Signal::SIGSEGV) => "SIGSEGV, an invalid memory access".into(),
        Ok(Signal::SIGFPE) => "SIGFPE, an arithmetic fault such as an integer division by zero".into(),
        Ok(Signal::SIGKILL) => "SIGKILL, which the kernel sends when memory runs out".into(),
        Ok(signal) => signal.to_string(),
        Err(_) => format!("signal {number}"),
    };
    JobResult::signaled(number, format!("the program was ended by {name}"))
}
