//! What OpenACC's directives become: their part of the module `cufo_runtime`.

mod library;

use std::cell::Cell;

use cufo_compiler::manifest::{Action, Mention};
use smallvec::SmallVec;

use super::statements::STAR;
use crate::acc::Request;
use crate::copy::Direction;
use crate::data::Argument;
use crate::launch::{Configuration, Directed};
use crate::state::runtime;

pub use library::table as library;

super::list!(
    cufo_acc_begin,
    cufo_acc_wait,
    cufo_acc_name,
    cufo_acc_name_object,
    cufo_acc_holder,
    cufo_acc_holder_object,
    cufo_acc_commit,
    cufo_acc_offloads,
    cufo_acc_end,
    cufo_acc_refuse,
    cufo_acc_configure,
    cufo_acc_load,
    cufo_acc_store,
    cufo_acc_address,
    cufo_acc_address_object,
    cufo_acc_at,
    cufo_acc_set,
    cufo_acc_init,
    cufo_acc_shutdown,
    cufo_acc_default_queue,
    cufo_is_misplaced,
    cufo_is_misplaced_object,
);
use self::{
    cufo_acc_address as cufo_acc_address_object, cufo_acc_holder as cufo_acc_holder_object,
    cufo_acc_name as cufo_acc_name_object, cufo_is_misplaced as cufo_is_misplaced_object,
};

thread_local! {
    /// What the next call of the module `openacc` is about, and where the address of its data is kept.
    static CALL: Cell<(Option<&'static Mention>, Option<usize>)> = const { Cell::new((None, None)) };
    /// The site of the directive that began last.
    static SITE: Cell<usize> = const { Cell::new(0) };
}

fn given(value: i64) -> Option<i64> {
    (value != STAR).then_some(value)
}

fn mention(index: i32) -> &'static Mention {
    &runtime().manifest.mentions[index as usize]
}

extern "C" fn cufo_acc_begin(site: i32, on_device: bool, queue: i64) {
    SITE.set(site as usize);
    runtime().begin_frame(Some(site as usize), on_device, given(queue));
}

extern "C" fn cufo_acc_wait(queue: i64) {
    runtime().wait_for_queue(given(queue));
}

extern "C" fn cufo_acc_name(index: i32, data: Argument, lower: Argument, part: Argument) {
    let (runtime, mention) = (runtime(), mention(index));
    let narrow = |request: &mut Request, offloads: bool| {
        part.with_longs(|part| {
            match mention.action {
                _ if part.is_empty() || !offloads => {}
                Action::Use { .. } => request.reach(part),
                _ => request.section(&part.iter().copied().map(given).collect::<SmallVec<[_; 24]>>())?,
            }
            Ok(())
        })
    };
    let named = lower.with_longs(|lower| runtime.request_mention(mention, data, lower, narrow));
    named.unwrap_or_else(|reason: String| runtime.fail(mention.site, reason));
}

extern "C" fn cufo_acc_holder(object: Argument, offset: i32) {
    let holder = object.data().address + offset as usize;
    if !runtime().set_holder(holder) {
        CALL.set((CALL.get().0, Some(holder)));
    }
}

extern "C" fn cufo_acc_commit() {
    runtime().commit();
}

extern "C" fn cufo_acc_offloads() -> bool {
    runtime().offloads()
}

extern "C" fn cufo_acc_end() {
    runtime().end_frame();
}

extern "C" fn cufo_acc_refuse(site: i32) {
    runtime()
        .fail(site as usize, "this construct uses CUDA Fortran's device data or procedures, so the host cannot run it");
}

extern "C" fn cufo_acc_configure(site: i32, kernel: i32, sizes: &[i64; 4]) {
    let [x, y, z, gangs] = sizes.map(|size| Some(size).filter(|&size| size > 0));
    let (site, kernel, stream) = (site as usize, kernel as usize, Some(runtime().launching()));
    runtime().configure(Configuration {
        site,
        kernel,
        grid: [None; 3],
        block: [x, y, z],
        shared_bytes: 0,
        stream,
        directed: Some(Directed { gangs }),
    });
}

extern "C" fn cufo_acc_load(to: Argument, variable: Argument) {
    runtime().copy_scalar(&variable.data(), &to.data(), Direction::ToHost);
}

extern "C" fn cufo_acc_store(variable: Argument, from: Argument) {
    runtime().copy_scalar(&variable.data(), &from.data(), Direction::ToDevice);
}

extern "C" fn cufo_acc_address(index: i32, data: Argument) -> usize {
    let (mention, data) = (mention(index), data.data());
    let request = Request::new(Some(mention), mention.action, data.clone(), &[]);
    if !data.is_contiguous() {
        runtime().fail(mention.site, format!("`use_device` needs contiguous data, which `{}` is not", mention.name));
    }
    runtime().device_address(&request).unwrap_or(data.address)
}

extern "C" fn cufo_acc_at(index: i32) {
    CALL.set((Some(mention(index)), None));
}

extern "C" fn cufo_acc_set(kind: i64, number: i64) {
    if runtime().is_wanted() {
        runtime().choose_device(Some(SITE.get()), kind, given(number));
    }
}

extern "C" fn cufo_acc_init(kind: i64, number: i64) {
    if runtime().is_wanted() {
        runtime().open_device(Some(SITE.get()), kind, given(number));
    }
}

extern "C" fn cufo_acc_shutdown(kind: i64, number: i64) {
    if runtime().is_wanted() {
        runtime().shut_down(Some(SITE.get()), kind, given(number));
    }
}

extern "C" fn cufo_acc_default_queue(queue: i64) {
    if runtime().is_wanted() {
        runtime().set_default_queue(queue);
    }
}

extern "C" fn cufo_is_misplaced(data: Argument) -> bool {
    let address = data.data().address;
    address != 0 && matches!(runtime().reach(address), Ok(None))
}
