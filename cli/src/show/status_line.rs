//! The line at the foot of a terminal that says what a job is doing.

use std::time::Instant;

use console::{Term, truncate_str};

use super::plain;

pub struct StatusLine {
    /// Absent when standard error is not a terminal that can redraw a line.
    terminal: Option<Term>,
    began: Instant,
    shown: String,
}

impl StatusLine {
    pub fn new() -> Self {
        let terminal = Some(Term::buffered_stderr()).filter(|terminal| terminal.is_term() && !console::is_dumb());
        Self { terminal, began: Instant::now(), shown: String::new() }
    }

    pub fn is_visible(&self) -> bool {
        self.terminal.is_some()
    }

    /// The cursor must be at the start of an empty line, or on the status line.
    pub fn draw(&mut self, text: &str) {
        let Some(terminal) = &self.terminal else { return };
        let line = format!("[{:.1} s] {}", self.began.elapsed().as_secs_f64(), plain(text));
        // With room for the terminal's echo of Ctrl-C, since a line that wraps cannot be cleared.
        let line = truncate_str(&line, usize::from(terminal.size().1).saturating_sub(3).max(1), "…");
        if line != self.shown {
            self.replace(line.into_owned());
        }
    }

    pub fn clear(&mut self) {
        if !self.shown.is_empty() {
            self.replace(String::new());
        }
    }

    fn replace(&mut self, line: String) {
        if let Some(terminal) = &self.terminal {
            terminal.clear_line().and_then(|()| terminal.write_str(&line)).and_then(|()| terminal.flush()).ok();
        }
        self.shown = line;
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        self.clear();
    }
}
