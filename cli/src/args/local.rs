//! The options for building and running on this machine, as a client without a service or as a worker.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use cufo_worker::{cache::Cache, sandbox::Isolation};

use super::operating::size;
use crate::show;

#[derive(Args)]
pub struct LocalArgs {
    /// Run programs on this machine with all your rights, where bubblewrap cannot work
    #[arg(long)]
    pub no_sandbox: bool,
    #[command(flatten)]
    pub cache: CacheArgs,
}

impl LocalArgs {
    pub fn isolation(&self) -> Isolation {
        if self.no_sandbox { Isolation::None } else { Isolation::Bubblewrap }
    }
}

#[derive(Args)]
pub struct CacheArgs {
    /// Where this machine keeps what it has built. The default is ~/.cache/cufo, or for `cufo up` DIR/cache
    #[arg(long, env = "CUFO_CACHE_DIR", value_name = "DIR")]
    pub cache_dir: Option<PathBuf>,
    /// The most that it keeps there; 0 for nothing
    #[arg(long, env = "CUFO_MAX_CACHE", default_value = "2GiB", value_name = "SIZE", value_parser = size)]
    pub max_cache: u64,
}

impl CacheArgs {
    /// Only a folder that the user named must be usable.
    pub fn open(&self) -> Result<Cache> {
        let open = |folder: &PathBuf| {
            Cache::open(folder, self.max_cache).with_context(|| format!("cannot keep a cache in {}", folder.display()))
        };
        if let Some(folder) = &self.cache_dir {
            return open(folder);
        }
        let usual = dirs::cache_dir().context("this user has no home folder").and_then(|it| open(&it.join("cufo")));
        Ok(usual.unwrap_or_else(|error| {
            show::say(&format!("{error:#}; `--cache-dir` names another place, and `--max-cache 0` does without"));
            Cache::none()
        }))
    }
}
