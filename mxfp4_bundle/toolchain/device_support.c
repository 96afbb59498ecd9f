// Linked into device code as bitcode, before and after AMD's ocml and ockl.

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

// A barrier over a cooperative grid. The ockl in Triton's wheel would use the global wave sync
// unit, where ROCm 7's counts in memory, as this does. The runtime supplies the struct.
struct Grid {
  char others[32];
  unsigned arrivals, unused, workgroups;
};

void __ockl_grid_sync(void) {
  struct Grid* grid = ((struct Grid * CONTROL*)__builtin_amdgcn_implicitarg_ptr())[11];
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
  __builtin_amdgcn_s_barrier();
  if (!(__builtin_amdgcn_workitem_id_x() | __builtin_amdgcn_workitem_id_y() |
        __builtin_amdgcn_workitem_id_z())) {
    const unsigned all = grid->workgroups;
    const unsigned ticket = __atomic_fetch_add(&grid->arrivals, 1, __ATOMIC_ACQ_REL);
    while (__atomic_load_n(&grid->arrivals, __ATOMIC_ACQUIRE) / all == ticket / all)
      __builtin_amdgcn_s_sleep(1);
  }
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
}
