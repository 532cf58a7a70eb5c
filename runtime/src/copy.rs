//! Assignment between arrays with any strides, in either memory.
#![allow(unsafe_code, reason = "reads and writes the Fortran program's host arrays")]

use smallvec::SmallVec;

use crate::data::{Data, overlap};
use crate::device::{Area, Device, Rows, Side};
use crate::error::{Result, require};
use crate::memory::Place;
use crate::report::{Origin, Route};
use crate::state::Runtime;
use crate::streams::Lane;
use crate::timing::Work;

/// The widest pitch that a GPU's two-dimensional copy takes.
const MOST_PITCH: isize = i32::MAX as isize;

#[derive(Clone, Copy)]
pub enum Direction {
    ToDevice,
    ToHost,
}

/// One dimension of a copy: its extent, and the strides of the target and the source.
#[derive(Clone, Copy)]
struct Axis {
    extent: isize,
    strides: [isize; 2],
}

/// A copy as runs of `width` bytes, repeated along some axes.
struct Plan {
    addresses: [usize; 2],
    width: usize,
    axes: SmallVec<[Axis; 4]>,
}

impl Plan {
    /// Both have the same shape, and at least one element.
    fn new(to: &Data, from: &Data) -> Self {
        let mut plan = Self { addresses: [to.address, from.address], width: to.element_bytes, axes: SmallVec::new() };
        for (target, source) in to.dims.iter().zip(&from.dims).filter(|(dim, _)| dim.extent > 1) {
            let axis = Axis { extent: target.extent, strides: [target.stride, source.stride] };
            match plan.axes.last_mut() {
                None if axis.strides == [plan.width as isize; 2] => plan.width *= axis.extent as usize,
                Some(last) if axis.strides == last.strides.map(|stride| stride * last.extent) => {
                    last.extent *= axis.extent
                }
                _ => plan.axes.push(axis),
            }
        }
        plan
    }

    /// Calls `copy` with the addresses of each run.
    fn each(&self, mut copy: impl FnMut([usize; 2]) -> Result<()>) -> Result<()> {
        let (mut addresses, mut counters) = (self.addresses, SmallVec::<[isize; 4]>::from_elem(0, self.axes.len()));
        'runs: loop {
            copy(addresses)?;
            for (axis, counter) in self.axes.iter().zip(&mut counters) {
                *counter = (*counter + 1) % axis.extent;
                let steps = if *counter == 0 { 1 - axis.extent } else { 1 };
                addresses = [0, 1].map(|side| addresses[side].wrapping_add_signed(steps * axis.strides[side]));
                if *counter != 0 {
                    continue 'runs;
                }
            }
            return Ok(());
        }
    }

    fn on_host(&self) -> Result<()> {
        self.each(|[to, from]| {
            // SAFETY: one side is a host array of the program and the other our own buffer of its shape.
            unsafe { std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, self.width) };
            Ok(())
        })
    }

    /// Lets the device walk the longest axis that it can, and walks the others here.
    fn on_device(mut self, lane: Lane, on_device: [bool; 2]) -> Result<()> {
        let fits = |axis: &Axis| axis.strides.iter().all(|stride| (self.width as isize..=MOST_PITCH).contains(stride));
        let longest =
            (0..self.axes.len()).filter(|&index| fits(&self.axes[index])).max_by_key(|&index| self.axes[index].extent);
        let rows =
            longest.map_or(Axis { extent: 1, strides: [self.width as isize; 2] }, |index| self.axes.remove(index));
        self.each(|addresses| {
            let [to, from] = [0, 1].map(|side| Side {
                address: addresses[side],
                pitch: rows.strides[side] as usize,
                on_device: on_device[side],
            });
            lane.copy(Rows { to, from, width: self.width, height: rows.extent as usize })
        })?;
        if lane.stream != 0 && on_device != [true; 2] { lane.finish() } else { Ok(()) }
    }
}

/// Reverses, in both, each dimension in which `leader` runs backwards.
fn face_forward(leader: &mut Data, follower: &mut Data) {
    for dim in (0..leader.dims.len()).filter(|&dim| leader.dims[dim].stride < 0).collect::<SmallVec<[_; 4]>>() {
        for data in [&mut *leader, &mut *follower] {
            data.address = data.address.wrapping_add_signed((data.dims[dim].extent - 1) * data.dims[dim].stride);
            data.dims[dim].stride *= -1;
        }
    }
}

/// Runs `work` with a contiguous host array of the same shape.
fn with_buffer(shape: &Data, work: impl FnOnce(Data) -> Result<()>) -> Result<()> {
    let mut buffer = vec![0_u8; shape.bytes()];
    work(shape.packed_at(buffer.as_mut_ptr() as usize))
}

