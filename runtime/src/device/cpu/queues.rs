//! The CPU device's streams and events. Work runs at once, or joins the capture that its stream is in.
//!
//! What a GPU refuses during a capture is refused here too, with the same status.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::Cpu;
use super::attributes::PRIORITIES;
use crate::device::{DISABLE_TIMING, Event, HostCall, LEGACY_STREAM, NON_BLOCKING, PER_THREAD_STREAM, Stream, Streams};
use crate::error::{Error, Result};

/// Like a GPU's, a handle does not fit in 32 bits.
const FIRST_HANDLE: usize = 1 << 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NodeKind {
    Kernel,
    Copy,
    Fill,
    Host,
}

#[derive(Clone)]
pub struct Node {
    pub kind: NodeKind,
    pub run: Arc<dyn Fn() -> Result<()> + Send + Sync>,
}

/// A stream's or an event's place in a capture.
#[derive(Clone)]
pub struct Position {
    pub capture: usize,
    /// By stream: how many of its nodes come before.
    pub follows: BTreeMap<Stream, usize>,
}

/// A capture under way. The order in which its nodes came is one that their dependencies allow.
pub struct Recording {
    pub device: usize,
    pub origin: Stream,
    pub nodes: Vec<Node>,
    pub invalidated: bool,
}

#[derive(Clone)]
enum Mark {
    Never,
    At(Instant),
    Captured(Position),
}

#[derive(Default)]
pub struct Queues {
    handles: usize,
    /// Each one's flags and priority.
    streams: BTreeMap<Stream, (u32, i32)>,
    /// Each one's flags, and when it was last recorded.
    events: BTreeMap<Event, (u32, Mark)>,
    pub captured: BTreeMap<Stream, Position>,
    pub recordings: BTreeMap<usize, Recording>,
    /// Graphs and executables alike.
    pub graphs: BTreeMap<usize, Arc<[Node]>>,
    /// By device. As on a GPU, a kernel's fault fails all later work and waits.
    faults: BTreeMap<usize, Error>,
}

/// The one name of a stream that has several, or that is another on each thread.
pub fn identity(stream: Stream) -> Stream {
    thread_local!(static OWN: u8 = const { 0 });
    match stream {
        LEGACY_STREAM => 0,
        PER_THREAD_STREAM => OWN.with(|own| std::ptr::from_ref(own) as usize),
        _ => stream,
    }
}

impl Queues {
    pub fn new_handle(&mut self) -> usize {
        self.handles += 1;
        FIRST_HANDLE + self.handles
    }

    /// Ends a capture's chances for a call that it cannot take.
    fn spoil<T>(&mut self, capture: usize, error: Error) -> Result<T> {
        self.recordings.entry(capture).and_modify(|recording| recording.invalidated = true);
        Err(error)
    }

    pub fn note_failure(&mut self, device: usize, error: Error) {
        self.faults.extend(error.is_kernel_fault().then_some((device, error)));
    }

    fn usable(&self, device: usize) -> Result<()> {
        self.faults.get(&device).map_or(Ok(()), |&fault| Err(fault))
    }

    pub fn synchronize(&mut self, device: usize) -> Result<()> {
        self.usable(device)?;
        match self.recordings.iter().find(|(_, recording)| recording.device == device) {
            Some((&capture, _)) => self.spoil(capture, Error::CAPTURE_UNSUPPORTED),
            None => Ok(()),
        }
    }

    /// Where in a capture new work of a stream would go, if it can have any.
    fn position(&mut self, device: usize, stream: Stream) -> Result<Option<&mut Position>> {
        self.usable(device)?;
        // The default stream waits for every blocking one.
        let blocks = |(other, position): &(&Stream, &Position)| {
            self.recordings[&position.capture].device == device
                && self.streams.get(other).is_none_or(|(flags, _)| flags & NON_BLOCKING == 0)
        };
        if stream == 0
            && let Some((_, position)) = self.captured.iter().find(blocks)
        {
            return self.spoil(position.capture, Error::CAPTURE_IMPLICIT);
        }
        match self.captured.get_mut(&stream) {
            Some(position) if self.recordings[&position.capture].invalidated => Err(Error::CAPTURE_INVALIDATED),
            position => Ok(position),
        }
    }

    /// For a call that no graph can hold.
    pub fn outside_capture(&mut self, device: usize, stream: Stream) -> Result<()> {
        match self.position(device, identity(stream))? {
            Some(&mut Position { capture, .. }) => self.spoil(capture, Error::CAPTURE_UNSUPPORTED),
            None => Ok(()),
        }
    }

    fn event(&mut self, event: Event) -> Result<&mut (u32, Mark)> {
        self.events.get_mut(&event).ok_or(Error::INVALID_HANDLE)
    }
}

