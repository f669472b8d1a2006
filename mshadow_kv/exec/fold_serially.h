/// \file
/// Reductions by one thread, for where the loops of fold_rows.h and fold_columns.h cannot run.
#pragma once

#include "fold_rows.h"

namespace mshadow::detail {

/// The state of `count` terms `term(k)`, by one thread. A folder that `merges` partial states takes
/// them in stretches, which keeps the rounding short.
template <typename Folder, bool merges, typename Term>
MSHADOW_XINLINE auto FoldSerially(int64_t count, const Term& term) {
  const int64_t stretch = merges ? kTermsPerPart : count;
  auto all = Folder::Empty();
  MSHADOW_ROLLED
  for (int64_t begin = 0; begin < count; begin += stretch) {
    auto state = Folder::Empty();
    MSHADOW_ROLLED
    for (int64_t k = begin; k < Min(count, begin + stretch); ++k)
      Folder::Merge(state, Folder::Of(term(k), k));
    if (begin == 0) {
      all = state;
    } else {
      Folder::Merge(all, state);
    }
  }
  return all;
}

/// The results of FoldRows(), or `across` the rows those of FoldColumns(), each by FoldSerially().
template <typename Folder, typename Src, bool merges = true>
class SerialReduction {
 public:
  SerialReduction(const Src& src, const RowSplit& split, int64_t cols, bool across)
      : src(src),
        split_(split),
        cols_(cols),
        terms_(across ? split.extent : split.others() * cols),
        across_(across) {}

  MSHADOW_XINLINE auto operator[](int64_t result) const {
    return Folder::Result(FoldSerially<Folder, merges>(terms_, [&](int64_t k) {
      const DivMod at = cols_(across_ ? result : k);
      return src.Eval(split_.Row(across_ ? k : result, at.quotient), at.remainder);
    }));
  }

  Src src;

 private:
  RowSplit split_;
  Divider cols_;
  int64_t terms_;
  bool across_;
};

}  // namespace mshadow::detail
