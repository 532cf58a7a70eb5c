//! The Fortran modules that come with cufo. A program gets those that it uses, and its own win over them.
//!
//! They are translated like a user's, and compiled with the user's flags, so they name every kind.
//! Their procedures are more forgiving than Fortran's:
//!
//! - An integer scalar of any kind is converted for an integer dummy.
//! - A kernel's name stands for its index in the manifest, as an `integer(4)`.
//! - A generic's specifics may overlap. The call goes to the nearest memory space, then to the one that
//!   leaves the fewest types open, then to the first.

pub mod cudafor;
mod device;
mod libraries;
mod openacc;

pub use libraries::{Library, library_of};

/// Says whether the program holds a lower-case text.
pub type Mentions<'a> = &'a dyn Fn(&str) -> bool;

pub struct Module {
    /// In lower case.
    pub name: &'static str,
    /// It may leave out what the program does not mention.
    pub text: fn(Mentions) -> String,
}

/// Each module comes after those that it uses.
pub fn modules() -> impl DoubleEndedIterator<Item = &'static Module> {
    cudafor::MODULES.iter().chain(device::MODULES).chain(libraries::MODULES).chain(openacc::MODULES)
}
