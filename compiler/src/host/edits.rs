//! Changes to the cooked text, and printing a file with them.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::source::{Cooked, Line, LineKind, Origin, Span, marker_name};

#[derive(Default)]
pub struct Edits {
    /// By start: the end and the new text, which may be several statements, one a line.
    replacements: BTreeMap<u32, (u32, String)>,
    /// Statements to add, by the start of the line that they go before or the end of the one they go after.
    before: FxHashMap<u32, Vec<String>>,
    after: FxHashMap<u32, Vec<String>>,
}

impl Edits {
    /// Replaces a span, and with it any earlier edits inside it.
    pub fn replace(&mut self, span: Span, text: impl Into<String>) {
        self.replacements.extract_if(span.lo..span.hi, |_, _| true).for_each(drop);
        self.replacements.insert(span.lo, (span.hi, text.into()));
    }

    pub fn insert_before(&mut self, line: Span, statements: impl IntoIterator<Item = String>) {
        self.before.entry(line.lo).or_default().extend(statements);
    }

    /// Adds a statement before a line, and before all that has been added there.
    pub fn insert_first(&mut self, line: Span, statement: String) {
        self.before.entry(line.lo).or_default().insert(0, statement);
    }

    /// Adds a declaration before a line, after any `use` statements that have been added there.
    pub fn insert_declaration(&mut self, line: Span, statement: String) {
        let added = self.before.entry(line.lo).or_default();
        added.insert(added.iter().take_while(|statement| statement.starts_with("use ")).count(), statement);
    }

    pub fn insert_after(&mut self, line: Span, statements: impl IntoIterator<Item = String>) {
        self.after.entry(line.hi).or_default().extend(statements);
    }

    /// Moves a statement, with its edits and what was added after it, to before another line.
    pub fn hoist(&mut self, cooked: &Cooked, line: Span, to: Span) {
        let (text, added) = (self.render(cooked, line), self.after.remove(&line.hi).unwrap_or_default());
        self.replace(line, "");
        self.insert_before(to, std::iter::once(text).chain(added));
    }

    /// Whether one edit takes in the whole of a span.
    pub fn covers(&self, span: Span) -> bool {
        self.replacements.range(..=span.lo).next_back().is_some_and(|(_, &(hi, _))| hi >= span.hi)
    }

    /// The text of a span with the edits made so far.
    pub fn render(&self, cooked: &Cooked, span: Span) -> String {
        let (mut text, mut from) = (String::new(), span.lo);
        for (&lo, (hi, new)) in self.replacements.range(span.lo..span.hi) {
            text.extend([cooked.text(Span { lo: from, hi: lo }), new]);
            from = span.hi.min(*hi);
        }
        text + cooked.text(Span { lo: from, hi: span.hi })
    }

    /// Prints one file as free-form Fortran, adding to `rewritten` the lines whose columns are lost.
    pub fn print(&self, cooked: &Cooked, lines: &[Line], rewritten: &mut FxHashSet<(u32, u32)>) -> String {
        let mut out = Output { cooked, text: String::new(), next: None };
        for &Line { span, kind } in lines {
            let origin = cooked.origin(span);
            let edited = self.replacements.range(span.lo..span.hi).next().is_some();
            let swallowed = !edited && self.covers(span);
            let (before, after) = (self.before.get(&span.lo), self.after.get(&span.hi));
            out.generated(origin, before.into_iter().flatten());
            if edited {
                out.generated(origin, [&self.render(cooked, span)]);
            } else if kind == LineKind::Statement && !swallowed {
                out.original(span);
            } else if kind == LineKind::Omp && !swallowed {
                out.generated(origin, [&format!("!$omp {}", cooked.text(span))]);
            }
            out.generated(origin, after.into_iter().flatten());
            if edited || origin.column == 0 || matches!(kind, LineKind::Acc | LineKind::Omp) {
                rewritten.insert((origin.file, origin.line));
            }
        }
        out.text
    }
}

/// Lines of output, with markers that keep gfortran's messages on the user's lines.
struct Output<'o> {
    cooked: &'o Cooked,
    text: String,
    next: Option<(u32, u32)>,
}

impl Output<'_> {
    fn begin_line(&mut self, origin: Origin, indent: u32) {
        match self.next {
            Some((file, line)) if file == origin.file && (line..line + 3).contains(&origin.line) => {
                self.text += &"\n".repeat((origin.line - line) as usize);
            }
            _ => {
                self.text +=
                    &format!("# {} {}\n", origin.line, marker_name(&self.cooked.files[origin.file as usize].name))
            }
        }
        self.next = Some((origin.file, origin.line + 1));
        self.text += &" ".repeat(indent as usize);
    }

    /// Prints statements on the line that they stand for.
    fn generated<'s>(&mut self, origin: Origin, texts: impl IntoIterator<Item = &'s String>) {
        for statement in texts.into_iter().flat_map(|text| text.lines()).filter(|line| !line.is_empty()) {
            self.begin_line(origin, origin.column.saturating_sub(1).min(40));
            self.text.extend([statement, "\n"]);
        }
    }

    /// Prints an unchanged statement over the lines and in the columns where the user wrote it.
    fn original(&mut self, span: Span) {
        let (mut line, mut from) = (self.cooked.origin(span), span.lo);
        self.begin_line(line, line.column.saturating_sub(1));
        for &origin in &self.cooked.origins(span)[1..] {
            let piece = self.cooked.text(Span { lo: from, hi: origin.offset });
            // A continuation line cannot be empty.
            if (origin.file, origin.line) != (line.file, line.line) && !piece.trim().is_empty() {
                self.text.extend([piece, "&\n"]);
                self.begin_line(origin, origin.column.saturating_sub(2));
                self.text.push('&');
                (line, from) = (origin, origin.offset);
            }
        }
        self.text.extend([self.cooked.text(Span { lo: from, hi: span.hi }), "\n"]);
    }
}
