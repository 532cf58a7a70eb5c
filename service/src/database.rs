//! Connections to PostgreSQL.

use std::{path::Path, time::Duration};

use sqlx::{
    Executor, PgConnection, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions, PgSslMode},
    prelude::Connection,
};

use crate::StartError;

/// Every query is written for an index. The queue's statistics are always out of date, so the planner gets no other
/// choice; and only a plain index scan marks the entries of jobs that have left the queue, for later ones to skip.
const SETTINGS: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    SET plan_cache_mode = force_generic_plan; SET idle_in_transaction_session_timeout = '5s'";

/// A database that has the present schema.
#[derive(Clone)]
pub struct Database {
    pub(crate) pool: PgPool,
}

impl Database {
    /// Connects to a `postgres://` URL.
    pub async fn open(url: &str) -> Result<Self, StartError> {
        Self::open_with(url.parse()?).await
    }

    /// Connects to the server whose socket is in `folder`, whatever the `PG*` variables say of its address.
    pub async fn open_private(folder: &Path, port: u16, user: &str) -> Result<Self, StartError> {
        let options = PgConnectOptions::new_without_pgpass().ssl_mode(PgSslMode::Disable);
        Self::open_with(options.socket(folder).port(port).username(user).database("postgres")).await
    }

    async fn open_with(options: PgConnectOptions) -> Result<Self, StartError> {
        // Not through the pool, which would retry and then report a timeout in place of the cause.
        let mut connection = PgConnection::connect_with(&options).await?;
        // It takes an advisory lock, so replicas that start together migrate one after another.
        sqlx::migrate!("../migrations").run(&mut connection).await?;
        connection.close().await?;
        let pool = PgPoolOptions::new()
            .max_connections(16)
            .acquire_timeout(Duration::from_secs(5))
            .after_connect(|connection, _| Box::pin(async { connection.execute(SETTINGS).await.map(drop) }))
            .test_before_acquire(false)
            .before_acquire(|connection, about| {
                // One that answered a moment ago is not worth the round trip.
                let is_fresh = about.idle_for < Duration::from_millis(100);
                Box::pin(async move { Ok(is_fresh || connection.ping().await.is_ok()) })
            });
        Ok(Self { pool: pool.connect_lazy_with(options) })
    }
}
