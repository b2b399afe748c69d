#include "stats/likelihood/categories.hpp"

#include <algorithm>
#include <climits>
#include <cmath>

#include "core/binary_search.hpp"
#include "core/error_message.hpp"
#include "core/threads.hpp"
#include "graph/backend/input_columns.hpp"
#include "stats/pdf/node.hpp"

namespace femtobarn::stats {
namespace {

constexpr std::size_t max_listed_labels = 5;

/// A Simultaneous model with its nested ones, and the number of rows that has reached each label.
class CategoryTree {
 public:
  /// `columns` receives the name of each category column once.
  CategoryTree(const Shape& model, std::vector<std::string>& columns) {
    const std::optional<Observable>& selector = model.node().selector;
    if (!selector || !is_simultaneous(model)) {
      add_embedded_levels(list_all_observables(model), columns, 1);
      return;
    }
    set_column(selector->name(), columns);
    for (const Branch& branch : model.node().branches) {
      labels_.push_back(branch.interval.lower);
      children_.emplace_back(branch.shape, columns);
    }
  }

  /// Adds `count` rows. get_label(column_index) is called once for each level that they reach.
  template <class GetLabel>
  void add_rows(const GetLabel& get_label, std::size_t count) {
    row_count_ += count;
    if (children_.empty()) return;
    const double label = get_label(column_index_);
    if (const std::size_t index = find_bin_index(labels_, label); labels_[index] == label) {
      children_[index].add_rows(get_label, count);
    } else if (!std::isnan(label)) {  // NaN is reported by the selection of the events
      // The map stays small even if the column is continuous: later labels share its last entry.
      const bool is_at_capacity = unknown_counts_.size() > max_listed_labels;
      (is_at_capacity ? unknown_counts_.rbegin()->second : unknown_counts_[label]) += count;
    }
  }

  void add_counts(const CategoryCounts& counts) {
    for (const auto& entry : counts) {
      std::size_t depth = 0;
      const auto get_label = [&](std::size_t) {
        return depth < entry.first.size() ? entry.first[depth++] : std::nan("");
      };
      add_rows(get_label, entry.second);
    }
  }

  [[nodiscard]] CategoryCounts get_counts() const {
    CategoryCounts counts;
    for (const auto& [label, count] : unknown_counts_) counts[{label}] = count;
    for (std::size_t k = 0; k < children_.size(); ++k) {
      const CategoryTree& child = children_[k];
      if (child.children_.empty()) counts[{labels_[k]}] = child.row_count_;
      for (const auto& [suffix, count] : child.get_counts()) {
        std::vector<double> path{labels_[k]};
        path.insert(path.end(), suffix.begin(), suffix.end());
        counts[path] = count;
      }
    }
    return counts;
  }

  [[nodiscard]] std::size_t count_unmodelled_rows() const {
    std::size_t total = 0;
    for (const auto& [label, count] : unknown_counts_) total += count;
    for (const CategoryTree& child : children_) total += child.count_unmodelled_rows();
    return total;
  }

  /// The message for the first mismatch, or an empty string.
  [[nodiscard]] std::string describe_mismatch(const CategoryNames& names) const {
    std::vector<double> empty_labels;
    for (std::size_t k = 0; k < children_.size(); ++k) {
      if (children_[k].row_count_ == 0) empty_labels.push_back(labels_[k]);
      if (const std::string message = children_[k].describe_mismatch(names); !message.empty())
        return format_message("where '", column_name_, "' is ", format_labels({labels_[k]}, names),
                              ", ", message);
    }
    if (empty_labels.empty() || unknown_counts_.empty()) return {};
    std::vector<double> unknown_labels;
    unknown_labels.reserve(unknown_counts_.size());
    for (const auto& [label, count] : unknown_counts_) unknown_labels.push_back(label);
    return format_message("column '", column_name_, "' has no rows of the model's category ",
                          format_labels(empty_labels, names), ", but has the label ",
                          format_labels(unknown_labels, names),
                          ", which the model lacks; correct the label, or remove its rows");
  }

 private:
  CategoryTree() = default;

  void set_column(const std::string& name, std::vector<std::string>& columns) {
    column_name_ = name;
    column_index_ = std::ranges::find(columns, name) - columns.begin();
    if (column_index_ == columns.size()) columns.push_back(name);
  }

  /// Adds a level for each category among `observables`, those of a shape such as a ChargePair or a
  /// Sum that holds Simultaneous models. `path_count` is the number of label combinations above
  /// this level.
  void add_embedded_levels(std::span<const Observable> observables,
                           std::vector<std::string>& columns, std::size_t path_count) {
    while (!observables.empty() && observables[0].node().variable->labels.empty())
      observables = observables.subspan(1);
    if (observables.empty() || path_count > max_shapes) return;
    const std::vector<int>& labels = observables[0].node().variable->labels;
    set_column(observables[0].name(), columns);
    labels_.assign(labels.begin(), labels.end());
    CategoryTree child;
    child.add_embedded_levels(observables.subspan(1), columns, path_count * labels.size());
    children_.assign(labels.size(), child);
  }

  [[nodiscard]] std::string format_labels(const std::vector<double>& labels,
                                          const CategoryNames& names) const {
    const auto column_names = names.find(column_name_);
    std::string text;
    for (std::size_t k = 0; k < std::min(labels.size(), max_listed_labels); ++k) {
      const auto number = static_cast<int>(std::clamp<double>(labels[k], INT_MIN, INT_MAX));
      const bool has_name = column_names != names.end() && column_names->second.contains(number);
      text += k == 0 ? "" : ", ";
      text += has_name ? column_names->second.at(number) : format_message(labels[k]);
    }
    return labels.size() > max_listed_labels ? text + ", ..." : text;
  }

