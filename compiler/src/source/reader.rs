//! Walks a file line by line, following includes and the preprocessor's directives.

use std::borrow::Cow;

use super::form::{Joiner, Layout, Physical};
use super::macros::{MacroError, Macros, Place, split_token};
use super::{Cooked, File, Line, condition, split_word, strip_prefix_ignore_case};
use crate::{Code, Diagnostic, Form, Options, Severity, SourceFile};

const MOST_INCLUDE_DEPTH: usize = 64;
/// Bounds the work that includes and macros can multiply, and keeps offsets within a `Span`.
const MOST_BYTES: usize = 256 << 20;
/// How many lines the arguments of one macro may run over.
const MOST_ARGUMENT_LINES: u32 = 255;
const PREDEFINED: &[&str] = &["_CUDA 1", "__PGI 1", "__NVCOMPILER 1", "__linux__ 1", "__CUFO__ 1"];

pub struct Reader<'r> {
    options: &'r Options,
    read: &'r mut dyn FnMut(&str) -> Option<Vec<u8>>,
    budget: usize,
    pub cooked: Cooked,
    pub diagnostics: Vec<Diagnostic>,
}

/// The state of one source file together with all that it includes.
struct Pass {
    joiner: Joiner,
    /// Present when the file is preprocessed.
    macros: Option<Macros>,
    depth: usize,
    abandoned: bool,
}

/// An open `#if`.
struct Branch {
    line: u32,
    active: bool,
    /// Whether a later `#elif` or `#else` must be skipped.
    settled: bool,
}

/// The position within one file.
struct Cursor {
    file: u32,
    /// The number of the line that was read last.
    line: u32,
    branches: Vec<Branch>,
    in_c_comment: bool,
}

impl<'r> Reader<'r> {
    pub fn new(options: &'r Options, read: &'r mut dyn FnMut(&str) -> Option<Vec<u8>>) -> Self {
        Self { options, read, budget: MOST_BYTES, cooked: Cooked::default(), diagnostics: Vec::new() }
    }

    /// Cooks one of the user's files; its suffix and the flags decide how.
    pub fn source(&mut self, source: &SourceFile) -> Vec<Line> {
        let suffix = source.name.rsplit_once('.').map_or("", |(_, suffix)| suffix);
        let name = source.name.escape_debug();
        let refusal = if source.contents.contains(&0) {
            Some((Code::Input, format!("`{name}` is a binary file, not Fortran source")))
        } else if source.contents.trim_ascii().is_empty() {
            Some((Code::Input, format!("`{name}` is empty")))
        } else if matches!(suffix, "c" | "cu" | "cc" | "cpp") {
            Some((Code::Unsupported, format!("`{name}`: a C or C++ source is not supported yet")))
        } else {
            None
        };
        if let Some((code, message)) = refusal {
            self.diagnostics.push(Diagnostic::error(code, message));
            return Vec::new();
        }
        let fixed = matches!(suffix.to_ascii_lowercase().as_str(), "f" | "for" | "ftn" | "fpp" | "f77");
        let form = self.options.form.unwrap_or(if fixed { Form::Fixed } else { Form::Free });
        let preprocess = self.options.preprocess || suffix == "fpp" || suffix.contains(char::is_uppercase);
        let macros = preprocess.then(|| self.predefined());
        self.cook(&source.name, &source.contents, form, macros)
    }

    /// Cooks a module that comes with cufo.
    pub fn builtin(&mut self, name: &str, text: &str) -> Vec<Line> {
        self.cook(name, text.as_bytes(), Form::Free, None)
    }

    fn cook(&mut self, name: &str, contents: &[u8], form: Form, macros: Option<Macros>) -> Vec<Line> {
        let layout = Layout { form, width: if self.options.extend { 132 } else { 72 } };
        let mut pass = Pass { joiner: Joiner::new(layout), macros, depth: 0, abandoned: false };
        self.walk(&mut pass, File::new(name, contents));
        pass.joiner.close(&mut self.cooked);
        pass.joiner.lines
    }

    fn predefined(&mut self) -> Macros {
        let mut macros = Macros::default();
        let builtin = PREDEFINED.iter().map(|&text| (text, Some("")));
        for (name, value) in builtin.chain(self.options.defines.iter().map(|(name, value)| (&**name, value.as_deref())))
        {
            match value.map(|value| macros.define(&format!("{name} {value}"))) {
                None => macros.undefine(name),
                Some(Ok(())) => {}
                Some(Err(error)) => self.diagnostics.push(Diagnostic::error(Code::Flag, format!("-D{name}: {error}"))),
            }
        }
        macros
    }

    fn report(&mut self, severity: Severity, file: u32, line: u32, message: String) {
        let location = self.cooked.files[file as usize].location(line, 0, 0);
        self.diagnostics.push(Diagnostic::new(severity, Code::Preprocessor, message).at(location));
    }

