//! The module `cudafor`. Each function returns a CUDA status.

use crate::data::{Argument, Data};
use crate::device::{Device, Rows, Side};
use crate::error::{Error, Result};
use crate::state::{Runtime, runtime};

super::list!(
    cudagetdevicecount,
    cudagetdevice,
    cudasetdevice,
    cudadevicesynchronize,
    cudathreadsynchronize,
    cudadevicereset,
    cudaruntimegetversion,
    cudadrivergetversion,
    cufo_device_name,
    cufo_device_attribute,
    cudagetlasterror,
    cudapeekatlasterror,
    cufo_error_text,
    cudastreamcreate,
    cudastreamcreatewithflags,
    cudastreamdestroy,
    cudastreamsynchronize,
    cudastreamquery,
    cudastreamwaitevent,
    cudaeventcreate,
    cudaeventcreatewithflags,
    cudaeventdestroy,
    cudaeventrecord,
    cudaeventsynchronize,
    cudaeventquery,
    cudaeventelapsedtime,
    cudamemgetinfo,
    cudamemcpy,
    cudamemcpyasync,
    cudamemcpy2d,
    cudamemcpypeer,
    cudamemprefetchasync,
    cudamemset,
);

/// A Fortran string, padded with blanks.
type Text = [u8; 256];

