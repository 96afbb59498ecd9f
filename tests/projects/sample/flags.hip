// It compiles only if each pass has its own flags.
#include <hip/hip_runtime.h>

enum Small { kOne };
static_assert(sizeof(Small) == 1 && BOTH && APPENDED);
#if !__has_include("src/factor.h") || defined(__HIP_DEVICE_COMPILE__) != defined(DEVICE) || \
                   defined(DEVICE) == defined(HOST)
#error
#endif
