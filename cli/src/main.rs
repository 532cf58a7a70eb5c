//! The `cufo` command: the client, the service, the worker and the runner in one executable.

mod args;
mod commands;
mod comparison;
mod flags;
mod keep;
mod output;
mod remote;
mod report;
mod request;
mod show;
mod signals;
mod telemetry;
mod up;

use std::{env, path::Path, process::ExitCode};

use anyhow::Result;
use args::{Cli, Command};
use clap::{Parser, error::ErrorKind};
use commands::{compare, flag_help, host, job, manage, operate, setup};
use cufo_proto::{ABORTED_STATUS, v1::Action};
use cufo_worker::{foreign::nvrtc_tool, sandbox::runner, site::Site};
use output::Destination;
use remote::Remote;

/// The compiler makes millions of small allocations, and is a sixth faster with this. Fortran and C keep the system's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let words: Vec<_> = env::args_os().collect();
    match &words[..] {
        [_, subcommand, orders] if subcommand == runner::SUBCOMMAND => runner::main(Path::new(orders)),
        [_, subcommand, orders] if subcommand == nvrtc_tool::SUBCOMMAND => nvrtc_tool::main(Path::new(orders)),
        _ => {}
    }
    let line = flags::split(words);
    let cli = match line.flag_help().map_or_else(|| Cli::try_parse_from(&line.words), Ok) {
        Ok(cli) => cli,
        Err(error) if error.kind() == ErrorKind::MissingRequiredArgument && line.flags == ["-V"] => {
            show::say(request::VERSION);
            return ExitCode::SUCCESS;
        }
        Err(error) => {
            error.print().ok();
            // Not clap's usual 2, which a script could not tell from a program's own status.
            return ExitCode::from(if error.use_stderr() { ABORTED_STATUS } else { 0 });
        }
    };
    ExitCode::from(start(cli, line.flags).unwrap_or_else(|error| show::failure(&error)))
}

fn start(cli: Cli, flags: Vec<String>) -> Result<u8> {
    let runtime = tokio::runtime::Runtime::new()?;
    let telemetry = runtime.block_on(async { telemetry::start(cli.command.role()) });
    let status = runtime.block_on(dispatch(cli, flags));
    telemetry.flush();
    // Dropping the runtime would wait for a thread that is stuck on standard input or output.
    runtime.shutdown_background();
    status
}

async fn dispatch(Cli { server, site, command }: Cli, flags: Vec<String>) -> Result<u8> {
    let server = server.as_deref().filter(|url| !url.is_empty());
    let remote = || Remote::required(server);
    let site_file = site.as_deref();
    let site = || Site::load(site_file);
    match command {
        Command::Run { build, run, trace, results, output, local } => {
            let request = request::make(Action::Run, build, Some((run, trace)), flags).await?;
            let output = output.map_or(Ok(Destination::current()), Destination::at)?;
            job::execute(server, site_file, request, results, output, &local).await
        }
        Command::Build { build, results } => {
            let request = request::make(Action::Build, build, None, flags).await?;
            job::execute(server, site_file, request, results, Destination::current(), &Default::default()).await
        }
        Command::Check { files } => {
            job::check(server, &site()?, request::make(Action::Build, files.into(), None, flags).await?).await
        }
        Command::Compare { compare, build, run, local } => {
            let variants = request::variants::make(&compare.vary, build, run, flags).await?;
            compare::compare(server, site_file, variants, compare, &local).await
        }
        Command::Submit { build, run, trace } => {
            job::submit(&remote()?, request::make(Action::Run, build, Some((run, trace)), flags).await?).await
        }
        Command::Jobs { limit } => manage::jobs(&remote()?, limit).await,
        Command::Status { id } => manage::status(&remote()?, &id).await,
        Command::Logs { id, follow } => manage::logs(&remote()?, &id, follow).await,
        Command::Wait { ids, output } => manage::wait(&remote()?, &ids, output).await,
        Command::Cancel { ids } => manage::cancel(&remote()?, &ids).await,
        Command::Fetch { id, results, output } => manage::fetch(&remote()?, &id, results, output).await,
        Command::Targets => host::targets(server, site()?).await,
        Command::FlagHelp { flag } => flag_help::gpu_items(server, &flag).await,
        Command::Doctor => host::doctor(server, site()?).await,
        Command::Setup { toolkit, with } => setup::setup(&toolkit, &with).await,
        Command::Up(options) => up::run(options, site_file).await,
        Command::Serve { database_url, listen, service } => operate::serve(&database_url, &listen, &service).await,
        Command::Worker { name, worker } => operate::work(remote()?.url(), name, &worker, site()?).await,
    }
}
