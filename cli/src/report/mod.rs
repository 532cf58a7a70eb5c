//! The file that `--report` writes.

mod assembly;
mod listing;
mod page;
mod timeline;

use std::{fs::File, io::Write, path::Path};

use anyhow::{Context, Result, ensure};
use cufo_proto::{DESCRIPTORS, v1::JobResult};
use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};
use serde::{Serialize, Serializer};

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

/// The result as proto3 JSON, with zeros present and counts as numbers, so that scripts need no special cases.
struct Json(DynamicMessage);

impl Json {
    fn of(result: &JobResult) -> Result<Self> {
        let descriptor = DescriptorPool::decode(DESCRIPTORS)?.get_message_by_name("cufo.v1.JobResult");
        let mut message = DynamicMessage::new(descriptor.context("the API has no JobResult")?);
        message.transcode_from(result)?;
        Ok(Self(message))
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let options = SerializeOptions::new().skip_default_fields(false).stringify_64_bit_integers(false);
        self.0.serialize_with_options(serializer, &options)
    }
}
