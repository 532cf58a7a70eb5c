//! The tables of `--time`.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use cufo_proto::v1::{JobResult, LaunchSite, Location, Timings, TransferSite};
use itertools::Itertools;

use super::{device, duration, plain, table, words};

const LAUNCH_HEADS: [&str; 11] =
    ["kernel", "launched at", "launches", "grid", "block", "total", "average", "min", "max", "shared", "occupancy"];
const TRANSFER_HEADS: [&str; 6] = ["transfer", "at", "copies", "bytes", "total", "GB/s"];
const NOTHING: &str = "-";
const ESTIMATED: &str = "~";

/// What one thread did on one device in one procedure.
#[derive(Default)]
struct Group<'a> {
    launches: Vec<&'a LaunchSite>,
    transfers: Vec<&'a TransferSite>,
}

pub fn timings(result: &JobResult) {
    write(result, &mut io::stderr().lock()).ok();
}

pub fn write(result: &JobResult, to: &mut impl Write) -> io::Result<()> {
    let stages = result.stages.iter().map(|time| [words(time.stage().as_str_name(), "STAGE_"), duration(time.seconds)]);
    section(to, ["stage", "time"], stages.collect())?;
    if let Some(parts) = cached(result) {
        writeln!(to, "from the cache: {parts}")?;
    }
    let (Some(ran_on), Some(timings)) = (&result.device, &result.timings) else { return Ok(()) };
    let caveat = if ran_on.emulated { "; they say nothing about a GPU" } else { "" };
    writeln!(to, "\ntimes on {}{caveat}", plain(&device(ran_on)))?;
    let groups = groups(timings);
    let has_others = groups.keys().any(|&(device, thread, ..)| (device, thread) != (0, 0));
    for ((device, thread, file, procedure), group) in groups {
        let place = match (file, procedure) {
            ("", call) => format!("{call}, at lines that are not known"),
            (file, "") => format!("the main program ({file})"),
            (file, procedure) => format!("{procedure} ({file})"),
        };
        let caller = if has_others { format!(", thread {thread} on device {device}") } else { String::new() };
        writeln!(to, "\nin {}{caller}", plain(&place))?;
        let launches = group.launches.into_iter().sorted_by_key(|site| line(&site.location));
        section(to, LAUNCH_HEADS, launches.map(launch_row).collect())?;
        let transfers = group.transfers.into_iter().sorted_by_key(|site| line(&site.location));
        section(to, TRANSFER_HEADS, transfers.map(transfer_row).collect())?;
    }
    if timings.launch_sites.iter().any(|site| site.estimated_launches > 0) {
        writeln!(to, "\n{ESTIMATED} estimated from a sample of the launches; --timeline times every one")?;
    }
    Ok(())
}

fn cached(result: &JobResult) -> Option<String> {
    if result.build_cache.is_some_and(|used| used.hits > 0) {
        return Some("the whole build".into());
    }
    let parts = [(result.host_cache, "host files"), (result.device_cache, "builds of the device code")];
    let found = parts.into_iter().filter_map(|(used, what)| used.filter(|used| used.hits > 0).zip(Some(what)));
    let text = found.map(|(used, what)| format!("{} of {} {what}", used.hits, used.hits + used.misses)).join(", ");
    (!text.is_empty()).then_some(text)
}

/// By device, thread, file and procedure.
fn groups(timings: &Timings) -> BTreeMap<(u32, u32, &str, &str), Group<'_>> {
    fn file(location: &Option<Location>) -> &str {
        location.as_ref().map_or("", |at| &at.file)
    }
    let mut groups = BTreeMap::<_, Group>::new();
    for it in &timings.launch_sites {
        groups.entry((it.device, it.thread, file(&it.location), &*it.procedure)).or_default().launches.push(it);
    }
    for it in &timings.transfer_sites {
        groups.entry((it.device, it.thread, file(&it.location), &*it.procedure)).or_default().transfers.push(it);
    }
    groups
}

