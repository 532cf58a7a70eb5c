//! Saves what `--keep` and `--report` ask for, and the evidence of a bug in cufo.

use std::{
    ffi::OsStr,
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use cufo_compiler::Code;
use cufo_proto::v1::{ArtifactKind, Diagnostic, JobResult, Outcome};
use tempfile::TempDir;

use crate::{args::ResultArgs, report, show};

impl ResultArgs {
    /// Refuses before the job what could not be saved after it.
    pub fn prepare(&self) -> Result<()> {
        if let Some(folder) = &self.keep {
            fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
            tempfile::tempfile_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
        }
        if let Some(path) = &self.report {
            report::check_name(path)?;
            let folder = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
            tempfile::tempfile_in(folder).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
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
            Some(folder) => folder.clone(),
            None if shows_our_bug(result) => {
                let folder = TempDir::with_prefix("cufo-bug-").context("cannot save the generated files")?.keep();
                show::say(&format!("the generated files are in {}", folder.display()));
                folder
            }
            None => return Ok(()),
        };
        let sources: Vec<_> = sources.iter().filter_map(|name| fs::canonicalize(name).ok()).collect();
        for (index, artifact) in result.artifacts.iter().enumerate().filter(|(_, artifact)| is_kept(artifact.kind())) {
            let is_plain = Path::new(&artifact.name).file_name() == Some(OsStr::new(&artifact.name));
            ensure!(is_plain, "the artifact's name {:?} would lead out of its folder", artifact.name);
            let path = folder.join(&artifact.name);
            let is_source = fs::canonicalize(&path).is_ok_and(|path| sources.contains(&path));
            ensure!(!is_source, "an artifact would replace the source {}; keep them in another folder", path.display());

            let cannot_write = || format!("cannot write {}", path.display());
            let file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(&folder);
            let file = file.with_context(cannot_write)?;
            fill(index, file.as_file()).await.with_context(cannot_write)?;
            file.persist(&path).with_context(cannot_write)?;
        }
        Ok(())
    }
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
