//! Source form: which lines are code, and which continue the line before.

use super::blanks::Blanks;
use super::statement::{Physical, Statement, Stop};
use super::{Cooked, Fault, Line, LineKind, split_word, strip_prefix_ignore_case};
use crate::{Code, Form, Options};

/// What follows the comment character on a line that is not a comment.
const SENTINELS: &[(&str, LineKind)] = &[
    ("@cuf", LineKind::Statement),
    ("$cuf", LineKind::Cuf),
    ("dir$", LineKind::Compiler),
    ("dec$", LineKind::Compiler),
    ("pgi$", LineKind::Compiler),
    ("$pgi", LineKind::Compiler),
];

/// What a line holds.
#[derive(Clone, Copy)]
pub enum Class {
    /// A comment, whose text starts at this offset.
    Comment(usize),
    /// Code or a directive, which starts at this offset.
    Code(LineKind, usize),
    /// A directive of OpenACC that is a comment for lack of a flag, whose text starts at this offset.
    Unheeded(usize),
}

/// Whether a `!` before this text begins a directive or conditional code, and so is no plain comment.
pub fn begins_with_sentinel(text: &str) -> bool {
    text.starts_with(['$', '@']) || SENTINELS.iter().any(|(word, _)| strip_prefix_ignore_case(text, word).is_some())
}

fn is_unroll(directive: &str) -> bool {
    split_word(directive.trim_ascii_start()).0.eq_ignore_ascii_case("unroll")
}

/// Adds the statements of one source file to the cooked text.
pub struct Joiner<'o> {
    pub(super) options: &'o Options,
    pub form: Form,
    pub lines: Vec<Line>,
    statement: Statement,
    blanks: Blanks,
    /// Free form: the last line ended in `&`.
    continued: bool,
    /// Fixed form: how far the last line fell short of the margin.
    shortfall: usize,
}

impl<'o> Joiner<'o> {
    pub fn new(form: Form, options: &'o Options) -> Self {
        let (statement, blanks) = (Statement::new(options.escapes), Blanks::default());
        Self { options, form, lines: Vec::new(), statement, blanks, continued: false, shortfall: 0 }
    }

