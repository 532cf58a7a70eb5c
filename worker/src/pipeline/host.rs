//! Builds the host code, and links it with gfortran.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::Context;
use cufo_compiler::{Code, Diagnostic};
use cufo_proto::v1::Stage;
use cufo_runtime::support;

use super::{Build, Foreign, PROGRAM, Stop};
use crate::{process::run_tool, sandbox::Tool};

impl Build<'_> {
    pub async fn host(&self, foreign: Option<&Foreign<'_>>) -> Result<(), Stop> {
        let others = async { if let Some(foreign) = foreign { foreign.host().await } else { Ok(Vec::new()) } };
        let compile = async { tokio::join!(self.compile_units(), others) };
        let (ours, others) = self.record.stage(Stage::CompileHost, compile).await;
        // The entry points come before all libraries, so that the runtime's win.
        let inputs = [ours?, others?].concat();
        if self.has_main() {
            self.record.stage(Stage::Link, self.link(&inputs)).await?;
        }
        Ok(())
    }

    async fn link(&self, inputs: &[PathBuf]) -> Result<(), Stop> {
        let folder = self.folder("link")?;
        let mut gfortran = self.tool(Tool::At(self.worker.toolchain.gfortran()?), &folder, &folder)?;
        gfortran.args(inputs).args(&self.libraries.flags).args(support::LINK_FLAGS);
        gfortran.arg("-o").arg(self.folders.program.join(PROGRAM));
        let run = run_tool(gfortran).await.context("cannot start gfortran")?;
        let diagnostics = if run.status.success() { Vec::new() } else { self.translation.read_linker_log(&run.log) };
        let diagnostics = diagnostics.into_iter().map(|diagnostic| self.name_library(diagnostic)).collect();
        let unexplained = || match run.log.contains("relocation truncated") {
            true => Diagnostic::error(Code::Link, "the program has more than 2 GiB of static data")
                .with_hint("add -mcmodel=medium"),
            false => Diagnostic::error(
                Code::Link,
                format!("the linker failed\n{}", self.without_folders(&run.log).trim_end()),
            ),
        };
        self.judge(run.status.success(), diagnostics, unexplained).await
    }

    /// Points from a procedure that is not defined to the system's library that has it.
    fn name_library(&self, diagnostic: Diagnostic) -> Diagnostic {
        let name = diagnostic.message.strip_prefix("no source defines `").and_then(|rest| rest.strip_suffix('`'));
        let Some(symbol) = name.map(|name| format!("\0{name}_\0")) else { return diagnostic };
        // The table of a shared library's names lies near its start.
        let has_it = |path: &Path| {
            let mut start = Vec::new();
            File::open(path).and_then(|file| file.take(4 << 20).read_to_end(&mut start)).ok();
            String::from_utf8_lossy(&start).contains(&symbol)
        };
        match self.worker.toolchain.system_libraries.iter().find(|(_, path)| has_it(path)) {
            Some((library, _)) => diagnostic.with_hint(format!("add -l{library}")),
            None => diagnostic,
        }
    }

    /// Passes on what was read from a tool's log, or `unexplained` if that does not explain a failure.
    pub async fn judge(
        &self,
        has_succeeded: bool,
        diagnostics: Vec<Diagnostic>,
        unexplained: impl Fn() -> Diagnostic,
    ) -> Result<(), Stop> {
        let explained = self.record.diagnose(diagnostics).await;
        if !has_succeeded && !explained {
            self.record.diagnose([unexplained()]).await;
        }
        if has_succeeded && !explained { Ok(()) } else { Err(Stop::CompileError) }
    }
}
