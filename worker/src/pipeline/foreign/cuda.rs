//! Builds a job's `.cu` files: with nvcc if any has host code, and otherwise with NVRTC and for the CPU device.

use std::{
    fs,
    path::{Path, PathBuf},
};

use cufo_compiler::{Code, Diagnostic, Severity};
use cufo_runtime::support;
use itertools::Itertools;
use tokio::process::Command;

use super::{DEFINES, DEVICE_HEADER, Foreign};
use crate::{
    foreign::{EMULATION_HINT, Language, Unit},
    pipeline::{Rejection, Stop},
    sandbox::Tool,
    toolchain::{Part, nvrtc_tool},
};

/// What nvcc built, within the program's folder.
const CUDA_LIBRARY: &str = "libcufo_cuda.so";

impl<'a> Foreign<'a> {
    fn cuda_units(&self) -> impl Iterator<Item = (usize, &'a Unit)> {
        self.units(|language| language == Language::Cuda)
    }

    /// Why the `.cu` files cannot be built here, if they have host code.
    pub fn check(&self, is_emulated: bool) -> Option<Diagnostic> {
        let (unit, (function, place)) =
            self.cuda_units().find_map(|(_, unit)| Some(unit).zip(unit.cuda_host_code()))?;
        let has_nvcc = self.build.plan.toolkit.as_ref().is_some_and(|toolkit| toolkit.find(Part::Nvcc).is_some());
        let refusal = |reason| {
            let message = format!("`{}` has host code, the function `{function}`, which {reason}", unit.name);
            Diagnostic::error(Code::Unsupported, message).at(place.clone())
        };
        if is_emulated {
            return Some(
                refusal("needs nvcc and a GPU").with_hint("the CPU device runs a `.cu` with only device code"),
            );
        } else if !has_nvcc {
            return Some(refusal("needs nvcc on the worker").with_hint("`cufo setup --with nvcc` installs it"));
        }
        let (variable, place) =
            self.cuda_units().find_map(|(_, unit)| unit.device_variable()).filter(|_| self.is_called())?;
        let message =
            format!("sharing `{variable}` between CUDA C++ host code and Fortran's kernels is not supported yet");
        Some(Diagnostic::error(Code::Unsupported, message).at(place.clone()).with_hint("pass it as an argument"))
    }

    /// Whether Fortran's device code must be linked with that of the `.cu` files.
    fn is_called(&self) -> bool {
        let translation = self.build.translation;
        let mut words = translation.cuda.text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let functions = self.cuda_units().flat_map(|(_, unit)| unit.device_functions()).collect_vec();
        translation.manifest.relocatable
            && (!self.build.program.needs_nvcc() || words.any(|word| functions.contains(&word)))
    }

    /// A library of its own keeps nvcc's code on the real CUDA runtime and the real `malloc`.
    pub(super) async fn cuda_library(&self) -> Result<Vec<PathBuf>, Stop> {
        let (plan, record) = (&self.build.plan, self.build.record);
        let target = plan.native_target.unwrap_or(plan.main_target);
        let library = self.folder.join(CUDA_LIBRARY);
        let (mut link, mut is_sound) = (self.nvcc(target)?, true);
        for (index, unit) in self.cuda_units() {
            let object = self.folder.join(format!("{index}.o"));
            let mut nvcc = self.nvcc(target)?;
            nvcc.arg("-c").arg(self.tree.path(&unit.name)).arg("-o").arg(&object);
            is_sound &= !record.diagnose(self.run(nvcc, &unit.name, Code::Host).await?).await;
            link.arg(object);
        }
        let runtime = self.build.toolkit()?.require(Part::DeviceRuntime)?;
        link.arg("-L").arg(runtime.with_file_name("")).args(["-shared", "-o"]).arg(&library);
        link.args(["-Xlinker", &format!("-soname={CUDA_LIBRARY}")]);
        let nvidia = self.build.nvidia_libraries(&self.build.translation.manifest);
        link.args(nvidia.iter().flat_map(|path| [Path::new("-Xlinker"), path]));
        if !is_sound || record.diagnose(self.run(link, "the `.cu` files", Code::Link).await?).await {
            return Err(Stop::CompileError);
        }
        fs::copy(&library, self.build.folders.program.join(CUDA_LIBRARY))?;
        // What the library leaves undefined must be the program's, or NVIDIA's.
        let flags = ["-Wl,--no-as-needed", "-Wl,--no-allow-shlib-undefined", "-Wl,-rpath,$ORIGIN"];
        let folders = nvidia.iter().map(|path| format!("-Wl,-rpath-link,{}", path.with_file_name("").display()));
        Ok(flags.map(String::from).into_iter().chain(folders).map(PathBuf::from).chain([library]).collect())
    }

