//! Prints cubins as SASS, with NVIDIA's disassembler.

use std::{
    fs::{self, File},
    process::Stdio,
};

use anyhow::Context;
use cufo_compiler::{Code, Diagnostic, Severity};
use cufo_proto::v1::ArtifactKind;
use nix::sys::signal::Signal;

use super::{Build, Stop};
use crate::{process::Owned, sandbox::Tool, toolchain::Part};

impl Build<'_> {
    /// Does nothing unless the job wants it and some toolkit has the disassembler. The job does not need it to succeed.
    pub async fn disassemble(&self, cubin: &[u8], target: u32) -> Result<(), Stop> {
        let toolkits = self.plan.toolkit.iter().chain(&self.worker.toolchain.toolkits);
        let found = toolkits.filter(|_| self.wants_sass()).find_map(|toolkit| toolkit.find(Part::Disassembler));
        let Some(disassembler) = found else { return Ok(()) };
        let folder = self.folder(&format!("sass-{target}"))?;
        let [input, output, log] = ["cubin", "sass", "log"].map(|name| folder.join(name));
        fs::write(&input, cubin)?;
        let mut command = self.tool(Tool::At(&disassembler), &folder, &folder)?;
        command.args(["--print-code", "--print-line-info"]).arg(&input);
        command.stdin(Stdio::null()).stdout(File::create(&output)?).stderr(File::create(&log)?);
        let status = Owned::spawn(command, Signal::SIGKILL).context("cannot start nvdisasm")?.wait().await?;
        let read = |path| fs::read(path).map(|bytes| self.without_folders(&String::from_utf8_lossy(&bytes)));
        if status.success() {
            self.keep_for(target, ArtifactKind::Sass, "sass", read(&output)?.into_bytes());
        } else {
            let message =
                format!("there is no SASS for sm_{target}, since nvdisasm failed ({status})\n{}", read(&log)?);
            self.record.diagnose([Diagnostic::new(Severity::Note, Code::Device, message.trim_end())]).await;
        }
        Ok(())
    }
}
