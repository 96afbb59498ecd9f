// Included ahead of a file that torch gives to a compiler that knows no HIP. There, a kernel is an
// ordinary function, so neither its built-in variables nor its launch will compile.

#undef __HIPCC__
#undef __global__
#define __global__
