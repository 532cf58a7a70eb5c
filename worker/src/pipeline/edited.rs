//! Builds a user's edited CUDA.

use std::{fs, io, path::Path};

use anyhow::Context;
use cufo_compiler::{Code, Diagnostic, GeneratedFile, Options, Severity, SourceFile, Translation};
use cufo_runtime::support;
use tokio::process::Command;

use super::{Build, Record, Rejection, Stop};
use crate::{
    edited::Edited,
    foreign::{DEVICE_HEADER, EMULATED_HEADER, EMULATION_HINT, STAND_INS},
    process::run_tool,
    sandbox::Tool,
    toolchain::{cubin::Cubin, nvrtc::Images, nvrtc_tool::Orders},
};

/// Within a compiler's folder: where C's headers are.
const HEADERS: &str = "stand-ins";

/// Puts `file` in the place of the translation's CUDA.
pub async fn adopt(
    file: &SourceFile,
    translation: &mut Translation,
    options: &Options,
    record: &Record,
) -> Result<Edited, Stop> {
    let (edited, mut remarks) = match Edited::adopt(file, translation) {
        Ok((edited, remarks)) => (Some(edited), remarks),
        Err(error) => (None, vec![*error]),
    };
    if options.bounds || options.sanitize {
        let flag = if options.sanitize { "--sanitize" } else { "-Mbounds" };
        let message = format!("`{flag}` adds nothing to `{}`, which has only the checks it was kept with", file.name);
        let hint = format!("for checks in device code, edit a copy that was kept with `{flag}`");
        remarks.push(Diagnostic::new(Severity::Warning, Code::Flag, message).with_hint(hint));
    }
    let is_refused = record.diagnose(remarks).await;
    edited.filter(|_| !is_refused).ok_or(Stop::CompileError)
}

/// Why a compiler did not take the file.
enum Fault {
    /// By itself it is not valid, as this log says.
    Invalid(String),
    Unfit(Rejection),
}

