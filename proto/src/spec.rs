//! What makes a job's spec well formed.

use std::time::Duration;

use itertools::Itertools;

use crate::{
    paths,
    v1::{Action, DeviceKind, File, JobSpec, RunOptions, file::Body},
};

const MAX_DEVICES: u32 = 64;
const MAX_NAME_BYTES: usize = 4096;
/// A job's needs are the key of its queue, which must fit in an index.
const MAX_NEEDED: usize = 64;
const MAX_NEEDED_BYTES: usize = 1024;
pub const MAX_PRIORITY: i32 = 100;
pub const MAX_WORKER_IDS: usize = 16;
const MAX_WORKER_ID_BYTES: usize = 64;

impl JobSpec {
    /// Says what is wrong with the spec, whichever worker might get it.
    pub fn validate(&self) -> Result<(), String> {
        if self.action() == Action::Unspecified {
            return Err("the job must say whether to build or to run".into());
        }
        if self.sources.is_empty() {
            return Err("the job has no source files".into());
        }
        if !(-MAX_PRIORITY..=MAX_PRIORITY).contains(&self.priority) {
            return Err(format!("a priority is from -{MAX_PRIORITY} to {MAX_PRIORITY}"));
        }
        let names = || self.sources.iter().map(|source| &source.name);
        if names().any(|name| name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('\0')) {
            return Err(format!("a source's name must have 1 to {MAX_NAME_BYTES} bytes, none of them zero"));
        }
        if let Some(name) = names().duplicates().next() {
            return Err(format!("the source {name} is given twice"));
        }
        let needed = || self.libraries.iter().chain(self.run.iter().flat_map(|run| &run.site_data));
        if needed().count() > MAX_NEEDED
            || needed().map(String::len).sum::<usize>() > MAX_NEEDED_BYTES
            || needed().any(|name| name.contains(char::is_control))
        {
            return Err(format!(
                "a job can need {MAX_NEEDED} libraries and folders, named in {MAX_NEEDED_BYTES} printable bytes"
            ));
        }
        let is_id = |id: &String| {
            (1..=MAX_WORKER_ID_BYTES).contains(&id.len()) && id.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-')
        };
        if self.worker_ids.len() > MAX_WORKER_IDS || !self.worker_ids.iter().all(is_id) {
            return Err(format!(
                "a job can name {MAX_WORKER_IDS} workers, by ids of 1 to {MAX_WORKER_ID_BYTES} letters, digits and `-`"
            ));
        }
        self.run.as_ref().map_or(Ok(()), RunOptions::validate)
    }

    /// What the program runs on: unspecified for a build.
    pub fn device(&self) -> DeviceKind {
        match (self.action(), self.run.as_ref().map(RunOptions::device)) {
            (Action::Run, Some(DeviceKind::Cpu)) => DeviceKind::Cpu,
            (Action::Run, _) => DeviceKind::Gpu,
            _ => DeviceKind::Unspecified,
        }
    }

    pub fn device_count(&self) -> usize {
        self.run.as_ref().map_or(1, |run| run.device_count.max(1) as usize)
    }

    pub fn time_limit_seconds(&self) -> Option<f64> {
        self.run.as_ref()?.time_limit_seconds
    }

    pub fn streams_input(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.streams_input)
    }

    /// The digests of the files that travel outside the spec.
    pub fn digests(&self) -> impl Iterator<Item = &str> {
        let input = self.run.iter().flat_map(|run| run.standard_input.iter().chain(&run.data));
        self.sources.iter().chain(&self.includes).chain(&self.edited_cuda).chain(input).filter_map(|file| {
            match &file.body {
                Some(Body::Digest(digest)) => Some(digest.as_str()),
                _ => None,
            }
        })
    }

    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut File> {
        let input = self.run.iter_mut().flat_map(|run| run.standard_input.iter_mut().chain(&mut run.data));
        self.sources.iter_mut().chain(&mut self.includes).chain(&mut self.edited_cuda).chain(input)
    }
}

impl RunOptions {
    /// Whether the environment asks for what `--time` prints.
    pub fn asks_for_times(&self) -> bool {
        let values = ["PGI_ACC_TIME", "NVCOMPILER_ACC_TIME"].into_iter().filter_map(|name| self.environment.get(name));
        values.map(|value| value.trim()).any(|value| !matches!(value, "" | "0"))
    }

    fn validate(&self) -> Result<(), String> {
        if DeviceKind::try_from(self.device).is_err() {
            return Err(format!("{} is not a known kind of device", self.device));
        }
        if self.streams_input && self.standard_input.is_some() {
            return Err("standard input cannot be both given and streamed".into());
        }
        if self.device_count > MAX_DEVICES {
            return Err(format!("a job can have at most {MAX_DEVICES} devices"));
        }
        if self.time_limit_seconds.is_some_and(|limit| limit <= 0.0 || Duration::try_from_secs_f64(limit).is_err()) {
            return Err("the time limit must be a positive number of seconds".into());
        }
        if let Some(name) = self.environment.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return Err(format!("{name:?} cannot be the name of an environment variable"));
        }
        if self.arguments.iter().chain(self.environment.values()).any(|text| text.contains('\0')) {
            return Err("an argument or an environment variable holds a zero byte".into());
        }
        let files = self.data.iter().map(|file| file.name.as_str()).collect_vec();
        paths::check_data(&files, &self.data_folders.iter().map(String::as_str).collect_vec())
    }
}
