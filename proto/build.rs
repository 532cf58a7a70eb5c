//! Generates the API's Rust code. protox stands in for `protoc`, so a build needs only cargo.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=cufo");
    let descriptors = protox::compile(["cufo/v1/admin.proto", "cufo/v1/jobs.proto", "cufo/v1/workers.proto"], ["."])?;
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), descriptors.encode_to_vec())?;
    tonic_prost_build::configure()
        .bytes(".")
        .btree_map(".")
        .boxed(".cufo.v1.Event.kind.finished")
        .skip_debug([".cufo.v1.Lease", ".cufo.v1.LeaseJobRequest", ".cufo.v1.CreateTokenResponse"])
        .compile_fds(descriptors)?;
    Ok(())
}
