//! The functions that a program calls. The compiler's Fortran modules declare them under the same names.

mod allocation;
mod cudafor;
mod openacc;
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

/// Every entry point's symbol and address, always in the same order.
pub fn table() -> Vec<(String, usize)> {
    // gfortran puts an underscore after an external's name.
    let symbol = |name: &str| if name.starts_with("__wrap_") { name.into() } else { format!("{name}_") };
    let fortran = [allocation::table(), statements::table(), openacc::table()].into_iter().flatten();
    fortran
        .map(|(name, address)| (symbol(name), address))
        .chain(cudafor::table())
        .chain(openacc::library())
        .chain(crate::libraries::table())
        .collect()
}
