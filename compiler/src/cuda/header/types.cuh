// What CUDA C++ lacks of Fortran: arrays with bounds, loops, intrinsics and reductions.
// It includes nothing, so NVRTC, nvcc and cufo's CPU device all take it as it is.
#pragma once

#define CUFO_INLINE __device__ __forceinline__

// NVRTC has this built in.
#if defined(__CUDACC__) && !defined(__CUDACC_RTC__)
extern "C" __host__ __device__ int printf(const char*, ...);
#endif

extern __shared__ __align__(16) unsigned char cufo_dynamic_shared[];

namespace cufo {

using int8 = signed char;
using int64 = long long;
using logical = int;

template <class T> struct Same { using type = T; };
template <class Pointer> struct Pointed;
template <class T> struct Pointed<T*> : Same<T> {};
template <class T> struct Pointed<const T*> : Same<T> {};
template <class T> struct Pointed<volatile T*> : Same<T> {};
template <class T> struct Pointed<const volatile T*> : Same<T> {};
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
#ifdef CUFO_EMULATED
    cufo_cpu::before_access(data);
#endif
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

}  // namespace cufo
