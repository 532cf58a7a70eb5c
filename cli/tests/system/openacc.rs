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
    user.cufo("run -acc --gpus 2 --env ACC_DEVICE_NUM=1 a.f90").exits(0).prints("1 F");
    user.cufo("run -acc --env ACC_DEVICE_TYPE=host a.f90").exits(0).prints(" T");
    user.cufo("run -acc --env ACC_DEVICE_NUM=1 a.f90").exits(1).says("there is no device 1");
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
    for (flags, value) in [("-ta=multicore", "2.0"), ("-acc=host", "2.0"), ("-acc=gpu,host", "1.0")] {
        user.cufo(&format!("run {flags} a.f90")).exits(0).prints(value);
    }
}
