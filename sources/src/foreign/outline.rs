//! As much of a C, C++ or CUDA file's structure as its tokens show, without its preprocessor.

use std::collections::HashSet;

const DEVICE_WORDS: [&str; 4] = ["__device__", "__global__", "__constant__", "__managed__"];

pub struct Token<'t> {
    pub text: &'t str,
    pub line: u32,
    /// Whether an `#if` encloses it.
    conditional: bool,
}

/// A file as tokens, with its directives apart.
#[derive(Default)]
pub struct Lexed<'t> {
    pub code: Vec<Token<'t>>,
    /// Each name, and whether it stands in quotes.
    pub includes: Vec<(&'t str, bool)>,
    /// The macros that stand for `__device__` or its like.
    device_macros: Vec<&'t str>,
}

/// A function or a device variable that a file defines outside all functions and classes.
#[derive(Debug)]
pub struct Definition {
    pub name: String,
    pub line: u32,
    pub kind: Kind,
    pub conditional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// One that other files can call.
    HostFunction,
    DeviceFunction,
    DeviceVariable,
}

/// The length of the comment, literal, word or other character that `text` begins with.
fn token_length(text: &str) -> usize {
    let through = |from: usize, end: &str| text[from..].find(end).map_or(text.len(), |at| from + at + end.len());
    let first = text.chars().next().unwrap_or_default();
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    match first {
        '/' if text.starts_with("/*") => through(2, "*/"),
        '/' if text.starts_with("//") => text.find('\n').unwrap_or(text.len()),
        '\\' if text[1..].starts_with('\n') || text[1..].starts_with("\r\n") => through(1, "\n"),
        'R' if text.starts_with("R\"") => {
            through(2, &format!("){}\"", text[2..].split('(').next().unwrap_or_default()))
        }
        '"' | '\'' => {
            let mut escaped = false;
            let ends = |c: char| {
                let is_end = !escaped && (c == first || c == '\n');
                escaped = !escaped && c == '\\';
                is_end
            };
            text[1..].find(ends).map_or(text.len(), |at| at + 1 + usize::from(text[at + 1..].starts_with(first)))
        }
        '0'..='9' => text.find(|c| !is_word(c) && c != '\'').unwrap_or(text.len()),
        _ if is_word(first) => text.find(|c| !is_word(c)).unwrap_or(text.len()),
        _ => first.len_utf8(),
    }
}

impl<'t> Lexed<'t> {
    pub fn new(text: &'t str) -> Self {
        let (mut lexed, mut rest, mut line) = (Self::default(), text, 1);
        // The words of the directive being read, with the text that follows each; and for each open `#if`,
        // whether it is `#if 0`.
        let (mut directive, mut branches) = (None::<Vec<(&str, &str)>>, Vec::new());
        while !rest.is_empty() {
            let token;
            (token, rest) = rest.split_at(token_length(rest));
            let is_blank = token.trim().is_empty() || ["/*", "//", "\\"].iter().any(|start| token.starts_with(start));
            match &mut directive {
                _ if is_blank => {}
                Some(words) => words.push((token, rest)),
                None if token == "#" => directive = Some(Vec::new()),
                None if branches.contains(&true) => {}
                None => lexed.code.push(Token { text: token, line, conditional: !branches.is_empty() }),
            }
            if let Some(words) = directive.take_if(|_| token == "\n" || rest.is_empty()) {
                lexed.directive(&words, &mut branches);
            }
            line += token.matches('\n').count() as u32;
        }
        lexed
    }

    fn directive(&mut self, words: &[(&'t str, &'t str)], branches: &mut Vec<bool>) {
        match words {
            [("if", _), ("0", _)] => branches.push(true),
            [("if" | "ifdef" | "ifndef", _), ..] => branches.push(false),
            [("else" | "elif", _), ..] => branches.last_mut().into_iter().for_each(|skipped| *skipped = false),
            [("endif", _), ..] => drop(branches.pop()),
            [("include", _), ("<", rest), ..] => {
                self.includes.extend(rest.split_once('>').map(|(name, _)| (name, false)))
            }
            [("include", _), (name, _), ..] if name.starts_with('"') => {
                self.includes.push((name.trim_matches('"'), true))
            }
            [("define", _), (name, _), body @ ..] if body.iter().any(|(word, _)| DEVICE_WORDS.contains(word)) => {
                self.device_macros.push(name);
            }
            _ => {}
        }
    }

