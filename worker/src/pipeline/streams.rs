//! Reads the output of a running program.

use std::time::Duration;

use cufo_proto::v1::{Output, Stream, event::Kind};
use futures_util::{StreamExt, TryStreamExt, stream::select};
use tokio::net::unix::pipe::Receiver;
use tokio_util::{io::ReaderStream, sync::CancellationToken};

use super::Record;

/// Without a sandbox, a process that escaped its group can keep a pipe open for ever.
const LINGER: Duration = Duration::from_secs(1);

pub struct Streams<'a> {
    record: &'a Record,
    max_bytes: u64,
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

    /// Sends output on as soon as it is written. Nothing is read until what came before has been sent, from either pipe,
    /// so a program that waits for a pipe to empty keeps its order.
    pub async fn forward(&self, stdout: Receiver, stderr: Receiver) {
        let chunks =
            |pipe, stream: Stream| ReaderStream::with_capacity(pipe, 64 << 10).map_ok(move |data| (stream, data));
        let mut both = select(chunks(stdout, Stream::StandardOutput), chunks(stderr, Stream::StandardError));
        let mut room = self.max_bytes;
        while let Some(Some(Ok((stream, data)))) = self.unless_abandoned(both.next()).await {
            let allowed = room.min(data.len() as u64);
            room -= allowed;
            self.record
                .send(Kind::Output(Output { stream: stream.into(), data: data.slice(..allowed as usize) }))
                .await;
            if allowed < data.len() as u64 {
                return self.overflowed.cancel();
            }
        }
    }
}
