// Streams, events and graphs. A query that succeeds tells the host as much as a wait does.

#include "bridge.hpp"

extern "C" {

hipError_t hipStreamCreateWithFlags(hipStream_t* out, unsigned flags) {
  return out ? python("order_create_stream", out, flags) : noted(hipErrorInvalidValue);
}
hipError_t hipStreamCreate(hipStream_t* out) { return hipStreamCreateWithFlags(out, 0); }
hipError_t hipStreamCreateWithPriority(hipStream_t* out, unsigned flags, int) {
  return hipStreamCreateWithFlags(out, flags);
}
hipError_t hipStreamDestroy(hipStream_t queue) { return python("order_destroy_stream", queue); }
hipError_t hipStreamSynchronize(hipStream_t queue) { return python("order_synchronize", queue); }
hipError_t hipStreamQuery(hipStream_t queue) { return hipStreamSynchronize(queue); }
hipError_t hipStreamWaitEvent(hipStream_t queue, hipEvent_t event, unsigned) {
  return python("order_wait", queue, event);
}
hipError_t hipLaunchHostFunc(hipStream_t queue, hipHostFn_t function, void* argument) {
  return python("order_call_on_host", queue, function, argument);
}
hipError_t hipStreamAddCallback(hipStream_t queue, hipStreamCallback_t callback, void* argument,
                                unsigned) {
  // Work is done at once and a capture cannot hold this, so the call outlives its use.
  hipStreamCaptureStatus capture;
  if (hipError_t status = hipStreamIsCapturing(queue, &capture)) return status;
  if (capture) return noted(hipErrorStreamCaptureUnsupported);
  auto call = [&] { callback(queue, hipSuccess, argument); };
  return hipLaunchHostFunc(queue, [](void* it) { (*static_cast<decltype(call)*>(it))(); }, &call);
}
hipError_t hipDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least) *least = 1;
  if (greatest) *greatest = -1;
  return hipSuccess;
}
hipError_t hipStreamGetDevice(hipStream_t, hipDevice_t* out) { return answer(out, 0); }
int hipGetStreamDeviceId(hipStream_t) { return 0; }
hipError_t hipEventCreateWithFlags(hipEvent_t* out, unsigned flags) {
  return out ? python("order_create_event", out, flags) : noted(hipErrorInvalidValue);
}
hipError_t hipEventCreate(hipEvent_t* out) { return hipEventCreateWithFlags(out, 0); }
hipError_t hipEventDestroy(hipEvent_t event) { return python("order_destroy", event); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t queue) {
  return python("order_record", event, queue);
}
hipError_t hipEventRecordWithFlags(hipEvent_t event, hipStream_t queue, unsigned flags) {
  return flags ? python("unmodelled", "an external event") : hipEventRecord(event, queue);
}
hipError_t hipEventSynchronize(hipEvent_t event) {
  return python("order_synchronize_event", event);
}
hipError_t hipEventQuery(hipEvent_t event) { return hipEventSynchronize(event); }
hipError_t hipEventElapsedTime(float* out, hipEvent_t start, hipEvent_t stop) {
  return out ? python("order_elapsed", out, start, stop) : noted(hipErrorInvalidValue);
}
hipError_t hipStreamIsCapturing(hipStream_t queue, hipStreamCaptureStatus* out) {
  return out ? python("order_is_capturing", queue, out) : noted(hipErrorInvalidValue);
}
hipError_t hipStreamBeginCapture(hipStream_t queue, hipStreamCaptureMode mode) {
  return python("order_begin_capture", queue, mode);
}
hipError_t hipStreamEndCapture(hipStream_t queue, hipGraph_t* out) {
  return python("order_end_capture", queue, out);
}
hipError_t hipGraphInstantiate(hipGraphExec_t* out, hipGraph_t graph, hipGraphNode_t*, char*,
                               size_t) {
  return python("order_instantiate", out, graph);
}
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* out, hipGraph_t graph, unsigned long long) {
  return python("order_instantiate", out, graph);
}
hipError_t hipGraphLaunch(hipGraphExec_t graph, hipStream_t queue) {
  return python("order_replay", graph, queue);
}
hipError_t hipGraphDestroy(hipGraph_t graph) { return python("order_destroy", graph); }
hipError_t hipGraphExecDestroy(hipGraphExec_t graph) { return python("order_destroy", graph); }

}  // extern "C"
