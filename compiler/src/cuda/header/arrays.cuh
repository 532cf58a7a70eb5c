
// ---- Bounds, launch layouts and arguments ----

namespace cufo {

struct Bounds { int64 lower, upper; };
struct Axis { int64 extent, stride; };
// The upper bound of an assumed-size array, which nothing reads.
constexpr int64 assumed = 0;

// Contiguous data with explicit bounds.
template <class Index, class T, int Rank> CUFO_INLINE Array<T, Rank, Index> shape(T* data, const Bounds (&bounds)[Rank]) {
  Array<T, Rank, Index> array{data};
#pragma unroll
  for (int d = 0; d < Rank; d++) {
    array.base[d] = array.lower[d] = Index(bounds[d].lower);
    array.extent[d] = Index(bounds[d].upper) - Index(bounds[d].lower) + 1;
    array.strides[d] = d == 0 ? 1 : array.strides[d - 1] * array.extent[d - 1];
  }
  return array;
}

// The same for shared memory. It finds a column and then an element, as C does in an array of arrays.
template <class T, int Rank> struct Tile : Array<T, Rank, int> {
  template <class... Subscripts> CUFO_INLINE T& operator()(Subscripts... subscripts) const {
    const int at[Rank] = {int(subscripts)...};
    T* element = this->data;
#pragma unroll
    for (int d = Rank - 1; d >= 0; d--) element += (at[d] - this->base[d]) * this->strides[d];
    return *element;
  }
};
template <class T, int Rank> CUFO_INLINE Tile<T, Rank> tile(T* data, const Bounds (&bounds)[Rank]) { return {shape<int>(data, bounds)}; }

template <class Index, class T, int Rank> CUFO_INLINE Array<T, Rank, Index> section(T* first, const Axis (&axes)[Rank]) {
  Array<T, Rank, Index> array{first};
#pragma unroll
  for (int d = 0; d < Rank; d++) {
    array.base[d] = array.lower[d] = 1;
    array.extent[d] = Index(axes[d].extent), array.strides[d] = Index(axes[d].stride);
  }
  return array;
}

// An assumed-shape array: the caller's elements under the callee's lower bounds.
template <class Index, class T, int Rank, class Other>
CUFO_INLINE Array<T, Rank, Index> rebase(const Array<T, Rank, Other>& actual, const int64 (&lower)[Rank]) {
  auto array = actual.template over<T, Index>(actual.first());
#pragma unroll
  for (int d = 0; d < Rank; d++) array.base[d] = array.lower[d] = Index(lower[d]);
  return array;
}

// How a launch describes an array. It is a parameter beside the address, since `__restrict__`
// is ignored inside a struct. The address is that of the element whose subscripts are all zero,
// so arrays with different lower bounds can share one offset.
template <int Rank, bool HasBounds = false> struct Layout { int64 lower[Rank], extent[Rank], strides[Rank]; };

// For an allocatable or a pointer, which brings its own lower bounds.
constexpr bool with_bounds = true;

template <class T, int Rank, bool HasBounds>
CUFO_INLINE Array<T, Rank, int64> general(T* data, const Layout<Rank, HasBounds>& layout) {
  Array<T, Rank, int64> array{data};
#pragma unroll
  for (int d = 0; d < Rank; d++) {
    array.lower[d] = HasBounds ? layout.lower[d] : 0;
    array.extent[d] = layout.extent[d], array.strides[d] = layout.strides[d];
  }
  return array;
}

template <class T, int Rank, bool HasBounds>
CUFO_INLINE Array<T, Rank, int> tuned(T* data, const Layout<Rank, HasBounds>& layout) {
  auto array = general(data, layout).template over<T, int>(data);
  array.strides[0] = 1;
  return array;
}

// The same for an array that has the strides of another, so that the two share their offsets.
template <class T, int Rank>
CUFO_INLINE Array<T, Rank, int> tuned(T* data, const Layout<Rank, with_bounds>& layout, const Layout<Rank, with_bounds>& model) {
  auto array = tuned(data, layout);
#pragma unroll
  for (int d = 1; d < Rank; d++) array.strides[d] = int(model.strides[d]);
  return array;
}

// Complex numbers and derived types may lie wherever their parts may. The tuned form counts on more, so that
// one instruction can move a whole element.
template <int Bytes, class T> CUFO_INLINE T* aligned(T* data) { return static_cast<T*>(__builtin_assume_aligned(data, Bytes)); }

// The same for an array of which only the elements' values are used.
template <class T, int Rank, class Index> struct Whole : Array<T, Rank, Index> {
  CUFO_INLINE Whole(const Array<T, Rank, Index>& array) : Array<T, Rank, Index>(array) {}
  template <class... Subscripts> CUFO_INLINE T operator()(Subscripts... subscripts) const {
    T& element = Array<T, Rank, Index>::operator()(subscripts...);
#ifndef CUFO_EMULATED
    if constexpr (sizeof(Index) == sizeof(int)) {
      struct alignas(sizeof(T) % 16 ? sizeof(T) & -sizeof(T) : 16) Aligned { typename Pointed<T*>::type value; };
      const Aligned copy = reinterpret_cast<const Aligned&>(element);
      return copy.value;
    }
#endif
    return element;
  }
};

// The start of the launch's shared memory, or the place just after another array in it.
template <class T> CUFO_INLINE T* dynamic_shared() { return reinterpret_cast<T*>(cufo_dynamic_shared); }
template <class T, class U, int Rank, class Index> CUFO_INLINE T* dynamic_shared(const Array<U, Rank, Index>& before) {
  Index length = 1;
#pragma unroll
  for (int d = 1; d <= Rank; d++) length *= before.size(d);
  return (T*)(before.data + length);
}

// A value that the callee may take for a variable.
template <class T> CUFO_INLINE T& temporary(T&& value) { return value; }
template <class T> CUFO_INLINE T& temporary(const volatile T& value, T&& copy = T()) {
  return copy = const_cast<const T&>(value);
}

// Volatile data as an argument for a dummy that is not.
template <class T> CUFO_INLINE T& plain(volatile T& scalar) { return const_cast<T&>(scalar); }
template <class T> CUFO_INLINE T* plain(volatile T* const& data) { return const_cast<T*>(data); }
template <class T, int Rank, class Index> CUFO_INLINE Array<T, Rank, Index> plain(const Array<volatile T, Rank, Index>& array) {
  return array.template over<T, Index>(const_cast<T*>(array.data));
}

CUFO_INLINE void transfer_bytes(void* to, int64 room, const volatile void* from, int64 bytes) {
  memcpy(to, const_cast<const void*>(from), room < bytes ? room : bytes);
}
template <class To, class From> CUFO_INLINE To transfer(From from) {
  To to{};
  memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

}  // namespace cufo