impl Cpu {
    /// Whether the stream is outside any capture.
    pub(super) fn runs_at_once(&self, stream: Stream) -> Result<bool> {
        Ok(self.queues.lock().position(self.ordinal, identity(stream))?.is_none())
    }

    pub(super) fn submit(
        &self,
        stream: Stream,
        kind: NodeKind,
        run: impl Fn() -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let (mut queues, stream) = (self.queues.lock(), identity(stream));
        let Some(position) = queues.position(self.ordinal, stream)? else {
            drop(queues);
            return run();
        };
        *position.follows.entry(stream).or_default() += 1;
        let capture = position.capture;
        queues
            .recordings
            .entry(capture)
            .and_modify(|recording| recording.nodes.push(Node { kind, run: Arc::new(run) }));
        Ok(())
    }
}

impl Streams for Cpu {
    fn may_be_handle(&self, _number: usize) -> bool {
        false
    }

    fn priorities(&self) -> Result<[i32; 2]> {
        Ok(PRIORITIES)
    }

    fn create_stream(&self, flags: u32, priority: i32) -> Result<Stream> {
        let mut queues = self.queues.lock();
        let stream = queues.new_handle();
        queues.streams.insert(stream, (flags, priority.clamp(PRIORITIES[1], PRIORITIES[0])));
        Ok(stream)
    }

    fn destroy_stream(&self, stream: Stream) -> Result<()> {
        let mut queues = self.queues.lock();
        queues.streams.remove(&stream);
        let own = queues.recordings.iter().find(|(_, recording)| recording.origin == stream).map(|(&number, _)| number);
        drop(own.and_then(|capture| queues.close(capture)));
        Ok(())
    }

    fn describe_stream(&self, stream: Stream) -> Result<(u32, i32)> {
        Ok(self.queues.lock().streams.get(&stream).copied().unwrap_or_default())
    }

    fn finish_stream(&self, stream: Stream, _block: bool) -> Result<()> {
        self.queues.lock().outside_capture(self.ordinal, stream)
    }

    fn wait_for_event(&self, stream: Stream, event: Event) -> Result<()> {
        let (mut queues, stream) = (self.queues.lock(), identity(stream));
        let mark = queues.event(event)?.1.clone();
        let capture = queues.position(self.ordinal, stream)?.map(|position| position.capture);
        match (mark, capture) {
            (Mark::Never, _) | (Mark::At(_), None) => Ok(()),
            (Mark::At(_), Some(capture)) => queues.spoil(capture, Error::CAPTURE_ISOLATION),
            (Mark::Captured(mark), _) if !queues.recordings.contains_key(&mark.capture) => Err(Error::INVALID_VALUE),
            (Mark::Captured(mark), None) if stream == 0 => queues.spoil(mark.capture, Error::CAPTURE_IMPLICIT),
            (Mark::Captured(mark), Some(capture)) if capture != mark.capture => {
                queues.spoil(capture, Error::CAPTURE_MERGE)
            }
            (Mark::Captured(mark), _) => {
                let follows = &mut queues.captured.entry(stream).or_insert_with(|| mark.clone()).follows;
                for (other, nodes) in mark.follows {
                    follows.entry(other).and_modify(|known| *known = nodes.max(*known)).or_insert(nodes);
                }
                Ok(())
            }
        }
    }

    fn call(&self, stream: Stream, call: HostCall) -> Result<()> {
        self.submit(stream, NodeKind::Host, move || {
            call();
            Ok(())
        })
    }

    fn create_event(&self, flags: u32) -> Result<Event> {
        let mut queues = self.queues.lock();
        let event = queues.new_handle();
        queues.events.insert(event, (flags, Mark::Never));
        Ok(event)
    }

    fn destroy_event(&self, event: Event) -> Result<()> {
        self.queues.lock().events.remove(&event);
        Ok(())
    }

    fn record_event(&self, event: Event, stream: Stream) -> Result<()> {
        let mut queues = self.queues.lock();
        let position = queues.position(self.ordinal, identity(stream))?.cloned();
        queues.event(event)?.1 = position.map_or_else(|| Mark::At(Instant::now()), Mark::Captured);
        Ok(())
    }

    fn finish_event(&self, event: Event, _block: bool) -> Result<()> {
        let mut queues = self.queues.lock();
        match queues.event(event)?.1 {
            Mark::Captured(Position { capture, .. }) => queues.spoil(capture, Error::CAPTURED_EVENT),
            _ => Ok(()),
        }
    }

    fn elapsed(&self, start: Event, end: Event) -> Result<f64> {
        let mut queues = self.queues.lock();
        let mut time = |event| match *queues.event(event)? {
            (flags, Mark::At(time)) if flags & DISABLE_TIMING == 0 => Ok(time),
            _ => Err(Error::INVALID_HANDLE),
        };
        let (start, end) = (time(start)?, time(end)?);
        Ok((end - start).as_secs_f64() - (start - end).as_secs_f64())
    }
}
