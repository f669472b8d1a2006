#include "mshadow_kv/table/partition.h"

#include <map>

#include "test/support.h"

namespace test::partition_test {
namespace {

using Partition = DeviceTest;

TEST_F(Partition, ListsEachKeyOnceByItsShard) {
  for (const int64_t n : {0, 1, 700, 100000}) {
    for (const int shards : {1, 3, 300}) {
      const auto keys = Tabulate<int64_t>(n, [&](int64_t /*i*/) { return Uniform(-n / 4, n / 4); });
      std::vector<std::vector<int64_t>> owned(shards);
      std::map<int64_t, int32_t> times;
      for (const int64_t key : keys) {
        if (++times[key] == 1) owned[kv::ShardOf(key, shards)].push_back(key);
      }
      std::vector<int64_t> listed;
      for (const auto& part : owned) listed.insert(listed.end(), part.begin(), part.end());
      const auto count = static_cast<index_t>(listed.size());

      const auto distinct = Empty<int64_t>(Shape1(n)), sizes = Empty<int64_t>(Shape1(shards));
      const auto places = Empty<int32_t>(Shape1(n)), occurrences = Empty<int32_t>(Shape1(n));
      kv::Partition(Make(keys), distinct, places, sizes, occurrences);
      const auto place = Read(places);
      EXPECT_EQ(Read(distinct.Slice(0, count)), listed);
      EXPECT_EQ(Tabulate<int64_t>(n, [&](int64_t i) { return listed.at(place[i]); }), keys);
      EXPECT_EQ(Read(sizes), Tabulate<int64_t>(shards, [&](int64_t s) { return owned[s].size(); }));
      EXPECT_EQ(Read(occurrences.Slice(0, count)),
                Tabulate<int32_t>(count, [&](int64_t j) { return times[listed[j]]; }));
      EXPECT_ERROR(kv::Partition(distinct, distinct, places, sizes.Slice(0, 0)), "shards 0 is not");
    }
  }
}

}  // namespace
}  // namespace test::partition_test
