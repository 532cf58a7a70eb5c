//! Diagnostics as a SARIF 2.1.0 log.

use std::path::{Component, Path};

use cufo_proto::v1::{Diagnostic, Location, Severity};
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::files;

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn log(diagnostics: &[Diagnostic], is_whole: bool) -> Value {
    let codes = diagnostics.iter().map(|diagnostic| &diagnostic.code).unique();
    let rules = codes.map(|code| json!({ "id": code, "shortDescription": { "text": describe(code) } }));
    json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "cufo", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect_vec() } },
            "invocations": [{ "executionSuccessful": is_whole }],
            "columnKind": "unicodeCodePoints",
            "results": diagnostics.iter().map(result).collect_vec(),
        }],
    })
}

fn describe(code: &str) -> &'static str {
    match code {
        "input" => "A source that cannot be read",
        "flag" => "A compiler flag",
        "preprocessor" => "The preprocessor",
        "syntax" => "Syntax",
        "name" => "A name",
        "type" => "A type, rank or shape",
        "device" => "Device code or data",
        "unsupported" => "A feature that is not supported yet",
        "host" => "Host code",
        "link" => "Linking",
        "runtime" => "A fault at run time",
        "internal" => "A bug in cufo",
        "baseline" => "A kernel that has grown past its baseline",
        "test" => "A test that did not pass",
        "job" => "A job that did not reach its end",
        _ => "A message about the program",
    }
}

fn result(diagnostic: &Diagnostic) -> Value {
    let level = match diagnostic.severity() {
        Severity::Warning => "warning",
        Severity::Note => "note",
        Severity::Error | Severity::Unspecified => "error",
    };
    // In a message, braces make a placeholder and `[text](target)` a link.
    let text = super::text(diagnostic).replace('{', "{{").replace('}', "}}").replace("](", "] (");
    let locations = diagnostic.location.iter().map(|at| json!({ "physicalLocation": place(at) })).collect_vec();
    json!({ "ruleId": diagnostic.code, "level": level, "message": { "text": text }, "locations": locations })
}

fn place(at: &Location) -> Value {
    let mut place = json!({ "artifactLocation": artifact(&files::from_root(Path::new(&at.file))) });
    if at.line > 0 {
        place["region"] = json!({ "startLine": at.line });
    }
    if at.line > 0 && at.column > 0 {
        place["region"]["startColumn"] = at.column.into();
        place["region"]["endColumn"] = at.column.saturating_add(at.length.max(1)).into();
    }
    place
}

fn artifact(path: &Path) -> Value {
    let parts = path.components().filter(|part| *part != Component::RootDir);
    let uri = parts.map(|part| percent_encode(part.as_os_str().as_encoded_bytes(), RESERVED)).join("/");
    if path.has_root() {
        json!({ "uri": format!("file:///{uri}") })
    } else {
        json!({ "uri": uri, "uriBaseId": "%SRCROOT%" })
    }
}
