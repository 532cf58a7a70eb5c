//! What the generated CUDA may assume of components, of wide elements and of arrays with one shape.

use itertools::Itertools;

use crate::{accepted, compile, file};

fn cuda(text: &str) -> String {
    accepted(compile(&[file("k.cuf", text)], &[], "-acc")).cuda.text
}

/// The different names that follow `start`.
fn names_after(cuda: &str, start: &str) -> String {
    let name = |rest: &str| rest.chars().take_while(|&c| c.is_alphanumeric() || "._".contains(c)).collect::<String>();
    cuda.split(start).skip(1).map(name).unique().join(" ")
}

#[test]
fn only_what_no_store_can_reach_is_steady() {
    for (body, read_only, restricted) in [
        ("print *, x%a(1) + y%a(1) + plain(1)", "x.a y.a", "x y plain"),
        ("x%b(1) = x%a(1) + x%b(2) + y%a(1) + plain(1)", "x.a", "x y"),
        ("x%b = abs(x%a); call fill(x%b)", "x.a", "x y"),
        ("call fill_b(x); x%b(2) = x%a(1)", "x.a", "x y"),
        ("i = atomicadd(x%b(1), x%a(1)); x%b(2) = x%a(2); call syncthreads()", "x.a", "x y"),
        ("x%n = x%a(1); x%b(1) = 0", "x.a", "y"),
        ("plain(1) = x%a(1)", "", "x y"),
        ("do while (atomicadd(x%b(1), 0) == 0); end do; call threadfence(); x%b(2) = x%a(1)", "", ""),
        ("block; volatile :: plain; do while (plain(1) == 0); end do; end block; print *, x%a(1)", "", ""),
        ("y%b(1) = x%a(1)", "", "x y"),
        ("y%n = x%a(1)", "", "x plain"),
        ("call fill(x%a); x%b(1) = x%a(1)", "", "x y"),
        ("call fill_b(x); x%a(1) = x%b(1)", "", "x y"),
        ("call fill_b_of_copy(x); x%a(1) = x%b(1)", "", "x y"),
        ("call fill_other(); x%b(1) = x%a(1)", "", "x y other"),
        ("x%b(1) = x%p(1)", "", "x y"),
        ("x%p(1) = x%a(1)", "", ""),
        ("view => x%a; view(1) = 0; x%b(1) = x%a(1)", "", ""),
        ("allocate(x%b(1)); x%b(1) = x%a(1)", "", ""),
        ("x%children(1)%n = y%n + x%children(2)%a(1)", "", ""),
        ("x%children(1)%b(1) = x%a(1)", "", "x y"),
    ] {
        let cuda = cuda(&format!(
            "module m
               type t
                 integer :: n
                 integer, allocatable, managed :: a(:), b(:)
                 integer, pointer, device :: p(:)
                 type(t), allocatable, managed :: children(:)
               end type
               type(t), managed :: other
             contains
               attributes(device) subroutine fill(a)
                 integer :: a(:)
                 a = 0
               end subroutine
               attributes(device) subroutine fill_b(x)
                 type(t) :: x
                 call fill(x%b)
               end subroutine
               attributes(device) subroutine fill_b_of_copy(x)
                 type(t), value :: x
                 x%b(1) = 0
               end subroutine
               attributes(device) subroutine fill_other()
                 other%b(1) = 0
               end subroutine
               attributes(global) subroutine k(x, y, plain)
                 type(t), target :: x, y
                 integer :: plain(*)
                 integer, pointer :: view(:)
                 {body}
               end subroutine
             end module"
        ));
        let found = [names_after(&cuda, "read_only("), names_after(&cuda, "__restrict__ ")];
        assert_eq!(found, [read_only, restricted], "{body}");
    }
}

#[test]
fn wide_elements_are_read_whole_unless_their_places_are_wanted() {
    for (body, is_whole) in [
        ("to(1) = conjg(from(1)) + from(size(from))%re", true),
        ("to = from", true),
        ("to(1) = from(1) + loc(from(2))", false),
        ("from(1) = from(2); to(1) = 0", false),
    ] {
        let cuda = cuda(&format!("attributes(global) subroutine k(to, from)\ncomplex :: to(:), from(:)\n{body}\nend"));
        assert_eq!(cuda.contains("from = cufo::Whole("), is_whole, "{body}");
        assert!(cuda.contains("cufo::aligned<8>(to)"), "{body}");
    }
}

#[test]
fn arrays_that_are_given_one_shape_share_their_strides() {
    let allocatable = |statements: &str| format!("real, allocatable :: u(:,:), v(:,:), w(:,:)\n{statements}");
    for (preamble, shares) in [
        ("real :: u(0:n, n), v(0:n, n)".into(), true),
        ("real :: u(0:n, n), v(n, n)".into(), false),
        (allocatable("allocate(u(n,n), v(n, n))"), true),
        (allocatable("allocate(u(n,n))\nallocate(v(n,n))"), true),
        (allocatable("allocate(u(n,n))\nn = 2 * n\nallocate(v, mold=u)"), true),
        (allocatable("allocate(u(n,n))\nn = 2 * n\nallocate(v(n,n))"), false),
        (allocatable("allocate(u(n+1,n), v(n,n+1))"), false),
        (allocatable("allocate(u(n,n), v(n,n))\nif (n > 1) call move_alloc(w, v)"), false),
    ] {
        let text =
            format!("subroutine s(n)\n{preamble}\n!$acc parallel loop\ndo i = 1, n\nv(1,i) = u(1,i)\nend do\nend");
        assert_eq!(cuda(&text).contains("tuned(v, v_layout_, u_layout_)"), shares, "{preamble}");
    }
}

#[test]
fn a_reduction_is_left_to_unroll_only_if_one_trip_cannot_keep_memory_busy() {
    for (term, is_left) in [("a(i) * a(i)", true), ("a(i) * b(i)", false)] {
        let text =
            format!("real(8), device :: a(99), b(99)\n!$cuf kernel do\ndo i = 1, 99\ns = s + {term}\nend do\nend");
        assert_eq!(!cuda(&text).contains("#pragma unroll 1"), is_left, "{term}");
    }
}
