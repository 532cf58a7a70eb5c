subroutine relax(a, b, n, m, worst, where)
  integer :: n, m, i, j, where(n)
  real :: a(n, m), b(n, m), worst
  !$acc kernels copy(b(:, 1:m))
  do i = 2, n - 1
    do j = 2, m - 1
      b(i, j) = a(i - 1, j) + a(i, j + 1)
      worst = max(worst, b(i, j))
    end do
  end do
  do i = 2, n
    b(i, 1) = b(i - 1, 1)
  end do
  do i = 1, n
    b(where(i), 1) = i
  end do
  !$acc end kernels
end subroutine

subroutine count_up(a, n, last)
  integer :: n, i, last, a(n)
  !$acc parallel loop
  do i = 1, n
    last = a(i)
    a(i) = last + 1
  end do
  print *, last
end subroutine
