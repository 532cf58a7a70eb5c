//! Launching a kernel: gathering its arguments, choosing its form and size, and fetching reductions.

mod directed;
mod form;
mod geometry;
mod limits;
mod occupancy;
mod scratch;
mod statement;

use std::cell::RefCell;
use std::collections::VecDeque;

use cufo_compiler::manifest::{Kernel, Parameter, Passing};
use smallvec::SmallVec;

pub use self::directed::Directed;
use self::form::{Footprint, Layout};
pub use self::geometry::Sizes;
use self::geometry::{Refusal, Trips};
pub use self::occupancy::Occupancy;
use self::scratch::Scratch;
use self::statement::{Prepared, Statement};
use crate::data::{ByRank, Data, integers};
use crate::device::{Entry, Geometry, Parameters, Stream};
use crate::error::Error;
use crate::faults;
use crate::memory::Place;
use crate::state::Runtime;
use crate::timing::Work;

/// What stands between the chevrons.
#[derive(Clone, Copy, PartialEq)]
pub struct Configuration {
    pub site: usize,
    pub kernel: usize,
    pub grid: Sizes,
    pub block: Sizes,
    pub shared_bytes: i64,
    /// `None` if the launch names none.
    pub stream: Option<i64>,
    pub directed: Option<Directed>,
}

/// One argument as the program passed it.
#[derive(Default)]
struct Passed {
    data: Data,
    lower: ByRank<i64>,
    /// The bytes of what goes by value, taken before a temporary can vanish.
    value: Vec<u8>,
    /// Where the present table has it.
    place: Option<Place>,
}

thread_local! {
    /// The results that the program has not taken yet. It takes them before it launches another reduction.
    static RESULTS: RefCell<VecDeque<Reduced>> = const { RefCell::new(VecDeque::new()) };
}

/// The result of a reduction.
struct Reduced {
    site: usize,
    /// The value before the launch, which stands if there were no trips.
    initial: SmallVec<[u8; 24]>,
    /// Where the kernel stores it.
    slot: Option<usize>,
    /// The stream to wait for. Only the first result of a launch has one.
    stream: Option<Stream>,
}

fn words(bytes: &[u8]) -> impl Iterator<Item = i64> {
    bytes.chunks(8).map(|chunk| chunk.iter().rev().fold(0, |word, &byte| word << 8 | i64::from(byte)))
}

impl Runtime {
    pub fn take_result(&self, variable: &Data) {
        let Reduced { site, initial, slot, stream } =
            RESULTS.with_borrow_mut(VecDeque::pop_front).expect("generated code takes one result for each reduction");
        if let Some(stream) = stream {
            self.check(site, "this kernel loop", self.lane_on(self.current_device(), stream).finish());
        }
        let stored = slot.map(|slot| Data::bytes_at(slot, initial.len()).host_bytes());
        self.write(site, variable, &stored.unwrap_or(initial));
    }

    pub fn launch(&self) {
        let (mut statement, mut copies) = (self.complete_statement(), Vec::new());
        let Configuration { site, kernel, directed, .. } = statement.configuration;
        let kernel = &self.manifest.kernels[kernel];
        let started = self.attempt(kernel, &mut statement, &mut copies);
        statement.put_away();
        if let Err(Refusal(error, reason)) = started {
            // A reduction's variable would be wrong on the very next line.
            if directed.is_some() || kernel.parameters.iter().any(|parameter| parameter.passing == Passing::Reduction) {
                self.check(site, "this kernel loop", if error.is_kernel_fault() { Err(error) } else { Ok(()) });
                self.fail(site, format!("this kernel loop cannot run: {reason}"));
            }
            self.refuse_launch(site, error, reason);
        }
        copies.iter().for_each(|(original, copy, written)| self.unpack(site, original, copy, *written));
    }

    /// Adds to `copies` each argument that it had to pack: the original, the copy, and whether it is written.
    fn attempt(
        &self,
        kernel: &Kernel,
        statement: &mut Statement,
        copies: &mut Vec<(Data, Data, bool)>,
    ) -> Result<(), Refusal> {
        let (site, circumstances) = (statement.configuration.site, (self.current_device(), self.revision()));
        self.find_copies(site, kernel, &mut statement.passed);
        let stream = self.launch_stream(&statement.configuration, &statement.passed)?;
        if let Some((entry, geometry)) = statement.repeat(kernel, circumstances) {
            return self.submit(site, entry, geometry, stream, &statement.prepared.parameters);
        }
        let Statement { configuration, passed, prepared, .. } = statement;
        for (parameter, passed) in kernel.parameters.iter().zip(&mut *passed) {
            match parameter.passing {
                // A directive's result that belongs on the device never leaves it.
                Passing::Reduction
                    if configuration.directed.is_some()
                        && (passed.place.is_some() || self.reach(passed.data.address)?.is_some()) => {}
                _ if parameter.copies.is_some() => {}
                Passing::Reduction => passed.value.extend_from_slice(&self.read(site, &passed.data)),
                _ if passed.data.address != 0 && form::needs_copy(parameter, &passed.data) => {
                    // The copy may be made on another stream.
                    self.lane_on(self.current_device(), stream).finish()?;
                    let copy = passed.data.packed_at(self.pack(site, &passed.data));
                    passed.place = None;
                    copies.push((std::mem::replace(&mut passed.data, copy.clone()), copy, parameter.written));
                }
                _ => {}
            }
        }
        let choice = self.start(configuration, kernel, passed, prepared, stream)?;
        let has_scratch = kernel.parameters.iter().any(|it| it.passing == Passing::Reduction || it.copies.is_some());
        if let Some(choice) = choice.filter(|_| copies.is_empty() && !has_scratch) {
            statement.remember(circumstances, choice);
        }
        Ok(())
    }

