#include "sconce/trainer/data/hold_out.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/logging.h"
#include "sconce/trainer/data/hash.h"
#include "sconce/trainer/data/permutation.h"

namespace sconce::internal {
namespace {

// This stream of a seed is clear of the epochs, which are the others.
constexpr std::uint64_t kSplitStream =
    std::numeric_limits<std::uint64_t>::max();

// Numbers the distinct values in the order of their first use.
struct Numbering {
  explicit Numbering(std::span<const std::uint64_t> values)
      : numbers(values.size()) {
    // Open addressing over positions takes a third of a hash map's memory.
    constexpr std::uint32_t kFree = std::numeric_limits<std::uint32_t>::max();
    std::vector<std::uint32_t> firsts(std::bit_ceil(values.size() * 3 / 2 + 1),
                                      kFree);
    const std::size_t mask = firsts.size() - 1;
    for (std::size_t i = 0; i < values.size(); ++i) {
      std::size_t slot = Mix(0, values[i]) & mask;
      while (firsts[slot] != kFree && values[firsts[slot]] != values[i])
        slot = (slot + 1) & mask;
      if (firsts[slot] == kFree) firsts[slot] = i;
      numbers[i] = firsts[slot] == i ? count++ : numbers[firsts[slot]];
    }
  }

  std::vector<std::uint32_t> numbers;
  std::uint32_t count = 0;
};

// Samples that stay in one split.
struct Unit {
  std::uint32_t size = 0;
  std::uint32_t stratum = 0;
  std::optional<Split> former;
  Split split = Split::kTrain;
};

// The units of one class, or all of them.
struct Stratum {
  std::int64_t samples = 0;
  // Those that are not held out yet.
  std::int64_t units = 0;
};

// Shares `total` out in proportion. A stratum that can spare a unit gets one,
// if `total` has room for them all.
std::vector<std::int64_t> Apportion(const std::vector<Stratum>& strata,
                                    std::int64_t samples, std::int64_t total) {
  std::vector<std::int64_t> shares;
  std::vector<std::pair<double, std::size_t>> by_excess;
  std::int64_t left = total;
  for (const Stratum& stratum : strata) {
    const double exact = static_cast<double>(total) * stratum.samples / samples;
    const bool needs_one = stratum.units > 1 && std::ssize(strata) <= total;
    shares.push_back(std::max<std::int64_t>(static_cast<std::int64_t>(exact),
                                            needs_one ? 1 : 0));
    if (stratum.units > 1)
      by_excess.emplace_back(shares.back() - exact, shares.size() - 1);
    left -= shares.back();
  }
  std::ranges::sort(by_excess);
  for (const auto& [excess, index] : by_excess) {
    if (left-- > 0) ++shares[index];
  }
  return shares;
}

class Draw {
 public:
  Draw(const SampleIdentities& identities, std::uint64_t seed,
       const SplitHistory& history)
      : identities_(identities),
        history_(history),
        size_(std::ssize(identities.keys)) {
    FormUnits();
    FormStrata();
    if (history.former != nullptr) RecallSplits(*history.former);
    Order(seed);
    if (by_time()) KeepOnlyLaterThanTrained();
  }

  absl::StatusOr<std::vector<Split>> Run(HeldOutSizes sizes) {
    const HeldOutSizes possible = WithinUntrained(sizes);
    ABSL_RETURN_IF_ERROR(Fill(Split::kTest, possible.test, "test_fraction"));
    ABSL_RETURN_IF_ERROR(Fill(Split::kVal, possible.val, "val_fraction"));
    std::vector<Split> splits;
    splits.reserve(size_);
    for (const std::uint32_t unit : unit_of_)
      splits.push_back(units_[unit].split);
    return splits;
  }

 private:
  bool by_time() const { return !identities_.times.empty(); }

  void FormUnits() {
    std::vector<std::uint64_t> moments;
    if (identities_.groups.empty()) {
      for (const double time : identities_.times)
        moments.push_back(std::bit_cast<std::uint64_t>(time + 0.0));
    }
    const bool by_key = identities_.groups.empty() && !by_time();
    const auto& units = moments.empty() ? identities_.groups : moments;
    Numbering numbering(by_key ? identities_.keys : units);
    mostly_repeats_ = by_key && 2 * std::int64_t{numbering.count} < size_;
    unit_of_ = std::move(numbering.numbers);
    if (mostly_repeats_) std::iota(unit_of_.begin(), unit_of_.end(), 0);
    units_.resize(mostly_repeats_ ? size_ : numbering.count);
    for (const std::uint32_t unit : unit_of_) ++units_[unit].size;
  }

