// Plain C++, for a compiler that knows no HIP.
#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <string>

void scale(int* values, int count, hipStream_t stream);

int main(int, char** arguments) {
  const std::string way = arguments[1];
  int host[8] = {1, 2, 3, 4, 5, 6, 7, 8}, *values;
  hipStream_t stream = nullptr;
  if (hipMalloc(&values, sizeof host)) return 2;  // the allocation
  if (way == "race") (void)hipStreamCreateWithFlags(&stream, hipStreamNonBlocking);
  if (way == "unknown") return hipDeviceEnablePeerAccess(1, 0);
  (void)hipMemcpy(values, host, sizeof host, hipMemcpyHostToDevice);
  scale(values, way == "overrun" ? 9 : 8, stream);
  if (way == "early") {
    int* pinned;
    (void)hipHostMalloc(&pinned, sizeof host);
    (void)hipMemcpyAsync(pinned, values, sizeof host, hipMemcpyDeviceToHost);
    host[0] = pinned[0];  // the early read
  }
  (void)hipMemcpy(host, values, sizeof host, hipMemcpyDeviceToHost);  // the copy
  std::printf("last: %d\n", host[7]);
  return hipFree(values);
}
