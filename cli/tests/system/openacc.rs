//! What an OpenACC program is told when its data or its device is not there, and how it is timed.

use crate::support::User;

fn with(lines: &str) -> User {
    let user = User::alone();
    user.write("a.f90", format!("use openacc\nreal :: a(100)\na = 1\n{lines}\nend"));
    user
}

#[test]
fn partly_present_data_is_named_with_both_ranges_and_both_lines() {
    let ran = with("!$acc enter data copyin(a(1:50))\n!$acc update self(a(40:60))").cufo("run -acc a.f90").exits(1);
    ran.says("`a(40:60)`").says("`a(1:50)`").says("from a.f90:4").says("a.f90:5");
}

#[test]
fn absent_data_is_named_with_its_range_and_line() {
    let ran = with("!$acc kernels present(a(3:9))\na(3) = 2\n!$acc end kernels").cufo("run -acc a.f90").exits(1);
    ran.says("`a(3:9)`").says("not present").says("a.f90:4");
}

#[test]
fn the_environment_chooses_the_device() {
    let user =
        with("print '(i0, l2)', acc_get_device_num(acc_device_nvidia), acc_get_device_type() == acc_device_host");
    user.cufo("run -acc --gpus 2 --env ACC_DEVICE_NUM=1 a.f90").exits(0).prints("1 F\n");
    assert!(user.cufo("run -acc --env ACC_DEVICE_TYPE=host a.f90").exits(0).stdout.ends_with(" T\n"));
    user.cufo("run -acc --env ACC_DEVICE_NUM=1 a.f90").exits(1).says("there is no device `1`");
}

#[test]
fn each_thread_is_timed_on_its_own_device() {
    let user = User::alone();
    let program = "use openacc\nuse omp_lib\nreal :: a(9)\n!$omp parallel num_threads(2) private(a)\n\
        call acc_set_device_num(1 - omp_get_thread_num(), acc_device_nvidia)\n\
        !$acc kernels copyout(a)\na = 1\n!$acc end kernels\n!$omp end parallel\nend";
    let ran = user.write("a.f90", program).cufo("run -acc -mp --gpus 2 --time a.f90").exits(0);
    ran.says("thread 0 on device 1").says("thread 1 on device 0");
}

#[test]
fn a_build_for_the_host_alone_shares_its_memory() {
    let user = with("!$acc kernels copyin(a)\na = 2\n!$acc end kernels\nprint '(f3.1)', a(1)");
    for (flags, value) in [("-ta=multicore", "2.0\n"), ("-acc=host", "2.0\n"), ("-acc=gpu,host", "1.0\n")] {
        user.cufo(&format!("run {flags} a.f90")).exits(0).prints(value);
    }
}

#[test]
fn a_guess_at_the_size_of_an_assumed_size_array_is_a_warning() {
    let call = "call s(a, 90)\ncontains\nsubroutine s(x, n)\nreal :: x(*)\n!$acc parallel loop\ndo i = 1, n\n\
        if (i < 9) x(i) = 0\nend do\nend subroutine";
    with(call).cufo("run -acc a.f90").exits(0).says("`x(1:90)` is copied, though");
}
