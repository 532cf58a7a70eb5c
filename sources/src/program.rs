//! A job's files, and what is known of them before any is compiled.

use cufo_compiler::{Options, SourceFile};
use cufo_proto::v1::JobSpec;

use crate::{foreign::Unit, wire};

pub struct Program {
    pub sources: Vec<SourceFile>,
    pub includes: Vec<SourceFile>,
    /// The user's own `-I` folders, which are labels like the files' names.
    pub include_dirs: Vec<String>,
    /// The sources that are not Fortran.
    pub units: Vec<Unit>,
    pub edited_cuda: Option<SourceFile>,
}

impl Program {
    /// Of a spec whose files have their contents.
    pub fn of(spec: &JobSpec, options: &Options) -> Self {
        let (mut sources, includes) = (wire::source_files(&spec.sources), wire::source_files(&spec.includes));
        let edited_cuda = wire::source_files(spec.edited_cuda.as_slice()).pop();
        // It may lie in a folder of sources.
        sources.retain(|source| !source.is_foreign() || edited_cuda.iter().all(|it| it.contents != source.contents));
        let units = Unit::all(&sources, &includes, options);
        Self { sources, includes, units, edited_cuda, include_dirs: options.include_dirs.clone() }
    }

    pub fn files(&self) -> impl Iterator<Item = &SourceFile> + Clone {
        self.sources.iter().chain(&self.includes)
    }

    pub fn needs_nvcc(&self) -> bool {
        self.units.iter().any(|unit| unit.cuda_host_code().is_some())
    }
}
