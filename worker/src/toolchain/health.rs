//! Whether the GPUs still work. A process of its own finds out, since a bad GPU can hang or poison whatever opens it.

use std::{process::exit, time::Duration};

use tokio::process::Command;

use crate::process::run_tool;

/// The only argument of a `cufo` that is to try the GPUs.
pub const SUBCOMMAND: &str = "__try-gpus";
const PATIENCE: Duration = Duration::from_secs(30);

pub fn main() -> ! {
    exit(cufo_runtime::try_gpus().inspect_err(|fault| eprint!("{fault}")).is_err().into())
}

/// What is wrong, if anything.
pub async fn gpu_fault() -> Option<String> {
    let mut command = Command::new("/proc/self/exe");
    command.arg(SUBCOMMAND);
    match tokio::time::timeout(PATIENCE, run_tool(command)).await {
        Ok(Ok(run)) if run.status.success() => None,
        Ok(Ok(run)) if run.status.code() == Some(1) => Some(run.log.chars().take(200).collect()),
        Ok(Ok(run)) => Some(format!("a trial of its GPUs crashed ({})", run.status)),
        Ok(Err(error)) => Some(format!("it cannot try its GPUs: {error}")),
        Err(_) => Some(format!("its GPUs do not answer within {} s", PATIENCE.as_secs())),
    }
}
