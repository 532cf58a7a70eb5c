//! Gives the service a job's artifacts and output files, unless it has them.

use std::collections::HashSet;

use cufo_proto::{
    Bytes, CHUNK_BYTES, MAX_DIGESTS, chunks,
    v1::{FindStoredRequest, JobResult, Lease, OutputFile, StoreArtifactRequest, StoredFile},
};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use tokio::{io::AsyncReadExt, sync::mpsc::UnboundedReceiver};
use tokio_util::io::ReaderStream;
use tonic::{Response, Status};

use super::{Client, describe, persist};
use crate::folder::JobFolder;

pub struct Store<'a> {
    pub client: &'a Client,
    pub lease: &'a Lease,
}

impl Store<'_> {
    /// Sends them as they are made, so that few are left when the program ends.
    pub async fn artifacts(&self, mut made: UnboundedReceiver<(String, Bytes)>) -> Result<(), Status> {
        let mut batch = Vec::new();
        while made.recv_many(&mut batch, MAX_DIGESTS).await > 0 {
            let stored = self.find(batch.iter().map(|(digest, _)| digest)).await;
            let missing = stream::iter(batch.drain(..).filter(|(digest, _)| !stored.contains(digest)));
            let uploads = missing.map(|(_, data)| persist(move || self.upload(stream::iter(chunks(data.clone())))));
            uploads.buffer_unordered(4).try_for_each(async |_| Ok(())).await?;
        }
        Ok(())
    }

    /// Gives the result, which names only the output files that the service has. One that cannot be stored does not cost
    /// the others.
    pub async fn outputs(&self, mut result: JobResult, folder: &JobFolder) -> JobResult {
        let outputs = std::mem::take(&mut result.output_files);
        let known = self.find(outputs.iter().flat_map(|output| &output.file).map(|file| &file.digest)).await;
        let store = async |output: OutputFile| {
            let stored = match output.file.clone().filter(|file| known.contains(&file.digest)) {
                Some(file) => Ok(file),
                None => persist(|| self.upload_output(&output, folder)).await,
            };
            (output, stored)
        };
        let mut failures = Vec::new();
        for (output, stored) in stream::iter(outputs).map(store).buffered(4).collect::<Vec<_>>().await {
            match stored {
                Ok(file) if output.file.as_ref() == Some(&file) => result.output_files.push(output),
                Ok(_) => failures.push((output.name, "it changed or could not be read while it was sent".to_owned())),
                Err(status) => failures.push((output.name, describe(&status).to_owned())),
            }
        }
        if let [(name, reason), others @ ..] = &failures[..] {
            let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            result.lose_output(format!("{name:?}{others} did not come back: {reason}"));
        }
        result
    }

    /// Those that the service has. If it will not say, they are all sent.
    async fn find(&self, digests: impl Iterator<Item = &String>) -> HashSet<String> {
        let mut stored = HashSet::new();
        for digests in digests.cloned().collect_vec().chunks(MAX_DIGESTS) {
            let request = || FindStoredRequest { lease: Some(self.lease.clone()), digests: digests.to_vec() };
            let found = persist(|| async { self.client.clone().find_stored(request()).await }).await;
            stored.extend(found.into_iter().flat_map(|found| found.digests));
        }
        stored
    }

    async fn upload_output(&self, output: &OutputFile, folder: &JobFolder) -> Result<Response<StoredFile>, Status> {
        let file = folder.open(&output.name).map_err(|error| Status::internal(error.to_string()))?;
        let contents = tokio::fs::File::from_std(file).take(output.file.as_ref().map_or(0, |file| file.size_bytes));
        // A failed read ends the stream early, which the digest then shows.
        let pieces = ReaderStream::with_capacity(contents, CHUNK_BYTES);
        self.upload(pieces.filter_map(|data| std::future::ready(data.ok()))).await
    }

    async fn upload(&self, pieces: impl Stream<Item = Bytes> + Send + 'static) -> Result<Response<StoredFile>, Status> {
        let first = StoreArtifactRequest { lease: Some(self.lease.clone()), data: Bytes::new() };
        let rest = pieces.map(|data| StoreArtifactRequest { lease: None, data });
        self.client.clone().store_artifact(stream::iter([first]).chain(rest)).await
    }
}
