//! Opens a context before there is a program for it.

use super::devices;
use crate::error::Error;

/// Of the first GPU that this process can see. It stays open, and a program that runs here later finds it so.
pub fn open_gpu() -> Result<(), String> {
    let (device, _) = devices()?.remove(0);
    query!(cuDevicePrimaryCtxRetain(device)).map(drop).map_err(|error: Error| error.to_string())
}
