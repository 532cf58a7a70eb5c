//! NVRTC as a command, for the sandbox: one of `cufo`'s hidden subcommands.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::Result;
use cufo_compiler::GeneratedFile;
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use super::Nvrtc;

/// The first argument of a `cufo` that is to be NVRTC. The second is the path of its [`Orders`].
pub const SUBCOMMAND: &str = "__nvrtc";

#[derive(Serialize, Deserialize)]
pub(crate) struct Orders {
    pub library: PathBuf,
    pub source: PathBuf,
    pub flags: Vec<String>,
    pub target: u32,
    /// Where the PTX goes. The cubin goes beside it, with the suffix `cubin`.
    pub output: PathBuf,
}

impl Orders {
    pub fn give_to(&self, cufo: Command, folder: &Path) -> io::Result<Command> {
        super::order(cufo, SUBCOMMAND, self, folder)
    }
}

pub fn main(orders: &Path) -> ! {
    super::serve_as_tool("NVRTC", orders, compile)
}

fn compile(Orders { library, source, flags, target, output }: Orders) -> Result<bool> {
    let text = String::from_utf8_lossy(&fs::read(&source)?).replace('\0', " ");
    let source = GeneratedFile { name: source.display().to_string(), text };
    let compiled = Nvrtc::load(&library)?.compile(&source, &[], &flags, target)?;
    eprint!("{}", compiled.log);
    let Some(images) = compiled.images else { return Ok(false) };
    fs::write(output.with_extension("cubin"), images.cubin)?;
    fs::write(output, images.ptx)?;
    Ok(true)
}