fn api(call: impl FnOnce(&'static Runtime) -> Result<()>) -> i32 {
    runtime().status(call(runtime()))
}

/// A call whose result goes into an argument.
fn query<T>(result: &mut T, call: impl FnOnce(&'static Runtime) -> Result<T>) -> i32 {
    api(|runtime| call(runtime).map(|value| *result = value))
}

fn text(words: &str) -> Text {
    std::array::from_fn(|at| words.as_bytes().get(at).copied().unwrap_or(b' '))
}

fn count(argument: Argument) -> Result<usize> {
    argument.integer().and_then(|count| count.try_into().ok()).ok_or(Error::INVALID_VALUE)
}

impl Runtime {
    fn numbered(&self, index: i32) -> Result<&dyn Device> {
        usize::try_from(index)
            .ok()
            .and_then(|index| self.devices.get(index))
            .map(|device| &**device)
            .ok_or(Error::INVALID_DEVICE)
    }

    /// An absent stream is the default one.
    fn stream_argument(&self, stream: Argument) -> Result<(&dyn Device, usize)> {
        let number = if stream.data().address == 0 { 0 } else { stream.integer().ok_or(Error::INVALID_HANDLE)? };
        self.stream(number).map(|(device, handle)| (&*self.devices[device], handle))
    }

    fn event(&self, number: i64) -> Result<(&dyn Device, usize)> {
        self.events.get(number).map(|(device, handle)| (&*self.devices[device], handle))
    }

    /// The side of a copy that starts at `data` and takes `bytes` from there.
    fn side(&self, data: &Data, pitch: usize, bytes: usize) -> Result<Side> {
        match self.reach(data.address)? {
            _ if data.address == 0 || !data.is_contiguous() => Err(Error::INVALID_VALUE),
            Some(place) if bytes > place.end - place.address => Err(Error::INVALID_VALUE),
            Some(place) => Ok(Side { address: place.address, pitch, on_device: true }),
            None => Ok(Side { address: data.address, pitch, on_device: false }),
        }
    }

    /// Pitches and the width count elements of the destination.
    fn copy_rows(
        &self,
        sides: [(Argument, usize); 2],
        width: usize,
        height: usize,
        stream: Option<(&dyn Device, usize)>,
    ) -> Result<()> {
        if width == 0 || height == 0 {
            return Ok(());
        }
        let bytes = |elements: usize| elements.checked_mul(sides[0].0.data().element_bytes).ok_or(Error::INVALID_VALUE);
        let [to, from] = sides.map(|(data, pitch)| {
            let reach =
                pitch.checked_mul(height - 1).and_then(|rows| rows.checked_add(width)).filter(|_| pitch >= width);
            self.side(&data.data(), bytes(pitch)?, bytes(reach.ok_or(Error::INVALID_VALUE)?)?)
        });
        let rows = Rows { to: to?, from: from?, width: bytes(width)?, height };
        stream.map_or(self.device(), |(device, _)| device).copy(rows, stream.map(|(_, handle)| handle))
    }
}

extern "C" fn cudagetdevicecount(count: &mut i32) -> i32 {
    query(count, |runtime| Ok(runtime.devices.len() as i32))
}

extern "C" fn cudagetdevice(device: &mut i32) -> i32 {
    query(device, |runtime| Ok(runtime.current_device() as i32))
}

extern "C" fn cudasetdevice(device: i32) -> i32 {
    api(|runtime| runtime.select_device(device.try_into().map_err(|_| Error::INVALID_DEVICE)?))
}

extern "C" fn cudadevicesynchronize() -> i32 {
    api(|runtime| runtime.device().synchronize())
}

extern "C" fn cudadevicereset() -> i32 {
    cudadevicesynchronize()
}

extern "C" fn cudathreadsynchronize() -> i32 {
    cudadevicesynchronize()
}

extern "C" fn cudaruntimegetversion(version: &mut i32) -> i32 {
    cudadrivergetversion(version)
}

extern "C" fn cudadrivergetversion(version: &mut i32) -> i32 {
    query(version, |runtime| Ok(runtime.device().version()))
}

extern "C" fn cufo_device_name(device: i32, name: &mut Text, bytes: &mut u64) -> i32 {
    api(|runtime| {
        runtime.numbered(device).map(Device::info).map(|info| (*name, *bytes) = (text(&info.name), info.memory_bytes))
    })
}

extern "C" fn cufo_device_attribute(device: i32, attribute: i32) -> i32 {
    runtime().numbered(device).map_or(0, |device| device.attribute(attribute))
}

extern "C" fn cudagetlasterror() -> i32 {
    runtime().last_error(true)
}

extern "C" fn cudapeekatlasterror() -> i32 {
    runtime().last_error(false)
}

extern "C" fn cufo_error_text(code: i32, named: i32, result: &mut Text) {
    let (name, description) = Error(code).texts();
    *result = text(if named != 0 { name } else { description });
}

extern "C" fn cudastreamcreate(stream: &mut i64) -> i32 {
    cudastreamcreatewithflags(stream, 0)
}

extern "C" fn cudastreamcreatewithflags(stream: &mut i64, flags: u32) -> i32 {
    query(stream, |runtime| Ok(runtime.streams.add(runtime.current_device(), runtime.device().create_stream(flags)?)))
}

extern "C" fn cudastreamdestroy(stream: Argument) -> i32 {
    api(|runtime| {
        let (device, handle) = runtime.streams.remove(stream.integer().unwrap_or(0))?;
        runtime.devices[device].destroy_stream(handle)
    })
}

extern "C" fn cudastreamsynchronize(stream: Argument) -> i32 {
    api(|runtime| runtime.stream_argument(stream).and_then(|(device, stream)| device.finish_stream(stream, true)))
}

extern "C" fn cudastreamquery(stream: Argument) -> i32 {
    api(|runtime| runtime.stream_argument(stream).and_then(|(device, stream)| device.finish_stream(stream, false)))
}

extern "C" fn cudastreamwaitevent(stream: Argument, event: i64, _flags: Option<&i32>) -> i32 {
    api(|runtime| {
        runtime
            .stream_argument(stream)
            .and_then(|(device, stream)| device.wait_for_event(stream, runtime.event(event)?.1))
    })
}

extern "C" fn cudaeventcreate(event: &mut i64) -> i32 {
    cudaeventcreatewithflags(event, 0)
}

extern "C" fn cudaeventcreatewithflags(event: &mut i64, flags: u32) -> i32 {
    query(event, |runtime| Ok(runtime.events.add(runtime.current_device(), runtime.device().create_event(flags)?)))
}

extern "C" fn cudaeventdestroy(event: i64) -> i32 {
    api(|runtime| {
        runtime.events.remove(event).and_then(|(device, handle)| runtime.devices[device].destroy_event(handle))
    })
}

extern "C" fn cudaeventrecord(event: i64, stream: Argument) -> i32 {
    api(|runtime| {
        let ((owner, event), (device, stream)) = (runtime.event(event)?, runtime.stream_argument(stream)?);
        if std::ptr::addr_eq(owner, device) { device.record_event(event, stream) } else { Err(Error::INVALID_HANDLE) }
    })
}

extern "C" fn cudaeventsynchronize(event: i64) -> i32 {
    api(|runtime| runtime.event(event).and_then(|(device, event)| device.finish_event(event, true)))
}

extern "C" fn cudaeventquery(event: i64) -> i32 {
    api(|runtime| runtime.event(event).and_then(|(device, event)| device.finish_event(event, false)))
}

extern "C" fn cudaeventelapsedtime(milliseconds: &mut f32, start: i64, end: i64) -> i32 {
    query(milliseconds, |runtime| match (runtime.event(start)?, runtime.event(end)?) {
        ((device, start), (other, end)) if std::ptr::addr_eq(device, other) => {
            Ok((device.elapsed(start, end)? * 1e3) as f32)
        }
        _ => Err(Error::INVALID_HANDLE),
    })
}

extern "C" fn cudamemgetinfo(free: &mut u64, total: &mut u64) -> i32 {
    api(|runtime| {
        runtime
            .device()
            .free_bytes()
            .map(|bytes| (*free, *total) = (bytes as u64, runtime.device().info().memory_bytes))
    })
}

// The addresses tell the direction, so the argument that states it is not needed.

extern "C" fn cudamemcpy(to: Argument, from: Argument, elements: Argument, _direction: Option<&i32>) -> i32 {
    api(|runtime| count(elements).and_then(|width| runtime.copy_rows([(to, width), (from, width)], width, 1, None)))
}

extern "C" fn cudamemcpyasync(
    to: Argument,
    from: Argument,
    elements: Argument,
    direction: Argument,
    stream: Argument,
) -> i32 {
    let stream = if stream.data().address == 0 && direction.data().element_bytes == 8 { direction } else { stream };
    api(|runtime| {
        let (width, stream) = (count(elements)?, runtime.stream_argument(stream)?);
        runtime.copy_rows([(to, width), (from, width)], width, 1, Some(stream))
    })
}

extern "C" fn cudamemcpy2d(
    to: Argument,
    to_pitch: Argument,
    from: Argument,
    from_pitch: Argument,
    width: Argument,
    height: Argument,
    _direction: Option<&i32>,
) -> i32 {
    api(|runtime| {
        runtime.copy_rows([(to, count(to_pitch)?), (from, count(from_pitch)?)], count(width)?, count(height)?, None)
    })
}

extern "C" fn cudamemcpypeer(
    to: Argument,
    to_device: i32,
    from: Argument,
    from_device: i32,
    elements: Argument,
) -> i32 {
    api(|runtime| {
        let (devices, width) = ([runtime.numbered(to_device)?, runtime.numbered(from_device)?], count(elements)?);
        // The copy comes after both devices' earlier work, and before their later work.
        devices.iter().try_for_each(|device| device.synchronize())?;
        runtime.copy_rows([(to, width), (from, width)], width, 1, None).and_then(|()| runtime.device().synchronize())
    })
}

extern "C" fn cudamemprefetchasync(data: Argument, elements: Argument, device: i32, stream: Argument) -> i32 {
    api(|runtime| {
        let (data, (owner, stream), to_host) = (data.data(), runtime.stream_argument(stream)?, device == -1);
        let bytes = count(elements)?.checked_mul(data.element_bytes).ok_or(Error::INVALID_VALUE)?;
        let (side, device) = (runtime.side(&data, 0, bytes)?, if to_host { owner } else { runtime.numbered(device)? });
        match runtime.managed_as_pinned(side.address).ok_or(Error::INVALID_VALUE)? {
            true => Ok(()),
            false => device.prefetch(side.address, bytes, to_host, stream),
        }
    })
}

extern "C" fn cudamemset(data: Argument, value: Argument, elements: Argument) -> i32 {
    api(|runtime| {
        let (data, element, count) = (data.data(), value.bytes(), count(elements)?);
        let side = runtime.side(&data, 0, count.checked_mul(data.element_bytes).ok_or(Error::INVALID_VALUE)?)?;
        // Zero has the same bits in every type; any other value must have the array's.
        match element.iter().all(|&byte| byte == 0) {
            _ if !side.on_device => Err(Error::INVALID_VALUE),
            true => runtime.device().fill(side.address, &[0], count * data.element_bytes),
            false if element.len() == data.element_bytes && value.data().is_integer == data.is_integer => {
                runtime.device().fill(side.address, &element, count)
            }
            false => Err(Error::INVALID_VALUE),
        }
    })
}
