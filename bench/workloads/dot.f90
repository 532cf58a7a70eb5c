program main
  use timing
  implicit none
  integer :: n = 2**26, i
  real(8) :: total, first = -1
  real(8), allocatable :: a(:), b(:)

  a = noise([(i, i = 1, n)], 1)
  b = noise([(i, i = 1, n)], 2)
  !$acc data copyin(a, b)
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
  print '(a, es26.17)', 'answer', total
end program
