#include "stats/pdf/shape_function.hpp"

#include <algorithm>
#include <list>
#include <mutex>

#include "core/error_message.hpp"
#include "core/fork_safe_mutex.hpp"
#include "graph/expression/analysis.hpp"
#include "stats/pdf/domain.hpp"

namespace femtobarn::stats {

struct ShapeFunction::Entry {
  Shape shape;
  Key key;
  CompiledFunction function;
  /// False for a model on a phase space, which is large and whose integration points are adapted to
  /// the values of one call. Also false once the function holds memory on a GPU.
  bool is_reusable;
};

namespace {

bool is_same_function_key(const ShapeFunction::Key& a, const ShapeFunction::Key& b) {
  const auto is_same_interval = [](Interval p, Interval q) {
    return p.lower == q.lower && p.upper == q.upper;
  };
  const auto is_same_range = [&](const auto& p, const auto& q) {
    return p.first == q.first && std::ranges::equal(p.second, q.second, is_same_interval);
  };
  return a.labels == b.labels && a.instruction_set == b.instruction_set &&
         std::ranges::equal(a.ranges, b.ranges, is_same_range);
}

/// The functions that are not in use, the most recently used one first.
class ShapeFunctionCache {
 public:
  using EntryPointer = std::unique_ptr<ShapeFunction::Entry>;

  /// Removes the matching entry from the cache and returns it, or returns null.
  EntryPointer take_entry(const Shape& shape, const ShapeFunction::Key& key) {
    const std::scoped_lock lock(mutex_);
    const auto match = std::ranges::find_if(entries_, [&](const EntryPointer& entry) {
      return &entry->shape.node() == &shape.node() && is_same_function_key(entry->key, key);
    });
    if (match == entries_.end()) return nullptr;
    EntryPointer entry = std::move(*match);
    entries_.erase(match);
    return entry;
  }

  void insert_entry(EntryPointer entry) {
    constexpr std::size_t capacity = 16;
    const std::scoped_lock lock(mutex_);
    entries_.push_front(std::move(entry));
    if (entries_.size() > capacity) entries_.pop_back();
  }

 private:
  ForkSafeMutex mutex_{[this] { reconstruct_object(entries_); }};
  std::list<EntryPointer> entries_;
};

ShapeFunctionCache& get_shape_function_cache() {
  static auto* const cache = new ShapeFunctionCache;  // a detached thread may use it during exit
  return *cache;
}

}  // namespace

ShapeFunction::ShapeFunction(const Shape& shape, Key key, const Values& values,
                             std::span<const double> arguments, const Builder& build)
    : entry_(get_shape_function_cache().take_entry(shape, key)) {
  if (entry_) {
    set_inputs(values, arguments);
    return;
  }
  std::vector<Parameter> parameters = shape.parameters();
  std::vector<Expr> variables;
  variables.reserve(arguments.size());
  for (const double argument : arguments) {
    variables.push_back(
        parameters.emplace_back(format_message("(argument ", variables.size(), ")"), argument));
  }
  const CompiledFunction::Definition definition = build(variables);
  const auto has_points = [](const Expr& expr) { return expr.node().point_sum_depth > 0; };
  CompiledFunction function(definition, parameters, values, key.instruction_set);
  entry_ = std::make_unique<Entry>(Entry{shape, std::move(key), std::move(function),
                                         list_domains(shape).empty() &&
                                             std::ranges::none_of(definition.scalars, has_points) &&
                                             std::ranges::none_of(definition.rows, has_points)});
}

ShapeFunction::~ShapeFunction() {
  if (entry_->is_reusable) get_shape_function_cache().insert_entry(std::move(entry_));
}

void ShapeFunction::set_inputs(const Values& values, std::span<const double> arguments) {
  std::vector<double> inputs = order_values(entry_->shape.parameters(), values);
  inputs.insert(inputs.end(), arguments.begin(), arguments.end());
  entry_->function.set_values(inputs);
}

const Plan& ShapeFunction::get_plan() const { return entry_->function.plan(); }

double ShapeFunction::get_scalar(std::size_t index) const { return entry_->function.scalar(index); }

std::vector<Array<double>> ShapeFunction::evaluate_rows(std::span<const Column> columns, int gpu) {
  if (gpu != host) entry_->is_reusable = false;
  return entry_->function(columns, gpu);
}

}  // namespace femtobarn::stats
