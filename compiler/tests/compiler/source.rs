//! Source form, includes and the preprocessor, seen in the host code that comes out.

use cufo_compiler::{SourceFile, find_includes};

use crate::{accepted, compile, file, options, refused};

/// The statements of a file as gfortran gets them, with single blanks.
#[track_caller]
fn statements(name: &str, text: impl AsRef<[u8]>, includes: &[SourceFile], flags: &str) -> Vec<String> {
    let host = accepted(compile(&[file(name, text)], includes, flags)).host.remove(0).text;
    let lines = host.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("# "));
    let joined = lines.collect::<Vec<_>>().join("\n").replace("&\n&", "");
    joined.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn free_form_joins_splits_and_drops_comments() {
    let text = "\u{feff}a = 1; b = &  ! one\r\n\r\n  ! two\r\n  2\r\nprint *, 'x ! &\r\n  &y;' ! three\r\n!@cuf c = 3\r\n!$omp barrier\r\nend";
    assert_eq!(statements("a.cuf", text, &[], ""), ["a = 1", "b = 2", "print *, 'x ! y;'", "c = 3", "end"]);
}

#[test]
fn fixed_form_has_columns() {
    let text =
        format!("C comment\n   10 A = 1 +\n     &  2\n{:72}IGNORED\n\tC = 4\n* comment\n      END\n", "      B = 3");
    assert_eq!(statements("a.f", text, &[], ""), ["10 A = 1 + 2", "B = 3", "C = 4", "END"]);
}

#[test]
fn comments_may_be_in_any_encoding() {
    assert_eq!(statements("a.f90", b"a = 1 ! caf\xe9\nend", &[], ""), ["a = 1", "end"]);
}

#[test]
fn macros_expand_as_in_c_but_spare_strings_and_comments() {
    let text = "#define TWICE(x) ((x) + (x))\n#define ALIAS TWICE\n#define NAME(a, b) a ## b\n#define SAY(x) #x\n#define SELF SELF\n\
        #define ALL(...) max(__VA_ARGS__)\n\
        NAME(v, 1) = ALIAS(TWICE(N)) /* gone */ ! it's N\n\
        print *, 'N', SAY(N + \"q\"), SELF, __LINE__, ALL(1, &\n 2, 3)\nend";
    let printed = "print *, 'N', \"N + \"\"q\"\"\", SELF, 8, max(1, 2, 3)";
    assert_eq!(statements("a.F90", text, &[], "-DN=7"), ["v1 = ((((7) + (7))) + (((7) + (7))))", printed, "end"]);
}

#[test]
fn conditions_follow_c() {
    let holds = [
        "defined(_CUDA) && !defined NOPE",
        "1 + 2 * 3 == 7",
        "NOPE == 0",
        "0 && 1 / 0 || 0x10 >> 4",
        "N > 2 ? 010 == 8 : 0",
        "-1 < 0",
    ];
    for (condition, wanted) in
        holds.map(|text| (text, "a = 1")).into_iter().chain([("N != 3", "a = 2"), ("1 <= 0", "a = 2")])
    {
        let text = format!("#if 0\n#if 1 / 0\n#endif\n#elif {condition}\na = 1\n  #else\na = 2\n#endif\nend");
        assert_eq!(statements("a.CUF", text, &[], "-DN=3"), [wanted, "end"], "{condition}");
    }
}

#[test]
fn includes_are_found_beside_the_file_and_then_in_the_folders() {
    let disk = [
        file("src/near.h", "#include <far.h>\na = FAR"),
        file("inc/far.h", "#define FAR 5"),
        file("inc/near.h", "wrong"),
        file("inc/f.inc", "b = 6"),
    ];
    let source = file("src/a.F90", "#include \"near.h\"\n#if 0\n#include \"absent.h\"\n#endif\ninclude 'f.inc'\nend");
    let mut read = |path: &str| disk.iter().find(|file| file.name == path).map(|file| file.contents.clone());
    let found = find_includes(std::slice::from_ref(&source), &options("-Iinc"), &mut read);
    assert_eq!(found.iter().map(|file| &file.name).collect::<Vec<_>>(), ["src/near.h", "inc/far.h", "inc/f.inc"]);
    assert_eq!(statements(&source.name, &source.contents, &found, "-Iinc"), ["a = 5", "b = 6", "end"]);
}

#[test]
fn what_cannot_be_read_is_refused_with_its_cause() {
    let cases = [
        ("a.cuf", " \n", 0, "is empty"),
        ("a.cuf", "\x7fELF\0", 0, "binary file"),
        ("a.cuf", "! nothing\n", 0, "no Fortran statements"),
        ("a.cuf", "a = 1\n#ifdef X\n#endif\nend", 2, "not preprocessed"),
        ("a.CUF", "#ifdef X\nend", 1, "no `#endif`"),
        ("a.CUF", "end\n#else", 2, "no `#if`"),
        ("a.CUF", "#error stop here\nend", 1, "stop here"),
        ("a.CUF", "#define F(a) a\nx = F(1, 2)\nend", 2, "takes 1 arguments"),
        ("a.CUF", "#include \"gone.h\"\nend", 1, "cannot find the included file `gone.h`"),
    ];
    for (name, text, line, cause) in cases {
        let refusal = refused(compile(&[file(name, text)], &[], ""));
        assert!(refusal.0 == line && refusal.1.contains(cause), "{text:?} gave {refusal:?}");
    }
}
