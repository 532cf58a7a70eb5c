//! A copy as runs of bytes, which the host or a device walks.
#![allow(unsafe_code, reason = "reads and writes the Fortran program's host arrays")]

use itertools::Itertools;

use crate::data::{ByRank, Data};
use crate::device::{Device, Planes, Rows, Side, Stream};
use crate::error::Result;

/// The widest pitch that a GPU's copies take.
const MOST_PITCH: isize = i32::MAX as isize;

/// One dimension of a copy: its extent, and the strides of the target and the source.
#[derive(Clone, Copy)]
struct Axis {
    extent: usize,
    strides: [isize; 2],
}

/// Runs of `width` bytes, repeated along some axes. In each pair the target comes first.
#[derive(Clone)]
pub struct Plan {
    pub addresses: [usize; 2],
    pub width: usize,
    axes: ByRank<Axis>,
}

fn advance(addresses: [usize; 2], axis: Axis, steps: isize) -> [usize; 2] {
    [0, 1].map(|side| addresses[side].wrapping_add_signed(steps * axis.strides[side]))
}

/// Calls `visit` with the addresses at each place along the axes.
fn walk(mut addresses: [usize; 2], axes: &[Axis], mut visit: impl FnMut([usize; 2]) -> Result<()>) -> Result<()> {
    let mut counters = ByRank::from_elem(0, axes.len());
    'places: loop {
        visit(addresses)?;
        for (&axis, counter) in axes.iter().zip(&mut counters) {
            *counter += 1;
            if *counter < axis.extent {
                addresses = advance(addresses, axis, 1);
                continue 'places;
            }
            (*counter, addresses) = (0, advance(addresses, axis, 1 - axis.extent as isize));
        }
        return Ok(());
    }
}

#[inline(always)]
fn copy_runs(addresses: [usize; 2], axis: Axis, width: usize) {
    for [to, from] in (0..axis.extent).map(|step| advance(addresses, axis, step as isize)) {
        // SAFETY: one side is a host array of the program and the other our own buffer of its shape.
        unsafe { std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, width) };
    }
}

impl Plan {
    /// Both have the same shape, and at least one element.
    pub fn new(to: &Data, from: &Data) -> Self {
        let dims = to.dims.iter().zip(&from.dims);
        let axes = dims.map(|(to, from)| Axis { extent: to.extent.max(0) as usize, strides: [to.stride, from.stride] });
        Self::merged([to.address, from.address], to.element_bytes, axes)
    }

    pub fn of_planes(Rows { to, from, width, height }: Rows, Planes { depth, heights }: Planes) -> Self {
        let rows = Axis { extent: height, strides: [to.pitch, from.pitch].map(|pitch| pitch as isize) };
        let planes =
            Axis { extent: depth, strides: [0, 1].map(|side| rows.strides[side].wrapping_mul(heights[side] as isize)) };
        Self::merged([to.address, from.address], width, [rows, planes])
    }

    fn merged(addresses: [usize; 2], width: usize, axes: impl IntoIterator<Item = Axis>) -> Self {
        let mut plan = Self { addresses, width, axes: ByRank::new() };
        for axis in axes.into_iter().filter(|axis| axis.extent > 1) {
            match plan.axes.last_mut() {
                None if axis.strides == [plan.width as isize; 2] => plan.width *= axis.extent,
                Some(last) if axis.strides == last.strides.map(|stride| stride * last.extent as isize) => {
                    last.extent *= axis.extent
                }
                _ => plan.axes.push(axis),
            }
        }
        plan
    }

    pub fn runs(&self) -> usize {
        self.axes.iter().map(|axis| axis.extent).product()
    }

    pub fn bytes(&self) -> usize {
        self.width * self.runs()
    }

    pub fn is_forward(&self) -> bool {
        self.axes.iter().all(|axis| self.is_pitch(axis))
    }

    fn is_pitch(&self, axis: &Axis) -> bool {
        axis.strides.iter().all(|stride| (self.width as isize..=MOST_PITCH).contains(stride))
    }

