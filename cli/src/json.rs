//! The API's messages as JSON, for `--json` and `--report`.

use std::{
    io::{self, Write},
    sync::LazyLock,
};

use anyhow::{Context, Result};
use clap::Args;
use cufo_proto::DESCRIPTORS;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};
use serde::{Serialize, Serializer};

static API: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(DESCRIPTORS).expect("the build made the descriptors"));

pub fn descriptor<M: Message>() -> Result<MessageDescriptor> {
    // The Rust type has the message's name.
    let name = std::any::type_name::<M>().rsplit("::").next().unwrap_or_default();
    API.get_message_by_name(&format!("cufo.v1.{name}")).with_context(|| format!("the API has no {name}"))
}

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON in place of a table
    #[arg(long)]
    pub json: bool,
}

/// Proto3 JSON, with zeros present and counts as numbers, so that scripts need no special cases.
pub struct Json(DynamicMessage);

impl Json {
    pub fn of<M: Message>(value: &M) -> Result<Self> {
        let mut message = DynamicMessage::new(descriptor::<M>()?);
        message.transcode_from(value)?;
        Ok(Self(message))
    }

    pub fn list(values: &[impl Message]) -> Result<Vec<Self>> {
        values.iter().map(Self::of).collect()
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let options = SerializeOptions::new().skip_default_fields(false).stringify_64_bit_integers(false);
        self.0.serialize_with_options(serializer, &options)
    }
}

/// Gives the exit status.
pub fn print(value: &impl Serialize) -> Result<u8> {
    writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)?;
    Ok(0)
}
