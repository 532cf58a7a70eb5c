//! What generated kernels compute, and in which form.

#[path = "../support/mod.rs"]
mod support;

mod forms;
mod nests;
mod random;

use std::{env, fs};

use support::User;

/// Runs the programs for some seeds, each of which must print `wanted`.
/// `SEEDS=n` tries more programs, and `KEEP_PROGRAMS=folder` saves them, to be run on a GPU.
fn run_each(file: &str, write: fn(u64) -> String, flags: &str, wanted: &str) {
    for seed in 0..env::var("SEEDS").map_or(3, |count| count.parse().unwrap()) {
        let (user, name, program) = (User::alone(), file.replace('.', &format!("_{seed}.")), write(seed));
        if let Some(folder) = env::var_os("KEEP_PROGRAMS") {
            fs::write(std::path::Path::new(&folder).join(&name), &program).unwrap();
        }
        let ran = user.write(&name, &program).cufo(&format!("run {flags} {name}")).exits(0);
        assert!(ran.stdout == wanted, "seed {seed}:\n{}\n{program}", ran.stdout);
    }
}

#[test]
fn kernels_compute_what_gfortran_computes() {
    let wanted = format!("{} results agree\n", random::RESULTS * random::THREADS);
    // Without fused operations both sides round alike, so even `floor` and comparisons must agree.
    run_each("random.cuf", random::program, "-O0 -gpu=nofma", &wanted);
}

#[test]
fn compute_constructs_keep_the_meaning_of_their_loops() {
    run_each("nests.f90", nests::program, "-O0 -acc", &format!("{} constructs agree\n", nests::CONSTRUCTS));
}
