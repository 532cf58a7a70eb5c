//! Which service a command uses, and with what token: from the options, the environment, a project or a saved login.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use cufo_proto::{Access, Secret};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::args::ServerArgs;

pub const TOKEN_VARIABLE: &str = "CUFO_TOKEN";

#[derive(Serialize, Deserialize)]
struct Login {
    server: String,
    token: String,
    /// In PEM.
    authority: Option<String>,
    /// The logins to other servers, which are used only where something names them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier: Vec<Login>,
}

impl Login {
    fn is_for(&self, url: &str) -> bool {
        url.trim_end_matches('/') == self.server.trim_end_matches('/')
    }
}

pub fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The file appears whole, and only this user can read it.
pub fn write_private(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let folder = path.parent().unwrap_or(Path::new("."));
        crate::platform::make_private_folder(folder)?;
        let mut draft = NamedTempFile::new_in(folder)?;
        draft.write_all(text.as_bytes())?;
        io::Result::Ok(draft.persist(path)?)
    };
    write().map(drop).with_context(|| format!("cannot write {}", path.display()))
}

pub fn login_file() -> Option<PathBuf> {
    Some(dirs::config_dir()?.join("cufo/login.json"))
}

pub fn save_login(Access { url, token, authority }: Access) -> Result<PathBuf> {
    let path = login_file().context("this user has no home folder")?;
    let earlier = saved_logins().unwrap_or_default().into_iter().filter(|login| !login.is_for(&url)).collect();
    let login = Login { server: url, token: token.context("there is no token")?.reveal().into(), authority, earlier };
    write_private(&path, &serde_json::to_string_pretty(&login)?).map(|()| path)
}

/// The latest first.
fn saved_logins() -> Result<Vec<Login>> {
    let Some(path) = login_file().filter(|path| path.exists()) else { return Ok(Vec::new()) };
    // The parser's message could quote the token.
    let damaged = |_| anyhow!("{} is damaged; `cufo login` or `cufo logout` replaces it", path.display());
    let mut latest: Login = serde_json::from_str(&read(&path)?).map_err(damaged)?;
    let earlier = std::mem::take(&mut latest.earlier);
    Ok([latest].into_iter().chain(earlier).collect())
}

impl ServerArgs {
    /// Nothing if jobs are to run on this machine.
    pub fn access(&self) -> Result<Option<Access>> {
        if self.local || self.server.as_deref() == Some("") {
            return Ok(None);
        }
        let mut logins = saved_logins()?.into_iter();
        // Anyone may have written a project, and its sources can include any file of the user's. So it only chooses
        // among the servers that the user has logged in to, and a token from elsewhere may be meant for another.
        if let (None, Some((url, file))) = (&self.server, &self.of_project) {
            let Login { server, token, authority, .. } = logins.find(|login| login.is_for(url)).with_context(|| {
                format!(
                    "{file} names the server {url:?}; if you trust it, `cufo login` there, or give --server or --local"
                )
            })?;
            return Ok(Some(Access { url: server, token: Some(Secret::new(&token)), authority }));
        }
        // A saved token goes to no other server.
        let saved = logins.find(|login| self.server.as_ref().is_none_or(|url| login.is_for(url)));
        let Some(url) = self.server.as_ref().or(saved.as_ref().map(|login| &login.server)) else { return Ok(None) };
        let given = self.given(url)?;
        Ok(Some(Access {
            token: given.token.or(saved.as_ref().map(|login| Secret::new(&login.token))),
            authority: given.authority.or(saved.and_then(|login| login.authority)),
            ..given
        }))
    }

    /// Apart from those of logins.
    pub fn has_token(&self) -> bool {
        self.token_file.is_some() || env::var_os(TOKEN_VARIABLE).is_some_and(|text| !text.is_empty())
    }

    pub fn required(&self) -> Result<Access> {
        self.access()?.context("this command needs a service: use `cufo login`, give --server URL or set CUFO_SERVER")
    }

    /// By the options and the environment alone.
    pub fn given(&self, url: &str) -> Result<Access> {
        let in_file = self.token_file.as_deref().map(read).transpose()?;
        if let (Some(path), Some("")) = (&self.token_file, in_file.as_deref().map(str::trim)) {
            anyhow::bail!("{} has no token in it", path.display());
        }
        let token = in_file.or(env::var(TOKEN_VARIABLE).ok().filter(|text| !text.is_empty()));
        let authority = self.ca_cert.as_deref().map(read).transpose()?;
        Ok(Access { url: url.into(), token: token.as_deref().map(Secret::new), authority })
    }
}
