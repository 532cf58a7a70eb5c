// The part of CUDA that generated code uses, for g++. It includes nothing, which keeps builds quick.
#pragma once

#define CUFO_EMULATED
#define __device__
#define __global__
#define __constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
// One core runs one block at a time.
#define __shared__ thread_local

inline thread_local __align__(16) unsigned char cufo_dynamic_shared[256 << 10];

namespace cufo_cpu {

// These three mirror the structs in threads.rs.
struct Meeting {
  enum Kind : unsigned { Barrier, Masked, Together, Pause, Stop } kind;
  unsigned detail;
  unsigned long long value, values[32];

  Meeting(Kind kind, unsigned detail, unsigned long long value);
};

// The blocks that run at the same time, each on a thread of the processor.
struct Team {
  unsigned grid_counter, cluster_counters[128];
  unsigned char* shared[128];
};

struct Triple { unsigned x, y, z; };
using Entry = void (*)(void* const*, const struct Thread*);

struct Thread {
  Triple thread, block, block_size, grid_size;
  void (*wait)(const Thread*, Meeting*);
  void* yielder;
  void* (*backing)(const void*);
  Team* team;
  // The block's place in its team and in its cluster, and the blocks of a cluster.
  unsigned seat, cluster_rank, cluster_size;
  // Each value is its address and its size. Returns a CUDA error.
  int (*launch)(Entry, const Triple* sizes, long long bytes, long long stream, const unsigned long (*values)[2], int count);
  mutable int error;
  unsigned shared_bytes;
  // Tells of an access to shared memory or of a meeting. Returns a fault, and leaves the other side of it in `other`.
  int (*observe)(const Thread*, int access, int site, unsigned long address, int bytes, long long (*other)[4]);
};

inline thread_local const Thread* current;

inline Meeting::Meeting(Kind kind, unsigned detail, unsigned long long value) : kind(kind), detail(detail), value(value) {
  const Thread* self = current;
  self->wait(self, this);
  current = self;
}

// Lets the other threads of the block take a step.
inline void give_way() {
  if (current->yielder) Meeting(Meeting::Pause, 0, 0);
}
// Ends the launch, whose threads are fibers if its code is checked.
inline void stop() { Meeting(Meeting::Stop, 0, 0); }

// The part of this core's own storage in which checked kernels have declared shared data.
inline thread_local unsigned long shared_start = -1, shared_end;
inline void declare_shared(unsigned long address, unsigned long bytes) {
  if (address < shared_start) shared_start = address;
  if (address + bytes > shared_end) shared_end = address + bytes;
}
inline bool is_pooled(unsigned long address) { return address - (unsigned long)cufo_dynamic_shared < sizeof cufo_dynamic_shared; }
inline bool is_shared(unsigned long address) { return is_pooled(address) || (address >= shared_start && address < shared_end); }

inline thread_local long long other[4];
inline int observe(int access, int site, unsigned long address, int bytes) {
  return current->observe(current, access, site, address, bytes, &other);
}
inline void name_other(long long& site, long long (&thread)[3]) {
  site = other[0], thread[0] = other[1], thread[1] = other[2], thread[2] = other[3];
}

// Programs count on the lanes of a warp going through their volatile accesses in step.
template <class T> void before_access(T*) {}
template <class T> void before_access(volatile T*) { give_way(); }

inline int lane() {
  return (current->thread.x + current->block_size.x * (current->thread.y + current->block_size.y * current->thread.z)) % 32;
}

// A lane that is out of range gets its own value back.
template <class T> T shuffle(unsigned mask, T value, int source, bool in_range) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  const Meeting meeting(Meeting::Masked, mask, bits);
  if (in_range) __builtin_memcpy(&value, &meeting.values[source], sizeof value);
  return value;
}

template <class T, class Change> T update(T* address, Change change) {
  T old, next;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  do next = change(old);
  while (!__atomic_compare_exchange(address, &old, &next, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
  // An atomic that changed nothing may be waiting for a lock or a flag.
  if (old == next) give_way();
  return old;
}

template <int...> struct Positions {};
template <class... Parameters, int... At> void call(void (*kernel)(Parameters...), void* const* values, Positions<At...>) {
  kernel(*static_cast<Parameters*>(values[At])...);
}
template <class... Parameters> void call(void (*kernel)(Parameters...), void* const* values) {
  call(kernel, values, Positions<__integer_pack(int(sizeof...(Parameters)))...>());
}

template <class T> struct Exactly { using type = T; };

template <auto Kernel> void enter(void* const* values, const Thread* thread) {
  current = thread;
  if (thread->team) __atomic_store_n(&thread->team->shared[thread->seat], &cufo_dynamic_shared[0], __ATOMIC_RELEASE);
  call(Kernel, values);
}

template <class... Parameters> auto launcher(void (*)(Parameters...), Entry entry, Triple grid, Triple block, long long bytes, long long stream) {
  return [=](typename Exactly<Parameters>::type... values) {
    const Triple sizes[] = {grid, block};
    const unsigned long list[][2] = {{(unsigned long)&values, sizeof values}..., {}};
    if (const int error = current->launch(entry, sizes, bytes, stream, list, sizeof...(values))) current->error = error;
  };
}

}  // namespace cufo_cpu

#define CUFO_EMULATE(kernel)                                                               \
  extern "C" void kernel##_emulated(void* const* values, const cufo_cpu::Thread* thread) { \
    cufo_cpu::enter<fortran::kernel>(values, thread);                                      \
  }
#define CUFO_LAUNCH(kernel, ...) cufo_cpu::launcher(kernel, cufo_cpu::enter<kernel>, __VA_ARGS__)

