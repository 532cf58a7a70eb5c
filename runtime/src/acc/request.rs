//! One variable, or a part of one, with what is to be done with it.

use std::ops::Range;

use cufo_compiler::manifest::{Action, Mention};
use itertools::Itertools;

use crate::data::{ByRank, Data, Dim, overlap};

#[derive(Clone)]
pub struct Request {
    pub mention: Option<&'static Mention>,
    pub action: Action,
    pub whole: Data,
    pub part: Data,
    /// The part's first and last subscripts. The last of an assumed-size array may not be known.
    bounds: ByRank<(i64, Option<i64>)>,
    /// Where the address of a component's data is kept, within its object.
    pub holder: Option<usize>,
}

pub fn is_open(data: &Data) -> bool {
    data.dims.last().is_some_and(|last| last.extent < 0)
}

/// The host addresses that data covers. Of an assumed size, only the first element is certain.
pub fn extent(data: &Data) -> Range<usize> {
    if is_open(data) { data.address..data.address + data.element_bytes } else { data.span() }
}

impl Request {
    pub fn new(mention: Option<&'static Mention>, action: Action, whole: Data, lower: &[i64]) -> Self {
        let mut request = Self { mention, action, whole, part: Data::default(), bounds: ByRank::new(), holder: None };
        request.begin(lower);
        request
    }

    /// Makes it a new request for all of `whole`. Bounds that are not given begin at one.
    pub fn begin(&mut self, lower: &[i64]) {
        let Self { mention, whole, part, bounds, holder, .. } = self;
        if let Some(last) = whole.dims.last_mut().filter(|_| mention.is_some_and(|it| it.is_open)) {
            last.extent = -1;
        }
        (part.address, part.element_bytes, part.is_integer) = (whole.address, whole.element_bytes, whole.is_integer);
        part.dims.clear();
        bounds.clear();
        for (index, &dim) in whole.dims.iter().enumerate() {
            let lower = lower.get(index).copied().unwrap_or(1);
            part.dims.push(dim);
            bounds.push((lower, (dim.extent >= 0).then(|| lower + dim.extent as i64 - 1)));
        }
        *holder = None;
    }

    /// Narrows it to the section with each dimension's first, last and step. Fails with a section outside the bounds.
    pub fn section(&mut self, triplets: &[Option<i64>]) -> Result<(), String> {
        let (declared, mut is_inside) = (ByRank::from_slice(&self.bounds), true);
        for (dim, triplet) in triplets.chunks(3).enumerate().take(self.bounds.len()) {
            let (lower, upper) = self.bounds[dim];
            let (first, step) = (triplet[0].unwrap_or(lower), triplet[2].filter(|&step| step != 0).unwrap_or(1));
            let last = triplet[1].or(upper).unwrap_or(first);
            let count = ((last - first + step) / step).max(0);
            is_inside &= [first, first + (count - 1) * step]
                .iter()
                .all(|&end| lower <= end && upper.is_none_or(|upper| end <= upper));
            self.narrow(dim, first, count, step);
        }
        match is_inside || self.part.len() == 0 {
            true => Ok(()),
            false => {
                let section = self.shown();
                Err(format!("`{section}` reaches outside `{}`", Self { bounds: declared, ..self.clone() }.shown()))
            }
        }
    }

    /// Narrows the last dimension to what some ranges of its subscripts cover.
    pub fn reach(&mut self, ranges: &[i64]) {
        let Some(&(lower, upper)) = self.bounds.last() else { return };
        let used = ranges.chunks(2).filter(|range| range[0] <= range[1]).map(|range| (range[0], range[1]));
        let (first, last) = used
            .reduce(|all, range| (all.0.min(range.0), all.1.max(range.1)))
            .map_or((lower, lower - 1), |(first, last)| (first.max(lower), last.min(upper.unwrap_or(last))));
        self.narrow(self.bounds.len() - 1, first, (last - first + 1).max(0), 1);
    }

    fn narrow(&mut self, dim: usize, first: i64, count: i64, step: i64) {
        let stride = self.part.dims[dim].stride;
        self.part.address = self.part.address.wrapping_add_signed((first - self.bounds[dim].0) as isize * stride);
        self.part.dims[dim] = Dim { extent: count as isize, stride: stride * step as isize };
        self.bounds[dim] = (first, Some(first + (count - 1) * step));
    }

    /// Makes it so many bytes from its first element on.
    pub fn bytes(mut self, bytes: usize) -> Self {
        self.part = Data { address: self.whole.address, element_bytes: bytes, ..Data::default() };
        self.bounds.clear();
        self
    }

    pub fn extent(&self) -> Range<usize> {
        if self.part.address == 0 { 0..0 } else { extent(&self.part) }
    }

    /// Whether a range has something at both the first and the last subscript of the part's last dimension.
    /// That is all that a kernel is known to use, since the other dimensions may have been cut short on purpose.
    pub fn ends_in(&self, range: &Range<usize>) -> bool {
        let mut slice = self.part.clone();
        let Some(last) = slice.dims.pop() else { return false };
        let starts = [0, last.extent - 1].map(|steps| slice.address.wrapping_add_signed(steps * last.stride));
        starts.into_iter().all(|start| overlap(&slice.span_at(start), range))
    }

    /// As a section in the program's own terms.
    pub fn shown(&self) -> String {
        let name = self.mention.map(|it| it.name.as_str()).filter(|name| !name.is_empty()).unwrap_or("data");
        if self.bounds.is_empty() || name.ends_with(')') && !self.mention.is_some_and(|it| it.name.contains('%')) {
            return name.into();
        }
        let range = |&(first, last): &(i64, Option<i64>)| {
            format!("{first}:{}", last.map_or("*".into(), |last| last.to_string()))
        };
        format!("{name}({})", self.bounds.iter().map(range).join(","))
    }
}