    /// The PTX of the `.cu` files that Fortran's device code is linked with, each under its name.
    pub async fn device(&self, target: u32) -> Result<Result<Vec<(String, Vec<u8>)>, Rejection>, Stop> {
        let (mut texts, mut rejection) = (Vec::new(), Rejection::new());
        let (needs_nvcc, is_called) = (self.build.program.needs_nvcc(), self.is_called());
        for (index, unit) in self.cuda_units().filter(|_| is_called || !needs_nvcc) {
            let (source, output) = (self.tree.path(&unit.name), self.folder.join(format!("{index}.ptx")));
            let command = if needs_nvcc {
                let mut nvcc = self.nvcc(target)?;
                nvcc.arg("-ptx").arg(source).arg("-o").arg(&output);
                nvcc
            } else {
                self.nvrtc(source, output.clone(), target)?
            };
            match self.errors(command, unit).await? {
                errors if errors.is_empty() => texts.push((unit.name.clone(), fs::read(output)?)),
                errors => rejection.extend(errors),
            }
        }
        texts.retain(|_| is_called);
        Ok(if rejection.is_empty() { Ok(texts) } else { Err(rejection) })
    }

    /// Compiles the `.cu` files for the CPU device. Gives what the linker needs for them.
    pub async fn emulated(&self) -> Result<Result<Vec<PathBuf>, Rejection>, Stop> {
        let (mut linked, mut rejection) = (Vec::new(), Rejection::new());
        let headers = &support::emulator_files(self.build.translation)[1..];
        headers.iter().try_for_each(|header| fs::write(self.folder.join(&header.name), &header.text))?;
        for (index, unit) in self.cuda_units() {
            let object = self.folder.join(format!("{index}.emulated.o"));
            let mut gxx = self.tool(Tool::At(self.build.worker.toolchain.gxx()?))?;
            gxx.args(support::EMULATOR_FLAGS).args([
                "-x",
                "c++",
                "-nostdinc",
                "-fdiagnostics-plain-output",
                "-ftabstop=1",
            ]);
            gxx.arg(format!("-D__CUDA_ARCH__={}0", self.build.plan.main_target));
            gxx.arg("-include")
                .arg(self.folder.join(&headers[0].name))
                .arg("-include")
                .arg(self.folder.join(DEVICE_HEADER));
            gxx.args(self.search()).arg("-I").arg(self.folder.join("stand-ins"));
            gxx.arg("-c").arg(self.tree.path(&unit.name)).arg("-o").arg(&object);
            rejection.extend(self.errors(gxx, unit).await?.into_iter().map(|error| error.with_hint(EMULATION_HINT)));
            linked.push(object);
            linked.extend(
                unit.dynamic_shared.iter().map(|name| format!("-Wl,--defsym={name}=cufo_dynamic_shared").into()),
            );
        }
        Ok(if rejection.is_empty() { Ok(linked) } else { Err(rejection) })
    }

    fn nvcc(&self, target: u32) -> Result<Command, Stop> {
        let mut nvcc = self.tool(Tool::At(&self.build.toolkit()?.require(Part::Nvcc)?))?;
        nvcc.arg("-ccbin").arg(self.build.worker.toolchain.gxx()?).arg(format!("-arch=sm_{target}"));
        nvcc.args(["-rdc=true", "-Wno-deprecated-gpu-targets", "-Xcompiler=-fPIC", &self.optimization()]);
        nvcc.arg(format!("--fmad={}", self.build.options.fma)).args(self.search());
        nvcc.args(
            self.build
                .libraries
                .include_folders()
                .flat_map(|path| [format!("-Xcompiler=-idirafter,{}", path.display())]),
        );
        Ok(nvcc)
    }

    fn nvrtc(&self, source: PathBuf, output: PathBuf, target: u32) -> Result<Command, Stop> {
        let mut flags = self.build.options.nvrtc_flags();
        flags.extend(["--relocatable-device-code=true".into(), "--device-as-default-execution-space".into()]);
        flags
            .extend([DEVICE_HEADER, DEFINES].map(|name| format!("--pre-include={}", self.folder.join(name).display())));
        let own = self.build.program.include_dirs.iter().map(|name| self.tree.path(name));
        let folders = own.chain([self.folder.join("stand-ins")]).chain(self.build.toolkit_headers());
        flags.extend(folders.map(|folder| format!("--include-path={}", folder.display())));
        let library = self.build.toolkit()?.nvrtc.path.clone();
        let orders = nvrtc_tool::Orders { library, source, flags, target, output };
        Ok(orders.give_to(self.tool(Tool::Cufo)?, &self.folder)?)
    }

    /// Several compilers may read one `.cu`, so its warnings would come several times.
    async fn errors(&self, command: Command, unit: &Unit) -> Result<Rejection, Stop> {
        let diagnostics = self.run(command, &unit.name, Code::Device).await?;
        Ok(diagnostics.into_iter().filter(|diagnostic| diagnostic.severity == Severity::Error).collect())
    }
}
