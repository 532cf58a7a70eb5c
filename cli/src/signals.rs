//! The requests to stop that a process can get.

use std::io;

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
