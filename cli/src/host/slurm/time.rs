//! Slurm's ways to write a length of time.

use std::time::Duration;

use itertools::Itertools;

/// `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`.
pub fn parse(text: &str) -> Option<Duration> {
    let number = |text: &str| text.parse::<u32>().ok().map(u64::from);
    let (days, rest) = text.split_once('-').map_or((None, text), |(days, rest)| (Some(days), rest));
    let parts: Vec<_> = rest.split(':').map(number).collect::<Option<_>>()?;
    let units: &[u64] = if days.is_some() || parts.len() > 2 { &[3600, 60, 1] } else { &[60, 1] };
    let seconds: u64 = parts.iter().zip(units).map(|(part, unit)| part * unit).sum();
    (parts.len() <= 3).then_some(Duration::from_secs(days.map_or(Some(0), number)? * 86_400 + seconds))
}

/// In Slurm's way or with units, and rounded up to minutes as Slurm does.
pub fn wall(text: &str) -> Result<Duration, &'static str> {
    let time = parse(text).or_else(|| humantime::parse_duration(text).ok());
    let minutes = time.map(|time| time.as_secs().div_ceil(60)).filter(|minutes| (1..=366 * 1440).contains(minutes));
    minutes.map(Duration::from_mins).ok_or("it must be a time such as 4h or 04:00:00, of at most a year")
}

/// The two of a job's `%l %L`, or nothing if it has no limit.
pub fn limit_and_left(text: &str) -> Result<Option<(Duration, Duration)>, String> {
    match text.split_whitespace().collect_tuple() {
        Some(("UNLIMITED", _)) => Ok(None),
        pair => match pair.and_then(|(limit, left)| parse(limit).zip(parse(left))) {
            None => Err(format!("squeue gives the job's time limit and what is left of it as {:?}", text.trim())),
            both => Ok(both),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_sbatchs_manual_is_read() {
        let seconds = ["90", "2:05", "1:02:03", "2-3", "2-3:04", "2-03:04:05"].map(|it| parse(it).unwrap().as_secs());
        assert_eq!(seconds, [5400, 125, 3723, 183_600, 183_840, 183_845]);
        assert_eq!(["", "1:2:3:4", "-5", "1-", "x-1", "1.5", "INVALID"].map(parse), [None; 7]);
        assert_eq!(["4h", "4:00:00", "239:01"].map(wall), [Ok(Duration::from_hours(4)); 3]);
        assert!(["0", "0s", "400-0", "soon"].map(wall).iter().all(Result::is_err));
        assert_eq!(limit_and_left("UNLIMITED UNLIMITED\n"), Ok(None));
        assert!(limit_and_left("5:00 INVALID\n").is_err() && limit_and_left("").is_err());
    }
}
