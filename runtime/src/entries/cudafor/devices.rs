//! Choosing, describing and setting up devices.
#![allow(unsafe_code, reason = "reads and fills strings and structures that the program passes by address")]

use std::ffi::{CStr, c_char};

use cufo_compiler::cudafor::{OLD_PROPERTIES, PROPERTIES, Property};

use super::{Out, api, pad, query};
use crate::device::{Device, Setting, attribute};
use crate::error::{Error, Result, require};
use crate::state::Runtime;

super::entries! {
    both: [
        cudaGetDeviceCount, cudaGetDevice, cudaSetDevice, cudaDeviceGetAttribute, cudaChooseDevice,
        cudaDeviceSynchronize, cudaDeviceReset, cudaSetDeviceFlags, cudaGetDeviceFlags,
        cudaDeviceSetLimit, cudaDeviceGetLimit, cudaDeviceSetCacheConfig, cudaDeviceGetCacheConfig,
        cudaDeviceSetSharedMemConfig, cudaDeviceGetSharedMemConfig, cudaDriverGetVersion,
        cudaDeviceCanAccessPeer, cudaDeviceEnablePeerAccess, cudaDeviceDisablePeerAccess, cudaDeviceGetP2PAttribute,
    ],
    fortran: [
        cudaGetDeviceProperties = fortran_properties,
        cudaDeviceGetPCIBusId = fortran_bus_id,
        cudaDeviceGetByPCIBusId = fortran_by_bus_id,
        cudaThreadSynchronize = cudaDeviceSynchronize,
        cudaThreadExit = cudaDeviceReset,
        cudaRuntimeGetVersion = cudaDriverGetVersion,
        cufo_profiler_start = cudaProfilerStart,
        cufo_call_profiler_start = cudaProfilerStart,
        cufo_profiler_stop = cudaProfilerStop,
        cufo_call_profiler_stop = cudaProfilerStop,
    ],
    c: [
        cudaGetDeviceProperties, cudaDeviceGetPCIBusId, cudaDeviceGetByPCIBusId, cudaProfilerStart, cudaProfilerStop,
        cudaThreadSynchronize = cudaDeviceSynchronize,
        cudaRuntimeGetVersion = cudaDriverGetVersion,
    ],
}

/// Every device maps host memory, whatever it is told.
const MAP_HOST: u32 = 8;
const PEER_ACCESS: u32 = 2;

extern "C" fn cudaGetDeviceCount(count: Out<i32>) -> i32 {
    query(count, |runtime| Ok(runtime.devices.len() as i32))
}

extern "C" fn cudaGetDevice(device: Out<i32>) -> i32 {
    query(device, |runtime| Ok(runtime.current_device() as i32))
}

extern "C" fn cudaSetDevice(device: i32) -> i32 {
    api(|runtime| runtime.select_device(device.try_into().map_err(|_| Error::INVALID_DEVICE)?))
}

extern "C" fn cudaDeviceGetAttribute(value: Out<i32>, which: i32, device: i32) -> i32 {
    query(value, |runtime| {
        require((1..=attribute::LAST).contains(&which))?;
        Ok(runtime.numbered(device)?.attribute(which))
    })
}

/// The start of `cudaDeviceProp`, which the members of `PROPERTIES` follow.
#[repr(C)]
struct Identity {
    name: [u8; 256],
    uuid: [u8; 16],
    luid: [u8; 12],
    memory_bytes: u64,
}

/// Each element of these members: its offset in the structure, its size and its attribute.
fn layout<'p>(members: impl Iterator<Item = &'p Property>) -> impl Iterator<Item = (usize, usize, i32)> {
    let elements = members.flat_map(|&(_, kind, attributes)| attributes.iter().map(move |&which| (kind, which)));
    elements.scan(size_of::<Identity>(), |end, (kind, which)| {
        *end = end.next_multiple_of(kind) + kind;
        Some((*end - kind, kind, which))
    })
}

fn describe(properties: *mut Identity, device: &dyn Device, name: [u8; 256], more: &[Property]) -> Result<()> {
    require(!properties.is_null())?;
    // SAFETY: the program's structure has all of these members.
    unsafe {
        properties.write(Identity {
            name,
            uuid: device.uuid(),
            luid: [0; 12],
            memory_bytes: device.info().memory_bytes,
        });
        for (offset, kind, which) in layout(PROPERTIES.iter().chain(more)) {
            match (properties.byte_add(offset), device.attribute(which)) {
                (member, value) if kind == 8 => member.cast::<i64>().write(value.into()),
                (member, value) => member.cast::<i32>().write(value),
            }
        }
    }
    Ok(())
}

