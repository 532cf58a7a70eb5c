//! Walks a file line by line, following includes and expanding macros.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cursor::Cursor;
use super::directive::{self, Effect};
use super::form::{Class, Joiner};
use super::macros::{MacroError, Macros, without_comment};
use super::statement::Physical;
use super::{Cooked, Fault, File, Line, include, predefined};
use crate::{Code, Diagnostic, Form, Options, Severity, SourceFile};

const MOST_INCLUDE_DEPTH: usize = 64;
/// Bounds the work that includes and macros can multiply, and keeps offsets within a `Span`.
const MOST_BYTES: usize = 256 << 20;
/// How many lines the arguments of one macro may run over.
const MOST_ARGUMENT_LINES: u32 = 255;
const MOST_DIAGNOSTICS: usize = 50;

pub struct Reader<'r> {
    options: &'r Options,
    read: &'r mut dyn FnMut(&str) -> Option<Vec<u8>>,
    predefined: Macros,
    /// For each path that an include has tried, the index of its file.
    paths: FxHashMap<String, Option<u32>>,
    budget: usize,
    pub cooked: Cooked,
    pub diagnostics: Vec<Diagnostic>,
}

/// The state of one source file together with all that it includes.
struct Pass<'o> {
    source: u32,
    joiner: Joiner<'o>,
    /// Present when the file is preprocessed.
    macros: Option<Macros>,
    /// The files that have said `#pragma once`.
    once: FxHashSet<u32>,
    depth: usize,
    abandoned: bool,
    /// Whether the user has been told that OpenACC is off.
    noted: bool,
}

impl<'r> Reader<'r> {
    pub fn new(options: &'r Options, read: &'r mut dyn FnMut(&str) -> Option<Vec<u8>>) -> Self {
        let mut diagnostics: Vec<_> =
            options.notes.iter().map(|note| Diagnostic::new(Severity::Note, Code::Flag, note)).collect();
        let predefined = predefined::macros(options, &mut diagnostics);
        let (paths, cooked) = (FxHashMap::default(), Cooked::default());
        Self { options, read, predefined, paths, budget: MOST_BYTES, cooked, diagnostics }
    }

    /// Cooks one of the user's files; its suffix and the flags decide how.
    pub fn source(&mut self, source: &SourceFile) -> Vec<Line> {
        let file = match self.add_file(&source.name, &source.contents) {
            Ok(file) => file,
            Err(Fault(code, message)) => {
                self.diagnostics.push(Diagnostic::error(code, message));
                return Vec::new();
            }
        };
        if self.cooked.files[file as usize].text.is_empty() {
            let message = format!("`{}` is empty", source.name.escape_debug());
            self.diagnostics.push(Diagnostic::new(Severity::Warning, Code::Input, message));
        }
        let suffix = source.name.rsplit_once('.').map_or("", |(_, suffix)| suffix);
        let fixed = matches!(suffix.to_ascii_lowercase().as_str(), "f" | "for" | "ftn" | "fpp" | "f77");
        let options = self.options.of(&source.name);
        let form = options.form.unwrap_or(if fixed { Form::Fixed } else { Form::Free });
        let preprocess = options.preprocess || suffix == "fpp" || suffix.contains(char::is_uppercase);
        let Cow::Owned(own) = options else { return self.cook(file, Joiner::new(form, self.options), preprocess) };
        let common = std::mem::replace(&mut self.predefined, predefined::macros(&own, &mut self.diagnostics));
        let lines = self.cook(file, Joiner::new(form, &own), preprocess);
        self.predefined = common;
        lines
    }

    /// Cooks a module that comes with cufo, on which the user's flags have no bearing.
    pub fn builtin(&mut self, name: &str, text: &str) -> Vec<Line> {
        let file = self.add_file(name, text.as_bytes());
        file.map_or(Vec::new(), |file| self.cook(file, Joiner::new(Form::Free, &Options::default()), false))
    }

    fn add_file(&mut self, name: &str, contents: &[u8]) -> Result<u32, Fault> {
        if contents.len() > MOST_BYTES {
            return Err(too_large());
        }
        let binary = || Fault(Code::Input, format!("`{}` is a binary file, not Fortran source", name.escape_debug()));
        self.cooked.files.push(File::new(name, contents).ok_or_else(binary)?);
        Ok(self.cooked.files.len() as u32 - 1)
    }

