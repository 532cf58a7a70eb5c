//! Turns the compiler's values into the API's, and back.

use cufo_compiler::{Diagnostic, Location, Severity, SourceFile};
use cufo_proto::v1;

/// The most of any one text that goes into an event.
const MAX_TEXT_BYTES: usize = 16 << 10;

pub fn clip(mut text: String) -> String {
    if text.len() > MAX_TEXT_BYTES {
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        text.push('…');
    }
    text
}

pub fn source_files(files: &[v1::File]) -> Vec<SourceFile> {
    let contents = |file: &v1::File| match &file.body {
        Some(v1::file::Body::Contents(contents)) => contents.to_vec(),
        _ => Vec::new(),
    };
    files.iter().map(|file| SourceFile { name: file.name.clone(), contents: contents(file) }).collect()
}

pub fn diagnostic(diagnostic: Diagnostic) -> v1::Diagnostic {
    let severity = match diagnostic.severity {
        Severity::Error => v1::Severity::Error,
        Severity::Warning => v1::Severity::Warning,
        Severity::Note => v1::Severity::Note,
    };
    v1::Diagnostic {
        severity: severity.into(),
        code: diagnostic.code.as_str().into(),
        message: clip(diagnostic.message),
        location: diagnostic
            .location
            .map(|at| v1::Location { source_line: clip(at.source_line.clone()), ..place(&at) }),
        hint: clip(diagnostic.hint.unwrap_or_default()),
    }
}

/// A location without the text of its line.
pub fn place(at: &Location) -> v1::Location {
    let (line, column, length) = (at.line, at.column, at.length);
    v1::Location { file: clip(at.file.clone()), line, column, length, source_line: String::new() }
}
