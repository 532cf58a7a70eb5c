//! Broken and outsized input ends in a diagnostic, never in a panic or a hang.

use std::fs;
use std::path::Path;

use cufo_compiler::{Options, translate};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use crate::{compile, file, refused};

fn programs(folder: &Path, found: &mut Vec<String>) {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    for path in paths {
        if path.is_dir() {
            programs(&path, found);
        } else if path.extension().is_some_and(|suffix| suffix.eq_ignore_ascii_case("cuf") || suffix == "f90") {
            found.push(String::from_utf8_lossy(&fs::read(path).unwrap()).into());
        }
    }
}

/// Words, numbers and single other characters.
fn tokens(text: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let starts =
        text.char_indices().filter(|&(at, c)| !(is_word(c) && text[..at].ends_with(is_word))).map(|(at, _)| at);
    starts.chain([text.len()]).collect::<Vec<_>>().windows(2).map(|pair| &text[pair[0]..pair[1]]).collect()
}

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make it a longer search.
#[test]
fn damaged_programs_are_translated_or_refused() {
    let mut corpus = Vec::new();
    programs(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/cases"), &mut corpus);
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    let damage = prop::collection::vec((0..4, any::<Index>(), any::<Index>()), 1..4);
    proptest!(config, |(program in any::<Index>(), damage in damage, suffix in prop::sample::select(&["cuf", "CUF", "CUF", "F"]))| {
        let mut words = tokens(program.get::<String>(&corpus));
        // Swapping names and numbers mostly keeps the syntax whole, and so reaches the later phases.
        let named: Vec<_> = (0..words.len()).filter(|&at| words[at].starts_with(char::is_alphanumeric)).collect();
        for (kind, place, other) in damage {
            match kind {
                0 => *place.get_mut(&mut words) = "",
                1 => *place.get_mut(&mut words) = *other.get(&words),
                _ => words[*place.get(&named)] = words[*other.get(&named)],
            }
        }
        let text = words.concat();
        let outcome = std::panic::catch_unwind(|| compile(&[file(&format!("damaged.{suffix}"), &text)], &[], "-acc -mp -stdpar -gpu=nomanaged -Minfo"));
        prop_assert!(outcome.is_ok_and(|outcome| outcome.translation.is_some() || !outcome.diagnostics.is_empty()), "{text}");
    });
}

#[test]
fn outsized_input_is_refused_with_the_limit() {
    let doubling = (0..30).map(|level| format!("#define M{level} M{0} M{0}\n", level + 1)).collect::<String>();
    let chained = (0..200).map(|level| format!("#define M{level} M{}\n", level + 1)).collect::<String>();
    let cases = [
        (format!("#define F(a) a\na = F({}", "1 + &\n".repeat(300)), "no closing parenthesis"),
        (format!("a = {}1{}\nend", "(".repeat(5000), ")".repeat(5000)), "nested more than 200"),
        (format!("a = {}1\nend", "-".repeat(5000)), "nested more than 200"),
        (format!("a = 1{}\nend", " + a".repeat(6000)), "more than 5000 operations"),
        (format!("{}{}end", "do\n".repeat(300), "end do\n".repeat(300)), "nested more than 200"),
        (format!("#if {}1\n#endif\nend", "!".repeat(5000)), "nested more than 200"),
        (format!("{doubling}a = M0\nend"), "more than 1048576 bytes"),
        (format!("{chained}a = M0\nend"), "nested more than 100"),
        ("#include \"a.CUF\"\n#include \"a.CUF\"\nend".into(), "nested more than 64"),
    ];
    for (text, limit) in cases {
        let (_, message) = refused(compile(&[file("a.CUF", &text)], &[], ""));
        assert!(message.contains(limit), "{message}");
    }
}

#[test]
fn the_longest_expression_that_is_allowed_gets_through_every_phase() {
    let text = format!(
        "attributes(global) subroutine k(i)\ni = 1{}\nend\nj = 1{}\nend",
        " - i + 1".repeat(2450),
        " * j".repeat(4900)
    );
    let cuda = crate::accepted(compile(&[file("a.cuf", text)], &[], "")).cuda.text;
    assert_eq!(cuda.matches(" - i + 1").count(), 2450);
}

#[test]
fn lines_and_statements_may_be_very_long() {
    let one_line = format!("{}end", r"print *, 'a\n'; ".repeat(5000));
    let continued = format!("      data a /0\n{}     & /\n      end", "     &, 1 0\n".repeat(5000));
    for (name, text, repeated) in [("a.f90", one_line, "print"), ("a.f", continued, ", 10")] {
        let host = crate::accepted(compile(&[file(name, text)], &[], "")).host.remove(0).text;
        assert_eq!(host.matches(repeated).count(), 5000, "{name}");
    }
}

/// Short runs of the characters that mean most to the reader, which whole programs seldom put side by side.
#[test]
fn any_jumble_of_marks_is_read_or_refused() {
    let marks = "\n|\n     &|\n      |\n\t1|\n1 format(|\n#define A(x) |\n#if |!$cuf |!@cuf |A(|x|do|2H|9h|'|\"|\\|&|!|;|/*|*/|##|#|(|)|,|=| |é|\r";
    let pieces: Vec<_> = marks.split('|').map(str::as_bytes).chain([&b"\xe9"[..]]).collect();
    let config = Config { failure_persistence: None, rng_seed: RngSeed::Fixed(1), cases: 5000, ..Config::default() };
    let jumbles = prop::collection::vec(prop::sample::select(pieces), 1..24);
    proptest!(config, |(jumble in jumbles, name in prop::sample::select(&["a.F", "a.F90"]))| {
        // The last line stops the later phases, which keeps each case quick.
        let outcome = translate(&[file(name, [&jumble.concat()[..], b"\n\n*/\n#error end"].concat())], &[], &Options::default());
        prop_assert!(outcome.translation.is_none() && !outcome.diagnostics.is_empty());
    });
}
