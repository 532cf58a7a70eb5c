! What generated host code calls. Every public name begins with cufo_, which user code may not use.

! A user's variable may hide an intrinsic, so generated code reaches them under other names.
module cufo_intrinsics
  intrinsic :: allocated, any, associated, btest, cmplx, int, lbound, loc, logical, present, real, repeat, reshape, &
    shape, size, spread, storage_size, sum, transfer, ubound
  intrinsic :: abs, cos, dble, dim, exp, log, log10, max, merge, min, mod, sign, sin, sqrt
end module cufo_intrinsics

module cufo_runtime
  use, intrinsic :: iso_c_binding, only: cufo_c_f_pointer => c_f_pointer
  use cufo_intrinsics, only: cufo_allocated => allocated, cufo_any => any, &
    cufo_associated => associated, cufo_btest => btest, &
    cufo_cmplx => cmplx, cufo_int => int, cufo_lbound => lbound, cufo_loc => loc, cufo_logical => logical, &
    cufo_present => present, cufo_real => real, cufo_repeat => repeat, cufo_reshape => reshape, &
    cufo_shape => shape, cufo_size => size, cufo_spread => spread, cufo_storage_size => storage_size, &
    cufo_sum => sum, cufo_transfer => transfer, cufo_ubound => ubound
  use cufo_intrinsics, only: cufo_abs => abs, cufo_cos => cos, cufo_dim => dim, cufo_exp => exp, cufo_log => log, &
    cufo_log10 => log10, cufo_max => max, cufo_merge => merge, cufo_min => min, cufo_mod => mod, cufo_sign => sign, &
    cufo_dble => dble, cufo_sin => sin, cufo_sqrt => sqrt
  implicit none

  ! A star in a launch configuration, or no stream.
  integer(8), parameter :: cufo_star = -huge(0_8)
  ! Where the next allocation goes. Static data has a copy on each device.
  integer, parameter :: cufo_device = 1, cufo_static = 2, cufo_pinned = 3, cufo_managed = 4
  ! Added to a place: gfortran may store into the data until cufo_placed.
  integer, parameter :: cufo_staged = 8
  ! Added to a place: gfortran may read what it stored for ever, as it does to free allocatable components.
  integer, parameter :: cufo_shadowed = 16

  ! OpenACC's queues that have no number, and its types of device.
  integer(8), parameter :: cufo_noval = -1, cufo_sync = -2
  integer(8), parameter :: cufo_acc_host = 2, cufo_acc_gpu = 4, cufo_acc_current = 10

  ! The data dummies are targets: without that, gfortran assumes that no later call touches them.
  ! What an assignment needs is pure, since one may stand in a pure procedure.
  ! Default integers go by value, in registers, so the runtime gets their low half under -i8 too.
  ! Nothing is bind(C): its descriptors take their strides from a field that gfortran 12 leaves
  ! unset after an assignment such as a = reshape(...).
  interface
    subroutine cufo_configure(site, kernel, grid, block, bytes, stream)
      integer, value :: site, kernel
      type(*), dimension(..) :: grid, block
      integer(8), value :: bytes, stream
    end subroutine

    subroutine cufo_pass(argument)
      type(*), dimension(..), optional, target :: argument
    end subroutine

    ! The lower bounds of the argument passed last, which its descriptor has lost.
    subroutine cufo_pass_bounds(lower)
      integer(8) :: lower(*)
    end subroutine

    ! Says that the argument passed last is of assumed size.
    subroutine cufo_pass_open()
    end subroutine

    subroutine cufo_launch()
    end subroutine

    ! Stores the next result of the reductions that were launched last.
    subroutine cufo_take(variable)
      type(*), dimension(..), target :: variable
    end subroutine

    ! Bits 0 and 1 of `spaced` say that `to` and `from` may be components of a larger type.
    pure subroutine cufo_copy(site, to, from, spaced)
      integer, value :: site, spaced
      type(*), dimension(..), target, intent(inout) :: to
      type(*), dimension(..), target, intent(in) :: from
    end subroutine

    ! Says that a side of the next copy, 0 for `to` or 1 for `from`, is only the first of a part of each of these elements.
    subroutine cufo_parts_of(side, array)
      integer, value :: side
      type(*), dimension(..), target, intent(in) :: array
    end subroutine

    ! Whether assignment must allocate its target anew.
    pure logical(1) function cufo_differs(to, from)
      type(*), dimension(..), intent(in) :: to, from
    end function

    pure integer(8) function cufo_byte_count(data)
      type(*), dimension(..), intent(in) :: data
    end function

    pure subroutine cufo_fetch(site, bytes, from)
      integer, value :: site
      integer(1), intent(out) :: bytes(*)
      type(*), dimension(..), target, intent(in) :: from
    end subroutine

    subroutine cufo_initialise(site, static, from)
      integer, value :: site
      type(*), dimension(..) :: static, from
    end subroutine

    ! `global` is the index of a module's variable, or -1. Unless `checked`, a failure ends the program.
    pure subroutine cufo_place_next(site, place, global, checked)
      integer, value :: site, place, global, checked
    end subroutine

    pure subroutine cufo_placed(data)
      type(*), dimension(..), target, intent(inout) :: data
    end subroutine

    ! Between these two, which nest, all that has no place of its own is allocated as managed.
    pure subroutine cufo_manage_all(site)
      integer, value :: site
    end subroutine

    pure subroutine cufo_manage_no_more()
    end subroutine

    ! The next allocation is on the host, at a multiple of so many bytes.
    subroutine cufo_align_next(bytes)
      integer(8), value :: bytes
    end subroutine

    ! The next allocation is at this address, and freeing it frees nothing.
    subroutine cufo_lend_next(address)
      integer(8), value :: address
    end subroutine

    ! Freeing the allocatable at this address is to free nothing.
    subroutine cufo_disown(address)
      integer(8), value :: address
    end subroutine

    ! The address of the elements of a device array, copied together if they are not contiguous.
    type(c_ptr) function cufo_pack(site, array)
      use, intrinsic :: iso_c_binding
      integer, value :: site
      type(*), dimension(..), target :: array
    end function

    subroutine cufo_unpack(site, array, packed, written)
      integer, value :: site, written
      type(*), dimension(..), target :: array, packed
    end subroutine

    ! The address by which kernels know the data at an address.
    pure type(c_ptr) function cufo_address(site, address)
      use, intrinsic :: iso_c_binding
      integer, value :: site
      type(c_ptr), value :: address
    end function
  end interface

  ! OpenACC. A mention is an index into the manifest, which has the variable's name and what to do with it.
  interface
    ! A star for the queue means that of the construct around this one.
    subroutine cufo_acc_begin(site, on_device, queue)
      integer, value :: site
      logical(1), value :: on_device
      integer(8), value :: queue
    end subroutine
    ! The construct's queue is to wait for this one, or for all if it is a star.
    subroutine cufo_acc_wait(queue)
      integer(8), value :: queue
    end subroutine
    ! `part` has each dimension's first, last and step; for data without a clause, ranges of the last subscript.
    subroutine cufo_acc_name(mention, data, lower, part)
      integer, value :: mention
      type(*), dimension(..), target :: data
      integer(8), dimension(..), intent(in), optional :: lower, part
    end subroutine
    ! The address of the data that was named last, or that the next call names, is at this offset in an object.
    subroutine cufo_acc_holder(object, offset)
      type(*), dimension(..), target :: object
      integer, value :: offset
    end subroutine
    subroutine cufo_acc_commit()
    end subroutine
    logical(1) function cufo_acc_offloads()
    end function
    subroutine cufo_acc_end()
    end subroutine
    ! Ends the program, since the host cannot run this construct.
    subroutine cufo_acc_refuse(site)
      integer, value :: site
    end subroutine
    ! Begins a launch. The sizes are the block's, then the most blocks.
    subroutine cufo_acc_configure(site, kernel, sizes)
      integer, value :: site, kernel
      integer(8), intent(in) :: sizes(4)
    end subroutine
    ! These copy a scalar from, or to, the device's copy of a variable if it has one, and otherwise the host's.
    subroutine cufo_acc_load(to, variable)
      type(*), dimension(..), target :: to, variable
    end subroutine
    subroutine cufo_acc_store(variable, from)
      type(*), dimension(..), target :: variable, from
    end subroutine
    type(c_ptr) function cufo_acc_address(mention, data)
      use, intrinsic :: iso_c_binding
      integer, value :: mention
      type(*), dimension(..), target :: data
    end function
    ! The library calls that follow are made by this site, or with -1 by none that is known.
    subroutine cufo_at(site)
      integer, value :: site
    end subroutine
    ! The next call of the module openacc is about this mention.
    subroutine cufo_acc_at(mention)
      integer, value :: mention
    end subroutine
    subroutine cufo_acc_set(kind, number)
      integer(8), value :: kind, number
    end subroutine
    subroutine cufo_acc_init(kind, number)
      integer(8), value :: kind, number
    end subroutine
    subroutine cufo_acc_shutdown(kind, number)
      integer(8), value :: kind, number
    end subroutine
    subroutine cufo_acc_default_queue(queue)
      integer(8), value :: queue
    end subroutine
    ! Whether data that belongs on the device has been allocated on the host, as OpenMP does for a thread.
    logical(1) function cufo_is_misplaced(data)
      type(*), dimension(..), optional, target :: data
    end function
  end interface

  ! The same procedures for types with bindings, which type(*) refuses. A class(*) argument begins with its descriptor.
  interface
    subroutine cufo_pass_object(argument)
      class(*), dimension(..), target :: argument
    end subroutine

    pure subroutine cufo_copy_object(site, to, from, spaced)
      integer, value :: site, spaced
      class(*), dimension(..), target, intent(inout) :: to
      class(*), dimension(..), target, intent(in) :: from
    end subroutine

    subroutine cufo_acc_name_object(mention, data, lower, part)
      integer, value :: mention
      class(*), dimension(..), target :: data
      integer(8), dimension(..), intent(in), optional :: lower, part
    end subroutine
    subroutine cufo_acc_holder_object(object, offset)
      class(*), dimension(..), target :: object
      integer, value :: offset
    end subroutine
    type(c_ptr) function cufo_acc_address_object(mention, data)
      use, intrinsic :: iso_c_binding
      integer, value :: mention
      class(*), dimension(..), target :: data
    end function
    logical(1) function cufo_is_misplaced_object(data)
      class(*), dimension(..), target :: data
    end function
    subroutine cufo_parts_of_object(side, array)
      integer, value :: side
      class(*), dimension(..), target, intent(in) :: array
    end subroutine

    pure logical(1) function cufo_differs_object(to, from)
      class(*), dimension(..), intent(in) :: to, from
    end function

    subroutine cufo_initialise_object(site, static, from)
      integer, value :: site
      class(*), dimension(..) :: static, from
    end subroutine

    pure subroutine cufo_placed_object(data)
      class(*), dimension(..), target, intent(inout) :: data
    end subroutine
  end interface

