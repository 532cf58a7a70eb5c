// What CUDA C++ lacks of Fortran: arrays with bounds, loops, intrinsics and reductions.
// It includes nothing, so NVRTC, nvcc and cufo's CPU device all take it as it is.
#pragma once

#define CUFO_INLINE __device__ __forceinline__

extern __shared__ __align__(16) unsigned char cufo_dynamic_shared[];

namespace cufo {

using int8 = signed char;
using int64 = long long;
using logical = int;

template <class T> struct Same { using type = T; };
template <int Bytes> struct Unsigned;
template <> struct Unsigned<1> { using type = unsigned char; };
template <> struct Unsigned<2> { using type = unsigned short; };
template <> struct Unsigned<4> { using type = unsigned; };
template <> struct Unsigned<8> { using type = unsigned long long; };
template <class T> using Bits = typename Unsigned<sizeof(T)>::type;
template <class T> constexpr int bit_size = 8 * sizeof(T);
template <class T> constexpr bool is_real = false;
template <> constexpr bool is_real<float> = true;
template <> constexpr bool is_real<double> = true;

// The types stand apart so that argument-dependent lookup never finds our functions for a user's.
namespace types {

// ---- Arrays ----

// A Fortran array. Strides count elements, and `data` is the element whose subscripts are `base`.
template <class T, int Rank, class Index> struct Array {
  T* data;
  Index base[Rank], lower[Rank], extent[Rank], strides[Rank];

  template <class... Subscripts> CUFO_INLINE T& operator()(Subscripts... subscripts) const {
    const Index at[Rank] = {Index(subscripts)...};
    Index offset = 0;
#pragma unroll
    for (int d = 0; d < Rank; d++) offset += (at[d] - base[d]) * strides[d];
    return data[offset];
  }
  CUFO_INLINE T* first() const {
    Index offset = 0;
#pragma unroll
    for (int d = 0; d < Rank; d++) offset += (lower[d] - base[d]) * strides[d];
    return data + offset;
  }
  CUFO_INLINE Index lbound(int dim) const { return lower[dim - 1]; }
  CUFO_INLINE Index ubound(int dim) const { return lower[dim - 1] + extent[dim - 1] - 1; }
  CUFO_INLINE Index size(int dim) const { return extent[dim - 1] > 0 ? extent[dim - 1] : 0; }
  CUFO_INLINE Index stride(int dim) const { return strides[dim - 1]; }

  template <class U, class Other> CUFO_INLINE Array<U, Rank, Other> over(U* other) const {
    Array<U, Rank, Other> array{other};
#pragma unroll
    for (int d = 0; d < Rank; d++) {
      array.base[d] = Other(base[d]), array.lower[d] = Other(lower[d]);
      array.extent[d] = Other(extent[d]), array.strides[d] = Other(strides[d]);
    }
    return array;
  }
  template <class U, class Other> CUFO_INLINE operator Array<U, Rank, Other>() const { return over<U, Other>(data); }
};

// ---- Complex numbers, laid out as gfortran has them ----

template <class T> struct complex { T re, im; };

template <class T> CUFO_INLINE complex<T> operator-(complex<T> a) { return {-a.re, -a.im}; }
template <class T> CUFO_INLINE complex<T> operator+(complex<T> a, complex<T> b) { return {a.re + b.re, a.im + b.im}; }
template <class T> CUFO_INLINE complex<T> operator-(complex<T> a, complex<T> b) { return {a.re - b.re, a.im - b.im}; }
template <class T> CUFO_INLINE complex<T> operator*(complex<T> a, complex<T> b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
// Smith's method: dividing by the larger part first keeps the products in range.
template <class T> CUFO_INLINE complex<T> operator/(complex<T> a, complex<T> b) {
  if (::fabs(b.re) < ::fabs(b.im)) {
    const T ratio = b.re / b.im, scale = b.re * ratio + b.im;
    return {(a.re * ratio + a.im) / scale, (a.im * ratio - a.re) / scale};
  }
  const T ratio = b.im / b.re, scale = b.im * ratio + b.re;
  return {(a.im * ratio + a.re) / scale, (a.im - a.re * ratio) / scale};
}
template <class T> CUFO_INLINE bool operator==(complex<T> a, complex<T> b) { return a.re == b.re && a.im == b.im; }
template <class T> CUFO_INLINE bool operator!=(complex<T> a, complex<T> b) { return !(a == b); }

}  // namespace types

using types::Array;
using types::complex;

struct Bounds { int64 lower, upper; };
struct Axis { int64 extent, stride; };
// The upper bound of an assumed-size array, which nothing reads.
constexpr int64 any = 0;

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

// An allocatable or pointer component, as gfortran lays it out.
template <class T, int Rank> struct Descriptor {
  T* data;
  int64 offset, element_bytes, type, span;
  struct { int64 stride, lower, upper; } dims[Rank];
};

// The CPU device keeps its data away from the addresses that the host knows.
#ifndef CUFO_REACH
#define CUFO_REACH(address) address
#endif

template <class T, int Rank> CUFO_INLINE Array<T, Rank, int64> described(const Descriptor<T, Rank>& descriptor) {
  Array<T, Rank, int64> array{CUFO_REACH(descriptor.data)};
#pragma unroll
  for (int d = 0; d < Rank; d++) {
    array.base[d] = array.lower[d] = descriptor.dims[d].lower;
    array.extent[d] = descriptor.dims[d].upper - array.lower[d] + 1, array.strides[d] = descriptor.dims[d].stride;
  }
  return array;
}
template <class T, int Rank, class Index> CUFO_INLINE bool exists(const Array<T, Rank, Index>& array) { return array.data; }

// A local array on the device's heap.
template <class T, int Rank, class Index> struct Owned : Array<T, Rank, Index> {
  CUFO_INLINE Owned() : Array<T, Rank, Index>{} {}
  CUFO_INLINE ~Owned() { ::free(this->data); }
};

// The bounds are each dimension's lower and upper one. Returns 0 on success.
template <class T, int Rank, class Index, class... Integers>
CUFO_INLINE int allocate(Array<T, Rank, Index>& array, bool checked, Integers... integers) {
  const int64 given[] = {integers...};
  Bounds bounds[Rank];
  int64 length = 1;
#pragma unroll
  for (int d = 0; d < Rank; d++) {
    bounds[d] = {given[2 * d], given[2 * d + 1]};
    length *= bounds[d].upper < bounds[d].lower ? 0 : bounds[d].upper - bounds[d].lower + 1;
  }
  T* data = array.data ? nullptr : static_cast<T*>(::malloc(length * sizeof(T) + 1));
  if (data) array = shape<Index>(data, bounds);
  else if (!checked) {
    if (array.data) ::printf("cufo: device code allocated an array twice\n");
    else ::printf("cufo: the device's heap has no room for an array of %lld elements\n", length);
    __trap();
  }
  return data == nullptr;
}
template <class T, int Rank, class Index> CUFO_INLINE int deallocate(Array<T, Rank, Index>& array) {
  const bool absent = !array.data;
  ::free(array.data);
  array.data = nullptr;
  return absent;
}

// The start of the launch's shared memory, or the place just after another array in it.
template <class T> CUFO_INLINE T* dynamic_shared() { return reinterpret_cast<T*>(cufo_dynamic_shared); }
template <class T, class U, int Rank, class Index> CUFO_INLINE T* dynamic_shared(const Array<U, Rank, Index>& before) {
  Index length = 1;
#pragma unroll
  for (int d = 1; d <= Rank; d++) length *= before.size(d);
  return (T*)(before.data + length);
}

// ---- Arguments ----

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

template <class To, class From> CUFO_INLINE To transfer(From from) {
  To to{};
  memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

// ---- Loops ----

// Unsigned, so that bounds far apart cannot overflow.
template <class T> CUFO_INLINE Bits<T> count_trips(T first, T last, T step) {
  if (step > 0) return last < first ? 0 : Bits<T>(Bits<T>(last) - Bits<T>(first)) / Bits<T>(step) + 1;
  return last > first ? 0 : Bits<T>(Bits<T>(first) - Bits<T>(last)) / Bits<T>(-step) + 1;
}
CUFO_INLINE int64 trips(int64 first, int64 last, int64 step) { return int64(count_trips(first, last, step)); }

// A `do` loop, whose trip count is fixed on entry.
template <class T> struct Counter {
  Bits<T> trips;
  T step;
  CUFO_INLINE void advance(T& variable) { trips--, variable += step; }
};

template <class T>
CUFO_INLINE Counter<T> start(T& variable, typename Same<T>::type first, typename Same<T>::type last, typename Same<T>::type step) {
  variable = first;
  return {count_trips(first, last, step), step};
}

// A parallel loop, as the launch describes it.
struct Loop { int64 first, step, trips; };

// This thread's share of a parallel loop along one axis of the grid. Any grid covers every trip.
template <class Index, int Along> struct Spread {
  int64 first;
  Index step, trips, trip;

  template <class Triple> static CUFO_INLINE Index along(const Triple& triple) {
    return Index(Along == 0 ? triple.x : Along == 1 ? triple.y : triple.z);
  }
  CUFO_INLINE Spread(const Loop& loop, int64 step) : first(loop.first), step(Index(step)), trips(Index(loop.trips)) {
    trip = Along > 2 ? 0 : along(blockIdx) * along(blockDim) + along(threadIdx);
  }
  template <class T> CUFO_INLINE bool gives(T& variable) const {
    if (trip >= trips) return false;
    variable = T(T(first) + trip * step);
    return true;
  }
  CUFO_INLINE void advance() { trip += Along > 2 ? 1 : along(gridDim) * along(blockDim); }
};

// ---- Numeric intrinsics ----

template <class T> CUFO_INLINE T abs(T a) { return a < 0 ? T(-a) : a; }
template <class T> CUFO_INLINE T abs(complex<T> z) { return ::hypot(z.re, z.im); }
template <class T> CUFO_INLINE T max(T a, T b) {
  if constexpr (is_real<T>) return ::fmax(a, b);
  else return a > b ? a : b;
}
template <class T> CUFO_INLINE T min(T a, T b) {
  if constexpr (is_real<T>) return ::fmin(a, b);
  else return a < b ? a : b;
}
template <class T> CUFO_INLINE T sign(T a, T b) { return b < 0 ? T(-abs(a)) : abs(a); }
template <class T> CUFO_INLINE T dim(T x, T y) { return x > y ? T(x - y) : T(0); }
template <class T> CUFO_INLINE T mod(T a, T p) {
  if constexpr (is_real<T>) return ::fmod(a, p);
  else return T(a % p);
}
template <class T> CUFO_INLINE T modulo(T a, T p) {
  const T rest = mod(a, p);
  if constexpr (is_real<T>) {
    if (rest == 0) return ::copysign(T(0), p);
  }
  return rest != 0 && (rest < 0) != (p < 0) ? T(rest + p) : rest;
}
template <class T> CUFO_INLINE bool isnan(T x) { return x != x; }
template <class T> CUFO_INLINE T infinity() { return T(transfer<float>(0x7f800000)); }
template <class T> CUFO_INLINE int exponent(T x) {
  int power;
  ::frexp(x, &power);
  return power;
}
template <class T> CUFO_INLINE T fraction(T x) {
  int power;
  return ::frexp(x, &power);
}
template <class T> CUFO_INLINE T scale(T x, int i) { return ::ldexp(x, i); }
template <class T> CUFO_INLINE T set_exponent(T x, int i) { return scale(fraction(x), i); }
template <class T> CUFO_INLINE T nearest(T x, T s) { return ::nextafter(x, ::copysign(infinity<T>(), s)); }
template <class T> CUFO_INLINE T spacing(T x) {
  constexpr int digits = sizeof(T) == 4 ? 24 : 53, least = sizeof(T) == 4 ? -126 : -1022;
  return scale(T(1), x == 0 ? least : max(exponent(x) - digits, least));
}
template <class T> CUFO_INLINE T sind(T x) { return T(::sinpi(::fmod(double(x), 360.0) / 180)); }
template <class T> CUFO_INLINE T cosd(T x) { return T(::cospi(::fmod(double(x), 360.0) / 180)); }
template <class T> CUFO_INLINE T tand(T x) { return T(sind(double(x)) / cosd(double(x))); }
template <class T> CUFO_INLINE T bessel_j0(T x) { return T(::j0(double(x))); }
template <class T> CUFO_INLINE T bessel_j1(T x) { return T(::j1(double(x))); }
template <class T> CUFO_INLINE T bessel_y0(T x) { return T(::y0(double(x))); }
template <class T> CUFO_INLINE T bessel_y1(T x) { return T(::y1(double(x))); }

template <class To> struct Converter {
  template <class From> static CUFO_INLINE To from(From x) { return To(x); }
  template <class From> static CUFO_INLINE To from(complex<From> z) { return To(z.re); }
};
template <class To> struct Converter<complex<To>> {
  template <class From> static CUFO_INLINE complex<To> from(From x) { return {To(x), 0}; }
  template <class From> static CUFO_INLINE complex<To> from(complex<From> z) { return {To(z.re), To(z.im)}; }
};
template <class To, class From> CUFO_INLINE To convert(From value) { return Converter<To>::from(value); }

template <class T> CUFO_INLINE complex<T> conjg(complex<T> z) { return {z.re, -z.im}; }
template <class T> CUFO_INLINE complex<T> exp(complex<T> z) {
  const T size = ::exp(z.re);
  return {size * ::cos(z.im), size * ::sin(z.im)};
}
template <class T> CUFO_INLINE complex<T> log(complex<T> z) { return {::log(abs(z)), ::atan2(z.im, z.re)}; }
template <class T> CUFO_INLINE complex<T> sqrt(complex<T> z) {
  if (z.re == 0 && z.im == 0) return {0, z.im};
  const T larger = ::sqrt(::fabs(z.re) / 2 + abs(z) / 2), smaller = ::fabs(z.im) / (2 * larger);
  return z.re >= 0 ? complex<T>{larger, ::copysign(smaller, z.im)} : complex<T>{smaller, ::copysign(larger, z.im)};
}
template <class T> CUFO_INLINE complex<T> sinh(complex<T> z) { return {::sinh(z.re) * ::cos(z.im), ::cosh(z.re) * ::sin(z.im)}; }
template <class T> CUFO_INLINE complex<T> cosh(complex<T> z) { return {::cosh(z.re) * ::cos(z.im), ::sinh(z.re) * ::sin(z.im)}; }
template <class T> CUFO_INLINE complex<T> sin(complex<T> z) { return {::sin(z.re) * ::cosh(z.im), ::cos(z.re) * ::sinh(z.im)}; }
template <class T> CUFO_INLINE complex<T> cos(complex<T> z) { return cosh(complex<T>{-z.im, z.re}); }

template <class T> constexpr bool is_integer = !is_real<T>;
template <class T> constexpr bool is_integer<complex<T>> = false;

// An integer power by multiplication, so that it is exact where it can be.
template <class T, class Integer> CUFO_INLINE T power(T base, Integer exponent) {
  const T one = convert<T>(1);
  if (exponent == 2) return T(base * base);
  if (exponent == 3) return T(base * base * base);
  if constexpr (is_integer<T>) {
    if (exponent < 0) return abs(base) != 1 ? T(0) : exponent % 2 ? base : one;
  }
  Bits<Integer> bits = exponent < 0 ? -Bits<Integer>(exponent) : Bits<Integer>(exponent);
  T result = bits & 1 ? base : one;
  while (bits >>= 1) {
    base = T(base * base);
    if (bits & 1) result = T(result * base);
  }
  return exponent < 0 ? T(one / result) : result;
}
template <class T> CUFO_INLINE complex<T> power(complex<T> base, complex<T> exponent) {
  const complex<T> zero{0, 0};
  return exponent == zero ? complex<T>{1, 0} : base == zero ? zero : exp(exponent * log(base));
}

// ---- Bits. Unlike C++, Fortran defines a shift by the whole width. ----

template <class T> CUFO_INLINE T iand(T i, T j) { return T(i & j); }
template <class T> CUFO_INLINE T ior(T i, T j) { return T(i | j); }
template <class T> CUFO_INLINE T ieor(T i, T j) { return T(i ^ j); }
template <class T> CUFO_INLINE T complement(T i) { return T(~i); }
template <class T> CUFO_INLINE T shiftl(T i, int shift) { return shift >= bit_size<T> ? T(0) : T(Bits<T>(i) << shift); }
template <class T> CUFO_INLINE T shiftr(T i, int shift) { return shift >= bit_size<T> ? T(0) : T(Bits<T>(i) >> shift); }
template <class T> CUFO_INLINE T shifta(T i, int shift) { return T(i >> min(shift, bit_size<T> - 1)); }
template <class T> CUFO_INLINE T ishft(T i, int shift) { return shift < 0 ? shiftr(i, -shift) : shiftl(i, shift); }
template <class T> CUFO_INLINE T ibits(T i, int pos, int len) { return T(shiftr(i, pos) & ~shiftl(T(-1), len)); }
template <class T> CUFO_INLINE T ishftc(T i, int shift, int size = bit_size<T>) {
  const T field = ibits(i, 0, size);
  const int left = shift < 0 ? shift + size : shift;
  return T((i ^ field) | ibits(T(shiftl(field, left) | shiftr(field, size - left)), 0, size));
}
template <class T> CUFO_INLINE T mvbits(T from, int frompos, int len, T to, int topos) {
  return T((to & ~shiftl(ibits(T(-1), 0, len), topos)) | shiftl(ibits(from, frompos, len), topos));
}
template <class T> CUFO_INLINE T ibset(T i, int pos) { return T(i | shiftl(T(1), pos)); }
template <class T> CUFO_INLINE T ibclr(T i, int pos) { return T(i & ~shiftl(T(1), pos)); }
template <class T> CUFO_INLINE bool btest(T i, int pos) { return shiftr(i, pos) & 1; }
template <class T> CUFO_INLINE int popcnt(T i) { return sizeof(T) == 8 ? __popcll(i) : __popc(Bits<T>(i)); }
template <class T> CUFO_INLINE int poppar(T i) { return popcnt(i) & 1; }
template <class T> CUFO_INLINE int leadz(T i) { return sizeof(T) == 8 ? __clzll(i) : __clz(int(Bits<T>(i))) - 32 + bit_size<T>; }
template <class T> CUFO_INLINE int ffs(T i) { return sizeof(T) == 8 ? __ffsll(i) : __ffs(int(i)); }
template <class T> CUFO_INLINE int trailz(T i) { return i == 0 ? bit_size<T> : ffs(i) - 1; }

// ---- Atomics. Each returns the old value. ----

template <class T> CUFO_INLINE Bits<T>* bits_of(volatile T& memory) { return (Bits<T>*)&memory; }
template <class T> CUFO_INLINE T atomiccas(volatile T& memory, T compare, T value) {
  return transfer<T>(atomicCAS(bits_of(memory), transfer<Bits<T>>(compare), transfer<Bits<T>>(value)));
}
template <class T> CUFO_INLINE T atomicexch(volatile T& memory, T value) {
  return transfer<T>(atomicExch(bits_of(memory), transfer<Bits<T>>(value)));
}
// For the operations that the hardware lacks.
template <class T, class Change> CUFO_INLINE T atomic_update(volatile T& memory, Change change) {
  T old = memory;
  while (true) {
    const T seen = atomiccas(memory, old, change(old));
    if (transfer<Bits<T>>(seen) == transfer<Bits<T>>(old)) return old;
    old = seen;
  }
}
template <class T> CUFO_INLINE T atomicadd(volatile T& memory, T value) {
  if constexpr (!is_real<T>) return T(atomicAdd(bits_of(memory), Bits<T>(value)));
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600
  else if constexpr (sizeof(T) == 8) return atomic_update(memory, [=](T old) { return old + value; });
#endif
  else return atomicAdd(&plain(memory), value);
}
template <class T> CUFO_INLINE T atomicsub(volatile T& memory, T value) { return atomicadd(memory, T(-value)); }
template <class T> CUFO_INLINE T atomicmax(volatile T& memory, T value) {
  if constexpr (is_real<T>) return atomic_update(memory, [=](T old) { return max(old, value); });
  else return atomicMax(&plain(memory), value);
}
template <class T> CUFO_INLINE T atomicmin(volatile T& memory, T value) {
  if constexpr (is_real<T>) return atomic_update(memory, [=](T old) { return min(old, value); });
  else return atomicMin(&plain(memory), value);
}
template <class T> CUFO_INLINE T atomicand(volatile T& memory, T value) { return T(atomicAnd(bits_of(memory), Bits<T>(value))); }
template <class T> CUFO_INLINE T atomicor(volatile T& memory, T value) { return T(atomicOr(bits_of(memory), Bits<T>(value))); }
template <class T> CUFO_INLINE T atomicxor(volatile T& memory, T value) { return T(atomicXor(bits_of(memory), Bits<T>(value))); }
CUFO_INLINE int atomicinc(volatile int& memory, int limit) { return int(atomicInc(bits_of(memory), unsigned(limit))); }
CUFO_INLINE int atomicdec(volatile int& memory, int limit) { return int(atomicDec(bits_of(memory), unsigned(limit))); }

// ---- Warps. Without a mask, the threads that reach a statement together take part. ----

// The CPU device tells such statements apart by their lines.
#ifndef CUFO_LINE
#define CUFO_LINE 0
#define CUFO_TOGETHER(line) __activemask()
#endif

CUFO_INLINE int activemask(int line = CUFO_LINE) { return int(CUFO_TOGETHER(line)); }
CUFO_INLINE void syncwarp(int mask = -1) { __syncwarp(unsigned(mask)); }
CUFO_INLINE int syncthreads_and(int test) { return __syncthreads_and(test) != 0; }
CUFO_INLINE int syncthreads_or(int test) { return __syncthreads_or(test) != 0; }
CUFO_INLINE int syncthreads_count(int test) { return __syncthreads_count(test); }
CUFO_INLINE int ballot_sync(int mask, int test) { return int(__ballot_sync(unsigned(mask), test)); }
CUFO_INLINE int any_sync(int mask, int test) { return ballot_sync(mask, test) != 0; }
CUFO_INLINE int all_sync(int mask, int test) { return ballot_sync(mask, !test) == 0; }
CUFO_INLINE int ballot(int test, int line = CUFO_LINE) { return ballot_sync(activemask(line), test); }
CUFO_INLINE bool anythread(int test, int line = CUFO_LINE) { return any_sync(activemask(line), test); }
CUFO_INLINE bool allthreads(int test, int line = CUFO_LINE) { return all_sync(activemask(line), test); }
// Fortran counts lanes from 1.
template <class T> CUFO_INLINE T shfl(T value, int lane, int width = 32, int line = CUFO_LINE) {
  return T(__shfl_sync(activemask(line), value, lane - 1, width));
}
template <class T> CUFO_INLINE T shfl_up(T value, int delta, int width = 32, int line = CUFO_LINE) {
  return T(__shfl_up_sync(activemask(line), value, delta, width));
}
template <class T> CUFO_INLINE T shfl_down(T value, int delta, int width = 32, int line = CUFO_LINE) {
  return T(__shfl_down_sync(activemask(line), value, delta, width));
}
template <class T> CUFO_INLINE T shfl_xor(T value, int bits, int width = 32, int line = CUFO_LINE) {
  return T(__shfl_xor_sync(activemask(line), value, bits, width));
}

// ---- Reductions ----

#define CUFO_OPERATION(Name, start, fold)                                    \
  struct Name {                                                              \
    template <class T> static CUFO_INLINE T identity() { return start; }     \
    template <class T> static CUFO_INLINE T apply(T a, T b) { return fold; } \
  };

template <class T> CUFO_INLINE T highest() {
  if constexpr (is_real<T>) return infinity<T>();
  else return shiftr(T(-1), 1);
}

CUFO_OPERATION(Sum, convert<T>(0), T(a + b))
CUFO_OPERATION(Product, convert<T>(1), T(a * b))
CUFO_OPERATION(Max, T(-highest<T>() - 1), max(a, b))
CUFO_OPERATION(Min, highest<T>(), min(a, b))
CUFO_OPERATION(BitAnd, T(-1), iand(a, b))
CUFO_OPERATION(BitOr, T(0), ior(a, b))
CUFO_OPERATION(BitXor, T(0), ieor(a, b))
CUFO_OPERATION(And, T(true), T(a && b))
CUFO_OPERATION(Or, T(false), T(a || b))
CUFO_OPERATION(Eqv, T(true), T(!a == !b))
CUFO_OPERATION(Neqv, T(false), T(!a != !b))

// Scratch space for one reduction, and the value that the variable had before the loop.
template <class T> struct Reduction {
  T* partials;
  unsigned* finished;
  T* result;
  T initial;
};

template <class T> CUFO_INLINE T lane_above(unsigned mask, T value, int delta) { return T(__shfl_down_sync(mask, value, delta)); }
template <class T> CUFO_INLINE complex<T> lane_above(unsigned mask, complex<T> z, int delta) {
  return {lane_above(mask, z.re, delta), lane_above(mask, z.im, delta)};
}
// Reads what another block wrote, past this one's cache.
template <class T> CUFO_INLINE T fresh(const T& value) { return const_cast<const volatile T&>(value); }
template <class T> CUFO_INLINE complex<T> fresh(const complex<T>& z) { return {fresh(z.re), fresh(z.im)}; }

// The first of `lanes` lanes gets the fold of all their values.
template <class Operation, class T> CUFO_INLINE T reduce_warp(T value, int lane, int lanes) {
  const unsigned mask = unsigned(shiftr(-1, 32 - lanes));
#pragma unroll
  for (int delta = 16; delta > 0; delta /= 2) {
    const T other = lane_above(mask, value, delta);
    if (lane + delta < lanes) value = Operation::apply(value, other);
  }
  return value;
}

// The first of a block's threads gets the fold of all their values.
template <class Operation, class T> CUFO_INLINE T reduce_block(T value, int thread, int threads) {
  __shared__ T warps[32];
  const int lane = thread % 32, count = (threads + 31) / 32;
  value = reduce_warp<Operation>(value, lane, min(32, threads - (thread - lane)));
  if (lane == 0) warps[thread / 32] = value;
  __syncthreads();
  if (thread < count) value = reduce_warp<Operation>(warps[thread], lane, count);
  return value;
}

// Each block leaves its total, and the last one to finish folds these in a fixed order,
// so the result is the same on every run.
template <class Operation, class T> CUFO_INLINE void reduce(const Reduction<T>& total, T value) {
  const int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  const int threads = blockDim.x * blockDim.y * blockDim.z;
  const unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
  bool last = false;
  value = reduce_block<Operation>(value, thread, threads);
  if (thread == 0) {
    total.partials[blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z)] = value;
    __threadfence();
    // This also wraps the count back to zero for the next launch.
    last = atomicInc(total.finished, blocks - 1) == blocks - 1;
  }
  if (!__syncthreads_or(last)) return;
  value = Operation::template identity<T>();
  for (unsigned block = thread; block < blocks; block += threads) value = Operation::apply(value, fresh(total.partials[block]));
  value = reduce_block<Operation>(value, thread, threads);
  if (thread == 0) *total.result = Operation::apply(total.initial, value);
  __syncthreads();
}

}  // namespace cufo
