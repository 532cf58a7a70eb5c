//! What the stages between translating and running share, and the order among them.

use std::{
    io,
    ops::Deref,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;
use cufo_compiler::{Code, Diagnostic, Translation};
use cufo_proto::v1::{Action, DeviceKind};
use itertools::Itertools;
use tokio::process::Command;

use super::{Foreign, Loaded, Stop, Task};
use crate::{
    edited::Edited,
    folder::make_owned,
    foreign::Unit,
    sandbox::{Folders, Tool},
    toolchain::Toolkit,
};

/// The errors to show if a compiler refused the device code.
pub type Rejection = Vec<Diagnostic>;

pub struct Build<'a> {
    pub task: &'a Task<'a>,
    pub translation: &'a Translation,
    /// The user's own device code, whose text the translation has in place of cufo's.
    pub edited: Option<&'a Edited>,
    pub folders: &'a Folders,
    pub loaded: &'a Loaded,
}

impl<'a> Deref for Build<'a> {
    type Target = Task<'a>;

    fn deref(&self) -> &Task<'a> {
        self.task
    }
}

impl Build<'_> {
    pub async fn all(&self) -> Result<(), Stop> {
        let spec = self.spec;
        let (foreign, is_emulated) = (Foreign::new(self)?, spec.device() == DeviceKind::Cpu);
        let foreign = foreign.as_ref();
        let no_main = (spec.action() == Action::Run && !self.has_main()).then(|| {
            Diagnostic::error(Code::Link, "there is no main program to run")
                .with_hint("add the file that has it, or use `cufo build`")
        });
        if self.record.diagnose(no_main.or_else(|| foreign?.check(is_emulated))).await {
            return Err(Stop::CompileError);
        }
        let mut called = self.translation.manifest.libraries.iter().filter(|_| spec.device() == DeviceKind::Gpu);
        if let Some(library) = called.find(|&&library| self.worker.toolchain.nvidia_library(library, None).is_none()) {
            let name = library.name();
            return Err(Stop::Aborted(format!(
                "the library {name} is not available; `cufo setup --with {name}` installs it"
            )));
        }

        let emulator = async { if is_emulated { self.emulator(foreign).await } else { Ok(Rejection::new()) } };
        // Each goes on to its end, so that the user gets every error and every artifact.
        let (device, host, emulator) = tokio::join!(self.device(foreign), self.host(foreign), emulator);
        let (device, emulator) = (device?, emulator?);
        // Both compilers read the same code, so what NVRTC said is enough.
        if self.record.diagnose(if device.is_empty() { emulator } else { device }).await {
            return Err(Stop::CompileError);
        }
        host
    }

    pub fn has_main(&self) -> bool {
        self.translation.has_main || self.program.units.iter().any(Unit::may_have_main)
    }

    pub fn toolkit(&self) -> anyhow::Result<&Arc<Toolkit>> {
        self.plan.toolkit.as_ref().context("NVRTC is not installed: run `cufo setup`")
    }

    /// A new folder of the job's, which the program will not see.
    pub fn folder(&self, name: &str) -> io::Result<PathBuf> {
        make_owned(self.folders.top.join(name), self.worker.program_user())
    }

    /// The command for a compiler, which can write in all the job's folders. Its temporary files go in `folder`.
    pub fn tool(&self, tool: Tool, folder: &Path, current: &Path) -> io::Result<Command> {
        let of_site = self.libraries.from_site.iter().flat_map(|library| &library.folders);
        let readable = self.libraries.include_folders().chain(of_site).cloned().collect_vec();
        let mut command = self.worker.tool(tool, &self.folders.top, current, &readable)?;
        command.env("TMPDIR", folder);
        Ok(command)
    }

    pub fn toolkit_headers(&self) -> Vec<PathBuf> {
        let headers = self.plan.toolkit.iter().flat_map(|toolkit| toolkit.headers());
        // CUDA 13 moved Thrust, CUB and libcu++ into a folder of their own.
        headers.flat_map(|folder| [folder.join("cccl"), folder]).collect()
    }

    /// A tool's log in which the worker's temporary files have only their own names.
    pub fn without_folders(&self, log: &str) -> String {
        let scratch = self.worker.scratch.path().display().to_string();
        let mut pieces = log.split(&scratch);
        let start = pieces.next().unwrap_or_default();
        let rest = pieces.map(|piece| {
            let path = piece.split([' ', '\n', ':', '(', '"', '\'']).next().unwrap_or_default();
            &piece[path.rfind('/').map_or(0, |at| at + 1)..]
        });
        [start].into_iter().chain(rest).collect()
    }

    /// The error for device code that `tool` refused without naming a line. It is ours unless the user edited the code.
    pub fn refused_by(&self, tool: &str, purpose: &str, log: &str) -> Diagnostic {
        match self.edited {
            Some(Edited { file, .. }) => {
                let message = format!("{tool} refused `{}` for {purpose}\n{}", file.name, self.without_folders(log));
                Diagnostic::error(Code::Device, message.trim_end())
            }
            None => self.our_bug(&format!("{tool} refused the generated CUDA for {purpose}"), log),
        }
    }

    /// The error for generated code that a real compiler refused.
    pub fn our_bug(&self, what: &str, log: &str) -> Diagnostic {
        let message = format!("{what}, which is a bug in cufo\n{}", self.without_folders(log).trim_end());
        Diagnostic::error(Code::Internal, message).with_hint("please report it with the generated files")
    }
}
