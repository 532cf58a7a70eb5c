// The twins' side of clock.cuf.
#include <chrono>
#include <cstdio>
#include <cstdlib>

inline std::chrono::steady_clock::time_point started;

inline void require(bool holds, const char *complaint) {
    if (holds) return;
    fprintf(stderr, "%s\n", complaint);
    exit(1);
}

inline void start() {
    require(cudaDeviceSynchronize() == cudaSuccess && cudaGetLastError() == cudaSuccess, "a CUDA call failed");
    started = std::chrono::steady_clock::now();
}

inline void show(const char *row) {
    require(cudaDeviceSynchronize() == cudaSuccess && cudaGetLastError() == cudaSuccess, "a CUDA call failed");
    printf("%s %e\n", row, std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - started).count());
}
