/// \file
/// A table's pieces of a publication, from their files to a serving table.
#pragma once

#include "../io/host_memory.h"
#include "../serving/serving_table.h"
#include "format.h"

namespace mshadow::detail::io {

/// Records in host memory, whose checksums were right.
struct StagedChunk {
  Section section;
  Chunk chunk;
  Block memory;
};

/// Reads the piece `name`, which must be of the `expected` kind of rows, to the end of `staged`.
inline void StagePiece(const char* call, const std::string& folder, const PieceInfo& expected,
                       std::vector<StagedChunk>* staged) {
  const InputFile file(call, folder + "/" + expected.name);
  TensorHeader header(file, PieceInfo::kFormat);
  PieceInfo info;
  info.Describe(header, header.reader());
  file.Require(info.name == expected.name, "it is out of order: it was written as ", info.name);
  file.Require(info.key_type == expected.key_type, "its keys are ", info.key_type,
               ", and the table's ", expected.key_type);
  file.Require(info.row_type == expected.row_type && info.dim == expected.dim, "its rows are ",
               info.dim, " ", NameOf(info.row_type), " elements, and the table's ", expected.dim,
               " ", NameOf(expected.row_type));
  header.Locate();
  for (const Segment& whole : header.Segments()) {
    Segment segment = whole;
    for (Field& field : segment.fields) field.crc = 0;
    for (int64_t first = 0; first < segment.count; first += segment.ChunkLength()) {
      const int64_t n = Min(segment.ChunkLength(), segment.count - first);
      // Not pinned: taking and freeing such memory would hold up the GPU's readers.
      Block memory(call, Immortal<SystemAllocator<cpu>>(), segment.BytesFor(n));
      const Chunk chunk = segment.ChunkIn(memory, n);
      // More threads would take the cores of those that are answering queries.
      Transfer(Direction::kRead, segment, first, chunk, /*alone=*/true).Finish();
      staged->push_back({segment.section, chunk, std::move(memory)});
    }
    segment.RequireChecksums(whole);
  }
}

/// A serving table of any device and key.
class PieceSink {
 public:
  virtual ~PieceSink() = default;
  virtual Subscription& subscription() = 0;
  /// That of a piece which would fit, with no name.
  virtual PieceInfo Expected() const = 0;
  /// Takes the memory that Apply() of these records needs.
  virtual void MakeRoom(const std::vector<StagedChunk>& staged) = 0;
  virtual void Apply(const std::vector<StagedChunk>& staged, PieceKind kind) = 0;
};

/// For HashTable::ExportIf(): the keys that no step after this one had.
struct NotWrittenSince {
  uint64_t step;

  template <typename Key>
  MSHADOW_XINLINE bool operator()(Key /*key*/, uint64_t score) const {
    return score <= step;
  }
};

/// It writes through the table's own calls, a few rows at a time, and waits for each; so a reader
/// waits for one of those at most.
template <typename Device, typename Key>
class PieceReader final : public PieceSink {
  using Table = kv::ServingTable<Device, Key>;
  using Access = TableAccess<Table>;
  using Keys = Tensor<Device, 1, Key>;

 public:
  PieceReader(const char* name, Table& table)
      : name_(name),
        table_(table),
        bytes_(Access::Bytes(table)),
        pitch_(bytes_.options().dim),
        most_(Max<int64_t>(1, Min(kMostRows, kMostBytes / pitch_))) {}

  Subscription& subscription() override { return Access::SubscriptionOf(table_); }
  PieceInfo Expected() const override {
    return {"", TypeName<Key>(), table_.row_type(), table_.dim()};
  }

  void MakeRoom(const std::vector<StagedChunk>& staged) override {
    Call<Device> call(name_, OwnStream());
    // Room for one write more, or the table would grow by itself to be safe.
    int64_t needed = table_.size() + most_, entries = 0;
    for (const StagedChunk& each : staged)
      entries += each.section == kEntries ? each.chunk.count : 0;
    const int64_t capacity = bytes_.capacity();
    if (entries == 0 || needed + entries <= capacity) return;
    needed += capacity == 0 ? entries : CountAbsent(call, staged);
    // Half as much again keeps the index's rebuilds, for which readers wait, few.
    if (needed > capacity) bytes_.Reserve(Max(needed, Min(kMaxRows, capacity * 3 / 2)));
  }

