// Linked into device code as bitcode, after AMD's ocml and ockl.

#define CONTROL const __attribute__((address_space(4)))

// The switches that ROCm's oclc_*.bc files set.
CONTROL _Bool __oclc_finite_only_opt = FINITE_ONLY;
CONTROL _Bool __oclc_unsafe_math_opt = UNSAFE_MATH;
CONTROL _Bool __oclc_daz_opt = FLUSH_DENORMALS;
CONTROL _Bool __oclc_correctly_rounded_sqrt32 = EXACT_SQRT;
CONTROL _Bool __oclc_wavefrontsize64 = 1;
CONTROL int __oclc_wavefrontsize_log2 = 6;
CONTROL int __oclc_ISA_version = 9500;
CONTROL int __oclc_ABI_version = 600;
