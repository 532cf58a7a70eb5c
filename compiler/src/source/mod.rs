//! From files to statements: includes, the preprocessor, source form and comments.
//!
//! The result is one *cooked* text that holds every statement of the program on one line each.
//! All later phases point into it with [`Span`]s, and it remembers where each character came from.

mod blanks;
mod condition;
mod cursor;
mod directive;
mod file;
mod form;
mod include;
mod keywords;
pub mod lexeme;
mod macros;
mod predefined;
mod reader;
mod statement;

pub use file::File;
pub use reader::Reader;

use crate::{Code, Location};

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
    /// What follows `!$acc`.
    Acc,
    /// What follows `!$omp`.
    Omp,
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
    comments: Vec<(u32, Comment)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Comment {
    pub text: String,
    /// Whether it follows code on its line.
    pub is_beside: bool,
}

impl Cooked {
    /// Adds text whose first character came from `origin`.
    fn push(&mut self, text: &str, origin: Origin) {
        let offset = self.text.len() as u32;
        let follows = |last: &Origin| {
            let column = if last.column == 0 { 0 } else { last.column + offset - last.offset };
            (last.file, last.line, column) == (origin.file, origin.line, origin.column)
        };
        if !self.origins.last().is_some_and(follows) {
            self.origins.push(Origin { offset, ..origin });
        }
        self.text.push_str(text);
    }

    fn truncate(&mut self, length: usize) {
        self.text.truncate(length);
        while self.origins.pop_if(|origin| origin.offset as usize > length).is_some() {}
    }

    pub fn text(&self, span: Span) -> &str {
        &self.text[span.lo as usize..span.hi as usize]
    }

    /// The text without blanks or capitals, to tell whether two expressions are written alike.
    pub fn spelling(&self, span: Span) -> String {
        self.text(span).replace(' ', "").to_ascii_lowercase()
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
    pub fn comments(&self, line: Span) -> impl Iterator<Item = &Comment> {
        let first = self.comments.partition_point(|&(offset, _)| offset < line.lo);
        self.comments[first..].iter().take_while(move |&&(offset, _)| offset == line.lo).map(|(_, comment)| comment)
    }
}

/// What is wrong with a line.
struct Fault(Code, String);

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self(Code::Preprocessor, message)
    }
}

/// A file name as the quoted string of a line marker, which C and gfortran read alike.
pub fn marker_name(name: &str) -> String {
    let mut quoted = String::with_capacity(name.len() + 2);
    quoted.push('"');
    for c in name.chars() {
        quoted.extend(matches!(c, '\\' | '"').then_some('\\'));
        quoted.push(if c.is_control() { '?' } else { c });
    }
    quoted + "\""
}

fn is_name_start(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_'
}

/// Splits off the letters, digits and underscores that `text` begins with.
fn split_word(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(|&byte| byte.is_ascii_alphanumeric() || byte == b'_').count())
}

fn strip_prefix_ignore_case<'t>(text: &'t str, prefix: &str) -> Option<&'t str> {
    text.split_at_checked(prefix.len()).filter(|(head, _)| head.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}
