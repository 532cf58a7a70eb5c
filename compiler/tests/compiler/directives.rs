//! What becomes of OpenACC directives. `tests/diagnostics/openacc-*` has the messages about them.

use cufo_compiler::Severity;

use crate::{accepted, compile, file, refused};

fn smoothing(directive: &str) -> String {
    format!(
        "subroutine s(a, b, n)\nreal :: a(0:n + 1), b(n)\n!$acc parallel loop\ndo i = 1, n\n{directive}\n\
         b(i) = a(i - 1) + a(i) + a(i + 1)\nend do\n!$acc wait\nend"
    )
}

#[test]
fn without_the_flag_directives_are_comments_with_one_note() {
    let outcome = compile(&[file("a.f90", smoothing("!$acc no such thing"))], &[], "");
    let [note] = &outcome.diagnostics[..] else { panic!("{:?}", outcome.diagnostics) };
    assert!(note.severity == Severity::Note && note.message.contains("without -acc"), "{note:?}");
    assert!(!outcome.translation.unwrap().cuda.text.contains("__global__"));
}

#[test]
fn cached_data_is_read_from_shared_memory() {
    let cuda = |directive| accepted(compile(&[file("a.f90", smoothing(directive))], &[], "-acc")).cuda.text;
    let staged = cuda("!$acc cache(a(i - 1:i + 1))");
    assert!(staged.contains("__shared__") && staged.contains("__syncthreads()"), "{staged}");
    assert!(!cuda("").contains("__shared__"));
}

#[test]
fn default_none_names_the_array_that_no_clause_does() {
    let source = smoothing("").replace("parallel loop", "parallel loop default(none) firstprivate(n) copyin(a)");
    let (line, message) = refused(compile(&[file("a.f90", source)], &[], "-acc"));
    assert_eq!((line, &*message), (6, "under `default(none)`, `b` needs a data clause"));
}

#[test]
fn minfo_tells_copies_schedules_reductions_and_obstacles() {
    let said = |flags| {
        let all = compile(&[file("a.f90", include_str!("remarked.f90"))], &[], flags).diagnostics;
        all.into_iter().map(|it| format!("{} {}", it.location.unwrap().line, it.message)).collect::<Vec<_>>()
    };
    let warning = "24 `last` is private to this `parallel` construct, so the host will not see this value";
    let wanted = [
        "4 relax: implicit copy(worst), unless it is present",
        "4 relax: implicit copyin(a(:,2:m)), unless it is present",
        "4 relax: implicit copyin(where(1:n)), unless it is present",
        "4 relax: copy(b(:, 1:m)), unless it is present",
        "5 relax: reduction(max:worst)",
        "5 relax: the loop over `i` is parallel: gang, vector (blockIdx%x, threadIdx%x)",
        "6 relax: the loop over `j` is parallel: gang, vector (blockIdx%y, threadIdx%y)",
        "11 relax: the loop over `i` runs in order: different trips may use the same part of `b`",
        "14 relax: the loop over `i` runs in order: different trips may use the same part of `b`",
        "22 count_up: implicit copy(a(1:n)), unless it is present",
        "23 count_up: the loop over `i` is parallel: gang, vector (blockIdx%x, threadIdx%x)",
        warning,
    ];
    assert_eq!(said("-acc -Minfo=accel"), wanted);
    assert_eq!(said("-acc"), [warning]);
}
