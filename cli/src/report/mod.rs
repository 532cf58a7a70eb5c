//! The file that `--report` writes.

use std::{fs::File, io::Write, path::Path};

use anyhow::{Context, Result, ensure};
use cufo_proto::{DESCRIPTORS, v1::JobResult};
use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};

pub fn is_page(path: &Path) -> bool {
    path.extension().is_some_and(|suffix| suffix == "html")
}

pub fn check_name(path: &Path) -> Result<()> {
    let is_json = path.extension().is_some_and(|suffix| suffix == "json");
    ensure!(is_json, "a report's name must end in .json, and {} does not", path.display());
    Ok(())
}

/// `fill` writes the result's artifact of that index to a file.
pub async fn make(
    _path: &Path,
    result: &JobResult,
    _fill: &impl AsyncFn(usize, &File) -> Result<()>,
) -> Result<Vec<u8>> {
    json(result)
}

/// The result as proto3 JSON, with zeros present and counts as numbers, so that scripts need no special cases.
fn json(result: &JobResult) -> Result<Vec<u8>> {
    let descriptor = DescriptorPool::decode(DESCRIPTORS)?.get_message_by_name("cufo.v1.JobResult");
    let mut message = DynamicMessage::new(descriptor.context("the API has no JobResult")?);
    message.transcode_from(result)?;
    let mut json = Vec::new();
    let options = SerializeOptions::new().skip_default_fields(false).stringify_64_bit_integers(false);
    message.serialize_with_options(&mut serde_json::Serializer::pretty(&mut json), &options)?;
    writeln!(json)?;
    Ok(json)
}
