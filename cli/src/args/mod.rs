//! cufo's own options, the ones with two dashes. The doc comments here are the `--help` text.

mod admin;
mod local;

use std::{path::PathBuf, time::Duration};

pub use admin::*;
use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand, ValueEnum};
use cufo_compiler::Wanted;
use cufo_proto::v1::DeviceKind;
pub use local::{CacheArgs, LocalArgs};
use regex::bytes::Regex;

use crate::{
    ci::args::{CiArgs, FindingArgs, TestArgs},
    json::Format,
};

const FLAGS_HELP: &str = "Options with one dash are nvfortran's, such as -O2, -DN=4, -I include and -gpu=cc80. \
    `cufo -help -gpu` lists the targets.";

/// Compiles and runs CUDA Fortran, with or without a GPU at hand.
#[derive(Parser)]
#[command(name = "cufo", version)]
pub struct Cli {
    #[command(flatten)]
    pub server: ServerArgs,
    /// The file that declares this machine's own libraries and data folders
    #[arg(long, global = true, env = "CUFO_SITE", value_name = "FILE")]
    pub site: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "The service")]
pub struct ServerArgs {
    /// The service to use, such as https://HOST:PORT. Without one or a login, jobs run on this machine
    #[arg(long, global = true, env = "CUFO_SERVER", value_name = "URL")]
    pub server: Option<String>,
    /// Use this machine, whatever service is set or saved
    #[arg(long, global = true)]
    pub local: bool,
    /// The file that holds the token, in place of CUFO_TOKEN or the login's
    #[arg(long, global = true, env = "CUFO_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// The authority that signed the service's certificate, in PEM, in place of the system's
    #[arg(long, global = true, env = "CUFO_CA_CERT", value_name = "FILE")]
    pub ca_cert: Option<PathBuf>,
    /// The server that a project names, and the file that does so.
    #[arg(skip)]
    pub of_project: Option<(String, String)>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Build a program and run it
    #[command(after_help = FLAGS_HELP)]
    Run {
        #[command(flatten)]
        build: BuildArgs,
        #[command(flatten)]
        run: RunArgs,
        #[command(flatten)]
        trace: TraceArgs,
        #[command(flatten)]
        results: ResultArgs,
        /// Where the files that the program wrote go. The default is the current folder
        #[arg(long, value_name = "DIR")]
        output: Option<PathBuf>,
        /// Run again whenever a source, an include, a data file or cufo.toml is saved
        #[arg(long)]
        watch: bool,
        #[command(flatten)]
        local: LocalArgs,
    },
    /// Build only; needs no GPU and no main program
    #[command(after_help = FLAGS_HELP)]
    Build {
        #[command(flatten)]
        build: BuildArgs,
        #[command(flatten)]
        results: ResultArgs,
        #[command(flatten)]
        cache: CacheArgs,
    },
    /// Look for errors with the front end alone; needs no server, compiler or GPU
    #[command(after_help = FLAGS_HELP)]
    Check {
        #[command(flatten)]
        files: Files,
        #[command(flatten)]
        findings: FindingArgs,
    },
    /// Run a folder of test programs, and judge each by its exit status and its output
    #[command(after_help = FLAGS_HELP)]
    Test(TestArgs),
    /// Run a program in several variants on one GPU; show registers, times and whether the outputs agree
    #[command(after_help = FLAGS_HELP)]
    Compare {
        #[command(flatten)]
        compare: CompareArgs,
        #[command(flatten)]
        build: BuildArgs,
        #[command(flatten)]
        run: RunArgs,
        #[command(flatten)]
        local: LocalArgs,
    },
    /// Queue a run, print its id and return
    #[command(after_help = FLAGS_HELP)]
    Submit {
        #[command(flatten)]
        build: BuildArgs,
        #[command(flatten)]
        run: RunArgs,
        #[command(flatten)]
        trace: TraceArgs,
        /// Queue a run for each index, as in 1-100 or 0-90:10. It is in CUFO_ARRAY_INDEX, and replaces {index} in ARGS
        #[arg(long, value_name = "INDICES", value_parser = crate::commands::array::indices)]
        array: Option<crate::commands::array::Indices>,
    },
    /// Stand in for nvfortran in a Makefile: make FC="cufo fc"
    Fc(crate::fc::FcArgs),
    /// List jobs, newest first
    Jobs {
        /// How many to list
        #[arg(long, default_value_t = 50, value_name = "N")]
        limit: u32,
        /// Those of every tenant, for an admin
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Show a job's state
    Status {
        id: String,
        #[command(flatten)]
        format: Format,
    },
    /// Show a job's output and diagnostics
    Logs {
        id: String,
        /// Go on until the job ends
        #[arg(long)]
        follow: bool,
    },
    /// Wait for jobs to end, and exit as `run` would for the first that failed
    Wait {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
        /// Save the files that the program wrote; those of several jobs go in DIR/ID
        #[arg(long, value_name = "DIR")]
        output: Option<PathBuf>,
    },
    /// Cancel jobs
    Cancel {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Get a finished job's files, artifacts, report or timings; by default the first two, into cufo-ID
    #[command(mut_arg("cancel_on_term", |option| option.hide(true)))]
    Fetch {
        id: String,
        #[command(flatten)]
        results: ResultArgs,
        /// Save the files that the program wrote
        #[arg(long, value_name = "DIR")]
        output: Option<PathBuf>,
    },
    /// List the targets, toolkits, GPUs, libraries and data folders
    Targets(Format),
    /// List a service's workers, and what each is doing
    Workers(Format),
    /// Save a service and a token for later commands. The token is read from standard input
    Login {
        /// Such as https://HOST:PORT
        url: String,
    },
    /// Forget the saved logins. Their tokens go on working until they are revoked
    Logout,
    /// Say what this machine has and lacks
    Doctor(Format),
    /// Print a script that completes commands and options in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, in roff
    Man,
    /// Make, list and revoke tokens, as an admin or on the database itself
    Token {
        #[command(flatten)]
        database: DatabaseArgs,
        #[command(subcommand)]
        command: TokenCommand,
    },
    /// List tenants and set their quotas, as an admin or on the database itself
    Tenant {
        #[command(flatten)]
        database: DatabaseArgs,
        #[command(subcommand)]
        command: TenantCommand,
    },
    #[cfg(feature = "host")]
    #[command(flatten)]
    Host(crate::host::args::Command),
    /// `-help -Mcuda` and its like.
    #[command(skip)]
    FlagHelp { flag: String },
}

impl Command {
    /// The part of cufo that a long-lived command is; nothing for a client.
    pub fn role(&self) -> Option<&'static str> {
        match self {
            #[cfg(feature = "host")]
            Self::Host(command) => command.role(),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Device {
    Gpu,
    /// An emulator, which gives a GPU's answers but not its times
    Cpu,
}

impl RunArgs {
    pub fn device_kind(&self) -> DeviceKind {
        match self.device {
            None => DeviceKind::Unspecified,
            Some(Device::Gpu) => DeviceKind::Gpu,
            Some(Device::Cpu) => DeviceKind::Cpu,
        }
    }
}

#[derive(Args, Clone)]
pub struct Files {
    /// The source files, in any order. A folder stands for the sources in it. The default is those of cufo.toml
    #[arg(value_name = "FILES")]
    pub files: Vec<String>,
}

#[derive(Args)]
pub struct BuildArgs {
    #[command(flatten)]
    pub files: Files,
    #[command(flatten)]
    pub choices: BuildChoices,
    /// From -100 to 100. Among your tenant's queued jobs, a higher one goes first
    #[arg(long, default_value_t = 0, value_name = "N", allow_negative_numbers = true)]
    pub priority: i32,
}

#[derive(Args, Default)]
pub struct BuildChoices {
    /// The target, such as 90 for sm_90; may be repeated. The default is the GPU's own, or 90
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = target)]
    pub sm: Vec<u32>,
    /// The NVRTC version, such as 13.0
    #[arg(long, value_name = "VERSION")]
    pub toolkit: Option<String>,
    /// Build with this edited copy of the CUDA file that --keep saved
    #[arg(long, value_name = "FILE")]
    pub use_cuda: Option<String>,
    /// Check device code as it runs: subscripts, addresses, reads of unwritten memory and, on the CPU device, races
    #[arg(long)]
    pub sanitize: bool,
}

impl From<Files> for BuildArgs {
    fn from(files: Files) -> Self {
        Self { files, choices: BuildChoices::default(), priority: 0 }
    }
}

#[derive(Args, Clone)]
pub struct RunArgs {
    /// What to run on. The default is a GPU; without a server or a GPU, it is the CPU device
    #[arg(long, env = "CUFO_DEVICE")]
    pub device: Option<Device>,
    /// How many devices the program sees
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub gpus: u32,
    /// Stop the program after this long; the build and the queue do not count
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Set a variable for the program, or pass on this shell's; may be repeated
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub env: Vec<String>,
    /// A file or a folder that the program finds in its working folder; may be repeated
    #[arg(long, value_name = "PATH")]
    pub data: Vec<PathBuf>,
    /// A project's folder, and its data, whose names start from there.
    #[arg(skip)]
    pub project_data: (PathBuf, Vec<PathBuf>),
    /// A read-only folder that the worker must have, as `cufo targets` lists it; may be repeated
    #[arg(long, value_name = "PATH")]
    pub site_data: Vec<PathBuf>,
    /// The program's arguments
    #[arg(last = true, value_name = "ARGS")]
    pub arguments: Vec<String>,
}

#[derive(Args, Default)]
pub struct TraceArgs {
    /// Write a line on standard error for each launch and transfer
    #[arg(long)]
    pub notify: bool,
    /// Record when each launch and transfer ran, for a later `fetch --report FILE.html`
    #[arg(long)]
    pub timeline: bool,
}

#[derive(Args)]
pub struct CompareArgs {
    /// One variant, as one word: nvfortran's flags, --sm, --toolkit, --use-cuda, --sanitize and --env. `--vary=` adds
    /// nothing. Give at least two
    #[arg(long, required = true, allow_hyphen_values = true, value_name = "FLAGS")]
    pub vary: Vec<String>,
    /// Run each variant at least this often. The default is 5, or --max-runs if that is less
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub min_runs: Option<u32>,
    /// Run each variant at most this often. The default is 30, or --min-runs if that is more
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub max_runs: Option<u32>,
    /// Past --min-runs, begin no further round of runs after this long
    #[arg(long, default_value = "60", value_name = "SECONDS", value_parser = seconds)]
    pub budget: Duration,
    /// A time has settled when its median is known to within this
    #[arg(long, default_value = "2", value_name = "PERCENT", value_parser = amount)]
    pub settle: f64,
    #[command(flatten)]
    pub leeway: LeewayArgs,
    /// Save the comparison, with the times of every run
    #[arg(long, value_name = "FILE.json")]
    pub report: Option<PathBuf>,
}

// How far two outputs may differ.
#[derive(Args)]
pub struct LeewayArgs {
    /// Two reals are equal if they differ by at most this part of the larger
    #[arg(long, default_value = "1e-5", value_name = "X", value_parser = amount)]
    pub tolerance: f64,
    /// They are also equal if they differ by at most this
    #[arg(long, default_value = "0", value_name = "X", value_parser = amount)]
    pub abs_tolerance: f64,
    /// Do not compare the lines that this matches, such as those with times; may be repeated
    #[arg(long, value_name = "REGEX")]
    pub ignore: Vec<Regex>,
}

/// The options that may stand in a variant, beside nvfortran's flags.
#[derive(Parser)]
#[command(name = "--vary", no_binary_name = true, disable_help_flag = true)]
pub struct VariantArgs {
    #[command(flatten)]
    pub choices: BuildChoices,
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub env: Vec<String>,
}

#[derive(Args, Default)]
pub struct ResultArgs {
    /// Save the generated CUDA and Fortran, and the PTX and cubin for each target
    #[arg(long, value_name = "DIR")]
    pub keep: Option<PathBuf>,
    /// Save the result: outcome, diagnostics, kernels, registers and times. The name ends in .json or .html
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Print the times of stages, kernels and transfers on standard error
    #[arg(long)]
    pub time: bool,
    #[command(flatten)]
    pub ci: CiArgs,
    /// What nvfortran's flags ask to be saved and shown.
    #[arg(skip)]
    pub by_flags: Wanted,
}

fn target(text: &str) -> Result<u32, &'static str> {
    let number = text.strip_prefix("sm_").unwrap_or(text).parse();
    number.map_err(|_| "a target is a number such as 90; `cufo targets` lists them")
}

pub fn amount(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|amount: &f64| amount.is_finite() && *amount >= 0.0)
        .ok_or("it must be a number, 0 or more")
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("it must be a positive number of seconds")
}

pub fn period(text: &str) -> Result<Duration, &'static str> {
    const CENTURY: Duration = Duration::from_secs(100 * 366 * 86_400);
    let period = humantime::parse_duration(text).ok().filter(|period| !period.is_zero() && *period <= CENTURY);
    period.ok_or("it must be a time with its unit, such as 30d or 12h, of at most 100 years")
}

pub fn size(text: &str) -> Result<u64, &'static str> {
    text.parse().map(|ByteSize(bytes)| bytes).map_err(|_| "it must be a number of bytes, or have a unit as in 8GiB")
}
