//! The CUDA runtime API, for the module `cudafor` and for C. Each function returns a CUDA status.
//!
//! The module never calls a C name: a program may link NVIDIA's own runtime, which would then take the call.
#![allow(non_snake_case, reason = "the functions have CUDA's names")]

mod copies;
mod devices;
mod errors;
mod graphs;
mod kernels;
mod memory;
mod streams;

use crate::data::{Argument, Data};
use crate::error::{Error, Result};
use crate::state::{Runtime, runtime};

/// Lists entry points: those with one name and the same arguments in both languages, then each language's own.
macro_rules! entries {
    (
        both: [$($both:ident),* $(,)?],
        fortran: [$($fortran:ident $(= $for_fortran:expr)?),* $(,)?],
        c: [$($c:ident $(= $for_c:expr)?),* $(,)?] $(,)?
    ) => {
        pub fn table() -> Vec<(String, usize)> {
            let external = |name: &str| name.to_ascii_lowercase() + "_";
            vec![
                $((external(stringify!($both)), super::entries!(@ $both)),)*
                $((external(stringify!($fortran)), super::entries!(@ $fortran $($for_fortran)?)),)*
                $((stringify!($both).into(), super::entries!(@ $both)),)*
                $((stringify!($c).into(), super::entries!(@ $c $($for_c)?)),)*
            ]
        }
    };
    (@ $name:ident) => { $name as *const () as usize };
    (@ $name:ident $function:expr) => { $function as *const () as usize };
}
use entries;

/// The symbols that a program may call, with their addresses.
pub fn table() -> Vec<(String, usize)> {
    [copies::table, devices::table, errors::table, graphs::table, kernels::table, memory::table, streams::table]
        .into_iter()
        .flat_map(|table| table())
        .collect()
}

/// Where a call's result goes. C may pass null.
type Out<'a, T> = Option<&'a mut T>;

fn api(call: impl FnOnce(&'static Runtime) -> Result<()>) -> i32 {
    runtime().status(call(runtime()))
}

/// A call whose result goes into an argument.
fn query<T>(result: Out<T>, call: impl FnOnce(&'static Runtime) -> Result<T>) -> i32 {
    api(|runtime| {
        let result = result.ok_or(Error::INVALID_VALUE)?;
        call(runtime).map(|value| *result = value)
    })
}

/// Fills a Fortran string.
pub fn pad(string: &mut [u8], text: &str) {
    string.iter_mut().zip(text.bytes().chain(std::iter::repeat(b' '))).for_each(|(place, byte)| *place = byte);
}

/// Where a call's data begins, and what its counts are counts of.
trait Start: Copy {
    fn data(self) -> Data;
}

/// A Fortran variable, counted in elements.
impl Start for Argument {
    fn data(self) -> Data {
        Argument::data(self)
    }
}

/// A bare address, counted in bytes.
impl Start for usize {
    fn data(self) -> Data {
        Data { address: self, element_bytes: 1, ..Data::default() }
    }
}

/// The bytes of so many of this data's elements.
fn bytes_of(data: &Data, elements: i64) -> Result<usize> {
    usize::try_from(elements).ok().and_then(|count| count.checked_mul(data.element_bytes)).ok_or(Error::INVALID_VALUE)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use cufo_compiler::cudafor::INTERFACES;

    #[test]
    fn the_module_declares_exactly_the_fortran_entry_points() {
        let headings = INTERFACES.iter().flat_map(|(_, text)| text.lines()).filter(|line| !line.contains('!'));
        let names = headings.filter_map(|line| line.split_once("function ").or(line.split_once("subroutine ")));
        let declared: BTreeSet<_> = names
            .filter_map(|(_, rest)| Some(rest.split_once('(')?.0.to_ascii_lowercase() + "_"))
            // The compiler turns these into statements.
            .filter(|name| !name.ends_with("_array_") && name != "cudamalloc_" && name != "cudafree_")
            .collect();
        let symbols: Vec<_> = super::table().into_iter().map(|(name, _)| name).collect();
        let defined: BTreeSet<_> = symbols.iter().filter(|name| name.ends_with('_')).cloned().collect();
        assert_eq!(declared.symmetric_difference(&defined).collect::<Vec<_>>(), [""; 0]);
        assert_eq!(symbols.len(), BTreeSet::from_iter(&symbols).len());
    }

    #[test]
    fn the_manual_lists_exactly_the_c_entry_points() {
        let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/cudafor.md")).unwrap();
        let list = manual.split("\n\n").skip_while(|paragraph| !paragraph.ends_with("These are the C names:")).nth(1);
        let listed: BTreeSet<_> = list.unwrap().split_whitespace().map(String::from).collect();
        let defined = super::table().into_iter().map(|(name, _)| name).filter(|name| !name.ends_with('_')).collect();
        assert_eq!(listed.symmetric_difference(&defined).collect::<Vec<_>>(), [""; 0]);
    }
}
