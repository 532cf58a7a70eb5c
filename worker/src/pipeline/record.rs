//! Sends a job's events, and gathers from them the result that ends it.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use cufo_compiler::{Code, Diagnostic, Manifest, Severity, Translation};
use cufo_proto::{
    Bytes,
    v1::{
        self, Artifact, ArtifactKind, CacheUse, Event, JobResult, JobSpec, Kernel, Stage, StageTime, StoredFile,
        event::Kind,
    },
};
use cufo_runtime::report::{Activity, Total};
use prost::Message;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tracing::Instrument;

use crate::wire;

/// For all of a job's diagnostics together, so that its result fits in a message.
const MAX_DIAGNOSTIC_BYTES: usize = 1 << 20;

pub struct Record {
    events: mpsc::Sender<Event>,
    /// Gets each artifact as it is kept, with its digest.
    made: Option<mpsc::UnboundedSender<(String, Bytes)>>,
    gathered: Mutex<Gathered>,
}

/// How many diagnostics and artifacts a record had at some time.
pub struct Mark(usize, usize);

#[derive(Default)]
struct Gathered {
    result: JobResult,
    artifacts: Vec<Bytes>,
    diagnostic_bytes: usize,
}

impl Record {
    pub fn new(events: mpsc::Sender<Event>, made: Option<mpsc::UnboundedSender<(String, Bytes)>>) -> Self {
        Self { events, made, gathered: Mutex::default() }
    }

    fn gathered(&self) -> MutexGuard<'_, Gathered> {
        self.gathered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn update(&self, change: impl FnOnce(&mut JobResult)) {
        change(&mut self.gathered().result);
    }

    pub fn looked_up(&self, cache: impl FnOnce(&mut JobResult) -> &mut Option<CacheUse>, is_hit: bool) {
        self.update(|result| {
            let used = cache(result).get_or_insert_default();
            *(if is_hit { &mut used.hits } else { &mut used.misses }) += 1;
        });
    }

    pub fn mark(&self) -> Mark {
        let gathered = self.gathered();
        Mark(gathered.result.diagnostics.len(), gathered.artifacts.len())
    }

    /// What a build has added since the mark, with the contents of its artifacts.
    pub fn built_since(&self, Mark(diagnostics, artifacts): Mark) -> (JobResult, Vec<Bytes>) {
        let Gathered { result, artifacts: contents, .. } = &*self.gathered();
        let built = JobResult {
            diagnostics: result.diagnostics[diagnostics..].into(),
            artifacts: result.artifacts[artifacts..].into(),
            kernels: result.kernels.clone(),
            toolkit: result.toolkit.clone(),
            targets: result.targets.clone(),
            ..JobResult::default()
        };
        (built, contents[artifacts..].into())
    }

    /// Adds what [`Self::built_since`] gave for an earlier job.
    pub async fn replay(&self, built: JobResult, contents: impl Fn(usize) -> Bytes) {
        let JobResult { diagnostics, artifacts, kernels, toolkit, targets, .. } = built;
        self.update(|result| (result.kernels, result.toolkit, result.targets) = (kernels, toolkit, targets));
        artifacts.into_iter().enumerate().for_each(|(at, artifact)| self.add(artifact, contents(at)));
        for diagnostic in diagnostics {
            let admitted = self.gathered().admit(diagnostic);
            if let Some(diagnostic) = admitted {
                self.send(Kind::Diagnostic(diagnostic)).await;
            }
        }
    }

    pub async fn send(&self, kind: Kind) {
        // A receiver that has gone is about to drop the job too.
        self.events.send(kind.into()).await.ok();
    }

    /// For when nothing can be awaited any more. If the channel is full, only the result tells of it.
    pub fn send_now(&self, kind: Kind) {
        self.events.try_send(kind.into()).ok();
    }

    /// Does `work` as a stage: with its events, its span and its time.
    pub async fn stage<T>(&self, stage: Stage, work: impl Future<Output = T>) -> T {
        self.send(Kind::StageStarted(stage.into())).await;
        let name = stage.as_str_name().trim_start_matches("STAGE_").to_lowercase();
        let began = Instant::now();
        let outcome = work.instrument(tracing::info_span!("stage", otel.name = name)).await;
        let time = StageTime { stage: stage.into(), seconds: began.elapsed().as_secs_f64() };
        self.update(|result| result.stages.push(time));
        self.send(Kind::StageFinished(time)).await;
        outcome
    }

