//! The requests to stop that a process can get.

use std::io;

use cufo_worker::agent::Stops;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Ctrl-C.
pub const INTERRUPT: &[SignalKind] = &[SignalKind::interrupt()];
/// SIGHUP is not among them: catching it would undo `nohup`.
pub const INTERRUPT_OR_TERMINATE: &[SignalKind] = &[SignalKind::interrupt(), SignalKind::terminate()];

/// A token that the first of these signals cancels. A second Ctrl-C ends the process at once.
pub fn token_for(kinds: &[SignalKind]) -> io::Result<CancellationToken> {
    let token = CancellationToken::new();
    for &kind in kinds {
        let (mut arrivals, token) = (signal(kind)?, token.clone());
        tokio::spawn(async move {
            arrivals.recv().await;
            token.cancel();
            if kind == SignalKind::interrupt() {
                arrivals.recv().await;
                std::process::exit(128 + kind.as_raw_value());
            }
        });
    }
    Ok(token)
}

/// The first SIGTERM asks for a drain. A second one, Ctrl-C or SIGQUIT asks for a stop at once.
pub fn stops() -> io::Result<Stops> {
    let stops = Stops::new(token_for(&[SignalKind::interrupt(), SignalKind::quit()])?);
    let (mut arrivals, both) = (signal(SignalKind::terminate())?, stops.clone());
    tokio::spawn(async move {
        for stop in [both.drain, both.now] {
            arrivals.recv().await;
            stop.cancel();
        }
    });
    Ok(stops)
}
