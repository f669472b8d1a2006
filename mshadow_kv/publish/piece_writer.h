/// \file
/// A table's pieces of a publication, from its rows to their files.
#pragma once

#include <list>

#include "../embedding/quantize.h"
#include "../embedding/read_quantized.h"
#include "../io/write_queue.h"
#include "format.h"
#include "row_tracker.h"

namespace mshadow::detail::io {

/// The pieces that one table is to write, by their files' names; empty for one that it is not.
struct PieceOrder {
  const char* call;
  std::string folder, whole, changes;
  kv::RowType row_type;
};

/// The bytes of some pieces' files.
struct PieceBytes {
  int64_t whole = 0, changes = 0;

  PieceBytes& operator+=(const PieceBytes& more) {
    whole += more.whole, changes += more.changes;
    return *this;
  }
};

/// A table of any device and types.
class PieceSource {
 public:
  virtual ~PieceSource() = default;
  /// Returns once the pieces, which are of one instant, are on the disk. Changes are those since
  /// the last call, which must have succeeded.
  virtual PieceBytes Write(const PieceOrder& order) = 0;
};

template <typename Key>
struct KeyOfRow {
  Column<Key> keys;
  const int32_t* rows;
  Key* out;

  MSHADOW_XINLINE void operator()(int64_t j) const { out[j] = keys[rows[j]]; }
};

template <typename Device, typename Key, typename DType>
class PieceWriter final : public PieceSource {
  using Table = kv::HashTable<Device, Key, DType>;
  using Access = TableAccess<Table>;

 public:
  PieceWriter(const Table& table, const kv::Shard& shard)
      : table_(table),
        tracker_(Call<Device>("kv::Publisher", table.stream()), Access::Engine(table), shard) {}

  PieceBytes Write(const PieceOrder& order) override {
    const auto stream =
        Access::Lock(table_).NewPrivateStream(order.call, Immortal<SystemAllocator<Device>>());
    Call<Device> call(order.call, stream.get());
    std::list<Piece> pieces;
    WriteQueue<Device> queue(call);
    PieceBytes bytes;
    {
      // As a write, since it clears marks in the log, which a checkpoint changes as a read.
      const auto locked = Access::Lock(table_).Write(order.call, stream.get());
      const RowChanges<Key> changes = tracker_.TakeChanges(call);
      const auto add = [&](const std::string& name, const RowChanges<Key>& listed) {
        Piece& piece = pieces.emplace_back(order, name, table_.options().dim, listed);
        Queue(call, queue, piece.segments, listed, order.row_type);
        return piece.header.FileBytes();
      };
      if (!order.changes.empty()) bytes.changes = add(order.changes, changes);
      if (!order.whole.empty()) bytes.whole = add(order.whole, tracker_.All(call));
    }
    queue.Finish();
    for (Piece& piece : pieces) {
      piece.header.Record(piece.segments);
      piece.header.Write();
      piece.file.Commit();
    }
    return bytes;
  }

 private:
  struct Piece {
    OutputFile file;
    TensorHeader header;
    std::vector<Segment> segments;

    Piece(const PieceOrder& order, const std::string& name, int64_t dim,
          const RowChanges<Key>& listed)
        : file(order.call, order.folder + "/" + name), header(file, PieceInfo::kFormat, {}) {
      PieceInfo{name, TypeName<Key>(),    order.row_type,
                dim,  listed.counts.rows, listed.counts.erased}
          .Describe(header, header.writer());
      header.Place();
      segments = header.Segments();
    }
  };

  void Queue(Call<Device>& call, WriteQueue<Device>& queue, std::vector<Segment>& segments,
             const RowChanges<Key>& listed, kv::RowType type) const {
    const auto contended = [&] {
      return Access::Lock(table_).get().threads().Contended(call.name());
    };
    const auto entries = [&](int64_t first, const Chunk& chunk) {
      CopyEntries(call, listed.rows + first, type, chunk);
      return chunk.count;
    };
    const auto erased = [&](int64_t first, const Chunk& chunk) {
      CopyItems(call, chunk.As<Key>(kKeys), listed.erased + first, chunk.count);
      call.stream()->Wait();
      return chunk.count;
    };
    queue.Add(segments[kEntries], listed.counts.rows, entries, contended);
    queue.Add(segments[kErased], listed.counts.erased, erased, contended);
  }

  /// By way of scratch, as single bytes would cross the bus slowly.
  void CopyEntries(Call<Device>& call, int32_t* rows, kv::RowType type, const Chunk& chunk) const {
    const ScratchScope::Frame frame(call);
    const auto& engine = Access::Engine(table_);
    const int64_t n = chunk.count, pitch = chunk.item_bytes[kValues];
    Key* keys = call.template Scratch<Key>(n);
    const QuantizedMatrix<float> quantized{call.template Scratch<uint8_t>(n * pitch), n,
                                           engine.options().dim, pitch, type};
    const Tensor<Device, 1, int32_t> numbers(rows, Shape1(static_cast<index_t>(n)));
    ForEach(call, n, KeyOfRow<Key>{engine.directory().view().keys, rows, keys});
    QuantizeRows(call, quantized,
                 TakeRows(engine.values(), numbers, {kMaxRows, IdPolicy::kStrict, {}}),
                 ReportKey<Key>{keys, call.faults()});
    call.stream()->Wait();  // initcheck reports copies that are queued behind these kernels.
    CopyItems(call, chunk.As<Key>(kKeys), keys, n);
    CopyItems(call, chunk.As<uint8_t>(kValues), quantized.data, n * pitch);
    call.stream()->Wait();
    call.Finish();
  }

  const Table& table_;
  RowTracker<Device, Key, DType> tracker_;
};

}  // namespace mshadow::detail::io
