//! What a client and a worker both work out from a job's files and flags. It starts no process, and builds on any system.

pub mod foreign;
pub mod libraries;
mod program;
pub mod site;
mod translate;
pub mod wire;

use std::io::{self, Read};

use cufo_proto::v1::StoredFile;
pub use program::Program;
use sha2::{Digest, Sha256};
pub use translate::{check, compile, on_compiler_stack};

/// The digest and the size of all that `contents` gives.
pub fn fingerprint(mut contents: impl Read) -> io::Result<StoredFile> {
    let (mut hasher, mut size_bytes, mut buffer) = (Sha256::new(), 0, vec![0; 64 << 10]);
    while let count @ 1.. = contents.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
        size_bytes += count as u64;
    }
    Ok(StoredFile { digest: hex::encode(hasher.finalize()), size_bytes })
}
