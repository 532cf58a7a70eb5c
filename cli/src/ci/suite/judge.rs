//! Whether a test's job did what the test expects.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
};

use anyhow::{Context, Result};
use cufo_compiler::Code;
use cufo_proto::v1::{JobResult, JobSpec, Outcome, file::Body};
use itertools::Itertools;
use regex::bytes::{Regex, RegexBuilder};

use super::{
    case::{Case, Exit},
    find::Test,
    transcript::Streams,
};
use crate::{
    ci::args::TestArgs,
    comparison::{
        lines::{self, Leeway},
        outputs::Agreement,
    },
    platform::portable,
    show,
};

/// In a source, on a line that a message must name.
const MARK: &str = "<-- here";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// All that can be wrong with it is found before the job is sent.
pub struct Expectation {
    exit: Exit,
    messages: Vec<Regex>,
    has_times: bool,
    leeway: Leeway,
}

impl Expectation {
    pub fn new(case: &Case, args: &TestArgs) -> Result<Self> {
        let message = |pattern: &String| RegexBuilder::new(pattern).case_insensitive(true).build();
        let blank_line = Regex::new(r"^\s*$");
        let ignored = case.ignore.iter().map(|pattern| Regex::new(pattern)).chain([blank_line]);
        Ok(Self {
            exit: case.exit.unwrap_or(Exit::Status(0)),
            messages: case.stderr.iter().map(message).try_collect().context("in `stderr`")?,
            has_times: case.wants_times(),
            leeway: Leeway {
                relative: case.tolerance.unwrap_or(args.leeway.tolerance),
                absolute: case.abs_tolerance.unwrap_or(args.leeway.abs_tolerance),
                ignored: ignored
                    .chain(args.leeway.ignore.iter().cloned().map(Ok))
                    .try_collect()
                    .context("in `ignore`")?,
            },
        })
    }

    pub fn add_marked_lines(&mut self, spec: &JobSpec) -> Result<()> {
        for source in &spec.sources {
            let Some(Body::Contents(contents)) = &source.body else { continue };
            let name = regex::escape(source.name.rsplit(['/', '\\']).next().unwrap_or_default());
            let is_marked = |line: &str| line.split_once(MARK).is_some_and(|(code, _)| code.trim_end().ends_with('!'));
            for index in String::from_utf8_lossy(contents).lines().positions(is_marked) {
                self.messages.push(Regex::new(&format!(r"{name}:{}\b", index + 1))?);
            }
        }
        Ok(())
    }

    /// Such a test's diagnostics are no news while it passes.
    pub fn expects_trouble(&self) -> bool {
        !matches!(self.exit, Exit::Status(0)) || !self.messages.is_empty()
    }

    /// The first thing that is not as expected.
    pub fn fault(&self, test: &Test, result: &JobResult, streams: &mut Streams) -> Result<Option<String>> {
        if let Some(fault) = self.wrong_ending(result) {
            return Ok(Some(fault));
        }
        if let Some(fault) = self.wrong_output(test, streams)? {
            return Ok(Some(fault));
        }
        if self.messages.is_empty() {
            return Ok(None);
        }
        let mut said = (streams.error()? + "\n" + &messages(result)).into_bytes();
        if self.has_times {
            show::write_timings(result, &mut said)?;
        }
        // Files are named from the current folder, which a pattern cannot know.
        let folder = portable(&test.folder().join("").to_string_lossy());
        let from_folder = String::from_utf8_lossy(&said).replace(&folder, "").into_bytes();
        let missing = self.messages.iter().find(|pattern| !pattern.is_match(&said) && !pattern.is_match(&from_folder));
        Ok(missing.map(|pattern| format!("no message matches /{pattern}/")))
    }

    fn wrong_ending(&self, result: &JobResult) -> Option<String> {
        if result.diagnostics.iter().any(|diagnostic| diagnostic.code == Code::Internal.as_str()) {
            return Some("it met a bug in cufo".into());
        }
        let wanted = match self.exit {
            Exit::Status(status) if i32::from(status) == result.exit_status => return None,
            Exit::Any(_) if matches!(result.outcome(), Outcome::ProgramFailed | Outcome::Signaled) => return None,
            Exit::Status(0) => String::new(),
            Exit::Status(status) => format!(", and should exit with {status}"),
            Exit::Any(_) => ", and should fail at run time".into(),
        };
        Some(match result.outcome() {
            Outcome::CompileError => format!("it did not compile{wanted}"),
            _ if result.message.is_empty() => format!("it exited with {}{wanted}", result.exit_status),
            _ => format!("{}{wanted}", result.message),
        })
    }

    fn wrong_output(&self, test: &Test, streams: &mut Streams) -> Result<Option<String>> {
        let path = test.expected();
        let agreement = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => return Ok(None),
            file => file.and_then(|file| {
                let mut expected = BufReader::new(file);
                if expected.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
                    expected.consume(BYTE_ORDER_MARK.len());
                }
                lines::compare("standard output", expected, streams.output()?, &self.leeway)
            }),
        };
        let agreement = agreement.with_context(|| format!("cannot read {}", path.display()))?;
        let Agreement::Different(at) = agreement else { return Ok(None) };
        Ok(Some(format!("{} is not as expected\nexpected: {}\n   found: {}", at.place, at.expected, at.found)))
    }
}

/// What `cufo run` would add to the program's standard error.
pub fn messages(result: &JobResult) -> String {
    let diagnostics = result.diagnostics.iter().map(show::diagnostic_text);
    diagnostics.chain(Some(result.message.clone()).filter(|message| !message.is_empty())).join("\n")
}
