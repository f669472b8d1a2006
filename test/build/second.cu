#include "test/build/everything.h"

bool SecondFileWorks() {
  return client::RoundTrip<mshadow::gpu>() && client::RoundTrip<mshadow::cpu>();
}
