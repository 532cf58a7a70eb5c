! Each construct runs on the device and then on the host, from the same start.
module state
  implicit none
  integer, parameter :: n = 70, m = 90
  type :: mesh
    integer :: cells
    real(8), allocatable :: weight(:)
  end type
  real(8), allocatable, target :: a(:), b(:), c(:,:), d(:,:), flat(:)
  integer :: order(n), whole
  real(8) :: first, second
  type(mesh) :: grid
contains
  subroutine reset()
    integer :: i
    a = [(1d0 + mod(7 * i, 13), i = 1, n)]
    b = [(2d0 + mod(5 * i, 11), i = 1, n)]
    flat = [(1d0 * mod(3 * i, 17), i = 1, n * m)]
    c = reshape(flat, [n, m])
    d = 1 + c / 4
    order = [(1 + mod(i * i, n), i = 1, n)]
    grid = mesh(n - 3, b / 2)
    first = 0.5d0
    second = -1
    whole = 3
  end subroutine

  function snapshot()
    real(8), allocatable :: snapshot(:)
    snapshot = [a, b, flat, reshape(c, [n * m]), reshape(d, [n * m]), grid%weight, first, second, real(whole, 8)]
  end function

  subroutine host_loops(on)
    logical, intent(in) :: on
    integer :: step, i
    real(8) :: change
    !$acc kernels if(on)
    sweeps: do step = 1, 50
      if (mod(step, 3) == 0) cycle sweeps
      change = 0
      do i = 2, n - 1
        b(i) = (a(i - 1) + a(i + 1)) / 2
        change = max(change, abs(b(i) - a(i)))
      end do
      if (step < 5) then
        a(2:n-1) = b(2:n-1)
      else if (a(2) > 0) then
        a(2:n-1) = (a(2:n-1) + b(2:n-1)) / 2
      end if
      if (change < 0.5d0) exit
    end do sweeps
    whole = step
    do while (a(1) < 100)
      a = 2 * a
    end do
    first = change
    !$acc end kernels
  end subroutine

  subroutine array_syntax(on)
    logical, intent(in) :: on
    integer :: i, j
    !$acc kernels if(on)
    first = sum(a * b) + dot_product(a, b)
    a = a / maxval(a)
    b(whole:) = b(:n + 1 - whole) + b(1)
    b(order(2):n) = b(1:n + 1 - order(2))
    where (c > 8)
      c = -c
    elsewhere
      d = c + d
    end where
    forall (i = 1:n, j = 1:m, i /= j) d(i, j) = d(i, j) + a(i)
    c(:, 2) = matmul(d, flat(:m))
    whole = count(c < 0)
    second = minval(c(:, 3:))
    !$acc end kernels
  end subroutine

  subroutine scalars(on)
    logical, intent(in) :: on
    integer :: i, k
    real(8) :: t
    logical :: found
    found = .false.
    k = 0
    !$acc kernels if(on)
    do i = n, 1, -3
      second = a(i) * b(i)
      flat(i) = second
    end do
    do i = 1, n
      if (a(i) > 12) found = .true.
    end do
    do i = 1, n
      if (b(i) > 9) t = b(i) + i
    end do
    do i = 1, n
      if (a(i) > 6) then
        k = k + 1
        c(k, 1) = a(i)
      end if
    end do
    do i = 1, n
      if (a(i) == 5) exit
    end do
    whole = i + 100 * k
    !$acc end kernels
    first = merge(t, -t, found)
  end subroutine

  subroutine subscripts(on)
    logical, intent(in) :: on
    real(8), pointer :: p(:), q(:)
    integer :: i, j, k, at, rows
    integer(8) :: long
    p => a(2:)
    q => a(:n-1)
    rows = n
    !$acc kernels if(on)
    do j = 1, m
      do i = 1, rows
        at = i + (j - 1) * rows
        flat(at) = flat(at) + i - j
      end do
    end do
    do j = 1, m - 1
      do i = 1, rows + 1
        flat(i + (j - 1) * rows) = flat(i + (j - 1) * rows) / 2 + j
      end do
    end do
    do i = 1, n - 1
      p(i) = q(i) + 1
    end do
    do i = 1, n
      b(order(i)) = b(order(i)) + i
    end do
    do long = 1, n / 2
      b(2 * long) = b(2 * long - 1)
    end do
    do j = 2, m
      do i = 1, n
        c(i, j) = c(i, j - 1) + d(i, j)
      end do
    end do
    do j = 1, n
      do k = 1, 5
        do i = 1, j
          d(i, j) = d(i, j) + c(i, k) * b(k)
        end do
      end do
    end do
    !$acc end kernels
  end subroutine

  subroutine constructs(on)
    logical, intent(in) :: on
    integer :: i, j
    !$acc kernels if(on)
    do i = 1, grid%cells
      grid%weight(i) = grid%weight(i) + a(i)
    end do
    block
      real(8) :: scale, row(n)
      scale = b(4)
      row = a * scale
      do concurrent (j = 1:m, i = 1:n, i < j)
        c(i, j) = row(i) + scale
      end do
    end block
    associate (edge => d(:, m))
      edge = edge + b
    end associate
    select case (whole)
    case (3)
      b = -b
    end select
    !$acc end kernels
    !$acc kernels if(on)
    i = 0
10  i = i + 1
    a = a + i
    if (i < 3) goto 10
    !$acc end kernels
  end subroutine

  subroutine compare(name, run)
    character(*), intent(in) :: name
    interface
      subroutine run(on)
        logical, intent(in) :: on
      end subroutine
    end interface
    real(8), allocatable :: start(:), device(:)
    call reset()
    start = snapshot()
    call run(.true.)
    device = snapshot()
    call reset()
    call run(.false.)
    print '(a, 2(1x, a, i6))', name, 'changed', count(device /= start), 'wrong', &
      count(abs(device - snapshot()) > 1d-12 * abs(device))
  end subroutine
end module

program main
  use state
  call compare('host loops', host_loops)
  call compare('array syntax', array_syntax)
  call compare('scalars', scalars)
  call compare('subscripts', subscripts)
  call compare('constructs', constructs)
end program
