//! What the tokens of a CUDA file say of the things that host code shares with it.

use std::collections::{HashMap, HashSet};

use crate::foreign::outline::Token;

/// One parameter, member or variable.
#[derive(Clone, Copy)]
pub struct Declaration<'t>(pub &'t [Token<'t>]);

pub struct Heading<'t> {
    pub line: u32,
    pub parameters: Vec<Declaration<'t>>,
    pub has_body: bool,
}

pub struct Record<'t> {
    pub line: u32,
    /// Without its functions and types.
    pub members: Vec<Declaration<'t>>,
}

/// Each under its name.
#[derive(Default)]
pub struct Declarations<'t> {
    /// An entry point may have a prototype, and a definition in each branch of an `#if`.
    pub entries: HashMap<&'t str, Vec<Heading<'t>>>,
    pub records: HashMap<&'t str, Record<'t>>,
    /// The statement that first names one of the wanted variables.
    pub variables: HashMap<&'t str, Declaration<'t>>,
    /// How many casts may take `const` away.
    pub casts: usize,
}

impl<'t> Declarations<'t> {
    /// `wanted` are the names of the entry points and variables to look for.
    pub fn read(code: &'t [Token<'t>], wanted: &HashSet<&str>) -> Self {
        let (mut found, text) = (Self::default(), |at: usize| code.get(at).map_or("", |token| token.text));
        // Where the statement began, and the last parenthesis.
        let (mut start, mut opened) = (0, 0);
        for (at, &Token { text: word, line, .. }) in code.iter().enumerate() {
            match (word, text(at + 1)) {
                (";" | "{" | "}", _) => start = at + 1,
                ("(", _) => opened = at,
                ("const_cast", _) => found.casts += 1,
                ("*" | "&", ")") => found.casts += usize::from(!Declaration(&code[opened..at]).has("const")),
                ("struct", name) if text(at + 2) == "{" => {
                    let members = enclosed(&code[at + 2..], "}").split(|token| matches!(token.text, ";" | "}"));
                    let is_data = |it: &Declaration| !it.0.is_empty() && !it.has("(") && !it.has("using");
                    let members = members.map(Declaration).filter(is_data).collect();
                    found.records.insert(name, Record { line, members });
                }
                (name, "(") if wanted.contains(name) => {
                    let list = enclosed(&code[at + 1..], ")");
                    let (parameters, has_body) = (Declaration(list).items(), text(at + list.len() + 3) == "{");
                    found.entries.entry(name).or_default().push(Heading { line, parameters, has_body });
                }
                (name, _) if wanted.contains(name) => {
                    let length = code[start..].iter().take_while(|token| !matches!(token.text, ";" | "=")).count();
                    found.variables.entry(name).or_insert(Declaration(&code[start..start + length]));
                }
                _ => {}
            }
        }
        found
    }

    /// The headings of an entry point that have a body.
    pub fn definitions(&self, symbol: &str) -> impl Iterator<Item = &Heading<'t>> {
        self.entries.get(symbol).into_iter().flatten().filter(|heading| heading.has_body)
    }
}

/// What lies between the bracket that `code` begins with and its partner.
fn enclosed<'t>(code: &'t [Token<'t>], closing: &str) -> &'t [Token<'t>] {
    let mut depth = 0;
    let end = code.iter().position(|token| {
        depth += i32::from(token.text == code[0].text) - i32::from(token.text == closing);
        depth == 0
    });
    &code[1..end.unwrap_or(code.len())]
}

fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
}

impl<'t> Declaration<'t> {
    pub fn words(self) -> impl DoubleEndedIterator<Item = &'t str> {
        self.0.iter().map(|token| token.text)
    }

    pub fn has(self, word: &str) -> bool {
        self.words().any(|own| own == word)
    }

    /// The parts of a list, between its outer commas.
    pub fn items(self) -> Vec<Self> {
        let mut depth = 0;
        let is_outer_comma = |token: &Token| {
            depth +=
                i32::from(matches!(token.text, "<" | "(" | "[")) - i32::from(matches!(token.text, ">" | ")" | "]"));
            token.text == "," && depth == 0
        };
        self.0.split(is_outer_comma).filter(|item| !item.is_empty()).map(Self).collect()
    }

    pub fn name(self) -> &'t str {
        self.words().take_while(|&word| word != "[").last().unwrap_or_default()
    }

    pub fn points_to_const(self) -> bool {
        self.has("*") && self.words().take_while(|&word| word != "*").any(|word| word == "const")
    }

    /// On one line, without the `left_out` words.
    pub fn text(self, left_out: &[&str]) -> String {
        self.words().filter(|word| !left_out.contains(word)).fold(String::new(), |text, word| {
            let is_apart = is_word(word) && !text.is_empty() && !text.ends_with([':', '<', '[', '(']);
            text + if is_apart { " " } else { "" } + word
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::foreign::outline::Lexed;

    const FILE: &str = r#"struct cell { float u, v[3]; cufo::Descriptor<float, 1> more; using Own = void;
          template <class V> __device__ void visit() { V::visit(more); } };
        extern "C" { __constant__ double table[8]; }
        extern "C" __global__ void k(const cell* __restrict__ p, cufo::Layout<1, cufo::with_bounds> shape, float* const y);
        extern "C" __global__ void __launch_bounds__(64) k(const cell* p /* , x */) {
          *(float*)p = ((const float4*)p)->x * table[1];
        }"#;

    #[test]
    fn headings_members_and_variables_are_found_in_a_file_that_may_end_anywhere() {
        let (lexed, wanted) = (Lexed::new(FILE), HashSet::from(["k", "table"]));
        let found = Declarations::read(&lexed.code, &wanted);
        let members = found.records["cell"].members.iter().flat_map(|member| member.items());
        assert!(members.map(Declaration::name).eq(["u", "v", "more"]));
        assert_eq!(found.variables["table"].text(&["table", "__constant__"]), "double[8]");
        let declared = &found.entries["k"][0].parameters;
        assert_eq!(declared[1].text(&[]), "cufo::Layout<1, cufo::with_bounds> shape");
        assert!(declared.iter().map(|parameter| parameter.points_to_const()).eq([true, false, false]));
        assert!(found.definitions("k").map(|heading| (heading.line, heading.parameters.len())).eq([(5, 1)]));
        assert_eq!(found.casts, 1);

        for end in 0..lexed.code.len() {
            assert!(Declarations::read(&lexed.code[..end], &wanted).definitions("k").count() <= 1);
        }
    }
}
