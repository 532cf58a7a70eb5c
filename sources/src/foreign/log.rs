//! Reads what gcc, nvcc and NVRTC say about a user's files.

use std::path::Path;

use cufo_compiler::{Code, Diagnostic, Location, Severity, SourceFile};
use itertools::Itertools;

use super::plain;

/// `log` names files as the user did. An error elsewhere goes to the user's line that led there, if the log names one.
pub fn read(log: &str, files: &[&SourceFile], code: Code) -> Vec<Diagnostic> {
    let (mut diagnostics, mut leading) = (Vec::<Diagnostic>::new(), None);
    for line in log.lines() {
        let Some((place, severity, text)) = message(line) else {
            // NVIDIA's compilers say what led to an error after it, and gcc before it.
            if let Some(last) = diagnostics.last_mut().filter(|last| last.location.is_none()) {
                let after = line.rsplit_once(" at line ").and_then(|(_, rest)| rest.split_once(" of "));
                last.location = after.and_then(|(line, file)| locate(&format!("{file}:{line}"), files));
            }
            let place = line.trim_start().trim_start_matches("In file included ").trim_start_matches("from ");
            leading =
                locate(place.split(": ").next().unwrap_or_default().trim_end_matches([':', ',']), files).or(leading);
            continue;
        };
        match (locate(place, files), severity) {
            (Some(location), _) => diagnostics.push(Diagnostic::new(severity, code, text).at(location)),
            (None, Severity::Error) => {
                let header = place.rsplit('/').next().unwrap_or_default();
                diagnostics.push(Diagnostic {
                    location: leading.clone(),
                    ..Diagnostic::error(code, format!("{header}: {text}"))
                });
            }
            (None, _) => {}
        }
    }
    // A template fails once for each of a kernel's forms.
    diagnostics.dedup();
    diagnostics
}

/// Splits `PLACE: error: TEXT`, where NVIDIA's compilers may put a number after `error`.
fn message(line: &str) -> Option<(&str, Severity, &str)> {
    // Quoted source text is indented.
    line.match_indices(": ").filter(|_| !line.starts_with(' ')).find_map(|(at, _)| {
        let (class, text) = line[at + 2..].split_once(": ")?;
        let severity = match class.split(" #").next()? {
            "error" | "fatal error" | "catastrophic error" => Severity::Error,
            "warning" => Severity::Warning,
            _ => return None,
        };
        Some((&line[..at], severity, text))
    })
}

/// Reads `file:line:column`, `file:line` or `file(line)`.
fn locate(place: &str, files: &[&SourceFile]) -> Option<Location> {
    let number = |text: &str| text.parse::<u32>().ok();
    let (name, line, column) = match (place.strip_suffix(')'), place.rsplitn(3, ':').collect_vec().as_slice()) {
        (Some(rest), _) => rest.rsplit_once('(').and_then(|(name, line)| Some((name, number(line)?, 0)))?,
        (None, &[column, line, name]) if number(line).is_some() => (name, number(line)?, number(column)?),
        _ => place.rsplit_once(':').and_then(|(name, line)| Some((name, number(line)?, 0)))?,
    };
    let path = plain(Path::new(name));
    let file = files.iter().find(|file| plain(Path::new(&file.name)) == path)?;
    let text = String::from_utf8_lossy(&file.contents);
    let source_line = text.lines().nth((line as usize).checked_sub(1)?).unwrap_or_default().into();
    Some(Location { file: file.name.clone(), line, column, length: column.min(1), source_line })
}