  void Apply(const std::vector<StagedChunk>& staged, PieceKind kind) override {
    Call<Device> call(name_, OwnStream());
    const kv::TableStats before = kind == PieceKind::kWhole ? table_.stats() : kv::TableStats();
    ForEachWrite(call, staged, kErased, [&](const Keys& keys, const char*) { bytes_.Erase(keys); });
    ForEachWrite(call, staged, kEntries, [&](const Keys& keys, const char* rows) {
      const index_t n = keys.size(0);
      uint8_t* copy = Upload<uint8_t>(call, rows, n * pitch_, most_ * sizeof(Key));
      bytes_.Insert(keys, {copy, Shape2(n, static_cast<index_t>(pitch_))});
    });
    if (before.size == 0) return;
    const Keys gone(call.template Scratch<Key>(most_), Shape1(static_cast<index_t>(most_)),
                    call.stream());
    for (int64_t first = 0; first < before.capacity; first += most_) {
      const int64_t n = bytes_.ExportIf(NotWrittenSince{before.step}, first, gone);
      if (n > 0) bytes_.Erase(gone.Slice(0, static_cast<index_t>(n)));
    }
    call.stream()->Wait();
  }

 private:
  /// One write. On the CPU it takes a few tenths of a millisecond.
  static constexpr int64_t kMostRows = 1 << 12, kMostBytes = 1 << 20;

  /// The table keeps it, with its memory, since freeing that would wait for the whole GPU.
  Stream<Device>* OwnStream() {
    Subscription& own = subscription();
    if (own.stream == nullptr) {
      own.buffer = HostBlock(Call<Device>(name_, table_.stream()), most_ * (sizeof(Key) + pitch_));
      own.stream =
          Access::Lock(table_).NewPrivateStream(name_, Immortal<SystemAllocator<Device>>());
    }
    return static_cast<Stream<Device>*>(own.stream.get());
  }

  /// Copies `n` items to scratch, by way of the buffer from byte `at` on.
  template <typename T>
  T* Upload(Call<Device>& call, const char* from, int64_t n, size_t at) {
    auto* pinned = reinterpret_cast<T*>(subscription().buffer.template As<char>() + at);
    std::memcpy(pinned, from, n * sizeof(T));
    T* copy = call.template Scratch<T>(n);
    CopyItems(call, copy, pinned, n);
    return copy;
  }

  /// Calls `write(keys, rows)` for a section's records, a few at a time, and waits for each.
  template <typename Write>
  void ForEachWrite(Call<Device>& call, const std::vector<StagedChunk>& staged, Section section,
                    const Write& write) {
    for (const auto& [own_section, chunk, memory] : staged) {
      for (int64_t first = 0; own_section == section && first < chunk.count; first += most_) {
        const ScratchScope::Frame frame(call);
        const auto n = static_cast<index_t>(Min(most_, chunk.count - first));
        const auto field = [&, &from = chunk](int f) {
          return from.fields[f] + first * from.item_bytes[f];
        };
        write(Keys(Upload<Key>(call, field(kKeys), n, 0), Shape1(n), call.stream()),
              field(kValues));
        call.stream()->Wait();
      }
    }
  }

  int64_t CountAbsent(Call<Device>& call, const std::vector<StagedChunk>& staged) {
    bool* found = reinterpret_cast<bool*>(subscription().buffer.template As<Key>() + most_);
    int64_t absent = 0;
    ForEachWrite(call, staged, kEntries, [&](const Keys& keys, const char* /*rows*/) {
      bytes_.Contains(keys, {found, keys.shape_});
      call.stream()->Wait();
      absent += std::count(found, found + keys.size(0), false);
    });
    return absent;
  }

  const char* name_;
  Table& table_;
  kv::HashTable<Device, Key, uint8_t>& bytes_;
  int64_t pitch_, most_;
};

}  // namespace mshadow::detail::io
