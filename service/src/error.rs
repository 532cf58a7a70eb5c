//! The service's errors, and the one place where they become gRPC statuses.

use cufo_proto::v1::Lease;
use tonic::Status;

/// Why a service cannot start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot connect to the database: {0}")]
    Connect(String),
    #[error("cannot bring the database's schema up to date")]
    Migrate(#[from] sqlx::migrate::MigrateError),
    #[error("cannot use the certificate or its key")]
    Certificate(#[source] tonic::transport::Error),
    #[error(transparent)]
    Reflection(#[from] tonic_reflection::server::Error),
    #[error(transparent)]
    Transport(#[from] tonic::transport::Error),
}

impl From<sqlx::Error> for StartError {
    fn from(error: sqlx::Error) -> Self {
        Self::Connect(error.to_string())
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Why a call fails.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    /// The request is well formed, but cannot be met as things are.
    #[error("{0}")]
    Impossible(String),
    #[error("there is no {0}")]
    NotFound(String),
    #[error("the request id was already used for a different job, {0}")]
    RequestIdReused(String),
    #[error("the file is larger than the service's limit of {0} bytes")]
    FileTooLarge(u64),
    /// The text names the limit.
    #[error("{0}")]
    OverLimit(String),
    #[error("{0}")]
    Unauthenticated(&'static str),
    #[error("{0}")]
    Forbidden(String),
    #[error("the lease on job {0} has ended")]
    LeaseEnded(String),
    #[error("the service is stopping")]
    Stopping,
    /// The caller's own stream broke.
    #[error(transparent)]
    Stream(#[from] Status),
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    #[error("a stored message is damaged: {0}")]
    Damaged(#[from] prost::DecodeError),
}

impl Error {
    pub(crate) fn no_job(id: &str) -> Self {
        Self::NotFound(format!("job {id}"))
    }

    pub(crate) fn lease_ended(lease: &Lease) -> Self {
        Self::LeaseEnded(lease.job_id.clone())
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::Invalid(_) => Self::invalid_argument(message),
            Error::Impossible(_) => Self::failed_precondition(message),
            Error::NotFound(_) => Self::not_found(message),
            Error::RequestIdReused(_) => Self::already_exists(message),
            Error::FileTooLarge(_) | Error::OverLimit(_) => Self::resource_exhausted(message),
            Error::Unauthenticated(_) => Self::unauthenticated(message),
            Error::Forbidden(_) => Self::permission_denied(message),
            Error::LeaseEnded(_) => Self::aborted(message),
            Error::Stopping => Self::unavailable(message),
            Error::Stream(status) => status,
            // SQLSTATE class 22 is a value that the database cannot hold, such as text with a zero byte.
            Error::Database(sqlx::Error::Database(cause)) if cause.code().is_some_and(|c| c.starts_with("22")) => {
                Self::invalid_argument(format!("the request holds an unusable value: {}", cause.message()))
            }
            Error::Database(_) => {
                tracing::warn!("a query failed: {message}");
                Self::unavailable("the service cannot use its database")
            }
            Error::Damaged(_) => Self::data_loss(message),
        }
    }
}
