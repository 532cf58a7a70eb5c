//! `login` and `logout`.

use std::{
    fs,
    io::{self, IsTerminal},
};

use anyhow::{Context, Result, ensure};
use console::Term;
use cufo_proto::{Access, Secret};

use crate::{access, args::ServerArgs, remote::Remote, show};

/// Saves nothing until the service has accepted the token.
pub async fn login(url: &str, options: &ServerArgs) -> Result<u8> {
    let given = options.given(url)?;
    // A variable that is still set may be meant for another server.
    let token = if options.token_file.is_some() { given.token.clone() } else { Some(ask(url)?) };
    let access = Access { token, ..given };
    let token = Remote::new(&access)?.identity().await?;
    let (role, path) = (show::words(token.role().as_str_name(), "ROLE_"), access::save_login(access)?);
    show::say(&format!(
        "jobs now go to {url}, for the tenant {} as {role}; the token is in {}",
        token.tenant,
        path.display()
    ));
    Ok(0)
}

fn ask(url: &str) -> Result<Secret> {
    let mut line = String::new();
    if io::stdin().is_terminal() {
        Term::stderr().write_str(&format!("The token for {}: ", show::plain(url)))?;
        line = Term::stderr().read_secure_line()?;
    } else {
        io::stdin().read_line(&mut line).context("cannot read the token from standard input")?;
    }
    ensure!(!line.trim().is_empty(), "no token came on standard input");
    Ok(Secret::new(&line))
}

pub fn logout() -> Result<u8> {
    match access::login_file().filter(|path| path.exists()) {
        Some(path) => fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?,
        None => show::say("no login is saved"),
    }
    Ok(0)
}
