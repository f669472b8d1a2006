// What every benchmark shares: its registration, its data and its check.
#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "mshadow_kv/tensor.h"

namespace bench {

using namespace mshadow;
using namespace mshadow::expr;

/// One row's times in microseconds, by who took them: "ours", or a peer.
using Times = std::map<std::string, double>;

/// In microseconds; 0 where there is none.
struct Target {
  double must = 0, goal = 0;
};

inline void Check(bool holds) {
  if (!holds) throw Error("wrong result");
}

inline void Register(const std::string& name, Target target,
                     const std::function<Times()>& measure) {
  benchmark::RegisterBenchmark(name.c_str(),
                               [=](benchmark::State& state) {
                                 try {
                                   Times times = measure();
                                   while (state.KeepRunning())
                                     state.SetIterationTime(times["ours"] * 1e-6);
                                   times.erase("ours");
                                   times.insert({{"must", target.must}, {"goal", target.goal}});
                                   for (const auto& [who, time] : times) {
                                     if (time > 0) state.counters[who] = time;
                                   }
                                 } catch (const Error& error) {
                                   state.SkipWithError(error.what());
                                 }
                               })
      ->Iterations(1)
      ->UseManualTime()
      ->Unit(benchmark::kMicrosecond);
}

using Summary = double (*)(std::vector<double>);

inline double Median(std::vector<double> samples) {
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

inline double Mean(std::vector<double> samples) {
  return std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(samples.size());
}

/// Results of `sample()`, after warm-up.
inline std::vector<double> Repeat(const std::function<double()>& sample) {
  constexpr int kWarmUp = 2, kSamples = 11;
  for (int i = 0; i < kWarmUp; ++i) sample();
  std::vector<double> samples(kSamples);
  std::generate(samples.begin(), samples.end(), sample);
  return samples;
}

/// Data is a hash of its position, so that the device makes it and the host can check it.
struct Hash {
  MSHADOW_XINLINE static int64_t Map(int64_t i) { return static_cast<int64_t>(detail::Mix(1, i)); }
};

/// Random bits as a number below `n`.
struct Below {
  MSHADOW_XINLINE static int64_t Map(int64_t bits, int64_t n) {
    return static_cast<uint64_t>(bits) % n;
  }
};

/// Random bits as a draw from Zipf's law over `n` keys, with its ranks scattered. It inverts the
/// integral of the law, rank r being [r - 1/2, r + 1/2).
struct ZipfBelow {
  MSHADOW_XINLINE static int64_t Map(int64_t bits, int64_t n) {
    constexpr double kPower = 1 - 1.05;
    const double low = pow(0.5, kPower), high = pow(n + 0.5, kPower);
    const double rank =
        pow(low + (high - low) * (static_cast<uint64_t>(bits) * 0x1p-64), 1 / kPower);
    return llround(rank) * 1000000007 % n;
  }
};

/// Element `i` of the data, in [-1, 1).
inline float Noise(int64_t i) { return static_cast<float>(Hash::Map(i)) * 0x1p-63F; }

/// Noise() from element `first` on.
template <typename T, int dim>
auto NoiseFrom(int64_t first, const Shape<dim>& shape) {
  const auto hashes = F<Hash>(range<int64_t>(first, first + shape.Size()));
  return reshape(tcast<T>(tcast<float>(hashes) * 0x1p-63F), shape);
}

template <typename Function>
auto Tabulate(int32_t n, const Function& f) {
  std::vector<decltype(f(0))> items(n);
  for (int32_t i = 0; i < n; ++i) items[i] = f(i);
  return items;
}

enum class Skew { kUniform, kZipf, kEqual };

inline std::string Name(Skew skew) {
  return skew == Skew::kUniform ? "uniform" : skew == Skew::kZipf ? "zipf" : "equal";
}

inline std::string Name(const Shape<2>& shape) {
  return std::to_string(shape[0]) + "x" + std::to_string(shape[1]);
}

inline constexpr int kRows = 1000000;

/// Ids below kRows. Zipf has exponent 1.05, with its ranks scattered over the rows.
inline const std::vector<int32_t>& Ids(Skew skew, int64_t n) {
  static std::map<std::pair<Skew, int64_t>, std::vector<int32_t>> made;
  std::vector<int32_t>& ids = made[{skew, n}];
  if (!ids.empty()) return ids;
  std::mt19937_64 random(1);
  std::vector<int32_t> rows(kRows);
  std::iota(rows.begin(), rows.end(), 0);
  std::shuffle(rows.begin(), rows.end(), random);
  std::vector<double> weights(skew == Skew::kEqual ? 1 : kRows, 1);
  for (size_t i = 0; skew == Skew::kZipf && i < weights.size(); ++i)
    weights[i] = std::pow(i + 1, -1.05);
  std::discrete_distribution<int> rank(weights.begin(), weights.end());
  while (static_cast<int64_t>(ids.size()) < n) ids.push_back(rows[rank(random)]);
  return ids;
}

/// Positions below `n` at which a result is checked: both ends, and some between.
inline std::vector<int64_t> Samples(int64_t n) {
  std::vector<int64_t> samples = {0, n - 1};
  for (int i = 0; i < 30; ++i) samples.push_back(static_cast<uint64_t>(Hash::Map(-i)) % n);
  return samples;
}

inline bool Near(double got, double expected, double tolerance = 1e-4) {
  return std::abs(got - expected) <= tolerance * (1 + std::abs(expected));
}

}  // namespace bench
