program partial_sections
  implicit none
  integer :: a(20, 20), b(20, 20), c(4, 6, 3), i, j

  a = 1
  !$acc parallel loop copy(a(1:10, 3))
  do i = 1, 10
    a(i, 3) = 0
  end do
  print *, sum(a)

  b = 5
  !$acc kernels copyin(a) copyout(b(2:19, 2:19))
  do j = 2, 19
    do i = 2, 19
      b(i, j) = a(i - 1, j)
    end do
  end do
  !$acc end kernels
  print *, sum(b)

  c = 1
  !$acc enter data copyin(c(:, 3:5, 2))
  !$acc parallel loop present(c(:, 3:5, 2))
  do j = 3, 5
    c(:, j, 2) = j
  end do
  !$acc exit data copyout(c(:, 3:5, 2))
  print *, sum(c)
end program
