      module store
      real, allocatable :: kept(:)
!$acc mirror(kept)
      contains
      subroutine double(a, n)
      real a(n)
!$acc reflected(a)
!$acc region do parallel, vector(64)
      do 10 i = 1, n
   10 a(i) = 2 * a(i)
      end subroutine
      end module

      program main
      use accel_lib
      use store
      real b(100), c(100, 3)
      allocate(kept(100))
      kept = 1
!$acc updatein(kept)
      kept = 0
      call double(kept, 100)
!$acc data region local(b), copyout(c)
      b = 5
!$acc region update device(b)
!$acc do host
      do 20 j = 1, 3
!$acc do kernel, independent, cache(b(i:i+1))
      do 20 i = 1, 99
      c(i, j) = j * kept(i) + b(i) + b(i + 1)
   20 continue
!$acc end region
!$acc scalar region
      kept(1) = c(99, 3)
!$acc end scalar region
!$acc end data region
      print *, kept(1)
!$acc updateout(kept(1:2))
      print *, kept(1:3), c(1, 2), acc_get_device() == acc_device_nvidia
      end
