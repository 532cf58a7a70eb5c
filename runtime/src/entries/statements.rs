//! What rewritten statements call: the module `cufo_runtime`.
#![allow(unsafe_code, reason = "reads an array that the Fortran program passes by address")]

use std::cell::RefCell;

use crate::data::{Argument, Data, integers};
use crate::launch::{Configuration, Sizes};
use crate::state::runtime;

super::list!(
    cufo_at,
    cufo_configure,
    cufo_pass,
    cufo_pass_bounds,
    cufo_pass_open,
    cufo_launch,
    cufo_take,
    cufo_copy,
    cufo_differs,
    cufo_byte_count,
    cufo_fetch,
    cufo_initialise,
    cufo_pack,
    cufo_unpack,
    cufo_address,
    cufo_parts_of,
    cufo_parts_of_object,
    cufo_pass_object,
    cufo_copy_object,
    cufo_differs_object,
    cufo_initialise_object,
);

use self::{
    cufo_copy as cufo_copy_object, cufo_differs as cufo_differs_object, cufo_initialise as cufo_initialise_object,
    cufo_parts_of as cufo_parts_of_object, cufo_pass as cufo_pass_object,
};

/// `cufo_star` in the module.
pub const STAR: i64 = -i64::MAX;

/// One integer, a `dim3`, or a kernel loop's list of three.
fn sizes(argument: Argument) -> Sizes {
    let data = argument.data();
    data.with_bytes(|bytes| {
        let mut given = integers(bytes, if data.is_integer { data.element_bytes } else { 4 });
        let mut next = || Some(given.next().unwrap_or(1)).filter(|&size| size != STAR);
        [next(), next(), next()]
    })
}

extern "C" fn cufo_at(site: i32) {
    crate::timing::set_calling_site(site.try_into().ok());
}

extern "C" fn cufo_configure(site: i32, kernel: i32, grid: Argument, block: Argument, shared_bytes: i64, stream: i64) {
    let (site, kernel, stream) = (site as usize, kernel as usize, (stream != STAR).then_some(stream));
    runtime().configure(Configuration {
        site,
        kernel,
        grid: sizes(grid),
        block: sizes(block),
        shared_bytes,
        stream,
        directed: None,
    });
}

extern "C" fn cufo_pass(argument: Argument) {
    runtime().pass(argument);
}

extern "C" fn cufo_pass_bounds(lower: *const i64) {
    // SAFETY: generated code passes `lbound` of the argument before, which has one element for each rank.
    runtime().pass_bounds(|dim| unsafe { lower.add(dim).read() });
}

extern "C" fn cufo_pass_open() {
    runtime().pass_open();
}

extern "C" fn cufo_launch() {
    runtime().launch();
}

extern "C" fn cufo_take(variable: Argument) {
    runtime().take_result(&variable.data());
}

thread_local! {
    /// By side: the array over which the next copy's scalar is repeated.
    static WHOLES: RefCell<[Option<Data>; 2]> = const { RefCell::new([None, None]) };
}

extern "C" fn cufo_parts_of(side: i32, array: Argument) {
    WHOLES.with_borrow_mut(|wholes| wholes[side as usize] = Some(array.data()));
}

extern "C" fn cufo_copy(site: i32, to: Argument, from: Argument, spaced: i32) {
    let mut sides = [to.read(spaced & 1 != 0), from.read(spaced & 2 != 0)];
    for (side, whole) in sides.iter_mut().zip(WHOLES.take()) {
        if let Some(whole) = whole {
            (side.address, side.dims) = (if whole.address == 0 { 0 } else { side.address }, whole.dims);
        }
    }
    runtime().assign(site as usize, &sides[0], &sides[1]);
}

extern "C" fn cufo_differs(to: Argument, from: Argument) -> bool {
    let (to, from) = (to.data(), from.data());
    // An unallocated value is left for the copy to report.
    from.address != 0 && (to.address == 0 || !to.extents().eq(from.extents()))
}

extern "C" fn cufo_byte_count(data: Argument) -> i64 {
    data.data().bytes() as i64
}

extern "C" fn cufo_fetch(site: i32, bytes: usize, from: Argument) {
    let from = from.data();
    runtime().assign(site as usize, &from.packed_at(bytes), &from);
}

extern "C" fn cufo_initialise(site: i32, data: Argument, from: Argument) {
    let (wanted, given) = (data.data().len(), from.data().len());
    if !from.data().dims.is_empty() && given != wanted {
        runtime().fail(site as usize, format!("this variable has {wanted} elements, but {given} initial values"));
    }
    let set = runtime().set_initial(data.data().address, from.bytes().into_vec());
    runtime().check(site as usize, "giving device data its initial value", set);
}

extern "C" fn cufo_pack(site: i32, array: Argument) -> usize {
    let data = array.data();
    if data.is_contiguous() { data.address } else { runtime().pack(site as usize, &data) }
}

extern "C" fn cufo_unpack(site: i32, array: Argument, packed: Argument, written: i32) {
    let (original, copy) = (array.data(), packed.data());
    if original.address != copy.address {
        runtime().unpack(site as usize, &original, &copy, written != 0);
    }
}

extern "C" fn cufo_address(site: i32, address: usize) -> usize {
    runtime().check(site as usize, "reaching the data", runtime().place(address)).map_or(address, |place| place.address)
}
