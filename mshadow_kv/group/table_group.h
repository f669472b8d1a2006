/// \file
/// Many tables, stepped with the launches of one.
#pragma once

#include "arrange.h"
#include "insert.h"
#include "partition.h"
#include "plain_lookup.h"
#include "pool.h"
#include "row_grads.h"
#include "update.h"
#include "weight_grads.h"

namespace mshadow::kv {

/// The features of a model with their tables. It looks up, pools and updates them all in a dozen
/// launches or so, and one more for each class of width, however many there are.
///
/// Each table stays a whole HashTable, with its own width, limit, eviction, admission and files,
/// and may be used by itself or by other groups. It must outlive the group. Results are, bit for
/// bit, those of FindOrInsertRows(), PoolBags() and Update() of each table alone, on the keys of
/// its features joined in the group's order. A table that has no keys in a batch takes no step.
///
/// A call runs on the stream of its keys or its gradient, or if that is null on the first table's.
/// It holds the locks of all the tables, and can be captured in a graph as their own calls can.
/// Shapes that do not agree throw Error at once. Offsets that fall and lengths that do not add up
/// are an error that names the feature, which the stream throws later; such a batch reads as zeros,
/// and neither it nor its gradient changes a table.
template <typename Device, typename Key, typename DType = default_real_t>
class TableGroup {
  static_assert(detail::kIsReal<DType>, "bags pool real numbers");
  using Call = detail::Call<Device>;
  using View = detail::LookupView<Key, DType>;
  using Intent = detail::Intent;
  using KeyUse = detail::KeyUse;

 public:
  using Table = HashTable<Device, Key, DType>;      ///< A member.
  using Feature = kv::Feature<Device, Key, DType>;  ///< An input, and its table.
  using Lookup = GroupLookup<Device>;               ///< What is kept of a batch for its gradient.
  using Values = Tensor<Device, 2, DType>;          ///< An output, or its gradient.
  template <typename Offset = int64_t>
  using Batch = JaggedBatch<Device, Key, Offset>;  ///< The keys of all features.

  /// A lookup with the gradient of its output.
  struct Gradient {
    const Lookup* lookup;  ///< The lookup.
    Values grad;           ///< It has the shape of the output.
  };

  /// A group of these features, whose numbers are their places here. It does not wait.
  /// \throws Error if there is none, or one has no table.
  explicit TableGroup(const std::vector<Feature>& features) : layout_(features) {}

  /// The distinct tables, in the order of their first features.
  const std::vector<Table*>& tables() const { return layout_.tables; }

  /// The columns of a pooled output: the sum of the features' widths.
  index_t width() const { return static_cast<index_t>(layout_.width); }
  /// The columns of an output that is not pooled: the greatest width of any table.
  index_t widest() const { return static_cast<index_t>(layout_.widest); }

  /// Looks a batch up. An absent key reads as zeros, and counts in a mean. It does not wait.
  /// \param batch the keys
  /// \param out `bags` rows of width(), with the features side by side in the group's order. If the
  /// batch is not pooled, a row of widest() for each key, whose columns past its own are not
  /// written.
  /// \param lookup optional: set to what Update() and WeightGrad() need
  template <typename Offset>
  void Find(const Batch<Offset>& batch, const Values& out, Lookup* lookup = nullptr) const {
    auto call = Lock<Intent::kRead>("TableGroup::Find", batch.keys.stream_);
    Forward(call, batch, &out, lookup, KeyUse::kFind, [](const auto&... /*unused*/) {});
  }

  /// Find(), first adding absent keys as HashTable::FindOrInsert() does. An `out` of shape (0, 0)
  /// is not written. It does not wait if every table has room for its keys, by `batch.sizes` or
  /// else for all the batch's. Otherwise it waits once, and grows each table by what is really new.
  template <typename Offset>
  void FindOrInsert(const Batch<Offset>& batch, const Values& out, Lookup* lookup = nullptr) {
    auto call = Lock<Intent::kWrite>("TableGroup::FindOrInsert", batch.keys.stream_);
    Forward(call, batch, out.shape_ == Shape2(0, 0) ? nullptr : &out, lookup, KeyUse::kFindOrInsert,
            [&](const auto&... arguments) { inserts_.Run(call, layout_, arguments...); });
  }

