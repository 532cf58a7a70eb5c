//! Which form of a kernel a launch takes, and what the tuned one costs in registers.

use crate::support::User;

#[test]
fn only_launches_that_break_the_tuned_forms_promises_take_the_general_one() {
    let launches = [
        ("a(:,1), b", false),
        ("a(:,1), a(:,2)", false),
        ("a(:,1), a(3:3,1:1)", true),
        ("b, a(2,:)", false),
        ("a(2,:), b", true),
        ("b(4:1:-1), a", true),
        ("b, b", true),
        ("b(3:), b(1)", true),
        ("b(:2), b(3)", false),
        ("huge_one(:4), b", false),
        ("huge_one, b", true),
    ];
    let calls = launches.map(|(arguments, _)| format!("call add<<<1, 1>>>({arguments})")).join("\n");
    let program = format!(
        "module m
         contains
           attributes(global) subroutine add(to, from)
             integer(1) :: to(:), from(*)
             to(size(to, kind=8)) = from(1)
           end subroutine
         end module
         use m
         integer(1), device :: a(4,4), b(4)
         integer(1), device, allocatable :: huge_one(:)
         integer(1) :: last
         allocate(huge_one(3000000000_8))
         {calls}
         b = 42
         call add<<<1, 1>>>(huge_one, b)
         last = huge_one(3000000000_8)
         print '(i0)', last
         end"
    );
    let user = User::alone();
    user.write("forms.cuf", program).cufo("run --report r.json forms.cuf").exits(0).prints("42\n");
    let report = user.json("r.json");
    let general = report["timings"]["launchSites"].as_array().unwrap().iter().map(|site| site["generalLaunches"] == 1);
    assert_eq!(launches.iter().map(|&(arguments, _)| arguments).zip(general).collect::<Vec<_>>(), launches);
}

#[test]
fn a_component_too_large_for_32_bits_is_reached_to_its_end() {
    let program = "module m
          type holder
            integer(1), allocatable, device :: a(:)
          end type
        contains
          attributes(device) subroutine mark(a)
            integer(1) :: a(:)
            a(size(a, kind=8)) = 42
          end subroutine
          attributes(global) subroutine k(x)
            type(holder), value :: x
            call mark(x%a)
          end subroutine
        end module
        use m
        type(holder) :: x
        integer(1) :: last
        allocate(x%a(3000000000_8))
        call k<<<1, 1>>>(x)
        last = x%a(3000000000_8)
        print '(i0)', last
        end";
    User::alone().write("huge.cuf", program).cufo("run huge.cuf").exits(0).prints("42\n");
}

#[test]
fn a_component_keeps_bounds_beyond_32_bits_wherever_it_goes() {
    let program = "module m
          type holder
            integer, allocatable, device :: a(:)
          end type
        contains
          attributes(device) integer(8) function first(a)
            integer, allocatable :: a(:)
            first = lbound(a, 1, 8)
          end function
          attributes(global) subroutine fill(x, r)
            type(holder) :: x
            integer(8) :: r(:)
            x%a = 2
            x%a(5000000001_8:) = x%a(5000000001_8:) + 1
            r(1) = sum(x%a) + ubound(x%a, 1, 8)
          end subroutine
          attributes(global) subroutine hand_on(x, r)
            type(holder), target :: x
            integer(8) :: r(:)
            integer, pointer :: p(:)
            p => x%a
            r(2) = first(x%a)
            r(3) = ubound(p, 1, 8)
          end subroutine
        end module
        use m
        type(holder) :: x
        type(holder), device :: x_d
        integer(8), device :: r_d(3)
        integer(8) :: r(3)
        allocate(x%a(5000000000_8:5000000003_8))
        x_d = x
        call fill<<<1, 1>>>(x_d, r_d)
        call hand_on<<<1, 1>>>(x_d, r_d)
        r = r_d
        print '(*(i0, :, 1x))', r
        end";
    User::alone().write("far.cuf", program).cufo("run far.cuf").exits(0).prints("5000000014 5000000000 5000000003\n");
}

#[test]
fn elements_that_are_askew_and_strides_that_have_parted_take_the_general_form() {
    let program = "module m
          type askew
            real :: padding
            complex :: z(2)
          end type
          real, allocatable, device :: u(:,:), v(:,:)
        contains
          attributes(global) subroutine copy(z)
            complex :: z(2)
            v(2,2) = u(2,2) + z(1)
          end subroutine
        end module
        use m
        type(askew), device :: both
        complex, device :: z(2)
        allocate(u(2,2), v(2,2))
        call copy<<<1, 1>>>(z)
        call copy<<<1, 1>>>(both%z)
        u = spread([1.0, 2.0, 3.0], 2, 2)
        call copy<<<1, 1>>>(z)
        end";
    let user = User::alone();
    user.write("forms.cuf", program).cufo("run --report r.json forms.cuf").exits(0);
    let report = user.json("r.json");
    let general = report["timings"]["launchSites"].as_array().unwrap().iter().map(|site| site["generalLaunches"] == 1);
    assert_eq!(general.collect::<Vec<_>>(), [false, true, true]);
}

/// CUDA C with `__restrict__` needs 12 registers for this loop on sm_90.
#[test]
fn an_accumulating_loop_takes_no_more_registers_than_cuda_c() {
    let kernel = |name: &str, arrays: &str, declaration: &str| {
        format!(
            "attributes(global) subroutine {name}({arrays} count)
               {declaration}
               integer, value :: count
               at = threadIdx%x + blockDim%x * (blockIdx%x - 1)
               if (at > count) return
               do pass = 1, 20
                 total(at) = total(at) + left(at) + right(at)
               end do
             end subroutine\n"
        )
    };
    let module = format!(
        "module m
           implicit integer (a-z)
           integer, device, allocatable :: total(:), left(:), right(:)
         contains
           {}{}{}
         end module",
        kernel("assumed_shape", "total, left, right,", "integer :: total(:), left(:), right(:)"),
        kernel("explicit_shape", "total, left, right,", "integer :: total(count), left(count), right(count)"),
        kernel("module_arrays", "", ""),
    );
    let user = User::alone();
    user.write("m.cuf", module).cufo("build --sm 90 --toolkit 13.0 --report r.json m.cuf").exits(0);
    let report = user.json("r.json");
    let registers: Vec<_> =
        report["kernels"].as_array().unwrap().iter().map(|it| it["registers"].as_u64().unwrap()).collect();
    assert!(registers.len() == 3 && registers.iter().all(|&count| count <= 12), "{registers:?}");
}
