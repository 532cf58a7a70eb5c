//! Reads the pipes of a running program. It can write anything to any of them.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use cufo_compiler::Manifest;
use cufo_proto::v1::{Output, Stream, event::Kind};
use cufo_runtime::report::Report;
use futures_util::StreamExt;
use tokio::{io::AsyncReadExt, net::unix::pipe::Receiver};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    sync::CancellationToken,
};

use super::Record;
use crate::wire;

const MAX_REPORT_BYTES: usize = 1 << 20;
/// Twice the pace of the runtime. A program that forges timings cannot make more events than this.
const TIMINGS_GAP: Duration = Duration::from_millis(50);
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

    async fn unless_abandoned<T>(&self, read: impl Future<Output = T>) -> Option<T> {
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
            self.record.send(Kind::Output(Output { stream: stream.into(), data })).await;
            if allowed < count {
                return self.overflowed.cancel();
            }
        }
    }

    /// Tells whether the program began or why it could not, if the runtime said either.
    pub async fn read_reports(&self, pipe: Receiver, manifest: &Manifest) -> Option<Result<(), String>> {
        let mut lines = FramedRead::new(pipe, LinesCodec::new_with_max_length(MAX_REPORT_BYTES));
        let mut start = None;
        let mut held_timings = None;
        let mut next_timings = tokio::time::Instant::now();
        loop {
            let line = tokio::select! {
                biased;
                () = tokio::time::sleep_until(next_timings), if held_timings.is_some() => {
                    self.record.time(&held_timings.take()?, manifest).await;
                    next_timings = tokio::time::Instant::now() + TIMINGS_GAP;
                    continue;
                }
                line = self.unless_abandoned(lines.next()) => line,
            };
            let Some(Some(Ok(line))) = line else { break };
            match serde_json::from_str(&line) {
                Ok(Report::Started(device)) if start.is_none() => {
                    start = Some(Ok(()));
                    let device = wire::device(device);
                    self.record.update(|result| result.device = Some(device.clone()));
                    self.record.send(Kind::ProgramStarted(device)).await;
                }
                Ok(Report::Failed(reason)) => start = Some(Err(reason)),
                Ok(Report::Diagnostic(diagnostic)) => drop(self.record.diagnose([diagnostic]).await),
                Ok(Report::Timings(timings)) => held_timings = Some(timings),
                // A program that is killed leaves half a line.
                Ok(Report::Started(_)) | Err(_) => {}
            }
        }
        if let Some(timings) = held_timings {
            self.record.time(&timings, manifest).await;
        }
        // After a line that is too long, nothing more is believed; but the program must not block or die of it.
        self.unless_abandoned(tokio::io::copy(&mut lines.into_inner(), &mut tokio::io::sink())).await;
        start
    }

    pub async fn read_signal(&self, pipe: Receiver) -> Option<i32> {
        let mut text = String::new();
        self.unless_abandoned(pipe.take(2).read_to_string(&mut text)).await;
        text.parse().ok()
    }
}
