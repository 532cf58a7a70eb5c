//! Registers, launch bounds and occupancy, all without a GPU.

use std::fs;

use itertools::Itertools;
use object::{Object, ObjectSection};
use serde_json::Value;

use crate::{
    runs::here_and_on_a_server,
    support::{User, example},
};

/// What a kept cubin for sm_80 gives an entry point: the top byte of its code section's `sh_info`.
fn registers_in_cubin(user: &User, symbol: &str) -> u64 {
    let bytes = fs::read(user.path("out/registers.sm_80.cubin")).unwrap();
    let cubin: object::read::elf::ElfFile64 = object::read::elf::ElfFile64::parse(&*bytes).unwrap();
    let code = cubin.section_by_name(&format!(".text.{symbol}")).unwrap();
    assert!(code.size() > 0);
    (code.elf_section_header().sh_info.get(cubin.endian()) >> 24).into()
}

/// The tuned form of a kernel in `r.json`, for the first target.
fn tuned(user: &User, name: &str) -> Value {
    let report = user.json("r.json");
    report["kernels"].as_array().unwrap().iter().find(|kernel| kernel["name"] == name).unwrap()["resources"][0].clone()
}

/// The blocks and what limits them.
fn held(occupancy: &Value) -> (u64, &str) {
    (occupancy["blocks"].as_u64().unwrap(), occupancy["limit"].as_str().unwrap().trim_start_matches("OCCUPANCY_LIMIT_"))
}

fn line_of(text: &str, words: &str) -> usize {
    text.lines().position(|line| line.contains(words)).unwrap() + 1
}

#[test]
fn registers_fall_under_launch_bounds_and_maxregcount_and_a_spill_gets_a_note() {
    let (user, source) = (User::alone(), example("registers.cuf"));
    user.write("registers.cuf", &source);
    let build = |flags: &str| {
        let ran = user.cufo(&format!("build registers.cuf --sm 80 --keep out --report r.json {flags}")).exits(0);
        let registers = ["hungry", "bounded"].map(|name| {
            let entry = tuned(&user, name);
            assert_eq!(entry["registers"], registers_in_cubin(&user, entry["symbol"].as_str().unwrap()));
            entry["registers"].as_u64().unwrap()
        });
        let notes = user.json("r.json")["diagnostics"].as_array().unwrap().clone();
        let notes = notes.iter().filter(|it| it["severity"] == "SEVERITY_NOTE");
        (ran, registers, notes.map(|note| note["location"]["line"].as_u64().unwrap() as usize).sorted().collect_vec())
    };
    let lines = ["subroutine hungry", "subroutine bounded"].map(|words| line_of(&source, words));

    let (ran, [hungry, bounded], notes) = build("");
    assert!(hungry > 64 && bounded == 64, "{hungry} and {bounded}");
    assert_eq!(notes, lines[1..]);
    ran.says("`bounded` spills to local memory on sm_80, with 64 registers");
    let entry = tuned(&user, "bounded");
    assert_eq!((&entry["maxBlockThreads"], entry["occupancy"].as_array().unwrap().len()), (&256.into(), 32));
    assert_eq!([7, 8].map(|index| held(&entry["occupancy"][index])), [(4, "REGISTERS"), (0, "LAUNCH_BOUNDS")]);
    assert_eq!(entry["occupancy"][7]["fraction"], 0.5);

    let (_, registers, notes) = build("-gpu=maxregcount:40");
    assert_eq!((registers, &notes[..]), ([40, 64], &lines[..]));
}

#[test]
fn a_bound_that_ptxas_cannot_keep_gets_a_warning() {
    let (user, source) = (User::alone(), example("registers.cuf"));
    user.write("registers.cuf", source.replace("(threads, 4)", "(threads, 7)"));
    let ran = user.cufo("build registers.cuf --sm 75 --sm 80 --sm 86 -Mcuda=maxregcount:300").exits(0);
    assert_eq!(ran.stderr.matches("warning").count(), 2, "{}", ran.stderr);
    ran.says("for sm_75, sm_86, a multiprocessor cannot hold").says("`maxregcount:300` is more than a thread can have");
    user.cufo("build registers.cuf --sm 90 -Mcuda=maxregcount:3").exits(0).says("the least that ptxas allows, 24");
}