fn name_of(device: &dyn Device, filling: u8) -> [u8; 256] {
    std::array::from_fn(|at| device.info().name.as_bytes().get(at).copied().unwrap_or(filling))
}

extern "C" fn cudaGetDeviceProperties(properties: *mut Identity, device: i32) -> i32 {
    api(|runtime| runtime.numbered(device).and_then(|device| describe(properties, device, name_of(device, 0), &[])))
}

extern "C" fn fortran_properties(properties: *mut Identity, device: i32) -> i32 {
    api(|runtime| {
        runtime.numbered(device).and_then(|device| describe(properties, device, name_of(device, b' '), OLD_PROPERTIES))
    })
}

extern "C" fn cudaChooseDevice(chosen: Out<i32>, wanted: *const Identity) -> i32 {
    query(chosen, |runtime| {
        require(!wanted.is_null())?;
        let offset = |attribute| layout(PROPERTIES.iter()).find(|&(.., which)| which == attribute).map_or(0, |it| it.0);
        // SAFETY: as in `describe`.
        let (capability, memory_bytes) = unsafe {
            let member = |attribute| wanted.byte_add(offset(attribute)).cast::<i32>().read();
            ([attribute::MAJOR, attribute::MINOR].map(member), (*wanted).memory_bytes)
        };
        let lacks = |&index: &usize| {
            let device = &runtime.devices[index];
            let older = [attribute::MAJOR, attribute::MINOR].map(|which| device.attribute(which)) < capability;
            (older, device.info().memory_bytes < memory_bytes)
        };
        Ok((0..runtime.devices.len()).min_by_key(lacks).unwrap_or(0) as i32)
    })
}

fn bus_address(device: &dyn Device) -> [i32; 3] {
    [attribute::PCI_DOMAIN, attribute::PCI_BUS, attribute::PCI_DEVICE].map(|which| device.attribute(which))
}

fn bus_id(runtime: &Runtime, device: i32) -> Result<String> {
    runtime.numbered(device).map(bus_address).map(|[domain, bus, slot]| format!("{domain:04X}:{bus:02X}:{slot:02X}.0"))
}

extern "C" fn cudaDeviceGetPCIBusId(text: *mut u8, room: i32, device: i32) -> i32 {
    api(|runtime| {
        let id = bus_id(runtime, device)? + "\0";
        require(!text.is_null() && room >= id.len() as i32)?;
        // SAFETY: the program says that it has that much room.
        unsafe { std::ptr::copy_nonoverlapping(id.as_ptr(), text, id.len()) };
        Ok(())
    })
}

extern "C" fn fortran_bus_id(text: *mut u8, room: i32, device: i32, length: usize) -> i32 {
    api(|runtime| {
        let id = bus_id(runtime, device)?;
        require(room >= id.len() as i32 && length >= id.len())?;
        // SAFETY: gfortran passes a string's length after the other arguments.
        pad(unsafe { std::slice::from_raw_parts_mut(text, length) }, &id);
        Ok(())
    })
}

/// The text is `[domain:]bus:device[.function]`, in hexadecimal.
fn by_bus_id(runtime: &Runtime, text: &[u8]) -> Result<i32> {
    let text = String::from_utf8_lossy(text);
    let parts = text.trim().split('.').next().unwrap_or_default().split(':');
    let numbers: Option<Vec<_>> = parts.map(|part| i32::from_str_radix(part, 16).ok()).collect();
    let wanted = match numbers.as_deref() {
        Some(&[bus, slot]) => [0, bus, slot],
        Some(&[domain, bus, slot]) => [domain, bus, slot],
        _ => return Err(Error::INVALID_VALUE),
    };
    let found = runtime.devices.iter().position(|device| bus_address(&**device) == wanted);
    found.map(|index| index as i32).ok_or(Error::INVALID_DEVICE)
}

extern "C" fn cudaDeviceGetByPCIBusId(device: Out<i32>, text: *const c_char) -> i32 {
    query(device, |runtime| {
        require(!text.is_null())?;
        // SAFETY: C passes a terminated string.
        by_bus_id(runtime, unsafe { CStr::from_ptr(text) }.to_bytes())
    })
}

extern "C" fn fortran_by_bus_id(device: Out<i32>, text: *const u8, length: usize) -> i32 {
    // SAFETY: as in `fortran_bus_id`.
    query(device, |runtime| by_bus_id(runtime, unsafe { std::slice::from_raw_parts(text, length) }))
}

