#include <cmath>
#include <sstream>

#include "test/support.h"

namespace test::core_test {
namespace {

using Core = DeviceTest;

TEST_F(Core, ShapeArithmetic) {
  const Shape<3> shape = Shape3(2, 3, 4);
  EXPECT_EQ(shape.Size(), 24);
  EXPECT_EQ(shape.ProdShape(1, 3), 12);
  EXPECT_EQ(shape.FlatTo2D(), Shape2(6, 4));
  EXPECT_EQ(shape.SubShape(), Shape2(3, 4));
  EXPECT_EQ((shape.Slice<0, 2>()), Shape2(2, 3));
  EXPECT_NE(shape, Shape3(2, 4, 3));
  std::ostringstream text;
  text << shape << Shape1(5);
  EXPECT_EQ(text.str(), "(2,3,4)(5,)");
  EXPECT_ERROR(Shape2(index_t{1} << 32, index_t{1} << 32).Size(), "more elements than");
  EXPECT_ERROR(Shape2(-1, 2).Size(), "negative");
}

// The value of a half's bits, from the definition of the format.
float HalfValue(int bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float magnitude = exponent == 0
                              ? std::ldexp(static_cast<float>(fraction), -24)
                              : std::ldexp(static_cast<float>(1024 + fraction), exponent - 25);
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

TEST_F(Core, EveryHalfWidensExactlyAndRoundsToNearestEven) {
  std::vector<float> exact, probes;
  std::vector<half_t> halves, rounded;
  for (const int sign : {0, 0x8000}) {
    for (int bits = sign; bits < sign + 0x7c00; ++bits) {
      halves.push_back(half_t::Binary(bits));
      exact.push_back(HalfValue(bits));
      const float tie = (HalfValue(bits) + HalfValue(bits + 1)) / 2;
      probes.insert(probes.end(),
                    {exact.back(), std::nextafter(tie, 0.F), tie, std::nextafter(tie, 2 * tie)});
      for (const int step : {0, 0, bits % 2, 1}) rounded.push_back(half_t::Binary(bits + step));
    }
  }
  auto wide = Empty<float>(Shape1(exact.size()));
  auto narrow = Empty<half_t>(Shape1(probes.size()));
  wide = tcast<float>(Make(halves));
  narrow = tcast<half_t>(Make(probes));
  EXPECT_EQ(Bits(Read(wide)), Bits(exact));
  EXPECT_EQ(Bits(Read(narrow)), Bits(rounded));
  EXPECT_TRUE(std::isnan(half_t(NAN)));
  EXPECT_EQ(half_t(-1e9F), -INFINITY);
}

TEST_F(Core, BfloatTruncatesAndKeepsNan) {
  auto out = Empty<bf16_t>(Shape1(2));
  out = tcast<bf16_t>(Make<float>({1.9999F, detail::BitCast<float>(0x7f800001)}));
  EXPECT_EQ(Read(out)[0].bf16_, 0x3fff);
  EXPECT_TRUE(std::isnan(Read(out)[1]));
}

TEST_F(Core, NarrowArithmeticHasTheDocumentedTypes) {
  half_t h(3);
  const bf16_t b(2.0);
  static_assert(std::is_same_v<decltype(h * 2.0), half_t> &&
                std::is_same_v<decltype(1 - h), half_t>);
  static_assert(std::is_same_v<decltype(b + b), bf16_t> &&
                std::is_same_v<decltype(b + 1.0), double>);
  static_assert(std::is_same_v<decltype(b + 1), float> && std::is_same_v<decltype(h / b), float>);
  static_assert(std::is_trivial_v<bf16_t> && std::is_trivially_copyable_v<half_t> &&
                sizeof(h) == 2);
  h *= b;
  EXPECT_EQ(-h, -6);
  volatile half_t shared{};
  shared = h;
  shared += 1;
  EXPECT_EQ(static_cast<float>(shared), 7);
}

TEST_F(Core, FlagsNameTypes) {
  std::string names;
  for (int flag = kFloat32; flag <= kBfloat16; ++flag) {
    MSHADOW_TYPE_SWITCH_EXT_WITH_BOOL(flag, DType, { EXPECT_EQ(DataType<DType>::kFlag, flag); })
    names += dtype_string(flag) + std::to_string(mshadow_sizeof(flag)) + ",";
  }
  EXPECT_EQ(names,
            "float4,double8,half2,unsigned char1,int4,char1,long long8,bool1,short2,"
            "unsigned short2,unsigned int4,unsigned long long8,bfloat162,");
  MSHADOW_REAL_TYPE_SWITCH_EX(kFloat16, DType, Acc,
                              { EXPECT_EQ(sizeof(std::pair<DType, DType>), sizeof(Acc)); })
  EXPECT_ERROR(MSHADOW_TYPE_SWITCH(kBool, DType, {}), "no case for flag 7");
  EXPECT_ERROR(MSHADOW_SGL_DBL_TYPE_SWITCH(kFloat16, DType, {}), "no case for flag 2");
  EXPECT_ERROR(MSHADOW_IDX_TYPE_SWITCH(kInt32, DType, {}), "no case for flag 4");
}

TEST_F(Core, LayoutsReorderShapes) {
  EXPECT_EQ(ConvertLayout(Shape4(1, 2, 3, 4), kNCHW, kNHWC), Shape4(1, 3, 4, 2));
  EXPECT_EQ(ConvertLayout(Shape3(1, 2, 3), kCWN, kNWC), Shape3(3, 2, 1));
  EXPECT_THAT(getTranspAxes<int>(kNDHWC, kNCDHW), ElementsAre(0, 4, 1, 2, 3));
  EXPECT_EQ(toString(layoutFlag("CHWN")), "CHWN");
  EXPECT_EQ(layoutFlag("XY"), kUNKNOWN);
  MSHADOW_LAYOUT_SWITCH(kNDHWC, kLayout, { EXPECT_EQ(LayoutType<kLayout>::kNdim, 5); })
  EXPECT_ERROR(ConvertLayout(Shape3(1, 2, 3), kNCHW, kNHWC), "is not of layout NCHW");
}

TEST_F(Core, DividerAgreesWithDivision) {
  for (int trial = 0; trial < 20000; ++trial) {
    const int64_t divisor = 1 + (Uniform(0, INT64_MAX - 1) >> Uniform(0, 63));
    const int64_t dividend = Uniform(0, INT64_MAX) >> Uniform(0, 63);
    const auto [quotient, remainder] = detail::Divider(divisor)(dividend);
    ASSERT_EQ(quotient, dividend / divisor);
    ASSERT_EQ(remainder, dividend % divisor);
  }
}

TEST_F(Core, ViewsKeepStrideAndStream) {
  const auto cube = Make(Shape3(2, 3, 4), Iota<int>(24), Layout::kPadded);
  EXPECT_THAT(Read(cube[1][2]), ElementsAre(20, 21, 22, 23));
  EXPECT_THAT(Read(cube.FlatTo2D().Slice(2, 4)), ElementsAre(8, 9, 10, 11, 12, 13, 14, 15));
  EXPECT_THAT(Read(cube[0][1].Slice(1, 3)), ElementsAre(5, 6));
  EXPECT_EQ(cube[1].stream_, stream());
  EXPECT_EQ(cube.MSize(), 6 * 16);
  EXPECT_EQ(cube.MemSize<1>(), 3 * 16);
  EXPECT_FALSE(cube.CheckContiguous());
  EXPECT_ERROR(cube.FlatTo1D(), "padded");
  EXPECT_ERROR(cube.Slice(1, 3), "[1, 3) is not within shape (2,3,4)");
}

TEST_F(Core, CopyTakesAnyStridesAndOverlap) {
  for (const Layout from : kLayouts) {
    for (const Layout to : kLayouts) {
      const auto dst = Empty<float>(Shape2(3, 5), to);
      Copy(dst, Make(Shape2(3, 5), Iota<float>(15), from), stream());
      EXPECT_EQ(Read(dst), Iota<float>(15));
    }
  }
  const auto line = Make(Iota<int>(5));
  Copy(line.Slice(1, 5), line.Slice(0, 4), stream());
  EXPECT_THAT(Read(line), ElementsAre(0, 0, 1, 2, 3));
  EXPECT_ERROR(Copy(line, line.Slice(0, 4)), "(4,) to (5,)");
}

TEST_F(Core, AllocationPadsRows) {
  Tensor<xpu, 2> narrow(Shape2(2, 3)), wide(Shape2(2, 65)),
      huge(Shape2(index_t{1} << 31, index_t{1} << 31));
  AllocSpace(&narrow);
  AllocSpace(&wide);
  EXPECT_EQ(narrow.stride_, xpu::kDevCPU ? 4 : 3);
  EXPECT_EQ(wide.stride_, xpu::kDevCPU ? 68 : 128);
  FreeSpace(&narrow);
  FreeSpace(&wide);
  EXPECT_EQ(wide.dptr_, nullptr);
  EXPECT_ERROR(AllocSpace(&huge), "cannot allocate");

  Tensor<cpu, 2> host(Shape2(2, 3));
  AllocHost<xpu>(&host);
  Copy(host, Make(Shape2(2, 3), Iota<float>(6)));
  EXPECT_EQ(host[1][2], 5);
  FreeHost<xpu>(&host);
}

TEST_F(Core, ContainerOwnsItsMemory) {
  static_assert(std::is_nothrow_destructible_v<TensorContainer<xpu, 2>>);
  TensorContainer<xpu, 2> a(Shape2(2, 3), 1.F);
  a.set_stream(stream());
  TensorContainer<xpu, 2> b = a;
  b += a;
  EXPECT_THAT(Read(a), Each(1));
  EXPECT_THAT(Read(b), Each(2));

  const float* memory = b.dptr_;
  b.Resize(Shape2(2, 2));
  EXPECT_EQ(b.dptr_, memory);
  EXPECT_THAT(Read(b), ElementsAre(2, 2, 2, 2));
  b = Make(Shape2(2, 2), Iota<float>(4));
  const TensorContainer<xpu, 2> moved = std::move(b);
  EXPECT_EQ(moved.dptr_, memory);
  EXPECT_EQ(Read(moved), Iota<float>(4));

  a.Resize(Shape2(5, 70), 3.F);
  EXPECT_EQ(Read(a), std::vector<float>(350, 3));
  a = TensorContainer<xpu, 2>();
  EXPECT_EQ(a.shape_.Size(), 0);
}

TEST_F(Core, NullAndNewStreamsRunCalls) {
  InitTensorEngine<xpu>();
  Stream<xpu>* created = NewStream<xpu>();
  for (Stream<xpu>* chosen : {created, static_cast<Stream<xpu>*>(nullptr)}) {
    auto a = NewTensor<xpu>(Shape1(3), 2.F, true, chosen);
    a *= a;
    Stream<xpu>* used = chosen ? chosen : DefaultStream<xpu>();
    used->Wait();
    EXPECT_TRUE(used->CheckIdle());
    EXPECT_THAT(Read(a), Each(4));
    FreeSpace(&a);
  }
  DeleteStream(created);
}

TEST_F(Core, ScratchIsReusedAndSurvivesAFailedAllocation) {
  auto a = Make(Shape2(600, 600), Iota<float>(360000));
  allocator_.fail_in = 0;
  EXPECT_ERROR(a = a.T(), "out of memory");
  for (int i = 0; i < 4; ++i) a = a.T();
  EXPECT_EQ(Read(a), Iota<float>(360000));
  EXPECT_EQ(allocator_.allocations, 1);
  EXPECT_LE(stream()->ScratchBytes(), sizeof(float) * 2 * 360000);
}

TEST_F(Core, CapturedScratchOutlivesGrowth) {
  auto small = Make<float>(Shape2(2, 2), {1, 2, 3, 4});
  auto large = Filled(Shape2(1000, 1000), 1.F);
  small = small.T();
  const Recording transpose(stream(), [&] { small = small.T(); });
  large = large.T();
  transpose.Replay();
  EXPECT_THAT(Read(small), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(allocator_.live, xpu::kDevCPU ? 1 : 2);
}

TEST_F(Core, UnusableMemoryIsAnError) {
  EXPECT_ERROR((Tensor<xpu, 1>(Shape1(3)) = 1), "has no memory");
  EXPECT_ERROR((Tensor<xpu, 2>(Empty<float>(Shape1(9)).dptr_, Shape2(3, 3), 2, stream()) = 1),
               "stride of 2");
  if (!xpu::kDevCPU) {
    std::vector<float> pageable(3);
    EXPECT_ERROR((Tensor<xpu, 1>(pageable.data(), Shape1(3)) = 1), "pageable host memory");
  }
}

}  // namespace
}  // namespace test::core_test
