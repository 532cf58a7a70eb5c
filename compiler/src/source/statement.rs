//! Builds one statement in the cooked text from pieces of lines, minding its strings and Hollerith constants.
//!
//! In a cooked string, `\\` stands for a backslash and `\xNN` for a byte, and there is no other escape.

use std::ops::Range;

use super::{Comment, Cooked, Line, LineKind, Origin, Span, lexeme};
use crate::Form;

/// One line of a file, after preprocessing.
#[derive(Clone, Copy)]
pub struct Physical<'t> {
    pub text: &'t str,
    pub file: u32,
    pub line: u32,
    /// Whether columns in `text` are those of the file.
    pub exact: bool,
}

/// Why no more of a line was taken.
#[derive(PartialEq, Eq)]
pub enum Stop {
    End,
    Ampersand,
    /// With the offset after it.
    Semicolon(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    Code,
    String(u8),
    /// With the characters still to come. In a format it is written as a string, which is `quoted`.
    Hollerith {
        left: usize,
        quoted: bool,
    },
}

pub struct Statement {
    escapes: bool,
    /// Whether the present line has escapes, once it has shown a backslash.
    pub line_escapes: Option<bool>,
    /// Where the statement starts in the cooked text, once it has any text.
    open: Option<(usize, LineKind)>,
    within: Within,
    /// Where its strings and Hollerith constants are in the cooked text. The last may be unfinished.
    pub literals: Vec<Range<usize>>,
    comments: Vec<Comment>,
}

/// A line, and the offset up to which it has been dealt with.
struct Feed<'t> {
    line: Physical<'t>,
    kind: LineKind,
    from: usize,
}

impl Statement {
    pub fn new(escapes: bool) -> Self {
        Self {
            escapes,
            line_escapes: None,
            open: None,
            within: Within::Code,
            literals: Vec::new(),
            comments: Vec::new(),
        }
    }

    pub fn start(&self) -> Option<usize> {
        self.open.map(|(start, _)| start)
    }

    pub fn kind(&self) -> Option<LineKind> {
        self.open.map(|(_, kind)| kind)
    }

    pub fn in_literal(&self) -> bool {
        self.within != Within::Code
    }

    /// The quote of the string that the text so far ends in.
    pub fn quote(&self) -> Option<char> {
        if let Within::String(quote) = self.within { Some(quote.into()) } else { None }
    }

    /// Keeps a comment for the statement that is open or comes next.
    pub fn comment(&mut self, text: &str, is_beside: bool) {
        self.comments.push(Comment { text: text.trim().into(), is_beside });
    }

    pub fn attach_comments(&mut self, cooked: &mut Cooked) {
        if let Some(start) = self.start() {
            cooked.comments.extend(self.comments.drain(..).map(|comment| (start as u32, comment)));
        }
    }

    /// Takes a line from `start` on, up to any comment, semicolon or continuation mark.
    pub fn append(&mut self, cooked: &mut Cooked, line: Physical, kind: LineKind, start: usize, form: Form) -> Stop {
        let (text, mut feed) = (line.text, Feed { line, kind, from: start });
        let mut at = start;
        loop {
            if self.within == Within::Code {
                let is_plain = |byte: &&u8| !matches!(byte, b'&' | b'!' | b';' | b'\'' | b'"' | b'h' | b'H');
                at += text.as_bytes()[at..].iter().take_while(is_plain).count();
            }
            let Some(&byte) = text.as_bytes().get(at) else { break };
            let mut next = at + 1;
            match (self.within, byte) {
                (within, b'&') if form == Form::Free || within == Within::Code => {
                    let rest = text[next..].trim_ascii_start();
                    if rest.is_empty() || (within == Within::Code && rest.starts_with('!')) {
                        self.copy(cooked, &mut feed, at);
                        rest.strip_prefix('!').into_iter().for_each(|comment| self.comment(comment, true));
                        return Stop::Ampersand;
                    } else if let Within::Hollerith { .. } = within {
                        next = self.hollerith_character(cooked, &mut feed, at);
                    }
                }
                (Within::Code, b'!') => {
                    self.copy(cooked, &mut feed, at);
                    self.comment(&text[next..], true);
                    return Stop::End;
                }
                (Within::Code, b';') => {
                    self.copy(cooked, &mut feed, at);
                    return Stop::Semicolon(next);
                }
                (Within::Code, b'\'' | b'"') => {
                    self.copy(cooked, &mut feed, next);
                    self.literals.push(cooked.text.len() - 1..usize::MAX);
                    self.within = Within::String(byte);
                }
                (Within::Code, b'h' | b'H')
                    if kind == LineKind::Statement && may_follow_count(&text[start..at], form) =>
                {
                    self.copy(cooked, &mut feed, at);
                    self.begin_hollerith(cooked, &mut feed, form);
                }
                (Within::Code, _) => {}
                (Within::String(quote), _) if byte == quote => {
                    self.copy(cooked, &mut feed, next);
                    self.end_literal(cooked);
                }
                (Within::String(quote), b'\\') => {
                    let escapes =
                        *self.line_escapes.get_or_insert_with(|| self.escapes && means_escapes(&text[at..], quote));
                    let (value, length) = if escapes { escape(&text.as_bytes()[next..]) } else { (b'\\', 0) };
                    next += length;
                    self.replace(cooked, &mut feed, at..next, value, quote);
                }
                (Within::String(quote), 0x80..) if cooked.files[line.file as usize].bytewise => {
                    let c = text[at..].chars().next().unwrap_or_default();
                    next = at + c.len_utf8();
                    // Anything above a byte has come from a macro of another file.
                    if let Ok(value) = u8::try_from(c) {
                        self.replace(cooked, &mut feed, at..next, value, quote);
                    }
                }
                (Within::String(_), _) => {}
                (Within::Hollerith { .. }, _) => next = self.hollerith_character(cooked, &mut feed, at),
            }
            at = next;
        }
        self.copy(cooked, &mut feed, text.len());
        Stop::End
    }

