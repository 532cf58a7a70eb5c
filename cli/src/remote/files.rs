//! Gets a job's files to the service: a few small ones inside the spec, and of the others only those that it lacks.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{self, Read, Seek},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use cufo_proto::{
    Bytes, CHUNK_BYTES, MAX_DIGESTS, chunks,
    v1::{Chunk, FindFilesRequest, JobSpec, StoredFile, file::Body},
};
use cufo_sources::fingerprint;
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use tokio_util::io::ReaderStream;
use tonic::{Code, Response, Status};

use super::Remote;

/// For all the files inside a spec together. Up to here, asking what the service has would take longer than sending them.
const INLINE_BYTES: usize = 64 << 10;
/// From this size on, it is worth a call to learn the service's limit.
const ASKING_BYTES: u64 = 16 << 20;
const UPLOADS_AT_ONCE: usize = 8;

enum Contents<'a> {
    InMemory(Bytes),
    Open(File),
    At(&'a Path),
}

impl Contents<'_> {
    /// From the start.
    fn open(&self) -> io::Result<Box<dyn Read>> {
        Ok(match self {
            Self::InMemory(bytes) => Box::new(io::Cursor::new(bytes.clone())),
            Self::Open(file) => Box::new(rewound(file)?),
            Self::At(path) => Box::new(File::open(path)?),
        })
    }

    /// Gives them if they fit in what is left of `room`, and otherwise their digest and size.
    fn weigh(&self, room: &mut usize) -> io::Result<Result<Bytes, StoredFile>> {
        let (mut reader, mut start) = (self.open()?, Vec::new());
        (&mut reader).take(*room as u64 + 1).read_to_end(&mut start)?;
        let Some(left) = room.checked_sub(start.len()) else { return fingerprint(start.chain(reader)).map(Err) };
        *room = left;
        Ok(Ok(start.into()))
    }

    fn pieces(&self) -> io::Result<stream::BoxStream<'static, Bytes>> {
        let file = match self {
            Self::InMemory(bytes) => return Ok(stream::iter(chunks(bytes.clone())).boxed()),
            Self::Open(file) => rewound(file)?,
            Self::At(path) => File::open(path)?,
        };
        // A failed read ends the stream early, which the digest then shows.
        let pieces = ReaderStream::with_capacity(tokio::fs::File::from_std(file), CHUNK_BYTES);
        Ok(pieces.filter_map(|data| std::future::ready(data.ok())).boxed())
    }
}

fn rewound(file: &File) -> io::Result<File> {
    let mut copy = file.try_clone()?;
    copy.rewind().map(|()| copy)
}

impl Remote {
    /// Gives every file of the spec a body. Its standard input and its `data` have none yet.
    pub(super) async fn attach_files(&self, spec: &mut JobSpec, input: Option<File>, data: &[PathBuf]) -> Result<()> {
        let input = input.map(|file| ("standard input".into(), Contents::Open(file)));
        let mut others =
            input.into_iter().chain(data.iter().map(|path| (path.display().to_string(), Contents::At(path))));
        let (mut room, mut outside) = (INLINE_BYTES, HashMap::new());
        for file in spec.files_mut() {
            let (name, contents) = match file.body.take() {
                Some(Body::Contents(bytes)) => (file.name.clone(), Contents::InMemory(bytes)),
                _ => others.next().context("a file of the job has no contents")?,
            };
            file.body = Some(match contents.weigh(&mut room).with_context(|| format!("cannot send {name}"))? {
                Ok(bytes) => Body::Contents(bytes),
                Err(known) => Body::Digest(
                    outside.entry(known.digest.clone()).or_insert((name, contents, known)).2.digest.clone(),
                ),
            });
        }
        let stored = self.find_files(outside.keys().cloned().collect()).await?;
        let missing = outside.into_values().filter(|(.., known)| !stored.contains(&known.digest));
        let uploads = stream::iter(missing.sorted_by(|a, b| a.0.cmp(&b.0))).map(async |(name, contents, known)| {
            self.upload(&contents, &known).await.with_context(|| format!("cannot send {name}"))
        });
        uploads.buffer_unordered(UPLOADS_AT_ONCE).try_collect().await
    }

    async fn find_files(&self, digests: Vec<String>) -> Result<HashSet<String>> {
        let mut stored = HashSet::new();
        for digests in digests.chunks(MAX_DIGESTS) {
            let find = self.call(async |mut client| {
                match client.find_files(FindFilesRequest { digests: digests.into() }).await {
                    // A service that is older than this client gets them all.
                    Err(status) if status.code() == Code::Unimplemented => Ok(Response::new(Default::default())),
                    found => found,
                }
            });
            stored.extend(find.await?.digests);
        }
        Ok(stored)
    }

    async fn upload(&self, contents: &Contents<'_>, known: &StoredFile) -> Result<()> {
        // The service would refuse it only once that much had come.
        if known.size_bytes > ASKING_BYTES
            && let Some(limit) = self.targets().await?.limits.map(|limits| limits.max_file_bytes)
        {
            ensure!(known.size_bytes <= limit, "the file is larger than the service's limit of {limit} bytes");
        }
        let upload = self.call(async |mut client| {
            let pieces = contents.pieces().map_err(|error| Status::internal(error.to_string()))?;
            client.upload_file(pieces.map(|data| Chunk { data })).await
        });
        ensure!(upload.await? == *known, "it changed or could not be read while it was sent");
        Ok(())
    }
}
