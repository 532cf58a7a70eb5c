#include "timing.h"

__global__ void stencil(Out<double> v, In<double> u, int nx, int ny, int nz, double centre, double side) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x + 1;
  const int j = blockIdx.y * blockDim.y + threadIdx.y + 1;
  const int k = blockIdx.z * blockDim.z + threadIdx.z + 1;
  if (i <= nx && j <= ny && k <= nz) {
    const int row = nx + 2, plane = row * (ny + 2), at = i + j * row + k * plane;
    v[at] = centre * u[at] + side * (u[at - 1] + u[at + 1] + u[at - row] + u[at + row] + u[at - plane] + u[at + plane]);
  }
}

int main() {
  const int n = 384, cells = (n + 2) * (n + 2) * (n + 2);
  double *u = noise_on_device<double>(cells, 1), *v = noise_on_device<double>(cells, 2);
  time_calls_as_asked([&] { stencil<<<dim3(n / 64, n / 4, n), dim3(64, 4, 1)>>>(v, u, n, n, n, 0.4, 0.1); });
  print_answer(weighed(v, cells));
}
