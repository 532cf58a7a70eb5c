//! Messages about a user's program, as data. Rendering is the caller's job.

use serde::{Deserialize, Serialize};

/// How much a diagnostic matters. Only an error stops a build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Severity {
    Error,
    Warning,
    Note,
}

/// The class of a diagnostic. Scripts may rely on [`Code::as_str`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Code {
    /// A file that cannot be read as Fortran at all.
    Input,
    /// A flag that is accepted but cannot be honoured.
    Flag,
    Preprocessor,
    Syntax,
    /// A name that is undeclared, declared twice or used as the wrong thing.
    Name,
    Type,
    /// A breach of the rules that keep host and device apart.
    Device,
    /// Valid Fortran that cufo cannot translate yet.
    Unsupported,
    /// What `-Minfo` says of a directive or a loop.
    Info,
    /// A message from gfortran about host code.
    Host,
    Link,
    /// Something that went wrong while the program ran.
    Runtime,
    /// A fault in cufo itself.
    Internal,
}

impl Code {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::Flag => "flag",
            Self::Preprocessor => "preprocessor",
            Self::Syntax => "syntax",
            Self::Name => "name",
            Self::Type => "type",
            Self::Device => "device",
            Self::Unsupported => "unsupported",
            Self::Info => "info",
            Self::Host => "host",
            Self::Link => "link",
            Self::Runtime => "runtime",
            Self::Internal => "internal",
        }
    }
}

/// A place in a user's file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    /// The file's name as the user wrote it.
    pub file: String,
    /// Counted from 1; 0 when the whole file is meant.
    pub line: u32,
    /// Counted from 1, in characters; 0 when the whole line is meant.
    pub column: u32,
    /// How many characters from `column` are meant.
    pub length: u32,
    /// The text of the line, so that a client can show it without having the file.
    pub source_line: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub code: Code,
    pub message: String,
    pub location: Option<Location>,
    /// What the user can do about it.
    pub hint: Option<String>,
}

impl Diagnostic {
    pub fn new(severity: Severity, code: Code, message: impl Into<String>) -> Self {
        Self { severity, code, message: message.into(), location: None, hint: None }
    }

    pub fn error(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Error, code, message)
    }

    #[must_use]
    pub fn at(mut self, location: Location) -> Self {
        self.location = Some(location);
        self
    }

    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub(crate) fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    candidates
        .into_iter()
        .map(|candidate| (strsim::damerau_levenshtein(word, candidate), candidate))
        .filter(|&(distance, _)| distance <= word.len() / 3)
        .min()
        .map(|(_, candidate)| candidate)
}
