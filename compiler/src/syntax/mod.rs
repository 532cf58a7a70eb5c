//! From cooked statements to a syntax tree.
//!
//! `a(i)` stays an undecided [`ast::ExprKind::Apply`] until names are resolved.

pub mod ast;
mod lexer;
mod parser;
mod structure;

use crate::problem::Problems;
use crate::source::{Cooked, Line};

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
