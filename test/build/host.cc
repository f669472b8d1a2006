#include "test/build/everything.h"

#ifdef WITH_GPU
bool GpuWorks(size_t host_stream_size);
#endif

// A call's checks must not depend on which headers came before its own.
bool RefusesOverlap() try {
  const mshadow::TensorContainer<mshadow::cpu, 1, int> items(mshadow::Shape1(3), 0);
  mshadow::SortByKey(items, items);
  return false;
} catch (const mshadow::Error&) {
  return true;
}

int main() {  // NOLINT(bugprone-exception-escape): an exception fails the test, as it should.
#ifdef WITH_GPU
  if (!GpuWorks(sizeof(mshadow::Stream<mshadow::gpu>))) return 1;
#endif
  return client::RoundTrip<mshadow::cpu>() && RefusesOverlap() ? 0 : 1;
}
