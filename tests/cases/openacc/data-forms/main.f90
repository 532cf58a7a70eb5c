module forms
  use openacc
  implicit none
  type :: line
    real, allocatable :: x(:)
  end type
  type :: field
    integer :: n = 0
    real :: gain = 2, total = 1
    character(3) :: name = 'abc'
    real, allocatable :: v(:)
  contains
    procedure :: amplify
  end type
  integer :: limit
  real, allocatable :: table(:)
  !$acc declare create(limit, table)
contains
  subroutine amplify(this)
    class(field), intent(inout) :: this
    integer :: i
    !$acc parallel loop reduction(+:this%total)
    do i = 1, this%n
      if (this%name == 'abc') this%v(i) = this%gain * this%v(i)
      this%total = this%total + this%v(i)
    end do
  end subroutine

  subroutine add(a, n, b, s)
    integer, intent(in) :: n
    real :: a(*)
    real, optional :: b(:), s
    integer :: i
    !$acc parallel loop
    do i = 2, n
      a(i) = a(i) + 1
      if (present(b)) a(i) = a(i) + b(i)
      if (present(s)) a(i) = a(i) * s
    end do
  end subroutine

  subroutine shift(to, from)
    real :: to(:), from(:)
    !$acc kernels
    to = from + 1
    !$acc end kernels
  end subroutine

  subroutine count_calls(a, early)
    real :: a(4), scratch(4)
    logical, intent(in) :: early
    integer, save :: calls(1) = 0
    !$acc declare copy(a) create(scratch, calls)
    !$acc serial
    calls(1) = calls(1) + 1
    scratch = calls(1)
    a = a + scratch
    !$acc end serial
    if (early) return
    !$acc kernels
    a = -a
    !$acc end kernels
  end subroutine

  real function length(p)
    !$acc routine seq
    type(line), intent(in) :: p
    length = sum(p%x) * table(2)
  end function
end module

program main
  use forms
  use iso_c_binding
  implicit none
  real :: a(6), b(12), two(2, 6), four(4)
  real, allocatable :: heap(:)
  real, pointer :: scalar
  type(field) :: f
  type(line) :: lines(3)
  type(c_ptr) :: address
  integer :: i, hits
  common /shared/ b

  a = 1
  b = [(i, i = 1, 12)]
  call add(a, 4)
  call add(a, 5, b(::2), 2.0)
  print '(a, 6f6.1)', 'optional and assumed size', a

  two = reshape(b, [2, 6])
  call shift(two(1, :), two(2, :))
  print '(a, 6f6.1)', 'interleaved', two(1, :)
  !$acc data copyin(two)
  two = 0
  !$acc update self(two(2, 6:1:-2))
  !$acc end data
  print '(a, 6f6.1)', 'every other', two(2, :)

  f%v = a
  f%n = 3
  call f%amplify()
  !$acc enter data copyin(f, f%v)
  f%n = 0
  call f%amplify()
  !$acc update self(f)
  !$acc exit data copyout(f%v) delete(f)
  print '(a, 4f6.1, i2)', 'object', f%v(:3), f%total, f%n

  four = 0
  call count_calls(four, .true.)
  call count_calls(four, .false.)
  print '(a, f6.1, l2)', 'declare', four(1), acc_is_present(four)

  table = [5.0, 0.5]
  !$acc update device(table)
  !$acc enter data copyin(lines)
  do i = 1, 3
    lines(i)%x = b(:i + 1)
    !$acc enter data copyin(lines(i)%x)
  end do
  !$acc serial
  limit = 3
  !$acc end serial
  !$acc parallel loop
  do i = 1, limit
    a(i) = length(lines(i)) + lines(i)%x(i)
  end do
  print '(a, 3f6.1, i2)', 'attached', a(:3), limit

  hits = 10
  !$acc enter data copyin(hits)
  !$acc parallel loop reduction(+:hits)
  do i = 1, 5
    hits = hits + i
  end do
  !$acc parallel loop reduction(+:hits) present(hits) async
  do i = 1, 5
    hits = hits + 100
  end do
  i = hits
  !$acc exit data copyout(hits) wait
  print *, 'reduced on the device', i, hits

  allocate(scalar, heap(5))
  scalar = 4
  !$acc data create(zero: heap) no_create(two)
  !$acc kernels
  scalar = scalar + heap(2) + 1
  if (scalar < 0) two = 1
  !$acc end kernels
  !$acc end data
  !$acc enter data create(heap)
  deallocate(heap)
  allocate(heap(5))
  print '(a, f6.1, l2)', 'zeroed, then freed', scalar, acc_is_present(heap)

  address = acc_malloc(24)
  call acc_memcpy_to_device(address, b, 24)
  call acc_map_data(a, address, 24)
  !$acc kernels present(a)
  a = a**2
  !$acc end kernels
  call acc_memcpy_from_device(four, acc_deviceptr(a(3)), 16)
  call acc_unmap_data(a)
  call acc_free(address)
  print '(a, 4f6.1)', 'mapped', four

  call acc_set_device_type(acc_device_host)
  !$acc serial create(four)
  four(1) = merge(1, 0, acc_on_device(acc_device_host))
  !$acc end serial
  print '(a, f6.1)', 'on the host', four(1)
end program
