// Every function in HIP's headers exists, so that any library loads. Those that no other file
// defines report themselves when they are called.

extern "C" int mxfp4_unmodelled(const char* name);

#define UNMODELLED(name) \
  extern "C" __attribute__((weak)) int name() { return mxfp4_unmodelled(#name); }

EVERY_HIP_FUNCTION
UNMODELLED(__hipRegisterSurface)
UNMODELLED(__hipRegisterTexture)