  void FormStrata() {
    strata_.resize(1);
    if (!identities_.classes.empty() && !by_time()) {
      const Numbering classes(identities_.classes);
      for (std::int64_t i = 0; i < size_; ++i)
        units_[unit_of_[i]].stratum = classes.numbers[i];
      bool groups_are_pure = true;
      for (std::size_t i = 0; i < identities_.groups.size(); ++i)
        groups_are_pure &= units_[unit_of_[i]].stratum == classes.numbers[i];
      // With under two units a class, few classes could spare one.
      if (groups_are_pure && 2 * std::size_t{classes.count} <= units_.size())
        strata_.resize(classes.count);
    }
    for (Unit& unit : units_) {
      if (strata_.size() == 1) unit.stratum = 0;
      strata_[unit.stratum].samples += unit.size;
      ++strata_[unit.stratum].units;
    }
  }

  void RecallSplits(const SplitRecord& former) {
    // Where each key stood. Repeats are told apart by how many came before.
    absl::flat_hash_map<std::uint64_t, std::uint64_t> uses;
    const auto name = [&](std::uint64_t key) {
      return mostly_repeats_ ? Mix(key, uses[key]++) : key;
    };
    absl::flat_hash_map<std::uint64_t, Split> known;
    for (std::size_t i = 0; i < former.keys.size(); ++i) {
      Split& split = known.try_emplace(name(former.keys[i]), former.splits[i])
                         .first->second;
      split = std::min(split, former.splits[i]);
    }
    const absl::flat_hash_set<std::uint64_t> trained(
        former.trained_before.begin(), former.trained_before.end());
    uses.clear();
    for (std::int64_t i = 0; i < size_; ++i) {
      const auto found = known.find(name(identities_.keys[i]));
      std::optional<Split>& split = units_[unit_of_[i]].former;
      if (trained.contains(identities_.keys[i]) ||
          (!identities_.groups.empty() &&
           trained.contains(KeyOfGroup(identities_.groups[i])))) {
        split = Split::kTrain;
      } else if (found != known.end()) {
        split = std::min(split.value_or(found->second), found->second);
      }
    }
  }

  // Units are held out from the start of this order.
  void Order(std::uint64_t seed) {
    order_ = Permutation(std::ssize(units_), seed, kSplitStream);
    if (!by_time()) return;
    std::vector<double> latest(units_.size(),
                               -std::numeric_limits<double>::infinity());
    for (std::int64_t i = 0; i < size_; ++i)
      latest[unit_of_[i]] = std::max(latest[unit_of_[i]], identities_.times[i]);
    std::ranges::stable_sort(order(), std::greater(),
                             [&](std::int64_t unit) { return latest[unit]; });
  }

  // The held-out samples stay at the end of a series, so those that it has
  // outgrown join the training samples.
  void KeepOnlyLaterThanTrained() {
    bool is_past = false;
    for (const std::int64_t index : order()) {
      std::optional<Split>& former = units_[index].former;
      is_past |= former == Split::kTrain;
      former = is_past ? std::optional(Split::kTrain) : std::nullopt;
    }
  }

  std::span<std::int64_t> order() {
    return {order_.mutable_data_ptr<std::int64_t>(), units_.size()};
  }

  // Shrinks both sizes alike, if too few samples are new to the weights.
  HeldOutSizes WithinUntrained(HeldOutSizes sizes) {
    for (const Unit& unit : units_)
      trained_ += unit.former == Split::kTrain ? unit.size : 0;
    const std::int64_t untrained = size_ - trained_;
    const std::int64_t wanted = sizes.test + sizes.val;
    if ((history_.is_own && !by_time()) || untrained >= wanted || untrained < 2)
      return sizes;
    if (untrained < wanted * 9 / 10) {
      LOG(WARNING) << "At most " << untrained
                   << " samples are held out, and not " << wanted << ", since "
                   << DescribeTrained();
    }
    const std::int64_t val =
        sizes.val == 0
            ? 0
            : std::max<std::int64_t>(untrained * sizes.val / wanted, 1);
    return {.test = sizes.test == 0 ? 0 : untrained - val, .val = val};
  }

  // The round in which `split` may take the unit: its own former units first,
  // then new ones, and then those that were held out for the other purpose.
  std::optional<int> RoundOf(const Unit& unit, Split split) const {
    if (unit.split != Split::kTrain || unit.former == Split::kTrain)
      return std::nullopt;
    if (!unit.former.has_value()) return 1;
    if (unit.former == split) return 0;
    return history_.is_own ? std::nullopt : std::optional(2);
  }

  void Take(Unit& unit, Split split, std::vector<std::int64_t>& taken) {
    unit.split = split;
    taken[unit.stratum] += unit.size;
    --strata_[unit.stratum].units;
  }

