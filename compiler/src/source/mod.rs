//! From files to statements: includes, the preprocessor, source form and comments.
//!
//! The result is one *cooked* text that holds every statement of the program on one line each.
//! All later phases point into it with [`Span`]s, and it remembers where each character came from.

mod condition;
mod form;
mod macros;
mod reader;

pub use reader::Reader;

use crate::Location;

/// A range of bytes in the cooked text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub lo: u32,
    pub hi: u32,
}

impl Span {
    pub fn to(self, end: Self) -> Self {
        Self { lo: self.lo, hi: end.hi }
    }
}

#[derive(Debug)]
pub struct File {
    pub name: String,
    text: String,
    line_starts: Vec<usize>,
}

impl File {
    fn new(name: &str, contents: &[u8]) -> Self {
        let text = String::from_utf8_lossy(contents).trim_start_matches('\u{feff}').to_owned();
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { name: name.into(), text, line_starts }
    }

    /// The text of a line, counted from 1, without its end.
    fn line(&self, number: u32) -> Option<&str> {
        let start = *self.line_starts.get((number as usize).checked_sub(1)?)?;
        self.text[start..].lines().next()
    }

    /// `byte` counts from 1 within the line, or is 0 for the whole line.
    pub fn location(&self, line: u32, byte: u32, bytes: u32) -> Location {
        let text = self.line(line).unwrap_or_default();
        let characters = |end: u32| text.char_indices().take_while(|&(at, _)| at < end as usize).count() as u32;
        let (column, length) = match byte {
            0 => (0, 0),
            _ => (characters(byte - 1) + 1, (characters(byte - 1 + bytes) - characters(byte - 1)).max(1)),
        };
        Location { file: self.name.clone(), line, column, length, source_line: text.into() }
    }
}

/// Where the cooked text from `offset` up to the next origin came from.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub offset: u32,
    pub file: u32,
    pub line: u32,
    /// In bytes from 1, or 0 where macros have changed the line.
    pub column: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineKind {
    Statement,
    /// What follows `!$cuf`.
    Cuf,
    /// What follows `!dir$` or one of its synonyms.
    Compiler,
}

/// One statement or directive, with its continuation lines joined.
#[derive(Clone, Copy, Debug)]
pub struct Line {
    pub span: Span,
    pub kind: LineKind,
}

#[derive(Debug, Default)]
pub struct Cooked {
    pub files: Vec<File>,
    text: String,
    origins: Vec<Origin>,
    /// Each comment, with the offset of the statement that it stands above or beside.
    comments: Vec<(u32, String)>,
}

impl Cooked {
    pub fn text(&self, span: Span) -> &str {
        &self.text[span.lo as usize..span.hi as usize]
    }

    /// The origins of a span's text: the one that it starts in, and those that start within it.
    pub fn origins(&self, span: Span) -> &[Origin] {
        let first = self.origins.partition_point(|origin| origin.offset <= span.lo).saturating_sub(1);
        let more = self.origins[first + 1..].iter().take_while(|origin| origin.offset < span.hi).count();
        &self.origins[first..=first + more]
    }

    /// The origin of the span's first character.
    pub fn origin(&self, span: Span) -> Origin {
        let origin = self.origins(Span { lo: span.lo, hi: span.lo })[0];
        let column = if origin.column == 0 { 0 } else { origin.column + span.lo - origin.offset };
        Origin { offset: span.lo, column, ..origin }
    }

    pub fn locate(&self, span: Span) -> Location {
        let origin = self.origin(span);
        let end = self.origins(span).get(1).map_or(span.hi, |next| next.offset);
        self.files[origin.file as usize].location(origin.line, origin.column, end - span.lo)
    }

    /// The comments above and beside the statement whose text is `line`.
    pub fn comments(&self, line: Span) -> impl Iterator<Item = &str> {
        let first = self.comments.partition_point(|&(offset, _)| offset < line.lo);
        self.comments[first..].iter().take_while(move |&&(offset, _)| offset == line.lo).map(|(_, text)| text.as_str())
    }
}

/// A file name as the quoted string of a line marker, which C and gfortran read alike.
pub fn marker_name(name: &str) -> String {
    let plain = name.replace(|c: char| c.is_control(), "?");
    format!("\"{}\"", plain.replace('\\', "\\\\").replace('"', "\\\""))
}

fn is_name_start(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_'
}

/// Splits off the letters, digits and underscores that `text` begins with.
fn split_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()))
}

fn strip_prefix_ignore_case<'t>(text: &'t str, prefix: &str) -> Option<&'t str> {
    text.split_at_checked(prefix.len()).filter(|(head, _)| head.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}
