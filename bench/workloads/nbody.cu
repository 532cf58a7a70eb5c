#include "timing.h"

constexpr int tile = 256;
constexpr float softening = 1e-3f;

// The expert's is aligned as a float4 is, so that one instruction moves it.
#ifdef EXPERT
struct alignas(16) Body { float x, y, z, mass; };
#else
struct Body { float x, y, z, mass; };
#endif

// The number of bodies is a multiple of the tile.
__global__ void attract(In<Body> bodies, Out<float> pull, int n) {
  __shared__ Body near[tile];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const Body own = bodies[i];
  float ax = 0, ay = 0, az = 0;
  for (int start = 0; start < n; start += tile) {
    near[threadIdx.x] = bodies[start + threadIdx.x];
    __syncthreads();
    for (int j = 0; j < tile; j++) {
      const float dx = near[j].x - own.x, dy = near[j].y - own.y, dz = near[j].z - own.z;
      const float inverse = rsqrtf(softening + dx * dx + dy * dy + dz * dz), scale = near[j].mass * (inverse * inverse * inverse);
      ax += dx * scale, ay += dy * scale, az += dz * scale;
    }
    __syncthreads();
  }
  pull[i] = ax, pull[i + n] = ay, pull[i + 2 * n] = az;
}

int main() {
  const int n = 1 << 16;
  std::vector<Body> values;
  for (int i = 1; i <= n; i++) values.push_back({float(noise(i, 1)), float(noise(7 * i, 2)), float(noise(113 * i, 3)), float(noise(i, 4))});
  Body* bodies = on_device(values);
  float* pull = zeros_on_device<float>(3 * n);
  time_calls([&] { attract<<<n / tile, tile>>>(bodies, pull, n); });
  print_answer(weighed(pull, 3 * n));
}
