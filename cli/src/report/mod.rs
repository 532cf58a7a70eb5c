//! The file that `--report` writes.

mod assembly;
mod listing;
mod page;
mod timeline;

use std::{fs::File, io::Write, path::Path};

use anyhow::{Result, ensure};
use cufo_proto::v1::JobResult;

use crate::json::Json;

pub fn is_page(path: &Path) -> bool {
    path.extension().is_some_and(|suffix| suffix == "html")
}

pub fn check_name(path: &Path) -> Result<()> {
    let is_json = path.extension().is_some_and(|suffix| suffix == "json");
    ensure!(is_json || is_page(path), "a report's name must end in .json or .html, and {} does not", path.display());
    Ok(())
}

/// `fill` writes the result's artifact of that index to a file.
pub async fn make(path: &Path, result: &JobResult, fill: &impl AsyncFn(usize, &File) -> Result<()>) -> Result<Vec<u8>> {
    if is_page(path) {
        return Ok(page::make(result, fill).await?.into_bytes());
    }
    let mut json = serde_json::to_vec_pretty(&Json::of(result)?)?;
    writeln!(json)?;
    Ok(json)
}
