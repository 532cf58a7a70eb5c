//! Everything that a person reads. Only a program's own output reaches the terminal as it came.

mod comparison;
mod console;
mod diagnostic;
mod progress;
mod resources;
mod status_line;
mod timings;

use std::io::{self, Write};

pub use comparison::comparison;
pub use console::{Console, Detail};
use cufo_proto::{
    ABORTED_STATUS,
    v1::{Device, JobResult},
};
pub use diagnostic::{diagnostic, diagnostic_text};
use itertools::Itertools;
pub use progress::Progress;
use prost_types::Timestamp;
pub use resources::resources;
pub use status_line::StatusLine;
use tabwriter::TabWriter;
pub use timings::{timings, write as write_timings};

/// What a shell reports for a command whose reader has gone: 128 + SIGPIPE.
pub const BROKEN_PIPE_STATUS: u8 = 141;

/// Text that cannot steer a terminal, with as many characters as before. It may have tabs and several lines.
pub fn plain_lines(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() && !matches!(c, '\n' | '\t') { char::REPLACEMENT_CHARACTER } else { c })
        .collect()
}

/// The same for a name, which stays on one line and in one column.
pub fn plain(text: &str) -> String {
    plain_lines(text).replace(['\n', '\t'], " ")
}

/// A message of cufo's own, on standard error.
pub fn say(message: &str) {
    writeln!(io::stderr(), "cufo: {}", plain_lines(message)).ok();
}

/// Says why a command failed, and gives its exit status.
pub fn failure(error: &anyhow::Error) -> u8 {
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return BROKEN_PIPE_STATUS;
    }
    say(&format!("{error:#}"));
    ABORTED_STATUS
}

/// Says which files are left out and what ended a job if nothing has yet, and gives the exit status.
pub fn ending(result: &JobResult) -> u8 {
    result.output_warnings.iter().for_each(|warning| say(warning));
    if !result.message.is_empty() {
        say(&result.message);
    }
    u8::try_from(result.exit_status).unwrap_or(ABORTED_STATUS)
}

/// Writes rows in aligned columns.
pub fn table<Row>(to: impl Write, rows: impl IntoIterator<Item = Row>) -> io::Result<()>
where
    Row: IntoIterator<Item: AsRef<str>>,
{
    let mut to = TabWriter::new(to);
    for row in rows {
        writeln!(to, "{}", row.into_iter().map(|cell| plain(cell.as_ref())).join("\t").trim_end())?;
    }
    to.flush()
}

pub fn device(device: &Device) -> String {
    let emulated = if device.emulated { ", emulated" } else { "" };
    format!("{} (sm_{}, {:.0} GiB{emulated})", device.name, device.sm, device.memory_bytes as f64 / f64::from(1 << 30))
}

/// To the second, in UTC.
pub fn time(timestamp: Option<Timestamp>) -> String {
    timestamp.map(|timestamp| Timestamp { nanos: 0, ..timestamp }.to_string()).unwrap_or_default()
}

/// A time in the unit that suits it.
pub fn duration(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{:.1} µs", seconds * 1e6),
        ..1.0 => format!("{:.2} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}

/// The name of an enum's value without its prefix, for people: `OUTCOME_TIMED_OUT` is "timed out".
pub fn words(constant: &str, prefix: &str) -> String {
    constant.trim_start_matches(prefix).to_lowercase().replace('_', " ")
}
