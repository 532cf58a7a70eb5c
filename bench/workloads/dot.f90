program main
  use timing
  implicit none
  integer :: n = 2**26, i
  real(8) :: total, first = -1
  real(8), allocatable :: a(:), b(:)

  allocate(a(n), b(n))
  !$acc data create(a, b)
  !$acc host_data use_device(a, b)
  call fill_doubles(a, n, 1)
  call fill_doubles(b, n, 2)
  !$acc end host_data
  do while (timing_loop())
    total = 0
    !$acc parallel loop reduction(+:total)
    do i = 1, n
      total = total + a(i) * b(i)
    end do
    if (first < 0) first = total
    if (total /= first) error stop 'two sums differ'
  end do
  !$acc end data
  call print_answer(total)
end program
