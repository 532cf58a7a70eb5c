program main
  use timing
  implicit none
  integer :: n = 2**26, i
  real(8) :: scalar = 0.4d0
  real(8), allocatable :: a(:), b(:), c(:)

  allocate(a(n), b(n), c(n))
  !$acc data create(a, b, c)
  !$acc host_data use_device(a, b, c)
  call fill_doubles(a, n, 1)
  call fill_doubles(b, n, 2)
  call fill_doubles(c, n, 3)
  !$acc end host_data
  do while (timing_loop())
    !$acc parallel loop
    do i = 1, n
      a(i) = b(i) + scalar * c(i)
    end do
  end do
  !$acc host_data use_device(a)
  call print_answer(weighed_doubles(a, n))
  !$acc end host_data
  !$acc end data
end program