/// Runs `work` with a contiguous device array of the same shape.
fn with_scratch(lane: Lane, shape: &Data, work: impl FnOnce(Data) -> Result<()>) -> Result<()> {
    let address = lane.device.allocate(shape.bytes())?;
    let result = work(shape.packed_at(address)).and_then(|()| lane.finish());
    lane.device.free(address, shape.bytes());
    result
}

fn upload(lane: Lane, mut to: Data, mut from: Data) -> Result<()> {
    face_forward(&mut to, &mut from);
    let send = |from: Data| Plan::new(&to, &from).on_device(lane, [true, false]);
    if from.is_contiguous() {
        send(from)
    } else {
        with_buffer(&from, |buffer| Plan::new(&buffer, &from).on_host().and_then(|()| send(buffer)))
    }
}

fn download(lane: Lane, mut to: Data, mut from: Data) -> Result<()> {
    face_forward(&mut from, &mut to);
    let receive = |to: &Data| Plan::new(to, &from).on_device(lane, [false, true]);
    if to.is_contiguous() {
        receive(&to)
    } else {
        with_buffer(&to, |buffer| receive(&buffer).and_then(|()| Plan::new(&to, &buffer).on_host()))
    }
}

/// The source is read in full before the target changes.
fn within(lane: Lane, mut to: Data, mut from: Data) -> Result<()> {
    face_forward(&mut to, &mut from);
    let copy = |to: &Data, from: &Data| Plan::new(to, from).on_device(lane, [true; 2]);
    if from.dims.iter().any(|dim| dim.stride < 0 && dim.extent > 1) {
        with_buffer(&to.clone(), |buffer| download(lane, buffer.clone(), from).and_then(|()| upload(lane, to, buffer)))
    } else if overlap(&to.span(), &from.span()) {
        with_scratch(lane, &to, |scratch| copy(&scratch, &from).and_then(|()| copy(&to, &scratch)))
    } else {
        copy(&to, &from)
    }
}

impl Runtime {
    /// The data at its real address, and the device that it is on. Device data must lie within one allocation.
    pub fn locate(&self, site: usize, data: &Data) -> (Data, Option<&dyn Device>) {
        let place = self.check(site, "reaching the data", self.place(data.address));
        (self.real(site, data, place), place.map(|place| &*self.devices[place.device]))
    }

    fn real(&self, site: usize, data: &Data, place: Option<Place>) -> Data {
        let Some(place) = place else { return data.clone() };
        let real = Data { address: place.address, ..data.clone() };
        if real.span().start < place.start || real.span().end > place.end {
            self.fail(site, format!("a section of shape {} reaches outside its device array", data.shape_text()));
        }
        real
    }

    /// `to = from`. A failure ends the program, since an assignment cannot report one.
    pub fn assign(&self, site: usize, to: &Data, from: &Data) {
        if to.address == 0 || from.address == 0 {
            self.fail(
                site,
                format!("the {} of this assignment is not allocated", if to.address == 0 { "target" } else { "value" }),
            );
        }
        if to.element_bytes != from.element_bytes || (!from.dims.is_empty() && !to.extents().eq(from.extents())) {
            let (from, to) = (from.shape_text(), to.shape_text());
            self.fail(site, format!("a value of shape {from} cannot be assigned to data of shape {to}"));
        }
        if to.bytes() == 0 {
            return;
        }
        let places = [to, from].map(|data| self.check(site, "reaching the data", self.place_of(data.address)));
        let [target, source] = places.map(|place| place.filter(|&(_, on_host)| !on_host).map(|(place, _)| place));
        let device = target.or(source).map_or(self.current_device(), |place| place.device);
        let (lane, scalar) = (self.lane_for(device, [to.address, from.address]), from);
        let (to, from) = (self.real(site, to, target), self.real(site, from, source));
        // A procedure with device arguments may be given managed data, and counts on copies waiting for kernels.
        let managed = places.iter().flatten().any(|&(_, on_host)| on_host);
        if managed {
            self.check(site, "this copy", lane.finish());
        }
        let origin = Some((Origin::Site(site), ""));
        let copied = match (target, source) {
            _ if from.dims.len() < to.dims.len() => self.broadcast(site, to, target.map(|_| lane), scalar),
            (Some(_), Some(_)) => {
                let work = Work::transfer(Origin::Site(site), Route::DeviceToDevice, to.bytes(), "");
                self.timed(work, lane, || within(lane, to, from))
            }
            (Some(_), None) => self.transfer(origin, lane, &from, &to, Direction::ToDevice),
            (None, Some(_)) => self.transfer(origin, lane, &to, &from, Direction::ToHost),
            (None, None) if managed => with_buffer(&to, |buffer| {
                Plan::new(&buffer, &from).on_host().and_then(|()| Plan::new(&to, &buffer).on_host())
            }),
            (None, None) => {
                self.fail(site, "neither side of this assignment is in device memory; is a subscript out of bounds?")
            }
        };
        self.check(site, "this copy", copied);
    }

