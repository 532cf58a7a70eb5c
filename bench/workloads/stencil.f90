program main
  use timing
  implicit none
  integer :: n = 384, i, j, k
  real(8) :: centre = 0.4d0, side = 0.1d0
  real(8), allocatable :: u(:,:,:), v(:,:,:)

  allocate(u(0:n+1, 0:n+1, 0:n+1), v(0:n+1, 0:n+1, 0:n+1))
  !$acc data create(u, v)
  !$acc host_data use_device(u, v)
  call fill_doubles(u, size(u), 1)
  call fill_doubles(v, size(v), 2)
  !$acc end host_data
  do while (timing_loop())
    !$acc parallel loop collapse(3)
    do k = 1, n
      do j = 1, n
        do i = 1, n
          v(i,j,k) = centre * u(i,j,k) + side * (u(i-1,j,k) + u(i+1,j,k) + u(i,j-1,k) + u(i,j+1,k) + u(i,j,k-1) + u(i,j,k+1))
        end do
      end do
    end do
  end do
  !$acc host_data use_device(v)
  call print_answer(weighed_doubles(v, size(v)))
  !$acc end host_data
  !$acc end data
end program
