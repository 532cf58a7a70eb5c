//! A diagnostic with its source line and a caret.

use std::{
    io::{self, Write},
    ops::Range,
};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use cufo_proto::v1::{Diagnostic, Location, Severity};

use super::{plain, plain_lines};

pub fn diagnostic(diagnostic: &Diagnostic) {
    let renderer = if ::console::colors_enabled_stderr() { Renderer::styled() } else { Renderer::plain() };
    writeln!(io::stderr(), "{}\n", render(diagnostic, &renderer)).ok();
}

/// Without colours.
pub fn diagnostic_text(diagnostic: &Diagnostic) -> String {
    render(diagnostic, &Renderer::plain())
}

fn render(diagnostic: &Diagnostic, renderer: &Renderer) -> String {
    let level = match diagnostic.severity() {
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
        Severity::Error | Severity::Unspecified => Level::ERROR,
    };
    let title = level.primary_title(plain_lines(&diagnostic.message)).id(plain(&diagnostic.code));
    let mut group = Group::with_title(title);
    if let Some(at) = &diagnostic.location {
        let text = plain_lines(at.source_line.trim_end()).replace('\n', " ");
        group = match at.line as usize {
            0 => group.element(Origin::path(plain(&at.file))),
            line if text.is_empty() => group.element(Origin::path(plain(&at.file)).line(line)),
            line => {
                let caret = AnnotationKind::Primary.span(span(&text, at));
                group.element(Snippet::source(text).path(plain(&at.file)).line_start(line).annotation(caret))
            }
        };
    }
    if !diagnostic.hint.is_empty() {
        group = group.element(Level::HELP.message(plain_lines(&diagnostic.hint)));
    }
    renderer.render(&[group])
}

/// The bytes of `text` that a location means, kept within it.
fn span(text: &str, at: &Location) -> Range<usize> {
    let offset = |characters: usize| text.char_indices().nth(characters).map_or(text.len(), |(offset, _)| offset);
    match at.column as usize {
        0 => text.len() - text.trim_start().len()..text.len(),
        column => offset(column - 1)..offset(column - 1 + at.length as usize),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(file: &str, line: u32, column: u32, length: u32, source_line: &str) -> String {
        let location = Some(Location { file: file.into(), line, column, length, source_line: source_line.into() });
        let diagnostic = Diagnostic { code: "name".into(), message: "no".into(), location, ..Diagnostic::default() };
        render(&diagnostic, &Renderer::plain())
    }

    #[test]
    fn the_caret_counts_characters() {
        let expected = "error[name]: no\n --> a.cuf:3:8\n  |\n3 | 'é' // xy + 1\n  |        ^^";
        assert_eq!(shown("a.cuf", 3, 8, 2, "'é' // xy + 1"), expected);
    }

    #[test]
    fn a_location_may_mean_a_whole_line_or_file_or_lie_past_the_end() {
        assert!(shown("a.cuf", 3, 0, 0, "  x = 1").ends_with("3 |   x = 1\n  |   ^^^^^"));
        assert_eq!(shown("a.cuf", 0, 0, 0, ""), "error[name]: no\n--> a.cuf");
        assert!(shown("a.cuf", 7, 1, 1, "").ends_with("--> a.cuf:7"));
        assert!(shown("a.cuf", 3, 90, u32::MAX, "x =").ends_with("3 | x =\n  |    ^"));
    }

    #[test]
    fn escapes_stay_text() {
        let text = shown("\x1b]0;title\x07.cuf", 1, 1, 1, "x \x1b[2J \u{9b}2J\r");
        assert!(text.chars().all(|c| c == '\n' || !c.is_control()), "{text:?}");
    }
}