    /// Copies what is pending of a line, up to an offset.
    fn copy(&mut self, cooked: &mut Cooked, feed: &mut Feed, to: usize) {
        let mut text = &feed.line.text[std::mem::replace(&mut feed.from, to)..to];
        if self.open.is_none() {
            text = text.trim_ascii_start();
            self.open = (!text.is_empty()).then_some((cooked.text.len(), feed.kind));
        }
        if !text.is_empty() {
            let Physical { file, line, exact, .. } = feed.line;
            let column = if exact { (to - text.len() + 1) as u32 } else { 0 };
            cooked.push(text, Origin { offset: 0, file, line, column });
        }
    }

    /// Puts one byte of a string in the place of part of a line.
    fn replace(&mut self, cooked: &mut Cooked, feed: &mut Feed, part: Range<usize>, value: u8, quote: u8) {
        self.copy(cooked, feed, part.start);
        feed.from = part.end;
        match value {
            _ if value == quote || value == b'\\' => cooked.text.extend([char::from(value); 2]),
            b' '..=b'~' => cooked.text.push(value.into()),
            _ => cooked.text += &format!("\\x{value:02x}"),
        }
    }

    fn end_literal(&mut self, cooked: &Cooked) {
        self.within = Within::Code;
        if let Some(literal) = self.literals.last_mut() {
            literal.end = cooked.text.len();
        }
    }

    /// Begins a Hollerith constant, if the `H` that comes next follows the count of one.
    fn begin_hollerith(&mut self, cooked: &mut Cooked, feed: &mut Feed, form: Form) {
        let Some(start) = self.start() else { return };
        let floor = self.literals.last().map_or(start, |literal| literal.end);
        let before = cooked.text[floor..].trim_end_matches(|c: char| c.is_ascii_digit() || c == ' ');
        let digits = cooked.text[floor + before.len()..].trim_ascii_start();
        let count_at = cooked.text.len() - digits.len();
        let count = digits.replace(' ', "").parse().ok().filter(|&count: &usize| count > 0);
        let Some(left) = count.filter(|_| count_at > start && (form == Form::Fixed || !digits.contains(' '))) else {
            return;
        };
        let quoted = is_format(&cooked.text[start..]);
        let fits = match before.as_bytes() {
            _ if quoted => true,
            // A repeat count in `data`, as opposed to the size in `real*8 h`.
            [.., b'*'] => before[..before.len() - 1].trim_ascii_end().ends_with(|c: char| c.is_ascii_digit()),
            [.., last] => b"(,/=.+-<>".contains(last),
            [] => false,
        };
        if !fits {
            return;
        }
        cooked.truncate(count_at);
        if quoted {
            // The blank keeps it from joining a string before it.
            cooked.text.push(' ');
        }
        self.literals.push(cooked.text.len()..usize::MAX);
        cooked.text += &if quoted { "'".into() } else { format!("{left}H") };
        self.within = Within::Hollerith { left, quoted };
        feed.from += 1;
    }

    /// Takes the character at an offset into a Hollerith constant, and gives the offset after it.
    fn hollerith_character(&mut self, cooked: &mut Cooked, feed: &mut Feed, at: usize) -> usize {
        let c = feed.line.text[at..].chars().next().unwrap_or_default();
        let next = at + c.len_utf8();
        let is_byte = matches!(c, '\'' | '\\') || (!c.is_ascii() && cooked.files[feed.line.file as usize].bytewise);
        match (self.within, u8::try_from(c)) {
            (Within::Hollerith { quoted: true, .. }, Ok(value)) if is_byte => {
                self.replace(cooked, feed, at..next, value, b'\'');
            }
            _ => self.copy(cooked, feed, next),
        }
        self.count_characters(cooked, 1);
        next
    }

