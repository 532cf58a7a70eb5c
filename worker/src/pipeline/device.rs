//! Builds the device code: with NVRTC for GPUs, and with g++ for the CPU device.

use std::{fs, path::Path};

use anyhow::Context;
use cufo_compiler::Diagnostic;
use cufo_proto::v1::{ArtifactKind, KernelForm, KernelResources, Stage};
use cufo_runtime::support;
use itertools::Itertools;
use tokio::process::Command;

use super::{Build, EMULATOR, Plan, Stop, image_name, on_compiler_stack, our_bug};
use crate::{
    process::run_tool,
    toolchain::{nvrtc::Images, ptxas},
};

/// The error to show if the compiler refused the code.
type Rejection = Option<Diagnostic>;

impl Build<'_> {
    pub async fn device(&self, plan: &Plan) -> Result<Rejection, Stop> {
        let Some(nvrtc) = &plan.nvrtc else { return Ok(None) };
        self.record.update(|result| result.toolkit = nvrtc.version.to_string());
        let compile = async {
            for &target in &plan.targets {
                let (cuda, header) = (self.translation.cuda.clone(), self.translation.header.clone());
                let (nvrtc, flags) = (nvrtc.clone(), self.options.nvrtc_flags());
                let compiled = on_compiler_stack(move || nvrtc.compile(&cuda, &header, &flags, target)).await??;
                let Some(images) = compiled.images else {
                    let log = compiled.log.lines().filter(|line| !ptxas::is_information(line)).join("\n");
                    return Ok(Some(our_bug(&format!("NVRTC refused the generated CUDA for sm_{target}"), &log)));
                };
                self.note_resources(&compiled.log, target, target == plan.main_target);
                self.keep_images(images, target, plan)?;
            }
            Ok(None)
        };
        self.record.stage(Stage::CompileDevice, compile).await
    }

    fn keep_images(&self, Images { ptx, cubin }: Images, target: u32, plan: &Plan) -> Result<(), Stop> {
        let stem = Path::new(&self.translation.cuda.name).with_extension("");
        for (kind, suffix, image) in [(ArtifactKind::Ptx, "ptx", ptx), (ArtifactKind::Cubin, "cubin", cubin)] {
            if target == plan.main_target && plan.image == Some(kind) {
                fs::write(self.folders.program.join(image_name(kind)), &image)?;
            }
            self.record.keep(format!("{}.sm_{target}.{suffix}", stem.display()), kind, target, image);
        }
        self.record.update(|result| result.targets.push(target));
        Ok(())
    }

    fn note_resources(&self, log: &str, target: u32, is_main: bool) {
        let found = ptxas::read_log(log);
        self.record.update(|result| {
            for (kernel, entry) in result.kernels.iter_mut().zip(&self.translation.manifest.kernels) {
                let general = entry.general_symbol.iter().map(|symbol| (KernelForm::General, symbol));
                for (form, symbol) in [(KernelForm::Tuned, &entry.tuned_symbol)].into_iter().chain(general) {
                    let Some(resources) = found.get(symbol) else { continue };
                    if is_main && form == KernelForm::Tuned {
                        kernel.registers = Some(resources.registers);
                    }
                    kernel.resources.push(KernelResources { target, form: form.into(), ..resources.clone() });
                }
            }
        });
    }

    pub async fn emulator(&self) -> Result<Rejection, Stop> {
        let compile = async {
            let folder = self.folder("emulator")?;
            let files = support::emulator_files(self.translation);
            for file in files.iter().chain([&self.translation.cuda, &self.translation.header]) {
                fs::write(folder.join(&file.name), &file.text)?;
            }
            let mut gxx = Command::new(self.worker.toolchain.gxx()?);
            gxx.current_dir(&folder).env("TMPDIR", &folder).arg(&files[0].name).args(support::EMULATOR_FLAGS);
            gxx.arg("-o").arg(self.folders.program.join(EMULATOR));
            let run = run_tool(gxx).await.context("cannot start g++")?;
            Ok((!run.status.success()).then(|| our_bug("g++ refused the generated code for the CPU device", &run.log)))
        };
        self.record.stage(Stage::CompileEmulator, compile).await
    }
}