    /// Tells whether any of them is an error.
    pub async fn diagnose(&self, diagnostics: impl IntoIterator<Item = Diagnostic>) -> bool {
        let mut has_error = false;
        for diagnostic in diagnostics {
            has_error |= diagnostic.severity == Severity::Error;
            if let Some(event) = self.admit(diagnostic) {
                self.send(event).await;
            }
        }
        has_error
    }

    /// Puts a diagnostic in the result, and gives the event to send for it.
    pub fn admit(&self, diagnostic: Diagnostic) -> Option<Kind> {
        self.gathered().admit(wire::diagnostic(diagnostic)).map(Kind::Diagnostic)
    }

    pub fn keep(&self, name: String, kind: ArtifactKind, target: u32, contents: impl Into<Bytes>) {
        let contents = contents.into();
        let file = StoredFile { digest: hex::encode(Sha256::digest(&contents)), size_bytes: contents.len() as u64 };
        self.add(Artifact { name, kind: kind.into(), target, file: Some(file) }, contents);
    }

    fn add(&self, artifact: Artifact, contents: Bytes) {
        if let Some((made, file)) = self.made.as_ref().zip(artifact.file.as_ref()) {
            made.send((file.digest.clone(), contents.clone())).ok();
        }
        let mut gathered = self.gathered();
        gathered.result.artifacts.push(artifact);
        gathered.artifacts.push(contents);
    }

    pub fn keep_sources(&self, spec: &JobSpec) {
        let sources = v1::Sources { files: spec.sources.iter().chain(&spec.includes).cloned().collect() };
        self.keep("sources.pb".into(), ArtifactKind::Sources, 0, sources.encode_to_vec());
    }

    /// Keeps the generated sources, and lists the kernels in the manifest's order.
    pub fn keep_translation(&self, translation: &Translation) {
        let device = [(&translation.cuda, ArtifactKind::Cuda), (&translation.header, ArtifactKind::CudaHeader)];
        let host = translation.host.iter().map(|file| (file, ArtifactKind::HostFortran));
        for (file, kind) in device.into_iter().chain(host) {
            self.keep(file.name.clone(), kind, 0, file.text.clone());
        }
        let kernels = translation.manifest.kernels.iter().map(|kernel| Kernel {
            name: kernel.name.clone(),
            location: Some(wire::place(&kernel.location)),
            ..Kernel::default()
        });
        self.update(|result| result.kernels = kernels.collect());
    }

    /// Puts the program's latest totals in the result, and gives them in the API's form.
    pub fn time(&self, totals: &[&Total], manifest: &Manifest) -> v1::Timings {
        let sites = wire::timings(totals, manifest);
        self.update(|result| {
            result.timings = Some(sites.clone());
            for (index, kernel) in result.kernels.iter_mut().enumerate() {
                let own = || {
                    totals.iter().filter(|it| matches!(it.activity, Activity::Kernel { kernel, .. } if kernel == index))
                };
                let timed = || own().map(|total| &total.times).filter(|times| times.count > 0);
                kernel.launches = own().map(|total| total.count).fold(0, u64::saturating_add);
                kernel.general_launches = own().map(|total| total.general).fold(0, u64::saturating_add);
                kernel.total_seconds = wire::seconds(timed().map(|it| it.whole_ns()).fold(0, u64::saturating_add));
                kernel.estimated_launches = timed().map(|times| times.estimated).fold(0, u64::saturating_add);
                kernel.min_seconds = wire::seconds(timed().map(|times| times.min_ns).min().unwrap_or(0));
                kernel.max_seconds = wire::seconds(timed().map(|times| times.max_ns).max().unwrap_or(0));
            }
        });
        sites
    }

    /// Gives the whole result, and the contents of its artifacts.
    pub fn finish(self, JobResult { outcome, exit_status, message, .. }: JobResult) -> (JobResult, Vec<Bytes>) {
        let Gathered { result, artifacts, .. } = std::mem::take(&mut *self.gathered());
        (JobResult { outcome, exit_status, message: wire::clip(message), ..result }, artifacts)
    }
}

impl Gathered {
    /// What to show for a diagnostic: itself, a note in place of the first that is too many, then nothing.
    fn admit(&mut self, mut diagnostic: v1::Diagnostic) -> Option<v1::Diagnostic> {
        if self.diagnostic_bytes > MAX_DIAGNOSTIC_BYTES {
            return None;
        }
        self.diagnostic_bytes += diagnostic.encoded_len();
        if self.diagnostic_bytes > MAX_DIAGNOSTIC_BYTES {
            let note =
                Diagnostic::new(Severity::Note, Code::Input, "there are too many messages; the rest are left out");
            diagnostic = wire::diagnostic(note);
        }
        self.result.diagnostics.push(diagnostic.clone());
        Some(diagnostic)
    }
}
