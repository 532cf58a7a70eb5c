//! `-Munroll`.

use itertools::Itertools;

use super::{FlagError, Options};

/// What `-Munroll` means by itself.
const DEFAULT: i64 = 4;
/// The largest factor, as in a directive.
pub const MOST_UNROLLED: i64 = 1024;

/// For the loops of device code that have no directive. What is absent is left to NVRTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unrolling {
    /// `c:N`: the most trips of a loop that is unrolled completely.
    pub complete: Option<i64>,
    /// `n:N` and `m:N`: the factors for loops without and with branches.
    pub straight: Option<i64>,
    pub branching: Option<i64>,
    /// As `straight`, where the count is known only at run time.
    pub uncounted: Option<i64>,
    /// `-gpu=nounroll`.
    pub never: bool,
}

impl Options {
    /// `list` is what follows the flag's name. PGI took `=`, `:` and `,` between any of its parts.
    pub(super) fn apply_unroll(&mut self, flag: &str, list: &str) -> Result<(), FlagError> {
        let unrolling = &mut self.unrolling;
        let words = list.split(['=', ':', ',']).filter(|word| !word.is_empty()).collect_vec();
        if words.is_empty() {
            (unrolling.complete, unrolling.uncounted) = (unrolling.complete.or(Some(DEFAULT)), Some(DEFAULT));
        }
        for pair in words.chunks(2) {
            let count = pair.get(1).and_then(|count| count.parse().ok()).filter(|&count| count > 0);
            let (setting, count) = match (pair[0], count) {
                ("c", Some(count)) => (&mut unrolling.complete, count),
                ("n", Some(count @ ..=MOST_UNROLLED)) => (&mut unrolling.straight, count),
                ("m", Some(count @ ..=MOST_UNROLLED)) => (&mut unrolling.branching, count),
                _ => return Err(FlagError::BadUnroll(flag.into())),
            };
            *setting = Some(count);
        }
        unrolling.never = false;
        Ok(())
    }
}
