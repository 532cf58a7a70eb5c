//! What the hidden subcommands that stand for compilers share: they get their orders in a file.

use std::{fs, io, path::Path, process::exit, thread};

use anyhow::{Result, anyhow};
use cufo_compiler::STACK_BYTES;
use serde::{Serialize, de::DeserializeOwned};
use tokio::process::Command;

/// Makes a command that starts `cufo` carry out the orders. It must be able to read `folder`.
pub(crate) fn order(
    mut cufo: Command,
    subcommand: &str,
    orders: &impl Serialize,
    folder: &Path,
) -> io::Result<Command> {
    let path = folder.join("orders.json");
    fs::write(&path, serde_json::to_vec(orders)?)?;
    cufo.arg(subcommand).arg(path);
    Ok(cufo)
}

/// Exits with 0 if `work` gives true, with 1 if it gives false, and with 2 if it could not be done.
pub(crate) fn serve_as_tool<Orders: DeserializeOwned + 'static>(
    name: &str,
    orders: &Path,
    work: fn(Orders) -> Result<bool>,
) -> ! {
    let orders = orders.to_owned();
    let work = move || work(serde_json::from_slice(&fs::read(orders)?)?);
    let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(work);
    match thread.map_err(Into::into).and_then(|thread| thread.join().unwrap_or(Err(anyhow!("it crashed")))) {
        Ok(is_built) => exit((!is_built).into()),
        Err(error) => eprintln!("cannot use {name}: {error:#}"),
    }
    exit(2)
}
