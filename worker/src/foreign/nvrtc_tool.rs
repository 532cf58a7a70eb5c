//! NVRTC as a command: `cufo`'s hidden subcommand for a user's `.cu`, which can include any file that it can see,
//! and so must be compiled in the sandbox.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::exit,
    thread,
};

use anyhow::{Result, anyhow};
use cufo_compiler::{GeneratedFile, STACK_BYTES};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::toolchain::Nvrtc;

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
    /// Makes a command that starts `cufo` carry them out. It must be able to read `folder`.
    pub fn give_to(&self, mut cufo: Command, folder: &Path) -> io::Result<Command> {
        let path = folder.join("nvrtc.json");
        fs::write(&path, serde_json::to_vec(self)?)?;
        cufo.arg(SUBCOMMAND).arg(path);
        Ok(cufo)
    }
}

pub fn main(orders: &Path) -> ! {
    let orders = orders.to_owned();
    let compiler = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || compile(&orders));
    match compiler.map_err(Into::into).and_then(|thread| thread.join().unwrap_or(Err(anyhow!("it crashed")))) {
        Ok(is_built) => exit((!is_built).into()),
        Err(error) => eprintln!("cannot use NVRTC: {error:#}"),
    }
    exit(1)
}

fn compile(orders: &Path) -> Result<bool> {
    let Orders { library, source, flags, target, output } = serde_json::from_slice(&fs::read(orders)?)?;
    let text = String::from_utf8_lossy(&fs::read(&source)?).replace('\0', " ");
    let source = GeneratedFile { name: source.display().to_string(), text };
    let compiled = Nvrtc::load(&library)?.compile(&source, &[], &flags, target)?;
    eprint!("{}", compiled.log);
    let Some(images) = compiled.images else { return Ok(false) };
    fs::write(output.with_extension("cubin"), images.cubin)?;
    fs::write(output, images.ptx)?;
    Ok(true)
}
