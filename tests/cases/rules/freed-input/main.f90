program freed_input
  implicit none
  real, allocatable :: a(:), b(:)
  allocate(a(3), b(4))
  call release(a, b)
  print *, allocated(a), allocated(b)
contains
  subroutine release(x, y)
    real, allocatable, intent(in) :: x(:)
    real, allocatable :: y(:)
    intent(in) :: y
    deallocate(x)
    if (allocated(y)) deallocate(y)
  end subroutine
end program
