//! cuFFT's plans and their transforms.

mod cpu;
mod layout;

use std::ptr::null_mut;
use std::sync::LazyLock;

use cudarc::cufft::sys::{self, cufftType};
use cufo_compiler::Library;

use self::layout::{Embedding, INVALID_SIZE, Shape};
use super::failure::{Failure, Result, absent, checked};
use super::memory::{give, on_device, on_host};
use super::{Queue, Registry, functions};
use crate::state::runtime;

const INVALID_PLAN: i32 = 1;

const FORWARD: i32 = -1;
const INVERSE: i32 = 1;

static PLANS: Registry<Plan> = Registry::new();

/// Calls the real library.
macro_rules! cufft {
    ($function:ident($($argument:expr),*)) => {{
        require_library();
        // SAFETY: the library is present, and each pointer is to our own value or to data that has been checked.
        checked(unsafe { sys::$function($($argument),*) } as i32)
    }};
}

fn require_library() {
    // SAFETY: loading NVIDIA's library runs only its own initialisers.
    static PRESENT: LazyLock<bool> = LazyLock::new(|| unsafe { sys::is_culib_present() });
    if !*PRESENT {
        absent(Library::Cufft)
    }
}

struct Plan {
    queue: Queue,
    /// The real library's plan, on a GPU.
    native: sys::cufftHandle,
    shape: Option<Shape>,
    work_bytes: usize,
}

fn create() -> Result<i32> {
    let (queue, mut native) = (Queue::current(), 0);
    if queue.enter_gpu()? {
        cufft!(cufftCreate(&mut native))?;
    }
    Ok(PLANS.add(Plan { queue, native, shape: None, work_bytes: 0 }) as i32)
}

fn destroy(plan: i32) -> Result<()> {
    PLANS.remove(plan as usize, |plan| if plan.queue.enter_gpu()? { cufft!(cufftDestroy(plan.native)) } else { Ok(()) })
}

/// Does `work` with the real library's plan, if there is one.
fn forward(plan: i32, work: impl FnOnce(&Plan) -> Result<()>) -> Result<()> {
    PLANS.with(plan as usize, |plan| if plan.queue.enter_gpu()? { work(plan) } else { Ok(()) })
}

/// Gives the size of the work area. Every way to describe a transform is a case of this one.
fn make(plan: i32, shape: Shape) -> Result<usize> {
    PLANS.with(plan as usize, |plan| {
        if plan.queue.enter_gpu()? {
            // cuFFT has several statuses for a lack of memory, and a plan gets only one attempt.
            runtime().empty_pool(plan.queue.device);
            let Shape { transform, mut sizes, batch, mut embeddings } = shape.clone();
            let [(a, b, c), (d, e, f)] = match &mut embeddings {
                Some(sides) => sides.each_mut().map(|it| (it.extents.as_mut_ptr(), it.stride, it.distance)),
                None => [(null_mut(), 1, 0); 2],
            };
            let (rank, sizes, bytes) = (sizes.len() as i32, sizes.as_mut_ptr(), &mut plan.work_bytes);
            cufft!(cufftMakePlanMany64(plan.native, rank, sizes, a, b, c, d, e, f, transform, batch, bytes))?;
        }
        plan.shape = Some(shape);
        Ok(plan.work_bytes)
    })
}

fn plan(variable: *mut i32, shape: Shape) -> Result<()> {
    let plan = create()?;
    make(plan, shape).and_then(|_| give("plan", variable, plan)).inspect_err(|_| drop(destroy(plan)))
}

/// The size of the work area, from a plan that allocates none.
fn measure(shape: Shape, variable: *mut usize) -> Result<()> {
    let plan = create()?;
    let bytes = forward(plan, |plan| cufft!(cufftSetAutoAllocation(plan.native, 0))).and_then(|()| make(plan, shape));
    destroy(plan).and(give("workSize", variable, bytes?))
}

fn packed(transform: i32, sizes: &[i32], batch: i32) -> Result<Shape> {
    Shape::new(transform, &sizes.iter().map(|&size| size.into()).collect::<Vec<_>>(), batch.into(), None)
}

