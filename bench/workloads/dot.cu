#include "timing.h"

constexpr int threads = 256;

// The first thread gets the block's total.
__device__ double block_sum(double value) {
  __shared__ double warps[threads / 32];
  for (int delta = 16; delta > 0; delta /= 2) value += __shfl_down_sync(~0u, value, delta);
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  if (threadIdx.x < 32) {
    value = threadIdx.x < threads / 32 ? warps[threadIdx.x] : 0;
    for (int delta = threads / 64; delta > 0; delta /= 2) value += __shfl_down_sync(~0u, value, delta);
  }
  return value;
}

// The last block to finish adds up the others' totals, straight into host memory.
__global__ void dot(const double* __restrict__ a, const double* __restrict__ b, int n, volatile double* partials, unsigned* finished, double* result) {
  double total = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) total += a[i] * b[i];
  total = block_sum(total);
  bool last = false;
  if (threadIdx.x == 0) {
    partials[blockIdx.x] = total;
    __threadfence();
    last = atomicInc(finished, gridDim.x - 1) == gridDim.x - 1;
  }
  if (!__syncthreads_or(last)) return;
  total = 0;
  for (int block = threadIdx.x; block < gridDim.x; block += threads) total += partials[block];
  total = block_sum(total);
  if (threadIdx.x == 0) *result = total;
}

int main() {
  const int n = 1 << 26;
  double *a = noise_on_device<double>(n, 1), *b = noise_on_device<double>(n, 2), *partials, *result;
  unsigned* finished;
  int resident, processors;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, dot, threads, 0));
  check(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
  const int blocks = resident * processors;
  check(cudaMalloc(&partials, blocks * sizeof(double)));
  check(cudaMalloc(&finished, sizeof(unsigned)));
  check(cudaMemset(finished, 0, sizeof(unsigned)));
  check(cudaMallocHost(&result, sizeof(double)));
  // Like the Fortran, each call has its sum on the host before it returns.
  time_calls([&] {
    dot<<<blocks, threads>>>(a, b, n, partials, finished, result);
    check(cudaStreamSynchronize(0));
  });
  std::printf("answer %.15e\n", *result);
}
