//! Compiles the host's Fortran files: side by side where their modules allow it, and only those that the cache lacks.
//!
//! Each has a folder of its own, and sees the modules of only the files that it needs. Those modules are in its key, so
//! a change to a procedure's body leaves the files that use it alone.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use cufo_compiler::GeneratedFile;
use cufo_proto::v1::ArtifactKind;
use cufo_runtime::support;
use futures_util::{StreamExt, stream::FuturesUnordered};
use itertools::Itertools;

use super::{Build, Stop};
use crate::{
    cache::{Entry, Key},
    folder::{entries, fingerprint},
    process::run_tool,
    sandbox::Tool,
    toolchain::stamps,
};

struct Unit<'a> {
    file: &'a GeneratedFile,
    is_ours: bool,
    /// The earlier ones whose modules it may read, directly or through others.
    needs: BTreeSet<usize>,
}

#[derive(Clone)]
struct Compiled {
    folder: PathBuf,
    is_built: bool,
    log: String,
    /// The names and digests of the module files that it made.
    modules: String,
}

fn object_name(file: &GeneratedFile) -> String {
    format!("{}.o", file.name)
}

fn is_module(name: &str) -> bool {
    name.ends_with(".mod") || name.ends_with(".smod")
}

fn modules_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    entries(folder).filter(|path| path.to_str().is_some_and(is_module)).sorted()
}

impl Build<'_> {
    /// Gives the objects: the user's, and then cufo's own.
    pub async fn compile_units(&self) -> Result<Vec<PathBuf>, Stop> {
        let entry_points = support::entry_points();
        let units = self.units(&entry_points);
        let of_site = self.libraries.include_folders().flat_map(|folder| modules_in(folder));
        let common = Key::new("host unit").with(self.worker.toolchain.gfortran_stamp());
        let common = common.with_all(self.options.gfortran_flags()).with_all(of_site.map(|path| stamps::of(&path)));

        let mut compiled: Vec<Option<Compiled>> = vec![None; units.len()];
        let (mut waiting, mut running) = ((0..units.len()).collect_vec(), FuturesUnordered::new());
        loop {
            let is_ready = |index: &mut usize| {
                units[*index].needs.iter().all(|&need| compiled[need].as_ref().is_some_and(|it| it.is_built))
            };
            for index in waiting.extract_if(.., is_ready).take(self.worker.compilers_at_once() - running.len()) {
                // gfortran takes the first module of a name that it finds, and a user's must win over ours.
                let needs = units[index].needs.iter().rev().filter_map(|&need| compiled[need].clone()).collect();
                let work = self.compile_unit(index, &units[index], needs, common.clone());
                running.push(async move { (index, work.await) });
            }
            let Some((index, outcome)) = running.next().await else { break };
            compiled[index] = Some(outcome?);
        }

        let (mut objects, mut verdict) = (Vec::new(), Ok(()));
        for (Unit { file, is_ours, .. }, compiled) in units.iter().zip(compiled) {
            let Some(Compiled { folder, is_built, log, .. }) = compiled else { continue };
            if *is_ours && !is_built {
                self.record.keep(file.name.clone(), ArtifactKind::HostFortran, 0, file.text.clone());
            }
            let diagnostics = if *is_ours { Vec::new() } else { self.translation.read_gfortran_log(&log) };
            let whose = if *is_ours { "cufo's own" } else { "the generated" };
            let unexplained = || self.our_bug(&format!("gfortran refused {whose} {}", file.name), &log);
            verdict = verdict.and(self.judge(is_built, diagnostics, unexplained).await);
            objects.push((is_ours, folder.join(object_name(file))));
        }
        verdict.map(|()| objects.into_iter().sorted_by_key(|(is_ours, _)| *is_ours).map(|(_, path)| path).collect())
    }

    /// cufo's modules, the user's files, and the runtime's entry points.
    fn units<'u>(&'u self, entry_points: &'u GeneratedFile) -> Vec<Unit<'u>> {
        let ours = self.translation.modules.len();
        let modules = self.translation.modules.iter().enumerate();
        let mut units = modules.map(|(at, file)| Unit { file, is_ours: true, needs: (0..at).collect() }).collect_vec();
        for (file, uses) in self.translation.host.iter().zip(&self.translation.host_uses) {
            let reached = uses.iter().flat_map(|used| units[ours + used].needs.iter().copied().chain([ours + used]));
            units.push(Unit { file, is_ours: false, needs: reached.chain(0..ours).collect() });
        }
        units.push(Unit { file: entry_points, is_ours: true, needs: BTreeSet::new() });
        units
    }

    async fn compile_unit(
        &self,
        index: usize,
        unit: &Unit<'_>,
        needs: Vec<Compiled>,
        key: Key,
    ) -> Result<Compiled, Stop> {
        let (folder, file) = (self.folder(&format!("host-{index}"))?, unit.file);
        let key = key.with(&file.name).with(&file.text).with_all(needs.iter().map(|need| &need.modules));
        let slot = self.worker.cache.slot(self.tenant, key).await;
        let kept = slot.get().await;
        self.record
            .looked_up(|it| if unit.is_ours { &mut it.module_cache } else { &mut it.host_cache }, kept.is_some());
        let (is_built, log) = match kept {
            Some(entry) => entry.unpack(&folder).map(|()| (true, entry.text("log")))?,
            None => {
                fs::write(folder.join(&file.name), &file.text)?;
                let mut gfortran = self.tool(Tool::At(self.worker.toolchain.gfortran()?), &folder, &folder)?;
                let searched = needs.iter().map(|need| &need.folder).chain(self.libraries.include_folders());
                gfortran.args(self.options.gfortran_flags()).args(searched.flat_map(|path| [Path::new("-I"), path]));
                gfortran.args(["-c", &file.name, "-o", &object_name(file)]);
                let run = run_tool(gfortran).await.context("cannot start gfortran")?;
                if run.status.success() {
                    let (folder, object, log) = (folder.clone(), object_name(file), run.log.clone());
                    let is_made = move |name: &str| name == object || is_module(name);
                    slot.put(move |room| Ok(Entry::of_folder(&folder, room, is_made)?.with("log", log))).await;
                }
                (run.status.success(), run.log)
            }
        };
        let mut modules = String::new();
        for path in modules_in(&folder) {
            modules += &format!("{:?} {}\n", path.file_name(), fingerprint(fs::File::open(&path)?)?.digest);
        }
        Ok(Compiled { folder, is_built, log, modules })
    }
}