    fn next_line(&self, cursor: &mut Cursor) -> Option<String> {
        let text = self.cooked.files[cursor.file as usize].line(cursor.line + 1)?;
        cursor.line += 1;
        Some(text.into())
    }

    fn spend(&mut self, pass: &mut Pass, bytes: usize) -> Result<(), String> {
        self.budget = self.budget.saturating_sub(bytes + 1);
        pass.abandoned |= self.budget == 0;
        match self.budget {
            0 => Err(format!("the program is larger than {} MiB with its includes and macros", MOST_BYTES >> 20)),
            _ => Ok(()),
        }
    }

    fn walk(&mut self, pass: &mut Pass, file: File) {
        let known = self.cooked.files.iter().position(|known| known.name == file.name && known.text == file.text);
        let index = known.unwrap_or_else(|| {
            self.cooked.files.push(file);
            self.cooked.files.len() - 1
        });
        let mut cursor = Cursor { file: index as u32, line: 0, branches: Vec::new(), in_c_comment: false };
        while let Some(text) = self.next_line(&mut cursor).filter(|_| !pass.abandoned) {
            let line = cursor.line;
            if let Err(message) = self.spend(pass, text.len()).and_then(|()| self.line(pass, &mut cursor, &text)) {
                self.report(Severity::Error, cursor.file, line, message);
                pass.abandoned |= self.diagnostics.len() >= 50;
            }
        }
        if let Some(branch) = cursor.branches.last().filter(|_| !pass.abandoned) {
            self.report(Severity::Error, cursor.file, branch.line, "this `#if` has no `#endif`".into());
        }
    }

    fn line(&mut self, pass: &mut Pass, cursor: &mut Cursor, original: &str) -> Result<(), String> {
        let line = cursor.line;
        let continuation = pass.joiner.layout.form == Form::Fixed && original.starts_with("     #");
        if let Some(rest) = original.trim_start().strip_prefix('#').filter(|_| !cursor.in_c_comment && !continuation) {
            let mut text = rest.to_owned();
            while let Some(start) = text.trim_end().strip_suffix('\\') {
                text.truncate(start.len());
                text += &self.next_line(cursor).unwrap_or_default();
            }
            let text = strip_c_comments(&text, &mut cursor.in_c_comment, true);
            return self.directive(pass, cursor, text.trim());
        }
        if cursor.branches.last().is_some_and(|branch| !branch.active) {
            return Ok(());
        }
        let text = match &pass.macros {
            Some(macros) => self.expand(macros, &pass.joiner, cursor, original)?,
            None => Cow::Borrowed(original),
        };
        if let Some(name) = included_name(&text) {
            return self.include(pass, cursor, name);
        }
        self.spend(pass, text.len().saturating_sub(original.len()))?;
        pass.joiner.push(&mut self.cooked, Physical { text: &text, file: cursor.file, line, exact: text == original });
        Ok(())
    }