  /// One step of an optimizer on every row that `lookup` names, given the gradient of its output,
  /// as HashTable::Update() takes it. It does not wait.
  /// \throws Error if a table's `state_dim` is not the rule's StateDim(), unless that is 0.
  template <typename Rule>
  void Update(const Rule& rule, const Lookup& lookup, const Values& grad) {
    Update(std::vector<Rule>{rule}, {{&lookup, grad}});
  }

  /// Update() with one rule for each of tables(), such as its own rate.
  template <typename Rule>
  void Update(const std::vector<Rule>& rules, const Lookup& lookup, const Values& grad) {
    Update(rules, {{&lookup, grad}});
  }

  /// One step for several lookups, all pooled or none, whose gradients are summed in this order.
  /// `rules` has one rule for all tables, or one for each.
  template <typename Rule>
  void Update(const std::vector<Rule>& rules, const std::vector<Gradient>& gradients) {
    auto call = Lock<Intent::kWrite>("TableGroup::Update",
                                     gradients.empty() ? nullptr : gradients[0].grad.stream_);
    auto pass = PassOf(call, gradients);
    detail::UpdateGroup(call, layout_, rules, pass);
    call.Finish();
  }

  /// Writes the norm of each row's gradient, as Update() would sum it. The norm of `out` is then
  /// that of the whole gradient, from which Optimizer::grad_scale can clip it. It runs on the
  /// stream of `out`, and does not wait.
  /// \param out an item for each key of all the lookups. One is set for each row that has a
  /// gradient, the same one on every run, and the rest are 0.
  /// \param gradients as for Update()
  /// \param order the p of the p-norm: positive, or infinity for the greatest magnitude
  void GradNorms(const Tensor<Device, 1, detail::Accumulator<DType>>& out,
                 const std::vector<Gradient>& gradients, float order = 2) const {
    auto call = Lock<Intent::kRead>("TableGroup::GradNorms", out.stream_);
    call.Require(order > 0, "the order must be positive, not ", order);
    for (const Gradient& each : gradients)
      detail::RequireApart(call, "out and grad", out, each.grad);
    auto pass = PassOf(call, gradients);
    detail::RequireShape(call, "out", out, Shape1(static_cast<index_t>(pass.size)));
    detail::NormsOfRows(call, layout_, pass, out.dptr_, order);
    call.Finish();
  }

  /// Writes the gradient of each of a pooled batch's weights, in the batch's order. It reads the
  /// rows as they are now, so call it before Update(). A partitioned lookup needs the `rows` that
  /// Deliver() was given. It does not wait.
  void WeightGrad(const Tensor<Device, 1, float>& out, const Lookup& lookup, const Values& grad,
                  const Values& rows = {}) const {
    auto call = Lock<Intent::kRead>("TableGroup::WeightGrad", grad.stream_);
    const LookupShape& shape = lookup.shape();
    View view = ViewOf(call, lookup);
    call.Require(shape.pooled, "weights need a batch that is pooled");
    detail::RequireShape(call, "out", out, Shape1(static_cast<index_t>(shape.keys)));
    detail::RequireApart(call, "out and grad", out, grad);
    const auto from = Shaped(call, "grad", grad, shape);
    if (shape.partitioned) view = Giving(call, lookup, rows);
    detail::ForEachRow(call, shape.keys, layout_.widest,
                       detail::GroupWeightGrads<Key, DType>{view, from, out.dptr_});
    call.Finish();
  }

  /// \name For tables whose keys are split among workers
  /// A worker calls Arrange() and Partition(), sends the distinct keys to their owners, and gives
  /// Deliver() the rows that come back. SumByKey() then gives the gradients to send. None of these
  /// reads a table or waits.
  /// @{

  /// Checks a batch and copies it into `lookup`, without looking anything up.
  template <typename Offset>
  void Arrange(const Batch<Offset>& batch, Lookup* lookup) const {
    Call call("TableGroup::Arrange", StreamFor(batch.keys.stream_));
    call.Require(lookup != nullptr, "it needs a lookup");
    Forward(call, batch, nullptr, lookup, KeyUse::kCopy, [](const auto&... /*unused*/) {});
  }

