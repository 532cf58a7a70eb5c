//! Standard input that a client sends while its job runs. It is stored, so that any replica can pass it on, and a
//! second lease can read it from the start.

use cufo_proto::v1::{Lease, ReceiveInputResponse, SendInputRequest};

use crate::{
    Service,
    error::{Error, Result},
    gate::Caller,
    jobs::{JobRow, State},
    wakeups::Topic,
};

/// How far a client may be ahead of the program, so that endless input does not fill the database.
const WINDOW_BYTES: i64 = 4 << 20;

#[derive(sqlx::FromRow)]
struct Progress {
    sent_bytes: i64,
    ended: bool,
}

impl Service {
    async fn input_progress(&self, job_id: &str) -> Result<Progress> {
        let select = sqlx::query_as("SELECT sent_bytes, ended FROM input_streams WHERE job_id = $1").bind(job_id);
        let progress = select.fetch_optional(&self.pool).await?;
        progress.ok_or_else(|| Error::Impossible(format!("job {job_id} was not submitted with streamed input")))
    }

    /// Waits until there is room for the piece. Tells whether the job has finished, and so needs no more.
    pub async fn send_input(&self, caller: &Caller, piece: SendInputRequest) -> Result<bool> {
        let SendInputRequest { job_id, offset, data, last } = piece;
        let (end, limit) = (offset.saturating_add(data.len() as u64), self.config.limits.max_file_bytes);
        if end > limit {
            return Err(Error::FileTooLarge(limit));
        }
        let mut room = self.wakeups.subscribe(Topic::InputRead(&job_id));
        loop {
            if JobRow::seen_by(&self.pool, caller, &job_id).await?.state == State::Finished {
                return Ok(true);
            }
            let Progress { sent_bytes, ended } = self.input_progress(&job_id).await?;
            if end <= sent_bytes as u64 && (!last || (ended && end == sent_bytes as u64)) {
                return Ok(false);
            } else if ended || offset != sent_bytes as u64 {
                let state = if ended { "ended" } else { "goes on" };
                return Err(Error::Invalid(format!("the offset is {offset}, and the input {state} at {sent_bytes}")));
            }
            let append = sqlx::query_scalar(
                "WITH stream AS (
                     UPDATE input_streams SET sent_bytes = sent_bytes + length($3), ended = $4
                     WHERE job_id = $1 AND sent_bytes = $2 AND NOT ended AND sent_bytes < read_bytes + $5
                     RETURNING job_id),
                 chunk AS (
                     INSERT INTO input_chunks (job_id, position, data)
                     SELECT job_id, $2, $3 FROM stream WHERE length($3) > 0)
                 SELECT EXISTS (SELECT FROM stream)",
            );
            if append
                .bind(&job_id)
                .bind(sent_bytes)
                .bind(&*data)
                .bind(last)
                .bind(WINDOW_BYTES)
                .fetch_one(&self.pool)
                .await?
            {
                self.wakeups.wake(Topic::InputSent(&job_id));
                return Ok(false);
            }
            self.wait_for(&mut room).await?;
            self.check_again(caller).await?;
        }
    }

    /// Waits for the piece at `offset`, or for the end.
    pub async fn receive_input(&self, lease: &Lease, offset: u64) -> Result<ReceiveInputResponse> {
        let (job_id, position) = (&lease.job_id, offset as i64);
        let mut sent = self.wakeups.subscribe(Topic::InputSent(job_id));
        loop {
            JobRow::held_by(&self.pool, lease).await?;
            let Progress { sent_bytes, ended } = self.input_progress(job_id).await?;
            if position != sent_bytes {
                break;
            } else if ended {
                return Ok(ReceiveInputResponse { data: Default::default(), ended });
            }
            self.wait_for(&mut sent).await?;
        }
        let take = sqlx::query_scalar(
            "UPDATE input_streams SET read_bytes = greatest(read_bytes, position + length(data)) FROM input_chunks
             WHERE input_streams.job_id = $1 AND input_chunks.job_id = $1 AND position = $2 RETURNING data",
        );
        let data: Option<Vec<u8>> = take.bind(job_id).bind(position).fetch_optional(&self.pool).await?;
        let data = data.ok_or_else(|| Error::Invalid(format!("no piece of the input begins at {offset}")))?;
        self.wakeups.wake(Topic::InputRead(job_id));
        Ok(ReceiveInputResponse { data: data.into(), ended: false })
    }
}
