//! Source form: joins continuation lines, splits at semicolons and sets comments aside.

use super::{Cooked, Line, LineKind, Origin, Span, strip_prefix_ignore_case};
use crate::Form;

/// What follows the comment character on a line that is not a comment.
const SENTINELS: &[(&str, LineKind)] = &[
    ("@cuf", LineKind::Statement),
    ("$cuf", LineKind::Cuf),
    ("dir$", LineKind::Compiler),
    ("dec$", LineKind::Compiler),
    ("pgi$", LineKind::Compiler),
    ("$pgi", LineKind::Compiler),
];

/// One line of a file, after preprocessing.
#[derive(Clone, Copy)]
pub struct Physical<'t> {
    pub text: &'t str,
    pub file: u32,
    pub line: u32,
    /// Whether columns in `text` are those of the file.
    pub exact: bool,
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub form: Form,
    /// The last column of a fixed-form line.
    pub width: usize,
}

impl Layout {
    /// For a line that begins with a comment character: the offset just after that character.
    fn comment_start(self, text: &str) -> Option<usize> {
        let indent = text.len() - text.trim_start().len();
        match self.form {
            Form::Fixed if text.starts_with(['c', 'C', '*']) => Some(1),
            Form::Fixed if text.starts_with("     !") => None,
            _ => text[indent..].starts_with('!').then_some(indent + 1),
        }
    }

    /// The kind of a line and the offset at which its text starts, or `None` for a comment.
    pub fn classify(self, text: &str) -> Option<(LineKind, usize)> {
        let Some(start) = self.comment_start(text) else { return Some((LineKind::Statement, 0)) };
        SENTINELS.iter().find_map(|&(sentinel, kind)| {
            let rest = strip_prefix_ignore_case(&text[start..], sentinel)?;
            let ends = self.form == Form::Fixed || rest.starts_with([' ', '\t', '&']);
            ends.then_some((kind, start + sentinel.len()))
        })
    }
}

/// Adds the statements of one source file to the cooked text.
pub struct Joiner {
    pub layout: Layout,
    pub lines: Vec<Line>,
    /// The start and kind of the statement being built.
    open: Option<(u32, LineKind)>,
    quote: Option<char>,
    /// Free form: the last line ended in `&`.
    continued: bool,
    /// Fixed form: how far the last line fell short of the margin.
    shortfall: usize,
    comments: Vec<String>,
}

