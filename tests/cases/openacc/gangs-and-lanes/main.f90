! Each construct runs on the device and then on the host, from the same start.
module state
  implicit none
  integer, parameter :: n = 300, m = 11
  integer :: c(n, m), d(n, m), e(40, 9, m), row(m), bins(0:7), total
contains
  subroutine reset()
    integer :: i
    c = reshape([(mod(7 * i, 23), i = 1, n * m)], [n, m])
    e = reshape([(mod(5 * i, 19), i = 1, size(e))], shape(e))
    d = 1
    row = 2
    bins = 3
    total = 4
  end subroutine

  function snapshot()
    integer, allocatable :: snapshot(:)
    snapshot = [reshape(c, [size(c)]), reshape(d, [size(d)]), reshape(e, [size(e)]), row, bins, total]
  end function

  subroutine take(store, taken)
    integer, intent(inout) :: store
    integer, intent(out) :: taken
    taken = store
    store = store + 10
  end subroutine

  subroutine smooth(column, peak)
    !$acc routine vector
    integer, intent(inout) :: column(:)
    integer, intent(out) :: peak
    integer :: i, copy(n)
    copy = column
    peak = 0
    !$acc loop vector reduction(max:peak)
    do i = 2, n - 1
      column(i) = copy(i - 1) + copy(i + 1)
      peak = max(peak, column(i))
    end do
    peak = peak + column(2)
  end subroutine

  recursive integer function steps(k) result(count)
    !$acc routine seq
    integer, intent(in) :: k
    count = 0
    if (k > 1) count = 1 + steps(k / 2)
  end function

  subroutine between_loops(on)
    logical, intent(in) :: on
    integer :: i, j, k, base, sum
    !$acc parallel loop gang private(base, sum) reduction(+:total) if(on)
    do j = 1, m
      if (j == 4) cycle
      call take(row(j), base)
      sum = 0
      do while (sum < 9000)
        !$acc loop vector reduction(+:sum)
        do i = 1, n
          d(i, j) = d(i, j) + base + c(i, j)
          sum = sum + d(i, j)
        end do
        base = d(n, j)
        d(1, j) = sum
        if (base > 30) exit
      end do
      !$acc atomic
      bins(mod(j, 8)) = bins(mod(j, 8)) + 1
      total = total + sum
    end do
    !$acc parallel loop gang num_workers(2) vector_length(48) if(on)
    do j = 1, m
      !$acc loop worker private(sum)
      do k = 1, 9
        sum = k
        !$acc loop vector reduction(+:sum)
        do i = 1, 40
          sum = sum + e(i, k, j)
        end do
        e(1, k, j) = sum
      end do
    end do
  end subroutine

  subroutine routines(on)
    logical, intent(in) :: on
    integer :: j, peak
    !$acc parallel loop gang private(peak) if(on)
    do j = 1, m
      call smooth(c(:, j), peak)
      call smooth(d(:, j), row(j))
      d(1, j) = peak + steps(j)
    end do
  end subroutine

  subroutine private_arrays(on)
    logical, intent(in) :: on
    integer, allocatable :: work(:)
    integer :: i, j, large(3000), start(4)
    allocate(work(-1:n - 2))
    start = [1, 2, 3, 4]
    !$acc parallel loop gang private(work) if(on)
    do j = 1, m
      !$acc loop vector
      do i = 1, n
        work(i - 2) = c(i, j) * j
      end do
      !$acc loop vector
      do i = 1, n
        d(i, j) = work(n - 1 - i)
      end do
    end do
    !$acc parallel loop gang vector private(large) if(on)
    do i = 1, n
      large = i
      large(i) = 0
      c(i, 1) = sum(large)
    end do
    !$acc parallel firstprivate(start) if(on)
    start(4) = 50
    !$acc loop gang
    do j = 1, m
      start(1) = j
      row(j) = sum(start)
    end do
    !$acc end parallel
    total = sum(start)
  end subroutine

  subroutine array_reductions(on)
    logical, intent(in) :: on
    integer :: i, j
    !$acc parallel loop collapse(2) reduction(+:bins) reduction(max:row(2:5)) if(on)
    do j = 1, m
      do i = 1, n
        bins(mod(c(i, j), 8)) = bins(mod(c(i, j), 8)) + i
        row(2 + mod(j, 4)) = max(row(2 + mod(j, 4)), c(i, j) + j)
      end do
    end do
  end subroutine

  subroutine caches(on)
    logical, intent(in) :: on
    integer :: i, j, k
    !$acc parallel loop collapse(2) if(on)
    do j = 2, m - 1
      do i = 1, n
        !$acc cache(c(i-1:i+1, j-1:j+1))
        d(i, j) = c(i, j - 1) + c(i, j + 1) + c(n + 1 - i, j)
        do k = max(1, i - 1), min(n, i + 1)
          d(i, j) = d(i, j) + c(k, j)
        end do
      end do
    end do
    !$acc parallel loop gang if(on)
    do j = 1, m
      !$acc cache(row(1:m))
      k = row(j)
      !$acc loop vector
      do i = 2, n
        !$acc cache(d(i-1:i, j))
        c(i, j) = d(i - 1, j) - d(i, j) + k * row(1 + mod(i, m))
      end do
    end do
  end subroutine

  subroutine compare(name, run)
    character(*), intent(in) :: name
    interface
      subroutine run(on)
        logical, intent(in) :: on
      end subroutine
    end interface
    integer, allocatable :: start(:), device(:)
    call reset()
    start = snapshot()
    call run(.true.)
    device = snapshot()
    call reset()
    call run(.false.)
    print '(a, 2(1x, a, i6))', name, 'changed', count(device /= start), 'wrong', count(device /= snapshot())
  end subroutine
end module

program main
  use state
  integer :: gangs, own
  call compare('between loops', between_loops)
  call compare('routines', routines)
  call compare('private arrays', private_arrays)
  call compare('array reductions', array_reductions)
  call compare('caches', caches)
  gangs = 0
  own = 5
  !$acc parallel num_gangs(7) reduction(+:gangs) firstprivate(own)
  own = own + 1
  gangs = gangs + own
  !$acc end parallel
  print *, 'every gang counts', gangs, own
end program
