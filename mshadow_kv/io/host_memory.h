/// \file
/// The host memory through which files move.
#pragma once

#include <fstream>

#include "../core/call.h"
#include "../core/number.h"

namespace mshadow::detail::io {

/// Memory that the call's device can reach.
template <typename Device>
Block HostBlock(const Call<Device>& call, int64_t bytes) {
  return {call.name(), Immortal<HostAllocator<Device>>(), static_cast<size_t>(bytes)};
}

/// The number after `label` in a file of the kernel's, or with no label its first; else `absent`.
inline int64_t KernelFigure(const char* path, const std::string& label, int64_t absent) {
  std::ifstream file(path);
  for (std::string word; !label.empty() && file >> word && word != label;) continue;
  int64_t figure = 0;
  return file >> figure ? figure : absent;
}

/// What a file may take so that other threads need not wait for its disk: half of what the machine,
/// the process's container and its limit on addresses have left.
inline int64_t SpareHostBytes() {
  constexpr int64_t kAny = kHighest<int64_t>, kKilo = 1024;
  const int64_t container =
      Min(KernelFigure("/sys/fs/cgroup/memory.max", "", kAny) -
              KernelFigure("/sys/fs/cgroup/memory.stat", "anon", 0),
          KernelFigure("/sys/fs/cgroup/memory/memory.limit_in_bytes", "", kAny) -
              KernelFigure("/sys/fs/cgroup/memory/memory.stat", "total_rss", 0));
  const int64_t addresses = KernelFigure("/proc/self/limits", "space", kAny) -
                            KernelFigure("/proc/self/status", "VmSize:", 0) * kKilo;
  return Min(KernelFigure("/proc/meminfo", "MemAvailable:", 0) * kKilo, Min(container, addresses)) /
         2;
}

}  // namespace mshadow::detail::io
