//! Takes in what one run of a comparison prints.

use std::{
    cell::{OnceCell, RefCell},
    io::{self, Seek, Write},
};

use cufo_proto::v1::{Event, Stream, event::Kind, watch_job_response::Update};
use tempfile::NamedTempFile;

use crate::show::Progress;

/// How much of the end of standard error is kept.
const ERROR_BYTES: usize = 4096;

pub struct Capture<'a> {
    standard_output: NamedTempFile,
    failure: OnceCell<io::Error>,
    /// One byte more than is shown tells that there was more.
    standard_error: RefCell<Vec<u8>>,
    progress: &'a RefCell<Progress>,
}

impl<'a> Capture<'a> {
    pub fn new(standard_output: NamedTempFile, progress: &'a RefCell<Progress>) -> Self {
        Self { standard_output, failure: OnceCell::new(), standard_error: RefCell::default(), progress }
    }

    pub fn take(&self, update: Update) {
        match update {
            Update::WaitReason(reason) => self.progress.borrow_mut().wait(reason),
            Update::Event(Event { kind: Some(Kind::Output(output)), .. }) => {
                if output.stream() == Stream::StandardError {
                    let mut kept = self.standard_error.borrow_mut();
                    kept.extend(&output.data);
                    let excess = kept.len().saturating_sub(ERROR_BYTES + 1);
                    kept.drain(..excess);
                } else if let Err(error) = self.standard_output.as_file().write_all(&output.data) {
                    self.failure.set(error).ok();
                }
            }
            Update::Event(Event { kind: Some(Kind::Restarted(_)), .. }) => {
                self.standard_error.take();
                let mut file = self.standard_output.as_file();
                if let Err(error) = file.set_len(0).and_then(|()| file.rewind()) {
                    self.failure.set(error).ok();
                }
            }
            Update::Event(_) | Update::QueuePosition(_) => {}
        }
    }

    /// Gives standard output, and the end of standard error.
    pub fn finish(self) -> io::Result<(NamedTempFile, String)> {
        let kept = self.standard_error.into_inner();
        let cut = if kept.len() > ERROR_BYTES { "…" } else { "" };
        let standard_error = format!("{cut}{}", String::from_utf8_lossy(&kept));
        self.failure.into_inner().map_or(Ok((self.standard_output, standard_error)), Err)
    }
}
