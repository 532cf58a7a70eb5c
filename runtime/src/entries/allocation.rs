//! The program's `malloc`, `realloc` and `free`, through which allocatables get to the device.
#![allow(unsafe_code, reason = "stands between the Fortran program and the C allocator")]

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};

use cufo_compiler::{Code, Diagnostic};
use parking_lot::Mutex;

use crate::data::Argument;
use crate::memory::Life;
use crate::state::runtime;

super::list!(
    cufo_place_next,
    cufo_placed,
    cufo_placed_object,
    cufo_manage_all,
    cufo_manage_no_more,
    cufo_align_next,
    cufo_lend_next,
    cufo_disown,
    __wrap_malloc,
    __wrap_realloc,
    __wrap_free
);

use self::cufo_placed as cufo_placed_object;

// The places of the module `cufo_runtime`; the third is pinned memory.
const DEVICE: i32 = 1;
const STATIC: i32 = 2;
const MANAGED: i32 = 4;
const STAGED: i32 = 8;
const SHADOWED: i32 = 16;

#[derive(Clone, Copy)]
struct Request {
    site: usize,
    place: i32,
    global: Option<usize>,
    /// Whether the statement has a `stat=`.
    checked: bool,
}

/// What is asked of an allocation that needs none of the device's memory.
#[derive(Clone, Copy)]
enum Wish {
    Aligned(usize),
    At(usize),
}

/// The addresses that allocatables hold without owning them, once for each holder.
static LOANS: Mutex<Vec<usize>> = Mutex::new(Vec::new());
/// Spares every `free` the lock, in the many programs that never lend.
static HAS_LENT: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// How many statements under way want managed memory for all, and the last to begin.
    static MANAGING: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    static WISH: Cell<Option<Wish>> = const { Cell::new(None) };
    /// Where this thread's next allocation goes, if not to the heap.
    static NEXT: Cell<Option<Request>> = const { Cell::new(None) };
    /// The request that was served last, and its address.
    static SERVED: Cell<Option<(Request, usize)>> = const { Cell::new(None) };
}

extern "C" fn cufo_place_next(site: i32, place: i32, global: i32, checked: i32) {
    NEXT.set(Some(Request { site: site as usize, place, global: global.try_into().ok(), checked: checked != 0 }));
}

extern "C" fn cufo_manage_all(site: i32) {
    MANAGING.set((MANAGING.get().0 + 1, site as usize));
}

extern "C" fn cufo_manage_no_more() {
    MANAGING.set((MANAGING.get().0 - 1, MANAGING.get().1));
}

extern "C" fn cufo_align_next(bytes: usize) {
    WISH.set(Some(Wish::Aligned(bytes)));
}

extern "C" fn cufo_lend_next(address: usize) {
    WISH.set(Some(Wish::At(address)));
    HAS_LENT.store(true, Ordering::Release);
    LOANS.lock().push(address);
}

extern "C" fn cufo_disown(address: usize) {
    HAS_LENT.store(true, Ordering::Release);
    let mut loans = LOANS.lock();
    if !loans.contains(&address) {
        loans.push(address);
    }
}

/// Makes sure that the statement's own `malloc` took the request.
extern "C" fn cufo_placed(data: Argument) {
    let (unserved, served, address) = (NEXT.take(), SERVED.take(), data.data().address);
    WISH.take();
    // With `stat=`, an object that is already allocated is left as it is.
    let misplaced = unserved.filter(|request| !request.checked).map(|request| request.site);
    if let Some(site) = misplaced.or(served.filter(|&(_, given)| given != address).map(|(request, _)| request.site)) {
        runtime()
            .fail(site, "this object could not be placed in device memory, because its subscripts allocate memory too");
    }
    let given = match served.filter(|_| address != 0).map(|(request, _)| request) {
        Some(request) if request.place & STAGED != 0 => (request, runtime().send_staged(address)),
        Some(request) if request.place & SHADOWED != 0 && data.data().len() > 0 => {
            // SAFETY: shadowed data stays readable, and gfortran has just given its first element a value.
            let element = unsafe { std::slice::from_raw_parts(address as *const u8, data.data().element_bytes) };
            (request, runtime().set_initial(address, element.into()))
        }
        _ => return,
    };
    runtime().check(given.0.site, "giving device data its default values", given.1);
}

extern "C" fn __wrap_malloc(bytes: usize) -> *mut c_void {
    let Some(request) = NEXT.take() else {
        return match WISH.take() {
            None if MANAGING.get().0 > 0 => {
                let allocated = runtime().allocate_managed(bytes, None);
                runtime().check(MANAGING.get().1, &format!("allocating {bytes} bytes"), allocated) as _
            }
            // SAFETY: any size is valid.
            None => unsafe { libc::malloc(bytes) },
            // SAFETY: so is any alignment, which the call rounds up or refuses.
            Some(Wish::Aligned(alignment)) => unsafe { libc::memalign(alignment, bytes) },
            Some(Wish::At(address)) => address as _,
        };
    };
    let runtime = runtime();
    let has_stand_in = request.place & (STAGED | SHADOWED) != 0;
    let allocated = match request.place & !(STAGED | SHADOWED) {
        DEVICE if has_stand_in => runtime.allocate_indirect(bytes, Life::Allocated, true),
        DEVICE => runtime.allocate(bytes),
        STATIC => runtime.allocate_indirect(bytes, Life::Static(request.global), has_stand_in),
        MANAGED => runtime.allocate_managed(bytes, request.global),
        _ => runtime.allocate_pinned(bytes),
    };
    let address = match allocated {
        Ok(address) => address,
        Err(error) if request.checked && !error.is_kernel_fault() => {
            runtime.status(Err(error));
            0
        }
        _ => runtime.check(request.site, &format!("allocating {bytes} bytes"), allocated),
    };
    SERVED.set(Some((request, address)));
    address as _
}

extern "C" fn __wrap_realloc(old: *mut c_void, bytes: usize) -> *mut c_void {
    let runtime = runtime();
    match runtime.allocation_at(old as usize) {
        None => {
            forget(old);
            // SAFETY: the address is the C allocator's, as it is not ours.
            unsafe { libc::realloc(old, bytes) }
        }
        Some((_, false)) => runtime.abort(Diagnostic::error(Code::Runtime, "host code tried to resize a device array")),
        Some((old_bytes, true)) => match runtime.managed_as_pinned(old as usize) {
            Some(_) => runtime.allocate_managed(bytes, None),
            None => runtime.allocate_pinned(bytes),
        }
        .map_or(std::ptr::null_mut(), |new| {
            // SAFETY: both are live, separate host allocations of at least this size.
            unsafe { std::ptr::copy_nonoverlapping(old.cast::<u8>(), new as *mut u8, old_bytes.min(bytes)) };
            runtime.free(old as usize);
            new as _
        }),
    }
}

extern "C" fn __wrap_free(address: *mut c_void) {
    // Of the holders of an address, the last to let go frees it.
    if HAS_LENT.load(Ordering::Acquire) {
        let mut loans = LOANS.lock();
        if let Some(loan) = loans.iter().position(|&lent| lent == address as usize) {
            loans.swap_remove(loan);
            return;
        }
    }
    if !runtime().free(address as usize) {
        forget(address);
        // SAFETY: the address is null or the C allocator's, as it is not ours.
        unsafe { libc::free(address) }
    }
}

/// Other data may come to have this address, and must not seem to be on the device.
fn forget(address: *mut c_void) {
    // SAFETY: the address is null or the C allocator's.
    runtime().forget(|| address as usize..address as usize + unsafe { libc::malloc_usable_size(address) });
}
