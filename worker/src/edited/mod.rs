//! A user's edited copy of the generated CUDA, which is built in its place.

mod checks;
mod declarations;

use std::collections::HashSet;

use checks::Checks;
use cufo_compiler::{
    BUILT_FOR, Code, Diagnostic, FINGERPRINT, Location, Manifest, Severity, SourceFile, Translation,
    manifest::{Kernel, Passing, Storage},
};
use declarations::Declarations;
use itertools::Itertools;

use crate::foreign::{log, outline::Lexed};

pub struct Edited {
    pub file: SourceFile,
    /// What compilers get: the same lines, but without the markers that would give them the Fortran's numbers.
    pub text: String,
    pub checks: Checks,
    /// The names that it declares `extern __shared__`.
    pub dynamic_shared: Vec<String>,
    /// What compilers call it: the name of the artifact.
    name: String,
    generated: String,
}

/// The edited file beside what cufo would have built.
struct Comparison<'t> {
    file: &'t SourceFile,
    lines: Vec<&'t str>,
    edited: Declarations<'t>,
    generated: Declarations<'t>,
}

impl Edited {
    /// Puts `file` in the translation, and makes the manifest true of it. Gives it with what can be said of it
    /// before it is compiled.
    pub fn adopt(file: &SourceFile, translation: &mut Translation) -> Result<(Self, Vec<Diagnostic>), Box<Diagnostic>> {
        let whole = as_text(file)?;
        let text = without_markers(whole.trim_start_matches('\u{feff}'));
        let generated = std::mem::replace(&mut translation.cuda.text, whole.into());
        let Manifest { kernels, globals, .. } = &mut translation.manifest;
        let constants = globals.iter().filter_map(|global| match &global.storage {
            Storage::Constant(symbol) => Some((&*global.name, &**symbol)),
            _ => None,
        });
        let constants = constants.collect_vec();
        let wanted = kernels.iter().flat_map(symbols).chain(constants.iter().map(|&(_, symbol)| symbol)).collect();
        let (theirs, ours) = (Lexed::new(&text), Lexed::new(&generated));
        let files = Comparison {
            file,
            lines: text.lines().collect(),
            edited: Declarations::read(&theirs.code, &wanted),
            generated: Declarations::read(&ours.code, &wanted),
        };
        let checks = Checks::new(&files, kernels, &constants);
        let mut remarks = files.staleness(&generated);
        for kernel in kernels {
            // Any kernel may have gained a barrier or a shuffle, also through what it calls.
            kernel.synchronizes = true;
            remarks.extend(files.compare_names(kernel));
            remarks.extend(files.mark_written(kernel));
        }
        let dynamic_shared = theirs.dynamic_shared().unique().map(String::from).collect();
        let name = translation.cuda.name.clone();
        Ok((Self { file: file.clone(), text, checks, dynamic_shared, name, generated }, remarks))
    }

    /// What a compiler says of the file, but for its warnings about lines that are still cufo's.
    pub fn read_log(&self, log: &str) -> Vec<Diagnostic> {
        let compiled = SourceFile { name: self.name.clone(), contents: self.text.clone().into() };
        let mut diagnostics = log::read(log, &[&compiled], Code::Device);
        let ours: HashSet<_> = self.generated.lines().map(str::trim).collect();
        let is_ours = |place: &Location| ours.contains(place.source_line.trim());
        diagnostics.retain(|it| it.severity == Severity::Error || !it.location.as_ref().is_some_and(is_ours));
        for diagnostic in &mut diagnostics {
            let whole = Location { file: String::new(), line: 0, column: 0, length: 0, source_line: String::new() };
            diagnostic.location.get_or_insert(whole).file.clone_from(&self.file.name);
        }
        diagnostics
    }
}