    /// The words that mark device code in any of these files.
    pub fn device_words(files: &[Self]) -> HashSet<&'t str> {
        files.iter().flat_map(|file| file.device_macros.iter().copied()).chain(DEVICE_WORDS).collect()
    }

    /// The names that are declared `extern __shared__`.
    pub fn dynamic_shared(&self) -> impl Iterator<Item = &'t str> {
        self.code.split(|token| matches!(token.text, ";" | "{" | "}")).flat_map(|statement| {
            let has = |word| statement.iter().any(|token| token.text == word);
            let declared = if has("extern") && has("__shared__") { statement } else { &[] };
            declared.windows(3).filter(|three| (three[1].text, three[2].text) == ("[", "]")).map(|three| three[0].text)
        })
    }

    pub fn definitions(&self, device_words: &HashSet<&str>) -> Vec<Definition> {
        let (mut definitions, mut heading, mut depth) = (Vec::new(), Vec::<&Token>::new(), 0);
        for token in &self.code {
            match token.text {
                "{" if depth > 0 => depth += 1,
                "}" if depth > 0 => depth -= 1,
                _ if depth > 0 => {}
                "{" | ";" | "}" => {
                    let is_open = heading.iter().any(|word| word.text == "namespace")
                        || heading.last().is_some_and(|word| word.text.starts_with('"'));
                    depth = usize::from(token.text == "{" && !is_open);
                    definitions.extend(definition(&heading, depth == 1, device_words));
                    heading.clear();
                }
                _ => heading.push(token),
            }
        }
        definitions
    }
}

/// What the words before a `{` or a `;` define.
fn definition(heading: &[&Token], has_body: bool, device_words: &HashSet<&str>) -> Option<Definition> {
    let (mut outer, mut depth) = (Vec::<&Token>::new(), 0);
    for &token in heading {
        let is_attribute = outer.last().is_some_and(|word| word.text.starts_with("__") && word.text.ends_with("__"));
        match token.text {
            "(" if depth == 0 && !is_attribute => (depth, _) = (1, outer.push(token)),
            "(" => depth += 1,
            ")" => depth -= 1,
            _ if depth == 0 => outer.push(token),
            _ => {}
        }
    }
    let has = |words: &[&str]| outer.iter().any(|token| words.contains(&token.text));
    let is_device = outer.iter().any(|token| device_words.contains(token.text));
    let is_value = has(&["="]) && !has(&["operator", "template"]);
    let parameters = outer.iter().rposition(|token| token.text == "(").filter(|_| !is_value);
    let (kind, end) = match (parameters, has_body, is_device) {
        (Some(at), true, true) => (Kind::DeviceFunction, at),
        (Some(at), true, false) if !has(&["static", "inline", "__inline__", "template", "constexpr"]) => {
            (Kind::HostFunction, at)
        }
        (None, _, true) if !has(&["const", "constexpr", "extern"]) => (
            Kind::DeviceVariable,
            outer.iter().position(|token| matches!(token.text, "[" | "=")).unwrap_or(outer.len()),
        ),
        _ => return None,
    };
    let name = outer[..end].last()?;
    Some(Definition { name: name.text.into(), line: name.line, kind, conditional: name.conditional })
}

#[cfg(test)]
mod tests {
    use super::{Kind::*, *};

    const FILE: &str = r#"#include "near.h" // #include "commented.h"
        # include <far/away.h>
        #define BOTH __host__ \
            __device__
        /* void commented() {} */
        __constant__ float table[2] = {1, 2};
        struct Pair { int first() { return '}'; } };
        static int helper() { return 1'000; }
        const int sizes[] = {sizeof(int), 2};
        void declared(int);
        #if 0
        int main() { don't
        #endif
        namespace inner { BOTH float twice(float x) { return 2 * x; } }
        extern "C" {
        __global__ void __launch_bounds__(64) kernel(float* x) { extern __shared__ float tile[]; printf("}\"{"); }
        void wrapper(float* x, int n = 1) { puts(R"(})"); }
        }
        #ifdef TEST
        int main() {}
        #endif"#;

    #[test]
    fn definitions_are_told_from_comments_literals_and_declarations() {
        let lexed = [Lexed::new(FILE)];
        let found = lexed[0].definitions(&Lexed::device_words(&lexed));
        let found: Vec<_> = found.iter().map(|one| (&*one.name, one.line, one.kind, one.conditional)).collect();
        let expected = [
            ("table", 6, DeviceVariable, false),
            ("twice", 14, DeviceFunction, false),
            ("kernel", 16, DeviceFunction, false),
            ("wrapper", 17, HostFunction, false),
            ("main", 20, HostFunction, true),
        ];
        assert_eq!(found, expected);
        assert_eq!(lexed[0].includes, [("near.h", true), ("far/away.h", false)]);
        assert!(lexed[0].dynamic_shared().eq(["tile"]));
    }

    #[test]
    fn a_file_may_end_anywhere() {
        for end in 0..FILE.len() {
            let lexed = [Lexed::new(&FILE[..end])];
            assert!(lexed[0].definitions(&Lexed::device_words(&lexed)).len() <= 5);
        }
    }
}
