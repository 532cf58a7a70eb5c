//! cuBLAS's allocations and copies, which are the runtime's own on both devices.

use crate::device::{Planes, Rows, Side};
use crate::libraries::failure::{Failure, Result};
use crate::libraries::functions;
use crate::libraries::memory::{give, on_device};
use crate::report::Call;
use crate::state::runtime;
use crate::timing::origin_of;

/// An argument's name and address, and the elements from one column's start to the next one's.
type Matrix = (&'static str, usize, i32);

/// Copies from the first matrix to the second. That with the index `device` must be on the device.
fn copy([rows, columns, size]: [i32; 3], matrices: [Matrix; 2], device: usize, stream: Option<i64>) -> Result<()> {
    if rows < 0 || columns < 0 || size <= 0 {
        return Err(Failure::Value("a size is negative, or the elements have no bytes".into()));
    }
    let (width, height) = (rows as usize * size as usize, columns as usize);
    if width == 0 || height == 0 {
        return Ok(());
    }
    let side = |index: usize| {
        let (name, address, step) = matrices[index];
        if step < rows {
            return Err(Failure::Value(format!("the step of `{name}` is {step}, but must be at least {rows}")));
        }
        let (pitch, place) = (step as usize * size as usize, runtime().place(address)?);
        if index == device || place.is_some() {
            on_device(name, address, pitch.saturating_mul(height - 1).saturating_add(width))?;
        }
        Ok(Side { address: place.map_or(address, |place| place.address), pitch, on_device: place.is_some() })
    };
    let rows = Rows { from: side(0)?, to: side(1)?, width, height };
    let (lane, origin) = (runtime().lane(stream.unwrap_or(0))?, origin_of(Call::Cublas));
    let copy = || runtime().copy_for_call(lane, rows, Planes::ONE, stream.is_some());
    let copied = runtime().timed_copy(origin, lane, [matrices[1].1, matrices[0].1], width * height, copy);
    Ok(if stream.is_none() { runtime().waited(lane.index, copied) } else { copied }?)
}

/// A vector is a matrix of one row, or of one column if its elements lie next to each other.
fn copy_vector([n, size]: [i32; 2], [x, y]: [Matrix; 2], device: usize, stream: Option<i64>) -> Result<()> {
    match (x.2, y.2) {
        (1, 1) => copy([n, 1, size], [(x.0, x.1, n), (y.0, y.1, n)], device, stream),
        _ => copy([1, n, size], [x, y], device, stream),
    }
}

functions! { Cublas:
    fn cublasSetVector(n: i32, size: i32, x: usize, incx: i32, y: usize, incy: i32) {
        copy_vector([n, size], [("x", x, incx), ("y", y, incy)], 1, None)
    }

    fn cublasGetVector(n: i32, size: i32, x: usize, incx: i32, y: usize, incy: i32) {
        copy_vector([n, size], [("x", x, incx), ("y", y, incy)], 0, None)
    }

    fn cublasSetVectorAsync(n: i32, size: i32, x: usize, incx: i32, y: usize, incy: i32, stream: i64) {
        copy_vector([n, size], [("x", x, incx), ("y", y, incy)], 1, Some(stream))
    }

    fn cublasGetVectorAsync(n: i32, size: i32, x: usize, incx: i32, y: usize, incy: i32, stream: i64) {
        copy_vector([n, size], [("x", x, incx), ("y", y, incy)], 0, Some(stream))
    }

    fn cublasSetMatrix(m: i32, n: i32, size: i32, a: usize, lda: i32, b: usize, ldb: i32) {
        copy([m, n, size], [("a", a, lda), ("b", b, ldb)], 1, None)
    }

    fn cublasGetMatrix(m: i32, n: i32, size: i32, a: usize, lda: i32, b: usize, ldb: i32) {
        copy([m, n, size], [("a", a, lda), ("b", b, ldb)], 0, None)
    }

    fn cublasSetMatrixAsync(m: i32, n: i32, size: i32, a: usize, lda: i32, b: usize, ldb: i32, stream: i64) {
        copy([m, n, size], [("a", a, lda), ("b", b, ldb)], 1, Some(stream))
    }

    fn cublasGetMatrixAsync(m: i32, n: i32, size: i32, a: usize, lda: i32, b: usize, ldb: i32, stream: i64) {
        copy([m, n, size], [("a", a, lda), ("b", b, ldb)], 0, Some(stream))
    }

    fn cublasAlloc(n: i32, size: i32, pointer: *mut usize) {
        if n <= 0 || size <= 0 {
            return Err(Failure::Value("the sizes must be positive".into()));
        }
        give("devptr", pointer, runtime().bare(runtime().allocate(n as usize * size as usize)?))
    }

    fn cublasFree(pointer: usize) {
        if pointer == 0 { Ok(()) } else { runtime().free_bare(pointer, false).map_err(Failure::from) }
    }
}
