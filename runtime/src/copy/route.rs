//! Which way a copy takes: straight, or by way of a buffer on either side.

use super::Direction;
use super::plan::Plan;
use super::staging::LEAST_STAGED;
use crate::data::{ByRank, Data, overlap};
use crate::device::{Planes, Rows};
use crate::error::Result;
use crate::memory::MemoryType;
use crate::state::Runtime;
use crate::streams::Lane;

/// Shorter runs of pinned and of pageable host memory are packed first, since the driver takes too long over each.
const LEAST_PINNED_WIDTH: usize = 256;
const LEAST_PAGEABLE_WIDTH: usize = 16 << 10;
/// On the device, so many runs as short as the first are worth packing there.
const LEAST_PACKED_RUNS: usize = 1024;

/// Reverses, in both, each dimension in which `leader` runs backwards.
pub fn face_forward(leader: &mut Data, follower: &mut Data) {
    for dim in (0..leader.dims.len()).filter(|&dim| leader.dims[dim].stride < 0).collect::<ByRank<_>>() {
        for data in [&mut *leader, &mut *follower] {
            data.address = data.address.wrapping_add_signed((data.dims[dim].extent - 1) * data.dims[dim].stride);
            data.dims[dim].stride *= -1;
        }
    }
}

/// Runs `work` with the address of some host memory.
pub fn with_buffer(bytes: usize, work: impl FnOnce(usize) -> Result<()>) -> Result<()> {
    let mut buffer = vec![0_u8; bytes];
    work(buffer.as_mut_ptr() as usize)
}

/// Is done with any host memory on return.
fn straight(lane: Lane, plan: &Plan, on_device: [bool; 2]) -> Result<()> {
    plan.on_device(lane.device, on_device, (lane.stream != 0).then_some(lane.stream))?;
    if lane.stream != 0 && on_device != [true; 2] { lane.finish() } else { Ok(()) }
}

impl Runtime {
    /// Runs `work` with the address of some device memory.
    pub(super) fn with_scratch(&self, lane: Lane, bytes: usize, work: impl FnOnce(usize) -> Result<()>) -> Result<()> {
        let address = self.obtain(lane.index, bytes)?;
        let done = work(address).and(lane.finish());
        self.recycle(lane.index, address, bytes);
        done
    }

    /// Copies between host data and device data, and is done with the host's on return.
    pub(super) fn cross(&self, lane: Lane, mut host: Data, mut device: Data, direction: Direction) -> Result<()> {
        face_forward(&mut device, &mut host);
        let plan = match direction {
            Direction::ToDevice => Plan::new(&device, &host),
            Direction::ToHost => Plan::new(&host, &device),
        };
        let inland = plan.with_buffer(direction.host_side(), 0);
        if inland.width < LEAST_PINNED_WIDTH
            && inland.runs() >= LEAST_PACKED_RUNS
            && let Ok(scratch) = self.obtain(lane.index, plan.bytes())
        {
            let [first, second] = plan.through(scratch);
            let (pack, send) = (|leg| straight(lane, leg, [true; 2]), |leg| self.over_bus(lane, leg, direction));
            let done = match direction {
                Direction::ToDevice => send(&first).and_then(|()| pack(&second)),
                Direction::ToHost => pack(&first).and_then(|()| send(&second)),
            };
            let done = done.and(lane.finish());
            self.recycle(lane.index, scratch, plan.bytes());
            return done;
        }
        self.over_bus(lane, &plan, direction)
    }

    fn over_bus(&self, lane: Lane, plan: &Plan, direction: Direction) -> Result<()> {
        let is_strided = plan.with_buffer(1 - direction.host_side(), 0).runs() > 1;
        let is_large = plan.bytes() >= LEAST_STAGED;
        let is_pageable = (is_strided || is_large) && self.is_pageable(plan, direction);
        let least_width = if is_pageable { LEAST_PAGEABLE_WIDTH } else { LEAST_PINNED_WIDTH };
        let is_scattered = is_strided && (plan.width < least_width || !plan.is_forward());
        if is_large
            && (is_scattered || is_pageable)
            && let Some(done) = self.staged(lane, plan, direction)
        {
            return done;
        }
        let send = |leg: &Plan| straight(lane, leg, direction.on_device());
        if !is_scattered {
            return send(plan);
        }
        with_buffer(plan.bytes(), |buffer| match (plan.through(buffer), direction) {
            ([first, second], Direction::ToDevice) => first.on_host().and_then(|()| send(&second)),
            ([first, second], Direction::ToHost) => send(&first).and_then(|()| second.on_host()),
        })
    }

    fn is_pageable(&self, plan: &Plan, direction: Direction) -> bool {
        self.memory_type(plan.addresses[direction.host_side()]).0 == MemoryType::Unregistered
    }

    /// The source is read in full before the target changes.
    pub(super) fn within(&self, lane: Lane, mut to: Data, mut from: Data) -> Result<()> {
        face_forward(&mut to, &mut from);
        let plan = Plan::new(&to, &from);
        if from.dims.iter().any(|dim| dim.stride < 0 && dim.extent > 1) {
            with_buffer(plan.bytes(), |buffer| {
                self.cross(lane, to.packed_at(buffer), from, Direction::ToHost)?;
                self.cross(lane, to.packed_at(buffer), to, Direction::ToDevice)
            })
        } else if overlap(&to.span(), &from.span()) {
            let copy = |scratch| plan.through(scratch).iter().try_for_each(|leg| straight(lane, leg, [true; 2]));
            self.with_scratch(lane, plan.bytes(), copy)
        } else {
            straight(lane, &plan, [true; 2])
        }
    }

    /// The copy of `cudaMemcpy` and its kin. Even one that `is_async` waits for a large copy of pageable memory.
    pub fn copy_for_call(&self, lane: Lane, rows: Rows, planes: Planes, is_async: bool) -> Result<()> {
        let direction = if rows.to.on_device { Direction::ToDevice } else { Direction::ToHost };
        if rows.to.on_device != rows.from.on_device
            && let plan = Plan::of_planes(rows, planes)
            && plan.bytes() >= LEAST_STAGED
            && self.is_pageable(&plan, direction)
            && let Some(done) = self.staged(lane, &plan, direction)
        {
            return done;
        }
        lane.device.copy_planes(rows, planes, is_async.then_some(lane.stream))
    }
}