    /// The same copy, with a contiguous buffer in the place of one side.
    pub fn with_buffer(&self, side: usize, buffer: usize) -> Self {
        let (mut addresses, mut stride) = (self.addresses, self.width);
        addresses[side] = buffer;
        let axes = self.axes.iter().map(|&(mut axis)| {
            axis.strides[side] = stride as isize;
            stride *= axis.extent;
            axis
        });
        Self::merged(addresses, self.width, axes)
    }

    /// Its two legs by way of a buffer.
    pub fn through(&self, buffer: usize) -> [Self; 2] {
        [0, 1].map(|side| self.with_buffer(side, buffer))
    }

    /// The part with this index, of those of at most `most` bytes that make it up.
    pub fn piece(&self, most: usize, mut index: usize) -> Option<Self> {
        let (mut addresses, mut room) = (self.addresses, most);
        let bytes = Axis { extent: self.width, strides: [1; 2] };
        let cut = |axis: Axis| {
            let (length, count) = (room.min(axis.extent), axis.extent.div_ceil(room.min(axis.extent)));
            let first = index % count * length;
            (index, room, addresses) = (index / count, room / length, advance(addresses, axis, first as isize));
            Axis { extent: length.min(axis.extent - first), ..axis }
        };
        let axes: ByRank<_> = std::iter::once(bytes).chain(self.axes.iter().copied()).map(cut).collect();
        (index == 0).then(|| Self::merged(addresses, 1, axes))
    }

    pub fn on_host(&self) -> Result<()> {
        let (&inner, outer) = self.axes.split_first().unwrap_or((&Axis { extent: 1, strides: [0; 2] }, &[]));
        walk(self.addresses, outer, |addresses| {
            // A constant width makes a run one move.
            match self.width {
                4 => copy_runs(addresses, inner, 4),
                8 => copy_runs(addresses, inner, 8),
                16 => copy_runs(addresses, inner, 16),
                width => copy_runs(addresses, inner, width),
            }
            Ok(())
        })
    }

    /// Lets a device walk as much as it can, and walks the other axes here.
    fn each_call(&self, on_device: [bool; 2], mut call: impl FnMut(Rows, Planes) -> Result<()>) -> Result<()> {
        let axes = self.axes.iter().copied().enumerate();
        let stack = |rows: Axis, planes: Axis| {
            let heights = [0, 1].map(|side| planes.strides[side] / rows.strides[side]);
            let fits = |side: usize| {
                heights[side] * rows.strides[side] == planes.strides[side]
                    && (rows.extent as isize..=MOST_PITCH).contains(&heights[side])
            };
            (fits(0) && fits(1))
                .then(|| Planes { depth: planes.extent, heights: heights.map(|height| height as usize) })
        };
        let pairs = axes.clone().filter(|(_, rows)| self.is_pitch(rows)).cartesian_product(axes.clone());
        let choices = pairs.filter_map(|((first, rows), (second, planes))| {
            Some(([first, second], rows, if first == second { Planes::ONE } else { stack(rows, planes)? }))
        });
        let one_run = ([usize::MAX; 2], Axis { extent: 1, strides: [self.width as isize; 2] }, Planes::ONE);
        let (taken, rows, planes) =
            choices.max_by_key(|(_, rows, planes)| rows.extent * planes.depth).unwrap_or(one_run);
        let others: ByRank<_> = axes.filter(|(index, _)| !taken.contains(index)).map(|(_, axis)| axis).collect();
        walk(self.addresses, &others, |addresses| {
            let [to, from] = [0, 1].map(|side| Side {
                address: addresses[side],
                pitch: rows.strides[side] as usize,
                on_device: on_device[side],
            });
            call(Rows { to, from, width: self.width, height: rows.extent }, planes)
        })
    }

