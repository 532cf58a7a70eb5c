//! Runs a built program in the sandbox, and works out how it ended.

use std::{
    env, fs, io,
    os::{
        fd::OwnedFd,
        unix::{fs::fchown, process::ExitStatusExt},
    },
    path::Path,
    process::{ExitStatus, Stdio},
};

use anyhow::Context;
use command_fds::FdMapping;
use cufo_compiler::Manifest;
use cufo_proto::v1::{JobResult, JobSpec, RunOptions};
use cufo_runtime::{
    DeviceSpec, RunSpec, Watch,
    report::{GRACE, STOP_SIGNAL},
};
use itertools::Itertools;
use nix::{
    fcntl::{FcntlArg, fcntl},
    sys::signal::Signal,
};
use tokio::net::unix::pipe::Receiver;

use super::{EMULATOR, IMAGE, PROGRAM, Plan, Record, Stop, reports::Reports, streams::Streams};
use crate::{
    Job, Worker,
    process::Owned,
    sandbox::{
        Folders, Grants, Sandbox,
        runner::{self, Orders},
    },
};

const CPU_DEVICE_MEMORY_BYTES: u64 = 8 << 30;
/// Of all the job's processes together.
const MAX_THREADS: u64 = 4096;
const ORDERS: &str = "orders.json";
const VISIBLE_GPUS: &str = "CUDA_VISIBLE_DEVICES";
/// Each is a mask, of 1 for launches and 2 for transfers.
const NOTIFY_VARIABLES: [&str; 4] = ["NVCOMPILER_ACC_NOTIFY", "NV_ACC_NOTIFY", "PGI_ACC_NOTIFY", "ACC_NOTIFY"];

pub struct Run<'a> {
    pub worker: &'a Worker,
    pub sandbox: &'a Sandbox,
    pub grants: Grants,
    pub plan: &'a Plan,
    pub manifest: &'a Manifest,
    pub folders: &'a Folders,
    pub record: &'a Record,
}

/// A job that is cancelled is dropped. Its program gets the same chance to report as one that reaches its time limit.
struct Running<'a> {
    child: Owned,
    reports: Reports<'a>,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if self.reports.start.is_some() && ask_to_stop(&self.child) {
            self.reports.read_rest();
        }
    }
}

/// Tells whether there was still a program to ask.
fn ask_to_stop(child: &Owned) -> bool {
    Signal::try_from(STOP_SIGNAL).is_ok_and(|signal| child.signal_all(signal))
}