const MEMORIES: &str = "module m
    real, constant :: table(1000)
    contains
    attributes(global) subroutine stage(a, b)
      real :: a(:), b(:)
      real, shared :: tile(5000)
      tile(threadIdx%x) = table(threadIdx%x)
      tile(300 + threadIdx%x) = b(1)
      call syncthreads()
      if (threadIdx%x == 1) a(1) = tile(2)
    end subroutine
    end module
    use cudafor
    use m
    real, device :: a(8), b(8)
    b = 1
    call stage<<<1, dim3(32, 2, 1)>>>(a, b)
    call stage<<<1, 288>>>(b, b)
    end";

#[test]
fn ptxinfo_shows_every_kernel_and_target_and_a_launch_has_its_own_occupancy() {
    here_and_on_a_server(|user| {
        user.write("m.cuf", MEMORIES);
        let ran = user.cufo("run m.cuf -Mcuda=ptxinfo,cc75,cc90 --report r.json").exits(0).prints("");
        let rows = ran.stderr.lines().filter(|line| line.starts_with("stage  "));
        let [figures, turing, _, hopper] = rows.map(|row| row.split_whitespace().join(" ")).collect_array().unwrap();
        let entry = tuned(user, "stage");
        assert!((4000..5000).contains(&entry["constantBytes"].as_u64().unwrap()), "{entry}");
        assert_eq!(
            figures,
            format!("stage {} 0 B 0 B 0 B 20000 B {} B 1024", entry["registers"], entry["constantBytes"])
        );
        assert_eq!(turing, "stage 9% shared 19% shared 38% shared 75% shared 100% 100%");
        assert_eq!(hopper, "stage 17% shared 34% shared 69% shared 100% 100% 100%");
        ran.says("stage (general)").says("sm_75").says("sm_90");

        let sites = &user.json("r.json")["timings"]["launchSites"];
        assert_eq!([0, 1].map(|site| held(&sites[site]["occupancy"])), [(11, "SHARED_MEMORY"), (7, "WARPS")]);
    });
}

#[test]
fn linked_code_counts_what_it_calls() {
    let callee = "extern \"C\" __device__ void mix(double* x, int n) {
        __shared__ double tile[100];
        double held[30];
        tile[threadIdx.x] = x[n];
        __syncthreads();
        for (int k = 0; k < 30; k++) held[k] = x[k];
        for (int i = 0; i < n; i++) for (int k = 0; k < 30; k++) held[k] = held[k] * held[(k + 7) % 30] + tile[i];
        for (int k = 0; k < 30; k++) x[k] = held[k];
        }";
    let caller = "module m
        interface
        attributes(device) subroutine mix(x, n) bind(C)
        real(8) :: x(*)
        integer, value :: n
        end subroutine
        end interface
        contains
        attributes(global) subroutine outer(x, n)
        real(8) :: x(*)
        integer, value :: n
        call mix(x, n)
        end subroutine
        end module";
    let user = User::alone();
    user.write("mix.cu", callee).write("m.cuf", caller).cufo("build m.cuf mix.cu --sm 90 --report r.json").exits(0);
    let entry = tuned(&user, "outer");
    assert!(entry["registers"].as_u64() > Some(64) && entry["maxBlockThreads"].as_u64() < Some(1024), "{entry}");
    assert_eq!(entry["sharedBytes"], 800);
    user.cufo("build m.cuf mix.cu --sm 90 -gpu=maxregcount:32").exits(0).says("`outer` spills").says("m.cuf:9");

    user.write("m.cuf", caller.replace("(global)", "(global) launch_bounds(1024, 2)"));
    user.cufo("build m.cuf mix.cu --sm 90").exits(126).says("needs more registers than").says("m.cuf:9");
}
