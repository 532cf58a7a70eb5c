//! Saves what `--keep`, `--report` and nvfortran's flags ask for, and the evidence of a bug in cufo.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use cufo_compiler::{Code, Wanted};
use cufo_proto::v1::{Artifact, ArtifactKind, Diagnostic, JobResult, Outcome};
use itertools::Itertools;
use tempfile::TempDir;

use crate::{args::ResultArgs, platform::folder_of, report, show};

impl ResultArgs {
    /// Refuses before the job what could not be saved after it.
    pub fn prepare(&self) -> Result<()> {
        if let Some(folder) = &self.keep {
            fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
        }
        if self.keep.is_some() || self.by_flags.cuda || self.by_flags.ptx || self.by_flags.cubin {
            let folder = self.flags_folder();
            tempfile::tempfile_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
        }
        if let Some(path) = &self.report {
            report::check_name(path)?;
            tempfile::tempfile_in(folder_of(path)).with_context(|| format!("cannot write {}", path.display()))?;
        }
        self.ci.prepare(self.report.as_deref())
    }

    /// `fill` writes the result's artifact of that index to a file. No artifact replaces one of the `sources`.
    pub async fn deliver(
        &self,
        result: &JobResult,
        sources: &[String],
        fill: impl AsyncFn(usize, &File) -> Result<()>,
    ) -> Result<()> {
        if self.by_flags.resources {
            show::resources(result);
        }
        if self.time {
            show::timings(result);
        }
        if let Some(path) = &self.report {
            fs::write(path, report::make(path, result, &fill).await?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let folder = match &self.keep {
            None if shows_our_bug(result) => {
                let folder = TempDir::with_prefix("cufo-bug-").context("cannot save the generated files")?.keep();
                show::say(&format!("the generated files are in {}", folder.display()));
                Some(folder)
            }
            folder => folder.clone(),
        };
        let sources: Vec<_> = sources.iter().filter_map(|name| fs::canonicalize(name).ok()).collect();
        let mut outcome = Ok(());
        for (index, artifact) in result.artifacts.iter().enumerate().filter(|(_, artifact)| is_kept(artifact.kind())) {
            let is_plain = Path::new(&artifact.name).file_name() == Some(OsStr::new(&artifact.name));
            ensure!(is_plain, "the artifact's name {:?} would lead out of its folder", artifact.name);
            let by_flags =
                self.name_by_flags(artifact, result.targets.len()).map(|name| self.flags_folder().join(name));
            for path in folder.iter().map(|folder| folder.join(&artifact.name)).chain(by_flags).dedup() {
                // One that cannot be saved does not cost the rest.
                outcome = outcome.and(save(&path, &sources, async |file| fill(index, file).await).await);
            }
        }
        outcome
    }

    /// Where the files go that nvfortran's flags ask for.
    fn flags_folder(&self) -> &Path {
        self.keep.as_deref().unwrap_or(Path::new("."))
    }

    /// What nvfortran calls an artifact, if the flags ask for it.
    fn name_by_flags(&self, artifact: &Artifact, targets: usize) -> Option<PathBuf> {
        let (Wanted { cuda, ptx, cubin, .. }, name) = (self.by_flags, Path::new(&artifact.name));
        // `NAME.sm_NN.ptx` needs its target only beside another.
        let of_target = if targets > 1 { name.into() } else { name.with_extension("") };
        match artifact.kind() {
            ArtifactKind::Cuda if cuda => Some(name.with_extension("gpu")),
            ArtifactKind::CudaHeader if cuda => Some(name.into()),
            ArtifactKind::Ptx if ptx => Some(of_target.with_extension("ptx")),
            ArtifactKind::Cubin if cubin => Some(of_target.with_extension("bin")),
            ArtifactKind::Sass if cubin => Some(name.into()),
            _ => None,
        }
    }
}

/// Writes a file whole or not at all.
async fn save(path: &Path, sources: &[PathBuf], fill: impl AsyncFnOnce(&File) -> Result<()>) -> Result<()> {
    let cannot_write = || format!("cannot write {}", path.display());
    let folder = path.parent().with_context(cannot_write)?;
    let file = crate::platform::draft_in(folder);
    let file = file.with_context(cannot_write)?;
    fill(file.as_file()).await.with_context(cannot_write)?;

    let advice = "keep them in another folder";
    if fs::canonicalize(path).is_ok_and(|path| sources.contains(&path)) {
        // The file of `--use-cuda` comes back as it went.
        let is_same = fs::read(path).ok() == Some(fs::read(file.path()).with_context(cannot_write)?);
        ensure!(is_same, "an artifact would replace the source {}; {advice}", path.display());
        return Ok(());
    }
    // Programs have data files of such names.
    let is_data = path.extension().is_some_and(|suffix| suffix == "bin") && path.exists() && !is_cubin(path);
    ensure!(!is_data, "an artifact would replace {}, which is not a cubin; {advice}", path.display());
    file.persist(path).map(drop).with_context(cannot_write)
}

fn is_cubin(path: &Path) -> bool {
    const CUDA_MACHINE: [u8; 2] = 190u16.to_le_bytes();
    let mut start = [0; 20];
    let is_read = File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    is_read && start.starts_with(b"\x7fELF") && start.ends_with(&CUDA_MACHINE)
}

/// The other kinds are for the report's page.
pub fn is_kept(kind: ArtifactKind) -> bool {
    !matches!(kind, ArtifactKind::Sources | ArtifactKind::Timeline)
}

/// Whether a compiler refused what cufo generated, and the fault is or may be cufo's.
fn shows_our_bug(result: &JobResult) -> bool {
    let blames_us = |error: &Diagnostic| error.code == Code::Internal.as_str() || error.hint.contains("bug in cufo");
    result.outcome() == Outcome::CompileError
        && result.artifacts.iter().any(|artifact| is_kept(artifact.kind()))
        && result.diagnostics.iter().any(blames_us)
}