/// A column that is empty in every row is left out.
fn section<const N: usize>(to: &mut impl Write, heads: [&str; N], rows: Vec<[String; N]>) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let used = (0..N).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect_vec();
    let cell = |text: &String| if text.is_empty() { NOTHING.into() } else { text.clone() };
    let all = [heads.map(String::from)].into_iter().chain(rows);
    writeln!(to)?;
    table(to, all.map(|row| used.iter().map(|&column| cell(&row[column])).collect_vec()))
}

fn line(location: &Option<Location>) -> Option<u32> {
    location.as_ref().map(|at| at.line)
}

fn place(location: &Option<Location>) -> String {
    location.as_ref().map(|at| format!("{}:{}", at.file, at.line)).unwrap_or_default()
}

fn launch_row(site: &LaunchSite) -> [String; 11] {
    let time = |seconds| if site.timed_launches == 0 { NOTHING.into() } else { duration(seconds) };
    let mark = if site.estimated_launches > 0 { ESTIMATED } else { "" };
    let covered = site.timed_launches.saturating_add(site.estimated_launches);
    let notes = [
        (site.general_launches > 0).then(|| format!(" ({} in general form)", site.general_launches)),
        (1..site.launches).contains(&site.timed_launches).then(|| format!(" ({} timed)", site.timed_launches)),
    ];
    let occupancy = site.occupancy.map(|occupancy| {
        let limit = words(occupancy.limit().as_str_name(), "OCCUPANCY_LIMIT_");
        let reason = if occupancy.fraction < 1.0 { format!(", by {limit}") } else { String::new() };
        format!("{:.0}%{reason}", 100.0 * occupancy.fraction)
    });
    [
        site.kernel.clone(),
        place(&site.location),
        format!("{}{}", site.launches, notes.iter().flatten().join("")),
        site.grid.iter().join("x") + if site.shapes_vary { " (shapes vary)" } else { "" },
        site.block.iter().join("x"),
        format!("{mark}{}", time(site.total_seconds)),
        format!("{mark}{}", time(site.total_seconds / covered as f64)),
        time(site.min_seconds),
        time(site.max_seconds),
        if site.shared_bytes == 0 { String::new() } else { site.shared_bytes.to_string() },
        occupancy.unwrap_or_default(),
    ]
}

fn transfer_row(site: &TransferSite) -> [String; 6] {
    let rate = site.timed_bytes as f64 / site.total_seconds / 1e9;
    let is_partial = (1..site.bytes).contains(&site.timed_bytes);
    [
        words(site.direction().as_str_name(), "DIRECTION_"),
        place(&site.location),
        site.transfers.to_string(),
        if is_partial { format!("{} ({} timed)", site.bytes, site.timed_bytes) } else { site.bytes.to_string() },
        if site.timed_bytes == 0 { NOTHING.into() } else { duration(site.total_seconds) },
        if site.timed_bytes > 0 && rate.is_finite() { format!("{rate:.2}") } else { NOTHING.into() },
    ]
}

#[cfg(test)]
mod tests {
    use cufo_proto::v1::{Direction, Occupancy, OccupancyLimit};

    use super::*;

    #[test]
    fn averages_and_rates_cover_only_what_was_timed() {
        let occupancy = Occupancy { fraction: 0.5, limit: OccupancyLimit::Registers.into(), ..Occupancy::default() };
        let launch = LaunchSite {
            launches: 3,
            timed_launches: 2,
            total_seconds: 4.0,
            occupancy: Some(occupancy),
            ..LaunchSite::default()
        };
        let row = launch_row(&launch);
        assert_eq!([&row[2], &row[6], &row[10]], ["3 (2 timed)", "2.00 s", "50%, by registers"]);
        let row = launch_row(&LaunchSite { launches: 9, estimated_launches: 6, ..launch });
        assert_eq!([&row[2], &row[5], &row[6]], ["9 (2 timed)", "~4.00 s", "~500.00 ms"]);
        let transfer = TransferSite {
            direction: Direction::ToHost.into(),
            bytes: 8_000_000_000,
            timed_bytes: 6_000_000_000,
            total_seconds: 2.0,
            ..TransferSite::default()
        };
        assert_eq!(transfer_row(&transfer)[3..], ["8000000000 (6000000000 timed)", "2.00 s", "3.00"]);
    }
}
