//! The compiler through its public face: text in, text and diagnostics out.

mod dependence;
mod diagnostics;
mod directives;
mod flags;
mod generated;
mod robustness;
mod source;
mod tuning;
mod unrolling;

use cufo_compiler::{Options, Outcome, STACK_BYTES, SourceFile, Translation, translate};

fn file(name: &str, text: impl AsRef<[u8]>) -> SourceFile {
    SourceFile { name: name.into(), contents: text.as_ref().into() }
}

fn options(flags: &str) -> Options {
    Options::parse(&flags.split_whitespace().map(String::from).collect::<Vec<_>>()).unwrap()
}

fn compile(sources: &[SourceFile], includes: &[SourceFile], flags: &str) -> Outcome {
    std::thread::scope(|scope| {
        let run = || translate(sources, includes, &options(flags));
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, run).unwrap().join().unwrap()
    })
}

#[track_caller]
fn accepted(outcome: Outcome) -> Translation {
    assert_eq!(outcome.diagnostics, []);
    outcome.translation.unwrap()
}

/// The line and the message of the one diagnostic, which stops the translation.
#[track_caller]
fn refused(outcome: Outcome) -> (u32, String) {
    assert!(outcome.translation.is_none());
    let [only] = &outcome.diagnostics[..] else { panic!("expected one diagnostic: {:#?}", outcome.diagnostics) };
    (only.location.as_ref().map_or(0, |location| location.line), only.message.clone())
}
