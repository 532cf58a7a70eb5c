//! Sends a job's events to the service: at once when they are few, and in batches when they are many.

use cufo_proto::{
    CHUNK_BYTES,
    v1::{Event, Lease, ReportEventsRequest, event::Kind},
};
use prost::Message;
use tokio::sync::mpsc;
use tonic::Status;

use super::{Client, persist};

pub struct Outbox<'a> {
    pub client: &'a Client,
    pub lease: &'a Lease,
    /// How many events the service has.
    pub offset: u64,
}

impl Outbox<'_> {
    /// Each batch is whatever came while the last one was on its way.
    pub async fn send_all(&mut self, mut events: mpsc::Receiver<Event>) -> Result<(), Status> {
        while let Some(first) = events.recv().await {
            let mut size = first.encoded_len();
            let mut batch = vec![first];
            while size < CHUNK_BYTES
                && let Ok(event) = events.try_recv()
            {
                size += event.encoded_len();
                batch.push(event);
            }
            self.send(join_output(batch)).await?;
        }
        Ok(())
    }

    pub async fn send(&mut self, events: Vec<Event>) -> Result<(), Status> {
        let request = ReportEventsRequest { lease: Some(self.lease.clone()), offset: self.offset, events };
        persist(|| async { self.client.clone().report_events(request.clone()).await }).await?;
        self.offset += request.events.len() as u64;
        Ok(())
    }
}

/// Makes one event of each run of output to one stream, since a program may write a line at a time.
fn join_output(events: Vec<Event>) -> Vec<Event> {
    fn output(event: &Event) -> Option<&cufo_proto::v1::Output> {
        match &event.kind {
            Some(Kind::Output(output)) => Some(output),
            _ => None,
        }
    }
    let runs = events.chunk_by(|a, b| output(a).zip(output(b)).is_some_and(|(a, b)| a.stream == b.stream));
    let join = |run: &[Event]| {
        let mut joined = run[0].clone();
        if let Some(Kind::Output(first)) = &mut joined.kind {
            first.data = run.iter().filter_map(output).map(|part| &part.data[..]).collect::<Vec<_>>().concat().into();
        }
        joined
    };
    runs.map(join).collect()
}
