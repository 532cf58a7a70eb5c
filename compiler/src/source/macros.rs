//! Macro definitions and their expansion, which knows Fortran's strings and comments.

use rustc_hash::FxHashMap;

use super::{is_name_start, split_word};

/// How deeply macros may expand into other macros.
const MOST_DEPTH: usize = 100;
/// How many bytes the expansion of one line may produce along the way.
const MOST_BYTES: usize = 1 << 20;

#[derive(Clone)]
struct Macro {
    parameters: Option<Vec<String>>,
    body: String,
}

#[derive(Clone, Default)]
pub struct Macros(FxHashMap<String, Macro>);

#[derive(Debug, thiserror::Error)]
pub enum MacroError {
    /// The arguments may go on in the next line.
    #[error("the arguments of the macro `{0}` have no closing parenthesis")]
    Unterminated(String),
    #[error("the macro `{name}` takes {wanted} arguments, not {given}")]
    Arity { name: String, wanted: usize, given: usize },
    #[error("macros are nested more than {MOST_DEPTH} deep")]
    TooDeep,
    #[error("macros expand this line to more than {MOST_BYTES} bytes")]
    TooLong,
    #[error("expected a macro's name, then any parameters in parentheses")]
    BadDefinition,
}

/// The line that is being expanded.
#[derive(Clone, Copy)]
pub struct Place<'p> {
    pub file: &'p str,
    pub line: u32,
    /// In a `#if`, where `!` is an operator and not the start of a comment.
    pub condition: bool,
}

impl Macros {
    /// Takes the text after `#define`.
    pub fn define(&mut self, text: &str) -> Result<(), MacroError> {
        let (name, rest) = split_word(text.trim_start());
        if !name.starts_with(is_name_start) {
            return Err(MacroError::BadDefinition);
        }
        let (parameters, body) = match rest.strip_prefix('(') {
            Some(rest) => {
                let (list, body) = rest.split_once(')').ok_or(MacroError::BadDefinition)?;
                let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
                (Some(names.map(|name| if name == "..." { "__VA_ARGS__" } else { name }.into()).collect()), body)
            }
            None => (None, rest),
        };
        self.0.insert(name.into(), Macro { parameters, body: body.trim().into() });
        Ok(())
    }

    pub fn undefine(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.0.contains_key(name) || matches!(name, "__LINE__" | "__FILE__")
    }

    pub fn expand(&self, text: &str, place: Place) -> Result<String, MacroError> {
        Expansion { macros: self, place, active: Vec::new(), depth: 0, budget: MOST_BYTES + text.len() }.expand(text)
    }
}

struct Expansion<'m> {
    macros: &'m Macros,
    place: Place<'m>,
    /// The macros whose bodies are being expanded; they stand for themselves there.
    active: Vec<&'m str>,
    depth: usize,
    budget: usize,
}

/// Splits off one word, one string or one other character.
pub fn split_token(text: &str) -> (&str, &str) {
    let Some(first) = text.chars().next() else { return ("", "") };
    match first {
        '\'' | '"' => text.split_at(text[1..].find(first).map_or(text.len(), |at| at + 2)),
        _ if first.is_ascii_alphanumeric() || first == '_' => split_word(text),
        _ => text.split_at(first.len_utf8()),
    }
}

impl<'m> Expansion<'m> {
    fn expand(&mut self, text: &str) -> Result<String, MacroError> {
        if self.depth == MOST_DEPTH {
            return Err(MacroError::TooDeep);
        }
        self.depth += 1;
        let mut output = String::with_capacity(text.len());
        let mut rest = text;
        while !rest.is_empty() {
            let token;
            (token, rest) = split_token(rest);
            let before = output.len();
            match token {
                "!" if !self.place.condition => output.extend([token, std::mem::take(&mut rest)]),
                "__LINE__" => output += &self.place.line.to_string(),
                "__FILE__" => output += &quoted(self.place.file),
                _ => match self.invoke(token, &mut rest)? {
                    Some(expansion) => output += &expansion,
                    None => output += token,
                },
            }
            self.spend(output.len() - before)?;
        }
        self.depth -= 1;
        Ok(output)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), MacroError> {
        self.budget = self.budget.checked_sub(bytes.max(1)).ok_or(MacroError::TooLong)?;
        Ok(())
    }

