//! The `cufo` command: the client, the service, the worker and the runner in one executable.

mod access;
mod args;
mod ci;
mod commands;
mod comparison;
mod fc;
mod flags;
#[cfg_attr(not(feature = "host"), path = "host/absent.rs")]
mod host;
mod json;
mod keep;
mod output;
mod platform;
mod project;
mod remote;
mod report;
mod request;
mod show;
mod signals;
mod telemetry;

use std::{env, process::ExitCode};

use anyhow::Result;
use args::{Cli, Command, LocalArgs};
use clap::Parser;
use commands::{admin, compare, flag_help, job, login, manage, manual, offers, watch};
use cufo_proto::{ABORTED_STATUS, v1::Action};
use cufo_sources::site::Site;
use output::Destination;
use remote::Remote;

/// The compiler makes millions of small allocations, and is a sixth faster with this. Fortran and C keep the system's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let words: Vec<_> = env::args_os().collect();
    #[cfg(feature = "host")]
    host::serve_hidden(&words);
    let line = flags::split(fc::unlinked(words));
    let cli = match line.flag_help().map_or_else(|| Cli::try_parse_from(&line.words), Ok) {
        _ if line.flags == ["-V"] && line.words.len() == 2 => {
            show::say(request::VERSION);
            return ExitCode::SUCCESS;
        }
        Ok(cli) => cli,
        Err(error) => {
            error.print().ok();
            // Not clap's usual 2, which a script could not tell from a program's own status.
            return ExitCode::from(if error.use_stderr() { ABORTED_STATUS } else { 0 });
        }
    };
    ExitCode::from(start(cli, line.flags).unwrap_or_else(|error| show::failure(&error)))
}

fn start(mut cli: Cli, mut flags: Vec<String>) -> Result<u8> {
    project::apply(&mut cli, &mut flags)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let telemetry = runtime.block_on(async { telemetry::start(cli.command.role()) })?;
    let status = runtime.block_on(dispatch(cli, flags));
    telemetry.flush();
    // Dropping the runtime would wait for a thread that is stuck on standard input or output.
    runtime.shutdown_background();
    status
}

async fn dispatch(Cli { server, site, command }: Cli, flags: Vec<String>) -> Result<u8> {
    let remote = || Remote::new(&server.required()?);
    let site_file = site.as_deref();
    let site = || Site::load(site_file);
    match command {
        Command::Run { watch: true, .. } => watch::watch().await,
        Command::Run { build, run, trace, results, output, local, .. } => {
            let request = request::make(Action::Run, build, Some((run, trace)), flags).await?;
            let output = output.map_or(Ok(Destination::current()), Destination::at)?;
            job::execute(server.access()?.as_ref(), site_file, request, results, output, &local).await
        }
        Command::Build { build, results, cache } => {
            let request = request::make(Action::Build, build, None, flags).await?;
            job::execute(
                server.access()?.as_ref(),
                site_file,
                request,
                results,
                Destination::current(),
                &LocalArgs { no_sandbox: false, cache },
            )
            .await
        }
        Command::Check { files, findings } => {
            let request = request::make(Action::Build, files.into(), None, flags).await?;
            job::check(&server, &site()?, request, &findings).await
        }
        Command::Test(options) => ci::suite::test(&server, site_file, options, flags).await,
        Command::Compare { compare, build, run, local } => {
            let variants = request::variants::make(&compare.vary, build, run, flags).await?;
            compare::compare(server.access()?.as_ref(), site_file, variants, compare, &local).await
        }
        Command::Submit { build, run, trace, array } => {
            let (remote, request) = (remote()?, request::make(Action::Run, build, Some((run, trace)), flags).await?);
            match array {
                Some(indices) => commands::array::submit(&remote, request, indices).await,
                None => job::submit(&remote, request).await,
            }
        }
        Command::Fc(options) => fc::fc(options, &server, site_file).await,
        Command::Completions { shell } => manual::completions(shell),
        Command::Man => manual::man(),
        Command::Jobs { limit, all, format } => manage::jobs(&remote()?, limit, all, format).await,
        Command::Status { id, format } => manage::status(&remote()?, &id, format).await,
        Command::Logs { id, follow } => manage::logs(&remote()?, &id, follow).await,
        Command::Wait { ids, output } => manage::wait(&remote()?, &ids, output).await,
        Command::Cancel { ids } => manage::cancel(&remote()?, &ids).await,
        Command::Fetch { id, results, output } => manage::fetch(&remote()?, &id, results, output).await,
        Command::Targets(format) => offers::targets(server.access()?.as_ref(), site()?, format).await,
        Command::FlagHelp { flag } => flag_help::gpu_items(server.access()?.as_ref(), &flag).await,
        Command::Doctor(format) => offers::doctor(server.access()?.as_ref(), site()?, format).await,
        #[cfg(feature = "host")]
        Command::Host(command) => host::dispatch(command, &server, site_file).await,
        Command::Workers(format) => offers::workers(&remote()?, format).await,
        Command::Login { url } => login::login(&url, &server).await,
        Command::Logout => login::logout(),
        Command::Token { database, command } => {
            admin::token(&admin::Registry::open(&database, &server).await?, command).await
        }
        Command::Tenant { database, command } => {
            admin::tenant(&admin::Registry::open(&database, &server).await?, command).await
        }
    }
}
