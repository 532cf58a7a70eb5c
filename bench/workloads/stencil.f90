program main
  use timing
  implicit none
  integer :: n = 384, i, j, k
  real(8) :: centre = 0.4d0, side = 0.1d0
  real(8), allocatable :: u(:,:,:), v(:,:,:)

  allocate(u(0:n+1, 0:n+1, 0:n+1), v(0:n+1, 0:n+1, 0:n+1))
  u = reshape(noise([(i, i = 1, size(u))], 1), shape(u))
  v = reshape(noise([(i, i = 1, size(v))], 2), shape(v))
  !$acc data copyin(u) copy(v)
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
  !$acc end data
  print '(a, es26.17)', 'answer', sum(reshape(v, [size(v)]) * noise([(i, i = 1, size(v))], 9))
end program
