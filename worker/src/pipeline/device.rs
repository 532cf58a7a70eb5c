//! Builds the device code for GPUs: with NVRTC, and with nvJitLink where it must be linked.

use std::{fs, io, path::Path};

use anyhow::{Context, bail};
use cufo_compiler::{Code, Diagnostic};
use cufo_proto::v1::{ArtifactKind, Stage};
use itertools::Itertools;
use prost::Message;
use tokio::process::Command;

use super::{Build, Foreign, IMAGE, Rejection, Stop};
use crate::{
    cache::{Entry, Key},
    folder::private_folder,
    process::run_tool,
    sandbox::Tool,
    toolchain::{
        jitlink::{InputKind, Linker},
        link_tool,
        nvrtc::Images,
        nvrtc_helper::{Answer, Request},
        order,
        ptxas::{self, Account},
        stamps,
    },
};

/// What NVRTC or the linker says when a program asks too much of a GPU, and the same in Fortran's terms.
const LIMITS: [(&str, &str); 4] = [
    (
        "too much shared data",
        "this kernel and what it calls have more than the 48 KiB of static shared data that a block can have",
    ),
    ("parameter space overflowed", "the `value` arguments of this kernel are larger than a launch can carry"),
    ("too much global constant data", "the program's `constant` data is larger than the 64 KiB that a GPU has for it"),
    (
        "with max regcount of",
        "this kernel calls linked code that needs more registers than its `launch_bounds` or `maxregcount` allow",
    ),
];

/// Why a target was not built.
enum Failure {
    Rejected(Rejection),
    Stopped(Stop),
}

impl<Cause: Into<Stop>> From<Cause> for Failure {
    fn from(cause: Cause) -> Self {
        Self::Stopped(cause.into())
    }
}

