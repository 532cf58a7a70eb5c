//! Fortran data as gfortran describes it to a procedure with an assumed-rank argument.
#![allow(unsafe_code, reason = "reads the descriptors and the host data of the Fortran program")]

use std::ops::Range;

use smallvec::SmallVec;

/// The start of gfortran's descriptor, as it has been since version 8. One [`RawDim`] for each rank follows it.
#[repr(C)]
pub struct Descriptor {
    base: usize,
    offset: isize,
    element_bytes: usize,
    version: i32,
    rank: i8,
    class: i8,
    attribute: i16,
    /// The bytes that a stride of one covers. It is not always set where that is `element_bytes`.
    span: isize,
}

#[repr(C)]
struct RawDim {
    stride: isize,
    lower: isize,
    upper: isize,
}

/// Something for each dimension. Up to Fortran 2003's highest rank it needs no allocation.
pub type ByRank<T> = SmallVec<[T; 7]>;

const INTEGER_CLASS: i8 = 1;
const REAL_CLASS: i8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dim {
    /// Negative for the last dimension of an assumed-size array, once the program has said that it is one.
    pub extent: isize,
    /// In bytes.
    pub stride: isize,
}

/// An array or a scalar in either memory. Data that is absent or not allocated has the address 0.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Data {
    pub address: usize,
    pub element_bytes: usize,
    pub is_integer: bool,
    pub dims: ByRank<Dim>,
}

/// A descriptor as an argument of an entry point. Only Fortran makes one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Argument(*const Descriptor);

impl Argument {
    pub fn data(self) -> Data {
        self.read(false)
    }

    /// `spaced` is for a pointer or a component, whose elements may lie within larger ones.
    pub fn read(self, spaced: bool) -> Data {
        let mut data = Data::default();
        self.read_into(spaced, &mut data);
        data
    }

    pub fn read_into(self, spaced: bool, data: &mut Data) {
        data.clear();
        // SAFETY: gfortran passes null or a descriptor that lives for the call.
        let Some(descriptor) = unsafe { self.0.as_ref() }.filter(|descriptor| descriptor.base != 0) else {
            return;
        };
        // SAFETY: as many dimensions as its rank follow a descriptor.
        let dims = unsafe { std::slice::from_raw_parts(self.0.add(1).cast::<RawDim>(), descriptor.rank as usize) };
        let unit = if spaced { descriptor.span } else { descriptor.element_bytes as isize };
        (data.address, data.element_bytes) = (descriptor.base, descriptor.element_bytes);
        data.is_integer = descriptor.class == INTEGER_CLASS;
        for dim in dims {
            data.dims.push(Dim { extent: (dim.upper - dim.lower + 1).max(0), stride: dim.stride * unit });
        }
    }

    /// The bytes of a contiguous value on the host.
    pub fn bytes(self) -> SmallVec<[u8; 24]> {
        self.data().host_bytes()
    }

    /// Shows `look` a contiguous list of `integer(8)`.
    pub fn with_longs<T>(self, look: impl FnOnce(&[i64]) -> T) -> T {
        self.data().with_bytes(|bytes| look(if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }))
    }

    pub fn is_real(self) -> bool {
        // SAFETY: as in `read`.
        unsafe { self.0.as_ref() }.is_some_and(|descriptor| descriptor.class == REAL_CLASS)
    }

    /// The value of an integer scalar of any kind.
    pub fn integer(self) -> Option<i64> {
        let data = self.data();
        (data.is_integer && data.dims.is_empty()).then(|| integers(&data.host_bytes(), data.element_bytes).next())?
    }
}

/// The integers of `width` bytes each that `bytes` holds.
pub fn integers(bytes: &[u8], width: usize) -> impl Iterator<Item = i64> {
    bytes.chunks_exact(width).map(|chunk| match (chunk.first_chunk(), chunk.first_chunk()) {
        (Some(&long), _) => i64::from_le_bytes(long),
        (_, Some(&word)) => i32::from_le_bytes(word).into(),
        _ => {
            let sign = i64::from(chunk[chunk.len() - 1] as i8 >> 7);
            chunk.iter().rev().fold(sign, |value, &byte| value << 8 | i64::from(byte))
        }
    })
}

impl Data {
    pub fn bytes_at(address: usize, bytes: usize) -> Self {
        Self { address, element_bytes: bytes, ..Self::default() }
    }

    /// Makes it absent.
    pub fn clear(&mut self) {
        (self.address, self.element_bytes, self.is_integer) = (0, 0, false);
        self.dims.clear();
    }

    /// Shows `look` the bytes of a contiguous value on the host.
    pub fn with_bytes<T>(&self, look: impl FnOnce(&[u8]) -> T) -> T {
        match self.address {
            0 => look(&[]),
            // SAFETY: generated code passes only contiguous host values where their bytes are wanted.
            address => look(unsafe { std::slice::from_raw_parts(address as *const u8, self.bytes()) }),
        }
    }

    pub fn host_bytes(&self) -> SmallVec<[u8; 24]> {
        self.with_bytes(SmallVec::from_slice)
    }

    pub fn extents(&self) -> impl Iterator<Item = usize> {
        self.dims.iter().map(|dim| dim.extent.max(0) as usize)
    }

    pub fn len(&self) -> usize {
        self.extents().product()
    }

    pub fn bytes(&self) -> usize {
        self.len() * self.element_bytes
    }

    /// Whether the elements lie next to each other in array element order.
    pub fn is_contiguous(&self) -> bool {
        let mut expected = self.element_bytes as isize;
        self.dims.iter().any(|dim| dim.extent == 0)
            || self.dims.iter().all(|dim| {
                let fits = dim.extent == 1 || dim.stride == expected;
                expected *= dim.extent;
                fits
            })
    }

    /// The same shape, contiguous from `address` on.
    pub fn packed_at(&self, address: usize) -> Self {
        let mut stride = self.element_bytes as isize;
        let dims = self.extents().map(|extent| {
            let dim = Dim { extent: extent as isize, stride };
            stride *= dim.extent;
            dim
        });
        Self { address, dims: dims.collect(), ..*self }
    }

    /// The addresses from the lowest element to the end of the highest.
    pub fn span(&self) -> Range<usize> {
        self.span_at(self.address)
    }

    /// The same, if the first element were at `address`.
    pub fn span_at(&self, address: usize) -> Range<usize> {
        if self.len() == 0 {
            return address..address;
        }
        let reaches = || self.dims.iter().map(|dim| (dim.extent - 1) * dim.stride);
        let (below, above): (isize, isize) =
            (reaches().filter(|&reach| reach < 0).sum(), reaches().filter(|&reach| reach > 0).sum());
        address.wrapping_add_signed(below)..address.wrapping_add_signed(above) + self.element_bytes
    }

    pub fn shape_text(&self) -> String {
        format!("({})", self.extents().map(|extent| extent.to_string()).collect::<Vec<_>>().join(","))
    }
}

pub fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}
