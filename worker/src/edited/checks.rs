//! C++ to follow an edited file, which compiles only if the file has the types that the host code counts on.

use std::collections::{BTreeSet, HashSet};

use cufo_compiler::{Code, Diagnostic, Location, Severity, SourceFile, manifest::Kernel};
use itertools::Itertools;

use super::{Comparison, declarations::Declaration};
use crate::foreign::log;

/// What a compiler calls the checks' lines.
const NAME: &str = "cufo_checks";
const STALE: &str = "if the Fortran or the flags have changed, keep the CUDA again and redo the edits there";
const MISSING: &str = "it must be `extern \"C\"`, in `namespace fortran`";

/// One line of C++, and the error to show if it does not compile.
struct Check {
    subject: String,
    code: String,
    refusal: Diagnostic,
}

#[derive(Default)]
pub struct Checks {
    lines: Vec<Check>,
    /// The symbols that the compiled file must have, each with the error to show if it does not.
    symbols: Vec<(String, Diagnostic)>,
}

impl Checks {
    /// `constants` are the Fortran name and the symbol of each `constant` variable.
    pub(super) fn new(files: &Comparison, kernels: &[Kernel], constants: &[(&str, &str)]) -> Self {
        let (mut checks, mut shared) = (Self::default(), Vec::new());
        for kernel in kernels {
            for symbol in super::symbols(kernel) {
                let Some([heading, ..]) = files.generated.entries.get(symbol).map(Vec::as_slice) else { continue };
                checks.entry(files, kernel, symbol, &heading.parameters);
                shared.extend(&heading.parameters);
            }
        }
        for &(name, symbol) in constants {
            let Some(&declaration) = files.generated.variables.get(symbol) else { continue };
            checks.constant(files, name, symbol, declaration);
            shared.push(declaration);
        }
        // A type that only device code uses is the user's to change.
        let mut seen = HashSet::new();
        while let Some(declaration) = shared.pop() {
            for name in
                declaration.words().filter(|name| files.generated.records.contains_key(name) && seen.insert(*name))
            {
                checks.record(files, name);
                shared.extend(&files.generated.records[name].members);
            }
        }
        checks
    }

    fn add(&mut self, subject: &str, code: String, refusal: Diagnostic) {
        self.lines.push(Check { subject: subject.into(), code, refusal });
    }

    fn exists(&mut self, symbol: &str, refusal: Diagnostic) {
        self.add(symbol, format!("using cufo_type_{} = decltype(fortran::{symbol});", self.lines.len()), refusal);
    }

    fn entry(&mut self, files: &Comparison, kernel: &Kernel, symbol: &str, parameters: &[Declaration]) {
        let (file, name) = (&files.file.name, &kernel.name);
        let missing = format!("`{file}` lacks `{symbol}`, an entry point of the kernel `{name}`");
        let missing = refusal(missing, kernel.location.clone(), &format!("{MISSING}; {STALE}"));
        // Any other is defined by a `.cu` source.
        if files.generated.definitions(symbol).next().is_some() {
            self.symbols.push((symbol.into(), missing.clone()));
        }
        self.exists(symbol, missing);

        let place = files.place(files.edited.definitions(symbol).next().map(|heading| heading.line));
        let texts = parameters.iter().map(|parameter| parameter.text(&["__restrict__"])).collect_vec();
        let hint = format!("the Fortran passes `{}`; {STALE}", texts.join(", "));
        for (index, text) in texts.iter().map(Some).chain([None]).enumerate() {
            let fault = match text {
                Some(text) => format!("its parameter {} must be `{text}`", index + 1),
                None => format!("it has more than {index} parameters"),
            };
            let like = text.map_or("", |text| text);
            let code = format!("static_assert(cufo_fit::takes<decltype(fortran::{symbol}), {index}, void({like})>);");
            let message = format!("`{symbol}` no longer fits the kernel `{name}`: {fault}");
            self.add(symbol, code, refusal(message, place.clone(), &hint));
        }
    }

    fn constant(&mut self, files: &Comparison, name: &str, symbol: &str, declaration: Declaration) {
        let missing = format!("`{}` lacks `{symbol}`, which holds the `constant` variable `{name}`", files.file.name);
        let missing = refusal(missing, files.place(None), &format!("{MISSING}; {STALE}"));
        self.symbols.push((symbol.into(), missing.clone()));
        self.exists(symbol, missing);

        let ty = declaration.text(&["extern", "\"C\"", "__constant__", symbol]);
        let place = files.place(files.edited.variables.get(symbol).and_then(|it| it.0.last()).map(|token| token.line));
        let message = format!("`{symbol}` no longer fits the `constant` variable `{name}`: it must be `{ty}`");
        let code = format!("static_assert(cufo_fit::same<decltype(fortran::{symbol}), {ty}>);");
        self.add(symbol, code, refusal(message, place, STALE));
    }

    fn record(&mut self, files: &Comparison, name: &str) {
        let (members, twin) = (&files.generated.records[name].members, format!("cufo_type_{}", self.lines.len()));
        let body = members.iter().map(|member| member.text(&[]) + "; ").join("");
        let alike = members.iter().flat_map(|member| member.items());
        let alike = alike.map(|member| format!(" && CUFO_SAME_MEMBER({name}, {twin}, {})", member.name())).join("");
        let code = format!("struct {twin} {{ {body}}}; static_assert(sizeof({name}) == sizeof({twin}){alike});");
        let message = format!("`{name}` no longer fits the derived type: it must be `struct {name} {{ {body}}}`");
        self.add(name, code, refusal(message, files.place(files.edited.records.get(name).map(|it| it.line)), STALE));
    }

    fn numbered(&self) -> String {
        self.lines.iter().map(|check| format!("namespace fortran {{ {} }}\n", check.code)).collect()
    }

    /// What to append to the file, which may end within a comment.
    pub fn text(&self) -> String {
        format!("\n\n{}#line 1 \"{NAME}\"\n{}", include_str!("checks.h"), self.numbered())
    }

    /// The first refusal of each subject, among the checks that a compiler's log complains of.
    pub fn failed(&self, log: &str) -> Vec<Diagnostic> {
        let checks = SourceFile { name: NAME.into(), contents: self.numbered().into() };
        let said = log::read(log, &[&checks], Code::Device).into_iter();
        let errors = said.filter(|it| it.severity == Severity::Error);
        let lines: BTreeSet<_> = errors.filter_map(|error| Some(error.location?.line as usize - 1)).collect();
        let failed = lines.into_iter().filter_map(|index| self.lines.get(index));
        failed.unique_by(|check| &check.subject).map(|check| check.refusal.clone()).collect()
    }

    /// The refusals for what C++ can name, but the host would not find among the `exports`.
    pub fn unexported(&self, exports: &HashSet<&str>) -> Vec<Diagnostic> {
        let absent = self.symbols.iter().filter(|(symbol, _)| !exports.contains(&**symbol));
        absent.map(|(_, refusal)| refusal.clone()).collect()
    }
}

fn refusal(message: String, place: Location, hint: &str) -> Diagnostic {
    Diagnostic::error(Code::Link, message).at(place).with_hint(hint)
}
