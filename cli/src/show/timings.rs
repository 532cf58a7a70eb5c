//! The tables of `--time`.

use std::io::{self, Write};

use cufo_proto::v1::{JobResult, LaunchSite, Location, TransferSite};
use itertools::Itertools;

use super::{device, duration, plain, table, words};

pub fn timings(result: &JobResult) {
    write(result, &mut io::stderr().lock()).ok();
}

fn write(result: &JobResult, to: &mut impl Write) -> io::Result<()> {
    let stages = result.stages.iter().map(|time| [words(time.stage().as_str_name(), "STAGE_"), duration(time.seconds)]);
    section(to, ["stage", "time"], stages)?;
    let (Some(ran_on), Some(timings)) = (&result.device, &result.timings) else { return Ok(()) };
    let caveat = if ran_on.emulated { "; they say nothing about a GPU" } else { "" };
    writeln!(to, "\ntimes on {}{caveat}", plain(&device(ran_on)))?;
    let launchers = timings.launch_sites.iter().map(|it| (it.thread, it.device));
    let callers =
        launchers.chain(timings.transfer_sites.iter().map(|it| (it.thread, it.device))).sorted().dedup().collect_vec();
    for &(thread, device) in &callers {
        if callers != [(0, 0)] {
            writeln!(to, "\nthread {thread} on device {device}")?;
        }
        let heads = ["kernel", "launched at", "launches", "grid", "block", "total", "average", "min", "max"];
        let launches = timings.launch_sites.iter().filter(|it| (it.thread, it.device) == (thread, device));
        section(to, heads, launches.map(launch_row).collect_vec().into_iter())?;
        let transfers = timings.transfer_sites.iter().filter(|it| (it.thread, it.device) == (thread, device));
        section(
            to,
            ["transfer", "at", "copies", "bytes", "total", "GB/s"],
            transfers.map(transfer_row).collect_vec().into_iter(),
        )?;
    }
    Ok(())
}

fn section<const N: usize>(
    to: &mut impl Write,
    heads: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> io::Result<()> {
    if rows.len() == 0 {
        return Ok(());
    }
    writeln!(to)?;
    table(to, [heads.map(String::from)].into_iter().chain(rows))
}

fn place(location: &Option<Location>) -> String {
    location.as_ref().map(|at| format!("{}:{}", at.file, at.line)).unwrap_or_default()
}

fn launch_row(site: &LaunchSite) -> [String; 9] {
    let time = |seconds| if site.timed_launches == 0 { "-".into() } else { duration(seconds) };
    let general = match site.general_launches {
        0 => String::new(),
        count => format!(" ({count} in general form)"),
    };
    [
        site.kernel.clone(),
        place(&site.location),
        format!("{}{general}", site.launches),
        site.grid.iter().join("x"),
        site.block.iter().join("x"),
        time(site.total_seconds),
        time(site.total_seconds / site.timed_launches as f64),
        time(site.min_seconds),
        time(site.max_seconds),
    ]
}

fn transfer_row(site: &TransferSite) -> [String; 6] {
    let rate = site.bytes as f64 / site.total_seconds / 1e9;
    [
        words(site.direction().as_str_name(), "DIRECTION_"),
        place(&site.location),
        site.transfers.to_string(),
        site.bytes.to_string(),
        duration(site.total_seconds),
        if rate.is_finite() { format!("{rate:.2}") } else { "-".into() },
    ]
}