contains

  ! Folds a device array into a value of `width` bytes. `starts` has the bits to start from, and those for no elements.
  function cufo_fold(site, kernel, stream, array, starts, width, sought) result(bytes)
    integer, value :: site, kernel, width
    integer(8), value :: stream
    type(*), dimension(..), target :: array
    integer(8), intent(in) :: starts(2)
    integer(1), optional :: sought(:)
    integer(1), target :: bytes(width)
    integer(8), parameter :: stars(3) = cufo_star
    integer(8) :: start
    integer :: byte
    start = starts(merge(1, 2, size(array, kind=8) > 0))
    ! A `transfer` to an array would allocate.
    bytes = 0
    do byte = 1, min(width, 8)
      bytes(byte) = transfer(shiftr(start, 8 * (byte - 1)), 0_1)
    end do
    call cufo_configure(site, kernel, stars, stars, 0_8, stream)
    call cufo_pass([1_8, size(array, kind=8), 1_8])
    call cufo_pass(array)
    if (present(sought)) call cufo_pass(sought)
    call cufo_pass(bytes)
    call cufo_launch()
    call cufo_take(bytes)
  end function

  ! The subscripts of the first element that equals the fold, which the kernel `find` looks for.
  function cufo_locate(site, kernel, stream, array, starts, width, find) result(subscripts)
    integer, value :: site, kernel, width, find
    integer(8), value :: stream
    type(*), dimension(..), target :: array
    integer(8), intent(in) :: starts(2)
    integer(8), allocatable :: subscripts(:)
    integer(8) :: offset
    integer(1) :: best(width)
    integer :: dim
    subscripts = 0 * shape(array, 8)
    if (size(array, kind=8) == 0) return
    best = cufo_fold(site, kernel, stream, array, starts, width)
    offset = transfer(cufo_fold(site, find, stream, array, [huge(0_8), 0_8], 8, best), offset) - 1
    ! Nothing equals the fold if every element is a NaN.
    if (offset >= size(array, kind=8)) offset = 0
    do dim = 1, rank(array)
      subscripts(dim) = mod(offset, size(array, dim, 8)) + 1
      offset = offset / size(array, dim, 8)
    end do
  end function

  pure integer(8) function cufo_trips(first, last, step)
    integer(8), value :: first, last, step
    cufo_trips = max(0_8, (last - first + step) / merge(step, 1_8, step /= 0))
  end function

  ! The value of a scalar in a compute construct, for `transfer` to give a type.
  function cufo_acc_bytes(variable) result(bytes)
    type(*), dimension(..), target :: variable
    integer(1), target :: bytes(16)
    bytes = 0
    call cufo_acc_load(bytes, variable)
  end function

  pure type(c_ptr) function cufo_pointer(address)
    use, intrinsic :: iso_c_binding
    integer(8), value :: address
    cufo_pointer = transfer(address, c_null_ptr)
  end function

  elemental integer(8) function cufo_bits(pointer)
    use, intrinsic :: iso_c_binding
    type(c_ptr), intent(in) :: pointer
    cufo_bits = transfer(pointer, 0_8)
  end function

  ! gfortran checks a constant format even if no run comes to it, and cannot see through this.
  pure function cufo_format(text)
    character(*), intent(in) :: text
    character(len(text)) :: cufo_format
    cufo_format = text
  end function

  function cufo_digits(number) result(digits)
    integer(8), value :: number
    character(20) :: digits
    write(digits, '(i0)') number
  end function

  pure function cufo_fitted(text, length) result(fitted)
    character(*), intent(in) :: text
    integer, value :: length
    character(length) :: fitted
    fitted = text
  end function

  ! A row's length, rounded up to a multiple of 512 bytes where the elements' size allows it.
  pure integer(8) function cufo_pitch(width, element_bits)
    integer(8), value :: width, element_bits
    integer(8) :: step
    step = max(1_8, 4096 / element_bits)
    cufo_pitch = (width + step - 1) / step * step
  end function

  ! A copy of device data on the host, for `transfer` to give a type.
  pure function cufo_bytes(site, from) result(bytes)
    integer, value :: site
    type(*), dimension(..), target, intent(in) :: from
    integer(1), allocatable :: bytes(:)
    allocate(bytes(cufo_byte_count(from)))
    call cufo_fetch(site, bytes, from)
  end function

  ! The same for character data, on which gfortran 14 crashes if a function with an array result takes it as `type(*)`.
  pure function cufo_text_bytes(site, from) result(bytes)
    integer, value :: site
    character(*), dimension(..), target, intent(in) :: from
    integer(1), allocatable :: bytes(:)
    allocate(bytes(cufo_byte_count(from)))
    call cufo_fetch(site, bytes, from)
  end function

end module cufo_runtime
