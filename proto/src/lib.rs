//! The `cufo.v1` API: its generated code, and the rules that both ends of it must agree on.

mod connection;
mod needs;
pub mod paths;
mod pools;
mod result;
mod secrets;
mod spec;
pub mod trace;

pub use connection::{Access, Channel, is_transient, root_cause};
pub use needs::{Needs, list_targets};
pub use pools::{MAX_POOL_OFFERS, holds};
pub use prost::bytes::Bytes;
pub use result::ABORTED_STATUS;
pub use secrets::Secret;
pub use spec::{MAX_PRIORITY, MAX_WORKER_IDS};

pub mod v1 {
    #![allow(clippy::doc_lazy_continuation, clippy::doc_overindented_list_items)]
    tonic::include_proto!("cufo.v1");
}

/// The API as an encoded `FileDescriptorSet`, for reflection and JSON.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The most that one message carries of a file or of a program's output.
pub const CHUNK_BYTES: usize = 1 << 20;

/// How many files one call may ask after.
pub const MAX_DIGESTS: usize = 1000;

/// What cufo's own processes accept from each other. The result of a program with thousands of kernels can
/// pass gRPC's default.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// The variable in which a run of an array finds its index.
pub const ARRAY_INDEX: &str = "CUFO_ARRAY_INDEX";

/// `contents` in pieces that each fit a message.
pub fn chunks(contents: Bytes) -> impl Iterator<Item = Bytes> {
    (0..contents.len()).step_by(CHUNK_BYTES).map(move |at| contents.slice(at..contents.len().min(at + CHUNK_BYTES)))
}