  std::string column_name_;
  std::size_t column_index_ = 0;
  std::vector<double> labels_;          // ascending
  std::vector<CategoryTree> children_;  // by label; none if the shape has no categories
  std::size_t row_count_ = 0;
  std::map<double, std::size_t> unknown_counts_;
};

CategoryTree build_tree(const Shape& model, const CategoryCounts& counts) {
  std::vector<std::string> columns;
  CategoryTree tree(model, columns);
  tree.add_counts(counts);
  return tree;
}

/// Returns a copy of `empty_tree` with `rows` added. Columns on a GPU go to the host in chunks.
CategoryTree count_rows(const CategoryTree& empty_tree, const InputColumns& rows) {
  constexpr std::size_t chunk_size = 1 << 18;
  std::vector<CategoryCounts> chunk_counts(count_chunks(rows.count, chunk_size));
  parallel_for(chunk_counts.size(), [&](std::size_t index, int) {
    const std::size_t first = index * chunk_size;
    const InputColumns chunk = rows.slice_rows(first, std::min(chunk_size, rows.count - first));
    std::vector<Array<double>> buffers(chunk.columns.size());
    std::vector<const double*> labels(chunk.columns.size());
    for (std::size_t k = 0; k < labels.size(); ++k)
      labels[k] = convert_to_doubles(chunk.columns[k], host, buffers[k]);
    CategoryTree tree = empty_tree;
    for (std::size_t row = 0; row < chunk.count; ++row)
      tree.add_rows([&](std::size_t column) { return labels[column][row]; }, 1);
    chunk_counts[index] = tree.get_counts();
  });
  CategoryTree total = empty_tree;
  for (const CategoryCounts& counts : chunk_counts) total.add_counts(counts);
  return total;
}

/// Returns the label of the bin at `index` of `axis`. That is its centre, unless it contains a
/// label of a modelled observable, whose range ends at its outer labels.
double get_bin_label(const Shape& model, const Histogram::Axis& axis, std::size_t index) {
  const double lower = axis.edges[index];
  const double upper = axis.edges[index + 1];
  for (const Observable& x : model.observables()) {
    if (x.name() != axis.observable) continue;
    for (const double label : x.node().variable->labels) {
      if (lower <= label && label <= upper) return label;
    }
  }
  return 0.5 * (lower + upper);
}

}  // namespace

bool is_simultaneous(const Shape& shape) {
  return shape.node().selector &&
         std::ranges::all_of(shape.node().branches, [](const Branch& branch) {
           return branch.interval.lower == branch.interval.upper;
         });
}

CategoryCounts count_categories(const Shape& model, const Data& data) {
  std::vector<std::string> columns;
  const CategoryTree empty_tree(model, columns);
  return count_rows(empty_tree, InputColumns(data, columns)).get_counts();
}

CategoryCounts count_categories(const Shape& model, const Histogram& histogram) {
  std::vector<std::string> columns;
  CategoryTree tree(model, columns);
  if (columns.empty()) return {};
  // The sum of the contents for each combination of labels, in the order of `columns`.
  std::map<std::vector<double>, double> contents;
  std::vector<std::size_t> column_indices;  // by axis; columns.size() if it is no category
  column_indices.reserve(histogram.axes.size());
  for (const Histogram::Axis& axis : histogram.axes)
    column_indices.push_back(std::ranges::find(columns, axis.observable) - columns.begin());
  std::vector<double> labels(columns.size());
  for (std::size_t bin = 0; bin < histogram.counts.size(); ++bin) {
    if (histogram.counts[bin] == 0) continue;
    for (std::size_t axis = histogram.axes.size(), remainder = bin; axis-- > 0;) {
      const std::vector<double>& edges = histogram.axes[axis].edges;
      const std::size_t index = remainder % (edges.size() - 1);
      remainder /= edges.size() - 1;
      if (column_indices[axis] < columns.size())
        labels[column_indices[axis]] = get_bin_label(model, histogram.axes[axis], index);
    }
    contents[labels] += histogram.counts[bin];
  }
  for (const auto& entry : contents) {
    // At least 1, so that a category of small or negative weights does not count as empty.
    const auto count = static_cast<std::size_t>(std::llround(std::max(entry.second, 1.0)));
    tree.add_rows([&](std::size_t column) { return entry.first[column]; }, count);
  }
  return tree.get_counts();
}

std::size_t count_unmodelled_rows(const Shape& model, const CategoryCounts& counts) {
  return build_tree(model, counts).count_unmodelled_rows();
}

void validate_categories(const Shape& model, const CategoryCounts& counts,
                         const CategoryNames& names) {
  const std::string message = build_tree(model, counts).describe_mismatch(names);
  if (!message.empty()) throw_error(message);
}

std::vector<std::size_t> find_mismatched_sets(const Shape& model, const Data& data,
                                              std::span<const std::int64_t> offsets,
                                              const CategoryNames& names) {
  const CategoryCounts counts = count_categories(model, data);
  if (count_unmodelled_rows(model, counts) == 0) return {};
  validate_categories(model, counts, names);
  std::vector<std::string> columns;
  const CategoryTree empty_tree(model, columns);
  const InputColumns rows(data, columns);
  std::vector<std::size_t> mismatched_sets;
  for (std::size_t set = 0; set + 1 < offsets.size(); ++set) {
    const CategoryTree tree =
        count_rows(empty_tree, rows.slice_rows(offsets[set], offsets[set + 1] - offsets[set]));
    if (!tree.describe_mismatch(names).empty()) mismatched_sets.push_back(set);
  }
  return mismatched_sets;
}

}  // namespace femtobarn::stats
