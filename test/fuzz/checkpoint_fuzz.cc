// Any bytes are a checkpoint that loads and saves again, or an error that changes nothing.
#include "mshadow_kv/checkpoint.h"
#include "test/io/files.h"

namespace {

using namespace mshadow;
using Table = kv::HashTable<cpu, int64_t>;

void Expect(bool holds) {
  if (!holds) std::abort();
}

std::string Fixture() {
  return std::filesystem::path(__FILE__).parent_path() / "../released/0.1.0/tiny.safetensors";
}

void Try(const std::string& bytes) {
  static const test::Folder folder;
  static const kv::TableOptions options = kv::Inspect(Fixture()).options;
  const std::string path = folder / "input";
  test::WriteFile(path, bytes);
  for (const bool filled : {false, true}) {
    Table table(options);
    if (filled) kv::Load(table, Fixture());
    const kv::TableStats before = table.stats();
    try {
      kv::Load(table, path, {{0, 1 + static_cast<int>(bytes.size() % 2)}, bytes.size() % 3 == 0});
    } catch (const Error& error) {
      Expect(std::strstr(error.what(), "had begun to change") == nullptr);
      Expect(table.size() == before.size && table.stats().step == before.step);
      continue;
    }
    TensorContainer<cpu, 1, int64_t> keys(Shape1(table.capacity()));
    TensorContainer<cpu, 1, bool> found(keys.shape_);
    const index_t size = table.Export(0, keys);
    table.Contains(keys.Slice(0, size), found.Slice(0, size));
    Expect(size == table.size() && std::count(found.dptr_, found.dptr_ + size, true) == size);
    kv::Save(table, folder / "again");
    Expect(kv::Load(table, folder / "again").entries == size);
  }
  try {
    kv::StaticTable<cpu, int64_t> fixed(options.max_size, options.dim);
    Expect(kv::Load(fixed, path).entries == fixed.size());
  } catch (const Error&) {
    return;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string bytes(data, data + size);
  Try(bytes);
  // Checksums would stop nearly every change, so the same is tried with right ones.
  try {
    bytes = test::Parts(bytes).Sealed();
  } catch (const std::exception&) {
    return 0;
  }
  Try(bytes);
  return 0;
}