    fn cook(&mut self, source: u32, joiner: Joiner, preprocess: bool) -> Vec<Line> {
        let macros = preprocess.then(|| self.predefined.clone());
        let mut pass =
            Pass { source, joiner, macros, once: FxHashSet::default(), depth: 0, abandoned: false, noted: false };
        self.walk(&mut pass, source);
        pass.joiner.close(&mut self.cooked);
        pass.joiner.lines
    }

    fn report(&mut self, severity: Severity, file: u32, line: u32, Fault(code, message): Fault) {
        // A warning that a loop of includes repeats must not crowd out an error.
        if severity == Severity::Error || self.diagnostics.len() < MOST_DIAGNOSTICS {
            let location = self.cooked.files[file as usize].location(line, 0, 0);
            self.diagnostics.push(Diagnostic::new(severity, code, message).at(location));
        }
    }

    fn spend(&mut self, pass: &mut Pass, bytes: usize) -> Result<(), Fault> {
        self.budget = self.budget.saturating_sub(bytes);
        pass.abandoned |= self.budget == 0;
        if self.budget == 0 { Err(too_large()) } else { Ok(()) }
    }

    fn walk(&mut self, pass: &mut Pass, file: u32) {
        let File { name, text, .. } = &self.cooked.files[file as usize];
        let (name, text) = (name.clone(), Arc::clone(text));
        if pass.macros.is_none() && text.contains('#') {
            self.preprocess_if_needed(pass, Cursor::new(file, &name, &text));
        }
        let mut cursor = Cursor::new(file, &name, &text);
        while let Some(text) = cursor.next_line().filter(|_| !pass.abandoned) {
            let line = cursor.line;
            // Even an empty line takes some time, and so did the macros of the line before.
            let cost = text.len().max(16) + pass.macros.as_ref().map_or(0, |macros| macros.work.take());
            if let Err(fault) = self.spend(pass, cost).and_then(|()| self.line(pass, &mut cursor, text)) {
                // With the wrong form, or a whole language missing, the later lines would only repeat it.
                pass.abandoned |= fault.0 != Code::Preprocessor || self.diagnostics.len() >= MOST_DIAGNOSTICS;
                self.report(Severity::Error, file, line, fault);
            }
        }
        if let Some(branch) = cursor.branches.last().filter(|_| !pass.abandoned) {
            self.report(Severity::Error, file, branch.line, String::from("this `#if` has no `#endif`").into());
        }
    }

    /// A file with a directive can only have been built with the preprocessor, whatever its suffix.
    fn preprocess_if_needed(&mut self, pass: &mut Pass, mut cursor: Cursor) {
        let needs = |line| directive_in(line, pass.joiner.form).is_some_and(directive::needs_macros);
        if std::iter::from_fn(|| cursor.next_line()).any(needs) {
            pass.macros = Some(self.predefined.clone());
            let message = "this file is preprocessed for the sake of this line; nvfortran would need -Mpreprocess";
            self.report(Severity::Warning, cursor.file, cursor.line, String::from(message).into());
        }
    }