/// Each side is the program's extents, its stride and its distance.
fn many<I: Copy + Into<i64>>(
    rank: i32,
    sizes: *const I,
    sides: [(*const I, I, I); 2],
    transform: i32,
    batch: I,
) -> Result<Shape> {
    if !(1..=3).contains(&rank) {
        return Err(Failure::Status(INVALID_SIZE, format!("`rank` is {rank}, but must be 1, 2 or 3")));
    }
    let read = |name, array: *const I| -> Result<Vec<i64>> {
        on_host(name, array as usize)?;
        // SAFETY: the API asks for an element for each dimension.
        Ok(unsafe { std::slice::from_raw_parts(array, rank as usize) }.iter().map(|&it| it.into()).collect())
    };
    let embedding = |name, (extents, stride, distance): (_, I, I)| -> Result<_> {
        Ok(Embedding { extents: read(name, extents)?, stride: stride.into(), distance: distance.into() })
    };
    let embeddings = match sides.iter().all(|(extents, ..)| extents.is_null()) {
        true => None,
        false => Some([embedding("inembed", sides[0])?, embedding("onembed", sides[1])?]),
    };
    Shape::new(transform, &read("n", sizes)?, batch.into(), embeddings)
}

fn execute(plan: i32, transform: cufftType, input: usize, output: usize, direction: i32) -> Result<()> {
    PLANS.with(plan as usize, |plan| {
        let real = plan.queue.enter_gpu()?;
        let shape =
            plan.shape.as_ref().ok_or_else(|| Failure::Status(INVALID_PLAN, "the plan has no sizes yet".into()))?;
        if shape.transform != transform {
            return Err(Failure::Value(format!("the plan is for {:?}", shape.transform)));
        }
        if direction != FORWARD && direction != INVERSE {
            return Err(Failure::Value(format!("`direction` is {direction}, not CUFFT_FORWARD or CUFFT_INVERSE")));
        }
        let sides = shape.sides(input == output);
        let (from, to) = (on_device("idata", input, sides[0].bytes())?, on_device("odata", output, sides[1].bytes())?);
        match transform {
            _ if !real => plan.queue.emulate(move || cpu::transform(&sides, [from, to], direction == FORWARD)),
            cufftType::CUFFT_C2C => cufft!(cufftExecC2C(plan.native, from as _, to as _, direction)),
            cufftType::CUFFT_R2C => cufft!(cufftExecR2C(plan.native, from as _, to as _)),
            cufftType::CUFFT_C2R => cufft!(cufftExecC2R(plan.native, from as _, to as _)),
            cufftType::CUFFT_Z2Z => cufft!(cufftExecZ2Z(plan.native, from as _, to as _, direction)),
            cufftType::CUFFT_D2Z => cufft!(cufftExecD2Z(plan.native, from as _, to as _)),
            cufftType::CUFFT_Z2D => cufft!(cufftExecZ2D(plan.native, from as _, to as _)),
        }
    })
}

/// Defines the four functions that take each way to describe a transform.
macro_rules! planners {
    ($([$plan:ident $make:ident $size:ident $estimate:ident] ($($argument:ident: $ty:ty),*) $shape:expr;)*) => {
        mod planners {
            use super::*;

            functions! { Cufft: $(
                fn $plan(variable: *mut i32, $($argument: $ty),*) { plan(variable, $shape?) }
                fn $make(plan: i32, $($argument: $ty,)* bytes: *mut usize) { give("workSize", bytes, make(plan, $shape?)?) }
                fn $estimate($($argument: $ty,)* bytes: *mut usize) { measure($shape?, bytes) }

                fn $size(plan: i32, $($argument: $ty,)* bytes: *mut usize) {
                    forward(plan, |_| Ok(())).and_then(|()| measure($shape?, bytes))
                }
            )* }
        }
    };
}