struct dim3 : cufo_cpu::Triple {
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : Triple{x, y, z} {}
};

using cudaStream_t = struct Stream*;
inline int cudaPeekAtLastError() { return cufo_cpu::current->error; }
inline int cudaGetLastError() { return __atomic_exchange_n(&cufo_cpu::current->error, 0, __ATOMIC_RELAXED); }
// Launches run one after another whatever their streams are, so any handle but the special ones will do.
inline int cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return *stream = cudaStream_t(16), 0; }
inline int cudaStreamDestroy(cudaStream_t) { return 0; }

extern "C" int sched_yield() noexcept;

namespace cufo::machine {
inline void pause() { sched_yield(), cufo_cpu::give_way(); }
inline unsigned* grid_counter() { return &cufo_cpu::current->team->grid_counter; }
inline int cluster_rank() { return cufo_cpu::current->cluster_rank; }
inline int cluster_size() { return cufo_cpu::current->cluster_size; }
inline unsigned* cluster_counter() {
  static thread_local unsigned alone;
  return cluster_size() == 1 ? &alone : &cufo_cpu::current->team->cluster_counters[cufo_cpu::current->seat - cluster_rank()];
}
// All shared data of a block lies in its thread's own storage, laid out alike.
inline void* in_block(void* shared, int rank) {
  if (cluster_size() == 1) return shared;
  unsigned char** other = &cufo_cpu::current->team->shared[cufo_cpu::current->seat - cluster_rank() + rank];
  while (!__atomic_load_n(other, __ATOMIC_ACQUIRE)) pause();
  return (void*)((unsigned long)shared - (unsigned long)cufo_dynamic_shared + (unsigned long)*other);
}
}  // namespace cufo::machine

#define threadIdx (cufo_cpu::current->thread)
#define blockIdx (cufo_cpu::current->block)
#define blockDim (cufo_cpu::current->block_size)
#define gridDim (cufo_cpu::current->grid_size)

#define CUFO_REACH(address) static_cast<decltype(address)>(cufo_cpu::current->backing(address))
#define CUFO_LINE __builtin_LINE()
#define CUFO_TOGETHER(line) cufo_cpu::Meeting(cufo_cpu::Meeting::Together, line, 0).detail

inline int __syncthreads_count(int test) { return cufo_cpu::Meeting(cufo_cpu::Meeting::Barrier, 0, test != 0).detail; }
inline int __syncthreads_or(int test) { return __syncthreads_count(test) != 0; }
inline int __syncthreads_and(int test) { return __syncthreads_count(!test) == 0; }
inline void __syncthreads() { __syncthreads_count(0); }
inline void __syncwarp(unsigned mask) { cufo_cpu::Meeting(cufo_cpu::Meeting::Masked, mask, 0); }
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }

inline unsigned __ballot_sync(unsigned mask, int test) {
  const cufo_cpu::Meeting meeting(cufo_cpu::Meeting::Masked, mask, test != 0);
  unsigned votes = 0;
  for (int lane = 0; lane < 32; lane++) votes |= unsigned(meeting.values[lane]) << lane;
  return votes;
}
inline unsigned __match_any_sync(unsigned mask, unsigned long long value) {
  const cufo_cpu::Meeting meeting(cufo_cpu::Meeting::Masked, mask, value);
  unsigned alike = 0;
  for (int lane = 0; lane < 32; lane++) alike |= unsigned(meeting.values[lane] == value) << lane;
  return alike & meeting.detail;
}
template <class T> T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
  return cufo_cpu::shuffle(mask, value, (cufo_cpu::lane() & -width) | (lane & (width - 1)), true);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  return cufo_cpu::shuffle(mask, value, cufo_cpu::lane() - delta % 32, cufo_cpu::lane() % width >= delta % 32);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  return cufo_cpu::shuffle(mask, value, cufo_cpu::lane() + delta % 32, cufo_cpu::lane() % width + delta % 32 < width);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
  const int source = (cufo_cpu::lane() ^ bits) & 31;
  return cufo_cpu::shuffle(mask, value, source, source <= (cufo_cpu::lane() | (width - 1)));
}

#define CUFO_ATOMIC(name, next) \
  template <class T> T name(T* address, T value) { return cufo_cpu::update(address, [=](T old) { return T(next); }); }
CUFO_ATOMIC(atomicAdd, old + value)
CUFO_ATOMIC(atomicExch, value)
CUFO_ATOMIC(atomicMax, old > value ? old : value)
CUFO_ATOMIC(atomicMin, old < value ? old : value)
CUFO_ATOMIC(atomicAnd, old & value)
CUFO_ATOMIC(atomicOr, old | value)
CUFO_ATOMIC(atomicXor, old ^ value)
CUFO_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
CUFO_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
template <class T> T atomicCAS(T* address, T compare, T value) {
  return cufo_cpu::update(address, [=](T old) { return old == compare ? value : old; });
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }

inline void __trap() { __builtin_trap(); }

extern "C" int printf(const char*, ...);
extern "C" void* malloc(__SIZE_TYPE__) noexcept;
extern "C" void free(void*) noexcept;
extern "C" void* memcpy(void*, const void*, __SIZE_TYPE__) noexcept;

// The device says that its clock runs at 1 GHz.
struct cufo_time { long seconds, nanoseconds; };
extern "C" int cufo_clock(int, cufo_time*) noexcept asm("clock_gettime");
inline long long clock64() {
  cufo_time now;
  cufo_clock(1, &now);
  return now.seconds * 1000000000LL + now.nanoseconds;
}
