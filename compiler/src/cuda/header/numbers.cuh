
// ---- Numeric intrinsics ----

namespace cufo {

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
template <class T> CUFO_INLINE T asind(T x) { return T(::asin(double(x)) * 57.295779513082323); }
template <class T> CUFO_INLINE T acosd(T x) { return T(::acos(double(x)) * 57.295779513082323); }
template <class T> CUFO_INLINE T atand(T x) { return T(::atan(double(x)) * 57.295779513082323); }
template <class T> CUFO_INLINE T atan2d(T y, T x) { return T(::atan2(double(y), double(x)) * 57.295779513082323); }
template <class T> CUFO_INLINE T rrspacing(T x) { return scale(::fabs(fraction(x)), sizeof(T) == 4 ? 24 : 53); }
template <class T> CUFO_INLINE bool ieee_is_finite(T x) { return ::fabs(x) < infinity<T>(); }
template <class T> CUFO_INLINE T bessel_jn(int n, T x) { return T(::jn(n, double(x))); }
template <class T> CUFO_INLINE T bessel_yn(int n, T x) { return T(::yn(n, double(x))); }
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
// An angle's cosine and sine, which share most of their work.
template <class T> CUFO_INLINE complex<T> turn(T angle) {
  complex<T> z;
#ifdef CUFO_EMULATED
  z = {::cos(angle), ::sin(angle)};
#else
  if constexpr (sizeof(T) == 4) ::sincosf(angle, &z.im, &z.re);
  else ::sincos(angle, &z.im, &z.re);
#endif
  return z;
}
template <class T> CUFO_INLINE complex<T> exp(complex<T> z) {
  const complex<T> unit = turn(z.im);
  if (z.re == 0) return unit;
  const T size = ::exp(z.re);
  return {size * unit.re, size * unit.im};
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
// Far from the imaginary axis the quotient would overflow, although it is 1 or -1.
template <class T> CUFO_INLINE complex<T> tanh(complex<T> z) {
  return ::fabs(z.re) > 40 ? complex<T>{::copysign(T(1), z.re), 0} : sinh(z) / cosh(z);
}
template <class T> CUFO_INLINE complex<T> tan(complex<T> z) {
  const complex<T> turned = tanh(complex<T>{-z.im, z.re});
  return {turned.im, -turned.re};
}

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

}  // namespace cufo
