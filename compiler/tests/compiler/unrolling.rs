//! Which `#pragma unroll` each directive and flag gives.

use cufo_compiler::{Options, Severity};

use crate::{compile, file};

const COUNTED: &str = "do i = 1, four * 2\n a(i) = 0\n end do";
const UNCOUNTED: &str = "do i = 1, n\n a(i) = 0\n end do";
const BRANCHING: &str = "do i = 1, n\n if (a(i) > 0) a(i) = 0\n end do";
const NEST: &str = "do j = 1, n\n do i = 1, n\n a(i) = j\n end do\n end do";

/// The pragmas of a kernel with this body, without their first word, and what is said about it.
fn unrolled(body: &str, flags: &str) -> (Vec<String>, Vec<(Severity, String)>) {
    let text = format!(
        "attributes(global) subroutine k(a, n)\ninteger, value :: n\ninteger, parameter :: four = 4\nreal a(*)\n{body}\nend"
    );
    let outcome = compile(&[file("k.cuf", text)], &[], flags);
    let cuda = outcome.translation.unwrap().cuda.text;
    let pragmas = cuda.lines().filter_map(|line| line.trim().strip_prefix("#pragma ")).map(String::from);
    (pragmas.collect(), outcome.diagnostics.into_iter().map(|it| (it.severity, it.message)).collect())
}

#[test]
fn every_spelling_of_the_directive_is_understood() {
    for (directive, flags, pragma) in [
        ("!$pgi unroll", "", "unroll"),
        ("!DIR$ UNROLL", "", "unroll"),
        ("!dir$ unroll(8)", "", "unroll 8"),
        ("!dir$ unroll 8", "", "unroll 8"),
        ("!dec$ unroll = 2 * four", "", "unroll 8"),
        ("!dir$ unroll(0)", "", "unroll 1"),
        ("!dir$ nounroll", "", "unroll 1"),
        ("!pgi$l unroll = n:16", "", "unroll 16"),
        ("!$acc unroll(3)", "", "unroll 3"),
        ("!$acc loop seq unroll(5)", "-acc", "unroll 5"),
        ("!dir$ unroll(2)\n!dir$ ivdep", "-Munroll=n:7", "unroll 2"),
    ] {
        assert_eq!(unrolled(&format!("{directive}\n{UNCOUNTED}"), flags), (vec![pragma.into()], vec![]), "{directive}");
    }
}

#[test]
fn a_directive_reaches_the_next_loop_or_the_whole_routine() {
    assert_eq!(unrolled(&format!("!pgi$l unroll=n:2\n{NEST}"), "").0, ["unroll 2"]);
    assert_eq!(unrolled(&format!("!pgi$r unroll=n:2\n{UNCOUNTED}\n{UNCOUNTED}"), "").0, ["unroll 2"; 2]);
}

#[test]
fn a_short_loop_over_a_table_is_unrolled_unless_the_user_has_a_say() {
    let over = |last: &str, subscript: &str| {
        format!("integer, parameter :: table(40) = 7\ndo i = 1, {last}\n a(i) = table({subscript})\n end do")
    };
    assert_eq!(unrolled(&over("four", "i"), "").0, ["unroll"]);
    assert_eq!(unrolled(&over("four", "i"), "-gpu=nounroll").0, ["unroll 1"]);
    for (last, subscript) in [("40", "i"), ("n", "i"), ("four", "n")] {
        assert!(unrolled(&over(last, subscript), "").0.is_empty(), "{last} {subscript}");
    }
}

#[test]
fn a_directive_that_cannot_be_followed_gets_a_warning() {
    for (body, said) in [
        (format!("!dir$ unroll(n)\n{UNCOUNTED}"), "must be a constant"),
        (format!("!dir$ unroll(4\n{UNCOUNTED}"), "expected `)`"),
        (format!("{UNCOUNTED}\n!dir$ unroll"), "none comes next"),
        ("!dir$ unroll(2)\ndo while (n > 0)\nn = n - 1\nend do".into(), "for a counted `do` loop"),
    ] {
        let (pragmas, diagnostics) = unrolled(&body, "");
        assert!(pragmas.is_empty(), "{body}");
        assert!(matches!(&diagnostics[..], [(Severity::Warning, text)] if text.contains(said)), "{diagnostics:?}");
    }
}

#[test]
fn each_part_of_the_flag_is_for_its_own_kind_of_loop() {
    for (body, flags, pragmas) in [
        (COUNTED, "-Munroll=c:8", &["unroll"][..]),
        (COUNTED, "-Munroll=c:7", &[]),
        (COUNTED, "-Munroll=c:7,n:2", &["unroll 2"]),
        (COUNTED, "-Munroll", &[]),
        (UNCOUNTED, "-Munroll", &["unroll 4"]),
        (UNCOUNTED, "-Munroll=m:3", &[]),
        (BRANCHING, "-Munroll=n:2", &[]),
        (BRANCHING, "-Munroll=c:16,:n:16:m:3", &["unroll 3"]),
        (NEST, "-Munroll=n:2,m:3", &["unroll 2"]),
        (UNCOUNTED, "-Munroll=n:2 -Mnounroll", &[]),
    ] {
        assert_eq!(unrolled(body, flags).0, pragmas, "{flags} on {body}");
    }
    for flag in ["-Munroll=4", "-Munroll=n:0", "-Munroll=x:2", "-Munroll=n"] {
        assert!(Options::parse(&[flag.into()]).unwrap_err().to_string().contains("`n:N`"), "{flag}");
    }
}

#[test]
fn minfo_says_what_is_unrolled() {
    let said = |body, flags| unrolled(body, flags).1.into_iter().map(|(_, text)| text).collect::<Vec<_>>();
    assert_eq!(said(COUNTED, "-Munroll=c:8 -Minfo=loop"), ["the loop over `i` is unrolled completely: it has 8 trips"]);
    assert_eq!(said(COUNTED, "-Munroll=n:2 -Minfo"), ["the loop over `i` is unrolled 2 times"]);
}

#[test]
fn pgis_factors_for_the_grid_and_the_block_multiply() {
    let source = "real :: a(9999)\n!$acc region do parallel unroll(2) vector(64) unroll(4)\ndo i = 1, 9999\na(i) = 1\nend do\nend";
    let output = compile(&[file("a.f90", source)], &[], "-acc");
    assert!(output.translation.unwrap().cuda.text.contains("#pragma unroll 8"));
}
