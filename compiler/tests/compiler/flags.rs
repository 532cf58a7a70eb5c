//! The one-dash flags.

use cufo_compiler::{FlagError, Options};

use crate::options;

#[test]
fn flags_set_what_they_name() {
    let parsed = options("-cuda -O0 -D A -DB=2 -UA -I inc -gpu=cc80,cuda12.9,nofma -Mcuda=cc90");
    assert_eq!(parsed.defines, [("A".into(), Some("1".into())), ("B".into(), Some("2".into())), ("A".into(), None)]);
    assert_eq!((&parsed.include_dirs[..], &parsed.targets[..]), (&["inc".to_owned()][..], &[80, 90][..]));
    assert_eq!(parsed.toolkit.as_deref(), Some("12.9"));
    assert!(parsed.gfortran_flags().contains(&"-O0".into()) && parsed.nvrtc_flags().contains(&"--fmad=false".into()));
}

#[test]
fn a_flag_that_cannot_be_honoured_is_refused_by_name() {
    let refusal = |flag: &str| Options::parse(&[flag.into()]).unwrap_err();
    assert_eq!(refusal("-Mpreproces").to_string(), "unknown flag `-Mpreproces`; did you mean `-Mpreprocess`?");
    assert_eq!(refusal("-acc"), FlagError::Unsupported("-acc".into()));
    assert_eq!(refusal("-I"), FlagError::MissingValue("-I".into()));
    assert_eq!(refusal("-D1x"), FlagError::BadMacro("-D1x".into()));
}
