//! The routines of the module `openacc`. Each is a frame of its own, as a directive is.
#![allow(unsafe_code, reason = "fills a string of the Fortran program")]

use cufo_compiler::manifest::Action;

use super::CALL;
use crate::acc::{CURRENT, HOST, NVIDIA, Request, SYNC};
use crate::data::{Argument, Data};
use crate::device::{Planes, Rows};
use crate::report::{Call, Origin};
use crate::state::{Runtime, runtime};

// The module's properties of a device.
const MEMORY: i64 = 0;
const FREE_MEMORY: i64 = 1;
const NAME: i64 = 3;
const VENDOR: i64 = 4;
const DRIVER: i64 = 5;

fn site() -> Option<usize> {
    CALL.take().0.map(|mention| mention.site)
}

fn framed<T>(site: Option<usize>, queue: i64, work: impl FnOnce(&'static Runtime) -> T) -> T {
    runtime().begin_frame(site, true, Some(queue));
    let result = work(runtime());
    runtime().end_frame();
    result
}

/// Runs `work` on the request for the call's data, or for so many bytes from its start.
fn with_request<T>(
    data: Data,
    action: Action,
    bytes: Option<i64>,
    queue: i64,
    work: impl FnOnce(&'static Runtime, Request) -> T,
) -> T {
    let (mention, holder) = CALL.take();
    let mut request = Request::new(mention, action, data, &[]);
    request.holder = holder;
    let request = if let Some(bytes) = bytes { request.bytes(bytes.max(0) as usize) } else { request };
    framed(mention.map(|it| it.site), queue, |runtime| work(runtime, request))
}

fn perform(data: Argument, action: Action, bytes: Option<i64>, queue: i64) {
    with_request(data.data(), action, bytes, queue, |runtime, request| {
        runtime.request(request);
        runtime.commit();
    });
}

fn copy(to: usize, from: usize, bytes: i64, queue: i64) {
    let site = site();
    framed(site, queue, |runtime| {
        let side =
            |address| runtime.place(address).map(|place| place.map_or((address, false), |it| (it.address, true)));
        let (origin, bytes) = (site.map_or(Origin::Call(Call::OpenAcc), Origin::Site), bytes.max(0) as usize);
        let copied = runtime.lane(runtime.launching()).and_then(|lane| {
            let rows = Rows::linear(side(to)?, side(from)?, bytes);
            runtime.timed_copy(origin, lane, [to, from], bytes, || {
                runtime.copy_for_call(lane, rows, Planes::ONE, lane.stream != 0)
            })
        });
        runtime.ensure(site, "this copy", copied);
    });
}

fn property(number: i64, kind: i64, property: i64) -> i64 {
    let (runtime, site) = (runtime(), site());
    match (runtime.named_device(site, kind, Some(number)), property) {
        (Some(device), MEMORY) => runtime.devices[device].info().memory_bytes as i64,
        (Some(device), FREE_MEMORY) => runtime.ensure(site, "asking the device", runtime.free_bytes(device)) as i64,
        _ => 0,
    }
}

extern "C" fn acc_on_device(kind: i32) -> i32 {
    (i64::from(kind) == HOST).into()
}

extern "C" fn acc_get_property_string(number: i32, kind: i32, property: i32, string: *mut u8, length: usize) {
    let device =
        runtime().named_device(site(), kind.into(), Some(number.into())).map(|index| &runtime().devices[index]);
    let text = match (device, i64::from(property)) {
        (Some(device), NAME) => device.info().name.clone(),
        (Some(device), VENDOR) => if device.info().emulated { "cufo" } else { "NVIDIA" }.into(),
        (Some(device), DRIVER) => format!("CUDA {}.{}", device.version() / 1000, device.version() % 1000 / 10),
        _ => String::new(),
    };
    // SAFETY: gfortran passes a string's address, and its length after the other arguments.
    crate::entries::cudafor::pad(unsafe { std::slice::from_raw_parts_mut(string, length) }, &text);
}

/// Defines `table` from each routine's name after `cufo_acc_`, its arguments and its body.
macro_rules! routines {
    ($($name:ident($($argument:ident: $ty:ty),*) $(-> $result:ty)? = $body:expr;)*) => {
        fn plain() -> Vec<(String, usize)> {
            vec![$({
                extern "C" fn routine($($argument: $ty),*) $(-> $result)? { $body }
                (format!("cufo_acc_{}_", stringify!($name).trim_start_matches("r#")), routine as *const () as usize)
            }),*]
        }
    };
}

routines! {
    count(kind: i64) -> i32 = match runtime().device_type(kind).filter(|_| kind != 0) {
        Some(NVIDIA) => runtime().devices.len() as i32,
        found => found.is_some().into(),
    };
    set_type(kind: i64) = runtime().choose_device(site(), kind, None);
    r#type() -> i32 = runtime().device_type(CURRENT).unwrap_or_default() as i32;
    set_number(number: i64, kind: i64) = runtime().choose_device(site(), kind, Some(number));
    number(kind: i64) -> i32 = runtime().named_device(site(), kind, None).unwrap_or(0) as i32;
    property(number: i64, kind: i64, which: i64) -> i64 = property(number, kind, which);
    init_type(kind: i64) = runtime().open_device(site(), kind, None);
    init_number(number: i64, kind: i64) = runtime().open_device(site(), kind, Some(number));
    shutdown_type(kind: i64) = runtime().shut_down(site(), kind, None);
    shutdown_number(number: i64, kind: i64) = runtime().shut_down(site(), kind, Some(number));
    memory() -> i64 = property(runtime().current_device() as i64, CURRENT, MEMORY);
    free_memory() -> i64 = property(runtime().current_device() as i64, CURRENT, FREE_MEMORY);
    clear_pool() = _ = runtime().empty_pool(runtime().current_device());
    is_idle(queue: i64) -> i32 = runtime().is_idle(site(), Some(queue)).into();
    are_idle() -> i32 = runtime().is_idle(site(), None).into();
    finish(queue: i64) = framed(site(), SYNC, |runtime| runtime.wait_for_queue(Some(queue)));
    finish_all() = framed(site(), SYNC, |runtime| runtime.wait_for_queue(None));
    follow(queue: i64, follower: i64) = framed(site(), follower, |runtime| runtime.wait_for_queue(Some(queue)));
    follow_all(follower: i64) = framed(site(), follower, |runtime| runtime.wait_for_queue(None));
    get_default() -> i32 = runtime().default_queue() as i32;
    set_default(queue: i64) = runtime().set_default_queue(queue);
    stream(queue: i64) -> i64 = runtime().queue(site(), queue).unwrap_or(0);
    set_stream(queue: i64, stream: i64) = runtime().set_queue(queue, stream);
    is_present(data: Argument, bytes: Option<&i64>) -> i32 = {
        with_request(data.data(), LOOK, bytes.copied(), SYNC, |runtime, request| runtime.is_present(&request).into())
    };
    malloc(bytes: i64) -> usize = {
        let allocated = usize::try_from(bytes).ok().filter(|&bytes| bytes > 0).and_then(|bytes| runtime().allocate(bytes).ok());
        allocated.map_or(0, |address| runtime().bare(address))
    };
    free(address: usize) = if address != 0 { runtime().ensure(site(), "`acc_free`", runtime().free_bare(address, false)) };
    device_address(data: Argument) -> usize = {
        with_request(data.data(), LOOK, None, SYNC, |runtime, request| runtime.device_address(&request).unwrap_or(0))
    };
    host_address(address: usize) -> usize = runtime().host_address(address);
    map(data: Argument, device: Argument, bytes: i64) = map(data.data(), device.data().address, bytes);
    map_address(data: Argument, device: usize, bytes: i64) = map(data.data(), device, bytes);
    map_addresses(data: usize, device: usize, bytes: i64) = map(Data::bytes_at(data, 1), device, bytes);
    unmap(data: Argument) = with_request(data.data(), LOOK, None, SYNC, |runtime, request| runtime.unmap_data(&request));
    unmap_address(data: usize) = with_request(Data::bytes_at(data, 1), LOOK, None, SYNC, |runtime, request| runtime.unmap_data(&request));
    copy(to: Argument, from: Argument, bytes: i64) = copy(to.data().address, from.data().address, bytes, SYNC);
    copy_to_address(to: usize, from: Argument, bytes: i64) = copy(to, from.data().address, bytes, SYNC);
    copy_from_address(to: Argument, from: usize, bytes: i64) = copy(to.data().address, from, bytes, SYNC);
    copy_addresses(to: usize, from: usize, bytes: i64) = copy(to, from, bytes, SYNC);
    copy_async(to: Argument, from: Argument, bytes: i64, queue: i64) = copy(to.data().address, from.data().address, bytes, queue);
    copy_to_address_async(to: usize, from: Argument, bytes: i64, queue: i64) = copy(to, from.data().address, bytes, queue);
    copy_from_address_async(to: Argument, from: usize, bytes: i64, queue: i64) = copy(to.data().address, from, bytes, queue);
    copy_addresses_async(to: usize, from: usize, bytes: i64, queue: i64) = copy(to, from, bytes, queue);
    attach(data: Argument) = perform(data, Action::Attach { held: false }, None, SYNC);
    attach_async(data: Argument, queue: i64) = perform(data, Action::Attach { held: false }, None, queue);
    detach(data: Argument) = perform(data, Action::Detach { finalize: false }, None, SYNC);
    detach_async(data: Argument, queue: i64) = perform(data, Action::Detach { finalize: false }, None, queue);
    detach_finalize(data: Argument) = perform(data, Action::Detach { finalize: true }, None, SYNC);
    detach_finalize_async(data: Argument, queue: i64) = perform(data, Action::Detach { finalize: true }, None, queue);
}

const LOOK: Action = Action::Look { if_present: true };

fn map(data: Data, device: usize, bytes: i64) {
    with_request(data, LOOK, Some(bytes), SYNC, |runtime, request| runtime.map_data(&request, device));
}

/// The three forms of each routine that does what a clause does.
macro_rules! data_routines {
    ($($name:literal = $action:expr),* $(,)?) => {
        [$({
            extern "C" fn now(data: Argument, bytes: Option<&i64>) { perform(data, $action, bytes.copied(), SYNC) }
            extern "C" fn queued(data: Argument, bytes: i64, queue: i64) { perform(data, $action, Some(bytes), queue) }
            extern "C" fn whole(data: Argument, queue: i64) { perform(data, $action, None, queue) }
            [("", now as *const ()), ("_async", queued as _), ("_whole_async", whole as _)].map(|(form, it)| (format!("cufo_acc_{}{form}_", $name), it as usize))
        }),*]
    };
}

pub fn table() -> Vec<(String, usize)> {
    let data = data_routines![
        "copyin" = Action::Enter { copy_in: true, zero: false },
        "create" = Action::Enter { copy_in: false, zero: false },
        "copyout" = Action::Exit { copy_out: true, finalize: false },
        "copyout_finalize" = Action::Exit { copy_out: true, finalize: true },
        "delete" = Action::Exit { copy_out: false, finalize: false },
        "delete_finalize" = Action::Exit { copy_out: false, finalize: true },
        "update_device" = Action::Update { to_device: true, if_present: false },
        "update_self" = Action::Update { to_device: false, if_present: false },
    ];
    let named =
        [("acc_on_device_", acc_on_device as *const ()), ("acc_get_property_string_", acc_get_property_string as _)];
    plain()
        .into_iter()
        .chain(data.into_iter().flatten())
        .chain(named.map(|(name, it)| (name.into(), it as usize)))
        .collect()
}
