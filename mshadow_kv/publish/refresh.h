/// \file
/// What brings serving tables up to date with a folder of publications.
#pragma once

#include <list>

#include "piece_reader.h"

namespace mshadow {
namespace detail::io {
class Refresher;
}

namespace kv {

/// A ServingTable, and the name under which its rows are published.
class Subscriber {
 public:
  /// The table must outlive it.
  template <typename Device, typename Key>
  Subscriber(std::string name, ServingTable<Device, Key>* table) : name_(std::move(name)) {
    detail::Require(table != nullptr, kName, "\"", name_, "\" has no table");
    sink_ = std::make_shared<detail::io::PieceReader<Device, Key>>(kName, *table);
  }

 private:
  friend class detail::io::Refresher;
  static constexpr const char* kName = "kv::Refresh";

  std::string name_;
  std::shared_ptr<detail::io::PieceSink> sink_;
};

}  // namespace kv

namespace detail::io {

class Refresher {
 public:
  /// It waits for the tables' other refreshes.
  Refresher(std::vector<kv::Subscriber> tables, std::string folder)
      : tables_(std::move(tables)), folder_(std::move(folder)) {
    Require(!tables_.empty(), kName, "it needs a table");
    std::map<Subscription*, std::string> by_address;
    for (const kv::Subscriber& table : tables_) {
      Require(by_address.emplace(&table.sink_->subscription(), table.name_).second, kName,
              "the table \"", table.name_, "\" is given twice");
    }
    for (const auto& entry : by_address) turns_.emplace_back(entry.first->turn, kName);
  }

  kv::Publication Run() {
    for (PublicationIndex index = PublicationIndex::Read(kName, folder_);;) {
      try {
        CatchUp(index);
        return {index.last, index.notes};
      } catch (const Error&) {
        // Pieces are removed only when newer whole rows take their place.
        PublicationIndex now = PublicationIndex::Read(kName, folder_);
        if (now.chain == index.chain && now.whole == index.whole) throw;
        index = std::move(now);
      }
    }
  }

 private:
  static constexpr const char* kName = kv::Subscriber::kName;

  /// The publication of this chain that the table which is furthest behind holds, or 0.
  int64_t Held(const PublicationIndex& index) const {
    int64_t least = index.last;
    for (const kv::Subscriber& table : tables_) {
      const Subscription& own = table.sink_->subscription();
      const int64_t number = own.chain == index.chain ? own.number : 0;
      Require(number <= index.last, kName, folder_,
              ": it is out of order: it ends with publication ", index.last, ", and the table \"",
              table.name_, "\" has publication ", number);
      least = Min(least, number);
    }
    return least;
  }

  void CatchUp(const PublicationIndex& index) {
    if (index.last == 0) return;
    for (int64_t held = Held(index); held < index.last; held = Held(index)) {
      if (held + 1 < index.first) {
        Take(index, PieceKind::kWhole, index.whole);
        continue;
      }
      try {
        Take(index, PieceKind::kChanges, held + 1);
      } catch (const Error&) {
        if (index.whole <= held) throw;
        Take(index, PieceKind::kWhole, index.whole);
      }
    }
  }

  /// Reads and checks all of a publication's pieces before any table changes.
  void Take(const PublicationIndex& index, PieceKind kind, int64_t number) {
    std::vector<std::pair<PieceSink*, std::vector<StagedChunk>>> updates;
    for (const kv::Subscriber& table : tables_) {
      const Subscription& own = table.sink_->subscription();
      if (own.chain != index.chain || own.number < number)
        updates.emplace_back(table.sink_.get(), Stage(index, kind, number, table));
    }
    for (const auto& [sink, staged] : updates) sink->MakeRoom(staged);
    for (const auto& [sink, staged] : updates) {
      Subscription& own = sink->subscription();
      own.chain = 0;  // Should this fail halfway, only whole rows will do.
      sink->Apply(staged, kind);
      own.chain = index.chain, own.number = number;
    }
  }

  std::vector<StagedChunk> Stage(const PublicationIndex& index, PieceKind kind, int64_t number,
                                 const kv::Subscriber& table) const {
    const auto named = std::find(index.tables.begin(), index.tables.end(), table.name_);
    if (named == index.tables.end()) {
      Fail(kName, folder_, ": it has no table \"", table.name_, "\", only ",
           nlohmann::json(index.tables).dump());
    }
    std::vector<StagedChunk> staged;
    PieceInfo expected = table.sink_->Expected();
    for (int64_t worker = 0; worker < index.workers; ++worker) {
      expected.name = index.NameOf(kind, number, named - index.tables.begin(), worker);
      StagePiece(kName, folder_, expected, &staged);
    }
    return staged;
  }

  std::vector<kv::Subscriber> tables_;
  std::string folder_;
  std::list<FairLock::WriteGuard> turns_;
};

}  // namespace detail::io

namespace kv {

/// Makes `tables` hold just what the newest publication in `folder` does, and waits. They may be
/// fewer than were published. A table takes only the changes since the publication that it has; one
/// that is too far behind, or has been written since, takes the whole rows first.
///
/// Other threads may read the tables meanwhile. Each publication is read into host memory and
/// checked before any table changes, and is then written a few thousand rows at a time. So a reader
/// never waits for a file, and sees each row old or new.
/// \return that publication, whose number is 0 if there is none yet
/// \throws Error with the file and the cause, if the folder is not there; if a publication is
/// damaged, half written, out of order, of a newer format, or of other types or widths; or if
/// memory runs out. The tables then go on serving the last one that was sound.
inline Publication Refresh(const std::vector<Subscriber>& tables, const std::string& folder) {
  return detail::io::Refresher(tables, folder).Run();
}

}  // namespace kv
}  // namespace mshadow
