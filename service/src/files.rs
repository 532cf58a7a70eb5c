//! Files by digest, in chunks, so that none has to fit in memory or in a message.

use std::{collections::HashMap, pin::pin};

use cufo_proto::{
    Bytes, CHUNK_BYTES, MAX_DIGESTS, chunks,
    v1::{Chunk, File, FoundFiles, JobSpec, StoredFile, file::Body},
};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use sha2::{Digest, Sha256};
use sqlx::{PgConnection, PgPool};

use crate::{
    Service,
    error::{Error, Result},
    jobs::JobRow,
};

/// Of the sources that come to a worker within a spec.
const MAX_FILLED_BYTES: i64 = 8 << 20;

impl Service {
    /// Stores each piece as it comes, outside any transaction: a slow sender must not hold one open.
    /// Equal contents are kept once for each tenant, so that none can learn what another has.
    pub async fn store_file(&self, tenant: &str, pieces: impl Stream<Item = Result<Bytes>>) -> Result<StoredFile> {
        let (mut pieces, mut start) = (pin!(pieces), Vec::new());
        while start.len() <= CHUNK_BYTES.min(self.config.limits.max_file_bytes as usize) {
            let Some(piece) = pieces.try_next().await? else { return self.store_small(tenant, &start).await };
            start.extend(&piece);
        }
        let pieces = stream::iter([Ok(start.into())]).chain(pieces);
        let insert = sqlx::query_scalar("INSERT INTO files (tenant) VALUES ($1) RETURNING id").bind(tenant);
        let id: i64 = insert.fetch_one(&self.pool).await?;
        let mut unfinished = Unfinished(Some((self.pool.clone(), id)));
        let stored = fill(&self.pool, tenant, id, pieces, self.config.limits.max_file_bytes).await;
        let was_spare = remove_if_spare(&self.pool, id).await?;
        unfinished.0 = None;
        stored.inspect(|_| self.metrics.looked_up("files", was_spare, 1))
    }

    /// With one commit, where a file of several chunks takes four or more.
    async fn store_small(&self, tenant: &str, contents: &[u8]) -> Result<StoredFile> {
        let file = StoredFile { digest: hex::encode(Sha256::digest(contents)), size_bytes: contents.len() as u64 };
        // A row that was inserted, and not updated, has no `xmax`.
        let store = sqlx::query_scalar(
            "WITH file AS (
                 INSERT INTO files (tenant, digest, size_bytes) VALUES ($1, $2, octet_length($3::bytea))
                 ON CONFLICT (tenant, digest) DO UPDATE SET loose_since = now() RETURNING id, xmax = 0 AS is_new),
             chunk AS (INSERT INTO file_chunks (file_id, position, data) SELECT id, 0, $3 FROM file WHERE is_new AND $3 <> '')
             SELECT is_new FROM file",
        );
        let is_new: bool = store.bind(tenant).bind(&file.digest).bind(contents).fetch_one(&self.pool).await?;
        self.metrics.looked_up("files", !is_new, 1);
        Ok(file)
    }

    /// A file that is found counts as sent again, so that it is not removed before its job comes.
    pub async fn find_files(&self, tenant: &str, digests: &[String]) -> Result<FoundFiles> {
        if digests.len() > MAX_DIGESTS {
            return Err(Error::Invalid(format!("a call can ask after at most {MAX_DIGESTS} files")));
        }
        // Most are recent or have a job, and then nothing is written.
        let find = sqlx::query_scalar(
            "WITH found AS (
                 SELECT id, digest, coalesce(loose_since < now() - interval '1 hour', false) AS is_old FROM files
                 WHERE tenant = $1 AND digest = ANY ($2)),
             renewed AS (
                 UPDATE files SET loose_since = now()
                 WHERE id = ANY (ARRAY (
                     SELECT id FROM files WHERE id = ANY (ARRAY (SELECT id FROM found WHERE is_old))
                     FOR NO KEY UPDATE SKIP LOCKED))
                 RETURNING digest)
             SELECT digest FROM found WHERE NOT is_old UNION ALL SELECT digest FROM renewed",
        );
        let digests: Vec<String> = find.bind(tenant).bind(digests).fetch_all(&self.pool).await?;
        self.metrics.looked_up("files", true, digests.len() as u64);
        Ok(FoundFiles { digests })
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

/// Puts the contents of a spec's small sources in place of their digests, which saves the worker a call for each.
pub async fn fill_sources(pool: &PgPool, tenant: &str, spec: &mut JobSpec) -> Result<()> {
    let digest = |file: &File| if let Some(Body::Digest(digest)) = &file.body { Some(digest.clone()) } else { None };
    let mut files: Vec<_> = spec.sources.iter_mut().chain(&mut spec.includes).chain(&mut spec.edited_cuda).collect();
    let digests: Vec<_> = files.iter().filter_map(|file| digest(file)).collect();
    if digests.is_empty() {
        return Ok(());
    }
    // A file that is named twice counts twice.
    let select = sqlx::query_as(
        "SELECT digest, (SELECT coalesce(string_agg(data, '' ORDER BY position), '') FROM file_chunks WHERE file_id = id)
         FROM (SELECT id, digest, sum(size_bytes * times) OVER (ORDER BY size_bytes, id) AS so_far
               FROM (SELECT digest, count(*) AS times FROM unnest($2::text[]) AS digest GROUP BY digest) AS named
               JOIN files USING (digest) WHERE tenant = $1) AS sized
         WHERE so_far <= $3",
    );
    let found: Vec<(String, Vec<u8>)> =
        select.bind(tenant).bind(digests).bind(MAX_FILLED_BYTES).fetch_all(pool).await?;
    let found: HashMap<_, _> = found.into_iter().map(|(digest, contents)| (digest, Bytes::from(contents))).collect();
    for file in &mut files {
        if let Some(contents) = digest(file).and_then(|digest| found.get(&digest)) {
            file.body = Some(Body::Contents(contents.clone()));
        }
    }
    Ok(())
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
