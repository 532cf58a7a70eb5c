//! Takes nvfortran's one-dash flags out of a command line, so that clap sees only cufo's own.

use std::ffi::OsString;

use clap::CommandFactory;
use cufo_compiler::Options;

use crate::args::Cli;

const COMPILING_COMMANDS: &[&str] = &["run", "build", "check", "submit"];

pub struct Split {
    pub words: Vec<OsString>,
    pub flags: Vec<String>,
}

pub fn split(line: Vec<OsString>) -> Split {
    let mut cli = Cli::command();
    cli.build();
    let mut command = &cli;
    let mut line = line.into_iter();
    let mut split = Split { words: line.next().into_iter().collect(), flags: Vec::new() };
    while let Some(word) = line.next() {
        match word.to_str().unwrap_or_default() {
            "--" => split.words.extend([word].into_iter().chain(&mut line)),
            "-h" | "-help" => split.words.push("--help".into()),
            text if text.starts_with("--") => {
                let option = command.get_arguments().find(|option| option.get_long() == Some(&text[2..]));
                let has_value = option.is_some_and(|option| option.get_action().takes_values());
                split.words.extend([word].into_iter().chain(has_value.then(|| line.next()).flatten()));
            }
            text if text.starts_with('-') && COMPILING_COMMANDS.contains(&command.get_name()) => {
                let value = Options::takes_value(text).then(|| line.next()).flatten();
                split.flags.push(text.into());
                split.flags.extend(value.map(|value| value.to_string_lossy().into_owned()));
            }
            text => {
                command = command.find_subcommand(text).unwrap_or(command);
                split.words.push(word);
            }
        }
    }
    split
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn parts(line: &str) -> (String, String) {
        let Split { words, flags } = split(line.split(' ').map(OsString::from).collect());
        (words.iter().map(|word| word.display()).join(" "), flags.join(" "))
    }

    #[test]
    fn one_dash_words_are_flags_anywhere_before_the_programs_arguments() {
        assert_eq!(
            parts("cufo run -O0 a.cuf -I inc --time -DN=1 b.cuf -- -x -- --sm"),
            ("cufo run a.cuf --time b.cuf -- -x -- --sm".into(), "-O0 -I inc -DN=1".into())
        );
    }

    #[test]
    fn an_options_value_is_neither_a_flag_nor_a_command() {
        assert_eq!(parts("cufo run --timeout -1 a.cuf"), ("cufo run --timeout -1 a.cuf".into(), String::new()));
        assert_eq!(parts("cufo --server jobs build -g jobs"), ("cufo --server jobs build jobs".into(), "-g".into()));
        assert_eq!(parts("cufo logs -O2"), ("cufo logs -O2".into(), String::new()));
    }
}
