//! All that builds, runs or serves jobs on this machine. A build of the client alone has `absent.rs` in its place.

pub mod args;
mod bench;
mod certificate;
mod doctor;
mod job;
mod metrics;
mod operate;
mod setup;
mod slurm;
mod suite;
mod up;

use std::{ffi::OsString, path::Path};

use anyhow::Result;
use args::Command;
use cufo_proto::v1::Capabilities;
use cufo_worker::{
    ahead,
    sandbox::runner,
    site::Site,
    toolchain::{Toolchain, health, link_tool, nvrtc_helper, nvrtc_tool},
};
pub use doctor::checks;
pub use job::execute;
use slurm::args::PoolCommand;
pub use suite::test_place;

use crate::{
    args::{LocalArgs, ServerArgs},
    commands::compare::Bench,
    request::variants::Variants,
};

/// Does not return if the words are those by which a worker starts this executable.
pub fn serve_hidden(words: &[OsString]) {
    match words {
        [_, subcommand, orders] if subcommand == runner::SUBCOMMAND => runner::main(Path::new(orders)),
        [_, subcommand, orders] if subcommand == nvrtc_tool::SUBCOMMAND => nvrtc_tool::main(Path::new(orders)),
        [_, subcommand, orders] if subcommand == link_tool::SUBCOMMAND => link_tool::main(Path::new(orders)),
        [_, subcommand, library] if subcommand == nvrtc_helper::SUBCOMMAND => nvrtc_helper::main(Path::new(library)),
        [_, subcommand, orders] if subcommand == ahead::SUBCOMMAND => ahead::main(Path::new(orders)),
        [_, subcommand] if subcommand == health::SUBCOMMAND => health::main(),
        _ => {}
    }
}

pub async fn dispatch(command: Command, server: &ServerArgs, site_file: Option<&Path>) -> Result<u8> {
    let site = || Site::load(site_file);
    match command {
        Command::Setup { toolkit, with } => setup::setup(&toolkit, &with).await,
        Command::Up(options) => up::run(options, site_file).await,
        Command::Serve { database, listen, service } => operate::serve(&database, &listen, &service).await,
        Command::Worker { name, worker, term } => {
            operate::work(&server.required()?, name, &worker, &term, site()?).await
        }
        Command::Pool(PoolCommand::Slurm(options)) => slurm::run(&server.required()?, &options, site_file).await,
        Command::Certificate { dir, names } => certificate::make(&dir, names),
    }
}

pub fn capabilities(site: Site) -> Result<Capabilities> {
    Ok(Toolchain::find(true, site).capabilities())
}

pub async fn bench(site_file: Option<&Path>, variants: Variants, local: &LocalArgs) -> Result<impl Bench> {
    bench::Here::new(site_file, variants, local).await
}