extern "C" fn cudaDeviceSynchronize() -> i32 {
    api(|runtime| runtime.synchronize(runtime.current_device()))
}

/// The context stays: gfortran would go on to use and free what its variables have in it.
extern "C" fn cudaDeviceReset() -> i32 {
    api(|runtime| {
        let (index, device, graphs) = (runtime.current_device(), runtime.device(), &runtime.graphs);
        runtime.streams.numbers_on(index).into_iter().try_for_each(|stream| runtime.destroy_stream(stream))?;
        runtime.synchronize(index)?;
        for event in runtime.events.numbers_on(index) {
            device.destroy_event(runtime.events.remove(event)?.1)?;
        }
        graphs.graphs.numbers_on(index).into_iter().try_for_each(|graph| runtime.destroy_graph(graph))?;
        graphs.executables.numbers_on(index).into_iter().try_for_each(|graph| runtime.destroy_executable(graph))?;
        runtime.peers().into_iter().try_for_each(|peer| runtime.set_peer_access(peer as i32, false))?;
        runtime.free_all_bare(index);
        runtime.empty_pool(index);
        Ok(())
    })
}

fn get<T: TryFrom<usize>>(result: Out<T>, setting: Setting) -> i32 {
    query(result, |runtime| runtime.device().setting(setting)?.try_into().map_err(|_| Error::INVALID_VALUE))
}

fn set(setting: Setting, value: usize, valid: bool) -> i32 {
    api(|runtime| {
        require(valid)?;
        runtime.change_setting(|| runtime.with_room(runtime.current_device(), || runtime.device().set(setting, value)))
    })
}

extern "C" fn cudaSetDeviceFlags(flags: u32) -> i32 {
    // The lowest three bits choose one way of waiting.
    set(Setting::Flags, (flags & !MAP_HOST) as usize, flags < 32 && (flags & 7).count_ones() <= 1)
}

extern "C" fn cudaGetDeviceFlags(flags: Out<u32>) -> i32 {
    query(flags, |runtime| Ok(runtime.device().setting(Setting::Flags)? as u32 | MAP_HOST))
}

extern "C" fn cudaDeviceSetLimit(limit: u32, value: usize) -> i32 {
    set(Setting::Limit(limit), value, value <= isize::MAX as usize)
}

extern "C" fn cudaDeviceGetLimit(value: Out<usize>, limit: u32) -> i32 {
    get(value, Setting::Limit(limit))
}

extern "C" fn cudaDeviceSetCacheConfig(config: u32) -> i32 {
    set(Setting::Cache, config as usize, config <= 3)
}

extern "C" fn cudaDeviceGetCacheConfig(config: Out<u32>) -> i32 {
    get(config, Setting::Cache)
}

extern "C" fn cudaDeviceSetSharedMemConfig(config: u32) -> i32 {
    set(Setting::SharedBanks, config as usize, config <= 2)
}

extern "C" fn cudaDeviceGetSharedMemConfig(config: Out<u32>) -> i32 {
    get(config, Setting::SharedBanks)
}

extern "C" fn cudaDriverGetVersion(version: Out<i32>) -> i32 {
    query(version, |runtime| Ok(runtime.device().version()))
}

/// `None` for a device and itself.
fn link(runtime: &Runtime, attribute: u32, device: i32, peer: i32) -> Result<Option<i32>> {
    let (from, _) = (runtime.numbered(device)?, runtime.numbered(peer)?);
    (device != peer).then(|| from.peer_attribute(attribute, peer as usize)).transpose()
}

extern "C" fn cudaDeviceCanAccessPeer(can: Out<i32>, device: i32, peer: i32) -> i32 {
    query(can, |runtime| Ok(link(runtime, PEER_ACCESS, device, peer)?.unwrap_or(0)))
}

extern "C" fn cudaDeviceGetP2PAttribute(value: Out<i32>, attribute: u32, device: i32, peer: i32) -> i32 {
    query(value, |runtime| link(runtime, attribute, device, peer)?.ok_or(Error::INVALID_DEVICE))
}

extern "C" fn cudaDeviceEnablePeerAccess(peer: i32, flags: u32) -> i32 {
    api(|runtime| require(flags == 0).and_then(|()| runtime.set_peer_access(peer, true)))
}

extern "C" fn cudaDeviceDisablePeerAccess(peer: i32) -> i32 {
    api(|runtime| runtime.set_peer_access(peer, false))
}

extern "C" fn cudaProfilerStart() -> i32 {
    api(|runtime| runtime.device().profile(true))
}

extern "C" fn cudaProfilerStop() -> i32 {
    api(|runtime| runtime.device().profile(false))
}
