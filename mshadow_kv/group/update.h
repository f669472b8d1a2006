/// \file
/// An optimizer's step on all the tables of a group.
#pragma once

#include "table_runs.h"

namespace mshadow::detail {

template <typename Device, typename Rule, typename Key, typename DType>
struct UpdateTables : RankedTables<Key, DType> {
  const Rule* rules;  ///< By rank, and prepared.

  MSHADOW_XINLINE const UpdateTables& Ready() const { return *this; }

  template <int n, typename Term, typename Tree>
  MSHADOW_XINLINE void Sum(const Lanes& lanes, Piece piece, const Term* terms,
                           const Tree& tree) const {
    const uint32_t rank = this->Resolve(&piece.run);
    const MemberView<Key, DType>& member = this->ranked[rank];
    const uint32_t width = member.width, state_width = Rule::kStates * (Rule::kRowWise ? 1 : width);
    const RunSummer<n, Matrix<DType>, UpdateRows<Rule, DType, const Rule&>> summer{
        this->source,
        {rules[rank],
         {member.values, 0, width, width},
         {member.state, 0, state_width, state_width},
         this->batch.positions,
         kIsNarrowFloat<DType> ? this->bounds.starts[rank] : 0},
        ColumnsOfRow<n>(width, Device::kDevCPU),
        tree};
    summer.Sum(lanes, summer.sink, piece, terms);
  }
};

template <typename Rule>
struct PrepareRules {
  const Rule* given;
  uint32_t stride;  ///< 0 if all tables have one rule.
  Rule* prepared;

  MSHADOW_XINLINE void operator()(int64_t rank, uint32_t table) const {
    prepared[rank] = Prepared(given[table * stride]);
  }
};

template <typename Rule>
struct PrepareOneRule {
  Rule given;
  Rule* prepared;

  MSHADOW_XINLINE void operator()(int64_t /*rank*/, uint32_t /*table*/) const {
    *prepared = Prepared(given);
  }
};

/// One step of `rules`, of which there is one, or one for each table.
template <typename Device, typename Key, typename DType, typename Rule>
void UpdateGroup(Call<Device>& call, const GroupLayout<Device, Key, DType>& layout,
                 const std::vector<Rule>& rules, BackwardPass<Device, Key, DType>& pass) {
  using Real = Accumulator<DType>;
  constexpr int kPacket = kPacketSize<Device, DType>;
  const size_t tables = layout.tables.size();
  call.Require(rules.size() == 1 || rules.size() == tables, "there are ", rules.size(),
               " rules for ", tables, " tables");
  for (const Rule& rule : rules) RequireRule(call, rule);
  bool marks = false;
  for (size_t t = 0; t < tables; ++t) {
    const kv::TableOptions& options = layout.engines[t]->options();
    const int64_t needed = kv::StateDim<Rule>(static_cast<index_t>(options.dim));
    Require(needed == 0 || needed == options.state_dim, layout.LabelOf(t),
            "its table has a state_dim of ", options.state_dim, ", and the rule needs ", needed);
    marks |= options.incremental;
  }
  RequireSortableRows(call, layout);
  if (pass.size == 0) return;

  pass.is_scaled |= kIsNarrowFloat<DType>;  // Their rounding draws on the positions.
  auto* prepared = call.template Scratch<Rule>(tables);
  if (tables == 1 && pass.parts.size() == 1) {
    pass.SortOneTable(call, PrepareOneRule<Rule>{rules[0], prepared}, marks);
  } else {
    const Upload upload(call, pass.parts, rules);
    pass.Sort(call, upload, PrepareRules<Rule>{upload.second(), rules.size() > 1, prepared}, marks);
  }
  using Tables = UpdateTables<Device, Rule, Key, DType>;
  const Tables sink{{layout.view().ranked, pass.bounds, pass.batch, pass.source}, prepared};
  auto tree = PieceTree<Real>::InScratch(call, pass.batch.arrivals, pass.size,
                                         RoundUp(layout.widest, kPacket));
  const auto update = [&](const WidthClass& each, auto term_of) {
    const TableRuns<decltype(term_of)> list{{pass.batch, term_of, pass.batch.row_count},
                                            pass.bounds,
                                            each.first_rank,
                                            each.end_rank,
                                            /*is_part=*/layout.classes.size() > 1};
    tree.partials.cols = tree.partials.stride = RoundUp(each.widest, kPacket);
    if constexpr (kHasHalfPackets<Device, kPacket>) {
      if (each.has_half_packets)
        return RunSums(call, list,
                       TableSummer<kPacket / 2, Real, Tables>{sink, each.columns, tree});
    }
    RunSums(call, list, TableSummer<kPacket, Real, Tables>{sink, each.columns, tree});
  };
  for (const WidthClass& each : layout.classes) {
    if (pass.is_scaled) {
      update(each, ListedTerm<Real>{pass.terms});
    } else if constexpr (!kIsNarrowFloat<DType>) {
      update(each, OwnRow{});
    }
  }
}

}  // namespace mshadow::detail
