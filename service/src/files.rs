//! Files by digest, in chunks, so that none has to fit in memory or in a message.

use std::pin::pin;

use cufo_proto::{
    Bytes, chunks,
    v1::{Chunk, StoredFile},
};
use futures_util::{Stream, TryStreamExt};
use sha2::{Digest, Sha256};
use sqlx::{PgConnection, PgPool};

use crate::error::{Error, Result};

/// Stores each piece as it comes, outside any transaction: a slow sender must not hold one open.
pub async fn store(pool: &PgPool, pieces: impl Stream<Item = Result<Bytes>>, max_bytes: u64) -> Result<StoredFile> {
    let id: i64 = sqlx::query_scalar("INSERT INTO files DEFAULT VALUES RETURNING id").fetch_one(pool).await?;
    let stored = fill(pool, id, pieces, max_bytes).await;
    // The file has no digest if it broke off, or if the same contents were there already.
    sqlx::query("DELETE FROM files WHERE id = $1 AND digest IS NULL").bind(id).execute(pool).await?;
    stored
}

async fn fill(pool: &PgPool, id: i64, pieces: impl Stream<Item = Result<Bytes>>, max_bytes: u64) -> Result<StoredFile> {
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
        "UPDATE files SET digest = $2, size_bytes = $3
         WHERE id = $1 AND NOT EXISTS (SELECT FROM files WHERE digest = $2)",
    );
    match name.bind(id).bind(&digest).bind(size_bytes as i64).execute(pool).await {
        // Another upload of the same contents finished at the same moment.
        Err(sqlx::Error::Database(error)) if error.is_unique_violation() => {}
        Err(error) => return Err(error.into()),
        Ok(_) => {}
    }
    Ok(StoredFile { digest, size_bytes })
}

/// Ties files to a job. Gives the first digest that names no file, if there is one.
pub async fn attach(connection: &mut PgConnection, job_id: &str, digests: &[&str]) -> Result<Option<String>> {
    if digests.is_empty() {
        return Ok(None);
    }
    let attach = sqlx::query_scalar(
        "WITH wanted AS (SELECT digest, id FROM unnest($2::text[]) AS digest LEFT JOIN files USING (digest)),
              attached AS (
                  INSERT INTO job_files (job_id, file_id) SELECT $1, id FROM wanted WHERE id IS NOT NULL
                  ON CONFLICT DO NOTHING)
         SELECT digest FROM wanted WHERE id IS NULL LIMIT 1",
    );
    Ok(attach.bind(job_id).bind(digests).fetch_optional(connection).await?)
}

/// Streams one of a job's files, holding one chunk at a time and no connection between them.
pub async fn read(pool: &PgPool, job_id: &str, digest: &str) -> Result<impl Stream<Item = Result<Chunk>> + use<>> {
    let find = sqlx::query_as(
        "SELECT id, size_bytes FROM files JOIN job_files ON file_id = id WHERE job_id = $1 AND digest = $2",
    );
    let found: Option<(i64, i64)> = find.bind(job_id).bind(digest).fetch_optional(pool).await?;
    let (id, size_bytes) = found.ok_or_else(|| Error::NotFound(format!("file {digest} in job {job_id}")))?;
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

/// Removes the uploads that a stopped service or a vanished sender left unfinished.
pub async fn remove_abandoned(pool: &PgPool) -> Result<()> {
    sqlx::query("DELETE FROM files WHERE digest IS NULL AND created_at < now() - interval '1 day'")
        .execute(pool)
        .await?;
    Ok(())
}
