//! What generated kernels compute, and in which form.

#[path = "../support/mod.rs"]
mod support;

mod forms;
mod random;

use std::{env, fs};

use support::User;

/// `SEEDS=n` tries more programs, and `KEEP_PROGRAMS=folder` saves them, to be run on a GPU.
#[test]
fn kernels_compute_what_gfortran_computes() {
    for seed in 0..env::var("SEEDS").map_or(3, |count| count.parse().unwrap()) {
        let (user, name, program) = (User::alone(), format!("random_{seed}.cuf"), random::program(seed));
        if let Some(folder) = env::var_os("KEEP_PROGRAMS") {
            fs::write(std::path::Path::new(&folder).join(&name), &program).unwrap();
        }
        // Without fused operations both sides round alike, so even `floor` and comparisons must agree.
        let ran = user.write(&name, &program).cufo(&format!("run -O0 -gpu=nofma {name}")).exits(0);
        let agreed = format!("{} results agree\n", random::RESULTS * random::THREADS);
        assert!(ran.stdout == agreed, "seed {seed}:\n{}\n{program}", ran.stdout);
    }
}
