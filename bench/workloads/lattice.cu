// Lattice Boltzmann, D2Q9, on a periodic grid. The plain twin passes a struct. The expert passes its
// members one by one, since `__restrict__` is ignored inside a struct.
#include "timing.h"

__device__ const int cx[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, cy[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
__device__ const double weight[9] = {16 / 36., 4 / 36., 4 / 36., 4 / 36., 4 / 36., 1 / 36., 1 / 36., 1 / 36., 1 / 36.};

struct Lattice {
  int nx, ny;
  double omega, *f, *post, *density;
};

__device__ double equilibrium(int q, double rho, double u, double v) {
  const double along = cx[q] * u + cy[q] * v;
  return weight[q] * rho * (1 + 3 * along + 4.5 * (along * along) - 1.5 * (u * u + v * v));
}

#ifdef EXPERT
__global__ void collide(int nx, int ny, double omega, In<double> f, Out<double> post, Out<double> density) {
#else
__global__ void collide(Lattice grid) {
  const auto [nx, ny, omega, f, post, density] = grid;
#endif
  const int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= nx || j >= ny) return;
  const int at = i + j * nx, plane = nx * ny;
  double rho = 0, u = 0, v = 0;
  for (int q = 0; q < 9; q++) rho += f[at + q * plane], u += cx[q] * f[at + q * plane], v += cy[q] * f[at + q * plane];
  u /= rho, v /= rho;
  density[at] = rho;
  for (int q = 0; q < 9; q++) post[at + q * plane] = f[at + q * plane] + omega * (equilibrium(q, rho, u, v) - f[at + q * plane]);
}

#ifdef EXPERT
__global__ void stream(int nx, int ny, Out<double> f, In<double> post) {
#else
__global__ void stream(Lattice grid) {
  const auto [nx, ny, omega, f, post, density] = grid;
#endif
  const int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= nx || j >= ny) return;
  for (int q = 0; q < 9; q++) {
    int x = i - cx[q], y = j - cy[q];
    if (x < 0) x = nx - 1;
    if (x >= nx) x = 0;
    if (y < 0) y = ny - 1;
    if (y >= ny) y = 0;
    f[i + nx * (j + ny * q)] = post[x + nx * (y + ny * q)];
  }
}

int main() {
  const int nx = 4096, ny = 4096, cells = nx * ny;
  const Lattice grid{nx, ny, 0.6, noise_on_device<double>(9 * cells, 1), zeros_on_device<double>(9 * cells), zeros_on_device<double>(cells)};
  const dim3 threads(128, 2), blocks((nx + 127) / 128, (ny + 1) / 2);
  time_calls([&] {
#ifdef EXPERT
    collide<<<blocks, threads>>>(nx, ny, grid.omega, grid.f, grid.post, grid.density);
    stream<<<blocks, threads>>>(nx, ny, grid.f, grid.post);
#else
    collide<<<blocks, threads>>>(grid);
    stream<<<blocks, threads>>>(grid);
#endif
  });
  print_answer(weighed(grid.f, 9 * cells) + weighed(grid.density, cells));
}
