! flags: -acc
subroutine too_few_loops(a, n)
  real :: a(n)
  !$acc parallel loop collapse(2)  ! error[device]: needs 2 counted loops
  do i = 1, n
    a(i) = 0
  end do
end subroutine

subroutine leaves(a, n)
  real :: a(n)
  !$acc data copy(a)
  if (n > 3) return  ! error[device]: cannot leave a `data` construct
  !$acc end data
end subroutine

subroutine bits_of_a_real(a, n)
  real :: a(n)
  !$acc parallel loop reduction(iand:x)  ! error[type]: `iand` cannot reduce real(4)
  do i = 1, n
    x = x + a(i)
  end do
end subroutine

subroutine reads(a, n)
  real :: a(n)
  !$acc parallel loop
  do i = 1, n
    read *, a(i)  ! error[device]: file I/O
  end do
end subroutine

subroutine private_parts(n)
  type bag
    real, allocatable :: items(:)
  end type
  type(bag) :: q
  !$acc parallel loop private(q)  ! error[unsupported]: allocatable components
  do i = 1, n
    q%items(1) = i
  end do
end subroutine
