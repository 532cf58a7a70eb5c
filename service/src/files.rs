//! Files by digest, in chunks, so that none has to fit in memory or in a message.

use std::pin::pin;

use cufo_proto::{
    Bytes, chunks,
    v1::{Chunk, StoredFile},
};
use futures_util::{Stream, TryStreamExt};
use sha2::{Digest, Sha256};
use sqlx::{PgConnection, PgPool};

use crate::{
    Service,
    error::{Error, Result},
    jobs::JobRow,
};

impl Service {
    /// Stores each piece as it comes, outside any transaction: a slow sender must not hold one open.
    /// Equal contents are kept once for each tenant, so that none can learn what another has.
    pub async fn store_file(&self, tenant: &str, pieces: impl Stream<Item = Result<Bytes>>) -> Result<StoredFile> {
        let insert = sqlx::query_scalar("INSERT INTO files (tenant) VALUES ($1) RETURNING id").bind(tenant);
        let id: i64 = insert.fetch_one(&self.pool).await?;
        let mut unfinished = Unfinished(Some((self.pool.clone(), id)));
        let stored = fill(&self.pool, tenant, id, pieces, self.config.limits.max_file_bytes).await;
        let was_spare = remove_if_spare(&self.pool, id).await?;
        unfinished.0 = None;
        stored.inspect(|_| self.metrics.looked_up("files", was_spare, 1))
    }
}

/// A file has no digest if it broke off, or if the same contents were there already.
async fn remove_if_spare(pool: &PgPool, id: i64) -> Result<bool> {
    let spare = sqlx::query("DELETE FROM files WHERE id = $1 AND digest IS NULL").bind(id);
    Ok(spare.execute(pool).await?.rows_affected() > 0)
}

/// Removes the file of a call that is dropped, as when its sender dies.
struct Unfinished(Option<(PgPool, i64)>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some((pool, id)) = self.0.take() {
            tokio::spawn(async move { remove_if_spare(&pool, id).await });
        }
    }
}

async fn fill(
    pool: &PgPool,
    tenant: &str,
    id: i64,
    pieces: impl Stream<Item = Result<Bytes>>,
    max_bytes: u64,
) -> Result<StoredFile> {
    let mut pieces = pin!(pieces);
    let (mut hasher, mut size_bytes) = (Sha256::new(), 0);
    while let Some(piece) = pieces.try_next().await? {
        if size_bytes + piece.len() as u64 > max_bytes {
            return Err(Error::FileTooLarge(max_bytes));
        }
        hasher.update(&piece);
        for chunk in chunks(piece) {
            let insert = sqlx::query("INSERT INTO file_chunks (file_id, position, data) VALUES ($1, $2, $3)");
            insert.bind(id).bind(size_bytes as i64).bind(&*chunk).execute(pool).await?;
            size_bytes += chunk.len() as u64;
        }
    }
    let digest = hex::encode(hasher.finalize());
    let name = sqlx::query(
        "WITH same AS (UPDATE files SET loose_since = now() WHERE tenant = $4 AND digest = $2 RETURNING id)
         UPDATE files SET digest = $2, size_bytes = $3, loose_since = now() WHERE id = $1 AND NOT EXISTS (SELECT FROM same)",
    );
    match name.bind(id).bind(&digest).bind(size_bytes as i64).bind(tenant).execute(pool).await {
        // Another upload of the same contents finished at the same moment.
        Err(sqlx::Error::Database(error)) if error.is_unique_violation() => {}
        Err(error) => return Err(error.into()),
        Ok(_) => {}
    }
    Ok(StoredFile { digest, size_bytes })
}

/// Ties files of its tenant's to a job. Gives the first digest that names no file, if there is one.
pub async fn attach(connection: &mut PgConnection, job: &JobRow, digests: &[&str]) -> Result<Option<String>> {
    if digests.is_empty() {
        return Ok(None);
    }
    let attach = sqlx::query_scalar(
        "WITH wanted AS (
                  SELECT named AS digest, (SELECT id FROM files WHERE tenant = $3 AND digest = named)
                  FROM unnest($2::text[]) AS named),
              attached AS (
                  INSERT INTO job_files (job_id, file_id) SELECT $1, id FROM wanted WHERE id IS NOT NULL
                  ON CONFLICT DO NOTHING)
         SELECT digest FROM wanted WHERE id IS NULL LIMIT 1",
    );
    Ok(attach.bind(&job.id).bind(digests).bind(&job.tenant).fetch_optional(connection).await?)
}

/// Streams one of a job's files, holding one chunk at a time and no connection between them.
pub async fn read(pool: &PgPool, job: &JobRow, digest: &str) -> Result<impl Stream<Item = Result<Chunk>> + use<>> {
    let find = sqlx::query_as(
        "SELECT id, size_bytes FROM files JOIN job_files ON file_id = id WHERE job_id = $1 AND tenant = $3 AND digest = $2",
    );
    let found: Option<(i64, i64)> = find.bind(&job.id).bind(digest).bind(&job.tenant).fetch_optional(pool).await?;
    let (id, size_bytes) = found.ok_or_else(|| Error::NotFound(format!("file {digest} in job {}", job.id)))?;
    let pool = pool.clone();
    Ok(async_stream::try_stream! {
        let mut position = 0;
        while position < size_bytes {
            let chunk = sqlx::query_scalar("SELECT data FROM file_chunks WHERE file_id = $1 AND position = $2");
            let data: Vec<u8> = chunk.bind(id).bind(position).fetch_one(&pool).await?;
            position += data.len() as i64;
            yield Chunk { data: data.into() };
        }
    })
}

pub async fn unused_bytes(pool: &PgPool, tenant: &str) -> Result<u64> {
    let sum = sqlx::query_scalar(
        "SELECT coalesce(sum(coalesce(size_bytes, (SELECT max(position) FROM file_chunks WHERE file_id = id))), 0)::bigint
         FROM (SELECT id, tenant, size_bytes FROM files WHERE loose_since IS NOT NULL OFFSET 0) AS loose
         WHERE tenant = $1 AND NOT EXISTS (SELECT FROM job_files WHERE file_id = id OFFSET 0)",
    );
    Ok(sum.bind(tenant).fetch_one(pool).await.map(i64::unsigned_abs)?)
}

/// Looks at a few files that were last sent over a day ago, and removes those that no job names. Tells whether it found any.
pub async fn remove_unused(pool: &PgPool) -> Result<bool> {
    let remove = sqlx::query_scalar(
        "WITH due AS (
             SELECT id, EXISTS (SELECT FROM job_files WHERE file_id = id OFFSET 0) AS is_used FROM files
             WHERE loose_since < now() - interval '1 day' LIMIT 100 FOR UPDATE SKIP LOCKED),
         kept AS (UPDATE files SET loose_since = NULL WHERE id = ANY (ARRAY (SELECT id FROM due WHERE is_used))),
         removed AS (DELETE FROM files WHERE id = ANY (ARRAY (SELECT id FROM due WHERE NOT is_used)))
         SELECT EXISTS (SELECT FROM due)",
    );
    Ok(remove.fetch_one(pool).await?)
}
