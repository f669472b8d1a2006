// Any bytes are ratings, or an error that names the file.
#include <cmath>
#include <cstdlib>
#include <stdexcept>

#include "guide/recommender/ratings.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    recommender::Names names;
    for (const auto& rating :
         recommender::ParseRatings({reinterpret_cast<const char*>(data), size}, "input", &names)) {
      if (!std::isfinite(rating.value) || names.users.count(rating.user) == 0 ||
          names.items.count(rating.item) == 0)
        std::abort();
    }
  } catch (const std::runtime_error& error) {
    if (std::string_view(error.what()).substr(0, 5) != "input") std::abort();
  }
  return 0;
}
