//! Each file in `tests/diagnostics` marks the lines that get a message: `! error[code]: part of the text`.
//! No other line may get one. A first line that starts with `! flags:` gives the flags.

use std::fs;

use cufo_compiler::Severity;

use crate::{compile, file, refused};

#[test]
fn messages_stand_at_the_marked_lines_and_nowhere_else() {
    let mut faults = Vec::new();
    let paths: Vec<_> = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/diagnostics"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!paths.is_empty());
    for path in paths {
        let (name, text) = (path.file_name().unwrap().to_str().unwrap(), fs::read_to_string(&path).unwrap());
        let marks = (1..)
            .zip(text.lines())
            .filter_map(|(line, text)| Some((line, text.rsplit_once("! ")?.1.split_once("]: ")?)));
        let mut marks: Vec<_> = marks.collect();
        let flags = text.lines().next().and_then(|first| first.strip_prefix("! flags:")).unwrap_or_default();
        for diagnostic in compile(&[file(name, &text)], &[], flags).diagnostics {
            let severity = format!("{:?}", diagnostic.severity).to_lowercase();
            let (class, line) =
                (format!("{severity}[{}", diagnostic.code.as_str()), diagnostic.location.map_or(0, |it| it.line));
            match marks
                .iter()
                .position(|&(at, (wanted, part))| at == line && wanted == class && diagnostic.message.contains(part))
            {
                Some(found) => drop(marks.remove(found)),
                None => faults.push(format!("{name}:{line}: unexpected {class}]: {}", diagnostic.message)),
            }
        }
        faults.extend(marks.iter().map(|(line, (class, part))| format!("{name}:{line}: missing {class}]: {part}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_location_counts_characters_and_follows_continuation_lines() {
    let text = "implicit none\nprint *, 'é', &\n  'ü', missing\nend\n";
    let location = compile(&[file("dir/a b.f90", text)], &[], "").diagnostics.remove(0).location.unwrap();
    assert_eq!((&*location.file, location.line, location.column, location.length), ("dir/a b.f90", 3, 8, 7));
    assert_eq!(location.source_line, "  'ü', missing");
}

#[test]
fn files_that_need_each_other_are_refused() {
    let sources = [file("a.f90", "module a\nuse b\nend"), file("b.f90", "module b\nuse a\nend")];
    assert_eq!(refused(compile(&sources, &[], "")), (2, "the file that defines `a` in turn needs this file".into()));
}

#[test]
fn gfortran_and_the_linker_are_quoted_at_the_users_lines() {
    let text = "real, device :: a\na = 1\n  call lost(1 + 2)\nend\n";
    let translation = crate::accepted(compile(&[file("x:1: y.cuf", text)], &[], ""));
    let log = "x:1: y.cuf:2:30: Error: First at (1)\nx:1: y.cuf:3:8: Warning: Second\nx:1: y.cuf:3:1: Warning: Extension: noise\n";
    let read = translation
        .read_gfortran_log(log)
        .into_iter()
        .map(|it| (it.severity, it.message, it.location.map(|at| (at.line, at.column))));
    // The second line was rewritten, so gfortran's column means nothing there.
    let wanted = [(Severity::Error, "First".into(), Some((2, 0))), (Severity::Warning, "Second".into(), Some((3, 8)))];
    assert_eq!(read.collect::<Vec<_>>(), wanted);
    let undefined =
        translation.read_linker_log("x.o: undefined reference to `lost_'\ny.o: undefined reference to `lost_'\n");
    assert_eq!(undefined.iter().map(|it| it.location.as_ref().map(|at| at.line)).collect::<Vec<_>>(), [Some(3)]);
}

#[test]
fn a_feature_that_a_target_lacks_names_its_line_and_the_target_that_has_it() {
    let clusters = "\nattributes(global) cluster_dims(2, 1, 1) subroutine k()\nend";
    let matching = "attributes(global) subroutine k(i)\ni = match_any_sync(-1, i)\nend";
    for (text, lacking, least) in [(clusters, 80, 90), (matching, 60, 70)] {
        let built_for = |target| compile(&[file("a.cuf", text)], &[], &format!("-gpu=cc{target}"));
        let (line, message) = refused(built_for(lacking));
        assert_eq!(line, 2);
        assert!(message.ends_with(&format!("needs sm_{least} or later, but the target is sm_{lacking}")), "{message}");
        crate::accepted(built_for(least));
    }
}

#[test]
fn a_local_with_an_initial_value_may_be_read_but_not_changed() {
    let with = |line| {
        compile(&[file("a.cuf", format!("attributes(global) subroutine k(a)\nreal :: b = 1\n{line}\nend"))], &[], "")
    };
    crate::accepted(with("a = b"));
    assert_eq!(refused(with("b = a")).0, 2);
}
