//! Workers as Slurm's jobs: the pool that starts them, and what each learns of its allocation.

pub mod allocation;
pub mod args;
mod commands;
mod launcher;
mod pool;
mod time;

pub use pool::run;
