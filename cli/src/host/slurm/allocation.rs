//! What Slurm has given the job that this process is in.

use std::{env, io, time::Duration};

use anyhow::{Context, Result, anyhow};
use cufo_worker::agent::Stops;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::Instant,
};

use super::{commands, time};
use crate::signals::{self, Stop};

/// What a worker may take from the start of its allocation to its first job.
const START: Duration = Duration::from_secs(60);

/// The longest time limit that any worker with this wall time can hold.
pub fn longest_time_limit(wall: Duration, reserve: Duration) -> Result<Duration> {
    wall.checked_sub(START + reserve).filter(|longest| longest.as_secs() > 0).with_context(|| {
        let [wall, reserve] = [wall, reserve].map(humantime::format_duration);
        format!("a wall time of {wall} leaves none for a job, after a minute to start and a --reserve of {reserve}")
    })
}

/// If the job has a limit: when programs must have ended, and the longest time limit that a pool would promise.
pub async fn time_for_programs(reserve: Duration) -> Result<Option<(Instant, Duration)>> {
    let id =
        env::var("SLURM_JOB_ID").ok().context("--slurm is for a worker in a Slurm job, which sets SLURM_JOB_ID")?;
    let words = ["--all".into(), "--noheader".into(), "--format=%l %L".into(), format!("--jobs={id}")];
    let asked = Instant::now();
    let printed = commands::run("squeue", &words, &[]).await.context("cannot tell when this Slurm job ends")?;
    let Some((wall, left)) = time::limit_and_left(&printed).map_err(|fault| anyhow!(fault))? else { return Ok(None) };
    Ok(Some((asked + left.saturating_sub(reserve), longest_time_limit(wall, reserve)?)))
}

pub fn memory_bytes() -> Option<u64> {
    let number = |name| env::var(name).ok()?.parse::<u64>().ok();
    let for_each = |amount, count| number(amount)?.checked_mul(number(count)?);
    let mebibytes = number("SLURM_MEM_PER_NODE")
        .or_else(|| for_each("SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE"))
        .or_else(|| for_each("SLURM_MEM_PER_GPU", "SLURM_GPUS_ON_NODE"));
    // 0 asks for all that the node has.
    mebibytes.filter(|&amount| amount > 0)?.checked_mul(1 << 20)
}

/// SIGUSR1 asks for a drain. SIGTERM comes to all of a job's processes, and SIGKILL soon after, so it stops at once.
pub fn stops() -> io::Result<Stops> {
    let now = signals::token_for(&[Stop::Interrupt, Stop::Quit, Stop::Terminate])?;
    let stops = Stops { reach_jobs: true, ..Stops::new(now) };
    let (mut warnings, drain) = (signal(SignalKind::user_defined1())?, stops.drain.clone());
    tokio::spawn(async move {
        warnings.recv().await;
        tracing::info!("the allocation is about to end, so this worker takes no other job");
        drain.cancel();
    });
    Ok(stops)
}
