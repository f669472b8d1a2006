/// \file
/// Chunks as the pages that a table takes and hands out.
#pragma once

#include <functional>

#include "../table/table_reader.h"
#include "write_queue.h"

namespace mshadow::detail::io {

template <typename Key, typename DType>
EntryPage<Key, DType> EntriesOf(const Chunk& chunk) {
  return {chunk.count,
          chunk.As<Key>(kKeys),
          chunk.As<DType>(kValues),
          chunk.As<float>(kState),
          chunk.As<uint64_t>(kScores),
          chunk.As<uint64_t>(kLastSteps)};
}

template <typename Key>
WaitingPage<Key> WaitingOf(const Chunk& chunk) {
  return {chunk.count, chunk.As<Key>(kKeys), chunk.As<uint32_t>(kWaitingCounts),
          chunk.As<uint32_t>(kWaitingSteps)};
}

/// Writes the segments from a locked reader, which it unlocks as soon as it has their records.
/// Given `unlocked`, it gets there as fast as memory allows, and then calls that.
template <typename Device, typename Key, typename DType>
void WriteSegments(TableReader<Device, Key, DType>& reader, std::vector<Segment>& segments,
                   const std::function<void()>& unlocked = {}) {
  reader.Secure(segments[kEntries].ChunkLength());
  WriteQueue<Device> queue(reader.call());
  for (Segment& segment : segments) {
    const Section section = segment.section;
    const auto fill = [&](int64_t first, const Chunk& chunk) {
      if (section == kEntries) return reader.Export(first, EntriesOf<Key, DType>(chunk));
      if (section == kErased) return reader.ExportErased(first, chunk.As<Key>(kKeys), chunk.count);
      return reader.Export(first, WaitingOf<Key>(chunk));
    };
    const auto span = section == kEntries  ? reader.entries()
                      : section == kErased ? reader.erased()
                                           : reader.waiting();
    queue.Add(segment, span.places, fill, [&] { return unlocked || reader.Contended(); });
  }
  reader.Unlock();
  if (unlocked) unlocked();
  queue.Finish();
}

}  // namespace mshadow::detail::io
