//! The options of `token` and `tenant`.

use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};

use super::period;
use crate::json::Format;

#[derive(Args)]
pub struct DatabaseArgs {
    /// The PostgreSQL database, as postgres://USER@HOST/NAME. Only the variable may hold a password
    #[arg(long, global = true, env = "CUFO_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    pub database_url: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Role {
    /// Sends jobs, and sees those of its tenant
    User,
    /// Takes the jobs of every tenant
    Worker,
    /// Manages tokens and quotas, and sees all jobs
    Admin,
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token, and print it. It cannot be shown again
    Create {
        /// Whose it is. A new name makes a new tenant
        #[arg(long, default_value = "default", value_name = "NAME")]
        tenant: String,
        #[arg(long, default_value = "user")]
        role: Role,
        /// What it is for
        #[arg(long, default_value = "", value_name = "TEXT")]
        label: String,
        /// How long it works, as in 90d or 12h. By default, until it is revoked
        #[arg(long, value_name = "TIME", value_parser = period)]
        expires: Option<Duration>,
    },
    /// List the tokens, without their secrets
    List(Format),
    /// End a token for good
    Revoke { id: String },
}

#[derive(Subcommand)]
pub enum TenantCommand {
    /// List the tenants, with their jobs and quotas
    List(Format),
    /// Change a tenant's quotas
    Set {
        name: String,
        /// How many jobs it may have queued, or `default`
        #[arg(long, value_name = "N", value_parser = quota, required_unless_present = "max_running")]
        max_queued: Option<Quota>,
        /// How many may run at once, or `default`
        #[arg(long, value_name = "N", value_parser = quota)]
        max_running: Option<Quota>,
    },
}

/// Nothing stands for the service's default.
#[derive(Clone, Copy)]
pub struct Quota(pub Option<u32>);

fn quota(text: &str) -> Result<Quota, &'static str> {
    let number = (text != "default").then(|| text.parse());
    number.transpose().map(Quota).map_err(|_| "it must be a whole number, or `default`")
}
