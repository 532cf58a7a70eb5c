//! The options for building and running on this machine, as a client without a service or as a worker.

use std::path::PathBuf;

use clap::Args;

use super::size;

#[derive(Args)]
pub struct LocalArgs {
    /// Run programs on this machine with all your rights, where bubblewrap cannot work
    #[arg(long)]
    pub no_sandbox: bool,
    #[command(flatten)]
    pub cache: CacheArgs,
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
