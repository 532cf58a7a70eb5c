
// ---- The checks of -Mbounds, where CUFO_CHECKED is 1, and of --sanitize, where it is 2 ----

#ifdef CUFO_CHECKED
namespace cufo {

// The runtime has the same layouts and numbers.
enum Fault { no_fault, out_of_bounds, not_allocated, wild, unwritten, beyond_shared };
struct Violation {
  int64 fault, site, thread[3], block[3];
  // Which of these hold depends on the fault.
  int64 other_site, other_thread[3], dim, lower, upper, address, rank, subscripts[15];
};
// A byte of `written` for each of the data says whether it has a value. Without one, all have.
struct Allocation { unsigned long long start, end; volatile unsigned char* written; };
struct Checks { Violation* violation; const Allocation* allocations; int64 count; };

extern "C" { __constant__ Checks cufo_checks; }
__device__ unsigned has_failed;

enum Access : int {
  loads = 1, stores = 2, needs_value = 4, is_atomic = 8, is_volatile = 16, keeps_value = 32, has_address = 64,
  // The data must be in what the host has allocated. The last upper bound is not known.
  allocated = 128, open = 256,
  barrier = 512, fence = 1024, end = 2048,

  subscripts = 0, look = has_address, copy = look | loads, read = copy | needs_value, fill = look | stores,
  write = fill | 4096, exchange = fill | is_atomic, update = exchange | read,
};

// The first thread to fail says why, and ends the launch.
__device__ __noinline__ void fail(int fault, int site, const int64* at, int rank, int64 address, int dim, int64 lower, int64 upper) {
  if (atomicExch(&has_failed, 1u) == 0 && cufo_checks.violation) {
    Violation& found = *cufo_checks.violation;
    found.fault = fault, found.site = site, found.dim = dim, found.lower = lower, found.upper = upper;
    found.address = address, found.rank = rank;
    for (int d = 0; d < rank; d++) found.subscripts[d] = at[d];
    found.thread[0] = threadIdx.x, found.thread[1] = threadIdx.y, found.thread[2] = threadIdx.z;
    found.block[0] = blockIdx.x, found.block[1] = blockIdx.y, found.block[2] = blockIdx.z;
#ifdef CUFO_EMULATED
    cufo_cpu::name_other(found.other_site, found.other_thread);
#endif
    __threadfence_system();
  }
#ifdef CUFO_EMULATED
  cufo_cpu::stop();
#else
  else if (cufo_checks.violation) asm volatile("exit;");
  __trap();
#endif
}

template <int Rank>
CUFO_INLINE void fail_at(int fault, int site, const int64 (&at)[Rank], int rank, int64 address, int dim = 0, int64 lower = 0, int64 upper = 0) {
  // Only this copy needs an address.
  int64 copy[Rank];
#pragma unroll
  for (int d = 0; d < Rank; d++) copy[d] = at[d];
  fail(fault, site, copy, rank, address, dim, lower, upper);
  __builtin_unreachable();
}

CUFO_INLINE const Allocation* allocation_at(unsigned long long address) {
  int64 low = 0, high = cufo_checks.count;
  while (low < high) {
    const int64 middle = (low + high) / 2;
    if (cufo_checks.allocations[middle].end <= address) low = middle + 1;
    else high = middle;
  }
  return low < cufo_checks.count && cufo_checks.allocations[low].start <= address ? cufo_checks.allocations + low : nullptr;
}

// What is wrong with an access, if anything. `base` is where its array begins.
__device__ __noinline__ int touch(int access, int site, unsigned long long address, int bytes, unsigned long long base) {
  const auto pool = (unsigned long long)(void*)cufo_dynamic_shared;
#ifdef CUFO_EMULATED
  if (cufo_cpu::is_shared(base)) {
    if (cufo_cpu::is_pooled(base) && (address < pool || address + bytes > pool + cufo_cpu::current->shared_bytes)) return beyond_shared;
    return access & (loads | stores) ? cufo_cpu::observe(access, site, address, bytes) : no_fault;
  }
#else
  if (__isShared((const void*)base) && !(access & allocated)) {
    unsigned size;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(size));
    return base >= pool && (address < pool || address + bytes > pool + size) ? beyond_shared : no_fault;
  }
#endif
  if (!cufo_checks.allocations) return no_fault;
  const Allocation* const found = allocation_at(address);
  if (!found || address + bytes > found->end) return found || access & allocated || allocation_at(base) ? wild : no_fault;
  if (!found->written) return no_fault;
  volatile unsigned char* const written = found->written + (address - found->start);
  if (access & needs_value) for (int at = 0; at < bytes; at++) if (!written[at]) return unwritten;
  if (access & stores) for (int at = 0; at < bytes; at++) written[at] = 1;
  return no_fault;
}