    /// A line without what lies beyond the margin of fixed form.
    pub fn within_margin<'t>(&self, text: &'t str) -> &'t str {
        match self.form {
            Form::Fixed if text.len() > self.width() => &text[..offset_of_column(text, self.width())],
            _ => text,
        }
    }

    fn width(&self) -> usize {
        if self.options.extend { 132 } else { 72 }
    }

    pub fn classify(&self, text: &str) -> Class {
        let (fixed, trimmed) = (self.form == Form::Fixed, text.trim_ascii_start());
        let start = match text.as_bytes() {
            [b'd' | b'D', ..] if fixed && self.options.debug_lines => return Class::Code(LineKind::Statement, 1),
            [b'd' | b'D', ..] if fixed => return Class::Comment(1),
            [b'c' | b'C' | b'*', ..] if fixed => 1,
            _ if trimmed.starts_with('!') && !(fixed && text.starts_with("     !")) => text.len() - trimmed.len() + 1,
            _ => return Class::Code(LineKind::Statement, 0),
        };
        let after = |sentinel: &str| {
            let rest = strip_prefix_ignore_case(&text[start..], sentinel)?;
            // In fixed form a continuation mark or a label may follow at once.
            let mark = fixed && start == 1 && (sentinel.len() == 4 || rest.starts_with(|c: char| c.is_ascii_digit()));
            (rest.is_empty() || rest.starts_with([' ', '\t', '&']) || mark).then_some(start + sentinel.len())
        };
        let Options { cuda, openmp, openacc, .. } = *self.options;
        let mut sentinels = SENTINELS.iter().filter(|(word, _)| cuda || !word.ends_with("cuf"));
        if let Some((kind, start)) = sentinels.find_map(|&(word, kind)| Some((kind, after(word)?))) {
            Class::Code(kind, start)
        } else if ["pgi$l", "pgi$r", "pgi$g"].into_iter().any(|word| after(word).is_some()) {
            // The letter says how far the directive reaches, and is left to the parser.
            Class::Code(LineKind::Compiler, start + "pgi$".len())
        } else if let Some(code) = after("$acc").filter(|&code| is_unroll(&text[code..])) {
            // It is PGI's own, and needs no flag.
            Class::Code(LineKind::Compiler, code)
        } else if let Some(start) = after("$omp").filter(|_| openmp) {
            Class::Code(LineKind::Omp, start)
        } else if let Some(code) = after("$acc") {
            if openacc { Class::Code(LineKind::Acc, code) } else { Class::Unheeded(start) }
        } else {
            let conditional = after("$").filter(|_| openmp).or_else(|| after("@acc").filter(|_| openacc));
            conditional.map_or(Class::Comment(start), |start| Class::Code(LineKind::Statement, start))
        }
    }

    /// Whether the line that comes next is bound to continue a statement.
    pub fn awaits_more(&self) -> bool {
        self.continued
    }

    /// The offset from which macros may change a line of code: after any continuation mark, and after the
    /// rest of a string that began on an earlier line.
    pub fn start_of_tokens(&self, text: &str, start: usize) -> usize {
        let fields = (self.form == Form::Fixed).then(|| Fields::of(text, start));
        let (start, continues) = match fields {
            Some(Fields { body, continues: true, label_end }) if text[start..label_end].trim().is_empty() => {
                (body, true)
            }
            _ => (start, self.continued),
        };
        match self.statement.quote().filter(|_| continues) {
            Some(quote) => text[start..].find(quote).map_or(text.len(), |at| start + at + 1),
            None => start,
        }
    }

    /// The code of a line that is known to continue a statement.
    pub fn continuation<'t>(&self, text: &'t str) -> &'t str {
        match (self.classify(text), self.form) {
            (Class::Code(_, start), Form::Fixed) => &text[Fields::of(text, start).body..],
            (Class::Code(_, start), Form::Free) => {
                text[start..].trim_ascii_start().strip_prefix('&').unwrap_or(&text[start..])
            }
            _ => "",
        }
    }

    pub(super) fn push(&mut self, cooked: &mut Cooked, line: Physical, class: Class) -> Result<(), Fault> {
        match class {
            _ if line.text.trim_ascii().is_empty() => {}
            Class::Comment(start) | Class::Unheeded(start) => self.statement.comment(&line.text[start..], false),
            Class::Code(LineKind::Compiler, start) if self.switches_form(cooked, &line.text[start..]) => {}
            Class::Code(kind, start) if self.form == Form::Free => self.push_free(cooked, line, kind, start),
            Class::Code(kind, start) => self.push_fixed(cooked, line, kind, start)?,
        }
        Ok(())
    }

    /// Obeys `!dir$ free` and `!dir$ fixed`.
    fn switches_form(&mut self, cooked: &mut Cooked, directive: &str) -> bool {
        let form = match directive.trim().to_ascii_lowercase().as_str() {
            "free" | "freeform" => Form::Free,
            "fixed" | "nofreeform" => Form::Fixed,
            _ => return false,
        };
        self.close(cooked);
        self.form = form;
        true
    }

    fn push_free(&mut self, cooked: &mut Cooked, line: Physical, kind: LineKind, mut start: usize) {
        let rest = line.text[start..].trim_ascii_start();
        match self.statement.kind() {
            // A hint in the middle of a statement is only a comment, and so is a sentinel with no code after it.
            Some(LineKind::Statement) if kind == LineKind::Compiler => return,
            _ if rest.is_empty() || rest.starts_with('!') => return,
            Some(open) if open != kind => self.close(cooked),
            _ => {}
        }
        match rest.strip_prefix('&') {
            // A line of one `&` goes on to the next.
            Some(rest) if self.statement.quote().is_none() && is_blank_or_comment(rest) && self.continued => return,
            Some(rest) if self.continued || rest.trim_start().starts_with(char::is_alphabetic) => {
                start = line.text.len() - rest.len();
            }
            _ if self.continued && !self.statement.in_literal() => cooked.text.push(' '),
            _ => {}
        }
        self.append(cooked, line, kind, start);
        if !self.continued {
            self.close(cooked);
        }
    }

    fn push_fixed(&mut self, cooked: &mut Cooked, line: Physical, kind: LineKind, start: usize) -> Result<(), Fault> {
        let Fields { label_end, body, continues } = Fields::of(line.text, start);
        let label = &line.text[start.min(label_end)..label_end];
        if !label.bytes().all(|byte| byte.is_ascii_digit() || byte == b' ') {
            let message = "in fixed form the first five columns hold only a label; for free form, pass -Mfree";
            return Err(Fault(Code::Syntax, message.into()));
        }
        if continues && self.statement.kind() == Some(kind) {
            let padding = if self.statement.in_literal() { self.shortfall } else { self.shortfall.min(1) };
            self.statement.pad(cooked, padding);
        } else if is_blank_or_comment(&line.text[body..]) && label.trim_ascii().is_empty() {
            return Ok(());
        } else {
            self.close(cooked);
            let label_line = Physical { text: &line.text[..label_end], ..line };
            self.append(cooked, label_line, kind, start.min(label_end));
            cooked.text.push(' ');
        }
        self.append(cooked, line, kind, body);
        self.statement.attach_comments(cooked);
        self.shortfall = (self.width() - 6).saturating_sub(line.text[body..].chars().count());
        self.continued = false;
        Ok(())
    }

    /// Adds a line from `start` on, which may hold several statements.
    fn append(&mut self, cooked: &mut Cooked, line: Physical, kind: LineKind, mut start: usize) {
        self.statement.line_escapes = None;
        self.continued = loop {
            match self.statement.append(cooked, line, kind, start, self.form) {
                Stop::Semicolon(next) => start = next,
                stop => break stop == Stop::Ampersand,
            }
            self.close(cooked);
        };
    }

    /// Ends the statement being built, if there is one.
    pub fn close(&mut self, cooked: &mut Cooked) {
        if self.form == Form::Free {
            self.statement.attach_comments(cooked);
        } else if self.statement.kind() == Some(LineKind::Statement) {
            self.statement.finish_hollerith(cooked, self.shortfall);
            self.blanks.arrange(cooked, &mut self.statement);
        }
        self.lines.extend(self.statement.close(cooked));
        self.continued = false;
    }
}

