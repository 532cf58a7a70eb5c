//! The promises that generated CUDA makes, and how it reads.

use cufo_compiler::Translation;

use crate::{accepted, compile, file};

fn translated(text: &str) -> Translation {
    accepted(compile(&[file("example.cuf", text)], &[], ""))
}

/// The parameters that the tuned form of a kernel with this body restricts.
fn restricted(declarations: &str, body: &str) -> Vec<String> {
    let cuda = translated(&format!(
        "module m
           integer, device :: shared_count
         contains
           attributes(device) subroutine pause_here()
             call syncthreads()
           end subroutine
           attributes(device) subroutine poll(flag)
             integer, volatile :: flag(*)
           end subroutine
           attributes(global) subroutine k(a, b)
             integer :: a(*), b(*)
             {declarations}
             a(1) = b(1)
             {body}
           end subroutine
         end module"
    ))
    .cuda
    .text;
    let entry = |form: &str| cuda.split(&format!("k_{form}(")).nth(1).and_then(|rest| rest.split('{').next()).unwrap();
    assert!(!entry("general").contains("__restrict__"));
    let name = |rest: &str| rest.split([',', ')']).next().unwrap().to_owned();
    entry("tuned").split("__restrict__ ").skip(1).map(name).collect()
}

#[test]
fn only_data_that_no_other_thread_hands_over_is_restricted() {
    assert_eq!(restricted("", ""), ["a", "b"]);
    assert_eq!(restricted("", "shared_count = 1"), ["a", "b", "shared_count"]);
    // With these, another kernel or the host may hand data over too.
    assert_eq!(restricted("volatile :: b", ""), [""; 0]);
    for listening in ["call poll(b)", "call threadfence()", "call threadfence_system()", "a(2) = __ldcv(b(2))"] {
        assert_eq!(restricted("", listening), [""; 0], "{listening}");
    }
    for exchange in
        ["call syncthreads()", "call pause_here()", "call threadfence_block()", "i = atomicadd(shared_count, 1)"]
    {
        assert_eq!(restricted("", exchange), ["b"], "{exchange}");
    }
}

#[test]
fn users_text_cannot_break_out_of_a_comment_or_a_marker() {
    let text = "attributes(global) subroutine k(a)\n! ends in \\\n! or ??/\na = 1\nend";
    let translation = accepted(compile(&[file("-a\"\n#error\\.cuf", text)], &[], ""));
    for generated in [&translation.cuda, &translation.host[0]] {
        assert!(
            generated
                .text
                .lines()
                .all(|line| !line.ends_with('\\') && !line.contains("??/") && !line.starts_with("#error"))
        );
        assert!(generated.text.contains(r#""-a\"?#error\\.cuf""#));
        assert!(
            generated.name.starts_with("source")
                && generated.name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        );
    }
}

#[test]
fn files_with_one_name_get_distinct_host_files_in_the_order_of_their_modules() {
    let sources = [file("b/x.f90", "use m\nend"), file("a/x.f90", "module m\nend")];
    let names: Vec<_> = accepted(compile(&sources, &[], "")).host.into_iter().map(|file| file.name).collect();
    assert_eq!(names, ["x_2.host.f90", "x.host.f90"]);
}

#[test]
fn a_small_program_reads_like_its_fortran() {
    let translation = translated(include_str!("example.cuf"));
    insta::assert_snapshot!("cuda", translation.cuda.text);
    let host = translation.host[0].text.lines().filter(|line| !line.starts_with("# "));
    insta::assert_snapshot!("host", host.collect::<Vec<_>>().join("\n"));
}
