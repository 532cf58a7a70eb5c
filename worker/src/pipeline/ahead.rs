//! Builds a job that is still queued, into the cache.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, anyhow};
use cufo_compiler::{Options, translate};
use cufo_proto::v1::JobSpec;
use cufo_sources::Program;
use prost::Message;
use tokio::sync::mpsc;

use super::{Loaded, Record, Stop, Task};
use crate::{
    Worker,
    process::{Footprint, run_tool},
    sandbox::Tool,
    toolchain::{order, serve_as_tool},
};

/// The first argument of a `cufo` that is to try the translator on a spec. The second leads to the spec's path.
pub const SUBCOMMAND: &str = "__translate";

/// Such a build gets one part in this many of a job's memory and disk.
const SHARE: u64 = 8;

pub fn main(orders: &Path) -> ! {
    serve_as_tool("the translator", orders, |path: PathBuf| {
        let spec = JobSpec::decode(&*fs::read(path)?)?;
        let mut options = Options::parse(&spec.flags)?;
        options.sanitize = spec.sanitize;
        let Program { sources, includes, .. } = Program::of(&spec, &options);
        Ok(translate(&sources, &includes, &options).translation.is_some())
    })
}

impl Worker {
    /// The spec's sources have their contents. Whatever goes wrong is left for the job itself to meet.
    pub(crate) async fn build_ahead(&self, tenant: &str, spec: &JobSpec) -> Result<()> {
        let (folder, footprint) = (self.new_folder()?, Arc::new(Footprint::in_background()));
        let (folders, record) = (&folder.folders, Record::new(mpsc::channel(1).0, None));
        footprint.add_folder(&folders.top);
        let build = async {
            // A source that brings the translator down must not take this process along, and with it another's job.
            let (top, path) = (&folders.top, folders.top.join("spec.pb"));
            fs::write(&path, spec.encode_to_vec())?;
            let trial = order(self.tool(Tool::Cufo, top, top, &[])?, SUBCOMMAND, &path, top)?;
            if !run_tool(trial).await?.status.success() {
                return Err(Stop::CompileError);
            }
            let task = Task::new(self, tenant, spec, &record).await?;
            if !task.is_self_contained() {
                return Err(Stop::Aborted("the cache would not keep it".into()));
            }
            task.build(folders, &Loaded::default(), |_| {}).await
        };
        let watchdog = async { Some(self.limits?.share(SHARE).watch(footprint.clone()).await) };
        tokio::select! {
            built = footprint.clone().scope(build) => built.map(drop).map_err(|stop| match stop {
                Stop::CompileError => anyhow!("it does not compile"),
                Stop::Aborted(reason) => anyhow!(reason),
            }),
            Some(excess) = watchdog => Err(anyhow!(excess)),
        }
    }
}
