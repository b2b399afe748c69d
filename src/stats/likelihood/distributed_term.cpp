#include "stats/likelihood/distributed_term.hpp"

#include "core/error_message.hpp"
#include "stats/likelihood/categories.hpp"
#include "stats/likelihood/unbinned_term.hpp"

namespace femtobarn::stats {

LikelihoodTerm make_distributed_term(const Shape& model, Partitions partitions,
                                     const LikelihoodOptions& options) {
  if (options.weights)
    throw_error("a distributed likelihood takes no weights; pass them to each partition");
  UnbinnedModel unbinned(model, options, partitions.is_weighted);
  EventCounts counts = make_initial_counts(model, options);
  for (const std::size_t count : partitions.event_counts)
    counts += {.in_range = count, .sample_size = static_cast<double>(count)};
  for (const CategoryCounts& by_category : partitions.category_counts)
    counts += {.by_category = by_category};
  validate_categories(model, counts.by_category, options.category_names);
  unbinned.validate_event_count(counts);

  LikelihoodTerm term{
      std::move(unbinned.formula),
      std::make_shared<DistributedData>(model, std::move(partitions), unbinned.selections.size())};
  term.formula.is_distributed = true;
  // The partitions also have the parameters of their constraints.
  term.formula.parameters =
      list_term_parameters(std::vector{term.formula, {.constraints = options.constraints}});
  term.data->event_counts = std::move(counts);
  return term;
}

}  // namespace femtobarn::stats