impl Run<'_> {
    pub async fn execute(self, job: Job) -> Result<JobResult, Stop> {
        let orders = self.orders(&job.spec);
        fs::write(self.folders.program.join(ORDERS), serde_json::to_vec(&orders).context("cannot describe the run")?)?;
        let [(stdout, their_stdout), (stderr, their_stderr), (reports, their_reports), (signal, their_signal)] =
            [self.pipe()?, self.pipe()?, self.pipe()?, self.pipe()?];
        if orders.spec.watch.traces() {
            // A pipe of one page has room only when it is empty, which lets the runtime keep its trace in order with
            // the program's output. Where the kernel refuses, only that is lost.
            [&stdout, &stderr].into_iter().for_each(|pipe| _ = fcntl(pipe, FcntlArg::F_SETPIPE_SZ(1)));
        }
        let passed = [(their_reports, runner::REPORTS_FD), (their_signal, runner::SIGNAL_FD)];
        let passed = passed.map(|(parent_fd, child_fd)| FdMapping { parent_fd, child_fd });
        let mut command = self.sandbox.command(self.folders, &self.grants, passed.into())?;
        command.arg(runner::SUBCOMMAND).arg(self.sandbox.path_inside(self.folders, ORDERS));
        command.stdin(job.standard_input.map_or(Stdio::null(), Stdio::from)).stdout(their_stdout).stderr(their_stderr);
        let mut running = Running {
            child: Owned::spawn(command, Signal::SIGKILL).context("cannot start the program")?,
            reports: Reports::new(reports, self.record, self.manifest, orders.spec.watch.timeline),
        };
        let Running { child, reports } = &mut running;

        let streams = Streams::new(self.record, job.max_output_bytes);
        let supervise = async {
            let time_limit = async {
                let Some(limit) = job.time_limit else { return std::future::pending().await };
                tokio::time::sleep(limit).await;
                let whose = if job.spec.time_limit_seconds().is_some() { "its" } else { "the service's default" };
                JobResult::timed_out(format!("the program reached {whose} time limit of {} s", limit.as_secs_f64()))
            };
            let stopped = tokio::select! {
                _ = child.wait() => None,
                timed_out = time_limit => Some(timed_out),
                () = streams.overflowed.cancelled() => None,
            };
            if ask_to_stop(child) {
                tokio::time::timeout(GRACE, child.wait()).await.ok();
            }
            child.kill();
            let status = child.wait().await;
            streams.ended.cancel();
            (stopped, status)
        };
        let ((stopped, status), (), (), signal) = tokio::join!(
            supervise,
            streams.forward(stdout, stderr),
            reports.read(&streams),
            streams.read_signal(signal),
        );

        if let Some(limit) = job.max_output_bytes.filter(|_| streams.overflowed.is_cancelled()) {
            return Err(Stop::Aborted(format!("the program wrote more than the service's limit of {limit} bytes")));
        }
        if let Some(limits) = self.worker.limits.filter(|_| signal == Some(Signal::SIGXFSZ as i32)) {
            return Err(Stop::Aborted(limits.full_disk()));
        }
        match (stopped, reports.start.take()) {
            (Some(stopped), _) => Ok(stopped),
            (None, Some(Ok(()))) => Ok(ending(status?, signal)),
            (None, Some(Err(reason))) => Err(Stop::Aborted(reason)),
            (None, None) => Err(Stop::Aborted(format!("the runner ended before the program began ({})", status?))),
        }
    }

    fn orders(&self, spec: &JobSpec) -> Orders {
        let inside = |name| self.sandbox.path_inside(self.folders, name);
        let run = spec.run.clone().unwrap_or_default();
        let watch = watch(&run);
        let mut environment = run.environment.into_iter().collect_vec();
        let device = if self.plan.image.is_some() {
            environment.push((VISIBLE_GPUS.into(), self.visible_gpus()));
            DeviceSpec::Gpu { image: inside(IMAGE), managed: self.plan.managed }
        } else {
            let (count, sm) = (spec.device_count(), self.plan.main_target);
            DeviceSpec::Cpu { library: inside(EMULATOR), count, sm, memory_bytes: CPU_DEVICE_MEMORY_BYTES }
        };
        let name = Path::new(&spec.sources[0].name).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let args = [name].into_iter().chain(run.arguments).collect();
        Orders {
            spec: RunSpec { program: inside(PROGRAM), manifest: self.manifest.clone(), device, args, watch },
            environment,
            // Outside a user namespace the limit would count all of the user's processes.
            max_threads: self.sandbox.isolates().then_some(MAX_THREADS),
            // One file cannot outrun the watchdog. It is twice the limit so that the watchdog, which knows of all, comes first.
            max_file_bytes: self.worker.limits.map(|limits| limits.disk_bytes.saturating_mul(2)),
        }
    }

    /// In the worker's order.
    fn visible_gpus(&self) -> String {
        match env::var(VISIBLE_GPUS) {
            // The driver gives a slice's UUID as if it were a whole GPU's.
            Ok(given) if given.starts_with("MIG-") => given.split(',').take(self.grants.gpus).join(","),
            _ => self.worker.toolchain.gpus.iter().flat_map(|gpus| &gpus.uuids).take(self.grants.gpus).join(","),
        }
    }

    /// Our end, and the program's.
    fn pipe(&self) -> io::Result<(Receiver, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        // Lets a program open `/dev/stdout` by name. Where the kernel refuses, only that is lost.
        fchown(&writer, self.sandbox.user(), self.sandbox.user()).ok();
        Ok((Receiver::from_owned_fd(reader.into())?, writer.into()))
    }
}

fn watch(run: &RunOptions) -> Watch {
    let masks = NOTIFY_VARIABLES.iter().filter_map(|&name| run.environment.get(name)?.trim().parse::<u32>().ok());
    let mask = masks.fold(if run.notify { 3 } else { 0 }, |all, mask| all | mask);
    Watch { launches: mask & 1 != 0, transfers: mask & 2 != 0, timeline: run.timeline }
}

fn ending(status: ExitStatus, reported_signal: Option<i32>) -> JobResult {
    let Some(number) = reported_signal.or(status.signal()) else {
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
