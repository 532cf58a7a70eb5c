//! Builds a job's C, C++ and CUDA C++.

mod cuda;

use std::{ffi::OsString, fs, io, path::PathBuf};

use anyhow::Context;
use cufo_compiler::{Code, Diagnostic, Severity};
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use tokio::process::Command;

use super::{Build, Stop};
use crate::{
    foreign::{self, Language, STAND_INS, Unit, log, tree::Tree},
    process::run_tool,
    sandbox::Tool,
    toolchain::linked_by,
};

/// The job's `-D` and `-U`, in a file since nvcc passes its arguments through a shell.
const DEFINES: &str = "cufo_defines.h";
const DEVICE_HEADER: &str = "cufo_device.h";
/// Newer versions of gcc refuse these habits, which NVIDIA's C compiler takes.
const OLD_C: [&str; 4] =
    ["implicit-function-declaration", "implicit-int", "incompatible-pointer-types", "int-conversion"];

/// A job's foreign sources, on disk.
pub struct Foreign<'a> {
    build: &'a Build<'a>,
    folder: PathBuf,
    tree: Tree,
}

impl<'a> Foreign<'a> {
    /// Nothing for a job that is all Fortran.
    pub fn new(build: &'a Build<'a>) -> io::Result<Option<Self>> {
        if build.program.units.is_empty() {
            return Ok(None);
        }
        let folder = build.folder("foreign")?;
        let tree = Tree::write(&folder, build.program.files(), &build.program.include_dirs)?;
        let define = |(name, value): &(String, Option<String>)| {
            let undefine = format!("#undef {}\n", name.split('(').next().unwrap_or_default());
            value.iter().fold(undefine, |text, value| format!("{text}#define {name} {value}\n\n"))
        };
        fs::write(folder.join(DEFINES), build.options.defines.iter().map(define).join(""))?;
        fs::write(folder.join(DEVICE_HEADER), [foreign::DEVICE_HEADER, foreign::EMULATED_HEADER].concat())?;
        fs::create_dir(folder.join("stand-ins"))?;
        STAND_INS.split(' ').try_for_each(|name| fs::write(folder.join("stand-ins").join(name), ""))?;
        Ok(Some(Self { build, folder, tree }))
    }

    fn units(&self, wanted: impl Fn(Language) -> bool) -> impl Iterator<Item = (usize, &'a Unit)> {
        self.build.task.program.units.iter().enumerate().filter(move |(_, unit)| wanted(unit.language))
    }

    /// Compiles the host code. Gives what the linker needs for it.
    pub async fn host(&self) -> Result<Vec<PathBuf>, Stop> {
        let (mut linked, mut is_sound) = (Vec::new(), true);
        let compile = async |(index, unit): (usize, &Unit)| {
            let mut gxx = self.tool(Tool::At(self.build.worker.toolchain.gxx()?))?;
            if unit.language == Language::C {
                gxx.args(["-x", "c", "-fcommon"]).args(OLD_C.map(|habit| format!("-Wno-error={habit}")));
            }
            gxx.args(["-fPIC", "-fdiagnostics-plain-output", "-ftabstop=1", "-fmax-errors=20", &self.optimization()]);
            gxx.args(self.search())
                .args(self.system_headers().into_iter().flat_map(|path| ["-idirafter".into(), path]));
            let object = self.folder.join(format!("{index}.o"));
            gxx.arg("-c").arg(self.tree.path(&unit.name)).arg("-o").arg(&object);
            Ok::<_, Stop>((object, self.run(gxx, &unit.name, Code::Host).await?))
        };
        let compiled = stream::iter(self.units(|language| language != Language::Cuda)).map(compile);
        let compiled: Vec<_> = compiled.buffered(self.build.worker.compilers_at_once()).try_collect().await?;
        for (object, diagnostics) in compiled {
            is_sound &= !self.build.record.diagnose(diagnostics).await;
            linked.push(object);
        }
        if self.units(|language| language == Language::Cxx).next().is_some() {
            // gfortran may be of another installation than g++.
            linked.extend(linked_by(self.build.worker.toolchain.gxx()?, "libstdc++.so"));
        }
        if self.build.program.needs_nvcc() {
            linked.extend(self.cuda_library().await?);
        }
        if is_sound { Ok(linked) } else { Err(Stop::CompileError) }
    }

    fn optimization(&self) -> String {
        format!("-O{}", self.build.options.optimization)
    }

    /// The flags for the job's `-D`, `-U` and `-I`.
    fn search(&self) -> Vec<OsString> {
        let folders =
            self.build.program.include_dirs.iter().flat_map(|name| ["-I".into(), self.tree.path(name).into()]);
        ["-include".into(), self.folder.join(DEFINES).into()].into_iter().chain(folders).collect()
    }

    fn system_headers(&self) -> Vec<PathBuf> {
        self.build.toolkit_headers().into_iter().chain(self.build.libraries.include_folders().cloned()).collect()
    }

    fn tool(&self, tool: Tool) -> io::Result<Command> {
        self.build.tool(tool, &self.folder, &self.tree.current)
    }

    /// Gives the compiler's messages, among which is an error if it failed.
    async fn run(&self, command: Command, subject: &str, code: Code) -> Result<Vec<Diagnostic>, Stop> {
        let run = run_tool(command).await.with_context(|| format!("cannot start the compiler for {subject}"))?;
        let [root, current] = [&self.tree.root, &self.tree.current].map(|path| path.display().to_string());
        let log = self.build.without_folders(&run.log.replace(&root, "/").replace(&current, ""));
        let files = self.build.program.files().collect_vec();
        let mut diagnostics = log::read(&log, &files, code);
        if !run.status.success() && diagnostics.iter().all(|diagnostic| diagnostic.severity != Severity::Error) {
            diagnostics
                .push(Diagnostic::error(code, format!("cannot build {subject} ({})\n{}", run.status, log.trim_end())));
        }
        Ok(diagnostics)
    }
}
