//! The addresses that a program gives to a library.

use super::failure::{Failure, Result, warn};
use crate::memory::MemoryType;
use crate::state::runtime;

/// On both devices an allocation has room up to a multiple of this.
const GRANULE: usize = 256;

/// The address by which the device knows the argument `name`, of which the call uses `bytes`.
pub fn on_device(name: &str, address: usize, bytes: usize) -> Result<usize> {
    if bytes == 0 {
        return Ok(address);
    }
    let Some(place) = runtime().reach(address)? else {
        return match runtime().memory_type(address).0 {
            // A GPU reaches pinned memory even if the program has not mapped it.
            MemoryType::Host => Ok(address),
            _ => {
                Err(Failure::Value(format!("`{name}` {}", if address == 0 { "is null" } else { "is not device data" })))
            }
        };
    };
    let held = place.end - place.address;
    if bytes > held {
        let reason = format!("the call needs {bytes} bytes of `{name}`, but its allocation ends after {held}");
        // Programs written for nvfortran get away with this much.
        if bytes > held + (place.end - place.start).next_multiple_of(GRANULE) - (place.end - place.start) {
            return Err(Failure::Value(reason));
        }
        warn(name, format!("a library went past the end of an array: {reason}"));
    }
    runtime().presume(true, place.address, bytes.min(held))?;
    Ok(runtime().device().kernel_address(place.address))
}

/// Refuses an address that host code cannot use.
pub fn on_host(name: &str, address: usize) -> Result<usize> {
    match address {
        0 => Err(Failure::Value(format!("`{name}` is null"))),
        _ if runtime().place(address)?.is_some() => Err(Failure::Value(format!("`{name}` must be host data"))),
        _ => Ok(address),
    }
}

/// Stores a result in the program's variable.
pub fn give<T>(name: &str, variable: *mut T, value: T) -> Result<()> {
    on_host(name, variable as usize)?;
    // SAFETY: the function's signature says that this is a variable of that type.
    unsafe { variable.write_unaligned(value) };
    Ok(())
}

/// A Fortran string of 128 characters.
pub fn give_text(variable: &mut [u8; 128], text: &str) {
    variable.fill(b' ');
    variable[..text.len()].copy_from_slice(text.as_bytes());
}