impl Comparison<'_> {
    /// A line of the edited file, or else the whole of it.
    fn place(&self, line: Option<u32>) -> Location {
        let source_line = line.and_then(|line| self.lines.get(line as usize - 1)).copied().unwrap_or_default().into();
        Location { file: self.file.name.clone(), line: line.unwrap_or(0), column: 0, length: 0, source_line }
    }

    /// By the comments that say what the file was kept from. Nothing is known of one that the user has removed.
    fn staleness(&self, generated: &str) -> Vec<Diagnostic> {
        let other = |ours: &str, start: &str| {
            let index = self.lines.iter().position(|line| line.starts_with(start))?;
            (self.lines[index].trim_end() != ours).then(|| self.place(Some(index as u32 + 1)))
        };
        let compare = |ours: &str| match ours.strip_prefix("// ")?.split_once(BUILT_FOR) {
            Some((symbol, arrays)) if self.generated.entries.contains_key(symbol) => {
                let place = other(ours, &ours[..ours.len() - arrays.len()])?;
                let error = Diagnostic::error(
                    Code::Link,
                    format!("`{symbol}` no longer fits the Fortran, which passes {arrays}"),
                );
                Some(
                    error
                        .at(place)
                        .with_hint("keep the CUDA again, or change the bounds in the kernel and in this comment"),
                )
            }
            _ => {
                let place = other(ours.starts_with(FINGERPRINT).then_some(ours)?, FINGERPRINT)?;
                let message =
                    "the Fortran's device code or the flags have changed since this was kept, and it lacks that change";
                let warning = Diagnostic::new(Severity::Warning, Code::Link, message).at(place);
                Some(warning.with_hint("keep the CUDA again and redo the edits there, or remove this line"))
            }
        };
        generated.lines().filter_map(compare).collect()
    }

    /// Types cannot tell that two parameters have changed places. Counts that differ are left to the checks.
    fn compare_names(&self, kernel: &Kernel) -> Option<Diagnostic> {
        let differences = symbols(kernel).filter_map(|symbol| {
            let ours = self.generated.definitions(symbol).next()?.parameters.iter().map(|it| it.name()).collect_vec();
            let headings = self.edited.definitions(symbol).filter(|heading| heading.parameters.len() == ours.len());
            let pairs =
                headings.flat_map(|it| it.parameters.iter().zip(&ours).map(|(theirs, ours)| (it.line, theirs, ours)));
            let renamed = pairs.filter(|(_, theirs, ours)| theirs.name() != **ours);
            let difference = renamed.map(|(line, theirs, &wanted)| {
                let fault = format!("it has `{}` where the Fortran passes `{wanted}`", theirs.text(&["__restrict__"]));
                let diagnostic = match ours.contains(&theirs.name()) {
                    true => Diagnostic::error(
                        Code::Link,
                        format!("`{symbol}` no longer fits the kernel `{}`: {fault}", kernel.name),
                    ),
                    false => Diagnostic::new(
                        Severity::Warning,
                        Code::Link,
                        format!("`{symbol}` may no longer fit the kernel `{}`: {fault}", kernel.name),
                    ),
                };
                diagnostic.at(self.place(Some(line))).with_hint(format!("the order is `{}`", ours.join(", ")))
            });
            difference.min_by_key(|it| it.severity != Severity::Error)
        });
        differences.min_by_key(|it| it.severity != Severity::Error)
    }

    /// Marks what the kernel may now store through, so that a launch checks it for overlap and copies it back.
    /// Gives a warning for each whose copying is not the launch's to decide.
    fn mark_written(&self, kernel: &mut Kernel) -> Vec<Diagnostic> {
        let Some(ours) = self.generated.definitions(&kernel.tuned_symbol).next() else { return Vec::new() };
        let headings = symbols(kernel).flat_map(|symbol| self.edited.definitions(symbol)).collect_vec();
        let is_plain = self.edited.casts <= self.generated.casts
            && symbols(kernel).all(|symbol| self.edited.definitions(symbol).next().is_some());
        let is_const = |index: usize| {
            is_plain && headings.iter().all(|it| it.parameters.get(index).is_some_and(|it| it.points_to_const()))
        };
        let addresses = kernel.parameters.iter_mut().filter(|parameter| {
            matches!(parameter.passing, Passing::Scalar | Passing::Sequence | Passing::Array { .. })
        });
        let mut warnings = Vec::new();
        for (parameter, index) in addresses.zip(ours.parameters.iter().positions(|parameter| parameter.has("*"))) {
            if !is_const(index) && !std::mem::replace(&mut parameter.written, true) && parameter.present {
                let message = format!(
                    "the Fortran of `{}` only reads `{}`, so what the edited kernel stores there may not reach the host",
                    kernel.name, parameter.name
                );
                let warning = Diagnostic::new(Severity::Warning, Code::Device, message).at(kernel.location.clone());
                warnings.push(warning.with_hint("a `copy` clause brings it back"));
            }
        }
        warnings
    }
}

fn symbols(kernel: &Kernel) -> impl Iterator<Item = &str> {
    [&*kernel.tuned_symbol].into_iter().chain(kernel.general_symbol.as_deref())
}

fn as_text(file: &SourceFile) -> Result<&str, Box<Diagnostic>> {
    let valid = file.contents.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let text = valid.split('\0').next().unwrap_or_default();
    if text.len() == file.contents.len() {
        return Ok(text);
    }
    let error = format!("`{}` is not UTF-8 text, from its line {}", file.name, text.matches('\n').count() + 1);
    Err(Diagnostic::error(Code::Input, error).with_hint("save it as UTF-8").into())
}

/// Empties the lines that are `#line 7` or `# 7 "file"`.
fn without_markers(text: &str) -> String {
    let is_marker = |line: &str| {
        let directive = line.trim_start().strip_prefix('#').unwrap_or_default().trim_start();
        directive.strip_prefix("line").unwrap_or(directive).trim_start().starts_with(|c: char| c.is_ascii_digit())
    };
    text.lines().flat_map(|line| [if is_marker(line) { "" } else { line }, "\n"]).collect()
}
