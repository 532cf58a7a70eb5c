//! Runs `sbatch`, `squeue` and `scancel`.

use std::{env, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use cufo_proto::Secret;
use itertools::Itertools;
use tokio::{io::AsyncWriteExt, process::Command, time::timeout};

/// Slurm's own commands keep trying an absent controller for less long.
const PATIENCE: Duration = Duration::from_secs(50);

/// What would change the meaning of a command, or pass for what Slurm granted a worker.
const MISLEADING: &[&str] =
    &["SQUEUE_", "SCANCEL_", "SBATCH_WAIT", "SLURM_GPUS", "SLURM_MEM_", "CUDA_VISIBLE_DEVICES", "CUFO_DATABASE_URL"];

pub struct Job {
    pub id: u64,
    /// Why it has not begun.
    pub pending: Option<String>,
}

/// Gives what the command printed, and fails in Slurm's own words.
pub async fn run(program: &str, words: &[String], input: &[u8]) -> Result<String> {
    let mut command = Command::new(program);
    // Slurm stores a job's environment.
    for (name, value) in env::vars_os() {
        let is_misleading = MISLEADING.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()));
        if is_misleading || Secret::is_within(&value.to_string_lossy()) {
            command.env_remove(name);
        }
    }
    command.args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().with_context(|| format!("cannot run Slurm's {program}"))?;
    let ended = async {
        // One that does not read it says why.
        child.stdin.take().expect("it is piped").write_all(input).await.ok();
        child.wait_with_output().await
    };
    let ended = timeout(PATIENCE, ended).await.ok().with_context(|| format!("{program} does not answer"))??;
    let message = String::from_utf8_lossy(&ended.stderr).lines().map(str::trim).filter(|it| !it.is_empty()).join("; ");
    ensure!(ended.status.success(), if message.is_empty() { format!("{program}: {}", ended.status) } else { message });
    Ok(String::from_utf8_lossy(&ended.stdout).into_owned())
}

/// This user's jobs of that name that have not ended.
pub async fn jobs(name: &str) -> Result<Vec<Job>> {
    let words = ["--me", "--all", "--noheader", "--format=%i %T %r", &format!("--name={name}")];
    let job = |line: &str| {
        let job = line.splitn(3, ' ').collect_tuple().and_then(|(id, state, reason): (&str, _, _)| {
            Some(Job { id: id.parse().ok()?, pending: (state == "PENDING").then(|| reason.into()) })
        });
        job.with_context(|| format!("squeue printed {line:?}"))
    };
    run("squeue", &words.map(String::from), &[]).await?.lines().map(job).collect()
}

/// Leaves alone one that has begun meanwhile.
pub async fn withdraw(id: u64) -> Result<()> {
    run("scancel", &["--state=PENDING".into(), id.to_string()], &[]).await.map(drop)
}
