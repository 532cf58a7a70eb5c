//! Whether a launch's real arguments keep the promises of a kernel's tuned form.

use std::ops::Range;
use std::sync::atomic::Ordering;

use cufo_compiler::manifest::{Kernel, Parameter, Passing, tuned_alignment};

use super::Passed;
use crate::data::{ByRank, Data, overlap};
use crate::memory::Place;
use crate::state::Runtime;

/// The device memory that a kernel can reach through one parameter.
#[derive(Default)]
pub struct Footprint {
    pub address: usize,
    /// The start of the allocation, which the address itself lies before if only a section is there.
    pub anchor: usize,
    pub span: Range<usize>,
    pub written: bool,
    /// Its first stride is not one, its elements are not aligned, or an offset or a bound needs more than 32 bits.
    pub irregular: bool,
}

/// Whether the kernel cannot work on this array where it lies.
pub fn needs_copy(parameter: &Parameter, data: &Data) -> bool {
    match parameter.passing {
        Passing::Sequence | Passing::Array { contiguous: true, .. } => !data.is_contiguous(),
        Passing::Array { .. } => data.dims.iter().any(|dim| dim.stride % parameter.element_bytes as isize != 0),
        _ => false,
    }
}

/// The lower bound, the extent and the stride in elements of each dimension of an array.
pub struct Layout(ByRank<[i64; 3]>);

impl Layout {
    /// An array whose lower bounds the kernel declares itself is passed without them.
    pub fn new(rank: usize, data: &Data, lower: &[i64]) -> Self {
        let axis = |index: usize| match data.dims.get(index) {
            // An array that is absent or not allocated has no elements.
            None => [0, 0, 0],
            Some(dim) => {
                // Along a single element any stride will do, and the tuned form assumes this one.
                let stride = if dim.extent == 1 { 1 } else { dim.stride / data.element_bytes as isize };
                [lower.get(index).copied().unwrap_or(0), dim.extent as i64, stride as i64]
            }
        };
        Self((0..rank).map(axis).collect())
    }

    /// How many elements the first lies beyond the one whose subscripts are all zero.
    pub fn origin(&self) -> i64 {
        self.0.iter().fold(0, |offset, [lower, _, stride]| offset.wrapping_add(lower.wrapping_mul(*stride)))
    }

    /// As `cufo::Layout` has them.
    pub fn words(&self) -> impl Iterator<Item = i64> {
        (0..3).flat_map(|field| self.0.iter().map(move |axis| axis[field]))
    }
}

impl Footprint {
    pub fn new(parameter: &Parameter, data: &Data, lower: &[i64], place: Place) -> Self {
        // An element starts a sequence that may run to the end of its array, as an assumed size does.
        let open = match data.dims.last() {
            None => !matches!(parameter.passing, Passing::Scalar | Passing::Reduction),
            Some(last) => last.extent < 0,
        };
        let span = if open { place.address..place.end } else { data.span_at(place.address) };
        let parts = (parameter.element_bytes / parameter.part_bytes) as u64;
        let small = |elements: i64| elements.unsigned_abs().saturating_mul(parts) < i32::MAX as u64;
        let mut regular = small((span.len() / parameter.element_bytes) as i64);
        if let Passing::Sequence | Passing::Array { .. } = parameter.passing {
            regular &= place.address.is_multiple_of(tuned_alignment(parameter.element_bytes));
        }
        if let Passing::Array { rank, .. } = parameter.passing {
            let axes = Layout::new(rank, data, lower).0;
            let reach = axes.iter().map(|&[lower, extent, stride]| {
                lower.saturating_abs().max(lower.saturating_add(extent).saturating_abs()).saturating_mul(stride.abs())
            });
            regular &= axes[0][2] == 1 && small(reach.fold(0, i64::saturating_add));
        }
        let span = span.start.max(place.start)..span.end.min(place.end);
        Self { address: place.address, anchor: place.start, span, written: parameter.written, irregular: !regular }
    }
}

impl Runtime {
    pub(super) fn is_tuned(&self, kernel: &Kernel, passed: &[Passed], footprints: &[Footprint]) -> bool {
        // A descriptor may lead to any allocation.
        let most_parts = kernel.followed_part_bytes.map(|bytes| self.memory.most_bytes.load(Ordering::Relaxed) / bytes);
        most_parts < Some(i32::MAX as usize)
            && are_regular_and_apart(footprints)
            && are_alike(&kernel.parameters, passed)
    }
}

/// Whether the arrays that share strides in the tuned form have the same.
fn are_alike(parameters: &[Parameter], passed: &[Passed]) -> bool {
    parameters.iter().zip(passed).all(|(parameter, Passed { data, .. })| {
        match (parameter.strides_of, parameter.passing) {
            (Some(model), Passing::Array { rank, .. }) if data.address != 0 => {
                let [own, theirs] = [data, &passed[model].data].map(|data| Layout::new(rank, data, &[]).0);
                own.iter().zip(&theirs).all(|(own, theirs)| own[2] == theirs[2])
            }
            _ => true,
        }
    })
}

fn are_regular_and_apart(footprints: &[Footprint]) -> bool {
    let clashes = |(index, written): (usize, &Footprint)| {
        footprints
            .iter()
            .enumerate()
            .any(|(other, footprint)| other != index && overlap(&written.span, &footprint.span))
    };
    !footprints.iter().any(|footprint| footprint.irregular)
        && !footprints.iter().enumerate().filter(|(_, it)| it.written).any(clashes)
}