/// The parts of a fixed-form line, as offsets.
struct Fields {
    label_end: usize,
    body: usize,
    continues: bool,
}

impl Fields {
    /// `start` is the offset after any sentinel.
    fn of(text: &str, start: usize) -> Self {
        let (fifth, sixth) = (offset_of_column(text, 5), offset_of_column(text, 6));
        let (label_end, body, continues) = match text[..sixth].find('\t') {
            // An indented directive, such as a macro makes, has no fields.
            _ if start > 5 => match text[start..].trim_ascii_start().strip_prefix('&') {
                Some(rest) => (start, text.len() - rest.len(), true),
                None => (start, start, false),
            },
            _ if text.starts_with('&') => (0, 1, true),
            Some(tab) if text[tab + 1..].starts_with(|c| ('1'..='9').contains(&c)) => (tab, tab + 2, true),
            Some(tab) => (tab, tab + 1, false),
            None => (fifth, sixth, !matches!(&text[fifth..sixth], "" | " " | "0")),
        };
        Self { label_end: label_end.max(start), body: body.max(start), continues }
    }
}

/// The offset at which `columns` characters have gone by.
fn offset_of_column(text: &str, columns: usize) -> usize {
    text.char_indices().nth(columns).map_or(text.len(), |(at, _)| at)
}

fn is_blank_or_comment(text: &str) -> bool {
    matches!(text.trim_ascii_start().as_bytes(), [] | [b'!', ..])
}
