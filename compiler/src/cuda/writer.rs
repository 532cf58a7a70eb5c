//! Lines of C++ that keep in step with the Fortran, so that NVIDIA's tools name its lines.

use crate::source::{Cooked, Span, marker_name};

const WIDTH: usize = 120;
/// A gap of more lines than this gets a `#line` marker in place of blank ones.
const MOST_BLANKS: u32 = 2;

#[derive(Default)]
pub struct Writer {
    pub text: String,
    depth: usize,
    /// The file and line that the compiler will give the next line.
    next: Option<(u32, u32)>,
    /// Whether all goes on one line.
    pub flat: bool,
    /// Whether the last line is a whole statement, which another from the same Fortran line may join.
    may_join: bool,
    /// What goes at the end of the next line.
    remark: Option<String>,
}

impl Writer {
    pub fn flat() -> Self {
        Self { flat: true, ..Self::default() }
    }

    pub fn line(&mut self, text: impl AsRef<str>) {
        let text = text.as_ref();
        if self.flat {
            return self.text.extend([text, " "]);
        }
        self.depth -= usize::from(text.starts_with('}'));
        self.text.extend([&"  ".repeat(if text.is_empty() { 0 } else { self.depth }), text]);
        if let Some(remark) = self.remark.take_if(|_| !text.is_empty()) {
            self.text.extend(["  ", &remark]);
        }
        self.text.push('\n');
        self.depth += usize::from(text.ends_with('{') && !text.starts_with("//"));
        self.next = self.next.map(|(file, line)| (file, line + 1));
        self.may_join = false;
    }

    pub fn fits(&self, text: &str) -> bool {
        self.flat || 2 * self.depth + text.len() <= WIDTH
    }

    /// A list in parentheses, on as many lines as it takes.
    pub fn list(&mut self, opening: &str, items: &[String], closing: &str) {
        let whole = format!("{opening}({}){closing}", items.join(", "));
        if self.fits(&whole) || items.is_empty() {
            return self.line(whole);
        }
        self.line(format!("{opening}("));
        let mut line = String::from("   ");
        for (index, item) in items.iter().enumerate() {
            let piece = if index + 1 == items.len() { format!(" {item}){closing}") } else { format!(" {item},") };
            if !self.fits(&format!("{line}{piece}")) && !line.trim().is_empty() {
                self.line(std::mem::replace(&mut line, "   ".into()));
            }
            line += &piece;
        }
        self.line(line);
    }

    /// A whole statement, from the Fortran at `span`.
    pub fn statement(&mut self, cooked: &Cooked, span: Span, text: &str) {
        let origin = cooked.origin(span);
        // What followed a body without braces would seem to be part of it.
        let is_simple = !text.starts_with("for (") && !text.starts_with("if (");
        let last = self.text.lines().next_back().unwrap_or_default();
        if self.may_join && self.next == Some((origin.file, origin.line + 1)) && last.len() + text.len() < WIDTH {
            self.text.pop();
            self.may_join = is_simple;
            return self.text.extend([" ", text, "\n"]);
        }
        self.locate(cooked, span, 0);
        let (has_remark, mut rest) = (self.remark.is_some(), text.to_owned());
        // It may take as many lines as its Fortran did.
        let end = cooked.origins(span).last().filter(|end| end.file == origin.file).map_or(0, |end| end.line);
        for _ in origin.line..end {
            let Some(at) = self.breaking_point(&rest) else { break };
            self.line(&rest[..at]);
            rest = format!("   {}", &rest[at..]);
        }
        self.line(rest);
        self.may_join = !has_remark && !self.flat && is_simple;
    }

    /// The blank at which to break a line that is too long: in the fewest parentheses, and then the latest.
    fn breaking_point(&self, text: &str) -> Option<usize> {
        if self.fits(text) || text.contains(['"', '\'']) {
            return None;
        }
        let (room, mut depth) = (WIDTH.saturating_sub(2 * self.depth), 0);
        let points = text.bytes().enumerate().take(room).filter_map(|(at, byte)| {
            depth += i32::from(byte == b'(') - i32::from(byte == b')');
            let is_between = [" + ", " - ", " * ", " && ", " || "].iter().any(|it| text[at..].starts_with(it));
            (at > room / 2 && (is_between || text[..at].ends_with(','))).then_some((-depth, at))
        });
        points.max().map(|(_, at)| at)
    }

    /// Makes the line after the next `ahead` count as the one at `span`.
    pub fn locate(&mut self, cooked: &Cooked, span: Span, ahead: usize) {
        let origin = cooked.origin(span);
        let (file, line) = (origin.file, origin.line.saturating_sub(ahead as u32).max(1));
        match self.next {
            _ if self.flat => return,
            Some(next) if next.0 == file && (next.1..=next.1 + MOST_BLANKS).contains(&line) => {
                (next.1..line).for_each(|_| self.line(""));
            }
            Some((same, _)) if same == file => self.text += &format!("#line {line}\n"),
            _ => self.text += &format!("#line {line} {}\n", marker_name(&cooked.files[file as usize].name)),
        }
        (self.next, self.may_join) = (Some((file, line)), false);
    }

    /// Makes what follows count as the lines of this file itself, which is called `name`.
    pub fn leave_fortran(&mut self, name: &str) {
        if self.next.take().is_some() {
            self.text += &format!("#line {} {}\n", self.text.lines().count() + 2, marker_name(name));
        }
    }

    pub fn comment(&mut self, text: &str) {
        if !self.flat {
            self.line(commented(text));
        }
    }

    /// A comment for the end of the next line.
    pub fn remark(&mut self, text: &str) {
        if !self.flat {
            let earlier = self.remark.take().map(|earlier| earlier + "  ").unwrap_or_default();
            (self.remark, self.may_join) = (Some(earlier + &commented(text)), false);
        }
    }
}

fn commented(text: &str) -> String {
    // A backslash at the end, even as a trigraph, would swallow the next line.
    let text = text.replace(char::is_control, " ").replace("??/", "? ?/");
    format!("// {}", text.trim_end_matches(|c: char| c == '\\' || c.is_whitespace())).trim_end().into()
}
