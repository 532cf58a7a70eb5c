//! The options for pipelines. The doc comments here are the `--help` text.

use std::{path::PathBuf, sync::Arc};

use clap::{Args, builder::FalseyValueParser};
use regex::bytes::Regex;

use super::baseline::{Allowance, Saved};
use crate::args::{BuildChoices, LeewayArgs, LocalArgs, RunArgs};

const HEADING: &str = "Pipelines";

#[derive(Args, Clone, Default)]
pub struct FindingArgs {
    /// Save the diagnostics as SARIF. The name ends in .sarif or .json
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    pub sarif: Option<PathBuf>,
    /// Also print the diagnostics as GitHub's annotations, on standard error
    #[arg(long, env = "CUFO_GITHUB_ANNOTATIONS", value_parser = FalseyValueParser::new(), help_heading = HEADING)]
    pub github_annotations: bool,
}

#[derive(Args, Clone, Default)]
pub struct BaselineArgs {
    /// Fail if a kernel's registers, spills or time have grown since this --report
    #[arg(long = "baseline", value_name = "FILE.json", value_parser = Saved::read, help_heading = HEADING)]
    pub saved: Option<Arc<Saved>>,
    /// How many more registers a kernel may have: a number, a percentage or `any`. The default is 0
    #[arg(long, value_name = "N[%]", requires = "saved", help_heading = HEADING)]
    pub allow_registers: Option<Allowance>,
    /// The same for its spills, in bytes
    #[arg(long, value_name = "BYTES[%]", requires = "saved", help_heading = HEADING)]
    pub allow_spills: Option<Allowance>,
    /// The same for its total time, in seconds. The default is 10%
    #[arg(long, value_name = "SECONDS[%]", requires = "saved", help_heading = HEADING)]
    pub allow_time: Option<Allowance>,
}

/// For a command that follows one job.
#[derive(Args, Clone, Default)]
pub struct CiArgs {
    #[command(flatten)]
    pub findings: FindingArgs,
    #[command(flatten)]
    pub baseline: BaselineArgs,
    /// Cancel a job on a server at SIGTERM too, and not only at Ctrl-C
    #[arg(long, env = "CUFO_CANCEL_ON_TERM", value_parser = FalseyValueParser::new(), help_heading = HEADING)]
    pub cancel_on_term: bool,
}

#[derive(Args)]
pub struct TestArgs {
    /// Folders of tests, or single tests. A test is a Fortran file, or a folder with case.toml or expected.txt
    #[arg(required = true, value_name = "TESTS")]
    pub paths: Vec<PathBuf>,
    /// A source or a folder of sources that is part of every test; may be repeated
    #[arg(long, value_name = "PATH")]
    pub with: Vec<String>,
    /// Run only the tests whose names this matches; may be repeated
    #[arg(long, value_name = "REGEX")]
    pub filter: Vec<Regex>,
    /// Skip the tests whose names this matches; may be repeated
    #[arg(long, value_name = "REGEX")]
    pub skip: Vec<Regex>,
    #[command(flatten)]
    pub leeway: LeewayArgs,
    /// From -100 to 100. Among your tenant's queued jobs, a higher one goes first
    #[arg(long, default_value_t = 0, value_name = "N", allow_negative_numbers = true)]
    pub priority: i32,
    #[command(flatten)]
    pub choices: BuildChoices,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    pub local: LocalArgs,
    /// Save the verdicts as JUnit XML
    #[arg(long, value_name = "FILE.xml", help_heading = HEADING)]
    pub junit: Option<PathBuf>,
    /// Save each test's verdict and result, which can be a later run's baseline
    #[arg(long, value_name = "FILE.json", help_heading = HEADING)]
    pub report: Option<PathBuf>,
    #[command(flatten)]
    pub findings: FindingArgs,
    #[command(flatten)]
    pub baseline: BaselineArgs,
}
