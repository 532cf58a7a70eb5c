//! A job's build as a whole: what it asks for, and how it comes from the cache or from the compilers.

use std::{io, path::PathBuf, time::Duration};

use anyhow::Context;
use cufo_compiler::{Manifest, Options, translate};
use cufo_proto::v1::{Action, JobResult, JobSpec, Stage};
use cufo_sources::{Program, compile, on_compiler_stack};
use itertools::Itertools;
use prost::Message;

use super::{Build, Loaded, Plan, Record, Stop, edited, record::Mark};
use crate::{
    Worker,
    cache::{Entry, Key},
    libraries::{self, Selection},
    sandbox::{Folders, Grants, standby::Setup},
};

/// Apart from the job's own limit, which counts only the run.
const BUILD_LIMIT: Duration = Duration::from_secs(1800);

/// All that is settled before anything is compiled.
pub struct Task<'a> {
    pub worker: &'a Worker,
    pub tenant: &'a str,
    pub spec: &'a JobSpec,
    pub options: Options,
    pub program: Program,
    pub plan: Plan,
    pub libraries: Selection<'a>,
    pub record: &'a Record,
}

impl<'a> Task<'a> {
    pub async fn new(worker: &'a Worker, tenant: &'a str, spec: &'a JobSpec, record: &'a Record) -> Result<Self, Stop> {
        spec.validate().map_err(Stop::Aborted)?;
        let mut options = Options::parse(&spec.flags).map_err(|error| Stop::Aborted(error.to_string()))?;
        options.sanitize = spec.sanitize;
        record.keep_sources(spec);
        let (copy, given) = (spec.clone(), options.clone());
        let program = on_compiler_stack(move || Program::of(&copy, &given)).await?;
        let (plan, warnings) =
            Plan::make(spec, &options, program.needs_nvcc(), &worker.toolchain).map_err(Stop::Aborted)?;
        record.diagnose(warnings).await;
        options.targets = plan.real_targets();
        let libraries = Selection::new(&options, &worker.toolchain.site, &worker.toolchain.system_libraries);
        libraries.extend(&mut options);
        Ok(Self { worker, tenant, spec, options, program, plan, libraries, record })
    }

    /// Fills the program's folder. `translated` is called if there is compiling to do, before that begins.
    pub async fn build(
        &self,
        folders: &Folders,
        loaded: &Loaded,
        translated: impl Fn(&Manifest),
    ) -> Result<Manifest, Stop> {
        let build = async {
            if !self.is_self_contained() {
                return self.compile(folders, loaded, translated).await;
            }
            let slot = self.worker.cache.slot(self.tenant, self.key()).await;
            let kept = slot.get().await;
            self.record.looked_up(|result| &mut result.build_cache, kept.is_some());
            if let Some(entry) = kept {
                return self.restore(&entry, folders, loaded).await;
            }
            let mark = self.record.mark();
            let manifest = self.compile(folders, loaded, translated).await?;
            slot.put(self.save(mark, &manifest, folders, loaded)).await;
            Ok(manifest)
        };
        let too_long = |_| Stop::Aborted(format!("the build took more than {} s", BUILD_LIMIT.as_secs()));
        tokio::time::timeout(BUILD_LIMIT, build).await.map_err(too_long)?
    }

    async fn compile(
        &self,
        folders: &Folders,
        loaded: &Loaded,
        translated: impl Fn(&Manifest),
    ) -> Result<Manifest, Stop> {
        let Self { program, options, libraries, record, .. } = self;
        let translate = async {
            let outcome = compile(translate, program, options, libraries).await?;
            record.diagnose(outcome.diagnostics).await;
            outcome.translation.ok_or(Stop::CompileError)
        };
        let mut translation = record.stage(Stage::Translate, translate).await?;
        let edited = match &program.edited_cuda {
            Some(file) => Some(edited::adopt(file, &mut translation, options, record).await?),
            None => None,
        };
        record.keep_translation(&translation);
        translated(&translation.manifest);
        Build { task: self, translation: &translation, edited: edited.as_ref(), folders, loaded }.all().await?;
        for kernel in &mut translation.manifest.kernels {
            kernel.most_threads.take_if(|_| edited.is_some());
            loaded.describe(kernel, self.plan.main_target);
        }
        Ok(translation.manifest)
    }

