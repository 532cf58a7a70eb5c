//! `-Xsource=NAME:FLAG`, which gives one source a flag of its own, as a Makefile's rule for it does.

use std::borrow::Cow;

use super::{FlagError, Options, names::lists};

pub(super) const PREFIX: &str = "-Xsource=";

const READING: &str = "-Mpreprocess -cpp -Mfree -Mfreeform -Mnofixed -Mfixed -Mnofree -Mnofreeform -Mextend -Mdlines \
    -Mnodlines -Mbackslash -Mstandard -Mnobackslash -nocuda -noacc -nomp -Mnoopenmp";
const READING_WITH_VALUE: &[&str] = &["-D", "-U", "-I", "-J", "-isystem=", "-module="];

impl Options {
    /// Whether a flag, with any value in the same word, only says how a source is read. No other can be one source's own.
    pub fn is_for_reading(flag: &str) -> bool {
        lists(READING, flag) || READING_WITH_VALUE.iter().any(|head| flag.starts_with(head) && flag != *head)
    }

    pub fn flag_for(source: &str, flag: &str) -> String {
        format!("{PREFIX}{source}:{flag}")
    }

    pub(super) fn apply_own(&mut self, word: &str) -> Result<(), FlagError> {
        let rest = &word[PREFIX.len()..];
        let mut parts = rest.match_indices(":-").map(|(at, _)| (&rest[..at], &rest[at + 1..]));
        let (source, flag) =
            parts.find(|(_, flag)| Self::is_for_reading(flag)).ok_or_else(|| FlagError::BadOwn(word.into()))?;
        Self::default().apply(flag)?;
        self.own_flags.entry(source.into()).or_default().push(flag.into());
        Ok(())
    }

    /// Those with which this source is read.
    pub(crate) fn of(&self, source: &str) -> Cow<'_, Self> {
        let Some(flags) = self.own_flags.get(source) else { return Cow::Borrowed(self) };
        let mut own = self.clone();
        flags.iter().for_each(|flag| own.apply(flag).expect("it was tried when it was given"));
        // Its own folders are searched first.
        own.include_dirs.rotate_left(self.include_dirs.len());
        Cow::Owned(own)
    }
}