  absl::Status Fill(Split split, std::int64_t total, const char* field) {
    if (total == 0) return absl::OkStatus();
    const std::vector<std::int64_t> shares = Apportion(strata_, size_, total);
    std::vector<std::int64_t> taken(strata_.size());
    const int last_round = history_.former != nullptr ? 2 : 1;
    for (int round = 2 - last_round; round <= last_round; ++round) {
      for (const std::int64_t index : order()) {
        Unit& unit = units_[index];
        if (RoundOf(unit, split) != round) continue;
        const std::int64_t has = taken[unit.stratum];
        const bool comes_closer =
            2 * has + unit.size <= 2 * shares[unit.stratum] ||
            (by_time() && has == 0);
        if ((round == 0 && history_.is_own) ||
            (comes_closer && strata_[unit.stratum].units > 1)) {
          Take(unit, split, taken);
        } else if (by_time()) {
          break;
        }
      }
    }
    TakeSmallest(split, shares, taken);
    return std::ranges::max(taken) > 0 ? absl::OkStatus()
                                       : NothingToHoldOut(field);
  }

  // A stratum whose units are all too large gives its smallest, and so does
  // any stratum if nothing else was to be had.
  void TakeSmallest(Split split, const std::vector<std::int64_t>& shares,
                    std::vector<std::int64_t>& taken) {
    const bool is_empty = std::ranges::max(taken) == 0;
    std::vector<Unit*> smallest(strata_.size());
    for (Unit& unit : units_) {
      if (taken[unit.stratum] > 0 || (shares[unit.stratum] == 0 && !is_empty) ||
          strata_[unit.stratum].units < 2 ||
          RoundOf(unit, split).value_or(3) > (is_empty ? 2 : 1)) {
        continue;
      }
      Unit*& least = smallest[unit.stratum];
      if (least == nullptr || unit.size < least->size) least = &unit;
    }
    for (Unit* const unit : smallest) {
      if (unit != nullptr) Take(*unit, split, taken);
    }
  }

  std::string DescribeTrained() const {
    const char* also = identities_.groups.empty() ? "" : ", or on their groups";
    if (by_time()) also = ", or on later ones";
    return absl::StrCat("the weights have trained on ", trained_, " of these ",
                        size_, " samples", also);
  }

  absl::Status NothingToHoldOut(const char* field) const {
    const char* kind = by_time() ? "times" : "distinct samples";
    if (!identities_.groups.empty()) kind = "groups";
    return absl::InvalidArgumentError(absl::StrCat(
        field, ": ",
        trained_ > 0
            ? DescribeTrained() +
                  ", which leaves too few to hold out; add new samples"
            : absl::StrCat("the data has ", units_.size(), " ", kind,
                           ", which is too few to hold one out; add more"),
        ", or set 0"));
  }

  const SampleIdentities& identities_;
  const SplitHistory& history_;
  std::int64_t size_;
  bool mostly_repeats_ = false;
  std::vector<std::uint32_t> unit_of_;
  std::vector<Unit> units_;
  std::vector<Stratum> strata_;
  at::Tensor order_;
  std::int64_t trained_ = 0;
};

std::vector<Split> AsVersion1Drew(std::int64_t size, HeldOutSizes sizes,
                                  std::uint64_t seed) {
  const at::Tensor order = Permutation(size, seed, kSplitStream);
  std::vector<Split> splits(size, Split::kTrain);
  for (std::int64_t i = 0; i < sizes.test + sizes.val; ++i)
    splits[order.const_data_ptr<std::int64_t>()[i]] =
        i < sizes.test ? Split::kTest : Split::kVal;
  return splits;
}

}  // namespace

std::vector<std::uint64_t> TrainedKeys(const SplitRecord& record) {
  std::vector<std::uint64_t> keys = record.trained_before;
  for (std::size_t i = 0; i < record.keys.size(); ++i) {
    if (record.splits[i] == Split::kTrain) keys.push_back(record.keys[i]);
  }
  return keys;
}

absl::StatusOr<std::vector<Split>> HoldOut(const SampleIdentities& identities,
                                           HeldOutSizes sizes,
                                           std::uint64_t seed,
                                           const SplitHistory& history) {
  const std::vector<std::uint64_t>& keys = identities.keys;
  if (keys.size() >= std::numeric_limits<std::uint32_t>::max())
    return absl::InvalidArgumentError(
        "a split can be drawn from up to 2^32 - 2 samples");
  if (history.is_version_1)
    return AsVersion1Drew(std::ssize(keys), sizes, seed);
  if (history.is_own && history.former != nullptr) {
    // A data module may draw several splits, which are recorded in turn.
    const SplitRecord& former = *history.former;
    const std::size_t first =
        history.drawn != nullptr ? history.drawn->keys.size() : 0;
    if (first + keys.size() <= former.keys.size() &&
        std::ranges::equal(
            keys, std::span(former.keys).subspan(first, keys.size()))) {
      const auto same = std::span(former.splits).subspan(first, keys.size());
      return std::vector(same.begin(), same.end());
    }
  }
  if (sizes.test + sizes.val == 0)
    return std::vector(keys.size(), Split::kTrain);
  return Draw(identities, seed, history).Run(sizes);
}

}  // namespace sconce::internal
