program main
  use omp_lib
  use openacc
  implicit none
  integer, parameter :: n = 4001, threads = 8, rounds = 200
  real(8) :: x(n), y(n), z, exact
  integer :: me, first, last, round, i, wrong, devices(0:threads-1)

  x = [(mod(i, 7), i = 1, n)]
  y = [(mod(i, 5), i = 1, n)]
  wrong = 0
  !$omp parallel num_threads(threads) private(me, first, last, round, i, z, exact) reduction(+:wrong)
  me = omp_get_thread_num()
  call acc_set_device_num(mod(me, acc_get_num_devices(acc_device_nvidia)), acc_device_nvidia)
  first = me * n / threads + 1
  last = (me + 1) * n / threads
  exact = dot_product(x(first:last), y(first:last))
  do round = 1, rounds
    z = round
    !$acc kernels loop reduction(+:z) async(mod(round, 3))
    do i = first, last
      z = z + x(i) * y(i)
    end do
    !$acc wait
    if (z /= exact + round) wrong = wrong + 1
  end do
  devices(me) = acc_get_device_num(acc_device_nvidia)
  !$omp end parallel
  print *, 'wrong', wrong, 'devices', devices
end program