    fn submit(
        &self,
        site: usize,
        entry: Entry,
        geometry: Geometry,
        stream: Stream,
        parameters: &Parameters,
    ) -> Result<(), Refusal> {
        let lane = self.lane_on(self.current_device(), stream);
        faults::set_launching_site(site);
        // The driver may need memory for the threads' local data.
        let launch = || self.with_room(lane.index, || lane.device.launch(entry, geometry, stream, parameters));
        let timed = || self.timed(Work::launch(site, entry.kernel, entry.general, geometry), lane, launch);
        self.checked(Some((entry.kernel, site)), stream, timed).map_err(|error| self.refusal(error, entry, geometry))
    }

    fn launch_stream(&self, configuration: &Configuration, passed: &[Passed]) -> Result<Stream, Refusal> {
        let addresses = passed.iter().filter(|passed| passed.value.is_empty()).map(|passed| passed.data.address);
        let number = configuration.stream.unwrap_or_else(|| self.stream_for(self.current_device(), addresses));
        match self.stream(number) {
            Ok((owner, stream)) if owner == self.current_device() => Ok(stream),
            Ok(_) => Err(Refusal(Error::INVALID_HANDLE, "its stream belongs to another device".into())),
            Err(error) => Err(Refusal(error, "its stream does not exist".into())),
        }
    }

    /// The address of a contiguous copy of device data.
    pub fn pack(&self, site: usize, data: &Data) -> usize {
        let address = self.check(site, "making a contiguous copy", self.allocate(data.bytes()));
        self.assign(site, &data.packed_at(address), data);
        // The copy's user may be on a stream that does not wait for this one.
        self.check(site, "making a contiguous copy", self.lane_for(self.current_device(), [data.address]).finish());
        address
    }

    pub fn unpack(&self, site: usize, original: &Data, copy: &Data, written: bool) {
        self.check(site, "waiting for the device", self.synchronize(self.current_device()));
        if written {
            self.assign(site, original, copy);
            self.check(site, "this copy", self.lane_for(self.current_device(), [original.address]).finish());
        }
        self.free(copy.address);
    }

    /// Gives the form and the size, unless the loops have no trips.
    fn start(
        &self,
        configuration: &Configuration,
        kernel: &Kernel,
        passed: &mut [Passed],
        prepared: &mut Prepared,
        stream: Stream,
    ) -> Result<Option<(Entry, Geometry)>, Refusal> {
        let (site, mut choice) = (configuration.site, None);
        let of = |passing| {
            kernel
                .parameters
                .iter()
                .zip(&*passed)
                .filter(move |(it, _)| it.passing == passing)
                .map(|(_, passed)| passed)
        };
        let Prepared { loops, footprints, results, parameters, values } = prepared;
        loops.extend(of(Passing::Loop).map(|passed| self.trips(site, passed)));
        let unlaunched = |passed: &Passed| Reduced { site, initial: passed.value[..].into(), slot: None, stream: None };
        results.extend(of(Passing::Reduction).map(unlaunched));
        if loops.iter().all(|trips| trips.count > 0) {
            let pairs = kernel.parameters.iter().zip(&*passed);
            footprints.extend(pairs.map(|(parameter, passed)| self.footprint(site, parameter, passed)));
            let mut entry = Entry {
                kernel: configuration.kernel,
                general: kernel.general_symbol.is_some() && !self.is_tuned(kernel, passed, footprints),
            };
            let geometry = match configuration.directed {
                Some(wish) => self.directed_geometry(wish, configuration.block, entry, passed, loops)?,
                None => self.geometry(configuration, entry, loops, !results.is_empty())?,
            };
            entry.general |= !geometry::has_small_counters(geometry, loops)
                || (kernel.one_trip_each && !geometry::covers(geometry, loops));
            let blocks = geometry.grid.into_iter().map(|count| count as usize).product();
            let scratch =
                self.scratch(stream, results.len(), blocks, directed::private_bytes(kernel, passed, geometry))?;
            self.place_private_arrays(kernel, passed, geometry, scratch, stream)?;
            self.pack_parameters(kernel, passed, footprints, loops, scratch, (parameters, values));
            self.submit(site, entry, geometry, stream, parameters)?;
            choice = Some((entry, geometry));
            let mut unawaited = Some(stream);
            for (index, result) in results.iter_mut().enumerate().filter(|(_, it)| !it.initial.is_empty()) {
                (result.slot, result.stream) = (Some(scratch.of_reduction(index)[2]), unawaited.take());
            }
        }
        RESULTS.with_borrow_mut(|all| all.extend(results.drain(..).filter(|it| !it.initial.is_empty())));
        Ok(choice)
    }