  /// kv::Partition() for each table, padding aside. It runs on the stream of `distinct`.
  /// \param lookup a batch, which then names its keys by their places in `distinct`
  /// \param distinct as long as the batch's keys: those of each table in turn, shard by shard
  /// \param sizes a contiguous row for each table, with the number of keys for each shard. They
  /// are all -1 if the batch was bad, so that other workers can learn of it.
  /// \param occurrences optional, and as `distinct`: how often each key occurs
  void Partition(Lookup* lookup, const Tensor<Device, 1, Key>& distinct,
                 const Tensor<Device, 2, int64_t>& sizes,
                 const Tensor<Device, 1, int32_t>& occurrences = {}) const {
    Call call("TableGroup::Partition", StreamFor(distinct.stream_));
    call.Require(lookup != nullptr, "it needs a lookup");
    const View view = ViewOf(call, *lookup);
    const auto n = static_cast<index_t>(view.record.size);
    const index_t tables = view.group.table_count, shards = sizes.size(1);
    detail::RequireWithin(call, "the number of shards", shards, 1, detail::kMaxRows / tables);
    detail::RequireShape(call, "sizes", sizes, Shape2(tables, shards));
    call.Require(tables == 1 || sizes.CheckContiguous(), "sizes must be contiguous");
    detail::RequireShape(call, "distinct", distinct, Shape1(n));
    int32_t* counts = detail::Optional(call, "occurrences", occurrences, Shape1(n));
    const detail::DistinctKeys<Key> out{distinct.dptr_, view.record.rows, counts, sizes.dptr_};
    detail::ListDistinct(call, view.record.keys, n, static_cast<int>(shards), tables,
                         detail::LookupTables<Key, DType>{view, counts != nullptr}, out);
    detail::RunTeam(call, 1, detail::PlaceDistinct<Key, DType>{view, sizes.dptr_, shards});
    lookup->shape_.partitioned = true;
  }

  /// Writes the output of a partitioned lookup, given a row of widest() for each distinct key.
  /// Too few rows are an error that the stream throws later.
  void Deliver(const Values& out, const Lookup& lookup, const Values& rows) const {
    Call call("TableGroup::Deliver", StreamFor(out.stream_));
    const LookupShape& shape = lookup.shape();
    detail::RequireApart(call, "out and rows", out, rows);
    const View view = Giving(call, lookup, rows);
    const auto to = Shaped(call, "out", out, shape);
    const auto tree = detail::TreeForBags(call, layout_, shape.keys, shape.pooled);
    if (shape.pooled) call.Zero(tree.arrivals, detail::ArrivalsFor(shape.keys) * sizeof(uint32_t));
    detail::WriteOutput(call, layout_, view, to, tree);
    call.Finish();
  }

  /// The gradient of Deliver(): a row of `sums` for each distinct key, summed as Update() does.
  /// Columns past a table's width, and rows past the distinct keys, are not written.
  void SumByKey(const Tensor<Device, 2, detail::Accumulator<DType>>& sums, const Lookup& lookup,
                const Values& grad) const {
    Call call("TableGroup::SumByKey", StreamFor(grad.stream_));
    detail::RequireApart(call, "sums and grad", sums, grad);
    const View view = Partitioned(call, lookup, "sums", sums);
    detail::BackwardPass<Device, Key, DType> pass(layout_);
    pass.Add(call, view, Shaped(call, "grad", grad, lookup.shape()));
    detail::SumByPlace(call, layout_, pass, detail::PlanOf(sums));
    call.Finish();
  }

  /// @}

 private:
  Stream<Device>* StreamFor(Stream<Device>* given) const { return given ? given : layout_.home; }

  template <Intent intent>
  detail::LockedCall<Device, intent> Lock(const char* name, Stream<Device>* given) const {
    return {name, StreamFor(given), *layout_.lock};
  }

  /// Checks an output or its gradient.
  detail::Matrix<DType> Shaped(const Call& call, const char* name, const Values& rows,
                               const LookupShape& shape) const {
    const auto count = static_cast<index_t>(shape.pooled ? shape.bags : shape.keys);
    detail::RequireShape(call, name, rows, Shape2(count, shape.pooled ? width() : widest()));
    return detail::PlanOf(rows);
  }

  View ViewOf(int32_t* words, const LookupShape& shape) const {
    return {layout_.view(), {words, shape, layout_.counts_padding}};
  }

