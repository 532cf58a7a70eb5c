//! Builds the device code for the CPU device, with g++.

use std::fs;

use anyhow::Context;
use cufo_proto::v1::Stage;
use cufo_runtime::support;

use super::{Build, EMULATOR, Foreign, Rejection, Stop};
use crate::{process::run_tool, sandbox::Tool};

impl Build<'_> {
    pub async fn emulator(&self, foreign: Option<&Foreign<'_>>) -> Result<Rejection, Stop> {
        let compile = async {
            let folder = self.folder("emulator")?;
            let files = support::emulator_files(self.translation);
            for file in files.iter().chain([&self.translation.cuda, &self.translation.header]) {
                fs::write(folder.join(&file.name), &file.text)?;
            }
            let mut gxx = self.tool(Tool::At(self.worker.toolchain.gxx()?), &folder, &folder)?;
            match self.edited {
                None => gxx.arg(&files[0].name),
                Some(edited) => match self.emulate_edited(edited, &folder, &files).await? {
                    Ok(linked) => gxx.args(linked),
                    Err(rejection) => return Ok(rejection),
                },
            };
            gxx.args(support::EMULATOR_FLAGS);
            gxx.arg("-Wl,-z,defs").arg("-o").arg(self.folders.program.join(EMULATOR));
            if let Some(foreign) = foreign {
                match foreign.emulated().await? {
                    Ok(objects) => gxx.args(objects),
                    Err(rejection) => return Ok(rejection),
                };
            }
            let run = run_tool(gxx).await.context("cannot start g++")?;
            let mut rejection = Rejection::new();
            let may_lack_names = self.translation.manifest.relocatable || foreign.is_some() || self.edited.is_some();
            if !run.status.success() && may_lack_names {
                rejection = self.translation.read_linker_log(&run.log);
            }
            if !run.status.success() && rejection.is_empty() {
                rejection.push(self.refused_by("g++", "the CPU device", &run.log));
            }
            Ok(rejection)
        };
        self.record.stage(Stage::CompileEmulator, compile).await
    }
}
