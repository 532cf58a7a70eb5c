module shapes
  implicit none
  type :: particle
    real :: mass, speed
  end type
  real, allocatable :: weights(:)
contains
  pure real function energy(p, i)
    type(particle), intent(in) :: p
    integer, intent(in) :: i
    energy = weights(i) * p%mass * p%speed**2 / 2
  end function

  subroutine scale(a, by)
    real, intent(inout) :: a(:)
    real, intent(in) :: by
    integer :: i
    do concurrent (i = 1:size(a))
      a(i) = by * a(i)
    end do
  end subroutine
end module

program main
  use shapes
  use openacc
  implicit none
  integer, parameter :: n = 100
  type(particle), allocatable :: p(:)
  real :: fixed(n), total, pair(2), offset
  logical :: where_run(1)
  integer :: i

  p = [(particle(2, i), i = 1, n)]
  weights = [(1, i = 1, n)]
  call scale(weights, 3.0)
  total = 0
  offset = 10
  do concurrent (integer :: k = 1:n) local(pair) local_init(offset) reduce(+:total)
    offset = offset + k
    pair = [energy(p(k), k), offset]
    fixed(k) = sum(pair)
    total = total + pair(2)
  end do
  call scale(fixed, 2.0)
  do concurrent (i = 1:1)
    where_run(i) = acc_on_device(acc_device_not_host)
  end do
  print *, fixed(1), fixed(n), total, offset, where_run
end program