  View ViewOf(const Call& call, const Lookup& lookup) const {
    const LookupShape& shape = lookup.shape();
    call.Require(shape.features == layout_.view().feature_count &&
                     shape.tables == layout_.view().table_count,
                 "the lookup holds no batch of this group");
    return ViewOf(lookup.Words(call, shape), shape);
  }

  detail::BackwardPass<Device, Key, DType> PassOf(const Call& call,
                                                  const std::vector<Gradient>& gradients) const {
    detail::BackwardPass<Device, Key, DType> pass(layout_);
    for (const auto& [lookup, grad] : gradients) {
      call.Require(lookup != nullptr, "a gradient has no lookup");
      const View view = ViewOf(call, *lookup);
      pass.Add(call, view, Shaped(call, "grad", grad, lookup->shape()));
    }
    return pass;
  }

  /// A lookup whose places are to name `rows`.
  template <typename T>
  View Partitioned(const Call& call, const Lookup& lookup, const char* name,
                   const Tensor<Device, 2, T>& rows) const {
    View view = ViewOf(call, lookup);
    call.Require(lookup.shape().partitioned, "the lookup has not been partitioned");
    detail::RequireShape(call, name, rows, Shape2(rows.size(0), widest()));
    view.partitioned = true;
    detail::ForEach(call, 1, detail::CheckPlaces<Key, DType>{view, rows.size(0), call.faults()});
    return view;
  }

  View Giving(Call& call, const Lookup& lookup, const Values& rows) const {
    View view = Partitioned(call, lookup, "rows", rows);
    view.given = detail::PlanOf(rows);
    if (!detail::PacksRows<Device>(view.given)) {
      view.given = detail::ScratchMatrix<DType>(call, rows.size(0),
                                                detail::RoundUp(widest(), layout_.kPacket));
      detail::CopyMatrix(call, view.given, detail::PlanOf(rows));
    }
    return view;
  }

  /// `insert` is called between the lookup and the output.
  template <typename Offset, typename Insert>
  void Forward(Call& call, const Batch<Offset>& batch, const Values* out, Lookup* lookup,
               KeyUse use, const Insert& insert) const {
    const auto checked = detail::CheckBatch(call, layout_, batch);
    const LookupShape& shape = checked.shape;
    const bool inserts = use == KeyUse::kFindOrInsert;
    if (out != nullptr) {
      RequireOutput(call, *out, shape);
      detail::RequireApart(call, "out and keys", *out, batch.keys);
    }
    const View view = ViewOf(lookup != nullptr ? lookup->Renew(call, shape)
                                               : call.template Scratch<int32_t>(shape.Words()),
                             shape);
    if (out != nullptr && detail::IsPlain(call, layout_, batch, inserts)) {
      detail::LookUpPlain(call, layout_, batch.keys, view, detail::PlanOf(*out), inserts);
      if (lookup != nullptr) lookup->shape_ = shape;
      return call.Finish();
    }
    const auto tree = detail::TreeForBags(call, layout_, shape.keys,
                                          out != nullptr && checked.may_have_long_bags);
    const auto teams =
        inserts ? detail::TeamMemory::InScratch(call, shape.tables) : detail::TeamMemory{};
    const detail::Upload upload(call, checked.sources,
                                inserts ? inserts_.SubmittedAfter(layout_, checked.most_keys)
                                        : std::vector<detail::Submitted>());
    if (inserts) {
      for (auto* engine : layout_.engines) engine->RebalanceIfDue(call);
    }
    detail::Arrange(call, batch.lengths, checked.view, upload, view, use, teams, tree.arrivals);
    if (lookup != nullptr) lookup->shape_ = shape;
    insert(view, checked.most_keys, upload.second(), teams);
    if (out != nullptr) detail::WriteOutput(call, layout_, view, detail::PlanOf(*out), tree);
    call.Finish();
  }

  void RequireOutput(const Call& call, const Values& out, const LookupShape& shape) const {
    const detail::Footprint written = Shaped(call, "out", out, shape).footprint();
    for (const auto* engine : layout_.engines)
      call.Require(!written.Overlaps(engine->values().footprint()),
                   "out and a table's rows overlap");
  }

  detail::GroupLayout<Device, Key, DType> layout_;
  detail::GroupInserts<Device, Key, DType> inserts_;
};

}  // namespace mshadow::kv
