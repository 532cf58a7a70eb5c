//! The functions that a program calls. The compiler's Fortran modules declare them under the same names.

mod allocation;
mod cudafor;
mod statements;

/// Lists functions with their addresses.
macro_rules! list {
    ($($function:ident),* $(,)?) => {
        pub fn table() -> Vec<(&'static str, usize)> {
            vec![$((stringify!($function), $function as *const () as usize)),*]
        }
    };
}
use list;

/// Every entry point's name and address, always in the same order.
pub fn table() -> Vec<(&'static str, usize)> {
    [allocation::table(), statements::table(), cudafor::table()].concat()
}
