program main
  use timing
  implicit none
  integer :: n = 6144, i, j
  real(8) :: change, changes = 0
  real(8), allocatable :: old(:,:), new(:,:)

  allocate(old(0:n+1, 0:n+1), new(0:n+1, 0:n+1))
  !$acc data create(old, new)
  !$acc host_data use_device(old)
  call fill_doubles(old, size(old), 1)
  !$acc end host_data
  do while (timing_loop())
    change = 0
    !$acc kernels
    do j = 1, n
      do i = 1, n
        new(i,j) = 0.25d0 * (old(i-1,j) + old(i+1,j) + old(i,j-1) + old(i,j+1))
        change = max(change, abs(new(i,j) - old(i,j)))
      end do
    end do
    do j = 1, n
      do i = 1, n
        old(i,j) = new(i,j)
      end do
    end do
    !$acc end kernels
    changes = changes + change
  end do
  !$acc host_data use_device(old)
  call print_answer(changes * weighed_doubles(old, size(old)))
  !$acc end host_data
  !$acc end data
end program
