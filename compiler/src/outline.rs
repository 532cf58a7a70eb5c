//! What one source offers to others and asks of them, for a build that takes its files one at a time.

use std::collections::{BTreeSet, HashSet};

use crate::order::unit_uses;
use crate::problem::Problems;
use crate::source::Reader;
use crate::syntax::{self, ast::UnitKind};
use crate::{Options, Severity, SourceFile};

/// All names are in lower case.
#[derive(Debug, Default)]
pub struct Outline {
    /// Submodules among them.
    pub modules: Vec<String>,
    pub procedures: Vec<String>,
    pub used_modules: BTreeSet<String>,
    /// Those of its statements, after preprocessing.
    pub words: HashSet<String>,
    pub has_main: bool,
    /// Whether it defines something that others need not call by a name in the lists above.
    pub has_unlisted: bool,
    /// Whether the preprocessor leaves nothing of it.
    pub is_blank: bool,
}

/// Of as much as can be parsed: [`crate::check`] says what is wrong.
pub fn outline(source: &SourceFile, includes: &[SourceFile], options: &Options) -> Outline {
    let mut read = |name: &str| includes.iter().find(|file| file.name == name).map(|file| file.contents.clone());
    let mut reader = Reader::new(options, &mut read);
    let lines = reader.source(source);
    if reader.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error) {
        return Outline::default();
    }
    let texts = lines.iter().map(|line| reader.cooked.text(line.span));
    let words = texts.flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '$')));
    let words: HashSet<_> = words.map(str::to_ascii_lowercase).collect();
    let has_unlisted = words.contains("bind") || words.contains("entry");
    let mut outline = Outline { words, has_unlisted, is_blank: lines.is_empty(), ..Outline::default() };
    let units = syntax::parse(&reader.cooked, &lines, &mut Problems::default());
    unit_uses(&units, &mut |module| _ = outline.used_modules.insert(module.name.to_string()));
    for unit in &units {
        let (kind, name) = (unit.header.kind, unit.header.name.name.to_string());
        outline.has_unlisted |= matches!(kind, UnitKind::Submodule | UnitKind::BlockData);
        match kind {
            UnitKind::Program => outline.has_main = true,
            UnitKind::Module | UnitKind::Submodule => outline.modules.push(name),
            UnitKind::BlockData => {}
            _ => outline.procedures.push(name),
        }
    }
    outline
}
