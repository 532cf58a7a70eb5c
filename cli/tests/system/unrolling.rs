//! Unrolling, as it shows in the PTX.

use crate::support::{User, example};

/// The multiply-adds in the tuned form's innermost loop, which is the first stretch of code that jumps to its own start.
fn copies_of_the_body(ptx: &str) -> usize {
    let tuned = ptx.split(".entry multiply_tuned").nth(1).unwrap().split(".entry").next().unwrap();
    let mut stretches = tuned.split("\n$L__").filter_map(|stretch| stretch.split_once(':'));
    let (_, body) = stretches.find(|(label, code)| code.contains(&format!("bra \t$L__{label};"))).unwrap();
    body.split("bra \t").next().unwrap().matches("fma.rn").count()
}

#[test]
fn a_factor_gives_that_many_copies_of_a_loop_whose_count_only_the_run_knows() {
    let user = User::alone();
    user.write("unroll.CUF", example("unroll.CUF"));
    for (factor, said) in [(1, "is not unrolled"), (4, "is unrolled 4 times"), (16, "is unrolled 16 times")] {
        let ran = user.cufo(&format!("run -Minfo -DFACTOR={factor} --keep out unroll.CUF"));
        ran.exits(0).prints("wrong elements = 0\n").says(&format!("the loop over `k` {said}")).says("unroll.CUF:31");
        assert_eq!(copies_of_the_body(&user.read("out/unroll.sm_90.ptx")), factor);
    }
}

#[test]
fn the_flag_reaches_a_loop_without_a_directive() {
    let user = User::alone();
    user.write("unroll.CUF", example("unroll.CUF").replace("!dir$ unroll(FACTOR)", ""));
    for (flag, copies) in [("-Munroll=n:8", 8), ("-Munroll:n:16", 16), ("-gpu=nounroll", 1)] {
        user.cufo(&format!("build {flag} --keep out unroll.CUF")).exits(0);
        assert_eq!(copies_of_the_body(&user.read("out/unroll.sm_90.ptx")), copies, "{flag}");
    }
}
