! A dot product that OpenMP threads share, each on its own OpenACC device. To see what each device did:
!     cufo run -acc -mp --gpus 2 --time --notify tdot.f90
program tdot
  use openacc
  use omp_lib
  implicit none
  integer, parameter :: n = 10000
  real(8) :: x(n), y(n), total
  integer :: devices, device, first, last, i

  x = [(i, i = 1, n)]
  y = 0.5d0
  print '(a, f10.1)', 'on the host:    ', dot_product(x, y)

  devices = acc_get_num_devices(acc_device_nvidia)
  total = 0
  !$omp parallel do num_threads(devices) private(first, last) reduction(+:total)
  do device = 0, devices - 1
    call acc_set_device_num(device, acc_device_nvidia)
    first = device * n / devices + 1
    last = (device + 1) * n / devices
    total = total + part(x(first:last), y(first:last))
  end do
  print '(a, f10.1)', 'on the devices: ', total

contains

  real(8) function part(a, b)
    real(8), intent(in) :: a(:), b(:)
    integer :: k
    part = 0
    !$acc parallel loop copyin(a, b) reduction(+:part)
    do k = 1, size(a)
      part = part + a(k) * b(k)
    end do
  end function
end program
