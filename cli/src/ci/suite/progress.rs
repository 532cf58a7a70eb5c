//! A line for each test as it ends, and on a terminal one for all that have not.

use std::{
    collections::{BTreeMap, HashSet},
    io::{self, Write},
};

use super::{Ended, Verdict};
use crate::show::{self, StatusLine};

/// How many of a stream's last lines are shown for a test that did not pass.
const LAST_LINES: usize = 20;

pub struct Progress {
    status: StatusLine,
    total: usize,
    ended: usize,
    failed: usize,
    running: HashSet<usize>,
    wait_reasons: BTreeMap<usize, String>,
    said_reasons: HashSet<String>,
}

impl Progress {
    pub fn new(total: usize) -> Self {
        let (running, wait_reasons, said_reasons) = Default::default();
        Self { status: StatusLine::new(), total, ended: 0, failed: 0, running, wait_reasons, said_reasons }
    }

    pub fn wait(&mut self, test: usize, reason: String) {
        if reason.is_empty() {
            self.wait_reasons.remove(&test);
            return;
        }
        if !self.status.is_visible() && self.said_reasons.insert(reason.clone()) {
            show::say(&format!("waiting: {reason}"));
        }
        self.wait_reasons.insert(test, reason);
    }

    pub fn begin(&mut self, test: usize) {
        self.running.insert(test);
    }

    pub fn draw(&mut self) {
        let Self { ended, total, failed, .. } = self;
        let waiting = self.wait_reasons.values().next().map(|reason| format!("; waiting: {reason}"));
        let running = self.running.len();
        self.status.draw(&format!(
            "{ended} of {total} ended, {failed} failed, {running} running{}",
            waiting.unwrap_or_default()
        ));
    }

    pub(super) fn end(&mut self, test: usize, ended: &Ended) -> io::Result<()> {
        self.running.remove(&test);
        self.wait_reasons.remove(&test);
        if ended.verdict == Verdict::Cancelled {
            return Ok(());
        }
        self.ended += 1;
        self.failed += usize::from(ended.verdict.is_bad());
        self.status.clear();
        let mut to = io::stdout().lock();
        let (count, total, width) = (self.ended, self.total, self.total.to_string().len());
        let aside = match ended.seconds() {
            _ if ended.verdict == Verdict::Skipped => format!(": {}", ended.message),
            Some(seconds) => format!(" ({})", show::duration(seconds)),
            None => String::new(),
        };
        let word =
            if ended.verdict.is_bad() { ended.verdict.word().to_uppercase() } else { ended.verdict.word().into() };
        writeln!(to, "{}", inert(&format!("[{count:width$}/{total}] {word:7} {}{aside}", ended.name)))?;
        if ended.verdict.is_bad() {
            quote(&mut to, ended.details().lines())?;
            for (stream, text) in ["output", "error"].iter().zip(&ended.streams).filter(|(_, it)| !it.is_empty()) {
                let skipped = text.lines().count().saturating_sub(LAST_LINES);
                writeln!(to, "  {}standard {stream}:", if skipped > 0 { "the end of " } else { "" })?;
                quote(&mut to, text.lines().skip(skipped))?;
            }
        }
        to.flush()
    }
}

fn quote<'a>(to: &mut impl Write, mut lines: impl Iterator<Item = &'a str>) -> io::Result<()> {
    lines.try_for_each(|line| writeln!(to, "{}", format!("  | {}", inert(line)).trim_end()))
}

/// One line that steers neither a terminal nor GitHub's runner. That obeys `##[` anywhere, and `::` at the start.
pub fn inert(text: &str) -> String {
    show::plain(text).replace("##[", "## [")
}
