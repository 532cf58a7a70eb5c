//! How clients and workers reach a service.

use std::{error::Error, time::Duration};

use tonic::{
    Code, Status,
    transport::{Channel, Endpoint},
};

const PATIENCE: Duration = Duration::from_secs(5);

/// A channel that connects on first use, notices a silent peer, and connects again after a break.
pub fn connect_to(url: &str) -> Result<Channel, String> {
    let malformed = || format!("`{url}` is not a server's URL, such as http://HOST:PORT");
    let endpoint = Endpoint::from_shared(url.to_owned()).map_err(|_| malformed())?;
    match endpoint.uri().scheme_str() {
        Some("http") => {}
        Some("https") => return Err(format!("cannot connect to {url}: TLS is not supported yet")),
        _ => return Err(malformed()),
    }
    Ok(endpoint
        .connect_timeout(PATIENCE)
        .http2_keep_alive_interval(PATIENCE)
        .keep_alive_timeout(2 * PATIENCE)
        .connect_lazy())
}

/// Whether a call that failed this way may succeed when repeated.
pub fn is_transient(status: &Status) -> bool {
    // A status has a source only if tonic made it from a broken connection, whatever code it then chose.
    status.code() == Code::Unavailable || status.source().is_some()
}
