#include "timing.h"

constexpr int tile = 16;

// Column-major, as the Fortran is. The last tile is short, so only the run knows the inner loop's count.
__global__ void multiply(In<float> a, In<float> b, Out<float> c, int n) {
  __shared__ float a_tile[tile][tile], b_tile[tile][tile];
  const int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.x * tile + tx, col = blockIdx.y * tile + ty;
  float total = 0;
  for (int start = 0; start < n; start += tile) {
    if (row < n && start + ty < n) a_tile[ty][tx] = a[row + (start + ty) * n];
    if (col < n && start + tx < n) b_tile[ty][tx] = b[start + tx + col * n];
    __syncthreads();
    const unsigned end = min(tile, n - start);
#pragma unroll 16
    for (unsigned k = 0; k < end; k++) total += a_tile[k][tx] * b_tile[ty][k];
    __syncthreads();
  }
  if (row < n && col < n) c[row + col * n] = total;
}

int main() {
  const int n = 2040, blocks = (n + tile - 1) / tile;
  float *a = noise_on_device<float>(n * n, 1), *b = noise_on_device<float>(n * n, 2), *c = noise_on_device<float>(n * n, 3);
  time_calls([&] { multiply<<<dim3(blocks, blocks), dim3(tile, tile)>>>(a, b, c, n); });
  print_answer(weighed(c, n * n));
}
