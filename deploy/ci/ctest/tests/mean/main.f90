program mean
  implicit none
  integer :: i, n
  real(8) :: total

  read *, n
  total = 0
  !$acc parallel loop reduction(+:total)
  do i = 1, n
    total = total + 1d0 / i
  end do
  print *, 'mean =', total / n
end program mean