    fn expand<'t>(
        &self,
        macros: &Macros,
        joiner: &Joiner,
        cursor: &mut Cursor,
        original: &'t str,
    ) -> Result<Cow<'t, str>, String> {
        let place = Place { file: &self.cooked.files[cursor.file as usize].name, line: cursor.line, condition: false };
        let fixed = joiner.layout.form == Form::Fixed;
        let start = match joiner.layout.classify(original) {
            _ if cursor.in_c_comment => 0,
            None => return Ok(Cow::Borrowed(original)),
            Some((_, start)) => match joiner.in_string() {
                Some(quote) => original.find(quote).map_or(original.len(), |at| at + 1),
                // A continuation mark is no part of the name that follows it.
                None if fixed && original.starts_with("     ") && original.is_char_boundary(6) => 6,
                None => start,
            },
        };
        let margin = original.char_indices().nth(joiner.layout.width).filter(|_| fixed);
        let end = margin.map_or(original.len(), |(at, _)| at).max(start);
        let mut text = strip_c_comments(&original[start..end], &mut cursor.in_c_comment, false);
        loop {
            match macros.expand(&text, place) {
                Ok(expanded) if expanded == original[start..end] => return Ok(Cow::Borrowed(original)),
                Ok(expanded) => return Ok(Cow::Owned(format!("{}{expanded}", &original[..start]))),
                Err(error @ MacroError::Unterminated(_)) if cursor.line - place.line < MOST_ARGUMENT_LINES => {
                    let next = self.next_line(cursor).ok_or_else(|| error.to_string())?;
                    let next = if fixed { next.get(6..).unwrap_or_default() } else { next.trim_start() };
                    let joined = without_comment(&text).trim_end().trim_end_matches('&');
                    text = format!("{joined}{}", next.strip_prefix('&').unwrap_or(next));
                }
                Err(error) => return Err(error.to_string()),
            }
        }
    }

    fn directive(&mut self, pass: &mut Pass, cursor: &mut Cursor, text: &str) -> Result<(), String> {
        let (word, rest) = split_word(text);
        let rest = rest.trim();
        if word == "line" || word.starts_with(|c: char| c.is_ascii_digit()) {
            return Ok(());
        }
        let Some(macros) = &mut pass.macros else {
            pass.abandoned = true;
            return Err("this file is not preprocessed: give it an upper-case suffix, or pass -Mpreprocess".into());
        };
        let place = Place { file: &self.cooked.files[cursor.file as usize].name, line: cursor.line, condition: true };
        let active = cursor.branches.last().is_none_or(|branch| branch.active);
        let unmatched = || format!("this `#{word}` has no `#if`");
        match word {
            "if" | "ifdef" | "ifndef" | "elif" | "else" => {
                if word.starts_with("if") {
                    cursor.branches.push(Branch { line: cursor.line, active: false, settled: !active });
                }
                let branch = cursor.branches.last_mut().ok_or_else(unmatched)?;
                branch.active = false;
                branch.active = !branch.settled
                    && match word {
                        "else" => true,
                        "ifdef" | "ifndef" => macros.is_defined(split_word(rest).0) == (word == "ifdef"),
                        _ => condition::evaluate(rest, macros, place)?,
                    };
                branch.settled |= branch.active;
            }
            "endif" => _ = cursor.branches.pop().ok_or_else(unmatched)?,
            _ if !active => {}
            "" | "pragma" | "ident" => {}
            "define" => macros.define(rest).map_err(|error| error.to_string())?,
            "undef" => macros.undefine(split_word(rest).0),
            "error" => return Err(format!("#error {rest}")),
            "warning" => self.report(Severity::Warning, cursor.file, cursor.line, format!("#warning {rest}")),
            "include" => {
                let rest = match rest.starts_with('<') {
                    true => rest.into(),
                    false => macros.expand(rest, place).map_err(|error| error.to_string())?,
                };
                let name = rest.strip_prefix(['"', '<', '\'']).and_then(|rest| rest.split_once(['"', '>', '\'']));
                self.include(pass, cursor, name.ok_or("expected a file's name in quotes")?.0)?;
            }
            _ => return Err(format!("unknown directive `#{word}`")),
        }
        Ok(())
    }

    /// Looks beside the including file, then in each `-I` folder, then in the current one.
    fn include(&mut self, pass: &mut Pass, cursor: &Cursor, name: &str) -> Result<(), String> {
        if pass.depth == MOST_INCLUDE_DEPTH {
            pass.abandoned = true;
            return Err(format!("includes are nested more than {MOST_INCLUDE_DEPTH} deep"));
        }
        let includer = &self.cooked.files[cursor.file as usize].name;
        let beside = includer.rsplit_once(['/', '\\']).map(|(folder, _)| format!("{folder}/{name}"));
        let in_folders =
            self.options.include_dirs.iter().map(|folder| format!("{}/{name}", folder.trim_end_matches('/')));
        let relative = std::iter::once(beside.unwrap_or_else(|| name.into())).chain(in_folders);
        let (path, contents) = relative
            .filter(|_| !name.starts_with('/'))
            .chain([name.to_owned()])
            .find_map(|path| (self.read)(&path).map(|contents| (path, contents)))
            .ok_or_else(|| match name {
                "mpif.h" => "MPI is not supported yet".into(),
                _ => format!("cannot find the included file `{name}`; name its folder with -I"),
            })?;
        self.spend(pass, contents.len().max(1024))?;
        pass.depth += 1;
        self.walk(pass, File::new(&path, &contents));
        pass.depth -= 1;
        Ok(())
    }
}

/// The name in a Fortran `include` line.
fn included_name(text: &str) -> Option<&str> {
    let rest = strip_prefix_ignore_case(text.trim_start(), "include")?.trim_start();
    let (string, after) = split_token(rest);
    let name = string.strip_prefix(['\'', '"'])?.strip_suffix(['\'', '"'])?;
    without_comment(after).trim().is_empty().then_some(name)
}

fn without_comment(text: &str) -> &str {
    let mut rest = text;
    while !rest.is_empty() && !rest.starts_with('!') {
        rest = split_token(rest).1;
    }
    &text[..text.len() - rest.len()]
}

/// Removes `/* */` comments. `open` carries one from line to line.
fn strip_c_comments(text: &str, open: &mut bool, directive: bool) -> String {
    let (mut output, mut rest) = (String::with_capacity(text.len()), text);
    while !rest.is_empty() {
        if *open {
            let Some((_, after)) = rest.split_once("*/") else { break };
            (rest, *open) = (after, false);
        } else if let Some(after) = rest.strip_prefix("/*") {
            (rest, *open) = (after, true);
        } else if rest.starts_with('!') && !directive {
            output += std::mem::take(&mut rest);
        } else {
            let token;
            (token, rest) = split_token(rest);
            output += token;
        }
    }
    output
}