impl Build<'_> {
    /// Gives the images and NVRTC's log.
    pub async fn compile_edited(
        &self,
        edited: &Edited,
        mut flags: Vec<String>,
        target: u32,
    ) -> Result<Result<(Images, String), Rejection>, Stop> {
        let (folder, header) = (self.folder(&format!("edited-{target}"))?, &self.translation.header);
        fs::write(folder.join(&header.name), &header.text)?;
        write_stand_ins(&folder)?;
        let searched = [folder.clone(), folder.join(HEADERS)].into_iter().chain(self.toolkit_headers());
        flags.extend(searched.map(|folder| format!("--include-path={}", folder.display())));
        let (library, source) = (self.toolkit()?.nvrtc.path.clone(), self.translation.cuda.name.clone().into());
        let orders = Orders { library, source, flags, target, output: folder.join("device.ptx") };
        let nvrtc = || orders.give_to(self.tool(Tool::Cufo, &folder, &folder)?, &folder);

        let log = match self.with_checks(edited, &folder, nvrtc()?, nvrtc()?).await? {
            Ok(log) => log,
            Err(Fault::Unfit(rejection)) => return Ok(Err(rejection)),
            Err(Fault::Invalid(log)) => {
                return Ok(Err(errors(edited, &log).unwrap_or_else(|| self.refused_by_nvrtc(&log, target))));
            }
        };
        if self.plan.targets.first() == Some(&target) {
            self.record.diagnose(edited.read_log(&log)).await;
        }
        let Images { ptx, cubin } = self.read_images(&orders.output)?;
        let unexported = edited.checks.unexported(&Cubin::parse(&cubin, target)?.exports());
        Ok(if unexported.is_empty() { Ok((Images { ptx, cubin }, log)) } else { Err(unexported) })
    }

    /// Compiles for the CPU device in `folder`, which has its `files`. Gives what the linker needs.
    pub async fn emulate_edited(
        &self,
        edited: &Edited,
        folder: &Path,
        files: &[GeneratedFile],
    ) -> Result<Result<Vec<String>, Rejection>, Stop> {
        let (header, compiler) = (&self.translation.header, self.worker.toolchain.gxx()?);
        fs::write(folder.join(&header.name), format!("{}\n{EMULATED_HEADER}", header.text))?;
        write_stand_ins(folder)?;
        let gxx = |words: &[&str]| {
            let mut gxx = self.tool(Tool::At(compiler), folder, folder)?;
            gxx.args(support::EMULATOR_FLAGS).args(["-nostdinc", "-I", HEADERS]);
            gxx.args(["-fdiagnostics-plain-output", "-ftabstop=1", "-ftrack-macro-expansion=0", "-x", "c++"])
                .args(words);
            io::Result::Ok(gxx)
        };
        let whole = gxx(&["-c", &files[0].name, "-o", "edited.o"])?;
        let alone = gxx(&["-fsyntax-only", "-include", &files[1].name, &self.translation.cuda.name])?;
        Ok(match self.with_checks(edited, folder, whole, alone).await? {
            Ok(_) => {
                // One that is declared in the namespace has a mangled name.
                let names = edited.dynamic_shared.iter().filter(|name| *name != "cufo_dynamic_shared");
                let symbols = names.flat_map(|name| [name.clone(), format!("_ZN7fortran{}{name}E", name.len())]);
                let aliases = symbols.map(|symbol| format!("-Wl,--defsym={symbol}=cufo_dynamic_shared"));
                Ok(["edited.o".into()].into_iter().chain(aliases).collect())
            }
            Err(Fault::Unfit(rejection)) => Err(rejection),
            Err(Fault::Invalid(log)) => {
                let errors =
                    errors(edited, &log).unwrap_or_else(|| vec![self.refused_by("g++", "the CPU device", &log)]);
                Err(errors.into_iter().map(|error| error.with_hint(EMULATION_HINT)).collect())
            }
        })
    }

    /// Runs `whole` on the file with its checks, and gives the log. A mistake in the file would upset the checks too,
    /// so if that fails, `alone` gets the file by itself.
    async fn with_checks(
        &self,
        edited: &Edited,
        folder: &Path,
        whole: Command,
        alone: Command,
    ) -> Result<Result<String, Fault>, Stop> {
        let run = async |command, text: &str| -> Result<_, Stop> {
            fs::write(folder.join(&self.translation.cuda.name), text)?;
            let run = run_tool(command).await.context("cannot start the compiler for the edited CUDA")?;
            let ending = if run.status.code().is_none() { run.status.to_string() } else { String::new() };
            Ok((run.status.success(), self.without_folders(&run.log) + &ending))
        };
        let (is_built, log) = run(whole, &(edited.text.clone() + &edited.checks.text())).await?;
        if is_built {
            return Ok(Ok(log));
        }
        Ok(Err(match (run(alone, &edited.text).await?, edited.checks.failed(&log)) {
            ((false, log), _) => Fault::Invalid(log),
            (_, failed) if failed.is_empty() => Fault::Invalid(log),
            (_, failed) => Fault::Unfit(failed),
        }))
    }
}

/// Unlike a `.cu` source, the file gets C's macros only if it asks, since they may be names of the Fortran's.
fn write_stand_ins(folder: &Path) -> io::Result<()> {
    let folder = folder.join(HEADERS);
    fs::create_dir(&folder)?;
    fs::write(folder.join("cufo_device.h"), DEVICE_HEADER)?;
    STAND_INS.split(' ').try_for_each(|name| fs::write(folder.join(name), "#include <cufo_device.h>\n"))
}

/// Nothing if the log names none.
fn errors(edited: &Edited, log: &str) -> Option<Rejection> {
    let errors: Rejection = edited.read_log(log).into_iter().filter(|it| it.severity == Severity::Error).collect();
    (!errors.is_empty()).then_some(errors)
}