    /// Expands `name` if it is a macro, taking any arguments from `rest`.
    fn invoke(&mut self, name: &str, rest: &mut &str) -> Result<Option<String>, MacroError> {
        let found = self.macros.0.get_key_value(name).filter(|_| !self.active.contains(&name));
        let Some((name, definition)) = found else { return Ok(None) };
        let body = match &definition.parameters {
            None => self.substitute(&definition.body, &[], &[])?,
            Some(parameters) => {
                let Some(list) = rest.trim_start().strip_prefix('(') else { return Ok(None) };
                let variadic = parameters.last().is_some_and(|last| last == "__VA_ARGS__");
                let most = if variadic { parameters.len() } else { usize::MAX };
                let (mut arguments, after) =
                    split_arguments(list, most).ok_or_else(|| MacroError::Unterminated(name.clone()))?;
                if parameters.is_empty() && arguments == [""] {
                    arguments.clear();
                } else if variadic && arguments.len() + 1 == parameters.len() {
                    arguments.push("");
                }
                if arguments.len() != parameters.len() {
                    return Err(MacroError::Arity {
                        name: name.clone(),
                        wanted: parameters.len(),
                        given: arguments.len(),
                    });
                }
                *rest = after;
                self.substitute(&definition.body, parameters, &arguments)?
            }
        };
        self.active.push(name);
        let mut result = self.expand(&body)?;
        // The result may be the name of a macro whose arguments follow in the outer text.
        if self.macros.0.get(&result).is_some_and(|next| next.parameters.is_some()) {
            result = self.invoke(&result, rest)?.unwrap_or(result);
        }
        self.active.pop();
        Ok(Some(result))
    }

    fn substitute(&mut self, body: &str, parameters: &[String], arguments: &[&str]) -> Result<String, MacroError> {
        let argument = |token: &str| parameters.iter().position(|name| name == token).map(|index| arguments[index]);
        let mut output = String::new();
        let (mut rest, mut pasting) = (body, false);
        while !rest.is_empty() {
            if let Some(after) = rest.trim_start().strip_prefix("##") {
                (rest, pasting) = (after.trim_start(), true);
                continue;
            }
            let token;
            (token, rest) = split_token(rest);
            let before = output.len();
            let (next, after_next) = split_token(rest.trim_start());
            match (argument(token), argument(next)) {
                (_, Some(text)) if token == "#" => {
                    output += &quoted(text);
                    rest = after_next;
                }
                (Some(text), _) if pasting || rest.trim_start().starts_with("##") => output += text,
                (Some(text), _) => output += &self.expand(text)?,
                (None, _) => output += token,
            }
            self.spend(output.len() - before)?;
            pasting = false;
        }
        Ok(output)
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\"\"").replace(char::is_control, " "))
}

/// Splits the text after `(` into at most `most` arguments and what follows the closing `)`.
fn split_arguments(text: &str, most: usize) -> Option<(Vec<&str>, &str)> {
    let (mut arguments, mut start, mut depth, mut rest) = (Vec::new(), 0, 0_usize, text);
    loop {
        let at = text.len() - rest.len();
        let token;
        (token, rest) = split_token(rest);
        match token {
            "" | "!" => return None,
            ")" if depth == 0 => {
                arguments.push(text[start..at].trim());
                return Some((arguments, rest));
            }
            "," if depth == 0 && arguments.len() + 1 < most => {
                arguments.push(text[start..at].trim());
                start = at + 1;
            }
            "(" | "[" => depth += 1,
            ")" | "]" => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
}
