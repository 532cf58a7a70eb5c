//! The one-dash flags.

use cufo_compiler::{FlagError, Options, Severity};

use crate::{accepted, compile, file, options};

fn refusal(flag: &str) -> FlagError {
    Options::parse(&[flag.into()]).unwrap_err()
}

#[test]
fn flags_set_what_they_name() {
    let parsed =
        options("-cuda -O0 -D A -DB=2 -DC= -UA -I inc -Ia=b -module mod -module=obj -gpu=cc80,cuda12.9 -Mcuda=cc90");
    let defines: Vec<_> = parsed.defines.iter().map(|(name, value)| (&**name, value.as_deref())).collect();
    assert_eq!(defines, [("A", Some("1")), ("B", Some("2")), ("C", Some("")), ("A", None)]);
    assert_eq!(parsed.include_dirs, ["inc", "a=b", "mod", "obj"]);
    assert_eq!((&parsed.targets[..], parsed.toolkit.as_deref()), (&[80, 90][..], Some("12.9")));
}

#[test]
fn libraries_keep_their_order() {
    let parsed =
        options("-Llib -llapack -l blas -Wl,-rpath,/opt/lib,-lm,-L/opt -cudalib -Mcudalib=cuBLAS,cufft:callback");
    assert_eq!(parsed.libraries, ["lapack", "blas", "m"]);
    assert_eq!(parsed.library_dirs, ["lib", "/opt"]);
    assert_eq!(parsed.cuda_libraries, ["cublas", "cufft"]);
}

#[test]
fn old_spellings_mean_what_the_new_ones_do() {
    let same = [
        ("-Mcuda=fermi,kepler,cc3x,cc2+,ccall,5.0", "-gpu=cc20,cc30,sm_30,cuda5.0"),
        ("-ta=tesla:cc70,managed", "-acc -gpu=cc70,mem:managed"),
        ("-ta=nvidia,fastmath,maxregcount:48", "-acc=gpu -cuda=fastmath -gpu=maxregcount:48"),
        ("-Mfreeform -cpp -Mr8 -Mi8 -fastsse", "-Mfree -Mpreprocess -r8 -i8 -O2"),
    ];
    for (old, new) in same {
        assert_eq!(options(old), options(new), "{old}");
        assert_ne!(options(old), Options::default(), "{old}");
    }
}

#[test]
fn some_flags_change_nothing_and_later_ones_undo_earlier_ones() {
    let lines = [
        "-c -g -gopt -traceback -tp px -tp=haswell -m64 -fPIC -Mlarge_arrays -Mcache_align -Mallocatable=03 -V13.4",
        "-Minfo=ftn -Minform=warn -Munroll=c:4 -Mnounroll -Mvect=simd:256 -Mipa=fast,inline",
        "-Mcuda=loadcache:L1,madconst,charstring,unroll,debug,deepcopy,nordc -gpu=ccnative,lineinfo",
        "-Bstatic -static-nvidia -rpath /opt/lib -R/opt/lib -Wl,--as-needed -Xlinker -export-dynamic -Ktrap=none",
        "-Msave -Mnosave -mp -Mnoopenmp -acc -noacc -Mnofma -Mfma -gpu=fastmath -Kieee",
    ];
    assert!(!options("-gpu=managed -gpu=nomanaged").managed);
    for line in lines {
        assert_eq!(options(line), Options::default(), "{line}");
    }
}

#[test]
fn flags_reach_the_compilers() {
    let host = [
        ("-O0", "-O0"),
        ("-i8", "-fdefault-integer-8"),
        ("-r8", "-fdefault-double-8"),
        ("-Mbounds", "-fcheck=bounds"),
        ("-Mnofma", "-ffp-contract=off"),
        ("-mcmodel=medium", "-mcmodel=medium"),
    ];
    let device = [
        ("-Mnofma", "--fmad=false"),
        ("-gpu=fastmath", "--use_fast_math"),
        ("-gpu=flushz", "--ftz=true"),
        ("-gpu=maxregcount:64", "--maxrregcount=64"),
    ];
    for (pairs, flags) in [(&host[..], Options::gfortran_flags as fn(&_) -> _), (&device[..], Options::nvrtc_flags)] {
        for &(ours, theirs) in pairs {
            let passes = |options| flags(&options).contains(&theirs.into());
            assert!(passes(options(ours)) && !passes(Options::default()), "{ours}");
        }
    }
}

#[test]
fn a_flag_that_does_less_here_gets_one_note() {
    let sources = [file("a.cuf", "end"), file("b.cuf", "module m\nend")];
    let outcome = compile(&sources, &[], "-Mbounds -Mbounds -Ktrap=inv,divz -o a.out -Mcuda=emu -noswitcherror -Mwhat");
    assert!(outcome.translation.is_some() && outcome.diagnostics.iter().all(|note| note.severity == Severity::Note));
    let named: Vec<_> = outcome.diagnostics.iter().filter_map(|note| note.message.split('`').nth(1)).collect();
    assert_eq!(named, ["-Ktrap", "-o", "-Mcuda=emu", "-Mwhat"]);
}

#[test]
fn conditional_lines_follow_their_own_flag() {
    for (flag, other, conditional) in [
        ("-mp", "-acc", "#ifdef _OPENMP\n!$ i = 77\n#endif"),
        ("-ta=tesla", "-mp", "#ifdef _OPENACC\n!@acc i = 77\n#endif"),
    ] {
        let source = [file("a.CUF", format!("i = 1\n{conditional}\nend"))];
        let has_code = |flag| accepted(compile(&source, &[], flag)).host[0].text.contains("77");
        assert!(has_code(flag) && !has_code(other), "{flag}");
    }
}

#[test]
fn a_flag_that_cannot_be_honoured_is_refused_by_name() {
    for flag in ["-Mupcase", "-i2", "-gpu=mem:unified", "-Wl,--wrap=malloc"] {
        assert_eq!(refusal(flag), FlagError::Unsupported(flag.into()));
    }
    for (flag, named) in [("-I", "-I"), ("-gpu", "-gpu"), ("-gpu=", "-gpu"), ("-gpu=maxregcount", "-gpu=maxregcount:")]
    {
        assert_eq!(refusal(flag), FlagError::MissingValue(named.into()));
    }
    assert_eq!(refusal("-D1x"), FlagError::BadMacro("-D1x".into()));
}

#[test]
fn an_unknown_flag_gets_a_suggestion() {
    let slips = [
        ("-Mpreproces", "-Mpreprocess"),
        ("-cudalibs=cublas", "-cudalib"),
        ("-gpu=manged", "-gpu=managed"),
        ("-Mcuda=ptxnfo", "-Mcuda=ptxinfo"),
        ("-cudalib=cublass", "-cudalib=cublas"),
        ("-Minfo=acel", "-Minfo=accel"),
        ("-fdefault-real-8", "-r8"),
    ];
    for (slip, meant) in slips {
        assert_eq!(refusal(slip).to_string(), format!("unknown flag `{slip}`; did you mean `{meant}`?"));
    }
    assert_eq!(refusal("-gpu=70").to_string(), "unknown flag `-gpu=70`");
}
