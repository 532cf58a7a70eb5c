//! Reads the runtime's reports into the job's record. The program can write anything to their pipe too.

use std::{
    collections::BTreeMap,
    os::fd::AsFd,
    time::{Duration, Instant},
};

use cufo_compiler::{Code, Diagnostic, Manifest, Severity};
use cufo_proto::v1::{ArtifactKind, event::Kind};
use cufo_runtime::report::{Activity, Caller, GRACE, MOST_LINE_BYTES, Report, Total};
use futures_util::StreamExt;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use prost::Message;
use tokio::net::unix::pipe::Receiver;
use tokio_util::codec::{Decoder, FramedRead, LinesCodec};

use super::{Record, streams::Streams, timeline::Timeline};
use crate::wire;

/// Twice the pace of the runtime. A program that forges timings cannot make more events than this.
const TIMINGS_GAP: Duration = Duration::from_millis(50);
/// For all totals together, so that the result fits in a message.
const MAX_TOTALS_BYTES: usize = 1 << 20;
/// The most that a total's numbers add to its texts.
const NUMBERS_BYTES: usize = 108;

/// Dropping it gives the record the last totals and the timeline, so they are there however the job ends.
pub struct Reports<'a> {
    record: &'a Record,
    manifest: &'a Manifest,
    lines: FramedRead<Receiver, LinesCodec>,
    /// Whether the program began or why it could not, if the runtime has said either.
    pub start: Option<Result<(), String>>,
    totals: BTreeMap<(Caller, Activity), Total>,
    totals_bytes: usize,
    has_new_totals: bool,
    timeline: Option<Timeline>,
}

impl<'a> Reports<'a> {
    pub fn new(pipe: Receiver, record: &'a Record, manifest: &'a Manifest, wants_timeline: bool) -> Self {
        Self {
            record,
            manifest,
            lines: FramedRead::new(pipe, LinesCodec::new_with_max_length(MOST_LINE_BYTES)),
            start: None,
            totals: BTreeMap::new(),
            totals_bytes: 0,
            has_new_totals: false,
            timeline: wants_timeline.then(Timeline::default),
        }
    }

    pub async fn read(&mut self, streams: &Streams<'_>) {
        let mut next_timings = tokio::time::Instant::now();
        loop {
            let line = tokio::select! {
                biased;
                () = tokio::time::sleep_until(next_timings), if self.has_new_totals => {
                    self.record.send(self.timings()).await;
                    next_timings = tokio::time::Instant::now() + TIMINGS_GAP;
                    continue;
                }
                line = streams.unless_abandoned(self.lines.next()) => line,
            };
            let Some(Some(Ok(line))) = line else { break };
            if let Some(event) = self.take(&line) {
                self.record.send(event).await;
            }
        }
        if self.has_new_totals {
            self.record.send(self.timings()).await;
        }
        // After a line that is too long, nothing more is believed; but the program must not block or die of it.
        streams.unless_abandoned(tokio::io::copy(self.lines.get_mut(), &mut tokio::io::sink())).await;
    }

    /// Reads on until the pipe ends or the grace is over, and blocks meanwhile: it is for a future that is being dropped.
    pub fn read_rest(&mut self) {
        let (deadline, mut codec) = (Instant::now() + GRACE, self.lines.decoder().clone());
        let (mut unread, mut chunk) = (self.lines.read_buffer_mut().split(), vec![0; 64 << 10]);
        loop {
            match codec.decode(&mut unread) {
                Ok(Some(line)) => self.take(&line).into_iter().for_each(|event| self.record.send_now(event)),
                Ok(None) => {
                    let (pipe, left) = (self.lines.get_ref().as_fd(), deadline.checked_duration_since(Instant::now()));
                    let Some(left) = left.and_then(|left| PollTimeout::try_from(left).ok()) else { return };
                    let read = poll(&mut [PollFd::new(pipe, PollFlags::POLLIN)], left)
                        .and_then(|_| nix::unistd::read(pipe, &mut chunk));
                    match read {
                        Ok(count @ 1..) => unread.extend_from_slice(&chunk[..count]),
                        Err(nix::Error::EINTR) => {}
                        _ => return,
                    }
                }
                Err(_) => return,
            }
        }
    }

    /// Gives the event that a line calls for at once.
    fn take(&mut self, line: &str) -> Option<Kind> {
        // A program that is killed leaves half a line.
        match serde_json::from_str(line).ok()? {
            Report::Started(device) if self.start.is_none() => {
                self.start = Some(Ok(()));
                let device = wire::device(device);
                self.record.update(|result| result.device = Some(device.clone()));
                return Some(Kind::ProgramStarted(device));
            }
            Report::Started(_) => {}
            Report::Failed(reason) => self.start = Some(Err(reason)),
            Report::Diagnostic(diagnostic) => return self.record.admit(diagnostic),
            Report::Totals(totals) => return self.add(totals),
            Report::Spans(spans) => self.timeline.as_mut()?.add(spans, self.manifest),
        }
        None
    }

    /// Gives a note when the first total does not fit.
    fn add(&mut self, totals: Vec<Total>) -> Option<Kind> {
        let was_full = self.totals_bytes > MAX_TOTALS_BYTES;
        for total in totals {
            let key = (total.caller, total.activity);
            if !self.totals.contains_key(&key) {
                let Some(described) = wire::activity(total.activity, self.manifest) else { continue };
                self.totals_bytes = self.totals_bytes.saturating_add(described.encoded_len() + NUMBERS_BYTES);
                if self.totals_bytes > MAX_TOTALS_BYTES {
                    continue;
                }
            }
            self.totals.insert(key, total);
            self.has_new_totals = true;
        }
        if was_full || self.totals_bytes <= MAX_TOTALS_BYTES {
            return None;
        }
        let note = format!("the times cover only the first {} pairs of a statement and a thread", self.totals.len());
        self.record.admit(Diagnostic::new(Severity::Note, Code::Runtime, note))
    }

    /// Puts the totals so far in the result, and gives their event.
    fn timings(&mut self) -> Kind {
        self.has_new_totals = false;
        // Work that a device refused was counted, and then taken back.
        let totals: Vec<_> = self.totals.values().filter(|total| total.count > 0).collect();
        Kind::Timings(self.record.time(&totals, self.manifest))
    }
}

impl Drop for Reports<'_> {
    fn drop(&mut self) {
        if self.has_new_totals {
            self.record.send_now(self.timings());
        }
        if let Some(timeline) = &self.timeline {
            self.record.keep("timeline.pb".into(), ArtifactKind::Timeline, 0, timeline.encode());
        }
    }
}
