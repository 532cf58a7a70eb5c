//! nvJitLink as a command, for the sandbox: one of `cufo`'s hidden subcommands.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::jitlink::{InputKind, Linker};

/// The first argument of a `cufo` that is to be the linker. The second is the path of its [`Orders`].
pub const SUBCOMMAND: &str = "__nvjitlink";

#[derive(Serialize, Deserialize)]
pub(crate) struct Orders {
    pub linker: Linker,
    /// Each with its name for messages.
    pub inputs: Vec<(String, InputKind, PathBuf)>,
    pub target: u32,
    pub most_registers: Option<u32>,
    /// Where the cubin goes. What each entry point uses goes beside it, with the suffix `log`.
    pub output: PathBuf,
}

pub fn main(orders: &Path) -> ! {
    super::serve_as_tool("nvJitLink", orders, link)
}

fn link(Orders { linker, inputs, target, most_registers, output }: Orders) -> Result<bool> {
    let inputs = inputs.into_iter().map(|(name, kind, path)| Ok((name, kind, fs::read(path)?)));
    let linked = linker.link(&inputs.collect::<Result<Vec<_>>>()?, target, most_registers)?;
    fs::write(output.with_extension("log"), linked.information)?;
    match &linked.cubin {
        Ok(cubin) => fs::write(output, cubin)?,
        Err(complaints) => eprint!("{complaints}"),
    }
    Ok(linked.cubin.is_ok())
}