    pub fn wants_sass(&self) -> bool {
        self.spec.disassemble || self.options.wanted.cubin
    }

    /// Whether all that it reads is in the spec or belongs to a compiler. C and edited CUDA can include any file that their
    /// compiler can see, and a site's library can change at any time.
    pub fn is_self_contained(&self) -> bool {
        self.program.units.is_empty() && self.program.edited_cuda.is_none() && self.libraries.from_site.is_empty()
    }

    fn key(&self) -> Key {
        let Self { spec, plan, worker: Worker { toolchain, .. }, .. } = self;
        // Every other field counts, so one that is added later cannot be forgotten.
        let to_build = JobSpec { run: None, worker_ids: Vec::new(), priority: 0, ..JobSpec::clone(spec) };
        let settled = (spec.device(), &plan.targets, plan.main_target, plan.image, plan.native_target);
        let key = Key::new("build").with(to_build.encode_to_vec()).with(format!("{settled:?}"));
        let toolkits = plan.toolkit.iter().chain(toolchain.toolkits.iter().filter(|_| self.wants_sass()));
        let key = key.with_all(toolkits.map(|toolkit| toolkit.stamp()));
        let key = key.with_all(self.libraries.flags.iter().map(|flag| flag.as_os_str().as_encoded_bytes()));
        key.with(toolchain.gfortran_stamp()).with(toolchain.gxx_stamp())
    }

    fn save(
        &self,
        mark: Mark,
        manifest: &Manifest,
        folders: &Folders,
        loaded: &Loaded,
    ) -> impl FnOnce(u64) -> io::Result<Entry> + use<> {
        let ((result, artifacts), folder) = (self.record.built_since(mark), folders.program.clone());
        let facts = serde_json::to_vec(&(manifest, loaded.demands()));
        move |room| {
            let entry = Entry::of_folder(&folder, room, |_| true)?.with("result", result.encode_to_vec());
            let artifacts = artifacts.into_iter().enumerate();
            Ok(artifacts
                .fold(entry.with("facts", facts?), |entry, (at, contents)| entry.with(&at.to_string(), contents)))
        }
    }

    async fn restore(&self, entry: &Entry, folders: &Folders, loaded: &Loaded) -> Result<Manifest, Stop> {
        let unreadable = "cannot read a build that this same executable put in the cache";
        let (manifest, demands) = serde_json::from_slice(&entry.part("facts")).context(unreadable)?;
        let result = JobResult::decode(entry.part("result")).context(unreadable)?;
        if self.spec.action() == Action::Run {
            entry.unpack(&folders.program)?;
        }
        loaded.set_demands(demands);
        self.record.replay(result, |at| entry.part(&at.to_string())).await;
        Ok(manifest)
    }

    /// The files of those of NVIDIA's libraries that the program may call, as far as this worker has them.
    pub fn nvidia_libraries(&self, manifest: &Manifest) -> Vec<PathBuf> {
        let named = manifest.libraries.iter().chain(&self.libraries.nvidia).copied();
        // The manifest does not know what C calls.
        let in_c = libraries::mentioned(self.program.files().filter(|_| !self.program.units.is_empty()));
        let file = |library| self.worker.toolchain.nvidia_library(library, self.plan.toolkit.as_ref());
        named.chain(in_c).unique().filter_map(file).collect()
    }

    /// The runner that the program needs.
    pub fn setup(&self, manifest: &Manifest) -> Setup {
        let is_on_gpu = self.plan.image.is_some();
        let grants = Grants {
            gpus: if is_on_gpu { self.spec.device_count() } else { 0 },
            nvidia_libraries: if is_on_gpu { self.nvidia_libraries(manifest) } else { Vec::new() },
            library_folders: self.libraries.from_site.iter().flat_map(|library| library.folders.clone()).collect(),
        };
        let mut variables = self.spec.run.iter().flat_map(|run| run.environment.keys());
        let steers_driver = variables.any(|name| ["CUDA_", "NVIDIA_", "__NV"].iter().any(|it| name.starts_with(it)));
        Setup { grants, opens_gpu: is_on_gpu && !steers_driver }
    }
}
