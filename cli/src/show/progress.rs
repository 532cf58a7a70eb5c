//! Says which of a comparison's runs is under way, and what each has to say that none before it has.

use std::collections::HashSet;

use cufo_proto::v1::{Diagnostic, JobResult};

use super::{diagnostic, say, status_line::StatusLine};

pub struct Progress {
    status: StatusLine,
    variant: String,
    run: usize,
    wait_reason: String,
    said_reasons: HashSet<String>,
    said_diagnostics: Vec<Diagnostic>,
    said_errors: HashSet<String>,
}

impl Progress {
    pub fn new() -> Self {
        Self {
            status: StatusLine::new(),
            variant: String::new(),
            run: 0,
            wait_reason: String::new(),
            said_reasons: HashSet::new(),
            said_diagnostics: Vec::new(),
            said_errors: HashSet::new(),
        }
    }

    /// Both count from 0.
    pub fn begin(&mut self, index: usize, flags: &str, run: usize) {
        self.variant = format!("variant {}", super::comparison::label(index, flags));
        self.run = run;
        self.wait(String::new());
    }

    pub fn wait(&mut self, reason: String) {
        if !reason.is_empty() && !self.status.is_visible() && self.said_reasons.insert(reason.clone()) {
            say(&format!("waiting: {reason}"));
        }
        self.wait_reason = reason;
        self.draw();
    }

    pub fn draw(&mut self) {
        let waiting = if self.wait_reason.is_empty() { "" } else { ", waiting: " };
        self.status.draw(&format!("run {} of {}{waiting}{}", self.run + 1, self.variant, self.wait_reason));
    }

    /// Shows a run's diagnostics and the end of its standard error. A repeat's wording may differ in addresses and
    /// times, so unless it failed, it shows only diagnostics about new places.
    pub fn finish(&mut self, result: &JobResult, standard_error: &str, has_failed: bool) {
        let is_repeat = self.run > 0 && !has_failed;
        let is_new = |new: &&Diagnostic| {
            let is_like = |old: &Diagnostic| is_repeat && (&old.code, &old.location) == (&new.code, &new.location);
            !self.said_diagnostics.iter().any(|old| old == *new || is_like(old))
        };
        let diagnostics: Vec<_> = result.diagnostics.iter().filter(is_new).cloned().collect();
        self.status.clear();
        if !diagnostics.is_empty() {
            say(&format!("{}:", self.variant));
        }
        diagnostics.iter().for_each(diagnostic);
        self.said_diagnostics.extend(diagnostics);
        let text = standard_error.trim_end();
        if !is_repeat && !text.is_empty() && self.said_errors.insert(text.into()) {
            say(&format!("{} wrote on standard error:\n{text}\n", self.variant));
        }
    }
}
