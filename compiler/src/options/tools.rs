//! What the flags become for gfortran and NVRTC.

use super::Options;

const GFORTRAN: &[&str] = &[
    "-fPIC",
    "-ffree-line-length-none",
    "-fmax-errors=20",
    // One line a message, which is what `Translation::read_gfortran_log` reads.
    "-fdiagnostics-plain-output",
    // The runtime explains faults; gfortran's handler would print raw addresses instead.
    "-fno-backtrace",
    // Strings reach gfortran with `\\` and `\xNN` for what a line of UTF-8 cannot hold, whatever the user wrote.
    "-fbackslash",
    // nvfortran accepts all of these.
    "-fallow-argument-mismatch",
    "-fallow-invalid-boz",
    "-fallow-leading-underscore",
    "-fcray-pointer",
    "-fdollar-ok",
    "-fno-range-check",
    "-fdec",
    // A string assigned to a number is far more often a slip than a habit.
    "-fno-dec-char-conversions",
    // Old code counts on integers that wrap, on arguments of another type, and on arrays declared `a(1)`.
    "-fwrapv",
    "-fno-strict-aliasing",
    "-fno-aggressive-loop-optimizations",
];

impl Options {
    /// What gfortran needs to compile the generated host files.
    pub fn gfortran_flags(&self) -> Vec<String> {
        let mut flags = [GFORTRAN, &self.host_flags].concat();
        if self.default_real == 8 {
            flags.extend(["-fdefault-real-8", "-fdefault-double-8"]);
        }
        flags.extend(self.openmp.then_some("-fopenmp"));
        if self.default_integer == 8 {
            flags.push("-fdefault-integer-8");
        }
        flags.into_iter().map(String::from).chain([format!("-O{}", self.optimization)]).collect()
    }

    /// What NVRTC needs to compile the generated CUDA, apart from the target.
    pub fn nvrtc_flags(&self) -> Vec<String> {
        let mut flags = vec!["--std=c++17".into(), "--generate-line-info".into()];
        flags.extend(self.fast_math.then(|| "--use_fast_math".into()));
        flags.push(format!("--fmad={}", self.fma));
        flags.extend(self.flush_to_zero.map(|flush| format!("--ftz={flush}")));
        flags.extend(self.most_registers.map(|count| format!("--maxrregcount={count}")));
        flags
    }
}
