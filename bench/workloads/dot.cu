// Like the Fortran, each call has its sum on the host before it returns.
#include "timing.h"

constexpr int n = 1 << 26, threads = 256;

template <class Kernel> int resident_blocks(Kernel kernel) {
  int resident, processors;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, threads, 0));
  check(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
  return resident * processors;
}

#ifdef EXPERT
#include <cub/block/block_reduce.cuh>

// The last block to finish adds up the others' totals, straight into host memory.
__global__ void dot(In<double> a, In<double> b, int n, volatile double* partials, unsigned* finished, double* result) {
  using Reduce = cub::BlockReduce<double, threads>;
  __shared__ Reduce::TempStorage storage;
  double total = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) total += a[i] * b[i];
  total = Reduce(storage).Sum(total);
  bool last = false;
  if (threadIdx.x == 0) {
    partials[blockIdx.x] = total;
    __threadfence();
    last = atomicInc(finished, gridDim.x - 1) == gridDim.x - 1;
  }
  if (!__syncthreads_or(last)) return;
  total = 0;
  for (int block = threadIdx.x; block < gridDim.x; block += threads) total += partials[block];
  total = Reduce(storage).Sum(total);
  if (threadIdx.x == 0) *result = total;
}

int main() {
  const int blocks = resident_blocks(dot);
  double *a = noise_on_device<double>(n, 1), *b = noise_on_device<double>(n, 2), *partials = zeros_on_device<double>(blocks), *result;
  unsigned* finished = zeros_on_device<unsigned>(1);
  check(cudaMallocHost(&result, sizeof(double)));
  time_calls([&] {
    dot<<<blocks, threads>>>(a, b, n, partials, finished, result);
    check(cudaStreamSynchronize(0));
  });
  print_answer(*result);
}
#else
__global__ void dot(double* a, double* b, int n, double* result) {
  __shared__ double totals[threads];
  double total = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) total += a[i] * b[i];
  totals[threadIdx.x] = total;
  __syncthreads();
  for (int half = blockDim.x / 2; half > 0; half /= 2) {
    if (threadIdx.x < half) totals[threadIdx.x] += totals[threadIdx.x + half];
    __syncthreads();
  }
  if (threadIdx.x == 0) atomicAdd(result, totals[0]);
}

int main() {
  const int blocks = resident_blocks(dot);
  double *a = noise_on_device<double>(n, 1), *b = noise_on_device<double>(n, 2), *result = zeros_on_device<double>(1), total;
  time_calls([&] {
    check(cudaMemset(result, 0, sizeof total));
    dot<<<blocks, threads>>>(a, b, n, result);
    check(cudaMemcpy(&total, result, sizeof total, cudaMemcpyDeviceToHost));
  });
  print_answer(total);
}
#endif
