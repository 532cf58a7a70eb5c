//! Reads the output of a running program, and the signal that ended it.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use cufo_proto::v1::{Output, Stream, event::Kind};
use tokio::{io::AsyncReadExt, net::unix::pipe::Receiver, task::coop::unconstrained};
use tokio_util::sync::CancellationToken;

use super::Record;

/// Without a sandbox, a process that escaped its group can keep a pipe open for ever.
const LINGER: Duration = Duration::from_secs(1);

pub struct Streams<'a> {
    record: &'a Record,
    max_bytes: u64,
    written_bytes: AtomicU64,
    /// Cancelled once the program has written more than it may.
    pub overflowed: CancellationToken,
    /// To be cancelled once the program has ended.
    pub ended: CancellationToken,
}

impl<'a> Streams<'a> {
    pub fn new(record: &'a Record, max_bytes: Option<u64>) -> Self {
        Self {
            record,
            max_bytes: max_bytes.unwrap_or(u64::MAX),
            written_bytes: AtomicU64::new(0),
            overflowed: CancellationToken::new(),
            ended: CancellationToken::new(),
        }
    }

    pub async fn unless_abandoned<T>(&self, read: impl Future<Output = T>) -> Option<T> {
        let abandoned = async {
            self.ended.cancelled().await;
            tokio::time::sleep(LINGER).await;
        };
        tokio::select! {
            biased;
            read = read => Some(read),
            () = abandoned => None,
        }
    }

    /// Sends output on as soon as it is written.
    pub async fn forward(&self, mut pipe: Receiver, stream: Stream) {
        let mut buffer = vec![0; 64 << 10];
        while let Some(Ok(count @ 1..)) = self.unless_abandoned(pipe.read(&mut buffer)).await {
            let before = self.written_bytes.fetch_add(count as u64, Ordering::Relaxed);
            let allowed = self.max_bytes.saturating_sub(before).min(count as u64) as usize;
            let data = buffer[..allowed].to_vec().into();
            // Yielding before it has its place in the queue would let later output of the other stream pass it.
            unconstrained(self.record.send(Kind::Output(Output { stream: stream.into(), data }))).await;
            if allowed < count {
                return self.overflowed.cancel();
            }
        }
    }

    pub async fn read_signal(&self, pipe: Receiver) -> Option<i32> {
        let mut text = String::new();
        self.unless_abandoned(pipe.take(2).read_to_string(&mut text)).await;
        text.parse().ok()
    }
}
