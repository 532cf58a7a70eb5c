//! Each job's numbered history.

use std::time::SystemTime;

use cufo_proto::{
    CHUNK_BYTES,
    v1::{Event, JobResult, event::Kind},
};
use prost::Message;
use sqlx::{PgConnection, PgPool};

use crate::{error::Result, jobs::JobRow};

/// Stores `events` after the last of a job whose row the caller has locked.
pub async fn append(connection: &mut PgConnection, job: &JobRow, attempt: i32, events: Vec<Event>) -> Result<()> {
    let time = Some(SystemTime::now().into());
    let encoded: Vec<_> = (job.last_event as u64 + 1..)
        .zip(events)
        .map(|(number, event)| Event { number, time, attempt: attempt as u32, kind: event.kind }.encode_to_vec())
        .collect();
    let insert = sqlx::query(
        "WITH counted AS (
             UPDATE jobs SET last_event = last_event + cardinality($3), reported_events = reported_events + cardinality($3)
             WHERE id = $1)
         INSERT INTO events (job_id, number, event)
         SELECT $1, $2 + place, event FROM unnest($3::bytea[]) WITH ORDINALITY AS batch (event, place)",
    );
    insert.bind(&job.id).bind(job.last_event).bind(encoded).execute(connection).await?;
    Ok(())
}

/// The first few events in `after + 1..=last`: about a chunk's worth, so that a watcher needs little memory.
pub async fn page(pool: &PgPool, job_id: &str, after: u64, last: u64) -> Result<Vec<Event>> {
    let select = sqlx::query_scalar(
        "SELECT event FROM (
             SELECT number, event, sum(octet_length(event)) OVER (ORDER BY number) - octet_length(event) AS before
             FROM events WHERE job_id = $1 AND number > $2 AND number <= least($3, $2 + 256)
         ) AS page WHERE before < $4 ORDER BY number",
    );
    let select = select.bind(job_id).bind(after as i64).bind(last as i64).bind(CHUNK_BYTES as i64);
    let rows: Vec<Vec<u8>> = select.fetch_all(pool).await?;
    rows.iter().map(|row| Ok(Event::decode(row.as_slice())?)).collect()
}

/// The result that `event` carries, if it is a job's last.
pub fn result_in(event: &Event) -> Option<&JobResult> {
    match &event.kind {
        Some(Kind::Finished(result)) => Some(result),
        _ => None,
    }
}