    /// Copies between host data and device data of the same shape.
    /// With an origin and a variable's name it is the program's own copy, which is timed and waits for earlier work.
    pub fn transfer(
        &self,
        origin: Option<(Origin, &'static str)>,
        lane: Lane,
        host: &Data,
        device: &Data,
        direction: Direction,
    ) -> Result<()> {
        let copy = || match direction {
            _ if host.bytes() == 0 => Ok(()),
            Direction::ToDevice => upload(lane, device.clone(), host.clone()),
            Direction::ToHost => download(lane, host.clone(), device.clone()),
        };
        let Some((origin, variable)) = origin else { return copy() };
        let route = match direction {
            Direction::ToDevice => Route::ToDevice,
            Direction::ToHost => Route::ToHost,
        };
        lane.finish()?;
        self.timed(Work::transfer(origin, route, host.bytes(), variable), lane, copy)
    }

    /// Times a call's copy to the first address from the second, unless the host can use both.
    pub fn timed_copy(
        &self,
        origin: Origin,
        lane: Lane,
        [to, from]: [usize; 2],
        bytes: usize,
        copy: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let route = match (self.place(to)?, self.place(from)?) {
            (Some(_), Some(_)) => Route::DeviceToDevice,
            (Some(_), None) => Route::ToDevice,
            (None, Some(_)) => Route::ToHost,
            (None, None) => return copy(),
        };
        self.timed(Work::transfer(origin, route, bytes, ""), lane, copy)
    }

    /// The bytes of a scalar in either memory.
    pub fn read(&self, site: usize, scalar: &Data) -> Vec<u8> {
        let mut bytes = vec![0; scalar.bytes()];
        let buffer = scalar.packed_at(bytes.as_mut_ptr() as usize);
        if self.check(site, "reaching the data", self.reach(scalar.address)).is_some() {
            self.assign(site, &buffer, scalar);
        } else if !bytes.is_empty() {
            self.check(site, "this copy", Plan::new(&buffer, scalar).on_host());
        }
        bytes
    }

    /// Stores contiguous bytes into data in either memory.
    pub fn write(&self, site: usize, data: &Data, bytes: &[u8]) {
        assert_eq!(bytes.len(), data.bytes(), "a result has its variable's size");
        let buffer = data.packed_at(bytes.as_ptr() as usize);
        match self.locate(site, data).1 {
            Some(_) => self.assign(site, data, &buffer),
            None => self.check(site, "this copy", Plan::new(data, &buffer).on_host()),
        }
    }

    fn broadcast(&self, site: usize, mut to: Data, lane: Option<Lane>, scalar: &Data) -> Result<()> {
        let element = self.read(site, scalar);
        let mut repeated = to.packed_at(element.as_ptr() as usize);
        repeated.dims.iter_mut().for_each(|dim| dim.stride = 0);
        face_forward(&mut to, &mut repeated);
        let Some(lane) = lane else { return Plan::new(&to, &repeated).on_host() };
        let fill = |data: &Data| lane.device.fill_area(Area::linear(data.address, data.bytes()), &element, lane.stream);
        match to.is_contiguous() {
            true => fill(&to),
            false => with_scratch(lane, &to.clone(), |scratch| fill(&scratch).and_then(|()| within(lane, to, scratch))),
        }
    }

    /// Runs `work` on a section's elements in a row, in the same kind of memory, and stores them back if `written`.
    pub fn with_packed(
        &self,
        lane: Lane,
        data: &Data,
        written: bool,
        work: impl FnOnce(usize) -> Result<()>,
    ) -> Result<()> {
        if data.is_contiguous() {
            return work(data.address);
        }
        let Some(place) = self.reach(data.address)? else {
            lane.finish()?;
            return with_buffer(data, |buffer| {
                Plan::new(&buffer, data).on_host()?;
                work(buffer.address).and_then(|()| lane.finish())?;
                if written { Plan::new(data, &buffer).on_host() } else { Ok(()) }
            });
        };
        let real = Data { address: place.address, ..data.clone() };
        require(place.start <= real.span().start && real.span().end <= place.end)?;
        let packed = data.packed_at(self.allocate(data.bytes())?);
        let done = within(lane, packed.clone(), real.clone())
            .and_then(|()| work(packed.address))
            .and_then(|()| if written { within(lane, real, packed.clone()) } else { Ok(()) })
            .and_then(|()| lane.finish());
        self.free(packed.address);
        done
    }
}
