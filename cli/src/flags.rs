//! Takes nvfortran's one-dash flags out of a command line, so that clap sees only cufo's own.

use std::ffi::OsString;

use clap::{CommandFactory, builder};
use cufo_compiler::Options;

use crate::args::{Cli, Command, ServerArgs, VariantArgs};

const COMPILING_COMMANDS: &[&str] = &["run", "build", "check", "submit", "compare", "test", "--vary"];
/// The flags that `-help` can be asked about.
const HELP_TOPICS: &[&str] = &["-gpu", "-Mcuda", "-cuda", "-ta"];

#[derive(Default)]
pub struct Split {
    pub words: Vec<OsString>,
    pub flags: Vec<String>,
    asks_for_help: bool,
    help_topic: Option<String>,
}

/// A whole command line.
pub fn split(line: Vec<OsString>) -> Split {
    let mut line = line.into_iter();
    Split { words: line.next().into_iter().collect(), ..Split::default() }.take(Cli::command(), line)
}

/// The words of one `--vary`.
pub fn split_variant(words: Vec<String>) -> Split {
    Split::default().take(VariantArgs::command(), words.into_iter().map(OsString::from))
}

/// Each flag with its value in the same word: `-I inc -module mod` becomes `-Iinc -module=mod`.
pub fn attached(flags: &[String]) -> Vec<String> {
    let mut words = flags.iter();
    let next = || {
        let flag = words.next()?;
        let value = Options::takes_value(flag).then(|| words.next()).flatten();
        Some(value.map_or(flag.clone(), |value| format!("{flag}{}{value}", if flag.len() > 2 { "=" } else { "" })))
    };
    std::iter::from_fn(next).collect()
}

/// Changes the folder of included files that such a flag names, if it does.
pub fn map_folder(flag: String, change: impl Fn(&str) -> String) -> String {
    let mut heads = ["-I", "-J", "-isystem=", "-module="].into_iter();
    heads.find_map(|head| Some(format!("{head}{}", change(flag.strip_prefix(head)?)))).unwrap_or(flag)
}

impl Split {
    fn take(mut self, mut root: builder::Command, mut line: impl Iterator<Item = OsString>) -> Self {
        root.build();
        let mut command = &root;
        while let Some(word) = line.next() {
            let text = word.to_str().unwrap_or_default();
            if HELP_TOPICS.contains(&text) {
                self.help_topic = Some(text.into());
            }
            match text {
                "--" => self.words.extend([word].into_iter().chain(&mut line)),
                "-h" | "-help" | "--help" => {
                    self.asks_for_help = true;
                    self.words.push("--help".into());
                }
                text if text.starts_with("--") => {
                    let option = command.get_arguments().find(|option| option.get_long() == Some(&text[2..]));
                    let has_value = option.is_some_and(|option| option.get_action().takes_values());
                    self.words.extend([word].into_iter().chain(has_value.then(|| line.next()).flatten()));
                }
                text if text.starts_with('-') && COMPILING_COMMANDS.contains(&command.get_name()) => {
                    let value = Options::takes_value(text).then(|| line.next()).flatten();
                    self.flags.push(text.into());
                    self.flags.extend(value.map(|value| value.to_string_lossy().into_owned()));
                }
                text => {
                    command = command.find_subcommand(text).unwrap_or(command);
                    self.words.push(word);
                }
            }
        }
        self
    }

    /// The command, if the line is `-help -Mcuda` or its like. Of its other words only the server counts.
    pub fn flag_help(&self) -> Option<Cli> {
        let flag = self.help_topic.clone().filter(|_| self.asks_for_help)?;
        let others = self.words.iter().filter(|&word| word != "--help" && !HELP_TOPICS.iter().any(|it| word == it));
        let matches = Cli::command().ignore_errors(true).try_get_matches_from(others).ok()?;
        Some(Cli {
            server: ServerArgs {
                server: matches.get_one("server").cloned(),
                local: matches.get_one("local") == Some(&true),
                token_file: matches.get_one("token_file").cloned(),
                ca_cert: matches.get_one("ca_cert").cloned(),
                of_project: None,
            },
            site: None,
            command: Command::FlagHelp { flag },
        })
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn parts(line: &str) -> (String, String) {
        let Split { words, flags, .. } = split(line.split(' ').map(OsString::from).collect());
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
