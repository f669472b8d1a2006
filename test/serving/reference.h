// What quantized rows should be, and what a serving table holds.
#pragma once

#include "mshadow_kv/serving.h"
#include "test/table/reference.h"

namespace test {

using kv::RowType;
inline constexpr RowType kRowTypes[] = {RowType::kInt8, RowType::kInt4, RowType::kFloat16,
                                        RowType::kBfloat16, RowType::kFloat32};

// One row, by the manual's description alone.
struct PlainRow {
  std::vector<uint8_t> bytes;
  std::vector<float> decoded;

  PlainRow(const std::vector<float>& row, RowType type) {
    if (type == RowType::kInt8 || type == RowType::kInt4) {
      Encode(row, type == RowType::kInt8 ? 255 : 15);
      return;
    }
    for (const float element : row) {
      decoded.push_back(type == RowType::kFloat16    ? Put(half_t(element))
                        : type == RowType::kBfloat16 ? Put(Nearest<bf16_t>(element))
                                                     : Put(element));
    }
  }

  void Encode(const std::vector<float>& row, float most) {
    const float bias = half_t(*std::min_element(row.begin(), row.end()));
    float scale = half_t((*std::max_element(row.begin(), row.end()) - bias) / most);
    if (scale == 0) scale = 1;
    for (size_t x = 0; x < row.size(); ++x) {
      const int code = std::clamp(std::nearbyint((row[x] - bias) * (1 / scale)), 0.F, most);
      if (most == 255 || x % 2 == 0) bytes.push_back(0);
      bytes.back() |= code << (most == 255 ? 0 : x % 2 * 4);
      decoded.push_back(scale * code + bias);
    }
    Put(half_t(scale)), Put(half_t(bias));
  }

  template <typename T>
  float Put(T value) {
    bytes.resize(bytes.size() + sizeof(T));
    std::memcpy(&bytes[bytes.size() - sizeof(T)], &value, sizeof(T));
    return value;
  }
};

template <typename T>
std::vector<T> RowAt(const std::vector<T>& rows, int64_t dim, int64_t y) {
  return {rows.begin() + y * dim, rows.begin() + (y + 1) * dim};
}

// A field of PlainRow for each of `rows`, one after another.
template <typename T>
std::vector<T> OfEachRow(const std::vector<float>& rows, int64_t dim, RowType type,
                         std::vector<T> PlainRow::* field) {
  std::vector<T> all;
  for (int64_t y = 0; y * dim < static_cast<int64_t>(rows.size()); ++y) {
    const PlainRow row(RowAt(rows, dim, y), type);
    all.insert(all.end(), (row.*field).begin(), (row.*field).end());
  }
  return all;
}

inline std::vector<float> Decoded(const std::vector<float>& rows, int64_t dim, RowType type) {
  return OfEachRow(rows, dim, type, &PlainRow::decoded);
}

class ServingTest : public DeviceTest {
 protected:
  using Table = kv::HashTable<xpu, int64_t>;
  using Served = kv::ServingTable<xpu, int64_t>;
  using Listing = std::map<int64_t, std::vector<uint8_t>>;

  // Distinct, and of both signs.
  static std::vector<int64_t> KeysOf(int64_t n, int64_t first = 0) {
    return Tabulate<int64_t>(n, [&](int64_t i) { return (first + i) * 0x9e3779b97f4a7c15ULL; });
  }

  Tensor<xpu, 2> RowsOf(const std::vector<float>& rows, index_t dim,
                        Layout layout = Layout::kContiguous) {
    return Make(Shape2(static_cast<index_t>(rows.size()) / dim, dim), rows, layout);
  }

  Listing Stored(const Served& table) {
    const index_t n = table.size(), width = kv::RowBytes(table.row_type(), table.dim());
    const auto keys = Empty<int64_t>(Shape1(n));
    const auto bytes = Empty<uint8_t>(Shape2(n, width));
    EXPECT_EQ(table.Export(keys, {bytes, table.row_type(), table.dim()}), n);
    const auto rows = Read(bytes);
    Listing listing;
    for (const int64_t key : Read(keys)) listing.emplace(key, RowAt(rows, width, listing.size()));
    return listing;
  }

  // What a serving table should store for `table`.
  Listing Quantized(const Table& table, RowType type) {
    const index_t n = table.size(), dim = table.options().dim;
    const Table::Entries all{Empty<int64_t>(Shape1(n)), Empty<int64_t>(Shape1(1)),
                             Empty<float>(Shape2(n, dim))};
    table.Export(all);
    const auto rows = Read(all.values);
    Listing listing;
    for (const int64_t key : Read(all.keys))
      listing.emplace(key, PlainRow(RowAt(rows, dim, listing.size()), type).bytes);
    return listing;
  }
};

}  // namespace test
