// Ways to misuse memory and streams, and to end. The argument chooses one.
#include <hip/hip_runtime.h>

#include <csignal>
#include <string>
#include <thread>

#include <unistd.h>

__global__ void store(int* to) { to[threadIdx.x] = 1; }
__global__ void add(int* to) { atomicAdd(to, 1); }
__global__ void store_through(int** to) { **to = 7; }
__global__ void await(volatile int* flag) { while (!*flag); }

struct Last {
  int* memory = nullptr;
  ~Last() {
    if (memory) store<<<1, 2>>>(memory);
  }
} last;

int main(int, char** arguments) {
  const std::string way = arguments[1];
  int *device, *managed, host = 0;
  (void)hipMalloc(&device, 4);
  (void)hipMallocManaged(&managed, 8);
  if (way == "unsynced") return store<<<1, 1>>>(managed), *managed - 1;
  if (way == "abrupt") store<<<1, 1>>>(managed), _exit(*managed - 1);
  if (way == "destructor") last.memory = device;
  if (way == "freed") (void)hipFree(device), (void)hipMemset(device, 0, 4);
  if (way == "beyond") (void)hipMemcpy(&host, device + 1, 4, hipMemcpyDefault);
  if (way == "unzeroed") add<<<1, 1>>>(device), (void)hipMemcpy(&host, device, 4, hipMemcpyDefault);
  if (way == "reset") (void)hipDeviceReset(), store<<<1, 1>>>(device);
  if (way == "orphan" && !fork()) usleep(300000), store<<<1, 2>>>(device);
  if (way == "interrupted") raise(SIGINT), store<<<1, 2>>>(device);
  if (way == "waits") *managed = 0, await<<<1, 1>>>(managed), *managed = 1;
  if (way == "destroyed") {
    hipStream_t stream;
    (void)hipStreamCreate(&stream), (void)hipStreamDestroy(stream);
    store<<<1, 1, 0, stream>>>(device);
  }
  if (way == "threads") {
    store<<<1, 1, 0, hipStreamPerThread>>>(device);
    std::thread([&] { store<<<1, 1, 0, hipStreamPerThread>>>(device); }).join();
  }
  if (way == "registered") {
    (void)hipHostRegister(&host, 4, 0);
    *(int**)managed = &host;
    store_through<<<1, 1>>>((int**)managed);
    return hipHostUnregister(&host) + host - 7;
  }
}
