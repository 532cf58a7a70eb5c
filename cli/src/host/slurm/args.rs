//! The options of `cufo pool`, and a worker's for when it leaves.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Subcommand, value_parser};

use super::time;
use crate::{args::period, host::args::WorkerArgs};

#[derive(Subcommand)]
pub enum PoolCommand {
    /// Start workers with sbatch while jobs wait for them, in the foreground
    Slurm(PoolArgs),
}

#[derive(Args)]
pub struct PoolArgs {
    /// What users see it as. Its Slurm jobs are named cufo-NAME, by which it finds them again after a restart
    #[arg(long, default_value = "slurm", value_parser = name)]
    pub name: String,
    /// Slurm's partition
    #[arg(long, value_name = "NAME")]
    pub partition: Option<String>,
    /// The account that Slurm charges
    #[arg(long, value_name = "NAME")]
    pub account: Option<String>,
    /// What each worker asks Slurm for, as in gpu:1 or gpu:a100:2. Without it they get no GPU
    #[arg(long, value_name = "LIST")]
    pub gres: Option<String>,
    /// The most workers at once, with those that wait in Slurm's queue
    #[arg(long, default_value_t = 4, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000))]
    pub max_workers: u32,
    /// Each worker's wall time, as in 4h or 04:00:00
    #[arg(long, default_value = "1h", value_name = "TIME", value_parser = time::wall)]
    pub time: Duration,
    /// The part of the wall time that is kept for a job's build, and for sending its files
    #[arg(long, default_value = RESERVE, value_name = "TIME", value_parser = period)]
    pub reserve: Duration,
    /// A worker leaves after this long without a job
    #[arg(long, default_value = "1m", value_name = "TIME", value_parser = period)]
    pub idle: Duration,
    /// How often to ask the service and, while it has workers, Slurm
    #[arg(long, default_value = "5s", value_name = "TIME", value_parser = poll)]
    pub poll: Duration,
    /// For the workers' token and logs; the nodes must see it. The default is ~/.local/state/cufo/pools/NAME
    #[arg(long, value_name = "DIR")]
    pub dir: Option<PathBuf>,
    /// Further options for sbatch, such as --mem=32G
    #[arg(last = true, value_name = "SBATCH_OPTIONS")]
    pub sbatch: Vec<String>,
    #[command(flatten, next_help_heading = "The workers")]
    pub worker: WorkerArgs,
}

#[derive(Args)]
pub struct TermArgs {
    /// Leave after this long without a job, as in 5m. The default is never
    #[arg(long, value_name = "TIME", value_parser = period)]
    pub idle: Option<Duration>,
    /// Keep to the time and memory of this Slurm job. SIGUSR1 then drains, and SIGTERM gives the job back
    #[arg(long)]
    pub slurm: bool,
    /// The part of Slurm's wall time that is kept for a job's build, and for sending its files
    #[arg(long, default_value = RESERVE, value_name = "TIME", value_parser = period, requires = "slurm")]
    pub reserve: Duration,
}

const RESERVE: &str = "2m";

fn name(text: &str) -> Result<String, &'static str> {
    let is_plain = text.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c));
    (is_plain && (1..=64).contains(&text.len())).then(|| text.into()).ok_or("it has 1 to 64 letters, digits, - and _")
}

fn poll(text: &str) -> Result<Duration, &'static str> {
    period(text).ok().filter(|poll| poll.as_secs_f64() <= 60.0).ok_or("it must be a time such as 10s, of at most 1m")
}
