#include "clock.h"

__global__ void add(int *__restrict__ a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) a[i] += 1;
}

int main() {
    const int n = 32, warm = 5000, many = 100000, awaited = 10000;
    int *a_d, a[n];
    cudaMalloc(&a_d, sizeof a);
    cudaMemset(a_d, 0, sizeof a);
    for (int k = 0; k < warm; k++) add<<<1, n>>>(a_d, n);

    start();
    for (int k = 0; k < many; k++) add<<<1, n>>>(a_d, n);
    show("chevrons");

    start();
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    for (int k = 0; k < many; k++) add<<<1, n, 0, stream>>>(a_d, n);
    show("queued");

    start();
    for (int k = 0; k < awaited; k++) {
        add<<<1, n>>>(a_d, n);
        cudaStreamSynchronize(0);
    }
    show("awaited");

    cudaMemcpy(a, a_d, sizeof a, cudaMemcpyDeviceToHost);
    for (int count : a) require(count == warm + 2 * many + awaited, "a launch was lost");
}
