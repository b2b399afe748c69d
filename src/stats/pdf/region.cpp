#include "stats/pdf/region.hpp"

#include <algorithm>

#include "core/error_message.hpp"

namespace femtobarn::stats {

const BoxSide* find_side(const Box& box, const Observable& x) {
  const auto iterator =
      std::ranges::find(box, x.name(), [](const BoxSide& side) { return side.x.name(); });
  return iterator == box.end() ? nullptr : &*iterator;
}

bool contains(const std::vector<Observable>& observables, const Observable& x) {
  return std::ranges::find(observables, x.name(), &Observable::name) != observables.end();
}

Region::Region(const Ranges& ranges, const std::vector<Observable>& observables) {
  constexpr std::size_t max_ranges = 100;
  for (const auto& [name, intervals] : ranges) {
    const auto x = std::ranges::find(observables, name, &Observable::name);
    if (x == observables.end())
      throw_error("ranges has an entry for '", name, "', which is not an observable of the model");
    if (intervals.empty() || intervals.size() > max_ranges)
      throw_error("ranges has ", intervals.size(), " intervals for '", name, "'; give 1 to ",
                  max_ranges);
    Extent extent = (*this)[*x];
    extent.intervals = intervals;
    for (const auto& [lower, upper] : intervals) {
      if (!(x->lower() <= lower && lower < upper && upper <= x->upper())) {
        throw_error("the range [", lower, ", ", upper, "] must be ascending and inside that of '",
                    name, "', [", x->lower(), ", ", x->upper(), "]");
      }
    }
    std::ranges::sort(extent.intervals, {}, &Interval::lower);
    const auto do_overlap = [](Interval a, Interval b) { return a.upper > b.lower; };
    if (std::ranges::adjacent_find(extent.intervals, do_overlap) != extent.intervals.end()) {
      throw_error("the ranges for '", name, "' overlap");
    }
    extent.core = {extent.intervals.front().lower, extent.intervals.back().upper};
    extents_.emplace(name, std::move(extent));
  }
}

Extent Region::operator[](const Observable& x) const {
  if (const auto iterator = extents_.find(x.name()); iterator != extents_.end())
    return iterator->second;
  const Interval full_range{x.lower(), x.upper()};
  return {{full_range}, full_range, full_range};
}

Region Region::with_interval(const Observable& x, Interval interval, Interval core) const {
  Region result = *this;
  result.extents_.insert_or_assign(x.name(), Extent{{interval}, interval, core});
  return result;
}

Expr Region::restrict(Expr value, const std::vector<Observable>& observables) const {
  for (const Observable& x : observables) {
    const std::vector<Interval> intervals = (*this)[x].intervals;
    value = where(x > intervals.back().upper, 0.0, where(x < intervals.front().lower, 0.0, value));
    for (std::size_t k = 1; k < intervals.size(); ++k) {
      value = where(x > intervals[k - 1].upper, where(x < intervals[k].lower, 0.0, value), value);
    }
  }
  return value;
}

}  // namespace femtobarn::stats
