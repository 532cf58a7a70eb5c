! flags: -acc
module flags
  logical :: seen
  real :: scratch
contains
  subroutine search(x, n, found)
    real :: x(n)
    logical :: found
    !$acc parallel loop
    do i = 1, n
      scratch = 2 * x(i)
      if (scratch > 5) found = .true.  ! warning[device]: `found` is private
      if (scratch > 5) seen = .true.  ! warning[device]: `seen` is private
    end do
  end subroutine
end module
