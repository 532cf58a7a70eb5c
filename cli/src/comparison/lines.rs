//! Compares two texts line by line, and the reals in them by value.

use std::{
    io::{self, BufRead},
    sync::LazyLock,
};

use itertools::{EitherOrBoth, Itertools};
use regex::bytes::Regex;

use super::outputs::{Agreement, Gap, Mismatch};

/// How many bytes of a line are quoted, and how many of them come before the difference.
const QUOTED_BYTES: usize = 100;
const LEADING_BYTES: usize = 60;

/// A number, a word or any other byte but a blank. Fortran writes an exponent of three digits without its letter.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)[-+]?(?:\d+\.?\d*|\.\d+)(?:[dDeE][-+]?\d+|[-+]\d{3}(?:\s|$))?|[a-zA-Z]+|\S").expect("it is valid")
});

/// How far two outputs may differ and still be equal.
pub struct Leeway {
    pub relative: f64,
    pub absolute: f64,
    pub ignored: Vec<Regex>,
}

/// `place` is what the texts are called.
pub fn compare(place: &str, expected: impl BufRead, found: impl BufRead, leeway: &Leeway) -> io::Result<Agreement> {
    let mut largest: Option<Gap> = None;
    for pair in counted_lines(expected, leeway).zip_longest(counted_lines(found, leeway)) {
        let (expected, found) = pair.left_and_right();
        let (expected, found) = (expected.transpose()?, found.transpose()?);
        let line = found.as_ref().or(expected.as_ref()).map_or(0, |&(number, _)| number);
        let outcome = match (&expected, &found) {
            (Some((_, expected)), Some((_, found))) if expected == found => continue,
            (Some((_, expected)), Some((_, found))) => largest_gap(expected, found, leeway),
            _ => Err([0, 0]),
        };
        let place = || format!("{place}, line {line}");
        match outcome {
            Ok((relative, absolute)) if relative > largest.as_ref().map_or(0.0, |gap| gap.relative) => {
                largest = Some(Gap { place: place(), relative, absolute });
            }
            Ok(_) => {}
            Err(offsets) => {
                let show = |line: Option<(_, Vec<u8>)>, at| line.map_or("(no such line)".into(), |it| quote(&it.1, at));
                let (expected, found) = (show(expected, offsets[0]), show(found, offsets[1]));
                return Ok(Agreement::Different(Mismatch { place: place(), expected, found }));
            }
        }
    }
    Ok(Agreement::Equal { largest })
}

/// The lines that are not ignored, with their numbers.
fn counted_lines(text: impl BufRead, leeway: &Leeway) -> impl Iterator<Item = io::Result<(u64, Vec<u8>)>> {
    let numbered = (1..).zip(text.split(b'\n')).map(|(number, line)| line.map(|line| (number, line)));
    numbered.filter_ok(|(_, line)| !leeway.ignored.iter().any(|pattern| pattern.is_match(line)))
}

/// The largest relative difference of two reals with their absolute one, or else where in each line the two part.
fn largest_gap(expected: &[u8], found: &[u8], leeway: &Leeway) -> Result<(f64, f64), [usize; 2]> {
    let mut largest = (0.0, 0.0);
    for pair in TOKEN.find_iter(expected).zip_longest(TOKEN.find_iter(found)) {
        let (one, other) = match pair {
            EitherOrBoth::Both(one, other) => (one, other),
            EitherOrBoth::Left(one) => return Err([one.start(), found.len()]),
            EitherOrBoth::Right(other) => return Err([expected.len(), other.start()]),
        };
        let offsets = [one.start(), other.start()];
        let (one, other) = (one.as_bytes().trim_ascii_end(), other.as_bytes().trim_ascii_end());
        if one == other {
            continue;
        }
        let (one, other) = real(one).zip(real(other)).ok_or(offsets)?;
        let absolute = (one - other).abs();
        let relative = if absolute == 0.0 { 0.0 } else { absolute / one.abs().max(other.abs()) };
        if relative > leeway.relative && absolute > leeway.absolute {
            return Err(offsets);
        }
        if relative > largest.0 {
            largest = (relative, absolute);
        }
    }
    Ok(largest)
}

/// The value of a token that is a real and not an integer.
fn real(token: &[u8]) -> Option<f64> {
    let mut text = str::from_utf8(token).ok()?.replace(['d', 'D', 'E'], "e");
    if !text.contains(['.', 'e']) {
        return None;
    }
    if let Some(sign) = text.rfind(['-', '+']).filter(|&at| at > 0 && !text.contains('e')) {
        text.insert(sign, 'e');
    }
    text.parse().ok().filter(|value: &f64| value.is_finite())
}

/// The part of a line around this offset.
fn quote(line: &[u8], at: usize) -> String {
    let start = if line.len() <= QUOTED_BYTES { 0 } else { at.saturating_sub(LEADING_BYTES) };
    let end = line.len().min(start + QUOTED_BYTES);
    let cut = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", cut(start > 0), String::from_utf8_lossy(&line[start..end]), cut(end < line.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(expected: &str, found: &str) -> String {
        let leeway = Leeway { relative: 1e-3, absolute: 1e-200, ignored: vec![Regex::new("^time").unwrap()] };
        match compare("t", expected.as_bytes(), found.as_bytes(), &leeway).unwrap() {
            Agreement::Equal { largest: Some(gap) } => format!("{:.0e} at {}", gap.relative, gap.place),
            Agreement::Different(it) => format!("{}: {} | {}", it.place, it.expected, it.found),
            _ => "equal".into(),
        }
    }

    #[test]
    fn reals_are_compared_by_value_in_all_of_fortrans_forms() {
        assert_eq!(verdict("x=1.0000\n(2.0D+00,.5)\n3.0", "x=1.0001\n(2.001E0,0.5)\n3.0003"), "5e-4 at t, line 2");
        assert_eq!(verdict(" 0.10000-100 a", " 0.10001-100 a"), "1e-4 at t, line 1");
        assert_eq!(verdict("1.0000-100.00", "1.0000-100.01"), "1e-4 at t, line 1");
        assert_eq!(verdict("a  0.0", "a -0.0"), "equal");
        assert_eq!(verdict("0.0", "1.0E-201"), "1e0 at t, line 1");
        assert_eq!(verdict("1.000", "1.002"), "t, line 1: 1.000 | 1.002");
    }

    #[test]
    fn nothing_else_gets_any_leeway() {
        for (expected, found) in
            [("1000000", "1000001"), ("1", "1.0"), ("1.0", "NaN"), ("1e998", "1e999"), ("1 2", "12"), ("a b", "ab")]
        {
            assert_eq!(verdict(expected, found), format!("t, line 1: {expected} | {found}"));
        }
        assert_eq!(verdict("a\nb\n", "a\n"), "t, line 2: b | (no such line)");
    }

    #[test]
    fn ignored_lines_keep_their_numbers() {
        assert_eq!(verdict("time 1\na", "time 2\ntime 3\na"), "equal");
        assert_eq!(verdict("time 1\na", "time 2\nb"), "t, line 2: a | b");
    }

    #[test]
    fn a_long_line_is_quoted_where_it_differs() {
        let [expected, found] = ["7", "8"].map(|digit| format!("{0}{digit} {0}", "1 ".repeat(500)));
        let quoted = verdict(&expected, &found);
        assert!(quoted.len() < 250 && quoted.contains("1 7 1") && quoted.contains("1 8 1"), "{quoted}");
    }
}
