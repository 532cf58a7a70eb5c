//! Whether a launch's real arguments keep the promises of a kernel's tuned form.

use std::ops::Range;

use cufo_compiler::manifest::{Parameter, Passing};

use crate::data::{Data, overlap};
use crate::memory::Place;

/// The device memory that a kernel can reach through one parameter.
#[derive(Default)]
pub struct Footprint {
    pub address: usize,
    pub span: Range<usize>,
    pub written: bool,
    /// Its first stride is not one, or an offset or a bound needs more than 32 bits.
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

impl Footprint {
    pub fn new(parameter: &Parameter, data: &Data, lower: &[i64], place: Place) -> Self {
        // An element starts a sequence that may run to the end of its array, as an assumed size does.
        let open = match data.dims.last() {
            None => parameter.passing != Passing::Scalar,
            Some(last) => last.extent < 0,
        };
        let span = if open { place.address..place.end } else { Data { address: place.address, ..data.clone() }.span() };
        let small = |value: i64| value.unsigned_abs() < i32::MAX as u64;
        let mut regular = small((span.len() / parameter.element_bytes) as i64);
        if let Passing::Array { .. } = parameter.passing {
            regular &= data
                .dims
                .first()
                .is_none_or(|first| first.extent == 1 || first.stride == parameter.element_bytes as isize);
            regular &=
                lower.iter().zip(&data.dims).all(|(&lower, dim)| small(lower) && small(lower + dim.extent as i64));
        }
        Self { address: place.address, span, written: parameter.written, irregular: !regular }
    }
}

pub fn is_tuned(footprints: &[Footprint]) -> bool {
    let clashes = |(index, written): (usize, &Footprint)| {
        footprints
            .iter()
            .enumerate()
            .any(|(other, footprint)| other != index && overlap(&written.span, &footprint.span))
    };
    !footprints.iter().any(|footprint| footprint.irregular)
        && !footprints.iter().enumerate().filter(|(_, it)| it.written).any(clashes)
}
