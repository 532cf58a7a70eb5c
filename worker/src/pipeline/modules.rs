//! Compiles cufo's own part of a program's host code once, and keeps it for later jobs.

use std::{
    collections::VecDeque,
    path::{Path, PathBuf},
    sync::Arc,
};

use cufo_compiler::GeneratedFile;
use cufo_proto::v1::ArtifactKind;
use cufo_runtime::support;
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::sync::Mutex;

use super::{Build, Stop, host::object_name};
use crate::folder::private_folder;

/// Some modules hold only what one program uses, so their number has no end.
const MOST_KEPT: usize = 256;

/// The folder of each compiled file, with the one that was used last at the back. Its key is a digest of the tenant,
/// the flags, the file, and all files before it, whose modules it may use.
#[derive(Default)]
pub struct ModuleCache(Mutex<VecDeque<(Vec<u8>, Arc<TempDir>)>>);

/// The runtime's entry points, then the modules that a program uses.
#[derive(Default)]
pub struct Compiled {
    folders: Vec<Arc<TempDir>>,
    pub objects: Vec<PathBuf>,
}

impl Compiled {
    /// Where the `.mod` files are.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().map(|folder| folder.path())
    }
}

impl Build<'_> {
    pub async fn modules(&self) -> Result<Compiled, Stop> {
        let mut cache = self.worker.modules.0.lock().await;
        let (mut compiled, mut digest) = (Compiled::default(), Sha256::new());
        digest.update(format!("{}\0{}", self.tenant, self.options.gfortran_flags().join(" ")));
        for file in [&support::entry_points()].into_iter().chain(&self.translation.modules) {
            ["\0", &file.name, "\0", &file.text].into_iter().for_each(|text| digest.update(text));
            let key = digest.clone().finalize().to_vec();
            let kept = cache.iter().position(|(own, _)| *own == key).and_then(|at| cache.remove(at));
            self.record.update(|result| {
                let used = result.module_cache.get_or_insert_default();
                *(if kept.is_some() { &mut used.hits } else { &mut used.misses }) += 1;
            });
            let folder = match kept {
                Some((_, folder)) => folder,
                None => Arc::new(self.compile_own(file, &compiled).await?),
            };
            cache.push_back((key, folder.clone()));
            if cache.len() > MOST_KEPT {
                cache.pop_front();
            }
            compiled.objects.push(folder.path().join(object_name(file)));
            compiled.folders.push(folder);
        }
        Ok(compiled)
    }

    async fn compile_own(&self, file: &GeneratedFile, earlier: &Compiled) -> Result<TempDir, Stop> {
        let folder = private_folder(self.worker.scratch.path(), "module-", self.worker.program_user())?;
        let run = self.compile(file, folder.path(), earlier.folders().collect()).await?;
        if !run.status.success() {
            self.record.keep(file.name.clone(), ArtifactKind::HostFortran, 0, file.text.clone());
            self.record.diagnose([self.our_bug(&format!("gfortran refused cufo's own {}", file.name), &run.log)]).await;
            return Err(Stop::CompileError);
        }
        Ok(folder)
    }
}