    fn count_characters(&mut self, cooked: &mut Cooked, count: usize) {
        let Within::Hollerith { left, quoted } = &mut self.within else { return };
        *left -= count;
        if *left == 0 {
            let quoted = *quoted;
            cooked.text.extend(quoted.then_some('\''));
            self.end_literal(cooked);
            cooked.text.extend(quoted.then_some(' '));
        }
    }

    /// Adds the blanks that a short fixed-form line stands for.
    pub fn pad(&mut self, cooked: &mut Cooked, blanks: usize) {
        let blanks = if let Within::Hollerith { left, .. } = self.within { blanks.min(left) } else { blanks };
        cooked.text.extend(std::iter::repeat_n(' ', blanks));
        self.count_characters(cooked, blanks);
    }

    /// A Hollerith constant may end in the blanks of its statement's last line.
    pub fn finish_hollerith(&mut self, cooked: &mut Cooked, blanks: usize) {
        if let Within::Hollerith { .. } = self.within {
            self.pad(cooked, blanks);
        }
    }

    pub fn close(&mut self, cooked: &mut Cooked) -> Option<Line> {
        let line = self.open.take().map(|(lo, kind)| {
            self.literals.iter().for_each(|literal| move_radix_forward(&mut cooked.text, lo, literal));
            let floor = self.literals.last().map_or(lo, |literal| literal.end.min(cooked.text.len()));
            let hi = floor + cooked.text[floor..].trim_ascii_end().len();
            cooked.text.push('\n');
            Line { span: Span { lo: lo as u32, hi: hi as u32 }, kind }
        });
        self.literals.clear();
        self.within = Within::Code;
        line
    }
}

/// Whether an `H` after this much of a line could be that of a Hollerith constant.
fn may_follow_count(before: &str, form: Form) -> bool {
    let before = if form == Form::Fixed { before.trim_ascii_end() } else { before };
    before.bytes().next_back().is_none_or(|last| last.is_ascii_digit())
}

/// Whether a statement begins with a label and `format(`, with blanks anywhere.
fn is_format(text: &str) -> bool {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || c.is_ascii_whitespace());
    let letters = rest.bytes().filter(|byte| !byte.is_ascii_whitespace()).map(|byte| byte.to_ascii_lowercase());
    rest.len() < text.len() && letters.take(7).eq(*b"format(")
}

/// The byte that an escape stands for, and its length. `bytes` follow the backslash.
fn escape(bytes: &[u8]) -> (u8, usize) {
    let octal = bytes.iter().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
    match bytes {
        [b'0'..=b'7', ..] => (bytes[..octal].iter().fold(0_u8, |value, digit| value << 3 | (digit - b'0')), octal),
        [b'b', ..] => (8, 1),
        [b't', ..] => (b'\t', 1),
        [b'n', ..] => (b'\n', 1),
        [b'v', ..] => (11, 1),
        [b'f', ..] => (12, 1),
        [b'r', ..] => (b'\r', 1),
        [other @ ..0x80, ..] if bytes.trim_ascii_end() != b"&" => (*other, 1),
        _ => (b'\\', 0),
    }
}

/// Whether the backslashes in the rest of a line, which starts within a string, are meant as escapes.
/// They are not if only as plain characters do they let its strings close, as in `'\'`.
fn means_escapes(rest: &str, quote: u8) -> bool {
    let closes = |escapes: bool| {
        let (mut quote, mut bytes) = (Some(quote), rest.bytes());
        while let Some(byte) = bytes.next() {
            match (quote, byte) {
                (Some(_), b'\\') if escapes => _ = bytes.next(),
                (Some(open), _) if byte == open => quote = None,
                (None, b'\'' | b'"') => quote = Some(byte),
                (None, b'!') => break,
                _ => {}
            }
        }
        quote.is_none()
    };
    closes(true) || !closes(false)
}

/// Turns `'ff'x` into `z'ff'`, and likewise for the other radices.
fn move_radix_forward(text: &mut String, statement: usize, literal: &Range<usize>) {
    let Some([letter, after @ ..]) = text.as_bytes().get(literal.end..) else { return };
    let radix = match letter.to_ascii_lowercase() {
        b'x' | b'z' => 'z',
        other @ (b'b' | b'o') => other.into(),
        _ => return,
    };
    let [b'\'' | b'"', digits @ .., _] = &text.as_bytes()[literal.clone()] else { return };
    let is_number = !digits.is_empty() && digits.iter().all(u8::is_ascii_hexdigit);
    if is_number && !after.first().is_some_and(lexeme::is_in_name) && !is_format(&text[statement..]) {
        let moved = format!("{radix}{}", &text[literal.clone()]);
        text.replace_range(literal.start..=literal.end, &moved);
    }
}
