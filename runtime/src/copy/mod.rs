//! Assignment between arrays with any strides, in either memory.

mod plan;
mod route;
mod staging;

use smallvec::SmallVec;

use self::plan::Plan;
use self::route::{face_forward, with_buffer};
pub use self::staging::Staging;
use crate::data::Data;
use crate::device::{Area, Device};
use crate::error::{Result, require};
use crate::memory::Place;
use crate::report::{Origin, Route};
use crate::state::Runtime;
use crate::streams::Lane;
use crate::timing::Work;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    ToDevice,
    ToHost,
}

impl Direction {
    /// Of the target and the source.
    fn on_device(self) -> [bool; 2] {
        [self == Self::ToDevice, self == Self::ToHost]
    }

    fn host_side(self) -> usize {
        usize::from(self == Self::ToDevice)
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
                self.timed(work, lane, || self.within(lane, to, from))
            }
            (Some(_), None) => self.transfer(origin, lane, &from, &to, Direction::ToDevice),
            (None, Some(_)) => self.transfer(origin, lane, &to, &from, Direction::ToHost),
            (None, None) if managed => with_buffer(to.bytes(), |buffer| {
                Plan::new(&to, &from).through(buffer).iter().try_for_each(Plan::on_host)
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
        let copy =
            || if host.bytes() == 0 { Ok(()) } else { self.cross(lane, host.clone(), device.clone(), direction) };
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
    pub fn read(&self, site: usize, scalar: &Data) -> SmallVec<[u8; 24]> {
        let mut bytes = SmallVec::from_elem(0, scalar.bytes());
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
            false => self.with_scratch(lane, to.bytes(), |scratch| {
                let scratch = to.packed_at(scratch);
                fill(&scratch).and_then(|()| self.within(lane, to, scratch))
            }),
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
            return with_buffer(data.bytes(), |buffer| {
                let buffer = data.packed_at(buffer);
                Plan::new(&buffer, data).on_host()?;
                work(buffer.address).and_then(|()| lane.finish())?;
                if written { Plan::new(data, &buffer).on_host() } else { Ok(()) }
            });
        };
        let real = Data { address: place.address, ..data.clone() };
        require(place.start <= real.span().start && real.span().end <= place.end)?;
        let packed = data.packed_at(self.allocate(data.bytes())?);
        let done = self
            .within(lane, packed.clone(), real.clone())
            .and_then(|()| work(packed.address))
            .and_then(|()| if written { self.within(lane, real, packed.clone()) } else { Ok(()) })
            .and_then(|()| lane.finish());
        self.free(packed.address);
        done
    }
}
