program main
  use timing
  implicit none
  integer :: n = 2**26, i
  real(8) :: scalar = 0.4d0
  real(8), allocatable :: a(:), b(:), c(:)

  a = noise([(i, i = 1, n)], 1)
  b = noise([(i, i = 1, n)], 2)
  c = noise([(i, i = 1, n)], 3)
  !$acc data copy(a) copyin(b, c)
  do while (timing_loop())
    !$acc parallel loop
    do i = 1, n
      a(i) = b(i) + scalar * c(i)
    end do
  end do
  !$acc end data
  print '(a, es26.17)', 'answer', sum(a * noise([(i, i = 1, n)], 9))
end program
