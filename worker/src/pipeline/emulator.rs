//! Builds the device code for the CPU device, with g++.

use std::fs;

use anyhow::Context;
use cufo_compiler::GeneratedFile;
use cufo_proto::v1::Stage;
use cufo_runtime::support;

use super::{Build, EMULATOR, Foreign, Rejection, Stop};
use crate::{
    cache::{Entry, Key},
    process::run_tool,
    sandbox::Tool,
};

impl Build<'_> {
    pub async fn emulator(&self, foreign: Option<&Foreign<'_>>) -> Result<Rejection, Stop> {
        let build = async {
            let files = support::emulator_files(self.translation);
            if foreign.is_some() || self.edited.is_some() {
                return self.compile_emulator(&files, foreign).await;
            }
            let sources = self.emulator_sources(&files).flat_map(|file| [&file.name, &file.text]);
            let key = Key::new("emulated code").with(self.worker.toolchain.gxx_stamp()).with_all(sources);
            let slot = self.worker.cache.slot(self.tenant, key).await;
            let kept = slot.get().await;
            self.record.looked_up(|result| &mut result.device_cache, kept.is_some());
            if let Some(entry) = kept {
                return Ok(entry.unpack(&self.folders.program).map(|()| Rejection::new())?);
            }
            let (rejection, folder) = (self.compile_emulator(&files, None).await?, self.folders.program.clone());
            if rejection.is_empty() {
                slot.put(move |room| Entry::of_folder(&folder, room, |name| name == EMULATOR)).await;
            }
            Ok(rejection)
        };
        self.record.stage(Stage::CompileEmulator, build).await
    }

    fn emulator_sources<'f>(&'f self, files: &'f [GeneratedFile]) -> impl Iterator<Item = &'f GeneratedFile> {
        files.iter().chain([&self.translation.cuda, &self.translation.header])
    }

    async fn compile_emulator(
        &self,
        files: &[GeneratedFile],
        foreign: Option<&Foreign<'_>>,
    ) -> Result<Rejection, Stop> {
        let folder = self.folder("emulator")?;
        self.emulator_sources(files).try_for_each(|file| fs::write(folder.join(&file.name), &file.text))?;
        let mut gxx = self.tool(Tool::At(self.worker.toolchain.gxx()?), &folder, &folder)?;
        match self.edited {
            None => gxx.arg(&files[0].name),
            Some(edited) => match self.emulate_edited(edited, &folder, files).await? {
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
    }
}
