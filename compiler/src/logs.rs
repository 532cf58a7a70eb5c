//! Reads what gfortran and the linker say about the generated host code.

use crate::{Code, Diagnostic, Severity, Translation};

const SEVERITIES: [(&str, Severity); 3] =
    [(": Fatal Error: ", Severity::Error), (": Error: ", Severity::Error), (": Warning: ", Severity::Warning)];

/// Warnings about habits that nvfortran takes without a word.
const NOISE: [&str; 5] = ["Deleted feature", "Fortran 2018", "Extension", "Legacy Extension", "Obsolescent"];

impl Translation {
    /// Turns what gfortran printed about a host file into diagnostics at the user's lines.
    pub fn read_gfortran_log(&self, log: &str) -> Vec<Diagnostic> {
        log.lines().filter_map(|line| self.gfortran_message(line)).collect()
    }

    /// Reads `file:line:column: Error: text`.
    fn gfortran_message(&self, line: &str) -> Option<Diagnostic> {
        // A file's name may hold anything, so the longest known name that fits decides where it ends.
        let named = self.files.iter().enumerate().filter_map(|(index, file)| {
            let rest = line.strip_prefix(&file.name.replace(char::is_control, "?"))?.strip_prefix(':')?;
            rest.starts_with(|c: char| c.is_ascii_digit()).then_some((index, rest))
        });
        let (file, rest) = named.min_by_key(|(_, rest)| rest.len())?;
        let (place, severity, text) = SEVERITIES
            .iter()
            .filter_map(|&(marker, severity)| rest.split_once(marker).map(|(place, text)| (place, severity, text)))
            .min_by_key(|(place, ..)| place.len())?;
        if severity == Severity::Warning && NOISE.iter().any(|noise| text.starts_with(noise)) {
            return None;
        }
        let mut numbers = place.split([':', '-']).map(str::parse::<u32>);
        let (line, column) = (numbers.next()?.ok()?, numbers.next().and_then(Result::ok).unwrap_or(0));
        let column = if self.rewritten.contains(&(file as u32, line)) { 0 } else { column };
        let diagnostic = Diagnostic::new(severity, Code::Host, text.replace(" at (1)", ""))
            .at(self.files[file].location(line, column, 1));
        Some(match text.contains("cufo_") {
            true => diagnostic.with_hint(
                "this is about code that cufo wrote for the line; if the line is valid, that is a bug in cufo",
            ),
            false => diagnostic,
        })
    }

    /// Turns the linker's complaints about undefined or repeated names into diagnostics.
    pub fn read_linker_log(&self, log: &str) -> Vec<Diagnostic> {
        let complaints = [
            ("undefined reference to `", "no source defines"),
            ("multiple definition of `", "more than one source defines"),
        ];
        let names = log.lines().filter_map(|line| {
            complaints
                .iter()
                .find_map(|(marker, complaint)| Some((line.split_once(marker)?.1.split_once('\'')?.0, complaint)))
        });
        let diagnostic = |(symbol, complaint): (&str, _)| {
            let name = symbol.strip_suffix('_').unwrap_or(symbol);
            let diagnostic = Diagnostic::error(Code::Link, format!("{complaint} `{name}`"));
            match self.undefined.get(name.to_ascii_lowercase().as_str()) {
                Some(location) => diagnostic.at(location.clone()),
                None => diagnostic,
            }
        };
        itertools::Itertools::unique(names).map(diagnostic).collect()
    }
}
