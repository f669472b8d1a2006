#include "test/support.h"

namespace test::binary_test {
namespace {

// With `whole_reads`, Read() counts as `fread(data, bytes, 1, file)` does.
struct File {
  std::string bytes;
  bool whole_reads = false;

  void Write(const void* data, size_t count) {
    bytes.append(static_cast<const char*>(data), count);
  }
  size_t Read(void* data, size_t count) {
    const size_t got = bytes.copy(static_cast<char*>(data), count);
    bytes.erase(0, got);
    return whole_reads ? got == count : got;
  }
};

using Binary = DeviceTest;

TEST_F(Binary, IsTheExtentsAndThenTheElements) {
  const std::vector<int16_t> items = {1, 2, 3, 4, 5, 6};
  const index_t extents[] = {2, 1, 3};
  File expected, file;
  expected.Write(extents, sizeof(extents));
  expected.Write(items.data(), 12);
  SaveBinary(file, Make(Shape3(2, 1, 3), items, Layout::kPadded));
  EXPECT_EQ(file.bytes, expected.bytes);

  auto allocated = Empty<int16_t>(Shape3(2, 1, 3), Layout::kUnaligned);
  LoadBinary(file, &allocated, true);
  EXPECT_EQ(Read(allocated), items);
  Tensor<xpu, 3, int16_t> fresh;
  LoadBinary(expected, &fresh, false);
  EXPECT_EQ(fresh.shape_, allocated.shape_);
  EXPECT_EQ(Read(fresh), items);
  FreeSpace(&fresh);
}

TEST_F(Binary, AFileCutAnywhereChangesNothing) {
  File whole;
  SaveBinary(whole, Make(Shape2(2, 3), Iota<float>(6)));
  for (const bool whole_reads : {false, true}) {
    TensorContainer<xpu, 2> container(Shape2(1, 1), 7.F);
    for (size_t length = 0; length < whole.bytes.size(); ++length) {
      File cut{whole.bytes.substr(0, length), whole_reads};
      EXPECT_ERROR(container.LoadBinary(cut), "cut short");
    }
    File file{whole.bytes, whole_reads}, again = file;
    EXPECT_ERROR(LoadBinary(file, &container, true), "has shape (2,3), not (1,1)");
    EXPECT_THAT(Read(container), ElementsAre(7));
    container.LoadBinary(again);
    EXPECT_EQ(Read(container), Iota<float>(6));

    TensorContainer<xpu, 2>(Shape2(0, 3)).SaveBinary(again);
    container.LoadBinary(again);
    EXPECT_EQ(container.shape_, Shape2(0, 3));
  }
}

}  // namespace
}  // namespace test::binary_test