    fn geometry(
        &self,
        configuration: &Configuration,
        entry: Entry,
        loops: &[Trips],
        reduces: bool,
    ) -> Result<Geometry, Refusal> {
        let (kernel, block) = (&self.manifest.kernels[entry.kernel], geometry::block(configuration.block, loops)?);
        let shared_bytes = self.shared_bytes(entry, configuration.shared_bytes)?;
        // With reductions, more blocks than the device holds at once would only leave more to fold.
        let most_blocks = match reduces || kernel.cooperative {
            true => self.most_resident_blocks(entry, block.iter().product(), shared_bytes)?,
            false => u32::MAX,
        };
        let cluster = kernel.cluster.unwrap_or([1; 3]);
        let grid = match kernel.cooperative {
            true => geometry::resident_grid(configuration.grid, cluster, most_blocks)?,
            false => geometry::grid(configuration.grid, block, loops, most_blocks)?,
        };
        Ok(Geometry { grid: geometry::in_clusters(grid, cluster)?, block, shared_bytes })
    }

    fn trips(&self, site: usize, passed: &Passed) -> Trips {
        let bounds: SmallVec<[_; 4]> = integers(&passed.value, 8).collect();
        let trips = Trips::new(bounds[0], bounds[1], bounds[2])
            .unwrap_or_else(|| self.fail(site, "the step of this loop is zero"));
        Trips { each: bounds.get(3).copied().unwrap_or(1), ..trips }
    }

    /// The device memory that an argument gives the kernel.
    fn footprint(&self, site: usize, parameter: &Parameter, passed: &Passed) -> Footprint {
        let data = &passed.data;
        if data.address == 0 || !passed.value.is_empty() || parameter.copies.is_some() {
            return Footprint::default();
        }
        match passed.place.or_else(|| self.check(site, "reaching an argument", self.reach(data.address))) {
            Some(place) => Footprint::new(parameter, data, &passed.lower, place),
            // An empty section may start anywhere.
            None if data.len() == 0 => {
                Footprint { address: data.address, anchor: data.address, ..Footprint::default() }
            }
            None => self.fail(
                site,
                format!("the data for `{}` is not in device memory; is a subscript out of bounds?", parameter.name),
            ),
        }
    }

    fn pack_parameters(
        &self,
        kernel: &Kernel,
        passed: &[Passed],
        footprints: &[Footprint],
        loops: &[Trips],
        scratch: Scratch,
        (packed, values): (&mut Parameters, &mut Vec<(usize, usize)>),
    ) {
        let reachable = |address| self.device().kernel_address(address) as i64;
        let (mut loops, mut reductions) = (loops.iter(), 0..);
        for (index, ((parameter, passed), footprint)) in
            kernel.parameters.iter().zip(passed).zip(footprints).enumerate()
        {
            let address = match parameter.copies {
                Some(_) => reachable(passed.data.address),
                None => {
                    reachable(footprint.anchor).wrapping_add(footprint.address.wrapping_sub(footprint.anchor) as i64)
                }
            };
            match parameter.passing {
                // An absent or unallocated scalar that a kernel loop names has no bytes.
                Passing::Value => {
                    values.push((index, packed.count()));
                    packed.push(
                        words(&passed.value).chain(std::iter::repeat(0)).take(parameter.element_bytes.div_ceil(8)),
                    )
                }
                Passing::Scalar | Passing::Sequence => packed.push([address]),
                Passing::Loop => {
                    packed.push(loops.next().into_iter().flat_map(|trips| [trips.first, trips.step, trips.count]))
                }
                Passing::Reduction => {
                    let [partials, finished, result] =
                        scratch.of_reduction(reductions.next().unwrap_or_default()).map(reachable);
                    let initial =
                        words(&passed.value).chain(std::iter::repeat(0)).take(parameter.element_bytes.div_ceil(8));
                    let target = if passed.value.is_empty() { [address, 1] } else { [result, 0] };
                    packed.push([partials, finished].into_iter().chain(target).chain(initial));
                }
                Passing::Array { rank, .. } => {
                    let layout = Layout::new(rank, &passed.data, &passed.lower);
                    packed.push([address.wrapping_sub(layout.origin().wrapping_mul(parameter.element_bytes as i64))]);
                    packed.push(layout.words());
                }
            }
        }
    }
}