impl Joiner {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            lines: Vec::new(),
            open: None,
            quote: None,
            continued: false,
            shortfall: 0,
            comments: Vec::new(),
        }
    }

    pub fn in_string(&self) -> Option<char> {
        self.quote.filter(|_| self.continued)
    }

    pub fn push(&mut self, cooked: &mut Cooked, line: Physical) {
        match self.layout.classify(line.text) {
            _ if line.text.trim().is_empty() => {}
            None => {
                let start = self.layout.comment_start(line.text).unwrap_or_default();
                self.comments.push(line.text[start..].trim().into());
            }
            Some((kind, start)) => match self.layout.form {
                Form::Free => self.push_free(cooked, line, kind, start),
                Form::Fixed => self.push_fixed(cooked, line, kind, start),
            },
        }
    }

    fn push_free(&mut self, cooked: &mut Cooked, line: Physical, kind: LineKind, mut start: usize) {
        match self.open {
            // A hint in the middle of a statement is only a comment.
            Some((_, LineKind::Statement)) if kind == LineKind::Compiler => return,
            Some((_, open)) if open != kind => self.close(cooked),
            _ => {}
        }
        if self.continued {
            match line.text[start..].trim_start().strip_prefix('&') {
                Some(rest) => start = line.text.len() - rest.len(),
                None if self.quote.is_none() => cooked.text.push(' '),
                None => {}
            }
        }
        self.append(cooked, line, kind, start, line.text.len());
        if !self.continued {
            self.close(cooked);
        }
    }

    fn push_fixed(&mut self, cooked: &mut Cooked, line: Physical, kind: LineKind, start: usize) {
        let text = line.text;
        let column = |n: usize| text.char_indices().nth(n).map_or(text.len(), |(at, _)| at);
        let (label_end, body, continues) = match text[..column(6)].find('\t') {
            Some(tab) if text[tab + 1..].starts_with(|c| ('1'..='9').contains(&c)) => (tab, tab + 2, true),
            Some(tab) => (tab, tab + 1, false),
            None if start > 5 => (start, start, text[start..].starts_with('&')),
            None => (column(5), column(6), !matches!(&text[column(5)..column(6)], "" | " " | "0")),
        };
        // Macros may have made the line longer than it was written.
        let margin = if line.exact { self.layout.width - 6 } else { usize::MAX };
        let end = text[body..].char_indices().nth(margin).map_or(text.len(), |(at, _)| body + at);
        if continues && self.open.is_some() {
            let padding = if self.quote.is_some() { self.shortfall } else { self.shortfall.min(1) };
            cooked.text.extend(std::iter::repeat_n(' ', padding));
        } else if text[..end].trim().is_empty() {
            return;
        } else {
            self.close(cooked);
            self.append(cooked, line, kind, start.min(label_end), label_end);
            cooked.text.push(' ');
        }
        self.append(cooked, line, kind, body, end);
        self.shortfall = (self.layout.width - 6).saturating_sub(text[body..end].chars().count());
    }

    /// Copies `line.text[start..end]`, less any comment and continuation mark.
    fn append(&mut self, cooked: &mut Cooked, line: Physical, kind: LineKind, start: usize, end: usize) {
        let text = &line.text[..end];
        let mut from = start;
        self.continued = false;
        for (at, c) in text[start..].char_indices().map(|(at, c)| (start + at, c)) {
            match (self.quote, c) {
                (_, '&') if self.layout.form == Form::Free => {
                    let rest = text[at + 1..].trim_start();
                    if rest.is_empty() || (self.quote.is_none() && rest.starts_with('!')) {
                        self.comments.extend(rest.strip_prefix('!').map(|comment| comment.trim().into()));
                        self.continued = true;
                        return self.copy(cooked, line, kind, from, at);
                    }
                }
                (Some(quote), _) if c == quote => self.quote = None,
                (None, '\'' | '"') => self.quote = Some(c),
                (None, '!') => {
                    self.comments.push(text[at + 1..].trim().into());
                    return self.copy(cooked, line, kind, from, at);
                }
                (None, ';') => {
                    self.copy(cooked, line, kind, from, at);
                    self.close(cooked);
                    from = at + 1;
                }
                _ => {}
            }
        }
        self.copy(cooked, line, kind, from, end);
    }

    fn copy(&mut self, cooked: &mut Cooked, line: Physical, kind: LineKind, from: usize, to: usize) {
        let mut text = &line.text[from..to];
        let offset = cooked.text.len() as u32;
        if self.open.is_none() {
            text = text.trim_start();
            if text.is_empty() {
                return;
            }
            self.open = Some((offset, kind));
        }
        let column = if line.exact { (to - text.len() + 1) as u32 } else { 0 };
        cooked.origins.push(Origin { offset, file: line.file, line: line.line, column });
        cooked.text.push_str(text);
        if self.layout.form == Form::Fixed {
            // The next line may still continue this statement, but a comment above it is not ours.
            self.attach_comments(cooked);
        }
    }

    fn attach_comments(&mut self, cooked: &mut Cooked) {
        if let Some((lo, _)) = self.open {
            cooked.comments.extend(self.comments.drain(..).map(|comment| (lo, comment)));
        }
    }

    /// Ends the statement being built, if there is one.
    pub fn close(&mut self, cooked: &mut Cooked) {
        if self.layout.form == Form::Free {
            self.attach_comments(cooked);
        }
        if let Some((lo, kind)) = self.open.take() {
            let hi = lo + cooked.text[lo as usize..].trim_end().len() as u32;
            self.lines.push(Line { span: Span { lo, hi }, kind });
            cooked.text.push('\n');
        }
        self.quote = None;
        self.continued = false;
    }
}
