//! From cooked statements to a syntax tree.
//!
//! `a(i)` stays an undecided [`ast::ExprKind::Apply`] until names are resolved.

pub mod acc;
pub mod ast;
mod lexer;
mod parser;
mod structure;
pub mod walk;

use crate::problem::Problems;
use crate::source::{Cooked, Line, Span};

/// The places in these lines where a name ends with a lower-case `suffix`.
pub fn names_ending<'l>(cooked: &Cooked, lines: impl Iterator<Item = &'l Line>, suffix: &str) -> Vec<Span> {
    let ends = |text: &[u8]| text[text.len().saturating_sub(suffix.len())..].eq_ignore_ascii_case(suffix.as_bytes());
    let mut tokens = Vec::new();
    for line in lines.filter(|line| cooked.text(line.span).as_bytes().windows(suffix.len()).any(ends)) {
        // The parser has said what is wrong with a line.
        _ = lexer::tokenize(cooked.text(line.span), line.span.lo, &mut tokens);
    }
    tokens.iter().filter(|it| it.kind == lexer::Kind::Name && ends(it.text.as_bytes())).map(|it| it.span).collect()
}

/// Parses one file. After an error the tree is empty.
pub fn parse(cooked: &Cooked, lines: &[Line], problems: &mut Problems) -> Vec<ast::Unit> {
    let mut parser = parser::Parser::new(cooked);
    let mut failed = false;
    let mut items = Vec::with_capacity(lines.len());
    for &line in lines {
        match problems.note(parser.line(line)) {
            Some(item) => items.extend(item),
            None => failed = true,
        }
    }
    parser.warnings.into_iter().for_each(|warning| problems.push(warning));
    // With a statement missing, complaints about the nesting would only mislead.
    if failed { Vec::new() } else { problems.note(structure::units(items)).unwrap_or_default() }
}
