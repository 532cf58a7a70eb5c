//! OpenACC in device code: the statements of compute constructs, and routines.

mod atomic;
mod capture;
mod loops;
mod plan;
mod region;

pub use self::plan::{Arm, Plan, Scalar, Step, Used};
pub use self::region::Region;

/// Why code that has no CUDA attribute is being lowered.
#[derive(Clone, Copy)]
pub(super) enum Directed<'l, 'a> {
    Routine,
    Construct(&'l Region<'a>),
}