planners! {
    [cufftPlan1d cufftMakePlan1d cufftGetSize1d cufftEstimate1d]
        (nx: i32, transform: i32, batch: i32) packed(transform, &[nx], batch);
    [cufftPlan2d cufftMakePlan2d cufftGetSize2d cufftEstimate2d]
        (nx: i32, ny: i32, transform: i32) packed(transform, &[nx, ny], 1);
    [cufftPlan3d cufftMakePlan3d cufftGetSize3d cufftEstimate3d]
        (nx: i32, ny: i32, nz: i32, transform: i32) packed(transform, &[nx, ny, nz], 1);
    [cufftPlanMany cufftMakePlanMany cufftGetSizeMany cufftEstimateMany]
        (rank: i32, n: *const i32, inembed: *const i32, istride: i32, idist: i32,
            onembed: *const i32, ostride: i32, odist: i32, transform: i32, batch: i32)
        many(rank, n, [(inembed, istride, idist), (onembed, ostride, odist)], transform, batch);
    // cuFFT itself lacks the first and the last, which programs built with `-i8` need.
    [cufftPlanMany64 cufftMakePlanMany64 cufftGetSizeMany64 cufftEstimateMany64]
        (rank: i32, n: *const i64, inembed: *const i64, istride: i64, idist: i64,
            onembed: *const i64, ostride: i64, odist: i64, transform: i32, batch: i64)
        many(rank, n, [(inembed, istride, idist), (onembed, ostride, odist)], transform, batch);
}

mod others {
    use cufftType::*;

    use super::*;

    functions! { Cufft:
        fn cufftCreate(variable: *mut i32) { give("plan", variable, create()?) }
        fn cufftDestroy(plan: i32) { destroy(plan) }
        fn cufftExecC2C(plan: i32, from: usize, to: usize, direction: i32) { execute(plan, CUFFT_C2C, from, to, direction) }
        fn cufftExecZ2Z(plan: i32, from: usize, to: usize, direction: i32) { execute(plan, CUFFT_Z2Z, from, to, direction) }
        fn cufftExecR2C(plan: i32, from: usize, to: usize) { execute(plan, CUFFT_R2C, from, to, FORWARD) }
        fn cufftExecD2Z(plan: i32, from: usize, to: usize) { execute(plan, CUFFT_D2Z, from, to, FORWARD) }
        fn cufftExecC2R(plan: i32, from: usize, to: usize) { execute(plan, CUFFT_C2R, from, to, INVERSE) }
        fn cufftExecZ2D(plan: i32, from: usize, to: usize) { execute(plan, CUFFT_Z2D, from, to, INVERSE) }
        fn cufftGetSize(plan: i32, bytes: *mut usize) { PLANS.with(plan as usize, |it| give("workSize", bytes, it.work_bytes)) }
        fn cufftSetAutoAllocation(plan: i32, on: i32) { forward(plan, |it| cufft!(cufftSetAutoAllocation(it.native, on))) }

        fn cufftSetWorkArea(plan: i32, area: usize) {
            forward(plan, |it| {
                let area = on_device("workArea", area, it.work_bytes)?;
                cufft!(cufftSetWorkArea(it.native, area as _))
            })
        }

        fn cufftSetStream(plan: i32, stream: i64) {
            PLANS.with(plan as usize, |it| it.queue.on_stream(stream).map(|queue| it.queue = queue))?;
            forward(plan, |it| cufft!(cufftSetStream(it.native, it.queue.stream as _)))
        }

        fn cufftGetVersion(variable: *mut i32) {
            let mut version = Queue::current().device().version();
            if Queue::current().enter_gpu()? {
                cufft!(cufftGetVersion(&mut version))?;
            }
            give("version", variable, version)
        }

        // Only FFTW's padding is left in cuFFT, and older programs still ask for it.
        fn cufftSetCompatibilityMode(plan: i32, mode: i32) {
            let refusal = || Failure::Value("only CUFFT_COMPATIBILITY_FFTW_PADDING is supported".into());
            PLANS.with(plan as usize, |_| (mode & 1 == 1).then_some(()).ok_or_else(refusal))
        }
    }
}

pub fn table() -> Vec<(String, usize)> {
    [planners::table(), others::table()].concat()
}
