#include "test/build/everything.h"

#ifdef WITH_GPU
bool GpuWorks(size_t host_stream_size);
#endif

int main() {  // NOLINT(bugprone-exception-escape): an exception fails the test, as it should.
#ifdef WITH_GPU
  if (!GpuWorks(sizeof(mshadow::Stream<mshadow::gpu>))) return 1;
#endif
  return client::RoundTrip<mshadow::cpu>() ? 0 : 1;
}
