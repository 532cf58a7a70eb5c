//! `completions` and `man`, both from the definitions of the options.

use std::io::{self, Write};

use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::args::Cli;

pub fn completions(shell: Shell) -> Result<u8> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "cufo", &mut script);
    io::stdout().write_all(&script)?;
    Ok(0)
}

/// One page, with a section for each command.
pub fn man() -> Result<u8> {
    let (root, mut page) = (Cli::command().disable_help_subcommand(true), Vec::new());
    let man = Man::new(root.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    root.get_subcommands().try_for_each(|command| section("cufo", command, &mut page))?;
    io::stdout().write_all(&page)?;
    Ok(0)
}

/// The command is not yet built, and so lacks the global options, which the page gives once.
fn section(parent: &str, command: &Command, page: &mut Vec<u8>) -> Result<()> {
    if command.is_hide_set() {
        return Ok(());
    }
    let (name, mut text) = (format!("{parent} {}", command.get_name()), Vec::new());
    let man = Man::new(command.clone().bin_name(&name).disable_help_flag(true).disable_help_subcommand(true));
    man.render_synopsis_section(&mut text)?;
    man.render_description_section(&mut text)?;
    man.render_options_section(&mut text)?;
    if command.get_after_help().is_some() {
        man.render_extra_section(&mut text)?;
    }
    writeln!(page, ".SH \"{}\"", name.to_uppercase())?;
    for line in String::from_utf8(text)?.lines() {
        writeln!(page, "{}", if line.starts_with(".SH ") { ".PP" } else { line })?;
    }
    command.get_subcommands().try_for_each(|inner| section(&name, inner, page))
}
