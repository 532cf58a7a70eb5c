//! What a build of the client alone answers when it is asked to work on this machine.

use std::path::Path;

use anyhow::{Result, anyhow};
use cufo_proto::v1::{Capabilities, DeviceKind};
use cufo_sources::site::Site;

use crate::{
    args::{LocalArgs, ResultArgs},
    ci::suite::{self, Place},
    commands::{
        compare::{Bench, OnServer},
        offers::Check,
    },
    output::Destination,
    request::{Request, variants::Variants},
};

fn refuse<T>() -> Result<T> {
    Err(anyhow!("this cufo is only a client, and needs a service: `cufo login URL`, --server or CUFO_SERVER names one"))
}

pub async fn execute(_: Option<&Path>, _: Request, _: &ResultArgs, _: Destination, _: &LocalArgs) -> Result<u8> {
    refuse()
}

pub fn capabilities(_: Site) -> Result<Capabilities> {
    refuse()
}

pub async fn bench(_: Option<&Path>, _: Variants, _: &LocalArgs) -> Result<impl Bench> {
    refuse::<OnServer>()
}

pub async fn test_place(_: Option<&Path>, _: DeviceKind, _: &LocalArgs) -> Result<impl Place> {
    refuse::<suite::OnServer>()
}

pub async fn checks(_: Site, is_local: bool) -> Vec<Check> {
    is_local.then(|| ("server", true, refuse())).into_iter().collect()
}
