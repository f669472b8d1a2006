#include "test/build/everything.h"

bool SecondFileWorks();

bool GpuWorks(size_t host_stream_size) {
  return host_stream_size == sizeof(mshadow::Stream<mshadow::gpu>) &&
         client::RoundTrip<mshadow::gpu>() && SecondFileWorks();
}
