//! What a user is told when a kernel faults, or a launch is refused.

use crate::support::{Ran, User, example};

const KERNELS: &str = "module m
    contains
    attributes(global) launch_bounds(128) subroutine store(a, at)
      integer :: a(*)
      integer(8), value :: at
      a(at) = 1
    end subroutine
    attributes(global) subroutine guard(n)
      integer, value :: n
      if (n < 0) stop 'negative'
    end subroutine
    attributes(global) subroutine split(a)
      integer :: a(*)
      if (threadIdx%x == 1) then
        call syncthreads()
      else
        call syncwarp()
      end if
    end subroutine
    end module";

/// `lines` begin at line 5 of `a.cuf`.
fn run(user: &User, lines: &str) -> Ran {
    let main = format!("use m\nuse cudafor\ninteger, device :: a_d(8)\ninteger :: a(8), status\n{lines}\nend");
    user.write("m.cuf", KERNELS).write("a.cuf", main).cufo("run --report r.json m.cuf a.cuf")
}

/// The line and the message of each diagnostic.
fn said(user: &User) -> Vec<String> {
    let report = user.json("r.json");
    let at_run_time = report["diagnostics"].as_array().unwrap().iter().filter(|it| it["code"] == "runtime");
    at_run_time.map(|it| format!("{} {}", it["location"]["line"], it["message"].as_str().unwrap())).collect()
}

#[test]
fn a_wild_store_names_the_one_launch_that_made_it_and_how_to_find_the_line() {
    let user = User::alone();
    let lines = "call store<<<1, 1>>>(a_d, 1_8)\ncall store<<<1, 1>>>(a_d, 2_8**55)\ncall store<<<1, 1>>>(a_d, 2_8)";
    run(&user, lines).exits(1).says("out of bounds").says("`-Mbounds` or `--sanitize`");
    assert_eq!(said(&user), ["6 the kernel `store` made an illegal memory access"]);
    assert_eq!(user.json("r.json")["kernels"][0]["launches"], 2);
}

#[test]
fn a_stop_in_a_kernel_is_told_as_such_and_files_are_flushed() {
    let user = User::alone();
    let ran = run(&user, "open (9, file='log')\nwrite (9, '(a)') 'so far'\ncall guard<<<1, 1>>>(-1)");
    let ran = ran.exits(1).says("reached a `stop`");
    assert!(ran.stdout.contains("negative") && !ran.stderr.contains("SIG"), "{ran:?}");
    assert_eq!((said(&user), user.read("log")), (vec!["7 the kernel `guard` stopped".into()], "so far\n".into()));
}

#[test]
fn a_fault_in_a_graph_names_the_launch_that_was_captured() {
    let user = User::alone();
    let lines = "type(cudaGraph) :: graph; type(cudaGraphExec) :: exec; integer(8) :: stream
        status = cudaStreamCreate(stream)
        status = cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal)
        call guard<<<1, 1, 0, stream>>>(-1)
        call guard<<<1, 1, 0, stream>>>(1)
        status = cudaStreamEndCapture(stream, graph)
        status = cudaGraphInstantiate(exec, graph, 0)
        status = cudaGraphLaunch(exec, stream)";
    run(&user, lines).exits(1);
    assert_eq!(said(&user), ["8 the kernel `guard` stopped"]);
}

#[test]
fn a_fault_that_is_a_status_stays_and_is_an_error_unless_the_program_saw_it() {
    let user = User::alone();
    let launches = "call guard<<<1, 1>>>(1)\ncall split<<<1, 32>>>(a_d)\ncall guard<<<1, 1>>>(1)\n";
    for (end, status, severity) in
        [("", 1, "error"), ("a = a_d", 1, "error"), ("if (cudaDeviceSynchronize() /= 719) call exit(2)", 0, "warning")]
    {
        run(&user, &format!("{launches}{end}")).exits(status).says(&format!("{severity}[runtime]"));
        assert_eq!(said(&user), ["6 the kernel `split` can never finish (CUDA error 719, cudaErrorLaunchFailure)"]);
    }
}

#[test]
fn a_refused_launch_names_its_limit_and_is_not_counted_even_if_the_program_crashes() {
    let user = User::alone();
    let lines = "call store<<<1, 128>>>(a_d, 1_8)\ncall store<<<1, 129>>>(a_d, 1_8)\ncall guard<<<1, 1, 50000>>>(1)\ncall abort";
    run(&user, lines).exits(134);
    let expected = [
        "6 this launch did not run: its block has 129 threads, but the kernel's `launch_bounds` allows 128",
        "7 this launch did not run: it asks for 50000 bytes of shared memory, but may have 49152; \
         `cudaFuncSetAttribute` can raise that",
    ];
    assert_eq!(said(&user), expected);
    assert_eq!(user.json("r.json")["timings"]["launchSites"].as_array().unwrap().len(), 1);
}

#[test]
fn a_block_whose_registers_would_not_fit_on_a_gpu_is_refused_each_time() {
    let source = example("registers.cuf").replace(
        "call hungry<<<blocks, threads>>>(rings, steps)",
        "do i = 1, 3; call hungry<<<1, 512>>>(rings, 1); end do",
    );
    let user = User::alone();
    user.write(
        "a.cuf",
        source
            .replace("blocks = 528", "blocks = 1")
            .replace("  real(8) :: ring(cells)\n", "  real(8) :: ring(cells)\n  integer :: i\n"),
    );
    let ran = user.cufo("run a.cuf").exits(0).says("its block has 512 threads, but with");
    ran.says("there is room for 384").says("3 launches here did not run");
}

#[test]
fn a_program_that_asks_for_the_error_is_not_warned() {
    let user = User::alone();
    run(&user, "call store<<<1, 129>>>(a_d, 1_8)\nprint '(l1)', cudaGetLastError() /= 0").exits(0).prints("T\n");
    assert_eq!(said(&user), [""; 0]);
}

#[test]
fn each_mistake_of_the_example_is_found_by_its_own_check() {
    let user = User::alone();
    user.write("m.cuf", example("mistakes.cuf")).cufo("run --sanitize -Mbounds m.cuf").exits(0).prints("sum = 100\n");
    user.cufo("run m.cuf -- launch").exits(0).says("its block is 2048 along x").says("m.cuf:37");
    let ran = user.cufo("run -Mbounds m.cuf -- bounds").exits(1).says("m.cuf:14");
    ran.says("the index 101 of dimension 1 is outside 1:100").says("thread (5,1,1) of block (4,1,1)");
    user.cufo("run --sanitize m.cuf -- unwritten").exits(1).says("`c(1)` is read, but is uninitialised");
    user.cufo("run --sanitize m.cuf -- race").exits(1).says("race").says("m.cuf:21");
}
