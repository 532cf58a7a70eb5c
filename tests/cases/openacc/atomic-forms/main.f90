program main
  implicit none
  integer, parameter :: n = 5000
  integer(1) :: bytes(4)
  integer(2) :: short
  integer(8) :: long, seen(n)
  integer :: i, flip, last, bits, tickets(n), copy(n)
  real :: single, top
  real(8) :: half
  complex(8) :: z
  complex :: turn
  logical :: odd, some

  bytes = 0; short = 0; long = 0; flip = 5; last = 0; bits = 0
  single = 0; top = -1; half = 2d0**40; z = 0; turn = (1, 0); odd = .false.; some = .false.
  !$acc parallel loop copy(short, long, flip, last, bits, single, top, half, z, turn, odd, some)
  do i = 1, n
    !$acc atomic
    bytes(1 + mod(i, 4)) = max(bytes(1 + mod(i, 4)), int(mod(i, 100), 1))
    !$acc atomic
    short = short + 2_2
    !$acc atomic capture
    long = long - i + 2 * i
    seen(i) = long
    !$acc end atomic
    !$acc atomic
    flip = 12 - flip
    !$acc atomic capture
    tickets(i) = last
    last = i
    !$acc end atomic
    !$acc atomic
    bits = ieor(i, bits)
    !$acc atomic
    single = single + 0.5d0
    !$acc atomic
    top = max(real(i), top, 3.0)
    if (i <= 30) then
      !$acc atomic
      half = half / 2
      !$acc atomic
      turn = turn * (0, 1)
    end if
    !$acc atomic
    z = z + (1, -2)
    !$acc atomic
    odd = odd .neqv. mod(i, 7) /= 0
    !$acc atomic
    some = i == 77 .or. some
    !$acc atomic read
    copy(i) = flip
  end do
  print *, bytes, short, long, maxval(seen), flip, bits
  print *, sum(tickets) + last, all(copy == 5 .or. copy == 7), odd, some
  print '(6f10.1)', single, top, half, z, real(turn)
end program
