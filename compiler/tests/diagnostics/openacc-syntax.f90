! flags: -acc
subroutine slips(a, n)
  real :: a(n)
  !$acc update self(a) asinc  ! error[syntax]: `asinc` is not a clause of `update`
  !$acc enter data copyout(a)  ! error[syntax]: takes no `copyout` clause
  !$acc update  ! error[syntax]: needs a clause that names data
  !$acc paralel  ! error[syntax]: found `paralel`
  !$acc wait(devnum: 1 : 2)  ! error[unsupported]: another device's queue
end subroutine
