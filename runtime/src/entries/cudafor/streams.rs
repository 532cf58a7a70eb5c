//! Streams and events.

use std::sync::Arc;

use super::{Out, api, query};
use crate::data::Argument;
use crate::device::Stream;
use crate::error::{Error, Result, require};
use crate::state::{Runtime, runtime};

super::entries! {
    both: [
        cudaStreamCreateWithPriority, cudaDeviceGetStreamPriorityRange, cudaStreamGetFlags, cudaStreamGetPriority,
        cudaStreamDestroy, cudaStreamQuery, cudaLaunchHostFunc,
        cudaEventCreate, cudaEventCreateWithFlags, cudaEventDestroy, cudaEventSynchronize, cudaEventQuery,
        cudaEventElapsedTime,
    ],
    fortran: [
        cufo_stream_create = cudaStreamCreate,
        cufo_stream_create_with_flags = cudaStreamCreateWithFlags,
        cufo_short_stream_create,
        cufo_short_stream_create_with_flags,
        cudaStreamSynchronize = fortran_synchronize,
        cudaStreamWaitEvent = fortran_wait,
        cudaEventRecord = fortran_record,
        cufo_set_default_stream, cufo_tie_stream, cufo_default_stream, cufo_tied_stream,
    ],
    c: [cudaStreamCreate, cudaStreamCreateWithFlags, cudaStreamSynchronize, cudaStreamWaitEvent, cudaEventRecord],
}

/// A stream that Fortran may leave out.
pub fn named_or_default(stream: Option<&i64>) -> i64 {
    stream.copied().unwrap_or_else(|| runtime().default_stream())
}

fn create_stream(runtime: &Runtime, flags: u32, priority: i32) -> Result<Stream> {
    require(flags <= 1).and_then(|()| runtime.device().create_stream(flags, priority))
}

extern "C" fn cudaStreamCreate(stream: Out<i64>) -> i32 {
    cudaStreamCreateWithFlags(stream, 0)
}

extern "C" fn cudaStreamCreateWithFlags(stream: Out<i64>, flags: u32) -> i32 {
    cudaStreamCreateWithPriority(stream, flags, 0)
}

extern "C" fn cudaStreamCreateWithPriority(stream: Out<i64>, flags: u32, priority: i32) -> i32 {
    query(stream, |runtime| Ok(runtime.streams.add(runtime.current_device(), create_stream(runtime, flags, priority)?)))
}

extern "C" fn cufo_short_stream_create(stream: Out<i32>) -> i32 {
    cufo_short_stream_create_with_flags(stream, 0)
}

extern "C" fn cufo_short_stream_create_with_flags(stream: Out<i32>, flags: u32) -> i32 {
    query(stream, |runtime| Ok(runtime.streams.add_short(runtime.current_device(), create_stream(runtime, flags, 0)?)))
}

extern "C" fn cudaDeviceGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>) -> i32 {
    api(|runtime| {
        let wanted = [least, greatest].into_iter().zip(runtime.device().priorities()?);
        wanted
            .filter_map(|(place, priority)| place.zip(Some(priority)))
            .for_each(|(place, priority)| *place = priority);
        Ok(())
    })
}

fn describe(runtime: &Runtime, stream: i64) -> Result<(u32, i32)> {
    runtime.lane(stream).and_then(|lane| lane.device.describe_stream(lane.stream))
}

extern "C" fn cudaStreamGetFlags(stream: i64, flags: Out<u32>) -> i32 {
    query(flags, |runtime| Ok(describe(runtime, stream)?.0))
}

extern "C" fn cudaStreamGetPriority(stream: i64, priority: Out<i32>) -> i32 {
    query(priority, |runtime| Ok(describe(runtime, stream)?.1))
}

extern "C" fn cudaStreamDestroy(stream: i64) -> i32 {
    api(|runtime| runtime.destroy_stream(stream))
}

extern "C" fn cudaStreamSynchronize(stream: i64) -> i32 {
    api(|runtime| runtime.lane(stream)?.finish())
}