    fn line<'t>(&mut self, pass: &mut Pass, cursor: &mut Cursor<'t>, original: &'t str) -> Result<(), Fault> {
        let line = cursor.line;
        let directive = directive_in(original, pass.joiner.form).filter(|_| !cursor.in_c_comment);
        let within = pass.joiner.within_margin(original);
        let text = match (&mut pass.macros, directive) {
            (None, Some(text)) if directive::is_line_marker(text) => return Ok(()),
            (None, _) => Cow::Borrowed(within),
            (Some(macros), Some(text)) => {
                let text = cursor.spliced(text);
                let text = cursor.without_c_comments(&text, true);
                match directive::obey(text.trim(), line, macros, cursor)? {
                    Effect::None => {}
                    Effect::Include(name) => self.include(pass, cursor, &name)?,
                    Effect::Once => _ = pass.once.insert(cursor.file),
                    Effect::Warning(text) => self.report(Severity::Warning, cursor.file, line, text.into()),
                }
                return self.spend(pass, text.len());
            }
            (Some(_), None) if !cursor.is_active() => return Ok(()),
            (Some(macros), None) => {
                expand(macros, &pass.joiner, cursor, original).map_err(|error| error.to_string())?
            }
        };
        self.spend(pass, text.len().saturating_sub(original.len()))?;
        let class = pass.joiner.classify(&text);
        if let Class::Code(_, start) = class
            && let Some(name) = include::name_in(&text[start..])
        {
            return self.include(pass, cursor, name);
        }
        if matches!(class, Class::Unheeded(_)) && !std::mem::replace(&mut pass.noted, true) {
            let message =
                "without -acc, the OpenACC directives in this file are comments, and their loops run on the host";
            self.report(Severity::Note, cursor.file, line, Fault(Code::Flag, message.into()));
        }
        let physical = Physical { text: &text, file: cursor.file, line, exact: text == within };
        pass.joiner.push(&mut self.cooked, physical, class)
    }

    fn include(&mut self, pass: &mut Pass, cursor: &Cursor, name: &str) -> Result<(), Fault> {
        if pass.depth == MOST_INCLUDE_DEPTH {
            pass.abandoned = true;
            return Err(format!("includes are nested more than {MOST_INCLUDE_DEPTH} deep").into());
        }
        self.spend(pass, 1024)?;
        let includers = [cursor.file, pass.source].map(|file| self.cooked.files[file as usize].name.as_str());
        let found = include::paths(name, includers, pass.joiner.options).find_map(|path| self.open(path).transpose());
        let file = found.ok_or_else(|| include::missing(name))??;
        if !pass.once.contains(&file) {
            pass.depth += 1;
            self.walk(pass, file);
            pass.depth -= 1;
        }
        Ok(())
    }

    fn open(&mut self, path: String) -> Result<Option<u32>, Fault> {
        if let Some(&known) = self.paths.get(&path) {
            return Ok(known);
        }
        let file = (self.read)(&path).map(|contents| self.add_file(&path, &contents)).transpose()?;
        self.paths.insert(path, file);
        Ok(file)
    }
}

fn too_large() -> Fault {
    Fault(Code::Input, format!("the program is larger than {} MiB with its includes and macros", MOST_BYTES >> 20))
}

/// What follows the `#` of a directive. In the sixth column of fixed form, that is a continuation mark.
fn directive_in(line: &str, form: Form) -> Option<&str> {
    line.trim_ascii_start().strip_prefix('#').filter(|_| form == Form::Free || !line.starts_with("     #"))
}

/// A line without C's comments and with its macros expanded. Their arguments may take in further lines.
fn expand<'t>(
    macros: &Macros,
    joiner: &Joiner,
    cursor: &mut Cursor<'t>,
    original: &'t str,
) -> Result<Cow<'t, str>, MacroError> {
    let (first, within) = (cursor.line, joiner.within_margin(original));
    let start = match joiner.classify(within) {
        _ if cursor.in_c_comment || within.trim_ascii_start().starts_with("/*") => 0,
        // No statement begins with `//`, so that is a comment in a header that C++ reads too.
        _ if within.starts_with("//") && !joiner.awaits_more() => return Ok(Cow::Borrowed("")),
        Class::Code(_, start) => joiner.start_of_tokens(within, start),
        Class::Comment(_) | Class::Unheeded(_) => return Ok(Cow::Borrowed(within)),
    };
    let splices = original.trim_ascii_end().ends_with('\\')
        && without_comment(&original[start..]).trim_ascii_end().ends_with('\\');
    let mut text = if splices { cursor.spliced(&original[start..]) } else { Cow::Borrowed(&within[start..]) };
    // A comment's end may lie beyond the margin.
    if cursor.in_c_comment || text.contains("/*") {
        let whole = if splices { &text } else { &original[start..] };
        let stripped = cursor.without_c_comments(whole, false);
        if stripped != whole {
            text = Cow::Owned(stripped.into_owned());
        }
    }
    loop {
        match macros.expand(&text, cursor.place(first, false)) {
            Ok(expanded) if expanded == within[start..] => return Ok(Cow::Borrowed(within)),
            Ok(expanded) => return Ok(Cow::Owned(format!("{}{expanded}", &within[..start]))),
            Err(error @ MacroError::Unterminated(_)) if cursor.line - first < MOST_ARGUMENT_LINES => {
                let next = joiner.within_margin(cursor.next_line().ok_or(error)?);
                let next = cursor.without_c_comments(joiner.continuation(next), false);
                let joined = without_comment(&text).trim_ascii_end().trim_end_matches('&');
                text = Cow::Owned(format!("{joined}{next}"));
            }
            Err(error) => return Err(error),
        }
    }
}
