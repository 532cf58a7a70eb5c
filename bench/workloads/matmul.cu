#include "timing.h"

constexpr int tile = 16;

// Column-major, as the Fortran is. The sizes are multiples of the tile.
__global__ void multiply(In<float> a, In<float> b, Out<float> c, int m, int n, int p) {
  __shared__ float a_tile[tile][tile], b_tile[tile][tile];
  const int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.x * tile + tx, col = blockIdx.y * tile + ty;
  float total = 0;
  for (int start = 0; start < p; start += tile) {
    a_tile[ty][tx] = a[row + (start + ty) * m];
    b_tile[ty][tx] = b[start + tx + col * p];
    __syncthreads();
    for (int k = 0; k < tile; k++) total += a_tile[k][tx] * b_tile[ty][k];
    __syncthreads();
  }
  c[row + col * m] = total;
}

int main() {
  const int n = 2048;
  float *a = noise_on_device<float>(n * n, 1), *b = noise_on_device<float>(n * n, 2), *c = noise_on_device<float>(n * n, 3);
  time_calls([&] { multiply<<<dim3(n / tile, n / tile), dim3(tile, tile)>>>(a, b, c, n, n, n); });
  print_answer(weighed(c, n * n));
}
