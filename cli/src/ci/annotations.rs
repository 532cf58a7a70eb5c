//! Diagnostics as the workflow commands that GitHub shows beside a pull request's lines.

use std::{
    io::{self, Write},
    path::Path,
};

use cufo_proto::v1::{Diagnostic, Severity};
use itertools::Itertools;

use super::files;

pub fn print(diagnostics: &[Diagnostic]) {
    if !diagnostics.is_empty() {
        // A command must begin a line, and the program may have left one open.
        writeln!(io::stderr(), "\n{}", diagnostics.iter().map(command).join("\n")).ok();
    }
}

fn command(diagnostic: &Diagnostic) -> String {
    let level = match diagnostic.severity() {
        Severity::Warning => "warning",
        Severity::Note => "notice",
        Severity::Error | Severity::Unspecified => "error",
    };
    let mut properties = format!("title={}", property(&format!("cufo ({})", diagnostic.code)));
    if let Some(at) = &diagnostic.location {
        properties += &format!(",file={}", property(&files::name(Path::new(&at.file))));
        if at.line > 0 {
            properties += &format!(",line={}", at.line);
        }
        if at.line > 0 && at.column > 0 {
            properties += &format!(",col={},endColumn={}", at.column, at.column.saturating_add(at.length.max(1) - 1));
        }
    }
    format!("::{level} {properties}::{}", data(&super::text(diagnostic)))
}

fn data(text: &str) -> String {
    let escaped = text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    crate::show::plain_lines(&escaped)
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
