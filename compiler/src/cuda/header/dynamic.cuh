
// ---- Pointers and allocatables ----

// The CPU device keeps its data away from the addresses that the host knows.
#ifndef CUFO_REACH
#define CUFO_REACH(address) address
#endif

namespace cufo {

// An allocatable or pointer array component, as gfortran lays it out.
template <class T, int Rank> struct Descriptor {
  T* data;
  int64 offset, element_bytes, type, span;
  struct { int64 stride, lower, upper; } dims[Rank];

  // An element of an allocatable, whose first stride is always 1.
  template <class... Subscripts> CUFO_INLINE T& operator()(Subscripts... subscripts) const {
    const int64 at[Rank] = {int64(subscripts)...};
    int64 place = offset + at[0];
#pragma unroll
    for (int d = 1; d < Rank; d++) place += at[d] * dims[d].stride;
    T* const first = CUFO_REACH(data);
#ifndef CUFO_EMULATED
    __builtin_assume(__isGlobal(first));
#endif
    return first[place];
  }
  CUFO_INLINE int64 lbound(int dim) const { return dims[dim - 1].lower; }
  CUFO_INLINE int64 ubound(int dim) const { return dims[dim - 1].upper; }
  CUFO_INLINE int64 size(int dim) const { return ubound(dim) < lbound(dim) ? 0 : ubound(dim) - lbound(dim) + 1; }
  CUFO_INLINE int64 stride(int dim) const { return dims[dim - 1].stride; }
};

template <class T, int Rank> CUFO_INLINE Array<T, Rank, int64> described(const Descriptor<T, Rank>& descriptor) {
  Array<T, Rank, int64> array{CUFO_REACH(descriptor.data)};
#pragma unroll
  for (int d = 0; d < Rank; d++) {
    array.base[d] = array.lower[d] = descriptor.dims[d].lower;
    array.extent[d] = descriptor.dims[d].upper - array.lower[d] + 1, array.strides[d] = descriptor.dims[d].stride;
  }
  return array;
}

// Reads from a component that the kernel cannot change, which is what `const __restrict__` says of an argument.
template <class T> CUFO_INLINE T read_only(const T& element) {
#ifdef CUFO_EMULATED
  return element;
#else
  return __ldg(&element);
#endif
}
template <class T> CUFO_INLINE complex<T> read_only(const complex<T>& z) { return {read_only(z.re), read_only(z.im)}; }

// What a scalar component, or a Cray pointer, points to.
template <class T> CUFO_INLINE T& target(T* address) { return *CUFO_REACH(address); }
template <class T> CUFO_INLINE T& pointee(int64 address) { return target(reinterpret_cast<T*>(address)); }
template <class T> CUFO_INLINE int64 loc(T* address) { return reinterpret_cast<int64>(address); }

// A handle is a `T*`, an `Array` or a `Descriptor`.
template <class T> CUFO_INLINE T*& address_in(T*& handle) { return handle; }
template <class Handle> CUFO_INLINE auto address_in(Handle& handle) -> decltype((handle.data)) { return handle.data; }
template <class T> CUFO_INLINE bool exists(T* handle) { return handle; }
template <class Handle> CUFO_INLINE auto exists(const Handle& handle) -> decltype(bool(handle.data)) { return handle.data; }
template <class Handle> CUFO_INLINE void nullify(Handle& handle) { address_in(handle) = nullptr; }

template <class T, class U> CUFO_INLINE void point(T*& pointer, U* target) { pointer = (T*)target; }
template <class T, int Rank, class Index, class U, class Other>
CUFO_INLINE void point(Array<T, Rank, Index>& pointer, const Array<U, Rank, Other>& target) {
  pointer = target.template over<T, Index>((T*)target.data);
}
template <class T, int Rank, class U, class Other>
CUFO_INLINE void point(Descriptor<T, Rank>& pointer, const Array<U, Rank, Other>& target) {
  pointer.data = target.data ? (T*)target.first() : nullptr;
  pointer.offset = 0, pointer.element_bytes = pointer.span = sizeof(T), pointer.type = int64(Rank) << 32;
#pragma unroll
  for (int d = 0; d < Rank; d++) {
    pointer.dims[d] = {target.strides[d], target.lbound(d + 1), target.ubound(d + 1)};
    pointer.offset -= target.lower[d] * target.strides[d];
  }
}

template <class T, class U> CUFO_INLINE bool associated(T* pointer, U* target) {
  return pointer && (const volatile void*)pointer == (const volatile void*)target;
}
template <class T, int Rank, class Index, class U, class Other>
CUFO_INLINE bool associated(const Array<T, Rank, Index>& pointer, const Array<U, Rank, Other>& target) {
  bool same = pointer.data && associated(pointer.first(), target.first());
#pragma unroll
  for (int d = 1; d <= Rank; d++) {
    same &= pointer.size(d) > 0 && pointer.size(d) == target.size(d);
    same &= pointer.size(d) == 1 || pointer.stride(d) == target.stride(d);
  }
  return same;
}

template <class T, int Rank, class Index> CUFO_INLINE int64 length_of(const Array<T, Rank, Index>& array) {
  int64 length = 1;
#pragma unroll
  for (int d = 1; d <= Rank; d++) length *= array.size(d);
  return length;
}
template <class T, int Rank, class Index> CUFO_INLINE bool is_contiguous(const Array<T, Rank, Index>& array) {
  int64 expected = 1;
  bool all = true;
#pragma unroll
  for (int d = 1; d <= Rank; d++) all &= array.size(d) == 1 || array.stride(d) == expected, expected *= array.size(d);
  return all || expected == 0;
}

// Unless the program has `checked` for it, a failure ends the kernel.
template <class T> CUFO_INLINE T* from_heap(int64 length, bool checked, bool taken = false) {
  T* data = taken ? nullptr : static_cast<T*>(::malloc(length * sizeof(T) + 1));
  if (data || checked) return data;
  if (taken) ::printf("cufo: device code allocated an array twice\n");
  else ::printf("cufo: the device's heap has no room for an array of %lld elements\n", length);
  __trap();
  return nullptr;
}

// An array whose size is not constant. The heap is slow and small, so a short one stays in the thread's own memory.
template <class T, int Rank, class Index> struct Automatic : Array<T, Rank, Index> {
  static constexpr int64 room = (255 + sizeof(T)) / sizeof(T);
  T nearby[room];
  CUFO_INLINE Automatic() : Array<T, Rank, Index>{} {}
  CUFO_INLINE ~Automatic() { release(); }
  CUFO_INLINE void release() {
    if (this->data != nearby) ::free(this->data);
  }
};

// The integers are each dimension's lower and upper bound.
template <class Index, class T, class... Integers> CUFO_INLINE auto reshaped(T* data, Integers... integers) {
  const int64 given[] = {integers...};
  Bounds bounds[sizeof...(Integers) / 2];
#pragma unroll
  for (int d = 0; d < int(sizeof...(Integers)) / 2; d++) bounds[d] = {given[2 * d], given[2 * d + 1]};
  return shape<Index>(data, bounds);
}

template <class T, int Rank, class Index, class... Integers>
CUFO_INLINE auto renumbered(const Array<T, Rank, Index>& array, Integers... lower) { return rebase<int64>(array, {int64(lower)...}); }

template <class T, int Rank, class Index, class... Integers>
CUFO_INLINE void reserve(Automatic<T, Rank, Index>& array, Integers... bounds) {
  array.release();
  point(array, reshaped<Index>(array.nearby, bounds...));
  if (length_of(array) > array.room) array.data = from_heap<T>(length_of(array), false);
}

// Each returns 0 on success.
template <class T> CUFO_INLINE int allocate(T*& scalar, bool checked) {
  T* data = from_heap<T>(1, checked, scalar);
  if (data) scalar = data;
  return !data;
}
template <class Handle, class... Integers> CUFO_INLINE int allocate(Handle& array, bool checked, int64 lower, Integers... bounds) {
  auto fresh = reshaped<int64>(array.data, lower, bounds...);
  fresh.data = from_heap<typename Pointed<decltype(array.data)>::type>(length_of(fresh), checked, array.data);
  if (fresh.data) point(array, fresh);
  return !fresh.data;
}

// A type with allocatable components, at any depth, can show each of them to a visitor.
template <class T, class = void> constexpr bool owns_data = false;
template <class T> constexpr bool owns_data<T, typename T::OwnsData> = true;

template <class Visitor, class T> __device__ void visit_elements(T* data, int64 length) {
  if constexpr (owns_data<T>) {
    for (int64 at = 0; data && at < length; at++) data[at].template visit_allocatables<Visitor>();
  }
}

template <class T> CUFO_INLINE int64 length_of(T*) { return 1; }
template <class T, int Rank> CUFO_INLINE int64 length_of(const Descriptor<T, Rank>& array) { return length_of(described(array)); }

template <class Handle> __device__ int deallocate(Handle& handle);

struct Release {
  template <class Handle> static CUFO_INLINE void visit(Handle& handle) { deallocate(handle); }
};
struct Clone {
  template <class Handle> static CUFO_INLINE void visit(Handle& handle) {
    using T = typename Pointed<decltype(+address_in(handle))>::type;
    if (!exists(handle)) return;
    const int64 length = length_of(handle);
    const T* original = CUFO_REACH(+address_in(handle));
    T* copy = address_in(handle) = from_heap<T>(length, false);
    for (int64 at = 0; at < length; at++) copy[at] = original[at];
    visit_elements<Clone>(copy, length);
  }
};

template <class Handle> __device__ int deallocate(Handle& handle) {
  if (!exists(handle)) return 1;
  visit_elements<Release>(address_in(handle), length_of(handle));
  ::free(address_in(handle));
  nullify(handle);
  return 0;
}

template <class T, int Rank> CUFO_INLINE auto data_of(const Descriptor<T, Rank>& handle) { return described(handle); }
template <class Handle> CUFO_INLINE Handle data_of(const Handle& handle) { return handle; }
template <class From, class To> CUFO_INLINE void move_alloc(From& from, To& to) {
  deallocate(to);
  point(to, data_of(from));
  nullify(from);
}

// Assignment of an object with allocatable components: of a function's result, and of a variable.
template <class T> CUFO_INLINE void assign_result(T& to, T from) {
  visit_elements<Release>(&to, 1);
  to = from;
}
template <class T> CUFO_INLINE void assign_deeply(T& to, T from) {
  visit_elements<Clone>(&from, 1);
  assign_result(to, from);
}

// These free what a local holds when its procedure returns.
template <class Handle> struct Owner {
  Handle& handle;
  CUFO_INLINE ~Owner() { deallocate(handle); }
};
template <class T> struct PartsOwner {
  T* data;
  int64 length;
  CUFO_INLINE ~PartsOwner() { visit_elements<Release>(data, length); }
};

// A component as an argument for a procedure that allocates it or points it elsewhere.
template <class Handle, class Value> struct Lent {
  Handle& handle;
  Value value;
  CUFO_INLINE Value& get() { return value; }
  CUFO_INLINE ~Lent() { point(handle, value); }
};
template <class Index, class T> CUFO_INLINE Lent<T*, T*> lent(T*& handle) { return {handle, CUFO_REACH(+handle)}; }
template <class Index, class T, int Rank> CUFO_INLINE Lent<Descriptor<T, Rank>, Array<T, Rank, Index>> lent(Descriptor<T, Rank>& handle) {
  return {handle, described(handle)};
}

// An array as an argument for a dummy that needs its elements together. It is copied only if they are not.
template <class T, int Rank, class Index> struct Packed {
  using Plain = typename Pointed<T*>::type;
  const Array<T, Rank, Index> original;
  Array<T, Rank, Index> array;
  const bool written;
  Plain* copy = nullptr;

  CUFO_INLINE Packed(const Array<T, Rank, Index>& given, bool written) : original(given), array(given), written(written) {
    if (!given.data || is_contiguous(given)) return;
    array.data = copy = from_heap<Plain>(length_of(given), false);
    for (int d = 0; d < Rank; d++) array.base[d] = array.lower[d], array.strides[d] = d == 0 ? 1 : array.strides[d - 1] * array.extent[d - 1];
    for (int64 at = 0; at < length_of(given); at++) copy[at] = element(at);
  }
  CUFO_INLINE ~Packed() {
    for (int64 at = 0; copy && written && at < length_of(original); at++) stored(element(at)) = copy[at];
    if (copy) ::free(copy);
  }
  CUFO_INLINE Plain& element(int64 at) const {
    Plain* data = (Plain*)original.first();
    for (int d = 0; d < Rank; d++) data += at % original.extent[d] * original.strides[d], at /= original.extent[d];
    return *data;
  }
};
template <class T, int Rank, class Index> CUFO_INLINE Packed<T, Rank, Index> packed(const Array<T, Rank, Index>& array, bool written) {
  return {array, written};
}

}  // namespace cufo
