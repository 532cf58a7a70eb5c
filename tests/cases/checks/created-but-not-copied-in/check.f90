program main
  implicit none
  real :: a(100), b(100)
  integer :: i
  a = 1
  !$acc parallel loop create(a) copyout(b)
  do i = 1, 100
    b(i) = 2 * a(i)   ! <-- here
  end do
  print *, b(1)
end program
