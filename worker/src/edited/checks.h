// What the checks that follow an edited file are written with. None of it fails by itself.
namespace cufo_fit {

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;

template <class T> struct Is { using type = T; };
template <class T> struct Plain : Is<T> {};
template <class T> struct Plain<const T*> : Is<T*> {};
template <class T> struct Plain<volatile T*> : Is<T*> {};
template <class T> struct Plain<const volatile T*> : Is<T*> {};

// The type of a function's parameter, counted from 0, or `void` if it has none there.
template <int At, class Function> struct Parameter : Is<void> {};
template <class First, class... Rest> struct Parameter<0, void(First, Rest...)> : Plain<First> {};
template <int At, class First, class... Rest> struct Parameter<At, void(First, Rest...)> : Parameter<At - 1, void(Rest...)> {};
template <class Function, int At, class Like>
constexpr bool takes = same<typename Parameter<At, Function>::type, typename Parameter<0, Like>::type>;

}  // namespace cufo_fit

#ifdef __CUDACC_RTC__
#define CUFO_OFFSET(Record, member) __INTADDR__(&((Record*)0)->member)
#else
#define CUFO_OFFSET(Record, member) __builtin_offsetof(Record, member)
#endif
#define CUFO_SAME_MEMBER(A, B, member) \
  (cufo_fit::same<decltype(A::member), decltype(B::member)> && CUFO_OFFSET(A, member) == CUFO_OFFSET(B, member))
