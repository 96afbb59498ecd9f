// A preset of pipelined.hip: quantize A once, then multiply, two chunks ahead.
#include "pipelined.hip"

namespace mxfp4::two_stage {

template <class T, bool WideStores, class Call>
void launch(const Call& problem) {
  pipelined::launch<T, false, core::Pipeline<2>, kCached, WideStores>(problem);
}

}  // namespace mxfp4::two_stage
