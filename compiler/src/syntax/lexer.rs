//! Splits one statement into tokens. Fortran has no reserved words, so keywords are names.

use crate::problem::{Problem, Result};
use crate::source::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Name,
    /// Digits. A kind suffix follows as a `Suffix`.
    Integer,
    Real,
    /// `_` and the digits or name after a literal.
    Suffix,
    String,
    Boz,
    /// `.and.`, `.true.` and the like.
    Dotted,
    Punctuation,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'t> {
    pub kind: Kind,
    pub text: &'t str,
    pub span: Span,
}

const LONG_PUNCTUATION: &[&str] = &["<<<", ">>>", "**", "//", "==", "/=", "<=", ">=", "<>", "=>", "::", ".."];

/// Appends the tokens of `text`, which starts at `offset` in the cooked text, and an `End`.
pub fn tokenize<'t>(text: &'t str, offset: u32, tokens: &mut Vec<Token<'t>>) -> Result<()> {
    let bytes = text.as_bytes();
    let span = |lo: usize, hi: usize| Span { lo: offset + lo as u32, hi: offset + hi as u32 };
    let mut at = 0;
    while at < bytes.len() {
        let rest = &bytes[at..];
        let follows_literal = || {
            tokens.last().is_some_and(|last| {
                matches!(last.kind, Kind::Integer | Kind::Real | Kind::Dotted) && last.span.hi == offset + at as u32
            })
        };
        let unclosed = || Problem::syntax(span(at, bytes.len()), "this string has no closing quote");
        let (kind, length) = match rest {
            [b' ' | b'\t' | b'\r' | b'\x0c', ..] => {
                at += 1;
                continue;
            }
            [b'b' | b'B' | b'o' | b'O' | b'z' | b'Z', b'\'' | b'"', ..] => {
                (Kind::Boz, 1 + string_length(&rest[1..]).ok_or_else(unclosed)?)
            }
            [b'_', ..] if follows_literal() => (Kind::Suffix, name_length(rest)),
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => (Kind::Name, name_length(rest)),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(rest),
            [b'\'' | b'"', ..] => (Kind::String, string_length(rest).ok_or_else(unclosed)?),
            _ => match (dotted_length(rest), LONG_PUNCTUATION.iter().find(|long| rest.starts_with(long.as_bytes()))) {
                (Some(length), _) => (Kind::Dotted, length),
                (None, Some(long)) => (Kind::Punctuation, long.len()),
                _ if b"()[],=+-*/<>:%".contains(&rest[0]) => (Kind::Punctuation, 1),
                _ => {
                    let c = text[at..].chars().next().unwrap_or_default();
                    let message = format!("unexpected character `{}`", c.escape_debug());
                    return Err(Problem::syntax(span(at, at + c.len_utf8()), message));
                }
            },
        };
        tokens.push(Token { kind, text: &text[at..at + length], span: span(at, at + length) });
        at += length;
    }
    tokens.push(Token { kind: Kind::End, text: "", span: span(at, at) });
    Ok(())
}

fn count(bytes: &[u8], test: impl Fn(&u8) -> bool) -> usize {
    bytes.iter().take_while(|byte| test(byte)).count()
}

fn name_length(bytes: &[u8]) -> usize {
    count(bytes, |&byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$')
}

fn dotted_length(bytes: &[u8]) -> Option<usize> {
    let letters = count(bytes.strip_prefix(b".")?, u8::is_ascii_alphabetic);
    (letters > 0 && bytes.get(letters + 1) == Some(&b'.')).then_some(letters + 2)
}

fn string_length(bytes: &[u8]) -> Option<usize> {
    let mut length = 0;
    // A doubled quote reads as two strings that touch.
    while bytes.get(length) == Some(&bytes[0]) {
        length += 2 + bytes[length + 1..].iter().position(|&byte| byte == bytes[0])?;
    }
    Some(length)
}

fn number(bytes: &[u8]) -> (Kind, usize) {
    let digits = |from: usize| count(&bytes[from..], u8::is_ascii_digit);
    let whole = digits(0);
    let mut length = whole;
    // In `1.eq.2` the dot belongs to the operator.
    if bytes.get(length) == Some(&b'.') && dotted_length(&bytes[length..]).is_none() {
        length += 1 + digits(length + 1);
    }
    if let Some(b'e' | b'E' | b'd' | b'D' | b'q' | b'Q') = bytes.get(length) {
        let start = length + 1 + usize::from(matches!(bytes.get(length + 1), Some(b'+' | b'-')));
        if digits(start) > 0 {
            length = start + digits(start);
        }
    }
    (if length == whole { Kind::Integer } else { Kind::Real }, length)
}
