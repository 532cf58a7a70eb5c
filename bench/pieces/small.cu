#include <cstdio>
#include <cstdlib>

__global__ void add(const float *a, const float *b, float *c, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) c[i] = a[i] + @ * b[i];
}

int main() {
  const int n = 100000;
  const size_t bytes = n * sizeof(float);
  float *a = (float *)malloc(bytes), *b = (float *)malloc(bytes), *c = (float *)malloc(bytes), *a_d, *b_d, *c_d;
  cudaMalloc(&a_d, bytes);
  cudaMalloc(&b_d, bytes);
  cudaMalloc(&c_d, bytes);
  for (int i = 0; i < n; i++) a[i] = 1, b[i] = 2;
  cudaMemcpy(a_d, a, bytes, cudaMemcpyHostToDevice);
  cudaMemcpy(b_d, b, bytes, cudaMemcpyHostToDevice);
  add<<<(n + 255) / 256, 256>>>(a_d, b_d, c_d, n);
  cudaMemcpy(c, c_d, bytes, cudaMemcpyDeviceToHost);
  printf("%d %.0f\n", @, c[n - 1]);
}
