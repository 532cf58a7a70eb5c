//! Takes in what one test prints.

use std::{
    cell::{OnceCell, RefCell},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
};

use cufo_proto::v1::{Event, Stream, event::Kind, watch_job_response::Update};
use tempfile::SpooledTempFile;

use super::progress::Progress;

const IN_MEMORY_BYTES: usize = 1 << 18;
/// How much of each end of a stream is quoted.
const END_BYTES: u64 = 16 << 10;
/// How much of standard error is searched.
const SEARCHED_BYTES: u64 = 64 << 20;

pub struct Transcript<'a> {
    /// Of a job on a server.
    pub job_id: OnceCell<String>,
    streams: RefCell<Streams>,
    failure: OnceCell<io::Error>,
    test: usize,
    progress: &'a RefCell<Progress>,
}

pub struct Streams {
    output: SpooledTempFile,
    error: SpooledTempFile,
}

impl<'a> Transcript<'a> {
    pub fn new(test: usize, progress: &'a RefCell<Progress>) -> Self {
        Self { job_id: OnceCell::new(), streams: Streams::new().into(), failure: OnceCell::new(), test, progress }
    }

    pub fn take(&self, update: Update) {
        match update {
            Update::WaitReason(reason) => self.progress.borrow_mut().wait(self.test, reason),
            Update::Event(Event { kind: Some(Kind::StageStarted(_)), .. }) => {
                self.progress.borrow_mut().begin(self.test)
            }
            Update::Event(Event { kind: Some(Kind::Restarted(_)), .. }) => *self.streams.borrow_mut() = Streams::new(),
            Update::Event(Event { kind: Some(Kind::Output(piece)), .. }) => {
                let Streams { output, error } = &mut *self.streams.borrow_mut();
                let stream = if piece.stream() == Stream::StandardError { error } else { output };
                if let Err(error) = stream.write_all(&piece.data) {
                    self.failure.set(error).ok();
                }
            }
            Update::Event(_) | Update::QueuePosition(_) => {}
        }
    }

    pub fn finish(self) -> io::Result<Streams> {
        self.failure.into_inner().map_or(Ok(self.streams.into_inner()), Err)
    }
}

impl Streams {
    fn new() -> Self {
        Self { output: SpooledTempFile::new(IN_MEMORY_BYTES), error: SpooledTempFile::new(IN_MEMORY_BYTES) }
    }

    pub fn output(&mut self) -> io::Result<impl BufRead> {
        self.output.rewind().map(|()| BufReader::new(&mut self.output))
    }

    pub fn error(&mut self) -> io::Result<String> {
        part(&mut self.error, 0, SEARCHED_BYTES)
    }

    /// Standard output and standard error, each without its middle if it is long.
    pub fn excerpts(&mut self) -> io::Result<[String; 2]> {
        Ok([excerpt(&mut self.output)?, excerpt(&mut self.error)?])
    }
}

fn excerpt(stream: &mut SpooledTempFile) -> io::Result<String> {
    let size = stream.seek(SeekFrom::End(0))?;
    if size <= 2 * END_BYTES {
        return part(stream, 0, size);
    }
    let (start, end) = (part(stream, 0, END_BYTES)?, part(stream, size - END_BYTES, END_BYTES)?);
    Ok(format!("{start}\n[{} bytes are left out]\n{end}", size - 2 * END_BYTES))
}

fn part(stream: &mut SpooledTempFile, offset: u64, size: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    stream.seek(SeekFrom::Start(offset))?;
    stream.take(size).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
