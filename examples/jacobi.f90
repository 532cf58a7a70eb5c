! Relaxes a plate with one hot edge until it settles. Run it with -acc, and add -Minfo to see what the loops became.
program jacobi
  implicit none
  integer, parameter :: n = 16
  real(8) :: plate(0:n+1, 0:n+1), next(n, n), change
  integer :: i, j

  plate = 0
  plate(:, 0) = 100
  change = huge(change)
  !$acc data copy(plate) create(next)
  do while (change > 1d-4)
    change = 0
    !$acc kernels
    do j = 1, n
      do i = 1, n
        next(i, j) = (plate(i-1, j) + plate(i+1, j) + plate(i, j-1) + plate(i, j+1)) / 4
        change = max(change, abs(next(i, j) - plate(i, j)))
      end do
    end do
    plate(1:n, 1:n) = next
    !$acc end kernels
  end do
  !$acc end data
  ! Four such plates, one for each edge, add up to a plate that is 100 throughout.
  print '(a, f4.1)', 'mean temperature = ', sum(plate(1:n, 1:n)) / n**2
end program