extern "C" fn fortran_synchronize(stream: Option<&i64>) -> i32 {
    cudaStreamSynchronize(named_or_default(stream))
}

extern "C" fn cudaStreamQuery(stream: i64) -> i32 {
    api(|runtime| runtime.lane(stream)?.query())
}

extern "C" fn cudaStreamWaitEvent(stream: i64, event: i64, flags: u32) -> i32 {
    api(|runtime| {
        // The one flag is for events from outside a graph.
        if flags != 0 {
            return Err(if flags == 1 { Error::NOT_SUPPORTED } else { Error::INVALID_VALUE });
        }
        let lane = runtime.lane(stream)?;
        lane.device.wait_for_event(lane.stream, runtime.events.get(event)?.1)
    })
}

extern "C" fn fortran_wait(stream: i64, event: i64, flags: Option<&u32>) -> i32 {
    cudaStreamWaitEvent(stream, event, flags.copied().unwrap_or(0))
}

extern "C" fn cudaLaunchHostFunc(stream: i64, function: Option<extern "C" fn(usize)>, data: usize) -> i32 {
    api(|runtime| {
        let (lane, function) = (runtime.lane(stream)?, function.ok_or(Error::INVALID_VALUE)?);
        lane.device.call(lane.stream, Arc::new(move || function(data)))
    })
}

extern "C" fn cufo_set_default_stream(stream: i64) -> i32 {
    api(|runtime| runtime.set_default_stream(stream))
}

extern "C" fn cufo_tie_stream(data: Argument, stream: i64) -> i32 {
    api(|runtime| runtime.tie_stream(data.data().address, stream))
}

extern "C" fn cufo_default_stream() -> i64 {
    runtime().default_stream()
}

extern "C" fn cufo_tied_stream(data: Argument) -> i64 {
    let (runtime, address) = (runtime(), data.data().address);
    runtime.stream_for(runtime.memory_type(address).1.unwrap_or(runtime.current_device()), [address])
}

fn finish_event(runtime: &Runtime, number: i64, block: bool) -> Result<()> {
    let (device, event) = runtime.events.get(number)?;
    runtime.waited(device, runtime.devices[device].finish_event(event, block))
}

extern "C" fn cudaEventCreate(event: Out<i64>) -> i32 {
    cudaEventCreateWithFlags(event, 0)
}

extern "C" fn cudaEventCreateWithFlags(event: Out<i64>, flags: u32) -> i32 {
    query(event, |runtime| {
        // An event that processes share cannot be timed.
        require(matches!(flags, 0..=3 | 6 | 7))?;
        Ok(runtime.events.add(runtime.current_device(), runtime.device().create_event(flags)?))
    })
}

extern "C" fn cudaEventDestroy(event: i64) -> i32 {
    api(|runtime| {
        runtime.events.remove(event).and_then(|(device, handle)| runtime.devices[device].destroy_event(handle))
    })
}

extern "C" fn cudaEventRecord(event: i64, stream: i64) -> i32 {
    api(|runtime| match (runtime.events.get(event)?, runtime.stream(stream)?) {
        ((owner, event), (device, stream)) if owner == device => runtime.devices[device].record_event(event, stream),
        _ => Err(Error::INVALID_HANDLE),
    })
}

extern "C" fn fortran_record(event: i64, stream: Option<&i64>) -> i32 {
    cudaEventRecord(event, named_or_default(stream))
}

extern "C" fn cudaEventSynchronize(event: i64) -> i32 {
    api(|runtime| finish_event(runtime, event, true))
}

extern "C" fn cudaEventQuery(event: i64) -> i32 {
    api(|runtime| finish_event(runtime, event, false))
}

extern "C" fn cudaEventElapsedTime(milliseconds: Out<f32>, start: i64, end: i64) -> i32 {
    query(milliseconds, |runtime| match (runtime.events.get(start)?, runtime.events.get(end)?) {
        ((device, start), (other, end)) if device == other => {
            Ok((runtime.devices[device].elapsed(start, end)? * 1e3) as f32)
        }
        _ => Err(Error::INVALID_HANDLE),
    })
}
