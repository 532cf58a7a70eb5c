//! Compiles and links the host code with gfortran.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::Context;
use cufo_compiler::{Code, Diagnostic, GeneratedFile};
use cufo_proto::v1::Stage;
use cufo_runtime::support;
use tokio::process::Command;

use super::{Build, Foreign, PROGRAM, Stop, modules::Compiled};
use crate::{
    process::{ToolRun, run_tool},
    sandbox::Tool,
};

pub fn object_name(file: &GeneratedFile) -> String {
    format!("{}.o", file.name)
}

impl Build<'_> {
    pub async fn host(&self, foreign: Option<&Foreign<'_>>) -> Result<(), Stop> {
        let folder = self.folder("host")?;
        let others = async { if let Some(foreign) = foreign { foreign.host().await } else { Ok(Vec::new()) } };
        let compile = async { tokio::join!(self.compile_all(&folder), others) };
        let (ours, others) = self.record.stage(Stage::CompileHost, compile).await;
        let (ours, others) = (ours?, others?);
        if self.has_main() {
            // The entry points come before all libraries, so that the runtime's win.
            let users = self.translation.host.iter().map(|file| object_name(file).into());
            let inputs: Vec<_> = users.chain(ours.objects.clone()).chain(others).collect();
            self.record.stage(Stage::Link, self.link(&folder, &inputs, &ours)).await?;
        }
        Ok(())
    }

    /// Gives cufo's own part. The user's objects are in `folder`.
    async fn compile_all(&self, folder: &Path) -> Result<Compiled, Stop> {
        let ours = self.modules().await?;
        for file in &self.translation.host {
            let modules = ours.folders().chain(self.libraries.include_folders().map(PathBuf::as_path));
            let run = self.compile(file, folder, modules.collect()).await?;
            let unexplained = || self.our_bug(&format!("gfortran refused the generated {}", file.name), &run.log);
            self.judge(&run, self.translation.read_gfortran_log(&run.log), unexplained).await?;
        }
        Ok(ours)
    }

    /// gfortran looks for a module in `folder` first, so a user's wins over ours of the same name.
    pub async fn compile(&self, file: &GeneratedFile, folder: &Path, modules: Vec<&Path>) -> Result<ToolRun, Stop> {
        fs::write(folder.join(&file.name), &file.text)?;
        let mut gfortran = self.gfortran(folder, &modules)?;
        gfortran.args(self.options.gfortran_flags()).args(modules.into_iter().flat_map(|path| [Path::new("-I"), path]));
        gfortran.args(["-c", &file.name, "-o", &object_name(file)]);
        Ok(run_tool(gfortran).await.context("cannot start gfortran")?)
    }

    async fn link(&self, folder: &Path, inputs: &[PathBuf], ours: &Compiled) -> Result<(), Stop> {
        let mut gfortran = self.gfortran(folder, &ours.folders().collect::<Vec<_>>())?;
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
        self.judge(&run, diagnostics, unexplained).await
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

    fn gfortran(&self, folder: &Path, modules: &[&Path]) -> Result<Command, Stop> {
        Ok(self.tool_with(Tool::At(self.worker.toolchain.gfortran()?), folder, folder, modules)?)
    }

    /// Passes on what was read from a tool's log, or `unexplained` if that does not explain a failure.
    async fn judge(
        &self,
        run: &ToolRun,
        diagnostics: Vec<Diagnostic>,
        unexplained: impl Fn() -> Diagnostic,
    ) -> Result<(), Stop> {
        let explained = self.record.diagnose(diagnostics).await;
        if !run.status.success() && !explained {
            self.record.diagnose([unexplained()]).await;
        }
        if run.status.success() && !explained { Ok(()) } else { Err(Stop::CompileError) }
    }
}
