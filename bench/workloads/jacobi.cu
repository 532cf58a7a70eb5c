// Like the Fortran, each sweep has its change on the host before the next begins.
#include "timing.h"

#ifdef EXPERT
#include <cub/block/block_reduce.cuh>
#endif

constexpr int width = 64, height = 4;

// The first thread gets the largest of the block's values.
__device__ double block_max(double value) {
#ifdef EXPERT
  using Reduce = cub::BlockReduce<double, width, cub::BLOCK_REDUCE_WARP_REDUCTIONS, height>;
  __shared__ Reduce::TempStorage storage;
  return Reduce(storage).Reduce(value, [](double a, double b) { return fmax(a, b); });
#else
  __shared__ double values[width * height];
  const int thread = threadIdx.x + width * threadIdx.y;
  values[thread] = value;
  __syncthreads();
  for (int half = width * height / 2; half > 0; half /= 2) {
    if (thread < half) values[thread] = fmax(values[thread], values[thread + half]);
    __syncthreads();
  }
  return values[0];
#endif
}

// A positive double orders as its bits do, so the blocks' largest changes meet in an integer maximum.
__global__ void relax(Out<double> next, In<double> old, int n, unsigned long long* largest) {
  const int i = blockIdx.x * width + threadIdx.x + 1, row = n + 2;
  double change = 0;
  for (int j = blockIdx.y * height + threadIdx.y + 1; i <= n && j <= n; j += gridDim.y * height) {
    const int at = i + j * row;
    next[at] = 0.25 * (old[at - 1] + old[at + 1] + old[at - row] + old[at + row]);
    change = fmax(change, fabs(next[at] - old[at]));
  }
  change = block_max(change);
  if (threadIdx.x == 0 && threadIdx.y == 0) atomicMax(largest, __double_as_longlong(change));
}

// It also hands the largest change to the host, and clears it for the next sweep.
__global__ void copy(Out<double> old, In<double> next, int n, unsigned long long* largest, double* change) {
  const int i = blockIdx.x * width + threadIdx.x + 1, j = blockIdx.y * height + threadIdx.y + 1;
  if (i <= n && j <= n) old[i + j * (n + 2)] = next[i + j * (n + 2)];
  if (i == 1 && j == 1) *change = __longlong_as_double(*largest), *largest = 0;
}

int main() {
  const int n = 6144, cells = (n + 2) * (n + 2);
  double *old = noise_on_device<double>(cells, 1), *next = noise_on_device<double>(cells, 2), *change, changes = 0;
  auto* largest = zeros_on_device<unsigned long long>(1);
  check(cudaMallocHost(&change, sizeof *change));
  time_calls([&] {
    relax<<<dim3(n / width, n / height / 8), dim3(width, height)>>>(next, old, n, largest);
    copy<<<dim3(n / width, n / height), dim3(width, height)>>>(old, next, n, largest, change);
    check(cudaStreamSynchronize(0));
    changes += *change;
  });
  print_answer(changes * weighed(old, cells));
}
