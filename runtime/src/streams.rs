//! Which stream work goes to, when the program names none.

use std::collections::{BTreeMap, HashMap};
use std::thread::ThreadId;

use crate::device::{Device, LEGACY_STREAM, PER_THREAD_STREAM, Stream};
use crate::error::{Error, Result};
use crate::state::{Runtime, runtime};

/// The streams that `cudaforSetDefaultStream` has named, by the program's numbers.
#[derive(Default)]
pub struct Defaults {
    /// By thread and device.
    threads: HashMap<(ThreadId, usize), i64>,
    /// By the start of an allocation.
    tied: BTreeMap<usize, i64>,
}

/// A stream with its device.
#[derive(Clone, Copy)]
pub struct Lane<'a> {
    /// The device's.
    pub index: usize,
    pub device: &'a dyn Device,
    pub stream: Stream,
}

impl Lane<'_> {
    pub fn finish(self) -> Result<()> {
        runtime().drained(self.index, Some(self.stream), || self.device.finish_stream(self.stream, true))
    }

    /// Unfinished work is `Error::NOT_READY`.
    pub fn query(self) -> Result<()> {
        runtime().drained(self.index, Some(self.stream), || self.device.finish_stream(self.stream, false))
    }
}

impl Runtime {
    /// The device of a stream, and its own handle for it.
    pub fn stream(&self, number: i64) -> Result<(usize, Stream)> {
        match number as usize {
            0 | LEGACY_STREAM => Ok((self.current_device(), 0)),
            PER_THREAD_STREAM => Ok((self.current_device(), PER_THREAD_STREAM)),
            _ => self.streams.get(number),
        }
    }

    pub fn lane(&self, number: i64) -> Result<Lane<'_>> {
        self.stream(number).map(|(device, stream)| self.lane_on(device, stream))
    }

    /// By the device's own handle.
    pub fn lane_on(&self, index: usize, stream: Stream) -> Lane<'_> {
        Lane { index, device: &*self.devices[index], stream }
    }

    /// Waits for all of a device's streams.
    pub fn synchronize(&self, index: usize) -> Result<()> {
        self.drained(index, None, || self.devices[index].synchronize())
    }

    pub fn destroy_stream(&self, number: i64) -> Result<()> {
        let (device, handle) = self.streams.remove(number)?;
        let mut defaults = self.defaults.write();
        defaults.threads.retain(|_, stream| *stream != number);
        defaults.tied.retain(|_, stream| *stream != number);
        drop(defaults);
        self.abandon_capture(handle);
        self.timings.lock().forget_stream(device, handle);
        self.devices[device].destroy_stream(handle)
    }

    pub fn set_default_stream(&self, number: i64) -> Result<()> {
        let (device, _) = self.stream(number)?;
        self.defaults.write().threads.insert((std::thread::current().id(), device), number);
        Ok(())
    }

    pub fn tie_stream(&self, address: usize, number: i64) -> Result<()> {
        let (place, (device, _)) = (self.reach(address)?.ok_or(Error::INVALID_VALUE)?, self.stream(number)?);
        if device != place.device {
            return Err(Error::INVALID_HANDLE);
        }
        self.defaults.write().tied.insert(place.start, number);
        Ok(())
    }

    pub fn untie_stream(&self, start: usize) {
        self.defaults.write().tied.remove(&start);
    }

    /// The calling thread's, on its device.
    pub fn default_stream(&self) -> i64 {
        self.stream_for(self.current_device(), [])
    }

    /// The stream of the first data on a device that has one of its own, or else the calling thread's.
    pub fn stream_for(&self, device: usize, addresses: impl IntoIterator<Item = usize>) -> i64 {
        let defaults = self.defaults.read();
        let tied = |address| {
            let place = self.reach(address).ok()?.filter(|place| place.device == device)?;
            defaults.tied.get(&place.start).copied()
        };
        let own = if defaults.tied.is_empty() { None } else { addresses.into_iter().find_map(tied) };
        let of_thread = || defaults.threads.get(&(std::thread::current().id(), device)).copied();
        own.or_else(|| if defaults.threads.is_empty() { None } else { of_thread() }).unwrap_or(0)
    }

    /// As `stream_for`, whose streams exist and are that device's.
    pub fn lane_for(&self, device: usize, addresses: impl IntoIterator<Item = usize>) -> Lane<'_> {
        let stream = self.stream(self.stream_for(device, addresses)).map_or(0, |(_, stream)| stream);
        self.lane_on(device, stream)
    }
}