    pub fn on_device(&self, device: &dyn Device, on_device: [bool; 2], stream: Option<Stream>) -> Result<()> {
        self.each_call(on_device, |rows, planes| device.copy_planes(rows, planes, stream))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::data::Dim;

    /// Each dimension is the section's extent, its step, and how much longer the array's is.
    fn section(element_bytes: usize, dims: impl IntoIterator<Item = (isize, isize, isize)>) -> Data {
        let mut unit = element_bytes as isize;
        let dims = dims.into_iter().map(|(extent, step, more)| {
            let stride = step * unit;
            unit *= extent * step.abs() + more;
            Dim { extent, stride }
        });
        Data { address: 1 << 40, element_bytes, is_integer: false, dims: dims.collect() }
    }

    /// The addresses of each byte, in array element order.
    fn bytes(data: &Data) -> Vec<usize> {
        data.dims.iter().fold((data.address..).take(data.element_bytes).collect(), |inner: Vec<_>, dim| {
            let shifted = |step| inner.iter().map(move |byte: &usize| byte.wrapping_add_signed(step * dim.stride));
            (0..dim.extent).flat_map(shifted).collect()
        })
    }

    /// The addresses of each byte that a device would copy, sorted, and the number of calls.
    fn copied(plan: &Plan) -> (Vec<(usize, usize)>, usize) {
        let (mut pairs, mut calls) = (Vec::new(), 0);
        let call = |Rows { to, from, width, height }, Planes { depth, heights }| {
            assert!(to.pitch.min(from.pitch) >= width && (depth == 1 || heights[0].min(heights[1]) >= height));
            for (plane, row, byte) in itertools::iproduct!(0..depth, 0..height, 0..width) {
                let at = |side: Side, height: usize| side.address + (plane * height + row) * side.pitch + byte;
                pairs.push((at(to, heights[0]), at(from, heights[1])));
            }
            calls += 1;
            Ok(())
        };
        plan.each_call([true; 2], call).unwrap();
        (pairs.into_iter().sorted().collect(), calls)
    }

    fn steps() -> impl Strategy<Value = isize> {
        prop::sample::select(&[1, 1, 1, 1, 2, 3, -1][..])
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn pieces_and_calls_reach_every_byte_once(
            element_bytes in 1..6_usize,
            dims in prop::collection::vec((1..5_isize, [steps(), steps()], [0..3_isize, 0..2]), 0..5),
            most in 1..100_usize,
        ) {
            let [to, from] = [0, 1].map(|side| section(element_bytes, dims.iter().map(|it| (it.0, it.1[side], it.2[side]))));
            let (plan, expected) = (Plan::new(&to, &from), bytes(&to).into_iter().zip(bytes(&from)).sorted().collect_vec());
            prop_assert_eq!(&copied(&plan).0, &expected);
            let mut pairs = Vec::new();
            for piece in (0..).map_while(|index| plan.piece(most, index)) {
                let [first, second] = piece.through(0).map(|leg| copied(&leg).0);
                prop_assert!(piece.bytes() <= most && first.iter().map(|pair| pair.0).eq(0..piece.bytes()));
                pairs.extend(second.into_iter().map(|(to, buffer)| (to, first[buffer].1)));
            }
            prop_assert_eq!(pairs.into_iter().sorted().collect_vec(), expected);
        }
    }

    #[test]
    fn a_section_takes_one_call_for_two_of_its_strides() {
        let calls = |dims: &[_]| {
            let data = section(4, dims.iter().copied());
            copied(&Plan::new(&data.packed_at(0), &data)).1
        };
        assert_eq!(calls(&[(6, 1, 2), (7, 1, 2), (8, 1, 2)]), 1);
        assert_eq!(calls(&[(1, 1, 9), (7, 1, 2), (8, 1, 2)]), 1);
        assert_eq!(calls(&[(6, 1, 2), (7, 1, 2), (3, 1, 2), (8, 1, 2)]), 3);
        // Planes do not begin at a multiple of the pitch.
        assert_eq!(calls(&[(6, 2, 1), (7, 1, 2)]), 6);
    }
}
