//! Sends what has been measured: at intervals, and once more however the program ends.

use std::time::Duration;

use cufo_compiler::Severity;
use parking_lot::Mutex;

use crate::error::Error;
use crate::report::Report;
use crate::signals::{self, Caught};
use crate::state::Runtime;
use crate::timing::News;

const INTERVAL: Duration = Duration::from_millis(100);

/// Held from taking news until it is sent, so that it arrives in order, and the process does not end with some in hand.
static SENDING: Mutex<()> = Mutex::new(());

impl Runtime {
    pub fn start_reporting(&'static self) {
        let reporter = std::thread::spawn(|| {
            signals::keep_away();
            loop {
                std::thread::park_timeout(INTERVAL);
                match signals::caught() {
                    Some(caught) => self.last_words(caught),
                    None => self.send_timings(),
                }
            }
        });
        signals::install(reporter.thread().clone());
    }

    fn send(&self, news: &News) {
        news.reports().for_each(|report| self.report(&report));
    }

    /// The counts go first: while a thread waits for a kernel that never ends, the driver may hold up a call for times.
    fn send_timings(&self) {
        let _sending = SENDING.lock();
        let counts = self.timings.lock().news();
        self.send(&counts);
        let mut timings = self.timings.lock();
        timings.collect_all(&self.devices);
        let times = timings.news();
        drop(timings);
        self.send(&times);
    }

    /// Waits for the devices and says what is left to say. Returns whether a fault must change the exit status.
    pub fn finish(&self) -> bool {
        // A capture that is still open refuses the wait, through no fault of a kernel's.
        let mut errors = self.devices.iter().filter_map(|device| device.synchronize().err());
        let fault = errors.find(|&error| error != Error::CAPTURE_UNSUPPORTED).filter(|_| !self.has_failed());
        self.warn_of_refusals();
        let is_unseen = !self.has_seen_fault();
        if let Some(error) = fault {
            let severity = if is_unseen { Severity::Error } else { Severity::Warning };
            self.report(&Report::Diagnostic(self.fault(severity, error)));
        }
        self.send_timings();
        fault.is_some() && is_unseen
    }

    fn last_words(&self, caught: Caught) -> ! {
        // As on a GPU, a kernel's fault is an error of the program's, whose files are flushed.
        if let Some(diagnostic) = self.emulated_fault(caught) {
            self.abort(diagnostic);
        }
        if let Some(diagnostic) = self.host_fault(caught) {
            self.report(&Report::Diagnostic(diagnostic));
        }
        self.warn_of_refusals();
        // With these held to the end, no other thread starts work that would go uncounted.
        let (_sending, mut timings) = (SENDING.lock(), self.timings.lock());
        self.send(&timings.news());
        timings.collect_all(&self.devices);
        self.send(&timings.news());
        if let Some(error) = timings.fault().filter(|_| !self.has_failed()) {
            self.report(&Report::Diagnostic(self.blame(Severity::Warning, error, &timings.unfinished())));
        }
        signals::die(caught.signal)
    }
}
