program launch_order
  implicit none
  integer :: n = 100, a(100), b(100), i, j, total, top, shares
  integer, allocatable :: tall(:, :)

  a = [(i, i = 1, n)]
  total = 7
  top = 0
  !$acc kernels
  do i = 1, n
    total = total + a(i)
    top = max(top, mod(a(i), 17))
  end do
  do i = 1, n
    b(i) = 1
  end do
  do i = 1, top
    b(i) = total
  end do
  do i = 1, n
    total = total + b(i)
  end do
  a = 0
  !$acc end kernels
  print *, total, top, sum(b), sum(a)

  ! The outer loop has more trips than a grid has blocks along y.
  allocate(tall(4, 70000), source=0)
  !$acc parallel loop collapse(2) num_workers(1)
  do j = 1, size(tall, 2)
    do i = 1, 4
      tall(i, j) = 1
    end do
  end do
  print *, sum(tall)

  shares = 0
  !$acc kernels num_gangs(8)
  !$acc loop gang reduction(+:shares)
  do i = 1, 1000
    shares = 1
  end do
  !$acc end kernels
  print *, shares
end program