impl Build<'_> {
    pub async fn device(&self, foreign: Option<&Foreign<'_>>) -> Result<Rejection, Stop> {
        let Some(toolkit) = &self.plan.toolkit else { return Ok(Rejection::new()) };
        self.record.update(|result| result.toolkit = toolkit.version().to_string());
        let compile = async {
            let mut warnings = Vec::new();
            for &target in &self.plan.targets {
                match self.target(target, foreign).await {
                    Ok(said) => warnings.extend(said),
                    Err(Failure::Rejected(rejection)) => return Ok(rejection),
                    Err(Failure::Stopped(stop)) => return Err(stop),
                }
            }
            self.remark_on_resources(&warnings).await;
            Ok(Rejection::new())
        };
        self.record.stage(Stage::CompileDevice, compile).await
    }

    /// Gives the warnings of ptxas, each with the target.
    async fn target(&self, target: u32, foreign: Option<&Foreign<'_>>) -> Result<Vec<(u32, String)>, Failure> {
        let (mut images, mut account) = self.compile_device(target).await?;
        let others = match foreign {
            Some(foreign) => foreign.device(target).await?.map_err(Failure::Rejected)?,
            None => Vec::new(),
        };
        let is_main = target == self.plan.main_target;
        // What a GPU loads that is too new for the cubin.
        let mut portable = (is_main && self.plan.image == Some(ArtifactKind::Ptx)).then(|| images.ptx.clone());
        if self.translation.manifest.relocatable {
            self.refuse_twins(&images.ptx, &others)?;
            match self.link_device((InputKind::Cubin, images.cubin.clone()), &others, target, &mut account).await {
                // Part of a program may call what the rest defines.
                Err(Failure::Rejected(errors)) if !self.has_main() && errors[0].code == Code::Link => {}
                linked => images.cubin = linked?,
            }
            if let Some(ptx) = portable {
                let native =
                    self.plan.native_target.context("linked device code needs a toolkit that knows the GPU")?;
                portable =
                    Some(self.link_device((InputKind::Ptx, ptx), &others, native, &mut Account::default()).await?);
            }
        }
        if is_main && self.plan.image.is_some() {
            fs::write(self.folders.program.join(IMAGE), portable.as_ref().unwrap_or(&images.cubin))?;
        }
        self.note_resources(&account, &images.cubin, target)?;
        self.keep_images(&images, target);
        self.disassemble(&images.cubin, target).await?;
        Ok(account.warnings.into_iter().map(|warning| (target, warning)).collect())
    }

    async fn compile_device(&self, target: u32) -> Result<(Images, Account), Failure> {
        let is_relocatable = self.translation.manifest.relocatable;
        let mut flags = self.options.nvrtc_flags();
        flags.extend(is_relocatable.then(|| "--relocatable-device-code=true".into()));
        let (images, log) = match self.edited {
            Some(edited) => self.compile_edited(edited, flags, target).await?.map_err(Failure::Rejected)?,
            None => self.compile_generated(flags, target).await?,
        };
        let mut account = Account::default();
        account.read(&log, is_relocatable);
        Ok((images, account))
    }

    async fn compile_generated(&self, flags: Vec<String>, target: u32) -> Result<(Images, String), Failure> {
        let (nvrtc, files) = (&self.toolkit()?.nvrtc, [&self.translation.cuda, &self.translation.header]);
        let (names, texts) = files.into_iter().map(|file| (file.name.clone(), file.text.clone())).unzip();
        let request = Request { names, texts, flags, target };
        let key = Key::new("device code").with(stamps::of(&nvrtc.path)).with(request.encode_to_vec());
        let slot = self.worker.cache.slot(self.tenant, key).await;
        let kept = slot.get().await;
        self.record.looked_up(|result| &mut result.device_cache, kept.is_some());
        if let Some(entry) = kept {
            return Ok((
                Images { ptx: entry.part("ptx").into(), cubin: entry.part("cubin").into() },
                entry.text("log"),
            ));
        }
        let Answer { log, ptx, cubin, .. } =
            self.worker.helpers.compile(self.worker, self.tenant, nvrtc, &request).await?;
        if cubin.is_empty() {
            return Err(Failure::Rejected(self.refused_by_nvrtc(&log, target)));
        }
        let ptx = self.without_folders(&String::from_utf8_lossy(&ptx)).into_bytes();
        let entry = Entry::default().with("ptx", ptx.clone()).with("cubin", cubin.clone()).with("log", log.clone());
        slot.put(|_| Ok(entry)).await;
        Ok((Images { ptx, cubin }, log))
    }

    /// What NVRTC has left.
    pub fn read_images(&self, ptx: &Path) -> io::Result<Images> {
        let text = self.without_folders(&String::from_utf8_lossy(&fs::read(ptx)?));
        Ok(Images { ptx: text.into_bytes(), cubin: fs::read(ptx.with_extension("cubin"))? })
    }

    pub fn refused_by_nvrtc(&self, log: &str, target: u32) -> Rejection {
        let log = log.lines().filter(|line| !ptxas::is_information(line)).join("\n");
        let exceeded = self.exceeded_limits(&log);
        if exceeded.is_empty() { vec![self.refused_by("NVRTC", &format!("sm_{target}"), &log)] } else { exceeded }
    }

    /// The errors in a log that valid Fortran can cause.
    fn exceeded_limits(&self, log: &str) -> Rejection {
        let explain = |line: &str| {
            let (_, message) = LIMITS.iter().find(|(sign, _)| line.contains(sign))?;
            let location = self.kernel_named_in(line).map(|kernel| kernel.location.clone());
            Some(Diagnostic { location, ..Diagnostic::error(Code::Device, *message) })
        };
        log.lines().filter_map(explain).dedup().collect()
    }

    /// nvJitLink would take one of two definitions.
    fn refuse_twins(&self, own: &[u8], others: &[(String, Vec<u8>)]) -> Result<(), Failure> {
        let texts = others.iter().map(|(_, ptx)| &**ptx).chain([own]).map(String::from_utf8_lossy).collect_vec();
        let twins = texts.iter().flat_map(|ptx| ptxas::exports(ptx)).duplicates();
        rejected_if_any(
            twins.map(|name| Diagnostic::error(Code::Link, format!("more than one source defines `{name}`"))).collect(),
        )
    }

    /// Links the generated code with the PTX of `others`, and gives the cubin.
    async fn link_device(
        &self,
        (kind, code): (InputKind, Vec<u8>),
        others: &[(String, Vec<u8>)],
        target: u32,
        account: &mut Account,
    ) -> Result<Vec<u8>, Failure> {
        let folder = private_folder(&self.folders.top, "link-", self.worker.program_user())?;
        let (folder, mut inputs) = (folder.path(), Vec::new());
        let others_ptx = others.iter().map(|(name, ptx)| (name, InputKind::Ptx, ptx));
        for (name, kind, contents) in [(&self.translation.cuda.name, kind, &code)].into_iter().chain(others_ptx) {
            let path = folder.join(inputs.len().to_string());
            fs::write(&path, contents)?;
            inputs.push((name.clone(), kind, path));
        }
        let (linker, most_registers, output) =
            (Linker::of(self.toolkit()?)?, self.options.most_registers, folder.join("linked"));
        let orders = link_tool::Orders { linker, inputs, target, most_registers, output };
        let (is_linked, log) =
            run_linker(order(self.tool(Tool::Cufo, folder, folder)?, link_tool::SUBCOMMAND, &orders, folder)?).await?;
        account.read_linker_log(&fs::read_to_string(orders.output.with_extension("log"))?);
        let cubin = if is_linked { Ok(fs::read(&orders.output)?) } else { Err(log) };

        let hint = "a `.cu` file that defines it must be among the sources, and declare it `extern \"C\"`";
        let undefined = |name: &str| {
            Diagnostic::error(Code::Link, format!("no source defines `{name}` for the device")).with_hint(hint)
        };
        let cubin = cubin.map_err(|log| {
            let names =
                log.lines().filter_map(|line| line.split_once("Undefined reference to '")?.1.split('\'').next());
            Failure::Rejected(match names.unique().map(undefined).chain(self.exceeded_limits(&log)).collect_vec() {
                errors if !errors.is_empty() => errors,
                _ if others.is_empty() => vec![self.refused_by("nvJitLink", &format!("sm_{target}"), &log)],
                _ => vec![Diagnostic::error(Code::Link, format!("cannot link the device code\n{}", log.trim_end()))],
            })
        })?;
        // Only host code refers to a kernel, so the linker does not miss one.
        let absent = self
            .translation
            .manifest
            .kernels
            .iter()
            .filter(|kernel| !account.entries.contains_key(&kernel.tuned_symbol));
        rejected_if_any(absent.map(|kernel| undefined(&kernel.tuned_symbol).at(kernel.location.clone())).collect())?;
        Ok(cubin)
    }

    /// Keeps a file that belongs to one target.
    pub fn keep_for(&self, target: u32, kind: ArtifactKind, suffix: &str, contents: Vec<u8>) {
        let stem = Path::new(&self.translation.cuda.name).with_extension("");
        self.record.keep(format!("{}.sm_{target}.{suffix}", stem.display()), kind, target, contents);
    }

    fn keep_images(&self, images: &Images, target: u32) {
        self.keep_for(target, ArtifactKind::Ptx, "ptx", images.ptx.clone());
        self.keep_for(target, ArtifactKind::Cubin, "cubin", images.cubin.clone());
        self.record.update(|result| result.targets.push(target));
    }
}

fn rejected_if_any(errors: Rejection) -> Result<(), Failure> {
    if errors.is_empty() { Ok(()) } else { Err(Failure::Rejected(errors)) }
}

/// Tells whether nvJitLink took the code, and gives its log.
async fn run_linker(command: Command) -> anyhow::Result<(bool, String)> {
    let run = run_tool(command).await.context("cannot start the linker for device code")?;
    match run.status.code() {
        Some(status @ (0 | 1)) => Ok((status == 0, run.log)),
        _ => bail!("the linker for device code failed ({}): {}", run.status, run.log.trim_end()),
    }
}
