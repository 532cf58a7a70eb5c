//! The tokens that `cufo up` makes for its own user and its workers.

use std::path::{Path, PathBuf};

use anyhow::Result;
use cufo_proto::{
    Secret,
    v1::{CreateTokenRequest, Role},
};
use cufo_service::Database;

use crate::{access, show};

/// Gives the file that holds it, and the token. That of the last start stays, unless it has been revoked.
pub async fn own(database: &Database, dir: &Path, role: Role) -> Result<(PathBuf, Secret)> {
    let path = dir.join("tokens").join(show::words(role.as_str_name(), "ROLE_"));
    if let Ok(kept) = access::read(&path).map(|text| Secret::new(&text))
        && database.find_token(&kept).await?.is_some_and(|token| token.revoke_time.is_none())
    {
        return Ok((path, kept));
    }
    let request = CreateTokenRequest {
        tenant: "default".into(),
        role: role.into(),
        label: "cufo up".into(),
        lifetime_seconds: None,
    };
    let secret = database.create_token(request).await?.secret;
    access::write_private(&path, &secret)?;
    Ok((path, Secret::new(&secret)))
}