template <class T> constexpr int volatility = 0;
template <class T> constexpr int volatility<volatile T> = is_volatile;

// One access, with what would explain it.
template <int How, class T, int Rank> struct Accessed {
  using Plain = typename Pointed<T*>::type;
  T& place;
  const volatile void* base;
  int site;
  int64 at[Rank + !Rank];

  CUFO_INLINE T& checked(int more = 0) const {
    const auto address = (unsigned long long)&place;
    if (const int fault = touch(How | more | volatility<T>, site, address, sizeof(T), (unsigned long long)base))
      fail_at(fault, site, at, Rank, address);
    return place;
  }
  // A store is checked once its value is known, and so after all that the value reads.
  CUFO_INLINE void operator=(Plain value) const {
    bool is_kept = false;
#ifdef CUFO_EMULATED
    is_kept = cufo_cpu::is_shared((unsigned long long)&place) && !__builtin_memcmp((const void*)&place, &value, sizeof value);
#endif
    checked(is_kept ? keeps_value : 0) = value;
  }
  CUFO_INLINE decltype(auto) given() const {
    if constexpr ((How & write) == write) return Accessed(*this);
    else if constexpr (How & has_address) return checked();
    else return (place);
  }
};

template <int How, class T> CUFO_INLINE decltype(auto) checked(int site, T& scalar) {
  return Accessed<How, T, 0>{scalar, &scalar, site}.given();
}

template <int How, class T, int Rank, class Index, class... Subscripts>
CUFO_INLINE decltype(auto) element(int site, const Array<T, Rank, Index>& array, Subscripts... subscripts) {
  const int64 at[Rank] = {int64(subscripts)...};
  if (!array.first()) fail_at(not_allocated, site, at, Rank, 0);
  int64 offset = 0;
#pragma unroll
  for (int d = 0; d < Rank; d++) {
    const bool is_open = How & open && d == Rank - 1;
    const int64 lower = array.lower[d], upper = lower + array.extent[d] - 1;
    if (at[d] < lower || (!is_open && at[d] > upper)) fail_at(out_of_bounds, site, at, Rank, is_open, d + 1, lower, upper);
    offset += (at[d] - array.base[d]) * array.strides[d];
  }
#ifdef CUFO_EMULATED
  cufo_cpu::before_access(array.data);
#endif
  return Accessed<How, T, Rank>{array.data[offset], array.first(), site, {int64(subscripts)...}}.given();
}

// Only the CPU device follows how the threads of a block meet.
CUFO_INLINE void meet(int access, int site) {
#ifdef CUFO_EMULATED
  const int64 none[1] = {};
  if (const int fault = cufo_cpu::observe(access, site, 0, 0)) fail_at(fault, site, none, 0, 0);
#endif
}
CUFO_INLINE void reach_end() { meet(end, -1); }

template <class T> CUFO_INLINE void declare_shared(T& data) {
#ifdef CUFO_EMULATED
  cufo_cpu::declare_shared((unsigned long long)&data, sizeof data);
#endif
}

#if CUFO_CHECKED == 2
template <class T> CUFO_INLINE T& stored(T& place) {
  return touch(fill, -1, (unsigned long long)&place, sizeof(T), (unsigned long long)&place), place;
}
#endif

}  // namespace cufo
// The host code that nvcc adds looks for it here.
using cufo::cufo_checks;
#endif

#if CUFO_CHECKED + 0 < 2
namespace cufo {
// Data that this header is about to store into.
template <class T> CUFO_INLINE T& stored(T& place) { return place; }
}  // namespace cufo
#endif
