//! The requests to stop that a process can get.

use std::io;

use futures_util::{StreamExt, stream};
use tokio_util::sync::CancellationToken;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// Ctrl-C.
    Interrupt,
    Terminate,
    #[cfg(feature = "host")]
    Quit,
}

pub const INTERRUPT: &[Stop] = &[Stop::Interrupt];
/// SIGHUP is not among them: catching it would undo `nohup`.
pub const INTERRUPT_OR_TERMINATE: &[Stop] = &[Stop::Interrupt, Stop::Terminate];

tokio::task_local! {
    static STAND_IN: CancellationToken;
}

/// For one of several jobs in a row: within `work`, this token stands for every signal.
pub async fn stopped_by<T>(token: CancellationToken, work: impl Future<Output = T>) -> T {
    STAND_IN.scope(token, work).await
}

/// A token that the first of these signals cancels. A second Ctrl-C ends the process at once.
pub fn token_for(kinds: &[Stop]) -> io::Result<CancellationToken> {
    if let Ok(token) = STAND_IN.try_with(Clone::clone) {
        return Ok(token);
    }
    let token = CancellationToken::new();
    for &kind in kinds {
        let (mut arrivals, token) = (arrivals(kind)?, token.clone());
        tokio::spawn(async move {
            arrivals.next().await;
            token.cancel();
            if kind == Stop::Interrupt {
                arrivals.next().await;
                std::process::exit(130);
            }
        });
    }
    Ok(token)
}

#[cfg(unix)]
fn arrivals(kind: Stop) -> io::Result<stream::BoxStream<'static, ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut signal = signal(match kind {
        Stop::Interrupt => SignalKind::interrupt(),
        Stop::Terminate => SignalKind::terminate(),
        #[cfg(feature = "host")]
        Stop::Quit => SignalKind::quit(),
    })?;
    Ok(stream::poll_fn(move |context| signal.poll_recv(context)).boxed())
}

#[cfg(windows)]
fn arrivals(kind: Stop) -> io::Result<stream::BoxStream<'static, ()>> {
    use tokio::signal::windows::{ctrl_break, ctrl_c};
    Ok(if kind == Stop::Interrupt {
        let mut signal = ctrl_c()?;
        stream::poll_fn(move |context| signal.poll_recv(context)).boxed()
    } else {
        let mut signal = ctrl_break()?;
        stream::poll_fn(move |context| signal.poll_recv(context)).boxed()
    })
}
