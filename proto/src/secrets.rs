//! Keeps secrets out of logs: no type that holds one shows it.

use std::fmt::{self, Debug, Formatter};

use crate::v1::{CreateTokenResponse, Lease, LeaseJobRequest};

/// The text of a token.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// What every token begins with, so that a scanner can find one that has leaked.
    pub const PREFIX: &str = "cufo_";

    pub fn new(text: &str) -> Self {
        Self(text.trim().into())
    }

    /// Whether some text has what looks like a token in it.
    pub fn is_within(text: &str) -> bool {
        let length = |rest: &str| rest.bytes().take_while(|&byte| byte.is_ascii_hexdigit() || byte == b'_').count();
        text.split(Self::PREFIX).skip(1).any(|rest| length(rest) > 64)
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl Debug for Secret {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Secret").finish_non_exhaustive()
    }
}

impl Debug for Lease {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Lease").field(&self.job_id).field(&self.attempt).finish_non_exhaustive()
    }
}

impl Debug for LeaseJobRequest {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("LeaseJobRequest").field(&self.worker_id).finish_non_exhaustive()
    }
}

impl Debug for CreateTokenResponse {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("CreateTokenResponse").field(&self.token).finish_non_exhaustive()
    }
}
